"""The figures that anyone would work out from a model's true claims, and that its comment may give."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._report.evidence import Evidence
from sciborg_graph._report.values import Value
from sciborg_graph._text.tracer import Fact

# With more, so many numbers would be some pair's gap that an invented one might be too.
_MOST_OF_A_KIND = 4


def gaps(cited: Sequence[Value], evidence: Evidence) -> list[Fact]:
    """Between cited values of one quantity, between settings, and from a request to a limit."""
    kinds: dict[tuple[str, str], list[float]] = {}
    for each in (value for value in cited if value.is_a_number and value.source != "ledger"):
        kinds.setdefault((each.name, each.unit), []).append(each.value)
    for fact in evidence.facts:
        if fact.unit and (fact.role == "setting" or fact.source == "request"):
            kinds.setdefault(("", _units.symbol(fact.unit)), []).append(fact.value)
    found = [
        figure
        for (_, unit), values in kinds.items()
        for figure in _between(list(dict.fromkeys(values))[:_MOST_OF_A_KIND], unit)
    ]
    facts = (Fact(value, unit, "claims", role="gap") for value, unit in found)
    return [*facts, *_overshoots(evidence)]


def _between(values: list[float], unit: str) -> Iterator[tuple[float, str]]:
    unit = unit.removeprefix(_units.CHANGE)
    if _units.symbol(unit) == "%":
        yield from ((100 - value, unit) for value in values if 0 <= value <= 100)
    for one, other in itertools.combinations(sorted(values, reverse=True), 2):
        yield one - other, unit
        if other > 0:
            yield one / other, ""
            yield 100 * (one / other - 1), "percent"


def _overshoots(evidence: Evidence) -> Iterator[Fact]:
    """How far each value that was asked for lies beyond the nearest limit in its unit."""
    facts = evidence.facts
    asked = {(f.value, f.unit) for f in facts if f.role == "requested" and f.unit}
    asked -= {(f.value, f.unit) for f in facts if f.role in ("result", "setting")}
    limits = {(f.value, f.unit) for f in facts if f.role == "limit" and f.unit}
    for value, unit in asked:
        alike = (_units.convert(v, u, unit) for v, u in limits if _units.compatible(u, unit))
        if beyond := [abs(value - v) for v in alike if v * value >= 0 and abs(v) < abs(value)]:
            yield Fact(min(beyond), unit, "declaration", role="gap")
