"""The values that a protocol may use: those of the request, the conversation and the state."""

from __future__ import annotations

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._planners.goal.derived import derived
from sciborg_graph._planners.goal.mentions import Mention, find_mentions
from sciborg_graph._planners.goal.slots import COUNT, Slot, same
from sciborg_graph._planners.goal.value import Value, in_its_unit, quoted, written
from sciborg_graph._planners.proposal import Exchange
from sciborg_graph._text.numbers import Number
from sciborg_graph._text.wording import words_of

_MOST_REMEMBERED = 24
_MOST_CHOICES = 12
_WIDEST_RANGE = 24


class Values:
    """What can be given to each slot, for one request.

    With `short_paths`, a file is `shown` by its name alone: a small model mixes up long paths.
    """

    def __init__(
        self,
        request: str,
        machines: Mapping[str, Machine],
        states: Mapping[str, Snapshot],
        earlier: Sequence[Exchange] = (),
        *,
        short_paths: bool = False,
    ) -> None:
        self.request, self.machines, self.states, self._earlier = request, machines, states, earlier
        self.slots = [slot for each in self.commands() for slot in self.slots_of(*each)]
        self.mentions = find_mentions(request, self.slots, list(machines))
        self._short = _shortened(self.mentions) if short_paths else {}
        self.shown = request
        for mention in reversed(self.mentions):
            if short := self._short.get(mention.text):
                start, end = mention.start, mention.end
                said = self.shown[start:end].replace(mention.text, short)
                self.shown = self.shown[:start] + said + self.shown[end:]
        self.follows_up = bool(earlier)
        self._offered: dict[Slot, list[Value]] = {}

    def commands(self) -> Iterator[tuple[str, Command]]:
        """Each that is offered, with its instrument's name."""
        return ((name, each) for name, machine in self.machines.items() for each in machine.offered)

    def slots_of(self, instrument: str, command: Command) -> list[Slot]:
        return [self.slot(instrument, command.name, name) for name in command.parameters]

    def slot(self, instrument: str, command: str, parameter: str) -> Slot:
        declared = self.machines[instrument].commands[command]
        return Slot.of(
            instrument, declared, declared.parameters[parameter], self.states[instrument].data
        )

    def offered(self, slot: Slot) -> list[Value]:
        """The request's own first. A value may be there more than once, from several sources."""
        if slot not in self._offered:
            given = list(self._given(slot))
            if slot.instrument:
                known = list(self._known(slot))
                given += [
                    *known,
                    *derived(slot, self.mentions, known, given),
                    *self._guesses(slot, given),
                ]
            self._offered[slot] = given
        return self._offered[slot]

    def is_named(self, slot: Slot) -> bool:
        said, own = set(words_of(self.request)), set(words_of(slot.name))
        # "Patterns" alone does not name the switch `patterns_only`.
        partly = own if slot.kind == "boolean" and not own <= said else set()
        return not said.isdisjoint(slot.labels - partly)

    def _given(self, slot: Slot) -> Iterator[Value]:
        for mention in self.mentions:
            if mention.number is not None and slot.is_numeric:
                yield from self._numbers(slot, mention, mention.number)
            elif mention.kind == "path" and slot.is_path and slot.allows(mention.text):
                whole = str(Path(mention.text).expanduser().absolute())
                seen = quoted(self._short.get(mention.text, mention.text))
                yield Value(seen, whole, "request", mention, quoted(whole))
            elif mention.kind == "choice" and (meant := _meant(mention.text, slot)) is not None:
                yield Value(written(meant, slot.unit, slot), meant, "request", mention)
        if slot.kind == "integer" and slot.instrument:
            yield from self._between(slot)
        if slot.kind == "boolean":
            yield from (Value(str(truth), truth, "request") for truth in (True, False))

    def _between(self, slot: Slot) -> Iterator[Value]:
        """The 7 and 8 of "6 through 9"."""
        for first, last in itertools.pairwise(self.mentions):
            if first.is_in_a_list and first.number and last.number and not last.number.unit:
                ends = sorted(each.value for each in (first.number, last.number))
                if ends[1] - ends[0] <= _WIDEST_RANGE and first.label in ("", *slot.labels):
                    inside = range(math.floor(ends[0]) + 1, math.ceil(ends[1]))
                    yield from (Value(str(n), n, "request") for n in inside if slot.allows(n))

    def _numbers(self, slot: Slot, mention: Mention, number: Number) -> Iterator[Value]:
        if (
            slot.takes("percent")
            and not (number.unit or mention.shared_unit)
            and 0 < number.value < 1
        ):
            share = in_its_unit(100 * number.value, "%", slot)
            yield Value(written(share, slot.unit, slot), share, "request", mention)
        if (unit := self._unit(slot, mention, number)) is None:
            return
        readings = [x for x, _ in number.readings]
        # Of 1500 and 1.5, "1,500" means the one that is within bounds, if only one is.
        readings = [x for x in readings if slot.allows(in_its_unit(x, unit, slot))] or readings[:1]
        for reading in readings:
            is_signed = slot.instrument and reading > 0 and number.text[0] != "+"
            for x in (reading, -reading) if is_signed else (reading,):
                plain = in_its_unit(x, unit, slot)
                is_a_fraction = slot.kind == "integer" and plain % 1 and not mention.label
                is_idle = slot is COUNT and plain < 2
                if not (is_a_fraction or is_idle) and (x == reading or slot.allows(plain)):
                    is_sure = len(readings) == 1 and not self._may_have_another_unit(mention, slot)
                    # A distance may be told with its direction in words, and a place hardly is.
                    is_sure &= x == reading or not slot.is_held
                    source: Any = "request" if is_sure else "guess"
                    code = written(x, unit, slot)
                    seen = re.sub(r"(?=\d)", "+", code, count=1) if number.text[0] == "+" else code
                    yield Value(seen, plain, source, mention, code)

    def _unit(self, slot: Slot, mention: Mention, number: Number) -> str | None:
        """The unit in which a number would be given to the slot. None if it cannot be."""
        if number.unit:
            return number.unit if slot.takes(number.unit) else None
        if mention.is_a_multiple:
            return "" if slot is COUNT else None
        is_its_own = mention.label in slot.labels
        if slot.takes(mention.shared_unit) and (is_its_own or not self._is_labelled(mention)):
            return mention.shared_unit
        is_anothers = bool(mention.label) and not is_its_own
        if slot is COUNT:  # "vial 5" is no count, but that of "an exposure five times" is
            named = (each for each in self.slots if mention.label in each.labels)
            is_anothers = self._is_labelled(mention) and not all(each.unit for each in named)
        if is_anothers or not (mention.is_needed or not slot.unit):
            return None
        if not slot.unit or (is_its_own and slot.instrument):
            return slot.unit
        # In "samX to 3 mm and samY to 4", the nearest unit that fits is meant.
        others = [m for m in self.mentions if m.number and slot.takes(m.number.unit)]
        nearest = min(others, key=lambda m: abs(m.start - mention.start), default=None)
        if (number.in_words and number.value) or (
            mention.shared_unit and nearest and slot.instrument
        ):
            return None
        return nearest.number.unit if nearest and nearest.number else slot.unit

    def _may_have_another_unit(self, mention: Mention, slot: Slot) -> bool:
        """A word follows it that is no unit that we know: "2 Stunden" is not 2 min, though "2 Minuten" is."""
        last = next(m for m in self.mentions if m.start >= mention.start and not m.is_in_a_list)
        if not slot.unit or any(m.number and slot.takes(m.number.unit) for m in (mention, last)):
            return False
        word = re.match(
            r" ?([^\W\d_]+)",
            self.request[(mention if last.number and last.number.unit else last).end :],
        )
        if word is None or word[1].lower() in _small_words():
            return False
        return word[1].lower()[:3] != str(_units.resolve(slot.unit))[:3]

    def _is_labelled(self, mention: Mention) -> bool:
        """By the word just before it, and not only as a later number of a list."""
        before = re.sub(r"[\W_]+$", "", self.request[: mention.start]).lower()
        return bool(mention.label) and mention.label in before.rpartition(" ")[2]

    def _known(self, slot: Slot) -> Iterator[Value]:
        found: list[Any] = []
        for name, value, unit in (each for e in self._earlier for each in _remembered(e, slot)):
            is_a_file = slot.is_path and isinstance(value, str) and Path(value).is_absolute()
            if slot.is_numeric and type(value) in (int, float) and math.isfinite(value):
                if slot.takes(unit) or (name == slot.name and not (unit or slot.unit)):
                    found.append(in_its_unit(value, unit, slot))
            elif is_a_file or (name == slot.name and isinstance(value, str)):
                found.append(value)
        texts = [
            text for each in self._earlier for text in re.findall(r'"(\d[^"]*)"', each.protocol)
        ]
        for value in list(dict.fromkeys(reversed(found)))[:_MOST_REMEMBERED]:
            # The model copies the "1 min" of the last protocol, which the receipt has as 60 s.
            as_before = (t for t in texts if slot.is_numeric and same(slot.plain(t), value))
            yield from (Value(quoted(t), value, "conversation") for t in dict.fromkeys(as_before))
            yield Value(written(value, slot.unit, slot), value, "conversation")
        now = self.states[slot.instrument].data.get(slot.name)
        if type(now) in (int, float, str) and slot.allows(now):
            yield Value(written(now, slot.unit, slot), now, "state")

    def worked_out(self, protocol: str) -> str:
        """With each sum that is offered spelled as its value, as the grammar does for a model."""
        for slot in self.slots:
            for value in self.offered(slot):
                if value.is_a_sum:
                    sum_ = re.escape(value.seen) + r"(?=[,)])"
                    protocol = re.sub(sum_, value.code, protocol)
        return protocol

    def _guesses(self, slot: Slot, given: list[Value]) -> Iterator[Value]:
        if not given and len(slot.choices) <= _MOST_CHOICES:
            yield from (Value(written(c, slot.unit, slot), c, "guess") for c in slot.choices)

    def find(self, slot: Slot, constant: Any) -> list[Value]:
        """Every way in which a protocol's constant could have come to the slot."""
        plain = slot.plain(constant)
        if slot.is_path and isinstance(plain, str):
            plain = str(Path(plain).expanduser().absolute())
        offered = self.offered(slot)
        return [v for v in offered if same(v.plain, plain) or v.seen == json.dumps(constant)]


