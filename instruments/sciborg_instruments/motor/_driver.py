"""The one motor driver. It speaks in the motor record's fields, to a real or a simulated record."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

from sciborg_graph import DeviceError, Driver, Job, Outcome, Reading
from sciborg_instruments._adapting.units import same_unit, spelled
from sciborg_instruments.motor import _fields
from sciborg_instruments.motor._fields import HEALTH, MOTION, OPTIONAL, REQUIRED, Fields
from sciborg_instruments.motor._settings import MotorSettings, show, tidy

_HELD = {"SET": "SET was changed", "DISA": "it was disabled", "DISP": "DISP was set"}
_DEFAULT_TOLERANCE = 0.001
_IN_LARGE_UNITS = {"m": 1e-6, "cm": 1e-4, "rad": 2e-5}  # a micron, or about 0.001°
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


@dataclass
class _Journey:
    """What was seen of a motion. It may have `started`, by DMOV, and never have `moved`."""

    end: Fields
    started: bool = False
    moved: bool = False
    was_unhomed: bool = False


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
        return Reading(["fault" if data["problem"] else _fields.state(fields)], data)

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
        start = self.port.get(MOTION, ["DLY"])
        speeds = filter(None, (job.expected["velocity"], job.expected["backlash_velocity"]))
        creeping = 20 * _near(job) / min(speeds, default=math.inf)
        self.port.put("VAL", target)
        patience = self._seconds_to_stall() + start.get("DLY", 0) + creeping
        journey = self._follow(job, start, target, patience)
        if not abs((end := journey.end)["RBV"] - target) <= _near(job):
            where = f"at {show(end['RBV'], unit)}, not at {show(target, unit)}"
            raise DeviceError(f"{_why_short(end, target, journey.started)}: it is {where}")
        is_there = math.isclose(end["RBV"], target, rel_tol=1e-6, abs_tol=1e-9 * _near(job))
        if end["RBV"] == start["RBV"] and not is_there and not self._has_a_stated_tolerance():
            raise DeviceError(
                f"it never left {show(end['RBV'], unit)} for {show(target, unit)}. If it cannot "
                "resolve so small a move, give its tolerance in the lab file"
            )
        return _arrival(end, job)

    move_by = jog = move_to

    def _has_a_stated_tolerance(self) -> bool:
        fields = self.port.get(["VELO"], ["RDBD", "MRES"])
        return bool(self.settings.tolerance or fields.get("RDBD") or fields.get("MRES"))

    def home(self, job: Job, direction: str | None = None) -> Outcome:
        start = self.port.get(MOTION, ["DIR", "MSTA"])
        # HOMF and HOMR are in dial directions.
        inverted = bool(start.get("DIR"))
        way = self.settings.way_home(direction, [_fields.state(start)], inverted)
        self.port.put("HOMF" if (way == "forward") != inverted else "HOMR", 1)
        journey = self._follow(job, start, None, math.inf)
        end = self.port.get(MOTION, ["MSTA", "ATHM", "DRBV"])
        # The homed bit may be left from an earlier search, and an unhomed axis often reads zero.
        newly_homed = journey.was_unhomed and _fields.status_bits(end) & _fields.HOMED
        came_to_zero = journey.moved and abs(end["DRBV" if "DRBV" in end else "RBV"]) <= _near(job)
        if not (_fields.is_at_home(end) or newly_homed or came_to_zero):
            why = "it is at" if journey.moved else "it never moved from"
            where = show(end["RBV"], job.expected["unit"])
            hint = ", on a limit switch. Try the other direction" * bool(end["HLS"] or end["LLS"])
            raise DeviceError(f"the controller does not report it homed: {why} {where}{hint}")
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
        wanted = [*MOTION, *HEALTH, "MOVN", "RDBD", "MRES", "HOMF", "HOMR"]
        while _fields.is_moving(now := self.port.get((), wanted)):
            if _fields.is_disabled(now) or now.get("DISP"):
                self._withdraw(now)
                raise DeviceError("it is moving, and its record is disabled and ignores STOP")
            if time.monotonic() > deadline:
                raise DeviceError(f"it is still moving {_STOP_SECONDS:g} s after STOP")
            time.sleep(self.port.poll)
        self._withdraw(now)

    def _withdraw(self, now: Fields) -> None:
        """STOP leaves a paused or disabled record's orders in it, to be carried out later."""
        if not now.keys() >= {*MOTION}:
            return
        orders = {"VAL": now["RBV"]} if _fields.keeps_a_move_for_later(now) else {}
        if _fields.is_disabled(now):
            orders |= {field: 0 for field in ("HOMF", "HOMR") if now.get(field)}
        if orders and now.get("DISP"):
            raise DeviceError("its record holds a move for later, and takes no puts (DISP)")
        for field, value in orders.items():
            self.port.put(field, value)

    def close(self) -> None:
        self.port.close()

    def _seconds_to_stall(self) -> float:
        return _STALL_SECONDS

    def _follow(self, job: Job, start: Fields, target: float | None, patience: float) -> _Journey:
        """Watch it until it has come to rest."""
        position, lag = start["RBV"], self.port.lag
        seen = _Journey(start, was_unhomed=not _fields.status_bits(start) & _fields.HOMED)
        last_change = last_motion = time.monotonic()
        while True:
            now, clock = self.port.get(MOTION, ["LVIO", *HEALTH]), time.monotonic()
            if hold := _fields.hold(now):
                raise DeviceError(f"{_HELD.get(hold, 'SPMG was changed')} in mid-move")
            if alarm := _fields.alarm(now):
                raise DeviceError(alarm)
            seen.end = now
            seen.moved |= abs(now["RBV"] - start["RBV"]) > _near(job)
            seen.was_unhomed |= not _fields.status_bits(now) & _fields.HOMED
            if now["RBV"] != position:
                position, last_change = now["RBV"], clock
            if not now["DMOV"]:
                seen.started, last_motion = True, clock
                if clock - last_change > patience:
                    raise DeviceError(f"it stalled at {show(position, job.expected['unit'])}")
                _report(job, start["RBV"], position, target)
            else:
                seen.started |= seen.moved
                there = target is None or abs(position - target) <= _near(job)
                # DMOV may still be 1 from before the put, and RBV may trail it at the end.
                if seen.started:
                    wait = 0 if there else lag / 4
                else:
                    wait = lag / 8 if there and target is not None else lag
                if clock - last_motion >= wait:
                    return seen
            job.sleep(self.port.poll)

    def _data(self, fields: Fields) -> Fields:
        unit = spelled(fields.get("EGU")) or self.settings.unit or ""
        dial = fields.get("DLLM", fields["LLM"]), fields.get("DHLM", fields["HLM"])
        limits_off = fields["LLM"] == fields["HLM"] and (dial == (0, 0) or fields["HLM"] == 0)
        deadband = max(abs(fields.get("RDBD", 0)), abs(fields.get("MRES", 0)))
        data = {
            "position": tidy(fields["RBV"]),
            "target": tidy(fields["VAL" if math.isfinite(fields["VAL"]) else "RBV"]),
            "velocity": fields["VELO"],
            "unit": unit,
            "controller_low": None if limits_off else _limit(fields["LLM"]),
            "controller_high": None if limits_off else _limit(fields["HLM"]),
            "controller_min_velocity": fields.get("VBAS") or None,
            "controller_max_velocity": fields.get("VMAX") or None,
            "backlash": fields.get("BDST", 0) * (-1 if fields.get("DIR") else 1) or None,
            "backlash_velocity": (fields.get("BVEL") or None) if fields.get("BDST") else None,
            "home_velocity": fields.get("HVEL") or None,
            "inverted": bool(fields.get("DIR")) or None,
            "hold": _fields.hold(fields),
        }
        # On an axis whose whole travel is small, the usual tolerance would pass any position.
        low, high = self.settings.limits(SimpleNamespace(**data))
        travel = high - low if low is not None and high is not None and high > low else math.inf
        usual = min(_IN_LARGE_UNITS.get(unit, _DEFAULT_TOLERANCE), _DEFAULT_TOLERANCE * travel)
        return data | {"tolerance": self.settings.number("tolerance", unit) or deadband or usual}

    def _problem(self, fields: Fields) -> str | None:
        if alarm := _fields.alarm(fields):
            return alarm
        if fields["HLS"] and fields["LLS"]:
            return "both limit switches are on, as when a cable is unplugged"
        theirs, ours = spelled(fields.get("EGU")), self.settings.unit
        if theirs and ours and not same_unit(theirs, spelled(ours)):
            return f"the lab file says it moves in {ours}, but its EGU is {theirs}"
        return None


def _limit(value: float) -> float | None:
    return value if abs(value) < _fields.NO_LIMIT else None


def _near(job: Job) -> float:
    return float(job.expected["tolerance"]) * (1 + 1e-9)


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
