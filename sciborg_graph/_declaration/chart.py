"""A python-statemachine class, run as a pure function from states and an event to states."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

from statemachine import State, StateChart
from statemachine.exceptions import TransitionNotAllowed
from statemachine.orderedset import OrderedSet
from statemachine.transition import Transition


def walk(states: Iterable[State]) -> Iterator[State]:
    for state in states:
        yield state
        yield from walk(state.states)


def guard_names(transition: Transition) -> list[str]:
    """The names in a transition's conditions, which may be boolean expressions."""
    text = re.sub(r"In\([^)]*\)", "", " ".join(str(spec) for spec in transition.cond))
    return [word for word in re.findall(r"[^\W\d]\w*", text) if word not in ("and", "or", "not")]


class Layout:
    """The static shape of a chart."""

    def __init__(self, chart: type[StateChart[Any]]) -> None:
        self.chart = chart
        self.states = {state.id: state for state in walk(chart.states)}
        self.transitions: dict[str, list[Transition]] = {}
        self._lineage = {
            name: frozenset([name, *(up.id for up in state.ancestors())])
            for name, state in self.states.items()
        }
        self._ancestors = functools.lru_cache(1024)(self._with_ancestors)
        self._merged = functools.lru_cache(1024)(self._merge)
        for state in self.states.values():
            for transition in state.transitions:
                for event in transition.events:
                    self.transitions.setdefault(str(event.id), []).append(transition)

    def with_ancestors(self, leaves: Iterable[str]) -> frozenset[str]:
        return self._ancestors(tuple(leaves))

    def _with_ancestors(self, leaves: tuple[str, ...]) -> frozenset[str]:
        return frozenset().union(*(self._lineage[leaf] for leaf in leaves))

    def merge(self, leaves: Collection[str], reported: Collection[str]) -> tuple[str, ...]:
        """The configuration that has the reported states, and `leaves` in every other region."""
        return self._merged(tuple(leaves), tuple(reported))

    def _merge(self, leaves: tuple[str, ...], reported: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in (*reported, *leaves) if name not in self.states]:
            raise ValueError(f"the chart has no state {unknown[0]!r}")
        wanted, kept = self.with_ancestors(reported), self.with_ancestors(leaves)

        def choose(options: list[State], parallel: bool) -> Iterator[str]:
            if not parallel:
                chosen = [state for state in options if state.id in wanted]
                if len(chosen) > 1:
                    raise ValueError(f"it cannot be both {chosen[0].id} and {chosen[1].id}")
                options = (
                    chosen
                    or [state for state in options if state.id in kept]
                    or [state for state in options if state.initial]
                )[:1]
            for state in options:
                yield from choose(state.states, state.parallel) if state.states else [state.id]

        return tuple(choose(list(self.chart.states), parallel=False))

    def events_without_code(self, guards: Collection[str], also: Collection[str] = ()) -> set[str]:
        """The events for which the chart runs none of the user's code, so that states decide.

        The conditions named in `also` are let pass.
        """
        own = [
            base for base in self.chart.__mro__ if not base.__module__.startswith("statemachine")
        ]
        members = [member for base in own[:-1] for member in vars(base).values()]
        steps = [step for state in self.states.values() for step in state.transitions]
        callbacks = [
            *(s.enter for s in self.states.values()),
            *(s.exit for s in self.states.values()),
        ]
        callbacks += [group for t in steps for group in (t.before, t.on, t.after, t.validators)]
        if (
            any(inspect.isfunction(member) or isinstance(member, property) for member in members)
            or any(not spec.is_convention for group in callbacks for spec in group)
            or not all(list(step.events) for step in steps)
        ):
            return set()
        in_states = {f"is_{name}" for name in self.states} - set(guards) | set(also)
        return {
            event
            for event, transitions in self.transitions.items()
            if all(isinstance(spec.func, str) for step in transitions for spec in step.cond)
            and all(in_states.issuperset(guard_names(step)) for step in transitions)
        }

    def instead_of(self, wanted: str, active: Collection[str]) -> str:
        """What holds instead of the state `wanted`, in words: "the lid is closed"."""
        state = self.states[wanted]
        while state.parent is not None and state.parent.id not in active:
            state = state.parent
        siblings = state.parent.states if state.parent else list(self.chart.states)
        actual = next(sibling for sibling in siblings if sibling.id in active)
        subject = f"the {str(state.parent.name).lower()}" if state.parent else "it"
        return f"{subject} is {str(actual.name).lower()}"


class Runner:
    """One reusable machine. It is not thread-safe: the caller holds a lock."""

    def __init__(
        self, layout: Layout, guards: Iterable[str], evaluate: Callable[[str], bool], **shared: Any
    ) -> None:
        def condition(name: str) -> Callable[[], bool]:
            return lambda: evaluate(name)

        self._layout = layout
        self.model = SimpleNamespace(state=None, **shared, **{n: condition(n) for n in guards})
        self._machine = layout.chart(self.model)
        self.initial = self._leaves()

    def send(self, active: Collection[str], event: str) -> tuple[str, ...] | None:
        """The leaves after `event`, or None if no transition takes it."""
        # Restoring through the model runs no enter callbacks.
        values = [state.value for name, state in self._layout.states.items() if name in active]
        self.model.state = OrderedSet(values) if len(values) > 1 else values[0]
        if self._machine.is_terminated:
            self._machine = self._layout.chart(self.model)
        try:
            self._machine.send(event)
        except TransitionNotAllowed:
            return None
        return self._leaves()

    def _leaves(self) -> tuple[str, ...]:
        active = {state.id for state in self._machine.configuration}
        states = self._layout.states
        return tuple(name for name in states if name in active and not states[name].states)
