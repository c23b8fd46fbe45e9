"""A scan's spots, and the geometry of diffraction that indexing and fitting share.

All is in the stage's frame: its origin is the stage's, and the sample turns about +Y.
"""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sciborg_instruments.xrd._geometry import Array

ANGLE_BINS = 36_000


def turned(vectors: Array, omega: Array) -> Array:
    """About +Y, by angles in radians."""
    c, s = np.cos(omega), np.sin(omega)
    x, y, z = vectors[..., 0], vectors[..., 1], vectors[..., 2]
    return np.stack(np.broadcast_arrays(c * x + s * z, y, c * z - s * x), -1)


def rows_by_grain(owner: Array) -> list[Array]:
    """`owner` is each row's grain, and is sorted."""
    return np.split(np.arange(len(owner)), np.flatnonzero(np.diff(owner)) + 1)


def norm(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))


def packed(**arrays: Any) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


@dataclass(frozen=True)
class Scan:
    """The spots of a rotation series, and what the panels could have seen.

    `covered` says for each panel which hundredths of a degree were recorded. A spot is `clean`
    unless it is saturated or cut by the edge of its panel or of the series. `widths` are its
    standard deviations on the panel, in pixels, and in ω, in frames. `tails` are its third
    moments in frames, in the order of their recording. `hidden` is each panel's mask.
    """

    wavelength: float
    step: float
    beam: Array
    planes: Array
    shapes: Array
    covered: Array
    points: Array
    omega: Array
    intensity: Array
    clean: Array
    widths: Array | None = None
    tails: Array | None = None
    least_omega: float = 0.0
    hidden: Array | None = None

    @classmethod
    def load(cls, path: Path) -> Scan:
        with np.load(path) as stored:
            return cls(**{name: stored[name][()] for name in stored})

    def reversed(self) -> Scan:
        """The same spots, had the sample turned the other way."""
        return replace(self, omega=-self.omega, covered=self.covered[:, ::-1])

    @cached_property
    def pixel(self) -> float:
        return float(norm(self.planes[:, 1:]).max())

    @cached_property
    def distance(self) -> float:
        return float(np.median(norm(self.points)))

    @cached_property
    def g(self) -> Array:
        """Each spot's scattering vector in the sample's frame, if its grain were at the origin."""
        rays = self.points / norm(self.points)[:, None]
        return turned(rays - self.beam, -self.omega) / self.wavelength

    @cached_property
    def side(self) -> Array:
        """A plane diffracts twice in a turn, once to each side of the axis."""
        return np.asarray(self.points @ np.cross([0, 1, 0], self.beam) > 0)

    @cached_property
    def brightness(self) -> Array:
        """A spot's counts go as the volume, |F|², and the time that it takes to cross the sphere."""
        speed = np.abs(turned(self.g, self.omega) @ np.cross([0, 1, 0], self.beam))
        return np.asarray(self.intensity * np.maximum(speed, 1e-9))

    @cached_property
    def _to_pixels(self) -> Array:
        return np.linalg.inv(self.planes)

    def predict(self, g: Array, position: Array) -> tuple[Array, Array, Array]:
        """Of these vectors, those that reach a panel: which, on what side, and as seen from 0."""
        return self.crossings(g, position)[:3]

    def crossings(self, g: Array, position: Array) -> tuple[Array, Array, Array, Array]:
        """As `predict`, and at what ω."""
        bx, by, bz = self.beam
        cosine, sine = bx * g[:, 0] + bz * g[:, 2], bx * g[:, 2] - bz * g[:, 0]
        wanted = -self.wavelength * norm(g) ** 2 / 2 - by * g[:, 1]
        ratio = wanted / np.maximum(np.hypot(cosine, sine), 1e-12)
        which = np.tile(np.flatnonzero(np.abs(ratio) < 1), 2)
        sign = np.repeat([1, -1], len(which) // 2)
        omega = np.arctan2(sine, cosine)[which] + sign * np.arccos(ratio[which])
        rays = self.beam + self.wavelength * turned(g[which], omega)
        start = turned(position, omega)
        # In a panel's own terms, a point on it is (1, row, column).
        origin, heading = start @ self._to_pixels, rays @ self._to_pixels
        path = (1 - origin[..., 0]) / heading[..., 0]
        pixels = origin[..., 1:] + path[..., None] * heading[..., 1:]
        hit = (path > 0) & ((pixels > 1) & (pixels < self.shapes[:, None] - 2)).all(-1)
        if self.hidden is not None:
            rows, columns = np.moveaxis(
                np.where(hit[..., None], pixels + 0.5, 0).astype(int), -1, 0
            )
            hit &= ~self.hidden[np.arange(len(hit))[:, None], rows, columns]
        hit &= self.covered[:, (omega * ANGLE_BINS / (2 * np.pi)).astype(int) % ANGLE_BINS]
        points = start + path[hit.argmax(0), np.arange(len(which))][:, None] * rays
        seen = hit.any(0)
        apparent = turned(points / norm(points)[:, None] - self.beam, -omega) / self.wavelength
        side = rays @ np.array([bz, 0, -bx]) > 0
        return which[seen], side[seen], apparent[seen], omega[seen]

    @cached_property
    def sensitivity(self) -> Array:
        """For each spot, the matrix from an error in g to those in 2θ, along the ring, and in ω."""
        rays = self.points / norm(self.points)[:, None]
        along = np.cross(self.beam, rays)
        along /= norm(along)[:, None]
        changes = np.cross(along, rays), along, np.cross(rays - self.beam, [0, 1, 0])
        basis = np.stack([turned(each, -self.omega) for each in changes], -1) / self.wavelength
        return np.linalg.inv(basis + 1e-12 * np.eye(3))

    def misfit(self, spots: Array, g: Array, position: Array) -> Array:
        """Measured less predicted, in radians: in 2θ, along the ring, and in ω."""
        rays = self.sample_points[spots] - position
        measured = (rays / norm(rays)[..., None] - self._beams[spots]) / self.wavelength
        straight = np.einsum("...ij,...j->...i", self.sensitivity[spots], measured - g)
        # An error in ω moves g round a circle. Its tangent alone would read coarse steps as strain.
        return np.asarray(straight - straight[..., 2:] ** 2 / 2 * self._outward[spots])

    @cached_property
    def _outward(self) -> Array:
        return np.asarray(np.einsum("nij,nj->ni", self.sensitivity, self.g * [1, 0, 1]))

    @cached_property
    def sample_points(self) -> Array:
        return turned(self.points, -self.omega)

    @cached_property
    def _beams(self) -> Array:
        return turned(self.beam, -self.omega)
