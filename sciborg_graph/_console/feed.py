"""All that open pages show live, gathered once however many they are. Asking for it never waits.

A browser opens only six connections to a server, for all of its tabs together. So a page holds
none open, and asks again and again for the parts that have changed.
"""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sciborg_graph._base.errors import describe
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._console.instruments import Instruments
from sciborg_graph._console.stops import LastStop
from sciborg_graph._gate.activity import activity_of
from sciborg_graph._gate.overview import as_listed, list_runs
from sciborg_graph._gate.run_memory import RunMemory
from sciborg_graph._queue.listing import queue_view
from sciborg_graph._queue.queue import Queue

LATE_SECONDS = 2.0
_SECONDS_BETWEEN_LOOKS = 0.25
_LONGEST_REST = 60.0
_NEWEST = 50
_GOING_ON = ("running", "stopping")


class _Source:
    """Something slow to look at, which may hang. One look at a time is under way."""

    def __init__(self, look: Callable[[], object]) -> None:
        self._look = look
        self._task: Background[None] | None = None
        self._began = self._due = 0.0
        self._hangs = 0
        self.problem: str | None = None

    def poke(self) -> bool:
        """Whether a look has just begun."""
        if self._is_under_way or time.monotonic() < self._due:
            return False
        self._began, self._task = time.monotonic(), Background(self._once)
        return True

    @property
    def is_late(self) -> bool:
        return self._is_under_way and time.monotonic() - self._began > LATE_SECONDS

    @property
    def _is_under_way(self) -> bool:
        return self._task is not None and not self._task.wait(0)

    def _once(self) -> None:
        try:
            answered, self.problem = self._look() is not False, None
        except Exception as error:
            answered, self.problem = False, describe(error)
        # Each call that hangs keeps its thread, so a device that does that is asked ever less often.
        took = time.monotonic() - self._began
        self._hangs = self._hangs + 1 if took > LATE_SECONDS and not answered else 0
        rest = min(_SECONDS_BETWEEN_LOOKS * 2 ** min(self._hangs, 10), _LONGEST_REST)
        self._due = time.monotonic() + rest


class Feed:
    """Named parts, each with the version at which it last changed."""

    def __init__(self, instruments: Instruments, queue: Queue, last_stop: LastStop) -> None:
        self._instruments, self._queue, self._last_stop = instruments, queue, last_stop
        self._store, self._lock = queue.store, threading.Lock()
        self._parts: dict[str, tuple[int, Any]] = {}
        self._epoch, self._version = secrets.token_hex(4), 0
        self._devices = {n: _Source(partial(instruments.read, n)) for n in instruments.names}
        self._runs, self._jobs = _Source(self._look_at_runs), _Source(self._look_at_the_queue)

    def poke(self) -> bool:
        """Begin whatever looks are due, and say whether there were any."""
        with self._lock:
            return (
                sum(each.poke() for each in (*self._devices.values(), self._runs, self._jobs)) > 0
            )

    def since(self, mark: str = "") -> Json:
        """The parts that have changed since the answer that gave `mark`, and the next mark."""
        for name, source in self._devices.items():
            view = self._instruments.view(name, source.is_late, source.problem)
            self._put(f"instrument {name}", view)
        if self._instruments.active_since(self._last_stop.ended):
            self._last_stop.outdate()
        self._put("stopping", self._last_stop.is_under_way)
        self._put("stop", self._last_stop.view)
        late = "The list of runs does not answer, so it is out of date." * self._runs.is_late
        self._put("problem", self._runs.problem or self._jobs.problem or late or None)
        epoch, _, number = mark.partition(".")
        known = int(number) if epoch == self._epoch and number.isdecimal() else 0
        with self._lock:
            parts = {name: value for name, (at, value) in self._parts.items() if at > known}
            return {"mark": f"{self._epoch}.{self._version}", "now": time.time(), "parts": parts}

    def set_aside(self, run: str) -> None:
        """Until it next changes, the run is not among those that need a person."""
        length = self._store.ledger.run(run).length
        self._store.ledger.remember({f"set aside:{run}": {"at": length}})

    def _put(self, name: str, value: Any) -> None:
        with self._lock:
            if name not in self._parts or self._parts[name][1] != value:
                self._version += 1
                self._parts[name] = self._version, value

    def _look_at_runs(self) -> None:
        store, ledger, began = self._store, self._store.ledger, time.monotonic()
        newest = list_runs(store, _NEWEST)
        unsettled = [as_listed(store, row) for row in ledger.unsettled()]
        going = [run for run in unsettled if run["status"] in _GOING_ON]
        needy = [
            run
            for run in unsettled
            if run["status"] in ("waiting", "paused", "crashed")
            and ledger.recall(f"set aside:{run['run_id']}") != {"at": run["entries"]}
        ]
        self._last_stop.follow(store, newest, going, began)
        recent = (run["run_id"] for run in (*going, *needy[:5], *newest[:5]) if not run["dry_run"])
        used = (name for run in recent for name in RunMemory(ledger, run).instruments())
        self._put("used", list(dict.fromkeys(used)))
        self._put("runs", newest)
        self._put("going", going)
        self._put("attention", needy)
        self._put("activity", {r["run_id"]: activity_of(store.home, r["run_id"]) for r in going})

    def _look_at_the_queue(self) -> None:
        self._put("queue", queue_view(self._queue, self._queue.read()))
