"""The append-only history, one hash chain per run. It is the only thing that must be synced."""

from __future__ import annotations

import hashlib
import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sciborg_graph import _json
from sciborg_graph._errors import InputError, brief, near_miss
from sciborg_graph._json import Json
from sciborg_graph._store.database import connect, storage_errors

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, started REAL NOT NULL, title TEXT NOT NULL, conversation TEXT,
    status TEXT NOT NULL, length INTEGER NOT NULL, head TEXT NOT NULL, receipts INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS runs_by_conversation ON runs (conversation, started);
CREATE TABLE IF NOT EXISTS entries (
    run TEXT NOT NULL, seq INTEGER NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL,
    time REAL NOT NULL, text TEXT NOT NULL, hash TEXT NOT NULL, receipt INTEGER,
    UNIQUE (run, seq), UNIQUE (run, kind, key));
CREATE INDEX IF NOT EXISTS receipts ON entries (run, receipt) WHERE receipt IS NOT NULL;
CREATE TABLE IF NOT EXISTS memory (key TEXT PRIMARY KEY, text TEXT NOT NULL) WITHOUT ROWID;
"""
_ENTRY = "SELECT run, seq, kind, key, time, text, hash FROM entries"
_PAGE = 1000


@dataclass(frozen=True)
class Entry:
    run: str
    seq: int
    kind: str
    key: str
    time: float
    text: str
    hash: str

    @cached_property
    def body(self) -> Json:
        body: Json = json.loads(self.text)
        return body

    def hash_after(self, previous: str) -> str:
        header = _json.dumps([previous, self.run, self.seq, self.kind, self.key, self.time])
        return hashlib.sha256((header + self.text).encode()).hexdigest()


@dataclass(frozen=True)
class RunRow:
    id: str
    started: float
    title: str
    conversation: str | None
    status: str
    length: int
    head: str
    receipts: int


class Ledger:
    """An entry is named by its run, kind and key, and is recorded once."""

    def __init__(self, home: Path) -> None:
        self.path = home / "ledger.sqlite"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock, storage_errors(self.path):
            if self._connection is None:
                connection = connect(self.path, version=FORMAT, synchronous="FULL")
                connection.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
                self._connection = connection
            yield self._connection

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything appended inside is recorded together, or not at all."""
        with self._open() as connection:
            if connection.in_transaction:
                yield connection
                return
            try:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")
            finally:
                connection.rollback()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._open() as connection:
            return connection.execute(query, values).fetchall()

    def start(self, run: str, title: str, conversation: str | None, body: Json) -> None:
        """Begin a chain. Receipts are numbered on from the conversation's last run."""
        with self.transaction() as connection:
            if self.find(run):
                raise InputError(
                    f"The run {run} exists already. Choose another id, or `sciborg resume {run}`."
                )
            earlier = self.conversation(conversation, 1) if conversation else []
            receipts = earlier[0].receipts if earlier else 0
            connection.execute(
                "INSERT INTO runs VALUES (?, ?, ?, ?, 'running', 0, '', ?)",
                (run, time.time(), _json.encodable(title[:200]), conversation, receipts),
            )
            self.append(run, "start", "", {"format": FORMAT, **body})

    def append(
        self,
        run: str,
        kind: str,
        key: str | None,
        body: Json,
        *,
        memory: Mapping[str, Json] | None = None,
        status: str | None = None,
    ) -> Entry:
        """Record an entry, or return the one that has its key. With no key it is always new."""
        with self.transaction() as connection:
            if key is not None and (existing := self.get(run, kind, key)):
                return existing
            row = self.run(run)
            seq, number = row.length + 1, row.receipts + 1 if kind == "receipt" else None
            text = _json.dumps({"receipt": f"r{number}", **body} if number else body)
            fields = (run, seq, kind, f"#{seq}" if key is None else key, time.time(), text)
            entry = Entry(*fields, hash=Entry(*fields, hash="").hash_after(row.head))
            connection.execute(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*fields, entry.hash, number)
            )
            connection.execute(
                "UPDATE runs SET length = ?, head = ?, receipts = ?, status = ? WHERE id = ?",
                (seq, entry.hash, number or row.receipts, status or row.status, run),
            )
            connection.executemany(
                "INSERT OR REPLACE INTO memory VALUES (?, ?)",
                [(name, _json.dumps(value)) for name, value in (memory or {}).items()],
            )
        return entry

    def get(self, run: str, kind: str, key: str) -> Entry | None:
        rows = self._rows(f"{_ENTRY} WHERE run = ? AND kind = ? AND key = ?", run, kind, key)
        return Entry(*rows[0]) if rows else None

    def last(self, run: str, kind: str) -> Entry | None:
        query = f"{_ENTRY} WHERE run = ? AND +kind = ? ORDER BY seq DESC LIMIT 1"
        rows = self._rows(query, run, kind)
        return Entry(*rows[0]) if rows else None

    def receipt(self, run: str, number: int) -> Entry | None:
        rows = self._rows(f"{_ENTRY} WHERE run = ? AND receipt = ?", run, number)
        return Entry(*rows[0]) if rows else None

    def entries(self, run: str, kinds: Sequence[str] = (), after: int = 0) -> Iterator[Entry]:
        """A run's entries in order, a page at a time."""
        only = f"AND +kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        query = f"{_ENTRY} WHERE run = ? AND seq > ? {only} ORDER BY seq LIMIT {_PAGE}"
        while rows := self._rows(query, run, after, *kinds):
            yield from (Entry(*row) for row in rows)
            after = rows[-1][1]

    def recall(self, key: str) -> Json | None:
        """The latest value kept beside the entries, such as a device's state."""
        rows = self._rows("SELECT text FROM memory WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def find(self, run: str) -> RunRow | None:
        rows = self._rows("SELECT * FROM runs WHERE id = ?", _json.encodable(run))
        return RunRow(*rows[0]) if rows else None

    def run(self, run: str) -> RunRow:
        if row := self.find(run):
            return row
        hint = near_miss(run, (row.id for row in self.runs(1000)))
        hint = hint if hint.startswith("Did") else "`sciborg runs` lists them."
        raise InputError(f"There is no run {brief(run)} in {self.path.parent}. {hint}")

    def runs(self, limit: int) -> list[RunRow]:
        """The newest runs, newest first."""
        rows = self._rows("SELECT * FROM runs ORDER BY rowid DESC LIMIT ?", limit)
        return [RunRow(*row) for row in rows]

    def conversation(self, name: str, limit: int) -> list[RunRow]:
        """A conversation's newest runs, oldest first."""
        query = "SELECT * FROM runs WHERE conversation = ? ORDER BY started DESC LIMIT ?"
        return [RunRow(*row) for row in reversed(self._rows(query, name, limit))]
