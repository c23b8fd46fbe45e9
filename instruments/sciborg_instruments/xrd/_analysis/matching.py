"""Searches for the cell that puts a phase's lines on a pattern's peaks, and judges the evidence.

Least squares cannot jump to a peak, and Le Bail's method fits any phase whose absent lines it can
set to zero. So this comes first, and only a phase that it accepts is refined.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sciborg_instruments.xrd._analysis.peaks import Peaks
from sciborg_instruments.xrd._analysis.structures import Reflections, Structure
from sciborg_instruments.xrd._geometry import Array

USUAL_SEARCH = 15.0
LEAST_PRESENT = 0.6
LEAST_LIKENESS = 0.9
HIDDEN = "which would hide it"
_STRONGEST = 20
_LEAST_EVIDENCE = 3.0
_CLEAR_EVIDENCE = 6.0


@dataclass(frozen=True)
class Evidence:
    """A pattern's peaks. `zeros` are the zero errors to try, the likeliest first.

    `widest` is the width of the broadest phase's peaks, where that is far above the usual.
    `displacement` moves each line by that many degrees times cos θ.
    """

    x: Array
    peaks: Peaks
    wavelengths: tuple[float, ...]
    zeros: tuple[float, ...]
    widest: float = 0.0
    displacement: float = 0.0

    @property
    def tolerance(self) -> Array:
        """How far a line may lie from each peak."""
        usual = self.peaks.usual_width
        return np.asarray(0.6 * np.clip(self.peaks.width, usual, max(3 * usual, self.widest)))

    def angles(self, spacing: Array, zero: float, line: int = 0) -> Array:
        sines = np.minimum(self.wavelengths[line] / (2 * spacing), 1)
        shift = zero + (self.displacement and self.displacement * np.sqrt(1 - sines**2))
        return np.asarray(np.degrees(2 * np.arcsin(sines)) + shift)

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
    `moved` is the mean square of the logarithms of its lengths over those that it started from.
    `hidden_by` is the phase on whose peaks its lines lie at its own cell, so that it may be there.
    `other_a` is that of another cell at which it fits other peaks.
    `has_odd_heights` is judged without the lines that are shoulders of other peaks.
    `twins` are the refused phases that fit the same peaks, each at the cell that does.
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
    moved: float = 0.0
    hidden_by: str | None = None
    other_a: float | None = None
    has_odd_heights: bool = False
    twins: Sequence[Structure] = ()


def match(structures: Sequence[Structure], evidence: Evidence, search: float) -> list[Match]:
    """A cell may be `search` percent smaller than its structure's, or a third of that larger.

    The best match takes its peaks, and the other phases are judged again on what is left.
    """
    searches = [_Search.of(each, evidence, search) for each in structures]
    settled, taken = dict[int, Match](), dict[int, str]()
    while True:
        rest = {at: each.best(taken) for at, each in enumerate(searches) if at not in settled}
        if not (accepted := [at for at, each in rest.items() if not each.reason]):
            break
        first = max(accepted, key=lambda at: rest[at].score)
        settled[first] = rest[first]
        taken = dict.fromkeys(rest[first].explained.tolist(), structures[first].name) | taken
    # Phases of one type fit each other's peaks, so they are paired off by the least change of cell.
    for _, (one, other) in itertools.product(settled, itertools.combinations(settled, 2)):
        ours, theirs = searches[one].on(settled[other]), searches[other].on(settled[one])
        if (
            ours
            and theirs
            and ours.moved + theirs.moved < settled[one].moved + settled[other].moved
        ):
            settled[one], settled[other] = ours, theirs
    for at, own in settled.items():
        spare = (
            each
            for each in searches[at].judged(taken)
            if not each.reason and each.score > _CLEAR_EVIDENCE and _shared(each, own) < 0.5
        )
        same = (searches[other].on(own) for other, each in rest.items() if each.lines)
        settled[at] = replace(
            own,
            other_a=next((each.structure.cell[0] for each in spare), None),
            twins=[each.structure for each in same if each and _is_twin(each, own)],
        )
    return [(settled | rest)[at] for at in range(len(structures))]


def _is_twin(one: Match, other: Match) -> bool:
    return not one.has_odd_heights and np.isin(other.explained, one.explained).mean() > 0.8


def _shared(one: Match, other: Match) -> float:
    """The share of the shorter list of peaks that is in the other."""
    fewer = min(len(one.explained), len(other.explained))
    return len(np.intersect1d(one.explained, other.explained)) / max(fewer, 2)


@dataclass(frozen=True)
class _Search:
    """The cells worth judging for one phase. With none, `reason` says why."""

    structure: Structure
    evidence: Evidence
    lines: tuple[Reflections, Array] | None = None
    trials: Sequence[tuple[Array, float, float]] = ()
    reason: str = "it has no line in the pattern's range"

    @classmethod
    def of(cls, structure: Structure, evidence: Evidence, search: float) -> _Search:
        if not len(evidence.peaks.position):
            return cls(structure, evidence, reason="the pattern has no peaks")
        highest = evidence.x[-1] * (1.02 + search / 300)
        every = structure.reflections(evidence.wavelengths[0], highest)
        seen = evidence.angles(every.spacing, 0) > evidence.x[0] * (1 - search / 100)
        if not seen.any():
            return cls(structure, evidence)
        strong = np.flatnonzero(seen & (every.intensity > 0.02 * every.intensity[seen].max()))
        strong = strong[np.argsort(-every.intensity[strong])[:_STRONGEST]]
        trials = _search(structure, every.hkl[strong], every.intensity[strong], evidence, search)
        return cls(structure, evidence, (every, strong), trials)

    def judged(self, taken: Mapping[int, str]) -> list[Match]:
        if self.lines is None:
            return [Match(self.structure, self.reason)]
        found: list[Match] = []
        lines, strong = self.lines
        every = (
            _judge(self.structure, lines, strong, self.evidence, taken, *t) for t in self.trials
        )
        for each in sorted(every, key=lambda each: -each.score):
            # A cubic cell on the same peaks, less well placed, must not escape their verdict.
            if not self.structure.is_cubic or all(_shared(each, kept) < 0.8 for kept in found):
                found.append(each)
        return found

    def best(self, taken: Mapping[int, str]) -> Match:
        """A stronger phase of its type scores higher, so a clear match nearer the start wins."""
        found = self.judged(taken)
        top = max(found, key=lambda m: (m.reason is None, bool(m.hidden_by), m.score))
        clear = [
            each
            for each in found
            if not each.reason
            and each.score > _CLEAR_EVIDENCE
            and each.likeness >= LEAST_LIKENESS
            and _shared(each, top) < 0.5
        ]
        return min([top, *clear], key=lambda each: each.moved)

    def on(self, other: Match) -> Match | None:
        """Its match to the peaks of another phase, if it has one."""
        same = (m for m in self.judged({}) if not m.reason and _shared(m, other) > 0.8)
        return max(same, key=lambda each: each.score, default=None)


def has_strayed(found: Match, refined: Structure, evidence: Evidence, zero: float) -> bool:
    """Whether a refinement took most of a phase's lines off their peaks."""
    hkl = found.structure.reflections(evidence.wavelengths[0], evidence.x[-1]).hkl
    matched = replace(evidence, displacement=0).angles(found.structure.spacings(hkl), found.zero)
    before = evidence.nearest(matched)[1]
    after = evidence.nearest(evidence.angles(refined.spacings(hkl), zero))[1]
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
    trials, apart = [], min(0.01, 12 * step) if free == 1 else 0.01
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
            for _ in range(5 if free == 1 else 3):
                at = int(merit.argmax())
                trials.append((float(merit[at]), shape * scales[at], zero, float(nearer[at])))
                merit[np.abs(scales - scales[at]) < apart] = -1
    best: list[tuple[Array, float, float]] = []
    for _, stretch, zero, nearer_count in sorted(trials, key=lambda trial: -trial[0]):
        if len(best) < 6 and all(np.abs(stretch - kept[0]).max() > apart for kept in best):
            best.append((stretch, zero, nearer_count))
    return best


