"""Leases on runs and devices. The kernel frees a dead process's lock, so none goes stale.

A lock file's first byte is a stop flag, and the rest says who holds it. Raising the flag
overwrites that byte, which works when the disk is full and whatever the holder is doing.
"""

from __future__ import annotations

import errno
import fcntl
import getpass
import hashlib
import json
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from sciborg_graph._base.errors import Busy
from sciborg_graph._base.home import host_lock_folder
from sciborg_graph._base.json import Json
from sciborg_graph._journal.database import storage_errors

_GO, _STOP = b" ", b"!"
_MARK_BYTES, _MOST_BYTES = 8, 16 * 2**20
_TRIES = 10  # someone who only looks at a lock holds it for a moment


def run_lock(home: Path, run: str) -> Path:
    return home / "locks" / f"run-{run}.lock"


def flag_runs(home: Path) -> list[Json]:
    """Tell this home's runs to stop, and any on the host that holds a device. Says whose they were."""
    found = []
    _note_a_stop(host_lock_folder())
    _note_a_stop(home / "locks")
    for path in (home / "locks").glob("run-*.lock"):
        found.append(holder(path) | {"alive": is_held(path), "mine": is_mine(path)})
        request_stop(path)
    here = {run.get("run") for run in found}
    for folder in (home / "locks", host_lock_folder()):
        for path in folder.glob("device-*.lock"):
            request_stop(path)
            if (run := holder(path).get("run")) not in here and is_held(path):
                here.add(run)
                found.append({"run": run, "alive": True})
    return found


def last_stop(home: Path | None = None) -> str:
    """It changes with each `sciborg stop` on this host, for runs that held no device at the time.

    Given a `home`, it changes only with that home's stops.
    """
    try:
        file = open_existing((home / "locks" if home else host_lock_folder()) / "stop")
    except OSError:
        return ""
    with os.fdopen(file, "rb") as opened:
        return opened.read(_MARK_BYTES).hex()


def _note_a_stop(folder: Path) -> None:
    with suppress(OSError), os.fdopen(open_shared(folder / "stop"), "r+b", 0) as file:
        file.write(os.urandom(_MARK_BYTES))


def is_mine(path: Path | int) -> bool:
    """Whether only this user can have written a file, so that code which it names may be imported."""
    try:
        about = os.fstat(path) if isinstance(path, int) else path.lstat()
    except OSError:
        return False
    return about.st_uid == os.geteuid() and not about.st_mode & 0o022 and about.st_nlink == 1


def is_private(address: str) -> bool:
    """A simulator belongs to its own home. Any other device belongs to the whole host."""
    return address.startswith("simulator:")


def device_lock(home: Path, address: str) -> Path:
    folder = home / "locks" if is_private(address) else host_lock_folder()
    return folder / f"device-{hashlib.sha256(address.encode()).hexdigest()[:32]}.lock"


def holder(path: Path) -> Json:
    """Who holds a lock, or held it last."""
    try:
        with os.fdopen(open_existing(path, os.O_RDONLY), "rb") as file:
            found = json.loads(file.read(_MOST_BYTES)[1:])
    except (OSError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def is_held(path: Path) -> bool:
    try:
        with os.fdopen(open_existing(path, os.O_RDONLY), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def request_stop(path: Path) -> None:
    with suppress(OSError), os.fdopen(open_existing(path), "r+b", 0) as file:
        file.write(_STOP)


def held_by(what: str, holder: Json) -> Busy:
    if "call" in holder:
        return Busy(
            f"{what} takes nothing new while {holder['call']} of the run {holder.get('run')} may "
            f"still land. Wait for that call to return, or end its process ({holder.get('pid')})."
        )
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
                self.lower_flag()
                self.say()
            except BaseException:
                os.close(self._file)
                raise

    def lower_flag(self) -> None:
        os.pwrite(self._file, _GO, 0)

    def say(self, **details: str) -> None:
        """Write who holds it, for whoever finds it busy."""
        text = json.dumps({"lease": self.number, **self.holder, **details}).encode()
        os.pwrite(self._file, text, 1)
        os.ftruncate(self._file, 1 + len(text))

    def _lock(self) -> int:
        for _ in range(_TRIES):
            file = open_shared(self.path)
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_file_at(file, self.path):
                    return file
            os.close(file)
            time.sleep(0.01)
        raise held_by(self.what, holder(self.path))

    def check(self) -> None:
        """Raise Busy if the lock file was removed or replaced, since another may hold it now."""
        if not self.is_in_place():
            raise self.lost()

    def is_in_place(self) -> bool:
        return self._file >= 0 and _is_file_at(self._file, self.path)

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


def open_existing(path: Path, mode: int = os.O_RDWR) -> int:
    """Anyone can put a link or a pipe in the host's folder, and neither may hold up a stop."""
    file = os.open(path, mode | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise OSError(errno.EINVAL, "it is not a plain file", str(path))
    return file


def open_shared(path: Path) -> int:
    """Opens or makes a file. One in the host's folder is for every user."""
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
            return open_existing(path)
        except FileNotFoundError:
            return open_shared(path)
    if shared:
        os.fchmod(file, 0o666)
    return file


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
