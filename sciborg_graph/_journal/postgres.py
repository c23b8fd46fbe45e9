"""A connection to PostgreSQL that rides out a restart of the server."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from sciborg_graph._base.errors import InputError, StorageError
from sciborg_graph._journal.database import FORMAT, FROM_FORMAT_1, SCHEMA, too_new

T = TypeVar("T")
RECONNECT_SECONDS = 60.0
REPLY_SECONDS = 20.0
_TABLES = f"""
CREATE SCHEMA IF NOT EXISTS sciborg;
{SCHEMA}
CREATE TABLE IF NOT EXISTS locks (
    id BIGINT GENERATED ALWAYS AS IDENTITY, name TEXT PRIMARY KEY,
    lease BIGINT NOT NULL DEFAULT 0, holder TEXT, stop BOOLEAN NOT NULL DEFAULT FALSE);
CREATE TABLE format AS SELECT {FORMAT} AS version;
"""
# Both ends notice a dead peer within about half a minute, and the server then frees its locks.
_CLIENT = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5}
_CLIENT |= {"keepalives_count": 3, "tcp_user_timeout": 30_000}
_SERVER = """SET search_path = sciborg; SET tcp_keepalives_idle = 10;
SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 30000"""
# Our advisory locks are (SPACE, id), and 0 is the id for creating tables.
SPACE = 0x5C1B


class Connection(psycopg.Connection[Any]):
    """Gives up on a server that is connected but frozen, which keep-alives do not notice."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        began = time.monotonic()
        try:
            return super().wait(gen, interval, timeout or REPLY_SECONDS)
        except Exception:
            if timeout or time.monotonic() - began < REPLY_SECONDS:
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError(f"it gave no answer in {REPLY_SECONDS:g} s") from None


@dataclass
class Patience:
    """How long a store's connections wait for their server. Once one has in vain, none does."""

    seconds: float = 0.0


class Postgres:
    """Any number of threads may use it. `on_connect` is called on every new connection."""

    def __init__(
        self, url: str, patience: Patience, on_connect: Callable[[Connection], None] | None = None
    ) -> None:
        try:
            given = conninfo_to_dict(url) if url.startswith(("postgresql:", "postgres:")) else {}
        except psycopg.Error:
            given = {}
        if not given:
            # The URL may hold a password, so it is not quoted.
            raise InputError("The database URL must look like postgresql://user@host:5432/name.")
        self._parameters: dict[str, Any] = _CLIENT | given
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.where = f"the database {given.get('dbname', '')} at {place or 'this host'}"
        self._on_connect = on_connect
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._depth, self._patience = 0, patience

    def using(self, work: Callable[[Connection], T]) -> T:
        """Do `work`, and do it again on a new connection if this one is lost."""
        with self._lock:
            if self._depth and self._connection is not None:
                return work(self._connection)
            began = time.monotonic()
            while True:
                try:
                    return self._attempt(work)
                except psycopg.Error as error:
                    lost = self._connection is None or self._connection.closed
                    if lost:
                        self._connection = None
                    if not lost:
                        raise self._failure(error) from None
                    if time.monotonic() - began >= self._patience.seconds:
                        self._patience.seconds = 0.0
                        raise self._failure(error) from None
                    time.sleep(0.05)

    def rows(self, query: str, *values: object) -> list[Any]:
        def fetch(connection: Connection) -> list[Any]:
            cursor = connection.execute(query.replace("?", "%s").encode(), values)
            return cursor.fetchall() if cursor.rownumber is not None else []

        return self.using(fetch)

    def together(self, work: Callable[[], T], *, synced: bool = True) -> T:
        # Always synced: a run outlives a crash of the server, and would not see what it had lost.
        def transaction(connection: Connection) -> T:
            with connection.transaction():
                return work()

        with self._lock:
            return work() if self._depth else self.using(transaction)

    def in_transaction(self) -> bool:
        return self._depth > 0

    def sync(self) -> None:
        """Every transaction is."""

    def close(self) -> None:
        # A thread that is waiting for the server gives up, and so frees the lock.
        self._patience.seconds = 0.0
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                connection.close()

    def _attempt(self, work: Callable[[Connection], T]) -> T:
        self._depth += 1
        try:
            return work(self._connection or self._connect())
        finally:
            self._depth -= 1

    def _connect(self) -> Connection:
        self._connection = connection = Connection.connect(**self._parameters, autocommit=True)
        try:
            connection.execute(_SERVER)
            if (found := _format(connection)) > FORMAT:
                raise too_new(self.where.capitalize(), found, FORMAT)
            if self._on_connect is not None:
                self._on_connect(connection)
        except BaseException:
            self._connection = None
            connection.close()
            raise
        self._patience.seconds = RECONNECT_SECONDS
        return connection

    def _failure(self, error: psycopg.Error) -> StorageError:
        cause = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
        return StorageError(
            f"Cannot use {self.where}: {cause}. Check that the server is running and has free "
            "space, and that SCIBORG_DATABASE is right."
        )


def _format(connection: Connection) -> int:
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = 'sciborg' AND tablename = 'format'"
    if not connection.execute(exists).fetchall():
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", (SPACE,))
            if not connection.execute(exists).fetchall():
                connection.execute(_TABLES.encode())
    found = int(connection.execute("SELECT version FROM format").fetchall()[0][0])
    if found < FORMAT:
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", (SPACE,))
            connection.execute(f"{SCHEMA} {FROM_FORMAT_1}".encode())
            connection.execute("UPDATE format SET version = %s", (FORMAT,))
    return found
