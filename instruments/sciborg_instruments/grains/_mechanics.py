"""The commands for stress, misorientation, and following grains from one load step to the next."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from scipy.special import stdtrit

from sciborg_graph import InputError
from sciborg_instruments.grains._fitting import VOIGT
from sciborg_instruments.grains._held import held
from sciborg_instruments.grains._results import Matches, Misorientation, Stress, Stresses
from sciborg_instruments.grains._tables import DOUBTS, PARTS, Table
from sciborg_instruments.materials._crystal import Crystal, read_crystal
from sciborg_instruments.materials._elasticity import in_table, slip_systems, stiffness_tensor
from sciborg_instruments.materials._table import phase_named
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._writing import Output

_LISTED = 12
_NEGLIGIBLE = 20.0  # MPa
_LEAST_SHARED_TURN = 0.2  # degrees


def compute_stress(
    work: Work,
    material: str | None,
    stiffness: list[float] | None,
    load_axis: list[float] | None,
    equilibrium: bool | None,
    applied: float | None,
    out: Path | None,
    overwrite: bool | None,
) -> Stresses:
    table, crystal = Table.read(held(work, "table")), read_crystal(held(work, "cif"))
    with (fitted := held(work, "fitted")).open(newline="") as file:
        rows = list(csv.DictReader(file))
    doubts = {name: [int(row.get(name, 0)) for row in rows] for name in DOUBTS.values()}
    # The stress of what may be another phase would spoil every other grain's correction.
    foreign = np.array(doubts[DOUBTS["phase"]], bool)
    foreign &= not foreign.all()
    sizes = np.array([float(row["size"]) for row in rows]) * ~foreign
    tensor, source = _stiffness(crystal, material, stiffness)
    axis = np.array(load_axis or [0, 1, 0], float)
    if not axis.any():
        raise InputError("The load axis has no direction.")
    axis /= np.linalg.norm(axis)
    stresses = hooke(table.rotations, table.strains, tensor)
    # An error in the unstrained cell looks like the same hydrostatic strain in every grain.
    per_strain = hooke(table.rotations, np.eye(3), tensor)
    unit = np.average(per_strain, 0, sizes)
    excess = np.average(stresses, 0, sizes) - (applied or 0) * np.outer(axis, axis)
    correction = float((excess * unit).sum() / (unit * unit).sum())
    balanced, imbalance = stresses - correction * per_strain, excess - correction * unit
    balance = (
        f"by {correction * 1e6:+,.0f} µε, to bring the mean hydrostatic stress nearest to that of "
        f"an applied {applied or 0:g} MPa"
    )
    if equilibrium:
        stresses = balanced
        said = f"The unstrained cell was corrected {balance}. The grain tables' strains were not."
    else:
        said = f"The unstrained cell was not corrected. Equilibrium would change it {balance}."
    said += _about_imbalance(imbalance, balanced, sizes, bool(equilibrium) or applied is not None)
    said += _about_shape(crystal, table.rotations[~foreign], balanced[~foreign], bool(equilibrium))
    if foreign.any():
        said += " The means leave out the grains that may be another phase."
    hydrostatic = np.trace(stresses, axis1=1, axis2=2) / 3
    mises = np.sqrt(1.5 * ((stresses - hydrostatic[:, None, None] * np.eye(3)) ** 2).sum((1, 2)))
    pull = axis @ table.rotations
    schmid = {
        name: np.abs((pull @ normals.T) * (pull @ directions.T)).max(1)
        for name, (normals, directions) in slip_systems(crystal).items()
    }
    if not schmid:
        said += (
            f" Schmid factors are left out: {crystal.name} is not an fcc, bcc, hcp or diamond "
            "structure in its usual cell, and only their slip systems are known."
        )
    elif not crystal.atoms:
        said += (
            f" The CIF has no atoms, so the Schmid factors assume slip on {', '.join(schmid)}, as "
            "in a metal of its space group."
        )
    grains = [
        Stress(
            id=number,
            stress=stresses[n][VOIGT].round(2).tolist(),
            von_mises=round(mises[n], 2),
            hydrostatic=round(hydrostatic[n], 2),
            schmid={name: round(factors[n], 4) for name, factors in schmid.items()},
        )
        for n, number in enumerate(table.ids.tolist())
    ]
    head = [
        "id",
        *(
            f"{name} (MPa)"
            for name in [*(f"stress_{p}" for p in PARTS), "von_mises", "hydrostatic"]
        ),
    ]
    head += [*(f"schmid {name}" for name in schmid), "cell_correction_applied", *doubts]
    head += [f"stress_{p}_error (MPa)" for p in PARTS]
    errors = _stress_errors(table.rotations, rows, tensor).round(2).tolist()
    taken = round(correction, 8) if equilibrium else 0
    cells = (
        [g.id, *g.stress, g.von_mises, g.hydrostatic, *g.schmid.values(), taken, *marks, *error]
        for g, error, *marks in zip(grains, errors, *doubts.values(), strict=True)
    )
    # It takes its table's number, so that stresses-2.csv is of grains-2.csv.
    stem = fitted.stem.replace("grains", "stresses")
    path = Output(work.job, work.folder(out), bool(overwrite)).table(stem, head, cells)
    lines = [
        f"Grain {g.id}: von Mises {g.von_mises:.0f} MPa, hydrostatic {g.hydrostatic:z.0f} MPa"
        + "".join(f" (in doubt: {doubt})" for doubt, name in DOUBTS.items() if doubts[name][n])
        for n, g in enumerate(grains if len(grains) <= _LISTED else ())
    ]
    return Stresses(
        mean_von_mises=round(float(np.average(mises, 0, sizes)), 2),
        cell_correction=round(correction, 8),
        corrected=bool(equilibrium),
        table=str(path),
        stresses=grains,
        notice="\n".join([*lines, f"Stiffness: {source}. {said}"]),
        imbalance=imbalance[VOIGT].round(2).tolist(),
    )


def _about_imbalance(imbalance: Array, stresses: Array, sizes: Array, asked: bool) -> str:
    """A change of the cell's scale cannot balance the deviatoric part, which tests the stated load."""
    if not asked:
        return ""
    parts = ", ".join(f"{value:z.0f}" for value in imbalance[VOIGT])
    said = f" With that, the mean stress less the applied is ({parts}) MPa, as {', '.join(PARTS)}."
    shares = sizes / sizes.sum()
    squares = ((stresses - np.average(stresses, 0, sizes)) ** 2).sum((1, 2))
    error = np.sqrt(shares**2 @ squares / max(1 - shares @ shares, 1e-9))
    if np.linalg.norm(imbalance) > max(2 * error, _NEGLIGIBLE):
        said += (
            " The grains do not balance that load, so the correction is not to be trusted. Check "
            "--applied and --load-axis, that the grains fill a cross-section, and the shape of the "
            "CIF's cell, such as c/a, which the correction leaves as it is."
        )
    return said


