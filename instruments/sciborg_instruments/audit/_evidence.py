"""Reads a folder of JSON, CSV and log files into named values, and the means that they allow."""

from __future__ import annotations

import bisect
import csv
import io
import json
import math
import os
import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sciborg_graph import InputError, Number, read_text, rounds_to

MAX_FILES = 5000
MAX_MEGABYTES = 50
MAX_VALUES = 200_000
_MAX_DEPTH = 20
_MOST_REPLICATIONS = 30
_LOGGED = re.compile(
    r"([A-Za-z][\w/.-]{0,40}(?: [A-Za-z][\w-]{0,20})?)['\"]?(?: ?[:=] ?| )"
    r"(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![\w.:-]*\d)"
)
_SPREAD = re.compile(r"(?i)(?:^|[\W_])(?:std\w*|sd|sem?|ci\d*|var(?:iance)?)(?:$|[\W_])")
_MEAN = re.compile(r"(?i)(?:^|[\W_])(?:means?|std\w*|sd|sem?|ci\d*)(?=$|[\W_])")
_REPLICATE = re.compile(r"(?i)seed|trial|fold|replic|repeat")
_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".log", ".txt", ".out")


@dataclass(frozen=True)
class Value:
    """A number in the evidence, or one worked out from several.

    Attributes:
        path: its file, and then the keys or labels that lead to it.
        derived: how it was worked out, if it was.
        replications: how many runs it stands for, where that is known.
    """

    value: float
    path: tuple[str, ...]
    derived: str = ""
    replications: int | None = None

    @property
    def source(self) -> str:
        return f"{self.path[0]}: {'.'.join(self.path[1:])}" + f" ({self.derived})" * bool(
            self.derived
        )

    @property
    def is_a_spread(self) -> bool:
        return self.derived.startswith("spread") or any(map(_SPREAD.search, self.path[1:]))


def shows(number: Number, value: float, *, any_sign: bool = False) -> bool:
    """Whether a value rounds to the number as written. Result files state no units."""
    bare = replace(number, unit="", implied_unit="")
    return rounds_to(bare, abs(value) if any_sign and number.value > 0 else value, "")


def is_percent(number: Number) -> bool:
    return (number.unit or number.implied_unit) in ("%", "percent", "per cent")


