"""Splits a request into parts, each for one instrument."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._planners.goal import vocabulary
from sciborg_graph._planners.shortlist import by_relevance, is_large
from sciborg_graph._text.numbers import find_numbers
from sciborg_graph._text.wording import words_of

_CANDIDATES = 3
_BREAK = re.compile(r"(?i)(?<=[.!?;,])\s+|\s+(?=(?:and|then|afterwards|after that)\b)")
_JOINTS = re.compile(r"(?i)^ (?:and |then )*|(?:[,;]|\s+and)+$")
_PATH = re.compile(r"\S*[/\\]\S*[/\\.]\S*|\S+\.\w{2,7}\b")
_FILE = re.compile(r"\w\.[a-z]\w{1,6}\b")


class Unclear(Exception):
    """The request cannot be understood as it stands. The message is a question for the user."""


@dataclass
class Part:
    """`text` calls the instrument by its kind, and `as_said` is in the user's own words."""

    instrument: str
    text: str
    as_said: str


def kind_of(machine: Machine) -> str:
    return "_".join(words_of(type(machine.instrument).__name__))


class Router:
    """`ask` names the kind of instrument that a text is for, when its words do not show it."""

    def __init__(
        self,
        machines: Mapping[str, Machine],
        ask: Callable[[str, Mapping[str, Machine], Sequence[str]], str | None],
    ) -> None:
        self._machines, self._ask = machines, ask
        self._kinds: dict[str, list[str]] = {}
        for name, machine in machines.items():
            self._kinds.setdefault(kind_of(machine), []).append(name)
        self._words = {
            kind: vocabulary.instrument_words(machines[names[0]])
            for kind, names in self._kinds.items()
        }

    def parts(self, request: str) -> list[Part]:
        """Empty if the request is for no instrument. Raises Unclear."""
        clauses = [clause for clause in _BREAK.split(request) if clause.strip()]
        owners: list[str | None] = [self._named(clause) for clause in clauses]
        current = next(filter(None, owners), None) or self._unnamed(request)
        if current is None:
            return []
        parts: list[Part] = []
        for clause, owner in zip(clauses, owners, strict=True):
            current = owner or self._another(clause, current) or current
            if not parts or parts[-1].instrument != current:
                parts.append(Part(current, "", ""))
            parts[-1].text += f" {self._anonymous(clause, current)}"
            parts[-1].as_said += f" {clause}"
        return [
            Part(part.instrument, _JOINTS.sub("", part.text), _JOINTS.sub("", part.as_said))
            for part in parts
        ]

    def _pattern(self, name: str) -> str:
        return rf"(?i)(?<![\w/\\.-]){re.escape(name)}(?![\w/\\-]|\.\w)"

    def _named(self, clause: str) -> str | None:
        named = [name for name in self._machines if re.search(self._pattern(name), clause)]
        # A name that is an ordinary word, such as "detector", may be only part of the sentence.
        proper = [name for name in named if name.lower() != kind_of(self._machines[name])]
        if len(proper) > 1:
            raise Unclear(f"It is not clear what is asked of each of {_units.listed(proper)}.")
        if proper or not named:
            return proper[0] if proper else None
        scores = self._scores(clause)
        best = max(named, key=lambda name: scores[kind_of(self._machines[name])])
        return best if scores[kind_of(self._machines[best])] >= max(scores.values()) else None

    def _anonymous(self, clause: str, name: str) -> str:
        """The clause as the declaration's examples would word it."""
        noun = kind_of(self._machines[name]).replace("_", " ")
        if name.lower() == noun:
            return clause
        around = rf"(?i)(?:\bthe )?(?:\b{noun} )?{self._pattern(name)[4:]}(?: {noun}\b)?"
        return re.sub(around, f"the {noun}", clause)

    def _scores(self, text: str, among: Sequence[str] = ()) -> dict[str, int]:
        """For each kind, how many of the text's words and quantities belong to it alone."""
        kinds, said = among or self._kinds, vocabulary.stems(_PATH.sub(" ", text))
        owners = [[kind for kind in kinds if word in self._words[kind]] for word in said]
        for number in find_numbers(text):
            owners.append([k for k in kinds if number.unit and self._takes(k, number.unit)])
        if _FILE.search(text):
            owners.append([kind for kind in kinds if self._takes_paths(kind)])
        return {kind: owners.count([kind]) for kind in kinds}

    def _candidates(self, request: str, examples: Mapping[str, Machine]) -> list[str]:
        """In a large lab, the few kinds that take the request's quantities and are nearest to it."""
        ranked = by_relevance(request, examples) if is_large(examples.values()) else None
        if ranked is None:
            return list(examples)
        units = [number.unit for number in find_numbers(request) if number.unit]
        able = [kind for kind in ranked if all(self._takes(kind, unit) for unit in units)]
        return (able or ranked)[:_CANDIDATES]

    def _takes(self, kind: str, unit: str) -> bool:
        machine = self._machines[self._kinds[kind][0]]
        declared = (
            p.marks.unit.text for c in machine.commands.values() for p in c.parameters.values()
        )
        return any(text and "{" not in text and _units.compatible(unit, text) for text in declared)

    def _takes_paths(self, kind: str) -> bool:
        commands = self._machines[self._kinds[kind][0]].offered
        return any(parameter.is_path for command in commands for parameter in command.required)

    def _unnamed(self, request: str) -> str | None:
        examples = {kind: self._machines[names[0]] for kind, names in self._kinds.items()}
        candidates = self._candidates(request, examples)
        scores = self._scores(request, candidates)
        ranked = sorted(scores, key=lambda kind: (-scores[kind], len(self._kinds[kind])))
        lead = scores[ranked[0]] - (scores[ranked[1]] if len(ranked) > 1 else 0)
        clear = len(ranked) == 1 or lead >= 2 or (lead == scores[ranked[0]] == 1)
        kind = ranked[0] if clear else self._ask(request, examples, candidates)
        if kind is not None and len(self._kinds[kind]) > 1:
            raise Unclear(
                f"It does not say which instrument: {_units.listed(self._kinds[kind], 'or')}."
            )
        return self._kinds[kind][0] if kind else None

    def _another(self, clause: str, current: str) -> str | None:
        """An instrument that the clause is plainly about, when it is not about the current one."""
        scores = self._scores(clause)
        kind = max(scores, key=lambda name: scores[name])
        shares_a_word = vocabulary.stems(clause) & self._words[kind_of(self._machines[current])]
        is_plain = scores[kind] >= 2 and not scores[kind_of(self._machines[current])]
        return (
            self._kinds[kind][0]
            if is_plain and not shares_a_word and len(self._kinds[kind]) == 1
            else None
        )
