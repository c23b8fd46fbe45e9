"""The groups of options that a sweep hands to each of its frames."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

ErrorModel = Literal["poisson", "azimuthal", "pyfai"]
DarkScaling = Literal["none", "exposure"]


class Fixed(BaseModel):
    """What a calibration holds, as Fit2D states it: mm, pixels and degrees."""

    model_config = ConfigDict(frozen=True)

    distance: Annotated[float, Field(gt=1, lt=50_000)] | None = None
    centre_x: float | None = None
    centre_y: float | None = None
    tilt: Annotated[float, Field(ge=0, le=70)] | None = None
    tilt_plane: Annotated[float, Field(ge=-360, le=360)] | None = None


class Treatment(BaseModel):
    """What is done to a frame. Each field is the argument of `integrate` that has its name."""

    model_config = ConfigDict(frozen=True)

    more_darks: tuple[Path, ...] = ()
    more_masks: tuple[Path, ...] = ()
    dark_scaling: DarkScaling | None = None
    pedestal: float | None = None
    flat: Path | None = None
    flip_mask: bool | None = None
    flip_poni: bool | None = None
    binning: int | None = None
    pixel_size: float | None = None
    dummy: float | None = None
    saturation: float | None = None
    errors: ErrorModel | None = None
    radial_range: tuple[float, float] | None = None
    azimuth_range: tuple[float, float] | None = None
    sectors: int | None = None
    reject_spots: float | None = None
    normalise: str | None = None
    background: Path | None = None
    background_scale: float | None = None
    log: Path | None = None
    overwrite: bool = False

    @classmethod
    def among(cls, arguments: dict[str, Any], but: str = "") -> Self:
        """Takes its fields out of a command's arguments."""
        own = {name: arguments.pop(name, None) for name in cls.model_fields if name != but}
        return cls.model_validate({name: v for name, v in own.items() if v is not None})

    def stated(self) -> dict[str, Any] | None:
        return self.model_dump(mode="json", exclude_defaults=True) or None
