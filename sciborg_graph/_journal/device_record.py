"""What the host remembers of a device, in files beside its lock, for every user and every home.

The record begins with two marks. A stop overwrites the first before it is sent, and the second once
it has landed. That takes no lock and no free disk, and tells the next reader that it happened. The
rest is written only by the holder of the device's lease.
"""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from sciborg_graph._base import json as _json
from sciborg_graph._base.files import replacing
from sciborg_graph._base.home import host_lock_folder
from sciborg_graph._base.json import Json
from sciborg_graph._journal import locks

_MARK = 16
_PAGE = 4096
_MOST_BYTES = 16 * 2**20
_READS = 3  # one that overlaps a write can be torn


class StopMarks(NamedTuple):
    tried: str = ""
    landed: str = ""


_NEVER_STOPPED = StopMarks()


@dataclass(frozen=True, kw_only=True)
class DeviceMemory:
    """A device's last known state, which is also kept in the ledger. The higher `version` wins.

    Attributes:
        intent: names a physical step that has no receipt yet. `intent_by` is its run, and `call` its text.
        expected: the state if that step ran. `state` is the state if it did not.
        if_cut_short: the data fields that are otherwise if it ran in part.
        unrecorded: that step's receipt, if it has ended and its ledger could not be written.
        touched: whether a stop has been sent since, so that a reading says nothing about the step.
        activated_by: the run that put it in an active state.
        claimed: whether `sciborg stop` must reach it.
        marks: the record's stop marks when this was written.
    """

    state: Json | None = None
    intent: str | None = None
    intent_by: str | None = None
    call: str = ""
    expected: Json | None = None
    if_cut_short: Json | None = None
    unrecorded: Json | None = None
    touched: bool = False
    activated_by: str | None = None
    claimed: bool = False
    name: str = ""
    run: str = ""
    user: str = ""
    host: str = ""
    version: int = 0
    marks: StopMarks = _NEVER_STOPPED


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to reach a device from another process: its table in a lab file, and where its code is."""

    address: str
    name: str
    table: Json
    folder: str
    code_folder: str | None
    home: str
    run: str


_memory, _recipe = TypeAdapter(DeviceMemory), TypeAdapter(Recipe)


def memory_from(stored: Json) -> DeviceMemory:
    return _memory.validate_python(stored)


class DeviceRecord:
    """The files of the device whose lock is at `lock`. A recipe names code, so each user has their own."""

    def __init__(self, lock: Path, home: Path) -> None:
        self.lock, self.path = lock, lock.with_suffix(".record")
        own = lock.with_suffix(f".{os.geteuid()}.recipe")
        # The host's folder may be emptied when it restarts, with a heater still on.
        self._own, self.claim_path = own, home / "locks" / lock.with_suffix(".claim").name
        self._file = -1

    @classmethod
    def all_known(cls, home: Path) -> list[DeviceRecord]:
        """Those of the host, of this home's simulators, and of devices that this home has claimed."""
        folders = (host_lock_folder(), home / "locks")
        paths = {p.with_suffix(".lock") for each in folders for p in each.glob("device-*.record")}
        names = {path.stem for path in paths}
        claims = (home / "locks").glob("device-*.claim")
        paths |= {folders[0] / f"{path.stem}.lock" for path in claims if path.stem not in names}
        return [cls(path, home) for path in sorted(paths)]

    def hold_open(self) -> None:
        """For the lease's holder, which reads and writes it at every step."""
        self._file = locks.open_shared(self.path)

    def close(self) -> None:
        file, self._file = self._file, -1
        if file >= 0:
            os.close(file)

    def marks(self) -> StopMarks:
        try:
            with self._opened() as file:
                text = os.pread(file, 2 * _MARK, 0).decode("ascii", "replace")
        except OSError:
            return StopMarks()
        return StopMarks(text[:_MARK].strip("\0"), text[_MARK:].strip("\0"))

    def mark_stop(self, *, landed: bool) -> None:
        with suppress(OSError), self._opened(make=True) as file:
            os.pwrite(file, secrets.token_hex(_MARK // 2).encode(), _MARK if landed else 0)

    def read(self) -> DeviceMemory | None:
        for _ in range(_READS):
            try:
                with self._opened() as file:
                    size = min(os.fstat(file).st_size, _MOST_BYTES)
                    return _memory.validate_json(os.pread(file, size, 2 * _MARK))
            except OSError:
                return None
            except ValueError:
                continue
        return None

    def write(self, memory: DeviceMemory) -> None:
        """In place and in one write, so that a kill leaves the old record or the new."""
        with self._opened(make=True) as file:
            size = max(_PAGE, os.fstat(file).st_size) - 2 * _MARK
            os.pwrite(file, _json.dumps(vars(memory)).encode().ljust(size), 2 * _MARK)

    def needs_stopping(self) -> bool:
        """Whether a run holds it, or has left it in a state that no stop has followed."""
        memory = self.read()
        if memory is None:
            return self.claim_path.exists() or locks.is_held(self.lock)
        unstopped = memory.claimed and memory.marks.landed == self.marks().landed
        return unstopped or locks.is_held(self.lock)

    def claim(self, recipe: Recipe) -> None:
        for path in (self._own, self.claim_path):
            with suppress(OSError), replacing(path) as draft:
                path.parent.mkdir(parents=True, exist_ok=True)
                with os.fdopen(
                    os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w"
                ) as f:
                    json.dump(vars(recipe), f)

    def drop_claim(self) -> None:
        with suppress(OSError):
            self.claim_path.unlink()

    def recipe(self) -> Recipe | None:
        """This user's own. Whatever another could have written is never read."""
        for path in (self._own, self.claim_path):
            with (
                suppress(OSError, ValueError),
                os.fdopen(locks.open_existing(path, os.O_RDONLY), "rb") as file,
            ):
                if locks.is_mine(file.fileno()):
                    return _recipe.validate_json(file.read(_MOST_BYTES))
        return None

    @contextmanager
    def _opened(self, *, make: bool = False) -> Iterator[int]:
        if self._file >= 0:
            yield self._file
            return
        file = locks.open_shared(self.path) if make else locks.open_existing(self.path)
        try:
            yield file
        finally:
            os.close(file)
