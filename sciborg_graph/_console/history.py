"""A run's steps and table, for pages that ask for a little of them again and again."""

from __future__ import annotations

import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sciborg_graph._base.json import Json
from sciborg_graph._journal.entries import Discarded, Intent, Row, Verdict, Voided
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.ledger import Entry, RunRow
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._journal.results import protocols_of, table_of
from sciborg_graph._journal.store import Store
from sciborg_graph._protocol.table import Table

# Anything else is served as bytes, which no browser runs.
MEDIA = {".png": "image/png", ".jpg": "image/jpeg", ".pdf": "application/pdf", ".html": "text/html"}
_RUNS_KEPT, _STEPS_KEPT = 50, 200_000
_FIGURES_SHOWN = 12
_LONGEST_TEXT = 300
_Followed = Intent | Voided | Receipt | Row | Discarded | Verdict


class Line(NamedTuple):
    """A step in a list. `said` is its result, or why it has none."""

    receipt: str | None
    outcome: str
    call_text: str
    said: str
    added: bool
    started: str | None

    @classmethod
    def of(cls, step: Receipt) -> Line:
        call, said = step.call_text(), step.reason or step.result_text()
        return cls(
            step.receipt,
            step.outcome,
            call[:_LONGEST_TEXT],
            said[:_LONGEST_TEXT],
            step.added,
            step.started or step.ended,
        )


def figures_of(step: Receipt) -> dict[str, Json]:
    return {
        path: {"name": Path(path).name, "receipt": step.receipt, "number": number}
        for number, path in enumerate(step.artifacts if len(step.artifacts) < 1000 else ())
        if Path(path).suffix.lower() in MEDIA
    }


class History:
    """One run. Each entry is read once, so a long run costs a page only what is new."""

    def __init__(self, store: Store, run: str) -> None:
        self._store, self.run, self._lock = store, run, threading.Lock()
        self._read, self._begun = 0, dict[str, Entry[_Followed]]()
        self._figures: dict[str, Json] = {}
        self._table, self._table_is_old, self._table_due = Table(), False, 0.0
        self._record: tuple[int, str, Record] | None = None
        self.lines: list[Line] = []
        self.keys: set[str] = set()
        self.verdict: Entry[_Followed] | None = None

    def catch_up(self) -> None:
        kinds: list[type[_Followed]] = [Intent, Voided, Receipt, Row, Discarded, Verdict]
        with self._lock:
            for entry in self._store.ledger.entries(self.run, *kinds, after=self._read):
                self._take_in(entry)
                self._read = entry.seq

    @property
    def figures(self) -> list[Json]:
        return list(self._figures.values())[-_FIGURES_SHOWN:]

    def steps(self, status: str) -> list[Line]:
        """One that has no receipt is in doubt only once its run has gone."""
        with self._lock:
            lines, begun = list(self.lines), [entry.body for entry in self._begun.values()]
        is_alive = status in ("running", "stopping")
        for intent in begun:
            known = {name: value for name, value in vars(intent).items() if value is not None}
            line = Line.of(Receipt.from_json(known | {"outcome": "in_doubt"}))
            lines.append(line._replace(outcome="running") if is_alive else line)
        return lines

    def table(self, status: str) -> Table:
        """While a large one grows, it is put together less often."""
        with self._lock:
            is_due = status != "running" or time.monotonic() > self._table_due
            if self._table_is_old and is_due:
                began, ledger = time.monotonic(), self._store.ledger
                self._table = table_of(ledger, self.run, list(protocols_of(ledger, self.run)))
                self._table_is_old, ended = False, time.monotonic()
                self._table_due = ended + 10 * (ended - began)
            return self._table

    def record(self, row: RunRow, status: str) -> Record:
        """Without its steps. A run that is going on has no answer yet, so that is not looked for."""
        if status in ("running", "stopping"):
            return Record(row.id, status, "", resumable=True)
        with self._lock:
            if self._record is None or self._record[:2] != (row.length, status):
                record = replace(read_record(self._store, row.id), steps=[])
                self._record = row.length, record.status, record
            return self._record[2]

    def _take_in(self, entry: Entry[_Followed]) -> None:
        if entry.kind == "intent":
            self._begun[key := StepKey.of_attempt(entry.key)] = entry
            self.keys.add(key)
        elif entry.kind == "verdict":
            self.verdict = entry
        elif entry.kind in ("row", "discarded"):
            self._table_is_old = True
        elif isinstance(step := entry.body, Receipt):
            self._begun.pop(entry.key, None)
            self.keys.add(entry.key)
            self.lines.append(Line.of(step))
            self._figures |= figures_of(step)
        else:
            self._begun.pop(StepKey.of_attempt(entry.key), None)


class Histories:
    """Those of the runs that were looked at last."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._kept: dict[str, History] = {}

    def of(self, run: str) -> History:
        with self._lock:
            history, kept = self._kept.pop(run, None) or History(self._store, run), self._kept
            while len(kept) >= _RUNS_KEPT or sum(len(h.lines) for h in kept.values()) > _STEPS_KEPT:
                del kept[next(iter(kept))]
            kept[run] = history
        history.catch_up()
        return history
