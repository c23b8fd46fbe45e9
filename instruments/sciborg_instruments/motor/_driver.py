"""The one motor driver. It speaks in the motor record's fields, to a real or a simulated record."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Protocol

from sciborg_graph import DeviceError, Driver, Job, Outcome, Reading, magnitude
from sciborg_instruments.motor._settings import MotorSettings, show, tidy

Fields = dict[str, Any]

# DMOV is read first: a position read after DMOV=1 is the final one.
_MOTION = ("DMOV", "RBV", "VAL", "HLS", "LLS", "SET", "SPMG")
REQUIRED = (*_MOTION, "HLM", "LLM", "VELO")
OPTIONAL = "EGU RDBD MRES BDST DIR VMAX VBAS DHLM DLLM DLY MSTA MOVN LVIO JOGF JOGR".split()

_SPMG = {0: "Stop", 1: "Pause", 2: "Move", 3: None}
_PAUSED = ("Stop", "Pause")
_PROBLEMS = {1 << 9: "a hardware problem", 1 << 12: "a communication error"}
_AT_HOME, _HOMED = 1 << 3 | 1 << 7, 1 << 14
_DEFAULT_TOLERANCE = 0.001
_STALL_SECONDS = 10.0
_STOP_SECONDS = 20.0


class Port(Protocol):
    """A motor record. Both methods raise ConnectionError if it does not answer.

    Attributes:
        lag: how long a field may take to show the effect of a put, in seconds.
        poll: how often to look at a moving motor, in seconds.
    """

    address: str | None
    simulated: bool
    lag: float
    poll: float

    def get(self, required: Collection[str], optional: Collection[str] = ()) -> Fields: ...

    def put(self, field: str, value: float) -> None: ...

    def close(self) -> None: ...


class MotorDriver(Driver):
    """It writes only VAL, VELO, HOMF, HOMR and STOP."""

    def __init__(self, port: Port, settings: MotorSettings) -> None:
        self.port, self.settings = port, settings
        self.address, self.simulated = port.address, port.simulated

    def read(self) -> Reading:
        try:
            fields = self.port.get(REQUIRED, OPTIONAL)
        except ConnectionError as error:
            return Reading(["disconnected"], {"problem": f"it is disconnected ({error})"})
        for name, value in fields.items():
            if name != "EGU" and name != "VAL" and not math.isfinite(value):
                return Reading(["fault"], {"problem": f"its {name} is unreadable ({value})"})
        data = self._data(fields)
        data["problem"] = self._problem(fields)
        return Reading(["fault" if data["problem"] else _state(fields)], data)

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        try:
            return super().perform(command, args, job)
        except ConnectionError as error:
            # What cannot be read back has not been done, whatever the motor does next.
            raise DeviceError(f"the connection was lost ({error})") from None

    def status(self) -> Fields:
        reading = self.read()
        if "position" not in reading.data:
            raise DeviceError(reading.data["problem"])
        data = SimpleNamespace(**reading.data)
        low, high = self.settings.limits(data)
        state = next(iter(reading.states)).replace("_", " ")
        found = {"position": data.position, "velocity": data.velocity, "low": low, "high": high}
        return found | {"state": state}

    def move_to(self, job: Job, **_: Any) -> Outcome:
        """Every move goes to the absolute target in its intent.

        So does a jog: JOGF runs until it is told to stop, which a killed process never does.
        """
        target, unit = job.expected["target"], job.expected["unit"]
        start = self.port.get(_MOTION, ["DLY"])
        patience = _STALL_SECONDS + start.get("DLY", 0) + 20 * _near(job) / job.expected["velocity"]
        self.port.put("VAL", target)
        end, started = self._follow(job, start, target, patience)
        if not abs(end["RBV"] - target) <= _near(job):
            where = f"at {show(end['RBV'], unit)}, not at {show(target, unit)}"
            raise DeviceError(f"{_why_short(end, target, started)}: it is {where}")
        return _arrival(end, job)

    move_by = jog = move_to

    def home(self, job: Job) -> Outcome:
        start = self.port.get(_MOTION, ["DIR"])
        # HOMF and HOMR are in dial directions. Never search further into a switch.
        backwards = bool(start["HLS"]) != bool(start.get("DIR"))
        on_a_switch = start["HLS"] or start["LLS"]
        self.port.put("HOMR" if on_a_switch and backwards else "HOMF", 1)
        end, started = self._follow(job, start, None, math.inf)
        status = int(self.port.get((), ["MSTA"]).get("MSTA", 0))
        # Not every controller sets these bits, but homing leaves most motors at zero.
        if not (
            status & _AT_HOME or (started and status & _HOMED) or abs(end["RBV"]) <= _near(job)
        ):
            where = show(end["RBV"], job.expected["unit"])
            raise DeviceError(f"the controller does not report it homed: it is at {where}")
        return _arrival(end, job)

    def set_velocity(self, velocity: float, job: Job) -> Fields:
        self.port.put("VELO", velocity)
        deadline = time.monotonic() + self.port.lag
        while not math.isclose(now := self.port.get(["VELO"])["VELO"], velocity, abs_tol=1e-9):
            if time.monotonic() >= deadline:
                unit = f"{job.expected['unit']}/s"
                raise DeviceError(f"the controller set the velocity to {show(now, unit)} instead")
            job.sleep(self.port.poll)
        return {"velocity": now}

    def stop(self) -> None:
        self.port.put("STOP", 1)
        deadline = time.monotonic() + _STOP_SECONDS
        # Whichever of these fields does not answer, STOP has been sent.
        while _is_moving(now := self.port.get((), [*_MOTION, "MOVN", "RDBD"])):
            if time.monotonic() > deadline:
                raise DeviceError(f"it is still moving {_STOP_SECONDS:g} s after STOP")
            time.sleep(self.port.poll)
        # STOP leaves a paused move's target in VAL, and the motor would go there on Go.
        is_paused = now.keys() >= {*_MOTION} and _hold(now) in _PAUSED
        if is_paused and not abs(now["VAL"] - now["RBV"]) <= abs(now.get("RDBD", 0)):
            self.port.put("VAL", now["RBV"])

    def close(self) -> None:
        self.port.close()

    def _follow(
        self, job: Job, start: Fields, target: float | None, patience: float
    ) -> tuple[Fields, bool]:
        """The fields once the motor has come to rest, and whether it ever set off."""
        position, started, lag = start["RBV"], False, self.port.lag
        last_change = last_motion = time.monotonic()
        while True:
            now, clock = self.port.get(_MOTION, ["LVIO"]), time.monotonic()
            if hold := _hold(now):
                raise DeviceError(f"{'SET' if hold == 'SET' else 'SPMG'} was changed in mid-move")
            if now["RBV"] != position:
                position, last_change = now["RBV"], clock
            if not now["DMOV"]:
                started, last_motion = True, clock
                if clock - last_change > patience:
                    raise DeviceError(f"it stalled at {show(position, job.expected['unit'])}")
                _report(job, start["RBV"], position, target)
            else:
                started = started or abs(position - start["RBV"]) > _near(job)
                there = target is None or abs(position - target) <= _near(job)
                # DMOV may still be 1 from before the put, and RBV may trail it at the end.
                if started:
                    wait = 0 if there else lag / 4
                else:
                    wait = lag / 8 if there and target is not None else lag
                if clock - last_motion >= wait:
                    return now, started
            job.sleep(self.port.poll)

    def _data(self, fields: Fields) -> Fields:
        unit = fields.get("EGU", "").strip() or self.settings.unit or ""
        dial = fields.get("DLLM", fields["LLM"]), fields.get("DHLM", fields["HLM"])
        limits_off = fields["LLM"] == fields["HLM"] and (dial == (0, 0) or fields["HLM"] == 0)
        deadband = max(abs(fields.get("RDBD", 0)), abs(fields.get("MRES", 0)))
        return {
            "position": tidy(fields["RBV"]),
            "target": tidy(fields["VAL" if math.isfinite(fields["VAL"]) else "RBV"]),
            "velocity": fields["VELO"],
            "unit": unit,
            "tolerance": self.settings.number("tolerance", unit) or deadband or _DEFAULT_TOLERANCE,
            "controller_low": None if limits_off else fields["LLM"],
            "controller_high": None if limits_off else fields["HLM"],
            "controller_min_velocity": fields.get("VBAS") or None,
            "controller_max_velocity": fields.get("VMAX") or None,
            "backlash": fields.get("BDST", 0) * (-1 if fields.get("DIR") else 1) or None,
            "hold": _hold(fields),
        }

    def _problem(self, fields: Fields) -> str | None:
        for bit, problem in _PROBLEMS.items():
            if int(fields.get("MSTA", 0)) & bit:
                return f"its controller reports {problem} (MSTA)"
        if fields["HLS"] and fields["LLS"]:
            return "both limit switches are on, as when a cable is unplugged"
        theirs, ours = fields.get("EGU", "").strip(), self.settings.unit
        if theirs and ours and theirs != ours:
            with suppress(ValueError):
                if magnitude(f"1 {theirs}", ours) == 1:
                    return None
            return f"the lab file says it moves in {ours}, but its EGU is {theirs}"
        return None


def _near(job: Job) -> float:
    return float(job.expected["tolerance"]) * (1 + 1e-9)


def _hold(fields: Fields) -> str | None:
    return "SET" if fields["SET"] else _SPMG.get(fields["SPMG"], "Stop")


def _is_moving(fields: Fields) -> bool:
    """DMOV stays 0 for as long as a move is paused."""
    is_paused = _SPMG.get(fields.get("SPMG", 3)) in _PAUSED and not fields.get("MOVN", 1)
    return not (fields.get("DMOV", 1) or is_paused)


def _state(fields: Fields) -> str:
    if _is_moving(fields):
        return "jogging" if fields.get("JOGF") or fields.get("JOGR") else "moving"
    return "at_high_limit" if fields["HLS"] else "at_low_limit" if fields["LLS"] else "idle"


def _arrival(end: Fields, job: Job) -> Outcome:
    event = "ended_high" if end["HLS"] else "ended_low" if end["LLS"] else "arrived"
    expected = {name: job.expected[name] for name in ("position", "target", "anchor")}
    return Outcome(event, {"position": tidy(end["RBV"])}, expected)


def _why_short(end: Fields, target: float, started: bool) -> str:
    if end["HLS" if target > end["RBV"] else "LLS"]:
        return f"it ran into its {'high' if target > end['RBV'] else 'low'} limit switch"
    if end.get("LVIO"):
        return "the controller refused the target (LVIO)"
    return "it stalled, or was stopped from elsewhere" if started else "it never set off"


def _report(job: Job, start: float, position: float, target: float | None) -> None:
    part = None if target is None or target == start else (position - start) / (target - start)
    fraction = None if part is None else min(1.0, max(0.0, part))
    job.progress(fraction, show(round(position, 4), job.expected["unit"]))
