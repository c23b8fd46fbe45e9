"""A run's table as a page shows it: some of its rows, and the numbers for its plot."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base import units
from sciborg_graph._base.json import Json
from sciborg_graph._protocol.plot import axes_of
from sciborg_graph._protocol.table import Table

ROWS_A_PAGE = 50
_MOST_POINTS, _MOST_CELLS, _MOST_SERIES = 1500, 10_000, 8
_MOST_TABLES, _MOST_OTHER_ROWS = 10, 1000


def page_start(count: int, size: int, offset: int | None) -> int:
    """With no `offset`, the last page. Pages never shift, so a row stays where it was."""
    return max(0, count - 1) // size * size if offset is None else offset


def table_view(table: Table, offset: int | None) -> Json | None:
    if not table.rows:
        return None
    columns, start = table.columns, page_start(len(table.rows), ROWS_A_PAGE, offset)
    shown = slice(start, start + ROWS_A_PAGE)
    return {
        "headings": [table.heading(column) for column in columns],
        "rows": _cells(table.rows[shown], columns),
        "receipts": [receipts[:8] for receipts in table.receipts[shown]],
        "offset": start,
        "count": len(table.rows),
        "plots": _plots(table),
    }


def other_tables(result: Json) -> list[Json]:
    """Lists of objects in a result, such as a campaign's scores."""
    found = []
    for name, rows in result.items():
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
            columns = [key for key, value in rows[0].items() if not isinstance(value, dict)]
            cells = _cells(rows[:_MOST_OTHER_ROWS], columns)
            found.append({"name": name, "headings": columns, "rows": cells, "count": len(rows)})
    return found[:_MOST_TABLES]


def _cells(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> list[list[str]]:
    digits = {column: _digits([row.get(column) for row in rows]) for column in columns}
    return [[_cell(row.get(column), digits[column]) for column in columns] for row in rows]


def _digits(values: list[Any]) -> int:
    """Enough to tell a column's numbers apart, and to show its spread to three figures."""
    numbers = {float(f"{v:.15g}") for v in values if isinstance(v, float) and math.isfinite(v)}
    if len(numbers) < 2:
        return 15
    ratio = max(map(abs, numbers)) / (max(numbers) - min(numbers))
    least = max(7, 3 + math.ceil(math.log10(max(ratio, 1))))
    apart = (n for n in range(least, 15) if len({f"{v:.{n}g}" for v in numbers}) == len(numbers))
    return next(apart, 15)


def _cell(value: Any, digits: int) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.{digits}g}"
    return "" if value is None else units.show(value)[:200]


def _plots(table: Table) -> list[Json]:
    if (axes := axes_of(table)) is None:
        return []
    across = [axes.columns[name] for name in axes.across] or [[*range(1, len(table.rows) + 1)]]
    is_a_map, plots = len(across) == 2, []
    headings = [*map(table.heading, axes.across)] or ["row"]
    groups = {"": [*range(len(table.rows))]} if is_a_map else _groups(table)
    for name in axes.drawn:
        every, series, count = list(zip(*across, axes.columns[name], strict=True)), [], 0
        for label, rows in groups.items():
            points = [every[row] for row in rows if all(map(math.isfinite, every[row]))]
            shown, count = (
                points[:_MOST_CELLS] if is_a_map else _thinned(points),
                count + len(points),
            )
            series += [{"name": label, "points": _json.plain(shown)}] if shown else []
        plots.append({"labels": [*headings, table.heading(name)], "series": series, "count": count})
    return [plot for plot in plots if plot["count"]]


def _groups(table: Table) -> dict[str, list[int]]:
    """The rows by the first column of text that names a few samples, each of which is a curve."""
    for column in table.columns:
        values = [row.get(column) for row in table.rows]
        if all(isinstance(value, str) for value in values):
            names = dict.fromkeys(map(str, values))
            if 1 < len(names) <= min(_MOST_SERIES, len(values) - 1):
                return {name: [n for n, v in enumerate(values) if v == name] for name in names}
    return {"": [*range(len(table.rows))]}


def _thinned(points: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """The lowest and the highest of each stretch are kept, so that no spike is lost."""
    if len(points) <= _MOST_POINTS:
        return points
    size, kept = math.ceil(2 * len(points) / _MOST_POINTS), {0, len(points) - 1}
    for start in range(0, len(points), size):
        stretch = sorted(range(start, min(start + size, len(points))), key=lambda n: points[n][1])
        kept |= {stretch[0], stretch[-1]}
    return [points[n] for n in sorted(kept)]
