"""What a driver is, and what it is given. All of an instrument's I/O is in its driver."""

from __future__ import annotations

import hashlib
import inspect
import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sciborg_graph._base.errors import Stopped
from sciborg_graph._base.threads import Background, awaited
from sciborg_graph._declaration.snapshot import Reading, Snapshot

T = TypeVar("T")
_LARGE_FILE = 12 * 2**20


@dataclass(frozen=True)
class Place:
    """Where an instrument is used: its name in the lab, and the home folder."""

    name: str
    home: Path


@dataclass(frozen=True)
class Outcome:
    """Returned by a driver to name a declared outcome, or to set data that it cannot read back."""

    event: str | None = None
    result: Any = None
    data: Mapping[str, Any] = field(default_factory=dict)


def file_hash(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as file:
        return stream_hash(file, os.fstat(file.fileno()).st_size)


def stream_hash(file: Any, size: int) -> str:
    """SHA-256, or for a large file BLAKE3, which is as strong and keeps up with a detector."""
    if size > _LARGE_FILE:
        from blake3 import blake3

        return "blake3:" + hashlib.file_digest(file, blake3).hexdigest()  # type: ignore[type-var]
    return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


class JobRun(Protocol):
    """The `Run` that a job belongs to. Its steps give receipts, and its children records."""

    id: str
    instruments: list[str]

    def call(
        self,
        instrument: str,
        command: str,
        args: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
    ) -> Any: ...

    def map(self, steps: Iterable[Any], *, key: str, workers: int | None = None) -> list[Any]: ...

    def child(
        self,
        request: str | None = None,
        *,
        plan: Any = None,
        key: str,
        instruments: Collection[str] | None = None,
    ) -> Any: ...

    def recorded(self, key: str) -> Any: ...

    def steps(self, key: str) -> list[Any]: ...

    def ask(self, text: str, *, key: str) -> str: ...

    def state(self, instrument: str) -> Snapshot: ...

    def allowed(self) -> dict[str, list[str]]: ...

    def earlier_runs(self, most: int) -> list[tuple[str, str, str]]: ...

    def stop(self) -> None: ...

    @property
    def driven_by_model(self) -> bool: ...

    @property
    def folder(self) -> Path: ...

    @property
    def named_by_user(self) -> list[str]: ...


class Job:
    """A command in progress. A driver's method gets it by taking an argument named `job`.

    Attributes:
        key: the same on every attempt at this step, for a device that takes idempotency keys.
        expected: the instrument's data as the declaration predicts it afterwards.
        run: for further steps, keyed under this one.
    """

    def __init__(
        self,
        key: str,
        expected: Mapping[str, Any],
        run: JobRun,
        report: Callable[[float | None, str], None],
    ) -> None:
        self.key, self.expected, self.run = key, expected, run
        self.files: dict[str, dict[str, str]] = {"artifacts": {}, "inputs": {}}
        self._report = report
        self._cancelled = threading.Event()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        self._cancelled.set()

    def sleep(self, seconds: float) -> None:
        """Wait, but raise Stopped as soon as the step is stopped or times out."""
        if self._cancelled.wait(seconds):
            raise Stopped("it was stopped")

    def wait_for(self, call: Callable[[], T], seconds: float = math.inf) -> T:
        """Make a call that cannot be interrupted, and walk away from it if need be.

        Raises Stopped as `sleep` does, and TimeoutError after `seconds`.
        """
        task = Background(call)
        if task.wait(seconds, self._cancelled.is_set):
            return task.result()
        self.sleep(0)
        raise TimeoutError(f"no answer in {seconds:g} s")

    def progress(self, fraction: float | None, message: str = "") -> None:
        self._report(fraction, message)

    def artifact(self, path: str | os.PathLike[str]) -> None:
        """Put a finished output file, with its hash, on the receipt."""
        self.files["artifacts"][str(Path(path).absolute())] = file_hash(path)

    def input(self, path: str | os.PathLike[str]) -> None:
        """Put a file that was read, with its hash, on the receipt."""
        self.files["inputs"][str(Path(path).absolute())] = file_hash(path)


class GatedJob(Job):
    """A job as the gate makes it, with the terms that a remote instrument's server is told."""

    attempt: int = 0
    approved_by: str | None = None


class Driver(ABC):
    """Talks to one device, with a method for each command. The method returns when it has ended.

    `read` and `stop` may be called from another thread or process while a command runs. Any
    method may be `async def`, and is then awaited on an event loop that lasts as the process does.

    Attributes:
        address: names the device for every user of the host. Locks and memory go by it.
        simulated: whether it is safe to test on. Results say so when it is.
    """

    address: str | None = None
    simulated: bool = False

    @abstractmethod
    def stop(self) -> None:
        """Make the device safe, whatever it is doing."""

    def read(self) -> Reading:
        """What is true of the device now."""
        return Reading()

    def reset(self) -> None:  # noqa: B027 - optional
        """Clear a fault of the device's own, when a person runs `sciborg reset`."""

    def _leave_off(self) -> None:  # noqa: B027 - optional
        """Undo what was set up for a run, while a failure can still go into its answer."""

    def close(self) -> None:  # noqa: B027 - optional
        """Drop any connection."""

    @staticmethod
    def awaited(call: Callable[[], Awaitable[T]]) -> T:
        """What an `async` call returns, on the drivers' event loop, for code that is not async."""
        result: T = awaited(call)  # type: ignore[arg-type]
        return result

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        """Call the command's method. A driver that forwards every command overrides this."""
        method = getattr(self, command)
        wants_job = "job" in inspect.signature(method).parameters
        return method(**args, job=job) if wants_job else method(**args)


class KeyedDriver(Driver):
    """A driver for a server that leases its device, times its commands, and keeps their keys."""

    told_to_stop = False
    """Whether someone at the server has stopped the run that holds its lease."""
    device_reports = True
    """Whether its readings come from the device, and not from the server's memory."""
    last_stop = ""
    """Changes with each `sciborg stop` on the server's host."""

    @abstractmethod
    def take_lease(self, run: str) -> None:
        """Raises Busy if another has the device."""

    @abstractmethod
    def outcome_of(self, command: str, args: Mapping[str, Any], job: GatedJob) -> Outcome | None:
        """How the step `job.key` ended, or None if it never arrived and now never can.

        Raises DeviceError if it failed. Any other error means that the server cannot say.
        """
