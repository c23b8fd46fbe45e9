"""The arguments worth trying, worked out from a declaration."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.parameter import Parameter
from sciborg_graph._declaration.snapshot import Snapshot

_MOST_VALUES = 20
_MOST_COMBINATIONS = 40
_FEW_INTEGERS = 12


def is_open_ended(command: Command) -> bool:
    """Whether it takes text, a path or a structure, for which a declaration gives no good value."""
    return any(
        not (parameter.numeric or parameter.choices or parameter.kind == "boolean")
        for parameter in command.parameters.values()
    )


class Values:
    """Each argument's bounds and examples, and both sides of every number it may be held against.

    Those numbers come from the settings, the first reading, and the constants in the rules' code.
    A path always points into `scratch`, so that no check writes among the user's files.
    """

    def __init__(self, machine: Machine, start: Snapshot, scratch: Path) -> None:
        self._machine, self._start, self._scratch = machine, start, scratch
        self.of = {
            name: {key: self._values(command, item) for key, item in command.parameters.items()}
            for name, command in machine.commands.items()
        }
        self.combinations = {name: _combine(values) for name, values in self.of.items()}

    def invalid(self, name: str) -> list[Json]:
        """Arguments that must be refused: ordinary ones, with one thing wrong."""
        usual = next(iter(self.combinations[name]), {})
        found = [usual | {"no_such_argument": 1}]
        for key, parameter in self._machine.commands[name].parameters.items():
            found += [usual | {key: value} for value in _invalid(parameter)]
            if parameter.required:
                found.append({other: usual[other] for other in usual if other != key})
        return found

    def _values(self, command: Command, parameter: Parameter) -> list[Any]:
        values = parameter.samples()
        if parameter.is_path:
            return [self._in_scratch(value, parameter) for value in values]
        if not parameter.numeric or parameter.choices:
            return values
        whole, schema = parameter.kind == "integer", parameter.schema
        low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
        near: list[float] = []
        if whole and high - low < _FEW_INTEGERS:
            near += range(int(low), int(high) + 1)
        for mark in (*self._landmarks(command, parameter), 0):
            nudge = 1 if whole else abs(mark) / 1000 or 0.001
            near += [mark, *(float(f"{mark + side * nudge:.12g}") for side in (1, -1))]
        for value in near:
            if value not in values and parameter.accepts(value):
                values.append(int(value) if whole else float(value))
        return values[:_MOST_VALUES]

    def _in_scratch(self, value: Any, parameter: Parameter) -> Any:
        if isinstance(value, list):
            return [self._in_scratch(item, parameter) for item in value]
        is_an_example = value in parameter.schema.get("examples", ())
        return value if value is None or is_an_example else str(self._scratch / parameter.name)

    def _landmarks(self, command: Command, parameter: Parameter) -> list[float]:
        machine, data = self._machine, self._start.data
        unit, declaration = parameter.marks.unit, machine.declaration
        rules = [name for name, rule in declaration.guards.items() if parameter.name in rule.wants]
        is_guarded = bool(rules)
        found = [
            constant
            for name in (*rules, command.name, *declaration.invariants)
            for constant in _constants(getattr(type(machine.instrument), name).__code__)
        ]
        if is_guarded:
            found += [value for key, value in data.items() if declaration.fields[key].unit == unit]
            found += _json.plain(machine.instrument.settings).values()
        numbers = (value for value in found if type(value) in (int, float) and math.isfinite(value))
        return list(dict.fromkeys(numbers))


def _constants(code: CodeType) -> Iterator[Any]:
    for constant in code.co_consts:
        yield from _constants(constant) if isinstance(constant, CodeType) else [constant]


def _combine(values: Mapping[str, list[Any]]) -> list[Json]:
    """Every combination if there are few. Otherwise each value once alone, and once with others."""
    if math.prod(map(len, values.values())) <= _MOST_COMBINATIONS:
        return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]
    usual = {name: options[0] for name, options in values.items()}
    rows = [usual | {name: value} for name in values for value in values[name]]
    rows += [
        {name: options[turn % len(options)] for name, options in values.items()}
        for turn in range(max(map(len, values.values())))
    ]
    return list({_json.dumps(row): row for row in rows}.values())


def _invalid(parameter: Parameter) -> list[Any]:
    schema = parameter.schema
    if not parameter.numeric:
        return [{"string": 5, "boolean": "maybe"}.get(parameter.kind, 5.5)] * bool(parameter.kind)
    found: list[Any] = ["nan", "inf", True, "a lot", "1 candela*mol"]
    for key, outward in (("minimum", -1), ("maximum", 1)):
        with suppress(KeyError):
            found.append(schema[key] + outward * max(1, abs(schema[key])))
    return found + [
        schema[key] for key in ("exclusiveMinimum", "exclusiveMaximum") if key in schema
    ]
