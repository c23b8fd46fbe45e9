"""A simulated synthesizer. It shares no logic with the declaration, so each checks the other."""

from __future__ import annotations

import math
import time
from collections.abc import Collection
from typing import Any, Literal

from sciborg_graph import DeviceError, Job, Place, Reading, Simulator

Fault = Literal["lid_sticks", "overheats", "never_finishes", "loses_replies", "offline"]

# A made-up first-order reaction, with a half-life of 20 minutes at 100 °C.
_ACTIVATION_ENERGY = 80_000.0  # J/mol
_GAS_CONSTANT = 8.314462618  # J/(mol K)
_RATE_AT_100_C = math.log(2) / 20  # 1/min
_NEW = {
    "allocated": False,
    "lid": "closed",
    "heater": "idle",
    "vial": None,
    "duration": None,
    "temperature": None,
    "pressure": None,
    "starts": 0,
    "heatings": 0,
    "remaining": 1.0,
    "run": None,
}


def rate_constant(celsius: float) -> float:
    """Per minute, by the Arrhenius equation."""
    colder_by = 1 / (celsius + 273.15) - 1 / 373.15
    return _RATE_AT_100_C * math.exp(-_ACTIVATION_ENERGY / _GAS_CONSTANT * colder_by)


class MicrowaveSimulator(Simulator):
    """Heating goes on by the clock, `speed` times faster than life, even if its caller dies."""

    def __init__(self, place: Place, speed: float = 3000.0, faults: Collection[Fault] = ()) -> None:
        super().__init__(place, _NEW)
        self.speed, self.faults = speed, set(faults)

    def advance(self, state: dict[str, Any]) -> None:
        run = state["run"]
        if run and run["ends_as"] and time.time() >= run["ends"]:
            state["heatings"] += run["ends_as"] == "idle"
            _end_heating(state, run["ends_as"])

    def read(self) -> Reading:
        self._connect()
        state = self.state()
        session = "allocated" if state["allocated"] else "unallocated"
        holder = "empty" if state["vial"] is None else "loaded"
        fields = ("vial", "duration", "temperature", "pressure", "starts", "heatings")
        return Reading(
            [session, state["lid"], holder, state["heater"]], {k: state[k] for k in fields}
        )

    def allocate_session(self) -> None:
        self._change("allocate_session", {"allocated": False}, allocated=True)

    def release_session(self) -> None:
        self._change("release_session", {"heater": "idle"}, allocated=False)

    def open_lid(self) -> None:
        lid = "closed" if "lid_sticks" in self.faults else "open"
        self._change("open_lid", {"lid": "closed", "heater": "idle"}, lid=lid)

    def close_lid(self) -> None:
        self._change("close_lid", {"lid": "open"}, lid="closed")

    def load_vial(self, vial: int) -> None:
        fresh = {"starts": 0, "heatings": 0, "remaining": 1.0}
        self._change("load_vial", {"lid": "open", "vial": None}, {"vial": vial}, vial=vial, **fresh)

    def unload_vial(self) -> None:
        self._require_a_vial()
        self._change("unload_vial", {"lid": "open"}, vial=None, starts=0, heatings=0)

    def set_heating(self, duration: float, temperature: float, pressure: float) -> None:
        values = {"duration": duration, "temperature": temperature, "pressure": pressure}
        self._change("set_heating", {"heater": "idle"}, values, **values)

    def heat_vial(self, job: Job) -> dict[str, Any]:
        state = self._require_a_vial()
        if state["duration"] is None:
            raise DeviceError("the heating is not set")
        began, seconds = time.time(), state["duration"] * 60 / self.speed
        run = {
            "minutes": state["duration"],
            "ends": began + seconds,
            "speed": self.speed,
            "ends_as": "idle",
        }
        if "overheats" in self.faults:
            run |= {
                "minutes": state["duration"] / 2,
                "ends": began + seconds / 2,
                "ends_as": "overheated",
            }
        elif "never_finishes" in self.faults:
            run["ends_as"] = None
        self._change(
            "heat_vial",
            {"lid": "closed", "heater": "idle"},
            heater="heating",
            run=run,
            starts=state["starts"] + 1,
        )
        while (now := self.state())["heater"] == "heating":
            part = min(1.0, (time.time() - began) / seconds)
            job.progress(part, f"{part * state['duration']:.0f} of {state['duration']:g} min")
            job.sleep(min(0.05, seconds))
        if now["heatings"] == state["heatings"]:
            cause = "it overheated" if now["heater"] == "overheated" else "it was stopped early"
            raise DeviceError(cause)
        return {name: state[name] for name in ("vial", "duration", "temperature", "pressure")}

    def get_conversion(self) -> dict[str, Any]:
        state = self._require_a_vial()
        if not state["heatings"]:
            raise DeviceError("the vial has not been heated")
        self._change("get_conversion", {})
        return {"vial": state["vial"], "conversion": round(100 * (1 - state["remaining"]), 2)}

    def stop(self) -> None:
        self._connect()
        with self.changing("stop") as state:
            if state["heater"] == "heating":
                _end_heating(state, "idle")

    def reset(self) -> None:
        with self.changing("reset") as state:
            state["heater"] = "idle"

    def _connect(self) -> None:
        if "offline" in self.faults:
            raise ConnectionError("the synthesizer does not answer")

    def _require_a_vial(self) -> dict[str, Any]:
        state = self.state()
        if state["vial"] is None:
            raise DeviceError("there is no vial in it")
        return state

    def _change(
        self, command: str, needs: dict[str, Any], args: dict[str, Any] | None = None, /, **to: Any
    ) -> None:
        self._connect()
        with self.changing(command, **(args or {})) as state:
            for name, value in ({"allocated": True} | needs).items():
                if state[name] != value:
                    raise DeviceError(f"it will not {command} while {name} is {state[name]}")
            state.update(to)
        if "loses_replies" in self.faults:
            raise ConnectionError("the connection dropped before the reply")


def _end_heating(state: dict[str, Any], heater: str) -> None:
    run = state["run"]
    left = max(0.0, run["ends"] - time.time()) * run["speed"] / 60
    minutes = max(0.0, run["minutes"] - left)
    state["remaining"] *= math.exp(-rate_constant(state["temperature"]) * minutes)
    state["heater"], state["run"] = heater, None
