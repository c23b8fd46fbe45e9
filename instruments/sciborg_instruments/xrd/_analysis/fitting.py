"""Chooses the model that a pattern is refined with, and says what the fit shows."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._analysis.least_squares import DISPLACEMENT, ZERO, Fit, fit
from sciborg_instruments.xrd._analysis.matching import Match, has_strayed
from sciborg_instruments.xrd._analysis.problem import Problem
from sciborg_instruments.xrd._analysis.radiation import at_an_edge
from sciborg_instruments.xrd._analysis.shapes import apart, other_shapes
from sciborg_instruments.xrd._analysis.structures import CELL, Structure
from sciborg_instruments.xrd._analysis.tubes import Tube, clear_gain
from sciborg_instruments.xrd._physics import significant
from sciborg_instruments.xrd._results import Phase, Phases

_LEAST_EXPLAINED = 0.6
_MOST_PAWLEY_LINES = 300
_MOST_MISFIT = 0.15
# Below this angle, cos θ is so nearly 1 that a displacement is a zero error.
_LEAST_ANGLE_FOR_DISPLACEMENT = 35


@dataclass(frozen=True)
class Solution:
    summary: Phases
    fit: Fit | None = None


def solve(problem: Problem, structures: Sequence[Structure]) -> Solution:
    """At an X-ray tube's wavelength, its doublet is tried too."""
    single, (given, *second) = _solve(problem, structures), problem.evidence.wavelengths
    if second or not (tube := Tube.at(given)):
        return single
    pair = tube.pair
    request = replace(problem.request, wavelength=pair[0], wavelength2=pair[1])
    evidence = replace(problem.evidence, wavelengths=pair)
    double = _solve(replace(problem, request=request, evidence=evidence), structures)
    if not double.fit:
        return single
    gain = single.fit.misfit - double.fit.misfit if single.fit else np.inf
    clear = clear_gain(double.fit.misfit)
    if gain > clear:
        double.summary.doublet = list(pair)
        return _noting(double, tube.used)
    if gain < -clear or tube.is_mean or not single.fit:
        return single
    return _noting(single, tube.doubt("the cell"))


def _noting(solution: Solution, note: str) -> Solution:
    solution.summary.notes = f"{note} {solution.summary.notes or ''}".strip()
    return solution


def _solve(problem: Problem, structures: Sequence[Structure]) -> Solution:
    problem, matches = problem.read(structures)
    absent = {each.structure.name: each.reason for each in matches if each.reason}
    if not (found := [each for each in matches if not each.reason]):
        return Solution(Phases(absent=absent))
    asked, notes = problem.request, list(problem.pattern.notes)
    ends = problem.evidence.wavelengths[0], problem.pattern.x[-1]
    count = sum(len(each.structure.reflections(*ends).hkl) for each in found)
    if asked.method == "pawley" and count > _MOST_PAWLEY_LINES:
        notes.append(f"{count} lines are too many for Pawley's method, so Le Bail's was used.")
        problem = replace(problem, request=(asked := replace(asked, method="lebail")))
    with warnings.catch_warnings(action="ignore"):
        best, found = _choose_shapes(problem, found, notes)
    result, refined, errors, zero = best.result, best.structures, best.errors, best.zero
    observed, calculated, background = map(
        np.array, (result.y_obs, result.y_calc, result.y_background)
    )
    explained = 1 - ((observed - calculated) ** 2).sum() / ((observed - background) ** 2).sum()
    if not explained > _LEAST_EXPLAINED:
        why = f"the fit explains only {max(explained, 0):.0%} of its peaks"
        return Solution(Phases(absent=absent | {each.structure.name: why for each in found}))
    for own, structure in zip(found, refined, strict=True):
        if has_strayed(own, structure, best.evidence, zero):
            why = "the fit left the peaks that its lines were matched to"
            return Solution(Phases(absent=absent | {each.structure.name: why for each in found}))
    fractions = (
        result.qpa.phases if asked.method == "rietveld" and len(found) > 1 and result.qpa else []
    )
    phases = []
    for number, (own, structure) in enumerate(zip(found, refined, strict=True)):
        values: dict[str, Any] = {"name": structure.name, "lines": own.lines}
        for name, value in zip(CELL, structure.cell.tolist(), strict=True):
            error = errors.get(f"phases.{number}.cell.{name}")
            values |= {name: round(value, 6), f"{name}_error": error and significant(error, 2)}
        if fractions:
            share, error = (
                fractions[number].weight_fraction,
                fractions[number].weight_fraction_stderr,
            )
            values["weight_fraction"] = round(100 * share, 2)
            values["weight_fraction_error"] = error and significant(100 * error, 2)
        phases.append(Phase.model_validate(values))
    notes += [
        f"WARNING: {each.structure.name} may be there too, since its lines all lie on "
        f"{each.hidden_by}'s peaks."
        for each in matches
        if each.hidden_by
    ]
    notes += _misfits(best) + _remarks(problem, structures, found, refined)
    zero_error, displacement_error = errors.get(ZERO), errors.get(DISPLACEMENT)
    area = problem.evidence.peaks.area
    summary = Phases(
        phases=phases,
        method=asked.method,
        absent=absent or None,
        zero=round(zero, 6) or None,
        zero_error=zero_error and significant(zero_error, 2),
        displacement=round(best.evidence.displacement, 6) or None,
        displacement_error=displacement_error and significant(displacement_error, 2),
        unexplained=round(100 * area[problem.unexplained(found)].sum() / area.sum()) or None,
        rwp=significant(100 * result.statistics.rwp, 3),
        notes=" ".join(notes) or None,
    )
    return Solution(summary, best)


