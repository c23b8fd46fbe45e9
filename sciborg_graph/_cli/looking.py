"""The subcommands that change nothing: runs, status, show, verify, export and diagram."""

from __future__ import annotations

import argparse
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from rich.table import Table
from rich.text import Text

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import InputError, StorageError
from sciborg_graph._base.home import RUN_ID
from sciborg_graph._cli import display
from sciborg_graph._cli.display import STATUS_STYLES, console_for, plain
from sciborg_graph._gate.overview import Overview, find_runs
from sciborg_graph._journal.database import storage_errors
from sciborg_graph._journal.ledger import RunRow
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._journal.store import Store, open_store
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.lab_file import instrument_class
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol import table as results
from sciborg_graph._report.archive import export_run, verify_archive
from sciborg_graph._report.verify import Verification, verify_run


def _print_json(options: argparse.Namespace, record: Record) -> None:
    print(json.dumps(record.to_json()), file=options.out)


def runs(options: argparse.Namespace) -> int:
    with open_store() as store:
        listed, count = find_runs(store, options.search, options.status, max(0, options.limit))
    if options.json:
        _print_json(
            options, Record(None, "done", f"{len(listed)} runs.", {"runs": listed, "count": count})
        )
    elif not listed:
        print("No run matches." if options.search or options.status else "There are no runs yet.")
    else:
        console = console_for(options.out)
        width = max(len(run["run_id"]) for run in listed)
        for run in listed:
            is_dry = run["dry_run"] and run["status"] == "done"
            style = "dim" if is_dry else STATUS_STYLES.get(run["status"], "red")
            status = Text(f"{'dry run' if is_dry else run['status']:<8}", style)
            title = plain(" ".join(run["title"].split())[:70])
            console.print(f"{run['run_id']:<{width}} ", status, run["started"][:16], "", title)
        if count > len(listed):
            console.print(plain(f"The newest {len(listed):,} of {count:,}. See --limit.", "dim"))
    return 0


def status(options: argparse.Namespace) -> int:
    model = LabModel(Lab.load(options.lab) if options.lab else Lab.simulated())
    with open_store() as store, Overview(model, store) as overview:
        found = overview.read()
    if options.json:
        state = {name: now.pop("state") for name, now in found.items()}
        _print_json(options, Record(None, "done", f"{len(state)} instruments.", found, state=state))
        return 0
    console = console_for(options.out)
    for name, now in found.items():
        notes = ["simulated"] * now["simulated"]
        notes += [f"held by the run {now['held_by']}"] * bool(now["held_by"])
        console.print(plain(name, "bold"), plain(f"({', '.join(notes)})" if notes else "", "dim"))
        console.print(plain(f"  {now['text']}", "red" if now["fault"] else ""))
        console.print(plain(f"  Allowed now: {', '.join(now['allowed'])}", "cyan"))
    return 0


def show(options: argparse.Namespace) -> int:
    with open_store() as store:
        record, title = read_record(store, options.run_id), store.ledger.run(options.run_id).title
    if options.csv or options.plot:
        return _export_table(options, record)
    if options.json:
        _print_json(options, record)
        return 0
    console = console_for(options.out)
    console.print(plain(f"Run {record.run_id}: {title}", "bold"))
    for step in record.steps:
        console.print(display.step_line(step))
        if step.outcome == "refused":
            console.print(plain(f"       {step.reason}", "yellow"))
        for path in step.artifacts:
            console.print(plain(f"       wrote {path}", "dim"))
    console.print()
    if not record.answer and record.result.get("table"):
        console.print(plain(results.Table.from_result(record.result).text()))
    console.print(display.answer_text(record))
    if record.claims:
        table = Table("Claim", "Source", "Field", "Recorded", box=None, pad_edge=False)
        for claim in record.claims:
            value = _units.show(claim["value"], claim["unit"]) if "value" in claim else ""
            cells = (
                claim["text"],
                claim["source"],
                str(claim.get("field", claim["kind"])).rstrip("."),
                value,
            )
            table.add_row(*map(plain, cells))
        console.print()
        console.print(table, soft_wrap=False)
    console.print(Text(f"\nLedger head: {record.ledger_head}", "dim"))
    console.print(display.status_line(record))
    return 0


def _export_table(options: argparse.Namespace, record: Record) -> int:
    table = results.Table.from_result(record.result)
    if options.json:
        raise InputError("With --json the table is in result.table. Leave out --csv and --plot.")
    if not table.rows:
        raise InputError(
            f"The run {record.run_id} has no table. A protocol makes one with report(…) or a loop."
        )
    if record.status != "done":
        print(f"sciborg: the run is {record.status}, so rows may be missing.", file=sys.stderr)
    if options.plot:
        with storage_errors(Path(options.plot)):
            if not table.plot(Path(options.plot).expanduser()):
                raise InputError("There is nothing to plot: no column of numbers varies.")
        print(f"Wrote {options.plot}.", file=sys.stderr)
    if options.csv:
        options.out.write(table.csv())
    return 0


def verify(options: argparse.Namespace) -> int:
    given = options.run_id
    with open_store() as store:
        is_a_file = "/" in given or given.lower().endswith(".zip") or os.path.isfile(given)  # noqa: PTH113
        if is_a_file and not (RUN_ID.fullmatch(given) and _is_known(store, given)):
            row, found = verify_archive(Path(given).expanduser(), options.head)
        else:
            row, found = store.ledger.run(given), verify_run(store.ledger, given, options.head)
    advice = "" if options.head else " To rule out a rewrite of the whole chain, give --head."
    return _print_verification(options, row, found, "", advice)


def _is_known(store: Store, run: str) -> bool:
    """An archive can be verified where there is no home or database."""
    with suppress(StorageError):
        return store.ledger.find(run) is not None
    return False


def export(options: argparse.Namespace) -> int:
    with open_store() as store:
        row = store.ledger.run(options.run_id)
        path = Path(options.file or f"{row.id}.zip").expanduser().absolute()
        found = export_run(store, row.id, path)
    return _print_verification(options, row, found, f"Wrote {path}. ", f" Its head is {row.head}.")


def _print_verification(
    options: argparse.Namespace, row: RunRow, found: Verification, before: str, after: str
) -> int:
    intact = f"Intact: {found.entries} ledger entries, {found.artifacts} files and {found.claims} claims."
    text = before + (found.altered or intact + after)
    verdict = "failed" if found.altered else "done"
    if options.json:
        _print_json(options, Record(row.id, verdict, text, vars(found), ledger_head=row.head))
    else:
        console_for(options.out).print(plain(text, "red" if found.altered else "green"))
    return 1 if found.altered else 0


def diagram(options: argparse.Namespace) -> int:
    chart = instrument_class(options.instrument, str(Path.cwd())).Chart
    print(format(chart, options.format).rstrip())
    return 0
