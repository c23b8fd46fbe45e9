"""The steps that led to the selected program, which are what its ablations undo."""

from __future__ import annotations

import difflib
from dataclasses import dataclass

from sciborg_instruments.campaign import Program
from sciborg_workflows.campaign._briefing import best_attempt
from sciborg_workflows.campaign._investigation import finished_cycles
from sciborg_workflows.campaign._standing import standing
from sciborg_workflows.campaign._study import Json, Study

_MOST_SHOWN = 110


@dataclass(frozen=True)
class Step:
    """Cycles that together took one program to a better one."""

    cycles: list[Json]

    @property
    def before(self) -> str:
        return str(self.cycles[0]["started_from"])

    @property
    def after(self) -> str:
        return str(best_attempt(self.cycles[-1]["attempts"])["program"])

    @property
    def name(self) -> str:
        *earlier, last = (str(cycle["cycle"]) for cycle in self.cycles)
        if earlier:
            return f"Undoes cycles {', '.join(earlier)} and {last} together"
        return f"Undoes cycle {last}"

    @property
    def hypotheses(self) -> str:
        return " ".join(f"Cycle {c['cycle']} tested: {c['hypothesis']}" for c in self.cycles)


def lineage(study: Study, program: str) -> list[Step] | None:
    """None for the tuner, whose steps are its changed lines.

    A cycle that gained nothing is part of the next step. Otherwise, undoing that step would put a
    setback back in, and credit the step with repairing it.
    """
    cycles = finished_cycles(study)
    if study.options.proposer == "tuner" or not all("started_from" in c for c in cycles):
        return None
    made = {best_attempt(cycle["attempts"]).get("program"): cycle for cycle in reversed(cycles)}
    ancestors = []
    while program != study.task.initial.id and (cycle := made.pop(program, None)):
        ancestors.append(cycle)
        program = cycle["started_from"]
    steps, waiting, best = [], [], standing(study.baseline)
    for cycle in reversed(ancestors):
        waiting.append(cycle)
        if standing(cycle) > best or cycle is ancestors[0]:
            steps.append(Step(waiting))
            waiting, best = [], standing(cycle)
    return steps


def in_words(selected: Program, variant: Program) -> str:
    """The lines that a variant really changes, whatever anyone meant by it."""
    old, new = (
        [line for text in program.sources().values() for line in text.split("\n") if line.strip()]
        for program in (selected, variant)
    )
    changes = [
        code
        for code in difflib.SequenceMatcher(None, old, new, False).get_opcodes()
        if code[0] != "equal"
    ]
    sides = {
        "Out": [line.strip() for _, a, b, _, _ in changes for line in old[a:b]],
        "In": [line.strip() for _, _, _, c, d in changes for line in new[c:d]],
    }
    shown = {side: " ; ".join(lines) for side, lines in sides.items() if lines}
    words = " ".join(
        f"{side}: “{text[:_MOST_SHOWN]}{'…' * (len(text) > _MOST_SHOWN)}”"
        for side, text in shown.items()
    )
    return words.encode(errors="replace").decode()
