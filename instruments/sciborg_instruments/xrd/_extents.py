"""Where each pixel lies along the radial axis, by pyFAI's conventions."""

from __future__ import annotations

from typing import Any

import numpy as np

from sciborg_instruments.xrd._geometry import Array

_BLOCK_PIXELS = 2**16


def pixel_extents(geometry: Any, shape: tuple[int, ...], unit: str) -> tuple[Array, Array, Array]:
    """Each pixel's centre, its distance to its farthest corner, and its relative solid angle.

    Positions are in radians, or in 1/nm for q. pyFAI takes seconds and a gigabyte over this, so
    it is asked only about a detector that is not a plain grid.
    """
    detector = geometry.detector
    plain = detector.IS_FLAT and detector.IS_CONTIGUOUS and detector.uniform_pixel
    if not plain or detector.splinefile or geometry.parallax is not None:
        centre, half = (
            np.array(geometry.array_from_unit(shape, part, unit, scale=False), float).ravel()
            for part in ("center", "delta")
        )
        return centre, half, geometry.solidAngleArray(shape).astype(np.float32).ravel()
    rows, columns = shape
    probes = {"d1": np.array([0.0, rows, 0.0]), "d2": np.array([0.0, 0.0, columns])}
    origin, down, along = np.array(geometry.calc_pos_zyx(**probes, use_cython=False)).T
    down, along = (down - origin) / rows, (along - origin) / columns

    def place(row: Array, column: Array) -> tuple[Array, Array]:
        z, y, x = ((origin[n] + down[n] * row)[:, None] + along[n] * column for n in range(3))
        across = y * y + x * x
        angle = np.arctan2(np.sqrt(across), z)
        if unit.startswith("q"):
            angle = 4e-9 * np.pi / geometry.wavelength * np.sin(angle / 2)
        return angle, across + z * z

    centre, half, solid = np.empty(shape), np.empty(shape), np.empty(shape, np.float32)
    height = max(1, _BLOCK_PIXELS // columns)
    for start in range(0, rows, height):
        end = min(start + height, rows)
        middle, square = place(np.arange(start, end), np.arange(columns))
        corner = place(np.arange(start, end + 1) - 0.5, np.arange(columns + 1) - 0.5)[0]
        corner = corner.astype(np.float32)  # as pyFAI keeps them
        low, high = (pick(corner[1:], corner[:-1]) for pick in (np.minimum, np.maximum))
        low, high = np.minimum(low[:, 1:], low[:, :-1]), np.maximum(high[:, 1:], high[:, :-1])
        centre[start:end], half[start:end] = middle, np.maximum(high - middle, middle - low)
        solid[start:end] = geometry.dist**3 / (square * np.sqrt(square))
    return centre.ravel(), half.ravel(), solid.ravel()
