"""Keeps the proofs of the jobs that wait true, while the lab changes around them."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from sciborg_graph._queue.queue import Queue

_NEWEST_RUNS = 20
_LEAST_REST = 1.0
_RESTS_PER_PROOF = 5


class Upkeep:
    """Call `look` every so often. Devices are read only once there is a sign of a change.

    `readings` gives whatever the caller knows of the devices anyway.
    """

    def __init__(self, queue: Queue, readings: Callable[[], object]) -> None:
        self._queue, self._readings = queue, readings
        self._proved_at: object = None
        self._due = 0.0

    def look(self) -> None:
        if (began := time.monotonic()) < self._due:
            return
        try:
            if (signs := self._signs()) != self._proved_at and self._queue.prove_again():
                self._proved_at = signs
        finally:
            ended = time.monotonic()
            self._due = ended + max(_LEAST_REST, _RESTS_PER_PROOF * (ended - began))

    def _signs(self) -> object:
        store, file = self._queue.store, self._queue.lab_file
        rows = (*store.ledger.runs(_NEWEST_RUNS), *store.ledger.unsettled())
        addresses = {
            each for job in self._queue.stored().unfinished for each in job.needs.addresses
        }
        holders = {address: store.run_holding(address) for address in addresses}
        edited = file and Path(file).exists() and Path(file).stat().st_mtime_ns
        return [(row.id, row.status) for row in rows], holders, edited, self._readings()
