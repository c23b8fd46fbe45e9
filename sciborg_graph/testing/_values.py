"""The arguments worth trying, worked out from a declaration."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hypothesis import strategies as st

from sciborg_graph._base import json as _json
from sciborg_graph._base.code import constants_in
from sciborg_graph._base.errors import InputError, Refused, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.chart import guard_names
from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.parameter import Parameter
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.lab import Lab
from sciborg_graph.testing._shapes import MADE_UP, Maker, around, drawn, has_free_text, themes

Strategies = Mapping[str, Any]
"""By "instrument.command" or "instrument.command.argument": a Hypothesis strategy, or a list."""
_MOST_VALUES = 20
_MOST_COMBINATIONS = 40
_MOST_SHAPED = 56
_FEW_INTEGERS = 12
_LONGEST_WORD = 40


def is_open_ended(command: Command) -> bool:
    """Whether it takes text or a path, for which a declaration gives no good value."""
    return any(has_free_text(parameter.schema) for parameter in command.parameters.values())


def check_strategies(strategies: Strategies, lab: Lab) -> None:
    known = [
        ".".join([name, command.name, *argument])
        for name, instrument in lab.instruments.items()
        for command in instrument.declaration.commands.values()
        for argument in ((), *zip(command.parameters))
    ]
    for key, given in strategies.items():
        if key not in known and not (
            len(lab.instruments) == 1 and f"{next(iter(lab.instruments))}.{key}" in known
        ):
            raise InputError(f"strategies: nothing is called {brief(key)}. {near_miss(key, known)}")
        if not (isinstance(given, st.SearchStrategy) or (isinstance(given, list) and given)):
            raise InputError(f"strategies: {key} needs a Hypothesis strategy, or a list of values.")


class Values:
    """Each argument's bounds and examples, and both sides of every number it may be held against.

    Those numbers come from the settings, the first reading, and the constants in the rules' code,
    and so does text. A path always points into `scratch`, so no check writes among the user's files.

    Attributes:
        landmarks: the numbers in its guards, invariants and settings, and in the lab's own rules.
        shaped: the commands whose arguments were made together, and cannot be mixed.
    """

    def __init__(
        self,
        machine: Machine,
        start: Snapshot,
        scratch: Path,
        outside: Sequence[Any] = (),
        strategies: Strategies | None = None,
    ) -> None:
        self._machine, self._start, self._scratch = machine, start, scratch
        self._outside, self._strategies = outside, strategies or {}
        declaration = machine.declaration
        self._settings = list(_leaves(_json.plain(machine.instrument.settings)))
        ruled = self._constants([*declaration.guards, *declaration.invariants])
        self.landmarks = sorted(_numbers([0, *ruled, *self._settings, *outside]))
        self.shaped: set[str] = set()
        self.of: dict[str, dict[str, list[Any]]] = {}
        self.combinations = {name: self._for(each) for name, each in machine.commands.items()}

    def invalid(self, name: str) -> list[Json]:
        """Arguments that must be refused: ordinary ones, with one thing wrong."""
        usual = next(iter(self.combinations[name]), {})
        found = [usual | {"no_such_argument": 1}]
        for key, parameter in self._machine.commands[name].parameters.items():
            found += [usual | {key: value} for value in _invalid(parameter)]
            if parameter.required:
                found.append({other: usual[other] for other in usual if other != key})
        return found

    def _for(self, command: Command) -> list[Json]:
        name, parameters = command.name, command.parameters
        given = {key: found for key in parameters if (found := self._given(command, key))}
        of = self.of[name] = {
            k: given.get(k) or self._values(command, p) for k, p in parameters.items()
        }
        shaped = [k for k, p in parameters.items() if k not in given and _is_shaped(p)]
        if whole := self._given(command, None):
            self.shaped.add(name)
            return whole
        if not shaped:
            return _combine(of)
        self.shaped.add(name)
        maker = Maker(self._landmarks(command, None), self._texts(command))
        plain = _combine({key: options for key, options in of.items() if key not in shaped})
        rows = [
            row
            for row in _combine(of)[:3]
            if any("examples" in parameters[k].schema for k in shaped)
        ]
        schemas = {key: parameters[key].full_schema for key in shaped}
        for number, theme in enumerate(itertools.islice(themes(), 4 * _MOST_SHAPED)):
            row = plain[number % len(plain)] | maker.arguments(schemas, theme) if plain else {}
            defaults = {k: parameters[k].default for k in shaped if not parameters[k].required}
            for each in (
                [row | defaults] * (number == 0)
                + [plain[0] | {k: row[k] for k in shaped}] * (number < 6 and bool(plain))
                + [row]
            ):
                if len(rows) < _MOST_SHAPED and (bound := self._bound(command, each)) is not None:
                    rows += [bound] * (bound not in rows)
        return rows

    def _bound(self, command: Command, args: Json) -> Json | None:
        with suppress(Refused):
            return command.bind(args, self._start.data)
        return None

    def _given(self, command: Command, argument: str | None) -> list[Any]:
        """The user's own values: from `strategies`, or from one in the argument's annotation."""
        short = ".".join(filter(None, [command.name, argument]))
        given = self._strategies.get(f"{self._machine.name}.{short}", self._strategies.get(short))
        if given is None and argument:
            marks = getattr(command.parameters[argument].annotation, "__metadata__", ())
            given = next((mark for mark in marks if isinstance(mark, st.SearchStrategy)), None)
        if given is None:
            return []
        values = _json.plain(given if isinstance(given, list) else drawn(given, _MOST_COMBINATIONS))
        found, why = [], None
        for value in values:
            try:
                if argument:
                    found.append(command.parameters[argument].read(value, self._start.data))
                else:
                    found.append(
                        command.bind(value if isinstance(value, dict) else {}, self._start.data)
                    )
            except Refused as refusal:
                why = refusal.reason
        if not found:
            raise InputError(f"The strategy for {short} gives no valid value: {why}.")
        return list({_json.dumps(value): value for value in found}.values())

    def _values(self, command: Command, parameter: Parameter) -> list[Any]:
        values = parameter.samples()
        if parameter.is_path:
            return [self._in_scratch(value, parameter) for value in values]
        near: list[Any] = []
        whole, schema = parameter.kind == "integer", parameter.schema
        if parameter.kind == "string" and not parameter.choices:
            texts = Maker((), self._texts(command)).texts(schema)
            texts = [text for text in texts if text != MADE_UP[1] and parameter.accepts(text)]
            texts = texts[:5] + texts[5:][-2:]
            stated = [value for value in values if value not in MADE_UP]
            return list(dict.fromkeys([*stated, *texts])) or values
        if not parameter.numeric or parameter.choices:
            return values
        low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
        if whole and high - low < _FEW_INTEGERS:
            near += range(int(low), int(high) + 1)
        for mark in (*self._landmarks(command, parameter), 0):
            near += around(mark, high, whole)
        # A bound that is left out, and a value that no rounding or scaling leaves as it is.
        maker, own = Maker(), {"it": schema}
        near += [maker.arguments(own, theme)["it"] for theme in itertools.islice(themes(), 13)]
        extra = [value for value in dict.fromkeys(near) if parameter.accepts(value)]
        values = list(dict.fromkeys([*values, *map(int if whole else float, extra)]))
        return values[: _MOST_VALUES - 3] + values[_MOST_VALUES - 3 :][-3:]

    def _in_scratch(self, value: Any, parameter: Parameter) -> Any:
        if isinstance(value, list):
            return [self._in_scratch(item, parameter) for item in value]
        is_an_example = value in parameter.schema.get("examples", ())
        return value if value is None or is_an_example else str(self._scratch / parameter.name)

    def _rules(self, command: Command, argument: str | None = None) -> list[str]:
        declaration = self._machine.declaration
        transitions = declaration.layout.transitions.get(command.name, [])
        named = {name for transition in transitions for name in guard_names(transition)}
        guards = [n for n, rule in declaration.guards.items() if n in named and rule.wants]
        guards = [n for n in guards if argument in (None, *declaration.guards[n].wants)]
        return [*guards, command.name, *declaration.invariants]

    def _constants(self, methods: Iterable[str]) -> list[Any]:
        instrument = self._machine.instrument
        return [c for name in methods for c in constants_in(getattr(instrument, name), instrument)]

    def _landmarks(self, command: Command, parameter: Parameter | None) -> list[float]:
        fields = self._machine.declaration.fields
        alike = [
            leaf
            for key, value in self._start.data.items()
            if parameter is None or fields[key].unit == parameter.marks.unit
            for leaf in _leaves(value)
        ]
        found = self._constants(self._rules(command, parameter.name if parameter else None))
        return _numbers([*found, *self._outside, *alike, *self._settings])

    def _texts(self, command: Command) -> list[str]:
        rules = self._rules(command)
        is_guarded = rules[0] != command.name
        found = [*_leaves(self._start.data), *self._constants(rules), *self._settings * is_guarded]
        fields = {*self._machine.declaration.fields, *self._machine.layout.states}
        fields |= {*type(self._machine.instrument.settings).model_fields}
        words = (x for x in [*found, *self._outside] if type(x) is str and x not in fields)
        return [
            x
            for x in dict.fromkeys(words)
            if 0 < len(x) < _LONGEST_WORD and x.replace("-", "_").replace(":", "_").isidentifier()
        ]


def _is_shaped(parameter: Parameter) -> bool:
    is_plain = parameter.numeric or parameter.choices or parameter.kind in ("boolean", "string")
    return not (is_plain or "path" in _json.dumps(parameter.full_schema))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _numbers(values: Iterable[Any]) -> list[float]:
    return list(dict.fromkeys(x for x in values if type(x) in (int, float) and math.isfinite(x)))


def _combine(values: Mapping[str, list[Any]]) -> list[Json]:
    """Every combination if there are few. Otherwise each value alone and with others, and the corners."""
    if math.prod(map(len, values.values())) <= _MOST_COMBINATIONS:
        return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]
    usual = {name: options[0] for name, options in values.items()}
    rows = [usual | {name: value} for name in values for value in values[name]]
    rows += [
        {name: options[turn % len(options)] for name, options in values.items()}
        for turn in range(max(map(len, values.values())))
    ]
    corners = itertools.product(*(_extremes(options) for options in values.values()))
    rows += [dict(zip(values, row, strict=True)) for row in itertools.islice(corners, 16)]
    return list({_json.dumps(row): row for row in rows}.values())


def _extremes(options: list[Any]) -> list[Any]:
    numbers = _numbers(options)
    return [max(numbers), min(numbers)] if numbers else options[:3]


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
