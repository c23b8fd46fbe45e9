"""Searches for the cell that puts a phase's lines on a pattern's peaks, and judges the evidence.

Least squares cannot jump to a peak, and Le Bail's method fits any phase whose absent lines it can
set to zero. So this comes first, and only a phase that it accepts is refined.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

import numpy as np

from sciborg_instruments.xrd._analysis.peaks import Peaks
from sciborg_instruments.xrd._analysis.structures import Reflections, Structure
from sciborg_instruments.xrd._geometry import Array

USUAL_SEARCH = 15.0
LEAST_PRESENT = 0.6
LEAST_LIKENESS = 0.9
_STRONGEST = 20
_LEAST_EVIDENCE = 3.0


@dataclass(frozen=True)
class Evidence:
    """A pattern's peaks. `zeros` are the zero errors to try, the likeliest first."""

    x: Array
    peaks: Peaks
    wavelengths: tuple[float, ...]
    zeros: tuple[float, ...]

    @property
    def tolerance(self) -> Array:
        """How far a line may lie from each peak."""
        usual = self.peaks.usual_width
        return np.asarray(0.6 * np.clip(self.peaks.width, usual, 3 * usual))

    def angles(self, spacing: Array, zero: float, line: int = 0) -> Array:
        sines = np.minimum(self.wavelengths[line] / (2 * spacing), 1)
        return np.asarray(np.degrees(2 * np.arcsin(sines)) + zero)

    def nearest(self, angles: Array) -> tuple[Array, Array]:
        """Each line's peak, and its distance from it in tolerances."""
        at = self.peaks.position
        peak = np.searchsorted((at[1:] + at[:-1]) / 2, angles)
        return peak, np.abs(angles - at[peak]) / self.tolerance[peak]

    def covers(self, angles: Array) -> Array:
        """Whether the pattern has data at these angles."""
        after = np.clip(np.searchsorted(self.x, angles), 1, len(self.x) - 1)
        width = self.peaks.usual_width
        inside = (angles > self.x[0] + width) & (angles < self.x[-1] - width)
        return np.asarray(inside & (self.x[after] - self.x[after - 1] < 2 * width))


@dataclass(frozen=True)
class Match:
    """`structure` has the cell that was found. `reason` is None if the phase is accepted.

    `likeness` is the cosine between the roots of its lines' heights and those that it should have.
    """

    structure: Structure
    reason: str | None
    zero: float = 0.0
    present: float = 0.0
    lines: int = 0
    score: float = -np.inf
    explained: Array = field(default_factory=lambda: np.zeros(0, int))
    likeness: float = 0.0
    absent: str = ""


def match(structure: Structure, evidence: Evidence, search: float) -> Match:
    """The cell may be `search` percent smaller than the structure's, or a third of that larger."""
    if not len(evidence.peaks.position):
        return Match(structure, "the pattern has no peaks")
    every = structure.reflections(evidence.wavelengths[0], evidence.x[-1] * (1.02 + search / 300))
    seen = evidence.angles(every.spacing, 0) > evidence.x[0] * (1 - search / 100)
    if not seen.any():
        return Match(structure, "it has no line in the pattern's range")
    strong = np.flatnonzero(seen & (every.intensity > 0.02 * every.intensity[seen].max()))
    strong = strong[np.argsort(-every.intensity[strong])[:_STRONGEST]]
    found = [
        _judge(structure, every, strong, evidence, *trial)
        for trial in _search(
            structure, every.hkl[strong], every.intensity[strong], evidence, search
        )
    ]
    return max(found, key=lambda each: (each.reason is None, each.score))


def has_strayed(found: Match, refined: Structure, evidence: Evidence, zero: float) -> bool:
    """Whether a refinement took most of a phase's lines off their peaks."""
    hkl = found.structure.reflections(evidence.wavelengths[0], evidence.x[-1]).hkl
    before, after = (
        evidence.nearest(evidence.angles(structure.spacings(hkl), shift))[1]
        for structure, shift in ((found.structure, found.zero), (refined, zero))
    )
    return bool(np.median(after[before < 1]) > 1)


