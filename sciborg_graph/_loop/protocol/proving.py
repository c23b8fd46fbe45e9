"""The validate node's work for a protocol: its proof, and its one approval."""

from __future__ import annotations

import math
from dataclasses import replace

from sciborg_graph._base.errors import InputError, Refused
from sciborg_graph._gate import gate, world
from sciborg_graph._gate.context import Context
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Proposed, Started, Verdict
from sciborg_graph._journal.keys import request_key, scope_of_turn, verdict_key
from sciborg_graph._lab.model import States
from sciborg_graph._loop import prohibitions
from sciborg_graph._loop.ownership import owned
from sciborg_graph._loop.state import Budget
from sciborg_graph._protocol.completion import Search
from sciborg_graph._protocol.program import Program
from sciborg_graph._protocol.proof.findings import Disproved, Proof
from sciborg_graph._protocol.proof.prover import prove
from sciborg_graph._protocol.reading.reader import Protocol, read
from sciborg_graph._protocol.timing import duration

_LINES_SHOWN = 200


def program_of(context: Context, turn: str) -> Program:
    held = context.held
    proposed = held.ledger.get(Proposed, turn)
    stored = (proposed and proposed.protocol) or {}
    return read(Protocol(**stored), held.lab, context.instruments)


def verdict_on(context: Context, turn: str) -> Verdict:
    """Recorded, since a replay would find the devices in another state."""
    held, key = context.held, verdict_key(turn, 0)
    try:
        program = program_of(context, turn)
    except InputError as error:
        return held.record(key, _bad_input(error))
    states = _read(held, program)
    own = owned(held, states) if program.completes else frozenset()

    def attempt() -> Proof | InputError | Disproved:
        try:
            return prove(program, held.lab, states, own, context.instruments)
        except (InputError, Disproved) as fault:
            return fault

    found = held.interruptible(attempt, math.inf)
    if isinstance(found, Disproved):
        return _refuse(held, turn, found, program, states)
    verdict = _accept(held, turn, program, found) if isinstance(found, Proof) else _bad_input(found)
    return held.record(key, verdict)


def _read(held: HeldRun, program: Program) -> States:
    lab = held.lab
    used = {name for call in program.commands if call[1] != "stop" for name in lab.involved(*call)}
    if not held.is_dry:
        held.lease(used)
    names = program.instruments
    # Search may add a step on an instrument that shares an interlock, and that has its own.
    for _ in range(2):
        tied = (rule.instruments for rule in lab.lab.interlocks)
        names |= {name for both in tied if not names.isdisjoint(both) for name in both}
    names |= set(lab.lab.instruments if lab.lab.properties else ())
    states = held.observe(sorted(names), recent=True)
    world.meet(held, {name: states[name] for name in used})
    return states


def _bad_input(error: object) -> Verdict:
    return Verdict(ending={"status": "refused", "text": str(error)}, result={"bad_input": True})


def _refuse(held: HeldRun, turn: str, fault: Disproved, program: Program, now: States) -> Verdict:
    step, key = fault.step, request_key(turn, (0,))
    involved = held.lab.involved(step.instrument, step.command)
    gate.raise_if_unread({name: fault.states[name] for name in involved}, fault.refusal)
    end = "" if fault.refusal.reason.endswith("?") else "."
    reason = f"{fault.refusal.reason}{end} {fault.path}".strip()
    if fault.refusal.kind in ("state", "redundant") and _completes(held, program, fault):
        reason = f"{reason.rstrip('.')}. With --complete, the steps that it needs are added"
    is_ahead = any(fault.states[name] != now.get(name) for name in involved)

    def write() -> Verdict:
        why = Refused(reason, fault.refusal.kind)
        gate.refuse(held, key, step, why, fault.states, f"Line {step.line}: ", is_ahead=is_ahead)
        return held.record(verdict_key(turn, 0), Verdict(refused=str(key)))

    return held.ledger.together(write)


def _completes(held: HeldRun, program: Program, fault: Disproved) -> bool:
    try:
        search = Search(held.lab, fault.states, fault.step)
        return not program.completes and bool(search.path(frozenset(), does_again=True))
    except Refused:
        return False


def _accept(held: HeldRun, turn: str, program: Program, proof: Proof) -> Verdict:
    stored, findings = proof.model_dump(mode="json"), "\n".join(proof.lines())
    proposed = held.ledger.get(Proposed, turn) or Proposed(kind="protocol", length=0)
    doubt, by_a_model = proposed.text, bool(proposed.model_calls)
    if by_a_model:
        possible = ((each.instrument, each.command) for each in proof.envelope.allowances)
        added = (each for each in possible if each not in program.commands)
        forbidden = prohibitions.doubt_about(held, scope_of_turn(turn), added)
        doubt = " ".join(filter(None, [doubt, forbidden, _over_budget(held, proof)]))
    written = f"{_listing(program)}\n" * by_a_model
    # The local model writes under a grammar. Any other may put what it likes in a string.
    prose = _listing(program) if "calls" in proposed.said else ""
    if held.is_dry:
        text = f"Dry run. The protocol is valid.\n{'' if prose else written}{findings}\n{doubt}"
        ending = {"status": "done", "text": text.rstrip(), "prose": prose}
        return Verdict(ending=ending, result={"dry_run": True, "proof": stored})
    verdict, envelope = (
        Verdict(plan=turn, length=1, proof=stored, prose=prose or None),
        proof.envelope,
    )
    if doubt:
        return replace(
            verdict, doubt=f"{doubt} Is this protocol what you meant?\n{written}{findings}"
        )
    if envelope.needs_a_person or (envelope.needs_approval and not held.approved_in_advance):
        return replace(verdict, doubt=f"Approve this protocol?\n{_listing(program)}\n{findings}")
    # Beside its text, the envelope would say each step a second time.
    brief = "\n".join(list(proof.lines())[len(list(envelope.lines())) :])
    held.emit("proof", text=f"Protocol:\n{written}{brief}" if written else findings, proof=stored)
    return verdict


def _over_budget(held: HeldRun, proof: Proof) -> str:
    """One whose length depends on its results is held to the budget as it runs instead."""
    budget = Budget(**(held.ledger.get(Started) or Started()).budget)
    if proof.unproved or (proof.steps <= budget.steps and proof.seconds <= budget.seconds):
        return ""
    return (
        f"It goes beyond the run's budget of {budget.steps} steps and {duration(budget.seconds)}."
    )


def _listing(program: Program) -> str:
    lines = program.text.rstrip().splitlines()
    shown = [f"{n:>4}  {line}".rstrip() for n, line in enumerate(lines[:_LINES_SHOWN], 1)]
    if len(lines) > len(shown):
        shown.append(f"      … and {len(lines) - len(shown):,} more lines")
    shown += [f"With {name} = {str(value)[:200]}" for name, value in program.start.items()]
    shown += [f"With the {len(rows):,} rows of {name}" for name, rows in program.sheets.items()]
    return "\n".join(shown)
