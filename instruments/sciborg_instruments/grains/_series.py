"""Sorts files into one rotation series for each detector, and gives every frame its angles."""

from __future__ import annotations

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 - hexrd compresses its caches with these filters
import numpy as np

from sciborg_graph import InputError, read_text
from sciborg_instruments.grains._geometry_files import Panel, Setup
from sciborg_instruments.xrd._frame import check_size
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._listing import expand, natural
from sciborg_instruments.xrd._reach import Reach
from sciborg_instruments.xrd._reading import count_frames

MOST_FRAMES = 20_000
MOST_LIT = 50_000_000
TOO_MANY_LIT = f"Over {MOST_LIT:,} pixels are above the threshold. Raise it."
_MOST_OVERRUN = 45  # degrees. More than this is likelier to be a wrong step.
_CACHES = ".npz", ".fch5"


@dataclass(frozen=True)
class File:
    """A file of frames. Only a frame cache has a `shape`, and it may state its angles and panel."""

    path: Path
    count: int
    shape: tuple[int, ...] | None = None
    omega: Array | None = None
    panel: str = ""
    skipped: int = 0

    @property
    def indices(self) -> range:
        return range(self.skipped, self.skipped + self.count)


@dataclass(frozen=True)
class Series:
    """One detector's frames. `omega` is each one's start and end, in degrees.

    `surplus` counts the frames past one turn, which are left out.
    """

    name: str
    panels: list[Panel]
    files: list[File]
    omega: Array
    surplus: int = 0

    @property
    def step(self) -> float:
        return float(np.median(np.abs(self.omega[:, 1] - self.omega[:, 0])))

    @property
    def joined(self) -> Array:
        """Whether the next frame, or for the last frame the first, starts where each one ends."""
        jump = (np.roll(self.omega[:, 0], -1) - self.omega[:, 1] + 180) % 360 - 180
        return np.asarray(np.abs(jump) < self.step / 2)

    @property
    def gaps(self) -> list[str]:
        ends = np.flatnonzero(~self.joined[:-1])
        return [f"{self.omega[n, 1]:g}° to {self.omega[n + 1, 0]:g}°" for n in ends]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, TypeError, EOFError, OSError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is truncated, damaged or not a hexrd frame cache.") from None


def _describe(path: Path, dataset: str | None) -> File:
    if path.suffix.lower() not in _CACHES:
        return File(path, count_frames(path, dataset))
    is_npz = path.suffix.lower() == ".npz"
    with _naming(path), path.open("rb") as raw, np.load(raw) if is_npz else h5py.File(raw) as cache:
        facts = cache if is_npz else cache["metadata"]
        shape = tuple(map(int, cache["shape"][()]))
        check_size(path, shape)
        omega = np.array(facts["omega"][()], float) if "omega" in facts else None
        name = next((facts[key][()] for key in ("panel_id", "panel") if key in facts), "")
        name = name.decode() if isinstance(name, bytes) else str(name)
        return File(path, int(cache["nframes"][()]), shape, omega, name)


def cached_pixels(path: Path) -> tuple[Array, Array]:
    """Each stored pixel's place in the stack of frames, and its value."""
    file = _describe(path, None)
    with _naming(path):
        if path.suffix.lower() == ".npz":
            with np.load(path) as cache:
                if sum(member.file_size for member in cache.zip.infolist()) > 24 * MOST_LIT:
                    raise InputError(f"{path} holds over {MOST_LIT:,} pixels.")
                parts = [
                    [cache[f"{n}_{part}"] for n in range(file.count)]
                    for part in ("row", "col", "data")
                ]
            sizes = np.array([len(each) for each in parts[0]])
            rows, columns, values = map(np.concatenate, parts)
        else:
            with h5py.File(path) as cache:
                if len(cache["data"]) > MOST_LIT:
                    raise InputError(f"{path} holds over {MOST_LIT:,} pixels.")
                spans = cache["frame_ids"][()].astype(np.int64).reshape(-1, 2)
                order = np.concatenate([np.arange(*span) for span in spans])
                sizes, values = spans[:, 1] - spans[:, 0], cache["data"][()][order, 0]
                rows, columns = cache["indices"][()][order].T
        places = np.repeat(np.arange(file.count), sizes), rows.astype(int), columns.astype(int)
        stack = file.count, *(file.shape or ())
        return np.asarray(np.ravel_multi_index(places, stack)), values.astype(np.float32)


