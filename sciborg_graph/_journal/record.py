"""A run's record, which is always rebuilt from its ledger."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import needs_extra
from sciborg_graph._base.json import Json
from sciborg_graph._journal import locks
from sciborg_graph._journal.entries import Doubt, Ended, FirstReading, Intent, Paused, Task, Voided
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.ledger import Entry, Ledger, RunRow
from sciborg_graph._journal.life import Life
from sciborg_graph._journal.receipt import Receipt, one_line
from sciborg_graph._journal.results import protocols_of, table_of
from sciborg_graph._journal.store import Store
from sciborg_graph._protocol.table import Table

_HELD = ("running", "stopping")
_NOT_CHECKED = "\n\nNot checked:\n"


@dataclass(frozen=True)
class Record:
    """How a run stands.

    Attributes:
        status: done, refused, failed, stopped, waiting or paused. A run that is going on is running
            or stopping, and one whose process is gone is crashed.
        claims: each checked claim in `answer`, with what supports it.
        waiting: the question that a waiting run needs answered.
        resumable: whether `resume` would carry it on.
        written_by: "model" if `answer` has a model's claims or prose, and else "engine".
        checked: the part of `answer` that the engine wrote from receipts. `answer` begins with it.
        comment: a model's own prose, and `suggestion` what it would do next. Nothing checks either.
        left_active: the instruments that were still in an active state when it ended or paused.
        protocol: the text of the protocol that ran, if one did. Its table is in `result`.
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
    left_active: list[str] = field(default_factory=list)
    protocol: str | None = None
    comment: str | None = None
    suggestion: str | None = None

    @property
    def checked(self) -> str:
        # A bare question is all the model's, as every answer of a model's once was.
        if not (self.comment or self.suggestion):
            return self.answer
        return self.answer.rpartition(_NOT_CHECKED)[0] if self.answer != self.comment else ""

    def to_dataframe(self) -> Any:
        """The table, as a pandas frame whose `attrs` hold the units and each row's receipts."""
        needs_extra("analysis", "pandas")
        return Table.from_result(self.result).dataframe()

    def _repr_html_(self) -> str:
        return str(_registry.from_above("notebook").record_html(self))

    def to_json(self) -> Json:
        steps = [step.to_json() for step in self.steps]
        result = _json.plain(self.result, _json.spelled)
        return vars(self) | {"result": result, "steps": steps, "checked": self.checked}


def not_checked(comment: str | None, suggestion: str | None) -> str:
    """The end of an answer. Each line is quoted, so that none can pass for the engine's."""
    parts = filter(None, [comment, suggestion and f"Suggestion: {suggestion}"])
    lines = [f"> {one_line(line)}".rstrip() for part in parts for line in part.splitlines()]
    return _NOT_CHECKED + "\n".join(lines) if lines else ""


def _comment(ended: Ended) -> str | None:
    is_all_prose = ended.written_by == "model" and not ended.set_apart
    return ended.answer if is_all_prose else ended.comment


def life_of(store: Store, run: str) -> Life:
    """The fold of its entries. A stop from another home cannot write one, and so is added here."""
    life = store.ledger.life(run)
    paused = life.outcome
    if not isinstance(paused, Paused) or paused.last_stop is None:
        return life
    stopped = locks.last_stop() not in ("", paused.last_stop)
    return life.after(stopped_while_waiting(paused)) if stopped else life


def stopped_while_waiting(paused: Paused, confirmed: Collection[str] = ()) -> Paused:
    """Whatever it had left active is taken to be so still, unless its stop was `confirmed`."""
    active = [name for name in paused.left_active if name not in confirmed]
    was_paused = paused.status == "paused" or None
    doing = "was paused" if was_paused else "waited for a person"
    answer = f"The run was stopped while it {doing}."
    answer += f"\nIt had left {', '.join(active)} active." if active else ""
    answer += "".join(f"\n{line}" for line in owed_lines(paused.owed))
    return replace(
        paused,
        status="stopped",
        answer=answer,
        last_stop=None,
        left_active=active,
        was_paused=was_paused,
        comment=None,
    )


