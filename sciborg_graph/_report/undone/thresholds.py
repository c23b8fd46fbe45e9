"""The figures of a request that are for something measured, and how the readings stand to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sciborg_graph._base import units as _units
from sciborg_graph._journal.receipt import Receipt, one_line
from sciborg_graph._report.claims.wording import listed
from sciborg_graph._report.evidence import Evidence
from sciborg_graph._report.request import Asked
from sciborg_graph._report.undone.usage import in_text, is_in
from sciborg_graph._text.wording import words_of

_MOST_TOLD = 4


@dataclass(frozen=True)
class Threshold:
    """`readings` are this run's steps that gave the field `name`, in its dimension."""

    asked: Asked
    name: str
    readings: list[Receipt]

    @property
    def was_never_crossed(self) -> bool:
        """Then it cannot be why a series ended, whichever side was wanted: the first would have."""
        return bool(self.readings[1:]) and len(set(map(self._side_of, self.readings))) == 1

    def __str__(self) -> str:
        last = self.readings[-1]
        shown = _units.show(last.result[self.name], self._unit_of(last))
        figure = _units.show(self._figure_for(last), self._unit_of(last))
        side = self._side_of(last)
        text = f"The last {self.name}, {shown} [{last.receipt}], is {side} the {figure} of the request."
        if others := [str(step.receipt) for step in self.readings if self._side_of(step) != side]:
            text += f" Of the {len(self.readings):,} readings, that is not so of {listed(others)}."
        return one_line(text)

    def _unit_of(self, step: Receipt) -> str:
        return step.units[f"result.{self.name}"]

    def _figure_for(self, step: Receipt) -> float:
        return self.asked.value_in(self._unit_of(step))

    def _side_of(self, step: Receipt) -> str:
        value, figure = step.result[self.name], self._figure_for(step)
        return "below" if value < figure else "above" if value > figure else "equal to"


def thresholds_of(evidence: Evidence) -> list[Threshold]:
    """A figure is for a field of its dimension that the request names, or else for the only one read."""
    request, series = evidence.asked, _series(evidence)
    words, found = set(words_of(request.text)), []
    for asked in (Asked(n) for n in request.numbers if n.unit and len(n.readings) == 1):
        alike = {key: steps for key, steps in series.items() if asked.has_the_dimension(key[2])}
        named = [key for key in alike if words.issuperset(words_of(key[1]))]
        read = [key for key, steps in alike.items() if steps[0].consequence == "information"]
        found += [Threshold(asked, key[1], alike[key]) for key in named or read * (len(read) == 1)]
    return found


def standings(evidence: Evidence) -> list[str]:
    """A sentence for each that no true claim speaks of, and that no command could be given."""
    claimed, settable = set(in_text(evidence.findings)), evidence.asked.values
    silent = (
        each
        for each in thresholds_of(evidence)
        if not is_in(each.asked, claimed) and not any(map(each.asked.is_like, settable))
    )
    return list(dict.fromkeys(map(str, silent)))[:_MOST_TOLD]


def is_measured(step: Receipt, unit: str, evidence: Evidence) -> bool:
    """Its instrument takes nothing of that dimension, so a threshold for it is no order left undone."""
    if not (step.outcome == "done" and unit and step.instrument in evidence.states):
        return False
    data, machine = evidence.states[step.instrument].data, evidence.machines[step.instrument]
    taken = {each.unit(data) for command in machine.offered for each in command.parameters.values()}
    return not any(each and _units.compatible(each, unit) for each in taken)


def _series(evidence: Evidence) -> dict[tuple[str, str, str], list[Receipt]]:
    """By instrument, field and unit."""
    found: dict[tuple[str, str, str], list[Receipt]] = {}
    for step, name, unit in _quantities(evidence.steps):
        found.setdefault((step.instrument, name, unit), []).append(step)
    return {key: steps for key, steps in found.items() if is_measured(steps[0], key[2], evidence)}


def _quantities(steps: Iterable[Receipt]) -> Iterator[tuple[Receipt, str, str]]:
    for step in (step for step in steps if step.outcome == "done"):
        for name, value in step.result.items():
            if type(value) in (int, float) and (unit := step.units.get(f"result.{name}")):
                yield step, name, unit
