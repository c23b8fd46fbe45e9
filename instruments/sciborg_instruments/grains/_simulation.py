"""Frames of made-up grains, for trying and testing.

It shares no geometry with the indexer: it works from the real-space cell, with the beam along +x
and the axis along +z, finds each Bragg angle by bisection, and turns to hexrd's frame only to write.
"""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from sciborg_graph import InputError
from sciborg_instruments.materials._crystal import Crystal

Array = NDArray[Any]
_WIDTH, _DISTANCE, _FRAMES = 409.6, 1000.0, 1440
_CENTRE, _TILT = np.array([_DISTANCE, 1.3, -0.7]), np.array([0.002, -0.004, 0.003])
_TO_HEXRD = np.array([[0.0, -1, 0], [0, 0, 1], [-1, 0, 0]])
_RINGS_REACH = 190.0
_BACKGROUND, _THRESHOLD, _SATURATION = 20.0, 25, 16_000
_MOST_SPOTS = 1_000_000


@dataclass(frozen=True)
class Simulated:
    """A hexrd frame cache and instrument file, and the truth in hexrd's frames."""

    cache: bytes
    instrument: str
    rotations: Array
    positions: Array
    strains: Array
    volumes: Array
    spots: int


def simulate(
    crystal: Crystal,
    count: int,
    wavelength: float,
    missing: float,
    false: float,
    seed: int,
    side: int | None = None,
    frames: int | None = None,
) -> Simulated:
    side, frames = side or 2048, frames or _FRAMES
    random = np.random.default_rng(seed)
    rotations = Rotation.random(count, random_state=random).as_matrix()
    positions = random.uniform(-1, 1, (count, 3)) * [0.4, 0.4, 0.1]
    strains = random.normal(0, 4e-4, (count, 3, 3))
    strains = (strains + strains.swapaxes(1, 2)) / 2
    volumes = random.lognormal(0, 0.5, count)
    lines = crystal.reflections(wavelength / (2 * np.sin(np.arctan(_RINGS_REACH / _DISTANCE) / 2)))
    if not 0 < 2 * count * len(lines.hkl) <= _MOST_SPOTS:
        raise InputError(
            f"That makes {2 * count * len(lines.hkl):,} spots, and a simulation has 1 to "
            f"{_MOST_SPOTS:,}. Change the number of grains or the energy."
        )
    cells = expm(strains) @ rotations @ _cell_vectors(*crystal.cell)
    normals = (lines.hkl @ np.linalg.inv(cells)).reshape(-1, 3)
    which, omega = _bragg_angles(normals, wavelength)
    grain, line = np.divmod(which, len(lines.hkl))
    spin = Rotation.from_rotvec(omega[:, None] * [0, 0, 1])
    scattered = wavelength * spin.apply(normals[which])
    rows, columns = _on_detector(
        spin.apply(positions[grain]), scattered + np.array([1, 0, 0]), side
    )
    lorentz = 1 / np.maximum(np.abs(scattered[:, 1]), 0.1 * np.linalg.norm(scattered, axis=1))
    counts = lines.power[line] * lorentz
    counts *= 4e4 * volumes[grain] / np.percentile(counts, 90)
    spots = np.column_stack(
        [omega % (2 * np.pi) * frames / (2 * np.pi) - 0.5, rows, columns, counts]
    )
    # A false spot is as bright as a real one and on a ring, where it can do most harm.
    decoys = spots[random.integers(len(spots), size=round(false * len(spots)))]
    decoys[:, 0] = random.uniform(0, frames, len(decoys))
    spots = np.concatenate([spots[random.random(len(spots)) >= missing], decoys])
    spots[:, :3] += random.normal(0, 0.1, (len(spots), 3))
    return Simulated(
        _cache(spots, random, side, frames),
        _instrument(wavelength, side),
        _TO_HEXRD @ rotations,
        positions @ _TO_HEXRD.T,
        _TO_HEXRD @ strains @ _TO_HEXRD.T,
        volumes / volumes.mean(),
        len(spots),
    )


