"""The report node: sends a model's answer back if it does not hold, and ends the run."""

from __future__ import annotations

from dataclasses import replace

from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Proposed, Review
from sciborg_graph._loop.engine import Engine
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.review import review_of
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.way_out import Ending, finish
from sciborg_graph._report.account import account_of

_RETRIES = 2
_NOT_MET = {
    "left_out": "Part of the request may not have been carried out.",
    "undeclared": "The model did not say that the request was met.",
    "nothing_ran": "The request orders a step, and none was run for it.",
}


def report(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    ending, review = Ending(**position.ending or {}), None
    if position.kind == "answer" and position.ending is None:
        review = _review(engine, held, position)
        if position.rejections < _RETRIES and (objection := _objection(held, position, review)):
            position.rejections, position.reviewed = position.rejections + 1, position.turn_key
            has_bad_claims = bool(review.problems and _proposal(held, position).claims)
            position.tell(objection, bad_claims=has_bad_claims)
            return position.to("plan")
    elif position.has_a_step:
        ending = Ending("failed", "The graph ended before its plan did.")
    elif position.reviewed and ending.status in ("failed", "stuck"):
        # It had finished, and only failed to correct its answer.
        review = held.ledger.get(Review, position.reviewed)
    if review is not None:
        if review.problems and review.findings is None:
            review = replace(review, text="")  # as an earlier release recorded it
        ending = _ending(position, review)
    ended = finish(held, position.scope, state, ending, review)
    return position.to("end", status=ended.status, answer=ended.answer)


def _ending(position: Position, review: Review) -> Ending:
    if review.declined:
        return Ending("refused", "The model says that the request was not met.")
    if position.lost_work:
        why = "The model's last call did not run, and it made no other."
        return Ending("stuck", why, f"{position.lost_work}.")
    is_empty = review.problems and not (review.text or review.findings)
    if review.unmet and not (is_empty and not position.steps):
        return Ending("unmet", _NOT_MET[review.unmet])
    return Ending("withheld" if is_empty else "")


def _objection(held: HeldRun, position: Position, review: Review) -> str:
    """A bare text reply is not asked about if nothing ran, or a step did not: it is a refusal."""
    said = []
    if review.problems:
        reasons = " ".join(review.problems[:8])
        said.append(
            f"Your answer was rejected, and not shown. {reasons} Correct it, or leave that out: "
            "the user sees every step and result without it."
        )
        if not position.steps:
            said.append("No step has run. If the request asks for one, call submit_plan.")
    is_met = _proposal(held, position).met
    if review.unmet == "left_out" and (is_met or _would_be_done(held, position)):
        owed = review.owed or review.unused or ()
        said.append(
            f"No step used these parts of the request: {', '.join(owed)}. Run what "
            "is left, if it was asked for: a setting or a sample counts once a step has run with it. Or "
            'call finish with the outcome "not_met", or with "met" and with those that no step needed as '
            "unused. The rest of a list is needed, unless a claim shows that a result met its threshold, "
            "and so is a value in whose place a step had another."
            + " If nothing is to run, a true claim must have each of those too."
            * (not position.steps)
        )
    if review.unmet == "nothing_ran" and is_met:
        said.append(
            "Nothing has run for this request. Run it, or claim the state in which it holds "
            'already, or call finish with the outcome "not_met".'
        )
    return " ".join(said)


def _would_be_done(held: HeldRun, position: Position) -> bool:
    return bool(position.steps) and account_of(held, position.scope).status == "done"


def _proposal(held: HeldRun, position: Position) -> Proposed:
    return held.ledger.get(Proposed, position.turn_key) or Proposed(kind="answer", length=0)


def _review(engine: Engine, held: HeldRun, position: Position) -> Review:
    if recorded := held.ledger.get(Review, position.turn_key):
        return recorded
    states = held.observe(held.lab.with_teams(engine.context(held, position.scope).instruments))
    review = review_of(held, position, _proposal(held, position), states)
    if review.problems or review.withheld:
        # Not the reasons: they quote the invented text.
        held.warn("The model's answer did not match the receipts.")
    return held.record(position.turn_key, review)
