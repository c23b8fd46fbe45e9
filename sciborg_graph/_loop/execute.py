"""The execute and update_state nodes."""

from __future__ import annotations

import time

from sciborg_graph._base.errors import PersonNeeded
from sciborg_graph._gate import gate
from sciborg_graph._gate.approval import Permit
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Verdict
from sciborg_graph._journal.keys import verdict_key
from sciborg_graph._journal.receipt import Receipt, already_so
from sciborg_graph._journal.stored_plans import step_at
from sciborg_graph._loop.engine import Engine
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.telling import tell_receipt
from sciborg_graph._loop.validate import give_up, validate_again

_SECONDS_AT_A_TIME = 0.25


def execute(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    if not position.has_a_step:
        return {}
    if (verdict := accepted(held, position)) is None:
        return position.to("validate")
    # Nobody sees the stock graph's rounds under an Agent, and each costs more than a quick step.
    seconds = _SECONDS_AT_A_TIME if state["run"] in engine.unwatched else 0.0
    if position.kind == "protocol":
        from sciborg_graph._loop.protocol import nodes as protocol

        return protocol.execute(engine, held, position, verdict, seconds)
    until = time.monotonic() + seconds
    gathered: RunState = {}
    while (update := _step(engine, held, position, verdict))["next"] == "update_state":
        if time.monotonic() >= until:
            break
        update = update_state(engine, held, state | gathered, position)
        if update["next"] != "execute":
            break
        gathered = update
    return gathered | update


def _step(engine: Engine, held: HeldRun, position: Position, verdict: Verdict) -> RunState:
    key = position.step_key
    # A step's place in a plan is its key, so one that has a receipt is being replayed.
    if held.ledger.get(Receipt, key):
        return position.to("update_state")
    out_of_time = position.kind != "fixed" and position.seconds >= engine.budget.seconds
    if out_of_time and not gate.has_begun(held, key):
        return position.end("failed", engine.budget.out_of_time)
    held.check_pause()
    if refused := validate_again(engine, held, position):
        return refused
    began = time.monotonic()
    step = step_at(held.ledger, position.plan, position.cursor)
    try:
        gate.perform(
            engine.context(held, position.scope), key, step, permit_for(held, position, verdict)
        )
    except PersonNeeded as needed:
        position.question = needed.question
        return position.to("approve")
    position.seconds += time.monotonic() - began
    return position.to("update_state")


def accepted(held: HeldRun, position: Position) -> Verdict | None:
    """However the nodes are wired, a plan starts only once validation and a person accepted it."""
    key = verdict_key(position.turn_key, 0)
    verdict = held.ledger.get(Verdict, key)
    if verdict is None or verdict.plan != position.plan:
        return None
    answer = held.ledger.get(Answer, key) if verdict.doubt else None
    return verdict if not verdict.doubt or (answer and answer.approved) else None


def permit_for(held: HeldRun, position: Position, verdict: Verdict) -> Permit | None:
    if verdict.covers is None:
        return None
    answer = held.ledger.get(Answer, verdict_key(position.turn_key, 0))
    return Permit(answer.by, verdict.covers.get(str(position.cursor + 1), 0)) if answer else None


def update_state(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    """Advances the checkpoint to the read-back on the step's receipt."""
    if position.kind == "protocol" and position.has_a_step:
        from sciborg_graph._loop.protocol import nodes as protocol

        return protocol.update_state(engine, held, state, position)
    receipt = held.ledger.get(Receipt, position.step_key) if position.has_a_step else None
    if receipt is None:
        return {}
    machines = dict(state.get("machines") or {})
    if receipt.after is not None:
        machines[receipt.instrument] = receipt.after
    advanced: RunState = {"machines": machines}
    position.cursor, position.steps = position.cursor + 1, position.steps + 1
    if position.is_a_models:
        tell_receipt(position, receipt)
    # The steps after it can count on what it asked for, since that holds already.
    goes_on = receipt.outcome == "done" or (already_so(receipt) and position.kind != "calls")
    if not goes_on:
        if receipt.cause == "stopped":
            return advanced | position.end("stopped", "The run was stopped.")
        return advanced | give_up(engine, held, position, receipt)
    position.setbacks = 0
    if position.has_a_step:
        upcoming = step_at(held.ledger, position.plan, position.cursor)
        news = receipt.unexpected or upcoming.references()
        return advanced | position.to("validate" if news else "execute")
    asks_again = position.kind != "fixed" and engine.planner(held, position.scope).reads_results
    return advanced | position.to("plan" if asks_again else "report")