class Evidence:
    def __init__(self, folder: Path, manuscript: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the one that holds the result files.")
        self.skipped: list[str] = []
        self.values: list[Value] = []
        for path in _files(folder, manuscript):
            name = path.relative_to(folder).as_posix()
            try:
                self.values += _read(path, name)
            except (InputError, ValueError, csv.Error, RecursionError, OverflowError) as error:
                self.skipped.append(f"{name} was not read: {error}")
            if len(self.values) > MAX_VALUES:
                raise InputError(
                    f"{folder} holds more than {MAX_VALUES:,} values. Give a folder with just the "
                    "results that the manuscript reports."
                )
        if not self.values:
            why = f" {self.skipped[0]}" if self.skipped else ""
            raise InputError(f"{folder} has no numbers in JSON, CSV or log files.{why}")
        self._families: dict[tuple[str | None, ...], list[Value]] = defaultdict(list)
        for value in self.values:
            for place in range(len(value.path)):
                self._families[_family(value, place)].append(value)
        self._sorted = sorted([*self.values, *self._means()], key=lambda value: value.value)
        self._keys = [value.value for value in self._sorted]

    def near(self, low: float, high: float) -> list[Value]:
        start, end = bisect.bisect_left(self._keys, low), bisect.bisect_right(self._keys, high)
        return self._sorted[start:end]

    def matching(self, number: Number, *, percent: bool = False) -> list[Value]:
        """The values that round to it, those that are in a file first."""
        found = [
            value
            for shown, step in number.readings
            for scale in ([1, 100] if percent else [1])
            for value in self.near((shown - step) / scale, (shown + step) / scale)
            if shows(number, value.value * scale)
        ]
        return sorted(found, key=lambda value: bool(value.derived))

    def siblings(self, value: Value, place: int) -> list[Value]:
        """The values whose path differs from this one's at just that place."""
        family = self._families.get(_family(value, place), [])
        return [other for other in family if other.path[place] != value.path[place]]

    def replications(self, value: Value) -> int:
        """How many runs stand behind a value, as far as the files show."""
        if value.replications is not None:
            return value.replications
        relatives = self._relatives[_quantity(value)]
        if counts := [other.replications for other in relatives if other.replications]:
            return max(counts)
        return 2 if any(other.is_a_spread and other.value for other in relatives) else 1

    def spreads(self, value: Value) -> list[Value]:
        return [other for other in self._relatives[_quantity(value)] if other.is_a_spread]

    @cached_property
    def _relatives(self) -> dict[tuple[str, ...], list[Value]]:
        relatives = defaultdict(list)
        for value in self._sorted:
            relatives[_quantity(value)].append(value)
        return relatives

    def _means(self) -> Iterator[Value]:
        """Means over files, data sets or seeds: over any part of a path but the metric."""
        for key, family in self._families.items():
            place = key.index(None)
            last = len(key) - 2
            if 1 < len(family) <= _MOST_REPLICATIONS and not family[0].is_a_spread:
                names = [member.path[place] for member in family]
                seeds = all(_REPLICATE.search(name) or name.isdigit() for name in names)
                if place != last or seeds:
                    path = tuple("*" if part is None else part for part in key[:-1])
                    yield from _summaries([m.value for m in family], path, ", ".join(names))


def _family(value: Value, place: int) -> tuple[str | None, ...]:
    # A single result stands beside another's mean.
    kind = value.derived.partition(" of ")[0] or "mean"
    return (*value.path[:place], None, *value.path[place + 1 :], kind)


def _quantity(value: Value) -> tuple[str, ...]:
    """A path without what tells a mean from its spread, or from the runs behind it."""
    parts = [_MEAN.sub("", part).strip("_") for part in value.path[1:]]
    parts = [part for part in parts if part and not re.search(r"(?i)info|dict|values|raw", part)]
    return (value.path[0], *parts)


def _summaries(numbers: Sequence[float], path: tuple[str, ...], of: str) -> Iterator[Value]:
    count = len(numbers)
    yield Value(statistics.mean(numbers), path, f"mean of {of}", count)
    if count > 1:
        from scipy.special import stdtrit

        for name, spread in (
            ("SD", statistics.stdev(numbers)),
            ("population SD", statistics.pstdev(numbers)),
        ):
            error = spread / math.sqrt(count)
            yield Value(spread, path, f"spread, {name} of {of}", count)
            yield Value(error, path, f"spread, standard error by {name} of {of}", count)
            for kind, factor in (("normal", 1.96), ("t", float(stdtrit(count - 1, 0.975)))):
                yield Value(
                    error * factor, path, f"spread, 95% {kind} interval by {name} of {of}", count
                )


def _files(folder: Path, manuscript: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names)):
            # LaTeX's own log, and an earlier audit, only repeat the manuscript.
            echo = path.name == "audit.json" or (
                path.stem == manuscript.stem and path.suffix in (".log", ".out", ".txt")
            )
            if path.suffix.lower() in _SUFFIXES and path.is_file() and not echo:
                found.append(path)
        if len(found) > MAX_FILES:
            raise InputError(
                f"{folder} has more than {MAX_FILES:,} result files. Give a part of it."
            )
    return found


def _read(path: Path, name: str) -> list[Value]:
    text, suffix = read_text(path, "result file", MAX_MEGABYTES), path.suffix.lower()
    if suffix == ".json":
        return list(_walk(json.loads(text), (name,)))
    if suffix == ".jsonl":
        return list(_walk([json.loads(line) for line in text.split("\n") if line.strip()], (name,)))
    if suffix in (".csv", ".tsv"):
        return list(_records(_rows(text), (name,)))
    series: dict[str, list[float]] = defaultdict(list)
    for match in _LOGGED.finditer(text):
        series[match[1]].append(float(match[2]))
    return [v for key, numbers in series.items() for v in _series(numbers, (name, key), runs=False)]


def _finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e150


def _walk(node: Any, path: tuple[str, ...]) -> Iterator[Value]:
    if len(path) > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    if isinstance(node, str):
        node = _cell(node, ".")
    if _finite(node):
        yield Value(float(node), path)
    elif isinstance(node, dict):
        for key, item in node.items():
            yield from _walk(item, (*path, key))
    elif isinstance(node, list) and node and all(isinstance(item, dict) for item in node):
        yield from _records(node, path)
    elif isinstance(node, list):
        yield from _series([item for item in node if _finite(item)], path, runs=True)
        for index, item in enumerate(node):
            yield from _walk(item, (*path, str(index))) if isinstance(item, list | dict) else ()


