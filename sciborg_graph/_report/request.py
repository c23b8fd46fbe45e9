"""What a request asks for, as far as the lab's own declarations can tell."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._journal.receipt import one_line
from sciborg_graph._report.verbs import Commands
from sciborg_graph._text import foreign_units
from sciborg_graph._text.naming import NEXT_IN_A_LIST, label_of, namings, word_before
from sciborg_graph._text.numbers import Number, as_declared, find_numbers_in_an_order
from sciborg_graph._text.wording import WORD, Prose, stem, words_of

_QUESTION_MARKS = ("?", "\uff1f")
# Unlike "detector", "samY" and "oven2" can only mean the instrument.
PROPER_NAME = re.compile(r".[A-Z\d_]")
_COUNTED = re.compile(
    r"(?i) (?:more )?(times(?= ?[.,;!]|$| (?:at|for|with|and|each|in)\b)|(?!times)\w+s\b)"
)
_TIME_OF_DAY = re.compile(r"(?:1[0-2]|[1-9]) ?[ap]m")  # and no picometres
_MOST_VALUES, _MOST_WORDS_BETWEEN = 200, 4


@dataclass(frozen=True)
class Asked:
    """A number of the request. `label` is the argument that it is given for, as in "vial 3"."""

    number: Number
    label: str = ""

    @property
    def unit(self) -> str:
        return "" if self.label else as_declared(self.number.unit or self.number.implied_unit)

    def is_like(self, other: Asked) -> bool:
        """Whether both are samples of one label, or quantities of one dimension."""
        if self.label or other.label:
            return self.label == other.label
        return _units.compatible(self.unit, other.unit)

    def has_the_dimension(self, unit: str) -> bool:
        return bool(unit and self.unit) and _units.compatible(self.unit, unit)

    def value_in(self, unit: str, *, is_a_change: bool = False) -> float:
        """The unit must have its dimension."""
        zero = _units.convert(0.0, self.unit, unit) if is_a_change else 0.0
        return _units.convert(self.number.value, self.unit, unit) - zero

    def __str__(self) -> str:
        unit = "" if self.label or self.number.unit else self.number.implied_unit
        return one_line(" ".join(filter(None, [self.label, self.number.text, unit])))


@dataclass(frozen=True)
class Request:
    """The one place that says whether a request is an order, and which values and instruments it has."""

    text: str
    machines: Mapping[str, Machine]
    states: Mapping[str, Snapshot]

    @cached_property
    def prose(self) -> Prose:
        return Prose(self.text)

    def is_a_question_at(self, position: int) -> bool:
        return self.prose.sentence_text(position).rstrip().endswith(_QUESTION_MARKS)

    @cached_property
    def named(self) -> Commands:
        """The physical commands whose first word it has, as an order would: "heat", and not "heated"."""
        return self._commands_of(WORD.finditer(self.text))

    @cached_property
    def ordered(self) -> Commands:
        """Those that it names outside its questions. No earlier run's step can stand for one."""
        words = WORD.finditer(self.text)
        return self._commands_of(word for word in words if not self.is_a_question_at(word.start()))

    @cached_property
    def may_be_an_order(self) -> bool:
        """It has no question, and has a word from the name of an instrument or a command."""
        names = (n for key, machine in self.machines.items() for n in (key, *machine.commands))
        known = {stem(word) for name in names for word in words_of(name) if len(word) > 2}
        has_a_question = any(mark in self.text for mark in _QUESTION_MARKS)
        return not has_a_question and not known.isdisjoint(map(stem, words_of(self.text)))

    @cached_property
    def may_hold_already(self) -> bool:
        """Not if it orders what cannot be undone, or names in full a command that would run now."""
        words = set(words_of(self.text))
        for name, key in self.ordered:
            command = self.machines[name].commands[key]
            is_in_full = not command.parameters and words.issuperset(words_of(key))
            if command.consequence == "irreversible" or (
                is_in_full and name in self.states and not self.is_so_already(name, key)
            ):
                return False
        return True

    def is_so_already(self, instrument: str, command: str) -> bool:
        if instrument in self.states:
            try:
                self.machines[instrument].predict(self.states[instrument], command, {})
            except Refused as refusal:
                return refusal.kind == "redundant"
        return False

    @cached_property
    def instruments(self) -> list[tuple[str, re.Match[str]]]:
        """Each time that it calls an instrument by a proper name, in its order."""
        proper = (name for name in self.machines if PROPER_NAME.search(name))
        found = ((name, at) for name in proper for at in namings(name, self.text))
        return sorted(found, key=lambda each: each[1].start())

    @cached_property
    def numbers(self) -> list[Number]:
        return find_numbers_in_an_order(self.text, ())[:_MOST_VALUES]

    @cached_property
    def values(self) -> list[Asked]:
        """The numbers with the dimension of some argument, or with the name of one that has no unit."""
        if not self.numbers:
            return []
        parameters = list(self._parameters())
        units = {unit for _, unit, _ in parameters if unit}
        labels = {name for name, unit, _ in parameters if not unit}
        most = {name: highest for name, _, highest in sorted(parameters, key=lambda p: p[2])}
        numbers = find_numbers_in_an_order(self.text, set(map(_units.symbol, units)))
        found: list[Asked] = []
        for number in map(self._with_its_unit, numbers[:_MOST_VALUES]):
            label = label_of(word_before(self.text, number.start), labels)
            if found and not label and self._goes_on(found[-1], number, most):
                label = found[-1].label
            written = number.unit or number.implied_unit
            if label and not number.unit:
                found.append(Asked(number, label))
            elif _TIME_OF_DAY.fullmatch(number.text):
                continue
            elif written and any(_units.compatible(written, unit) for unit in units):
                found.append(Asked(number))
        return found

    @cached_property
    def counts(self) -> list[tuple[Number, str]]:
        """The bare numbers that order so many of something, each with its plural."""
        labelled = {each.number.start for each in self.values if each.label}
        return [
            (number, noun[1].lower())
            for number in self.numbers
            if not (number.unit or number.start in labelled)
            and (noun := _COUNTED.match(self.text, number.end))
            and word_before(self.text, number.start) not in ("the", "these", "those")
            and self.prose.is_asserted(number.start)
        ]

    @cached_property
    def ranges(self) -> list[tuple[Asked, Asked]]:
        """Two quantities of a kind with a word or a dash between them, and no third in their list."""
        joined = [
            (one, other)
            for one, other in itertools.pairwise(self.values)
            if not one.label and one.is_like(other)
            if NEXT_IN_A_LIST.fullmatch(self._between(one, other))
        ]
        spans = [pair for pair in joined if self._between(*pair).strip(" ,/")]
        listed = {each for pair in joined if pair not in spans for each in pair}
        return [pair for pair in spans if listed.isdisjoint(pair)]

    @cached_property
    def stepped_ranges(self) -> list[tuple[Asked, Asked, Asked]]:
        """Each with a third of its kind a few words away, in the same order: the step."""
        found = []
        for first, last in self.ranges:
            at = self.values.index(first)
            beside = [(last, each, each) for each in self.values[at + 2 : at + 3]]
            beside += [(each, first, each) for each in self.values[max(0, at - 1) : at]]
            steps = (s for *gap, s in beside if s.is_like(last) and self._is_one_phrase(*gap))
            found += [(first, last, step) for step in steps][:1]
        return found

    def _between(self, one: Asked, other: Asked) -> str:
        return self.text[one.number.end : other.number.start]

    def _is_one_phrase(self, one: Asked, other: Asked) -> bool:
        start, end = one.number.end, other.number.start
        words = words_of(self._between(one, other))
        return (
            0 < len(words) <= _MOST_WORDS_BETWEEN
            and {"and", "or", "then"}.isdisjoint(words)
            and self.prose.clause(start - 1)[1] > end
            and not any(start <= at.start() < end for _, at in self.instruments)
        )

    def _with_its_unit(self, number: Number) -> Number:
        """Which may be named in another language."""
        if number.unit or not (found := foreign_units.unit_at(self.text, number.end)):
            return number
        unit, end = found
        return replace(number, text=self.text[number.start : end], unit=unit, end=end)

    def _goes_on(self, last: Asked, number: Number, most: Mapping[str, float]) -> bool:
        """Not the 140 of "vial 3 to 140", the 4 of "vial 3 for 4 or 6 min", or "vial 2 three times"."""
        fits = number.in_words == last.number.in_words and number.value <= most.get(last.label, inf)
        fits &= not number.implied_unit or bool(last.number.implied_unit)
        return fits and bool(NEXT_IN_A_LIST.fullmatch(self.text, last.number.end, number.start))

    def _parameters(self) -> Iterator[tuple[str, str, float]]:
        """The name, the unit and the maximum of each that is a number."""
        for name, state in self.states.items():
            for command in self.machines[name].offered:
                for each in command.parameters.values():
                    unit = each.unit(state.data)
                    # A percentage is most often a target or a change, unless a device can be set to it.
                    is_taken = command.consequence.physical or _units.symbol(unit) != "%"
                    if each.kind in ("integer", "number") and is_taken:
                        yield each.name.lower(), unit, each.schema.get("maximum", inf)

    def _commands_of(self, words: Iterable[re.Match[str]]) -> Commands:
        by_verb: dict[str, Commands] = {}
        for name, machine in self.machines.items():
            for command in machine.offered:
                if command.consequence.physical and command.name != "stop":
                    verb = "".join(words_of(command.name)[:1])
                    by_verb.setdefault(verb, set()).add((name, command.name))
        verbs = (word for word in words if word[0].lower() in by_verb)
        said = {word[0].lower() for word in verbs if not self.prose.is_only_spoken_of(word.start())}
        return {command for verb in said for command in by_verb[verb]}
