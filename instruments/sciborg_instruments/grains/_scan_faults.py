"""Finds the faults of a scan, from what all its grains' spots have in common.

A grain's own errors differ from grain to grain. A misfit that they share, against ω or round the
rings, is the scan's. It is named, and what it may do to each grain is added to the standard errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import stdtrit

from sciborg_instruments.grains._fitting import VOIGT, Fit, settle
from sciborg_instruments.grains._results import Grain
from sciborg_instruments.grains._scan import Scan, norm, rows_by_grain
from sciborg_instruments.grains._tables import Table
from sciborg_instruments.xrd._geometry import Array

_SAMPLED, _LEAST_IN_A_BIN, _SIGMAS = 100, 15, 7
_LEAST_TURN, _LEAST_FRAMES, _LEAST_PIXELS, _LEAST_LAG = np.radians(0.04), 0.2, 0.5, 0.01
_TURN_A_PIXEL = np.radians(5)
_ABOUT_Y = np.array([[0, 0, 1], [0, 0, 0], [-1, 0, 0]])


@dataclass(frozen=True)
class Trend:
    """The median of some misfit in each bin, and the bins' middles."""

    at: Array
    level: Array

    @property
    def size(self) -> float:
        return float(np.ptp(self.level))


def _trend(at: Array, values: Array, least: float) -> Trend | None:
    """In the finest bins between which it varies by over `least`, and by more than chance."""
    order = np.argsort(at)
    for count in (24, 12, 6, 3):
        if len(at) >= count * _LEAST_IN_A_BIN:
            bins = np.array_split(order, count)
            found = Trend(*(np.array([np.median(v[b]) for b in bins]) for v in (at, values)))
            # A standard deviation is the middle 68% over two, and a median is 1.25 times as loose.
            spread = np.median([np.ptp(np.percentile(values[b], [16, 84])) / 2 for b in bins])
            if found.size > max(least, _SIGMAS * 1.25 * spread / np.sqrt(len(bins[0]))):
                return found
    return None


def _along(scan: Scan, omega: Array) -> Array:
    return np.asarray((omega - scan.least_omega) % (2 * np.pi) + scan.least_omega)


