"""Other orientations that put a grain's spots in the same places, and the evidence between them.

A lattice may have a symmetry that its crystal lacks, as quartz's has, or nearly have one, as that of
barium titanate. Then a fit cannot choose, and the weak spots, the intensities and the strain must.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sciborg_instruments.grains._scan import norm
from sciborg_instruments.materials._crystal import Crystal, Reflections
from sciborg_instruments.xrd._geometry import Array

# Evidence is the logarithm of the odds, and this is about 150 to 1.
DECISIVE = 5.0
_MOST_DISTORTION = 0.035
_LEAST_SHARED = 0.4
_UNSEEN = 0.02


@dataclass(frozen=True)
class Rival:
    """A grain's `lattice @ turn` is its rival's.

    For each reflection, `theirs` is the rival's |F|² where the grain has that reflection, and
    `ours` is the grain's where the rival has it.
    """

    turn: Array
    theirs: Array
    ours: Array


def rivals_of(crystal: Crystal, reflections: Reflections, strong: Array) -> list[Rival]:
    """One for each way to lay much of the strong pattern on itself, but for the crystal's own."""
    g, turns = reflections.g[strong], [np.eye(3)]
    every = crystal.reflections(1 / ((1 + _MOST_DISTORTION) * norm(g).max())).g
    for turn in _near_symmetries(_basis(g), every):
        alike = np.array(turns)[:, None] @ crystal.rotations
        new = np.abs(turn - alike).max((2, 3)).min() > 0.05
        if new and (crystal.power_at(g @ turn.T) > 0).mean() >= _LEAST_SHARED:
            turns.append(turn)
    return [
        Rival(turn, *(crystal.power_at(reflections.g @ t.T) for t in (np.linalg.inv(turn), turn)))
        for turn in turns[1:]
    ]


def _basis(g: Array) -> Array:
    """The three strongest that are well out of one plane, as columns."""
    unit = g / norm(g)[:, None]
    sines = norm(np.cross(unit[0], unit))
    second = np.argmax(sines > 0.5 * sines.max())
    volumes = np.abs(unit @ np.cross(unit[0], unit[second]))
    return np.asarray(g[np.array([0, second, np.argmax(volumes > 0.5 * volumes.max())])].T)


def _near_symmetries(basis: Array, g: Array) -> Array:
    """The maps of these three to any three of `g` that are nearly rotations."""
    if abs(np.linalg.det(basis)) < 1e-9:
        return np.zeros((0, 3, 3))
    lengths, images = norm(basis.T), np.zeros((1, 0, 3))
    for n, length in enumerate(lengths):
        like = g[np.abs(norm(g) / length - 1) < _MOST_DISTORTION]
        off = np.abs(images @ like.T - (basis[:, n] @ basis[:, :n])[:, None])
        old, new = np.nonzero((off <= 2 * _MOST_DISTORTION * length * lengths[:n, None]).all(1))
        images = np.concatenate([images[old], like[new, None]], axis=1)
    turns = images.swapaxes(1, 2) @ np.linalg.inv(basis)
    distortion = np.abs(np.linalg.svd(turns, compute_uv=False) - 1).max(1)
    return np.asarray(turns[(distortion < _MOST_DISTORTION) & (np.linalg.det(turns) > 0)])


def only_for(power: Array, other: Array) -> int:
    """How many of these spots the other orientation has no reflection for, or too weak a one."""
    return int((other < _UNSEEN * power).sum())


def by_positions(ours: int, theirs: int) -> float:
    """From the counts of spots that only the one explains, and only the other."""
    return (ours - theirs) * abs(ours - theirs) / (2 * (ours + theirs + 1))


def by_intensities(brightness: Array, lengths: Array, ours: Array, theirs: Array) -> float:
    """Whether the spots are brighter where our |F|² is the greater.

    Only the contrast between the two counts, so absorption, extinction and thermal motion add noise
    and favour neither. A grain that is twinned has little contrast, and gives no evidence.
    """
    ours, theirs = np.maximum(ours, _UNSEEN * theirs), np.maximum(theirs, _UNSEEN * ours)
    telling = np.abs(np.log(ours / theirs)) > np.log(1.3)
    if telling.sum() < 8:
        return 0.0
    both = np.log([ours / theirs, brightness / np.sqrt(ours * theirs)]).T[telling]
    trend = np.vander(lengths[telling] ** 2, 2)
    expected, seen = (both - trend @ np.linalg.lstsq(trend, both)[0]).T
    contrast = 2 * (expected @ seen) / max(expected @ expected, 1e-9)
    noise = max(float(np.std(seen - contrast * expected / 2)), 0.25)
    return float(expected @ seen / noise**2) if abs(contrast) > 0.5 else 0.0


def by_strain(ours: Array, theirs: Array, usual: float) -> float:
    """Strains are taken to follow Student's t, so that a large one is unlikely and no more."""
    costs = [np.log1p(2 * (distortion(strain) / usual) ** 2) for strain in (ours, theirs)]
    return float(4.5 * (costs[1] - costs[0]))


def distortion(strain: Array) -> Array:
    """The size of the deviatoric part, which an error in the cell's scale does not touch."""
    swelling = np.trace(strain, axis1=-2, axis2=-1)[..., None, None] / 3
    return np.asarray(np.sqrt(((strain - swelling * np.eye(3)) ** 2).sum((-2, -1))))
