"""Holds a protocol's text against its request: no value is invented, and none is left out."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._declaration.topics import words_for
from sciborg_graph._planners.goal import lesson
from sciborg_graph._planners.goal.mentions import Mention
from sciborg_graph._planners.goal.slots import PLAIN_STEPS, STEP, Slot, same
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._protocol.rehearsal import Effects
from sciborg_graph._text.naming import namings, word_before
from sciborg_graph._text.numbers import find_numbers
from sciborg_graph._text.wording import words_of


@dataclass
class Audit:
    """`faults` show a misreading, and `guesses` are for a person to confirm.

    Attributes:
        left_out: the request's values that it does not use.
        missing: each argument that the model did not find a value for.
        shows: the instruments whose state is asked for.
        unsupported: whether the model met something that no command does.
        borrowed: the values from the state that stand beside the request's own in one step.
    """

    faults: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    left_out: list[Mention] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    shows: list[str] = field(default_factory=list)
    unsupported: bool = False
    borrowed: list[str] = field(default_factory=list)


class Auditor:
    def __init__(self, tree: ast.Module, values: Values) -> None:
        self.values, self.found = values, Audit()
        self._tree = tree
        self._roles: dict[Mention, str] = {}
        self._also_used: set[Mention] = set()
        self._placed: set[ast.AST] = set()
        self._instruments = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)}
        self._series: dict[str, list[ast.expr]] = {}
        for node in ast.walk(tree):
            self._note_what_it_binds(node)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
            self._call(call)
        for constant, value in _constants(tree):
            if constant not in self._placed:
                self._loose(value)

    def left_out(self, effects: Effects) -> list[str]:
        unused = [m for m in self.values.mentions if m.is_needed and not self._is_used(m, effects)]
        self.found.left_out = unused
        found = [f"It does not use {each.text}, which the request gives." for each in unused]
        for name, machine in self.values.machines.items():
            # A name that is an ordinary word, such as "detector", may be only part of a sentence.
            about = f"{type(machine.instrument).__name__} {machine.declaration.description}"
            is_proper = name.lower() not in words_of(about)
            if is_proper and name not in self._instruments and self._is_named(name):
                found.append(f"It does not use {name}, which the request names.")
        return [*found, *self._unread()]

    def _unread(self) -> Iterator[str]:
        """A clause such as "and tell me the yield" has no value by which it would be missed."""
        sent = {node.attr for node in ast.walk(self._tree) if isinstance(node, ast.Attribute)}
        for name, command in self.values.commands():
            is_a_reading = command.consequence is Consequence.INFORMATION and not command.parameters
            if is_a_reading and name in self._instruments and command.name not in sent:
                for word in words_for(command, self.values.machines[name], self.values.shown)[:1]:
                    yield f"The request speaks of {word[0]}, and it has no {name}.{command.name}."

    def strangers(self) -> list[str]:
        """Instruments that it uses, which have others like them, and which the request does not name."""
        found = []
        for name in (name for name in self.values.machines if name in self._instruments):
            alike = self._of_its_kind(name)
            # Among samX and samOmega, "omega" is a name too. So is a unit that only one takes.
            own = _last_word(name)
            is_its_own = [*map(_last_word, alike)].count(own) == 1
            is_told = self._is_named(name) or (is_its_own and self._is_named(own))
            if len(alike) > 1 and not (is_told or self._alone_takes_a_value(name, alike)):
                found.append(name)
        return found

    def _of_its_kind(self, name: str) -> list[str]:
        kinds = {key: type(machine.instrument) for key, machine in self.values.machines.items()}
        return [other for other, kind in kinds.items() if kind is kinds[name]]

    def _alone_takes_a_value(self, name: str, alike: list[str]) -> bool:
        def takes(instrument: str, unit: str) -> bool:
            return any(s.instrument == instrument and s.takes(unit) for s in self.values.slots)

        units = {m.number.unit for m in self._roles if m.number}
        return any([each for each in alike if takes(each, unit)] == [name] for unit in units)

    def _is_named(self, name: str) -> bool:
        return bool(namings(name, self.values.request))

    def _is_used(self, mention: Mention, effects: Effects) -> bool:
        if mention in self._roles or mention in self._also_used:
            return True
        number = mention.number
        counts = effects.counts.values()
        if number and not (number.unit or mention.label) and number.value in counts:
            return True
        for slot in (each for each in self.values.slots if each.instrument in self._instruments):
            name, data = slot.instrument, self.values.states[slot.instrument].data
            # The 2 of "1, 2 and 3" may lie inside a span. And "heat vial 3" needs no step for the
            # vial that is in already.
            had = [
                v for *to, v in effects.given if to == [name, slot.name] and mention.is_in_a_list
            ]
            if slot.name in data and (mention.label in slot.labels or not number):
                had.append(data[slot.name])
            given = (v for v in self.values.offered(slot) if v.source == "request")
            if any(v.mention == mention and same(v.plain, x) for v in given for x in had):
                return True
        return False

    def _note_what_it_binds(self, node: ast.AST) -> None:
        match node:
            case ast.For(target=ast.Tuple(elts=names), iter=ast.Call(func=ast.Name(id="zip"))):
                pairs = list(zip(names, node.iter.args, strict=False))  # type: ignore[attr-defined]
            case ast.For(target=target, iter=value) | ast.Assign(targets=[target], value=value):
                pairs = [(target, value)]
            case _:
                pairs = []
        for name, source in pairs:
            if isinstance(name, ast.Name):
                self._series.setdefault(name.id, []).append(source)

    def _call(self, call: ast.Call) -> None:
        machines = self.values.machines
        match call:
            case ast.Call(func=ast.Name(id=lesson.UNSUPPORTED)):
                self.found.unsupported = True
            case ast.Call(func=ast.Name(id=lesson.SHOW), args=[ast.Name(id=name)]) if (
                name in machines
            ):
                self.found.shows.append(name)
            case ast.Call(func=ast.Name(id="span"), args=[_, _, ast.Name(id=lesson.UNKNOWN)]):
                self.found.missing.append("the series needs the size of its steps")
            case ast.Call(
                func=ast.Name(id="span"),
                args=[ast.Constant(int()), _, ast.Constant(value=size) as step],
            ) if size in PLAIN_STEPS:
                self._placed.add(step)
                self._also_used |= {
                    m
                    for m in self.values.mentions
                    if m.number and m.number.value == size and not (m.number.unit or m.label)
                }
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=command)):
                if name in machines and command in machines[name].commands:
                    self._step(call, name, command)

    def _step(self, call: ast.Call, name: str, command: str) -> None:
        parameters = self.values.machines[name].commands[command].parameters
        given = [
            *zip(parameters, call.args, strict=False),
            *((k.arg, k.value) for k in call.keywords),
        ]
        sources: dict[str, list[str]] = {}
        for parameter, expression in given:
            if parameter is None or parameter not in parameters:
                continue
            slot = self.values.slot(name, command, parameter)
            if any(
                isinstance(n, ast.Name) and n.id == lesson.UNKNOWN for n in ast.walk(expression)
            ):
                wanted = parameters[parameter].describe(self.values.states[name].data)
                self.found.missing.append(f"{name}.{command} needs {wanted}")
            for constant, value in self._reaching(expression, 0):
                self._placed.add(constant)
                sources.setdefault(self._place(command, slot, value), []).append(
                    f"{parameter} {value}"
                )
        if "request" in sources:
            self.found.borrowed += sources.get("state", [])

    def _reaching(self, expression: ast.expr, depth: int) -> Iterator[tuple[ast.AST, Any]]:
        """The constants that come to an argument as they are."""
        match expression:
            case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
                yield from _constants(expression)
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                yield from (each for part in parts for each in self._reaching(part, depth))
            case ast.Call(func=ast.Name(id="span" | "points"), args=parts):
                yield from (each for part in parts[:2] for each in self._reaching(part, depth))
            case ast.Subscript(value=ast.List() as items):
                yield from self._reaching(items, depth)
            case ast.Name(id=name) if depth < 3:
                for source in self._series.get(name, ()):
                    yield from self._reaching(source, depth + 1)

    def _place(self, command: str, slot: Slot, constant: Any) -> str:
        """Where the value comes from."""
        if slot.is_free and isinstance(constant, str):
            start = self.values.request.lower().find(constant.lower())
            if start >= 0:
                inside = range(start, start + len(constant))
                self._also_used |= {
                    m
                    for m in self.values.mentions
                    if m.start + 1 in inside or m.start in inside or m.text == constant
                }
                return "request"
        ways = [v for v in self.values.find(slot, constant) if v.may_go(slot, self._roles)]
        if not ways:
            shown = f"{slot.name} {_units.show(constant)}"
            self.found.faults.append(f"The request does not give {shown}.")
            return ""
        direct = [way for way in ways if way.source == "request"]
        way = min(
            direct or ways,
            key=lambda v: (not _fits_best(v.mention, slot), v.mention in self._roles),
        )
        if way.mention:
            self._roles[way.mention] = slot.name
            if meant := self._other_command(command, slot, way.mention):
                self.found.faults.append(f"The request gives {way.mention.text} to {meant}.")
        # The same value may be said twice and set once.
        self._also_used |= {
            v.mention for v in direct if v.mention and _is_plainly_for(v.mention, slot)
        }
        if way.source == "guess":
            self.found.guesses.append(f"It takes {slot.name} to be {_units.show(constant)}.")
        return way.source

    def _other_command(self, command: str, slot: Slot, mention: Mention) -> str | None:
        """The one whose name ends as the request leads up to the value: `move_to` for "to -4 mm"."""
        other = f"{command.rpartition('_')[0]}_{word_before(self.values.request, mention.start)}"
        is_one = other != command and other in self.values.machines[slot.instrument].commands
        return other if is_one and not self.values.is_named(slot) else None

    def _loose(self, constant: Any) -> None:
        """A count, a step, a wait, a threshold, or part of a sum."""
        numbers = find_numbers(constant) if isinstance(constant, str) else []
        if isinstance(constant, str) and not (numbers and numbers[0].text == constant.strip()):
            return
        if constant is None or isinstance(constant, bool):
            return
        slot = Slot("", "a number", numbers[0].unit if numbers else "", labels=STEP)
        amount = abs(numbers[0].value if numbers else constant)
        ways = [
            v.mention for v in self.values.offered(slot) if v.mention and same(abs(v.plain), amount)
        ]
        ways += [
            m
            for m in self.values.mentions
            if not numbers and m.number and same(m.number.value, amount)
        ]
        if ways:
            self._roles.setdefault(min(ways, key=lambda m: m in self._roles), "")
            self._also_used |= {m for m in ways if m.number and m.number.unit}
        elif numbers or amount not in (0, 1, *[2] * self.values.follows_up):
            self.found.faults.append(f"The request does not give {constant}.")


def _last_word(name: str) -> str:
    return re.split(r"_(?=[A-Za-z])|(?<=[a-z])(?=[A-Z])", name)[-1].lower()


def _fits_best(mention: Mention | None, slot: Slot) -> bool:
    """Of two fours, the vial is the one in "vials 1 to 4", and the time that in "4 and 8 min"."""
    return mention is not None and (
        _is_plainly_for(mention, slot) or slot.takes(mention.shared_unit)
    )


def _is_plainly_for(mention: Mention, slot: Slot) -> bool:
    return not mention.number or bool(mention.number.unit) or mention.label in slot.labels


def _constants(tree: ast.AST) -> Iterator[tuple[ast.AST, Any]]:
    negated = {
        n.operand for n in ast.walk(tree) if isinstance(n, ast.UnaryOp) and type(n.op) is ast.USub
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float | None):
            value = node.value
            yield node, -value if node in negated and isinstance(value, int | float) else value
