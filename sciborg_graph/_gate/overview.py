"""What the lab and its runs look like now, for the command line, the console and MCP alike."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Self

from sciborg_graph._base.json import Json
from sciborg_graph._gate.device import Device, observe_all
from sciborg_graph._journal.record import current_status
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.model import LabModel


def list_runs(store: Store, limit: int) -> list[Json]:
    return [
        {
            "run_id": row.id,
            "status": current_status(row, store),
            "started": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(row.started)),
            "title": row.title,
            "entries": row.length,
        }
        for row in store.ledger.runs(limit)
    ]


class Overview:
    """Reads the instruments, and takes no lock. Those with no address are as `conversation` has them."""

    def __init__(self, model: LabModel, store: Store, conversation: str | None = None) -> None:
        self._model, self._store = model, store
        self.devices = {
            name: Device(model.machines[name], store, store.home, f"conversation:{conversation}")
            for name in model.lab.instruments
        }

    def read(self, names: Collection[str] | None = None) -> dict[str, Json]:
        names = self.devices if names is None else names
        tied = (rule.instruments for rule in self._model.lab.interlocks)
        needed = {*names, *(name for both in tied if {*names} & {*both} for name in both)}
        states, found = observe_all([self.devices[name] for name in needed]), {}
        for name in names:
            device = self.devices[name]
            address = device.driver.address
            found[name] = {
                "state": states[name].to_json(),
                "text": device.machine.show_state(states[name]),
                "active": device.machine.is_active(states[name]),
                "fault": device.machine.fault(states[name]),
                "allowed": self._model.allowed(states, name),
                "held_by": self._store.run_holding(address) if address else None,
                "simulated": device.driver.simulated,
            }
        return found

    def close(self) -> None:
        for device in self.devices.values():
            device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
