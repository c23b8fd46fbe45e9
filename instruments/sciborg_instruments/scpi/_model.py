"""A SCPI instrument's settings and declaration."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from sciborg_graph import Driver, InputError, Job, Place, command, needs_extra
from sciborg_instruments._adapting.declaring import method
from sciborg_instruments._adapting.loading import unusable
from sciborg_instruments._table.declaration import Tabled
from sciborg_instruments._table.driver import TableDriver
from sciborg_instruments._table.settings import Line, Seconds, Table
from sciborg_instruments._table.simulator import SimulatedLine

_FAST = 1e6


class ScpiSettings(Table):
    resource: Line
    library: str = ""
    errors: str = "SYST:ERR?"
    identify: str = "*IDN?"
    model: str = ""
    acknowledge: str = ""
    read_termination: Annotated[str, Field(min_length=1)] = "\n"
    write_termination: str | None = None
    timeout: Annotated[Seconds, Field(gt=0, le=600)] = 2.0
    options: dict[str, int | float | str | bool] = {}
    working_folder: Path = Path()

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        unread = [n for n, value in self.values.items() if value.set and not value.get]
        unread += [n for n, action in self.commands.items() if not (action.to or action.until)]
        if unread and not (self.errors or self.acknowledge):
            raise ValueError(
                f"with no errors to ask for, nothing would show that {unread[0]} failed"
            )
        if self.model and not self.identify:
            raise ValueError("model is held against the answer to identify, so it needs that")
        return self

    @property
    def resource_key(self) -> str:
        """One spelling, because locks go by it."""
        from pyvisa import rname

        try:
            return str(rname.to_canonical_name(self.resource))
        except rname.InvalidResourceName:
            return self.resource  # an alias

    @property
    def visa_library(self) -> str:
        """A simulator's file is beside the lab file."""
        file, _, kind = self.library.rpartition("@")
        return (
            f"{(self.working_folder / file).absolute()}@sim"
            if file and kind == "sim"
            else self.library
        )


class Identity(BaseModel):
    identity: str


class Scpi(Tabled):
    """An instrument that speaks SCPI."""

    Settings = ScpiSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        try:
            needs_extra("scpi", "pyvisa")
        except InputError as error:
            self.__class__ = unusable(Scpi, str(error).rstrip("."))
            return
        ask = command("information", returns=Identity)(method("Ask for its make and model."))
        more = {"identify": ask} if self.settings.identify else {}
        self._declare("An instrument that speaks SCPI.", **more)

    def driver(self, place: Place) -> Driver:
        from sciborg_instruments.scpi._line import VisaLine

        return _ScpiDriver(VisaLine(self.settings), self.settings, place.name)

    def simulator(self, place: Place) -> Driver:
        """PyVISA-sim's device, new each time, if the lab names one. Or else the table's own."""
        if not self.settings.library.endswith("@sim"):
            return _ScpiDriver(
                SimulatedLine(place, self.settings), self.settings, place.name, speed=_FAST
            )
        from sciborg_instruments.scpi._line import VisaLine

        return _ScpiDriver(
            VisaLine(self.settings, own=place), self.settings, place.name, speed=_FAST
        )


class _ScpiDriver(TableDriver):
    table: ScpiSettings

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        if command == "identify":
            return {"identity": self.line.get([self.table.identify])[0]}
        return super().perform(command, args, job)
