"""Holds a model's answer against the receipts, and what ran against the request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Concluded, Proposed, Review, Task
from sciborg_graph._journal.results import protocols_of
from sciborg_graph._loop.position import Position
from sciborg_graph._report import claims, unused
from sciborg_graph._report.answer import check_answer
from sciborg_graph._report.evidence import Evidence
from sciborg_graph._report.gaps import gaps
from sciborg_graph._text.wording import stem, words_of


def review_of(
    held: HeldRun, position: Position, proposal: Proposed, states: Mapping[str, Snapshot]
) -> Review:
    evidence = _evidence(held, position, states)
    findings = claims.evaluate(proposal.claims or (), evidence)
    left = _unused(held, _asked(held, position, states), evidence.after(findings.established))
    evidence = evidence.after(findings.established, gaps(findings.cited, evidence))
    comment = check_answer(proposal.text, evidence, owns_up=proposal.met is False)
    suggestion = check_answer(proposal.suggestion or "", evidence, is_a_suggestion=True)
    traced = [] if comment.problems else comment.claims
    review = Review(
        findings=findings.text,
        claims=findings.claims,
        text="" if comment.problems else comment.text,
        suggestion=None if suggestion.problems else suggestion.text or None,
        speaks_of_state=any(claim["source"] == "state" for claim in comment.claims),
        problems=[*findings.problems, *comment.problems, *suggestion.problems],
        declined=proposal.declined,
        unused=[str(each) for each in left] or None,
    )
    # A script in the older forms has no way to say that a value was not needed.
    is_excused = proposal.met is None and proposal.said.get("is_released_form") and evidence.steps
    if proposal.declined or is_excused:
        return review
    # A person's answer to a question may have replaced a value.
    was_amended = any(e.body.text for e in held.store.ledger.of_kind(held.id, Answer))
    if not was_amended and any(not unused.is_among(a, proposal.unused or ()) for a in left):
        return replace(review, unmet="left_out")
    request = (held.ledger.get(Task, position.scope) or Task()).request or ""
    has_grounds = evidence.steps or findings.claims or any(map(_is_of_the_lab, traced))
    if proposal.met is None and not has_grounds and _may_be_an_order(request, held):
        return replace(review, unmet="undeclared")
    return review


def not_yet_used(
    held: HeldRun, position: Position, states: Mapping[str, Snapshot]
) -> list[str] | None:
    """None if the request has no value at all."""
    if not (asked := _asked(held, position, states)):
        return None
    return [str(each) for each in _unused(held, asked, _evidence(held, position, states))]


def _evidence(held: HeldRun, position: Position, states: Mapping[str, Snapshot]) -> Evidence:
    return Evidence.of_run(held.store.ledger, held.id, position.scope, held.lab.machines, states)


def _asked(held: HeldRun, position: Position, states: Mapping[str, Snapshot]) -> list[unused.Asked]:
    """A child's request may be a model's wording, and its steps count for its parent."""
    task = None if position.scope else held.ledger.get(Task)
    return unused.asked_in(task.request, held.lab.machines, states) if task and task.request else []


def _unused(held: HeldRun, asked: list[unused.Asked], evidence: Evidence) -> list[unused.Asked]:
    if not asked:
        return []
    ledger = held.store.ledger
    ran = (p for turn, p in protocols_of(ledger, held.id).items() if _has_run_whole(held, turn))
    return unused.unused(asked, evidence, [(each.protocol or {})["text"] for each in ran])


def _has_run_whole(held: HeldRun, turn: str) -> bool:
    end = held.ledger.get(Concluded, turn)
    return bool(end and end.whole)


def _may_be_an_order(request: str, held: HeldRun) -> bool:
    """It is no question, and has a word from the name of an instrument or a command."""
    names = (n for key, machine in held.lab.machines.items() for n in (key, *machine.commands))
    known = {stem(word) for name in names for word in words_of(name) if len(word) > 2}
    return not {"?", "\uff1f"} & set(request) and not known.isdisjoint(map(stem, words_of(request)))


def _is_of_the_lab(claim: Json) -> bool:
    return claim["source"] not in ("request", "declaration", "ledger")
