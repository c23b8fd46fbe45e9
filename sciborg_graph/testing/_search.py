"""Visits the states that a lab's model can reach. It calls no driver."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.interlock import Interlock
from sciborg_graph._lab.model import States
from sciborg_graph._lab.monitor import History
from sciborg_graph._lab.properties import Property
from sciborg_graph.testing._finding import Finding, Move, moves_of
from sciborg_graph.testing._moves import Action, Moves, Option

Call = tuple[str, str]
Path = tuple[Move, ...]
_LONGEST_SHRUNK = 24


@dataclass(eq=False)
class Node:
    """`did` is what could be done here, and `barred` what only an interlock kept from it."""

    states: States
    history: History
    path: Path
    parent: Node | None = None
    parents: list[Node] = field(default_factory=list)
    expanded: bool = False
    did: set[Action] = field(default_factory=set)
    barred: dict[Action, tuple[Interlock, Option]] = field(default_factory=dict)


class Search:
    """Breadth first, except that a state of a new kind goes before one that differs only in numbers.

    A new kind for one instrument, or for a pair, goes before a new combination of old ones. So a
    search that hits its bound has still seen what any two instruments can do to each other.

    Attributes:
        routes: for each command, a short way to run it that needs nothing of the device.
        other_routes: the same for each of its sets of arguments, and each kind of state it runs in.
    """

    def __init__(self, moves: Moves, states: States, history: History | None = None) -> None:
        self.moves, self.machines, self.monitor = moves, moves.machines, moves.monitor
        self.nodes: dict[tuple[Any, ...], Node] = {}
        self.findings: dict[str, Finding] = {}
        self.routes: dict[Call, Path] = {}
        self.other_routes: dict[tuple[Call, Any], Path] = {}
        self.did: set[Action] = set()
        self.reached: set[Call] = set()
        self.deciding: set[int] = set()
        self.guessed = False
        self._queue: list[tuple[int, int, int, int, Node]] = []
        self._kinds: Counter[Any] = Counter()
        self.start = self.add(states, self.monitor.start if history is None else history, ())

    @property
    def complete(self) -> bool:
        return all(entry[-1].expanded for entry in self._queue)

    @property
    def ran(self) -> set[Call]:
        return {action[:2] for action in self.did}

    def add(self, states: States, history: History, path: Path, parent: Node | None = None) -> Node:
        key = (history, *(states[name].key for name in self.machines))
        if (node := self.nodes.get(key)) is None:
            node = self.nodes[key] = Node(states, history, path, parent)
            kinds = [self.moves.kind(name, states[name]) for name in self.machines]
            kinds += [tuple(frozenset(was for _, was in past) for past in history)] * bool(history)
            parts = [*itertools.combinations(kinds, 2)] or kinds
            rarity = min(self._kinds[part] for part in parts), self._kinds[(*kinds, None)]
            self._kinds.update([*parts, (*kinds, None)])
            heapq.heappush(self._queue, (rarity[1], rarity[0], len(path), len(self.nodes), node))
            for name, machine in self.machines.items() if rarity == (0, 0) else ():
                self.reached |= {
                    (name, s) for s in machine.layout.with_ancestors(states[name].states)
                }
        elif _cost(path) < _cost(node.path):
            node.path, node.parent = path, parent
        if parent is not None and parent is not node and parent not in node.parents[-1:]:
            node.parents.append(parent)
        return node

    def run(self, steps: float, until: Callable[[Node], Any] = lambda _: False) -> bool:
        """Go on for so many steps more. Returns whether `until` said to stop."""
        limit = self.moves.steps + steps
        while self._queue and self.moves.steps < limit:
            node = heapq.heappop(self._queue)[-1]
            if not node.expanded:
                self.expand(node)
                if until(node):
                    return True
        return False

    def expand(self, node: Node) -> None:
        node.expanded = True
        for name in self.machines:
            for option in self.moves.options(name, node.states[name]):
                if taken := self.take(node, option):
                    self._ran(node, option, *taken)
            self._stop(node, name)
            for what, state in self.moves.by_itself(name, node.states[name]):
                self._follow(node, name, state, Move(name, None, mishap=what))
        self.did |= node.did

    def take(self, node: Node, option: Option) -> tuple[Prediction, History] | None:
        """What a step leads to, unless it is refused or is a bug."""
        move, verdict = option.move, option.verdict
        name, command = move.instrument, str(move.command)
        if isinstance(verdict, Refused):
            if verdict.kind == "invariant":
                text = f"No guard refuses {name}.{command}, but {verdict.reason}"
                self._found("invariant", text, (*node.path, move))
            return None
        if barred := self.moves.barred_by(node.states, move, verdict):
            self.deciding.add(id(barred[0]))
            node.barred.setdefault(option.action, (barred[0], option))
            if barred[1].__cause__ is not None:
                self._found(
                    "invariant", f"At {name}.{command}, {barred[1].reason}", (*node.path, move)
                )
            return None
        node.did.add(option.action)
        history = self.monitor.follow(node.history, node.states, name, command, verdict)
        if isinstance(history, Property):
            text = (
                f"Nothing refuses {name}.{command}, but it breaks the property that {history.text}"
            )
            self._found("property", text, (*node.path, move))
            return None
        return verdict, history

    def shrunk(self, finding: Finding) -> Finding:
        """With every step left out that the bug can do without."""
        moves = moves_of(finding)
        if not finding.replays or len(moves) > _LONGEST_SHRUNK:
            return finding
        places = range(len(moves) - 1)
        for dropped in (*zip(places), *itertools.combinations(places, 2)):
            trial = Search(self.moves, self.start.states)
            trial.walk(trial.start, [m for at, m in enumerate(moves) if at not in dropped])
            if shorter := trial.findings.get(finding.text):
                return self.shrunk(shorter)
        return finding

    def walk(self, node: Node, moves: Sequence[Move]) -> Node | None:
        """Where these commands lead, if all are allowed. The nodes on the way are not kept."""
        for move in moves:
            name = move.instrument
            if (taken := self.take(node, self.moves.judge(node.states[name], move))) is None:
                return None
            node = Node({**node.states, name: taken[0].after}, taken[1], (*node.path, move))
        return node

    def _ran(self, node: Node, option: Option, prediction: Prediction, history: History) -> None:
        move = option.move
        name, path = move.instrument, (*node.path, move)
        machine, call = self.machines[name], (name, str(move.command))
        self.guessed |= bool(prediction.unpredicted)
        if not _cost(node.path)[0]:
            self.routes[call] = min(self.routes.get(call, path), path, key=len)
            for variant in (id(move.args), self.moves.kind(name, node.states[name])):
                self.other_routes.setdefault((call, variant), path)
        if prediction.after != node.states[name] or history != node.history:
            self.add({**node.states, name: prediction.after}, history, path, node)
        outcomes = machine.commands[call[1]].outcomes
        if outcomes:
            active = machine.layout.with_ancestors(prediction.during.states)
            self.reached |= {(name, state) for state in active}
        if outcomes and machine.is_active(prediction.during):
            self._follow(
                node, name, prediction.during, replace(move, mishap="still running"), history
            )
        for outcome in outcomes[1:]:
            if ended := machine.fire(prediction.during, outcome):
                # The driver supplies this outcome's data, which may be the old or the new.
                if any(machine.broken(ended)):
                    ended = Snapshot(ended.states, prediction.after.data)
                self._follow(node, name, ended, replace(move, mishap=f"ends in {outcome}"), history)

    def _stop(self, node: Node, name: str) -> None:
        machine, move = self.machines[name], Move(name, "stop")
        node.did.add((name, "stop"))
        try:
            after = machine.predict(node.states[name], "stop", {}).after
        except Refused as refusal:
            self._found("stop", f"{name}.stop is refused: {refusal.reason}", (*node.path, move))
            return
        if machine.is_active(after):
            text = f"stop leaves {name} active ({', '.join(after.states)})"
            self._found("stop", text, (*node.path, move))
        if after != node.states[name]:
            self._follow(node, name, after, move)

    def _follow(
        self, node: Node, name: str, state: Snapshot, move: Move, history: History | None = None
    ) -> None:
        """Go on from a change that the gate cannot refuse."""
        machine, path, states = (
            self.machines[name],
            (*node.path, move),
            {**node.states, name: state},
        )
        cause, is_sound = move.mishap or move.command, not machine.fault(state)
        if is_sound and (rule := next(machine.broken(state), None)):
            self._found("invariant", f"After '{cause}', {name} breaks the rule that {rule}", path)
        elif is_sound and (broken := next(self.monitor.broken_in(states), None)):
            text = f"After '{cause}' of {name}, the lab breaks the property that {broken.text}"
            self._found("property", text, path)
        else:
            self.add(states, node.history if history is None else history, path, node)

    def _found(self, kind: str, text: str, path: Path) -> None:
        known = self.findings.get(text)
        if known is None or _cost(path) < _cost(moves_of(known)):
            self.findings[text] = Finding(kind, text, path)


def _cost(path: Path) -> tuple[bool, int]:
    return any(move.mishap for move in path), len(path)


def nearest_first(nodes: Sequence[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: _cost(node.path))
