"""Grain tables: our own, hexrd's grains.out and MIDAS's Grains.csv."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from sciborg_graph import InputError, read_text
from sciborg_instruments.grains._fitting import VOIGT
from sciborg_instruments.grains._geometry_files import FROM_MIDAS
from sciborg_instruments.grains._results import Doubt, Grain
from sciborg_instruments.materials._crystal import Crystal
from sciborg_instruments.xrd._geometry import Array

PARTS = "11 22 33 23 13 12".split()
DOUBTS: dict[Doubt, str] = {doubt: f"doubt_{doubt}" for doubt in get_args(Doubt)}
COLUMNS = [
    "id",
    *(f"orientation_{axis} (rad)" for axis in "xyz"),
    *(f"{axis} (mm)" for axis in "xyz"),
    *(f"strain_{part}" for part in PARTS),
    *("completeness", "size", "spots", "orientation_error (deg)"),
    *(f"{axis}_error (mm)" for axis in "xyz"),
    *(f"strain_{part}_error" for part in PARTS),
    *(f"residual_{angle} (deg)" for angle in ("two_theta", "ring", "omega")),
    *DOUBTS.values(),
]
_SQUARE = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])


@dataclass(frozen=True)
class Table:
    """Grains as arrays, in hexrd's frames. Rotations and strains are matrices."""

    ids: Array
    rotations: Array
    positions: Array
    strains: Array
    completeness: Array

    @classmethod
    def of(cls, grains: Sequence[Grain]) -> Table:
        rows = np.array([row_of(grain) for grain in grains])
        return cls._of_columns(rows[:, 0], rows[:, 1:7], rows[:, 7:13], rows[:, 13])

    @classmethod
    def read(cls, path: Path) -> Table:
        lines = read_text(path, "grain table", 20).splitlines()
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = np.loadtxt(lines, ndmin=2)
            if rows.shape[1] != 21 or len(set(rows[:, 0])) < len(rows):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path} is not a grains.out, which has a line of 21 numbers for each grain."
            ) from None
        # hexrd keeps a line for a grain that it could not fit.
        rows = rows[np.isfinite(rows).all(1) & (rows[:, 1] > 0)]
        if not len(rows):
            raise InputError(f"{path} has no fitted grains.")
        return cls._of_columns(rows[:, 0], rows[:, 3:9], rows[:, 15:], rows[:, 1])

    @classmethod
    def _of_columns(cls, ids: Array, placed: Array, strains: Array, completeness: Array) -> Table:
        rotations = Rotation.from_rotvec(placed[:, :3]).as_matrix()
        return cls(ids.astype(int), rotations, placed[:, 3:], strains[:, _SQUARE], completeness)

    @property
    def lattices(self) -> Array:
        return np.asarray(expm(-self.strains) @ self.rotations)


def row_of(grain: Grain) -> list[float]:
    values = grain.model_dump() | {"doubts": [int(doubt in grain.doubts) for doubt in DOUBTS]}
    return [n for value in values.values() for n in (value if isinstance(value, list) else [value])]


def hexrd_text(table: Table, residuals: Array) -> str:
    """`residuals` are in mm, mm and radians, which hexrd's chi² adds together."""
    places = [f"[{i},{j}]" for i, j in zip(*VOIGT, strict=True)]
    head = ["# grain ID", "completeness", "chi^2"]
    head += [f"{name}[{n}]" for name in ("exp_map_c", "t_vec_c") for n in range(3)]
    head += [f"inv(V_s){place}{'*sqrt(2)' * (n > 2)}" for n, place in enumerate(places)]
    head += [f"ln(V_s){place}" for place in places]
    columns = [
        table.completeness,
        (residuals**2).mean(1),
        Rotation.from_matrix(table.rotations).as_rotvec(),
        table.positions,
        expm(-table.strains)[:, *VOIGT] * np.repeat([1, np.sqrt(2)], 3),
        table.strains[:, *VOIGT],
    ]
    rows = zip(table.ids, np.column_stack(columns), strict=True)
    lines = [head] + [[str(number), *(f"{value:.12e}" for value in row)] for number, row in rows]
    return "".join("  ".join(line) + "\n" for line in lines)


def midas_text(table: Table, residuals: Array, crystal: Crystal) -> str:
    """In MIDAS's laboratory frame and microns. Its crystal frame has a* along x and c along z."""
    theirs = np.linalg.cholesky(crystal.reciprocal.T @ crystal.reciprocal).T
    rotations = FROM_MIDAS.T @ table.rotations @ crystal.reciprocal @ np.linalg.inv(theirs)
    strains = 1e6 * FROM_MIDAS.T @ table.strains @ FROM_MIDAS
    axes = expm(table.strains) @ table.rotations @ crystal.axes
    lengths = np.linalg.norm(axes, axis=1)
    cosines = axes.swapaxes(1, 2) @ axes / lengths[:, None] / lengths[:, :, None]
    unknown = np.full(len(axes), np.nan)
    with warnings.catch_warnings(action="ignore"):
        euler = Rotation.from_matrix(rotations).as_euler("ZXZ") % (2 * np.pi)
    columns = [
        rotations.reshape(-1, 9),
        1000 * table.positions @ FROM_MIDAS,
        lengths,
        np.degrees(np.arccos(cosines[:, *VOIGT][:, 3:])),
        1000 * np.hypot(residuals[:, 0], residuals[:, 1]),
        np.degrees(residuals[:, 2]),
        unknown,
        unknown,
        table.completeness,
        strains.reshape(-1, 9),
        strains.reshape(-1, 9),
        unknown,
        np.ones(len(axes)),
        euler,
    ]
    nine = [f"{i}{j}" for i in "123" for j in "123"]
    head = ["%GrainID", *(f"O{n}" for n in nine)]
    head += "X Y Z a b c alpha beta gamma DiffPos DiffOme DiffAngle GrainRadius Confidence".split()
    head += [f"{name}{n}" for name in ("eFab", "eKen") for n in nine]
    head += "RMSErrorStrain PhaseNr Eul0 Eul1 Eul2".split()
    lines = [f"%NumGrains {len(axes)}", "%BeamCenter 0", "%BeamThickness 0", "%GlobalPosition 0"]
    lines += ["%NumPhases 1", "%PhaseInfo", f"%\tSpaceGroup:{crystal.group.number}"]
    lines += [
        "%\tLattice Parameter: " + " ".join(f"{value:f}" for value in crystal.cell),
        "\t".join(head),
    ]
    for number, row in zip(table.ids, np.column_stack(columns), strict=True):
        lines.append("\t".join([str(number + 1), *(f"{value:.9g}" for value in row)]))
    return "\n".join(lines) + "\n"
