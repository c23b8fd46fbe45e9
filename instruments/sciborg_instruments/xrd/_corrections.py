"""The dark, flat field and masks that a sweep's frames share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._frame import Frame, show_shape
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._options import Treatment
from sciborg_instruments.xrd._reading import count_frames, read_frame

# Scaling the dark, or not, is left to the user once it moves a frame's mean by this share.
_MATTERS = 1e-3


@dataclass(frozen=True)
class Mean:
    """The mean of `count` frames, which is 0 where any of them is `bad`."""

    image: Array
    bad: Array
    count: int
    exposure: float | None


@dataclass(frozen=True)
class Subtraction:
    """A frame's dark is `scale` × the mean dark + `offset`."""

    scale: float = 0.0
    offset: float = 0.0
    note: str | None = None


@dataclass(frozen=True, eq=False)
class Corrections:
    """`masked` is all of `masks`, and the pixels that are bad in the dark or the flat field."""

    dark: Mean | None = None
    flat: Array | None = None
    masks: Mapping[Path, Array] = field(default_factory=dict)
    masked: Array | None = None
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()
    notes: tuple[str, ...] = ()

    def check(self, name: object, shape: tuple[int, ...]) -> None:
        for what, own in self.shapes:
            if own != shape:
                raise InputError(f"{name} is {show_shape(shape)}, but {what} is {show_shape(own)}.")

    def subtraction(self, frame: Frame, name: object, how: Treatment) -> Subtraction:
        """A dark current grows with the exposure and a pedestal does not, and no file says which."""
        if self.dark is None:
            return Subtraction()
        own, darks = frame.header.exposure, self.dark.exposure
        scaled = how.dark_scaling == "exposure" or (how.pedestal and not how.dark_scaling)
        if not (own and darks):
            if scaled:
                raise InputError(f"The dark cannot be scaled: it or {name} states no exposure.")
            note = "The dark was not scaled: it or the frame states no exposure."
            return Subtraction(1.0, note=None if how.dark_scaling else note)
        if scaled:
            return Subtraction(own / darks, (how.pedestal or 0) * (1 - own / darks))
        if how.dark_scaling is None and abs(own / darks - 1) > _MATTERS:
            some = frame.data[::7, ::7]
            some = some[(some >= frame.lowest) & (some <= frame.highest)]
            level = float(self.dark.image[::7, ::7].mean())
            if some.size and abs(level * (own / darks - 1)) > _MATTERS * abs(some.mean() - level):
                raise InputError(
                    f"{name} was exposed for {own:g} s and the dark for {darks:g} s. Give "
                    f"--dark-scaling none if the dark's {level:.4g} counts are a pedestal, "
                    "--dark-scaling exposure if they are dark current, or --pedestal COUNTS if both."
                )
        return Subtraction(1.0)

    def apply(self, frame: Frame, taken: Subtraction | None = None) -> tuple[Array, Array]:
        """The image less its dark, with zeros where it is not valid, and where it is valid."""
        valid = frame.valid() if self.masked is None else frame.valid() & ~self.masked
        image = frame.data.astype(np.float32)
        if self.dark is not None:
            taken = taken or Subtraction(1.0)
            image -= np.float32(taken.scale) * self.dark.image + np.float32(taken.offset)
        image[~valid] = 0
        return image, valid


def files_of(dark: Path | None, mask: Path | None, how: Treatment) -> list[Path]:
    """The files that go into every frame's result."""
    files = dark, *how.more_darks, mask, *how.more_masks, how.flat, how.background, how.log
    return [file for file in files if file]


def corrections_for(
    work: Work, dark: Path | None, mask: Path | None, dataset: str | None, how: Treatment
) -> Corrections:
    darks = [path for path in (dark, *how.more_darks) if path]
    masks = [path for path in (mask, *how.more_masks) if path]
    stamps = [path.stat().st_mtime_ns for path in files_of(dark, mask, how) if path.exists()]
    key = (tuple(darks), tuple(masks), how.flat, how.flip_mask, how.dummy, dataset, *stamps)
    return work.cache.get("corrections", key, lambda: _load(work, darks, masks, dataset, how))


def _load(
    work: Work, darks: list[Path], masks: list[Path], dataset: str | None, how: Treatment
) -> Corrections:
    hidden, notes = {}, []
    for path in masks:
        mask = read_frame(path, 0, None, work.reach).data != 0
        if mask.all():
            raise InputError(
                f"The mask {path} hides every pixel. It must be 0 where they are good."
            )
        if flip := how.flip_mask is None and is_from_dioptas(path):
            notes.append(f"{path.name} was turned upside down, since Dioptas stores masks so.")
        hidden[path] = mask[::-1] if flip or how.flip_mask else mask
    bad = {f"the mask {path}": mask for path, mask in hidden.items()}
    dark = flat = None
    if darks:
        dark = _mean(work, darks, dataset, how)
        bad[f"the dark {darks[0]}"] = dark.bad
    if how.flat:
        flat = _mean(work, [how.flat], dataset, how).image
        bad[f"the flat field {how.flat}"] = flat <= 0
        if not (flat > 0).any():
            raise InputError(f"The flat field {how.flat} has no pixel above 0.")
        if not 0.5 < (level := float(np.median(flat[flat > 0][::11]))) < 2:
            notes.append(f"The flat field's median is {level:.4g}, and divides every intensity.")
    shapes = tuple((what, each.shape) for what, each in bad.items())
    for what, shape in shapes[1:]:
        Corrections(shapes=shapes[:1]).check(what[0].upper() + what[1:], shape)
    masked = np.logical_or.reduce(list(bad.values())) if bad else None
    return Corrections(dark, flat, hidden, masked, shapes, tuple(notes))


def is_from_dioptas(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".mask" and file.read(2) in (b"II", b"MM")


def _mean(work: Work, paths: Sequence[Path], dataset: str | None, how: Treatment) -> Mean:
    first, count = None, 0
    for path in paths:
        try:
            where, frames = dataset, count_frames(path, dataset)
        except InputError:
            where, frames = None, count_frames(path, None)
        for index in range(max(frames, 1)):
            frame = read_frame(path, index, where, work.reach).stating(how.dummy, None)
            if first is None:
                first, shape = frame.header, frame.data.shape
                total, bad = np.zeros(shape), np.zeros(shape, bool)
            Corrections(shapes=((str(paths[0]), shape),)).check(path, frame.data.shape)
            if abs((frame.header.exposure or 0) - (first.exposure or 0)) > 1e-3 * (
                first.exposure or 0
            ):
                raise InputError(f"{paths[0]} and {path} differ in exposure, so they have no mean.")
            total, bad, count = total + frame.data, bad | ~frame.valid(), count + 1
    image = np.where(bad, 0, total / count).astype(np.float32)
    return Mean(image, bad, count, first.exposure if first else None)
