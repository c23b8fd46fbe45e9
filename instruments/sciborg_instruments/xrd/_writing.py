"""The files that a reduction leaves. Each appears whole or not at all."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sciborg_graph import Job
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._hdf5 import CREATOR

FORMAT = 1
_LIBRARIES = "sciborg-graph", "pyFAI", "fabio", "h5py", "numpy", "scipy", "numba"
_AXES = {"2theta": ("two_theta", "deg"), "q": ("q", "1/angstrom"), "d": ("d", "angstrom")}


@contextmanager
def artifact(job: Job, path: Path) -> Iterator[Path]:
    """A draft to write. It takes the place of `path`, and never writes through a link there."""
    draft = path.with_name(f".{path.name}.part")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    job.artifact(path)


def write_text(job: Job, path: Path, text: str) -> Path:
    with artifact(job, path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return path


def free_name(path: Path) -> Path:
    """`path`, or a numbered one if a file that we did not write is there, such as an input."""
    for number in itertools.count(2):
        if not path.exists():
            break
        if path.is_file():
            with path.open("rb") as file:
                if CREATOR.encode() in file.read(16_384):
                    break
        path = path.with_stem(f"{path.stem.removesuffix(f'-{number - 1}')}-{number}")
    return path


def write_manifest(job: Job, path: Path, content: Mapping[str, Any]) -> Path:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    head = {"creator": CREATOR, "format": FORMAT, "run": job.run.id, "versions": versions}
    return write_text(job, free_name(path), json.dumps(head | dict(content), indent=1, default=str))


def _rows(pattern: str, *columns: Array) -> str:
    return (pattern * len(columns[0])) % tuple(np.column_stack(columns).ravel().tolist())


def _one_line(text: object) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in str(text))


def xye_text(x: Array, y: Array, error: Array, label: str, about: Mapping[str, object]) -> str:
    lines = [f"{CREATOR} pattern, format {FORMAT}"]
    lines += [f"{key}: {_one_line(value)}" for key, value in about.items() if value is not None]
    if empty := int((error == 0).sum()):
        lines.append(f"empty bins: {empty}, written with an intensity and an error of 0")
    lines.append(f"columns: {label}, intensity, error")
    return "".join(f"# {line}\n" for line in lines) + _rows("%.8g %.7g %.6g\n", x, y, error)


def chi_text(x: Array, y: Array, error: Array, label: str, title: str) -> str:
    """Fit2D's format has no column to flag an empty bin with, so those are left out."""
    full = error > 0
    head = f"{_one_line(title)}\n{label}\nIntensity\n{int(full.sum()):>12}\n"
    return head + _rows(" %.7E  %.7E\n", x[full], y[full])


def fxye_text(x: Array, y: Array, error: Array, title: str) -> str:
    """GSAS's format, in centidegrees and lines of 80 characters."""
    bank = f"BANK 1 {len(x)} {len(x)} CONS {x[0] * 100:.5f} {(x[1] - x[0]) * 100:.7f} 0 0 FXYE"
    head = f"{_one_line(title)[:80]:<80}\n{bank:<80}\n"
    return head + _rows("%15.6f%15.7g%15.6g" + " " * 35 + "\n", x * 100, y, error)


@contextmanager
def _nexus(job: Job, path: Path, unit: str, x: Array, about: Mapping[str, Any]) -> Iterator[Any]:
    with artifact(job, path) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(creator=CREATOR, format=FORMAT, default="entry")
        entry = file.create_group("entry")
        entry.attrs.update(NX_class="NXentry", default="data")
        process = entry.create_group("process")
        process.attrs["NX_class"] = "NXprocess"
        process["program"], process["version"] = CREATOR, metadata.version(CREATOR)
        process["parameters"] = json.dumps(about, default=str)
        data = entry.create_group("data")
        name, units = _AXES[unit]
        data.create_dataset(name, data=x).attrs["units"] = units
        data.attrs.update(NX_class="NXdata", signal="intensity", axes=[".", name])
        yield data


def write_cake(
    job: Job, path: Path, unit: str, cake: tuple[Array, ...], about: Mapping[str, Any]
) -> None:
    x, azimuth, intensity, error = cake
    with _nexus(job, free_name(path), unit, x, about) as data:
        data.create_dataset("azimuth", data=azimuth).attrs["units"] = "deg"
        data["intensity"], data["intensity_errors"] = intensity, error
        data.attrs["axes"] = ["azimuth", _AXES[unit][0]]


def read_pattern(path: Path) -> Array:
    """One of our own `.xye` files, as its three columns."""
    return np.loadtxt(path, encoding="utf-8", ndmin=2).T


def write_sweep(
    job: Job, path: Path, unit: str, patterns: Sequence[Path], about: Mapping[str, Any]
) -> None:
    """Gathers the patterns one at a time, so that a long sweep needs no more memory."""
    x = read_pattern(patterns[0])[0]
    with _nexus(job, free_name(path), unit, x, about) as data:
        data["frame"] = np.array([_one_line(each.stem) for each in patterns], h5py.string_dtype())
        size = len(patterns), len(x)
        planes = [
            data.create_dataset(name, size, "f4") for name in ("intensity", "intensity_errors")
        ]
        for row, pattern in enumerate(patterns):
            job.sleep(0)
            _, intensity, error = read_pattern(pattern)
            for plane, values in zip(planes, (intensity, error), strict=True):
                plane[row] = np.where(error > 0, values, np.nan)
