"""Reads JSON, CSV and log files into series of numbers, each under the keys that lead to it."""

from __future__ import annotations

import csv
import io
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sciborg_graph import InputError, read_text
from sciborg_instruments.audit._wording import is_a_change, is_measured

MAX_FILES = 5000
MAX_MEGABYTES = 50
MOST_REPLICATIONS = 30
_MAX_DEPTH = 20
_MOST_SETTINGS = 200
_LOGGED = re.compile(
    r"([A-Za-z][\w/.-]{0,40}(?: [A-Za-z][\w-]{0,20})?)['\"]?(?: ?[:=] ?| )"
    r"(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?![\w.:-]*\d)"
)
REPLICATE = re.compile(r"(?i)seed|trial|fold|replic|repeat|^rep\b")
_SEED = re.compile(
    rf"(?i)(?:random_|rng_)?(?:{REPLICATE.pattern[4:]}|replicate)(?:_?(?:id|idx|index))?"
)
_BOOKKEEPING = re.compile(
    r"(?i)^(?:run_?|job_?|uu)?id$|timestamp|^(?:date|time|host|commit|status|notes?|path)$|_at$"
)
_SECTION = re.compile(
    r"(?i)config|cfg|(?:hyper|h)?param(?:eter)?s|args|metrics|results?|summary|scores"
)
_PROGRESS = re.compile(r"(?i)epoch|step|iter|round")
_WITH_A_SPREAD = re.compile(r"\s*([-+]?[\d.]+)%? ?(?:±|\+/-) ?([\d.]+)%?\s*")
_NAMES_THE_METRIC = re.compile(r"(?i)(?:metric|measure)(?:[ _]name)?")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".log", ".txt", ".out")


@dataclass(frozen=True)
class Series:
    """One number, or several: replications, samples, or the points of a curve."""

    keys: tuple[str, ...]
    numbers: Sequence[float]
    is_a_curve: bool = False


def result_files(folder: Path, manuscript: Path) -> list[Path]:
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


def read_results(path: Path) -> list[Series]:
    text, suffix = read_text(path, "result file", MAX_MEGABYTES), path.suffix.lower()
    if suffix == ".json":
        return list(_walk(json.loads(text), ()))
    if suffix in (".jsonl", ".ndjson"):
        return list(_walk([json.loads(line) for line in text.split("\n") if line.strip()], ()))
    if suffix in (".csv", ".tsv"):
        return list(_records(_rows(text), ()))
    logged: dict[str, list[float]] = defaultdict(list)
    for match in _LOGGED.finditer(text):
        logged[match[1]] += filter(_finite, [float(match[2])])
    return [Series((key,), numbers, is_a_curve=True) for key, numbers in logged.items() if numbers]


def _finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e150


def _parsed(node: Any) -> Any:
    return _cell(node, ".") if isinstance(node, str) else node


def _walk(node: Any, keys: tuple[str, ...]) -> Iterator[Series]:
    if len(keys) > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    if _finite(node := _parsed(node)):
        yield Series(keys, [float(node)])
    elif isinstance(node, dict):
        for key, item in _spreads_apart(node).items():
            # "birds:ours" is two labels.
            yield from _walk(item, (*keys, *re.split(r"(?<=\w)(?::+|\|)(?=[^\W\d])", key)))
    elif isinstance(node, list) and node and all(isinstance(item, dict) for item in node):
        yield from _records([_flat(row) for row in node], keys)
    elif isinstance(node, list):
        if numbers := [float(item) for item in map(_parsed, node) if _finite(item)]:
            yield Series(keys, numbers, is_a_curve=len(numbers) > MOST_REPLICATIONS)
        for index, item in enumerate(node):
            yield from _walk(item, (*keys, str(index))) if isinstance(item, list | dict) else ()


def _spreads_apart(row: dict[str, Any]) -> dict[str, Any]:
    """ "0.91 ± 0.02" is a value and its spread, and no label."""
    apart: dict[str, Any] = {}
    for key, item in row.items():
        if isinstance(item, str) and (both := _WITH_A_SPREAD.fullmatch(item)):
            apart |= {key: _cell(both[1], "."), f"{key} std": _cell(both[2], ".")}
        else:
            apart[key] = item
    return apart