def gather(
    given: Sequence[Path],
    setup: Setup,
    reach: Reach,
    dataset: str | None,
    omega: Sequence[float] | None,
    angles: Path | None,
    others: Sequence[Path] = (),
    skip: int | None = None,
) -> list[Series]:
    if omega and angles:
        raise InputError("Give the angles as a start and a step or in a file, and not both.")
    paths = {p.resolve(): reach.check(p) for each in given for p in _listed(each)}
    for other in others:
        paths.pop(other.resolve(), None)
    groups: dict[str, list[File]] = {}
    for path in sorted(paths.values(), key=natural):
        file = _describe(path, dataset)
        groups.setdefault(_detector_of(file, setup), []).append(file)
    if not groups:
        raise InputError("There are no frames but the dark.")
    found = []
    for name, files in groups.items():
        if not 3 <= (count := sum(file.count for file in files)) <= MOST_FRAMES:
            raise InputError(f"{name} has {count:,} frames. A series has 3 to {MOST_FRAMES:,}.")
        if len({file.shape for file in files}) > 1:
            raise InputError(f"The files of {name} differ in kind or in the size of their frames.")
        panels = [panel for panel in setup.panels if name in (panel.name, panel.group)]
        if skip:
            files = _skipping(files, skip)
            count = sum(file.count for file in files)
        stated = [file.omega[file.skipped :] for file in files if file.omega is not None]
        if angles:
            spans = _spans(_read_angles(angles), count, str(angles))
        elif len(stated) == len(files) and not omega:
            spans = _spans(np.concatenate(stated), count, name)
        elif stepping := omega or setup.omega:
            _check_numbering(files)
            if not omega and skip is None:
                files = _skipping(files, setup.skip)
                count = sum(file.count for file in files)
            edges = stepping[0] + stepping[1] * np.arange(count + 1)
            spans = _spans(np.column_stack([edges[:-1], edges[1:]]), count, name)
        else:
            raise InputError(
                f"The rotation angles of {files[0].path.name} are missing. Give the first frame's "
                "start and the step (--omega START STEP), or a file of them (--angles)."
            )
        found.append(_one_turn(Series(name, panels, files, spans)))
    return found


def _one_turn(series: Series) -> Series:
    if (covered := np.ptp(series.omega)) <= 360 + 2.5 * series.step:
        return series
    if covered > 360 + _MOST_OVERRUN:
        raise InputError(
            f"{series.name} covers {covered:g}°. Check the step, and give one turn at most."
        )
    count = int((np.abs(series.omega.mean(1) - series.omega[0, 0]) < 360).sum())
    files, left = [], count
    for file in series.files:
        if left > 0:
            files.append(replace(file, count=min(file.count, left)))
        left -= file.count
    return replace(series, files=files, omega=series.omega[:count], surplus=-left)


def _skipping(files: list[File], skip: int) -> list[File]:
    """Without the first frames of each file, or the first files if each is one frame."""
    if all(file.count == 1 for file in files):
        files = files[skip:]
    else:
        files = [replace(file, count=file.count - skip, skipped=skip) for file in files]
    if sum(file.count for file in files) < 3 or min(file.count for file in files) < 1:
        raise InputError(f"Skipping {skip} leaves too few frames.")
    return files


