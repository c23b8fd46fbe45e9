"""Frames in HDF5, NeXus and Eiger master files."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 - importing it registers the detectors' compression filters
import numpy as np

from sciborg_graph import InputError, magnitude
from sciborg_instruments.xrd._facts import MOST_FACTS, gather
from sciborg_instruments.xrd._frame import Frame, Header, check_size
from sciborg_instruments.xrd._physics import KEV_ANGSTROMS
from sciborg_instruments.xrd._reach import Reach

CREATOR = "sciborg-graph"
_NOT_FRAMES = re.compile(r"(?i)mask|flat|dark|white|bright|gain|detectorSpecific")
_MOST_OBJECTS = 20_000
_DETECTORS = "entry/instrument/detector", "entry1/instrument/detector"
_BEAMS = "entry/instrument/beam", "entry/sample/beam", "entry/instrument/monochromator"
_FACTS = "sample", "instrument/positioners", "instrument/NDAttributes", "measurement", "data"


def count(path: Path, dataset: str | None) -> int:
    with h5py.File(path, "r") as file:
        if file.attrs.get("creator") == CREATOR:
            return 0
        return sum(_length(file, name) for name in _stacks(file, path, dataset))


def read(path: Path, index: int, dataset: str | None, reach: Reach) -> Frame:
    with h5py.File(path, "r") as file:
        stacks, place = _stacks(file, path, dataset), index
        for name in stacks:
            if index >= (length := _length(file, name)):
                index -= length
                continue
            if (stack := file.get(name)) is None:
                missing = getattr(file.get(name, getlink=True), "filename", name)
                raise InputError(f"{path} needs {missing}, which is missing or unreadable.")
            check_size(path, stack.shape[-2:])
            linked = tuple(reach.check(other) for other in _sources(stack, index) if other != path)
            for other in linked:
                if not other.is_file():
                    raise InputError(f"{path} needs {other}, which is missing.")
            data = stack[np.unravel_index(index, stack.shape[:-2])] if stack.ndim > 2 else stack[()]
            frames = sum(_length(file, each) for each in stacks)
            facts = gather(_facts(file, name.strip("/").partition("/")[0], place, frames))
            return Frame(
                data,
                replace(_header(file, place, frames), facts=facts),
                _dead(file, data.shape),
                linked,
            )
    raise InputError(f"{path} does not have that many frames.")


def _length(file: Any, name: str) -> int:
    """A missing data file counts as one frame, so that it is named when it cannot be read."""
    stack = file.get(name)
    return 1 if stack is None else math.prod(stack.shape[:-2])


def _sources(stack: Any, index: int) -> Iterator[Path]:
    holder = Path(stack.file.filename)
    yield holder
    yield from (holder.parent / name for name, _, _ in stack.external or ())
    for source in stack.virtual_sources() if stack.is_virtual else ():
        low, high = source.vspace.get_select_bounds()
        if source.file_name != "." and (stack.ndim != 3 or low[0] <= index <= high[0]):
            yield holder.parent / source.file_name


def _is_a_stack(item: Any) -> bool:
    numeric = isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf"
    return numeric and item.ndim >= 2 and min(item.shape[-2:]) >= 16


def _stacks(file: Any, path: Path, dataset: str | None) -> list[str]:
    """The datasets that hold the frames, in order."""
    if dataset is not None and _is_a_stack(file.get(dataset)):
        return [dataset]
    where = dataset or "entry/data"
    if isinstance(group := file.get(where), h5py.Group):
        if parts := sorted(name for name in group if re.fullmatch(r"data_\d+", name)):
            # An Eiger master lists more data files than an interrupted series wrote.
            return [f"{where}/{name}" for name in parts]
        for name in (group.attrs.get("signal", "data"), "data"):
            name = name.decode() if isinstance(name, bytes) else str(name)
            if _is_a_stack(group.get(name)):
                return [f"{where}/{name}"]
    found = _search(file, path)
    likely = [name for name in found if not _NOT_FRAMES.search(name)] or found
    if dataset is None and len(likely) == 1:
        return likely
    if not found:
        raise InputError(f"{path} holds no images.")
    problem = f"has no images at {dataset}" if dataset else "has several sets of images"
    raise InputError(f"{path} {problem}. Choose with --dataset from: {', '.join(found[:12])}.")


def _search(file: Any, path: Path) -> list[str]:
    names: list[str] = []

    def note(name: str) -> bool | None:
        names.append(name)
        return True if len(names) > _MOST_OBJECTS else None

    if file.visit_links(note):
        raise InputError(f"{path} has over {_MOST_OBJECTS:,} objects. Name one with --dataset.")
    stacks = {file[name].id: name for name in reversed(names) if _is_a_stack(file.get(name))}
    return sorted(stacks.values())


def _quantity(
    file: Any, groups: tuple[str, ...], names: str, unit: str, index: int = 0, frames: int = 1
) -> float | None:
    """One value for all frames, or one each. It is ignored if it needs `units` and has none."""
    for place in (f"{group}/{name}" for group in groups for name in names.split()):
        if isinstance(item := file.get(place), h5py.Dataset) and item.size in (1, frames):
            given = item.attrs.get("units", "") if unit else ""
            given = given.decode(errors="replace") if isinstance(given, bytes) else str(given)
            given = "angstrom" if given == "A" else given
            try:
                value = magnitude(f"{float(np.ravel(item[()])[index % item.size])!r} {given}", unit)
            except ValueError:
                continue
            if value > 0 and (given or not unit):
                return value
    return None


def _header(file: Any, index: int, frames: int) -> Header:
    height, width = (_quantity(file, _DETECTORS, f"{axis}_pixel_size", "m") for axis in "yx")
    energy = _quantity(file, _BEAMS, "incident_energy energy", "keV", index, frames)
    wavelength = _quantity(
        file, _BEAMS, "incident_wavelength wavelength", "angstrom", index, frames
    )
    cutoff = "saturation_value detectorSpecific/countrate_correction_count_cutoff"
    return Header(
        (height, width) if height and width else None,
        wavelength or (KEV_ANGSTROMS / energy if energy else None),
        _quantity(file, _DETECTORS, "count_time", "s", index, frames),
        _quantity(file, _DETECTORS, cutoff, ""),
    )


def _dead(file: Any, shape: tuple[int, ...]) -> Any:
    for name in ("pixel_mask", "detectorSpecific/pixel_mask"):
        mask = file.get(f"{_DETECTORS[0]}/{name}")
        if isinstance(mask, h5py.Dataset) and mask.shape == shape:
            # NeXus keeps the upper 16 bits for tags that do not make a pixel bad.
            return (mask[()].astype(np.uint32) & 0xFFFF) != 0
    return None


def _facts(file: Any, entry: str, index: int, frames: int) -> Iterator[tuple[str, object, str]]:
    """The numbers that NeXus keeps beside the frames: one for all, or one for each."""
    places = [("monitor", f"{entry}/{group}/data") for group in ("monitor", "control")]
    for where in _FACTS:
        if isinstance(group := file.get(f"{entry}/{where}"), h5py.Group):
            names = itertools.islice(group, MOST_FACTS)
            places += [(name, f"{entry}/{where}/{name}") for name in names]
    for name, place in places:
        if isinstance(file.get(place, getlink=True), h5py.ExternalLink):
            continue
        item = file.get(place)
        item = item.get("value") if isinstance(item, h5py.Group) else item
        numeric = isinstance(item, h5py.Dataset) and item.dtype.kind in "iuf"
        if numeric and item.size in (1, frames):
            unit = item.attrs.get("units", "")
            unit = unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit)
            yield name, item[np.unravel_index(index % item.size, item.shape)], unit
