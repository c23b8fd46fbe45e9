"""A sound instrument, and copies of it with one bug planted in each."""

import time
from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import (
    DeviceError,
    Instrument,
    Reading,
    Simulator,
    Tolerance,
    Unit,
    command,
    guard,
    invariant,
)

Volume = Annotated[float, Unit("ml"), Field(ge=1, le=10)]


def chart(*, dose_needs=("is_shut", "has_room"), jam="idle", stops_to="idle", recloses=True):
    class Chart(StateMachine):
        class doser(State.Parallel):  # noqa: N801
            class door(State.Compound):  # noqa: N801
                shut = State(initial=True)
                ajar = State()
                open_door = shut.to(ajar, cond="is_idle")
                shut_door = ajar.to(shut, cond="is_idle" if recloses else "is_shut")
                drain = ajar.to.itself(cond="is_idle" if recloses else "is_shut")

            class pump(State.Compound):  # noqa: N801
                idle = State(initial=True)
                dosing = State()
                dose = idle.to(dosing, cond=list(dose_needs))
                dosed = dosing.to(idle)
                stop = dosing.to(idle if stops_to == "idle" else dosing)
                gave_up = dosing.to(idle) if jam == "idle" else idle.to(dosing)

    return Chart


class Level(BaseModel):
    level: Annotated[float, Unit("ml")]


class DoserSimulator(Simulator):
    def __init__(self, place):
        super().__init__(place, {"door": "shut", "level": 0.0, "until": None, "volume": 0})

    def advance(self, state):
        if state["until"] and time.time() >= state["until"]:
            state.update(until=None, level=state["level"] + state["volume"])

    def read(self):
        state = self.state()
        pump = "dosing" if state["until"] else "idle"
        return Reading([state["door"], pump], {"level": state["level"]})

    def open_door(self):
        self._set(door="ajar")

    def shut_door(self):
        self._set(door="shut")

    def drain(self):
        self._set(level=0.0)

    def dose(self, volume, job):
        self._set(until=time.time() + 0.02, volume=volume)
        while self.state()["until"]:
            job.sleep(0.005)

    def measure(self):
        return {"level": self.state()["level"]}

    def stop(self):
        self._set(until=None)

    def _set(self, **values):
        with self.changing() as state:
            state.update(values)


class Doser(Instrument):
    """Doses liquid into a cup of 20 ml, behind a door."""

    Chart = chart()
    Simulated = DoserSimulator

    class Data(BaseModel):
        level: Annotated[float, Unit("ml"), Tolerance(0.01)] = 0.0

    device_events = ["dosed", "gave_up"]
    active_states = ["dosing"]

    @command("reversible")
    def open_door(self) -> None:
        """Open the door."""

    @command("reversible")
    def shut_door(self) -> None:
        """Shut the door."""

    @command("reversible")
    def drain(self) -> None:
        """Empty the cup."""
        self.data.level = 0.0

    @command("irreversible", outcomes=["dosed"])
    def dose(self, volume: Volume) -> None:
        """Add liquid."""
        self.data.level += volume

    @command("information", returns=Level)
    def measure(self) -> None:
        """Read the level."""

    @guard("the cup would overflow")
    def has_room(self, volume: float) -> bool:
        return self.data.level + volume <= 20

    @invariant("the cup never overflows")
    def never_overflows(self) -> bool:
        return self.data.level <= 20

    @invariant("it doses only behind a shut door")
    def doses_safely(self) -> bool:
        return not {"dosing", "ajar"} <= self.states

    def simulator(self, place):
        return self.Simulated(place)


class MissingGuard(Doser):
    Chart = chart(dose_needs=["has_room"])


class OffByOne(Doser):
    def has_room(self, volume):
        return self.data.level + volume <= 21


class StopGoesNowhere(Doser):
    Chart = chart(stops_to="dosing")


class DeadEnd(Doser):
    Chart = chart(recloses=False)


class Unreachable(Doser):
    def has_room(self, volume):
        return self.data.level + volume <= 0


class StartsByItself(Doser):
    Chart = chart(jam="dosing")


class EffectRaises(Doser):
    def dose(self, volume: Volume) -> None:
        self.data.level += volume * (10 - volume) / (10 - volume)


class WrongUnit(Doser):
    class Simulated(DoserSimulator):
        def dose(self, volume, job):
            super().dose(volume / 1000, job)


class ClampsSilently(Doser):
    class Simulated(DoserSimulator):
        def dose(self, volume, job):
            super().dose(min(volume, 9.5), job)


class StopIsIgnored(Doser):
    class Simulated(DoserSimulator):
        def dose(self, volume, job):
            self._set(until=time.time() + 0.5, volume=volume)
            while self.state()["until"]:
                job.sleep(0.005)

        def stop(self):
            pass


class DriverKnowsBetter(Doser):
    """The device has a rule that the declaration lacks, and it takes two doses to meet it."""

    class Simulated(DoserSimulator):
        def dose(self, volume, job):
            if self.state()["level"] + volume > 12:
                raise DeviceError("the overflow sensor tripped")
            super().dose(volume, job)


class RepeatsAfterACrash(Doser):
    def settle(self, command, *, as_before, as_expected):
        return "not_done"


class ClaimsWhatNeverRan(Doser):
    def settle(self, command, *, as_before, as_expected):
        return "done"


class WrongResult(Doser):
    class Simulated(DoserSimulator):
        def measure(self):
            return {"volume": self.state()["level"]}


class MeasuringDrains(Doser):
    class Simulated(DoserSimulator):
        def measure(self):
            result = super().measure()
            self.drain()
            return result
