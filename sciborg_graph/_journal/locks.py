"""Leases on runs and devices. The kernel frees a dead process's lock, so none goes stale.

A lock file's first byte is a stop flag, and the rest says who holds it. Raising the flag
overwrites that byte, which works when the disk is full and whatever the holder is doing.
"""

from __future__ import annotations

import fcntl
import getpass
import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from sciborg_graph._base.errors import Busy
from sciborg_graph._base.home import host_lock_folder
from sciborg_graph._base.json import Json
from sciborg_graph._journal.database import storage_errors

_GO, _STOP = b" ", b"!"
_TRIES = 10  # someone who only looks at a lock holds it for a moment


def run_lock(home: Path, run: str) -> Path:
    return home / "locks" / f"run-{run}.lock"


def flag_runs(home: Path) -> list[Json]:
    """Raise the stop flag of every run that is going on or crashed, and say whose they were."""
    found = []
    for path in (home / "locks").glob("run-*.lock"):
        found.append(holder(path) | {"alive": is_held(path)})
        request_stop(path)
    return found


def device_lock(home: Path, address: str) -> Path:
    """A simulator in this home is private to it. Any other device belongs to the whole host."""
    folder = home / "locks" if address.startswith("simulator:") else host_lock_folder()
    return folder / f"device-{hashlib.sha256(address.encode()).hexdigest()[:32]}.lock"


def holder(path: Path) -> Json:
    """Who holds a lock, or held it last."""
    try:
        found = json.loads(path.read_bytes()[1:])
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def request_stop(path: Path) -> None:
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "r+b", 0) as file:
        file.write(_STOP)


def held_by(what: str, holder: Json) -> Busy:
    host = f" on {holder['host']}" if "host" in holder else ""
    return Busy(
        f"{what} is held by the run {holder.get('run', '?')} (process {holder.get('pid', '?')} of "
        f"{holder.get('user', 'another user')}{host}). Wait for it to end, or end it with "
        "`sciborg stop`."
    )


class Lease:
    """An exclusive hold. Its number is one more than the previous holder's."""

    def __init__(self, path: Path, what: str, details: Json) -> None:
        self.path, self.what = path, what
        with storage_errors(path):
            self._file = self._lock()
            try:
                previous = holder(path).get("lease")
                self.number: int = previous + 1 if isinstance(previous, int) else 1
                self.holder = {"pid": os.getpid(), "user": user_name(), **details}
                text = _GO + json.dumps({"lease": self.number, **self.holder}).encode()
                os.pwrite(self._file, text, 0)
                os.ftruncate(self._file, len(text))
            except BaseException:
                os.close(self._file)
                raise

    def _lock(self) -> int:
        for _ in range(_TRIES):
            file = _open(self.path)
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_file_at(file, self.path):
                    return file
            os.close(file)
            time.sleep(0.01)
        raise held_by(self.what, holder(self.path))

    def check(self) -> None:
        """Raise Busy if the lock file was removed or replaced, since another may hold it now."""
        if self._file < 0 or not _is_file_at(self._file, self.path):
            raise self.lost()

    def lost(self) -> Busy:
        return Busy(f"{self.what} is no longer held: lease {self.number} was lost. Resume the run.")

    def stop_requested(self) -> bool:
        try:
            return os.pread(self._file, 1, 0) == _STOP
        except OSError:
            return False

    def release(self, *, remove: bool = False) -> None:
        file, self._file = self._file, -1
        if file >= 0:
            with suppress(OSError):
                if remove and _is_file_at(file, self.path):
                    self.path.unlink()
            os.close(file)


def _is_file_at(file: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file), path.stat())
    except FileNotFoundError:
        return False


def _open(path: Path) -> int:
    shared = path.parent == host_lock_folder()
    with suppress(FileExistsError):
        path.parent.mkdir(parents=True)
        if shared:
            path.parent.chmod(0o1777)
    # Linux refuses O_CREAT on another user's file in a sticky folder, so create only if absent.
    try:
        file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        try:
            return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        except FileNotFoundError:
            return _open(path)
    if shared:
        os.fchmod(file, 0o666)
    return file


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
