"""Finds the values of a request that a command could take, and that no step used."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.settings import stored_by
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._journal.receipt import Receipt, one_line
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._report.deciding import deciding_values
from sciborg_graph._report.evidence import Evidence, leaves
from sciborg_graph._report.orders import named_in
from sciborg_graph._report.verbs import verbs_of
from sciborg_graph._text.numbers import Number, find_numbers, find_numbers_in_an_order
from sciborg_graph._text.tracer import rounds_to
from sciborg_graph._text.wording import words_of

if TYPE_CHECKING:
    from sciborg_graph._protocol.proof.envelope import Envelope

_PHYSICAL = ("reversible", "irreversible")
_LABEL = re.compile(r"([^\W\d_]+)[ #]*$")
# At most one word stands between the numbers of a list or a range, in any language.
_IN_A_LIST = re.compile(r"[\s,/\u2013-]*(?:[^\W\d_]+\s+)?")
_CONVERTED_BY_HAND = 0.002
_MOST = 200


@dataclass(frozen=True)
class Asked:
    """A number of the request. `label` is the argument that it is given for, as in "vial 3"."""

    number: Number
    label: str = ""

    def __str__(self) -> str:
        unit = "" if self.label or self.number.unit else self.number.implied_unit
        return one_line(" ".join(filter(None, [self.label, self.number.text, unit])))


@dataclass(frozen=True)
class _Used:
    value: float
    unit: str = ""
    name: str = ""
    is_in_text: bool = False


def asked_in(
    request: str, machines: Mapping[str, Machine], states: Mapping[str, Snapshot]
) -> list[Asked]:
    """Those with the dimension of some argument, or with the name of one that has no unit."""
    if not find_numbers_in_an_order(request, ()):
        return []
    parameters = [
        (parameter.name.lower(), parameter.unit(state.data), parameter.schema.get("maximum", inf))
        for name, state in states.items()
        for command in machines[name].offered
        for parameter in command.parameters.values()
        if parameter.kind in ("integer", "number")
    ]
    units = {unit for _, unit, _ in parameters if unit}
    labels = {f"{n}{s}": n for n, unit, _ in parameters if not unit for s in ("", "s", "es")}
    most = {name: highest for name, _, highest in sorted(parameters, key=lambda p: p[2])}
    found: list[Asked] = []
    for number in find_numbers_in_an_order(request, set(map(_units.symbol, units)))[:_MOST]:
        word = _LABEL.search(request[: number.start][-40:].lower())
        label = labels.get(word[1], "") if word else ""
        last = found[-1] if found else None
        if last and not label and _IN_A_LIST.fullmatch(request, last.number.end, number.start):
            # Not the 140 of "vial 3 to 140", nor the "three" of "vial 2 three times".
            goes_on = number.in_words == last.number.in_words
            label = last.label if goes_on and number.value <= most.get(last.label, inf) else ""
        written = number.unit or number.implied_unit
        if label and not number.unit:
            found.append(Asked(number, label))
        elif written and any(_units.compatible(written, unit) for unit in units):
            found.append(Asked(number))
    return found


@dataclass(frozen=True)
class Ran:
    """A protocol that reached its end. `envelope` is what its proof found that it could send."""

    text: str
    steps: Sequence[Receipt]
    envelope: Envelope


@dataclass(frozen=True)
class Unused:
    """`listed` are all that no step of the run used, and `owed` those with no reason in sight."""

    listed: Sequence[Asked] = ()
    owed: Sequence[Asked] = ()


def unused(asked: Sequence[Asked], evidence: Evidence, protocols: Sequence[Ran]) -> Unused:
    """A value is used if a step had it or moved by it, or if it steered a protocol.

    Where nothing is to be done, it is enough that a reading, a claim or an earlier step has it.
    """
    machines, steps = evidence.machines, evidence.steps
    acts = [step for step in steps if step.consequence in _PHYSICAL]
    is_work = bool(acts or named_in(evidence.request, machines))
    pool = set(_in_steps(steps, _stored_in_vain(evidence), with_readings=not is_work))
    for text in (v for each in protocols for v in deciding_values(each.text, machines)):
        pool |= set(_in_text(text))
    earlier = set(_in_steps(evidence.earlier, (), with_readings=True))
    if not (acts or evidence.ordered):
        pool |= earlier
    if not is_work:
        pool |= set(_in_text(evidence.findings))
    left = list({str(each): each for each in asked if not _is_in(each, pool)}.values())
    # The request may point back, as in "the same as vial 2".
    pointed_at = earlier if any(step.outcome == "done" for step in steps) else set()
    owed = (each for each in left if not _is_in(each, pointed_at))
    return Unused(
        left, [a for a in owed if not any(_was_ruled_out(a, p, evidence) for p in protocols)]
    )


def _is_in(asked: Asked, pool: Iterable[_Used]) -> bool:
    return any(_fits(asked, used) for used in pool)


def _was_ruled_out(asked: Asked, ran: Ran, evidence: Evidence) -> bool:
    """Whether the protocol would have sent it, had its results been otherwise."""
    sent = Counter((step.instrument, step.command) for step in ran.steps)
    spared = [a for a in ran.envelope.allowances if sent[a.instrument, a.command] < a.times]
    could_act = {each.instrument for each in spared if each.consequence == "irreversible"}
    written = [used for used in _in_text(re.sub(r"#.*", "", ran.text)) if _fits(asked, used)]
    for each in spared:
        stored = stored_by(evidence.machines[each.instrument]).get(each.command, ())
        for name, extent in each.args.items():
            if extent.low is None or extent.high is None:
                continue
            inside = [w.value for w in written if extent.holds(w.value, 0.0)]
            values = (_Used(v, extent.unit, name) for v in (extent.low, extent.high, *inside))
            if (name not in stored or each.instrument in could_act) and _is_in(asked, values):
                return True
    return False


def _stored_in_vain(evidence: Evidence) -> set[tuple[str, str]]:
    """Each setting, by its step's key, that no act then used, unless storing it is all that is asked."""
    machines = evidence.machines
    found: set[tuple[str, str]] = set()
    verbs = verbs_of(machines)
    words = set(words_of(evidence.request)) - {name.lower() for name in machines}
    named = {command for word in words for command in verbs.get(word, ())}
    to_act = {
        n for n, command in named if machines[n].commands[command].consequence == "irreversible"
    }
    waiting: dict[str, dict[str, str]] = {}
    for step in (s for s in evidence.steps if s.instrument in machines):
        own = waiting.setdefault(step.instrument, {})
        if step.consequence == "irreversible":
            found -= {(key, name) for name, key in own.items()}
        is_asked_for = (step.instrument, step.command) in named and step.instrument not in to_act
        if step.outcome == "done" and not is_asked_for:
            for name in stored_by(machines[step.instrument]).get(step.command, ()):
                own[name] = step.key
                found.add((step.key, name))
    return found


