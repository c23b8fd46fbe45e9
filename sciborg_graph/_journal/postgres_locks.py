"""Leases that hold across hosts, as advisory locks, which the server frees with their connection.

Each is taken on top of the host's own lock, so stopping on that host needs no database.
"""

from __future__ import annotations

import json
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from sciborg_graph._base.errors import StorageError
from sciborg_graph._base.json import Json
from sciborg_graph._journal.locks import Lease, held_by
from sciborg_graph._journal.postgres import SPACE, Connection, Patience, Postgres

_POLL_SECONDS = 0.1
_TRIES = 10  # the server takes a moment to see that a holder has died
_HELD = f"""id IN (SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND classid = {SPACE}
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))"""  # noqa: S608


class SharedLease(Lease):
    def __init__(self, table: LockTable, name: str, path: Path, what: str, details: Json) -> None:
        super().__init__(path, what, details)
        self.name, self._table = name, table
        self.id, self.is_lost, self.is_flagged = 0, False, False
        try:
            table.take(self)
        except BaseException:
            super().release(remove=name.startswith("run:"))
            raise

    def check(self) -> None:
        super().check()
        self._table.refresh()
        if self.is_lost:
            raise self.lost()

    def stop_requested(self) -> bool:
        return self.is_flagged or super().stop_requested()

    def release(self, *, remove: bool = False) -> None:
        with suppress(StorageError):
            self._table.give_up(self)
        super().release(remove=remove)


class LockTable:
    def __init__(self, url: str, patience: Patience) -> None:
        self._database = Postgres(url, patience, self._take_again)
        self._rows = self._database.rows
        self._held: dict[str, SharedLease] = {}
        self._watching = threading.Lock()

    def take(self, lease: SharedLease) -> None:
        """Raises Busy, naming the holder."""
        holder = json.dumps(lease.holder | {"host": socket.gethostname()})

        def attempt(_: Connection) -> bool:
            find = "SELECT id FROM locks WHERE name = ?"
            if not self._rows(find, lease.name):
                self._rows("INSERT INTO locks (name) VALUES (?) ON CONFLICT DO NOTHING", lease.name)
            lease.id = self._rows(find, lease.name)[0][0]
            # A connection may take its own lock twice.
            if lease.name in self._held or not self._lock(lease):
                return False
            claim = "UPDATE locks SET lease = lease + 1, holder = ?, stop = FALSE WHERE id = ?"
            lease.number = self._rows(f"{claim} RETURNING lease", holder, lease.id)[0][0]
            self._held[lease.name] = lease
            return True

        for _ in range(_TRIES):
            if self._database.using(attempt):
                if self._watching.acquire(blocking=False):
                    threading.Thread(target=self._watch, daemon=True).start()
                return
            time.sleep(0.01)
        raise held_by(lease.what, self.holder(lease.name) or {})

    def give_up(self, lease: SharedLease) -> None:
        def unlock(_: Connection) -> None:
            self._rows("UPDATE locks SET holder = NULL WHERE id = ? AND lease = ?", *mine)
            self._rows("SELECT pg_advisory_unlock(?, ?::int)", SPACE, lease.id)

        mine = lease.id, lease.number
        if self._held.get(lease.name) is lease:
            del self._held[lease.name]
            self._database.using(unlock)

    def refresh(self) -> None:
        """Learn which of our leases were told to stop, or went to another while we were cut off."""
        held = list(self._held.values())
        query = "SELECT id, lease, stop FROM locks WHERE id = ANY(?)"
        now = {row[0]: row[1:] for row in self._rows(query, [lease.id for lease in held])}
        for lease in held:
            number, stop = now.get(lease.id, (None, False))
            lease.is_lost |= number != lease.number
            lease.is_flagged |= stop and not lease.is_lost

    def holder(self, name: str) -> Json | None:
        """Who holds it now, if anyone does."""
        rows = self._rows(f"SELECT holder FROM locks WHERE name = ? AND {_HELD}", name)  # noqa: S608
        return json.loads(rows[0][0] or "{}") if rows else None

    def flag_runs(self) -> list[Json]:
        """Tell the runs of every host to stop, and say whose they were."""
        self._rows(
            "INSERT INTO locks (name, lease) VALUES ('stop', 1) ON CONFLICT (name) "
            "DO UPDATE SET lease = locks.lease + 1"
        )
        rows = self._rows(
            "UPDATE locks SET stop = TRUE WHERE starts_with(name, 'run:') AND holder IS NOT NULL "  # noqa: S608
            f"RETURNING holder, {_HELD}"
        )
        return [json.loads(holder) | {"alive": alive} for holder, alive in rows]

    def last_stop(self) -> str:
        """It changes with each `flag_runs`, on any host."""
        rows = self._rows("SELECT lease FROM locks WHERE name = 'stop'")
        return str(rows[0][0]) if rows else ""

    def close(self) -> None:
        self._held.clear()
        self._database.close()

    def _lock(self, lease: SharedLease) -> bool:
        return bool(self._rows("SELECT pg_try_advisory_lock(?, ?::int)", SPACE, lease.id)[0][0])

    def _take_again(self, _: Connection) -> None:
        for lease in list(self._held.values()):
            for tries_left in reversed(range(_TRIES)):
                if self._lock(lease):
                    break
                lease.is_lost |= not tries_left
                time.sleep(0.01)

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            if not self._held:
                self._watching.release()
                # A lease may have been taken since the look above.
                if not (self._held and self._watching.acquire(blocking=False)):
                    return
            with suppress(StorageError):
                self.refresh()
