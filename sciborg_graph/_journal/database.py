"""What the ledger asks of a database, and SQLite's answer, with errors a person can act on."""

from __future__ import annotations

import json
import re
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import StorageError

T = TypeVar("T")
FORMAT = 2
_ESCAPES = re.compile(r"(?:\\u[0-9a-f]{4})+")
UNSETTLED = "status IN ('running', 'stopping', 'waiting', 'paused')"
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS runs (
    id TEXT PRIMARY KEY, started DOUBLE PRECISION NOT NULL, title TEXT NOT NULL, conversation TEXT,
    status TEXT NOT NULL, length BIGINT NOT NULL, head TEXT NOT NULL, receipts BIGINT NOT NULL);
CREATE INDEX IF NOT EXISTS runs_by_conversation ON runs (conversation, started);
CREATE INDEX IF NOT EXISTS runs_by_age ON runs (started);
CREATE INDEX IF NOT EXISTS unsettled_runs ON runs (started) WHERE {UNSETTLED};
CREATE TABLE IF NOT EXISTS entries (
    run TEXT NOT NULL, seq BIGINT NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL, text TEXT NOT NULL, hash TEXT NOT NULL, receipt BIGINT,
    UNIQUE (run, seq), UNIQUE (run, kind, key));
CREATE INDEX IF NOT EXISTS receipts ON entries (run, receipt) WHERE receipt IS NOT NULL;
CREATE TABLE IF NOT EXISTS memory (key TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS conversations (name TEXT PRIMARY KEY, receipts BIGINT NOT NULL);
"""
# Entries are hashed, and so stay as they were written: `format_1` upgrades them as they are read.
FROM_FORMAT_1 = """
INSERT INTO conversations SELECT conversation, max(receipts) FROM runs
    WHERE conversation IS NOT NULL GROUP BY conversation ON CONFLICT (name) DO NOTHING;
"""
_BUSY_SECONDS = 30.0


class Database(Protocol):
    """Holds `SCHEMA`, for any number of threads. `where` names it in messages."""

    where: str

    def rows(self, query: str, *values: object) -> list[Any]: ...

    def together(self, work: Callable[[], T], *, synced: bool = True) -> T:
        """Do `work` in one transaction. It may be called again if the first try is lost.

        One that is not `synced` outlives its process at once, and a power cut only once a synced
        one has followed it.
        """

    def in_transaction(self) -> bool:
        """Whether any thread is inside `together`."""

    def sync(self) -> None:
        """Make all that was committed safe from a power cut."""

    def close(self) -> None: ...


class Sqlite:
    """One connection to a file, shared by every thread."""

    def __init__(self, path: Path) -> None:
        self.path, self.where = path, str(path.parent)
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._synced = True

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return (self._connection or self._open()).execute(query, values).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise _failure(self.path, error) from error

    def together(self, work: Callable[[], T], *, synced: bool = True) -> T:
        with self._lock:
            if self._connection and self._connection.in_transaction:
                return work()
            try:
                if synced != self._synced:
                    self.rows(f"PRAGMA synchronous={'FULL' if synced else 'NORMAL'}")
                    self._synced = synced
                self.rows("BEGIN IMMEDIATE")
                done = work()
                self.rows("COMMIT")
                return done
            finally:
                if self._connection and self._connection.in_transaction:
                    self.rows("ROLLBACK")

    def in_transaction(self) -> bool:
        connection = self._connection
        return connection is not None and connection.in_transaction

    def sync(self) -> None:
        if not self._synced:
            self.together(lambda: self.rows(f"PRAGMA user_version={FORMAT}"))

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                connection.close()

    def _open(self) -> sqlite3.Connection:
        connection = connect(self.path, version=FORMAT, synchronous="FULL")
        older = connection.execute("PRAGMA user_version").fetchone()[0] < FORMAT
        upgrade = f"{FROM_FORMAT_1} PRAGMA user_version={FORMAT};" if older else ""
        connection.executescript(f"BEGIN IMMEDIATE; {SCHEMA} {upgrade} COMMIT;")
        self._connection, self._synced = connection, True
        return connection


def too_new(what: object, found: int, version: int) -> StorageError:
    return StorageError(
        f"{what} has format {found}, and this release reads up to {version}. "
        "Upgrade sciborg-graph to use it."
    )


def _failure(path: Path, error: Exception) -> StorageError:
    cause = error.strerror if isinstance(error, OSError) else str(error)
    return StorageError(
        f"Cannot use {path}: {cause}. Check that its disk has free space and that the file "
        "is writable and undamaged."
    )


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise _failure(path, error) from error


def connect(path: Path, *, version: int, synchronous: str) -> sqlite3.Connection:
    """A connection in WAL mode to a file whose format this release understands."""
    with storage_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level=None
        )
        try:
            # A step dirties a page in each of several trees, and all of them must be synced.
            connection.execute("PRAGMA page_size=1024")
            # SQLite's own knows only ASCII.
            connection.create_function("lower", 1, _caseless, deterministic=True)
            _use_wal(connection)
            connection.execute(f"PRAGMA synchronous={synchronous}")
            connection.execute("PRAGMA wal_autocheckpoint=2000")
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise too_new(path, found, version)
            if not found:
                connection.execute(f"PRAGMA user_version={version}")
        except BaseException:
            connection.close()
            raise
    return connection


def _caseless(text: str) -> str:
    """Entries are JSON, in which the letters beyond ASCII are escaped."""
    if "\\u" in text:
        text = _ESCAPES.sub(lambda found: _json.encodable(json.loads(f'"{found[0]}"')), text)
    return unicodedata.normalize("NFC", text.casefold())


def _use_wal(connection: sqlite3.Connection) -> None:
    # SQLite does not wait on its busy timeout when two processes create one file at once.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return
