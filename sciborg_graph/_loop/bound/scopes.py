"""Keys the steps of a subgraph or a `@task` under the node around it, whose replay they are part of."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress

from langgraph.errors import GraphBubbleUp

from sciborg_graph._base.errors import InputError, PauseAsked, SciborgError
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._loop.bound.invocations import NodeTask
from sciborg_graph._loop.bound.retrying import Call, Retries, prepare_retry
from sciborg_graph._loop.bound.threads import BoundRun


class Scope:
    """One attempt at a task, with all that runs inside it.

    Attributes:
        calls: what it has asked of the lab, and what its subgraphs and tasks have, in order.
    """

    def __init__(self, run: BoundRun, task: NodeTask, outer: Scope | None) -> None:
        self._run, self._task, self._outer = run, task, outer
        self.calls: list[Call] = []
        self.retries: Retries | None = None
        self._inside: dict[str, str] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, run: BoundRun, task: NodeTask) -> Scope:
        if run not in task.scopes:
            task.scopes[run] = cls(run, task, cls.of(run, task.outer) if task.outer else None)
        scope: Scope = task.scopes[run]
        return scope

    @property
    def is_spent(self) -> bool:
        return any(each.retries and each.retries.is_spent for each in self.outwards())

    def add(self, call: Call) -> None:
        for scope in self.outwards():
            scope.calls.append(call)

    def enter(self, held: HeldRun) -> Retries:
        with self._lock:
            if self.retries is None:
                outer, task = self._outer, self._task
                prefix = outer.admit(held, task) if outer else self._run.enter(task)
                self.retries = Retries.of(held, prefix)
            return self.retries

    def note_acting(self, held: HeldRun) -> None:
        """It is stored, since a resumed node is not shown what its finished subgraphs did."""
        for scope in self.outwards():
            if scope is not self and not (retries := scope.enter(held)).acts_inside:
                retries.acts_inside = True
                retries.save(held)

    def refuse_a_second_model(self, held: HeldRun) -> None:
        """An agent that is begun again asks its model again, so nothing matches its calls up."""
        if outer := self._outer:
            graph = self._task.namespace.rpartition("|")[0]
            outer.only_once(held, self._task, "agent", graph, "an agent's irreversible step")

    def ended(self, error: BaseException | None) -> None:
        is_paused = isinstance(error, GraphBubbleUp | PauseAsked)
        if self.retries is None or is_paused or not isinstance(error, Exception):
            return
        with suppress(SciborgError), self._run.working(self._task) as held:
            prepare_retry(held, self.retries, [*self.calls], error)

    def outwards(self) -> Iterator[Scope]:
        yield self
        yield from self._outer.outwards() if self._outer else ()

    def admit(self, held: HeldRun, inner: NodeTask) -> str:
        """The start of an inner task's keys, which holds none of LangGraph's ids."""
        if inner.keeps_state:
            attempt = f"{self._task.namespace}#{self._task.attempt}"
            self.only_once(held, inner, "state", attempt, "a subgraph with a history of its own")
        prefix = f"{self._call_of(held, inner)}-{inner.place}-{inner.step}#"
        if self._inside.setdefault(prefix, inner.namespace) != inner.namespace:
            raise InputError(
                f"The node {self._task.place} invokes graphs whose steps cannot be told apart. "
                "Give each the node's own config."
            )
        return prefix

    def _call_of(self, held: HeldRun, inner: NodeTask) -> str:
        kind, number = inner.called
        first = self._task.first_call(kind)
        if first is None:
            raise InputError(
                f"The retry of {self._task.place} cannot tell whether {inner.place} has run "
                "already, so nothing was sent. Resume the graph instead."
            )
        return f"{self.enter(held).start}{kind}{number - first + 1}"

    def only_once(self, held: HeldRun, inner: NodeTask, kind: str, by: str, what: str) -> None:
        name = f"{kind}:{self._call_of(held, inner)}"
        if (earlier := held.memory.get("once", name)) is None:
            held.memory.put("once", name, {"by": by})
        elif earlier["by"] != by:
            raise InputError(
                f"The node {self._task.place} has begun again, and {what} cannot be replayed, so "
                "nothing was sent. Look at the run's record, and give the graph a new input."
            )
