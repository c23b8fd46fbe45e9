"""Decides whether a step may go ahead, or must wait for a person."""

from __future__ import annotations

import itertools

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate import people
from sciborg_graph._gate.session import Session
from sciborg_graph._protocol.step import Step

IN_ADVANCE = "in advance"


def approval(
    session: Session, key: str, step: Step, before: Snapshot, prediction: Prediction
) -> str | None:
    """Who approved the step, if it needs that. Raises PersonNeeded, or Refused if declined.

    An approval covers the arguments and the state that were shown, and nothing else.
    """
    machine = session.devices[step.instrument].machine
    command = machine.commands[step.command]
    reasons = list(prediction.reasons_for_a_person)
    if command.consequence.physical and (seen := session.seen(step.instrument)):
        known = session.devices[step.instrument].restore(seen)
        if not known.fault and (changes := readback.unexplained(machine, known, before)):
            reasons.append(f"{step.instrument} was changed from elsewhere: {'; '.join(changes)}")
    by_policy = session.model.lab.needs_approval(step.instrument, command)
    frozen = {"instrument": step.instrument, "command": step.command, "args": prediction.args}
    for number in itertools.count():
        asked = session.recorded("question", f"{key}:approval{number}")
        if asked is None:
            if not reasons and (not by_policy or session.approved_in_advance):
                return IN_ADVANCE if by_policy else None
            break
        same_call = all(asked[name] == value for name, value in frozen.items())
        same_state = not readback.differences(machine, Snapshot.from_json(asked["state"]), before)
        declined = (session.recorded("answer", asked["key"]) or {}).get("approved") is False
        if declined or (same_call and same_state and len(asked["reasons"]) >= len(reasons)):
            break
    shown = machine.show_args(step.command, prediction.args, before)
    call = f"{step.instrument}.{step.command}({', '.join(f'{k}={v}' for k, v in shown.items())})"
    why = reasons or [f"it is {command.consequence.value}"]
    answer = people.ask(
        session,
        f"{key}:approval{number}",
        "approval",
        f"{call} needs approval: {'; '.join(why)}.\nNow: {machine.show_state(before)}.",
        **frozen,
        shown=shown,
        consequence=command.consequence.value,
        reasons=reasons,
        state=before.to_json(),
    )
    if not answer["approved"]:
        raise Refused("a person declined it")
    return str(answer["by"])
