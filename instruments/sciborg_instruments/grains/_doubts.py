"""Marks the fitted grains that may not be what they seem, and says what is suspect about a map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from sciborg_instruments.grains._results import Doubt, Grain
from sciborg_instruments.grains._rivals import distortion
from sciborg_instruments.grains._scan import Scan, norm, rows_by_grain
from sciborg_instruments.grains._tables import Table
from sciborg_instruments.materials._crystal import Crystal
from sciborg_instruments.xrd._geometry import Array

_SUSPECT_MEAN, _SUSPECT_SWELLING, _SUSPECT_DISTORTION = 1e-3, 3e-3, 7e-3
_PEERS, _NAMED = 15, 10
_LOOSE, _BROAD = 3.0, (1.1, 1.4)
_WAVE = 0.25  # pixels
_BESIDE = np.radians(2)
_MEANINGS: dict[Doubt, str] = {
    "orientation": "another orientation explains the spots as well, or there is a twin within. "
    "The orientation, strain and stress may be the wrong variant's",
    "merged": "the spots are broad, doubled or shared. Each may be two grains or a bent one, and "
    "is less certain than its standard errors say",
    "phase": "the cell is far from the other grains'. Each may be another phase, and then its "
    "strain and stress are not real",
}


def of_another_phase(table: Table) -> Array:
    swelling, shear = np.trace(table.strains, axis1=1, axis2=2) / 3, distortion(table.strains)
    # Of two equal populations, the one nearer to the CIF is the phase that was asked for.
    usual = min((np.percentile(swelling, 50, method=m) for m in ("lower", "higher")), key=abs)
    sheared = shear > max(_SUSPECT_DISTORTION, 4 * np.percentile(shear, 50, method="lower"))
    return np.asarray(sheared | (np.abs(swelling - usual) > _SUSPECT_SWELLING))


def merged(scan: Scan, grains: Sequence[Grain], owner: Array, spots: Array) -> Array:
    """Two grains whose spots touch fit as one. Its spots are then broad or loose."""
    rows = rows_by_grain(owner)
    if len(grains) < 2:
        return np.zeros(len(grains), bool)
    floor = np.degrees([0.03 * scan.pixel / scan.distance] * 2 + [0.1 * scan.step])
    signs = np.maximum([grain.residuals for grain in grains], floor)
    least = signs
    if scan.widths is not None:
        widths = [scan.widths[spots[r]] for r in rows]
        # A narrow spot falls in one frame or two by chance, so the median's lower bound is tested.
        bounds = [np.quantile(w, max(0.5 - len(w) ** -0.5, 0), 0) for w in widths]
        least = np.column_stack([signs, bounds])
        signs = np.column_stack([signs, [np.median(w, 0) for w in widths]])
    # Scatter and width go with brightness, so each grain is held against those of its own size.
    sizes = np.log([[grain.size] for grain in grains])
    peers = cKDTree(sizes).query(sizes, min(_PEERS + 1, len(grains)))[1]
    usual = np.percentile(signs[peers], 50, axis=1, method="lower")
    unlike = np.median(np.abs(signs[peers] / usual[:, None] - 1), 1)
    limits = np.clip(1 + 8 * unlike, _BROAD[len(grains) < 5], _BROAD[1])
    limits[:, :3] = _LOOSE
    return np.asarray((least > usual * limits).any(1))


def doubled(scan: Scan, table: Table, spots: Array, g: Array) -> Array:
    """Whether unexplained spots lie beside a grain's reflections, and not beside their mirror images."""
    bright = scan.intensity > np.percentile(scan.intensity[spots], 10)
    free = np.setdiff1d(np.flatnonzero(bright), spots)

    def places(g: Array, side: Array) -> Array:
        return np.column_stack([g / norm(g)[:, None], 3 * np.log(norm(g)), side])

    tree, counts = cKDTree(places(scan.g[free], scan.side[free])), []
    due = [
        scan.predict(g @ m.T, p)[1:] for m, p in zip(table.lattices, table.positions, strict=True)
    ]
    for x in (1, -1):
        near = [
            np.unique(tree.query(places(at * [x, 1, 1], side), distance_upper_bound=_BESIDE)[1])
            for side, at in due
        ]
        # A spot that is beside two grains is theirs, run together.
        lone = np.bincount(np.concatenate(near), minlength=len(free) + 1) == 1
        counts.append(np.array([lone[each[each < len(free)]].sum() for each in near]))
    return np.asarray(counts[0] > 2 * counts[1] + [5 + 0.1 * len(side) for side, _ in due])


def about_grains(ids: dict[Doubt, list[int]]) -> list[str]:
    notes = []
    for doubt, some in ids.items():
        named = ", ".join(map(str, some[:_NAMED]))
        more = f" and {len(some) - _NAMED:,} more" * (len(some) > _NAMED)
        if some:
            notes.append(
                f"In doubt ({doubt}), grain{'s' * (len(some) > 1)} {named}{more}: {_MEANINGS[doubt]}."
            )
    return notes


def about_geometry(scan: Scan, spots: Array, misfit: Array) -> list[str]:
    """A wrong centre or tilt leaves a wave round the rings, which no grain's fit can take up."""
    x, y, _ = scan.points[spots].T
    angle, radius = np.arctan2(y, x), np.hypot(x, y)
    waves = np.array([part(n * angle) for n in (1, 2) for part in (np.sin, np.cos)])
    shapes = np.concatenate([waves, waves * radius, waves * radius**2]).T
    pixels = misfit[:, :2] * scan.distance / scan.pixel
    common = shapes @ np.linalg.lstsq(shapes, pixels)[0]
    if (size := np.sqrt((common**2).sum(1).mean())) < max(
        _WAVE, 0.7 * norm(pixels - common).mean()
    ):
        return []
    return [
        f"The spots are out by {size:.1f} pixels in a pattern round the rings, which the standard "
        "errors leave out. If the positions and strains matter, check the centre, tilts and distortion."
    ]


def about_map(
    scan: Scan, crystal: Crystal, table: Table, explained: Array, reach: float
) -> list[str]:
    notes, within = [], norm(scan.g) < 1.01 * reach
    if (left := scan.intensity[within & ~explained].sum() / scan.intensity[within].sum()) > 0.5:
        notes.append(
            f"The unexplained spots have {left:.0%} of the intensity: there may be another phase, "
            "more grains than can be told apart, or a wrong geometry."
        )
    if abs(swelling := np.trace(table.strains.mean(0)) / 3) > _SUSPECT_MEAN:
        notes.append(
            f"The grains' mean hydrostatic strain is {swelling * 1e6:,.0f} µε. Unless the sample is hot "
            "or under pressure, the cell, the distance or the energy is off by that much."
        )
    shear = np.median(distortion(table.strains))
    if shear > _SUSPECT_DISTORTION and not _is_a_load(crystal, table):
        notes.append(
            f"The grains' median deviatoric strain is {shear * 1e6:,.0f} µε. Unless the sample is "
            "under a high load, check the shape of the CIF's cell, and the geometry."
        )
    return notes


def _is_a_load(crystal: Crystal, table: Table) -> bool:
    """A load strains the grains alike in the sample's frame, and a wrong cell in the crystal's."""
    own = table.rotations.swapaxes(1, 2) @ table.strains @ table.rotations
    cell = (crystal.rotations @ own.mean(0) @ crystal.rotations.swapaxes(1, 2)).mean(0)
    left = [np.median(distortion(e)) for e in (table.strains - table.strains.mean(0), own - cell)]
    return len(own) > 2 and bool(left[0] < left[1] / 2)