def _choose_shapes(
    problem: Problem, found: list[Match], notes: list[str]
) -> tuple[Fit, list[Match]]:
    """Refines from each axial ratio that the peaks' profiles allow, and keeps the best fit."""
    said = list[str]()
    best, rivals = _choose_shifts(problem, found, said), []
    for at, own in enumerate(found):
        if own.structure.free_lengths == 1 or problem.request.search == 0:
            continue
        width = problem.width_of(own, found)
        for other in other_shapes(own, problem.evidence, width):
            if apart(other.structure, best.structures[at], problem.evidence) < 0.25 * width:
                continue
            start, its_notes = [*found[:at], other, *found[at + 1 :]], list[str]()
            tried = _choose_shifts(problem, start, its_notes)
            if tried.misfit < best.misfit:
                best, tried, found, said = tried, best, start, its_notes
            rivals.append((at, width, tried))
    for at, width, rival in rivals:
        ours, theirs = best.structures[at], rival.structures[at]
        is_as_good = rival.misfit - best.misfit < clear_gain(best.misfit)
        if is_as_good and apart(ours, theirs, problem.evidence) > 0.25 * width:
            best, lengths = best.doubting(rival), ", ".join(f"{v:.4f}" for v in theirs.cell[:3])
            said.append(
                f"WARNING: the lines of {ours.name} overlap, and lengths of {lengths} Å fit about "
                "as well, so the cell's errors cover both."
            )
    notes += said
    return best, found


