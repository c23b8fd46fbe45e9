"""Where each pixel of a frame lies, by pyFAI's conventions.

pyFAI takes two seconds to import, and more to place the pixels, so it is asked only about a
detector that has a name, or is not a plain grid.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._frame import Frame, show_shape
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._options import Treatment
from sciborg_instruments.xrd._poni import Poni

_BLOCK_PIXELS = 2**15


def settle(poni: Poni, frame: Frame, name: object, stated: Treatment) -> Treatment:
    """`stated`, with the binning and pixel size that make the geometry fit this frame."""
    shape, own = frame.data.shape, poni.shape
    if poni.is_imctrl:
        size = stated.pixel_size or (frame.header.pixel and frame.header.pixel[1] * 1e6)
        if not size:
            raise InputError(
                f'Neither {poni.path} nor {name} states the pixel size. Give --pixel-size "150 um".'
            )
        return stated.model_copy(update={"pixel_size": size, "binning": None})
    if stated.pixel_size:
        raise InputError(f"{poni.path} has its own pixel size. For binned frames give --binning.")
    factor = stated.binning or 1
    if own is None or own == (shape[0] * factor, shape[1] * factor):
        return stated
    factor = own[0] // shape[0]
    fits = not stated.binning and own == (shape[0] * factor, shape[1] * factor)
    # A cropped frame can have the same shape as a binned one, so something else must say which.
    if fits and frame.header.pixel:
        binned = bool(np.allclose(frame.header.pixel, np.multiply(poni.pixel, factor), 1e-3, 0))
    else:
        binned = False
    if fits and (binned or (poni.grid is None and poni.detector.mask is None)):
        return stated.model_copy(update={"binning": factor})
    hint = f" If it is binned, and not cropped, give --binning {factor}." * fits
    raise InputError(
        f"{name} is {show_shape(shape)}, but {poni.path} is for {show_shape(own)}.{hint}"
    )


def mask_of(detector: Any, shape: tuple[int, ...]) -> Array | None:
    """One of pyFAI's detectors' own mask, for frames that may be binned."""
    if (mask := detector.mask) is None:
        return None
    return np.asarray(mask.reshape(shape[0], len(mask) // shape[0], shape[1], -1).any((1, 3)))


@dataclass(frozen=True)
class Layout:
    """A geometry, fitted to frames of one shape. `flipped` frames are upside down to it."""

    poni: Poni
    shape: tuple[int, ...]
    binning: int = 1
    pixel_size: float | None = None
    flipped: bool = False

    @classmethod
    def of(cls, poni: Poni, shape: tuple[int, ...], how: Treatment) -> Layout:
        return cls(poni, shape, how.binning or 1, how.pixel_size, bool(how.flip_poni))

    def pyfai(self, integrator: bool = False) -> Any:
        """A pyFAI geometry or integrator of its own. It takes frames through `turn`."""
        from pyFAI.detectors import Detector

        detector = self.poni.new_detector() if self.poni.grid is None else None
        if detector is None:
            detector = Detector(*self._pixel, max_shape=self.shape)
        elif detector.shape is None:
            detector.pixel1, detector.pixel2 = self._pixel
            detector.shape = detector.max_shape = self.shape
        elif self.binning > 1:
            detector.binning = tuple(self.binning * each for each in detector.binning)
        detector.mask = None
        return self.poni.build(detector, integrator)

    def turn(self, image: Array) -> Array:
        """Between the frame as it is read and as the geometry sees it, either way."""
        return np.ascontiguousarray(image[::-1]) if self.flipped else image

    @property
    def mask(self) -> Array | None:
        """The named detector's own: the gaps between its modules."""
        return None if self.poni.grid else mask_of(self.poni.detector, self.shape)

    def two_theta(self, row: Array, column: Array) -> Array:
        """In radians, at the centres of some pixels."""
        if self._plane is None:
            return np.asarray(self._by_pyfai("center", "2th_rad")[row, column])
        origin, down, along = self._plane
        z, y, x = (origin[n] + down[n] * row + along[n] * column for n in range(3))
        return np.asarray(np.arctan2(np.hypot(y, x), z))

    def radial(self, in_q: bool) -> tuple[Array, Array]:
        """Each pixel's centre and its distance to its farthest corner, in radians or 1/nm."""
        if self._plane is None:
            unit = "q_nm^-1" if in_q else "2th_rad"
            return self._by_pyfai("center", unit).ravel(), self._by_pyfai("delta", unit).ravel()

        def place(z: Array, y: Array, x: Array) -> Array:
            across = np.sqrt(y * y + x * x)
            # With one argument it takes half the time.
            angle: Array = np.arctan(across / z) if z.min() > 0 else np.arctan2(across, z)
            return 40 * np.pi / (self.poni.wavelength or 1) * np.sin(angle / 2) if in_q else angle

        centre, half = np.empty(self.shape), np.empty(self.shape)

        def fill(rows: slice) -> None:
            middle = place(*self._points(rows))
            corner = place(*self._points(rows, corners=True)).astype(
                np.float32
            )  # as pyFAI has them
            low, high = (pick(corner[1:], corner[:-1]) for pick in (np.minimum, np.maximum))
            low, high = np.minimum(low[:, 1:], low[:, :-1]), np.maximum(high[:, 1:], high[:, :-1])
            centre[rows], half[rows] = middle, np.maximum(high - middle, middle - low)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            list(pool.map(fill, self._blocks()))
        return centre.ravel(), half.ravel()

    def azimuth(self) -> tuple[Array, Array]:
        """Each pixel's centre and its distance to its farthest corner, in radians."""
        if self._plane is None:
            centre, half = (self._by_pyfai(part, "chi_rad") for part in ("center", "delta"))
            return centre.ravel(), half.ravel()
        centre, half = np.empty(self.shape, np.float32), np.zeros(self.shape, np.float32)
        for rows in self._blocks():
            centre[rows] = np.arctan2(*self._points(rows)[1:])
            corner = np.arctan2(*self._points(rows, corners=True)[1:]).astype(np.float32)
            for part in (corner[1:, 1:], corner[1:, :-1], corner[:-1, 1:], corner[:-1, :-1]):
                off = np.abs(part - centre[rows])
                half[rows] = np.maximum(half[rows], np.minimum(off, np.float32(2 * np.pi) - off))
        return centre.ravel(), half.ravel()

    def response(self, polarization: float | None) -> Array:
        """Each pixel's relative solid angle, times its polarization factor if there is one."""
        if self._plane is None:
            scale = self._geometry.solidAngleArray(self.shape).astype(np.float32)
            if polarization is not None:
                scale = scale * self._geometry.polarization(self.shape, polarization)
            return self.turn(scale).ravel()
        scale, cube = np.empty(self.shape, np.float32), self.poni.number("distance") ** 3
        for rows in self._blocks():
            zz, yy, xx = (part.astype(np.float32) ** 2 for part in self._points(rows))
            square = zz + yy + xx
            scale[rows] = cube / (square * np.sqrt(square))
            if polarization is not None:
                scale[rows] *= 0.5 * (1 + (zz - polarization * (xx - yy)) / square)
        return scale.ravel()

    @property
    def _pixel(self) -> tuple[float, float]:
        height, width = (self.pixel_size * 1e-6,) * 2 if self.pixel_size else self.poni.pixel
        return height * self.binning, width * self.binning

    @cached_property
    def _geometry(self) -> Any:
        return self.pyfai()

    @cached_property
    def _plane(self) -> tuple[Array, Array, Array] | None:
        """The first pixel's centre as (z, y, x), and the steps down and along. None if no grid."""
        rows, columns = self.shape
        if self.poni.grid is not None:
            origin, down, along = self.poni.plane(self._pixel)
        else:
            geometry, detector = self._geometry, self._geometry.detector
            plain = detector.IS_FLAT and detector.IS_CONTIGUOUS and detector.uniform_pixel
            if not plain or detector.splinefile or geometry.parallax is not None:
                return None
            probes = {"d1": np.array([0.0, rows, 0.0]), "d2": np.array([0.0, 0.0, columns])}
            origin, down, along = np.array(geometry.calc_pos_zyx(**probes, use_cython=False)).T
            down, along = (down - origin) / rows, (along - origin) / columns
        return (origin + down * (rows - 1), -down, along) if self.flipped else (origin, down, along)

    def _by_pyfai(self, part: str, unit: str) -> Array:
        found = self._geometry.array_from_unit(self.shape, part, unit, scale=False)
        return self.turn(np.array(found, float))

    def _blocks(self) -> Iterator[slice]:
        rows, height = self.shape[0], max(1, _BLOCK_PIXELS // self.shape[1])
        return (slice(start, min(start + height, rows)) for start in range(0, rows, height))

    def _points(self, rows: slice, corners: bool = False) -> list[Array]:
        row = np.arange(rows.start, rows.stop + corners) - 0.5 * corners
        column = np.arange(self.shape[1] + corners) - 0.5 * corners
        parts = zip(*self._plane or (), strict=True)
        return [(origin + down * row)[:, None] + along * column for origin, down, along in parts]
