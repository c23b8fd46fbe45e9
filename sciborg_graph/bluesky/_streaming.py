"""Follows the ledger of each run that an agent drives, and hands its documents to a callback."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sciborg_graph._agent import Agent, engine_of
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._journal.ledger import Ledger
from sciborg_graph.bluesky._composing import Composer

Callback = Callable[[str, Json], object]
_POLL_SECONDS = 0.1


class _Follower:
    """How many documents it has sent is kept beside the run, for whoever resumes that."""

    def __init__(self, ledger: Ledger, run: str, name: str) -> None:
        self._ledger, self._key = ledger, f"bluesky:{name}:{run}:{ledger.run(run).started}"
        self.composer = Composer(ledger, run)
        self._composed = 0

    def send(self, callback: Callback) -> None:
        sent = None
        for name, document in self.composer.fresh():
            if sent is None:
                sent = (self._ledger.recall(self._key) or {}).get("sent", 0)
            self._composed += 1
            if self._composed <= sent:
                continue
            # Noted first, so that a kill can lose this one, but never repeat it.
            self._ledger.remember({self._key: {"sent": self._composed}})
            try:
                callback(name, document)
            except Exception:
                self._ledger.remember({self._key: {"sent": self._composed - 1}})
                raise


@contextmanager
def streaming(agent: Agent, callback: Callback, name: str) -> Iterator[None]:
    engine, leaving = engine_of(agent), threading.Event()
    runs: dict[str, None] = {}
    followers: dict[str, _Follower] = {}

    def notice(event: Json) -> None:
        runs[event["run_id"]] = None

    def release(run: str) -> None:
        """A run may end without an event, as one does that is refused or declined."""
        runs[run] = None
        plain_release(run)

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = leaving.wait(_POLL_SECONDS)
            for run in list(runs):
                if run not in followers:
                    followers[run] = _Follower(engine.ledger, run, name)
                if not followers[run].composer.has_ended:
                    followers[run].send(callback)

    engine.listeners.append(notice)
    plain_release, vars(engine)["release"] = engine.release, release
    task = Background(follow)
    try:
        yield
    finally:
        engine.listeners.remove(notice)
        vars(engine)["release"] = plain_release
        leaving.set()
        task.wait(math.inf)
    task.result()
