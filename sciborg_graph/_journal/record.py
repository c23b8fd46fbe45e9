"""A run's record, which is always rebuilt from its ledger."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from sciborg_graph._base import registry as _registry
from sciborg_graph._base.json import Json
from sciborg_graph._journal.ledger import Ledger, RunRow
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.store import Store

_PHYSICAL_OR_COMPUTE = ("compute", "reversible", "irreversible")


@dataclass(frozen=True)
class Record:
    """How a run stands.

    Attributes:
        status: done, refused, failed, stopped or waiting. A run that has not ended is running,
            or crashed if its process is gone.
        claims: each checked claim in `answer`, with what supports it.
        waiting: the question that a waiting run needs answered.
        resumable: whether `resume` would carry it on.
        written_by: "model", or "engine" if `answer` was rendered from the receipts.
    """

    run_id: str | None
    status: str
    answer: str
    result: Json = field(default_factory=dict)
    steps: list[Receipt] = field(default_factory=list)
    state: Json = field(default_factory=dict)
    ledger_head: str | None = None
    claims: list[Json] = field(default_factory=list)
    waiting: Json | None = None
    resumable: bool = False
    written_by: str = "engine"

    def _repr_html_(self) -> str:
        return str(_registry.from_above("notebook").record_html(self))

    def to_json(self) -> Json:
        return vars(self) | {"steps": [step.to_json() for step in self.steps]}


def current_status(row: RunRow, store: Store) -> str:
    if row.status != "running" or store.is_running(row.id):
        return row.status
    # It may have ended since the row was read.
    status = store.ledger.run(row.id).status
    return "crashed" if status == "running" else status


def steps_of(ledger: Ledger, run: str, scope: str = "") -> list[Receipt]:
    """Every receipt in order, then each step that was begun and has none."""
    texts: list[str] = []
    begun: dict[str, str] = {}
    for _, _, kind, key, text in ledger.steps(run):
        if not key.startswith(scope):
            continue
        # An intent's key is its step's, and then the number of the attempt.
        step = key if text else key.rpartition(":")[0]
        if kind == "intent":
            begun[step] = key
        else:
            begun.pop(step, None)
            texts += [text] if text else []
    doubt = {"outcome": "in_doubt", "reason": "it was begun, and has no receipt"}
    intents = (ledger.get(run, "intent", key) for key in begun.values())
    stored = [*json.loads(f"[{','.join(texts)}]"), *(i.body | doubt for i in intents if i)]
    return [Receipt.from_json(body) for body in stored]


def read_record(store: Store, run: str, scope: str = "") -> Record:
    ledger = store.ledger
    row = ledger.run(run)
    ending = ledger.get(run, "end", scope)
    resumable = ending is None
    if ending is None and row.status != "running":
        ending = ledger.last(run, "pause")
    body: Json = ending.body if ending else {"status": current_status(row, store), "answer": ""}
    steps = steps_of(ledger, run, scope)
    first = ledger.get(run, "reading", scope)
    last_known = dict(first.body["state"] if first else {})
    last_known |= {step.instrument: step.after for step in steps if step.after}
    return Record(
        run_id=run,
        status=body["status"],
        answer=body["answer"],
        result=body.get("result") or {},
        steps=steps,
        state=body.get("state") or last_known,
        ledger_head=row.head,
        claims=body.get("claims", []),
        waiting=body.get("waiting"),
        resumable=resumable,
        written_by=body.get("written_by", "engine"),
    )


def unmet(receipts: Iterable[Receipt]) -> list[Receipt]:
    """The steps that did not run, and that nothing later made good."""
    pending: list[Receipt] = []
    for receipt in receipts:
        if receipt.outcome != "done":
            # Asking for what already holds leaves nothing undone, unless it had arguments.
            if receipt.refusal != "redundant" or receipt.args:
                pending.append(receipt)
        elif pending:
            pending = [earlier for earlier in pending if not _made_good(earlier, receipt)]
    return pending


def _made_good(earlier: Receipt, later: Receipt) -> bool:
    if (earlier.instrument, earlier.command) == (later.instrument, later.command):
        # The next item of a fan-out is other work, not another try.
        fan_out = earlier.key.rpartition(".")[0]
        beside = fan_out and fan_out == later.key.rpartition(".")[0] and earlier.args != later.args
        return earlier.outcome != "in_doubt" and not beside
    no_such_tool = earlier.refusal == "malformed" and " no command " in (earlier.reason or "")
    return no_such_tool and later.consequence in _PHYSICAL_OR_COMPUTE and earlier.args == later.args


def status_of(receipts: list[Receipt]) -> str:
    """The engine's verdict on a run that has ended. A model has no say in it."""
    outcomes = {receipt.outcome for receipt in unmet(receipts)}
    if outcomes & {"failed", "in_doubt"}:
        return "failed"
    nothing_ran = receipts and all(receipt.outcome == "refused" for receipt in receipts)
    return "refused" if outcomes or nothing_ran else "done"
