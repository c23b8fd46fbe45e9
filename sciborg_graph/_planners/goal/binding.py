"""Gives each named command its values from the request. No value is invented, and none is left over."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.parameter import Parameter
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._planners.goal import vocabulary
from sciborg_graph._planners.goal.routing import Unclear
from sciborg_graph._planners.goal.values import Value, argument, find_values, fit, takes_a_change
from sciborg_graph._text.tracer import rounds_to
from sciborg_graph._text.wording import Prose, stem, words_of

_AFTERWARDS = re.compile(r"(?i)\b(?:then|afterwards?|after that|next|followed by|finally)\b")


@dataclass(eq=False)
class Goal:
    """A command that the request asks for. `chance` is how sure the model was in naming it.

    `comes_after` is whether the request puts its values after a word such as "then".
    """

    command: Command
    chance: float = 1.0
    args: dict[str, Any] = field(default_factory=dict)
    comes_after: bool = False

    @property
    def irreversible(self) -> bool:
        return self.command.consequence is Consequence.IRREVERSIBLE


class Binder:
    """`guesses` collects whatever a person should confirm before anything irreversible."""

    def __init__(self, machine: Machine, state: Snapshot, text: str) -> None:
        self.machine, self.data, self.text = machine, state.data, text
        parameters = [p for command in machine.offered for p in command.parameters.values()]
        self.values = find_values(text, parameters, self.data)
        self.unused = list(self.values)
        self.guesses: list[str] = []

    def bind(self, goals: list[Goal]) -> list[Goal]:
        """The goals with their values, and with any that the values themselves call for."""
        goals = [self._as_worded(goal, goals) for goal in goals]
        for goal in goals:
            self._free_text(goal)
        # The surest matches go first, so that a guess never takes a value from its owner.
        for least in (3, 2):
            for goal in goals:
                self._fill(goal, least, goals)
        self.unused = [value for value in self.unused if not self._describes_the_state(value)]
        goals = self._implied(goals)
        for goal in goals:
            self._guess(goal)
        self.unused = [value for value in self.unused if not self._is_harmless(value, goals)]
        if self.unused:
            left = _units.listed([repr(value.text) for value in self.unused[:5]])
            raise Unclear(f"It is not clear what {left} is for.")
        return goals

    def has_a_quantity_for(self, goal: Goal) -> bool:
        measured = [value for value in self.values if value.number and value.number.unit]
        return any(fit(value, p, self.data) for value in measured for p in goal.command.required)

    def complete_from_state(self, goal: Goal) -> None:
        """When only some settings are given, the others stay as the instrument has them."""
        missing = [p for p in goal.command.required if p.name not in goal.args]
        if goal.args and missing and all(self.data.get(p.name) is not None for p in missing):
            goal.args |= {parameter.name: self.data[parameter.name] for parameter in missing}
            names = _units.listed([parameter.name for parameter in missing])
            self.guesses.append(f"The request gives no {names}, so the instrument's own is kept.")

    def _free_text(self, goal: Goal) -> None:
        for parameter in goal.command.required:
            quoted = any(value.kind == "text" for value in self.values)
            if (mark := parameter.marks.free_text) is None or (quoted and not mark.whole):
                continue
            span = (
                (0, len(self.text)) if mark.whole else vocabulary.foreign(self.machine, self.text)
            )
            if span is not None:
                goal.args[parameter.name] = self.text[span[0] : span[1]]
                self.unused = [v for v in self.unused if v.end <= span[0] or v.start >= span[1]]

    def _suits(self, value: Value, parameter: Parameter) -> int:
        is_a_change = takes_a_change(parameter)
        if (value.relative and not is_a_change) or (value.absolute and is_a_change):
            return 0
        suits = fit(value, parameter, self.data)
        if suits == 2 and not parameter.required:
            # An option takes an unnamed value only if it can hold it, and never an unnamed path.
            held = argument(value, parameter, self.data, "")
            return 0 if parameter.is_path or not parameter.accepts(held) else suits
        return suits

    def _as_worded(self, goal: Goal, goals: list[Goal]) -> Goal:
        """Small models confuse "to 5 mm" with "by 5 mm". The wording decides."""
        if len(goal.command.required) != 1:
            return goal
        (parameter,) = goal.command.required
        fitting = [value for value in self.values if fit(value, parameter, self.data)]
        if not fitting or any(self._suits(value, parameter) for value in fitting):
            return goal
        for other in self.machine.commands.values():
            twin = other.consequence is goal.command.consequence and len(other.required) == 1
            same_unit = twin and other.required[0].unit(self.data) == parameter.unit(self.data)
            if same_unit and self._suits(fitting[0], other.required[0]):
                return Goal(other, goal.chance)
        return goal

    def _fill(self, goal: Goal, least: int, goals: Sequence[Goal] = ()) -> None:
        repeats = sum(other.command is goal.command for other in goals)
        parameters = [p for p in goal.command.parameters.values() if p.name not in goal.args]
        for parameter in sorted(parameters, key=lambda p: not p.required):
            found = [value for value in self.unused if self._suits(value, parameter) >= least]
            if repeats > 1 and least > 2:
                continue  # the same command twice takes its values in the order they were said
            if found and parameter.kind == "array":
                own = [value for value in found if self._said_with(value, goals) in (goal, None)]
                self._take(goal, parameter, own or found)
            elif found:
                rivals = [
                    p
                    for p in parameters
                    if p.name not in goal.args and self._suits(found[0], p) >= least
                ]
                if len(rivals) > 1 and found[0].number:
                    self.guesses.append(f"{found[0].text} is taken to be the {parameter.name}.")
                self._take(goal, parameter, found[:1])

    def _said_with(self, value: Value, goals: Sequence[Goal]) -> Goal | None:
        """The goal whose name comes last before the value, of those that could take it."""
        named = {
            stem(words_of(goal.command.name)[0]): goal
            for goal in goals
            if any(fit(value, parameter, self.data) for parameter in goal.command.required)
        }
        prose = re.sub(r"\S*[/\\]\S*", " ", self.text[: value.start])
        return next((named[stem(w)] for w in reversed(words_of(prose)) if stem(w) in named), None)

    def _take(self, goal: Goal, parameter: Parameter, values: list[Value]) -> None:
        clause = Prose(self.text).clause_text(values[0].start)
        given = [argument(value, parameter, self.data, clause) for value in values]
        goal.args[parameter.name] = given if parameter.kind == "array" else given[0]
        goal.comes_after |= bool(_AFTERWARDS.search(self.text, 0, values[0].start))
        self.unused = [value for value in self.unused if value not in values]

    def _describes_the_state(self, value: Value) -> bool:
        """As "vial 3" does in "take vial 3 out"."""
        for name, held in self.data.items():
            marks = self.machine.declaration.fields[name]
            named = value.labels & {stem(word) for word in (name, *marks.words)}
            if value.number and named and type(held) is int and not marks.unit.text:
                return rounds_to(value.number, held, "")
        return False

    def _implied(self, goals: list[Goal]) -> list[Goal]:
        """ "Heat vial 3" asks for loading it too, whether or not the model said so."""
        added = 0
        for value in list(self.unused) if goals else ():
            takers = [
                command
                for command in self.machine.commands.values()
                if command.insertable
                and all(goal.command is not command for goal in goals)
                and any(self._suits(value, parameter) >= 2 for parameter in command.required)
            ]
            leads_on = any(not goal.command.insertable or goal.args for goal in goals)
            removes = any(self._removes(goal, value) for goal in goals)
            if value in self.unused and len(takers) == 1 and leads_on and not removes:
                implied = Goal(takers[0])
                self._fill(implied, 2)
                goals.insert(added, implied)
                added += 1
        return goals

    def _removes(self, goal: Goal, value: Value) -> bool:
        """Whether the value says which thing a command with no arguments is to act on."""
        alone = (
            goal.command.consequence is not Consequence.IRREVERSIBLE and not goal.command.parameters
        )
        return (
            alone and not goal.command.insertable and len(self.values) == 1 and bool(value.labels)
        )

    def _guess(self, goal: Goal) -> None:
        """A number with no unit or name goes to an argument only if there is no other choice."""
        missing = [p for p in goal.command.required if p.name not in goal.args and p.numeric]
        found = [value for value in self.unused if any(self._suits(value, p) for p in missing)]
        if len(missing) == len(found) == 1:
            self._take(goal, missing[0], found)
            self.guesses.append(f"{found[0].text} is taken to be the {missing[0].name}.")

    def _is_harmless(self, value: Value, goals: list[Goal]) -> bool:
        """A value said twice, or a word that only happens to be one of an argument's choices."""
        used = [other for other in self.values if other not in self.unused]
        if any((other.text, other.labels) == (value.text, value.labels) for other in used):
            return value.number is None or not value.number.unit
        named = {word for goal in goals for word in vocabulary.stems(goal.command.description)}
        takers = [
            p
            for goal in goals
            for p in goal.command.parameters.values()
            if fit(value, p, self.data)
        ]
        return value.kind == "choice" and (not takers or stem(value.text) in named)
