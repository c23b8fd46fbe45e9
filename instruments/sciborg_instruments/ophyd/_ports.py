"""A movable device as the fields of a motor record, so that the motor's driver can drive it."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from sciborg_graph import DeviceError
from sciborg_instruments._adapting.loading import in_words
from sciborg_instruments.motor._channel_access import ChannelAccess
from sciborg_instruments.motor._fields import NO_LIMIT, Fields
from sciborg_instruments.ophyd._device import POLL_SECONDS, Handle, failure_of
from sciborg_instruments.ophyd._shape import Shape, position_of, unit_of

_GO = 3
_VELOCITY_SECONDS = 5.0
# A device has one move under way, whichever of this process's drivers began it. By its id.
_moves: dict[int, tuple[Any, float]] = {}


class DevicePort:
    """A move is the device's own `set`. It has ended when that says so and nothing else says not."""

    lag, poll = 1.0, POLL_SECONDS

    def __init__(self, handle: Handle, shape: Shape, address: str) -> None:
        self.handle, self.shape = handle, shape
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
            status = handle.call(lambda: handle.device.velocity.set(value))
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
        control = about.get("limits", {}).get("control", {})
        options = [
            handle.value("limits") or (None, None),
            (handle.value("low_limit_travel"), handle.value("high_limit_travel")),
            (control.get("low"), control.get("high")),
            (about.get("lower_ctrl_limit"), about.get("upper_ctrl_limit")),
        ]
        low, high = next((pair for pair in options if pair[0] != pair[1]), (0, 0))
        return {
            "LLM": -NO_LIMIT if low is None else max(float(low), -NO_LIMIT),
            "HLM": NO_LIMIT if high is None else min(float(high), NO_LIMIT),
            "VELO": float(handle.value("velocity") or 0) if self.shape.has_velocity else 0.0,
            "VMAX": float(handle.value("max_velocity") or 0),
            "RDBD": float(handle.value("deadband", "tolerance", "atol") or 0),
            "EGU": unit_of(handle, about),
        }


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
