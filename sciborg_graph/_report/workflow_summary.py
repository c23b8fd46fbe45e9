"""Traces the numbers in a workflow's own summary to the receipts."""

from __future__ import annotations

import bisect
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sciborg_graph._base.json import Json
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._report.answer import Checked
from sciborg_graph._report.evidence import leaves
from sciborg_graph._text.numbers import Number, find_numbers
from sciborg_graph._text.tracer import rounds_to

_HEADING = "The workflow's own summary:\n"
_CITED = re.compile(r"\br[1-9]\d*\b")
_PATH = re.compile(r"(?<!\S)[~.]?/\S+")
_MOST_CONVERTED, _MOST_LISTED, _LEAST_QUOTED = 2000, 20, 8


class _Value(NamedTuple):
    value: float
    unit: str
    receipt: str
    field: str


def add_summary(answer: Checked, summary: str, steps: Sequence[Receipt]) -> None:
    """A line that cites receipts is held to those. Any other may draw on all that were done."""
    done = [step for step in steps if step.outcome == "done"]
    values = sorted(value for step in done for value in _values(step))
    counts = {len(done), *Counter((step.instrument, step.command) for step in done).values()}
    answer.text += _HEADING
    untraced = []
    for line in summary.split("\n"):
        cited = set(_CITED.findall(line))
        among = [value for value in values if value.receipt in cited] if cited else values
        for number in find_numbers(_PATH.sub(lambda path: "x" * len(path[0]), line)):
            if source := _source(number, among):
                answer.claims.append(_claim(number, source, len(answer.text)))
            elif not _is_quoted(number, line, done) and (
                number.unit or not (number.value in counts or _is_in_a_text(number, done))
            ):
                untraced.append(number.text)
        answer.text += f"{line}\n"
    if untraced := list(dict.fromkeys(untraced)):
        more = f", and {len(untraced) - _MOST_LISTED} more" * (len(untraced) > _MOST_LISTED)
        answer.text += (
            f"In that summary, and in no receipt: {'; '.join(untraced[:_MOST_LISTED])}{more}.\n"
        )


def _values(step: Receipt) -> Iterator[_Value]:
    for section in ("result", "args"):
        for path, value in leaves(getattr(step, section), section):
            if type(value) in (int, float):
                name = ".".join(part for part in path.split(".") if not part.isdigit())
                yield _Value(value, step.units.get(name, ""), str(step.receipt), path)


def _source(number: Number, values: list[_Value]) -> _Value | None:
    for shown, step in number.readings:
        first = bisect.bisect_left(values, shown - step, key=lambda each: each.value)
        last = bisect.bisect_right(values, shown + step, key=lambda each: each.value)
        for found in values[first:last]:
            # A count is a whole number, and is no rounding of a measurement.
            is_a_count = step >= 1 and not number.unit and found.value != shown
            if not is_a_count and rounds_to(number, found.value, found.unit or number.unit):
                return found
    converted = [found for found in values if found.unit][:_MOST_CONVERTED] if number.unit else []
    return next((found for found in converted if rounds_to(number, found.value, found.unit)), None)


def _is_in_a_text(number: Number, done: Sequence[Receipt]) -> bool:
    """As an identifier is, in a name that a result gives."""
    whole = re.compile(rf"(?<![\d.]){re.escape(number.text)}(?!\.?\d)")
    return len(number.text) > 2 and any(map(whole.search, _texts(done)))


def _is_quoted(number: Number, line: str, done: Sequence[Receipt]) -> bool:
    """The line ends with a whole line of a result's text, such as a traceback's, that holds it."""
    said = (each.strip() for text in _texts(done) for each in text.split("\n"))
    line = line.rstrip()
    return any(
        len(each) >= _LEAST_QUOTED and line.endswith(each) and len(line) - len(each) <= number.start
        for each in said
    )


def _texts(done: Sequence[Receipt]) -> Iterator[str]:
    return (value for step in done for _, value in leaves(step.result, "") if type(value) is str)


def _claim(number: Number, source: _Value, offset: int) -> Json:
    span = {"text": number.text, "start": offset + number.start, "end": offset + number.end}
    support = {"source": source.receipt, "field": source.field, "value": source.value}
    return {"kind": "number", **span, **support, "unit": source.unit}
