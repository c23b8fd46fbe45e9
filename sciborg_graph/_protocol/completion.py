"""Finds a step's missing prerequisites by shortest-path search. It never invents an argument."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol.simulation import stand_ins
from sciborg_graph._protocol.step import Step

if TYPE_CHECKING:
    from sciborg_graph._protocol.requests import Prepare

Own = frozenset[tuple[str, str]]
"""Each instrument and state that this run, or its conversation, brought about."""
_MAX_STATES = 2000
_MAX_ADDED = 12


@dataclass(frozen=True, slots=True)
class Prepared:
    """The steps to add before one, or that it is to be skipped."""

    steps: tuple[Step, ...] = ()
    skip: bool = False


def owned_after(own: Own, name: str, before: Snapshot, after: Snapshot) -> Own:
    if before.states == after.states:
        return own
    left = {(name, state) for state in before.states if state not in after.states}
    return (own - left) | {(name, state) for state in after.states if state not in before.states}


def undoes(machine: Machine, command: Command) -> bool:
    """Whether it is kept from search only because it takes back what another command sets up."""
    plain = command.consequence is Consequence.REVERSIBLE and not command.outcomes
    if command.insertable or not plain or command.required or command.name == "stop":
        return False
    transitions = machine.layout.transitions
    ways = {
        (t.source.id, t.target.id)
        for n in machine.commands
        for t in transitions.get(n, [])
        if t.target
    }
    its = [(t.target.id, t.source.id) for t in transitions.get(command.name, []) if t.target]
    return bool(its) and all(back in ways and back[0] != back[1] for back in its)


def undone(machine: Machine, step: Step, before: Snapshot, after: Snapshot, own: Own) -> str | None:
    """In words, the work of someone else's that a step added by search would undo."""
    if not (step.added and undoes(machine, machine.commands[step.command])):
        return None
    if all((machine.name, state) in own for state in before.states if state not in after.states):
        return None
    lost = [f"{k} {v}" for k, v in before.data.items() if v and after.data.get(k) is None]
    return f"{machine.name}.{step.command}" + (f" ({', '.join(lost)})" if lost else "")


def lacking(model: LabModel, step: Step) -> list[str]:
    required = model.machines[step.instrument].commands[step.command].required
    return [parameter.name for parameter in required if parameter.name not in step.args]


def prepare(
    model: LabModel, states: States, request: Prepare, own: Own, visible: Collection[str] | None
) -> Prepared:
    """Raises Refused, with the obstacle that no added step removes."""
    search = Search(model, states, request.call.step, request.call.unknown, visible)
    if (request.skips and search.is_already_so()) or (request.as_goals and search.is_set_already()):
        return Prepared(skip=True)
    return Prepared(tuple(search.path(own, does_again=True)) if request.adds else ())


