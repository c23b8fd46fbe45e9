"""Stops every run and device from outside. It waits for no lock or ledger."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sciborg_graph._base.errors import SciborgError, StorageError, describe
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._declaration.driver import Driver
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._gate.device import open_driver, stop_all
from sciborg_graph._journal import locks
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.lab_file import read_instrument

_DATABASE_SECONDS = 10.0


def stop_everything(store: Store, lab: Lab | None, flagged: list[Json]) -> Record:
    """Stop the lab's devices, and those of each run that `locks.flag_runs` found here.

    Runs on other hosts are told through the database, which must not hold up this host's stop.
    """
    elsewhere = Background(store.flag_runs_elsewhere)
    stopper = _Stopper(store.home)
    stopper.stop([*(lab.instruments.items() if lab else ()), *stopper.instruments_of(flagged)])
    try:
        others = elsewhere.within(_DATABASE_SECONDS)
    except (SciborgError, TimeoutError) as error:
        reason = f"its runs could not be told ({describe(error).rstrip('.')})"
        stopper.receipts.append(Receipt("any other host", "stop", "failed", reason=reason))
    else:
        # A run that is alive stops its own devices, which this host may not be able to reach.
        here = {run.get("run") for run in flagged}
        flagged = flagged + (others := [run for run in others if run["run"] not in here])
        stopper.stop(stopper.instruments_of([run for run in others if not run["alive"]]))
    return _record(
        store, stopper.receipts, [run.get("run", "?") for run in flagged if run["alive"]]
    )


def stop_instrument(store: Store, name: str, instrument: Instrument) -> Record:
    """Stop one device, and tell the run on this host that holds it."""
    stopper = _Stopper(store.home)
    stopper.stop([(name, instrument)])
    return _record(store, stopper.receipts, [])


class _Stopper:
    def __init__(self, home: Path) -> None:
        self.receipts: list[Receipt] = []
        self._home = home
        self._names: dict[str, str] = {}

    def instruments_of(self, runs: list[Json]) -> list[tuple[str, Instrument]]:
        found = []
        for table in filter(None, (run.get("lab") for run in runs)):
            for name, settings in table["instruments"].items():
                try:
                    if settings["use"] is not None:
                        found.append((name, read_instrument(settings, table["folder"])))
                except SciborgError as error:
                    self.receipts.append(Receipt(name, "stop", "failed", reason=str(error)))
        return found

    def stop(self, instruments: list[tuple[str, Instrument]]) -> None:
        drivers: dict[str, Driver] = {}
        for name, instrument in instruments:
            try:
                driver = open_driver(name, instrument, self._home)
            except Exception as error:
                self.receipts.append(Receipt(name, "stop", "failed", reason=describe(error)))
                continue
            if driver.address and driver.address not in self._names:
                drivers[driver.address], self._names[driver.address] = driver, name
                locks.request_stop(locks.device_lock(self._home, driver.address))
        self.receipts += [
            Receipt(self._names[address], "stop", "failed" if failure else "done", reason=failure)
            for address, failure in stop_all(drivers).items()
        ]
        for driver in drivers.values():
            with suppress(Exception):
                driver.close()


def _record(store: Store, receipts: list[Receipt], told: list[str]) -> Record:
    stopped = [receipt.instrument for receipt in receipts if receipt.outcome == "done"]
    lines = [f"Stopped {', '.join(stopped)}."] if stopped else []
    lines += [f"Told the run {run} to stop." for run in told]
    lines += [f"{r.instrument} DID NOT STOP: {r.reason}." for r in receipts if r.outcome != "done"]
    status = "done" if len(stopped) == len(receipts) else "failed"
    answer = "\n".join(lines) or "There was nothing to stop."
    ledger, run = store.ledger, new_run_id()

    def write() -> None:
        ledger.start(run, "stop", None, {"stopped_runs": told})
        for number, receipt in enumerate(receipts, 1):
            ledger.append(run, "receipt", str(number), replace(receipt, key=str(number)).stored())
        ledger.append(run, "end", "", {"status": status, "answer": answer}, status=status)

    try:
        ledger.together(write)
        return read_record(store, run)
    except StorageError as error:
        return Record(None, status, f"{answer}\nThis was not recorded. {error}", steps=receipts)
