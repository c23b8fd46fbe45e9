"""The last stop as every page announces it, for as long as that is true."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable

from sciborg_graph._base.errors import describe
from sciborg_graph._base.json import Json
from sciborg_graph._journal.entries import Started
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._journal.store import Store


class LastStop:
    """`ended` is when it did, by the monotonic clock. Only what is seen later can outdate it."""

    def __init__(self) -> None:
        self.view: Json | None = None
        self.ended = math.inf
        self._record: Record | None = None
        self._newest: list[str] | None = None
        self._at_rest: dict[str, int] = {}
        self._under_way: list[None] = []

    @property
    def is_under_way(self) -> bool:
        return bool(self._under_way)

    def during(self, stop: Callable[[], Record]) -> Record:
        self._under_way.append(None)
        try:
            self.note(record := stop())
            return record
        except Exception as error:
            self.note(Record(None, "failed", f"NOT STOPPED. {describe(error)}"))
            raise
        finally:
            self._under_way.pop()

    def note(self, record: Record) -> None:
        self._record, self.ended, self._at_rest = record, time.monotonic(), {}
        self.view = {
            "id": record.run_id or secrets.token_hex(4),
            "run_id": record.run_id,
            "at": time.time(),
            "failed": record.status != "done",
            "text": record.answer,
        }

    def outdate(self) -> None:
        """The lab is at work again. That a device was not stopped still has to be seen."""
        record, view, self.ended = self._record, self.view, math.inf
        if record is not None and view is not None:
            unsure = [step for step in record.steps if step.outcome != "done"]
            text = "\n".join(f"{step.instrument}: {step.reason}" for step in unsure)
            self.view = view | {"text": text or view["text"]} if view["failed"] else None

    def follow(self, store: Store, newest: list[Json], going: list[Json], read_at: float) -> None:
        """Take in a stop from the command line, and any run that has begun since the last."""
        before, self._newest = self._newest, [run["run_id"] for run in newest[:1]]
        known = self._record and self._record.run_id
        if before is not None and before != self._newest and self._newest != [known]:
            started = store.ledger.get(self._newest[0], Started) if newest else None
            if started and started.stopped_runs is not None:
                self.note(read_record(store, self._newest[0]))
                return
        if read_at < self.ended:
            return
        started = store.ledger.get(known, Started) if known else None
        told = (started and started.stopped_runs) or []
        real = [run for run in (*going, *newest) if not run["dry_run"]]
        latest = next((run["run_id"] for run in newest if not run["dry_run"]), known)
        is_new = bool(known) and latest != known
        ending = {run["run_id"] for run in real if run["status"] in ("running", "stopping")}
        at_rest = {run["run_id"]: run["entries"] for run in real if run["run_id"] not in ending}
        # A run that the stop had brought to rest, and that has been resumed since, counts too.
        moved = any(self._at_rest.get(r["run_id"], r["entries"]) != r["entries"] for r in real)
        self._at_rest = at_rest
        if is_new or moved or not ending.issubset(told):
            self.outdate()
