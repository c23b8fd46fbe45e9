"""The approve, execute and update_state nodes."""

from __future__ import annotations

import json
import time
from contextlib import suppress

from langgraph.types import interrupt

from sciborg_graph._base.errors import PersonNeeded, Refused
from sciborg_graph._base.json import Json
from sciborg_graph._gate import gate, people
from sciborg_graph._gate.approval import approval
from sciborg_graph._gate.session import Session
from sciborg_graph._journal import references
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.runtime import Runtime
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.stored_plans import step_at
from sciborg_graph._loop.validate import give_up


def approve(runtime: Runtime, session: Session, state: RunState, position: Position) -> RunState:
    """Interrupts until a person replies. The question is frozen in the ledger before it is shown."""
    question = position.question or people.waiting_on(session) or _upcoming(session, position)
    if question is None:
        return {}
    back_to = question.get("back_to", "execute")
    question = {name: value for name, value in question.items() if name != "back_to"}
    if session.recorded("answer", question["key"]) is None:
        answer = None
        while answer is None:
            answer = people.read_reply(question, interrupt(question))
        people.record_answer(session, question, answer)
    position.question = None
    return position.to(back_to)


def _upcoming(session: Session, position: Position) -> Json | None:
    """For a graph that passes through approve before every step."""
    key = position.step_key
    begun = session.recorded("intent", f"{key}:0")
    if begun or not (position.has_a_step and _may_start(session, position)):
        return None
    try:
        with suppress(Refused):
            step = step_at(session, position.plan, position.cursor)
            step = references.resolve(session.ledger, session.id, key, step)
            session.model.machine(step.instrument)
            states = session.observe(session.model.involved(step.instrument, step.command))
            prediction = session.model.predict(states, step.instrument, step.command, step.args)
            approval(session, key, step, states[step.instrument], prediction)
    except PersonNeeded as needed:
        return needed.question
    return None


def execute(runtime: Runtime, session: Session, state: RunState, position: Position) -> RunState:
    if not position.has_a_step:
        return {}
    if not _may_start(session, position):
        return position.to("validate")
    out_of_time = position.kind != "fixed" and position.seconds >= runtime.budget.seconds
    if out_of_time and session.recorded("intent", f"{position.step_key}:0") is None:
        return position.end("failed", runtime.budget.out_of_time)
    began = time.monotonic()
    step = step_at(session, position.plan, position.cursor)
    try:
        gate.perform(runtime.handle(session, position.scope), position.step_key, step)
    except PersonNeeded as needed:
        position.question = needed.question
        return position.to("approve")
    position.seconds += time.monotonic() - began
    return position.to("update_state")


def _may_start(session: Session, position: Position) -> bool:
    """However the nodes are wired, a plan starts only once validation and a person accepted it."""
    key = f"{position.turn_key}@0"
    verdict = session.recorded("verdict", key) or {}
    confirmed = "doubt" not in verdict or (session.recorded("answer", key) or {}).get("approved")
    return verdict.get("plan") == position.plan and bool(confirmed)


def update_state(
    runtime: Runtime, session: Session, state: RunState, position: Position
) -> RunState:
    """Advances the checkpoint to the read-back on the step's receipt."""
    stored = session.recorded("receipt", position.step_key) if position.has_a_step else None
    if stored is None:
        return {}
    receipt = Receipt.from_json(stored)
    machines = dict(state.get("machines") or {})
    if receipt.after is not None:
        machines[receipt.instrument] = receipt.after
    advanced: RunState = {"machines": machines}
    position.cursor, position.steps = position.cursor + 1, position.steps + 1
    _tell_the_model(position, receipt)
    if receipt.outcome != "done":
        if receipt.reason == "it was stopped":
            return advanced | position.end("stopped", "The run was stopped.")
        return advanced | give_up(runtime, session, position, receipt)
    position.setbacks = 0
    if position.has_a_step:
        upcoming = step_at(session, position.plan, position.cursor)
        news = receipt.unexpected or upcoming.references()
        return advanced | position.to("validate" if news else "execute")
    asks_again = position.kind != "fixed" and runtime.planner(session, position.scope).reads_results
    return advanced | position.to("plan" if asks_again else "report")


def _tell_the_model(position: Position, receipt: Receipt) -> None:
    if position.kind == "fixed":
        return
    told = {name: value for name, value in receipt.to_json().items() if value not in (None, {})}
    units = {"units": receipt.units} if receipt.units else {}
    position.tell(json.dumps(told | units, ensure_ascii=False))
    if receipt.result:
        position.saw(json.dumps(list(receipt.result.values()), ensure_ascii=False))
