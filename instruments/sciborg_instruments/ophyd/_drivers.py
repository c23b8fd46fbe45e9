"""The drivers: one for a device that moves along an axis, and one for any other."""

from __future__ import annotations

import hashlib
import json
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sciborg_graph import DeviceError, Driver, Job, Outcome, Reading, replacing
from sciborg_instruments._adapting.declaring import identifier
from sciborg_instruments._adapting.loading import in_words, unless_stopped
from sciborg_instruments.motor._driver import MotorDriver, Port
from sciborg_instruments.motor._fields import Fields
from sciborg_instruments.ophyd import _files
from sciborg_instruments.ophyd._device import POLL_SECONDS, Handle, failure_of
from sciborg_instruments.ophyd._ports import DevicePort
from sciborg_instruments.ophyd._shape import Shape, names_of, position_of, readings_of

ASSETS_SUFFIX = ".assets.json"
_INVALID = (3, -1)  # as ophyd and as ophyd-async give that severity
_LAG_SECONDS, _STATUS_SECONDS = 2.0, 0.5
_SETTLING_SECONDS, _STOP_SECONDS = 600.0, 10.0


def state_of(choice: Any) -> str:
    """The state of a device that is at one of its choices."""
    words = {True: "on", False: "off"}[choice] if isinstance(choice, bool) else str(choice)
    taken = ("stop", "read", "move_to", "name", "states", "send", "start", "model", "between")
    return identifier(words.lower(), taken)


class Sampler:
    """Takes one reading, as a step of a Bluesky scan does."""

    def __init__(self, handle: Handle, shape: Shape, home: Path) -> None:
        self._handle, self._shape, self._folder = handle, shape, home / "results" / "assets"
        self._written: set[Path] = set()
        self.trigger: Any = None

    def take(self, job: Job) -> dict[str, Any]:
        try:
            self._handle.connect()
            return self._frame(job) if self._shape.writes_files else self._values(job)
        except (DeviceError, OSError):
            raise
        except Exception as error:
            unless_stopped(job)
            raise DeviceError(f"it cannot be read ({in_words(error)})") from error

    def _values(self, job: Job) -> dict[str, Any]:
        handle = self._handle
        if self._shape.triggers:
            handle.stage()
            self.trigger = handle.begin(handle.device.trigger)
            handle.finish(self.trigger, job)
        readings = readings_of(handle, self._shape)
        for key, reading in readings.items():
            if reading.get("alarm_severity") in _INVALID:
                raise DeviceError(f"{key} is in an INVALID alarm, so its value means nothing")
        return {
            name: getattr(value := readings[key]["value"], "value", value)
            for key, name in names_of(readings).items()
        }

    def _frame(self, job: Job) -> dict[str, Any]:
        """Each reading is staged apart, so that its file is closed and its hash holds."""
        handle = self._handle
        handle.unstage(for_all=True)
        handle.stage()
        try:
            values = self._values(job)
            described, assets = handle.describe(), _files.collect(handle)
            raw = {key: reading["value"] for key, reading in handle.read().items()}
        finally:
            handle.unstage(for_all=True)
        files, absent = _files.files_of(assets)
        if again := self._written.intersection(files):
            raise DeviceError(
                f"it wrote over {min(again)}, which held an earlier reading. Have it name each "
                "file afresh, as UUIDFilenameProvider does"
            )
        self._written.update(files)
        for path in files:
            job.artifact(path)
        outside = {key: about for key, about in described.items() if about.get("external")}
        self._keep(job, outside, {key: raw[key] for key in outside if key in raw}, assets)
        paths = [str(path) for path in (*files, *absent)]
        first = next(iter(paths), None)
        result = values | {
            name: first for key, name in names_of(described).items() if key in outside
        }
        result |= {"file": first, "files": paths if len(paths) > 1 else None}
        if absent:
            result["notice"] = f"{absent[0]} is not on this host, so it was not checked or hashed."
        return result

    def _keep(self, job: Job, keys: Any, values: Any, assets: list[_files.Asset]) -> None:
        """The detector's own documents, which an export to Bluesky passes on."""
        names = names_of(keys)
        kept = {"format": 1, "keys": keys, "names": names, "values": values, "assets": assets}
        text = json.dumps(kept, default=lambda value: getattr(value, "tolist", value.__str__)())
        path = self._folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}{ASSETS_SUFFIX}"
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(text)
        job.artifact(path)


