"""What a device can do, from the protocols that it implements and its own description."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph import DeviceError, magnitude
from sciborg_instruments._adapting.declaring import identifier
from sciborg_instruments._adapting.loading import Unusable
from sciborg_instruments._adapting.units import is_a_unit, same_unit, spelled
from sciborg_instruments.ophyd import _readback
from sciborg_instruments.ophyd._device import Handle

OWN_FIELDS = ("file", "files", "notice")
# Every classic device inherits a `trigger` that does nothing.
_IDLE_TRIGGERS = ("ophyd.device", "ophyd.signal")


@dataclass(frozen=True)
class Signal:
    """`key` is its name in the device's reading, and `stated` the unit that it first gave."""

    key: str
    dtype: str
    unit: str
    stated: str = ""


@dataclass(frozen=True)
class Shape:
    """`signals` go by their names in a result, and are None where only a trigger tells them."""

    reads: bool
    triggers: bool
    writes_files: bool
    signals: dict[str, Signal] | None
    moves: bool = False
    choices: tuple[Any, ...] = ()
    record: str | None = None
    has_velocity: bool = False
    unit: str = ""
    position_key: str = ""
    about: Mapping[str, Any] = field(default_factory=dict)
    """The description of the signal that is its position."""
    stop_to: Any = None
    """The choice that stop sets, if any."""


def shape_of(
    handle: Handle,
    choices: list[str],
    units: Mapping[str, str],
    readback: str | None,
    is_to_move: bool,
) -> Shape:
    """One with no sure read-back is only read, or is Unusable if it `is_to_move`."""
    handle.connect()
    device = handle.device
    reads, writes_files = hasattr(device, "read"), hasattr(device, "collect_asset_docs")
    # A detector of ophyd-async describes itself only once it is prepared, which opens its file.
    described = handle.describe() if reads and not (writes_files and handle.is_async) else None
    position_key = _readback.main_key(device, described or {})
    about = (described or {}).get(position_key, {})
    moves, options = False, tuple[Any, ...]()
    # A simulated or derived signal has `set`, but takes its value from its trigger.
    has_a_place = hasattr(type(device), "position") or hasattr(device, "locate")
    is_a_detector = writes_files or (_triggers(device) and not (has_a_place or readback))
    if hasattr(device, "set") and getattr(device, "write_access", True) and not is_a_detector:
        _find_readback(handle, described or {}, readback, is_to_move)
        if handle.readback:
            source, position_key = handle.readback
            about = (described or {}).get(position_key) or handle.call(source.describe)[
                position_key
            ]
        now = position_of(handle)
        options = tuple(choices or about.get("choices") or about.get("enum_strs") or ())
        options = options or ((False, True) if isinstance(now, bool) else ())
        if reads and not (handle.readback or _readback.gives_its_position(device)):
            options = ()
        moves = not options and isinstance(now, numbers.Real)
    signals = None
    if described is not None:
        own_unit = unit_of(handle, about) if moves else ""
        names = names_of(described)
        signals = {}
        for key, each in described.items():
            is_the_position = each is about or key.endswith("setpoint")
            unit = spelled(each.get("units")) or own_unit * is_the_position
            unit = own_unit if own_unit and same_unit(unit, own_unit) else unit
            if is_a_unit(unit) and not same_unit(unit, ours := units.get(names[key], unit)):
                raise Unusable(f"the lab file has {names[key]} in {ours}, but it is in {unit}")
            unit = units.get(names[key], unit if is_a_unit(unit) else "")
            is_plain = not (each.get("external") or each.get("shape"))
            signals[names[key]] = Signal(
                key, each["dtype"] if is_plain else "array", unit, spelled(each.get("units"))
            )
    return Shape(
        reads,
        _triggers(device),
        writes_files,
        signals,
        moves,
        options,
        record=_record_of(handle) if moves else None,
        has_velocity=moves and hasattr(getattr(device, "velocity", None), "set"),
        unit=unit_of(handle, about) if moves else "",
        position_key=position_key,
        about=about,
    )


