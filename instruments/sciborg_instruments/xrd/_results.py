"""What the commands return. The fields give the receipts their units."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel

from sciborg_graph import Called, Unit

Millimetres = Annotated[float | None, Unit("mm")]
Micrometres = Annotated[float | None, Unit("um")]
Pixels = Annotated[float | None, Unit("pixel")]
Degrees = Annotated[float | None, Unit("deg")]
Angstroms = Annotated[float | None, Unit("angstrom")]


class Placement(BaseModel):
    """Distance and centre are as Fit2D gives them."""

    distance: Millimetres = None
    centre_x: Annotated[Pixels, Called("center")] = None
    centre_y: Annotated[Pixels, Called("center")] = None
    tilt: Degrees = None
    tilt_plane: Degrees = None
    wavelength: Angstroms = None
    poni: str | None = None
    notes: str | None = None


class Fit(Placement):
    """A rejected fit has a reason, and no geometry. `strain` is the mean pseudo-strain × 10⁶."""

    accepted: bool
    reason: str | None = None
    distance_error: Millimetres = None
    centre_error: Pixels = None
    tilt_error: Degrees = None
    pixel_size: Micrometres = None
    rings: int = 0
    foreign_rings: int = 0
    coverage: Degrees = None
    residual: Pixels = None
    strain: Annotated[float | None, Called("microstrain")] = None


class Calibration(Placement):
    """The geometry is that of the best accepted frame that is no outlier."""

    accepted: int
    rejected: int
    skipped: int | None = None
    reason: str | None = None
    distance_error: Millimetres = None
    distance_spread: Millimetres = None
    outliers: str | None = None
    rings: int | None = None
    residual: Pixels = None
    report: str | None = None


class Pattern(BaseModel):
    pattern: str
    masked_pixels: int
    empty_bins: int
    notes: str | None = None


class Sweep(BaseModel):
    integrated: int
    skipped: int
    bins: int
    empty_bins: int
    folder: str
    report: str | None = None
    notes: str | None = None


class Refined(BaseModel):
    a: Angstroms
    a_error: Angstroms = None
    b: Angstroms = None
    c: Angstroms = None
    alpha: Degrees = None
    beta: Degrees = None
    gamma: Degrees = None
    rwp: Annotated[float, Unit("percent")]
    method: str
    notes: str | None = None
    folder: str


class Contents(BaseModel):
    """Only a value on which every frame's header agrees is given."""

    files: int
    frames: int
    unreadable: str | None = None
    shapes: str
    detector: str | None = None
    pixel_size: Micrometres = None
    wavelength: Angstroms = None
    exposure: Annotated[float | None, Unit("s")] = None


class Beam(BaseModel):
    energy: Annotated[float, Unit("keV")]
    wavelength: Angstroms
    d_spacing: Angstroms = None
    two_theta: Degrees = None
    q: Annotated[float | None, Unit("1/angstrom")] = None
    attenuation_length: Millimetres = None
    transmission: Annotated[float | None, Unit("percent")] = None
