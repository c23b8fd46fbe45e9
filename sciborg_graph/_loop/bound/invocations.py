"""Follows LangGraph's invocations and tasks through LangChain's callbacks.

A graph that its owner compiles and invokes tells nobody that it has ended, failed or been
interrupted. This handler is how the run that its nodes began is ended, or listed as waiting.
"""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks.base import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from sciborg_graph._base.errors import InputError
from sciborg_graph._loop.bound.unwinding import interrupt_being_handled

_SECONDS_FOR_A_SIBLING = 2.0
_changed = threading.Condition()  # LangGraph starts tasks on many threads at once


@dataclass(eq=False)
class Invocation:
    """One call of an outermost graph's `invoke` or `stream`.

    Attributes:
        goes_back: it was given an earlier checkpoint to start from.
        first_tasks: the namespaces of the tasks of its `first_step`; likewise `last_tasks`.
        failing: by namespace, each task's latest attempt, if that raised an error.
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
    failing: dict[str, NodeTask] = field(default_factory=dict)
    runs: dict[Any, Any] = field(default_factory=dict)

    @property
    def resumes(self) -> bool:
        from langgraph.types import Command

        return self.given is None or isinstance(self.given, Command)


@dataclass(eq=False)
class NodeTask:
    """One attempt at one LangGraph task.

    Attributes:
        place: its node and `Send` number. A replay gives the same.
        step: its superstep, in its own graph.
        called: which of the outer task's "graph" or "task" calls it is in, by LangGraph's count.
        keeps_state: its graph carries its checkpoints over from one call to the next.
        seen: the `called` of each task inside it.
        counted: for each kind of call, how many its earlier attempts are known to have made.
        steps: by engine, what it has sent. These and its `scopes` are told when it has `ended`.
        own_runs: a graph that it invoked on another thread has bound the lab.
        interrupted: by `called`, the interrupts of the tasks inside it.
        held_back: the interrupt that the task around it had met when it began, as in a `finally`.
    """

    invocation: Invocation
    outer: NodeTask | None
    namespace: str
    place: str
    step: int
    state: Any
    called: tuple[str, int]
    keeps_state: bool
    attempt: int = 0
    seen: set[tuple[str, int]] = field(default_factory=set)
    counted: dict[str, int] = field(default_factory=dict)
    steps: dict[Any, Any] = field(default_factory=dict)
    scopes: dict[Any, Any] = field(default_factory=dict)
    own_runs: bool = False
    had_own_runs: bool = False
    interrupted: dict[tuple[str, int], BaseException] = field(default_factory=dict)
    held_back: BaseException | None = None

    def around(self) -> set[str]:
        return {self.outer.namespace, *self.outer.around()} if self.outer else set()

    def interrupt_before(self, called: tuple[str, int]) -> BaseException | None:
        """The branches of one subgraph do not hold each other back."""
        met = [self.held_back, interrupt_being_handled(self.namespace)]
        met += [steps.interrupt for steps in [*self.steps.values()]]
        met += [error for call, error in self.interrupted.copy().items() if call != called]
        return next(filter(None, met), None)

    def first_call(self, kind: str) -> int | None:
        """LangGraph counts on through a retry. None if calls that it took from a checkpoint, and
        so never showed, leave it open where this attempt began."""
        first = self.counted.get(kind, 0)
        with _changed:
            is_sure = _changed.wait_for(
                lambda: not self.attempt or (kind, first) in self.seen, _SECONDS_FOR_A_SIBLING
            )
        return first if is_sure else None

    def follow(self, failed: NodeTask) -> None:
        self.attempt, self.had_own_runs = failed.attempt + 1, failed.own_runs or failed.had_own_runs
        self.counted = failed.counted | {kind: number + 1 for kind, number in sorted(failed.seen)}


@dataclass(eq=False)
class _Span:
    """`repeats` marks a further try by LangChain's `with_retry`, after one that bound the lab."""

    given: Any
    parent: _Span | None
    task: NodeTask | None
    is_the_task: bool = False
    goes_back: bool = False
    invocation: Invocation | None = None
    has_bound: bool = False
    repeats: bool = False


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
            with _changed:
                span = _Span(inputs, parent, _task(parent, inputs, metadata), is_the_task=True)
                _changed.notify_all()
        else:
            span = _Span(inputs, parent, outer, goes_back=bool(metadata.get("checkpoint_id")))
        is_a_retry = any(str(tag).startswith("retry:attempt:") for tag in about.get("tags") or ())
        span.repeats = is_a_retry and parent is not None and parent.has_bound
        self.spans[run_id] = span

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
    failed = invocation.failing.pop(namespace, None)
    if outer is None:
        if step > invocation.last_step:
            invocation.last_step, invocation.last_tasks, invocation.failing = step, set(), {}
        invocation.last_tasks.add(namespace)
        if step == invocation.first_step:
            invocation.first_tasks.add(namespace)
    *around, own = namespace.split("|")
    path, name = metadata.get("langgraph_path", ()), own.partition(":")[0].replace("/", "-")
    if outer and path and path[-1] is True:  # a @task, whose path holds its caller's
        task = NodeTask(invocation, outer, namespace, name, 0, state, ("task", path[2]), False)
    else:
        called = "graph", int(around[-1]) if around and around[-1].isdecimal() else 0
        keeps_state = outer is not None and not namespace.startswith(f"{outer.namespace}|")
        place = "-".join([name, *map(str, _numbers(path))])
        task = NodeTask(invocation, outer, namespace, place, step, state, called, keeps_state)
    if failed:
        task.follow(failed)
    if outer:
        outer.seen.add(task.called)
        task.held_back = outer.interrupt_before(task.called)
    return task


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
        if task.outer and not task.held_back:
            task.outer.interrupted[task.called] = error
    elif isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
        task.invocation.failing[task.namespace] = task
    for each in (*task.steps.values(), *task.scopes.values()):
        each.ended(error)
    if raised is not None:
        raise raised


@functools.cache
def following() -> ContextVar[Any]:
    """Follow every invocation from here on. Set the variable to None where none need be."""
    variable: ContextVar[Any] = ContextVar("sciborg", default=_Follower(_invocation_ended))  # noqa: B039
    register_configure_hook(variable, inheritable=True)
    logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_of_another_handler)
    return variable


def _is_of_another_handler(record: logging.LogRecord) -> bool:
    """LangChain logs whatever a handler raises. Ours raises on purpose, and the caller gets it."""
    return not (isinstance(record.args, tuple) and record.args[:1] == (_Follower.__name__,))


def _invocation_ended(invocation: Invocation, outputs: Any, error: BaseException | None) -> None:
    if invocation.runs or invocation.thread is not None:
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
    _refuse_a_blind_repeat(span, task.invocation)
    return task


def _refuse_a_blind_repeat(span: _Span | None, invocation: Invocation) -> None:
    """These retries would give each step a new key, or a new run."""
    is_outside = False
    while span:
        span.has_bound, around = True, span.task
        if span.repeats and not (is_outside and invocation.resumes):
            raise InputError(
                "with_retry would send the lab's steps again, so nothing was sent. "
                "Give the node a RetryPolicy instead."
            )
        if around and around.invocation is not invocation:
            around.own_runs = True
            if around.had_own_runs and not invocation.resumes:
                raise InputError(
                    f"The retry of {around.place} would send its graph's steps again, on another "
                    "thread, so nothing was sent. Give that graph the node's own config."
                )
        span = span.parent
        is_outside = is_outside or (span is not None and span.invocation is invocation)
