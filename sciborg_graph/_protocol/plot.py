"""Draws a table: each measured column against what was varied, or as a map for a grid."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sciborg_graph._base.errors import InputError, needs_extra
from sciborg_graph._base.files import replacing

if TYPE_CHECKING:
    from sciborg_graph._protocol.table import Table

_MOST_PANELS = 4
_FORMATS = ("png", "svg", "pdf")


class Axes(NamedTuple):
    """`across` has two columns for a map, and none if the rows' numbers stand in."""

    columns: dict[str, list[Any]]
    across: list[str]
    drawn: list[str]


def axes_of(table: Table) -> Axes | None:
    """The first column that varies is across, and the last few are up. Two first columns that
    form a grid make a map."""
    if not (varying := _varying(table)):
        return None
    names = list(varying)
    is_a_grid = len(names) > 2 and _is_a_grid(*(varying[name] for name in names[:2]))
    across = names[: 2 if is_a_grid else 1] if len(names) > 1 else []
    return Axes(varying, across, names[len(across) :][-_MOST_PANELS:])


def plot(table: Table, path: str | os.PathLike[str]) -> bool:
    form = Path(path).suffix.lower().lstrip(".")
    if form not in _FORMATS:
        raise InputError(f"A plot is saved as .png, .svg or .pdf, and {path} is none of them.")
    if (axes := axes_of(table)) is None:
        return False
    needs_extra("analysis", "matplotlib")
    from matplotlib.figure import Figure

    varying, across, drawn = axes
    is_a_grid = len(across) == 2
    height = (3.6 if is_a_grid else 2.0) * len(drawn) + 1
    figure = Figure(figsize=(6.4, height), layout="constrained")
    panels = figure.subplots(len(drawn), sharex=True, squeeze=False)[:, 0]
    x = varying[across[0]] if across else list(range(1, len(table.rows) + 1))
    for panel, name in zip(panels, drawn, strict=True):
        if is_a_grid:
            mesh = _map(panel, x, varying[across[1]], varying[name])
            figure.colorbar(mesh, ax=panel).set_label(table.heading(name), parse_math=False)
        else:
            in_order = x in (sorted(x), sorted(x, reverse=True))
            style = ("o" if len(x) <= 200 else ".") + "-" * in_order
            panel.plot(x, varying[name], style, markersize=4)
            panel.grid(alpha=0.3)
        panel.set_ylabel(table.heading(across[1] if is_a_grid else name), parse_math=False)
    panels[-1].set_xlabel(table.heading(across[0]) if across else "row", parse_math=False)
    if all(isinstance(value, int) for value in x):
        panels[-1].xaxis.get_major_locator().set_params(integer=True)
    with replacing(path) as draft:
        figure.savefig(draft, format=form, dpi=130)
    return True


def _varying(table: Table) -> dict[str, list[Any]]:
    """The columns of numbers that are not constant, and no copy of an earlier one."""
    found: dict[str, list[Any]] = {}
    for name in table.columns:
        values = [row.get(name) for row in table.rows]
        numbers = {value for value in values if type(value) in (int, float)}
        if len(numbers) > 1 and all(v is None or type(v) in (int, float) for v in values):
            column = [float("nan") if value is None else value for value in values]
            if column not in found.values():
                found[name] = column
    return found


def _is_a_grid(x: list[Any], y: list[Any]) -> bool:
    cells = len(set(x)) * len(set(y))
    return len(set(zip(x, y, strict=True))) == len(x) > max(len(set(x)), len(set(y)), 0.7 * cells)


def _map(panel: Any, x: list[Any], y: list[Any], values: list[Any]) -> Any:
    columns, rows = sorted(set(x)), sorted(set(y))
    at = dict(zip(zip(x, y, strict=True), values, strict=True))
    grid = [[at.get((column, row), float("nan")) for column in columns] for row in rows]
    return panel.pcolormesh(columns, rows, grid, shading="nearest")
