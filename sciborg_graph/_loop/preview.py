"""A plan as it is shown before its first step, and what it would have to ask on the way."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._protocol.step import Step

_SHOWN, _LISTED = 200, 40


class Preview:
    """Is given each step as it is simulated.

    Attributes:
        shown: the first steps, or with `whole` all of them.
        active: the instruments that would be active while the plan waited for a person.
        reasons: by a step's number, how many reasons its declaration gives for a person.
    """

    def __init__(self, lab: LabModel, *, in_advance: bool, whole: bool) -> None:
        self._lab, self._in_advance, self._whole = lab, in_advance, whole
        self.shown: list[Json] = []
        self.active: dict[str, None] = {}
        self.reasons: dict[str, int] = {}
        self._asking: list[str] = []
        self._unlisted: Counter[str] = Counter()
        self._values: dict[str, dict[tuple[str, str], list[object]]] = defaultdict(dict)

    def add(self, index: int, step: Step, states: States, prediction: Prediction | None) -> None:
        """`states` is the lab as the step would find it."""
        machine, before = self._lab.machines[step.instrument], states[step.instrument]
        command = machine.commands[step.command]
        reasons = prediction.reasons_for_a_person if prediction else ()
        by_policy = self._lab.lab.needs_approval(step.instrument, command)
        asks = bool(reasons) or (by_policy and not self._in_advance)
        if not (asks or self._whole or index < _SHOWN):
            return
        args = prediction.args if prediction else dict(step.args)
        values = ", ".join(map("=".join, machine.show_args(step.command, args, before).items()))
        name = f"{step.instrument}.{step.command}"
        if self._whole or index < _SHOWN:
            about: Json = {"instrument": step.instrument, "command": step.command, "args": args}
            about |= {"added": step.added, "consequence": command.consequence.value}
            needs = {"needs_approval": by_policy or bool(reasons), "text": f"{name}({values})"}
            self.shown.append(about | needs)
        if not asks:
            return
        if reasons:
            self.reasons[str(index + 1)] = len(reasons)
        if index:
            active = (n for n, state in states.items() if self._lab.machines[n].is_active(state))
            self.active |= dict.fromkeys(active)
        if len(self._asking) < _LISTED:
            why = "; ".join(reasons) or f"it is {command.consequence.value}"
            self._asking.append(f"{index + 1:>3}. {name}({values}): {why}")
            return
        self._unlisted[name] += 1
        for key, value in args.items():
            unit = command.parameters[key].unit(before.data)
            self._values[name].setdefault((key, unit), []).append(value)

    def question(self, length: int) -> str:
        """Asks for every step that needs a person, since the plan must not wait with a device active."""
        lines = [
            f"The plan needs approval before it starts, or it would wait for a person with "
            f"{_units.listed(list(self.active))} active. Of its {length:,} steps, these need it:",
            *self._asking,
        ]
        for name, count in self._unlisted.items():
            spans = (_span(key, unit, values) for (key, unit), values in self._values[name].items())
            lines.append(f"     … and {count:,} more of {name}({', '.join(spans)})")
        return "\n".join(lines)


def _span(name: str, unit: str, values: list[object]) -> str:
    numbers = [value for value in values if isinstance(value, int | float)]
    if len(numbers) == len(values) and min(numbers) != max(numbers):
        return f"{name}={_units.show(min(numbers))} to {_units.show(max(numbers), unit)}"
    shown = list(dict.fromkeys(_units.show(value, unit) for value in values))
    return f"{name}={' or '.join(shown[:12])}" + f" or {len(shown) - 12:,} others" * (
        len(shown) > 12
    )


def plan_text(shown: Sequence[Json], length: int) -> str:
    lines = []
    for number, step in enumerate(shown[:_LISTED], 1):
        notes = ["added"] * step["added"] + ["needs approval"] * step["needs_approval"]
        lines.append(f"{number:>3}. {step['text']}" + (f"  ({', '.join(notes)})" if notes else ""))
    if length > len(lines):
        lines.append(f"     … and {length - len(lines):,} more")
    return "\n".join(lines)
