"""Instruments and plans that the engine's tests share."""

import threading
import time
from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import (
    Driver,
    Instrument,
    Outcome,
    Place,
    Reading,
    Simulator,
    Step,
    Tolerance,
    Unit,
    command,
)
from sciborg_instruments.microwave import MicrowaveSimulator


def step(command, instrument="microwave", id=None, **args):
    return {"instrument": instrument, "command": command, "args": args} | ({"id": id} if id else {})


READY = [
    step("allocate_session"),
    step("open_lid"),
    step("load_vial", vial=3),
    step("close_lid"),
    step("set_heating", duration=50, temperature=100, pressure=3),
]
REACTION = [*READY, step("heat_vial"), step("get_conversion")]


ON, OFF = Step("heater", "switch_on"), Step("heater", "switch_off")


def dose(volume):
    return Step("pump", "dose", {"volume": volume})


def microwave(home):
    return MicrowaveSimulator(Place("microwave", home))


def sent(home):
    """The commands that reached the microwave, by its own log."""
    return [entry["command"] for entry in microwave(home).log()]


def outcomes(record):
    return [(receipt.command, receipt.outcome) for receipt in record.steps]


class Level(BaseModel):
    level: Annotated[float, Unit("L")]


class Tank(Instrument):
    """A tank whose level reads back a little off."""

    class Chart(StateMachine):
        ready = State(initial=True)
        fill = ready.to.itself()

    class Data(BaseModel):
        level: Annotated[float, Unit("mL"), Tolerance(1.0)] = 0.0

    class Settings(BaseModel):
        error: float = 0.0
        address: str | None = None
        hangs: bool = False

    @command("reversible", timeout=0.3)
    def fill(self, level: Annotated[float, Unit("mL"), Field(ge=0, le=500)]):
        """Fill it to a level."""
        self.data.level = level

    @command("information", returns=Level)
    def gauge(self):
        """Read the level."""

    def simulator(self, place):
        return TankSimulator(place, self.settings)


class TankSimulator(Simulator):
    def __init__(self, place, settings):
        super().__init__(place, {"level": 0.0})
        self.settings = settings
        self.address = settings.address or self.address

    def read(self):
        return Reading(data=self.state())

    def fill(self, level):
        if self.settings.hangs:
            time.sleep(5)
        with self.changing("fill", level=level) as state:
            state["level"] = level + self.settings.error

    def gauge(self):
        return {"level": self.state()["level"] / 1000}

    def stop(self):
        with self.changing("stop"):
            pass


class Fitter(Instrument):
    """A data reduction with a branching outcome."""

    class Chart(StateMachine):
        blank = State(initial=True)
        fitting = State()
        calibrated = State()
        calibrate = fitting.from_(blank, calibrated)
        accepted = fitting.to(calibrated)
        rejected = fitting.to(blank)
        integrate = calibrated.to.itself()

    @command("compute", outcomes=["accepted", "rejected"])
    def calibrate(self, good: bool):
        """Fit the geometry."""

    @command("compute")
    def integrate(self, frame: int):
        """Integrate a frame."""

    @command("compute")
    def write(self, text: str):
        """Write a note."""

    def __init__(self):
        super().__init__()
        self.frames, self.together = [], None

    def simulator(self, place):
        return FitterDriver(self, place)


class FitterDriver(Driver):
    def __init__(self, fitter, place):
        self.fitter, self.note = fitter, place.home / "note.txt"

    def calibrate(self, good):
        return Outcome("accepted" if good else "rejected", {"residual": 0.1 if good else 9.0})

    def integrate(self, frame):
        if isinstance(self.fitter.together, threading.Barrier):
            self.fitter.together.wait(10)
        self.fitter.frames.append(frame)
        return {"frame": frame}

    def write(self, text, job):
        self.note.write_text(text)
        job.artifact(self.note)
        return {"text": text}

    def stop(self):
        pass
