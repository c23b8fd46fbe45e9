"""Plans in the ledger, in pages, so that finding a step costs the same in a plan of any length."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from sciborg_graph._base.errors import StorageError
from sciborg_graph._base.json import Json
from sciborg_graph._gate.session import Session
from sciborg_graph._planners.proposal import Proposal
from sciborg_graph._protocol.step import Step

_PAGE = 50


def store_plan(session: Session, key: str, steps: Sequence[Step]) -> None:
    """Call this inside the transaction that records whatever refers to the plan."""
    for start in range(0, len(steps), _PAGE):
        page = [step.to_json() for step in steps[start : start + _PAGE]]
        session.record("plan", f"{key}:{start // _PAGE}", {"steps": page})


def store_proposal(session: Session, key: str, proposal: Proposal) -> Json:
    body = {name: value for name, value in vars(proposal).items() if name != "steps"}

    def store() -> Json:
        # A model's calls are few, and are kept with its reply.
        if proposal.kind == "calls":
            body["steps"] = [step.to_json() for step in proposal.steps]
        else:
            store_plan(session, key, proposal.steps)
        return session.record("proposal", key, body | {"length": len(proposal.steps)}).body

    # Nothing acts on it before an intent is synced, which syncs this too.
    return session.ledger.together(store, synced=False)


def steps_from(
    recorded: Callable[[str, str], Json | None], key: str, start: int, end: int
) -> Iterator[Step]:
    proposal = recorded("proposal", key) or {}
    if "steps" in proposal:
        yield from (Step(**raw) for raw in proposal["steps"][start:end])
        return
    for page in range(start // _PAGE, -(-end // _PAGE)):
        stored = recorded("plan", f"{key}:{page}")
        if stored is None:
            raise StorageError("The ledger has lost the run's plan. Try `sciborg verify`.")
        first = page * _PAGE
        yield from (Step(**raw) for raw in stored["steps"][max(0, start - first) : end - first])


def step_at(session: Session, key: str, index: int) -> Step:
    return next(steps_from(session.recorded, key, index, index + 1))
