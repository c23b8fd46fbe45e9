"""The figures that anyone would work out from a model's true claims, and that its comment may give."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._report.evidence import Evidence
from sciborg_graph._report.values import Value
from sciborg_graph._text.tracer import A_MOVE, ANY_NOUN, THE_REST, Fact

# With more, so many numbers would be some pair's gap that an invented one might be too.
_MOST_OF_A_KIND = 4
_MOST_PARTS = 6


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
    shares = (values for (_, unit), values in kinds.items() if _units.symbol(unit) == "%")
    rests = (100 - v for values in shares for v in values[:_MOST_OF_A_KIND] if 0 <= v <= 100)
    return [
        *facts,
        *(Fact(rest, "percent", "claims", THE_REST, role="gap") for rest in rests),
        *_overshoots(evidence),
        *_last_moves(evidence),
    ]


def counts(evidence: Evidence, *, owns_up: bool) -> list[Fact]:
    """The rows of this run's table. If it `owns_up` to a part, also the parts of the request."""
    own = {step.receipt for step in evidence.steps}
    found = {sum(not own.isdisjoint(row) for row in evidence.rows)} - {0}
    if owns_up and evidence.done:
        request = evidence.request
        parts = len(re.findall(r"[,;.](?:\s|$)", request))
        found |= set(range(2, min(parts + 1, _MOST_PARTS) + 1))
    return [Fact(count, source="ledger", name=ANY_NOUN, role="count") for count in found]


def _last_moves(evidence: Evidence) -> Iterator[Fact]:
    """How far the last step of each instrument took what it gives as its result."""
    acts = (s for s in evidence.steps if s.outcome == "done" and s.consequence == "reversible")
    for step in {step.instrument: step for step in acts}.values():
        for name, now in step.result.items():
            was, unit = (
                (step.before or {}).get("data", {}).get(name),
                step.units.get(f"result.{name}"),
            )
            if unit and {type(was), type(now)} <= {int, float} and was != now:
                yield Fact(abs(now - was), unit, "claims", A_MOVE, role="gap")


def _between(values: list[float], unit: str) -> Iterator[tuple[float, str]]:
    unit = unit.removeprefix(_units.CHANGE)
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