def _shortened(mentions: Sequence[Mention]) -> dict[str, str]:
    """Each path of more than two parts, if no other path has its last part."""
    paths = {mention.text: Path(mention.text) for mention in mentions if mention.kind == "path"}
    names = Counter(path.name for path in paths.values())
    return {
        text: path.name + "/" * text.endswith("/")
        for text, path in paths.items()
        if len(path.parts) > 2 and names[path.name] == 1 and path.name.strip(".*")
    }


@cache
def _small_words() -> frozenset[str]:
    """Those that the lesson's requests are full of, such as "and". None is an unknown unit."""
    lesson = files(__package__).joinpath("lesson.txt").read_text("utf-8")
    requests = " ".join(re.findall(r"(?i)request: (.*)", lesson))
    counts = Counter(re.findall(r"\b[a-z]{1,4}\b", requests))
    return frozenset(word for word, count in counts.items() if count > 1)


def _meant(text: str, slot: Slot) -> str | float | None:
    spelled = {choice.lower(): choice for choice in slot.choices if isinstance(choice, str)}
    return {**dict(slot.meanings), **spelled}.get(text.lower())


def _remembered(exchange: Exchange, slot: Slot) -> Iterator[tuple[str, Any, str]]:
    """Names, values and units, the latest last."""
    for step in exchange.steps:
        is_its_own = step.instrument == slot.instrument
        if is_its_own and step.before and slot.name in step.before["data"]:
            yield slot.name, step.before["data"][slot.name], slot.unit
        for section in ("result", "args"):
            for name, value in getattr(step, section).items():
                for item in value[:8] if isinstance(value, list) else [value]:
                    if step.outcome == "done" or section == "args":
                        yield name, item, step.units.get(f"{section}.{name}", "")
