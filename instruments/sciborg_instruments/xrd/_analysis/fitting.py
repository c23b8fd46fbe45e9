"""Pawley, Le Bail and Rietveld refinement of the phases that a pattern shows, through rietx."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rietx

from sciborg_graph import InputError
from sciborg_instruments.xrd._analysis.matching import (
    LEAST_LIKENESS,
    USUAL_SEARCH,
    Evidence,
    Match,
    has_strayed,
    match,
)
from sciborg_instruments.xrd._analysis.peaks import find_peaks
from sciborg_instruments.xrd._analysis.structures import CELL, Structure
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._pattern_file import Columns, read_pattern
from sciborg_instruments.xrd._physics import significant
from sciborg_instruments.xrd._results import Phase, Phases

_LEAST_EXPLAINED = 0.6
_MOST_PAWLEY_LINES = 300
_ANODES = {"Cr": 2.2897, "Co": 1.7890, "Cu": 1.5406, "Mo": 0.7093, "Ag": 0.5594}


@dataclass(frozen=True)
class Request:
    """The arguments of `refine` that say how. `refine_zero` of None leaves it to the evidence."""

    wavelength: float | None = None
    method: str = "pawley"
    radial_range: Sequence[float] | None = None
    zero: float | None = None
    refine_zero: bool | None = None
    wavelength2: float | None = None
    ratio: float | None = None
    search: float | None = None


@dataclass(frozen=True)
class Problem:
    """A pattern within its range, its peaks, and what is asked of it."""

    pattern: Columns
    evidence: Evidence
    request: Request

    @classmethod
    def of(cls, path: Path, request: Request) -> Problem:
        pattern = read_pattern(path)
        if pattern.unit != "2theta":
            raise InputError(f"{path} is in q or d. Integrate in 2θ for this.")
        if (wavelength := request.wavelength or pattern.wavelength) is None:
            raise InputError(f'{path} states no wavelength. Give it, as in "0.1968 Å".')
        if request.ratio and not request.wavelength2:
            raise InputError("A ratio is that of a second wavelength. Give --wavelength2 too.")
        if request.wavelength2 and abs(request.wavelength2 / wavelength - 1) > 0.02:
            raise InputError("The two wavelengths of a doublet are within 2% of each other.")
        low, high = request.radial_range or (0, 180)
        if (kept := (pattern.x >= low) & (pattern.x <= high)).sum() < 50:
            raise InputError(
                f"Under 50 points lie from {low:g}° to {high:g}°: {path.name} runs from "
                f"{pattern.x[0]:.4g}° to {pattern.x[-1]:.4g}°."
            )
        pattern = replace(pattern, x=pattern.x[kept], y=pattern.y[kept], error=pattern.error[kept])
        peaks, zeros = find_peaks(pattern.x, pattern.y, pattern.error), [request.zero or 0.0]
        if request.refine_zero is None and (pattern.calibrated or request.zero is not None):
            # A calibrated area detector has no zero error, and stress would pass for one.
            request = replace(request, refine_zero=False)
        if request.refine_zero is not False and len(peaks.position):
            zeros += [
                zeros[0] + n * s * peaks.usual_width / 2 for n in range(1, 7) for s in (1, -1)
            ]
        wavelengths = tuple(filter(None, (wavelength, request.wavelength2)))
        return cls(pattern, Evidence(pattern.x, peaks, wavelengths, tuple(zeros)), request)

    def match(self, structures: Sequence[Structure]) -> list[Match]:
        search = self.request.search
        return match(structures, self.evidence, USUAL_SEARCH if search is None else search)

    def unexplained(self, matches: Sequence[Match]) -> Array:
        explained = [peak for each in matches for peak in each.explained]
        return np.setdiff1d(np.arange(len(self.evidence.peaks.position)), explained)


@dataclass(frozen=True)
class Solution:
    """`result` is rietx's. `structures` have the refined cells."""

    summary: Phases
    result: Any = None
    structures: Sequence[Structure] = ()


