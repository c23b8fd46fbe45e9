"""Finds a pattern's peaks, and fits one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize, signal

from sciborg_instruments.xrd._geometry import Array

_SIGMAS = 5.0
_LN2 = np.log(2)


@dataclass(frozen=True)
class Peaks:
    """Widths are full, at half the height. `floor` is the least height found, along the pattern."""

    position: Array
    height: Array
    width: Array
    background: Array
    floor: Array

    @property
    def area(self) -> Array:
        return np.asarray(self.height * self.width)

    @property
    def usual_width(self) -> float:
        return float(np.median(self.width[np.argsort(-self.height)[:7]]))


@dataclass(frozen=True)
class Measured:
    """Values and their standard uncertainties: position, full width at half the height, and area."""

    values: Array
    errors: Array


def find_peaks(x: Array, y: Array, error: Array) -> Peaks:
    rough = y - ndimage.grey_opening(y, max(15, len(y) // 12))
    tops = signal.find_peaks(rough, prominence=(0.2 * rough.max(), None))[0]
    points = float(np.median(signal.peak_widths(rough, tops)[0])) if len(tops) else 3.0
    sigma, span = max(0.6, points / 4), int(np.clip(12 * points, 21, max(21, len(y) // 4)))
    smooth = ndimage.gaussian_filter1d(y, sigma, mode="nearest")
    # Stated errors may be far from the truth, so the scatter from point to point has its say.
    steps = np.diff(y, 2) / error[1:-1] / np.sqrt(6)
    noise = (
        error
        * max(1.4826 * float(np.median(np.abs(steps))), 0.5)
        / np.sqrt(2 * np.sqrt(np.pi) * sigma)
    )
    under = ndimage.uniform_filter1d(ndimage.grey_opening(smooth, span), span, mode="nearest")
    quiet = smooth - under < 4 * noise + np.percentile(smooth - under, 30)
    weight = ndimage.uniform_filter1d(quiet.astype(float), span)
    lift = ndimage.uniform_filter1d(np.where(quiet, y - under, 0), span) / np.maximum(weight, 0.05)
    background = under + lift
    net, floor = smooth - background, _SIGMAS * noise + 1e-3 * (smooth - background).max()
    at = signal.find_peaks(net, height=floor, prominence=floor)[0]
    left, right = (np.interp(end, np.arange(len(x)), x) for end in signal.peak_widths(net, at)[2:])
    bend = np.minimum(net[at - 1] - 2 * net[at] + net[at + 1], -1e-30)
    position = np.interp(at + 0.5 * (net[at - 1] - net[at + 1]) / bend, np.arange(len(x)), x)
    return Peaks(position, net[at], right - left, background, floor)


def fit_peak(x: Array, y: Array, error: Array) -> Measured | str:
    """A pseudo-Voigt on a straight background, or why there is none."""
    if len(x) < 8:
        return f"only {len(x)} points with data are in the window, and 8 are needed"
    span, step, middle = x[-1] - x[0], float(np.median(np.diff(x))), x.mean()
    net = ndimage.gaussian_filter1d(y - np.linspace(y[:2].mean(), y[-2:].mean(), len(y)), 0.7)
    if (height := float(net.max())) <= 0:
        return "there is no peak in the window"
    width = float(np.clip((net > height / 2).sum() * step, step, 0.6 * span))

    def misfit(p: Array) -> Array:
        off = ((x - p[0]) / p[1]) ** 2
        gauss, lorentz = (
            np.sqrt(_LN2 / np.pi) * np.exp(-4 * _LN2 * off),
            1 / (np.pi + 4 * np.pi * off),
        )
        peak = 2 * p[2] / p[1] * ((1 - p[3]) * gauss + p[3] * lorentz)
        return np.asarray((peak + p[4] + p[5] * (x - middle) / span - y) / error)

    start = [x[net.argmax()], width, 1.1 * height * width, 0.3, float(y.min()), 0.0]
    bounds = [x[0], step / 2, 0, 0, -np.inf, -np.inf], [x[-1], span, np.inf, 1, np.inf, np.inf]
    scales = np.array([width, width, start[2], 1, height, height])
    found = optimize.least_squares(misfit, start, bounds=bounds, x_scale=scales)
    slopes, misfit_each = found.jac * scales, 2 * found.cost / (len(x) - 6)
    covariance = np.linalg.inv(slopes.T @ slopes + 1e-6 * np.eye(6)) * max(1.0, misfit_each)
    values, errors = found.x[:3], (np.sqrt(np.diag(covariance)) * scales)[:3]
    if not values[2] > 3 * errors[2] or errors[0] > values[1] / 4:
        return "there is no clear peak in the window"
    if min(values[0] - x[0], x[-1] - values[0]) < 0.7 * values[1]:
        return "the peak runs over the window's edge"
    return Measured(values, errors)
