"""Holds what a device reports against what its model expects."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from sciborg_graph._base import json as _json
from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import DeviceError, brief, near_miss
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Reading, Snapshot


def adopt(machine: Machine, memory: Snapshot, reading: Reading) -> Snapshot:
    """`memory`, with everything the device reported. Raises DeviceError if that is impossible."""
    if not isinstance(reading, Reading) or isinstance(reading.states, str):
        raise DeviceError(f"read() must return Reading([states], data), not {brief(reading)}")
    if not (reading.states or reading.data):
        return memory
    fields = machine.instrument.Data.model_fields
    for name in reading.data:
        if name not in fields:
            raise DeviceError(f"it reports an unknown field {name!r}. {near_miss(name, fields)}")
    try:
        states = machine.layout.merge(memory.states, reading.states)
        data = machine.instrument.Data.model_validate(memory.data | _json.plain(reading.data))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise DeviceError(
            f"it reports {where} as {brief(first['input'])}: {first['msg']}"
        ) from None
    except ValueError as error:
        raise DeviceError(f"its reading is impossible: {error}") from None
    return Snapshot(states, _json.plain(data), memory.fault)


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
        marks, wanted = machine.declaration.fields[name], expected.data.get(name)
        tolerance = marks.tolerance
        amount = actual.data[tolerance] if isinstance(tolerance, str) else tolerance
        if not marks.observed and not _close(wanted, value, amount or 0.0):
            unit = marks.unit.given(actual.data)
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


def _close(expected: Any, actual: Any, tolerance: float) -> bool:
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return all(_close(*pair, tolerance) for pair in zip(expected, actual, strict=True))
    if type(expected) in (int, float) and type(actual) in (int, float):
        return math.isclose(expected, actual, rel_tol=1e-9, abs_tol=tolerance * (1 + 1e-9))
    return bool(expected == actual)
