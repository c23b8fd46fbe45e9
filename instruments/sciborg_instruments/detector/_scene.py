"""Draws powder rings. The geometry is pyFAI's own, so it shares nothing with the calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TABLE = 2**16


@dataclass(frozen=True)
class Scene:
    """A powder before a detector. The geometry is as Fit2D states it.

    Attributes:
        pixel: in µm. `distance` is in mm, `wavelength` in Å, and the tilts in degrees.
        centre: x and y, in pixels.
        width: the sigma of a ring, in pixels.
        background: as a fraction of the strongest ring's height.
        grains: how many spots make up each ring. 0 gives smooth rings.
        foreign: the d-spacing and relative height of each ring that is not the calibrant's.
        gaps: whether it is a tiled detector, with −1 between the modules.
    """

    calibrant: str
    wavelength: float
    shape: tuple[int, int]
    pixel: float
    distance: float
    centre: tuple[float, float]
    tilt: float = 0.0
    tilt_plane: float = 0.0
    width: float = 1.2
    background: float = 0.03
    grains: int = 0
    foreign: Sequence[tuple[float, float]] = ()
    gaps: bool = False

    def geometry(self) -> Any:
        """A pyFAI geometry, which can save itself as a `.poni`."""
        from pyFAI.detectors import Detector
        from pyFAI.geometry import Geometry

        detector = Detector(self.pixel * 1e-6, self.pixel * 1e-6, max_shape=self.shape)
        geometry = Geometry(detector=detector, wavelength=self.wavelength * 1e-10)
        geometry.setFit2D(self.distance, *self.centre, self.tilt, self.tilt_plane)
        return geometry

    def lines(self) -> list[tuple[float, float]]:
        """The 2θ in radians and the relative height of each ring."""
        from pyFAI.calibrant import get_calibrant
        from pyFAI.io.calibrant_config import CalibrantConfig

        calibrant = get_calibrant(self.calibrant)
        listed = CalibrantConfig.from_dspacing(calibrant._get_abs_path(calibrant.filename))  # noqa: SLF001
        own = [
            (line.dspacing, line.intensity / 100 if line.intensity is not None else 0.85**order)
            for order, line in enumerate(listed.reflections[:120])
        ]
        return [
            (2 * float(np.arcsin(self.wavelength / (2 * spacing))), height)
            for spacing, height in [*own, *self.foreign]
            if self.wavelength < 1.4 * spacing
        ]

    def rate(self, seed: int = 0) -> NDArray[np.float32]:
        """The expected counts in each pixel, where the strongest ring's crest has about 1."""
        random, geometry = np.random.default_rng(seed), self.geometry()
        two_theta = geometry.center_array(self.shape, "2th_rad").astype(np.float32)
        grid = np.linspace(0, two_theta.max(), _TABLE)
        one_pixel = self.pixel * 1e-3 / self.distance
        profile, owner, tallest = np.zeros(_TABLE), np.zeros(_TABLE, np.intp), np.zeros(_TABLE)
        lines = [line for line in self.lines() if line[0] < grid[-1] + 0.01]
        for number, (angle, height) in enumerate(lines):
            off = ((grid - angle) / (self.width * one_pixel)) ** 2
            peak = height * (0.9 * np.exp(-np.minimum(off, 99) / 2) + 0.1 / (1 + off / 1.39))
            owner[peak > tallest] = number
            profile, tallest = profile + peak, np.maximum(tallest, peak)
        at = np.rint(two_theta * ((_TABLE - 1) / grid[-1])).astype(np.intp)
        rate = profile.astype(np.float32)[at]
        if self.grains and lines:
            turn = (geometry.center_array(self.shape, "chi_rad") / (2 * np.pi)) % 1
            rate *= self._spots(lines, random)[owner[at], (turn * 8191).astype(np.intp)]
        air = self.background * (0.6 + 1.5 * np.exp(-grid / (150 * one_pixel)))
        rate += air.astype(np.float32)[at]
        rate *= geometry.solidAngleArray(self.shape)
        rate[two_theta < 18 * one_pixel] *= 0.02
        return np.asarray(rate)

    def _spots(self, lines: list[tuple[float, float]], random: np.random.Generator) -> NDArray[Any]:
        from scipy.ndimage import gaussian_filter1d

        rows = []
        for angle, _ in lines:
            radius = np.tan(angle) * self.distance * 1e3 / self.pixel
            places = random.integers(8192, size=self.grains)
            spikes = np.bincount(places, random.lognormal(0, 0.8, self.grains), 8192)
            along = gaussian_filter1d(spikes, 8192 * 1.5 * self.width / (6.3 * radius), mode="wrap")
            rows.append(along / along.mean())
        return np.array(rows, np.float32)

    def expose(self, rate: NDArray[Any], counts: float, seed: int = 0) -> NDArray[np.int32]:
        """A frame with `counts` on the strongest crest, with noise, hot pixels and dead ones."""
        random = np.random.default_rng(seed)
        frame = random.poisson(rate * counts).astype(np.int32)
        frame.flat[random.integers(frame.size, size=frame.size // 200_000)] += 5000
        frame.flat[np.random.default_rng(1).integers(frame.size, size=frame.size // 20_000)] = -2
        if self.gaps:
            frame[np.arange(self.shape[0]) % 212 >= 195] = -1
            frame[:, np.arange(self.shape[1]) % 494 >= 487] = -1
        return np.asarray(frame)
