"""Visits the states that a lab's model can reach. It calls no driver."""

from __future__ import annotations

import heapq
import typing
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._declaration.machine import Machine, Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph.testing._finding import Finding, Move, moves_of
from sciborg_graph.testing._values import Values, is_open_ended

Call = tuple[str, str]


@dataclass(eq=False)
class Node:
    states: States
    path: tuple[Move, ...]
    parents: list[Node] = field(default_factory=list)
    expanded: bool = False
    can_act: set[str] = field(default_factory=set)


class Search:
    """Breadth first, except that a state of a new kind goes before one that differs only in numbers.

    So a search that hits its bound has still seen each chart state that it could.

    Attributes:
        steps: how many commands were tried, which is what `bound` limits.
        routes: for each command, a short way to run it that needs nothing of the device.
    """

    def __init__(self, model: LabModel, values: Mapping[str, Values], bound: int) -> None:
        self.model, self.values, self.bound = model, values, bound
        self.machines = {name: model.machines[name] for name in values}
        self.nodes: dict[tuple[str, ...], Node] = {}
        self.steps = 0
        self.findings: dict[str, Finding] = {}
        self.routes: dict[Call, tuple[Move, ...]] = {}
        self.ran: set[Call] = set()
        self.offered: set[Call] = set()
        self.reached: set[Call] = set()
        self.refusals: set[str] = set()
        self.guessed = False
        self._queue: list[tuple[int, int, int, int, Node]] = []
        self._kinds: Counter[Any] = Counter()

    @property
    def complete(self) -> bool:
        return not self._queue

    def add(self, states: States, path: tuple[Move, ...] = (), parent: Node | None = None) -> None:
        key = tuple(states[name].key for name in self.machines)
        if (node := self.nodes.get(key)) is None:
            node = self.nodes[key] = Node(states, path)
            kinds = [(name, _kind(states[name])) for name in self.machines]
            rarity = min(self._kinds[kind] for kind in kinds), self._kinds[tuple(kinds)]
            self._kinds.update([*kinds, tuple(kinds)])
            heapq.heappush(self._queue, (*rarity, len(path), len(self.nodes), node))
            for name, machine in self.machines.items():
                active = machine.layout.with_ancestors(states[name].states)
                self.reached |= {(name, state) for state in active}
        elif _cost(path) < _cost(node.path):
            node.path = path
        if parent is not None:
            node.parents.append(parent)

    def run(self, *, until_a_finding: bool = False) -> None:
        while self._queue and self.steps < self.bound and not (until_a_finding and self.findings):
            node = heapq.heappop(self._queue)[-1]
            node.expanded = True
            for name, machine in self.machines.items():
                for command in machine.commands:
                    if command != "stop":
                        self._try(node, name, command)
                self._stop(node, name)
                for what, state in _by_itself(machine, node.states[name]):
                    self._follow(node, name, state, Move(name, None, mishap=what))

    def dead_ends(self) -> Iterator[Finding]:
        """States from which an instrument can never act again, short of a fault and a reset."""
        for name, machine in self.machines.items():
            if not any(_acts(machine, command) for command in machine.commands):
                continue
            sound = [node for node in self.nodes.values() if not machine.fault(node.states[name])]
            final = {key for key, state in machine.layout.states.items() if state.final}
            stack = [
                node
                for node in sound
                if name in node.can_act or not node.expanded or final & {*node.states[name].states}
            ]
            stuck = set(sound).difference(stack)
            while stack:
                freed = stuck.intersection(stack.pop().parents)
                stuck -= freed
                stack += freed
            if stuck:
                node = min((n for n in sound if n in stuck), key=lambda n: _cost(n.path))
                shown = machine.show_state(node.states[name])
                text = f"{name} can never act again from here ({shown})"
                yield Finding("dead_end", text, node.path)

    def _try(self, node: Node, name: str, command: str) -> None:
        machine = self.machines[name]
        self.steps += 1
        if refusal := machine.why_not(node.states[name], command):
            self._refused(node, Move(name, command, self._usual(name, command)), refusal)
            return
        self.offered.add((name, command))
        if _acts(machine, command) and is_open_ended(machine.commands[command]):
            node.can_act.add(name)
        for args in self.values[name].combinations[command]:
            self.steps += bool(args)
            move = Move(name, command, args)
            try:
                prediction = self.model.predict(node.states, name, command, args)
            except Refused as refusal:
                self._refused(node, move, refusal)
            else:
                self._ran(node, move, prediction)

    def _usual(self, name: str, command: str) -> Mapping[str, Any]:
        return next(iter(self.values[name].combinations[command]), {})

    def _refused(self, node: Node, move: Move, refusal: Refused) -> None:
        self.refusals.add(refusal.reason)
        if refusal.kind == "invariant":
            text = f"No guard refuses {move.instrument}.{move.command}, but {refusal.reason}"
            self._found("invariant", text, (*node.path, move))

    def _ran(self, node: Node, move: Move, prediction: Prediction) -> None:
        name, path = move.instrument, (*node.path, move)
        machine, call = self.machines[name], (name, str(move.command))
        self.ran.add(call)
        self.guessed |= bool(prediction.unpredicted)
        if not any(step.mishap for step in path):
            self.routes[call] = min(self.routes.get(call, path), path, key=len)
        if _acts(machine, call[1]):
            node.can_act.add(name)
        self.add({**node.states, name: prediction.after}, path, node)
        outcomes = machine.commands[call[1]].outcomes
        if outcomes:
            active = machine.layout.with_ancestors(prediction.during.states)
            self.reached |= {(name, state) for state in active}
        if outcomes and machine.is_active(prediction.during):
            self._follow(node, name, prediction.during, replace(move, mishap="still running"))
        for outcome in outcomes[1:]:
            if ended := machine.fire(prediction.during, outcome):
                # The driver supplies this outcome's data, which may be the old or the new.
                if any(machine.broken(ended)):
                    ended = Snapshot(ended.states, prediction.after.data)
                self._follow(node, name, ended, replace(move, mishap=f"ends in {outcome}"))

    def _stop(self, node: Node, name: str) -> None:
        machine, move = self.machines[name], Move(name, "stop")
        self.ran.add((name, "stop"))
        try:
            after = machine.predict(node.states[name], "stop", {}).after
        except Refused as refusal:
            self._found("stop", f"{name}.stop is refused: {refusal.reason}", (*node.path, move))
            return
        if machine.is_active(after):
            text = f"stop leaves {name} active ({', '.join(after.states)})"
            self._found("stop", text, (*node.path, move))
        self._follow(node, name, after, move)

    def _follow(self, node: Node, name: str, state: Snapshot, move: Move) -> None:
        """Go on from a change that the gate cannot refuse."""
        machine, path = self.machines[name], (*node.path, move)
        if not machine.fault(state) and (rule := next(machine.broken(state), None)):
            cause = move.mishap or move.command
            self._found("invariant", f"After '{cause}', {name} breaks the rule that {rule}", path)
        else:
            self.add({**node.states, name: state}, path, node)

    def _found(self, kind: str, text: str, path: tuple[Move, ...]) -> None:
        known = self.findings.get(text)
        if known is None or _cost(path) < _cost(moves_of(known)):
            self.findings[text] = Finding(kind, text, path)


def _cost(path: tuple[Move, ...]) -> tuple[bool, int]:
    return any(move.mishap for move in path), len(path)


def _acts(machine: Machine, command: str) -> bool:
    informs = machine.commands[command].consequence is Consequence.INFORMATION
    return command != "stop" and not informs


def _kind(state: Snapshot) -> tuple[Any, ...]:
    def blurred(value: Any) -> Any:
        if type(value) is int:
            return value == 0
        return type(value).__name__ if isinstance(value, float | list | dict) else value

    return state.states, *map(blurred, state.data.values())


def _by_itself(machine: Machine, state: Snapshot) -> Iterator[tuple[str, Snapshot]]:
    """What the device may do unasked: fire its events, and change its observed flags."""
    for event in machine.instrument.device_events:
        if after := machine.fire(state, event):
            yield event, after
    for name, options in _observed_options(machine).items():
        for value in options:
            if value != state.data[name]:
                yield f"{name} becomes {value}", Snapshot(state.states, state.data | {name: value})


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