def _judge(
    structure: Structure,
    every: Reflections,
    strong: Array,
    evidence: Evidence,
    taken: Mapping[int, str],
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
    left = ~np.isin(np.arange(len(peaks.position)), list(taken))
    free = explained[left[explained]]
    # Another phase's peaks say nothing of this one's heights, if it has enough of its own.
    alone = (found & left[peak]).sum() >= max(3, found.sum() / 2)
    compared = due & (left[peak] | ~found) if alone else due
    heights = np.sqrt(peaks.height[peak] * found)
    likeness = _cosine(heights[compared], weights[compared])
    # A line with no top of its own may be a shoulder, if the pattern is high enough there.
    shoulder = (off >= 1) & (np.interp(angles, evidence.x, peaks.net) > 0.4 * scale * intensity)
    has_odd_heights = (
        _cosine(heights[compared & ~shoulder], weights[compared & ~shoulder]) < LEAST_LIKENESS
    )
    among = left if alone else np.ones_like(left)
    share = peaks.area[explained[among[explained]]].sum() / peaks.area[among].sum()
    rival = next((taken[at] for at in peak[found].tolist() if at in taken), None)
    change, hidden_by = float(np.mean(np.log(stretch) ** 2)), None
    absent = ", ".join(every.labels[line] for line in strong[due & ~found][:4])
    if present < LEAST_PRESENT:
        reason = f"its lines are mostly absent: only {lines} of {due.sum()} have a peak, and {absent} have none"
    elif lines <= structure.free_lengths or score < _LEAST_EVIDENCE:
        reason = f"only {lines} of its lines have a peak, as chance could give them"
    elif rival and (len(free) < 2 or peaks.area[free].sum() < 0.02 * peaks.area[explained].sum()):
        reason = f"its peaks are {rival}'s, which matches them better"
        if change < 0.01**2 and not absent:
            hidden_by, reason = rival, f"its lines all lie on {rival}'s peaks, {HIDDEN}"
    elif likeness < LEAST_LIKENESS and share < 0.75:
        # Texture can do that to a sample's one phase, but among other peaks it is a coincidence.
        reason = "its lines fall on some of the peaks, but their heights are not its own"
    elif moved.is_cubic and (larger := _larger_cell(moved, evidence, zero, explained, left)):
        reason = f"its lines are only some of those of another cubic cell, with a = {larger:.3f} Å"
    else:
        clear = np.abs(angles - peaks.position[peak]) > 1.5 * np.median(peaks.width[peak[found]])
        lost = strong[due & ~found & ~shoulder & (clear | (off < 1))]
        reason, absent = None, ", ".join(every.labels[line] for line in lost[:4])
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
        change,
        hidden_by,
        has_odd_heights=has_odd_heights,
    )


