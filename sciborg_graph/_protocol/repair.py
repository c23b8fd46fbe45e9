"""Adds a plan's missing prerequisites, step by step."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from sciborg_graph._base.errors import Refused
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol import completion
from sciborg_graph._protocol.simulation import Simulation
from sciborg_graph._protocol.step import REFERENCE, Step, referring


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
    model: LabModel,
    states: States,
    steps: Sequence[Step],
    visible: Collection[str] | None = None,
    own: completion.Own | None = None,
) -> list[Step]:
    """The plan with its prerequisites marked as added. Raises ValuesMissing or Unrepairable.

    Given `own`, search may undo earlier work, and `completion.undone` then says whose.
    """
    simulation = Simulation(model, states, visible)
    plan: list[Step] = []
    numbers: dict[str, int] = {}
    incomplete: list[Step] = []
    for index, original in enumerate(steps):
        step = _renumbered(original, numbers)
        try:
            model.machine(step.instrument, visible).command(step.command)
            search = completion.Search(model, simulation.states, step, step.references(), visible)
            for needed in [*search.path(own, asks_for_values=True), step]:
                lacking = completion.lacking(model, needed)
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


def _renumbered(step: Step, numbers: dict[str, int]) -> Step:
    return referring(step, lambda _, at, path: {REFERENCE: f"{numbers.get(at, at)}.{path}"})
