"""Simulated devices, which keep their state and their own log between runs as real ones do."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import DeviceError, Refused
from sciborg_graph._base.files import replacing
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.driver import Driver, Job, Place
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.readback import restore
from sciborg_graph._declaration.snapshot import Reading

if TYPE_CHECKING:
    from sciborg_graph._declaration.instrument import Instrument

FORMAT = 1
_PAGE = 4096


class Simulator(Driver):
    """Base for a simulator whose state is a JSON object, shared between processes.

    A change and its log entry are stored in one write, so a killed process leaves both or
    neither. The write overwrites a page in place, so that stop works on a full disk.
    """

    simulated = True

    def __init__(self, place: Place, initial: Mapping[str, Any]) -> None:
        self._initial = _json.dumps(initial)
        self._path = place.home / "simulators" / f"{type(self).__name__}-{place.name}.json"
        self.address = f"simulator:{self._path.stem}"

    def advance(self, state: Json) -> None:
        """Override to apply whatever time has done to the device since it was last looked at."""

    def state(self) -> Json:
        with self._opened() as (stored, _):
            state: Json = stored["state"]
            return state

    @contextmanager
    def changing(self, command: str | None = None, /, **args: Any) -> Iterator[Json]:
        """The state, to change in place. It is saved, and `command` logged, unless this raises."""
        with self._opened() as (stored, log):
            before = _json.dumps(stored["state"])
            yield stored["state"]
            if command is not None:
                with suppress(OSError):
                    _flush_last_entry(stored, log)
                    stored["log_size"] += len(stored["last"])
                stored["last"] = _json.dumps({"command": command, "args": _json.plain(args)}) + "\n"
            # A device that was never used has no page yet, and a full disk must not fail its stop.
            try:
                self._save(stored)
            except OSError:
                if before != _json.dumps(stored["state"]) or self._path.exists():
                    raise
            with suppress(OSError):
                _flush_last_entry(stored, log)

    def log(self) -> list[Json]:
        """Every command the device has carried out, by its own account."""
        with self._opened() as (stored, log):
            text = os.pread(log, stored["log_size"], 0).decode() + stored["last"]
        return [json.loads(line) for line in text.splitlines()]

    @contextmanager
    def _opened(self) -> Iterator[tuple[Json, int]]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        log = os.open(self._path.with_suffix(".log"), os.O_RDWR | os.O_CREAT, 0o644)
        try:
            fcntl.flock(log, fcntl.LOCK_EX)
            stored = self._load()
            self.advance(stored["state"])
            yield stored, log
        finally:
            os.close(log)

    def _load(self) -> Json:
        fresh = {"format": FORMAT, "state": json.loads(self._initial), "log_size": 0, "last": ""}
        try:
            stored: Json = json.loads(self._path.read_bytes())
        except FileNotFoundError:
            return fresh
        except ValueError:
            raise DeviceError(f"{self._path} is damaged. Delete it to start afresh") from None
        if stored["format"] > FORMAT:
            raise DeviceError(f"{self._path} is from a newer sciborg-graph. Upgrade to use it")
        return stored | {"state": fresh["state"] | stored["state"]}

    def _save(self, stored: Json) -> None:
        page = _json.dumps(stored).encode().ljust(_PAGE)
        if len(page) == _PAGE and self._path.exists() and self._path.stat().st_size == _PAGE:
            with self._path.open("r+b", buffering=0) as file:
                file.write(page)
        else:
            with replacing(self._path) as draft:
                draft.write_bytes(page)


def _flush_last_entry(stored: Json, log: int) -> None:
    os.pwrite(log, stored["last"].encode(), stored["log_size"])


class DeclaredSimulator(Simulator):
    """Does whatever the declaration predicts, at once. Its commands return no results."""

    def __init__(self, place: Place, instrument: Instrument) -> None:
        self._machine = Machine(place.name, instrument)
        named = Place(f"{type(instrument).__name__}-{place.name}", place.home)
        super().__init__(named, self._machine.initial.to_json())

    def read(self) -> Reading:
        state = self.state()
        return Reading(state["states"], state["data"])

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> None:
        self._apply(command, args)

    def stop(self) -> None:
        self._apply("stop", {})

    def _apply(self, command: str, args: Mapping[str, Any]) -> None:
        with self.changing(command, **args) as state:
            before = restore(self._machine, state)
            try:
                state.update(
                    self._machine.predict(before, command, _json.plain(args)).after.to_json()
                )
            except Refused as refusal:
                raise DeviceError(refusal.reason) from None
