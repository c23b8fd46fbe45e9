"""Least-squares fits. An uncertainty is one standard error, from the points' own scatter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from sciborg_graph import DeviceError

Array = Any
_FWHM = 2 * math.sqrt(2 * math.log(2))
# The chance that noise alone passes for a peak or an edge, allowing for every place it could be.
_FALSE_ALARM = 0.01
_SEEDS = 60


def fit(kind: str, x: Sequence[float], y: Sequence[float]) -> dict[str, float]:
    """Raises DeviceError if the points hold no such thing."""
    order = np.argsort(x)
    across, up = np.asarray(x, float)[order], np.asarray(y, float)[order]
    found = _line(across, up) if kind == "line" else _feature(kind, across, up)
    if not all(map(math.isfinite, found.values())):
        raise DeviceError(f"the points do not determine a {kind}")
    return {name: _to_its_error(name, found) for name in found}


def _to_its_error(name: str, found: dict[str, float]) -> float:
    """To the third digit of its uncertainty, past which digits mean nothing."""
    value = float(f"{found[name]:.10g}")
    error = found.get(f"{name.removesuffix('_error')}_error", found.get("height_error", 0.0))
    return round(value, 2 - math.floor(math.log10(error))) if error > 0 else value


def _line(x: Array, y: Array) -> dict[str, float]:
    offsets = x - x.mean()
    spread = offsets @ offsets
    slope = offsets @ (y - y.mean()) / spread
    residuals = y - y.mean() - slope * offsets
    variance = residuals @ residuals / (len(x) - 2)
    return {
        "slope": slope,
        "slope_error": math.sqrt(variance / spread),
        "intercept": y.mean() - slope * x.mean(),
        "intercept_error": math.sqrt(variance * (1 / len(x) + x.mean() ** 2 / spread)),
    }


def _peak_terms(u: Array, centre: float, sigma: float) -> Array:
    return np.stack([np.exp(-0.5 * ((u - centre) / sigma) ** 2), np.ones_like(u), u - centre], 1)


def _edge_terms(u: Array, centre: float, sigma: float) -> Array:
    return np.stack([special.ndtr((u - centre) / sigma), np.ones_like(u)], 1)


def _feature(kind: str, x: Array, y: Array) -> dict[str, float]:
    """Fits in coordinates scaled to the data, so that no unit or offset is ill-conditioned."""
    span, size = np.ptp(x), np.ptp(y)
    if size == 0:
        raise DeviceError(f"there is no {kind}: every y is the same")
    u, v = (x - x[0]) / span, (y - y.min()) / size
    terms = _peak_terms if kind == "peak" else _edge_terms
    spacing = float(np.median(np.diff(np.unique(u))))
    seed = _seed(terms, u, v, spacing)
    bounds = np.full((2, len(seed)), np.inf) * [[-1], [1]]
    bounds[:, :2] = [[-0.5, spacing / 8], [1.5, 2.0]]
    best = optimize.least_squares(
        lambda p: terms(u, p[0], p[1]) @ p[2:] - v, seed, bounds=bounds, x_scale="jac"
    )
    centre, sigma, height, level = best.x[:4]
    freedom, squares = len(u) - len(seed), max(2 * best.cost, 1e-24)
    _must_stand_out(kind, u, v, squares, len(seed))
    _must_be_whole(kind, u, centre, sigma * _FWHM, height)
    inverse = np.linalg.pinv(best.jac)
    # Counts are noisier on the peak than beside it, so also weigh each point by its own residual.
    leverage = np.einsum("ij,ji->i", best.jac, inverse).clip(0, 0.9)
    robust = (inverse**2) @ (best.fun**2 / (1 - leverage))
    errors = np.sqrt(np.maximum(robust, (inverse**2).sum(1) * squares / freedom))
    if sigma * _FWHM < spacing:  # an edge that lies anywhere between two points
        errors[:2] = spacing / math.sqrt(12), spacing / _FWHM
        after = np.searchsorted(u, centre)
        if sigma * _FWHM < spacing / 2:
            centre = (u[after - 1] + u[after]) / 2
    found = {
        "centre": x[0] + centre * span,
        "centre_error": errors[0] * span,
        "height": height * size,
        "height_error": errors[2] * size,
        "width": sigma * _FWHM * span,
        "width_error": errors[1] * _FWHM * span,
    }
    return found | ({"background": y.min() + level * size} if kind == "peak" else {})


def _seed(terms: Callable[[Array, float, float], Array], u: Array, v: Array, step: float) -> Array:
    """The best of a coarse grid of centres and widths, for which the rest is linear."""
    every = max(1, len(u) // 2000)
    some, values = u[::every], v[::every]
    centres = {*np.quantile(u, np.linspace(0, 1, min(len(u), _SEEDS))), u[v.argmax()]}
    best, least = None, math.inf
    for sigma in np.geomspace(step / 2, 0.3, 7):
        for centre in sorted(centres):
            design = terms(some, centre, sigma)
            weights = np.linalg.lstsq(design, values, rcond=None)[0]
            if (squares := np.sum((design @ weights - values) ** 2)) < least:
                best, least = [centre, sigma, *weights], squares
    return np.array(best)


def _must_stand_out(kind: str, u: Array, v: Array, squares: float, parameters: int) -> None:
    """By an F test against a straight line."""
    straight = np.sum((np.polyval(np.polyfit(u, v, 1), u) - v) ** 2)
    gained, freedom = parameters - 2, len(u) - parameters
    ratio = (straight - squares) / gained / (squares / freedom)
    if straight < 1e-18 or stats.f.sf(ratio, gained, freedom) * len(u) > _FALSE_ALARM:
        raise DeviceError(f"there is no {kind}: a straight line fits as well as a single one")


def _must_be_whole(kind: str, u: Array, centre: float, width: float, height: float) -> None:
    if kind == "peak" and height <= 0:
        raise DeviceError("there is no peak: the points dip. Fit -y for a dip")
    if not 0 <= centre - width / 2 < centre + width / 2 <= 1:
        raise DeviceError(f"there is no whole {kind} among the points. Scan further")
    if kind == "peak" and len(np.unique(u[abs(u - centre) <= width * 0.75])) < 2:
        raise DeviceError("there is no peak, or it is one point wide. Scan in finer steps")
