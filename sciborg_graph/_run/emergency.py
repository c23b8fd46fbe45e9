"""Stops every run and device from outside. It waits for no lock or ledger."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sciborg_graph._driver import Driver
from sciborg_graph._errors import SciborgError, StorageError, describe
from sciborg_graph._json import Json
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.lab_file import read_instrument
from sciborg_graph._run.device import open_driver, stop_all
from sciborg_graph._run.receipt import Receipt
from sciborg_graph._run.record import Record, read_record
from sciborg_graph._store import locks
from sciborg_graph._store.home import new_run_id
from sciborg_graph._store.ledger import Ledger


def stop_everything(home: Path, lab: Lab | None, flagged: list[Json]) -> Record:
    """Stop the lab's devices, and those of each run that `locks.flag_runs` found."""
    stored = [run.get("lab") for run in flagged]
    told = [run.get("run", "?") for run in flagged if run["alive"]]
    instruments = list(lab.instruments.items()) if lab else []
    problems = []
    for table in filter(None, stored):
        for name, settings in table["instruments"].items():
            try:
                if settings["use"] is not None:
                    instruments.append((name, read_instrument(settings, table["folder"])))
            except SciborgError as error:
                problems.append(Receipt(name, "stop", "failed", reason=str(error)))
    drivers: dict[str, Driver] = {}
    names: dict[str, str] = {}
    for name, instrument in instruments:
        try:
            driver = open_driver(name, instrument, home)
        except Exception as error:
            problems.append(Receipt(name, "stop", "failed", reason=describe(error)))
            continue
        if driver.address and driver.address not in drivers:
            drivers[driver.address], names[driver.address] = driver, name
            locks.request_stop(locks.device_lock(home, driver.address))
    receipts = [
        Receipt(names[address], "stop", "failed" if failure else "done", reason=failure)
        for address, failure in stop_all(drivers).items()
    ]
    for driver in drivers.values():
        with suppress(Exception):
            driver.close()
    return _record(home, receipts + problems, told)


def _record(home: Path, receipts: list[Receipt], told: list[str]) -> Record:
    stopped = [receipt.instrument for receipt in receipts if receipt.outcome == "done"]
    lines = [f"Stopped {', '.join(stopped)}."] if stopped else []
    lines += [f"Told the run {run} to stop." for run in told]
    lines += [f"{r.instrument} DID NOT STOP: {r.reason}." for r in receipts if r.outcome != "done"]
    status = "done" if len(stopped) == len(receipts) else "failed"
    answer = "\n".join(lines) or "There was nothing to stop."
    ledger, run = Ledger(home), new_run_id()
    try:
        with ledger.transaction():
            ledger.start(run, "stop", None, {"stopped_runs": told})
            for number, receipt in enumerate(receipts, 1):
                ledger.append(
                    run, "receipt", str(number), replace(receipt, key=str(number)).stored()
                )
            ledger.append(run, "end", "", {"status": status, "answer": answer}, status=status)
        return read_record(ledger, home, run)
    except StorageError as error:
        return Record(None, status, f"{answer}\nThis was not recorded. {error}", steps=receipts)
    finally:
        ledger.close()
