"""What search switched on, it switches off again."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

from sciborg_graph._base.errors import Refused
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol.simulation import Simulation
from sciborg_graph._protocol.step import Step


def switched_off(
    model: LabModel, states: States, steps: Sequence[Step], visible: Collection[str] | None = None
) -> list[Step]:
    """The plan, and then a step for each instrument that an added step has left active."""
    simulation, by_search = Simulation(model, states, visible), dict[str, bool]()
    for number, step in enumerate(steps):
        machine = model.machines[step.instrument]
        was_active = machine.is_active(simulation.states[step.instrument])
        simulation.apply(step, steps[:number] if step.references() else ())
        if not machine.is_active(simulation.states[step.instrument]):
            by_search.pop(step.instrument, None)
        elif not was_active:
            by_search[step.instrument] = step.added
    plan = list(steps)
    for name in reversed([name for name, added in by_search.items() if added]):
        plan.append(_way_off(model, simulation.states, name))
        simulation.apply(plan[-1])
    return plan


def _way_off(model: LabModel, states: States, name: str) -> Step:
    machine = model.machines[name]
    for command in machine.commands.values():
        if command.insertable and not model.lab.needs_approval(name, command):
            with suppress(Refused):
                prediction = model.predict(states, name, command.name, {})
                if not (machine.is_active(prediction.after) or prediction.reasons_for_a_person):
                    return Step(name, command.name, added=True)
    return Step(name, "stop", added=True)
