"""What the lab and its runs look like now, for the command line, the console and MCP alike."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Self

from sciborg_graph._base.errors import InputError, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._gate.device import Device, observe_all
from sciborg_graph._journal.entries import Task
from sciborg_graph._journal.ledger import RunRow
from sciborg_graph._journal.record import current_status
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.model import LabModel, States

STATUSES = (
    *("done", "refused", "failed", "stopped"),
    *("waiting", "paused", "running", "stopping", "crashed"),
)
_SETTLED = {*STATUSES[:4]}


def list_runs(store: Store, limit: int) -> list[Json]:
    return [as_listed(store, row) for row in store.ledger.runs(limit)]


def find_runs(
    store: Store, words: str, statuses: Collection[str], limit: int, offset: int = 0
) -> tuple[list[Json], int]:
    """A page of the runs that have these words and one of these statuses, and how many do."""
    if unknown := [status for status in statuses if status not in STATUSES]:
        raise InputError(f"No run is {brief(unknown[0])}. {near_miss(unknown[0], STATUSES)}")
    ledger = store.ledger
    # The ledger cannot know that a run has crashed, or was stopped from another home.
    unsettled = ledger.unsettled() if statuses else []
    also = [row.id for row in unsettled if current_status(row, store) in statuses]
    stored = _SETTLED.intersection(statuses) if statuses else None
    rows, count = ledger.search(words, stored, also, limit, offset)
    return [as_listed(store, row) for row in rows], count


def as_listed(store: Store, row: RunRow) -> Json:
    task = store.ledger.get(row.id, Task)
    return {
        "run_id": row.id,
        "status": current_status(row, store),
        "started": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(row.started)),
        "title": row.title,
        "entries": row.length,
        "dry_run": bool(task and task.dry_run),
    }


class Overview:
    """Reads the instruments, and takes no lock. Those with no address are as `conversation` has them."""

    def __init__(
        self,
        model: LabModel,
        store: Store,
        conversation: str | None = None,
        kind: type[Device] = Device,
    ) -> None:
        self._model, self._store = model, store
        self.devices = {
            name: kind(model.machines[name], store, store.home, f"conversation:{conversation}")
            for name in model.lab.instruments
        }

    def follow(self, conversation: str) -> None:
        for device in self.devices.values():
            if not device.driver.address:
                device.memory_key = f"conversation:{conversation}:{device.name}"

    def read(self, names: Collection[str] | None = None) -> dict[str, Json]:
        names = self.devices if names is None else names
        tied = (rule.instruments for rule in self._model.lab.interlocks)
        needed = {*names, *(name for both in tied if {*names} & {*both} for name in both)}
        states = observe_all([self.devices[name] for name in needed])
        return {name: self.describe(name, states) for name in names}

    def describe(self, name: str, states: States) -> Json:
        device = self.devices[name]
        address = device.driver.address
        return {
            "state": states[name].to_json(),
            "text": device.machine.show_state(states[name]),
            "active": device.machine.is_active(states[name]),
            "fault": device.machine.fault(states[name]),
            "allowed": self._model.allowed(states, name),
            "held_by": self._store.run_holding(address) if address else None,
            "simulated": device.driver.simulated,
        }

    def close(self) -> None:
        for device in self.devices.values():
            device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
