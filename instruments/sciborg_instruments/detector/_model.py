"""The detector's declaration."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Called, Driver, Instrument, Place, Unit, command, guard, invariant
from sciborg_instruments.detector._simulator import DetectorSimulator
from sciborg_instruments.xrd import Reduction
from sciborg_instruments.xrd._names import CERIA, HEXABORIDE

Standard = Annotated[Literal["CeO2", "LaB6"], CERIA, HEXABORIDE]
Level = Annotated[int, Field(ge=0, le=6), Called("attenuator", "attenuation", "att")]
Seconds = Annotated[float, Unit("s"), Field(ge=0.001, le=600), Called("time")]


class Exposure(BaseModel):
    file: str
    exposure: Seconds
    transmission: Annotated[float, Unit("percent")]
    energy: Annotated[float, Unit("keV")]


class Detector(Instrument):
    """Area detector with a shutter and an attenuator, which takes X-ray exposures."""

    class Chart(StateMachine):
        closed = State(initial=True)
        open = State()
        open_shutter = closed.to(open)
        close_shutter = open.to(closed)
        stop = open.to(closed)
        mount = closed.to.itself()
        take_dark = closed.to.itself()
        expose = open.to.itself(cond="has_a_standard")
        set_attenuator = closed.to.itself() | open.to.itself()

    class Data(BaseModel):
        standard: Standard | None = None
        attenuator: Level = 0
        frames: int = 0

    class Settings(BaseModel):
        """`size` is the pixels on a side. The panel is 432 mm wide whatever it is."""

        folder: Path = Path("frames")
        size: Annotated[int, Field(ge=360, le=4320)] = 2880
        energy: Annotated[float, Field(ge=20, le=150)] = 63.0
        distance: Annotated[float, Field(ge=200, le=2000)] = 900.0

    active_states = ["open"]
    examples = {
        "Take a 2 s exposure of LaB6": ["mount", "expose"],
        "Put the CeO2 standard in the beam": ["mount"],
        "Set the attenuator to 3": ["set_attenuator"],
        "Expose for 0.5 s with attenuator 2": ["set_attenuator", "expose"],
        "Record a 1 s dark": ["take_dark"],
        "Shut the shutter": ["close_shutter"],
        "Six frames of CeO2, 3 s each": [
            'mount("CeO2")',
            "for _ in range(6):",
            '    expose("3 s")',
        ],
        "LaB6 and CeO2, 7 s apiece, at attenuator 5, with a 7 s dark at the start and the end": [
            "set_attenuator(5)",
            'take_dark("7 s")',
            'for standard in ["LaB6", "CeO2"]:',
            "    mount(standard)",
            '    expose("7 s")',
            'take_dark("7 s")',
        ],
        "Shift the motor by 3 mm and take 0.6 s of CeO2. Do this five times altogether": [
            'mount("CeO2")',
            "for _ in range(5):",
            '    motor.move_by("3 mm")',
            '    expose("0.6 s")',
        ],
        "Line scan of LaB6 along the motor, 2 to 8 mm every 3 mm, 0.4 s per point": [
            'mount("LaB6")',
            'for x in span("2 mm", "8 mm", "3 mm"):',
            "    motor.move_to(x)",
            '    expose("0.4 s")',
        ],
    }

    @command("reversible")
    def open_shutter(self) -> None:
        """Open the shutter."""

    @command("reversible")
    def close_shutter(self) -> None:
        """Close the shutter."""

    @command("reversible")
    def mount(self, standard: Standard) -> None:
        """Put a powder standard in the beam."""
        self.data.standard = standard

    @command("reversible", insertable=False)
    def set_attenuator(self, level: Level) -> None:
        """Set the attenuator's level."""
        self.data.attenuator = level

    @command("reversible", insertable=False, returns=Exposure, timeout=900)
    def expose(self, exposure: Seconds) -> None:
        """Take an exposure."""
        self.data.frames += 1

    @command("reversible", insertable=False, returns=Exposure, timeout=900)
    def take_dark(self, exposure: Seconds) -> None:
        """Record a dark, with no beam."""
        self.data.frames += 1

    @guard("no standard is mounted")
    def has_a_standard(self) -> bool:
        return self.data.standard is not None

    @invariant("a standard is changed only behind the closed shutter")
    def mounts_safely(self, before: Detector) -> bool:
        return self.data.standard == before.data.standard or "closed" in before.states

    def simulator(self, place: Place) -> Driver:
        return DetectorSimulator(place, **self.settings.model_dump())


def simulated_lab() -> dict[str, Instrument]:
    detector = Detector()
    return {"detector": detector, "xrd": Reduction(folders=[detector.settings.folder])}
