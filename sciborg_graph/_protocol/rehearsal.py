"""Runs a protocol on the lab's model with made-up results, to compare what two protocols do."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.fields import field_marks
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol import completion
from sciborg_graph._protocol.interpreter import Interpreter
from sciborg_graph._protocol.program import Program
from sciborg_graph._protocol.proof.results import bounds
from sciborg_graph._protocol.requests import (
    Call,
    Clock,
    Done,
    End,
    Failure,
    Prepare,
    Propose,
    Read,
    Request,
    Together,
    Wait,
)
from sciborg_graph._protocol.step import Step
from sciborg_graph._protocol.values.kinds import measured

_MOST_REQUESTS = 3000
_ACTS_TO_THE_OTHER_END = 4.87  # so that no result lands on a round threshold, where < and <= differ
_MOST_IDLE = 20
_FAR = 1e6
_ENDINGS = ("ends ", "fails ")


@dataclass
class Effects:
    """What a protocol comes to.

    Attributes:
        acts: each step that is more than a setting, with the state that it was made in, and each
            wait. Last comes the state that the lab is left in.
        readings: each information command, with how many acts came before it.
        counts: how often it sends each command, and each with the same arguments.
        consequences: those of its own steps other than stops, in order, on the way that acts more.
        given: each value that it sends, with its instrument and argument.
        needless: the steps that it passed over, since what they ask for held already.
        in_vain: the settings that it changes before any act, or first makes after the last one.
        unused: the settings of instruments that never act.
    """

    acts: list[str] = field(default_factory=list)
    readings: set[tuple[int, str]] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    consequences: list[Consequence] = field(default_factory=list)
    given: set[tuple[str, str, float]] = field(default_factory=set)
    needless: list[Step] = field(default_factory=list)
    in_vain: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    irreversible: bool = False
    physical: bool = False

    def lead_up_to(self, other: Effects) -> bool:
        """Whether these acts are some, but not all, of the other's first ones."""
        own, whole = (
            list(itertools.takewhile(lambda act: not act.startswith(_ENDINGS), each.acts))
            for each in (self, other)
        )
        return 0 < len(own) < len(whole) and own == whole[: len(own)]


def rehearse(
    program: Program, model: LabModel, states: States, visible: Collection[str]
) -> Effects:
    """Once with results that rise from act to act, and once with results that fall."""
    first, second = (_Rehearsal(model, states, visible, rising) for rising in (True, False))
    found, other = first.follow(program), second.follow(program)
    found.readings |= {(len(found.acts) + n, name) for n, name in other.readings}
    found.acts += other.acts
    ways = found.consequences, other.consequences
    found.consequences = max(ways, key=lambda way: sum(each.physical for each in way))
    found.irreversible |= other.irreversible
    found.physical |= other.physical
    return found


