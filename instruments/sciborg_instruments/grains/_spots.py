"""Finds the spots of a rotation series: pixels above a threshold that touch, in or between frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from sciborg_graph import InputError
from sciborg_instruments.grains._geometry_files import Panel, Setup
from sciborg_instruments.grains._scan import ANGLE_BINS, Scan
from sciborg_instruments.grains._series import Series
from sciborg_instruments.xrd._corrections import is_from_dioptas
from sciborg_instruments.xrd._frame import Frame, show_shape
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._reach import Reach
from sciborg_instruments.xrd._reading import read_frame

MOST_SPOTS = 2_000_000
_SAMPLED_FRAMES = 9
_SIGMAS = 5


@dataclass(frozen=True)
class PanelSpots:
    """What one panel saw. `small` counts the blobs that had too few pixels."""

    plane: Array
    shape: tuple[int, ...]
    covered: Array
    points: Array
    omega: Array
    intensity: Array
    clean: Array
    widths: Array
    tails: Array
    small: int
    hidden: Array | None = None


def background_of(
    series: Series, darks: Sequence[Path], dataset: str | None, reach: Reach
) -> tuple[Array, float]:
    """The darks' mean or the median of frames from all through the series, and a threshold to suggest."""
    every = [(file.path, index) for file in series.files for index in file.indices]
    chosen = np.unique(np.linspace(0, len(every) - 1, _SAMPLED_FRAMES).astype(int))
    sources = [every[n] for n in chosen] + [(dark, 0) for dark in darks]
    frames = [read_frame(path, index, dataset, reach) for path, index in sources]
    for (path, _), frame in zip(sources, frames, strict=True):
        check_shape(path, frame, frames[0].data.shape)
    unlit = [frames.pop().data for _ in darks]
    middle = np.mean(unlit, 0) if darks else np.median([frame.data for frame in frames], axis=0)
    background = middle.astype(np.float32)
    stride = background.size // 200_000 | 1
    some = np.array([np.where(f.valid(), f.data, np.nan).ravel()[::stride] for f in frames], float)
    # Differences between frames have the noise without the background's shape.
    changes = np.abs(np.diff(some, axis=0))
    noise = float(np.nan_to_num(np.nanpercentile(changes, 90))) / (1.645 * np.sqrt(2))
    level = float(np.nan_to_num(np.nanmedian(some - background.ravel()[::stride])))
    least = 2.0 if frames[0].whole else 0.0
    return background, float(f"{max(level, 0) + max(_SIGMAS * noise, least):.3g}")


def hidden_by(masks: Sequence[Path], shape: tuple[int, ...], reach: Reach) -> Array | None:
    hidden = []
    for path in masks:
        check_shape(path, frame := read_frame(path, 0, None, reach), shape)
        hidden.append((frame.data != 0)[:: -1 if is_from_dioptas(path) else 1])
        if hidden[-1].all():
            raise InputError(
                f"The mask {path} hides every pixel. It must be 0 where they are good."
            )
    return np.logical_or.reduce(hidden) if hidden else None


def check_shape(path: Path, frame: Frame, shape: tuple[int, ...]) -> None:
    if frame.data.shape != shape:
        raise InputError(
            f"{path} is {show_shape(frame.data.shape)}, and the series is {show_shape(shape)}."
        )


def lit_pixels(frame: Frame, background: Array, threshold: float) -> tuple[Array, Array, Array]:
    """The places and values of the pixels above the threshold, and which are over range."""
    above = (frame.data - background).ravel()
    places = np.flatnonzero(above > threshold)
    raw = frame.data.ravel()[places]
    good = np.isfinite(raw) & (raw < 2**32 - 2)
    if frame.dead is not None:
        good &= ~frame.dead.ravel()[places]
    return places[good], above[places[good]].astype(np.float32), raw[good] > frame.highest


def spots_of(
    series: Series,
    shape: tuple[int, ...],
    places: Array,
    values: Array,
    over: Array,
    least: int,
    hidden: Array | None,
) -> list[PanelSpots]:
    """`places` are in the stack of the series' frames, each of this `shape`."""
    count, area = len(series.omega), shape[0] * shape[1]
    # A pixel that is lit in a quarter of the frames is hot, and would join the spots that cross it.
    keep = np.bincount(places % area, minlength=1)[places % area] <= max(count / 4, 10)
    if hidden is not None:
        keep &= ~hidden.ravel()[places % area]
        # A spot that the mask cuts is off centre, as a saturated one is.
        over = over | binary_dilation(hidden).ravel()[places % area]
    order = np.flatnonzero(keep)[np.argsort(places[keep], kind="stable")]
    places, values, over = places[order], values[order], over[order]
    found = []
    for panel in series.panels:
        size = panel.shape or shape
        top, left = panel.corner if panel.corner and size != shape else (0, 0)
        fits = panel.corner and top + size[0] <= shape[0] and left + size[1] <= shape[1]
        if not (fits or size == shape) or (size == shape and len(series.panels) > 1):
            raise InputError(
                f"The frames of {series.name} are {show_shape(shape)}, and the geometry's "
                f"{panel.name} is {show_shape(size)}. Is it this detector's geometry?"
            )
        rows, columns = places % area // shape[1] - top, places % shape[1] - left
        on = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
        pixels = places[on] // area, rows[on], columns[on]
        found.append(_on_panel(series, panel, size, pixels, values[on], over[on], least))
        if hidden is not None:
            found[-1] = replace(found[-1], hidden=hidden[top:, left:][: size[0], : size[1]])
    return found


