"""Plans in the ledger, in pages, so that finding a step costs the same in a plan of any length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import StorageError
from sciborg_graph._journal.entries import PlanPage, Proposed
from sciborg_graph._journal.keys import page_key
from sciborg_graph._journal.run_ledger import RunLedger
from sciborg_graph._protocol.step import Step

_PAGE = 50


def store_plan(ledger: RunLedger, key: str, steps: Sequence[Step]) -> None:
    """Call this inside the transaction that records whatever refers to the plan."""
    for start in range(0, len(steps), _PAGE):
        page = [step.to_json() for step in steps[start : start + _PAGE]]
        ledger.record(page_key(key, start // _PAGE), PlanPage(steps=page))


def steps_from(ledger: RunLedger, key: str, start: int, end: int) -> Iterator[Step]:
    proposal = ledger.get(Proposed, key)
    if proposal is not None and proposal.steps is not None:
        yield from (Step(**raw) for raw in proposal.steps[start:end])
        return
    for page in range(start // _PAGE, -(-end // _PAGE)):
        stored = ledger.get(PlanPage, page_key(key, page))
        if stored is None:
            raise StorageError("The ledger has lost the run's plan. Try `sciborg verify`.")
        first = page * _PAGE
        yield from (Step(**raw) for raw in stored.steps[max(0, start - first) : end - first])


def step_at(ledger: RunLedger, key: str, index: int) -> Step:
    return next(steps_from(ledger, key, index, index + 1))


def digest_of(steps: Sequence[Step]) -> str:
    """The same for two plans that ask for the same, wherever their lines stood."""
    return _json.digest([(step.instrument, step.command, dict(step.args)) for step in steps])


def is_the_same(ledger: RunLedger, key: str, steps: Sequence[Step]) -> bool:
    proposal = ledger.get(Proposed, key)
    stored = list(steps_from(ledger, key, 0, proposal.length)) if proposal else []
    return digest_of(stored) == digest_of(steps)
