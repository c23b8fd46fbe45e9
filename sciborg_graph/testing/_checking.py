"""The stages of a check of an instrument or a lab: the search, the drivers, and mutation."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from sciborg_graph._base.code import constants_in
from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.simulator import DeclaredSimulator
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.model import States
from sciborg_graph._lab.properties import Order
from sciborg_graph.testing._dead_ends import DeadEnds
from sciborg_graph.testing._finding import Finding, Move, Report
from sciborg_graph.testing._fuzz import Fuzzer
from sciborg_graph.testing._moves import Moves, SearchModel
from sciborg_graph.testing._mutation import mutations
from sciborg_graph.testing._pushing import push
from sciborg_graph.testing._rig import Rig, probed_model
from sciborg_graph.testing._search import Search
from sciborg_graph.testing._values import Strategies, Values, check_strategies, is_open_ended

_LONGEST_DRIVEN = 150


class Checking:
    """It searches when it is made, since the other stages start from what the search found."""

    def __init__(self, lab: Lab, bound: int, strategies: Strategies | None) -> None:
        if bound < 1:
            raise InputError("The bound must be at least 1.")
        check_strategies(strategies or {}, lab)
        self.lab, self.report, self._bound = lab, Report(), bound
        self.model = probed_model(lab)
        self.searches: list[Search] = []
        self._far: list[tuple[Move, ...]] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="sciborg-scratch-")
        with closing(Rig(lab, self.model)) as rig:
            start = {name: rig.state(name) for name in lab.instruments}
        self._modelled = [n for n, p in rig.probes.items() if type(p.inner) is DeclaredSimulator]
        machines, scratch = self.model.machines, Path(self._scratch.name)
        self.values = {
            name: Values(machines[name], state, scratch, _mentioned(lab, name), strategies)
            for name, state in start.items()
        }
        model = SearchModel(self.model)
        for name in start:
            if fault := machines[name].fault(start[name]):
                self.report.findings.append(Finding("driver", f"{name} starts faulted: {fault}"))
        for broken in model.monitor.broken_in(start):
            text = f"The lab starts without the property that {broken.text}"
            self.report.findings.append(Finding("property", text))
        for group in _groups(lab) if self.report.passed else ():
            self._search(Moves(model, {name: self.values[name] for name in group}), start)
        self.report.coverage["search"] = self._search_coverage()

    def close(self) -> None:
        self._scratch.cleanup()

    def _search(self, moves: Moves, start: States) -> None:
        search, bound, report = Search(moves, start), self._bound, self.report
        self.searches.append(search)
        search.run(bound * 0.5)
        if not (search.complete or search.findings):
            self._far += push(search, bound // 4)
            search.run(bound - moves.steps)
        report.findings += map(search.shrunk, search.findings.values())
        # A bug cuts the search short there, which would pass for a dead end.
        if not search.findings:
            dead_ends = DeadEnds(search, max(bound // 2, 2000))
            dead_ends.find()
            report.findings += dead_ends.findings
            report.notes += dead_ends.notes
            if not dead_ends.is_whole:
                report.notes.append("The bound ran out before every possible dead end was tried.")
        for name, machine in search.machines.items():
            if missed := [s for s in machine.layout.states if (name, s) not in search.reached]:
                report.notes.append(f"{name} never reached {', '.join(missed)}.")
        for rule in self.lab.interlocks:
            if id(rule) not in search.deciding and search.machines.keys() & {*rule.instruments}:
                report.notes.append(f"The interlock {brief(rule.reason)} never refused a step.")

    def mutate(self) -> None:
        for search in self.searches:
            self.report.mutations += mutations(search)

    def drive(self, examples: int, seconds: float, seed: int, hardware: bool) -> None:
        if examples < 1 or not seconds > 0:
            raise InputError("examples and seconds must be more than 0.")
        if not self.report.passed:
            self.report.notes.append("No driver was driven: fix what the search found first.")
            return
        routes = [route for search in self.searches for route in search.routes.values()]
        routes += [(Move(name, "stop"),) for name in self.lab.instruments]
        others = [route for search in self.searches for route in search.other_routes.values()]
        others += [route for route in self._far if 0 < len(route) <= _LONGEST_DRIVEN]
        others = list({id(route): route for route in others}.values())
        fuzzer = Fuzzer(
            self.lab, self.model, self.values, routes, others, seconds=seconds, hardware=hardware
        )
        with closing(fuzzer):
            finding = fuzzer.run(examples, seed)
        tally, notes = fuzzer.tally, self.report.notes
        kinds = ("steps", "refused", "invalid", "faults", "crashes")
        self.report.coverage["drivers"] = {kind: int(tally.counts[kind]) for kind in kinds} | {
            "commands": [len(tally.done), len(fuzzer.calls)],
            "hardware": hardware,
        }
        for name in () if hardware else self._modelled:
            notes.append(f"{name} has no simulator() of its own, so its driver was not checked.")
        if finding:
            self.report.findings.append(finding)
            return
        self.judge_reach(tally.sent)
        if fuzzer.out_of_time or fuzzer.was_cut_short:
            notes.append(f"The drivers' {seconds:g} s ran out before every sequence was sent.")
        for call in (call for call in fuzzer.calls if call not in tally.done):
            why = ": it is too slow, so give the simulator a fast clock" * (call in tally.slow)
            notes.append(f"{'.'.join(call)} never ran to its end on a driver{why}.")

    def judge_reach(self, sent: set[tuple[str, str]] | None = None) -> None:
        """A command that neither the search nor a driver was given has not been checked at all."""
        for search in self.searches if self.report.passed else ():
            ran = search.ran | (sent or set())
            for name, machine in search.machines.items():
                for command in (c for c in machine.commands.values() if (name, c.name) not in ran):
                    text = f"{name}.{command.name} could not be reached"
                    if not search.complete:
                        text += f" within the bound of {self._bound:,} steps"
                    has_no_values = not self.values[name].combinations[command.name]
                    is_offered = (name, command.name) in search.moves.offered
                    if has_no_values or (is_offered and command.parameters):
                        text += ". None of the arguments that were tried is allowed: if others"
                        text += " are, give them as Field(examples=[...]) or as strategies"
                    elif search.guessed or any(map(is_open_ended, machine.commands.values())):
                        text += ". If it needs another command's arguments or reading, give those"
                    self.report.findings.append(Finding("unreachable", text))

    def _search_coverage(self) -> Json:
        searches = self.searches
        machines = [self.model.machines[name] for name in self.lab.instruments]
        return {
            "states": sum(node.expanded for s in searches for node in s.nodes.values()),
            "steps": sum(search.moves.steps for search in searches),
            "chart_states": [
                sum(len(search.reached) for search in searches),
                sum(len(machine.layout.states) for machine in machines),
            ],
            "commands": [
                sum(len(search.ran) for search in searches),
                sum(len(machine.commands) for machine in machines),
            ],
            "hit_bound": not all(search.complete for search in searches),
        }


def _mentioned(lab: Lab, name: str) -> list[Any]:
    """The numbers and texts in the lab's rules about an instrument."""
    found: list[Any] = []
    for rule in (rule for rule in lab.interlocks if name in rule.instruments):
        found += constants_in([rule.allows, getattr(rule, "box", None)], rule)
    for each in (each for each in lab.properties if not isinstance(each, Order)):
        if name in each.instruments(lab.instruments):
            found += constants_in(getattr(each, "holds", None))
    own = {word for each in lab.instruments.values() for word in each.declaration.commands}
    return [word for word in found if word not in own and word not in lab.instruments]


def _groups(lab: Lab) -> Iterator[list[str]]:
    """Instruments that no interlock or property joins are searched apart."""
    groups = [{name} for name in lab.instruments]
    ties = [rule.instruments for rule in lab.interlocks]
    for names in (*ties, *(each.instruments(lab.instruments) for each in lab.properties)):
        joined = [group for group in groups if not group.isdisjoint(names)]
        groups = [group for group in groups if group not in joined] + [set().union(*joined)]
    return ([name for name in lab.instruments if name in group] for group in groups if group)
