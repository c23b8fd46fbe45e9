"""Finds states that a lab cannot get out of, though a counter gives it endlessly many.

A state from which the search saw no way out is searched again by itself. If that does not end, it
is a dead end only when nothing that still refuses a command looks at a number that still changes.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.machine import Machine, Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.model import LabModel
from sciborg_graph.testing._finding import Finding
from sciborg_graph.testing._moves import Action, Option, acts, is_discrete
from sciborg_graph.testing._search import Node, Search, nearest_first
from sciborg_graph.testing._values import is_open_ended

Field = tuple[str, str]
_NODES_WATCHED, _SOON = 40, 12


@dataclass(frozen=True)
class _Goal:
    """What must stay possible. `text` says that it is not, from a node."""

    names: tuple[str, ...]
    is_met: Callable[[Node], Any]
    text: Callable[[Node], str]
    is_at_stake: Callable[[Node], Any] = lambda node: True


class DeadEnds:
    """`notes` are of supplies that last for many steps and then run out, which is no bug."""

    def __init__(self, search: Search, budget: int) -> None:
        self._search, self._moves, self._machines = search, search.moves, search.machines
        self._budget, self._limit = budget, search.moves.steps + budget
        self._ran = search.ran
        self._nodes = nearest_first([n for n in search.nodes.values() if self._is_in_use(n)])
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.is_whole = True

    def find(self) -> None:
        goals = [*self._deadlocks(), *self._acting(), *self._endings(), *self._leaving()]
        blamed: set[str] = set()
        suspects = {id(goal): self._suspects(goal) for goal in goals}
        while goals:  # in turns, so that no goal uses up the budget
            goal = goals.pop(0)
            if not blamed.issuperset(goal.names) and (node := next(suspects[id(goal)], None)):
                if self._moves.steps > self._limit:
                    self.is_whole = False
                elif self._confirm(goal, node):
                    blamed.update(goal.names)
                else:
                    goals.append(goal)

    def _is_in_use(self, node: Node) -> bool:
        return node.expanded and not any(
            machine.fault(node.states[name])
            or any(machine.layout.states[state].final for state in node.states[name].states)
            for name, machine in self._machines.items()
        )

    def _suspects(self, goal: _Goal) -> Iterator[Node]:
        """One of each kind, of the nodes from which no way to the goal was seen."""
        stack = [
            node for node in self._search.nodes.values() if node.expanded and goal.is_met(node)
        ]
        able, kinds = set(stack), set()
        while stack:
            freed = set(stack.pop().parents) - able
            able |= freed
            stack += freed
        near = {*goal.names}
        near |= {
            n
            for rule in self._moves.model.lab.interlocks
            if near & {*rule.instruments}
            for n in rule.instruments
        }
        for node in self._nodes:
            if node not in able and goal.is_at_stake(node):
                kind = tuple(
                    self._moves.kind(n, node.states[n]) for n in self._machines if n in near
                )
                if kind not in kinds:
                    kinds.add(kind)
                    yield node

    def _confirm(self, goal: _Goal, node: Node) -> bool:
        onward = Search(self._moves, node.states, node.history)
        if onward.run(self._budget / 4, goal.is_met) or onward.guessed or onward.findings:
            return False
        looked_at = self._looked_at(onward)
        if not onward.complete and looked_at & _changing(onward):
            return False
        ends = [node.states[name].data[field] for name, field in looked_at if name in goal.names]
        if len(node.path) > _SOON and not all(map(is_discrete, ends)):
            self.notes.append(f"After {len(node.path)} steps, {goal.text(node)}.")
        else:
            self.findings.append(Finding("dead_end", goal.text(node), node.path))
        return True

    def _looked_at(self, onward: Search) -> set[Field]:
        """The fields on which it depends that what is never done there is refused."""
        read: set[Field] = set()
        model = _watched(self._moves.model, read)
        for node in [node for node in onward.nodes.values() if node.expanded][:_NODES_WATCHED]:
            tried = set()
            for option in (
                o for n in self._machines for o in self._moves.options(n, node.states[n])
            ):
                move, action = option.move, option.action
                if action not in onward.did and action not in tried and action[:2] in self._ran:
                    tried.add(action)
                    with suppress(Refused):
                        if not isinstance(option.verdict, Prediction):
                            model.machines[move.instrument].predict(
                                node.states[move.instrument], action[1], move.args
                            )
                        elif action in node.barred:
                            model.check(
                                node.barred[action][0],
                                node.states,
                                action[0],
                                action[1],
                                option.verdict,
                            )
        return read

    def _acting(self) -> Iterator[_Goal]:
        for name, machine in self._machines.items():
            own = {command for command in machine.commands if acts(machine, command)}
            # With a value that the search cannot make up, such a command may run after all.
            unsure = [
                c for c in own if is_open_ended(machine.commands[c]) and (name, c) not in self._ran
            ]

            def can_act(
                node: Node, name: str = name, own: set[str] = own, unsure: list[str] = unsure
            ) -> bool:
                offered = (not self._machines[name].why_not(node.states[name], c) for c in unsure)
                return any(a[0] == name and a[1] in own for a in node.did) or any(offered)

            def text(node: Node, name: str = name) -> str:
                return f"{name} can never act again from here ({self._shown(node, name)})"

            if own:
                yield _Goal((name,), can_act, text)

    def _leaving(self) -> Iterator[_Goal]:
        """A state other than the first, which its chart has a command to leave."""
        for name, machine in self._machines.items():
            exits = {
                step.source.id
                for command, steps in machine.layout.transitions.items()
                for step in steps
                if (name, command) in self._ran
                and command != "stop"
                and step.source is not step.target
            }
            leaves = {state for node in self._nodes for state in node.states[name].states}
            for state in sorted(exits & leaves - {*self._search.start.states[name].states}):
                yield _Goal(
                    (name,),
                    lambda node, n=name, s=state: s not in node.states[n].states,  # type: ignore[misc]
                    lambda node, n=name, s=state: (
                        f"{n} can never leave {s} from here ({self._shown(node, n)})"
                    ),  # type: ignore[misc]
                )

    def _endings(self) -> Iterator[_Goal]:
        monitor = self._moves.monitor
        for rule in monitor.at_end:
            names = rule.instruments(self._moves.model.lab.instruments)
            if self._machines.keys() >= {*names}:
                yield _Goal(
                    (*names, rule.text),
                    lambda node, rule=rule: rule.is_true(monitor.view(node.states)),  # type: ignore[misc]
                    lambda _, rule=rule: f"From here it can never again be true that {rule.text}",  # type: ignore[misc]
                )

    def _deadlocks(self) -> Iterator[_Goal]:
        """Each of some instruments has a step that waits for the next one's."""
        found: dict[frozenset[Action], None] = {}
        for node in self._nodes:
            waiting = {
                a: why
                for a, why in node.barred.items()
                if a not in node.did and a in self._search.did
            }
            if len({action[0] for action in waiting}) > 1 and not any(
                c <= waiting.keys() for c in found
            ):
                waits = {
                    a: [b for b in waiting if self._frees(node, waiting, a, b)] for a in waiting
                }
                found |= {cycle: None for action in waits if (cycle := _cycle(waits, [action]))}
        for cycle in found:
            calls = " and ".join(sorted({".".join(action[:2]) for action in cycle}))
            yield _Goal(
                (*sorted({action[0] for action in cycle}), calls),
                lambda node, cycle=cycle: not cycle.isdisjoint(node.did),  # type: ignore[misc]
                lambda _, calls=calls: f"Deadlock: {calls} wait for each other for ever from here",  # type: ignore[misc]
                lambda node, cycle=cycle: cycle <= node.barred.keys(),  # type: ignore[misc]
            )

    def _frees(
        self, node: Node, waiting: dict[Action, tuple[Any, Option]], one: Action, other: Action
    ) -> bool:
        """Whether the interlock would let `one` by, if only `other` had run."""
        rule, option = waiting[one]
        forced: Any = waiting[other][1].verdict
        if one[0] == other[0] or other[0] not in rule.instruments:
            return False
        try:
            verdict: Any = option.verdict
            self._moves.model.check(
                rule, {**node.states, other[0]: forced.after}, one[0], one[1], verdict
            )
        except Refused:
            return False
        return True

    def _shown(self, node: Node, name: str) -> str:
        return self._machines[name].show_state(node.states[name])[:300]