def _series(numbers: Sequence[float], path: tuple[str, ...], *, runs: bool) -> Iterator[Value]:
    """A short list is replications. Of a curve, only the ends and extremes are ever reported."""
    numbers = [float(number) for number in numbers if _finite(number)]
    if len(numbers) == 1:
        yield Value(numbers[0], path, replications=1)
    elif len(numbers) > _MOST_REPLICATIONS:
        ends = {
            "first": numbers[0],
            "last": numbers[-1],
            "least": min(numbers),
            "most": max(numbers),
        }
        yield from (
            Value(number, path, f"{name} of the series", 1) for name, number in ends.items()
        )
        yield from _summaries(numbers, path, f"{len(numbers)} values")
    elif numbers:
        yield from (Value(n, path, f"value {i}", 1) for i, n in enumerate(numbers, 1))
        yield from _summaries(numbers, path, f"{len(numbers)} values") if runs else ()


def _records(rows: Sequence[dict[str, Any]], path: tuple[str, ...]) -> Iterator[Value]:
    """Rows with the same labels are replications of one another."""
    groups: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for index, row in enumerate(rows):
        labels = [v for k, v in row.items() if isinstance(v, str) and not _REPLICATE.search(k)]
        labels = [label[:80] for label in labels if label]
        for key, item in row.items():
            if _finite(item):
                groups[(*path, *labels, key)].append(item)
            elif isinstance(item, dict | list):
                yield from _walk(item, (*path, *(labels or [str(index)]), key))
    for key_path, numbers in groups.items():
        yield from _series(numbers, key_path, runs=True)
        # With no labels, each row of a table is a result of its own.
        if _MOST_REPLICATIONS < len(numbers) <= 200:
            yield from (Value(n, key_path, f"row {i}", 1) for i, n in enumerate(numbers, 1))


def _rows(text: str) -> list[dict[str, Any]]:
    lines = [
        line
        for line in text.split("\n")
        if line.strip(" ,;\t") and not line.startswith(("#", "sep="))
    ]
    sample = lines[-20:]
    separator = next(
        (s for s in "\t;|" if sum(s in line for line in sample) * 2 > len(sample)), ","
    )
    table = list(
        csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True)
    )
    widest = max((sum(bool(cell.strip()) for cell in row) for row in table), default=0)
    # A title may stand above the header.
    while table and sum(bool(cell.strip()) for cell in table[0]) < min(2, widest):
        del table[0]
    if not table:
        return []
    commas = separator != "," and not any(
        re.search(r"\d\.\d{1,2}\b|\d\.\d{4}|\b0\.\d", x) for x in sample
    )
    header = [cell.strip() or f"column {index + 1}" for index, cell in enumerate(table[0])]
    if any(type(_cell(cell, ".")) is float and "." in cell for cell in header):
        header = [f"column {index + 1}" for index in range(len(header))]
    else:
        del table[0]
    cells = [
        [_cell(cell, "," if commas or separator == "," else ".") for cell in row] for row in table
    ]
    # "Baseline" and "baseline." are one label, which keeps its first spelling.
    spellings: dict[str, str] = {}
    cells = [
        [
            spellings.setdefault(c.casefold().rstrip("."), c) if isinstance(c, str) else c
            for c in row
        ]
        for row in cells
    ]
    return [dict(zip(header, row, strict=False)) for row in cells]


def _cell(text: str, decimal: str) -> float | str | None:
    # Full-width letters and digits become plain ones, but 10² must not become 102.
    text = re.sub("[\uff01-\uff5e]", lambda wide: chr(ord(wide[0]) - 0xFEE0), text)
    text = unicodedata.normalize("NFC", text)
    cleaned = re.sub(r"[\s'%]", "", text).replace("\u2212", "-")
    if cleaned.lower() in ("", "-", "nan", "n/a", "na", "null", "none"):
        return None
    if decimal == "," and not re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", cleaned):
        cleaned = cleaned.replace(".", "").replace(",", ".") if "," in cleaned else cleaned
    with suppress(ValueError):
        if "_" not in cleaned:
            return float(cleaned.replace(",", ""))
    return text.strip()
