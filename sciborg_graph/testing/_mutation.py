"""Removes each guard and each interlock in turn, to see whether an invariant or a property notices."""

from __future__ import annotations

import copy
from collections.abc import Iterator

from sciborg_graph._base.errors import Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.chart import guard_names
from sciborg_graph._declaration.machine import Machine
from sciborg_graph.testing._finding import Move
from sciborg_graph.testing._moves import Moves, Option, SearchModel
from sciborg_graph.testing._search import Node, Search

_STEPS_TO_LOOK = 1000
_STEPS_TO_FOLLOW = 400
_MOST_BARRED = 600


class _Mutant(Machine):
    """A model with one condition stuck. It is only ever searched: no driver is behind it."""

    def __init__(self, machine: Machine, event: str, guard: str, stuck_at: bool) -> None:
        self._stuck, self._stuck_at = (event, guard), stuck_at
        super().__init__(machine.name, machine.instrument)

    def _evaluate(self, name: str) -> bool:
        return self._stuck_at if (self._event, name) == self._stuck else super()._evaluate(name)


def mutations(search: Search) -> Iterator[Json]:
    """For each: noticed, unnoticed, or idle if it never decided anything."""
    nodes = [node for node in search.nodes.values() if node.expanded]
    for name, machine in search.machines.items():
        for event, transitions in machine.layout.transitions.items():
            guards = (guard for transition in transitions for guard in guard_names(transition))
            for guard in dict.fromkeys(guards) if event in machine.commands else ():
                if guard == "lambda" or hasattr(machine.instrument.Chart, guard):
                    verdict = "skipped"
                else:
                    verdict = _without_a_guard(
                        search, nodes, _Mutant(machine, event, guard, True), event
                    )
                    # A negated guard is removed by making it false.
                    if verdict == "idle":
                        verdict = _without_a_guard(
                            search, nodes, _Mutant(machine, event, guard, False), event
                        )
                yield {"instrument": name, "command": event, "guard": guard, "verdict": verdict}
    for rule in search.moves.model.lab.interlocks:
        if search.machines.keys() >= {*rule.instruments}:
            moves = Moves(search.moves.model, search.moves.values)
            moves.rules = {
                call: [r for r in rules if r is not rule] for call, rules in moves.rules.items()
            }
            freed = [(n, option) for n in nodes for by, option in n.barred.values() if by is rule]
            verdict = _verdict(search, moves, iter(freed[:_MOST_BARRED]))
            row = {"instrument": None, "command": None, "guard": rule.reason}
            yield row | {"verdict": verdict, "interlock": True}


def _without_a_guard(search: Search, nodes: list[Node], mutant: Machine, command: str) -> str:
    name, model = mutant.name, copy.copy(search.moves.model)
    model.machines = model.machines | {name: mutant}
    moves = Moves(SearchModel(model), search.moves.values)

    def freed() -> Iterator[tuple[Node, Option]]:
        judged: dict[tuple[str, int], Option] = {}
        # The last were reached by pushing a number to its limit, where a guard has most to say.
        for node in sorted(nodes, key=lambda node: len(node.path) < 12):
            state = node.states[name]
            own = [o for o in search.moves.options(name, state) if o.move.command == command]
            refused = [
                o for o in own if isinstance(o.verdict, Refused) and o.verdict.kind != "invariant"
            ]
            is_whole = len(own) == 1 and refused and mutant.why_not(state, command) is None
            every = [Move(name, command, args) for args in moves.values[name].combinations[command]]
            for move in every if is_whole else [option.move for option in refused]:
                if (key := (state.key, id(move.args))) not in judged:
                    if moves.steps > _STEPS_TO_LOOK:
                        return
                    judged[key] = moves.judge(state, move)
                yield node, judged[key]

    return _verdict(search, moves, freed())


def _verdict(search: Search, moves: Moves, freed: Iterator[tuple[Node, Option]]) -> str:
    """`freed` are the steps that were refused, each as it is judged now."""
    onward, decided = Search(moves, search.start.states), False
    for node, option in freed:
        here = Node(node.states, node.history, ())
        if taken := onward.take(here, option):
            decided = True
            onward.add({**node.states, option.move.instrument: taken[0].after}, taken[1], ())
        if onward.findings:
            return "noticed"
    # The harm may show only some steps later.
    if decided and onward.run(
        _STEPS_TO_FOLLOW, lambda _: onward.findings.keys() - search.findings.keys()
    ):
        return "noticed"
    return "unnoticed" if decided else "idle"
