"""The plan node: starts a run, and gets its next proposal from the ledger, the input or a model."""

from __future__ import annotations

import functools
import re
import time
from typing import Any

from langgraph.config import get_config

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._gate.device import observe_promptly
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, FirstReading, Proposed, Task
from sciborg_graph._journal.record import steps_of
from sciborg_graph._journal.results import protocols_of, table_of
from sciborg_graph._journal.run_ledger import RunLedger
from sciborg_graph._journal.stored_plans import steps_from
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._loop.engine import (
    Engine,
    as_written,
    is_proposed,
    is_recorded,
    record_proposal,
    task_of,
)
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.review import not_yet_used
from sciborg_graph._loop.rounds import count_rounds_afresh
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.telling import look_up
from sciborg_graph._models.model import listener
from sciborg_graph._planners.choose import Planner
from sciborg_graph._planners.proposal import Exchange, Proposal, Situation

CONSUMED: RunState = {"request": None, "plan": None, "run_id": None, "yes": None, "dry_run": None}
_REMEMBERED_EXCHANGES = 6
_REMEMBERED_STEPS = 200
_LONGEST_EXCHANGE = 1500
_MAX_SETBACKS = 5
_MAX_NON_RESULTS = 3
_MAX_REPEATS = 3


def begin_if_new(engine: Engine, state: RunState) -> RunState:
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
    if is_recorded(RunLedger(engine.ledger, run), "", task, fixed):
        count_rounds_afresh(engine.held(run))
    else:
        terms: Json = {"conversation": None if thread is None else str(thread), "graph": "own"}
        engine.begin(run, task, fixed, yes=state.get("yes") is True, driven_by="graph", **terms)
    if state.get("run") and going_on:
        engine.release(state["run"])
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


