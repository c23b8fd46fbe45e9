"""The declarations of the ring, the diode, the furnace and the camera."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Driver, Instrument, Observed, Place, Unit, command
from sciborg_instruments.beamline import _simulators as simulators
from sciborg_instruments.detector import Detector

Celsius = Annotated[float, Unit("degC")]
Milliamps = Annotated[float, Unit("mA")]
Outage = Annotated[float, Unit("s"), Field(gt=0, le=3600)]
Mounted = Literal["CeO2", "LaB6", "sample"]
Seed = Annotated[int, Field(ge=0)]


class Current(BaseModel):
    current: Milliamps


class Counts(BaseModel):
    counts: float


class Temperature(BaseModel):
    temperature: Celsius


class Ring(Instrument):
    """Storage ring, whose current gives the beam."""

    class Chart(StateMachine):
        stored = State(initial=True)
        lost = State()
        dump = stored.to(lost)
        tripped = stored.to(lost)
        refilled = lost.to(stored)

    class Data(BaseModel):
        current: Annotated[Milliamps, Observed()] = 100.0
        dumps: Annotated[int, Observed()] = 0

    device_events = ["tripped", "refilled"]
    examples = {"What is the ring current?": ["get_current"], "Dump the beam for 5 s": ["dump"]}

    @command("information", returns=Current)
    def get_current(self) -> None:
        """Read the ring current."""

    @command("reversible", insertable=False)
    def dump(self, duration: Outage) -> None:
        """Lose the beam for a time."""

    def simulator(self, place: Place) -> Driver:
        return simulators.RingSimulator(place)


class Diode(Instrument):
    """Diode behind the sample, which counts the beam that passes."""

    class Chart(StateMachine):
        ready = State(initial=True)
        measure = ready.to.itself()

    class Settings(BaseModel):
        """`seed` chooses the hidden sample, and must be the camera's."""

        seed: Seed = 0

    examples = {"Read the diode": ["measure"]}

    @command("information", returns=Counts)
    def measure(self) -> None:
        """Count the transmitted beam."""

    def simulator(self, place: Place) -> Driver:
        return simulators.DiodeSimulator(place, self.settings.seed)


class Furnace(Instrument):
    """Furnace, which holds the sample at a temperature."""

    class Chart(StateMachine):
        off = State(initial=True)
        on = State()
        heat_to = off.to(on) | on.to.itself()
        switch_off = on.to(off)
        stop = on.to(off)

    class Data(BaseModel):
        setpoint: Celsius = 25.0
        temperature: Annotated[Celsius, Observed()] = 25.0

    active_states = ["on"]
    examples = {"Heat the sample to 400 °C": ["heat_to"], "Turn the furnace off": ["switch_off"]}

    @command("reversible", insertable=False, returns=Temperature)
    def heat_to(self, temperature: Annotated[Celsius, Field(ge=25, le=1200)]) -> None:
        """Ramp to a temperature, and hold it."""
        self.data.setpoint = temperature

    @command("reversible", insertable=False)
    def switch_off(self) -> None:
        """Switch the heater off."""

    def simulator(self, place: Place) -> Driver:
        return simulators.FurnaceSimulator(place)


class Camera(Detector):
    """Area detector with a shutter and an attenuator, which exposes a standard or the sample."""

    class Data(Detector.Data):
        standard: Mounted | None = None  # type: ignore[assignment]

    class Settings(Detector.Settings):
        """The ring loses its beam for `outage` seconds as frame number `lose_beam_at` begins."""

        size: Annotated[int, Field(ge=360, le=4320)] = 720
        seed: Seed = 0
        lose_beam_at: Annotated[int, Field(ge=1)] | None = None
        outage: Outage = 5.0

    @command("reversible")
    def mount(self, standard: Mounted) -> None:
        """Put a powder standard, or the sample, in the beam."""
        self.data.standard = standard

    def simulator(self, place: Place) -> Driver:
        return simulators.CameraSimulator(place, **self.settings.model_dump())
