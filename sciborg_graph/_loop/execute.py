"""The execute and update_state nodes. A plan is the straight-line case of a protocol."""

from __future__ import annotations

import time
from functools import partial

from sciborg_graph._base.errors import PersonNeeded
from sciborg_graph._gate import gate
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Concluded, Verdict
from sciborg_graph._journal.keys import StepKey, verdict_key
from sciborg_graph._journal.receipt import Receipt, one_line
from sciborg_graph._loop.advice import what_is_left, what_would_work
from sciborg_graph._loop.engine import Engine
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.protocol.running import ProgramRun
from sciborg_graph._loop.protocol.stepping import CutShort
from sciborg_graph._loop.protocol.taking_up import accepted, keep_the_place, take_up
from sciborg_graph._loop.referrers import waiting_for
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.telling import tell_protocol, tell_receipt
from sciborg_graph._loop.validate import give_up, needs_validating_again, validate_again
from sciborg_graph._protocol.interpreter import Interpreter
from sciborg_graph._protocol.requests import Call, End, Failure

_SECONDS_AT_A_TIME = 0.25


def execute(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    if position.came_to:
        return position.to("update_state")
    if not position.has_a_step:
        return {}
    if (verdict := accepted(held, position)) is None:
        return position.to("validate")
    run, is_a_plan = take_up(engine, held, position, verdict), position.kind != "protocol"
    # Nobody sees the stock graph's rounds under an Agent, and each costs more than a quick step.
    seconds = _SECONDS_AT_A_TIME if state["run"] in engine.unwatched else 0.0
    # A person who approved a protocol has seen how long it is.
    if position.is_a_models and (is_a_plan or not verdict.doubt):
        left = engine.budget.seconds - position.seconds
        if left <= 0 and not (is_a_plan and _has_begun(held, position.step_key)):
            return position.end("failed", engine.budget.out_of_time)
        seconds = max(0.0, min(seconds, left))
        if not is_a_plan:
            run.most_steps = engine.budget.steps - position.steps
    if is_a_plan and (refused := validate_again(engine, held, position)):
        return refused
    began = time.monotonic()
    try:
        end = run.go_on(
            seconds, partial(_note_a_step, engine, run, position) if is_a_plan else None
        )
    except PersonNeeded as needed:
        keep_the_place(run, position)
        position.question, position.came_to = needed.question, ""
        return position.to("approve", machines=_machines(state, run))
    except CutShort:
        position.came_to = ""
        return position.end("stopped", "The run was stopped.") | {"machines": _machines(state, run)}
    position.seconds += time.monotonic() - began
    keep_the_place(run, position)
    position.came_to = position.came_to or "a step"
    if end is not None and not is_a_plan:
        held.record(position.turn_key, _conclusion(run.interpreter, end), synced=False)
    return position.to("update_state")


def update_state(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    """Advances the checkpoint to the read-backs on the receipts, and says what comes next."""
    if not position.came_to:
        # Earlier releases moved the place here. `execute` now does, and finds the receipt.
        return position.to("execute") if state.get("next") == "update_state" else {}
    run: ProgramRun | None = held.programs.get(position.scope)
    advanced: RunState = {"machines": _machines(state, run)}
    came_to, position.came_to = position.came_to, ""
    if position.kind == "protocol":
        return advanced | _after_a_protocol_step(engine, held, position, run)
    receipt = held.ledger.get(Receipt, StepKey.numbered(position.turn_key, position.cursor))
    if receipt is not None and receipt.after is not None:
        advanced["machines"][receipt.instrument] = receipt.after
    if position.has_a_step and came_to != "a failure":
        return advanced | position.to("validate" if came_to == "news" else "execute")
    held.programs.pop(position.scope, None)
    if receipt is not None and came_to == "a failure":
        return advanced | give_up(engine, held, position, receipt)
    asks_again = position.kind != "fixed" and engine.planner(held, position.scope).reads_results
    if asks_again and position.by_model and position.kind == "plan":
        position.tell(what_is_left(held, position))
    return advanced | position.to("plan" if asks_again else "report")


def _has_begun(held: HeldRun, key: StepKey) -> bool:
    return bool(held.ledger.get(Receipt, key)) or gate.has_begun(held, key)


def _machines(state: RunState, run: ProgramRun | None) -> dict[str, object]:
    return (state.get("machines") or {}) | (run.steps.machines if run else {})


def _note_a_step(engine: Engine, run: ProgramRun, position: Position, receipt: Receipt) -> bool:
    """Whether the plan may go straight on. It has no proof, so news sends it back to validation."""
    keep_the_place(run, position)
    position.steps += 1
    if position.is_a_models:
        is_a_refused_call = position.kind == "calls" and receipt.outcome == "refused"
        advice = what_would_work(engine, run.held, position, receipt) if is_a_refused_call else ""
        tell_receipt(position, receipt, advice)
    upcoming = run.interpreter.next()
    if isinstance(upcoming, End) and upcoming.failure:
        position.came_to = "a failure"
        return False
    position.setbacks = 0
    if isinstance(upcoming, Call) and (
        receipt.unexpected or upcoming.step.references() or _is_awaited(run.held, position, receipt)
    ):
        position.came_to = "news"
        return False
    return not needs_validating_again(run.held, position)


def _is_awaited(held: HeldRun, position: Position, receipt: Receipt) -> bool:
    """An earlier release went on unchecked here, and a replay finds the lab in a later state."""
    if not waiting_for(held, position, receipt):
        return False
    was_checked = held.ledger.get(Verdict, verdict_key(position.turn_key, position.cursor))
    return bool(was_checked) or not _has_begun(held, position.step_key)


def _after_a_protocol_step(
    engine: Engine, held: HeldRun, position: Position, run: ProgramRun | None
) -> RunState:
    if (concluded := held.ledger.get(Concluded, position.turn_key)) is None:
        return position.to("execute")
    held.programs.pop(position.scope, None)
    position.cursor, position.protocol = position.length, None
    position.steps += run.progress.steps if run else 0
    reads_results = position.by_model and engine.planner(held, position.scope).reads_results
    if concluded.mistake and reads_results:
        text = concluded.text.removesuffix(f": {concluded.mistake}")
        return position.end(concluded.status, f"{text}.", concluded.mistake)
    if concluded.status != "done":
        # What it did before it failed must not be done again by a model that starts afresh.
        return position.end(concluded.status, concluded.text)
    if reads_results:
        tell_protocol(held, position)
        position.setbacks = 0
        return position.to("plan")
    return position.to("report")


def _conclusion(interpreter: Interpreter, end: End) -> Concluded:
    if isinstance(failure := end.failure, Failure):
        why = one_line(failure.reason) + "." * (not failure.reason.endswith("?"))
        text = f"The protocol ended at line {failure.line}, and the rest did not run: {why}"
        is_a_refusal = failure.cause in ("refused", "infeasible", "declined")
        return Concluded(
            status="refused" if is_a_refusal else "failed",
            text=text,
            mistake=why if failure.cause == "mistake" else None,
        )
    lines = [
        f"Skipped {'once' if count == 1 else f'{count:,} times'}, first at line {first.line}: "
        f"{one_line(first.reason)}."
        for count, first in interpreter.skipped()
    ]
    if not lines:
        return Concluded(status="done", whole=True)
    text = "\n".join(["The protocol reached its end, but not all of it was done.", *lines])
    all_held = all(first.cause == "redundant" for _, first in interpreter.skipped())
    return Concluded(status="refused" if all_held else "failed", text=text, whole=True)
