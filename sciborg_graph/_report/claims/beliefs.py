"""Whether what a model believes of a value is so. It may round, and use any unit that converts.

No word of a belief reaches the user, so being lenient here cannot put a falsehood in the answer.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sciborg_graph._base import units as _units
from sciborg_graph._report.claims.form import Claim
from sciborg_graph._report.evidence import leaves
from sciborg_graph._report.values import Value
from sciborg_graph._text.numbers import Number, find_numbers
from sciborg_graph._text.tracer import rounds_to

_MENTAL_ARITHMETIC = 0.01
_NOT_DONE = ("failed", "refused", "rejected", "skipped", "in doubt", "not", "never")
_DENIAL = re.compile(r"(?i)\b(?:not|no|never)\b[ _]*$")


def agrees(claim: Claim, value: Value) -> bool:
    believed, actual = claim.believed, value.value
    if believed is None or believed.lower() in (str(actual).lower(), value.shown.lower()):
        return True
    if claim.truth is not None and not isinstance(actual, str):
        return claim.truth == bool(actual)
    if actual is None or actual == []:
        return believed.lower() in ("null", "none", "empty", "0", "nothing", "[]")
    numbers = numbers_in(believed, [value])
    if value.is_a_number:
        return any(is_the_number(number, value) for number in numbers)
    parts = [part for _, part in leaves(actual, "") if not isinstance(part, list)]
    figures = [replace(value, value=part) for part in parts if not isinstance(part, str)]
    if numbers and figures and all(any(is_the_number(n, f) for f in figures) for n in numbers):
        return True
    said, there = _words(believed), _words(" ".join(map(str, parts)))
    return bool(said and there) and (said - {"and"} <= there or there <= said - {"not", "no"})


def agrees_roughly(believed: str | None, figure: Value) -> bool:
    """For a figure that is in the belief's unit already. The model had to work it out in its head."""
    return believed is None or any(
        abs(shown - figure.value) <= max(step / 2, _MENTAL_ARITHMETIC * abs(figure.value))
        for number in find_numbers(believed)
        for shown, step in number.readings
    )


def describes(believed: str, values: Sequence[Value]) -> bool:
    """Whether each number, as of "vial 3 at 140 °C", is one of the values, and of any that it names."""
    figures = [value for value in values if value.is_a_number]
    for number in numbers_in(believed, figures):
        label = re.search(r"([^\W\d]+)s?[ #:=]*$", believed[: number.start][-40:].lower())
        named = [v for v in figures if label and v.reference.lower().endswith(f".{label[1]}")]
        if not any(is_the_number(number, value) for value in named or figures):
            return False
    return True


def was_done(claim: Claim) -> bool | None:
    """What it believes of a step. None if it does not say."""
    if claim.believed is None or claim.truth is not None:
        return claim.truth
    setbacks = names_in(claim.believed, _NOT_DONE)
    return not all(setbacks.values()) if setbacks else True


def names_in(believed: str, names: Iterable[str]) -> dict[str, bool]:
    """Those of the names that it has as words, each with whether it is affirmed."""
    found = {}
    for name in names:
        spelled = "[ _]".join(map(re.escape, re.split("[ _]", name)))
        if match := re.search(rf"(?i)(?<![^\W_]){spelled}(?![^\W_])", believed):
            found[name] = not _DENIAL.search(believed[: match.start()][-20:])
    return found


def numbers_in(believed: str, values: Iterable[Value]) -> list[Number]:
    return find_numbers(believed, {_units.symbol(value.unit) for value in values})


def is_the_number(number: Number, value: Value) -> bool:
    """A value with no declared unit is taken in whatever unit it is given with."""
    if rounds_to(number, value.value, value.unit.removeprefix(_units.CHANGE)):
        return True
    return not value.unit and rounds_to(replace(number, unit="", implied_unit=""), value.value, "")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))
