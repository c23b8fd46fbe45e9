"""Whether an envelope that was approved ahead covers the one that a later proof finds."""

from __future__ import annotations

from collections.abc import Mapping

from sciborg_graph._protocol.proof.envelope import Envelope, Extent


def beyond(approved: Envelope, now: Envelope, tolerances: Mapping[str, float]) -> str | None:
    """The first thing that needs a person `now`, and that they were not shown."""
    if unseen := [each for each in now.undoes if each not in approved.undoes]:
        return f"{unseen[0]} would undo what someone else set up"
    shown = {(each.instrument, each.command): each for each in approved.allowances}
    for asked in (each for each in now.allowances if each.needs_approval or each.reasons):
        name, given = (
            f"{asked.instrument}.{asked.command}",
            shown.get((asked.instrument, asked.command)),
        )
        if given is None or (asked.needs_approval and not given.needs_approval):
            return f"the approval did not show {name}"
        if asked.reasons and not given.reasons:
            return f"for {name}, {asked.reasons[0]}"
        if asked.times > given.times or asked.repeats > given.repeats:
            return f"{name} may run more often than was approved"
        for covered, wanted in ((given.args, asked.args), (given.settings, asked.settings)):
            for field, extent in covered.items():
                tolerance = tolerances.get(f"{asked.instrument}.{field}", 0.0)
                if not _is_within(found := wanted.get(field), extent, tolerance):
                    return (
                        f"{name} would have {field} {str(found or '') or 'unknown'}, and the "
                        f"approval covers {str(extent) or 'no value'}"
                    )
    return None


def _is_within(inner: Extent | None, outer: Extent, tolerance: float) -> bool:
    if inner is None or inner.unit != outer.unit:
        return False
    if inner.anything > outer.anything or inner.measured > outer.measured:
        return False
    ends = [end for end in (inner.low, inner.high) if end is not None]
    return all(outer.holds(value, tolerance) for value in (*ends, *inner.values))
