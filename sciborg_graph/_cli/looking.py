"""The subcommands that change nothing: runs, status, show, verify and diagram."""

from __future__ import annotations

import argparse
import json
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.table import Table
from rich.text import Text

from sciborg_graph import _units
from sciborg_graph._cli import display
from sciborg_graph._cli.display import STATUS_STYLES, console_for, plain
from sciborg_graph._integrity.verify import verify_run
from sciborg_graph._json import Json
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.lab_file import instrument_class
from sciborg_graph._lab.model import LabModel
from sciborg_graph._run.device import Device, open_driver
from sciborg_graph._run.record import Record, current_status, read_record
from sciborg_graph._run.waiting import Background
from sciborg_graph._store import locks
from sciborg_graph._store.home import home_folder
from sciborg_graph._store.ledger import Ledger


def _print_json(options: argparse.Namespace, record: Record) -> None:
    print(json.dumps(record.to_json()), file=options.out)


def runs(options: argparse.Namespace) -> int:
    home = home_folder()
    with closing(Ledger(home)) as ledger:
        rows = [
            replace(row, status=current_status(row, home)) for row in ledger.runs(options.limit)
        ]
    listed = [
        {
            "run_id": row.id,
            "status": row.status,
            "started": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(row.started)),
            "title": row.title,
        }
        for row in rows
    ]
    if options.json:
        _print_json(options, Record(None, "done", f"{len(rows)} runs.", {"runs": listed}))
    elif not rows:
        print(f"There are no runs in {home} yet.")
    else:
        console = console_for(options.out)
        width = max(len(row.id) for row in rows)
        for run in listed:
            status = Text(f"{run['status']:<8}", STATUS_STYLES.get(run["status"], "red"))
            title = plain(" ".join(run["title"].split())[:70])
            console.print(f"{run['run_id']:<{width}} ", status, run["started"][:16], "", title)
    return 0


def status(options: argparse.Namespace) -> int:
    home, lab = home_folder(), Lab.load(options.lab) if options.lab else Lab.simulated()
    model = LabModel(lab)
    with closing(Ledger(home)) as ledger:
        devices = {
            name: Device(model.machines[name], open_driver(name, instrument, home), ledger, "")
            for name, instrument in lab.instruments.items()
        }
        tasks = {
            name: Background(partial(Device.observe, device)) for name, device in devices.items()
        }
        states = {name: task.within(float("inf")) for name, task in tasks.items()}
    details: Json = {}
    console = console_for(options.out)
    for name, device in devices.items():
        device.driver.close()
        lock = locks.device_lock(home, device.driver.address or "")
        held_by = locks.holder(lock).get("run") if locks.is_held(lock) else None
        allowed, simulated = model.allowed(states, name), device.driver.simulated
        details[name] = {"allowed": allowed, "held_by": held_by, "simulated": simulated}
        if not options.json:
            notes = ["simulated"] * simulated + [f"held by the run {held_by}"] * bool(held_by)
            console.print(
                plain(name, "bold"), plain(f"({', '.join(notes)})" if notes else "", "dim")
            )
            style = "red" if device.machine.fault(states[name]) else ""
            console.print(plain(f"  {device.machine.show_state(states[name])}", style))
            console.print(plain(f"  Allowed now: {', '.join(allowed)}", "cyan"))
    if options.json:
        state = {name: snapshot.to_json() for name, snapshot in states.items()}
        _print_json(
            options, Record(None, "done", f"{len(state)} instruments.", details, state=state)
        )
    return 0


def show(options: argparse.Namespace) -> int:
    home = home_folder()
    with closing(Ledger(home)) as ledger:
        record, title = read_record(ledger, home, options.run_id), ledger.run(options.run_id).title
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


def verify(options: argparse.Namespace) -> int:
    with closing(Ledger(home_folder())) as ledger:
        found = verify_run(ledger, options.run_id, options.head)
        head = ledger.run(options.run_id).head
    text = found.altered or (
        f"Intact: {found.entries} ledger entries, {found.artifacts} files and {found.claims} claims."
        + ("" if options.head else " To rule out a rewrite of the whole chain, give --head.")
    )
    verdict = "failed" if found.altered else "done"
    if options.json:
        _print_json(options, Record(options.run_id, verdict, text, vars(found), ledger_head=head))
    else:
        console_for(options.out).print(plain(text, "red" if found.altered else "green"))
    return 1 if found.altered else 0


def diagram(options: argparse.Namespace) -> int:
    chart = instrument_class(options.instrument, str(Path.cwd())).Chart
    print(format(chart, options.format).rstrip())
    return 0
