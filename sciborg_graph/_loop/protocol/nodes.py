"""What the execute and update_state nodes do when the proposal is a protocol."""

from __future__ import annotations

import time

from sciborg_graph._base.errors import PersonNeeded
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Concluded, Verdict
from sciborg_graph._journal.keys import verdict_key
from sciborg_graph._journal.receipt import one_line
from sciborg_graph._loop.engine import Engine
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.protocol.proving import program_of
from sciborg_graph._loop.protocol.running import ProtocolRun
from sciborg_graph._loop.protocol.stepping import CutShort
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.telling import tell_protocol
from sciborg_graph._protocol import position as saved
from sciborg_graph._protocol.interpreter import Interpreter
from sciborg_graph._protocol.proof.findings import Proof
from sciborg_graph._protocol.requests import End, Failure


def execute(
    engine: Engine, held: HeldRun, position: Position, verdict: Verdict, seconds: float
) -> RunState:
    turn = position.turn_key
    run = held.protocols.get(turn) or _take_up(engine, held, position, verdict)
    began = time.monotonic()
    if position.by_model and not verdict.doubt:
        run.most_steps = engine.budget.steps - position.steps
        if position.seconds >= engine.budget.seconds:
            return position.end("failed", engine.budget.out_of_time)
    try:
        end = run.go_on(seconds)
        position.seconds += time.monotonic() - began
    except PersonNeeded as needed:
        _save(run, position)
        position.question = needed.question
        return position.to("approve")
    except CutShort:
        return position.end("stopped", "The run was stopped.")
    _save(run, position)
    if end is not None:
        held.record(turn, _conclusion(run.interpreter, end), synced=False)
    return position.to("update_state")


def update_state(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    run = held.protocols.get(position.turn_key)
    advanced: RunState = {
        "machines": (state.get("machines") or {}) | (run.steps.machines if run else {})
    }
    if (concluded := held.ledger.get(Concluded, position.turn_key)) is None:
        return advanced | position.to("execute")
    held.protocols.pop(position.turn_key, None)
    position.cursor, position.protocol = position.length, None
    position.steps += run.progress.steps if run else 0
    if concluded.status != "done":
        # What it did before it failed must not be done again by a model that starts afresh.
        return advanced | position.end(concluded.status, concluded.text)
    if position.by_model and engine.planner(held, position.scope).reads_results:
        tell_protocol(held, position)
        position.setbacks = 0
        return advanced | position.to("plan")
    return advanced | position.to("report")


def _take_up(engine: Engine, held: HeldRun, position: Position, verdict: Verdict) -> ProtocolRun:
    turn, context = position.turn_key, engine.context(held, position.scope)
    stored = position.protocol or {}
    place = saved.Position.from_json(stored["place"]) if stored else None
    answer = held.ledger.get(Answer, verdict_key(turn, 0)) if verdict.doubt else None
    interpreter = Interpreter(program_of(context, turn), place)
    run = ProtocolRun(
        context, turn, interpreter, Proof(**verdict.proof or {}), answer.by if answer else None
    )
    run.progress.steps, run.progress.seconds = stored.get("progress", (0, 0.0))
    held.protocols[turn] = run
    return run


def _save(run: ProtocolRun, position: Position) -> None:
    """If the variables are large, or branches are under way, an earlier place has to do."""
    if (place := run.interpreter.checkpoint()) is not None:
        position.protocol = {"place": place, "progress": [run.progress.steps, run.progress.seconds]}


def _conclusion(interpreter: Interpreter, end: End) -> Concluded:
    if isinstance(failure := end.failure, Failure):
        text = f"The protocol ended at line {failure.line}, and the rest did not run: "
        text += one_line(failure.reason) + "." * (not failure.reason.endswith("?"))
        is_a_refusal = failure.cause in ("refused", "infeasible", "declined")
        return Concluded(status="refused" if is_a_refusal else "failed", text=text)
    lines = [
        f"Skipped {'once' if count == 1 else f'{count:,} times'}, first at line {first.line}: "
        f"{one_line(first.reason)}."
        for count, first in interpreter.skipped()
    ]
    if not lines:
        return Concluded(status="done", whole=True)
    text = "\n".join(["The protocol reached its end, but not all of it was done.", *lines])
    return Concluded(status="failed", text=text, whole=True)
