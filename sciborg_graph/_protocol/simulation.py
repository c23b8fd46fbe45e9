"""Runs a plan on the lab's model, with no side effects."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import Refused, near_miss
from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.fields import field_marks
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol.step import Step, path_parts, referring


def stand_ins(
    command: Command, args: Mapping[str, Any], unknown: Collection[str]
) -> dict[str, Any]:
    """`args`, with some valid value for each unknown one, so that simulation can go on."""
    known = dict(args)
    for name in unknown:
        if name in command.parameters and (samples := command.parameters[name].samples()):
            known[name] = samples[0]
    return known


class Simulation:
    """The lab as a plan would leave it, step by step.

    Once a step takes a result that does not exist yet, its instrument's data is a guess. Limits
    on that instrument are then left to the check made when the result is known.
    """

    def __init__(
        self, model: LabModel, states: States, visible: Collection[str] | None = None
    ) -> None:
        self.model, self.states, self.visible = model, dict(states), visible
        self._guessed: set[str] = set()

    def apply(self, step: Step, earlier: Sequence[Step] = ()) -> Prediction | None:
        """Follow one step's expected outcome. Raises Refused. `earlier` is the plan so far."""
        name = step.instrument
        command = self.model.machine(name, self.visible).command(step.command)
        references = step.references()

        def check(argument: str, source: str, path: str) -> None:
            if source.isdigit() and int(source) <= len(earlier) and argument in command.parameters:
                unit = command.parameters[argument].unit(self.states[name].data)
                self._check_reference(
                    earlier[int(source) - 1],
                    path,
                    argument,
                    unit,
                    bool(unit) or command.parameters[argument].numeric,
                )

        if references:
            referring(step, check)
        args = stand_ins(command, step.args, references)
        try:
            prediction = self.model.predict(self.states, name, step.command, args, references)
        except Refused as refusal:
            guessed = references or self._guessed & set(self.model.involved(name, step.command))
            if not guessed or refusal.kind not in ("limit", "invariant"):
                raise
            command.bind(args, self.states[name].data)
            self._guessed.add(name)
            return None
        if prediction.unpredicted or (references and prediction.after != self.states[name]):
            self._guessed.add(name)
        self.states[name] = prediction.after
        if not references:
            return prediction
        return replace(prediction, args=prediction.args | {k: step.args[k] for k in references})

    def _check_reference(
        self, source: Step, path: str, argument: str, unit: str, is_a_number: bool
    ) -> None:
        returns = self.model.machines[source.instrument].commands[source.command].returns
        if returns is None:
            return
        fields = field_marks(returns)
        path = ".".join(part for part in path_parts(path) if not part.lstrip("-").isdigit())
        if path.partition(".")[0] not in fields:
            hint = near_miss(path, fields)
            raise Refused(f"{source.command} returns no {path!r}. {hint}", "malformed")
        given = (
            fields[path].unit.given(self.states[source.instrument].data) if path in fields else ""
        )
        if given and is_a_number and not _units.compatible(given, unit):
            wanted = _units.symbol(unit) or "a plain number"
            problem = f"{path} is in {_units.symbol(given)}, which does not convert to {wanted}"
            raise Refused(f"{argument}: {problem}", "malformed")