def _listed(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    inside = path.iterdir() if path.is_dir() else ()
    return [p for p in inside if p.suffix.lower() in _CACHES and p.name[0] != "."] or expand(path)


def files_for(series: Series, paths: Sequence[Path], setup: Setup) -> list[Path]:
    """The darks or masks that carry its name, or else a lone one that carries no panel's."""
    if len(paths) == 1 and not _named_in(File(paths[0], 1), setup):
        return list(paths)
    return [path for path in paths if _detector_of(File(path, 1), setup) == series.name]


def _detectors(setup: Setup) -> set[str]:
    return {p.group if p.corner and p.group else p.name for p in setup.panels}


def _named_in(file: File, setup: Setup) -> str | None:
    """The longest name of a panel or group that the file carries, in itself or in its path."""
    names = _detectors(setup) | {panel.name for panel in setup.panels}
    for text in (f"{file.panel} {file.path.name}", file.path.parent.name):
        found = [n for n in names if re.search(rf"(?i)(?<![a-z]){re.escape(n)}(?!\d)", text)]
        longest = [name for name in found if len(name) == max(map(len, found))]
        if len(longest) == 1:
            return longest[0]
    return None


def _detector_of(file: File, setup: Setup) -> str:
    if name := _named_in(file, setup):
        return name
    if len(whole := _detectors(setup)) == 1:
        return whole.pop()
    raise InputError(
        f"Which panel is {file.path.name} from? Put one of these in its name: "
        f"{', '.join(sorted(whole))}."
    )


def _check_numbering(files: list[File]) -> None:
    """With only a start and a step, one lost file would put every later frame at a wrong angle."""
    parts = [re.fullmatch(r"(.*?)(\d+)(\D*)", file.path.name.partition(".")[0]) for file in files]
    if all(parts) and len({(part[1], part[3]) for part in parts if part}) == 1:
        numbers = np.array([int(part[2]) for part in parts if part])
        steps = np.diff(numbers)
        if len(lost := np.flatnonzero(steps > steps.min(initial=10**9))):
            raise InputError(
                f"A frame is missing after {files[lost[0]].path.name}, so the later angles are not "
                "known. Restore it, or give each frame's angle in a file (--angles)."
            )


def _read_angles(path: Path) -> Array:
    try:
        if path.suffix == ".npy":
            return np.array(np.load(path), float)
        lines = read_text(path, "file of angles", 2).splitlines()
        with warnings.catch_warnings(action="ignore"):
            return np.loadtxt([re.sub(r",\s|[;\t]", " ", line) for line in lines])
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} needs a line a frame: its middle angle, or its start and end with a space "
            f"between, in degrees ({str(error)[:80]})."
        ) from None


def _spans(omega: Array, count: int, name: str) -> Array:
    if omega.shape not in ((count,), (count, 2)):
        raise InputError(f"{name} has {len(np.atleast_1d(omega)):,} angles for {count:,} frames.")
    if len(lost := np.flatnonzero(~np.isfinite(omega.reshape(count, -1)).all(1))):
        raise InputError(f"{name}: the angle of frame {lost[0]} is missing.")
    omega = np.unwrap(omega.ravel(), period=360).reshape(omega.shape)
    if omega.ndim == 1:
        omega = omega[:, None] + np.median(np.diff(omega)) * np.array([-0.5, 0.5])
    moves = np.diff(omega.mean(1))
    if len(wrong := np.flatnonzero(moves * np.sign(np.median(moves)) <= 0)):
        at = wrong[0]
        raise InputError(
            f"{name}: the angles are out of order. Frame {at} starts at {omega[at, 0]:g}°, and "
            f"frame {at + 1} at {omega[at + 1, 0]:g}°."
        )
    widths = np.abs(omega[:, 1] - omega[:, 0])
    if not 0 < np.median(widths) <= 5:
        raise InputError(f"{name}: a frame covers {np.median(widths):g}°. It must be up to 5°.")
    return np.asarray(
        omega if np.median(moves) * (omega[0, 1] - omega[0, 0]) > 0 else omega[:, ::-1]
    )