def _cell_vectors(*cell: float) -> Array:
    alpha, beta, gamma = np.cos(np.radians(cell[3:]))
    cosines = np.array([[1, gamma, beta], [gamma, 1, alpha], [beta, alpha, 1]])
    return np.asarray(np.linalg.cholesky(cosines * np.outer(cell[:3], cell[:3])).T)


def _bragg_angles(normals: Array, wavelength: float) -> tuple[Array, Array]:
    """Between facing the beam and facing away, a plane passes its Bragg angle once each way."""
    needed = -wavelength * (normals**2).sum(1) / 2
    which = np.tile(np.flatnonzero(np.hypot(*normals[:, :2].T) > -needed), 2)
    x, y, _ = normals[which].T
    near = -np.arctan2(y, x)
    far = near + np.repeat([np.pi, -np.pi], len(which) // 2)
    for _ in range(30):
        middle = (near + far) / 2
        short = x * np.cos(middle) - y * np.sin(middle) > needed[which]
        near, far = np.where(short, middle, near), np.where(short, far, middle)
    return which, near


def _on_detector(starts: Array, rays: Array, side: int) -> tuple[Array, Array]:
    pixel = _WIDTH / side
    normal, left, up = Rotation.from_rotvec(_TILT).as_matrix().T
    hits = starts + rays * ((_CENTRE - starts) @ normal / (rays @ normal))[:, None] - _CENTRE
    return (side - 1) / 2 - hits @ up / pixel, (side - 1) / 2 - hits @ left / pixel


def _cache(spots: Array, random: np.random.Generator, side: int, frames: int) -> bytes:
    """Each spot is a Gaussian. Spots that overlap add up, and counting noise goes on their sum."""
    offsets = np.indices((3, 5, 5)).reshape(3, -1).T - [1, 2, 2]
    places, light = [], []
    for some in np.array_split(spots, len(spots) // 20_000 + 1):
        pixels = np.rint(some[:, None, :3]).astype(int) + offsets
        shape = np.exp(-(((pixels - some[:, None, :3]) / [0.45, 0.75, 0.75]) ** 2).sum(2) / 2)
        values = some[:, 3:] * shape / shape.sum(1, keepdims=True)
        keep = (values > 3) & ((pixels[..., 1:] >= 0) & (pixels[..., 1:] < side)).all(2)
        places.append(np.ravel_multi_index(pixels[keep].T, (frames, side, side), mode="wrap"))
        light.append(values[keep])
    hot = random.integers(frames * side**2, size=20 * frames)
    lit, where = np.unique(np.concatenate([*places, hot]), return_inverse=True)
    expected = np.bincount(where, np.concatenate([*light, np.full(len(hot), 60.0)]))
    values = np.minimum(random.poisson(expected + _BACKGROUND) - _BACKGROUND, _SATURATION)
    above = values > _THRESHOLD
    numbers, rows, columns = np.unravel_index(lit[above], (frames, side, side))
    cuts, edges = np.searchsorted(numbers, np.arange(1, frames)), np.linspace(0, 360, frames + 1)
    arrays: dict[str, Any] = {"shape": [side, side], "nframes": frames, "dtype": b"uint16"}
    arrays["omega"] = np.column_stack([edges[:-1], edges[1:]])
    for name, whole in (("row", rows), ("col", columns), ("data", values[above])):
        parts = np.split(whole.astype(np.uint16), cuts)
        arrays |= {f"{number}_{name}": part for number, part in enumerate(parts)}
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def _instrument(wavelength: float, side: int) -> str:
    pixel = _WIDTH / side
    placed = {"tilt": (_TO_HEXRD @ _TILT).tolist(), "translation": (_TO_HEXRD @ _CENTRE).tolist()}
    panel = {
        "pixels": {"rows": side, "columns": side, "size": [pixel, pixel]},
        "saturation_level": _SATURATION,
        "transform": placed,
    }
    beam = {"energy": 12.398419843 / wavelength, "vector": {"azimuth": 90.0, "polar_angle": 90.0}}
    stage = {"chi": 0.0, "translation": [0.0, 0.0, 0.0]}
    return yaml.safe_dump({"beam": beam, "detectors": {"panel": panel}, "oscillation_stage": stage})
