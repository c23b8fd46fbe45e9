"""What a shift has to find out."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass

import numpy as np

BEAM_WIDTH = 0.2
ROOM = 298.15
_RADIUS, _ABSORPTION = 0.25, 2.0
# h² + k² + l², and the line's relative height.
_BCC = {2: 1.0, 4: 0.17, 6: 0.33, 8: 0.1, 10: 0.14, 12: 0.04, 14: 0.17, 16: 0.02, 18: 0.07}
_FCC = {3: 1.0, 4: 0.48, 8: 0.29, 11: 0.32, 12: 0.09, 16: 0.04, 19: 0.12, 20: 0.11, 24: 0.08}


@dataclass(frozen=True)
class Sample:
    """A made-up iron alloy, as a ball 0.5 mm across, in a beam 0.2 mm wide at half its height.

    Attributes:
        x: the position of samX, in mm, that centres it in the beam. `y` is that of samY.
        expansion: of its bcc cell, per kelvin, from 2.8665 Å at 25 °C.
        transition: in kelvins. Above it, the alloy is fcc.
    """

    x: float
    y: float
    expansion: float
    transition: float

    @classmethod
    def hidden(cls, seed: int) -> Sample:
        draw = random.Random(seed).uniform
        return cls(draw(-0.7, 0.7), draw(-0.7, 0.7), draw(1.1e-5, 1.5e-5), draw(1000, 1220))


def light(sample: Sample, x: float, y: float) -> tuple[float, float]:
    """The share of the beam that passes, and how much diffracts, which is about 1 when centred."""
    offsets = np.linspace(-1.5, 1.5, 81) * BEAM_WIDTH
    profile = np.exp(-4 * math.log(2) * (offsets / BEAM_WIDTH) ** 2)
    beam = np.outer(profile, profile) / profile.sum() ** 2
    square = (offsets + x - sample.x) ** 2 + (offsets[:, None] + y - sample.y) ** 2
    depth = _ABSORPTION * 2 * np.sqrt(np.maximum(_RADIUS**2 - square, 0))
    passed = beam * np.exp(-depth)
    return float(passed.sum()), float(math.e * (passed * depth).sum())


def lines(sample: Sample, kelvins: float) -> list[tuple[float, float]]:
    """Each line's d-spacing in Å, and its relative height."""
    if kelvins < sample.transition:
        a, heights = 2.8665 * (1 + sample.expansion * (kelvins - ROOM)), _BCC
    else:
        a, heights = 3.64 * (1 + 2.3e-5 * (kelvins - sample.transition)), _FCC
    return [(a / math.sqrt(square), height) for square, height in heights.items()]
