"""The commands that index, fit and simulate grains."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sciborg_graph import InputError, Outcome, Step
from sciborg_instruments.grains import _simulation, _tables
from sciborg_instruments.grains._finding import all_done
from sciborg_instruments.grains._fitting import VOIGT, Fit, settle
from sciborg_instruments.grains._geometry_files import KEV_ANGSTROMS
from sciborg_instruments.grains._held import held, holding
from sciborg_instruments.grains._indexing import Indexer
from sciborg_instruments.grains._results import Fitted, Grain, Indexed
from sciborg_instruments.grains._scan import Scan, norm, packed, turned
from sciborg_instruments.materials._crystal import read_crystal
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._writing import Output

_GRAINS_A_STEP = 250
_ENOUGH_CLEAN = 15
_SUSPECT_STRAIN = 1e-3


def index(
    work: Work,
    cif: Path,
    radius: float,
    min_completeness: float,
    out: Path | None,
    overwrite: bool | None,
) -> Outcome:
    scan, crystal = Scan.load(held(work, "spots")), read_crystal(cif)
    work.job.input(cif)
    indexer = Indexer(scan, crystal, radius, min_completeness)

    def progress(share: float) -> None:
        work.job.sleep(0)
        work.job.progress(share, "indexing")

    if not (grains := indexer.search(progress)):
        raise InputError(indexer.why_none())
    rotations = []
    for grain in grains:
        # Of a grain's equivalent orientations, the one with the smallest angle is reported.
        rotations.append(
            crystal.rotations[np.einsum("ij,kji->k", grain.fit.lattice, crystal.rotations).argmax()]
        )
    pairs = list(zip(grains, rotations, strict=True))
    spots = np.concatenate([grain.spots for grain in grains])
    content = packed(
        lattice=[grain.fit.lattice @ turn for grain, turn in pairs],
        position=[grain.fit.position for grain in grains],
        scatter=[grain.fit.scatter for grain in grains],
        completeness=[grain.completeness for grain in grains],
        owner=np.repeat(np.arange(len(grains)), [len(grain.spots) for grain in grains]),
        spots=spots,
        g=np.concatenate(
            [indexer.reflections.g[grain.reflections] @ turn for grain, turn in pairs]
        ),
        power=np.concatenate([indexer.reflections.power[grain.reflections] for grain in grains]),
    )
    path = Output(work.job, work.folder(out), bool(overwrite)).write("indexed", ".npz", content)
    unexplained = len(scan.omega) - len(np.unique(spots))
    result = Indexed(found=len(grains), rejected=indexer.rejected, unexplained=unexplained)
    return Outcome(None, result, holding(work, indexed=path, cif=cif))


def _load(path: Path) -> dict[str, Array]:
    with np.load(path) as stored:
        return dict(stored)


def fit_one(work: Work, spots: Path, indexed: Path, first: int, last: int) -> dict[str, Any]:
    scan, found = Scan.load(spots), _load(indexed)
    good = scan.clean & (np.bincount(found["spots"], minlength=len(scan.clean)) == 1)
    grains = []
    for number in range(first, min(last, len(found["lattice"]))):
        work.job.sleep(0)
        rows = np.flatnonzero(found["owner"] == number)
        if (clean := good[found["spots"][rows]]).sum() >= _ENOUGH_CLEAN:
            rows = rows[clean]
        own, g = found["spots"][rows], found["g"][rows]
        fit = Fit(
            found["lattice"][number],
            found["position"][number],
            found["scatter"][number],
            np.eye(12),
        )
        fit = settle(scan, fit, own, g)
        # A spot's counts go as the volume, |F|², and the time that it takes to cross the sphere.
        speed = np.abs(turned(scan.g[own], scan.omega[own]) @ np.cross([0, 1, 0], scan.beam))
        turn, place, strain = fit.errors
        grain = Grain(
            id=number,
            orientation=Rotation.from_matrix(fit.rotation).as_rotvec().round(8).tolist(),
            position=fit.position.round(5).tolist(),
            strain=fit.strain[VOIGT].round(8).tolist(),
            completeness=round(float(found["completeness"][number]), 3),
            size=float(np.median(scan.intensity[own] * speed / found["power"][rows])),
            spots=len(own),
            orientation_error=round(float(np.degrees(turn)), 5),
            position_error=place.round(5).tolist(),
            strain_error=strain.round(8).tolist(),
            residuals=np.degrees(fit.scatter).round(5).tolist(),
        )
        grains.append(grain.model_dump())
    return {"grains": grains}


def fit(work: Work, out: Path | None, plots: bool, overwrite: bool | None) -> Outcome:
    files = {name: held(work, name) for name in ("spots", "indexed")}
    scan, found, crystal = (
        Scan.load(files["spots"]),
        _load(files["indexed"]),
        read_crystal(held(work, "cif")),
    )
    shared = {name: str(path) for name, path in files.items()}
    steps = [
        Step(work.instrument, "fit_one", shared | {"first": first, "last": first + _GRAINS_A_STEP})
        for first in range(0, len(found["lattice"]), _GRAINS_A_STEP)
    ]
    grains = [
        Grain(**each) for done in all_done(work, steps, "grains") for each in done.result["grains"]
    ]
    mean = np.mean([grain.size for grain in grains])
    for grain in grains:
        grain.size = float(f"{grain.size / mean:.3g}")
    table, output = _tables.Table.of(grains), Output(work.job, work.folder(out), bool(overwrite))
    residuals = np.radians([grain.residuals for grain in grains]) * [
        scan.distance,
        scan.distance,
        1,
    ]
    path = output.write("grains", ".out", _tables.hexrd_text(table, residuals))
    output.write("midas-Grains", ".csv", _tables.midas_text(table, residuals, crystal))
    full = output.table("grains", _tables.COLUMNS, map(_tables.row_of, grains))
    explained = np.isin(np.arange(len(scan.omega)), found["spots"])
    notes, report = _doubts(scan, table, explained, norm(found["g"]).max()), None
    if plots:
        from sciborg_instruments.grains._report import page

        owner = found["owner"]
        g = np.einsum("nij,nj->ni", table.lattices[owner], found["g"])
        misfit = scan.misfit(found["spots"], g, table.positions[owner])
        report = output.write(
            "grains", ".html", page(crystal, grains, scan, explained, misfit, notes)
        )
    result = Fitted(
        found=len(grains),
        spots=len(explained),
        unexplained=int((~explained).sum()),
        table=str(full),
        report=str(report) if report else None,
        grains=grains,
        notice=" ".join(filter(None, [*notes, output.note])) or None,
    )
    return Outcome(None, result, holding(work, table=path, fitted=full))


def _doubts(scan: Scan, table: _tables.Table, explained: Array, reach: float) -> list[str]:
    notes, within = [], norm(scan.g) < 1.01 * reach
    if (left := scan.intensity[within & ~explained].sum() / scan.intensity[within].sum()) > 0.5:
        notes.append(
            f"The unexplained spots have {left:.0%} of the intensity: there may be another phase, "
            "more grains than can be told apart, or a wrong geometry."
        )
    if abs(swelling := np.trace(table.strains.mean(0)) / 3) > _SUSPECT_STRAIN:
        notes.append(
            f"The grains' mean hydrostatic strain is {swelling * 1e6:,.0f} µε. Unless the sample is hot "
            "or under pressure, the cell, the distance or the energy is off by that much."
        )
    return notes


def simulate(
    work: Work,
    cif: Path,
    count: int,
    energy: float,
    missing: float,
    spurious: float,
    seed: int,
    out: Path | None,
    overwrite: bool | None,
) -> dict[str, Any]:
    work.job.input(cif)
    made = _simulation.simulate(
        read_crystal(cif), count, KEV_ANGSTROMS / energy, missing, spurious, seed
    )
    truth = _tables.Table(
        np.arange(count), made.rotations, made.positions, made.strains, np.ones(count)
    )
    output = Output(work.job, work.folder(out), bool(overwrite))
    files = {
        "frames": output.write("frames", ".npz", made.cache),
        "geometry": output.write("instrument", ".yml", made.instrument),
        "truth": output.write("truth", ".out", _tables.hexrd_text(truth, np.zeros((count, 3)))),
    }
    named = {name: str(path) for name, path in files.items()}
    return {"count": count, "spots": made.spots, **named, "notice": output.note}
