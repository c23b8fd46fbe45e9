"""The lines of a calibrant, from one of pyFAI's d-spacing files or the user's own."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sciborg_graph import InputError, read_text
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._names import CALIBRANTS
from sciborg_instruments.xrd._physics import wavelength_of

_LARGEST_ANGLE = np.radians(85)
_MOST_LINES = 200
_HIGHEST_INDEX = 20
_METALS, _DIAMOND = ("Al", "Au", "Ni", "Pt"), ("Si", "diamond")
_FACE_CENTRED = (*_METALS, *_DIAMOND, "NaCl")
_INDICES = re.compile(r"\( *(-?\d+)[ ,]+(-?\d+)[ ,]+(-?\d+) *\) *(?:\d+ +(\d[\d.e+-]*))?")


@dataclass(frozen=True)
class Lines:
    """A calibrant's lines at one wavelength. `intensity` is NaN where its file lists none."""

    name: str
    two_theta: Array
    intensity: Array
    labels: list[str]

    def stretched(self, factor: float) -> Lines:
        """At `factor` times the wavelength."""
        sines = np.minimum(np.sin(self.two_theta / 2) * factor, 0.7)
        return self if factor == 1 else replace(self, two_theta=2 * np.arcsin(sines))


def list_calibrants(work: Work, energy: float | None, wavelength: float | None) -> dict[str, str]:
    common, rest = CALIBRANTS[:4], CALIBRANTS[4:]
    listed = {
        "common": ", ".join(common),
        "certified": ", ".join(name for name in rest if "_SRM" in name),
        "others": ", ".join(name for name in rest if "_SRM" not in name),
    }
    if wavelength := wavelength_of(energy, wavelength):
        angles = {name: np.degrees(lines_of(name, wavelength).two_theta) for name in common}
        firsts = (f"{name} {own[0]:.3f}°" for name, own in angles.items() if len(own))
        listed["notice"] = f"At {wavelength:.5g} Å the first rings' 2θ are: {', '.join(firsts)}."
    return listed


def show_indices(hkl: Sequence[int], cubic: bool) -> str:
    """A cubic reflection goes by its largest index first, as 200."""
    hkl = sorted(map(abs, hkl), reverse=True) if cubic else hkl
    return ("" if all(0 <= index < 10 for index in hkl) else " ").join(map(str, hkl))


def lines_of(calibrant: str | Path, wavelength: float) -> Lines:
    """From a name or a file. The wavelength is in ångströms."""
    if isinstance(calibrant, Path):
        name, (spacing, intensity, labels) = calibrant.stem, _read(calibrant)
    else:
        name, (spacing, intensity, labels) = calibrant, _listed(calibrant)
    count = int(np.sum(wavelength / (2 * spacing) < np.sin(_LARGEST_ANGLE / 2)))
    two_theta = 2 * np.arcsin(wavelength / (2 * spacing[:count]))
    return Lines(name, two_theta, intensity[:count], labels[:count])


@functools.cache
def _listed(name: str) -> tuple[Array, Array, list[str]]:
    """Importing pyFAI to find its files would take longer than the calibration does."""
    if (found := importlib.util.find_spec("pyFAI")) is None or found.origin is None:
        raise ModuleNotFoundError(name="pyFAI")
    file = Path(found.origin).parent / "resources" / "calibration" / f"{name}.D"
    listed, family = _read(file, _MOST_LINES), name.partition("_SRM")[0]
    return _continued(family, *listed) if family in _FACE_CENTRED else listed


def _continued(
    family: str, spacing: Array, intensity: Array, labels: list[str]
) -> tuple[Array, Array, list[str]]:
    """A face-centred cubic list, carried on from its 111: nickel's ends after five lines."""
    a, same = spacing[0] * 3**0.5, _face_centred_planes()
    last, glides = (a / spacing[-1]) ** 2 + 0.5, family in _DIAMOND
    # With a glide, the even planes whose indices add up to 4n + 2 are absent.
    more = [squares for squares in same if squares > last and not (glides and squares % 8 == 4)]
    spacing = np.append(spacing, a / np.sqrt(more))
    intensity = np.append(intensity, np.full(len(more), np.nan))
    if family in _METALS:
        # With one atom in the cell, a line's strength for each of its planes falls as a power of d.
        planes = np.array([same[round((a / each) ** 2)][0] for each in spacing])
        known = intensity > 0
        law = np.polyfit(np.log(spacing[known]), np.log(intensity / planes)[known], 1)
        intensity = np.where(known, intensity, planes * np.exp(np.polyval(law, np.log(spacing))))
    return spacing, intensity, labels + [same[each][1] for each in more]


@functools.cache
def _face_centred_planes() -> dict[int, tuple[int, str]]:
    """For each h² + k² + l², in rising order: how many planes have it, and the name of one."""
    found: dict[int, tuple[int, str]] = {}
    for parity in (0, 1):
        indices = range(_HIGHEST_INDEX - parity, -1, -2)
        for hkl in itertools.combinations_with_replacement(indices, 3):
            if 0 < (squares := sum(index**2 for index in hkl)) <= _HIGHEST_INDEX**2:
                planes = len(set(itertools.permutations(hkl))) << sum(map(bool, hkl))
                found[squares] = found.get(squares, (0,))[0] + planes, show_indices(hkl, cubic=True)
    return dict(sorted(found.items()))


def _read(path: Path, most: float = np.inf) -> tuple[Array, Array, list[str]]:
    text, found = read_text(path, "d-spacing file", 5), dict[float, tuple[float, str]]()
    cubic, some_weak = bool(re.search(r"(?im)^#.*cell:.*cubic", text)), "weak" in text.lower()
    for number, line in enumerate(text.splitlines(), 1):
        if len(found) >= most:
            break
        values, _, comment = line.partition("#")
        try:
            spacings = [float(word) for word in values.split()]
        except ValueError:
            spacings = [0.0]
        # Among other columns, such as intensities or indices, there is no telling which is d.
        rising = spacings != sorted(set(spacings), reverse=True)
        after = bool(found) and len(spacings) > 1 and spacings[0] > min(found)
        if rising or after or not all(0.01 < spacing < 1e5 for spacing in spacings):
            raise InputError(
                f"{path}, line {number}: {values.strip()[:40]!r} is not a d-spacing in Å. "
                "Give one on each line, with a decimal point, and put anything else after a #."
            )
        described = _INDICES.search(comment)
        intensity = (0.0 if "weak" in comment.lower() else 1.0) if some_weak else np.nan
        intensity = float(described[4]) if described and described[4] else intensity
        label = show_indices(list(map(int, described.groups()[:3])), cubic) if described else ""
        found |= {spacing: (intensity, label or f"{spacing:.3f}") for spacing in spacings}
    if len(found) < 2:
        raise InputError(f"{path} needs at least two d-spacings in Å, one on each line.")
    kept = sorted(found, reverse=True)[:_MOST_LINES]
    return np.array(kept), np.array([found[d][0] for d in kept]), [found[d][1] for d in kept]
