"""Other axial ratios that a phase's peaks allow.

Where lines overlap, as those of a nearly cubic cell do, the peaks' tops cannot show which is which,
and least squares stays with the order that it was given. Their profiles can.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np
from scipy import ndimage

from sciborg_instruments.xrd._analysis.matching import Evidence, Match, match
from sciborg_instruments.xrd._analysis.structures import Structure
from sciborg_instruments.xrd._geometry import Array

_STRONGEST = 30
_NEARLY_AS_LIKE = 0.97


def other_shapes(own: Match, evidence: Evidence, width: float) -> list[Match]:
    """The cells near its own at which its calculated profile is most like the pattern."""
    structure, free = own.structure, own.structure.free_lengths
    hkl, intensity = _strongest(structure, evidence)
    spread = width / float(np.median(evidence.angles(structure.spacings(hkl), 0)))
    ratios = 1 + min(3 * spread, 0.05) * np.linspace(-1, 1, 41 if free == 2 else 13)
    shapes = np.array([[1, b, c] for b in (ratios if free == 3 else [1]) for c in ratios])
    shapes /= np.cbrt(shapes.prod(1, keepdims=True))
    stretches = shapes[:, None] * (1 + spread * np.linspace(-0.6, 0.6, 9))[:, None]
    spacing = structure.spacings(hkl / stretches[:, :, None])
    zeros = list({own.zero, evidence.zeros[0]})
    likeness = np.array([_likeness(evidence, spacing, intensity, z, width) for z in zeros])
    best = likeness.max((0, 2)).reshape(-1, len(ratios))
    tops = (best == ndimage.maximum_filter(best, 3)) & (best > _NEARLY_AS_LIKE * best.max())
    found = []
    for shape in sorted(np.flatnonzero(tops), key=lambda at: -best.flat[at])[:2]:
        zero, scale = np.unravel_index(likeness[:, shape].argmax(), likeness[:, shape].shape)
        moved = structure.with_cell(structure.cell[:3] * stretches[shape, scale])
        (there,) = match([moved], replace(evidence, zeros=(zeros[zero],)), 0)
        if not there.reason:
            found.append(replace(there, moved=own.moved, other_a=own.other_a))
    return found


def apart(one: Structure, other: Structure, evidence: Evidence) -> float:
    """How far the difference of two cells' shapes moves their strong lines, in degrees."""
    hkl, _ = _strongest(one, evidence)
    angles = evidence.angles(one.spacings(hkl), 0)
    change = np.log(one.spacings(hkl) / other.spacings(hkl))
    return float(np.abs((change - change.mean()) * angles).max())


def _strongest(structure: Structure, evidence: Evidence) -> tuple[Array, Array]:
    lines = structure.reflections(evidence.wavelengths[0], evidence.x[-1])
    seen = np.flatnonzero(evidence.angles(lines.spacing, 0) > evidence.x[0])
    strong = seen[np.argsort(-lines.intensity[seen])[:_STRONGEST]]
    return lines.hkl[strong], lines.intensity[strong]


def _likeness(
    evidence: Evidence, spacing: Array, intensity: Array, zero: float, width: float
) -> Array:
    """The pattern's projection on Gaussian lines at each set of spacings, at their best width."""
    x, waves = evidence.x, range(len(evidence.wavelengths))
    angles = np.concatenate([evidence.angles(spacing, zero, n) for n in waves], -1)
    weights = np.concatenate([intensity / (1 + n) for n in waves]) * evidence.covers(angles)
    pairs = np.array(list(itertools.combinations_with_replacement(range(angles.shape[-1]), 2))).T
    usual = angles.mean((0, 1))
    one, other = pairs[:, np.abs(usual[pairs[0]] - usual[pairs[1]]) < 8 * width]
    products = weights[..., one] * weights[..., other] * np.where(one == other, 1, 2)
    gaps, found = angles[..., one] - angles[..., other], []
    for sigma in width / 2.355 * np.array([0.5, 0.7, 1.0]):
        blurred = ndimage.gaussian_filter1d(evidence.peaks.net, sigma / np.median(np.diff(x)))
        norm = (products * np.exp(-((gaps / sigma / 2) ** 2))).sum(-1) / sigma
        found.append((weights * np.interp(angles, x, blurred)).sum(-1) / np.sqrt(norm + 1e-30))
    return np.asarray(np.max(found, 0))
