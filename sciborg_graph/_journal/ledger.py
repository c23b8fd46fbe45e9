"""The append-only history, one hash chain per run. It is the only thing that must be synced."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._journal.database import FORMAT, Database

_ENTRY = "SELECT run, seq, kind, key, time, text, hash FROM entries"
_INSERT = "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_REMEMBER = "INSERT INTO memory VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET text = excluded.text"
# As an expression it cannot use the index on kinds, and so the one that is in order is used.
_KIND = "kind || ''"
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
        return _hash(previous, self.run, self.seq, self.kind, self.key, self.time, self.text)


def _hash(*fields: Any) -> str:
    return hashlib.sha256((_json.dumps(fields[:-1]) + fields[-1]).encode()).hexdigest()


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

    def __init__(self, database: Database) -> None:
        self._database, self._rows = database, database.rows
        self.together = database.together

    def start(self, run: str, title: str, conversation: str | None, body: Json) -> None:
        """Begin a chain. Receipts are numbered on from the conversation's last run."""

        def insert() -> None:
            if self.find(run):
                raise InputError(
                    f"The run {run} exists already. Choose another id, or `sciborg resume {run}`."
                )
            earlier = self.conversation(conversation, 1) if conversation else []
            receipts = earlier[0].receipts if earlier else 0
            row = RunRow(run, time.time(), title[:200], conversation, "running", 0, "", receipts)
            self.restore(replace(row, title=_json.encodable(row.title)), [])
            self.append(run, "start", "", {"format": FORMAT, **body})

        self.together(insert)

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

        def insert() -> Entry:
            if key is not None and (existing := self.get(run, kind, key)):
                return existing
            row = self.run(run)
            seq, number = row.length + 1, row.receipts + 1 if kind == "receipt" else None
            text = _json.dumps({"receipt": f"r{number}", **body} if number else body)
            fields = (run, seq, kind, f"#{seq}" if key is None else key, time.time(), text)
            entry = Entry(*fields, hash=_hash(row.head, *fields))
            self._rows(_INSERT, *fields, entry.hash, number)
            self._rows(
                "UPDATE runs SET length = ?, head = ?, receipts = ?, status = ? WHERE id = ?",
                *(seq, entry.hash, number or row.receipts, status or row.status, run),
            )
            for name, value in (memory or {}).items():
                self._rows(_REMEMBER, name, _json.dumps(value))
            return entry

        return self.together(insert)

    def restore(self, row: RunRow, entries: Iterable[Entry]) -> None:
        """Store a run exactly as another ledger held it."""
        self._rows("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *astuple(row))
        for entry in entries:
            number = int(entry.body["receipt"][1:]) if entry.kind == "receipt" else None
            self._rows(_INSERT, *astuple(entry), number)

    def get(self, run: str, kind: str, key: str) -> Entry | None:
        rows = self._rows(f"{_ENTRY} WHERE run = ? AND kind = ? AND key = ?", run, kind, key)
        return Entry(*rows[0]) if rows else None

    def of_kind(self, run: str, kind: str) -> list[Entry]:
        """For a kind of which there are few, however long the run is."""
        rows = self._rows(f"{_ENTRY} WHERE run = ? AND kind = ?", run, kind)
        return [Entry(*row) for row in sorted(rows)]

    def last(self, run: str, kind: str) -> Entry | None:
        query = f"{_ENTRY} WHERE run = ? AND {_KIND} = ? ORDER BY seq DESC LIMIT 1"
        rows = self._rows(query, run, kind)
        return Entry(*rows[0]) if rows else None

    def receipt(self, run: str, number: int) -> Entry | None:
        rows = self._rows(f"{_ENTRY} WHERE run = ? AND receipt = ?", run, number)
        return Entry(*rows[0]) if rows else None

    def entries(self, run: str, kinds: Sequence[str] = (), after: int = 0) -> Iterator[Entry]:
        """A run's entries in order, a page at a time."""
        for row in self._pages(_ENTRY, run, kinds, after):
            yield Entry(*row)

    def steps(self, run: str, after: int = 0) -> Iterator[tuple[str, int, str, str, str | None]]:
        """The run, number, kind and key of each entry about a step, and a receipt's text."""
        select = "SELECT run, seq, kind, key, CASE kind WHEN 'receipt' THEN text END FROM entries"
        return self._pages(select, run, ("intent", "not_done", "receipt"), after)

    def _pages(self, select: str, run: str, kinds: Sequence[str], after: int) -> Iterator[Any]:
        only = f"AND {_KIND} IN ({', '.join('?' * len(kinds))})" if kinds else ""
        query = f"{select} WHERE run = ? AND seq > ? {only} ORDER BY seq LIMIT {_PAGE}"
        while rows := self._rows(query, run, after, *kinds):
            yield from rows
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
        raise InputError(f"There is no run {brief(run)} in {self._database.where}. {hint}")

    def runs(self, limit: int) -> list[RunRow]:
        """The newest runs, newest first."""
        rows = self._rows("SELECT * FROM runs ORDER BY started DESC LIMIT ?", limit)
        return [RunRow(*row) for row in rows]

    def conversation(self, name: str, limit: int) -> list[RunRow]:
        """A conversation's newest runs, oldest first."""
        query = "SELECT * FROM runs WHERE conversation = ? ORDER BY started DESC LIMIT ?"
        return [RunRow(*row) for row in reversed(self._rows(query, name, limit))]
