"""A run as the console shows it, built from the ledger alone."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.driver import stream_hash
from sciborg_graph._journal.entries import Task, Verdict
from sciborg_graph._journal.keys import StepKey, turn_of_verdict
from sciborg_graph._journal.ledger import Ledger
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import read_record
from sciborg_graph._journal.references import find_receipt
from sciborg_graph._journal.run_ledger import RunLedger
from sciborg_graph._journal.store import Store
from sciborg_graph._journal.stored_plans import steps_from

STEPS_SHOWN = 300
_FIGURES_SHOWN = 12
_MOST_MEGABYTES = 200
# Anything else is served as bytes, which no browser runs.
MEDIA = {".png": "image/png", ".jpg": "image/jpeg", ".pdf": "application/pdf", ".html": "text/html"}


class NotFound(InputError):
    """There is no such run, receipt or artifact."""


def known_run(ledger: Ledger, run: str) -> str:
    if ledger.find(run) is None:
        raise NotFound(f"There is no run {brief(run)}.")
    return run


def run_view(store: Store, run: str) -> Json:
    """The record, with its last steps only, and what a page needs besides."""
    ledger = store.ledger
    record = read_record(store, known_run(ledger, run))
    steps, task = record.steps[-STEPS_SHOWN:], ledger.get(run, Task)
    figures = {
        path: {"name": Path(path).name, "receipt": step.receipt, "number": number}
        for step in record.steps
        if len(step.artifacts) < 1000
        for number, path in enumerate(step.artifacts)
        if Path(path).suffix.lower() in MEDIA
    }
    return replace(record, steps=[]).to_json() | {
        "title": (task and task.request) or ledger.run(run).title,
        "steps": [step.to_json() | _texts(step) for step in steps],
        "earlier_steps": len(record.steps) - len(steps),
        "to_come": _to_come(ledger, run, {step.key for step in record.steps}),
        "figures": list(figures.values())[-_FIGURES_SHOWN:],
    }


def receipt_view(ledger: Ledger, run: str, name: str) -> Json:
    receipt = _receipt(ledger, run, name)
    return receipt.stored() | receipt.to_json() | _texts(receipt)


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


def _to_come(ledger: Ledger, run: str, begun: set[str]) -> list[Json]:
    """The next steps of the plan that was accepted last."""
    verdict = ledger.last(run, Verdict)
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