def units_now(handle: Handle, shape: Shape) -> dict[str, str]:
    """By key, those that are not what they were, as when a meter has changed its range."""
    if not shape.signals or not hasattr(handle.device, "describe"):
        return {}
    described = handle.describe()
    return {
        signal.key: now
        for signal in shape.signals.values()
        if (now := spelled(described.get(signal.key, {}).get("units")))
        and now not in (signal.stated, signal.unit)
    }


def readings_of(handle: Handle, shape: Shape) -> dict[str, Any]:
    """Its reading, in the units that were declared for it."""
    changed, readings = units_now(handle, shape), handle.read()
    if changed != units_now(handle, shape):
        raise DeviceError("a unit changed while it was read, so the reading means nothing")
    for signal in (shape.signals or {}).values():
        if now := changed.get(signal.key):
            reading = readings[signal.key]
            try:
                value = float(reading["value"])
                value = (
                    magnitude(f"{value!r} {now}", signal.unit) if math.isfinite(value) else value
                )
            except (TypeError, ValueError):
                raise DeviceError(
                    f"{signal.key} has changed its unit to {now}, and cannot be converted to "
                    f"{signal.unit or 'a plain number'}. Put it back, or load the lab again"
                ) from None
            readings[signal.key] = {**reading, "value": value}
    return readings


def names_of(keys: Mapping[str, Any]) -> dict[str, str]:
    names: dict[str, str] = {}
    for key in keys:
        names[key] = identifier(key, [*OWN_FIELDS, *names.values()])
    return names


def position_of(handle: Handle) -> Any:
    """What it reads back, which is never taken from its set-point."""
    device = handle.device
    if handle.readback:
        source, key = handle.readback
        found = handle.call(source.read)[key]["value"]
    elif hasattr(device, "locate"):
        found = handle.call(device.locate)["readback"]
    elif _readback.gives_its_position(device):
        position = device.position
        found = handle.value("position") if hasattr(position, "read") else position
    else:
        return None
    found = getattr(found, "value", found)  # of an enumeration
    return found.item() if getattr(found, "shape", None) == () else found


def unit_of(handle: Handle, about: Mapping[str, Any]) -> str:
    unit = spelled(handle.value("egu", "motor_egu") or about.get("units"))
    return "degC" if unit == "C" else unit  # nothing is moved to a number of coulombs


def _find_readback(handle: Handle, keys: Mapping[str, Any], name: str | None, needed: bool) -> None:
    device = handle.device
    if name:
        if _record_of(handle):
            raise Unusable("a motor record is read back by its RBV. Leave readback out")
        signal = _readback.named(device, name)
        handle.readback = signal, signal.name
    elif hasattr(device, "read") and not _readback.gives_its_position(device):
        handle.readback = _readback.evident(device, keys)
        if needed and not handle.readback:
            raise _readback.doubt(device)


def _triggers(device: Any) -> bool:
    own = getattr(type(device), "trigger", None)
    if own is None:
        return False
    return own.__module__ not in _IDLE_TRIGGERS or bool(getattr(device, "trigger_signals", ()))


def _record_of(handle: Handle) -> str | None:
    """The motor record behind it, whose other fields the checks then read."""
    parts = [getattr(handle.device, name, None) for name in ("user_readback", "user_setpoint")]
    readback, setpoint = (
        str(getattr(part, "pvname", None) or getattr(part, "source", "")).removeprefix("ca://")
        for part in parts
    )
    record = readback.removesuffix(".RBV")
    is_one = readback.endswith(".RBV") and setpoint in (record, f"{record}.VAL")
    is_fake = handle.is_mock or any(type(p).__module__ == "ophyd.sim" for p in parts)
    return record if is_one and "://" not in record and not is_fake else None
