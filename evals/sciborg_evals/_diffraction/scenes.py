"""Seeded random geometries, across what calibration claims to cope with."""

from __future__ import annotations

import math

import numpy as np

from sciborg_instruments.detector import Scene

# The d-spacing of the first line, and of one six to ten lines further out.
_REACH = {
    "CeO2": (3.12, 1.1),
    "LaB6": (4.16, 1.25),
    "Si": (3.14, 0.95),
    "alpha_Al2O3": (3.48, 1.37),
}


def random_scene(seed: int) -> tuple[Scene, float]:
    """A scene, and the counts on its strongest ring."""
    random = np.random.default_rng([5, seed])
    calibrant = str(random.choice(list(_REACH), p=[0.4, 0.3, 0.2, 0.1]))
    shape = int(random.integers(700, 1100)), int(random.integers(700, 1100))
    pixel, wavelength = float(random.choice([75, 100, 150, 172, 200])), random.uniform(0.15, 0.75)
    place = random.uniform(0.15, 0.85, 2)
    if random.random() < 0.3:
        place[random.integers(2)] = random.choice([-1, 1]) * random.uniform(0.5, 0.8) + 0.5
    centre = float(place[0] * shape[1]), float(place[1] * shape[0])
    corner = math.hypot(
        *(max(abs(c), abs(s - c)) for c, s in zip(centre, shape[::-1], strict=True))
    )
    first, outer = _REACH[calibrant]
    angle = 2 * math.asin(wavelength / (2 * outer * random.uniform(0.75, 1.0)))
    foreign = [
        (random.uniform(outer, 1.2 * first), random.uniform(0.1, 1.5))
        for _ in range(random.integers(2, 6) if random.random() < 0.3 else 0)
    ]
    scene = Scene(
        calibrant,
        wavelength,
        shape,
        pixel,
        distance=corner * pixel * 1e-3 / math.tan(angle),
        centre=centre,
        tilt=random.uniform(0, 20),
        tilt_plane=random.uniform(-180, 180),
        width=random.uniform(0.7, 2.2),
        background=10 ** random.uniform(-2, -0.3),
        grains=int(random.integers(150, 1500)) if random.random() < 0.3 else 0,
        foreign=foreign,
        gaps=bool(random.random() < 0.5),
    )
    return scene, float(10 ** random.uniform(1.3, 3.7))
