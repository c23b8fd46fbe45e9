"""Removes each guard in turn, to see whether an invariant notices."""

from __future__ import annotations

import copy
from collections.abc import Iterator

from sciborg_graph._base.errors import Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.chart import guard_names
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph.testing._search import Search

_STEPS_TO_LOOK = 1500
_STEPS_TO_FOLLOW = 300


class _Mutant(Machine):
    """A model with one condition stuck. It is only ever searched: no driver is behind it."""

    def __init__(self, machine: Machine, event: str, guard: str, stuck_at: bool) -> None:
        self._stuck, self._stuck_at = (event, guard), stuck_at
        super().__init__(machine.name, machine.instrument)

    def _evaluate(self, name: str) -> bool:
        return self._stuck_at if (self._event, name) == self._stuck else super()._evaluate(name)


def mutations(search: Search, name: str) -> Iterator[Json]:
    """For each guard of each command: noticed, unnoticed, or idle if it never decided anything."""
    machine = search.machines[name]
    for event, transitions in machine.layout.transitions.items():
        guards = (guard for transition in transitions for guard in guard_names(transition))
        for guard in dict.fromkeys(guards) if event in machine.commands else ():
            if guard == "lambda" or hasattr(machine.instrument.Chart, guard):
                verdict = "skipped"
            else:
                verdict = _verdict(search, _Mutant(machine, event, guard, True), event)
                # A negated guard is removed by making it false.
                if verdict == "idle":
                    verdict = _verdict(search, _Mutant(machine, event, guard, False), event)
            yield {"instrument": name, "command": event, "guard": guard, "verdict": verdict}


def _verdict(search: Search, mutant: Machine, command: str) -> str:
    name, model = mutant.name, copy.copy(search.model)
    model.machines = model.machines | {name: mutant}
    onward = Search(model, search.values, _STEPS_TO_FOLLOW)
    tried = 0
    for node in (node for node in search.nodes.values() if node.expanded):
        if tried > _STEPS_TO_LOOK:
            break
        refusal = mutant.why_not(node.states[name], command)
        if refusal and refusal.kind != "invariant":
            continue
        for args in search.values[name].combinations[command]:
            tried += 1
            if _allows(search.model, node.states, name, command, args):
                continue
            try:
                after = model.predict(node.states, name, command, args).after
            except Refused as refused:
                if refused.kind == "invariant":
                    return "noticed"
            else:
                onward.add({**node.states, name: after})
    if not onward.nodes:
        return "idle"
    # The harm may show only some steps later.
    onward.run(until_a_finding=True)
    return "noticed" if onward.findings.keys() - search.findings.keys() else "unnoticed"


def _allows(model: LabModel, states: States, name: str, command: str, args: Json) -> bool:
    """Whether the guards let it by, even if an invariant then does not."""
    try:
        model.predict(states, name, command, args)
    except Refused as refusal:
        return refusal.kind == "invariant"
    return True
