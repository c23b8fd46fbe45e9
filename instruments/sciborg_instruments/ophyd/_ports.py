"""A movable device as the fields of a motor record, so that the motor's driver can drive it."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection
from typing import Any

from sciborg_graph import DeviceError, magnitude
from sciborg_instruments._adapting.loading import in_words
from sciborg_instruments._adapting.units import is_a_unit, same_unit, spelled
from sciborg_instruments.motor._channel_access import ChannelAccess
from sciborg_instruments.motor._fields import NO_LIMIT, Fields
from sciborg_instruments.ophyd._device import POLL_SECONDS, Handle, failure_of
from sciborg_instruments.ophyd._shape import Shape, position_of, unit_of, units_now

_GO = 3
_VELOCITY_SECONDS = 5.0
_SET_POINTS = ("setpoint", "user_setpoint")
_DIFFERENCES = ("deadband", "tolerance", "atol")
# A device has one move under way, whichever of this process's drivers began it. By its id.
_moves: dict[int, tuple[Any, float]] = {}


class DevicePort:
    """A move is the device's own `set`. It has ended when that says so and nothing else says not."""

    lag, poll = 1.0, POLL_SECONDS

    def __init__(self, handle: Handle, shape: Shape, address: str, unit: str | None = None) -> None:
        self.handle, self.shape, self._given_unit = handle, shape, spelled(unit)
        self._stated_unit = functools.cache(handle.stated_unit)
        self.address: str | None = address
        self.simulated = handle.simulated or handle.is_mock
        if self.simulated:
            self.lag = 0.0

    def get(self, required: Collection[str], optional: Collection[str] = ()) -> Fields:
        wanted = {*required, *optional}
        try:
            self.handle.connect()
            fields = self._motion() | (self._settings() if "VELO" in wanted else {})
        except Exception as error:
            raise ConnectionError(in_words(error)) from error
        return {name: value for name, value in fields.items() if name in wanted}

    def put(self, field: str, value: float) -> None:
        handle = self.handle
        if field == "STOP":
            handle.halt()
        elif field == "VELO":
            theirs = float(f"{value / self._converted(1, 'velocity'):.12g}")
            status = handle.call(lambda: handle.device.velocity.set(theirs))
            handle.finish(status, None, _VELOCITY_SECONDS)
        else:
            self.check(value)
            _moves[id(handle.device)] = handle.begin(lambda: handle.device.set(value)), value

    def check(self, target: float) -> None:
        handle = self.handle
        try:
            if hasattr(handle.device, "check_value"):
                handle.call(lambda: handle.device.check_value(target))
        except Exception as error:
            raise DeviceError(f"the device refuses the target ({in_words(error)})") from error

    def status(self) -> Any:
        """That of its last move."""
        return _moves.get(id(self.handle.device), (None,))[0]

    def forget(self) -> None:
        _moves.pop(id(self.handle.device), None)

    def close(self) -> None:
        self.handle.unstage()

    def _motion(self) -> Fields:
        handle = self.handle
        status, target = _moves.get(id(handle.device), (None, math.nan))
        is_moving = not getattr(status, "done", True) or self._says_it_moves()
        position = float(position_of(handle))
        if hasattr(handle.device, "locate"):
            target = handle.call(handle.device.locate)["setpoint"]
        elif failure_of(status):
            target = position
        return {
            "DMOV": not is_moving,
            "RBV": position,
            "VAL": float(target) if math.isfinite(target) else position,
            "HLS": bool(handle.value("high_limit_switch")),
            "LLS": bool(handle.value("low_limit_switch")),
            "SET": 0,
            "SPMG": _GO,
        }

    def _says_it_moves(self) -> bool:
        done = self.handle.value("motor_done_move")
        return not done if done is not None else bool(self.handle.value("moving"))

    def _settings(self) -> Fields:
        handle, about = self.handle, self.shape.about
        ours = self._unit()
        self._stated_unit.cache_clear()
        stated = [
            self.shape.unit,
            spelled(about.get("units")),
            *map(self._stated_unit, _SET_POINTS),
        ]
        if now := units_now(handle, self.shape).get(self.shape.position_key):
            stated.append(now)
        for theirs in stated:
            if ours and is_a_unit(theirs) and not same_unit(theirs, ours):
                raise DeviceError(
                    f"its position is given both in {ours} and in {theirs}. Make the two agree"
                )
        control = about.get("limits", {}).get("control", {})
        options = [
            handle.value("limits") or (None, None),
            (self._number("low_limit_travel"), self._number("high_limit_travel")),
            (control.get("low"), control.get("high")),
            (about.get("lower_ctrl_limit"), about.get("upper_ctrl_limit")),
        ]
        low, high = next((pair for pair in options if pair[0] != pair[1]), (0, 0))
        return {
            "LLM": -NO_LIMIT if low is None else max(float(low), -NO_LIMIT),
            "HLM": NO_LIMIT if high is None else min(float(high), NO_LIMIT),
            "VELO": (self._number("velocity") or 0.0) if self.shape.has_velocity else 0.0,
            "VMAX": self._number("max_velocity") or 0.0,
            "RDBD": next(filter(None, map(self._number, _DIFFERENCES)), 0.0),
            "EGU": ours,
        }

    def _unit(self) -> str:
        own = unit_of(self.handle, self.shape.about)
        return self._given_unit if not own or same_unit(own, self._given_unit) else own

    def _number(self, name: str) -> float | None:
        value = self.handle.value(name)
        return None if value is None else self._converted(float(value), name)

    def _converted(self, value: float, name: str) -> float:
        """From the unit that the signal states to the axis's own."""
        if not (theirs := self._stated_unit(name)) or not math.isfinite(value):
            return value
        ours = self._unit()
        if name.endswith("velocity"):
            # A motor record gives its velocities the unit of its position.
            length, _, time = theirs.partition("/")
            if theirs.lower() != "rpm":
                theirs = f"{spelled(length)}/{spelled(time) or 's'}"
            ours = ours and f"{ours}/s"
        if theirs == ours:
            return value
        try:
            offset = magnitude(f"0 {theirs}", ours) if name in _DIFFERENCES else 0.0
            return magnitude(f"{value!r} {theirs}", ours) - offset
        except ValueError:
            why = f"which does not convert to {ours}" if ours else "and it has no unit. Give unit"
            raise DeviceError(f"its {name} is in {theirs}, {why}") from None


class RecordPort(DevicePort):
    """An EPICS motor's class shows few of its record's traps, so the record itself is read."""

    lag, poll = ChannelAccess.lag, ChannelAccess.poll

    def __init__(self, handle: Handle, shape: Shape) -> None:
        self._record = ChannelAccess(str(shape.record))
        super().__init__(handle, shape, str(self._record.address))
        self._is_stopping = False

    def get(self, required: Collection[str], optional: Collection[str] = ()) -> Fields:
        return self._record.get(required, optional)

    def put(self, field: str, value: float) -> None:
        if field == "STOP":
            self._is_stopping = True
            self._record.put(field, value)
            self.handle.halt()
        elif field == "VAL" and not self._is_stopping:
            super().put(field, value)
        else:
            self._record.put(field, value)

    def forget(self) -> None:
        self._is_stopping = False
        super().forget()

    def close(self) -> None:
        self._record.close()
        super().close()
