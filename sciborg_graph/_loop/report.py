"""The report node: holds a model's answer against the receipts, and ends the run."""

from __future__ import annotations

from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Proposed, Review
from sciborg_graph._loop.engine import Engine
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.way_out import Ending, finish
from sciborg_graph._report.answer import Checked, check_answer
from sciborg_graph._report.evidence import Evidence

_RETRIES = 2
_WITHHELD = "The model's answer did not match the receipts, so this is written from them instead."


def report(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    ending, checked = Ending(**position.ending or {}), None
    if position.kind == "answer" and position.ending is None:
        review = _review(engine, held, position)
        if not review.problems:
            checked = Checked(review.text, review.claims)
            ending = Ending("refused" if review.declined else "")
        elif position.rejections < _RETRIES:
            position.rejections += 1
            reasons = " ".join(review.problems[:8])
            position.tell(f"Your answer was rejected, and not shown. {reasons} Correct it.")
            return position.to("plan")
        else:
            ending = Ending("withheld", _WITHHELD)
    elif position.has_a_step:
        ending = Ending("failed", "The graph ended before its plan did.")
    ended = finish(held, position.scope, state, ending, checked)
    return position.to("end", status=ended.status, answer=ended.answer)


def _review(engine: Engine, held: HeldRun, position: Position) -> Review:
    if recorded := held.ledger.get(Review, position.turn_key):
        return recorded
    proposal = held.ledger.get(Proposed, position.turn_key) or Proposed(kind="answer", length=0)
    states = held.observe(held.lab.with_teams(engine.context(held, position.scope).instruments))
    evidence = Evidence.of_run(
        held.store.ledger, held.id, position.scope, held.lab.machines, states
    )
    checked = check_answer(proposal.text, evidence)
    if checked.problems:
        # Not the reasons: they quote the invented text.
        held.warn("The model's answer did not match the receipts.")
    return held.record(position.turn_key, Review(**vars(checked), declined=proposal.declined))
