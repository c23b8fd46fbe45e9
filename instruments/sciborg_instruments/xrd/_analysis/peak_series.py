"""The command that follows peaks through a series."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._analysis.peaks import fit_peak
from sciborg_instruments.xrd._analysis.series import PATTERNS, Along, Row, list_files, publish
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._pattern_file import Columns, read_pattern
from sciborg_instruments.xrd._physics import wavelength_of
from sciborg_instruments.xrd._results import Series
from sciborg_instruments.xrd._writing import Output

_UNITS = {"2theta": "deg", "q": "1/angstrom", "q_nm": "1/nm", "d": "angstrom"}


def fit_peaks(
    work: Work,
    patterns: list[Path],
    window: list[float],
    against: str | None,
    out: Path | None,
    overwrite: bool | None,
    energy: float | None,
    wavelength: float | None,
) -> Series:
    windows = list(zip(window[::2], window[1::2], strict=False))
    if len(window) % 2 or any(low >= high for low, high in windows):
        raise InputError("Each window is two bounds, the lower first, in the patterns' own unit.")
    rows, units, given = [], set(), wavelength_of(energy, wavelength)
    for path in (files := list_files(work, patterns, PATTERNS, "pattern")):
        work.job.sleep(0)
        rows.append(row := Row(path))
        work.job.progress(len(rows) / len(files), f"{len(rows):,} of {len(files):,} patterns")
        try:
            pattern = read_pattern(path)
        except InputError as error:
            row.problems.append(str(error))
            continue
        work.job.input(path)
        row.facts = pattern.facts
        units.add(pattern.unit)
        row.notes = list(pattern.notes)
        if given and pattern.wavelength and abs(pattern.wavelength / given - 1) > 1e-4:
            row.notes.append(
                f"The pattern's wavelength, {pattern.wavelength:.6g} Å, was overridden."
            )
        pattern = replace(pattern, wavelength=given or pattern.wavelength)
        for number, bounds in enumerate(windows, 1):
            _measure(row, pattern, bounds, f"peak {number} " * (len(windows) > 1))
    if len(units) > 1:
        raise InputError(f"The patterns are in different units: {', '.join(sorted(units))}.")
    along = Along.of(rows, against)
    return publish(Output(work.job, work.folder(out), bool(overwrite)), "peaks", rows, along)


def _measure(row: Row, pattern: Columns, bounds: tuple[float, float], prefix: str) -> None:
    inside = (pattern.x >= bounds[0]) & (pattern.x <= bounds[1])
    found = fit_peak(pattern.x[inside], pattern.y[inside], pattern.error[inside])
    if isinstance(found, str):
        row.problems.append(f"from {bounds[0]:g} to {bounds[1]:g}, {found}")
        return
    if found.left_over is not None:
        row.notes.append(
            f"WARNING: from {bounds[0]:g} to {bounds[1]:g}, one peak does not describe the pattern: "
            f"there is more at {found.left_over:.5g}. Give each peak its own window, or use `cells`."
        )
    unit = _UNITS[pattern.unit]
    names = f"position ({unit})", f"width ({unit})", "area"
    for name, value, error in zip(names, found.values, found.errors, strict=True):
        row.values[prefix + name] = float(value), float(error)
    if pattern.unit != "d" and (pattern.wavelength or pattern.unit != "2theta"):
        spacing = spacing_at(found.values[0], found.errors[0], pattern.unit, pattern.wavelength)
        row.values[f"{prefix}d (angstrom)"] = spacing


def spacing_at(
    position: float, error: float, unit: str, wavelength: float | None
) -> tuple[float, float]:
    """A position and its error, as a d-spacing."""
    at = np.array([position, position + error])
    if unit == "2theta":
        at = (wavelength or np.nan) / (2 * np.sin(np.radians(at / 2)))
    elif unit != "d":
        at = 2 * np.pi / at * (10 if unit == "q_nm" else 1)
    return float(at[0]), float(abs(at[1] - at[0]))