def _search(
    structure: Structure, hkl: Array, intensity: Array, evidence: Evidence, search: float
) -> list[tuple[Array, float, float]]:
    """The best few stretches of a, b and c; each with its zero, and how many trials come nearer."""
    free, weights = structure.free_lengths, np.sqrt(intensity / intensity.max())
    step = max(
        2e-4,
        0.15
        * evidence.peaks.usual_width
        / float(np.median(evidence.angles(structure.spacings(hkl), 0))),
    )
    scales = np.arange(-(search / 100 // step), search / 300 // step + 1) * step + 1
    reach, count = min(search / 100, {1: 0, 2: 0.05, 3: 0.025}[free]), {1: 0, 2: 25, 3: 8}[free]
    ratios = np.unique(np.linspace(-reach, reach, 2 * count + 1)) + 1
    trials = []
    for b, c in itertools.product(ratios if free == 3 else [1.0], ratios):
        shape = np.array([1, b, c])
        spacing = structure.spacings(hkl / shape) * scales[:, None]
        for place, zero in enumerate(evidence.zeros[: 1 if free == 3 else None]):
            angles = evidence.angles(spacing, zero)
            closeness = np.exp(-(evidence.nearest(angles)[1] ** 2))
            counted = weights * evidence.covers(angles)
            others = (1 + place / 2) * np.prod(1 + np.abs(shape - 1) / (4 * step))
            nearer = others * (1 + np.abs(scales - 1) / (4 * step))
            merit = (closeness * counted).sum(1) / (counted.sum(1) + 0.3) - 0.015 * np.log(nearer)
            for _ in range(3):
                at = int(merit.argmax())
                trials.append((float(merit[at]), shape * scales[at], zero, float(nearer[at])))
                merit[np.abs(scales - scales[at]) < 0.01] = -1
    best: list[tuple[Array, float, float]] = []
    for _, stretch, zero, nearer_count in sorted(trials, key=lambda trial: -trial[0]):
        if len(best) < 4 and all(np.abs(stretch - kept[0]).max() > 0.01 for kept in best):
            best.append((stretch, zero, nearer_count))
    return best


def _judge(
    structure: Structure,
    every: Reflections,
    strong: Array,
    evidence: Evidence,
    stretch: Array,
    zero: float,
    trials: float,
) -> Match:
    moved, peaks = structure.with_cell(structure.cell[:3] * stretch), evidence.peaks
    spacing = moved.spacings(every.hkl)
    strong = strong[evidence.covers(evidence.angles(spacing[strong], zero))]
    angles, intensity = evidence.angles(spacing[strong], zero), every.intensity[strong]
    peak, off = evidence.nearest(angles)
    if not (found := off < 1).any():
        return Match(moved, "none of its lines has a peak")
    # A line that would be lost in the noise cannot be said to be absent, but the strongest can.
    scale = np.median(peaks.height[peak[found]] / intensity[found])
    due = found | (scale * intensity > 2 * np.interp(angles, evidence.x, peaks.floor))
    due[:3] = True
    # A peak far too small for its line is something else's.
    found &= peaks.height[peak] > 0.03 * scale * intensity
    weights, lines = np.sqrt(intensity), len(set(peak[found]))
    present = float(weights[found].sum() / weights[due].sum())
    near = np.abs(peaks.position - angles[:, None]) < (window := 15 * peaks.usual_width)
    chance = np.clip((near * evidence.tolerance).sum(1) / window, 0.02, 0.9)
    odds = np.where(found, 0.85 * np.exp(-(off**2)) / 0.75 / chance, 0.15 / (1 - chance))
    score = float(np.log(odds[due]).sum() - np.log(trials))
    faint = spacing[every.intensity > 1e-4 * every.intensity.max()]
    own = np.concatenate(
        [evidence.angles(faint, zero, n) for n in range(len(evidence.wavelengths))]
    )
    explained = np.flatnonzero(
        np.abs(peaks.position[:, None] - own).min(1) < 1.3 * evidence.tolerance
    )
    heights = np.sqrt(peaks.height[peak] * found)[due]
    likeness = float(
        heights @ weights[due] / np.linalg.norm(heights) / np.linalg.norm(weights[due])
    )
    share = peaks.area[explained].sum() / peaks.area.sum()
    absent = ", ".join(every.labels[line] for line in strong[due & ~found][:4])
    if present < LEAST_PRESENT:
        reason = f"its lines are mostly absent: only {lines} of {due.sum()} have a peak, and {absent} have none"
    elif lines <= structure.free_lengths or score < _LEAST_EVIDENCE:
        reason = f"only {lines} of its lines have a peak, as chance could give them"
    elif likeness < LEAST_LIKENESS and share < 0.75:
        # Texture can do that to a sample's one phase, but among other peaks it is a coincidence.
        reason = "its lines fall on some of the peaks, but their heights are not its own"
    elif moved.is_cubic and (larger := _larger_cell(moved, evidence, zero, explained)):
        reason = f"its lines are only some of those of another cubic cell, with a = {larger:.3f} Å"
    else:
        reason = None
    return Match(
        moved,
        reason,
        zero,
        present,
        lines,
        score + 50 * np.log(likeness),
        explained,
        likeness,
        absent,
    )


def _larger_cell(
    structure: Structure, evidence: Evidence, zero: float, explained: Array
) -> float | None:
    """Cubic patterns hide in one another: every line of a bcc cell is one of an fcc cell's."""
    peaks = evidence.peaks
    others = np.setdiff1d(np.arange(len(peaks.position)), explained)
    others = others[peaks.area[others] > 0.03 * peaks.area[explained].max(initial=0)][:8]
    if len(others) < 2:
        return None
    spacing = evidence.wavelengths[0] / (2 * np.sin(np.radians(peaks.position[others] - zero) / 2))
    for multiple in (1, 2, 3, 4):
        a = structure.cell[0] * multiple**0.5
        sums = np.maximum(np.round((a / spacing) ** 2), 1)
        off = np.abs(evidence.angles(a / np.sqrt(sums), zero) - peaks.position[others])
        hit = off < 0.7 * evidence.tolerance[others]
        # Far out, the larger cell has a line nearly everywhere, and a hit proves little.
        chance = np.minimum(2.8 * evidence.tolerance[others] * sums / peaks.position[others], 1)
        if hit.mean() >= 0.85 and np.prod(chance[hit]) < 0.02:
            return float(a)
    return None
