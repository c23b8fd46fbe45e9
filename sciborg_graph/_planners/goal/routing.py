"""Splits a request into parts, each for one instrument."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sciborg_graph import _units
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._integrity.numbers import find_numbers
from sciborg_graph._integrity.wording import words_of
from sciborg_graph._planners.goal import vocabulary

_BREAK = re.compile(r"(?i)(?<=[.!?;,])\s+|\s+(?=(?:and|then|afterwards|after that)\b)")
_PATH = re.compile(r"\S*[/\\]\S*[/\\.]\S*|\S+\.\w{2,7}\b")


class Unclear(Exception):
    """The request cannot be understood as it stands. The message is a question for the user."""


@dataclass
class Part:
    instrument: str
    text: str


def kind_of(machine: Machine) -> str:
    return "_".join(words_of(type(machine.instrument).__name__))


class Router:
    """`ask` names the kind of instrument that a text is for, when its words do not show it."""

    def __init__(
        self,
        machines: Mapping[str, Machine],
        ask: Callable[[str, Mapping[str, Machine]], str | None],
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
            text = self._anonymous(clause, current)
            if parts and parts[-1].instrument == current:
                parts[-1].text += f" {text}"
            else:
                parts.append(Part(current, re.sub(r"(?i)^(?:and |then )+", "", text)))
        for part in parts:
            part.text = re.sub(r"(?i)(?:[,;]|\s+and)+$", "", part.text)
        return parts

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

    def _scores(self, text: str) -> dict[str, int]:
        """For each kind, how many of the text's words and quantities belong to it alone."""
        said = vocabulary.stems(_PATH.sub(" ", text))
        owners = [[kind for kind in self._kinds if word in self._words[kind]] for word in said]
        for number in find_numbers(text):
            owners.append(
                [kind for kind in self._kinds if number.unit and self._takes(kind, number.unit)]
            )
        return {kind: owners.count([kind]) for kind in self._kinds}

    def _takes(self, kind: str, unit: str) -> bool:
        machine = self._machines[self._kinds[kind][0]]
        declared = (
            p.marks.unit.text for c in machine.commands.values() for p in c.parameters.values()
        )
        return any(text and "{" not in text and _units.compatible(unit, text) for text in declared)

    def _unnamed(self, request: str) -> str | None:
        scores = self._scores(request)
        ranked = sorted(scores, key=lambda kind: (-scores[kind], len(self._kinds[kind])))
        lead = scores[ranked[0]] - (scores[ranked[1]] if len(ranked) > 1 else 0)
        clear = len(ranked) == 1 or lead >= 2 or (lead == scores[ranked[0]] == 1)
        examples = {kind: self._machines[names[0]] for kind, names in self._kinds.items()}
        kind = ranked[0] if clear else self._ask(request, examples)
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
