"""One Pawley, Le Bail or Rietveld fit through rietx, with errors that show its misfit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import rietx

from sciborg_instruments.xrd._analysis.matching import Evidence, Match
from sciborg_instruments.xrd._analysis.problem import Problem
from sciborg_instruments.xrd._analysis.radiation import dispersion_beyond_table
from sciborg_instruments.xrd._analysis.structures import CELL, Structure
from sciborg_instruments.xrd._geometry import Array

ZERO = "instrument.zero_shift"
DISPLACEMENT = "instrument.geometry.sample_displacement"
# At this radius, rietx's displacement in mm is the lines' shift in degrees over -cos θ.
_RADIUS = 360 / np.pi


@dataclass(frozen=True)
class Fit:
    """`result` is rietx's. `structures` have the refined cells, and `evidence` the displacement.

    `misfit` is χ² over the whole pattern, with nothing allowed for the peaks of no phase.
    `others` is their intensity, which `result` counts as background.
    `astray` names the phases whose lines lie clearly off their peaks.
    """

    result: Any
    structures: Sequence[Structure]
    evidence: Evidence
    zero: float
    misfit: float
    others: Array
    errors: Mapping[str, float]
    astray: Sequence[str] = ()

    @property
    def cells(self) -> dict[str, float]:
        return {
            f"phases.{number}.cell.{name}": value
            for number, each in enumerate(self.structures)
            for name, value in zip(CELL, each.cell.tolist(), strict=True)
        }

    def doubting(self, other: Fit) -> Fit:
        """With errors that reach the cells of another model, which the pattern allows too."""
        own, theirs = self.cells, other.cells
        errors = {
            path: float(np.hypot(error, own.get(path, 0) - theirs.get(path, 0)))
            for path, error in self.errors.items()
        }
        return replace(self, errors=errors)


def fit(problem: Problem, found: Sequence[Match], shifts: Sequence[str]) -> Fit:
    """`shifts` are those of ZERO and DISPLACEMENT that are free."""
    usual = _fit(problem, found, shifts, smooth=False)
    if problem.request.method != "rietveld" or len(found) == 1:
        return usual
    # The background drawn under the peaks takes some of their tails, which weight fractions need.
    return min(usual, _fit(problem, found, shifts, smooth=True), key=lambda each: each.misfit)


def _fit(problem: Problem, found: Sequence[Match], shifts: Sequence[str], smooth: bool) -> Fit:
    pattern, evidence, asked = problem.pattern, problem.evidence, problem.request
    x, peaks, rietveld = pattern.x, evidence.peaks, asked.method == "rietveld"
    widths = [problem.width_of(each, found) for each in found]
    own, margin = np.concatenate([each.explained for each in found]), 15 * max(widths)
    keep = (x > peaks.position[own.min()] - margin) & (x < peaks.position[own.max()] + margin)
    others = _others(problem, found)
    sigma = np.hypot(pattern.error, 0.5 * others)
    data = rietx.PatternData(
        two_theta=x[keep].tolist(), intensity=pattern.y[keep].tolist(), sigma=sigma[keep].tolist()
    )
    instrument = _instrument(problem, max(found, key=lambda m: m.score).zero, shifts)
    instrument.source.dispersion.overrides = dispersion_beyond_table(
        [each.structure for each in found], evidence.wavelengths
    )
    drawn, terms = peaks.background, 12 if smooth else 6
    if smooth:
        drawn = np.polynomial.Chebyshev.fit(x[keep], drawn[keep], terms - 1)(x) * keep
    instrument.background = rietx.BackgroundFixedPlusChebyshev(
        fixed_two_theta=x.tolist(),
        fixed_intensity=(drawn + others).tolist(),
        chebyshev=rietx.BackgroundChebyshev(
            coefficients=[rietx.Parameter(value=0.0) for _ in range(terms)]
        ),
    )
    phases = [
        each.structure.phase.model_copy(deep=True, update={"name": each.structure.name})
        for each in found
    ]
    profile = instrument.profile
    if len(found) == 1:
        profile.w.value, profile.x.value = (0.8 * widths[0]) ** 2, 0.1 * widths[0]
        sizes, slopes = (["instrument.profile." + n for n in names] for names in ("wx", "uv"))
    else:
        # Phases differ in their widths, so the instrument has next to none and each has its own.
        profile.w.value, profile.x.value = (0.05 * min(widths)) ** 2, 0.0
        for phase, width in zip(phases, widths, strict=True):
            phase.gauss_size.value, phase.lor_size.value = (0.8 * width) ** 2, 0.2 * width
        sizes = ["phases.*.gauss_size", "phases.*.lor_size"]
        slopes = ["phases.*.gauss_strain", "phases.*.lor_strain"]
    stages = [
        ["phases.*.scale"] if rietveld else ["instrument.background.c*"],
        ["phases.*.cell.*", "instrument.background.c*", *shifts[:1]],
        sizes,
        slopes + ["phases.*.atoms.*.biso"] * rietveld + list(shifts[1:]),
    ]
    # Le Bail's intensities are shared out afresh only between stages, so the last is repeated.
    stages += stages[-1:] * (2 if asked.method == "lebail" else 0)
    plan = rietx.RefinementPlan(
        [rietx.Stage(f"stage{n}", free, lebail_cycles=6) for n, free in enumerate(stages)]
    )
    refinement = rietx.Refinement(rietx.Structure(phases=phases), instrument, history=False)
    result = refinement.fit(data, mode=asked.method, plan=plan, telemetry=False)
    fitted = zip(found, refinement.fitted_structure.phases, strict=True)
    refined = [replace(each.structure, phase=phase) for each, phase in fitted]
    values = {p.path: float(p.value) for p in result.parameters}
    calculated = peaks.background.copy()
    calculated[keep] = np.array(result.y_calc) - others[keep]
    misfit = float((((pattern.y - calculated) / pattern.error) ** 2).sum())
    evidence = replace(evidence, displacement=-values.get(DISPLACEMENT, 0.0))
    plain = Fit(
        result, refined, evidence, values.get(ZERO, asked.zero or 0.0), misfit, others[keep], {}
    )
    return _with_errors(plain, widths, shifts)


def _instrument(problem: Problem, matched_zero: float, shifts: Sequence[str]) -> Any:
    asked = problem.request
    instrument = rietx.Instrument.debye_scherrer(wavelength=problem.evidence.wavelengths[0])
    if asked.wavelength2:
        weight = rietx.Parameter(value=asked.ratio or 0.5, min=0, max=1)
        instrument.source.lines.append(
            rietx.EmissionLine(wavelength=asked.wavelength2, weight=weight)
        )
        instrument.source.polarization.value = 0.5
    instrument.zero_shift.value = zero = matched_zero if ZERO in shifts else asked.zero or 0.0
    if DISPLACEMENT in shifts:
        instrument.geometry = rietx.Geometry(kind="bragg_brentano", goniometer_radius_mm=_RADIUS)
        instrument.geometry.sample_displacement.value = zero - matched_zero
    return instrument


def _others(problem: Problem, found: Sequence[Match]) -> Array:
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


def _with_errors(fit: Fit, widths: Sequence[float], shifts: Sequence[str]) -> Fit:
    """rietx widens its errors for any run of residuals, which says little of the lines' places.
    So a cell's are instead widened by how far its lines lie from where they should.
    """
    result, evidence = fit.result, fit.evidence
    x, observed, calculated, sigma = map(
        np.array, (result.two_theta, result.y_obs, result.y_calc, result.sigma)
    )
    slope = np.gradient(calculated - np.array(result.y_background), x) / sigma
    misfit, astray = (observed - calculated) / sigma, []
    errors = {p.path: p.stderr for p in result.parameters if p.stderr}
    plain = {p.path: p.stderr_uncorrected or p.stderr for p in result.parameters if p.stderr}
    for number, (structure, width) in enumerate(zip(fit.structures, widths, strict=True)):
        spacing = structure.reflections(evidence.wavelengths[0], x[-1]).spacing
        near = np.abs(x - evidence.angles(spacing, fit.zero)[:, None]) < 1.5 * width
        weight = near @ slope**2
        clear = weight > 25 / width**2
        if (spare := clear.sum() - structure.free_lengths - len(shifts)) > 0:
            squares = float(((near @ (slope * misfit))[clear] ** 2 / weight[clear]).sum())
            widen = np.sqrt(squares / spare) / result.statistics.gof
            for path in errors:
                if path.startswith((f"phases.{number}.cell", *shifts)):
                    errors[path] = float(plain[path] * max(widen, 1))
            if squares / spare > 25 and squares / weight[clear].sum() > (0.1 * width) ** 2:
                astray.append(structure.name)
    return replace(fit, errors=errors, astray=astray)
