"""The same durable tool steps on each engine. Each calls `on_turn` when a step reaches the device."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from sciborg_evals._speed.dial import TOOL, Dial, DialDevice, InstantModel
from sciborg_graph import Agent, Budget, Lab, SciborgError, Step

OnTurn = Callable[[], object]
REQUEST = "Turn the dial up, a step at a time."


def dial_lab(on_turn: OnTurn) -> Lab:
    dial = Dial()
    dial.on_turn = on_turn
    return Lab({"dial": dial})


def turns(steps: int) -> list[Step]:
    return [Step("dial", "turn", {"level": float(level)}) for level in range(1, steps + 1)]


def ours(model: InstantModel, folder: Path, on_turn: OnTurn) -> None:
    budget = Budget(steps=model.steps, model_calls=model.steps + 1)
    with Agent(dial_lab(on_turn), model, budget=budget, home=folder) as agent:
        if (record := agent.run(REQUEST)).status != "done":
            raise SciborgError(f"The benchmark's run did not end well: {record.answer}")


def ours_from_a_plan(model: InstantModel, folder: Path, on_turn: OnTurn) -> None:
    with Agent(dial_lab(on_turn), home=folder) as agent:
        agent.run(plan=turns(model.steps))


def langchain_agent(model: InstantModel, folder: Path, on_turn: OnTurn) -> None:
    from langchain.agents import create_agent
    from langchain_core.tools import StructuredTool
    from langgraph.checkpoint.sqlite import SqliteSaver

    tool = StructuredTool.from_function(DialDevice(on_turn).turn, name=TOOL, description="Turn.")
    config: Any = {"configurable": {"thread_id": "run"}, "recursion_limit": 10**9}
    with SqliteSaver.from_conn_string(str(folder / "checkpoints.sqlite")) as saver:
        agent: Any = create_agent(model, [tool], checkpointer=saver)
        agent.invoke({"messages": [("user", REQUEST)]}, config, durability="sync")


def burr(model: InstantModel, folder: Path, on_turn: OnTurn, *, wal: bool = False) -> None:
    """Four actions a step. Its model is shown only the last result, so its state stays small."""
    from burr.core import ApplicationBuilder, State, action, default, when
    from burr.core.persistence import SQLitePersister

    device = DialDevice(on_turn)

    def plan(state: State[Any]) -> State[Any]:
        reply = model.invoke([("user", f"{REQUEST} The last result: {state['result']}")])
        call = reply.tool_calls[0]["args"] if reply.tool_calls else None
        return state.update(call=call, done=call is None)

    def validate(state: State[Any]) -> State[Any]:
        return state.update(valid=0 <= state["call"]["level"] <= 1e9)

    def execute(state: State[Any]) -> State[Any]:
        return state.update(result=device.turn(**state["call"]))

    def update(state: State[Any]) -> State[Any]:
        return state.update(level=device.read().data["level"])

    def report(state: State[Any]) -> State[Any]:
        return state

    persister = SQLitePersister.from_values(
        str(folder / "burr.sqlite"), connect_kwargs={"check_same_thread": False}
    )
    if wal:
        persister.connection.execute("PRAGMA journal_mode=WAL")
    persister.initialize()
    builder: Any = ApplicationBuilder().with_actions(
        action(["result"], ["call", "done"])(plan),
        action(["call"], ["valid"])(validate),
        action(["call"], ["result"])(execute),
        action([], ["level"])(update),
        action([], [])(report),
    )
    builder.with_transitions(
        ("plan", "report", when(done=True)),
        ("plan", "validate", default),
        *[("validate", "execute"), ("execute", "update"), ("update", "plan")],
    )
    builder.with_state(result=None).with_entrypoint("plan").with_state_persister(persister)
    builder.with_identifiers(app_id="run").build().run(halt_after=["report"])
    persister.cleanup()


def floor(model: InstantModel, folder: Path, on_turn: OnTurn) -> None:
    device = DialDevice(on_turn)
    with closing(sqlite3.connect(folder / "log.sqlite", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (text)"
        )
        for level in range(1, model.steps + 1):
            database.execute("INSERT INTO log VALUES (?)", (json.dumps({"level": level}),))
            database.execute("INSERT INTO log VALUES (?)", (json.dumps(device.turn(level)),))


OURS, AGENT, BURR = "sciborg-graph", "LangChain create_agent", "Burr, default persister"
PLAN, BURR_WITH_WAL = "sciborg-graph, fixed plan", "Burr with WAL"
CONTENDERS: dict[str, Callable[[InstantModel, Path, OnTurn], None]] = {
    OURS: ours,
    PLAN: ours_from_a_plan,
    AGENT: langchain_agent,
    BURR: burr,
    BURR_WITH_WAL: partial(burr, wal=True),
    "Two synced commits": floor,
}
