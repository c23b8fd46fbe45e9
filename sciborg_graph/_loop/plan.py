"""The plan node: starts a run, and gets its next proposal from the ledger, the input or a model."""

from __future__ import annotations

import re
import time
from typing import Any

from langgraph.config import get_config

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._gate.session import Session
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.runtime import Runtime, task_of
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.stored_plans import steps_from, store_proposal
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._protocol.step import parse_plan

CONSUMED: RunState = {"request": None, "plan": None, "run_id": None, "yes": None, "dry_run": None}
_REMEMBERED_EXCHANGES = 6
_LONGEST_EXCHANGE = 1500
_MAX_SETBACKS = 5
_MAX_NON_RESULTS = 3
_MAX_REPEATS = 3


def begin_if_new(runtime: Runtime, state: RunState) -> RunState:
    """The state of a new run, if the input asks for one. Otherwise nothing."""
    request, plan = state.get("request"), state.get("plan")
    going_on = state.get("run") and state.get("status", "running") == "running"
    between_plans = state.get("next", "report") == "report"
    if going_on and request is None and (plan is None or between_plans):
        return {}
    if request is None and plan is None:
        raise InputError('The graph needs a "request" or a "plan" in its input.')
    task, fixed = task_of(request, plan, dry_run=bool(state.get("dry_run")))
    config: Any = get_config()
    thread = config["configurable"].get("thread_id")
    run = state.get("run_id") or new_run_id()
    if thread is not None and not state.get("run_id"):
        # The same task of the same checkpoint must name the same run when it is replayed.
        place = _json.digest([str(thread), config["configurable"].get("checkpoint_ns")])[:10]
        run = f"{re.sub(r'[^A-Za-z0-9]+', '-', str(thread)).strip('-')[:60] or 'run'}-{place}"
    if (
        stored := runtime.ledger.get(run, "task", "")
    ) is None or not task.items() <= stored.body.items():
        conversation = None if thread is None else str(thread)
        runtime.begin(run, task, fixed, conversation, yes=state.get("yes") is True, graph="own")
    if state.get("run") and going_on:
        runtime.release(state["run"])
    return {
        **CONSUMED,
        "run": run,
        "status": "running",
        "answer": "",
        "sciborg": {},
        "result": None,
        "summary": None,
        "verdict": None,
    }


def plan(runtime: Runtime, session: Session, state: RunState, position: Position) -> RunState:
    if position.ending is not None:
        return position.to("report", **CONSUMED)
    task = session.recorded("task", position.scope) or {}
    if position.turn == 0:
        _read_at_start(runtime, session, position.scope, task)
    position.turn += 1
    proposal = session.recorded("proposal", position.turn_key)
    if proposal is None and state.get("plan") is not None:
        fixed = Proposal("fixed", steps=parse_plan(state["plan"]))
        proposal = store_proposal(session, position.turn_key, fixed)
    if proposal is None and task.get("request") is None:
        raise InputError('The plan node has no request, so it needs a "plan" in the state.')
    if proposal is None:
        if reason := _exhausted(runtime, position):
            return position.end("failed", reason)
        began = time.monotonic()
        situation = _situation(runtime, session, position, task)
        planner = runtime.planner(session, position.scope)
        session.emit("thinking")
        left = runtime.budget.seconds - position.seconds
        fresh = session.interruptible(lambda: planner.propose(situation), left)
        if fresh is None:
            return position.end("failed", runtime.budget.out_of_time)
        fresh.said["state"] = _json.digest([snapshot.key for snapshot in situation.states.values()])
        proposal = store_proposal(session, position.turn_key, fresh)
        position.seconds += time.monotonic() - began
        session.emit("thought", model_calls=fresh.model_calls, tokens=fresh.tokens)
    following = _follow(session, position, proposal)
    return following if state.get("plan") is None else CONSUMED | following


def _read_at_start(runtime: Runtime, session: Session, scope: str, task: Json) -> None:
    if session.recorded("reading", scope) is None:
        state = runtime.lab_state(session, task.get("instruments"))
        # A model plans from this reading, so a change after it is news. A fixed plan does not.
        unseen = [name for name in state if task.get("request") and session.seen(name) is None]
        memory = session.as_seen({name: state[name] for name in unseen})
        session.record("reading", scope, {"state": state}, memory=memory)


def _exhausted(runtime: Runtime, position: Position) -> str | None:
    budget = runtime.budget
    if position.model_calls >= budget.model_calls:
        return f"The budget of {budget.model_calls} model calls is used up."
    if position.seconds >= budget.seconds:
        return budget.out_of_time
    return None


def _situation(runtime: Runtime, session: Session, position: Position, task: Json) -> Situation:
    ledger, history = runtime.ledger, []
    if session.conversation and not position.scope:
        for row in ledger.conversation(session.conversation, _REMEMBERED_EXCHANGES + 1):
            ending = ledger.get(row.id, "end", "") or ledger.last(row.id, "pause")
            earlier = ledger.get(row.id, "task", "")
            if row.id != session.id and ending and earlier:
                asked = earlier.body["request"] or row.title
                history.append(
                    (asked[:_LONGEST_EXCHANGE], ending.body["answer"][:_LONGEST_EXCHANGE])
                )
    visible = runtime.handle(session, position.scope).instruments
    states = session.observe(session.devices, recent=True)
    specialist = runtime.model.lab.instruments.get(task.get("specialist", ""))
    role = specialist.settings.role if specialist else ""
    return Situation(
        runtime.model, visible, states, task["request"], history, position.window, role
    )


def _follow(session: Session, position: Position, proposal: Json) -> RunState:
    kind, text = proposal["kind"], proposal["text"]
    position.kind, position.plan = kind, position.turn_key
    position.length, position.cursor = proposal["length"], 0
    position.model_calls += proposal["model_calls"]
    if kind == "fixed":
        return position.to("validate")
    position.open_turn(kind, proposal["said"])
    if kind == "decline":
        return position.end("refused", text)
    if kind == "nothing":
        return position.end("done", text)
    if kind == "answer":
        return position.to("report")
    if kind == "non_result":
        position.tell(f"Nothing ran: {text}. Make a complete tool call, or call finish.")
        session.emit("warning", text=f"The model's reply ran nothing: {text}.")
        lately = [turn["kind"] for turn in position.window[-_MAX_NON_RESULTS:]]
        if lately.count("non_result") < _MAX_NON_RESULTS:
            return position.to("plan")
        return position.end("failed", f"The model gave no usable reply: {text}.")
    steps = [
        step.to_json() for step in steps_from(session.recorded, position.plan, 0, position.length)
    ]
    attempt = _json.digest([proposal["said"].get("state"), text, steps])
    position.recent = [*position.recent[-11:], attempt]
    if position.recent.count(attempt) > _MAX_REPEATS or position.setbacks >= _MAX_SETBACKS:
        return position.end("stuck", "The model was making no progress, so the run was ended.")
    return position.to("validate")