def _cycle(waits: dict[Action, list[Action]], chain: list[Action]) -> frozenset[Action] | None:
    for following in waits[chain[-1]]:
        if following == chain[0]:
            return frozenset(chain)
        is_new = all(following[0] != action[0] for action in chain)
        if is_new and (found := _cycle(waits, [*chain, following])):
            return found
    return None


def _changing(search: Search) -> set[Field]:
    first = search.start.states
    return {
        (name, field)
        for name in search.machines
        for state in {
            node.states[name].key: node.states[name] for node in search.nodes.values()
        }.values()
        for field, value in state.data.items()
        if not is_discrete(value) and value != first[name].data[field]
    }


def _watched(model: LabModel, read: set[Field]) -> LabModel:
    """A copy of the model that notes each field which a guard or an interlock looks at."""

    class Data:
        def __init__(self, name: str, data: Any) -> None:
            vars(self).update(_name=name, _data=data)

        def __getattr__(self, field: str) -> Any:
            every = type(self._data).model_fields
            if not field.startswith(("_", "model_extra")):
                read.update((self._name, each) for each in ([field] if field in every else every))
            return getattr(self._data, field)

        def __iter__(self) -> Any:
            return iter(self._data)

    class Watched(Machine):
        def view(self, state: Snapshot) -> Instrument:
            view = super().view(state)
            view.data = Data(self.name, view.data)
            return view

        def data_of(self, view: Instrument) -> Any:
            raise Refused("only its guards are of interest")

    watched = LabModel(model.lab)
    watched.machines = {n: Watched(n, copy.copy(m.instrument)) for n, m in model.machines.items()}
    return watched