def is_among(asked: Asked, texts: Iterable[str]) -> bool:
    """Whether one of the texts has that value, or a range that holds it."""
    for text in texts:
        values = [abs(number.value) for number in find_numbers_in_an_order(text, ())]
        is_within = len(values) == 2 and values[0] <= asked.number.value <= values[1]
        if abs(asked.number.value) in values or (asked.label and is_within):
            return True
    return False


def _in_steps(
    steps: Iterable[Receipt], in_vain: Collection[tuple[str, str]], *, with_readings: bool
) -> Iterator[_Used]:
    """What a reading says that it is of, such as a vial, has no unit, and always counts."""
    last: dict[tuple[str, str], float] = {}
    for step in steps:
        before = (step.before or {}).get("data", {})
        # What a colleague is asked shows in its own steps.
        only_mentions = step.command == "delegate" or (
            step.instrument == CALCULATOR and not with_readings
        )
        for section in () if only_mentions else ("args", "result"):
            is_a_reading = section == "result" and step.consequence not in _PHYSICAL
            for path, value in leaves(getattr(step, section), section):
                path = ".".join(part for part in path.split(".") if not part.isdigit())
                name, unit = path.rpartition(".")[2], step.units.get(path, "")
                if (step.key, name) in in_vain or (is_a_reading and unit and not with_readings):
                    continue
                if isinstance(value, str):
                    yield from _in_text(value) if section == "args" else ()
                elif not isinstance(value, list):
                    yield _Used(value, unit, name.lower())
                    previous = last.get((step.instrument, name), before.get(name))
                    if unit and isinstance(previous, int | float) and previous != value:
                        yield _Used(value - previous, _units.of_a_change(unit))
                    last[step.instrument, name] = value


def _in_text(text: str) -> Iterator[_Used]:
    text = text.replace(",", " , ")
    for number in find_numbers(text):
        word = _LABEL.search(text[max(0, number.start - 40) : number.start].rstrip("= ").lower())
        unit = {"C": "degC", "F": "degF"}.get(number.unit, number.unit)
        yield _Used(number.value, unit, word[1] if word else "", is_in_text=True)


def _fits(asked: Asked, used: _Used) -> bool:
    """Whatever its sign, which words may give."""
    readings = tuple((abs(v), abs(v) * _CONVERTED_BY_HAND) for v, _ in asked.number.readings)
    number, unit = replace(asked.number, readings=readings), used.unit.removeprefix(_units.CHANGE)
    bare = replace(number, unit="", implied_unit="")
    if asked.label and used.name == asked.label:
        return rounds_to(bare, used.value, "", any_sign=True)
    if not (written := number.unit or number.implied_unit) or (asked.label and not unit):
        return False
    if not unit:  # as a protocol may write it, or as the 1 of "#1, 90 °C" is meant
        return (used.is_in_text or not number.unit) and rounds_to(
            bare, used.value, "", any_sign=True
        )
    return rounds_to(replace(bare, unit=written), used.value, unit, any_sign=True)
