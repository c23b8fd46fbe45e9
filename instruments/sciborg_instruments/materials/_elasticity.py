"""A crystal's stiffness from its independent constants, and its slip systems."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import gemmi
import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.materials._crystal import Array, Crystal, parse_crystal
from sciborg_instruments.materials._table import PHASES, Phase

CONSTANTS = {
    3: "11 12 44".split(),
    5: "11 12 13 33 44".split(),
    6: "11 12 13 14 33 44".split(),
    9: "11 12 13 22 23 33 44 55 66".split(),
    21: [f"{i}{j}" for i in range(1, 7) for j in range(i, 7)],
}
_PLACES = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
_FCC = {"{111}<110>": ((1, 1, 1), (1, -1, 0))}
_FACES = np.array([[0, 0, 0], [0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
_SITES = {
    225: _FACES,
    227: np.concatenate([_FACES, _FACES + 0.25]),
    229: np.array([[0, 0, 0], [0.5, 0.5, 0.5]]),
    194: np.array([[0, 0, 0], [1 / 3, 2 / 3, 0.5]]),
}
_SLIP = {
    225: _FCC,
    227: _FCC,
    229: {"{110}<111>": ((1, 1, 0), (1, -1, 1)), "{112}<111>": ((1, 1, 2), (1, 1, -1))},
    194: {
        "basal": ((0, 0, 1), (1, 0, 0)),
        "prismatic": ((0, 1, 0), (1, 0, 0)),
        "pyramidal<c+a>": ((1, 0, 1), (-1, 0, 1)),
    },
}


def stiffness_tensor(constants: Sequence[float], crystal: Crystal) -> Array:
    """C[i, j, k, l] in the crystal's frame, from Voigt constants that must suit its symmetry."""
    tetragonal = len(constants) == 6 and crystal.group.crystal_system_str() == "tetragonal"
    if len(constants) not in CONSTANTS:
        raise InputError("A stiffness has 3, 5, 6, 9 or 21 constants, in GPa: see docs/grains.md.")
    names = "11 12 13 33 44 66".split() if tetragonal else CONSTANTS[len(constants)]
    c = dict(zip(names, constants, strict=True))
    if len(c) == 3:
        c |= {"13": c["12"], "33": c["11"], "66": c["44"]}
    if len(constants) < 9:
        implied = {"22": c["11"], "23": c["13"], "55": c["44"], "66": (c["11"] - c["12"]) / 2}
        c = implied | {"24": -c.get("14", 0), "56": c.get("14", 0)} | c
    matrix = np.zeros((6, 6))
    for name, value in c.items():
        i, j = int(name[0]) - 1, int(name[1]) - 1
        matrix[i, j] = matrix[j, i] = value
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix).min() <= 0:
        raise InputError(
            f"No stable crystal has that stiffness. The order is C{', C'.join(names)}."
        )
    if matrix.max() > 2000:
        raise InputError(
            f"{matrix.max():g} GPa is stiffer than diamond. Give the constants in GPa."
        )
    tensor = matrix[_PLACES[:, :, None, None], _PLACES]
    if len(constants) < 21:
        tensor = _turned(tensor, crystal.in_usual_axes()[1])
    for rotation in crystal.rotations:
        if np.abs(_turned(tensor, rotation) - tensor).max() > 0.01 * matrix.max():
            raise InputError(
                f"That stiffness does not have the symmetry of {crystal.name} ({crystal.group.hm})."
            )
    return np.asarray(tensor)


def _turned(tensor: Array, r: Array) -> Array:
    return np.asarray(np.einsum("ai,bj,ck,dl,ijkl->abcd", r, r, r, r, tensor, optimize=True))


def in_table(crystal: Crystal) -> Phase | None:
    """The table's phase with the same group and atoms, and a cell within 1%."""
    crystal = crystal.in_usual_axes()[0]
    near = [p for p in PHASES if np.allclose(p.cell, crystal.cell, rtol=0.01) and p.stiffness]
    for phase in sorted(near, key=lambda p: abs(p.cell[0] - crystal.cell[0])):
        known = parse_crystal(phase.cif, phase.name)
        # The atoms' places tell apart two settings, between which C14 changes its sign.
        ours, theirs = (np.array([atom[2:] for atom in c.atoms]) for c in (crystal, known))
        if known.group.number != crystal.group.number or len(ours) != len(theirs):
            continue
        apart = np.abs((ours[:, None] - theirs + 0.5) % 1 - 0.5).max(2).min(1).max()
        elements = {atom[0] for atom in known.atoms} == {atom[0] for atom in crystal.atoms}
        if elements and (len(phase.stiffness) != 6 or apart < 0.02):
            return phase
    return None


def slip_systems(crystal: Crystal) -> dict[str, tuple[Array, Array]]:
    """Each family's unit normals and directions. Only the simple metals' structures have any."""
    if not (number := _simple_structure(crystal)):
        return {}
    rotations, found = replace(crystal, group=gemmi.SpaceGroup(number)).rotations, {}
    for name, (plane, direction) in _SLIP[number].items():
        pair = crystal.reciprocal @ plane, crystal.axes @ direction
        normals, directions = (rotations @ (v / np.linalg.norm(v)) for v in pair)
        found[name] = normals, directions
    return found


def _simple_structure(crystal: Crystal) -> int | None:
    """The group of the structure that the sites make, whatever the CIF's own. An alloy shares them."""
    a, b, c, *angles = crystal.cell
    cubic = np.allclose([b / a, c / a, *angles], [1, 1, 90, 90, 90], rtol=1e-3)
    packed = np.allclose([b / a, *angles], [1, 90, 90, 120], rtol=1e-3) and 1.5 < c / a < 1.95
    possible = [225, 227, 229] * cubic + [194] * packed
    places = np.array([atom[2:] for atom in crystal.atoms]).reshape(-1, 3)
    shares = _coincide(places, places) * [atom[1] for atom in crystal.atoms]
    # Atoms in a few of the gaps, as carbon in steel, leave the structure as it is.
    if not (filled := shares.sum(1) > 0.5).any():
        return int(crystal.group.number) if crystal.group.number in possible else None
    mixes = shares[filled] @ [gemmi.Element(atom[0]).atomic_number for atom in crystal.atoms]
    for number, sense in product(possible if np.ptp(mixes) < 0.1 else (), (1, -1)):
        same = _coincide(sense * (places[filled] - places[filled][0]), _SITES[number])
        if same.any(0).all() and same.any(1).all():
            return number
    return None


def _coincide(first: Array, second: Array) -> Array:
    return np.asarray((np.abs((first[:, None] - second + 0.5) % 1 - 0.5) < 0.01).all(2))