class ReadableMotor(MotorDriver):
    def __init__(self, port: Port, settings: Any, sampler: Sampler) -> None:
        super().__init__(port, settings)
        self._sampler = sampler

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        return self._sampler.take(job) if command == "read" else super().perform(command, args, job)


class AxisDriver(ReadableMotor):
    """A move is done only if the device's status and its read-back both say so."""

    port: DevicePort

    def status(self) -> Fields:
        found = super().status()
        return found | {"velocity": found["velocity"] or None}

    def move_to(self, job: Job, **_: Any) -> Outcome:
        port = self.port
        port.handle.connect()
        port.handle.stage()
        port.forget()
        try:
            arrival = super().move_to(job)
        except DeviceError as error:
            said = failure_of(port.status())
            raise DeviceError(f"{error}, and {said}" if said else str(error)) from None
        status = port.status()
        # A classic EpicsMotor's status never ends if its monitor misses the fall of DMOV.
        may_never_end = port.shape.record and not port.handle.is_async
        settling = (getattr(port.handle.device, "settle_time", 0) or 0) + _STATUS_SECONDS
        try:
            port.handle.finish(status, job, settling if may_never_end else _SETTLING_SECONDS)
        except TimeoutError:
            if not may_never_end:
                raise DeviceError("it is there, but its status never ended") from None
        return arrival

    move_by = jog = move_to

    def _leave_off(self) -> None:
        self.port.handle.unstage()

    def _seconds_to_stall(self) -> float:
        """With no velocity, a read-back may stand still until the very end."""
        is_paced = self.port.shape.record or self.port.shape.has_velocity
        return super()._seconds_to_stall() if is_paced and not self.simulated else math.inf


class DeviceDriver(Driver):
    """For a device that is read, or triggered, or set to one of a few choices."""

    def __init__(self, handle: Handle, shape: Shape, address: str, home: Path) -> None:
        self._handle, self._shape, self.address = handle, shape, address
        self.simulated = handle.simulated or handle.is_mock
        self._sampler = Sampler(handle, shape, home)

    def read(self) -> Reading:
        handle, shape = self._handle, self._shape
        handle.connect()
        if shape.choices:
            choice = self._choice()
            return Reading(["between" if choice is None else state_of(choice)])
        if shape.triggers:
            return Reading(
                ["idle" if getattr(self._sampler.trigger, "done", True) else "acquiring"]
            )
        readings, signals = readings_of(handle, shape), shape.signals or {}
        return Reading(
            data={
                name: _usable(readings[signal.key])
                for name, signal in signals.items()
                if signal.dtype in ("number", "integer")
            }
        )

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        if command == "read":
            return self._sampler.take(job)
        self._handle.connect()
        self._handle.stage()
        self._choose(args["position"], job)
        return {"position": args["position"]}

    def _choose(self, wanted: Any, job: Job | None, seconds: float = math.inf) -> None:
        handle = self._handle
        handle.finish(handle.begin(lambda: handle.device.set(wanted)), job, seconds)
        deadline = time.monotonic() + _LAG_SECONDS
        while self._choice() != wanted:
            if time.monotonic() > deadline:
                raise DeviceError(f"it reads {position_of(handle)!r}, not {wanted!r}")
            job.sleep(POLL_SECONDS) if job else time.sleep(POLL_SECONDS)

    def _make_safe(self) -> None:
        try:
            self._handle.halt()
        finally:
            if self._shape.stop_to is not None:
                self._handle.connect()
                self._choose(self._shape.stop_to, None, _STOP_SECONDS)

    def stop(self) -> None:
        handle, trigger = self._handle, self._sampler.trigger
        try:
            self._make_safe()
        finally:
            if task := getattr(trigger, "task", None):
                handle.call(task.cancel)
            handle.disarm() if self._shape.triggers else handle.unstage()

    def close(self) -> None:
        self._handle.unstage()

    _leave_off = close

    def _choice(self) -> Any:
        now, choices = position_of(self._handle), self._shape.choices
        listed = self._shape.about.get("enum_strs") or ()
        if type(now) is int and now in range(len(listed)):
            now = listed[now]
        return next((choice for choice in choices if choice == now), None)


def _usable(reading: Mapping[str, Any]) -> float | None:
    value = float(reading["value"])
    return value if math.isfinite(value) and reading.get("alarm_severity") not in _INVALID else None
