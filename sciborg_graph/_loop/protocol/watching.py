"""Reads fields for a protocol, and keeps an eye on `only_while` conditions while a step runs."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sciborg_graph._base.errors import Unreadable
from sciborg_graph._base.threads import Background
from sciborg_graph._declaration.fields import field_marks
from sciborg_graph._declaration.snapshot import Unread
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.requests import Watch
from sciborg_graph._protocol.values.kinds import Value, measured

_SECONDS_BETWEEN_LOOKS = 0.05


def field_now(held: HeldRun, name: str, field: str) -> tuple[Any, dict[str, str]]:
    """The value, and the unit at each dotted path in it. Raises Unreadable."""
    machine, state = held.lab.machines[name], held.observe([name])[name]
    if isinstance(state, Unread):
        raise Unreadable(f"{name}.{field} is not known, since {state.fault}.")
    if field not in state.data:
        return sorted(machine.layout.with_ancestors(state.states)), {}
    marks = field_marks(machine.instrument.Data).items()
    units = {path: m.unit.given(state.data) for path, m in marks if path.partition(".")[0] == field}
    return state.data[field], {path: unit for path, unit in units.items() if unit}


def first_lapse(held: HeldRun, watches: Sequence[Watch]) -> Watch | None:
    """A condition that cannot be worked out now is left to the check before the next step."""

    def read(name: str, field: str) -> Value:
        return measured(*field_now(held, name, field), field, "")

    for watch in watches:
        with suppress(Unreadable, Mistake):
            if not watch.holds(read):
                return watch
    return None


@contextmanager
def watching(
    held: HeldRun, watches: Sequence[Watch], on_lapse: Callable[[Watch], None]
) -> Iterator[None]:
    if not watches:
        yield
        return
    over = threading.Event()

    def keep_watch() -> None:
        while not over.wait(_SECONDS_BETWEEN_LOOKS):
            if (watch := first_lapse(held, watches)) is not None:
                on_lapse(watch)
                return

    task = Background(keep_watch)
    try:
        yield
    finally:
        over.set()
        task.wait(math.inf, held.stop_requested)
    if task.error is not None:
        raise task.error
