"""A run as the console shows it, built from the ledger alone."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._console.decisions import proof_view, question_view
from sciborg_graph._console.history import History, figures_of
from sciborg_graph._console.tables import other_tables, page_start, table_view
from sciborg_graph._declaration.driver import stream_hash
from sciborg_graph._journal.entries import Started, Task, Verdict
from sciborg_graph._journal.keys import StepKey, turn_of_verdict
from sciborg_graph._journal.ledger import Entry, Ledger
from sciborg_graph._journal.receipt import Receipt, iso_time
from sciborg_graph._journal.record import current_status, read_record
from sciborg_graph._journal.references import find_receipt
from sciborg_graph._journal.results import protocols_of
from sciborg_graph._journal.run_ledger import RunLedger
from sciborg_graph._journal.store import Store
from sciborg_graph._journal.stored_plans import steps_from
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.proof.findings import Proof

STEPS_SHOWN = 300
_FIGURES_SHOWN = 12
_MOST_MEGABYTES = 200
_MOST_WORDS = 10


class NotFound(InputError):
    """There is no such run, receipt or artifact."""


def known_run(ledger: Ledger, run: str) -> str:
    if ledger.find(run) is None:
        raise NotFound(f"There is no run {brief(run)}.")
    return run


def run_view(store: Store, run: str) -> Json:
    """The record, with its last steps only."""
    ledger = store.ledger
    record = read_record(store, known_run(ledger, run))
    steps, task = record.steps[-STEPS_SHOWN:], ledger.get(run, Task)
    figures = {path: file for step in record.steps for path, file in figures_of(step).items()}
    begun = {step.key for step in record.steps}
    return replace(record, steps=[]).to_json() | {
        "title": (task and task.request) or ledger.run(run).title,
        "steps": [step.to_json() | _texts(step) for step in steps],
        "earlier_steps": len(record.steps) - len(steps),
        "to_come": _to_come(ledger, run, ledger.last(run, Verdict), begun),
        "figures": list(figures.values())[-_FIGURES_SHOWN:],
    }


def steps_view(
    store: Store, history: History, words: str, outcome: str | None, limit: int, offset: int | None
) -> Json:
    """A page of the steps that have every one of `words`. With no `offset`, the last page."""
    lines = history.steps(current_status(store.ledger.run(history.run), store))
    if outcome:
        lines = [line for line in lines if line.outcome == outcome]
    for word in words.casefold().split()[:_MOST_WORDS]:
        lines = [
            line
            for line in lines
            if word == line.receipt or word in f"{line.call_text} {line.said}".casefold()
        ]
    start = page_start(len(lines), limit, offset)
    shown = [line._asdict() for line in lines[start : start + limit]]
    return {"steps": shown, "offset": start, "count": len(lines)}


def page_view(store: Store, model: LabModel, history: History, rows_from: int | None) -> Json:
    """What the page shows of a run besides its steps. It stays small however long the run is."""
    ledger, run = store.ledger, history.run
    row = ledger.run(run)
    record = history.record(row, current_status(row, store))
    task, started = ledger.get(run, Task) or Task(), ledger.get(run, Started) or Started()
    proposed = [each.protocol or {} for each in protocols_of(ledger, run).values()]
    verdict = history.verdict.body if history.verdict else None
    proof = None
    if isinstance(verdict, Verdict):
        proof = verdict.proof or (verdict.result or {}).get("proof")
    result = {k: v for k, v in record.result.items() if not (proposed and k == "table")}
    waiting = record.waiting if record.status == "waiting" else None
    return replace(record, result={}, state={}).to_json() | {
        "title": task.request or row.title,
        "request": task.request,
        "started": iso_time(row.started),
        "entries": row.length,
        "dry_run": task.dry_run,
        "needs_its_program": needs_its_program(started, task),
        "protocol": _protocol_view(proposed[-1]) if proposed else None,
        "proof": proof and proof_view(Proof(**proof)),
        "waiting": waiting and question_view(ledger, model, run, waiting),
        "step_count": len(history.lines),
        "to_come": _to_come(ledger, run, history.verdict, history.keys),
        "table": table_view(history.table(record.status), rows_from),
        "tables": [] if task.dry_run else other_tables(result),
        "figures": history.figures,
    }


def needs_its_program(started: Started, task: Task | None) -> bool:
    """Whether it has a model, a graph or an instrument that only the program that began it has."""
    if (
        started.lab is None
        or started.graph
        or (task and task.request and "object" in started.model)
    ):
        return True
    parts = [*started.lab["instruments"].values(), *started.lab["interlocks"]]
    return started.lab_file is None and any(part.get("use", "") is None for part in parts)


def _protocol_view(stored: Json) -> Json:
    return stored | {"sheets": list(stored.get("sheets", ()))}


def receipt_view(ledger: Ledger, run: str, name: str) -> Json:
    receipt = _receipt(ledger, run, name)
    symbols = {path: units.symbol(unit) for path, unit in receipt.units.items()}
    return receipt.stored() | receipt.to_json() | _texts(receipt) | {"symbols": symbols}


def artifact(ledger: Ledger, run: str, name: str, number: int) -> tuple[Path, bytes]:
    """Only a file that a receipt has as an artifact, and only as it was recorded."""
    artifacts = list(_receipt(ledger, run, name).artifacts.items())
    if not 0 <= number < len(artifacts):
        raise NotFound(f"{name} has no artifact {number}.")
    path, recorded = Path(artifacts[number][0]), artifacts[number][1]
    try:
        if not path.is_file():
            raise NotFound(f"{path} is gone, or is on another host.")
        if path.stat().st_size > _MOST_MEGABYTES * 2**20:
            raise InputError(f"{path} is over {_MOST_MEGABYTES} MB. Open it where it is.")
        content = path.read_bytes()
    except OSError as error:
        raise NotFound(f"Cannot read {path}: {error.strerror}.") from None
    if stream_hash(io.BytesIO(content), len(content)) != recorded:
        raise NotFound(f"{path} has changed since {name} recorded it.")
    return path, content


def _receipt(ledger: Ledger, run: str, name: str) -> Receipt:
    if receipt := find_receipt(ledger, known_run(ledger, run), name, runs=10**6):
        return receipt
    raise NotFound(f"The run {run} has no receipt {brief(name)}.")


def _texts(step: Receipt) -> Json:
    return {"call_text": step.call_text()[:300], "result_text": step.result_text()[:300]}


def _to_come(ledger: Ledger, run: str, verdict: Entry[Any] | None, begun: set[str]) -> list[Json]:
    """The next steps of the plan that was accepted last."""
    if verdict is None or verdict.body.plan is None or verdict.body.proof is not None:
        return []
    turn, length = turn_of_verdict(verdict.key), verdict.body.length
    first = next((i for i in range(length) if StepKey.numbered(turn, i + 1) not in begun), length)
    steps = steps_from(RunLedger(ledger, run), verdict.body.plan, first, min(length, first + 50))
    drafts = (
        Receipt(step.instrument, step.command, "done", args=dict(step.args), added=step.added)
        for step in steps
    )
    return [{"call_text": draft.call_text()[:300], "added": draft.added} for draft in drafts]
