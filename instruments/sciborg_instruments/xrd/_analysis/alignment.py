"""The command that finds a sample in a scan of a motor."""

from __future__ import annotations

import numpy as np

from sciborg_graph import DeviceError, InputError
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._physics import significant
from sciborg_instruments.xrd._results import Centre


def find_centre(work: Work, positions: list[float], signal: list[float]) -> Centre:
    """The centroid of the dip or bump, which is its middle whatever its shape, if it is even."""
    if len(positions) != len(signal) or len(set(positions)) < len(positions):
        raise InputError("Give one signal for each position, and each position once.")
    x, y = np.array(sorted(zip(positions, signal, strict=True))).T
    depth = y - np.interp(x, [x[:2].mean(), x[-2:].mean()], [y[:2].mean(), y[-2:].mean()])
    depth *= np.sign(depth[np.abs(depth).argmax()])
    noise = float(np.percentile(np.abs(np.diff(y, 2)), 25)) / 0.78
    if not (top := depth.max()) > 8 * noise:
        raise DeviceError("the scan shows nothing above its noise. Check the beam, or scan wider")
    deep = np.flatnonzero(depth > top / 2)
    if max(np.ptp(y[:2]), np.ptp(y[-2:]), abs(y[0] - y[-1])) > 0.15 * top + 4 * noise:
        raise DeviceError("the scan does not clear the sample at both ends. Scan wider")
    if np.diff(deep).max(initial=1) > 1:
        raise DeviceError("the scan has more than one feature. Check that the beam was steady")
    if (depth > 0.1 * top).sum() < 3:
        raise DeviceError("under 3 points are on the sample. Scan in smaller steps")
    steps = np.gradient(x)
    width = float((depth * steps).sum() / top)
    near = steps * (np.abs(x - x[deep].mean()) < 1.5 * width + steps)
    centre = float(np.average(x, weights=depth * near))
    error = noise * np.linalg.norm((x - centre) * near) / (depth * near).sum()
    return Centre(
        centre=significant(centre, 7),
        centre_error=significant(float(error), 2),
        width=significant(width, 3),
    )
