"""The command that measures lattice strain from how a ring's spacing varies round a cake."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._analysis.peak_series import spacing_at
from sciborg_instruments.xrd._analysis.peaks import fit_peak
from sciborg_instruments.xrd._analysis.series import Along, Row, list_files, publish
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._facts import Fact
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._page import COLOURS, Curve, Figure
from sciborg_instruments.xrd._results import Series
from sciborg_instruments.xrd._writing import Output

_SECTORS, _FEWEST_SECTORS, _MOST_FIGURES = 36, 8, 6


@dataclass(frozen=True)
class _Cake:
    x: Array
    unit: str
    wavelength: float | None
    azimuth: Array
    intensity: Array
    error: Array
    facts: dict[str, Fact]


def fit_strain(
    work: Work,
    cakes: list[Path],
    window: list[float],
    d_zero: float | None,
    against: str | None,
    out: Path | None,
    overwrite: bool | None,
) -> Series:
    if window[0] >= window[1]:
        raise InputError("The window is two bounds, the lower first, in the cakes' own unit.")
    rows, figures, around = [], [], []
    files = list_files(work, cakes, [r"\.cake(-\d+)?\.nxs$"], "cake (integrate with --format cake)")
    for number, path in enumerate(files):
        work.job.sleep(0)
        cake = _read(path)
        work.job.input(path)
        rows.append(row := Row(path, cake.facts))
        points = _spacings(cake, window)
        around += [[path.name, *point] for point in points.tolist()]
        if (fitted := _fit(row, points, d_zero)) and number % -(-len(files) // _MOST_FIGURES) == 0:
            azimuth, spacing, error = points.T
            curves = [Curve(azimuth, spacing, error, "points"), fitted]
            figures.append(Figure(path.name, "Azimuth (°)", "d (Å)", curves))
    along, output = Along.of(rows, against), Output(work.job, work.folder(out), bool(overwrite))
    if any(row.values for row in rows):
        output.table(
            "strain-by-azimuth", ["file", "azimuth (deg)", "d (angstrom)", "error of d"], around
        )
    notes = ["With no --d-zero, the strain is from each ring's own mean spacing."] * (not d_zero)
    return publish(output, "strain", rows, along, notes, figures)


def _read(path: Path) -> _Cake:
    try:
        with h5py.File(path, "r") as file:
            data, about = file["entry/data"], json.loads(file["entry/process/parameters"][()])
            name, sample = data.attrs["axes"][1], file["entry"].get("sample", {})
            facts = {key: Fact(float(item[0]), item.attrs["units"]) for key, item in sample.items()}
            x, azimuth, intensity, error = (
                data[key][()] for key in (name, "azimuth", "intensity", "intensity_errors")
            )
    except (OSError, KeyError, ValueError, IndexError):
        raise InputError(
            f"{path} is not a cake. Make one with `integrate --format cake`."
        ) from None
    unit, wavelength = name.replace("two_", "2"), about.get("wavelength_angstrom")
    if unit == "2theta" and not wavelength:
        raise InputError(f"{path} states no wavelength. Integrate again with one.")
    return _Cake(x, unit, wavelength, azimuth, intensity, error, facts)


def _spacings(cake: _Cake, window: list[float]) -> Array:
    """A row of azimuth, d and its error for each sector that shows the whole peak."""
    inside, found = (cake.x >= window[0]) & (cake.x <= window[1]), []
    for sector in np.array_split(np.arange(len(cake.azimuth)), _SECTORS):
        intensity, error = cake.intensity[sector][:, inside], cake.error[sector][:, inside]
        # A gap or a mask that cuts into the peak would pull it aside.
        if (whole := np.isfinite(intensity).all(1)).any():
            mean = intensity[whole].mean(0, dtype=float)
            spread = np.sqrt((error[whole].astype(float) ** 2).sum(0)) / whole.sum()
            if not isinstance(peak := fit_peak(cake.x[inside], mean, spread), str):
                spacing = spacing_at(peak.values[0], peak.errors[0], cake.unit, cake.wavelength)
                found.append((cake.azimuth[sector][whole].mean(), *spacing))
    return np.array(found).reshape(-1, 3)


def _fit(row: Row, points: Array, d_zero: float | None) -> Curve | None:
    """d = d₀ (1 + εxx cos²χ + εyy sin²χ + εxy sin 2χ). An error in the centre adds cos χ and sin χ."""
    azimuth, spacing, error = points.T
    if len(points) < _FEWEST_SECTORS or np.ptp(azimuth) < 80:
        row.problems.append(
            f"the peak was fitted in {len(points)} sectors, too few or too close for a strain"
        )
        return None
    all_round = np.diff(azimuth, append=azimuth[0] + 360).max() < 100

    def terms(degrees: Array) -> Array:
        chi = np.radians(degrees)
        odd = [np.cos(chi), np.sin(chi)] * int(all_round)
        return np.transpose([np.ones(len(chi)), np.cos(2 * chi), np.sin(2 * chi), *odd])

    # Grains scatter the sectors by more than their counts do, so none may rule by being bright.
    error = np.hypot(error, np.median(error))
    design = terms(azimuth) / error[:, None]
    values = np.linalg.lstsq(design, spacing / error)[0]
    misfit = ((design @ values - spacing / error) ** 2).sum() / (len(points) - len(values))
    covariance = np.linalg.inv(design.T @ design)[:3, :3] * max(0.5, misfit)
    reference = d_zero or values[0]
    change = values[:3] - [reference, 0, 0]
    row.values["mean d (angstrom)"] = float(values[0]), float(np.sqrt(covariance[0, 0]))
    mean = float(bool(d_zero))
    for name, parts in (("xx", [mean, 1, 0]), ("yy", [mean, -1, 0]), ("xy", [0, 0, 1])):
        mix = np.array(parts) * 1e6 / reference
        row.values[f"strain {name} (1e-6)"] = (
            float(mix @ change),
            float(np.sqrt(mix @ covariance @ mix)),
        )
    smooth = np.linspace(azimuth[0], azimuth[-1], 181)
    return Curve(smooth, terms(smooth) @ values, colour=COLOURS[1])
