"""Devices from the libraries' own simulators, shaped like a user's, for `sciborg check`."""

from __future__ import annotations

from typing import Any

from sciborg_instruments.ophyd._device import Handle
from sciborg_instruments.ophyd._shape import Shape

_VALUES = {"string": "", "boolean": False, "array": [0.0]}


def axis(like: Handle, unit: str, limits: tuple[float, float], fastest: float) -> Handle:
    """It arrives at once, whatever its velocity."""
    start = min(max(0.0, limits[0]), limits[1])
    if like.is_async:
        from ophyd_async.core import soft_signal_rw
        from ophyd_async.sim import SimMotor

        device = SimMotor("axis", initial_value=start, units=unit)
        device.velocity = soft_signal_rw(float, fastest / 10)
    else:
        from ophyd.sim import SynAxis

        device = SynAxis(name="axis", value=start, egu=unit)
        device.velocity.put(fastest / 10)
    vars(device).update(limits=limits, max_velocity=fastest)
    return Handle(device)


class Soft:
    """Reads as a device of that shape would, and takes any of its choices."""

    name, parent = "", None

    def __init__(self, shape: Shape) -> None:
        self._shape, self._position = shape, shape.stop_to
        if shape.stop_to is None:
            self._position = next(iter(shape.choices), None)

    @property
    def position(self) -> Any:
        return self._position

    def set(self, position: Any) -> None:
        self._position = position

    def trigger(self) -> None:
        """It has nothing to wait for."""

    def read(self) -> dict[str, Any]:
        signals = (self._shape.signals or {}).values()
        return {signal.key: {"value": _VALUES.get(signal.dtype, 0.0)} for signal in signals}
