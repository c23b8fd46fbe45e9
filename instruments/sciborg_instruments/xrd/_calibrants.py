"""The lines of pyFAI's calibrants."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

import numpy as np

from sciborg_instruments.xrd._geometry import Array

_LARGEST_ANGLE = np.radians(85)
_MOST_LINES = 200


@dataclass(frozen=True)
class Lines:
    """A calibrant's lines at one wavelength. `intensity` is NaN where pyFAI lists none."""

    name: str
    two_theta: Array
    intensity: Array
    labels: list[str]


@functools.cache
def _table(name: str) -> tuple[Array, Array, list[str]]:
    from pyFAI.calibrant import CALIBRANT_FACTORY
    from pyFAI.io.calibrant_config import CalibrantConfig

    calibrant = CALIBRANT_FACTORY(name)
    config = CalibrantConfig.from_dspacing(calibrant._get_abs_path(calibrant.filename))
    listed = sorted(config.reflections, key=lambda line: -line.dspacing)[:_MOST_LINES]
    return (
        np.array([line.dspacing for line in listed]),
        np.array([np.nan if line.intensity is None else line.intensity for line in listed]),
        ["".join(re.findall(r"-?\d+", str(tuple(line.hkl or ())))) for line in listed],
    )


def spacings(name: str) -> Array:
    """In ångströms, largest first."""
    return _table(name)[0]


def lines_of(name: str, wavelength: float) -> Lines:
    """The wavelength is in ångströms."""
    spacing, intensity, labels = _table(name)
    count = int(np.sum(wavelength / (2 * spacing) < np.sin(_LARGEST_ANGLE / 2)))
    two_theta = 2 * np.arcsin(wavelength / (2 * spacing[:count]))
    return Lines(name, two_theta, intensity[:count], labels[:count])