def _sought(scan: Scan, table: Table, found: dict[str, Array]) -> list[tuple[Array, Array, Array]]:
    """For some grains, each strong spot's ω as due, how late it is, and whether the grain has it.

    They are sought afresh, since a fit drops the spots on the far side of a large jump.
    """

    def places(g: Array, side: Array) -> Array:
        pixels = np.column_stack([norm(g), g[:, 1]]) * scan.wavelength * scan.distance / scan.pixel
        round_ = g[:, ::2] / norm(g[:, ::2])[:, None] / _TURN_A_PIXEL
        return np.column_stack([pixels, round_, 1e3 * side])

    tree, g, each = cKDTree(places(scan.g, scan.side)), found.get("sought", found["g"][:0]), []
    lattices, omega = table.lattices, np.append(scan.omega, np.nan)
    for n in range(0, len(lattices), len(lattices) // _SAMPLED + 1):
        _, side, at, due = scan.crossings(g @ lattices[n].T, table.positions[n])
        near = tree.query(places(at, side), distance_upper_bound=2.5)[1]
        late = (omega[near] - due + np.pi) % (2 * np.pi) - np.pi
        each.append((_along(scan, due), late, np.isin(near, found["spots"][found["owner"] == n])))
    return each


def _about_absence(sought: list[tuple[Array, Array, Array]]) -> list[str]:
    """Whether most grains lack a run of spots that is too long for chance."""
    runs = []
    for due, _, own in sought:
        order = np.argsort(due)
        edges = np.flatnonzero(np.concatenate([[True], own[order], [True]]))
        first, length = edges[np.diff(edges).argmax()], np.diff(edges).max() - 1
        lost = (len(own) - own.sum() - length + 1) / (len(own) - length + 2)
        if length > 0.05 * len(own) and len(own) * lost**length < 1e-3:
            runs.append(due[order][[first, first + length - 1]])
    if len(runs) <= len(sought) / 2:
        return []
    first, last = np.degrees(sorted(runs, key=sum)[len(runs) // 2])
    return [
        f"Most grains have no spots over a part of the scan, as from ω = {first:.0f}° to {last:.0f}°. "
        "Unless the beam was off or shadowed there, the angles jump. Then the orientations may be "
        "turned by that jump, and a grain may be listed twice. The standard errors leave that out."
    ]


def _lag(scan: Scan, owner: Array, spots: Array) -> float:
    """In frames. A short tail adds as much to a spot's third moment as it does to its mean."""
    if scan.tails is None or scan.widths is None:
        return 0
    sharp = scan.clean[spots] & (scan.widths[spots, 1] < 1.5)
    tails, owner = np.clip(scan.tails[spots[sharp]], -1, 1), owner[sharp]
    if len(tails) < 2 * _LEAST_IN_A_BIN or (count := len(np.unique(owner))) < 2:
        return 0
    # One bent grain has tails too, so the grains must agree.
    apart = np.bincount(owner, tails - tails.mean())
    by_grains = stdtrit(count - 1, 0.999) * np.linalg.norm(apart) / len(tails)
    least = max(4 * tails.std() / np.sqrt(len(tails)), by_grains, _LEAST_LAG)
    return float(tails.mean()) if tails.mean() > least else 0


def examine(
    scan: Scan, grains: Sequence[Grain], found: dict[str, Array], misfit: Array
) -> list[str]:
    """Says what is wrong with the scan, and widens the grains' standard errors to allow for it."""
    table, spots, notes = Table.of(grains), found["spots"], []
    least = max(_LEAST_TURN, _LEAST_FRAMES * scan.step)
    omega, points, turns, shift = scan.omega, scan.points, [], np.zeros(3)
    along = _along(scan, scan.omega)
    due, late, _ = map(np.concatenate, zip(*(sought := _sought(scan, table, found)), strict=True))
    if slip := _trend(due[np.isfinite(late)], late[np.isfinite(late)], least):
        notes.append(
            f"The rotation angles are off: all grains' spots slip by {np.degrees(slip.size):.2f}° "
            f"({slip.size / scan.step:.1f} frames) in ω, {_where(slip)}. Look for a lost or blank "
            "frame (--skip-frames), or a wrong step (--omega, --angles)."
        )
        omega = omega - np.interp(along, slip.at, slip.level)
        turns.append(slip.size)
    eta = np.arctan2(points[:, 1], points[:, 0])
    if not slip and (wedge := _trend(eta[spots], misfit[:, 2], 2 * least)):
        notes.append(
            f"All grains' spots are out in ω by up to {np.degrees(wedge.size):.2f}°, in a pattern "
            "round the rings. Check the tilt of the rotation axis, and the panels' turn about the beam."
        )
        omega = omega - np.interp(eta, wedge.at, wedge.level)
        turns.append(wedge.size / 2)
    outward = np.exp(1j * eta[spots]) * scan.distance
    sense = -np.sign(scan.beam[2])
    moved = (misfit[:, 0] - 1j * sense * misfit[:, 1]) * outward
    for axis, name, part in ((0, "sideways", moved.real), (1, "up or down", moved.imag)):
        if not slip and (drift := _trend(along[spots], part, _LEAST_PIXELS * scan.pixel)):
            notes.append(
                f"All grains' spots move {name} by {drift.size / scan.pixel:.1f} pixels during the "
                f"scan, {_where(drift)}. Check that the sample, the beam and the panels held still."
            )
            points = points - np.outer(np.interp(along, drift.at, drift.level), np.eye(3)[axis])
            shift[axis::2] = drift.size
    if notes:
        _widen(replace(scan, omega=omega, points=points), grains, table, found, sum(turns))
    if lag := _lag(scan, found["owner"], spots):
        turns.append(lag * scan.step)
        notes.append(
            f"All grains' spots trail into later frames, as a detector's lag makes them. That turns "
            f"every orientation by about {np.degrees(turns[-1]):.2g}° about the rotation axis."
        )
    # No spot shows which part of the scan is right, so the whole map may be turned or shifted.
    turn = float(np.linalg.norm(turns))
    for grain, strain in zip(grains, turn * table.strains, strict=True):
        strained = (_ABOUT_Y @ strain - strain @ _ABOUT_Y)[VOIGT]
        _add(grain, turn, np.hypot(turn * _ABOUT_Y @ grain.position, shift), strained)
    notes += ["The standard errors are widened to allow for that."] * bool(notes)
    absent = _about_absence(sought)
    if slip and absent:
        absent = ["Most grains fit only a part of the scan, so one may be listed twice."]
    return notes + absent


def _add(grain: Grain, turn: float, moved: Array, strained: Array) -> None:
    grain.orientation_error = round(float(np.hypot(grain.orientation_error, np.degrees(turn))), 5)
    grain.position_error = np.hypot(grain.position_error, moved).round(5).tolist()
    grain.strain_error = np.hypot(grain.strain_error, strained).round(8).tolist()


def _where(trend: Trend) -> str:
    changes = np.abs(np.diff(trend.level))
    if changes.max() < 0.45 * trend.size or len(changes) < 5:
        first, last = np.degrees(np.sort(trend.at[[trend.level.argmin(), trend.level.argmax()]]))
        return f"between ω = {first:.0f}° and {last:.0f}°"
    first, last = np.degrees(trend.at[changes.argmax() :][:2])
    return f"with a jump between ω = {first:.0f}° and {last:.0f}°"


def _widen(
    mended: Scan, grains: Sequence[Grain], table: Table, found: dict[str, Array], turn: float
) -> None:
    """Adds how far each grain would move if the shared misfit were taken out of its spots."""
    rows = rows_by_grain(found["owner"])
    loose = np.array([mended.pixel / mended.distance] * 2 + [mended.step + turn])
    for grain, own, lattice in zip(grains, rows, table.lattices, strict=True):
        start = Fit(lattice, np.array(grain.position), loose, np.eye(12))
        fit = settle(mended, start, found["spots"][own], found["g"][own])
        turned = float(np.linalg.norm(fit.rotation - start.rotation) / np.sqrt(2))
        _add(grain, turned, fit.position - grain.position, fit.strain[VOIGT] - grain.strain)