def _choose_shifts(problem: Problem, found: list[Match], notes: list[str]) -> Fit:
    """Fits the zero error and the displacement that are asked for, or that the lines show."""
    asked = problem.request
    spare = sum(each.lines - each.structure.free_lengths for each in found)
    if asked.refine_zero is not None:
        shifts = [ZERO] * asked.refine_zero + [DISPLACEMENT] * bool(asked.refine_displacement)
        if spare < len(shifts):
            raise InputError("There are too few lines to refine their shift as well as the cell.")
        return fit(problem, found, shifts)
    if spare < 2:
        notes.append("There are too few lines to show a zero error, so it was taken to be 0.")
        return fit(problem, found, [])
    free = fit(problem, found, [ZERO])
    if not (asked.shift or abs(free.zero) > 4 * free.errors.get(ZERO, np.inf)):
        pairs = zip(found, free.structures, strict=True)
        return fit(problem, [replace(each, structure=own) for each, own in pairs], [])
    if problem.pattern.x[-1] < _LEAST_ANGLE_FOR_DISPLACEMENT:
        notes.append(
            f"The lines show a zero error of {free.zero:.4f}°, so it was refined. --zero 0 holds it."
        )
        return free
    pairs = zip(found, free.structures, strict=True)
    found = [replace(each, structure=own, zero=free.zero) for each, own in pairs]
    displaced, a = fit(problem, found, [DISPLACEMENT]), "phases.0.cell.a"
    narrower = "If you know which it is, --refine-zero or --refine-displacement fits that alone."
    both = (
        fit(problem, found, [ZERO, DISPLACEMENT])
        if spare > 2 and asked.shift in (None, "both")
        else None
    )
    if both and (
        asked.shift or both.errors.get(a, np.inf) < abs(free.cells[a] - displaced.cells[a]) / 2
    ):
        notes.append(
            "The lines are shifted, so a zero error and the sample's displacement were both "
            f"refined. {narrower}"
        )
        return both
    notes.append(
        "The lines are shifted, and cannot tell a zero error from the sample's displacement, so "
        f"the cell's errors cover both. {narrower}"
    )
    is_zero = asked.shift == "zero" if asked.shift else free.misfit < displaced.misfit
    return free.doubting(displaced) if is_zero else displaced.doubting(free)


def _misfits(best: Fit) -> list[str]:
    result = best.result
    observed, calculated, background, sigma = map(
        np.array, (result.y_obs, result.y_calc, result.y_background, result.sigma)
    )
    beyond_noise = max(0.0, ((observed - calculated) ** 2 - 2 * sigma**2).sum())
    share = np.sqrt(beyond_noise / ((observed - background) ** 2).sum())
    notes = [
        f"WARNING: the lines of {name} lie off their peaks. That is stress, a wrong zero, "
        "displacement or calibration, or a lower symmetry, and the cell may be off by more than "
        "its errors."
        for name in best.astray
    ]
    if share > _MOST_MISFIT:
        fractions = " Weight fractions suffer most." * bool(result.qpa and len(best.structures) > 1)
        notes.append(
            f"WARNING: the fit misses the peaks' shapes or heights by {share:.0%}, so its values "
            f"may be off by more than their errors.{fractions}"
        )
    return notes


def _remarks(
    problem: Problem, given: Sequence[Structure], found: list[Match], refined: Sequence[Structure]
) -> list[str]:
    notes, peaks, wavelength = [], problem.evidence.peaks, problem.evidence.wavelengths[0]
    if (own := problem.pattern.wavelength) and abs(own / wavelength - 1) > 1e-4:
        notes.append(f"The pattern's wavelength, {own:.6g} Å, was overridden.")
    if problem.request.method == "rietveld" and (edges := at_an_edge(refined, wavelength)):
        notes.append(
            f"WARNING: the energy is at an absorption edge of {', '.join(edges)}, where calculated "
            "heights are rough. Weight fractions may be off by more than their errors."
        )
    for structure in refined:
        start = next(each for each in given if each.name == structure.name)
        change = (structure.cell[:3].prod() / start.cell[:3].prod()) ** (1 / 3) - 1
        if abs(change) > 0.03:
            notes.append(
                f"WARNING: the cell of {structure.name} is {100 * change:+.1f}% from where it started. "
                "Another phase of its type, or a wrong wavelength, would look the same."
            )
    notes += [
        f"WARNING: the peaks' heights are not those of {each.structure.name}. That is texture, "
        "coarse grains, or another phase of its type."
        for each in found
        if each.has_odd_heights
    ]
    notes += [
        f"WARNING: {each.structure.name} also fits other peaks, with a = {each.other_a:.3f} Å."
        for each in found
        if each.other_a
    ]
    notes += [
        f"These lines of {each.structure.name} should show, and have no peak: {each.absent}."
        for each in found
        if each.absent
    ]
    if len(others := problem.unexplained(found)):
        largest = np.sort(peaks.position[others[np.argsort(-peaks.area[others])[:5]]])
        notes.append(
            f"Other peaks were taken as background: {len(others)}, with "
            f"{peaks.area[others].sum() / peaks.area.sum():.0%} of the area, the largest at "
            f"{', '.join(f'{angle:.3f}°' for angle in largest)}."
        )
    return notes
