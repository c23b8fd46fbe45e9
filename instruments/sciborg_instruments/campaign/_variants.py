"""The changes between two programs, and the filter for baselines and ablations."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, replace

from sciborg_instruments.campaign._edits import check_change
from sciborg_instruments.campaign._imports import parsed
from sciborg_instruments.campaign._program import Program
from sciborg_instruments.campaign._replies import Rejected

_SHOWN = 70


@dataclass(frozen=True)
class Change:
    """The lines from `start` to `end` of a file, which were `old` before."""

    file: str
    start: int
    end: int
    old: tuple[str, ...]
    new: tuple[str, ...]

    def reverted(self, program: Program) -> Program:
        lines = program.files[self.file].split("\n")
        lines[self.start : self.end] = self.old
        return Program({**program.files, self.file: "\n".join(lines)})

    @property
    def reversal(self) -> str:
        whole = (
            " ".join(" ".join(line.partition("  #")[0] for line in lines).split())
            for lines in (self.new, self.old)
        )
        new, old = (text[:_SHOWN] + "…" * (len(text) > _SHOWN) for text in whole)
        return f"{new or '(nothing)'} back to {old or '(nothing)'}"


def changes_between(before: Program, after: Program) -> list[Change]:
    changes = []
    for file, text in after.sources().items():
        old, new = before.files.get(file, "").split("\n"), text.split("\n")
        for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            if tag == "equal":
                continue
            # Neighbouring lines that were each retouched, as constants are, are separate changes.
            pairs = list(zip(old[a:b], new[c:d], strict=False))
            if b - a == d - c and all(x.partition("=")[0] == y.partition("=")[0] for x, y in pairs):
                changes += [
                    Change(file, line, line + 1, (x,), (y,)) for line, (x, y) in enumerate(pairs, c)
                ]
            else:
                changes.append(Change(file, c, d, tuple(old[a:b]), tuple(new[c:d])))
    return changes


def check_variant(kind: str, initial: Program, selected: Program, variant: Program) -> None:
    """Raises Rejected unless it is feasible, and an ablation undoes something that the search did."""
    check_change(selected, variant, initial)
    for name, text in variant.sources().items():
        if name.endswith(".py") and text != selected.files.get(name) and parsed(text) is None:
            raise Rejected(f"it is not feasible: {name} would not be valid Python")
    if kind != "ablation":
        return
    introduced = changes_between(initial, selected)
    for edit in changes_between(variant, selected):
        for change in (change for change in introduced if change.file == edit.file):
            if (
                max(change.start, edit.start) < min(change.end, edit.end)
                or (edit.start == edit.end and change.start <= edit.start <= change.end)
                or (change.start == change.end and edit.start <= change.start <= edit.end)
            ):
                return
    raise Rejected("it is not relevant: it edits only code that the search did not change")


def without_idea(selected: Program, before: Program, after: Program) -> Program:
    """`selected`, less the step from `before` to `after`. Raises Rejected if that was built over."""
    files = dict(selected.files)
    for name in after.files.keys() - before.files.keys():
        files.pop(name, None)
    for change in reversed(changes_between(before, after)):
        if change.file not in before.files:
            continue
        then, now = (
            after.files[change.file].split("\n"),
            selected.files.get(change.file, "").split("\n"),
        )
        kept = difflib.SequenceMatcher(None, then, now, False).get_matching_blocks()
        shifts = [
            b - a for a, b, size in kept if size and a <= change.start and change.end <= a + size
        ]
        if not shifts:
            raise Rejected("a later idea rewrote its code, so it cannot be undone alone")
        moved = replace(change, start=change.start + shifts[0], end=change.end + shifts[0])
        files = dict(moved.reverted(Program(files)).files)
    return Program(files)
