"""What can happen next to a lab's model. Each instrument's part is worked out once for each state."""

from __future__ import annotations

import bisect
import typing
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.machine import Machine, Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.interlock import Change, Interlock
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._lab.monitor import Monitor
from sciborg_graph.testing._finding import Move
from sciborg_graph.testing._values import Values

Action = tuple[Any, ...]
"""An instrument, a command, and the choices among its arguments."""
_EDGES_A_STEP = 5


@dataclass(frozen=True, eq=False)
class Option:
    """A command with its arguments, as its own machine judges it in one state."""

    move: Move
    action: Action
    verdict: Prediction | Refused


class SearchModel(LabModel):
    """Shows interlocks the same view of a state each time, since making one costs the most."""

    def __init__(self, model: LabModel) -> None:
        vars(self).update(vars(model))
        self.monitor = Monitor(self)

    def _change(
        self, rule: Interlock, states: States, name: str, command: str, prediction: Prediction
    ) -> Change:
        view = self.monitor.viewed
        before: dict[str, Instrument] = {other: view(other, states) for other in rule.instruments}
        after = before | {name: view(name, {name: prediction.after})}
        return Change(name, command, before, after, prediction.unpredicted, prediction.args)


class Moves:
    """`steps` counts the work: a command that a machine judged, or a few that it had before."""

    def __init__(self, model: SearchModel, values: Mapping[str, Values]) -> None:
        self.model, self.values, self.monitor = model, values, model.monitor
        self.machines = {name: model.machines[name] for name in values}
        self.rules = {
            (name, command): model.interlocks(name, command)
            for name, machine in self.machines.items()
            for command in machine.commands
        }
        self.offered: set[tuple[str, str]] = set()
        self._judged = self._edges = 0
        self._options: dict[tuple[str, str], list[Option]] = {}
        self._kinds: dict[tuple[str, str], tuple[Any, ...]] = {}
        self._observed = {name: _observed_options(m) for name, m in self.machines.items()}

    @property
    def steps(self) -> int:
        return self._judged + self._edges // _EDGES_A_STEP

    def options(self, name: str, state: Snapshot) -> list[Option]:
        if (known := self._options.get((name, state.key))) is None:
            known = self._options[name, state.key] = list(self._judge_all(name, state))
        return known

    def _judge_all(self, name: str, state: Snapshot) -> Iterator[Option]:
        machine = self.machines[name]
        for command in (command for command in machine.commands if command != "stop"):
            combinations = self.values[name].combinations[command]
            if refusal := machine.why_not(state, command):
                self._judged += 1
                move = Move(name, command, next(iter(combinations), {}))
                yield Option(move, (name, command), refusal)
            else:
                self.offered.add((name, command))
                yield from (self.judge(state, Move(name, command, args)) for args in combinations)

    def judge(self, state: Snapshot, move: Move) -> Option:
        self._judged += 1
        machine, command = self.machines[move.instrument], str(move.command)
        parameters = machine.commands[command].parameters
        choices = (v for k, v in move.args.items() if parameters[k].choices or type(v) is bool)
        action = (move.instrument, command, *map(str, choices))
        try:
            return Option(move, action, machine.predict(state, command, move.args))
        except Refused as refusal:
            return Option(move, action, refusal.with_traceback(None))

    def barred_by(
        self, states: States, move: Move, prediction: Prediction
    ) -> tuple[Interlock, Refused] | None:
        self._edges += 1
        name, command = move.instrument, str(move.command)
        for rule in self.rules[name, command]:
            try:
                self.model.check(rule, states, name, command, prediction)
            except Refused as refusal:
                return rule, refusal
        return None

    def by_itself(self, name: str, state: Snapshot) -> Iterator[tuple[str, Snapshot]]:
        """What the device may do unasked: fire its events, and change its observed flags."""
        machine = self.machines[name]
        for event in machine.instrument.device_events:
            if after := machine.fire(state, event):
                yield event, after
        for field, options in self._observed[name].items():
            for value in (value for value in options if value != state.data[field]):
                yield (
                    f"{field} becomes {value}",
                    Snapshot(state.states, state.data | {field: value}),
                )

    def kind(self, name: str, state: Snapshot) -> tuple[Any, ...]:
        """The state, with each number known only by the landmarks that it lies between."""
        if (known := self._kinds.get((name, state.key))) is None:
            marks = self.values[name].landmarks
            blurred = (_blurred(value, marks) for value in state.data.values())
            known = self._kinds[name, state.key] = (name, state.states, *blurred)
        return known


def acts(machine: Machine, command: str) -> bool:
    informs = machine.commands[command].consequence is Consequence.INFORMATION
    return command != "stop" and not informs


def numbers_in(value: Any) -> list[float]:
    if isinstance(value, dict | list):
        return [
            x
            for item in (value.values() if isinstance(value, dict) else value)
            for x in numbers_in(item)
        ]
    return [value] if type(value) in (int, float) else []


def is_discrete(value: Any) -> bool:
    return value is None or isinstance(value, str | bool)


def _blurred(value: Any, marks: list[float]) -> Any:
    if is_discrete(value):
        return value
    if not isinstance(value, dict | list):
        return bisect.bisect_left(marks, value), value == 0
    items = list(value.values() if isinstance(value, dict) else value)
    numbers = numbers_in(value)
    words = sorted({str(item) for item in items if is_discrete(item)})[:3]
    return min(len(items), 2), _blurred(max(numbers), marks) if numbers else None, *words


def _observed_options(machine: Machine) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = defaultdict(list)
    for name, declared in machine.instrument.Data.model_fields.items():
        parts = [declared.annotation] if machine.declaration.fields[name].observed else []
        for part in parts:
            if part is bool:
                found[name] += [False, True]
            elif typing.get_origin(part) is typing.Literal:
                found[name] += typing.get_args(part)
            elif typing.get_origin(part) not in (list, dict, tuple, set):
                parts += typing.get_args(part)
        if name in found and type(None) in parts:
            found[name].append(None)
    return found
