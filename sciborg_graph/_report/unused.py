"""Finds the values of a request that a command could take, and that no step used."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._journal.receipt import Receipt, one_line
from sciborg_graph._report.evidence import Evidence, leaves
from sciborg_graph._text.numbers import Number, find_numbers, find_numbers_in_an_order
from sciborg_graph._text.tracer import rounds_to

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


def unused(asked: Sequence[Asked], evidence: Evidence, protocols: Iterable[str]) -> list[Asked]:
    """A value is used if a step had it, or differs by it from the last, or a protocol or a claim has it.

    The conversation's earlier steps count, since a request may point back to them.
    """
    texts = [re.sub(r"#.*", "", text) for text in protocols]
    pool = set(_in_steps([*evidence.earlier, *evidence.steps]))
    for text in (*texts, evidence.findings):
        pool |= set(_in_text(text))
    left = (each for each in asked if not any(_fits(each, used) for used in pool))
    return list({str(each): each for each in left}.values())


def is_among(asked: Asked, texts: Iterable[str]) -> bool:
    """Whether one of the texts has that value, or a range that holds it."""
    for text in texts:
        values = [abs(number.value) for number in find_numbers_in_an_order(text, ())]
        is_within = len(values) == 2 and values[0] <= asked.number.value <= values[1]
        if abs(asked.number.value) in values or (asked.label and is_within):
            return True
    return False


def _in_steps(steps: Iterable[Receipt]) -> Iterator[_Used]:
    last: dict[tuple[str, str], float] = {}
    for step in steps:
        before = (step.before or {}).get("data", {})
        for section in ("args", "result"):
            for path, value in leaves(getattr(step, section), section):
                path = ".".join(part for part in path.split(".") if not part.isdigit())
                name, unit = path.rpartition(".")[2], step.units.get(path, "")
                if isinstance(value, str):
                    # What a colleague is asked shows in its own steps.
                    is_sent = section == "args" and step.command != "delegate"
                    yield from _in_text(value) if is_sent else ()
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
