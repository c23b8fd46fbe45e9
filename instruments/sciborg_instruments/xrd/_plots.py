"""The figures, as PNG bytes. None uses pyplot, so any thread may draw."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sciborg_instruments.xrd._calibrants import Lines
from sciborg_instruments.xrd._calibration.ridges import binned
from sciborg_instruments.xrd._geometry import Array, Geometry, pixel_centres

AXES = {"2theta": "2θ (°)", "q": "q (Å⁻¹)", "d": "d (Å)"}
_COLOURS = colormaps["viridis"].with_extremes(bad="0.85")
_SHOWN_PIXELS = 520


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return file.getvalue()


def _show(axes: Any, values: Array, extent: Sequence[float], title: str, **options: Any) -> None:
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [2, 99.8]) if finite.size else (0, 1)
    shade = np.arcsinh(30 * (values - low) / (high - low + 1e-9))
    axes.imshow(shade, cmap=_COLOURS, vmin=0, vmax=np.arcsinh(30), extent=extent, **options)
    axes.set_title(title, loc="left")


def frame_panels(
    raw: Array, image: Array, valid: Array, geometry: Geometry | None, lines: Lines
) -> bytes:
    """Raw and corrected; and for an accepted fit, its rings, the cake and the indexed lineout."""
    figure = Figure((14, 8.6) if geometry else (9.6, 4.6))
    margins = {"left": 0.07, "right": 0.985, "top": 0.94, "bottom": 0.1 - 0.03 * bool(geometry)}
    rows, columns = (2, 6) if geometry else (1, 4)
    grid = figure.add_gridspec(rows, columns, wspace=0.6, hspace=0.25, **margins)
    factor = max(1, round(max(raw.shape) / _SHOWN_PIXELS))
    small, usable = binned(image, valid, factor)
    corrected = np.where(usable, small, np.nan)
    as_read = binned(np.clip(raw, None, 1e9), np.isfinite(raw), factor)[0]
    panels = [(as_read, "(a) Raw"), (corrected, "(b) Corrected, with masked pixels in grey")]
    panels += [(corrected, f"(c) Fitted {lines.name} rings")] if geometry else []
    extent = 0, small.shape[1] * factor, small.shape[0] * factor, 0
    for place, (values, title) in enumerate(panels):
        axes = figure.add_subplot(grid[0, 2 * place : 2 * place + 2])
        _show(axes, values, extent, title)
        axes.set(xlabel="x (px)", ylabel="y (px)", xlim=extent[:2], ylim=extent[2:])
    if geometry:
        for angle in lines.two_theta[:40]:
            ring = geometry.conics.point(geometry.reach * np.tan(angle), np.linspace(0, 6.284, 240))
            axes.plot(*ring, color="red", linewidth=0.7, dashes=(4, 6))
        axes.plot(geometry.x, geometry.y, "r+")
        cake, lineout = figure.add_subplot(grid[1, :3]), figure.add_subplot(grid[1, 3:])
        _unrolled(cake, lineout, image, valid, geometry, lines)
    return _png(figure)


def _unrolled(
    cake: Any, lineout: Any, image: Array, valid: Array, geometry: Geometry, lines: Lines
) -> None:
    """For the eye only: every few pixels, unsplit."""
    step = max(1, round(max(image.shape) / 1200))
    x, y = pixel_centres(image.shape)
    x, y, keep = x[:, ::step], y[::step], valid[::step, ::step]
    angle, values = np.degrees(geometry.two_theta(x, y))[keep], image[::step, ::step][keep]
    turn = np.arctan2(y - geometry.y, x - geometry.x)[keep] / (2 * np.pi) + 0.5
    low, high = float(angle.min()), float(angle.max())
    place = (angle - low) / (high - low) * 0.99999

    def means(cells: Array, size: int) -> Array:
        counts = np.bincount(cells, minlength=size).astype(float)
        return np.asarray(np.bincount(cells, values, size) / np.where(counts, counts, np.nan))

    cells = np.minimum(turn * 120, 119).astype(np.intp) * 600 + (place * 600).astype(np.intp)
    plane = means(cells, 120 * 600).reshape(120, 600)
    _show(cake, plane, (low, high, -180, 180), "(d) Cake", aspect="auto", origin="lower")
    cake.set(xlabel=AXES["2theta"], ylabel="Azimuth (°)")
    profile, axis = means((place * 1200).astype(np.intp), 1200), np.linspace(low, high, 2401)[1::2]
    lineout.plot(axis, profile, linewidth=0.8)
    last = -np.inf
    for centre, label in zip(np.degrees(lines.two_theta), lines.labels, strict=True):
        near = profile[np.abs(axis - centre) < (high - low) / 300]
        if np.isfinite(near).any() and centre - last > (high - low) / 55:
            at, last = (centre, np.nanmax(near)), centre
            style = {"rotation": 90, "ha": "center", "fontsize": 8, "color": "firebrick"}
            lineout.annotate(label, at, (0, 4), textcoords="offset points", **style)
    lineout.margins(x=0, y=0.12)
    lineout.set(xlabel=AXES["2theta"], ylabel="Mean counts")
    lineout.set_title("(e) Indexed lineout", loc="left")


def sweep_panels(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Strain and distance by frame. A rejected frame has no distance, and is a red band."""
    figure = Figure((14, 4), layout="constrained")
    quantities = ("strain", "Mean pseudo-strain (10⁻⁶)"), ("distance", "Distance (mm)")
    for axes, (field, label) in zip(figure.subplots(1, 2), quantities, strict=True):
        for number, row in enumerate(rows, 1):
            if not row.get("accepted"):
                axes.axvspan(number - 0.4, number + 0.4, color="red", alpha=0.15, label="rejected")
            if row.get(field) is not None:
                kind = "outlier" if row["outlier"] else "accepted" if row["accepted"] else ""
                colour = {"outlier": "darkorange", "accepted": "C0", "": "red"}[kind]
                error = row.get(f"{field}_error")
                axes.errorbar(number, row[field], error, fmt="o", color=colour, label=kind)
        handles, labels = axes.get_legend_handles_labels()
        unique = dict(zip(labels, handles, strict=True))
        axes.legend(unique.values(), unique.keys())
        axes.set(xlabel="Frame", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(useOffset=False)
    return _png(figure)


def waterfall(patterns: Mapping[int, Array], unit: str) -> bytes:
    """Each pattern's three columns, by its place in the sweep."""
    figure = Figure((14, 6))
    axes = figure.add_axes((0.06, 0.09, 0.925, 0.88))
    curves = [np.where(error > 0, y, np.nan) for _, y, error in patterns.values()]
    step = 1.5 * max(float(np.nanmax(curve)) for curve in curves) / max(3, len(curves) ** 0.7)
    for level, (curve, (x, _, _)) in enumerate(zip(curves, patterns.values(), strict=True)):
        colour = _COLOURS(0.85 * level / max(1, len(curves) - 1))
        axes.plot(x, curve + level * step, color=colour, linewidth=0.7)
    every = max(1, len(curves) // 10)
    axes.set_yticks(np.arange(len(curves))[::every] * step, list(map(str, patterns))[::every])
    axes.set(xlabel=AXES[unit], ylabel="Intensity, offset by frame")
    axes.set_xscale("log" if unit == "d" else "linear")
    axes.margins(x=0)
    return _png(figure)


def refinement(x: Array, observed: Array, calculated: Array) -> bytes:
    figure = Figure((12, 5.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    top.plot(x, observed, "k.", markersize=2, label="observed")
    top.plot(x, calculated, "r", linewidth=0.7, label="calculated")
    top.set_ylabel("Intensity")
    top.legend()
    bottom.plot(x, observed - calculated, linewidth=0.7)
    bottom.set(xlabel=AXES["2theta"], ylabel="Difference")
    return _png(figure)
