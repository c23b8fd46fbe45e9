"""One instrument as a run uses it: its model, its driver, its lease and its remembered state."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import DeclarationError, DeviceError, describe
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.driver import Driver, Place
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Reading, Snapshot
from sciborg_graph._journal.locks import Lease
from sciborg_graph._journal.store import Store

READ_SECONDS = 10.0
STOP_SECONDS = 30.0
_RECENT_SECONDS = 0.02


def open_driver(name: str, instrument: Instrument, home: Path) -> Driver:
    """The instrument's driver. One with physical commands always has an address."""
    driver = instrument.driver(Place(name, home))
    kind = type(instrument).__name__
    if not isinstance(driver, Driver):
        raise DeclarationError(f"{kind}.driver() must return a sciborg_graph.Driver.")
    commands = instrument.declaration.commands
    if type(driver).perform is Driver.perform:
        for command in commands:
            if not callable(getattr(driver, command, None)):
                raise DeclarationError(
                    f"{type(driver).__name__} needs a method for {kind}'s command {command}."
                )
    physical = any(c.consequence.physical for c in commands.values() if c.name != "stop")
    if driver.address is None and physical:
        settings = _json.digest(_json.plain(instrument.settings))
        driver.address = f"simulator:{kind}-{name}" if driver.simulated else f"{kind}:{settings}"
    return driver


class Device:
    """An instrument with no address shares nothing, and its state lasts as long as `scope`."""

    def __init__(self, machine: Machine, store: Store, home: Path, scope: str = "") -> None:
        self.machine, self.name = machine, machine.name
        self.driver = driver = open_driver(self.name, machine.instrument, home)
        self.mutex = threading.RLock()
        self.lease: Lease | None = None
        self._latest: tuple[float, Snapshot | None] = (0.0, None)
        self._restored: tuple[Json | None, Snapshot] = (None, machine.initial)
        self._ledger = store.ledger
        self._key = (
            store.name_of(driver.address, home) if driver.address else f"{scope}:{self.name}"
        )
        self.reads_back = type(driver).read is not Driver.read

    def remembered(self) -> tuple[Snapshot, Json]:
        """The last recorded state, and the rest of what is kept with it."""
        kept = self._ledger.recall(self._key) or {}
        return self.restore(kept.get("state")), kept

    def restore(self, stored: Json | None) -> Snapshot:
        restored = self._restored
        if restored[0] != stored:
            restored = self._restored = stored, readback.restore(self.machine, stored)
        return restored[1]

    def note(self, state: Snapshot | None) -> None:
        """The state that a step's read-back has just found, or None when a step begins."""
        self._latest = time.monotonic(), state

    def recent_state(self) -> Snapshot | None:
        when, state = self._latest
        return state if time.monotonic() - when < _RECENT_SECONDS else None

    def memory(self, state: Snapshot, intent: str | None) -> dict[str, Json]:
        """What to store with an entry. `intent` names a physical step that has not ended."""
        return {self._key: {"state": state.to_json(), "intent": intent}}

    def reading(self) -> Reading:
        """Raises DeviceError if the device does not answer."""
        if not self.reads_back:
            return Reading()
        try:
            return Background(self.driver.read).within(READ_SECONDS)
        except Exception as error:
            raise DeviceError(describe(error)) from error

    def adopt(
        self, base: Snapshot, reading: Reading, last_seen: Snapshot | None = None
    ) -> Snapshot:
        return self.derive(readback.adopt(self.machine, base, reading), last_seen)

    def derive(self, state: Snapshot, last_seen: Snapshot | None = None) -> Snapshot:
        if type(self.machine.instrument).on_reading is Instrument.on_reading:
            return state
        view = self.machine.view(state)
        view.on_reading(self.machine.view(last_seen) if last_seen else None)
        return replace(state, data=self.machine.data_of(view))

    def observe(self) -> Snapshot:
        """The state now. A fault found here lasts only as long as its cause."""
        memory, kept = self.remembered()
        try:
            state = self.adopt(memory, self.reading(), None if kept.get("intent") else memory)
        except DeviceError as error:
            return replace(memory, fault=memory.fault or f"it cannot be read ({error})")
        if not state.fault and (broken := next(self.machine.broken(state), None)):
            return replace(state, fault=f"its state breaks the rule that {broken}")
        return state

    def stop(self) -> str | None:
        """Stop the device. Returns the reason if that failed."""
        self.note(None)
        return stop_all({self.name: self.driver})[self.name]


def observe_all(devices: Collection[Device]) -> dict[str, Snapshot]:
    """Fresh states. Devices are read side by side, so that slow ones do not add up."""
    slow = [device for device in devices if device.reads_back]
    tasks = {device.name: Background(device.observe) for device in slow[1:]}
    here = {device.name: device.observe() for device in devices if device.name not in tasks}
    return {d.name: here.get(d.name) or tasks[d.name].within(float("inf")) for d in devices}


def stop_all(drivers: dict[str, Driver]) -> dict[str, str | None]:
    """Stop every device at once, so that a hung one delays no other. None means it stopped."""
    tasks = {name: Background(driver.stop) for name, driver in drivers.items()}
    failures: dict[str, str | None] = dict.fromkeys(tasks)
    for name, task in tasks.items():
        try:
            task.within(STOP_SECONDS)
        except Exception as error:
            failures[name] = describe(error)
    return failures
