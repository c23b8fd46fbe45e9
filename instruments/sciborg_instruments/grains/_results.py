"""What the grain commands return. Tensors are (11, 22, 33, 23, 13, 12), in the sample's frame."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel

from sciborg_graph import Unit

Degrees = Annotated[float, Unit("deg")]
Megapascals = Annotated[float, Unit("MPa")]
Doubt = Literal["orientation", "merged", "phase"]


class Spots(BaseModel):
    spots: int
    frames: int
    panels: int
    too_small: int
    thresholds: dict[str, float]
    suggested_thresholds: dict[str, float]
    notice: str | None = None


class Indexed(BaseModel):
    """`rejected` counts trial orientations, and not lost grains."""

    found: int
    rejected: int
    unexplained: int
    notice: str | None = None


class Grain(BaseModel):
    """`orientation` is a rotation vector in radians, `position` is in mm, and `size` is the volume
    over the mean. `residuals` are the spots' scatter in 2θ, along the ring and in ω, in degrees."""

    id: int
    orientation: list[float]
    position: list[float]
    strain: list[float]
    completeness: float
    size: float
    spots: int
    orientation_error: Degrees
    position_error: list[float]
    strain_error: list[float]
    residuals: list[float]
    doubts: list[Doubt] = []


class Fitted(BaseModel):
    found: int
    spots: int
    unexplained: int
    table: str
    report: str | None
    grains: list[Grain]
    notice: str | None = None


class Stress(BaseModel):
    """`stress` is in MPa. `schmid` is the greatest factor of each family of slip systems."""

    id: int
    stress: list[float]
    von_mises: Megapascals
    hydrostatic: Megapascals
    schmid: dict[str, float]


class Stresses(BaseModel):
    """`cell_correction` is how much larger equilibrium makes the unstrained cell, as a strain.

    `imbalance` is the mean stress less the applied, in MPa, which that correction would leave.
    """

    mean_von_mises: Megapascals
    cell_correction: float
    corrected: bool
    table: str
    stresses: list[Stress]
    notice: str
    imbalance: list[float] = []


class Misorientation(BaseModel):
    angle: Degrees
    axis: list[float]


class Matches(BaseModel):
    matched: int
    lost: list[int]
    new: list[int]
    table: str
    pairs: list[list[int]]
    notice: str | None = None
