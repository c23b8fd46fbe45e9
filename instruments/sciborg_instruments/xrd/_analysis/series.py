"""What every analysis of a series shares: its files, its axis, its table and its page."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from operator import mul
from pathlib import Path

import numpy as np

from sciborg_graph import DeviceError, InputError
from sciborg_instruments.xrd import _page as page
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._facts import Fact, find, label
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._listing import MOST_FRAMES, natural
from sciborg_instruments.xrd._page import Curve, Figure
from sciborg_instruments.xrd._report import changing
from sciborg_instruments.xrd._results import Series
from sciborg_instruments.xrd._writing import Output

# In a folder, only one file stands for each frame.
PATTERNS = r"(?<!\.topas)\.[xqd]ye$", r"\.(xy|chi|fxye|dat)$"
_JITTER = 0.003
_SIGNED = re.compile(r"(?:-|(?<![A-Za-z])m)?\d+(?:[.,p]\d+)?")
_SECTOR = re.compile(r"\.az-?[\d.]+_-?[\d.]+(-\d+)?\.\w+$")


@dataclass
class Row:
    """One file's measurements by column, each with its error. `problems` say what is missing."""

    path: Path
    facts: Mapping[str, Fact] = field(default_factory=dict)
    values: dict[str, tuple[float, float | None]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Along:
    """What a series runs along, with each row's value."""

    name: str
    unit: str
    values: Array

    @classmethod
    def of(cls, rows: Sequence[Row], against: str | None) -> Along:
        name = against or ("temperature" if _is_heated(rows) else "frame")
        if name == "frame":
            return cls(name, "", np.arange(1.0, len(rows) + 1))
        facts = [find(row.facts, name) for row in rows]
        if not (units := {fact.unit for fact in facts if fact}):
            known = ", ".join(dict.fromkeys(["frame", *(n for row in rows for n in row.facts)]))
            raise InputError(f"No file states {name!r}. The series can run along: {known}.")
        if len(units) > 1:
            raise InputError(
                f"The files state {name} in different units: {', '.join(sorted(units))}."
            )
        return cls(name, units.pop(), np.array([f.value if f else np.nan for f in facts]))

    @property
    def label(self) -> str:
        return label(self.name, self.unit)

    @property
    def is_steady(self) -> bool:
        """Whether it only rises, or only falls."""
        steps = np.diff(self.values[np.isfinite(self.values)])
        return bool((steps >= 0).all() or (steps <= 0).all())


def _is_heated(rows: Sequence[Row]) -> bool:
    """Whether the temperature changes by more than a thermometer's jitter."""
    values = np.array([fact.value for row in rows if (fact := row.facts.get("temperature"))])
    if len(set(values)) < 2:
        return False
    is_ramp = len(set(values)) > 3 and Along("", "", values).is_steady
    return is_ramp or bool(np.ptp(values) > _JITTER * np.abs(values).max())


def in_order(rows: Sequence[Row], along: Along) -> list[Row]:
    """Natural order reads neither signs nor decimals, as in -5C and 1.25GPa.

    Where reading them makes the axis steady, they are read.
    """
    numbers = [
        [float(re.sub("[p,]", ".", n).replace("m", "-")) for n in _SIGNED.findall(str(row.path))]
        for row in rows
    ]
    # A dash that every name has is only a hyphen.
    signs = [-1 if max(same) <= 0 else 1 for same in zip_longest(*numbers, fillvalue=0)]
    order = sorted(range(len(rows)), key=lambda at: list(map(mul, numbers[at], signs)))
    is_steady = replace(along, values=along.values[order]).is_steady
    return [rows[at] for at in order] if is_steady and along.name != "frame" else list(rows)


def list_files(work: Work, given: Sequence[Path], kinds: Sequence[str], what: str) -> list[Path]:
    """A folder gives its files of the first of the `kinds` that it has, in natural order."""
    files: list[Path] = []
    for path in given:
        if path.is_dir():
            inside = [f for f in path.iterdir() if f.name[0] != "." and not _SECTOR.search(f.name)]
            groups = ([f for f in inside if re.search(kind, f.name, re.I)] for kind in kinds)
            found = next(filter(None, groups), [])
            _check_one_reduction(inside, found)
        else:
            found = [path] if path.exists() else list(map(Path, glob.glob(str(path))))  # noqa: PTH207
        if not found:
            raise InputError(f"There is no {what} at {path}.")
        files += map(work.reach.check, sorted(found, key=natural))
    if len(files) > MOST_FRAMES:
        raise InputError(f"That is over {MOST_FRAMES:,} files. Split the series.")
    return list(dict.fromkeys(files))


def _check_one_reduction(inside: Sequence[Path], found: Sequence[Path]) -> None:
    """A second reduction into a folder numbers its files, and leaves the first's beside them."""
    listed = set(found)
    for again in sorted(inside):
        first = again.with_name(re.sub(r"-\d+(\.\w+)$", r"\1", again.name))
        if first == again or first not in listed:
            continue
        if first.name.endswith(".cake.nxs") or _source(first) == _source(again) != b"":
            raise InputError(
                f"{first.parent} holds two reductions of one frame: {first.name} and {again.name}. "
                "Name the files that you mean, or integrate into a new folder."
            )


def _source(pattern: Path) -> bytes:
    with suppress(OSError), pattern.open("rb") as file:
        return b"".join(re.findall(rb"# source: .*", file.read(2048)))
    return b""


def _gathered(rows: Sequence[Row]) -> list[str]:
    """One note of each kind, the warnings first. The table has them all."""
    kinds: dict[str, dict[Path, str]] = {}
    for row in rows:
        for note in row.notes:
            kind = re.sub(r"[\d.,°%+ -]+", "", note.replace(row.path.name, ""))
            kinds.setdefault(kind, {}).setdefault(row.path, note)
    firsts = [(*next(iter(same.items())), len(same) - 1) for same in kinds.values()]
    return [
        f"{path.name}{f' and {more} more' * bool(more)}: {note}"
        for path, note, more in sorted(firsts, key=lambda first: "WARNING" not in first[1])[:5]
    ]


def publish(
    output: Output,
    stem: str,
    rows: Sequence[Row],
    along: Along,
    notes: Sequence[str] = (),
    figures: Sequence[Figure] = (),
) -> Series:
    """Writes the table and the page. Raises DeviceError if nothing was measured at all."""
    if not (columns := list(dict.fromkeys(name for row in rows for name in row.values))):
        lead = f"None of the {len(rows)} files gave a result. " * (len(rows) > 1)
        raise DeviceError(f"{lead}{rows[0].path.name}: {'; '.join(rows[0].problems).rstrip('.')}")
    units = {name: fact.unit for row in rows for name, fact in row.facts.items()}
    notes, noted = [*notes, *_gathered(rows)], any(row.notes for row in rows)

    def cells(names: Sequence[str]) -> tuple[list[str], list[list[object]]]:
        head = ["frame", "file", *(label(name, units[name]) for name in names)]
        head += [*(part for name in columns for part in (name, f"error of {name}")), "problem"]
        return head + ["notes"] * noted, [
            [
                number,
                row.path.name,
                *(row.facts[name].value if name in row.facts else None for name in names),
                *(
                    _rounded(v, n)
                    for c in columns
                    for v, n in zip(row.values.get(c, (None, None)), (8, 2), strict=True)
                ),
                "; ".join(row.problems),
                *[" ".join(row.notes)] * noted,
            ]
            for number, row in enumerate(rows, 1)
        ]

    table = output.table(stem, *cells(list(units)))
    plots = []
    for name in columns:
        values, errors = np.array([row.values.get(name, (None, None)) for row in rows], float).T
        curve = Curve(along.values, values, np.nan_to_num(errors), "points")
        plots.append(Figure(name, along.label, name, [curve]))
    if failed := [row for row in rows if row.problems]:
        others = f" and {len(failed) - 1} more" * (len(failed) > 1)
        notes = [
            f"WARNING for {failed[0].path.name}{others}: {failed[0].problems[0].rstrip('.')}.",
            *notes,
        ]
    shown = cells([name for name, _ in changing([row.facts for row in rows if row.facts])[:6]])
    body = [
        page.paragraphs(*notes),
        page.row(*figures, *(plots if len(rows) > 1 else ())),
        page.table(*shown, (bool(row.problems) for row in rows)),
    ]
    report = page.write_page(output, stem, f"{stem.capitalize()} through the series", body)
    return Series(
        fitted=len(rows) - len(failed),
        failed=len(failed),
        against=along.label,
        table=str(table),
        report=str(report),
        notes=" ".join(filter(None, [*notes, output.note])) or None,
    )


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else float(f"{value:.{digits}g}")
