"""Intervals and p-values: each is held against its own kind of statistic, and never a mean."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sciborg_instruments.audit._evidence import Evidence, Inference, shows
from sciborg_instruments.audit._report import Verdict
from sciborg_instruments.audit._stated import Stated

_CI = r"\b(?:CIs?|(?i:confidence intervals?))\b"
_BEFORE_A_P = re.compile(r"(?i)(?<![\w-])p(?:[ -]?values?)?(?: of| ?[=<>≤≥≈:]) ?$")
_ABOVE_A_P = re.compile(r"(?i)(?<![\w-])p(?:[ -]?val\w*|$| \()")
_DIGITS_TO_IDENTIFY = 3


@dataclass
class Reported:
    """An interval, a p-value or both, and the number that they follow."""

    estimate: Stated | None
    ends: tuple[Stated, Stated] | None = None
    p_values: list[Stated] = field(default_factory=list)

    @property
    def numbers(self) -> list[Stated]:
        return [*(self.ends or ()), *self.p_values]


def is_a_level_of_confidence(stated: Stated) -> bool:
    return stated.is_percent and bool(re.match(rf" (?:\w+ )?{_CI}", stated.after))


def inferences_in(numbers: Sequence[Stated]) -> list[Reported]:
    """Among the numbers of a sentence, or of a table's row."""
    found = [Reported(None)]
    for stated, following in zip(numbers, [*numbers[1:], None], strict=False):
        heading = " ".join(stated.passage.column)
        if stated in found[-1].numbers or is_a_level_of_confidence(stated):
            continue
        if following and _is_an_interval(stated, following):
            if found[-1].ends:
                found.append(Reported(None))
            found[-1].ends = stated, following
        elif _BEFORE_A_P.search(stated.before) or _ABOVE_A_P.search(heading):
            found[-1].p_values.append(stated)
        else:
            found.append(Reported(stated))
    return [each for each in found if each.numbers]


def _is_an_interval(low: Stated, high: Stated) -> bool:
    passage = low.passage
    joint = passage.text[low.number.end : high.number.start]
    if high.passage.place != passage.place or not re.fullmatch(r"(?:[,;] ?| to | ?– ?)\+?", joint):
        return False
    is_bracketed = re.search(r"[\[(]\+?$", low.before) and high.after[:1] in ("]", ")")
    if passage.place:
        is_named = re.search(_CI, f"{passage.labels} {passage.caption}")
        return bool(is_bracketed and (is_named or "[" in passage.text))
    is_an_aside = is_bracketed and re.search(r"\d%? \[\+?$", low.before)
    return bool(is_an_aside or re.search(rf"{_CI}(?: of| is|:| ?=|,)? ?[\[(]?\+?$", low.before))


def judged(reported: Reported, evidence: Evidence) -> dict[Stated, Verdict]:
    """Of its numbers, and of its estimate too where the interval shows which result that is."""
    estimate = reported.estimate
    sources = [q.stored_as or q for q in estimate.sources] if estimate else []
    records = [r for r in evidence.inferences if any(q in r.estimates for q in sources)]
    found: dict[Stated, Verdict] = {}
    if reported.ends:
        found, records = _interval(reported.ends, estimate, records, evidence)
    for stated in reported.p_values:
        found[stated] = _p_value(stated, records, evidence)
    return found


def _interval(
    ends: tuple[Stated, Stated], estimate: Stated | None, own: list[Inference], evidence: Evidence
) -> tuple[dict[Stated, Verdict], list[Inference]]:
    low, high = (end.number for end in ends)
    matching = [
        (record, scale, a, b)
        for record in (*own, *evidence.inferences)
        for a, b in record.intervals
        for scale in (1, 100)
        if shows(low, a * scale) and shows(high, b * scale)
    ]
    is_telling = sum(end.digits for end in ends) >= _DIGITS_TO_IDENTIFY
    for record, scale, _, _ in matching if estimate else ():
        same = [q for q in record.estimates if estimate and q.gives(estimate.number, scale)]
        if estimate and same:
            found = dict.fromkeys(ends, Verdict("confirmed", record.name, record.file))
            is_new = is_telling and not estimate.passage.place
            return found | ({estimate: estimate.confirmed_as(same)} if is_new else {}), [record]
    if low.value > high.value:
        return {ends[0]: Verdict("wrong_direction", f"it is above the upper end, {high.text}")}, own
    if matching and is_telling:
        record, scale, a, b = matching[0]
        found = dict.fromkeys(ends, Verdict("confirmed", record.name, record.file))
        inside = [q for q in record.estimates if a <= q.value <= b]
        if estimate and inside and _follows(estimate, ends[0]) and not estimate.is_rough:
            is_a_size = estimate.number.value > 0 and not estimate.is_signed
            if estimate.passage.place or not (
                is_a_size and inside[0].gives(estimate.number, -scale)
            ):
                detail = f"the interval after it is of another value: {inside[0]}"
                found[estimate] = Verdict("no_source", detail, record.file)
        return found, [record]
    if estimate and len(held := {each for record in own for each in record.intervals}) == 1:
        (a, b), record = held.pop(), own[0]
        detail = f"the interval of {record.name} is from {a:.4g} to {b:.4g}"
        fits = [shows(end.number, x * estimate.scale) for end, x in zip(ends, (a, b), strict=True)]
        # One end that fits shows that it is this interval, and not one of another kind.
        wrong = Verdict("no_source" if any(fits) else "lead", detail, record.file)
        right = Verdict("confirmed", detail, record.file)
        return {end: right if fit else wrong for end, fit in zip(ends, fits, strict=True)}, own
    for quantity in estimate.sources if estimate else ():
        for name, spread in quantity.spreads.items():
            a, b = (
                (quantity.value + way * spread) * (estimate or ends[0]).scale for way in (-1, 1)
            )
            if shows(low, a) and shows(high, b):
                verdict = Verdict("confirmed", f"{name}, for {quantity.name}", quantity.file)
                return dict.fromkeys(ends, verdict), own
    return dict.fromkeys(ends, Verdict("unbound", "no file holds that interval")), own


def _follows(estimate: Stated, low: Stated) -> bool:
    """With no other claim between them."""
    if estimate.passage.place:
        return (low.passage.place or (0, 0, 0))[2] - estimate.passage.place[2] <= 1
    between = low.before[estimate.number.end :]
    return bool(re.fullmatch(r"(?: [a-z]+){0,2}(?:[,;] | ?[(\[])[^,;()]{0,35}", between))


def _p_value(stated: Stated, own: list[Inference], evidence: Evidence) -> Verdict:
    limit = re.search(r"(?:(?P<below>[<≤])|[>≥]) ?$", stated.before)

    def fits(value: float) -> bool:
        if limit:
            return (value <= stated.number.value) == bool(limit["below"])
        return shows(stated.number, value)

    for record in own or evidence.inferences * (not limit and stated.digits > 2):
        if any(map(fits, record.p_values)):
            return Verdict("confirmed", f"a p-value of {record.name}", record.file)
    if len(held := {value for record in own for value in record.p_values}) == 1:
        detail = f"the p-value of {own[0].name} is {held.pop():.3g}"
        is_firm = not any(
            fits(value) for record in evidence.inferences * (not limit) for value in record.p_values
        )
        return Verdict("no_source" if is_firm else "lead", detail, own[0].file)
    return Verdict("unbound", "it is not known which test it is of")
