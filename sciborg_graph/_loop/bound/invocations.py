"""Follows LangGraph's invocations and tasks through LangChain's callbacks.

A graph that its owner compiles and invokes tells nobody that it has ended, failed or been
interrupted. This handler is how the run that its nodes began is ended, or listed as waiting.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks.base import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from sciborg_graph._base.errors import InputError


@dataclass(eq=False)
class Invocation:
    """One call of an outermost graph's `invoke` or `stream`.

    Attributes:
        goes_back: it was given an earlier checkpoint to start from.
        first_tasks: the namespaces of the tasks of its `first_step`; likewise `last_tasks`.
        failing: the tasks whose latest attempt raised an error.
        runs: by engine, the run that its nodes have bound.
    """

    given: Any
    thread: str | None
    goes_back: bool
    first_step: int
    last_step: int
    first_tasks: set[str] = field(default_factory=set)
    last_tasks: set[str] = field(default_factory=set)
    interrupts: list[Any] = field(default_factory=list)
    failing: set[str] = field(default_factory=set)
    runs: dict[Any, Any] = field(default_factory=dict)

    @property
    def resumes(self) -> bool:
        from langgraph.types import Command

        return self.given is None or isinstance(self.given, Command)


@dataclass(eq=False)
class NodeTask:
    """One attempt at one LangGraph task.

    Attributes:
        place: its node and `Send` number, after those of the graphs around it. A replay gives the same.
        position: its superstep, after those of the graphs around it.
        steps: by engine, what it has sent. Each is told when the attempt has `ended`.
    """

    invocation: Invocation
    outer: NodeTask | None
    namespace: str
    place: str
    position: list[int]
    state: Any
    steps: dict[Any, Any] = field(default_factory=dict)


@dataclass(eq=False)
class _Span:
    given: Any
    task: NodeTask | None
    is_the_task: bool = False
    goes_back: bool = False
    invocation: Invocation | None = None


Ending = Callable[[Invocation, Any, BaseException | None], None]


class _Follower(BaseCallbackHandler):
    raise_error = True
    ignore_llm = ignore_chat_model = ignore_retry = ignore_custom_event = True

    def __init__(self, on_end: Ending) -> None:
        self.spans: dict[UUID | None, _Span] = {}
        self._on_end = on_end

    def on_chain_start(self, *given: Any, **about: Any) -> None:
        inputs, run_id = given[1], about["run_id"]
        parent, metadata = self.spans.get(about.get("parent_run_id")), about.get("metadata") or {}
        outer, namespace = parent.task if parent else None, metadata.get("langgraph_checkpoint_ns")
        if parent and namespace and not (outer and outer.namespace == namespace):
            self.spans[run_id] = _Span(inputs, _task(parent, inputs, metadata), is_the_task=True)
        else:
            self.spans[run_id] = _Span(inputs, outer, goes_back=bool(metadata.get("checkpoint_id")))

    def on_chain_end(self, *given: Any, **about: Any) -> None:
        self._end(about["run_id"], given[0], None)

    def on_chain_error(self, *given: Any, **about: Any) -> None:
        self._end(about["run_id"], None, given[0])

    # A tool may hold a node's steps, or a whole graph.
    on_tool_start = on_retriever_start = on_chain_start
    on_tool_end = on_retriever_end = on_chain_end
    on_tool_error = on_retriever_error = on_chain_error

    def _end(self, run_id: UUID, outputs: Any, error: BaseException | None) -> None:
        span = self.spans.pop(run_id, None)
        if span and span.invocation:
            self._on_end(span.invocation, outputs, error)
        elif span and span.task and span.is_the_task:
            _task_ended(span.task, error)


def _task(parent: _Span, state: Any, metadata: dict[str, Any]) -> NodeTask:
    namespace, step = metadata["langgraph_checkpoint_ns"], metadata.get("langgraph_step", 0)
    thread = None if metadata.get("thread_id") is None else str(metadata["thread_id"])
    outer = parent.task if parent.task and parent.task.invocation.thread == thread else None
    if outer is None and parent.invocation is None:
        parent.invocation = Invocation(parent.given, thread, parent.goes_back, step, step)
    invocation: Any = outer.invocation if outer else parent.invocation
    invocation.failing.discard(namespace)
    if outer is None:
        if step > invocation.last_step:
            invocation.last_step, invocation.last_tasks, invocation.failing = step, set(), set()
        invocation.last_tasks.add(namespace)
        if step == invocation.first_step:
            invocation.first_tasks.add(namespace)
    inside = namespace.removeprefix(outer.namespace if outer else "").strip("|")
    names = [level.partition(":")[0].replace("/", "-") for level in inside.split("|")]
    sent = map(str, _numbers(metadata.get("langgraph_path", ())))
    place = "-".join([*([outer.place] if outer else []), *names, *sent])
    position = [*(outer.position if outer else []), step]
    return NodeTask(invocation, outer, namespace, place, position, state)


def _numbers(path: Any) -> Iterator[int]:
    for part in path:
        if type(part) is int:
            yield part
        elif isinstance(part, tuple | list):
            yield from _numbers(part)


def _task_ended(task: NodeTask, error: BaseException | None) -> None:
    from langgraph.errors import GraphBubbleUp, GraphInterrupt

    # A node that swallowed its interrupt, or never awaited a step, does not get to end well.
    overlooked = (steps.overlooked() for steps in task.steps.values() if error is None)
    raised = next(filter(None, overlooked), None)
    error = error or raised
    if isinstance(error, GraphInterrupt):
        task.invocation.interrupts += error.args[0] if error.args else ()
    elif isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
        task.invocation.failing.add(task.namespace)
    for steps in task.steps.values():
        steps.ended(error)
    if raised is not None:
        raise raised


@functools.cache
def following() -> ContextVar[Any]:
    """Follow every invocation from here on. Set the variable to None where none need be."""
    variable: ContextVar[Any] = ContextVar("sciborg", default=_Follower(_invocation_ended))  # noqa: B039
    register_configure_hook(variable, inheritable=True)
    return variable


def _invocation_ended(invocation: Invocation, outputs: Any, error: BaseException | None) -> None:
    if invocation.runs or (invocation.thread is not None and invocation.resumes):
        from sciborg_graph._loop.bound.threads import conclude

        conclude(invocation, outputs, error)


def task_of(config: Any) -> NodeTask:
    """The task that was given this config."""
    follower, manager = following().get(), config.get("callbacks")
    span = follower and follower.spans.get(getattr(manager, "parent_run_id", None))
    if not (span and span.task):
        raise InputError(
            "Bind the lab inside a node, with that node's own config, and make the Agent before "
            "the graph is invoked. Outside a graph, use agent.open()."
        )
    task: NodeTask = span.task
    return task
