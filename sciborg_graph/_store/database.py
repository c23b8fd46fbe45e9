"""Opens the SQLite files, and turns their failures into errors a person can act on."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sciborg_graph._errors import StorageError

_BUSY_SECONDS = 30.0


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error)
        raise StorageError(
            f"Cannot use {path}: {cause}. Check that its disk has free space and that the file "
            "is writable and undamaged."
        ) from error


def connect(path: Path, *, version: int, synchronous: str) -> sqlite3.Connection:
    """A connection in WAL mode to a file whose format this release understands."""
    with storage_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level=None
        )
        try:
            _use_wal(connection)
            connection.execute(f"PRAGMA synchronous={synchronous}")
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise StorageError(
                    f"{path} has format {found}, and this release reads up to {version}. "
                    "Upgrade sciborg-graph to use it."
                )
            if not found:
                connection.execute(f"PRAGMA user_version={version}")
        except BaseException:
            connection.close()
            raise
    return connection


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
