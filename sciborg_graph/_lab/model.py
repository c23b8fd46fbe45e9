"""The lab's pure model: the one check of a step, shared by simulation and execution."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sciborg_graph._base.errors import Refused, brief, describe, near_miss
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.machine import Machine, Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.interlock import Change, Commands, Interlock
from sciborg_graph._lab.lab import CALCULATOR, Lab
from sciborg_graph._lab.specialist import team_of, with_teams

States = Mapping[str, Snapshot]
_MOST_AT_ONCE = 5


class LabModel:
    """What each step would do to a lab, or why it may not. A run's has the `calculator` too."""

    def __init__(self, lab: Lab, calculator: Instrument | None = None) -> None:
        self.lab = lab
        instruments = lab.instruments | ({CALCULATOR: calculator} if calculator else {})
        self.machines = {name: Machine(name, found) for name, found in instruments.items()}
        self._asked_about: dict[int, tuple[Interlock, set[tuple[str, str]]]] = {}

    def machine(self, name: str, visible: Collection[str] | None = None) -> Machine:
        known = self.machines if visible is None else visible
        if name not in known:
            hint = near_miss(name, known)
            raise Refused(f"there is no instrument {brief(name)}. {hint}", "malformed")
        return self.machines[name]

    def with_teams(self, names: Iterable[str]) -> list[str]:
        return with_teams(names, self.lab.instruments)

    def supervised(self) -> list[str] | None:
        """What a supervisor sees, if the lab has specialists: whatever is in nobody's team."""
        taken = {member for name in self.machines for member in team_of(name, self.lab.instruments)}
        return [name for name in self.machines if name not in taken] if taken else None

    def description(self, name: str) -> str:
        machine = self.machines[name]
        if not (team := team_of(name, self.lab.instruments)):
            return machine.declaration.description
        kinds = "; ".join(f"{member} ({self.description(member).rstrip('.')})" for member in team)
        return f"{machine.instrument.settings.role} A colleague, who has {kinds}.".strip()

    def interlocks(self, name: str, command: str) -> list[Interlock]:
        return [rule for rule in self.lab.interlocks if (name, command) in self._guarded(rule)]

    def _guarded(self, rule: Interlock) -> set[tuple[str, str]]:
        if (known := self._asked_about.get(id(rule))) is None:
            known = self._asked_about[id(rule)] = rule, rule.guarded(self.lab.instruments)
        return known[1]

    def involved(self, name: str, command: str) -> list[str]:
        """The instruments whose state decides a step, in the order in which they are locked."""
        others = (other for rule in self.interlocks(name, command) for other in rule.instruments)
        return sorted({name, *others})

    def predict(
        self,
        states: States,
        name: str,
        command: str,
        args: Mapping[str, Any],
        unknown: Collection[str] = (),
    ) -> Prediction:
        """Raises Refused unless the machine and every interlock allow the step."""
        prediction = self.machine(name).predict(states[name], command, args, unknown)
        for rule in self.interlocks(name, command):
            self.check(rule, states, name, command, prediction)
        return prediction

    def may_overlap(self, states: States, steps: Mapping[str, tuple[str, Prediction]]) -> bool:
        """Whether the interlocks let steps run at once. Each is an instrument's command, with
        its prediction from `states`, which are those before any of them."""
        for rule in self.lab.interlocks:
            ruled = {n: step for n, step in steps.items() if rule in self.interlocks(n, step[0])}
            try:
                if len(ruled) > 1 and not self._allows_together(rule, states, ruled):
                    return False
            except Exception:  # a refusal, or a rule's own error: they take turns
                return False
        return True

    def _allows_together(
        self, rule: Interlock, states: States, steps: Mapping[str, tuple[str, Prediction]]
    ) -> bool:
        changes = [self._change(rule, states, name, *step) for name, step in steps.items()]
        if (verdict := rule.allows_together(changes)) is not None or len(steps) > _MOST_AT_ONCE:
            return bool(verdict)
        for name, step in steps.items():
            others = {n: (states[n], p.during, p.after) for n, (_, p) in steps.items() if n != name}
            for phases in itertools.product(*others.values()):
                self.check(rule, {**states, **dict(zip(others, phases, strict=True))}, name, *step)
        return True

    def could_clash(self, one: Commands, other: Commands) -> bool:
        """Whether an interlock could make the order of two series of commands matter."""
        for rule in self.lab.interlocks:
            ones, others = (
                [c for c in side if rule in self.interlocks(*c)] for side in (one, other)
            )
            if ones and others and rule.could_clash(ones, others, self.lab.instruments):
                return True
        return False

    def allowed(self, states: States, name: str) -> list[str]:
        """The commands that some arguments could make legal now."""
        machine = self.machines[name]
        unchanged = Prediction({}, states[name], states[name])
        allowed = []
        for command in machine.allowed(states[name]):
            try:
                for rule in self.interlocks(name, command):
                    if rule.ignores_values:
                        self.check(rule, states, name, command, unchanged)
            except Refused:
                continue
            allowed.append(command)
        return allowed

    def refusal_text(
        self, states: States, name: str, command: str, refusal: Refused, *, is_ahead: bool = False
    ) -> str:
        """What was asked, why not, and what would work."""
        text = f"{command[:80]} refused: {refusal.reason}"
        text += "" if text.endswith("?") else "."
        if name in states and refusal.kind not in ("malformed", "missing"):
            when = "at that point" if is_ahead else "now"
            text += f" Allowed {when}: {', '.join(self.allowed(states, name))}."
        return text

    def _change(
        self, rule: Interlock, states: States, name: str, command: str, prediction: Prediction
    ) -> Change:
        before = {other: self.machines[other].view(states[other]) for other in rule.instruments}
        after = before | {name: self.machines[name].view(prediction.after)}
        return Change(name, command, before, after, prediction.unpredicted, prediction.args)

    def check(
        self, rule: Interlock, states: States, name: str, command: str, prediction: Prediction
    ) -> None:
        """Raises Refused unless this interlock allows the step."""
        change = self._change(rule, states, name, command, prediction)
        if not rule.concerns(change):
            return
        for other in rule.instruments:
            if other != name and (fault := self.machines[other].fault(states[other])):
                raise Refused(
                    f"an interlock depends on {other}, which is faulted: {fault}", "state"
                )
        try:
            allowed = rule.allows(change)
        except Exception as error:
            raise Refused(f"the interlock '{rule.reason}' raised {describe(error)}") from error
        if not allowed:
            kind: Any = "state" if rule.ignores_values else "limit"
            raise Refused(f"an interlock forbids it: {rule.reason}", kind)
