"""The run's own state machine. Its status is a fold of the chart over the ledger's entries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from statemachine import State, StateMachine

from sciborg_graph._journal.entries import Answer, Body, Ended, Intent, Paused, Resumed, Stopping


class RunChart(StateMachine):
    """A run that is killed stays where it was, and is resumed from there."""

    running = State(initial=True)
    waiting = State()
    paused = State()
    stopping = State()
    ended = State(final=True)

    act = running.to.itself()
    wait = waiting.from_(running, waiting, paused)
    answer = running.from_(waiting, running)
    stop = stopping.from_(running, waiting, paused, stopping)
    pause = paused.from_(running, waiting, paused, stopping)
    resume = running.from_(running, waiting, paused, stopping)
    end = ended.from_(running, stopping)


EVENTS: dict[type[Body], str] = {
    Intent: "act",
    Answer: "answer",
    Stopping: "stop",
    Paused: "pause",
    Resumed: "resume",
    Ended: "end",
}
_TRANSITIONS = [
    (state.id, str(event), transition.target.id)
    for state in RunChart.states
    for transition in state.transitions
    for event in transition.events
    if transition.target is not None
]
_ALLOWED = {(source, event) for source, event, _ in _TRANSITIONS}
_TARGETS = {event: target for _, event, target in _TRANSITIONS}


@dataclass(frozen=True)
class Life:
    """Where a run is in its chart. `outcome` is the entry that paused or ended it."""

    phase: str = "running"
    outcome: Paused | Ended | None = None

    @property
    def status(self) -> str:
        return self.outcome.status if self.outcome else self.phase

    def allows(self, body: Body) -> bool:
        return (self.phase, _event(body)) in _ALLOWED

    def after(self, body: Body) -> Life:
        """Format 1 did not hold its entries to the chart, so reading them asks no `allows`."""
        if self.phase == "ended":
            return self
        return Life(_TARGETS[_event(body)], body if isinstance(body, Paused | Ended) else None)


def fold(bodies: Iterable[Body]) -> Life:
    return reduce(Life.after, bodies, Life())


def _event(body: Body) -> str:
    is_a_wait = isinstance(body, Paused) and body.status == "waiting"
    return "wait" if is_a_wait else EVENTS[type(body)]
