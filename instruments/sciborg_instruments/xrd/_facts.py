"""What was true when a frame was taken: motor positions, temperature and monitor counts."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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


def read_log(path: Path) -> dict[str, dict[str, Fact]]:
    """A table's rows, by the file name or frame name in its `file` column."""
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
    found: dict[str, dict[str, Fact]] = {}
    unread: dict[str, str] = {}
    for number, row in numbered:
        if any(cell.strip() for cell in row[len(head) :]):
            raise InputError(f"{path}, line {number}: {len(row)} columns, not {len(head)}.")
        name, stated = re.split(r"[\\/]", row[key].strip())[-1], []
        if name in found:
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
        found[name] = gather(stated)
    if unread:
        raise InputError(
            f"{path}, {next(iter(unread.values()))}. Write a plain number, with any unit in the header."
        )
    return found
