"""One way to call a device, whether it is of ophyd or of ophyd-async."""

from __future__ import annotations

import asyncio
import importlib.util
import inspect
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sciborg_graph import DeviceError, Driver, Job
from sciborg_instruments._adapting.loading import Unusable, in_words, load
from sciborg_instruments._adapting.units import spelled

POLL_SECONDS = 0.005
_CONNECT_SECONDS, _CALL_SECONDS, _STAGE_SECONDS = 5.0, 8.0, 25.0
_SIMULATORS = ("ophyd.sim", "ophyd_async.sim")

# Bluesky stages a device's root, which several instruments may share. By the root's id.
_stagers: dict[int, set[Handle]] = {}
_staging = threading.RLock()


def loaded(name: str, folder: Path) -> Handle:
    """Raises Unusable."""
    if importlib.util.find_spec("ophyd_async"):
        _loop()  # `with init_devices():` needs one as the module is imported
    device = load(name, folder)
    if inspect.isclass(device) or not (hasattr(device, "read") or hasattr(device, "set")):
        what = "a class" if inspect.isclass(device) else f"a {type(device).__name__}"
        raise Unusable(
            f"{name} is {what}, and no device that can be read or moved. Name an instance, "
            "or the part of it that can"
        )
    if hasattr(device, "set_name") and not device.name:
        device.set_name(name.rpartition(":")[2].replace(".", "-"))
    return Handle(device)


class Handle:
    """Its calls may come from any thread. An async device's are made on Bluesky's event loop."""

    def __init__(self, device: Any) -> None:
        self.device, self.root = device, device
        while getattr(self.root, "parent", None) is not None:
            self.root = self.root.parent
        self.is_async = any(
            inspect.iscoroutinefunction(getattr(device, name, None))
            for name in ("connect", "read", "locate")
        )
        self.simulated = type(device).__module__.startswith(_SIMULATORS)
        self.readback: tuple[Any, str] | None = None
        """What to read for its position, and the key there, if not the device's own word."""
        self._is_connected = False

    def call(self, work: Callable[[], Any], seconds: float = _CALL_SECONDS) -> Any:
        """What `work` returns. A coroutine is awaited, and a status is not."""
        if not self.is_async:
            return work()

        async def on_the_loop() -> Any:
            value = work()
            return await value if inspect.iscoroutine(value) else value

        future = asyncio.run_coroutine_threadsafe(on_the_loop(), _loop())
        try:
            return future.result(seconds)
        finally:
            future.cancel()

    def begin(self, work: Callable[[], Any]) -> Any:
        """The status that `work` returns. Its failure is ours to report, and not asyncio's to log."""

        def begun() -> Any:
            status = work()
            if self.is_async and hasattr(status, "add_callback"):
                status.add_callback(failure_of)
            return status

        return self.call(begun)

    def connect(self) -> None:
        device = self.device
        if self._is_connected:
            return
        if hasattr(device, "wait_for_connection"):
            if not getattr(device, "connected", False):
                device.wait_for_connection(timeout=_CONNECT_SECONDS)
        elif self.is_async and hasattr(device, "connect") and not self.is_mock:
            self.call(lambda: device.connect(timeout=_CONNECT_SECONDS))
        self._is_connected = True

    @property
    def is_mock(self) -> bool:
        """To connect such a device again would put it on the real signals."""
        return getattr(self.device, "_mock", None) is not None

    def value(self, *names: str) -> Any:
        """That of the first of these signals or attributes that the device has, or None."""
        for name in names:
            if (part := getattr(self.device, name, None)) is None:
                continue
            getter = getattr(part, "get_value", None) or getattr(part, "get", None)
            return self.call(getter) if getter else part
        return None

    def stated_unit(self, name: str) -> str:
        """The unit that one of its signals gives for itself, if it does."""
        part = getattr(self.device, name, None)
        described = self.call(part.describe) if hasattr(part, "describe") else {}  # type: ignore[union-attr]
        stated = [each.get("units") for each in described.values()]
        return spelled(
            next(filter(None, [*stated, getattr(part, "metadata", {}).get("units")]), "")
        )

    def read(self) -> dict[str, Any]:
        return dict(self.call(self.device.read))

    def describe(self) -> dict[str, Any]:
        return dict(self.call(self.device.describe))

    def finish(self, status: Any, job: Job | None, seconds: float = float("inf")) -> None:
        """Wait for a status. Raises DeviceError if it failed."""
        deadline = time.monotonic() + seconds
        while hasattr(status, "done") and not status.done:
            if time.monotonic() > deadline:
                raise TimeoutError(f"no answer in {seconds:g} s")
            job.sleep(POLL_SECONDS) if job else time.sleep(POLL_SECONDS)
        if problem := failure_of(status):
            raise DeviceError(problem)

    def stage(self) -> None:
        with _staging:
            holders = _stagers.setdefault(id(self.root), set())
            if not holders and hasattr(self.root, "stage"):
                try:
                    self.finish(self.call(self.root.stage), None, _STAGE_SECONDS)
                except Exception as error:
                    raise DeviceError(f"it cannot be staged ({in_words(error)})") from error
            holders.add(self)

    def unstage(self, *, for_all: bool = False) -> None:
        """Those who share its root stage it again before their next command."""
        with _staging:
            holders = _stagers.get(id(self.root), set())
            if not (self in holders or (for_all and holders)):
                return
            holders.clear() if for_all else holders.discard(self)
            if not holders and hasattr(self.root, "unstage"):
                try:
                    self.finish(self.call(self.root.unstage), None, _STAGE_SECONDS)
                except Exception as error:
                    raise DeviceError(f"it cannot be unstaged ({in_words(error)})") from error

    def disarm(self) -> None:
        """End an acquisition, even one that a process which is gone began."""
        self.connect()
        acquire = getattr(getattr(self.device, "cam", None), "acquire", None)
        if hasattr(acquire, "put"):
            acquire.put(0)  # type: ignore[union-attr]
        with _staging:
            _stagers.setdefault(id(self.root), set()).update([self] * self._stages_alone())
            self.unstage(for_all=True)

    def _stages_alone(self) -> bool:
        """Whether unstaging it is how it is disarmed, and is safe though it was never staged."""
        return self.is_async and hasattr(self.device, "prepare") and self.root is self.device

    def halt(self) -> None:
        if hasattr(self.device, "stop"):
            self.connect()
            self.call(self.device.stop, _STAGE_SECONDS)


def failure_of(status: Any) -> str | None:
    if not getattr(status, "done", False) or status.success:
        return None
    error = status.exception() if hasattr(status, "exception") else None
    return f"the device reports that it failed ({in_words(error) if error else 'no reason given'})"


def _loop() -> Any:
    """A device belongs to the loop that it was connected on, which may be a RunEngine's."""
    from bluesky.run_engine import get_bluesky_event_loop, set_bluesky_event_loop

    async def running() -> Any:
        return asyncio.get_running_loop()

    if (loop := get_bluesky_event_loop()) is None or not loop.is_running():
        set_bluesky_event_loop(loop := Driver.awaited(running))
    return loop