def _flat(row: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """A record with its "config" and "metrics" opened, so that records line up as rows do."""
    flat: dict[str, Any] = {}
    for key, item in row.items():
        if isinstance(item, dict) and _SECTION.fullmatch(key) and depth < _MAX_DEPTH:
            flat = flat | _flat(item, depth + 1) | flat
        else:
            flat[key] = _parsed(item)
    return flat


def _labelling(rows: Sequence[dict[str, Any]]) -> set[str]:
    """The columns of words that say which result a row is. Those that only tell rows apart do not."""
    words = {k for row in rows for k, v in row.items() if isinstance(v, str)}
    words = {key for key in words if not REPLICATE.search(key)}
    return {key for key in words if not _BOOKKEEPING.search(key)} or words


def _settings(rows: Sequence[dict[str, Any]]) -> list[str]:
    """The columns of numbers that say which result a row is: round ones, before any measurement."""
    found = []
    for key in rows[0] if len(rows) > 1 else ():
        numbers = {row.get(key) for row in rows if _finite(row.get(key))}
        if (
            not numbers
            or REPLICATE.search(key)
            or (_BOOKKEEPING.search(key) and not is_measured(key))
        ):
            continue
        is_round = all(n == round(n) or float(f"{n:.2g}") == n for n in numbers if n is not None)
        if (
            not is_round
            or is_a_change(key)
            or key == [*rows[0]][-1]
            or (is_measured(key) and not _PROGRESS.fullmatch(key))
        ):
            break
        found.append(key)
    return found


def _records(rows: Sequence[dict[str, Any]], keys: tuple[str, ...]) -> Iterator[Series]:
    """Rows with the same labels are replications of one another, or the points of a curve."""
    rows = [_spreads_apart(row) for row in rows]
    settings = _settings(rows) if rows else []
    constant = {key for key in settings if len({str(row.get(key)) for row in rows}) == 1}
    along = [
        key
        for key in settings
        if _PROGRESS.search(key) or len({str(r.get(key)) for r in rows}) > _MOST_SETTINGS
    ]
    groups: dict[tuple[str, ...], list[float]] = defaultdict(list)
    curves: dict[tuple[str, ...], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    labelling = _labelling(rows)
    order = [key for key in dict.fromkeys(k for row in rows for k in row) if key in labelling]
    order.sort(key=lambda key: bool(_NAMES_THE_METRIC.fullmatch(key)))
    varied = [key for key in settings if key not in along and key not in constant]
    for index, row in enumerate(rows):
        labels = [v[:80] for key in order if isinstance(v := row.get(key), str) and v]
        seed = "".join(str(v) for k, v in row.items() if _SEED.fullmatch(k))
        labels += [f"{key} {row[key]:g}" for key in varied if _finite(row.get(key))]
        for key, item in row.items():
            if _finite(item) and key not in settings and not _SEED.fullmatch(key):
                groups[(*keys, *labels, key)].append(float(item))
                curves[(*keys, *labels, key)][seed].append(float(item))
            elif isinstance(item, dict | list):
                for series in _walk(item, (*keys, *(labels or [str(index)]), key)):
                    if len(series.numbers) == 1:
                        groups[series.keys] += series.numbers
                    else:
                        yield series
    for path, numbers in groups.items():
        if along and len(curves[path]) > 1:  # each seed has a curve, and their ends are the runs
            yield Series(path, [curve[-1] for curve in curves[path].values()])
        else:
            yield Series(path, numbers, is_a_curve=bool(along))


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
    rows = [dict(zip(header, row, strict=False)) for row in cells]
    for key in header:
        # Among numbers, a word such as #DIV/0! is a missing value, and no label.
        if 2 * sum(type(row.get(key)) is float for row in rows) > len(rows):
            for row in (row for row in rows if isinstance(row.get(key), str)):
                row[key] = None
    return rows


def _cell(text: str, decimal: str) -> float | str | None:
    # Full-width letters and digits become plain ones, but 10² must not become 102.
    text = re.sub("[\uff01-\uff5e]", lambda wide: chr(ord(wide[0]) - 0xFEE0), text)
    text = unicodedata.normalize("NFC", text)
    cleaned = re.sub(r"(?<=\d) (?:[mµn]?s|min|h|[kMG]B|kg|[kcm]?m)\s*$|[\s'%]", "", text).replace(
        "\u2212", "-"
    )
    if cleaned.lower() in ("", "-", "nan", "n/a", "na", "null", "none"):
        return None
    if decimal == "," and not re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", cleaned):
        cleaned = cleaned.replace(".", "").replace(",", ".") if "," in cleaned else cleaned
    with suppress(ValueError):
        if "_" not in cleaned:
            return float(cleaned.replace(",", ""))
    return text.strip()