def _about_shape(crystal: Crystal, rotations: Array, stresses: Array, corrected: bool) -> str:
    """A cell of the wrong shape stresses all grains alike in their own frames, which no load does.

    So do their neighbours after cooling. Equilibrium cannot tell the two apart, and mends neither.
    """
    if crystal.group.crystal_system_str() == "cubic":
        return ""
    if (count := len(stresses)) > 2:
        own = rotations.swapaxes(1, 2) @ (stresses - stresses.mean(0)) @ rotations
        own = (crystal.rotations @ own[:, None] @ crystal.rotations.swapaxes(1, 2)).mean(1)
        own -= np.trace(own, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
        shared, error = np.linalg.norm(own.mean(0)), np.sqrt(own.var(0, ddof=1).sum() / count)
        if shared > max(stdtrit(count - 1, 0.99) * error, _NEGLIGIBLE):
            return (
                f" The grains share a von Mises stress of {np.sqrt(1.5) * shared:.0f} MPa in their "
                "crystal frames. Unless it is left from cooling or forming, the unstrained cell has "
                "another shape than the CIF's (such as c/a, when hot), and the stresses are out by "
                "that much, with or without --equilibrium. Give a CIF of the cell at this temperature."
            )
    return " The correction scales all axes alike, though heat does not." * corrected


def _stress_errors(rotations: Array, rows: list[dict[str, str]], tensor: Array) -> Array:
    """From the strains' standard errors, taken as independent."""
    errors = np.array([[float(row[f"strain_{p}_error"]) for p in PARTS] for row in rows])
    units = np.zeros((6, 3, 3))
    units[range(6), *VOIGT] = units[range(6), *VOIGT[::-1]] = 1
    each = np.array([hooke(rotations, unit, tensor)[:, *VOIGT] for unit in units])
    return np.asarray(np.linalg.norm(each * errors.T[..., None], axis=0))


def _stiffness(
    crystal: Crystal, material: str | None, given: list[float] | None
) -> tuple[Array, str]:
    if material and given:
        raise InputError("Give a material or a stiffness, and not both.")
    if given:
        return stiffness_tensor(given, crystal), "as given"
    phase = phase_named(material) if material else in_table(crystal)
    if not phase or not phase.stiffness:
        raise InputError(
            f"The table has no stiffness for {material or crystal.name}. Give its constants "
            "(--stiffness), or name the material whose constants to use (--material)."
        )
    return stiffness_tensor(
        phase.stiffness, crystal
    ), f"that of {phase.name} ({phase.stiffness_source})"


def hooke(rotations: Array, strains: Array, tensor: Array) -> Array:
    """Stresses in MPa in the sample's frame, from a stiffness in GPa in the crystal's."""
    back = rotations.swapaxes(1, 2)
    own = np.einsum("ijkl,nkl->nij", tensor, back @ strains @ rotations)
    return np.asarray(1000 * rotations @ own @ back)


def smallest_turns(first: Array, second: Array, crystal: Crystal) -> Array:
    """From each first orientation to its second, as rotation vectors in the first crystal's frame."""
    between = first.swapaxes(1, 2) @ second
    best = np.einsum("nij,kji->nk", between, crystal.rotations).argmax(1)
    return np.asarray(Rotation.from_matrix(between @ crystal.rotations[best]).as_rotvec())


def misorientation(
    work: Work, first: list[float], second: list[float], cif: Path
) -> Misorientation:
    work.job.input(cif)
    one, other = (Rotation.from_rotvec([vector]).as_matrix() for vector in (first, second))
    turn = smallest_turns(one, other, read_crystal(cif))[0]
    angle = float(np.linalg.norm(turn))
    return Misorientation(
        angle=round(np.degrees(angle), 4), axis=(turn / max(angle, 1e-9)).round(4).tolist()
    )


def pair_up(
    before: Table, after: Table, crystal: Crystal, max_angle: float, max_shift: float
) -> list[tuple[int, int, float, float]]:
    """Rows of each table, with their misorientation and shift. The closest pairs are made first."""
    ours = Rotation.from_matrix(before.rotations).as_quat()
    theirs = Rotation.from_matrix(
        (after.rotations[:, None] @ crystal.rotations).reshape(-1, 3, 3)
    ).as_quat()
    near = cKDTree(np.concatenate([theirs, -theirs])).query_ball_point(
        ours, np.radians(max_angle) / 2
    )
    first = np.repeat(np.arange(len(ours)), [len(each) for each in near])
    if not len(first):
        return []
    second = np.concatenate(near).astype(int) % len(theirs) // len(crystal.rotations)
    turns = smallest_turns(before.rotations[first], after.rotations[second], crystal)
    angles = np.degrees(np.linalg.norm(turns, axis=1))
    shifts = np.linalg.norm(before.positions[first] - after.positions[second], axis=1)
    pairs, left, right = [], set(), set()
    for n in np.argsort(np.hypot(angles / max_angle, shifts / max_shift)):
        if shifts[n] <= max_shift and first[n] not in left and second[n] not in right:
            left.add(first[n])
            right.add(second[n])
            pairs.append((int(first[n]), int(second[n]), float(angles[n]), float(shifts[n])))
    return sorted(pairs)


def match_grains(
    work: Work,
    before: Path,
    after: Path,
    cif: Path,
    max_angle: float,
    max_shift: float,
    out: Path | None,
    overwrite: bool | None,
) -> Matches:
    old, new = Table.read(before), Table.read(after)
    found = pair_up(old, new, crystal := read_crystal(cif), max_angle, max_shift)
    for path in (before, after, cif):
        work.job.input(path)
    pairs = [[int(old.ids[i]), int(new.ids[j])] for i, j, *_ in found]
    head = [
        "before",
        "after",
        "misorientation (deg)",
        "shift (mm)",
        *(f"{name}_change_{p}" for name in ("strain", "corotated") for p in PARTS),
    ]
    turns = [
        old.rotations[i] @ smallest_turns(old.rotations[[i]], new.rotations[[j]], crystal)[0]
        for i, j, *_ in found
    ]
    matrices = [Rotation.from_rotvec(turn).as_matrix() for turn in turns]
    notes = _about_turn(turns), _about_unmatched(old, new, crystal, max_angle, len(pairs))
    rows = (
        [
            *pair,
            round(angle, 4),
            round(shift, 5),
            *(new.strains[j] - old.strains[i])[VOIGT].round(8).tolist(),
            *(turn.T @ new.strains[j] @ turn - old.strains[i])[VOIGT].round(8).tolist(),
        ]
        for pair, (i, j, angle, shift), turn in zip(pairs, found, matrices, strict=True)
    )
    return Matches(
        matched=len(pairs),
        lost=sorted(set(old.ids.tolist()) - {pair[0] for pair in pairs}),
        new=sorted(set(new.ids.tolist()) - {pair[1] for pair in pairs}),
        table=str(Output(work.job, work.folder(out), bool(overwrite)).table("matches", head, rows)),
        pairs=pairs,
        notice=" ".join(filter(None, notes)) or None,
    )


def _about_turn(turns: list[Array]) -> str | None:
    """Whether the grains have turned as one body. These are rotation vectors in the sample's frame."""
    if not turns:
        return None
    shared = np.median(turns, 0)
    angle, apart = np.linalg.norm(shared), np.median(np.linalg.norm(turns - shared, axis=1))
    if angle < max(np.radians(_LEAST_SHARED_TURN), apart):
        return None
    axis = ", ".join(f"{value:z.2f}" for value in shared / angle)
    return (
        f"The grains share a turn of {np.degrees(angle):.2f}° about ({axis}), as when a sample is "
        "remounted. strain_change subtracts strains in each scan's own frame, and so includes that "
        "turn. corotated_change leaves it out."
    )


def _about_unmatched(
    old: Table, new: Table, crystal: Crystal, max_angle: float, matched: int
) -> str | None:
    """Whether the whole sample has moved, or else why most grains may have no match."""
    most = min(len(old.ids), len(new.ids))
    turned = pair_up(old, new, crystal, max_angle, np.inf)
    if len(turned) - matched > 0.1 * most:
        shifts = [new.positions[j] - old.positions[i] for i, j, *_ in turned]
        shift = ", ".join(f"{value:z.3f}" for value in np.median(shifts, 0))
        return (
            f"{len(turned):,} grains match by orientation alone, with a median shift of ({shift}) mm. "
            "If the sample moved, raise --max-shift."
        )
    if matched < most / 2:
        return (
            "Most grains have no match. Check the phase, and that both scans lit the same layer "
            "with the same zero of ω. If the grains turned, raise --max-angle."
        )
    return None
