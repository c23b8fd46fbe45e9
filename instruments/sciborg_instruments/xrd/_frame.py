"""One detector image, and what its header says."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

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
    def ceiling(self) -> float:
        """The least value that is no measurement: saturation, or a gap's all-ones marker."""
        kind = self.data.dtype
        full = float(np.iinfo(kind).max) if kind.kind in "iu" else np.inf
        if kind.itemsize >= 4 and kind.kind != "f":
            full = min(full, 2.0**32 - 3)
        return min(full, self.header.saturation or np.inf)

    def valid(self) -> Array:
        good: Array = (self.data >= 0) & (self.data < np.float64(self.ceiling))
        return good if self.dead is None else good & ~self.dead


def show_shape(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not 0 < shape[0] * shape[1] <= MOST_PIXELS:
        raise InputError(
            f"{path} is {show_shape(shape)}. A frame has two dimensions, and at most "
            f"{MOST_PIXELS:,} pixels."
        )
