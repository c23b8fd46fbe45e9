"""The commands that take a geometry and find the spots."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sciborg_graph import DeviceError, InputError, Outcome, Receipt, Step, replacing
from sciborg_instruments.grains import _spots
from sciborg_instruments.grains._geometry_files import read_setup
from sciborg_instruments.grains._held import held, holding
from sciborg_instruments.grains._results import Spots
from sciborg_instruments.grains._scan import packed
from sciborg_instruments.grains._series import (
    MOST_LIT,
    TOO_MANY_LIT,
    Series,
    cached_pixels,
    files_for,
    gather,
)
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._listing import plain, read_source
from sciborg_instruments.xrd._physics import wavelength_of
from sciborg_instruments.xrd._reach import Reach
from sciborg_instruments.xrd._writing import Output

_FRAMES_A_STEP = 120
_FEWEST_SPOTS = 12


def load_geometry(
    work: Work, geometry: Path, energy: float | None, wavelength: float | None
) -> Outcome:
    setup = read_setup(geometry, work.reach, wavelength_of(energy, wavelength))
    work.job.input(geometry)
    result = {"panels": len(setup.panels), "wavelength": setup.wavelength, "notice": setup.note}
    return Outcome(
        None, result, holding(work, geometry=geometry) | {"wavelength": setup.wavelength}
    )


def find_spots(
    work: Work,
    frames: list[Path],
    omega: list[float] | None,
    angles: Path | None,
    threshold: float | None,
    min_pixels: int,
    dataset: str | None,
    dark: Path | None,
    out: Path | None,
    overwrite: bool | None,
    more_darks: list[Path] | None,
    skip_frames: int | None,
    mask: Path | None,
    more_masks: list[Path] | None,
) -> Outcome:
    setup = read_setup(held(work, "geometry"), Reach(), work.job.expected["wavelength"])
    darks = [path for path in (dark, *(more_darks or ())) if path]
    masks = [path for path in (mask, *(more_masks or ())) if path]
    every = gather(frames, setup, work.reach, dataset, omega, angles, darks + masks, skip_frames)
    for path in filter(None, (angles, *darks, *masks)):
        work.job.input(path)
    panels, used, suggested, notes = [], {}, {}, []
    for number, series in enumerate(every):
        work.job.progress(number / len(every), f"finding the spots of {series.name}")
        if shape := series.files[0].shape:
            if dark:
                raise InputError("A frame cache has had its dark taken off. Leave the dark out.")
            places, values = _from_caches(work, series, shape[0] * shape[1])
            suggested[series.name] = max(float(values.min()) - 1, 0) if len(values) else 0
            used[series.name] = threshold or suggested[series.name]
            above = values > used[series.name]
            pixels = places[above], values[above], np.zeros(above.sum(), bool)
        else:
            if not (own := files_for(series, darks, setup)) and darks:
                notes.append(f"No dark is named for {series.name}, so its frames' median is used.")
            background, suggested[series.name] = _spots.background_of(
                series, own, dataset, work.reach
            )
            shape, used[series.name] = background.shape, threshold or suggested[series.name]
            scratch = work.folder(out) / f".spots-{work.job.run.id}-{number}"
            pixels = _from_frames(work, series, background, used[series.name], dataset, scratch)
        if not (own := files_for(series, masks, setup)) and masks:
            notes.append(f"No mask is named for {series.name}.")
        hidden = _spots.hidden_by(own, shape, work.reach)
        panels += _spots.spots_of(series, shape, *pixels, min_pixels, hidden)
        if series.surplus:
            notes.append(
                f"The last {series.surplus} frames of {series.name} are past one turn, and were left out."
            )
        if gaps := series.gaps:
            more = f", and {len(gaps) - 5} more gaps" * (len(gaps) > 5)
            notes.append(f"{series.name} has no frames from {', '.join(gaps[:5])}{more}.")
    seen = {panel.name for series in every for panel in series.panels}
    if unused := [panel.name for panel in setup.panels if panel.name not in seen]:
        notes.append(f"No frames were given for {', '.join(unused)}.")
    for kind, paths in (("dark", darks), ("mask", masks)):
        if sum(len(files_for(series, paths, setup)) for series in every) > len(paths):
            notes.append(f"The {kind} names no panel, and was used for them all.")
    scan = _spots.as_scan(setup, panels, every)
    count, small = len(scan.omega), sum(panel.small for panel in panels)
    if count < _FEWEST_SPOTS:
        raise InputError(
            f"The series has {count or 'no'} spots of {min_pixels} pixels or more above "
            f"{max(used.values()):g} counts, and {small:,} smaller ones. Check that the beam was on "
            "the sample, or lower the threshold."
        )
    if count > _spots.MOST_SPOTS:
        raise InputError(f"There are over {_spots.MOST_SPOTS:,} spots. Raise the threshold.")
    output = Output(work.job, work.folder(out), bool(overwrite))
    path = output.write(
        "spots", ".npz", packed(**{k: v for k, v in vars(scan).items() if v is not None})
    )
    result = Spots(
        spots=count,
        frames=sum(len(series.omega) for series in every),
        panels=len(panels),
        too_small=small,
        thresholds=used,
        suggested_thresholds=suggested,
        notice=" ".join(notes) or None,
    )
    return Outcome(None, result, holding(work, spots=path))


def _from_caches(work: Work, series: Series, area: int) -> tuple[Array, Array]:
    places, values, before = [], [], 0
    for file in series.files:
        work.job.input(file.path)
        own, lit = cached_pixels(file.path)
        used = (
            np.isfinite(lit) & (own >= file.indices.start * area) & (own < file.indices.stop * area)
        )
        places.append(own[used] + (before - file.skipped) * area)
        values.append(lit[used])
        before += file.count
        if sum(map(len, places)) > MOST_LIT:
            raise InputError(TOO_MANY_LIT)
    return np.concatenate(places), np.concatenate(values)


def _from_frames(
    work: Work,
    series: Series,
    background: Array,
    threshold: float,
    dataset: str | None,
    scratch: Path,
) -> tuple[Array, Array, Array]:
    """One keyed step for each run of frames, so that a run that resumes reads none of them twice."""
    scratch.mkdir(exist_ok=True)
    with replacing(shared := scratch / "background.npz") as draft:
        draft.write_bytes(packed(background=background))
    every = [(str(file.path), index) for file in series.files for index in file.indices]
    starts, steps = range(0, len(every), _FRAMES_A_STEP), []
    for start in starts:
        files, indices = map(list, zip(*every[start : start + _FRAMES_A_STEP], strict=True))
        args = {"files": files, "indices": indices, "threshold": threshold, "dataset": dataset}
        args |= {"background": shared, "part": scratch / f"{start}.npz"}
        steps.append(Step(work.instrument, "threshold_one", plain(args)))
    key = f"frames-{hashlib.sha256(series.name.encode()).hexdigest()[:8]}"
    receipts = all_done(work, steps, key)
    if sum(receipt.result["lit"] for receipt in receipts) > MOST_LIT:
        raise InputError(TOO_MANY_LIT)
    parts = []
    for start in starts:
        with np.load(scratch / f"{start}.npz") as part:
            parts.append((part["places"] + start * background.size, part["values"], part["over"]))
    places, values, over = map(np.concatenate, zip(*parts, strict=True))
    return places, values, over


def all_done(work: Work, steps: Sequence[Step], key: str) -> list[Receipt]:
    receipts = work.job.run.map(steps, key=key, workers=min(os.cpu_count() or 1, 8))
    for receipt in receipts:
        if receipt.outcome != "done":
            raise (InputError if receipt.refusal else DeviceError)(str(receipt.reason))
    return receipts


def threshold_one(
    work: Work,
    files: list[Path],
    indices: list[int],
    background: Path,
    threshold: float,
    part: Path,
    dataset: str | None,
) -> dict[str, Any]:
    with np.load(background) as stored:
        level = stored["background"]
    found, count = [], 0
    for number, (file, index) in enumerate(zip(files, indices, strict=True)):
        work.job.sleep(0)
        frame = read_source(work, file, index, dataset)
        _spots.check_shape(file, frame, level.shape)
        places, values, over = _spots.lit_pixels(frame, level, threshold)
        found.append((places + number * level.size, values, over))
        if (count := count + len(places)) > MOST_LIT / 4:
            raise InputError(
                f"{count:,} pixels in {number + 1} frames are above the threshold. Raise it."
            )
    places, values, over = map(np.concatenate, zip(*found, strict=True))
    with replacing(part) as draft:
        draft.write_bytes(packed(places=places, values=values, over=over))
    return {"lit": count}
