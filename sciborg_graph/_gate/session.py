"""What a process holds while it works on a run: the run's lock, its devices and its stop."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import Busy, InputError, Stopped
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import POLL_SECONDS, Background
from sciborg_graph._declaration.driver import Driver, KeyedDriver
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.device import STOP_SECONDS, Device, observe_all, stop_all
from sciborg_graph._gate.executor import LOCAL
from sciborg_graph._journal.ledger import Entry
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.model import LabModel

T = TypeVar("T")
Listener = Callable[[Json], None]
_ENTRIES_KEPT = 64


class Session:
    def __init__(self, run: str, model: LabModel, store: Store, conversation: str | None) -> None:
        self.id, self.model, self.store, self.ledger = run, model, store, store.ledger
        self._kept: dict[tuple[str, str], Entry] = {}
        self.home = store.simulators_of(self.recorded("start", "") or {})
        self.conversation = conversation
        self.listeners: list[Listener] = []
        self.executor = LOCAL
        self.approved_in_advance = False
        self.why_no_steps: str | None = None
        self.stop_failures: dict[str, str | None] = {}
        self._stop, self._closed, self._halted = (threading.Event() for _ in range(3))
        self._leasing = threading.Lock()
        scope = f"conversation:{conversation}" if conversation else f"run:{run}"
        self.devices = {
            name: Device(machine, store, self.home, scope)
            for name, machine in model.machines.items()
        }
        self._check_addresses()
        # `sciborg stop` finds the devices from this file, so that it needs no ledger.
        self._lease = store.lease_run(run, {"run": run, "lab": model.lab.to_json()})
        threading.Thread(target=self._watch, daemon=True).start()

    def _check_addresses(self) -> None:
        names: dict[str, str] = {}
        for name, device in self.devices.items():
            address = device.driver.address
            if address is not None and names.setdefault(address, name) != name:
                raise InputError(
                    f"{names[address]} and {name} are the same device ({address}). Remove one."
                )

    def record(self, kind: str, key: str | None, body: Json, **extras: Any) -> Entry:
        return self._keep(self.ledger.append(self.id, kind, key, body, **extras))

    def recorded(self, kind: str, key: str) -> Json | None:
        entry = self._kept.get((kind, key)) or self.ledger.get(self.id, kind, key)
        return self._keep(entry).body if entry else None

    def _keep(self, entry: Entry) -> Entry:
        """An entry never changes, and each node would read the last few again."""
        if len(self._kept) >= _ENTRIES_KEPT:
            self._kept = {}
        self._kept[entry.kind, entry.key] = entry
        return entry

    def emit(self, event: str, **details: Any) -> None:
        for listener in tuple(self.listeners):
            # A broken display must not come between an action and its receipt.
            with suppress(Exception):
                listener({"event": event, "run_id": self.id, **details})

    def observe(self, names: Iterable[str], *, recent: bool = False) -> dict[str, Snapshot]:
        """Fresh states. For planning, though never for acting, a `recent` one is as good."""
        devices = [self.devices[name] for name in names]
        known = {device.name: device.recent_state() if recent else None for device in devices}
        fresh = observe_all([device for device in devices if known[device.name] is None])
        return {name: state or fresh[name] for name, state in known.items()}

    def seen(self, name: str) -> Json | None:
        """The state this run last knew an instrument to be in."""
        return self.ledger.recall(f"seen:{self.id}:{name}")

    def as_seen(self, states: dict[str, Json]) -> dict[str, Json]:
        return {f"seen:{self.id}:{name}": state for name, state in states.items()}

    def lease(self, names: Iterable[str]) -> None:
        """Hold these devices until the session closes. Raises Busy, naming the holder."""
        with self._leasing:
            for device in (self.devices[name] for name in sorted(names)):
                if device.lease is None and (address := device.driver.address):
                    device.lease = self.store.lease_device(address, self.home, device.name, self.id)
                    if isinstance(device.driver, KeyedDriver):
                        self._lease_from_its_server(device, device.driver)

    def _lease_from_its_server(self, device: Device, driver: KeyedDriver) -> None:
        try:
            # A run's id is unique only in its own home or database.
            driver.take_lease(f"{self.id} ({_json.digest(self.ledger.run(self.id).started)[:8]})")
        except Busy:
            # Only what this run holds is stopped with it.
            lease, device.lease = device.lease, None
            if lease is not None:
                lease.release()
            raise

    @contextmanager
    def holding(
        self, names: list[str], lent: Mapping[str, threading.RLock] | None = None
    ) -> Iterator[None]:
        """Lease the devices, and keep this run's other threads off them."""
        self.lease(names)
        with ExitStack() as stack:
            for name in names:
                stack.enter_context((lent or {}).get(name) or self.devices[name].mutex)
            yield

    def check_leases(self, names: Iterable[str]) -> None:
        for lease in (self._lease, *(self.devices[name].lease for name in names)):
            if lease is not None:
                lease.check()

    def request_stop(self) -> None:
        self._stop.set()

    def stop_requested(self) -> bool:
        leases = (self._lease, *(device.lease for device in self.devices.values()))
        if not self._stop.is_set() and any(lease and lease.stop_requested() for lease in leases):
            self._stop.set()
        return self._stop.is_set()

    def check_stop(self) -> None:
        if self.stop_requested():
            raise Stopped("The run was stopped.")

    def interruptible(self, work: Callable[[], T], seconds: float) -> T | None:
        """Do slow work, such as asking a model. None if it takes too long. Raises Stopped."""
        task = Background(work)
        ended = task.wait(seconds, self.stop_requested)
        self.check_stop()
        return task.result() if ended else None

    def halt(self) -> None:
        """Stop every device that this run holds, and wait until that has been tried."""
        self.request_stop()
        self._halted.wait(STOP_SECONDS + 1)

    def _watch(self) -> None:
        # On a thread of its own, so that stop goes through wherever the run is stuck.
        while not self.stop_requested():
            if self._closed.wait(POLL_SECONDS):
                break
        else:
            held: dict[str, Driver] = {n: d.driver for n, d in self.devices.items() if d.lease}
            self.stop_failures = stop_all(held)
        self._halted.set()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        if self.closed:
            return
        if self.stop_requested():
            self.halt()
        self._closed.set()
        for device in self.devices.values():
            with suppress(Exception):
                device.driver.close()
            if device.lease is not None:
                device.lease.release()
        self._lease.release(remove=True)