def _on_panel(
    series: Series,
    panel: Panel,
    shape: tuple[int, ...],
    pixels: tuple[Array, Array, Array],
    values: Array,
    over: Array,
    least: int,
) -> PanelSpots:
    frames, rows, columns = pixels
    joined = series.joined
    blob = _label(pixels, shape, joined)
    big = np.bincount(blob) >= least

    def total(weights: Array) -> Array:
        return np.bincount(blob, weights)[big]

    spoilt = (
        over | (values >= (panel.saturation or np.inf)) | ~(joined & np.roll(joined, 1))[frames]
    )
    spoilt |= (rows == 0) | (rows == shape[0] - 1) | (columns == 0) | (columns == shape[1] - 1)
    intensity, middle = total(values), np.radians(series.omega.mean(1))
    omega = np.arctan2(*(total(values * part(middle)[frames]) for part in (np.sin, np.cos)))
    points = panel.locate(total(values * rows) / intensity, total(values * columns) / intensity)
    covered = np.zeros(ANGLE_BINS, bool)
    for low, high in np.sort(series.omega) * ANGLE_BINS / 360:
        covered[np.arange(int(np.floor(low)), int(np.ceil(high))) % ANGLE_BINS] = True
    clean, small = total(spoilt) == 0, int((~big).sum())

    def variance(places: Array) -> Array:
        return np.asarray(
            total(values * places**2) / intensity - (total(values * places) / intensity) ** 2
        )

    # Frames are counted from one of the spot's own, since it may wrap round the turn.
    anchor = np.zeros(len(big), int)
    anchor[blob] = frames
    later = (frames - anchor[blob] + len(joined) // 2) % len(joined)
    spread = [
        variance(rows.astype(float)) + variance(columns.astype(float)),
        variance(later.astype(float)),
    ]
    widths = np.sqrt(np.column_stack(spread) + np.array([2, 1]) / 12)
    later = later - (np.bincount(blob, values * later) / np.bincount(blob, values))[blob]
    tails = total(values * later**3) / intensity
    return PanelSpots(
        panel.plane, shape, covered, points, omega, intensity, clean, widths, tails, small
    )


def _label(pixels: tuple[Array, Array, Array], shape: tuple[int, ...], joined: Array) -> Array:
    frames, rows, columns = pixels
    if not len(frames):
        return np.zeros(0, int)
    # A spare row and column keep the end of one line from touching the start of the next.
    width, area = shape[1] + 1, (shape[0] + 1) * (shape[1] + 1)
    keys = frames * area + rows * width + columns
    onward = np.where(joined[frames], (keys + area) % (area * len(joined)), -1)
    links = []
    for neighbours in (keys + 1, keys + width, onward):
        at = np.minimum(np.searchsorted(keys, neighbours), len(keys) - 1)
        touching = np.flatnonzero(keys[at] == neighbours)
        links.append(np.array([touching, at[touching]], np.int32))
    first, second = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(keys),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def as_scan(setup: Setup, panels: Sequence[PanelSpots], every: Sequence[Series]) -> Scan:
    def joined(name: str) -> Array:
        return np.concatenate([getattr(panel, name) for panel in panels])

    shapes, hidden = np.array([panel.shape for panel in panels]), None
    for number, panel in enumerate(panels):
        if panel.hidden is not None:
            hidden = np.zeros((len(panels), *shapes.max(0)), bool) if hidden is None else hidden
            hidden[number, : panel.shape[0], : panel.shape[1]] = panel.hidden
    tilt = Rotation.from_rotvec([setup.chi, 0, 0]).as_matrix()
    planes = np.array([panel.plane for panel in panels])
    planes[:, 0] -= setup.stage
    return Scan(
        float(setup.wavelength or 0),
        float(np.radians(max(series.step for series in every))),
        setup.beam @ tilt,
        planes @ tilt,
        shapes,
        np.array([panel.covered for panel in panels]),
        (joined("points") - setup.stage) @ tilt,
        joined("omega"),
        joined("intensity"),
        joined("clean"),
        joined("widths"),
        joined("tails"),
        float(np.radians(min(series.omega.min() for series in every))),
        hidden,
    )