class _Rehearsal:
    def __init__(
        self, model: LabModel, states: States, visible: Collection[str], rising: bool
    ) -> None:
        self.model, self.states, self.visible, self.rising = model, dict(states), visible, rising
        self.effects, self._start, self._left, self._time = Effects(), states, _MOST_REQUESTS, 0.0
        self._acted: set[str] = set()
        self._idle: list[tuple[Step, int]] = []  # settings, each with how many acts came before

    def follow(self, program: Program) -> Effects:
        end = self._drive(Interpreter(program))
        for step, _ in self._idle:
            name = f"{step.instrument}.{step.command}"
            if step.instrument not in self._acted:
                self.effects.unused.append(name)
            elif self.effects.counts[name] == 1:
                self.effects.in_vain.append(name)
        self.effects.acts.append(
            f"{'ends' if end and not end.failure else 'fails'} {self._changes()}"
        )
        return self.effects

    def _drive(self, interpreter: Interpreter) -> End | None:
        while not isinstance(request := interpreter.next(), End):
            self._left -= 1
            if self._left < 0:
                return None
            try:
                interpreter.answer(self._answer(request))
            except Refused as refusal:
                interpreter.answer(Failure("refused", refusal.reason))
        return request

    def _answer(self, request: Request) -> Any:
        match request:
            case Prepare():
                prepared = completion.prepare(
                    self.model, self.states, request, frozenset(), self.visible
                )
                self.effects.needless += [request.call.step] * prepared.skip
                return prepared
            case Call(step=step):
                return self._send(step)
            case Read(instrument=name, field=key):
                state, machine = self.states[name], self.model.machines[name]
                marks = field_marks(machine.instrument.Data).items()
                units = {path: each.unit.given(state.data) for path, each in marks}
                now = state.data.get(key, sorted(machine.layout.with_ancestors(state.states)))
                return measured(now, units, key, "")
            case Wait():
                self.effects.acts += [f"wait {request.seconds:g}"] * (not request.condition)
                self._time = max(self._time, request.until)
                return self._time
            case Clock():
                return self._time
            case Together():
                for branch in request.branches:
                    if self._drive(branch) is None:
                        return Failure("mistake", "it is too long to rehearse")
            case Propose():
                raise Refused("a search is not rehearsed")
        return None

    def _send(self, step: Step) -> Done:
        name, effects = step.instrument, self.effects
        machine, before = self.model.machines[name], self.states[name]
        command = machine.commands[step.command]
        prediction = self.model.predict(self.states, name, step.command, step.args)
        self.states[name] = prediction.after
        call = f"{name}.{step.command} {_json.dumps(_rounded(prediction.args))}"
        effects.given |= {
            (name, k, v) for k, v in prediction.args.items() if type(v) in (int, float)
        }
        if not step.added:
            effects.counts.update([call, f"{name}.{step.command}"])
            effects.consequences += [command.consequence] * (step.command != "stop")
        effects.irreversible |= command.consequence is Consequence.IRREVERSIBLE
        effects.physical |= command.consequence.physical
        if command.consequence is Consequence.INFORMATION:
            effects.readings.add((len(effects.acts), call))
            self._idle.clear()  # it may be what they were set for
        elif command.outcomes and command.consequence is Consequence.REVERSIBLE:
            # A move is where it ends, by whichever command.
            if prediction.after.data != before.data or prediction.unpredicted:
                self._act(name, f"{name} {_settings(before, prediction.after)}")
        elif step.added or step.command == "stop" or _reloads(command, before, prediction):
            pass
        elif not self._is_a_setting(name, command, before, prediction):
            self._act(name, f"{call} {self._changes(data_only=True)}")
        elif step.args:
            self._set(step)
        result = self._result(name, command, prediction)
        return Done(result, machine.is_active(prediction.after))

    def _set(self, step: Step) -> None:
        now = len(self.effects.acts)
        for earlier, at in self._idle:
            is_alike = (earlier.instrument, earlier.command) == (step.instrument, step.command)
            if is_alike and at == now and earlier.args != step.args:
                self.effects.in_vain.append(f"{step.instrument}.{step.command}")
        self._idle = [*self._idle[-_MOST_IDLE:], (step, now)]

    def _act(self, instrument: str, act: str) -> None:
        self.effects.acts.append(act)
        self._acted.add(instrument)
        self._idle = [each for each in self._idle if each[0].instrument != instrument]

    def _is_a_setting(
        self, name: str, command: Command, before: Snapshot, made: Prediction
    ) -> bool:
        """Whether the state shows all that it did, and doing it again would add nothing."""
        if command.consequence is not Consequence.REVERSIBLE:
            return False
        try:
            again = self.model.machines[name].predict(made.after, command.name, made.args).after
        except Refused:
            return True
        is_stored = bool(made.args) and all(
            v in made.after.data.values() for v in made.args.values()
        )
        return again == made.after and (is_stored or made.after != before)

    def _changes(self, data_only: bool = False) -> str:
        changed = {
            name: [() if data_only else state.states, _settings(self._start[name], state)]
            for name, state in sorted(self.states.items())
            if state.data != self._start[name].data
            or (state.states != self._start[name].states and not data_only)
        }
        return repr(changed)

    def _result(self, name: str, command: Command, prediction: Prediction) -> Any:
        if command.returns is None:
            return None
        data, marks = prediction.after.data, field_marks(command.returns)
        along = min(1.0, max(0, len(self.effects.acts) - 1) / _ACTS_TO_THE_OTHER_END)
        result = {}
        for key, schema in command.returns.model_json_schema().get("properties", {}).items():
            schema = schema.get("anyOf", [schema])[0]
            if key in prediction.args or key in data:
                result[key] = prediction.args.get(key, data.get(key))
            elif schema.get("type") in ("number", "integer"):
                low, high = (
                    x if math.isfinite(x) else math.copysign(_FAR, x) for x in bounds(schema)
                )
                result[key] = low + (high - low) * (along if self.rising else 1 - along)
            else:
                result[key] = f"/{name}/{key}/{len(self.effects.acts)}"
        units = {f"result.{key}": each.unit.given(data) for key, each in marks.items()}
        return measured(result, units, "result", "")


def _reloads(command: Command, before: Snapshot, made: Prediction) -> bool:
    """Whether it is a computation that only takes in what the instrument holds already."""
    given = {name: value for name, value in made.args.items() if value is not None}
    is_held = bool(given) and all(before.data.get(name) == given[name] for name in given)
    return command.consequence is Consequence.COMPUTE and is_held and made.after == before


def _settings(before: Snapshot, after: Snapshot) -> dict[str, Any]:
    return _rounded({k: v for k, v in after.data.items() if before.data.get(k) != v})


def _rounded(values: dict[str, Any]) -> dict[str, Any]:
    return {k: float(f"{v:.9g}") if type(v) is float else v for k, v in values.items()}
