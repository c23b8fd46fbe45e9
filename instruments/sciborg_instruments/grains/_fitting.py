"""Fits one grain's twelve parameters to its spots.

A grain takes a reflection's g to `lattice @ g` in the sample. The misfit is linear in that matrix
and nearly so in the position, so each pass is one weighted linear solution.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sciborg_instruments.grains._scan import Scan, norm
from sciborg_instruments.xrd._geometry import Array

VOIGT = np.array([0, 1, 2, 1, 0, 0]), np.array([0, 1, 2, 2, 2, 1])
# A spot this many standard deviations from its prediction, over all three angles, is another's.
GATE = 5.0


@dataclass(frozen=True)
class Fit:
    """`scatter` is the spots' standard deviation in 2θ, along the ring and in ω, in radians."""

    lattice: Array
    position: Array
    scatter: Array
    covariance: Array

    @property
    def rotation(self) -> Array:
        left, _, right = np.linalg.svd(self.lattice)
        return np.asarray(left @ right)

    @property
    def strain(self) -> Array:
        """The logarithm of the left stretch, which is in the sample's frame."""
        left, shrink, _ = np.linalg.svd(self.lattice)
        return np.asarray((left * -np.log(shrink)) @ left.T)

    @property
    def errors(self) -> tuple[float, Array, Array]:
        """The standard errors of the orientation (radians), the position and the strain."""
        block = self.covariance[:9, :9].reshape(3, 3, 3, 3)
        same, crossed = np.einsum("ijij->ij", block), np.einsum("ijji->ij", block)
        stretch, twist = ((same + same.T + sign * 2 * crossed) / 4 for sign in (1, -1))
        position = np.sqrt(np.diag(self.covariance)[9:])
        return float(np.sqrt(twist.sum() / 2)), position, np.sqrt(stretch[VOIGT])


def improve(scan: Scan, fit: Fit, spots: Array, g: Array, leash: Array | None = None) -> Fit:
    """One pass, in which far spots count for little. `leash` is how far each parameter may go."""
    g = g @ fit.lattice.T
    misfit = scan.misfit(spots, g, fit.position)
    distance = norm(misfit / fit.scatter)
    weight = np.maximum(1 - (distance / (1.4 * GATE)) ** 2, 0)
    sensitivity, rays = scan.sensitivity[spots], scan.sample_points[spots] - fit.position
    length = norm(rays)[:, None, None]
    across = np.eye(3) - rays[:, :, None] * rays[:, None] / length**2
    slopes = np.concatenate(
        [
            (sensitivity[..., None] * g[:, None, None]).reshape(-1, 3, 9),
            sensitivity @ across / (length * scan.wavelength),
        ],
        axis=2,
    )
    scale = weight[:, None] / fit.scatter
    design = (slopes * scale[..., None]).reshape(-1, 12)
    normal = design.T @ design + np.diag(np.full(12, 1e-6) if leash is None else leash**-2.0)
    covariance = np.linalg.inv(normal)
    change = covariance @ (design.T @ (misfit * scale).ravel())
    left = np.abs(misfit - slopes @ change)[weight > 0]
    scatter = fit.scatter
    if len(left) > 5:
        floor = np.array([0.02, 0.02, 0]) * scan.pixel / scan.distance + [0, 0, 0.05 * scan.step]
        scatter = np.maximum(
            1.483 * np.median(left, 0) * np.sqrt(len(left) / (len(left) - 4)), floor
        )
        # What shifts a spot across its ring, such as a panel out of place, also shifts it along.
        scatter[1] = scatter[:2].max()
    lattice = (np.eye(3) + change[:9].reshape(3, 3)) @ fit.lattice
    return Fit(lattice, fit.position + change[9:], scatter, covariance)


def settle(scan: Scan, fit: Fit, spots: Array, g: Array) -> Fit:
    """The last fit, whose `scatter` is that of the spots about it.

    Across and along the rings count alike unless the spots are plainly smeared. Otherwise errors
    in the geometry would strain each grain differently, as the two weights chanced to fall.
    """
    for _ in range(6):
        across, along, omega = fit.scatter
        if along < 3 * across:
            fit = replace(fit, scatter=np.array([along, along, omega]))
        fit = improve(scan, fit, spots, g)
    misfit = scan.misfit(spots, g @ fit.lattice.T, fit.position)
    return replace(fit, scatter=1.483 * np.median(np.abs(misfit), 0))
