"""Decides whether a step may go ahead, or must wait for a person."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sciborg_graph._base.errors import Declined, Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate import people, world
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Question
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._lab.model import States
from sciborg_graph._protocol.step import Step

IN_ADVANCE = "in advance"
_CHOICES = "Put it back and resume, or approve to go on as it is now."


@dataclass(frozen=True)
class Permit:
    """A person's approval of a step, given before the first step of its plan.

    It covers the lab's policy, and as many of the declaration's own `reasons` as they were shown.
    For a protocol, `beyond` says why a step is outside the envelope that was approved, if it is.
    """

    by: str
    reasons: int = 0
    beyond: Callable[[Prediction], str | None] | None = None


def approval(
    held: HeldRun,
    key: StepKey,
    step: Step,
    states: States,
    prediction: Prediction,
    permit: Permit | None = None,
) -> str | None:
    """Who approved the step, if it needs that. Raises PersonNeeded, or Declined.

    An approval covers the arguments and the state that were shown, and nothing else.
    """
    machine, before = held.devices[step.instrument].machine, states[step.instrument]
    command, own = machine.commands[step.command], prediction.reasons_for_a_person
    changes = world.changes(held, states, step.instrument if command.consequence.physical else None)
    by_policy = held.lab.lab.needs_approval(step.instrument, command)
    beyond = permit.beyond(prediction) if permit and permit.beyond and (own or by_policy) else None
    permit = None if beyond else permit
    reasons = [*(() if permit and len(own) <= permit.reasons else own), *changes.reasons]
    reasons += [beyond] if beyond and (own or not held.approved_in_advance) else []
    same_step = step.instrument, step.command, prediction.args
    is_irreversible = command.consequence is Consequence.IRREVERSIBLE
    resent = list(_why_it_may_be_a_repeat(held, key, *same_step)) if is_irreversible else []
    reasons += resent
    standing = permit.by if permit else IN_ADVANCE if held.approved_in_advance else None
    # A new run is a new request, so it goes ahead on what a person has approved, and tells them.
    if is_irreversible and (earlier := _left_in_doubt(held, step)):
        held.memory.notify(f"{earlier}.")
    needed = bool(reasons) or (by_policy and standing is None)
    by = standing if by_policy or own else None
    if needed or held.ledger.get(Question, key.approval(0)):
        shown = machine.show_args(step.command, prediction.args, before)
        values = ", ".join(f"{name}={value}" for name, value in shown.items())
        why = "; ".join(reasons or [f"it is {command.consequence.value}"])
        text = f"{step.instrument}.{step.command}({values}) needs approval: {why}."
        text += f"\nWhen asked: {machine.show_state(before)}." + (
            f"\n{_CHOICES}" if changes.reasons else ""
        )
        question = replace(
            _question(step, text, before, reasons, changes),
            args=prediction.args,
            shown=shown,
            consequence=command.consequence.value,
        )
        by = _approver(held, key, question, needed) or by
    world.accept(held, changes)
    if resent:
        held.memory.ask_before_again(*same_step, None)
    return by


def _why_it_may_be_a_repeat(
    held: HeldRun, key: StepKey, instrument: str, command: str, args: Json
) -> Iterator[str]:
    if why := held.memory.why_not_again(instrument, command, args):
        yield why
    if twin := held.memory.get("twin", key):
        yield f"the same step was sent as {twin['receipt']}, after this one was held up"


def _left_in_doubt(held: HeldRun, step: Step) -> str | None:
    """This same command, if another run sent it last and never learned what came of it."""
    last = held.devices[step.instrument].recall()
    if last.intent and last.intent_by != held.identity and last.call.startswith(f"{step.command} "):
        return f"{step.instrument}.{last.call} was still in doubt, and may have run as well"
    return None


def before_refusing(held: HeldRun, key: StepKey, step: Step, states: States, why: Refused) -> None:
    """A step that a resumed run finds barred may only need the lab put back, so a person is asked."""
    if why.kind in ("malformed", "missing") or not held.memory.unchecked:
        return
    changes = world.changes(held, states, None)
    if changes.reasons:
        text = (
            f"The lab has changed: {'; '.join(changes.reasons)}.\nAs it is, {step.instrument}."
            f"{step.command} would be refused: {why.reason}.\n{_CHOICES}"
        )
        question = _question(step, text, states[step.instrument], changes.reasons, changes)
        _approver(held, key, question, needed=True)
    world.accept(held, changes)


def _question(
    step: Step, text: str, state: Snapshot, reasons: list[str], changes: world.Changes
) -> Question:
    others = {n: now.to_json() for n, now in changes.states.items() if n != step.instrument}
    return Question(
        key="",
        kind="approval",
        text=text,
        instrument=step.instrument,
        command=step.command,
        reasons=reasons,
        state=state.to_json(),
        others=others or None,
        declared=changes.declared,
    )


def _approver(held: HeldRun, key: StepKey, question: Question, needed: bool) -> str | None:
    """An earlier question stands if it was declined, or if it showed what there is now."""
    for number in itertools.count():
        asked = held.ledger.get(Question, key.approval(number))
        if asked is None:
            if not needed:
                return None
            break
        answer = held.ledger.get(Answer, asked.key)
        declined = answer is not None and answer.approved is False
        if declined or ((needed or answer) and _covers(held, asked, question)):
            break
    answer = people.ask(held, asked or replace(question, key=key.approval(number)))
    if not answer.approved:
        raise Declined
    return answer.by


def _covers(held: HeldRun, asked: Question, now: Question) -> bool:
    def states(question: Question) -> dict[str, Snapshot]:
        every = {str(question.instrument): question.state, **(question.others or {})}
        return {name: Snapshot.from_json(state) for name, state in every.items() if state}

    shown = states(asked)
    return (
        (asked.instrument, asked.command) == (now.instrument, now.command)
        and (asked.args, asked.shown) == (now.args, now.shown)
        and now.declared in (None, asked.declared)
        and len(asked.reasons or ()) >= len(now.reasons or ())
        and all(
            name in shown
            and not readback.differences(held.devices[name].machine, shown[name], state)
            for name, state in states(now).items()
        )
    )
