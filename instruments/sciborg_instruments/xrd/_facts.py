"""What was true when a frame was taken: motor positions, temperature and monitor counts."""

from __future__ import annotations

import csv
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path

from sciborg_graph import InputError, read_text

MOST_FACTS = 200
_KELVIN = {"k": 0.0, "kelvin": 0.0} | dict.fromkeys("c °c degc celsius deg_c".split(), 273.15)
_LABEL = re.compile(r"(.*?)\s*(?:[(\[]([^()\[\]]*)[)\]])?")
_NOT_RECORDED = re.compile(r"(?i)|nan|n/?a|-|#n/a|null|none")


@dataclass(frozen=True)
class Fact:
    value: float
    unit: str = ""


def label(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def split_label(text: str) -> tuple[str, str]:
    """The name and unit in "samX (mm)"."""
    found = _LABEL.fullmatch(" ".join(text.split()))
    return (found[1], found[2] or "") if found else (text, "")


def gather(stated: Iterable[tuple[str, object, str]]) -> dict[str, Fact]:
    """Facts from names, values and units. A temperature in a known unit is put in kelvins."""
    facts: dict[str, Fact] = {}
    for name, text, unit in stated:
        try:
            value = float(str(text))
        except ValueError:
            continue
        name = re.sub(r"[^\w.-]+", "_", name.strip())[:60].strip("._")
        unit = re.sub(r"[^\w°%/^.-]", "", unit)[:20].rstrip(".")
        if name.lower() in ("temperature", "temp", "sample_temperature"):
            name = "temperature"
            if unit.lower() in _KELVIN:
                value, unit = round(value + _KELVIN[unit.lower()], 9), "K"
        if name and math.isfinite(value) and len(facts) < MOST_FACTS:
            facts[name] = Fact(value, unit)
    return facts


def find(facts: Mapping[str, Fact], name: str) -> Fact | None:
    return facts.get(name) or next((f for n, f in facts.items() if n.lower() == name.lower()), None)


@dataclass(frozen=True)
class Log:
    """A table's rows, by the last part of their `file` column, and then by its folders."""

    path: Path
    rows: Mapping[str, Mapping[tuple[str, ...], dict[str, Fact]]]

    def row(self, file: Path, name: str) -> dict[str, Fact] | None:
        """Folders choose between rows of one name, and need not be where the frames are today."""
        key = next((key for key in (name, file.name, file.stem) if key in self.rows), "")
        shared = {
            folders: len(list(takewhile(bool, map(eq, folders[::-1], file.parts[-2::-1]))))
            for folders in self.rows.get(key, ())
            if not self._is_anothers(folders, file)
        }
        most = max(shared.values(), default=0)
        best = [folders for folders, count in shared.items() if count == most]
        best = [folders for folders in best if len(folders) == most] or best
        if len(best) > 1:
            raise InputError(
                f"{self.path} has {len(best)} rows for {key}, and their folders do not say which "
                f"is {file}."
            )
        return self.rows[key][best[0]] if best else None

    def _is_anothers(self, folders: tuple[str, ...], file: Path) -> bool:
        beside = folders and file.parent.parent / folders[-1] / file.name
        return bool(beside and os.path.isfile(beside) and not file.samefile(beside))  # noqa: PTH113


def read_log(path: Path) -> Log:
    lines = unicodedata.normalize("NFKC", read_text(path, "log", 50)).splitlines()
    is_head = re.compile(r"(?i)(?:^|[,;\t])\s*\"?file ?(?:name)?\"?\s*(?=[,;\t]|$)").search
    start = next((number for number, line in enumerate(lines) if is_head(line)), None)
    if start is None:
        raise InputError(f'{path} needs a header with a column "file", as in: file,temperature (K)')
    delimiter = max("\t;,", key=lines[start].count)
    try:
        head, *rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    columns = [split_label(cell) for cell in head]
    key = next(at for at, cell in enumerate(head) if is_head(cell))
    numbered = [(n, row) for n, row in enumerate(rows, start + 2) if row[key:] and row[key].strip()]
    found: dict[str, dict[tuple[str, ...], dict[str, Fact]]] = {}
    unread: dict[str, str] = {}
    for number, row in numbered:
        if any(cell.strip() for cell in row[len(head) :]):
            raise InputError(f"{path}, line {number}: {len(row)} columns, not {len(head)}.")
        *parts, name = re.split(r"[\\/]", row[key].strip())
        folders, stated = tuple(part for part in parts if part.strip(".")), []
        if folders in found.setdefault(name, {}):
            raise InputError(f"{path}, line {number}: {name} has a row already.")
        for at, ((column, unit), cell) in enumerate(zip(columns, row, strict=False)):
            text = cell.strip().replace("\u2212", "-")
            if at == key or _NOT_RECORDED.fullmatch(text):
                continue
            if delimiter == ";" or not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
                text = text.replace(",", ".")
            if gather([one := (column, text, unit)]):
                stated.append(one)
            elif re.match(r"[-+(]?\d[\d.,' ]*\D*$", text):
                unread.setdefault(column, f"line {number}: {column} is {cell[:30]!r}")
        found[name][folders] = gather(stated)
    if unread:
        raise InputError(
            f"{path}, {next(iter(unread.values()))}. Write a plain number, with any unit in the header."
        )
    return Log(path, found)
