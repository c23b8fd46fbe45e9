"""A heater, a pump over a balance, and a dispenser that reports nothing, in one file with one log.

They stand for real devices: every home reaches the same ones, and they outlive a killed process.
"""

from __future__ import annotations

import fcntl
import json
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import (
    DeviceError,
    Driver,
    Instrument,
    Job,
    Lab,
    Place,
    Reading,
    Tolerance,
    Unit,
    command,
)

Fault = Literal[
    "kill before", "kill after", "dropped reading", "dead line", "lost reply", "late reply", "clog"
]
Volume = Annotated[float, Unit("mL"), Field(ge=0, le=1e6), Tolerance(0.01)]
_NEW: dict[str, Any] = {
    "on": False,
    "on_by": None,
    "total": 0.0,
    "log": [],
    "armed": None,
    "dropping": 0,
    "late": 0,
}


class Logged(NamedTuple):
    """One command, by the device's own account. `hot` is whether the heater was on at the time."""

    instrument: str
    command: str
    args: dict[str, Any]
    run: str | None
    key: str | None
    hot: bool


class Hardware:
    """The devices themselves. A fault that is armed comes at the `count`-th command from now."""

    def __init__(self, folder: str | Path) -> None:
        self._path = Path(folder, "hardware.json")

    @contextmanager
    def opened(self) -> Iterator[dict[str, Any]]:
        with os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            before = file.read()
            state = json.loads(before or json.dumps(_NEW))
            yield state
            if (after := json.dumps(state).encode().ljust(len(before))) != before:
                os.pwrite(file.fileno(), after, 0)

    def now(self) -> dict[str, Any]:
        with self.opened() as state:
            return state

    def log(self) -> list[Logged]:
        return [Logged(*entry) for entry in self.now()["log"]]

    def arm(self, fault: Fault, count: int) -> None:
        with self.opened() as state:
            state["armed"] = [fault, count]

    def calm(self) -> bool:
        """Let a late dose land, and mend the line. Returns whether an armed fault never came."""
        with self.opened() as state:
            never_came = state["armed"] is not None
            state.update(total=state["total"] + state["late"], late=0, armed=None, dropping=0)
        return never_came

    def next_fault(self) -> Fault | None:
        with self.opened() as state:
            if state["armed"] is None:
                return None
            fault, state["armed"][1] = state["armed"][0], state["armed"][1] - 1
            if state["armed"][1] > 0:
                return None
            state["armed"] = None
            state["dropping"] = {"dropped reading": 1, "dead line": 10**6}.get(fault, 0)
            return fault  # type: ignore[no-any-return]

    def do(self, entry: Logged, *, late: bool = False) -> None:
        with self.opened() as state:
            state["log"].append(entry._replace(hot=state["on"]))
            if entry.instrument == "heater":
                on = entry.command == "switch_on"
                state.update(on=on, on_by=entry.run if on else None)
            elif entry.command == "dose":
                state["late" if late else "total"] += entry.args["volume"]
            elif entry.command == "drain":
                state["total"] = 0.0


class _Blind(Driver):
    def __init__(self, folder: str, name: str) -> None:
        self.hardware, self.name, self.address = Hardware(folder), name, f"bench:{folder}/{name}"

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> None:
        fault = self.hardware.next_fault()
        if fault == "clog":
            raise DeviceError("it is jammed")
        if fault != "kill before":
            run, _, key = job.key.partition("/")
            entry = Logged(self.name, command, dict(args), run, key, hot=False)
            self.hardware.do(entry, late=fault == "late reply")
        if fault in ("kill before", "kill after"):
            os.kill(os.getpid(), signal.SIGKILL)
        if fault in ("lost reply", "late reply"):
            raise TimeoutError("no acknowledgement")

    def stop(self) -> None:
        self.hardware.do(Logged(self.name, "stop", {}, None, None, hot=False))


class _Reporting(_Blind):
    def read(self) -> Reading:
        with self.hardware.opened() as state:
            dropped, state["dropping"] = state["dropping"], max(0, state["dropping"] - 1)
        if dropped:
            raise TimeoutError("no reply on the line")
        if self.name == "heater":
            return Reading(["hot" if state["on"] else "cold"])
        return Reading(["ready"], {"total": state["total"]})


class _Where(BaseModel):
    folder: str


class Heater(Instrument):
    """A hot plate."""

    class Chart(StateMachine):
        cold = State(initial=True)
        hot = State()
        switch_on = cold.to(hot)
        switch_off = hot.to(cold)
        stop = hot.to(cold)

    Settings = _Where
    active_states = ["hot"]

    @command("reversible")
    def switch_on(self) -> None:
        """Switch it on."""

    @command("reversible")
    def switch_off(self) -> None:
        """Switch it off."""

    def driver(self, place: Place) -> Driver:
        return _Reporting(self.settings.folder, "heater")


class Pump(Instrument):
    """A dosing pump, over a balance."""

    class Chart(StateMachine):
        ready = State(initial=True)
        dose = ready.to.itself()
        drain = ready.to.itself()

    class Data(BaseModel):
        total: Volume = 0.0

    Settings = _Where

    @command("irreversible")
    def dose(self, volume: Volume) -> None:
        """Add reagent."""
        self.data.total += volume

    @command("reversible", insertable=False)
    def drain(self) -> None:
        """Empty the vessel."""
        self.data.total = 0.0

    def driver(self, place: Place) -> Driver:
        return _Reporting(self.settings.folder, "pump")


class Dropper(Instrument):
    """A drop dispenser with no read-back."""

    class Chart(StateMachine):
        ready = State(initial=True)
        drop = ready.to.itself()

    Settings = _Where

    @command("irreversible")
    def drop(self, well: int) -> None:
        """Put a drop in a well."""

    def driver(self, place: Place) -> Driver:
        return _Blind(self.settings.folder, "dropper")


def bench_lab(folder: str | Path) -> Lab:
    kinds = {"heater": Heater, "pump": Pump, "dropper": Dropper}
    return Lab({name: kind(folder=str(folder)) for name, kind in kinds.items()})