def _cosine(one: Array, other: Array) -> float:
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-300))


def _larger_cell(
    structure: Structure, evidence: Evidence, zero: float, explained: Array, left: Array
) -> float | None:
    """Cubic patterns hide in one another: every line of a bcc cell is one of an fcc cell's."""
    peaks = evidence.peaks
    others = np.setdiff1d(np.flatnonzero(left), explained)
    every_other = others[peaks.area[others] > 0.03 * peaks.area[explained].max(initial=0)]
    if len(others := every_other[:8]) < 2:
        return None
    spacing = evidence.wavelengths[0] / (2 * np.sin(np.radians(peaks.position[others] - zero) / 2))
    for multiple in (1, 2, 3, 4):
        a = structure.cell[0] * multiple**0.5
        sums = np.maximum(np.round((a / spacing) ** 2), 1)
        off = np.abs(evidence.angles(a / np.sqrt(sums), zero) - peaks.position[others])
        hit = off < 0.7 * evidence.tolerance[others]
        for power in (1, 4, 16):
            hit &= sums % (8 * power) != 7 * power  # no three squares add up to these
        # Far out, the larger cell has a line nearly everywhere, and a hit proves little.
        chance = np.minimum(2.8 * evidence.tolerance[others] * sums / peaks.position[others], 1)
        if hit.mean() >= 0.85 and np.prod(chance[hit]) < 0.02:
            return float(a)
        # Among a third phase's peaks, the first odd lines of a face-centred cell are proof enough.
        angles = evidence.angles(a / np.sqrt([3, 11, 19]), zero)
        odd, distance = evidence.nearest(angles[evidence.covers(angles)])
        there = len(odd) > 1 and (distance < 0.7).all() and np.isin(odd, every_other).all()
        if multiple % 2 == 0 and there and peaks.area[odd[0]] > np.median(peaks.area[explained]):
            return float(a)
    return None
