"""Which statements of a `together` can really run at once."""

from __future__ import annotations

import itertools

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol import program as ops
from sciborg_graph._protocol.interpreter import Interpreter
from sciborg_graph._protocol.requests import Call, Prepare, Together


def lanes(model: LabModel, states: States, together: Together) -> list[list[Interpreter]]:
    """Branches that an interlock sets against each other share a lane, where they take turns in
    the order written. That is the order that was proved."""
    branches, commands = together.branches, together.commands
    lane_of = list(range(len(branches)))
    for one, other in itertools.combinations(range(len(branches)), 2):
        if _could_clash(model, branches[one], commands[one], commands[other]):
            lane_of = [lane_of[one] if lane == lane_of[other] else lane for lane in lane_of]
    found: list[list[Interpreter]] = []
    for lane in dict.fromkeys(lane_of):
        group = [branch for branch, its in zip(branches, lane_of, strict=True) if its == lane]
        apart = len(group) > 1 and _may_overlap(model, states, group)
        found += [[branch] for branch in group] if apart else [group]
    return found


def _could_clash(
    model: LabModel,
    branch: Interpreter,
    one: frozenset[tuple[str, str]],
    other: frozenset[tuple[str, str]],
) -> bool:
    if not (branch.program.completes or branch.around.repeating):
        return model.could_clash(one, other)
    # Search may add a step on any instrument that shares an interlock.
    ones, others = ({n for each in side for n in model.involved(*each)} for side in (one, other))
    return not ones.isdisjoint(others)


def _may_overlap(model: LabModel, states: States, group: list[Interpreter]) -> bool:
    """Single steps can be judged by their very arguments."""
    steps: dict[str, tuple[str, Prediction]] = {}
    for branch in group:
        code, at = branch.program.code, branch.position.at
        if not (isinstance(code[at], ops.Do) and isinstance(code[at + 1], ops.EndBranch)):
            return False
        call = request.call if isinstance(request := branch.next(), Prepare) else request
        if not isinstance(call, Call):
            return False
        step = call.step
        try:
            prediction = model.predict(states, step.instrument, step.command, step.args)
        except Refused:
            return False
        steps[step.instrument] = (step.command, prediction)
    return model.may_overlap(states, steps)
