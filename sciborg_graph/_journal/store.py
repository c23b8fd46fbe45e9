"""Where runs are kept: the ledger, the checkpoints and the locks, in a home folder or a database."""

from __future__ import annotations

import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sciborg_graph._base.errors import needs_extra
from sciborg_graph._base.home import home_folder
from sciborg_graph._base.json import Json
from sciborg_graph._journal import locks
from sciborg_graph._journal.database import Database, Sqlite, storage_errors
from sciborg_graph._journal.ledger import Ledger

if TYPE_CHECKING:
    from sciborg_graph._journal.checkpoints import Checkpoints


def open_store(home: str | os.PathLike[str] | None = None, database: str | None = None) -> Store:
    """With neither given, the environment decides. Nothing is opened until it is used."""
    url = database or (None if home else os.environ.get("SCIBORG_DATABASE", "").strip())
    return SharedStore(home_folder(home), url) if url else Store(home_folder(home))


class Store:
    """The ledger, the checkpoints and the locks of one home folder."""

    is_shared = False

    def __init__(self, home: Path, database: Database | None = None) -> None:
        self.home = home
        self._database = database or Sqlite(home / "ledger.sqlite")
        self.ledger = Ledger(self._database)

    def checkpoints(self) -> Checkpoints:
        """A new checkpointer, which the caller closes."""
        from sciborg_graph._journal.checkpoints import SqliteCheckpoints

        return SqliteCheckpoints(self.home, self._database.sync)

    def simulators_of(self, began_in: str | None) -> Path:
        """The home whose simulators a run uses, given the one that it began in."""
        return self.home

    def name_of(self, address: str, home: Path) -> str:
        """A device's name among all that this store's users may have."""
        return f"device:{address}"

    def lease_run(self, run: str, details: Json) -> locks.Lease:
        return self._lease(f"run:{run}", locks.run_lock(self.home, run), f"The run {run}", details)

    def lease_device(self, address: str, home: Path, what: str, run: str) -> locks.Lease:
        path = locks.device_lock(home, address)
        return self._lease(self.name_of(address, home), path, what, {"run": run})

    def is_running(self, run: str) -> bool:
        return self._holder(f"run:{run}", locks.run_lock(self.home, run)) is not None

    def run_holding(self, address: str) -> str | None:
        name, path = self.name_of(address, self.home), locks.device_lock(self.home, address)
        return (self._holder(name, path) or {}).get("run")

    def lease_queue(self, name: str) -> locks.Lease:
        """One process at a time works through a queue."""
        return self._lease(f"queue:{name}", self._queue_lock(name), "The queue", {})

    def queue_worker(self, name: str) -> Json | None:
        return self._holder(f"queue:{name}", self._queue_lock(name))

    def stop_marks(self, *, real_devices: bool) -> dict[str, str]:
        """By where a stop can come from, a mark that each stop from there changes."""
        host = socket.gethostname()
        marks = {f"{host}:{self.home}": locks.last_stop(self.home)}
        return marks | ({host: locks.last_stop()} if real_devices else {})

    def flag_runs_elsewhere(self) -> list[Json]:
        """Tell other hosts' runs to stop, and say whose they were."""
        return []

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _queue_lock(self, name: str) -> Path:
        return self.home / "locks" / f"queue-{name}.lock"

    def _lease(self, name: str, path: Path, what: str, details: Json) -> locks.Lease:
        return locks.Lease(path, what, details)

    def _holder(self, name: str, path: Path) -> Json | None:
        return locks.holder(path) if locks.is_held(path) else None


class SharedStore(Store):
    """The same in PostgreSQL, for several hosts."""

    is_shared = True

    def __init__(self, home: Path, url: str) -> None:
        needs_extra("postgres", "psycopg", "psycopg_pool")
        from sciborg_graph._journal.postgres import Patience, Postgres
        from sciborg_graph._journal.postgres_locks import LockTable

        self._url, self._patience = url, Patience()
        super().__init__(home, Postgres(url, self._patience))
        self._table = LockTable(url, self._patience)

    def checkpoints(self) -> Checkpoints:
        from sciborg_graph._journal.postgres_checkpoints import PostgresCheckpoints

        return PostgresCheckpoints(self._url, self._patience)

    def simulators_of(self, began_in: str | None) -> Path:
        # A simulator is a device that lives in a folder, which other hosts may have mounted.
        theirs = Path(began_in or self.home)
        return theirs if os.access(theirs / "simulators", os.W_OK) else self.home

    def name_of(self, address: str, home: Path) -> str:
        name = super().name_of(address, home)
        return f"{name}@{_identity(home)}" if locks.is_private(address) else name

    def stop_marks(self, *, real_devices: bool) -> dict[str, str]:
        return super().stop_marks(real_devices=real_devices) | {"": self._table.last_stop()}

    def flag_runs_elsewhere(self) -> list[Json]:
        return self._table.flag_runs()

    def close(self) -> None:
        self._table.close()
        super().close()

    def _lease(self, name: str, path: Path, what: str, details: Json) -> locks.Lease:
        from sciborg_graph._journal.postgres_locks import SharedLease

        return SharedLease(self._table, name, path, what, details)

    def _holder(self, name: str, path: Path) -> Json | None:
        return super()._holder(name, path) or self._table.holder(name)


def _identity(home: Path) -> str:
    """Tells one home's simulators from another's, though both have the same path on their hosts."""
    path = home / "simulators" / "identity"
    with storage_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            # A link is made whole or not at all, whoever else is making it.
            path.symlink_to(secrets.token_hex(8))
        return str(path.readlink())
