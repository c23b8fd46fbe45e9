"""Drives a graph for an Agent: from the start or from its checkpoint, until it ends or must wait."""

from __future__ import annotations

import asyncio
import contextvars
import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from langgraph.errors import GraphDrained
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import RunControl
from langgraph.types import Command

from sciborg_graph._base.errors import InputError, PersonNeeded, StepFailed, brief
from sciborg_graph._base.threads import Background
from sciborg_graph._gate.context import Context
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.checkpoints import Checkpoints
from sciborg_graph._journal.entries import Ended, Started, Task
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._loop.bound.asking import own_answers, question_for
from sciborg_graph._loop.bound.invocations import following
from sciborg_graph._loop.bound.threads import DRIVEN
from sciborg_graph._loop.engine import Engine, is_recorded, record_task, task_of
from sciborg_graph._loop.nodes import Nodes, stock_graph, unwatched_graph
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.rounds import count_rounds_afresh
from sciborg_graph._loop.way_out import Ending, finish, stated_in

Graph = CompiledStateGraph[Any, Any, Any, Any]
Builder = StateGraph[Any, Any, Any, Any]
Workflow = Callable[[Nodes], Builder] | Builder | Graph
# Budgets and the length of a plan bound a run, so LangGraph's own limit must not.
_UNBOUNDED = 10**9
_SLICE_SECONDS = 0.25
_OFF_DEVICE = ("information", "compute")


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


def _drive_a_workflow(held: HeldRun, graph: Graph, given: Any, config: Any) -> None:
    """A failure that would only be replayed ends the run. Any other leaves it to be resumed."""
    if given is not None:
        count_rounds_afresh(held)
    waiting = () if given is not None else graph.get_state(config).interrupts
    while True:
        answers = own_answers(held, waiting)
        try:
            final = _invoke(graph, Command(resume=answers) if answers else given, config)
        except StepFailed as failure:
            receipt = failure.receipt
            if receipt and receipt.outcome == "failed" and receipt.consequence in _OFF_DEVICE:
                raise
            stated = stated_in(graph.get_state(config).values) | {"summary": None}
            ending = Ending() if receipt else Ending("failed", str(failure))
            finish(held, "", stated, ending)
            return
        if not (waiting := final.interrupts):
            values = final.value
            finish(
                held, "", stated_in(values if isinstance(values, dict) else vars(values)), Ending()
            )
            return
        if own_answers(held, waiting).keys() <= answers.keys():
            raise PersonNeeded(question_for(held, waiting))
        given = None


def _invoke(graph: Graph, given: Any, config: Any) -> Any:
    options: Any = {"durability": "sync", "version": "v2"}
    if _has_async_nodes(graph):
        # On a loop of its own, since this thread may be running one, and drivers have theirs.
        work = Background(lambda: asyncio.run(graph.ainvoke(given, config, **options)))
        return work.within(math.inf)
    return graph.invoke(given, config, **options)


def _has_async_nodes(graph: Any) -> bool:
    graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
    nodes = [node.bound for each in graphs for node in each.nodes.values()]
    return any(getattr(node, "func", node) is None for node in nodes)


class GraphRunner:
    """Compiles an agent's graphs with its checkpoints, and runs one for a run that is held."""

    def __init__(self, engine: Engine, workflow: Workflow | None) -> None:
        self._engine, self._workflow = engine, workflow
        self.nodes = Nodes(engine)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        """For the stock loop, which replays from the ledger and so needs only its latest."""
        return self._engine.store.checkpoints()

    @cached_property
    def history(self) -> Checkpoints:
        """For anyone else's graph, whose history and channels may need every one."""
        checkpoints = self._engine.store.checkpoints()
        checkpoints.keeps_history = True
        return checkpoints

    def compile(self, builder: Builder, **options: Any) -> Graph:
        if "checkpointer" not in options:
            options["checkpointer"] = self.history
        return builder.compile(**options).with_config(recursion_limit=_UNBOUNDED)

    @cached_property
    def graph(self) -> Graph:
        return self.compile(stock_graph(self.nodes), checkpointer=self.checkpoints)

    @cached_property
    def _stock(self) -> Graph:
        builder = unwatched_graph(self.nodes, _SLICE_SECONDS)
        return self.compile(builder, checkpointer=self.checkpoints)

    @cached_property
    def _main(self) -> Graph:
        if self._workflow is None:
            return self._stock
        built: Any = self._workflow
        built = built if isinstance(built, StateGraph | Pregel) else built(self.nodes)
        built = getattr(built, "builder", built)
        if not isinstance(built, StateGraph):
            raise InputError(f"A workflow must give a StateGraph, and not {brief(built)}.")
        return self.compile(built)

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
        checkpoints = self.checkpoints if is_stock else self.history
        given = inputs | start if checkpoints.get_tuple(config) is None else None
        # An empty context, or a run started inside a node would become that node's subgraph.
        context = contextvars.Context()
        if is_stock:
            context.run(following().set, None)
            final = context.run(_in_slices, graph, given, config)
            for waiting in final["__interrupt__"]:
                raise PersonNeeded(waiting.value)
            finish(held, scope, final, Ending())
        else:
            config["configurable"][DRIVEN] = self._engine, held
            context.run(_drive_a_workflow, held, graph, given, config)
        checkpoints.delete_thread(thread)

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
        for name in ("checkpoints", "history"):
            if name in vars(self):
                vars(self).pop(name).close()
        for name in ("graph", "_stock", "_main"):
            vars(self).pop(name, None)
