"""Le Bail and Rietveld refinement of one phase against a CIF, through rietx."""

from __future__ import annotations

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import rietx
from scipy import ndimage, signal

from sciborg_graph import DeviceError, InputError, read_text
from sciborg_instruments.xrd import _plots as plots
from sciborg_instruments.xrd import _writing as writing
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._pattern_file import read_columns
from sciborg_instruments.xrd._physics import significant, wavelength_of
from sciborg_instruments.xrd._results import Refined

_CELL = "a", "b", "c", "alpha", "beta", "gamma"
_SEARCHED = 0.03
_LEAST_EXPLAINED = 0.6


def refine(
    work: Work,
    pattern: Path,
    cif: Path,
    energy: float | None,
    wavelength: float | None,
    method: str,
    out: Path | None,
) -> Refined:
    x, y, errors, own = read_columns(pattern)
    if (wavelength := wavelength_of(energy, wavelength) or own) is None:
        raise InputError(f'{pattern} states no wavelength. Give it, as in "0.1968 Å".')
    structure = _structure(cif)
    work.job.input(pattern)
    work.job.input(cif)
    with warnings.catch_warnings(action="ignore"):
        result, cell = _fit(structure, x, y, errors, wavelength, method)
    x, observed, calculated, background = (
        np.array(getattr(result, name)) for name in ("two_theta", "y_obs", "y_calc", "y_background")
    )
    explained = 1 - ((observed - calculated) ** 2).sum() / ((observed - background) ** 2).sum()
    if not explained > _LEAST_EXPLAINED:
        raise DeviceError(
            f"{cif.name} explains only {max(explained, 0):.0%} of the peaks in {pattern.name}, so "
            "no cell is reported. Check the phase and the wavelength"
        )
    folder = work.folder(out)
    error = next((p.stderr for p in result.parameters if p.path.endswith("cell.a")), None)
    refined = Refined.model_validate(
        {name: round(getattr(cell, name).value, 6) for name in _CELL}
        | {
            "rwp": significant(100 * result.statistics.rwp, 3),
            "method": method,
            "folder": str(folder),
        }
        | {"a_error": error and significant(error, 2)}
    )
    if own and abs(own / wavelength - 1) > 1e-4:
        refined.notes = f"The pattern's wavelength, {own:.6g} Å, was overridden."
    with writing.artifact(work.job, folder / f"{pattern.stem}.refined.png") as draft:
        draft.write_bytes(plots.refinement(x, observed, calculated))
    content = {
        "inputs": work.job.files["inputs"],
        "wavelength_angstrom": wavelength,
        "rietx": rietx.__version__,
        "result": refined.model_dump(),
        "parameters": {p.path: {"value": p.value, "error": p.stderr} for p in result.parameters},
        "curves": {
            "two_theta": x.tolist(),
            "observed": observed.tolist(),
            "calculated": calculated.tolist(),
        },
    }
    writing.write_manifest(work.job, folder / f"{pattern.stem}.refined.json", content)
    return refined


def _structure(cif: Path) -> Any:
    text = read_text(cif, "CIF", 10)
    with tempfile.TemporaryDirectory() as folder:
        (tidy := Path(folder) / "structure.cif").write_text(text + "\n", "utf-8")
        try:
            return rietx.Structure.from_cif(str(tidy))
        except Exception as error:
            detail = " ".join(str(error).replace(str(tidy), cif.name).split())[:200]
            raise InputError(
                f"{cif} is not a CIF with a cell, a space group and atoms ({detail})."
            ) from None


def _fit(
    structure: Any, x: Array, y: Array, errors: Array | None, wavelength: float, method: str
) -> tuple[Any, Any]:
    """The zero stays at 0: a calibrated area detector has none, and it would trade with the cell."""
    background = ndimage.uniform_filter1d(ndimage.grey_opening(y, max(15, len(y) // 30)), 15)
    peaks = np.maximum(y - background, 0)
    top = int(np.argmax(peaks))
    step = float(np.median(np.diff(x)))
    width = max(float(signal.peak_widths(peaks, [top])[0][0]), 1.5) * step
    first = _find_cell(structure.phases[0], x, peaks, wavelength)
    keep = x > first - max(15 * width, 0.15 * first)
    sigma = None if errors is None else errors[keep].tolist()
    data = rietx.PatternData(two_theta=x[keep].tolist(), intensity=y[keep].tolist(), sigma=sigma)
    instrument = rietx.Instrument.debye_scherrer(wavelength=wavelength)
    instrument.profile.w.value, instrument.profile.x.value = (0.9 * width) ** 2, 0.1 * width
    terms = [rietx.Parameter(value=float(np.median(background)) * (n == 0)) for n in range(10)]
    instrument.background = rietx.BackgroundChebyshev(coefficients=terms)
    profile = "instrument.profile."
    stages = [
        ["instrument.background.*"] + ["phases.*.scale"] * (method == "rietveld"),
        ["phases.*.cell.*"],
        [f"{profile}w", f"{profile}x"],
        [f"{profile}u", f"{profile}v"] + ["phases.*.atoms.*.biso"] * (method == "rietveld"),
    ]
    plan = rietx.RefinementPlan([rietx.Stage(f"stage{n}", free) for n, free in enumerate(stages)])
    refinement = rietx.Refinement(structure, instrument, history=False)
    result = refinement.fit(data, mode=method, plan=plan, telemetry=False)
    return result, refinement.fitted_structure.phases[0].cell


def _find_cell(phase: Any, x: Array, peaks: Array, wavelength: float) -> float:
    """Scale the cell until its lines fall on peaks, since least squares cannot jump to one.

    Returns the 2θ of its first line in the pattern.
    """
    import gemmi

    cell = gemmi.UnitCell(*(getattr(phase.cell, name).value for name in _CELL))
    least = wavelength / (2 * np.sin(np.radians(x[-1] / 2)))
    if cell.volume / least**3 > 1e6:
        raise InputError("The cell gives too many reflections in this range. Check the wavelength.")
    indices = gemmi.make_miller_array(cell, gemmi.SpaceGroup(phase.space_group), least * 1.04)
    sines = np.unique((wavelength / (2 * cell.calculate_d_array(indices))).round(9))
    sines = sines[sines > np.sin(np.radians(x[0] / 2))][:30]
    if not len(sines):
        raise InputError("The CIF has no reflection in the pattern's range. Check the wavelength.")
    scales = 1 + np.linspace(-_SEARCHED, _SEARCHED, 1201)
    angles = np.degrees(2 * np.arcsin(np.minimum(sines / scales[:, None], 1)))
    best = int(np.argmax(np.interp(angles, x, np.sqrt(peaks)).sum(1)))
    for name in _CELL[:3]:
        getattr(phase.cell, name).value *= float(scales[best])
    return float(angles[best, 0])
