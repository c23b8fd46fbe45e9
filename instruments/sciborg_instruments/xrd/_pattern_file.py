"""Reads a powder pattern in 2θ from columns of text."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from sciborg_graph import InputError, read_text
from sciborg_instruments.xrd._geometry import Array

_NOT_TWO_THETA = re.compile(r"(?i)(?:^|[\s#:;,\"])(?:[qd] ?\(|q_(?:nm|A)|d_(?:nm|A)|[qd][\s,;]+I)")
_NUMBER = re.compile(r"(?i)[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan)")


def read_columns(path: Path) -> tuple[Array, Array, Array | None, float | None]:
    """2θ in degrees, intensity, errors if it has them, and the wavelength that it states."""
    rows: list[list[float]] = []
    header: list[str] = []
    for number, line in enumerate(read_text(path, "pattern", 50).splitlines(), 1):
        line = line.replace("\u2212", "-").replace('"', "").strip()
        # A comma separates columns only where nothing else does.
        spaced = len(re.split(r"[;\s]+", line.replace(", ", ","))) > 1
        cells = re.split(r"[;\s]+", line.replace(",", ".") if spaced else line.replace(",", " "))
        cells = [cell for cell in cells if cell]
        if len(cells) >= 2 and all(map(_NUMBER.fullmatch, cells)):
            if rows and len(cells) != len(rows[0]):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} columns, not {len(rows[0])}."
                )
            rows.append([float(cell) for cell in cells])
        elif not rows:
            header.append(line)
        elif cells and line[0] not in "#!'":
            raise InputError(f"{path}, line {number}: {line[:40]!r} is not a row of numbers.")
    if len(rows) < 50 or len(rows[0]) > 3:
        raise InputError(f"{path} is not a pattern: it needs 50 rows of 2θ, intensity and error.")
    if any(_NOT_TWO_THETA.search(line) for line in header if "source:" not in line):
        raise InputError(f"{path} is in q or d. Integrate in 2θ for a refinement.")
    table = np.array(rows)
    if any(line.startswith("BANK") for line in header):
        table[:, 0] /= 100
    table = table[np.isfinite(table).all(1) & ((table[:, 2] > 0) if table.shape[1] > 2 else True)]
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    if len(table) < 50 or table[0, 0] < 0 or table[-1, 0] > 180:
        raise InputError(f"{path} needs 50 points with data, at 2θ from 0° to 180°.")
    stated = re.search(r"wavelength: (\d+\.?\d*) angstrom", "\n".join(header))
    errors = table[:, 2] if table.shape[1] > 2 else None
    return table[:, 0], table[:, 1], errors, float(stated[1]) if stated else None
