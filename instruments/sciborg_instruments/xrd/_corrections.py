"""The dark frame and the mask that a sweep's frames share."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._frame import Frame, show_shape
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._reading import count_frames, read_frame


@dataclass(frozen=True, eq=False)
class Corrections:
    """`dark` is the mean of `darks` frames. `masked` includes the pixels that are bad in it."""

    dark: Array | None = None
    darks: int = 0
    dark_exposure: float | None = None
    masked: Array | None = None
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()

    def check(self, name: object, shape: tuple[int, ...]) -> None:
        for what, own in self.shapes:
            if own != shape:
                raise InputError(f"{name} is {show_shape(shape)}, but {what} is {show_shape(own)}.")

    def dark_scale(self, frame: Frame) -> tuple[float, str | None]:
        """By how much the dark is multiplied, and a note if that could not be worked out."""
        if self.dark is None:
            return 0.0, None
        if frame.header.exposure and self.dark_exposure:
            return frame.header.exposure / self.dark_exposure, None
        return 1.0, "The dark was not scaled: it or the frame states no exposure."

    def apply(self, frame: Frame) -> tuple[Array, Array]:
        """The corrected image, with zeros where it is not valid, and where it is valid."""
        valid = frame.valid() if self.masked is None else frame.valid() & ~self.masked
        image = frame.data.astype(np.float32)
        if self.dark is not None:
            image -= self.dark_scale(frame)[0] * self.dark
        image[~valid] = 0
        return image, valid


def corrections_for(
    work: Work, dark: Path | None, mask: Path | None, dataset: str | None
) -> Corrections:
    key = [(path, path.stat().st_mtime_ns) for path in (dark, mask) if path and path.exists()]
    return work.cache.get(
        "corrections", (dark, mask, *key), lambda: _load(work, dark, mask, dataset)
    )


def _load(work: Work, dark: Path | None, mask: Path | None, dataset: str | None) -> Corrections:
    masked, shapes = None, []
    if mask is not None:
        masked = read_frame(mask, 0, None, work.reach).data != 0
        shapes.append((f"the mask {mask}", masked.shape))
        if masked.all():
            raise InputError(
                f"The mask {mask} hides every pixel. It must be 0 where they are good."
            )
    if dark is None:
        return Corrections(masked=masked, shapes=tuple(shapes))
    try:
        count = count_frames(dark, dataset)
    except InputError:
        dataset, count = None, count_frames(dark, None)
    first = read_frame(dark, 0, dataset, work.reach)
    Corrections(shapes=tuple(shapes)).check(f"The dark {dark}", first.data.shape)
    total, bad = np.zeros(first.data.shape), np.zeros(first.data.shape, bool)
    for index in range(count):
        frame = read_frame(dark, index, dataset, work.reach) if index else first
        total, bad = total + frame.data, bad | ~frame.valid()
    return Corrections(
        np.where(bad, 0, total / count).astype(np.float32),
        count,
        first.header.exposure,
        bad if masked is None else bad | masked,
        (*shapes, (f"the dark {dark}", total.shape)),
    )
