"""Asks a run to pause before its next step."""

from __future__ import annotations

from sciborg_graph._base.errors import InputError
from sciborg_graph._gate.run_memory import RunMemory
from sciborg_graph._journal.record import current_status
from sciborg_graph._journal.store import Store


def ask_to_pause(store: Store, run: str) -> None:
    """Raises InputError unless the run is going on."""
    if (status := current_status(store.ledger.run(run), store)) != "running":
        raise InputError(f"The run {run} cannot be paused: it is {status}, and not running.")
    RunMemory(store.ledger, run).put("pause", "", {"asked": True})
