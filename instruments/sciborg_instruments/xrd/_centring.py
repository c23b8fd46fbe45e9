"""Tells from a frame's own rings whether they are centred where the geometry says.

The frame is cut into sectors. With the right centre, their radial profiles agree. With a wrong one
they agree only once each is moved by its share of the error.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._corrections import Corrections
from sciborg_instruments.xrd._frame import Frame
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._layout import Layout

SMEARED = "The rings are smeared"
_SAMPLED = 50_000
_SECTORS = 16
_MOST_BINS = 900
_REACH, _NEAR = 48, 6
_SMOOTH = 25
# Mean correlations between sectors: one that needs no search, and the least that shows rings.
_AGREED, _RINGS = 0.8, 0.2
# The agreement as it is, over that with the best centre.
_WARNED, _REFUSED = 0.8, 0.4
_PAIRS = np.triu_indices(_SECTORS, 1)


@dataclass(frozen=True)
class _Pixels:
    """`radius` is in bins from the beam, and `slope` is its change for a step down and along."""

    radius: Array
    slope: Array
    sector: Array
    value: Array
    used: Array

    def bins(self, shift: Array) -> Array:
        """Each pixel's, about a centre that is moved by `shift`."""
        radius = self.radius
        if shift.any():
            square = radius**2 - 2 * radius * (shift @ self.slope)
            radius = np.sqrt(np.abs(square + (self.slope**2).sum(0) * (shift @ shift)))
        return np.asarray(radius - radius.min(), np.intp)

    def profiles(self, shift: Array) -> Array:
        """Each sector's, less its smooth part, and of unit length."""
        bins = self.bins(shift)
        length = int(bins.max()) + 1
        cells = self.sector * length + bins
        count, total = (
            np.bincount(cells, weights, _SECTORS * length).reshape(_SECTORS, length)
            for weights in (self.used, self.value * self.used)
        )
        sharp = (total - count * _boxed(total) / np.maximum(_boxed(count), 1)) / np.sqrt(count + 1)
        return np.asarray(sharp / (np.linalg.norm(sharp, axis=1, keepdims=True) + 1e-9))


class Centring:
    """The pixels to look at, for one geometry. Any number of threads may share it."""

    def __init__(self, layout: Layout, corrections: Corrections) -> None:
        (rows, columns), self._poni = layout.shape, layout.poni.path
        drawn = np.random.default_rng(0).integers(rows * columns, size=_SAMPLED)
        row, column = np.divmod(np.unique(drawn), columns)
        kept = (row < rows - 1) & (column < columns - 1)
        for mask in (layout.mask, corrections.masked):
            kept &= True if mask is None else mask[row, column] == 0
        row, column = row[kept], column[kept]
        self._at = row * columns + column
        if len(row) < 5000:
            return
        self._dark = corrections.dark.image[row, column] if corrections.dark else 0
        angle = layout.two_theta(row, column)
        slope = np.array([layout.two_theta(row + 1, column), layout.two_theta(row, column + 1)])
        slope -= angle
        pixel = float(np.median(np.hypot(*slope)))
        step = max(pixel, float(np.ptp(angle)) / _MOST_BINS)
        self._pixels_a_bin, self._radius, self._slope = step / pixel, angle / step, slope / step
        # The sectors hold equal numbers of pixels, and start opposite the middle of the frame.
        turn = slope[0] + 1j * slope[1]
        order = np.argsort(np.argsort(np.angle(turn * turn.mean().conjugate())))
        self._sector = order * _SECTORS // len(order)
        self._leans = np.array([self._slope[:, self._sector == n].mean(1) for n in range(_SECTORS)])

    def check(self, frame: Frame, file: Path) -> tuple[str, ...]:
        """A warning if the rings are somewhat smeared. Raises InputError if they are badly so."""
        pixels, shift = self._sample(frame), np.zeros(2)
        if pixels is None or (now := _agreement(profiles := pixels.profiles(shift))) > _AGREED:
            return ()
        shift, hoped = self._best_shift(profiles, _NEAR if now > _REFUSED else _REACH)
        if hoped < _RINGS / 4 or now > 0.9 * hoped:
            return ()
        for reach in (12, 2):
            shift = shift + self._best_shift(pixels.profiles(shift), reach)[0]
        # One round edge may be a beam stop's, which need not be centred, so the rest must show it.
        strongest = np.abs(pixels.profiles(shift).sum(0)).argmax()
        far = np.abs(pixels.bins(shift) - strongest) > _SMOOTH / 2
        rest = replace(pixels, used=pixels.used & far)
        if rest.used.sum() < 2000:
            return ()
        now, best = (_agreement(rest.profiles(each)) for each in (np.zeros(2), shift))
        if best < _RINGS or now > _WARNED * best:
            return ()
        off = f"their centre is about {np.hypot(*shift):.1f} px from that of {self._poni.name}"
        if now < _REFUSED * best:
            raise InputError(
                f"The rings of {file} would be smeared: {off}. The detector or the beam has "
                "moved, or the geometry is another's. Calibrate again."
            )
        return (f"{SMEARED}, so the peaks are too low and wide: {off}.",)

    def _sample(self, frame: Frame) -> _Pixels | None:
        value = frame.data.ravel()[self._at]
        good = (value >= frame.lowest) & (value <= frame.highest)
        if frame.dead is not None:
            good &= ~frame.dead.ravel()[self._at]
        if good.sum() < 5000:
            return None
        value = np.where(good, value, 0).astype(np.float32) - self._dark
        some = np.sort(value[::13][good[::13]])
        low, high = some[len(some) // 100], some[-1 - len(some) // 1000]
        value = np.sqrt(value.clip(low, high) - low)
        return _Pixels(self._radius, self._slope, self._sector, value, good)

    def _best_shift(self, profiles: Array, reach: int) -> tuple[Array, float]:
        """The shift, of up to `reach` bins, that lines the sectors up best; and their agreement."""
        size = 1 << (profiles.shape[1] + 3 * reach).bit_length()
        waves = np.fft.rfft(profiles.astype(np.float32), size)
        lagged = np.fft.irfft(waves[_PAIRS[0]] * waves[_PAIRS[1]].conj(), size)
        apart = self._leans[_PAIRS[0]] - self._leans[_PAIRS[1]]
        steps = np.linspace(-reach, reach, 49 if reach > _NEAR else 17) * self._pixels_a_bin
        shifts = np.stack(np.meshgrid(steps, steps)).reshape(2, -1)
        lags = np.rint(apart @ shifts).astype(np.intp) & (size - 1)
        agreement = np.take_along_axis(lagged, lags, 1).mean(0)
        # An arc leaves one direction open, so of shifts that do as well the smallest is taken.
        best = (agreement * (1 - 0.03 * np.hypot(*shifts) / steps[-1])).argmax()
        return shifts[:, best], float(agreement[best])


def _agreement(profiles: Array) -> float:
    return float((profiles @ profiles.T)[_PAIRS].mean())


def _boxed(rows: Array) -> Array:
    """The sums over `_SMOOTH` bins about each."""
    sums = np.pad(rows, ((0, 0), (_SMOOTH // 2 + 1, _SMOOTH // 2))).cumsum(1)
    return np.asarray(sums[:, _SMOOTH:] - sums[:, :-_SMOOTH])
