"""Drives a graph for an Agent: from the start or from its checkpoint, until it ends or must wait."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from langgraph.errors import GraphDrained
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import RunControl

from sciborg_graph._base.errors import InputError, PersonNeeded
from sciborg_graph._gate.context import Context
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.checkpoints import Checkpoints
from sciborg_graph._journal.entries import Ended, Started, Task
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._loop.engine import Engine, is_recorded, record_task, task_of
from sciborg_graph._loop.nodes import Nodes, stock_graph, unwatched_graph
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.rounds import count_rounds_afresh
from sciborg_graph._loop.way_out import Ending, finish

Graph = CompiledStateGraph[Any, Any, Any, Any]
Workflow = Callable[[Nodes], StateGraph[Any, Any, Any, Any]]
# Budgets and the length of a plan bound a run, so LangGraph's own limit must not.
_UNBOUNDED = 10**9
_SLICE_SECONDS = 0.25


class _Slice(RunControl):
    """Has LangGraph leave the graph, and so write a checkpoint, once a little time has passed."""

    def __init__(self) -> None:
        super().__init__()
        self._ends = time.monotonic() + _SLICE_SECONDS

    @property
    def drain_requested(self) -> bool:
        return time.monotonic() > self._ends


def _in_slices(graph: Graph, given: Any, config: Any) -> Any:
    """Our own nodes replay from the ledger, so fast steps need not each wait for a checkpoint."""
    while True:
        try:
            # Asking for no stream spares LangGraph from building the state after every node.
            for _ in graph.stream(
                given, config, stream_mode=[], durability="exit", control=_Slice()
            ):
                pass
            state = graph.get_state(config)
            return state.values | {"__interrupt__": state.interrupts}
        except GraphDrained:
            given = None


class GraphRunner:
    """Compiles an agent's graphs with its checkpoints, and runs one for a run that is held."""

    def __init__(self, engine: Engine, workflow: Workflow | None) -> None:
        self._engine, self._workflow = engine, workflow
        self.nodes = Nodes(engine)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return self._engine.store.checkpoints()

    def compile(self, builder: StateGraph[Any, Any, Any, Any]) -> Graph:
        return builder.compile(self.checkpoints).with_config(recursion_limit=_UNBOUNDED)

    @cached_property
    def graph(self) -> Graph:
        return self.compile(stock_graph(self.nodes))

    @cached_property
    def _stock(self) -> Graph:
        return self.compile(unwatched_graph(self.nodes, _SLICE_SECONDS))

    @cached_property
    def _main(self) -> Graph:
        return self.compile(self._workflow(self.nodes)) if self._workflow else self._stock

    def drive(self, held: HeldRun, scope: str = "") -> None:
        """Raises PersonNeeded if the run must wait, and whatever else keeps it from ending."""
        started = held.ledger.get(Started) or Started()
        is_stock = bool(scope) or self._workflow is None or started.driven_by in ("loop", "graph")
        graph = self._stock if is_stock else self._main
        if is_stock and not scope:
            self._engine.unwatched.add(held.id)
        thread = f"run/{held.id}/{scope}"
        config: Any = {"configurable": {"thread_id": thread}}
        inputs = {} if scope else started.inputs or {}
        start = {
            "run": held.id,
            "status": "running",
            "sciborg": Position(scope=scope).model_dump(),
        }
        fresh = self.checkpoints.get_tuple(config) is None
        if fresh and not is_stock:
            count_rounds_afresh(held)
        invoke: Any = _in_slices if is_stock else partial(Pregel.invoke, durability="sync")
        # An empty context, or a run started inside a node would become that node's subgraph.
        final = contextvars.Context().run(invoke, graph, inputs | start if fresh else None, config)
        for waiting in final.get("__interrupt__", ()):
            if not (isinstance(waiting.value, dict) and "key" in waiting.value):
                raise InputError("A workflow run by an Agent can wait only through its nodes.")
            raise PersonNeeded(waiting.value)
        finish(held, scope, final, Ending())
        self.checkpoints.delete_thread(thread)

    def child(
        self, context: Context, request: str | None, plan: Any, specialist: str | None
    ) -> Record:
        held, scope = context.held, context.scope
        if request is None and plan is None:
            raise InputError("A child run needs a request or a plan.")
        task, fixed = task_of(request, plan, instruments=context.instruments, specialist=specialist)
        if held.ledger.get(Task, scope) is None:
            if held.why_no_steps:
                raise InputError(f"The run {held.id} takes no new step: {held.why_no_steps}.")
            record_task(held, scope, task, fixed)
        elif not is_recorded(held.ledger, scope, task, fixed):
            raise InputError(
                f"The key {scope[:-1]!r} of the run {held.id} belongs to another request or plan, "
                "so this one was not run. Give each child a key of its own."
            )
        if held.ledger.get(Ended, scope) is None:
            self.drive(held, scope)
        return read_record(held.store, held.id, scope)

    def close(self) -> None:
        if "checkpoints" in vars(self):
            self.checkpoints.close()
        for name in ("checkpoints", "graph", "_stock", "_main"):
            vars(self).pop(name, None)
