"""A model cannot go back to mend how it began. So the grammar leads it, on another reading."""

from __future__ import annotations

from collections.abc import Sequence

from sciborg_graph._planners.goal.judging import Judged
from sciborg_graph._planners.goal.lesson import Intent
from sciborg_graph._planners.goal.menu import Lead
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._planners.goal.weighing import NOT_SURE, Verdict


def find(judged: Sequence[Judged], verdict: Verdict | None, values: Values) -> Lead | None:
    """Only a setting or a step that is not physical is ever led to."""
    if verdict and not verdict.best.audit.missing:
        is_faint = verdict.doubt == NOT_SURE and not verdict.best.effects.physical
        return _to_a_computation(judged, values) if is_faint else None
    is_refused = any(each.refused and not each.audit.missing for each in judged)
    if not (is_refused or any(mention.is_needed for mention in values.mentions)):
        return _to_a_search(values)
    if verdict:
        return None
    return _to_a_computation(judged, values) or _to_a_setting(judged, values)


def _to_a_setting(judged: Sequence[Judged], values: Values) -> Lead | None:
    """The one that takes a named choice which no reading has, as when a loop was opened too soon."""
    written = "".join(each.reading.protocol for each in judged)
    for name, command in values.commands():
        if command.insertable and len(command.required) == 1:
            slot = values.slot(name, command.name, command.required[0].name)
            named = {v.seen for v in values.offered(slot) if v.mention and slot.choices}
            if len(named) == 1 and named.pop() not in written:
                return Lead([(name, command.name)])
    return None


def _to_a_computation(judged: Sequence[Judged], values: Values) -> Lead | None:
    """Those that could take all that the likeliest reading left out, if that moves nothing."""
    first = next((each for each in judged if each.audit.left_out), None)
    physical = (
        f"{name}.{each.name}(" for name, each in values.commands() if each.consequence.physical
    )
    if first is None or any(head in first.reading.protocol for head in physical):
        return None
    left_out = set(first.audit.left_out)
    able = [
        (name, command.name)
        for name, command in values.commands()
        if not command.consequence.physical
        and left_out
        <= {v.mention for s in values.slots_of(name, command) for v in values.offered(s)}
    ]
    return Lead(able) if able else None


def _to_a_search(values: Values) -> Lead | None:
    """A question that no command answers may be one for the documents."""
    for name, command in values.commands():
        if any(slot.free_text and slot.free_text.whole for slot in values.slots_of(name, command)):
            return Lead([(name, command.name)], intent=Intent.ANSWER)
    return None
