"""A plate reader's declaration and driver."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import DeviceError, Instrument, Job, Refused, Unit, command
from sciborg_instruments.pylabrobot._base import MachineDriver
from sciborg_instruments.pylabrobot._deck import parts_of, picked

Wavelength = Annotated[int, Unit("nm"), Field(ge=200, le=1000)]
Height = Annotated[float, Unit("mm"), Field(ge=0, le=25)]
Wells = Annotated[str, Field(max_length=2000, examples=["A1"])]
_SECONDS = 1800.0


class PlateValues(BaseModel):
    """`values` has one for each of `wells`. One that the reader did not give is NaN."""

    wells: list[str]
    values: list[float]


class Reader(Instrument):
    """Plate reader. Wells are named as "A1" or "A1:H1", and by default it reads them all."""

    class Chart(StateMachine):
        # It does not report its tray, so nothing is known of that until it has been moved.
        tray_unknown = State(initial=True)
        tray_open = State()
        tray_closed = State()
        open_tray = tray_open.from_(tray_unknown, tray_open, tray_closed)
        close_tray = tray_closed.from_(tray_unknown, tray_open, tray_closed)
        read_absorbance = tray_closed.to.itself()
        read_fluorescence = tray_closed.to.itself()
        read_luminescence = tray_closed.to.itself()

    plate: tuple[str, ...]

    @command("reversible")
    def open_tray(self) -> None:
        """Open the tray."""

    @command("reversible")
    def close_tray(self) -> None:
        """Close the tray."""

    @command("reversible", returns=PlateValues, insertable=False, timeout=_SECONDS)
    def read_absorbance(self, wavelength: Wavelength, wells: Wells | None = None) -> None:
        """Measure the absorbance."""
        wells_of(self.plate, wells)

    @command("reversible", returns=PlateValues, insertable=False, timeout=_SECONDS)
    def read_fluorescence(
        self,
        excitation: Wavelength,
        emission: Wavelength,
        focal_height: Height,
        wells: Wells | None = None,
    ) -> None:
        """Measure the fluorescence."""
        wells_of(self.plate, wells)

    @command("reversible", returns=PlateValues, insertable=False, timeout=_SECONDS)
    def read_luminescence(self, focal_height: Height, wells: Wells | None = None) -> None:
        """Measure the luminescence."""
        wells_of(self.plate, wells)

    def settle(
        self, command: str, *, as_before: bool, as_expected: bool
    ) -> Literal["done", "not_done", "failed"] | None:
        """Each of its commands is safe to send again."""
        return "not_done" if command.startswith("read_") else None


def plate_of(reader: Any) -> dict[str, Any]:
    """The wells of the plate that it holds, as "plate:A1"."""
    return {f"plate:{name.rpartition(':')[2]}": well for name, well in parts_of(reader)[0].items()}


def wells_of(plate: Any, wells: str | None) -> list[str]:
    if not plate:
        raise Refused("it holds no plate. Give it one in its module, by assign_child_resource")
    if wells is None:
        return list(plate)
    return picked(",".join(f"plate:{part.strip()}" for part in wells.split(",")), plate, "well")


class ReaderDriver(MachineDriver):
    async def _open_tray(self, job: Job) -> None:
        await self.machine.open()

    async def _close_tray(self, job: Job) -> None:
        await self.machine.close()

    async def _read_absorbance(self, job: Job, wavelength: int, wells: str | None) -> PlateValues:
        return await self._measure(self.machine.read_absorbance, wells, wavelength=wavelength)

    async def _read_fluorescence(
        self, job: Job, excitation: int, emission: int, focal_height: float, wells: str | None
    ) -> PlateValues:
        light = {"excitation_wavelength": excitation, "emission_wavelength": emission}
        return await self._measure(
            self.machine.read_fluorescence, wells, focal_height=focal_height, **light
        )

    async def _read_luminescence(
        self, job: Job, focal_height: float, wells: str | None
    ) -> PlateValues:
        return await self._measure(self.machine.read_luminescence, wells, focal_height=focal_height)

    async def _measure(self, read: Any, wells: str | None, **how: float) -> PlateValues:
        plate = plate_of(self.machine)
        names = wells_of(plate, wells)
        chosen = [plate[name] for name in names]
        found = await read(wells=chosen, use_new_return_type=True, **how)
        try:
            values = [found[0]["data"][well.get_row()][well.get_column()] for well in chosen]
        except (LookupError, TypeError):
            raise DeviceError("its backend's reading does not fit the plate") from None
        return PlateValues(
            wells=[name.partition(":")[2] for name in names],
            values=[float("nan") if value is None else value for value in values],
        )
