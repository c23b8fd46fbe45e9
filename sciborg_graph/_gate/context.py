"""All that the gate needs to know about whoever is sending a step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sciborg_graph._declaration.driver import JobRun
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.record import Record

ChildRunner = Callable[["Context", str | None, Any, str | None], Record]
"""Given the child's context, its request or plan, and the specialist whose it is."""


@dataclass(frozen=True)
class Context:
    """A place in a run from which steps are sent: the run itself, a child, or the inside of a step.

    Attributes:
        instruments: those that it may use.
        as_run: makes the `job.run` of a step, from the context inside it.
        lent: the turns at devices which an outer step holds, and lends to the steps inside it.
        beside: set if a protocol runs other steps at the same time, which it has found that no
            interlock bars. It has the state to take for each instrument that they are moving.
    """

    held: HeldRun
    scope: str
    instruments: list[str]
    run_child: ChildRunner
    as_run: Callable[[Context], JobRun]
    lent: Mapping[str, threading.RLock] = field(default_factory=dict)
    beside: Mapping[str, Snapshot] | None = None

    def key(self, name: str) -> StepKey:
        return StepKey(self.scope + name)

    def inside(self, key: StepKey, instruments: Collection[str] | None = None) -> Context:
        visible = self.instruments if instruments is None else list(instruments)
        return Context(self.held, key.inside, visible, self.run_child, self.as_run, self.lent)

    def lending(self, instrument: str) -> Context:
        return replace(self, lent={**self.lent, instrument: threading.RLock()})
