"""The safety kit's front door."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.simulator import DeclaredSimulator
from sciborg_graph._lab.lab import CALCULATOR, Lab
from sciborg_graph.testing._finding import Finding, Move
from sciborg_graph.testing._fuzz import Fuzzer
from sciborg_graph.testing._mutation import mutations
from sciborg_graph.testing._replay import write_replay
from sciborg_graph.testing._rig import Rig, probed_model
from sciborg_graph.testing._search import Search
from sciborg_graph.testing._values import Values, is_open_ended

Target = Instrument | type[Instrument] | Lab
BOUND, EXAMPLES, SECONDS = 8000, 15, 20.0


@dataclass
class Report:
    """What a check found, and how much it saw.

    Attributes:
        findings: bugs. The check passed if there are none.
        notes: what it could not check.
        coverage: counts, under "search" and "drivers".
        mutations: each guard of each command, with its `verdict`: noticed, unnoticed, idle (it
            never decided anything) or skipped (it is a method of the chart).
    """

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    coverage: Json = field(default_factory=dict)
    mutations: list[Json] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.findings

    def to_json(self) -> Json:
        findings = [finding.to_json() for finding in self.findings]
        return {"passed": self.passed, **vars(self), "findings": findings}


def explore(target: Target, *, bound: int = BOUND) -> Report:
    """Search the reachable states of an instrument or a lab, trying up to `bound` steps."""
    with closing(_Check(target, bound)) as work:
        return work.report


def mutate(target: Target, *, bound: int = BOUND) -> list[str]:
    """The guards, as "instrument.command: guard", whose loss no invariant notices."""
    with closing(_Check(target, bound)) as work:
        work.mutate()
    return [
        "{instrument}.{command}: {guard}".format_map(row)
        for row in work.report.mutations
        if row["verdict"] == "unnoticed"
    ]


def check(
    target: Target,
    *,
    bound: int = BOUND,
    examples: int = EXAMPLES,
    seconds: float = SECONDS,
    seed: int = 0,
    hardware: bool = False,
) -> Report:
    """Everything that `sciborg check` does: search, drive the drivers, and mutate the guards.

    Args:
        target: an instrument, its class, or a lab.
        bound: how many steps the search may try, for each group of interlocked instruments.
        examples: how many random sequences go to the drivers.
        seconds: how long the drivers are driven at most.
        seed: chooses those sequences.
        hardware: drive `driver()`, and not `simulator()`. Real devices will move.
    """
    with closing(_Check(target, bound)) as work:
        work.drive(examples, seconds, seed, hardware)
        if work.report.passed:
            work.mutate()
        return work.report


def instrument_test(
    target: Target,
    *,
    bound: int = BOUND,
    examples: int = EXAMPLES,
    seconds: float = SECONDS,
    seed: int = 0,
    hardware: bool = False,
    out: str | os.PathLike[str] | None = None,
) -> Callable[[], None]:
    """A pytest test: `test_kettle = instrument_test(Kettle)`. It is `check`, without mutation.

    A failure gives the fewest steps that show the bug, and writes their plan under `out`, which
    is a temporary folder by default.
    """

    def test() -> None:
        __tracebackhide__ = True
        with closing(_Check(target, bound)) as work:
            work.drive(examples, seconds, seed, hardware)
        if not work.report.passed:
            raise AssertionError("\n\n".join(describe(work.report, work.lab, out)))

    return test


def describe(report: Report, lab: Lab, out: str | os.PathLike[str] | None) -> list[str]:
    """Each finding as text, with the command that replays it. This writes the files for that."""
    texts, folder = [], None
    for number, finding in enumerate(report.findings, 1):
        texts.append(str(finding))
        if finding.plan["steps"]:
            folder = folder or Path(out or tempfile.mkdtemp(prefix="sciborg-bugs-"))
            how = "Replay" if finding.replays else "Without what is in brackets"
            texts[-1] += f"\n  {how}: {write_replay(finding, lab, folder / str(number))}"
    return texts


def as_lab(target: Target) -> Lab:
    if isinstance(target, type) and issubclass(target, Instrument):
        target = target()
    if isinstance(target, Instrument):
        words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", type(target).__name__)
        name = "_".join(words).lower()[:30].strip("_")
        return Lab({name if name[:1].isalpha() and name != CALCULATOR else "device": target})
    if not isinstance(target, Lab):
        raise InputError(f"Give an Instrument, its class or a Lab, not {brief(target)}.")
    return target


class _Check:
    """It searches when it is made, since the other checks start from what the search found."""

    def __init__(self, target: Target, bound: int) -> None:
        if bound < 1:
            raise InputError("The bound must be at least 1.")
        self.lab, self.report = as_lab(target), Report()
        self.model = probed_model(self.lab)
        self.searches: list[Search] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="sciborg-scratch-")
        with closing(Rig(self.lab, self.model)) as rig:
            start = {name: rig.state(name) for name in self.lab.instruments}
        self._modelled = [n for n, p in rig.probes.items() if type(p.inner) is DeclaredSimulator]
        machines, scratch = self.model.machines, Path(self._scratch.name)
        self.values = {name: Values(machines[name], start[name], scratch) for name in start}
        for name in start:
            if fault := machines[name].fault(start[name]):
                self.report.findings.append(Finding("driver", f"{name} starts faulted: {fault}"))
        for group in _groups(self.lab) if self.report.passed else ():
            search = Search(self.model, {name: self.values[name] for name in group}, bound)
            search.add({name: start[name] for name in group})
            search.run()
            self.searches.append(search)
            self.report.findings += [*search.findings.values(), *search.dead_ends()]
            self._judge_reach(search)
        self.report.coverage["search"] = self._search_coverage()

    def close(self) -> None:
        self._scratch.cleanup()

    def mutate(self) -> None:
        for search in self.searches:
            for name in search.machines:
                self.report.mutations += mutations(search, name)

    def drive(self, examples: int, seconds: float, seed: int, hardware: bool) -> None:
        if examples < 1 or not seconds > 0:
            raise InputError("examples and seconds must be more than 0.")
        if not self.report.passed:
            self.report.notes.append("No driver was driven: fix what the search found first.")
            return
        routes = [route for search in self.searches for route in search.routes.values()]
        routes += [(Move(name, "stop"),) for name in self.lab.instruments]
        fuzzer = Fuzzer(
            self.lab, self.model, self.values, routes, seconds=seconds, hardware=hardware
        )
        with closing(fuzzer):
            finding = fuzzer.run(examples, seed)
        if finding:
            self.report.findings.append(finding)
        tally, notes = fuzzer.tally, self.report.notes
        kinds = ("steps", "refused", "invalid", "faults", "crashes")
        self.report.coverage["drivers"] = {kind: int(tally.counts[kind]) for kind in kinds} | {
            "commands": [len(tally.done), len(fuzzer.calls)],
            "hardware": hardware,
        }
        for name in () if hardware else self._modelled:
            notes.append(f"{name} has no simulator() of its own, so its driver was not checked.")
        if finding is None:
            if fuzzer.out_of_time:
                notes.append(f"The drivers' {seconds:g} s ran out before every sequence was sent.")
            for call in (call for call in fuzzer.calls if call not in tally.done):
                why = ": it is too slow, so give the simulator a fast clock" * (call in tally.slow)
                notes.append(f"{'.'.join(call)} never ran to its end on a driver{why}.")

    def _judge_reach(self, search: Search) -> None:
        machines, report = search.machines, self.report
        never = [(n, c) for n in machines for c in machines[n].commands if (n, c) not in search.ran]
        wanting = [
            (name, command)
            for name, command in never
            if (name, command) in search.offered and is_open_ended(machines[name].commands[command])
        ]
        # What lies behind a value that the search cannot make up may be reachable after all.
        unsure = wanting or search.guessed or (len(machines) > 1 and not search.complete)
        within = "" if search.complete else f" within the bound of {search.bound:,} steps"
        for name, command in never:
            text = f"{name}.{command} could not be reached{within}"
            if (name, command) in wanting:
                report.notes.append(f"{text}. Give its arguments Field(examples=[...]).")
            elif unsure:
                report.notes.append(f"{text}.")
            elif not search.findings:
                report.findings.append(Finding("unreachable", text))
        for name, machine in machines.items():
            if missed := [s for s in machine.layout.states if (name, s) not in search.reached]:
                report.notes.append(f"{name} never reached {', '.join(missed)}.")
        for rule in self.lab.interlocks:
            acted = f"an interlock forbids it: {rule.reason}".rstrip(".") in search.refusals
            if not acted and not machines.keys().isdisjoint(rule.instruments):
                report.notes.append(f"The interlock {brief(rule.reason)} never refused a step.")

    def _search_coverage(self) -> Json:
        searches = self.searches
        machines = [self.model.machines[name] for name in self.lab.instruments]
        return {
            "states": sum(node.expanded for s in searches for node in s.nodes.values()),
            "steps": sum(search.steps for search in searches),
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


def _groups(lab: Lab) -> Iterator[list[str]]:
    """Instruments that no interlock joins cannot affect each other, and are searched apart."""
    groups = [{name} for name in lab.instruments]
    for rule in lab.interlocks:
        joined = [group for group in groups if not group.isdisjoint(rule.instruments)]
        groups = [group for group in groups if group not in joined] + [set().union(*joined)]
    return ([name for name in lab.instruments if name in group] for group in groups if group)
