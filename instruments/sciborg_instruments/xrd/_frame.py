"""One detector image, and what its header says."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._geometry import Array

MOST_PIXELS = 10**8


@dataclass(frozen=True)
class Header:
    """Only what a file states in a known unit: metres (height, width), ångströms and seconds."""

    pixel: tuple[float, float] | None = None
    wavelength: float | None = None
    exposure: float | None = None
    saturation: float | None = None


@dataclass(frozen=True)
class Frame:
    """`dead` is the file's own pixel mask. `linked` are the other files that held its data."""

    data: Array
    header: Header = field(default_factory=Header)
    dead: Array | None = None
    linked: tuple[Path, ...] = ()

    @property
    def marker(self) -> Any:
        """The largest value of the data's type, with which detectors mark a bad pixel."""
        kind = self.data.dtype
        return kind.type(np.inf if kind.kind == "f" else np.iinfo(kind).max)

    @property
    def highest(self) -> Any:
        """The largest value that is a measurement, in the data's type."""
        kind = self.data.dtype
        # An Eiger's 32-bit markers are the top two values, and survive conversion to wider types.
        limit = min(float(self.marker), self.header.saturation or np.inf)
        if kind.kind != "f":
            return kind.type(math.ceil(min(limit, 2**32 - 2)) - 1)
        limit = np.inf if limit > np.finfo(kind).max else limit
        return np.nextafter(kind.type(limit), kind.type(0))

    def valid(self) -> Array:
        good: Array = (self.data >= 0) & (self.data <= self.highest)
        return good if self.dead is None else good & ~self.dead


def show_shape(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not 0 < shape[0] * shape[1] <= MOST_PIXELS:
        raise InputError(
            f"{path} is {show_shape(shape)}. A frame has two dimensions, and at most "
            f"{MOST_PIXELS:,} pixels."
        )