def solve(problem: Problem, structures: Sequence[Structure]) -> Solution:
    matches = problem.match(structures)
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
        result, refined = _choose_zero(problem, found, notes)
    observed, calculated, background = map(
        np.array, (result.y_obs, result.y_calc, result.y_background)
    )
    explained = 1 - ((observed - calculated) ** 2).sum() / ((observed - background) ** 2).sum()
    if not explained > _LEAST_EXPLAINED:
        why = f"the fit explains only {max(explained, 0):.0%} of its peaks"
        return Solution(Phases(absent=absent | {each.structure.name: why for each in found}))
    errors = _errors(problem, result, refined)
    zero = _zero(result, asked.zero)
    for own, structure in zip(found, refined, strict=True):
        if has_strayed(own, structure, problem.evidence, zero):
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
    notes += _remarks(problem, structures, found, refined)
    zero_error, area = errors.get("instrument.zero_shift"), problem.evidence.peaks.area
    summary = Phases(
        phases=phases,
        method=asked.method,
        absent=absent or None,
        zero=round(zero, 6) or None,
        zero_error=zero_error and significant(zero_error, 2),
        unexplained=round(100 * area[problem.unexplained(found)].sum() / area.sum()) or None,
        rwp=significant(100 * result.statistics.rwp, 3),
        notes=" ".join(notes) or None,
    )
    return Solution(summary, result, refined)


def _zero(result: Any, held: float | None) -> float:
    own = (p.value for p in result.parameters if p.path == "instrument.zero_shift")
    return float(next(own, held or 0.0))


def _choose_zero(
    problem: Problem, found: list[Match], notes: list[str]
) -> tuple[Any, list[Structure]]:
    asked = problem.request
    spare = sum(each.lines - each.structure.free_lengths for each in found)
    if asked.refine_zero and spare < 1:
        raise InputError("There are too few lines to refine the zero as well as the cell.")
    if asked.refine_zero is False or (asked.refine_zero is None and spare < 2):
        return _fit(problem, found, free_zero=False)
    result, refined = free = _fit(problem, found, free_zero=True)
    zero, error = (
        _zero(result, None),
        _errors(problem, result, refined).get("instrument.zero_shift"),
    )
    if asked.refine_zero:
        return free
    if error and abs(zero) > 4 * error:
        notes.append(
            f"The lines show a zero error of {zero:.4f}°, so it was refined. --zero 0 holds it."
        )
        return free
    centred = [replace(each, structure=own) for each, own in zip(found, refined, strict=True)]
    return _fit(problem, centred, free_zero=False)


def _fit(problem: Problem, found: list[Match], free_zero: bool) -> tuple[Any, list[Structure]]:
    pattern, evidence, asked = problem.pattern, problem.evidence, problem.request
    x, peaks, rietveld = pattern.x, evidence.peaks, asked.method == "rietveld"
    own = np.unique(np.concatenate([each.explained for each in found]))
    width = float(np.median(peaks.width[own[np.argsort(-peaks.height[own])[:5]]]))
    keep = (x > peaks.position[own[0]] - 15 * width) & (x < peaks.position[own[-1]] + 15 * width)
    others = _others(problem, found)
    sigma = np.hypot(pattern.error, 0.5 * others)
    data = rietx.PatternData(
        two_theta=x[keep].tolist(), intensity=pattern.y[keep].tolist(), sigma=sigma[keep].tolist()
    )
    instrument = rietx.Instrument.debye_scherrer(wavelength=evidence.wavelengths[0])
    if asked.wavelength2:
        weight = rietx.Parameter(value=asked.ratio or 0.5, min=0, max=1)
        instrument.source.lines.append(
            rietx.EmissionLine(wavelength=asked.wavelength2, weight=weight)
        )
        instrument.source.polarization.value = 0.5
    instrument.profile.w.value, instrument.profile.x.value = (0.8 * width) ** 2, 0.1 * width
    instrument.zero_shift.value = (
        max(found, key=lambda m: m.score).zero if free_zero else asked.zero or 0.0
    )
    instrument.background = rietx.BackgroundFixedPlusChebyshev(
        fixed_two_theta=x.tolist(),
        fixed_intensity=(peaks.background + others).tolist(),
        chebyshev=rietx.BackgroundChebyshev(
            coefficients=[rietx.Parameter(value=0.0) for _ in range(6)]
        ),
    )
    # Phases differ in their widths, so where there are several each has its own.
    widths = ["phases.*.gauss_size", "phases.*.lor_strain"] * (len(found) > 1)
    profile = "instrument.profile."
    stages = [
        ["phases.*.scale"] if rietveld else ["instrument.background.c*"],
        ["phases.*.cell.*", "instrument.background.c*"] + ["instrument.zero_shift"] * free_zero,
        [f"{profile}w", f"{profile}x"],
        (widths or [f"{profile}u", f"{profile}v"]) + ["phases.*.atoms.*.biso"] * rietveld,
    ]
    # Le Bail's intensities are shared out afresh only between stages, so the last is repeated.
    stages += stages[-1:] * (2 if asked.method == "lebail" else 0)
    plan = rietx.RefinementPlan(
        [rietx.Stage(f"stage{n}", free, lebail_cycles=6) for n, free in enumerate(stages)]
    )
    phases = [
        each.structure.phase.model_copy(deep=True, update={"name": each.structure.name})
        for each in found
    ]
    refinement = rietx.Refinement(rietx.Structure(phases=phases), instrument, history=False)
    result = refinement.fit(data, mode=asked.method, plan=plan, telemetry=False)
    fitted = zip(found, refinement.fitted_structure.phases, strict=True)
    return result, [replace(each.structure, phase=phase) for each, phase in fitted]