class Search:
    """For the fewest added steps after which `goal` is legal, whatever its `unknown` arguments."""

    def __init__(
        self,
        model: LabModel,
        states: States,
        goal: Step,
        unknown: Collection[str] = (),
        visible: Collection[str] | None = None,
    ) -> None:
        self.model, self.start, self.goal = model, states, goal
        self.command = model.machines[goal.instrument].commands[goal.command]
        self.unknown = [*unknown, *lacking(model, goal)]
        involved = model.involved(goal.instrument, goal.command)
        self.names = [name for name in involved if visible is None or name in visible]
        self.refusal = self._why_not(states)

    def is_already_so(self) -> bool:
        """Whether the goal is refused only because what it would do has been done."""
        if self.refusal is None or self.refusal.kind != "redundant" or self.command.outcomes:
            return False
        data = self.start[self.goal.instrument].data
        with suppress(Refused):
            bound = self.command.bind(self.goal.args, data)
            return all(name in data and data[name] == value for name, value in bound.items())
        return False

    def is_set_already(self) -> bool:
        """Whether the goal only stores values, which the instrument has."""
        name, command = self.goal.instrument, self.command
        state, machine = self.start[name], self.model.machines[name]
        ways = machine.layout.transitions.get(command.name, [])
        stays = all(way.target is None or way.target.id == way.source.id for way in ways)
        if not (command.insertable and command.required and stays) or self.unknown or state.fault:
            return False
        try:
            bound, view = command.bind(self.goal.args, state.data), machine.view(state)
            getattr(view, command.name)(**command.typed(bound))
            return bound.items() <= state.data.items() and machine.data_of(view) == state.data
        except Exception:  # the gate will say what is wrong with it
            return False

    def path(
        self, own: Own | None, *, asks_for_values: bool = False, does_again: bool = False
    ) -> list[Step]:
        """Raises Refused if there is none. With no `own`, nothing is undone.

        Undoing something only to do it again is legal, and is seldom what words meant. A protocol
        says so outright, and `does_again` allows it.
        """
        if (refusal := self.refusal) is None:
            return []
        if is_redundant := refusal.kind == "redundant":
            is_idle = not self.command.parameters or (self.is_already_so() and not does_again)
            if own is None or is_idle or self.command.outcomes:
                return []
        # A path that undoes nothing is best. One that needs values is worse than a longer one.
        undoing = [False] * (not is_redundant) + [True] * (own is not None)
        for with_values in [False, True][: 1 + asks_for_values]:
            for undo in undoing:
                moves = list(self._moves(undo, with_values))
                for limit in (own, None) if undo else (None,):
                    path, obstacle = self._search(moves, limit, refusal)
                    if path is not None:
                        return path
                    refusal = refusal if undo else obstacle
        if is_redundant:
            return []
        raise refusal

    def _moves(self, undo: bool, with_values: bool) -> Iterator[Step]:
        for name in self.names:
            machine = self.model.machines[name]
            for command in machine.commands.values():
                if (command is self.command and name == self.goal.instrument) or (
                    command.required and not with_values
                ):
                    continue
                if command.insertable or (undo and undoes(machine, command)):
                    yield Step(name, command.name, added=True)

    def _search(
        self, moves: list[Step], only: Own | None, why: Refused
    ) -> tuple[list[Step] | None, Refused]:
        queue: deque[tuple[States, list[Step]]] = deque([(self.start, [])])
        seen = {tuple(self.start[name].key for name in self.names)}
        reasons = {why.reason: why}
        while queue and len(seen) < _MAX_STATES:
            states, path = queue.popleft()
            for move in moves if len(path) < _MAX_ADDED else ():
                if (after := self._after(states, move, only)) is None:
                    continue
                if (key := tuple(after[name].key for name in self.names)) in seen:
                    continue
                seen.add(key)
                if (refusal := self._why_not(after)) is None:
                    return [*path, move], why
                reasons.setdefault(refusal.reason, refusal)
                queue.append((after, [*path, move]))
        # The last obstacle to appear is the one that no insertion removes.
        return None, list(reasons.values())[-1]

    def _after(self, states: States, move: Step, only: Own | None) -> States | None:
        machine, before = self.model.machines[move.instrument], states[move.instrument]
        if machine.why_not(before, move.command):
            return None
        unknown = lacking(self.model, move)
        try:
            args = stand_ins(machine.commands[move.command], {}, unknown)
            prediction = self.model.predict(states, move.instrument, move.command, args, unknown)
        except Refused:
            return None
        foreign = only is not None and undone(machine, move, before, prediction.after, only)
        if foreign or prediction.reasons_for_a_person:
            return None
        return {**states, move.instrument: prediction.after}

    def _why_not(self, states: States) -> Refused | None:
        """Only what another step could cure. Bad arguments are refused when the goal is applied."""
        goal = self.goal
        try:
            args = stand_ins(self.command, goal.args, self.unknown)
            self.model.predict(states, goal.instrument, goal.command, args, self.unknown)
        except Refused as refusal:
            return refusal if refusal.kind in ("state", "redundant") else None
        return None
