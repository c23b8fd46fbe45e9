"""Stands between the gate and a driver: counts what gets through, and makes things go wrong."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from sciborg_graph._base.errors import DeviceError
from sciborg_graph._base.threads import awaited
from sciborg_graph._declaration.driver import Driver, Job
from sciborg_graph._declaration.snapshot import Reading

DEVICE_ERROR = "the device reports an error"
LOST_REPLY = "its reply is lost"
OFFLINE = "the device is offline"
STOPPED = "it is stopped midway"
CRASH_BEFORE = "the process dies just before it"
CRASH_DURING = "the process dies in it"
CRASH_AFTER = "the process dies just after it"
NEW_DRIVER = "its driver is built anew first, as in a new run"
FAULTS = (DEVICE_ERROR, LOST_REPLY, OFFLINE, STOPPED)
CRASHES = (CRASH_BEFORE, CRASH_DURING, CRASH_AFTER)


class Crash(BaseException):
    """The process has died. From here on it reaches neither the device nor the ledger."""


class Probe(Driver):
    """A driver's waits (`job.sleep`) are where it is stopped or killed midway.

    Attributes:
        calls: how often the driver was given the current step.
        after_stop: what the device read just after it was stopped in that step.
    """

    def __init__(self, inner: Driver) -> None:
        self.inner, self.address, self.simulated = inner, inner.address, inner.simulated
        self.dead = False
        self.arm(None, float("inf"))

    def arm(self, mishap: str | None, patience: float) -> None:
        """Begin a step. One that still waits after `patience` seconds is stopped."""
        self.mishap, self.patience, self.calls = mishap, patience, 0
        self.after_stop: Reading | None = None
        self.error: BaseException | None = None
        self.returned: Any = None

    def read(self) -> Reading:
        if self.mishap == OFFLINE:
            raise ConnectionError(OFFLINE)
        return awaited(self.inner.read)

    def stop(self) -> None:
        if not self.dead:
            awaited(self.inner.stop)

    def reset(self) -> None:
        awaited(self.inner.reset)

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        mishap, self.mishap = self.mishap, None
        if mishap == DEVICE_ERROR:
            raise DeviceError(DEVICE_ERROR)
        if mishap == CRASH_BEFORE:
            self._die()
        self.calls += 1
        vars(job)["sleep"] = self._watched(job.sleep, mishap)
        try:
            self.returned = awaited(
                lambda: self.inner.perform(command, args, job), lambda: job.cancelled
            )
        except Exception as error:
            self.error = error
            raise
        if mishap in (CRASH_DURING, CRASH_AFTER):
            self._die()
        if mishap == LOST_REPLY:
            raise ConnectionError(LOST_REPLY)
        return self.returned

    def _watched(self, sleep: Callable[[float], None], mishap: str | None) -> Any:
        deadline = time.monotonic() + self.patience

        def watched(seconds: float) -> None:
            if mishap == CRASH_DURING:
                self._die()
            if mishap == STOPPED or time.monotonic() + seconds > deadline:
                awaited(self.inner.stop)
                self.after_stop = self.inner.read()
                raise DeviceError(STOPPED)
            sleep(seconds)

        return watched

    def _die(self) -> None:
        self.dead = True
        raise Crash