def owed_lines(owed: list[str] | None) -> list[str]:
    return ["Clean-up that is owed:", *(f"  {each}" for each in owed)] if owed else []


def current_status(row: RunRow, store: Store) -> str:
    if row.status in ("waiting", "paused"):
        return life_of(store, row.id).status
    if row.status not in _HELD or store.is_running(row.id):
        return row.status
    # It may have ended since the row was read.
    status = store.ledger.run(row.id).status
    return "crashed" if status in _HELD else status


def steps_of(ledger: Ledger, run: str, prefix: str = "", after: int = 0) -> list[Receipt]:
    """Every receipt whose key begins with `prefix`, then each step that was begun and has none.

    Only entries `after` that number are looked at, which keeps a part of a long run cheap to read.
    """
    receipts: list[Receipt] = []
    begun: dict[str, Entry[Intent | Voided | Receipt]] = {}
    kinds: list[type[Intent | Voided | Receipt]] = [Intent, Voided, Receipt]
    for entry in ledger.entries(run, *kinds, after=after):
        if not entry.key.startswith(prefix):
            continue
        if entry.kind == "intent":
            begun[StepKey.of_attempt(entry.key)] = entry
        elif isinstance(body := entry.body, Receipt):
            receipts.append(_with_its_start(body, begun.pop(entry.key, None)))
        else:
            begun.pop(StepKey.of_attempt(entry.key), None)
    for entry in begun.values():
        doubt = ledger.get(run, Doubt, entry.key)
        reason = doubt.error if doubt else "it was begun, and has no receipt"
        known = {name: value for name, value in vars(entry.body).items() if value is not None}
        receipts.append(Receipt.from_json(known | {"outcome": "in_doubt", "reason": reason}))
    return receipts


def _with_its_start(receipt: Receipt, begun: Entry[Intent | Voided | Receipt] | None) -> Receipt:
    """Format 1 has a step's start and approver on its intent alone."""
    if receipt.started or begun is None or not isinstance(intent := begun.body, Intent):
        return receipt
    return replace(receipt, started=intent.started, approved_by=intent.approved_by)


def steps_inside(ledger: Ledger, run: str, key: StepKey) -> list[Receipt]:
    """Those of a child, or those that a step sent."""
    child, step = ledger.entry(run, Task, key.inside), ledger.entry(run, Intent, key.attempt(0))
    return steps_of(ledger, run, key.inside, child.seq if child else step.seq if step else 0)


def read_record(store: Store, run: str, scope: str = "", *, as_recorded: bool = False) -> Record:
    """`as_recorded` leaves out what only this host knows, as an archive must."""
    ledger = store.ledger
    row = ledger.run(run)
    ended = ledger.get(run, Ended, scope)
    outcome = ended or (ledger.life(run) if as_recorded else life_of(store, run)).outcome
    task = ledger.entry(run, Task, scope) if scope else None
    steps = steps_of(ledger, run, scope, task.seq if task else 0)
    first = ledger.get(run, FirstReading, scope)
    last_known = dict(first.state if first else {})
    last_known |= {step.instrument: step.after for step in steps if step.after}
    protocols = protocols_of(ledger, run, scope)
    table = table_of(ledger, run, list(protocols)).to_json() if protocols else {}
    texts = dict.fromkeys((each.protocol or {})["text"] for each in protocols.values())
    return Record(
        run_id=run,
        status=outcome.status if outcome else current_status(row, store),
        answer=outcome.answer if outcome else "",
        result=table | ((ended and ended.result) or {}),
        steps=steps,
        state=(outcome and outcome.state) or last_known,
        ledger_head=row.head,
        claims=list(ended.claims) if ended else [],
        waiting=outcome.waiting
        if isinstance(outcome, Paused) and outcome.status == "waiting"
        else None,
        resumable=ended is None,
        written_by=ended.written_by if ended else "engine",
        left_active=list(outcome.left_active) if outcome else [],
        protocol="\n".join(texts) or None,
        comment=_comment(ended) if ended else outcome.comment if outcome else None,
        suggestion=ended.suggestion if ended else None,
    )
