"""Adds a plan's missing prerequisites by shortest-path search. It never invents an argument."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.command import Command
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol.simulation import Simulation, stand_ins
from sciborg_graph._protocol.step import REFERENCE, Step

_MAX_STATES = 2000
_MAX_ADDED = 12


class ValuesMissing(Exception):
    """The plan needs steps whose arguments nobody has given."""

    def __init__(self, steps: Sequence[Step]) -> None:
        super().__init__()
        self.steps = steps


class Unrepairable(Exception):
    """No permitted insertion makes a step legal. `states` is the lab as the step would find it."""

    def __init__(self, index: int, refusal: Refused, states: States) -> None:
        super().__init__()
        self.index, self.refusal, self.states = index, refusal, states


def repair(
    model: LabModel, states: States, steps: Sequence[Step], visible: Collection[str] | None = None
) -> list[Step]:
    """The plan with its prerequisites marked as added. Raises ValuesMissing or Unrepairable."""
    simulation = Simulation(model, states, visible)
    plan: list[Step] = []
    numbers: dict[str, int] = {}
    incomplete: list[Step] = []
    for index, original in enumerate(steps):
        step = _renumbered(original, numbers)
        try:
            command = model.machine(step.instrument, visible).command(step.command)
            for needed in [*_path(simulation, step, command), step]:
                lacking = _lacking(model, needed)
                if lacking:
                    incomplete.append(needed)
                    unknown = {name: {REFERENCE: "unknown.value"} for name in lacking}
                    needed = replace(needed, args={**needed.args, **unknown})
                simulation.apply(needed, plan)
                plan.append(needed)
        except Refused as refusal:
            raise Unrepairable(index, refusal, simulation.states) from None
        numbers[str(index + 1)] = len(plan)
    if incomplete:
        raise ValuesMissing(incomplete)
    return plan


def _lacking(model: LabModel, step: Step) -> list[str]:
    required = model.machines[step.instrument].commands[step.command].required
    return [parameter.name for parameter in required if parameter.name not in step.args]


def _renumbered(step: Step, numbers: dict[str, int]) -> Step:
    moved = {
        name: {REFERENCE: f"{numbers.get(source, source)}.{path}"}
        for name, (source, path) in step.references().items()
    }
    return replace(step, args={**step.args, **moved})


def _path(simulation: Simulation, goal: Step, command: Command) -> list[Step]:
    """The fewest insertable steps after which `goal` is legal. Raises Refused if there are none."""
    model, start = simulation.model, simulation.states
    refusal = _why_not(model, start, goal)
    # Undoing something only to do it again is legal, and never what was meant.
    if refusal is None or refusal.kind == "redundant":
        return []
    names = [
        name
        for name in model.involved(goal.instrument, command.name)
        if simulation.visible is None or name in simulation.visible
    ]
    moves = [
        Step(name, candidate.name, added=True)
        for name in names
        for candidate in model.machines[name].commands.values()
        if candidate.insertable and (name, candidate.name) != (goal.instrument, goal.command)
    ]
    complete = [move for move in moves if not _lacking(model, move)]
    # A path that needs no values is better than a shorter one that needs a question.
    for options in (complete, moves):
        path, refusal = _search(model, start, goal, options, names, refusal)
        if path is not None:
            return path
    raise refusal


def _search(
    model: LabModel, start: States, goal: Step, moves: list[Step], names: list[str], why: Refused
) -> tuple[list[Step] | None, Refused]:
    queue: deque[tuple[States, list[Step]]] = deque([(start, [])])
    seen = {tuple(start[name].key for name in names)}
    reasons = {why.reason: why}
    while queue and len(seen) < _MAX_STATES:
        states, path = queue.popleft()
        for move in moves if len(path) < _MAX_ADDED else ():
            command = model.machines[move.instrument].commands[move.command]
            unknown = _lacking(model, move)
            try:
                args = stand_ins(command, {}, unknown)
                prediction = model.predict(states, move.instrument, move.command, args, unknown)
            except Refused:
                continue
            after = {**states, move.instrument: prediction.after}
            key = tuple(after[name].key for name in names)
            if key in seen or prediction.reasons_for_a_person:
                continue
            seen.add(key)
            if (refusal := _why_not(model, after, goal)) is None:
                return [*path, move], why
            reasons.setdefault(refusal.reason, refusal)
            queue.append((after, [*path, move]))
    # The last obstacle to appear is the one that no insertion removes.
    return None, list(reasons.values())[-1]


def _why_not(model: LabModel, states: States, goal: Step) -> Refused | None:
    """Only what another step could cure. Bad arguments are refused when the goal is applied."""
    command = model.machines[goal.instrument].commands[goal.command]
    unknown = [*goal.references(), *_lacking(model, goal)]
    try:
        args = stand_ins(command, goal.args, unknown)
        model.predict(states, goal.instrument, goal.command, args, unknown)
    except Refused as refusal:
        return refusal if refusal.kind in ("state", "redundant") else None
    return None
