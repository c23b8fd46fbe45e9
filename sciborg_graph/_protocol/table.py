"""A run's table of results: its rows as they are stored, and as text, CSV and a plot."""

from __future__ import annotations

import csv
import io
import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._base.json import Json

_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_WIDEST_CELL = 40
AFTERWARDS, STORED = "_afterwards", "_stored"


@dataclass(frozen=True)
class Extreme:
    """The highest or lowest `end` of a column, with the cells that say `where` it first is."""

    end: str
    column: str
    value: str
    where: list[str]
    rows: int


@dataclass(frozen=True)
class Table:
    """Rows of plain values. Each column has one unit, and each row lists its receipts.

    One that is `by_rounds` has a row for each round of a loop. It `is_even` if they all gave the same cells.
    """

    rows: list[Json] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    receipts: list[list[str]] = field(default_factory=list)
    by_rounds: bool = field(default=False, compare=False)
    is_even: bool = field(default=True, compare=False)

    @classmethod
    def of(cls, stored: Iterable[Json], *, shorten: bool = False) -> Table:
        """With `shorten`, "microwave.conversion" is "conversion" wherever that is unambiguous."""
        stored = list(stored)
        found: dict[str, str] = {}
        for row in stored:
            found = row["units"] | found
        rows = [
            {k: _in(v, row["units"].get(k), found.get(k)) for k, v in row["values"].items()}
            for row in stored
        ]
        names = _short_names(rows) if shorten else {k: k for row in rows for k in row}
        symbols = {names[k]: units.symbol(unit) for k, unit in found.items() if k in names}
        columns = list(dict.fromkeys(names.values()))
        renamed = [{names[k]: v for k, v in row.items() if v is not None} for row in rows]
        whole = [{column: row.get(column) for column in columns} for row in renamed]
        is_even = not shorten or len({frozenset(row) for row in rows}) == 1
        return cls(whole, symbols, [row["receipts"] for row in stored], shorten, is_even)

    @classmethod
    def from_result(cls, result: Mapping[str, Any]) -> Table:
        rows = result.get("table") or []
        return cls(rows, result.get("units") or {}, result.get("receipts") or [[] for _ in rows])

    def to_json(self) -> Json:
        return {"table": self.rows, "units": self.units, "receipts": self.receipts}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def heading(self, column: str) -> str:
        return f"{column} ({self.units[column]})" if column in self.units else column

    def text(self, most: int = 40) -> str:
        """Aligned columns. Of a long table, the start and the end."""
        count, columns = len(self.rows), self.columns
        shown = range(count) if count <= most else [*range(most - 10), *range(count - 10, count)]
        lines = [[*map(self.heading, columns), "receipts" * any(self.receipts)]]
        for n in shown:
            cells = (_shown(self.rows[n].get(column)) for column in columns)
            lines.append([*cells, " ".join(self.receipts[n])])
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        if count > most:
            text.insert(most - 9, f"… {count - most:,} more rows: see `sciborg show RUN_ID --csv`")
        return "\n".join(text)

    def extremes(self) -> list[str]:
        return [f"{e.end} {e.column} {e.value} at {', '.join(e.where)}" for e in self.ends()]

    def ends(self) -> list[Extreme]:
        """Where the last column that varies is highest and lowest, if any before it says where."""
        if not self.is_even or (self.by_rounds and any(" " in name for name in self.columns)):
            return []  # a row then has several values of one quantity, or lacks one
        measured = (c for c in self.columns if AFTERWARDS not in c and STORED not in c)
        numeric = (c for c in measured if all(_is_finite(row.get(c)) for row in self.rows))
        varying = [c for c in numeric if len({row[c] for row in self.rows}) > 1]
        if len(varying) < 2 or varying[-1] not in self.units:
            return []
        *labels, column = varying
        if any(all(row[name] == row[column] for row in self.rows) for name in labels):
            return []  # a read-back of what was asked for

        def cell(row: Json, name: str) -> str:
            return units.show(float(_shown(row[name])), self.units.get(name, ""))

        def extreme(end: str, value: float) -> Extreme:
            first, *ties = (row for row in self.rows if row[column] == value)
            where = [f"{name} {cell(first, name)}" for name in labels[:4]]
            return Extreme(end, column, cell(first, column), where, 1 + len(ties))

        values = [row[column] for row in self.rows]
        return [extreme("highest", max(values)), extreme("lowest", min(values))]

    def csv(self) -> str:
        out, columns = io.StringIO(), self.columns
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow([*(_inert(self.heading(column)) for column in columns), "receipts"])
        for row, receipts in zip(self.rows, self.receipts, strict=True):
            writer.writerow([*(_inert(row.get(column)) for column in columns), " ".join(receipts)])
        return out.getvalue()

    def dataframe(self) -> Any:
        import pandas

        frame = pandas.DataFrame(self.rows, columns=self.columns)
        frame.attrs.update(units=dict(self.units), receipts=list(self.receipts))
        return frame

    def plot(self, path: str | os.PathLike[str]) -> bool:
        """Whether there was anything to plot."""
        from sciborg_graph._protocol.plot import plot

        return plot(self, path)


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def converts(unit: str, wanted: str) -> bool:
    """Not between scales of temperature, since a cell does not say whether it is a difference."""
    return bool(unit) and units.compatible(unit, wanted) and not units.convert(0.0, unit, wanted)


def _in(value: Any, unit: str | None, wanted: str | None) -> Any:
    """A value in its column's unit. One that does not convert keeps its own, as text."""
    if wanted and not unit and type(value) in (int, float):
        return f"{units.show(value)} (no unit)"  # a step took it in its own, whatever that was
    if not unit or not wanted or unit == wanted or value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return [_in(item, unit, wanted) for item in value]
    is_converted = converts(unit, wanted) and not isinstance(value, bool | dict)
    return units.convert(value, unit, wanted) if is_converted else units.show(value, unit)


def _short_names(rows: list[Json]) -> dict[str, str]:
    """Columns that only echo each other, such as a loop's vial and each result's, become one."""
    columns: dict[str, list[list[str]]] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        groups = columns.setdefault(name.rpartition(".")[2].partition(" ")[0], [])
        echoed = (g for g in groups if "." in name and all(_echoes(rows, name, n) for n in g))
        if (group := next(echoed, None)) is None:
            groups.append([name])
        else:
            group.append(name)
    names: dict[str, str] = {}
    for short, groups in columns.items():
        owners = {group[0].rpartition(".")[0] for group in groups}
        for group in groups:
            alone = group[0].rpartition(".")[2] if len(owners) == 1 else group[0]
            names |= dict.fromkeys(group, short if len(groups) == 1 else alone)
    return names


def _echoes(rows: list[Json], name: str, other: str) -> bool:
    """Only of one instrument, or of a variable: two motors may be at one position by chance."""
    owners = {each.rpartition(".")[0] for each in (name, other)} - {""}
    pairs = ((row.get(name), row.get(other)) for row in rows)
    agree = all(None in pair or pair[0] == pair[1] for pair in pairs)
    return len(owners) == 1 and agree


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    text = "" if value is None else units.show(value)
    if not text.isprintable():
        text = repr(text)[1:-1]
    return text if len(text) <= _WIDEST_CELL else f"…{text[1 - _WIDEST_CELL :]}"


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets the quote that marks it as text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    is_risky = isinstance(value, str) and (value[:1] in _FORMULA or value.lstrip()[:1] in _FORMULA)
    return f"'{value}" if is_risky else value