def plan(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    if position.ending is not None:
        return position.to("report", **CONSUMED)
    task = held.ledger.get(Task, position.scope) or Task()
    if position.turn == 0:
        _read_at_start(engine, held, position.scope, task)
    position.turn += 1
    proposal = held.ledger.get(Proposed, position.turn_key)
    if state.get("plan") is not None:
        fixed = as_written(state["plan"])
        if proposal is not None and not is_proposed(held.ledger, position.turn_key, fixed):
            raise InputError(
                f"The run {held.id} has another plan on its ledger at this point, so this one was "
                "not run. A workflow must give the same plans when it is replayed."
            )
        proposal = proposal or record_proposal(held, position.turn_key, fixed)
    if proposal is None and task.request is None:
        raise InputError('The plan node has no request, so it needs a "plan" in the state.')
    if proposal is None:
        if reason := _exhausted(engine, position):
            return position.end("failed", reason)
        began = time.monotonic()
        situation = _situation(engine, held, position, task)
        planner = engine.planner(held, position.scope)
        held.emit("thinking")
        left = engine.budget.seconds - position.seconds
        fresh = held.interruptible(lambda: _ask(held, planner, situation), left)
        if fresh is None:
            return position.end("failed", engine.budget.out_of_time)
        fresh.said["state"] = _json.digest([snapshot.key for snapshot in situation.states.values()])
        proposal = record_proposal(held, position.turn_key, fresh)
        position.seconds += time.monotonic() - began
        held.emit("thought", model_calls=fresh.model_calls, tokens=fresh.tokens)
    following = _follow(held, position, proposal)
    return following if state.get("plan") is None else CONSUMED | following


def _ask(held: HeldRun, planner: Planner, situation: Situation) -> Proposal:
    token = listener.set(lambda text: held.emit("waiting", text=text))
    try:
        return planner.propose(situation)
    finally:
        listener.reset(token)


def _read_at_start(engine: Engine, held: HeldRun, scope: str, task: Task) -> None:
    if held.ledger.get(FirstReading, scope) is None:
        names = engine.lab.with_teams(task.instruments or held.devices)
        devices = [held.devices[name] for name in names if name != CALCULATOR]
        # A model may plan with any. A fixed plan waits for its own when it is checked.
        states = observe_promptly(devices, names if task.request else ())
        # A model plans from this reading, so a change after it is news. A fixed plan does not.
        unseen = {n: s for n, s in states.items() if task.request and held.memory.seen(n) is None}
        reading = FirstReading(state={name: state.to_json() for name, state in states.items()})
        held.record(scope, reading, seen=unseen, synced=False)


def _exhausted(engine: Engine, position: Position) -> str | None:
    budget = engine.budget
    if position.model_calls >= budget.model_calls:
        return f"The budget of {budget.model_calls} model calls is used up."
    if position.seconds >= budget.seconds:
        return budget.out_of_time
    return None


def _situation(engine: Engine, held: HeldRun, position: Position, task: Task) -> Situation:
    ledger, history = engine.ledger, []
    if held.conversation and not position.scope:
        for row in ledger.conversation(held.conversation, _REMEMBERED_EXCHANGES + 1):
            outcome, earlier = ledger.life(row.id).outcome, ledger.get(row.id, Task)
            if row.id != held.id and outcome and earlier:
                asked = earlier.request or row.title
                history.append((asked[:_LONGEST_EXCHANGE], _shortened(outcome.answer)))
    visible = engine.context(held, position.scope).instruments
    states = held.observe(held.devices, recent=True)
    specialist = engine.lab.lab.instruments.get(task.specialist or "")
    role = specialist.settings.role if specialist else ""
    return Situation(
        engine.lab,
        visible,
        states,
        task.request or "",
        history,
        position.window,
        role,
        functools.cache(lambda: [] if position.scope else _exchanges(held)),
        position.opening,
        position.told,
        lambda: not_yet_used(held, position, states),
    )


def _shortened(answer: str) -> str:
    more = "… (cut short: read_results gives the receipts)" * (len(answer) > _LONGEST_EXCHANGE)
    return answer[:_LONGEST_EXCHANGE] + more


def _exchanges(held: HeldRun) -> list[Exchange]:
    """From two to five. They go four at a time, since the local model then has to read the rest again."""
    ledger, found = held.store.ledger, []
    rows = ledger.conversation(held.conversation, 10_000) if held.conversation else []
    rows = [row for row in rows if row.id != held.id]
    for row in rows[max(0, (len(rows) - 2) // 4 * 4) :]:
        task, protocols = ledger.get(row.id, Task) or Task(), protocols_of(ledger, row.id)
        text = "".join((each.protocol or {})["text"] for each in protocols.values())
        answers = (entry.body.text for entry in ledger.of_kind(row.id, Answer))
        request = ", ".join(filter(None, [task.request or (text and row.title), *answers]))
        steps = [step for step in steps_of(ledger, row.id) if not step.added][-_REMEMBERED_STEPS:]
        table = table_of(ledger, row.id, list(protocols))
        found.append(Exchange(request[:_LONGEST_EXCHANGE], text, steps, table))
    return found


def _follow(held: HeldRun, position: Position, proposal: Proposed) -> RunState:
    kind, text = proposal.kind, proposal.text
    position.kind, position.plan = kind, position.turn_key
    position.length, position.cursor, position.came_to = proposal.length, 0, ""
    position.model_calls += proposal.model_calls
    if kind == "protocol":
        position.length, position.protocol = 1, None
    position.by_model = bool(proposal.model_calls)
    if not position.is_a_models:
        return position.to("validate")
    position.open_turn(kind, proposal.said)
    if kind == "decline":
        return position.end("refused", text)
    if kind == "nothing":
        return position.end("done", text)
    if kind == "answer":
        return position.to("report")
    if kind == "lookup":
        if proposal.start is None:
            position.tell(text)
        else:
            look_up(held, position, proposal.start)
        return position.to("plan")
    if kind == "non_result":
        position.tell(f"Nothing ran: {text}. Send the whole call again, corrected.")
        held.warn(f"The model's reply ran nothing: {text}.")
        position.lost_work = text if proposal.said.get("lost_work") else position.lost_work
        lately = [turn["kind"] for turn in position.window[-_MAX_NON_RESULTS:]]
        if lately.count("non_result") < _MAX_NON_RESULTS:
            return position.to("plan")
        if proposal.said.get("quotes_nothing"):
            return position.end("failed", f"The model gave no usable reply: {text}.")
        return position.end("failed", "The model gave no usable reply.", f"{text}.")
    position.reviewed = position.lost_work = ""
    steps = [step.to_json() for step in steps_from(held.ledger, position.plan, 0, proposal.length)]
    attempt = _json.digest([proposal.said.get("state"), text, proposal.protocol or steps])
    position.recent = [*position.recent[-11:], attempt]
    if position.recent.count(attempt) > _MAX_REPEATS or position.setbacks >= _MAX_SETBACKS:
        return position.end("stuck", "The model was making no progress, so the run was ended.")
    return position.to("validate")