def _others(problem: Problem, found: list[Match]) -> Array:
    """The intensity in the peaks of no phase, which the fit takes as a background known roughly."""
    x, peaks = problem.pattern.x, problem.evidence.peaks
    foreign, every = np.zeros((2, len(x)))
    unexplained = set(problem.unexplained(found))
    for at, width in enumerate(np.maximum(peaks.width, 0.8 * peaks.usual_width)):
        off = 4 * ((x - peaks.position[at]) / width) ** 2
        shape = peaks.height[at] * (0.9 * 2**-off + 0.1 / (1 + off))
        every += shape
        foreign += shape * (at in unexplained)
    net = problem.pattern.y - peaks.background
    return np.asarray(net * foreign / (every + peaks.floor / 5))


def _errors(problem: Problem, result: Any, refined: Sequence[Structure]) -> dict[str, float]:
    """rietx's errors. It widens them for any run of residuals, which says little of the lines'
    places, so a cell's are instead widened by how far its lines lie from where they should.
    """
    x, observed, calculated, sigma = map(
        np.array, (result.two_theta, result.y_obs, result.y_calc, result.sigma)
    )
    slope = np.gradient(calculated - np.array(result.y_background), x) / sigma
    misfit, evidence = (observed - calculated) / sigma, problem.evidence
    errors = {p.path: p.stderr for p in result.parameters if p.stderr}
    plain = {p.path: p.stderr_uncorrected or p.stderr for p in result.parameters if p.stderr}
    for number, structure in enumerate(refined):
        spacing = structure.reflections(evidence.wavelengths[0], x[-1]).spacing
        angles = evidence.angles(spacing, _zero(result, problem.request.zero))
        near = np.abs(x - angles[:, None]) < 1.5 * evidence.peaks.usual_width
        weight = near @ slope**2
        clear = weight > 25 / evidence.peaks.usual_width**2
        spare = clear.sum() - structure.free_lengths - ("instrument.zero_shift" in errors)
        if spare > 0:
            scatter = float(((near @ (slope * misfit))[clear] ** 2 / weight[clear]).sum() / spare)
            widen = np.sqrt(scatter) / result.statistics.gof
            for path in errors:
                if path.startswith((f"phases.{number}.cell", "instrument.zero_shift")):
                    errors[path] = float(plain[path] * max(widen, 1))
    return errors


def _remarks(
    problem: Problem, given: Sequence[Structure], found: list[Match], refined: Sequence[Structure]
) -> list[str]:
    notes, peaks, wavelength = [], problem.evidence.peaks, problem.evidence.wavelengths[0]
    if (own := problem.pattern.wavelength) and abs(own / wavelength - 1) > 1e-4:
        notes.append(f"The pattern's wavelength, {own:.6g} Å, was overridden.")
    for anode, line in _ANODES.items():
        if abs(wavelength / line - 1) < 1e-4 and not problem.request.wavelength2:
            notes.append(f"If the beam has {anode} K-alpha 2 as well, give it with --wavelength2.")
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
        if each.likeness < LEAST_LIKENESS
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
