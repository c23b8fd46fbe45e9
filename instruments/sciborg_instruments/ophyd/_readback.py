"""Which signal shows where a device really is. One that may be its set-point is never guessed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from sciborg_instruments._adapting.loading import Unusable

_READ_BACKS = ("readback", "user_readback")
_SET_POINT = re.compile(r"set_?point|demand|target|command|(?<![a-z])(?:sp|set|cmd)(?![a-z])", re.I)


def main_key(device: Any, keys: Mapping[str, Any]) -> str:
    hinted = [key for key in getattr(device, "hints", {}).get("fields", []) if key in keys]
    if (name := getattr(device, "name", "")) in keys:
        return str(name)
    return next((found[0] for found in (hinted, list(keys)) if len(found) == 1), "")


def gives_its_position(device: Any) -> bool:
    if hasattr(device, "locate"):
        return True
    # A PVPositioner that has no read-back gives its set-point as its position.
    if hasattr(device, "setpoint") and getattr(device, "readback", True) is None:
        return False
    position = getattr(device, "position", None)
    return position is not None and not (hasattr(position, "read") and _is_writable(position))


def named(device: Any, name: str) -> Any:
    """By its attribute, or by its key in a reading."""
    signals = _signals_of(device)
    for path, signal in signals.items():
        if name in (path, signal.name):
            return signal
    raise Unusable(f"readback: it has no signal {name!r}. It has {', '.join(signals) or 'none'}")


def evident(device: Any, keys: Mapping[str, Any]) -> tuple[Any, str] | None:
    """What to read, and the key in its reading, if there is no doubt."""
    signals, key = _signals_of(device), main_key(device, keys)
    if name := next((name for name in _READ_BACKS if name in signals), None):
        return signals[name], signals[name].name
    if not key or _SET_POINT.search(key.removeprefix(getattr(device, "name", ""))):
        return None
    for path, signal in signals.items():
        if signal.name == key:
            return None if _is_writable(signal) or _SET_POINT.search(path) else (signal, key)
    # It makes up its own reading, in which a hint says only what to plot.
    return (device, key) if len(keys) == 1 or key == getattr(device, "name", "") else None


def doubt(device: Any) -> Unusable:
    signals = ", ".join(_signals_of(device))
    fix = f'Name it in the lab file, as readback = "NAME". It has {signals}'
    return Unusable(
        "it is not clear which signal shows where it really is, and a set-point would not. "
        + (fix if signals else "Give it a position or a locate method")
    )


def _is_writable(signal: Any) -> bool:
    return hasattr(signal, "set") and bool(getattr(signal, "write_access", True))


def _signals_of(device: Any) -> dict[str, Any]:
    if hasattr(device, "walk_signals"):
        return {each.dotted_name: each.item for each in device.walk_signals()}
    if not hasattr(device, "children"):
        parts = getattr(device, "__dict__", {}).items()
        return {
            name: part
            for name, part in parts
            if name.strip("_") != "parent" and hasattr(part, "read") and hasattr(part, "name")
        }
    found = {}
    for name, child in device.children():
        if hasattr(child, "get_value"):
            found[name] = child
        else:
            found |= {f"{name}.{path}": each for path, each in _signals_of(child).items()}
    return found
