"""Holds what a device reports against what its model expects."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from sciborg_graph._base import json as _json
from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import DeviceError, brief, near_miss
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Reading, Snapshot

_BOUNDS = {"greater_than": "gt", "greater_than_equal": "ge", "less_than": "lt"}
_BOUNDS |= {"less_than_equal": "le"}


def adopt(machine: Machine, memory: Snapshot, reading: Reading) -> Snapshot:
    """`memory`, with everything the device reported. Raises DeviceError if that is impossible."""
    if not _is_a_reading(reading):
        raise DeviceError(f"read() must return Reading([states], {{data}}), not {brief(reading)}")
    if not (reading.states or reading.data):
        return memory
    fields = machine.instrument.Data.model_fields
    for name in reading.data:
        if name not in fields:
            raise DeviceError(f"it reports an unknown field {name!r}. {near_miss(name, fields)}")
    try:
        states = machine.layout.merge(memory.states, reading.states)
        data = _validated(machine, memory.data | _json.plain(reading.data))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        reported = reading.data.get(where, first["input"])
        raise DeviceError(f"it reports {where} as {brief(reported)}: {first['msg']}") from None
    except ValueError as error:
        raise DeviceError(f"its reading is impossible: {error}") from None
    return Snapshot(states, _json.plain(data), memory.fault)


def _is_a_reading(reading: object) -> bool:
    return (
        isinstance(reading, Reading)
        and isinstance(reading.data, Mapping)
        and isinstance(reading.states, Collection)
        and not isinstance(reading.states, str)
        and all(isinstance(state, str) for state in reading.states)
    )


def _validated(machine: Machine, data: _json.Json) -> BaseModel:
    """A value that is past a bound by no more than its tolerance is taken to be at the bound."""
    try:
        return machine.instrument.Data.model_validate(data)
    except ValidationError as error:
        problems, data = error.errors(), _json.copied(data)
    for problem in problems:
        if (name := _BOUNDS.get(problem["type"])) is None:
            continue
        holder: Any = data
        bound, field = float(problem["ctx"][name]), ""
        if name in ("gt", "lt"):
            bound = math.nextafter(bound, math.inf if name == "gt" else -math.inf)
        for part in problem["loc"]:
            # A location also names the members of a union, which are not in the data.
            if part not in (holder if isinstance(holder, dict) else range(len(holder))):
                continue
            field = _inner_field(machine, field, part)
            if isinstance(holder[part], dict | list):
                holder = holder[part]
                continue
            if _close(bound, holder[part], _tolerance(machine, field, data)):
                holder[part] = bound
            break
    return machine.instrument.Data.model_validate(data)


def within_the_rules(machine: Machine, state: Snapshot) -> Snapshot | None:
    """The nearest state that keeps the invariants, if one value's tolerance reaches it."""

    def keeps(name: str, value: float) -> bool:
        try:
            return not any(machine.broken(replace(state, data=state.data | {name: value})))
        except ValidationError:
            return False

    for name, value in state.data.items():
        amount = _tolerance(machine, name, state.data) if isinstance(value, float) else 0.0
        for good in (value - amount, value + amount) if amount else ():
            if keeps(name, good):
                bad = value
                while (middle := (good + bad) / 2) not in (good, bad):
                    good, bad = (middle, bad) if keeps(name, middle) else (good, middle)
                return replace(state, data=state.data | {name: good})
    return None


def restore(machine: Machine, stored: _json.Json | None) -> Snapshot:
    """A stored state, validated. One that no longer fits the declaration is a fault."""
    if stored is None:
        return machine.initial
    try:
        state = Snapshot.from_json(stored)
        fields = machine.instrument.Data.model_fields
        reading = Reading(state.states, {k: v for k, v in state.data.items() if k in fields})
        restored = adopt(machine, machine.initial, reading)
    except (DeviceError, KeyError, TypeError) as error:
        fault = f"its stored state does not fit its declaration ({error})"
        return Snapshot(machine.initial.states, machine.initial.data, fault)
    return Snapshot(restored.states, restored.data, state.fault)


def differences(machine: Machine, expected: Snapshot, actual: Snapshot) -> list[str]:
    """How `actual` differs from `expected`, beyond the declared tolerances."""
    if expected == actual:
        return []
    active = machine.layout.with_ancestors(actual.states)
    found = [
        f"{machine.layout.instead_of(name, active)}, not "
        + str(machine.layout.states[name].name).lower()
        for name in expected.states
        if name not in active
    ]
    for name, value in actual.data.items():
        wanted = expected.data.get(name)
        if not _agrees(machine, name, wanted, value, actual.data):
            unit = machine.declaration.fields[name].unit.given(actual.data)
            found.append(f"{name} is {_units.show(value, unit)}, not {_units.show(wanted, unit)}")
    return found


def disagreements(
    machine: Machine, expected: Snapshot, actual: Snapshot, unpredicted: Collection[str] = ()
) -> list[str]:
    """Where `actual`, which is `expected` with a reading adopted, differs from it."""
    excused = {name: actual.data[name] for name in unpredicted}
    return differences(machine, Snapshot(expected.states, expected.data | excused), actual)


def unexplained(machine: Machine, before: Snapshot, now: Snapshot) -> list[str]:
    """The differences from `before`, unless one of the device's own events accounts for them."""
    found = differences(machine, before, now)
    for event in machine.instrument.device_events if found else ():
        if (moved := machine.fire(before, event)) and not differences(machine, moved, now):
            return []
    return found


def _agrees(machine: Machine, field: str, expected: Any, actual: Any, data: _json.Json) -> bool:
    """Lists, dictionaries and nested models agree if each of their values does."""
    if expected == actual:
        return True
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        return all(
            _agrees(machine, _inner_field(machine, field, key), expected[key], actual[key], data)
            for key in actual
        )
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return all(
            _agrees(machine, field, one, other, data)
            for one, other in zip(expected, actual, strict=True)
        )
    observed = any(machine.declaration.fields[name].observed for name in _with_outer(field))
    return observed or _close(expected, actual, _tolerance(machine, field, data))


def _inner_field(machine: Machine, field: str, part: object) -> str:
    """The declared field that `part` of `field` is. An index or a dictionary's key is the same one."""
    inner = f"{field}.{part}" if field else str(part)
    return inner if inner in machine.declaration.fields else field


def _with_outer(field: str) -> list[str]:
    parts = field.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]


def _tolerance(machine: Machine, field: str, data: _json.Json) -> float:
    declared = (machine.declaration.fields[name].tolerance for name in _with_outer(field))
    amount = next(filter(None, declared), 0.0)
    return (data[amount] if isinstance(amount, str) else amount) or 0.0


def _close(expected: Any, actual: Any, tolerance: float) -> bool:
    if type(expected) in (int, float) and type(actual) in (int, float):
        return math.isclose(expected, actual, rel_tol=1e-9, abs_tol=tolerance * (1 + 1e-9))
    return bool(expected == actual)
