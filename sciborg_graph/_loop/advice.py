"""What a model is told to do after a refusal or a plan. It is only advice, and permits nothing."""

from __future__ import annotations

from sciborg_graph._base import units as _units
from sciborg_graph._gate import identity
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import steps_of
from sciborg_graph._loop.engine import Engine
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.review import not_yet_used
from sciborg_graph._protocol.repair import Unrepairable, ValuesMissing, repair
from sciborg_graph._protocol.step import Step
from sciborg_graph._report.account import account_of

_OTHERWISE = "If that was a slip, send them again, corrected. If not, call finish."


def what_is_left(held: HeldRun, position: Position) -> str:
    """After a plan that was done whole. A step that failed is not listed: it may have acted."""
    unmet = account_of(held, position.scope).unmet
    left = [step.call_text() for step in unmet if step.outcome == "refused"]
    left += not_yet_used(held, position, held.observe(held.devices, recent=True)) or ()
    if not left:
        return "The plan is done. Call finish, unless the request asks for more."
    return (
        f"The plan is done, but not yet: {', '.join(left)}. If the request needs that, give "
        "submit_plan only the steps that are left. If not, call finish."
    )


def what_would_work(engine: Engine, held: HeldRun, position: Position, refused: Receipt) -> str:
    step = Step(refused.instrument, refused.command, refused.args)
    if position.kind == "calls" and (as_a_plan := _as_a_plan(engine, held, position.scope, step)):
        return as_a_plan
    for earlier in reversed(steps_of(held.store.ledger, held.id)):
        if earlier.outcome == "done" and identity.is_the_step(held, step, earlier):
            return (
                f"That step was done as {earlier.receipt}. Send only what has not been done. "
                "If nothing is left, call finish."
            )
    return _OTHERWISE


def _as_a_plan(engine: Engine, held: HeldRun, scope: str, call: Step) -> str:
    """Nothing, unless the refused call lacks only prerequisites that search can find.

    Those that search would add are not named: a weak model sends them, and forgets its own step.
    """
    states, visible = (
        held.observe(held.devices, recent=True),
        engine.context(held, scope).instruments,
    )
    try:
        if len(repair(engine.lab, states, [call], visible)) == 1:
            return ""
        needed = []
    except ValuesMissing as missing:
        needed = [step.command for step in missing.steps]
    except Unrepairable:
        return ""
    names = _units.listed(list(dict.fromkeys([*needed, call.command])))
    return (
        "submit_plan adds the prerequisites itself. Call it with a step for each command that the "
        f"request still needs, including {names}."
    )
