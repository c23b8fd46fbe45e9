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
from sciborg_graph._gate.run import Run
from sciborg_graph._gate.session import Session
from sciborg_graph._journal.checkpoints import Checkpoints
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._loop.nodes import Nodes, stock_graph
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.report import finish
from sciborg_graph._loop.runtime import Runtime, task_of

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


class Driving:
    def __init__(self, runtime: Runtime, workflow: Workflow | None) -> None:
        self._runtime, self._workflow = runtime, workflow
        self.nodes = Nodes(runtime)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return self._runtime.store.checkpoints()

    def compile(self, builder: StateGraph[Any, Any, Any, Any]) -> Graph:
        return builder.compile(self.checkpoints).with_config(recursion_limit=_UNBOUNDED)

    @cached_property
    def graph(self) -> Graph:
        return self.compile(stock_graph(self.nodes))

    @cached_property
    def _stock(self) -> Graph:
        return self.compile(stock_graph(self.nodes, whole_state=True))

    @cached_property
    def _main(self) -> Graph:
        return self.compile(self._workflow(self.nodes)) if self._workflow else self._stock

    def drive(self, session: Session, scope: str = "") -> None:
        """Raises PersonNeeded if the run must wait, and whatever else keeps it from ending."""
        graph = self._stock if scope else self._main
        thread = f"run/{session.id}/{scope}"
        config: Any = {"configurable": {"thread_id": thread}}
        inputs = {} if scope else (session.recorded("start", "") or {}).get("inputs") or {}
        start = {
            "run": session.id,
            "status": "running",
            "sciborg": Position(scope=scope).model_dump(),
        }
        fresh = self.checkpoints.get_tuple(config) is None

        is_stock = bool(scope) or self._workflow is None
        invoke: Any = _in_slices if is_stock else partial(Pregel.invoke, durability="sync")
        # An empty context, or a run started inside a node would become that node's subgraph.
        final = contextvars.Context().run(invoke, graph, inputs | start if fresh else None, config)
        for waiting in final.get("__interrupt__", ()):
            if not (isinstance(waiting.value, dict) and "key" in waiting.value):
                raise InputError("A workflow run by an Agent can wait only through its nodes.")
            raise PersonNeeded(waiting.value)
        finish(self._runtime, session, scope, final)
        self.checkpoints.delete_thread(thread)

    def child(self, run: Run, request: str | None, plan: Any, specialist: str | None) -> Record:
        session, runtime = run._session, self._runtime
        if session.recorded("end", run._scope) is None:
            if request is None and plan is None:
                raise InputError("A child run needs a request or a plan.")
            whose = {"specialist": specialist} if specialist else {}
            task, fixed = task_of(request, plan, instruments=run.instruments, **whose)
            runtime.record_task(session, run._scope, task, fixed)
            self.drive(session, run._scope)
        return read_record(runtime.store, session.id, run._scope)

    def close(self) -> None:
        if "checkpoints" in vars(self):
            self.checkpoints.close()
        for name in ("checkpoints", "graph", "_stock", "_main"):
            vars(self).pop(name, None)
