"""Holds a model's answer against the receipts, and what ran against the request."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Concluded, Proposed, Review, Task, Verdict
from sciborg_graph._journal.keys import StepKey, verdict_key
from sciborg_graph._journal.results import protocols_of
from sciborg_graph._loop.position import Position
from sciborg_graph._report import claims, unused
from sciborg_graph._report.answer import Checked, check_answer, sifted
from sciborg_graph._report.closing import WITHHELD
from sciborg_graph._report.evidence import Evidence
from sciborg_graph._report.gaps import counts, gaps
from sciborg_graph._report.orders import may_hold_already
from sciborg_graph._text.wording import stem, words_of


def review_of(
    held: HeldRun, position: Position, proposal: Proposed, states: Mapping[str, Snapshot]
) -> Review:
    """With true claims or an outcome, a fault in its prose costs an answer only that sentence."""
    owns_up = proposal.met is False
    findings, evidence = _judged(_evidence(held, position, states), proposal, owns_up=owns_up)
    left = _unused(held, position, states, evidence, findings, proposal.unused or ())
    # With nothing run for what may be an order, the fault may be all that shows it was not met.
    rests_on_prose = proposal.met and not evidence.steps
    is_released_form = proposal.said.get("is_released_form")
    is_declared = proposal.met is not None and not (findings.problems or is_released_form)
    sifts = bool(findings.claims) or (
        is_declared and not (rests_on_prose and _may_be_an_order(evidence.request, held))
    )
    comment = _passed(
        proposal.text, partial(check_answer, evidence=evidence, owns_up=owns_up), sifts=sifts
    )
    suggestion = _passed(
        proposal.suggestion or "",
        partial(check_answer, evidence=evidence, is_a_suggestion=True),
        sifts=sifts,
    )
    of_prose = [*comment.problems, *suggestion.problems]
    is_empty = rests_on_prose and not (findings.claims or comment.text)
    stands = sifts and not (findings.problems or is_empty)
    review = Review(
        findings=findings.text,
        claims=findings.claims,
        text=comment.text,
        suggestion=suggestion.text or None,
        speaks_of_state=any(claim["source"] == "state" for claim in comment.claims),
        problems=[] if stands else [*findings.problems, *of_prose],
        withheld=of_prose if stands and of_prose else None,
        declined=proposal.declined,
        unused=list(left.listed) or None,
        owed=list(left.owed) or None,
    )
    # A script in the older forms has no way to say that a value was not needed.
    is_excused = proposal.met is None and is_released_form and evidence.steps
    if proposal.declined or is_excused:
        return review
    # A person's answer to a question may have replaced a value, or the order.
    was_amended = any(e.body.text for e in held.store.ledger.of_kind(held.id, Answer))
    if left.owed and not was_amended:
        return replace(review, unmet="left_out")
    request, traced = evidence.request, [c for c in comment.claims if _is_of_the_lab(c)]
    has_grounds = evidence.steps or findings.claims or traced
    if proposal.met is None and not has_grounds and _may_be_an_order(request, held):
        return replace(review, unmet="undeclared")
    shows_the_state = any(claim["source"] == "state" for claim in (*findings.claims, *traced))
    is_so = shows_the_state and may_hold_already(request, evidence.machines, states)
    if evidence.ordered and not (evidence.steps or is_so or was_amended):
        return replace(review, unmet="nothing_ran")
    return review


def verdict_on_a_question(
    held: HeldRun, position: Position, proposal: Proposed, states: Mapping[str, Snapshot]
) -> Verdict:
    """It reaches the user too, so its claims and its prose are held to what an answer's are."""
    findings, evidence = _judged(_evidence(held, position, states), proposal, owns_up=False)
    check = partial(check_answer, evidence=evidence, is_question=True)
    asked = _passed(proposal.text, check, sifts=bool(findings.claims))
    if findings.problems or (asked.problems and "?" not in asked.text):
        reasons = " ".join([*findings.problems, *asked.problems][:5])
        return Verdict(rejected=f"The question was not shown. {reasons}")
    found = findings.text + WITHHELD * bool(asked.problems)
    return Verdict(question=asked.text, prose=asked.text, findings=found or None)


def not_yet_used(
    held: HeldRun, position: Position, states: Mapping[str, Snapshot]
) -> list[str] | None:
    """None if the request has no value at all."""
    if not (asked := _asked(held, position, states)):
        return None
    evidence = _evidence(held, position, states)
    return list(unused.unused(asked, evidence, _protocols(held, evidence)).owed)


def _judged(
    evidence: Evidence, proposal: Proposed, *, owns_up: bool
) -> tuple[claims.Findings, Evidence]:
    """Its claims, and what its prose may then rest on."""
    findings = claims.evaluate(proposal.claims or (), evidence)
    figures = [*gaps(findings.cited, evidence), *counts(evidence, owns_up=owns_up)]
    return findings, evidence.after(findings.established, figures)


def _passed(prose: str, check: Callable[[str], Checked], *, sifts: bool) -> Checked:
    """Sentence by sentence, or else whole or not at all."""
    if sifts:
        return sifted(prose, check)
    checked = check(prose)
    return Checked("", problems=checked.problems) if checked.problems else checked


def _evidence(held: HeldRun, position: Position, states: Mapping[str, Snapshot]) -> Evidence:
    return Evidence.of_run(held.store.ledger, held.id, position.scope, held.lab.machines, states)


def _asked(held: HeldRun, position: Position, states: Mapping[str, Snapshot]) -> list[unused.Asked]:
    """A child's request may be a model's wording, and its steps count for its parent."""
    task = None if position.scope else held.ledger.get(Task)
    return unused.asked_in(task.request, held.lab.machines, states) if task and task.request else []


def _unused(
    held: HeldRun,
    position: Position,
    states: Mapping[str, Snapshot],
    evidence: Evidence,
    findings: claims.Findings,
    waived: Sequence[str],
) -> unused.Unused:
    if position.scope:
        return unused.Unused()
    asked, ran = _asked(held, position, states), _protocols(held, evidence)
    values = (
        unused.unused(asked, evidence, ran, findings.cited, waived) if asked else unused.Unused()
    )
    names = unused.unused_instruments(evidence, ran, waived)
    return unused.Unused([*values.listed, *names.listed], [*values.owed, *names.owed])


def _protocols(held: HeldRun, evidence: Evidence) -> list[unused.Ran]:
    turns = protocols_of(held.store.ledger, held.id).items()
    return [_ran(held, turn, each, evidence) for turn, each in turns if _has_run_whole(held, turn)]


def _ran(held: HeldRun, turn: str, proposal: Proposed, evidence: Evidence) -> unused.Ran:
    from sciborg_graph._protocol.proof.envelope import Envelope

    proof = (held.ledger.get(Verdict, verdict_key(turn, 0)) or Verdict()).proof or {}
    steps = [step for step in evidence.steps if StepKey(step.key).is_in(turn)]
    envelope = Envelope.model_validate(proof.get("envelope", {}))
    return unused.Ran((proposal.protocol or {})["text"], steps, envelope)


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
