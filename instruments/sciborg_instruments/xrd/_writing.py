"""The files that a reduction leaves. Each appears whole, and none takes another's place unasked."""

from __future__ import annotations

import csv
import io
import itertools
import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sciborg_graph import InputError, Job, replacing
from sciborg_instruments.xrd._facts import Fact
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._hdf5 import CREATOR
from sciborg_instruments.xrd._pattern_file import one_line, read_own

FORMAT = 1
KEPT = "Files from before were kept, so the new ones are numbered. --overwrite replaces them."
_LIBRARIES = "sciborg-graph", "pyFAI", "fabio", "h5py", "numpy", "scipy", "numba"
_AXES = {"2theta": ("two_theta", "deg"), "q": ("q", "1/angstrom"), "d": ("d", "angstrom")}
_naming = threading.Lock()


@dataclass
class Output:
    """A step's folder. `numbered` says whether a name was taken, and a file got another."""

    job: Job
    folder: Path
    overwrite: bool = False
    numbered: bool = False

    @property
    def note(self) -> str | None:
        return KEPT if self.numbered else None

    def write(self, stem: str, ending: str, content: str | bytes, mark: str = "") -> Path:
        """A file that is the same, or that has `mark` near its start, is not kept apart."""
        raw = content.encode(errors="replace") if isinstance(content, str) else content
        with _naming, replacing(path := self._free(stem, ending, raw, mark.encode())) as draft:
            draft.write_bytes(raw)
        self.job.artifact(path)
        return path

    def manifest(self, stem: str, content: Mapping[str, Any]) -> Path:
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        head = {"creator": CREATOR, "format": FORMAT, "run": self.job.run.id, "versions": versions}
        return self.write(stem, ".json", json.dumps(head | dict(content), indent=1, default=str))

    def table(self, stem: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
        text = io.StringIO()
        csv.writer(text).writerows([map(_cell, row) for row in itertools.chain([head], rows)])
        return self.write(stem, ".csv", text.getvalue())

    @contextmanager
    def nexus(self, stem: str, unit: str, x: Array, about: Mapping[str, Any]) -> Iterator[Any]:
        """The NXdata group, with its radial axis."""
        path = self._free(stem, ".nxs", None, b"")
        with replacing(path) as draft, h5py.File(draft, "w") as file:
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
        self.job.artifact(path)

    def _free(self, stem: str, ending: str, content: bytes | None, mark: bytes) -> Path:
        path = self.folder / f"{stem}{ending}"
        for number in itertools.count(2):
            if not (path.exists() or path.is_symlink()) or self._may_replace(path, content, mark):
                break
            path, self.numbered = self.folder / f"{stem}-{number}{ending}", True
        return path

    def _may_replace(self, path: Path, content: bytes | None, mark: bytes) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(max(16_384, len(content or b"") + 1))
        # Another program's NeXus file may hold frames, which nothing replaces.
        asked = self.overwrite and (content is not None or CREATOR.encode() in start)
        return asked or start == content or bool(mark and mark in start)


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts as a formula does."""
    formula = isinstance(value, str) and value[:1] in tuple("=+-@\t\r")
    return f"'{value}" if formula else value


def write_facts(data: Any, frames: Sequence[Mapping[str, Fact]]) -> None:
    """One value for each frame under /entry/sample, and NaN where a frame has none."""
    sample = data.parent.create_group("sample")
    sample.attrs["NX_class"] = "NXsample"
    for name, unit in {name: f.unit for facts in frames for name, f in facts.items()}.items():
        found = (facts.get(name) for facts in frames)
        values = [fact.value if fact and fact.unit == unit else np.nan for fact in found]
        sample.create_dataset(name, data=values).attrs["units"] = unit


def write_sweep(
    output: Output, unit: str, patterns: Sequence[Path], about: Mapping[str, Any]
) -> list[Mapping[str, Fact]]:
    """Gathers the patterns one at a time, so that a long sweep needs no more memory."""
    x, facts = read_own(patterns[0]).x, []
    with output.nexus("sweep", unit, x, about) as data:
        data["frame"] = np.array([one_line(each.stem) for each in patterns], h5py.string_dtype())
        size = len(patterns), len(x)
        planes = [data.create_dataset(n, size, "f4") for n in ("intensity", "intensity_errors")]
        for start in range(0, len(patterns), 64):
            output.job.sleep(0)
            block = [read_own(path) for path in patterns[start : start + 64]]
            if not all(np.array_equal(each.x, x) for each in block):
                raise InputError("The patterns differ in their bins. Integrate the frames again.")
            intensity, error = np.array([[each.y, each.error] for each in block]).swapaxes(0, 1)
            for plane, values in zip(planes, (intensity, error), strict=True):
                plane[start : start + len(block)] = np.where(error > 0, values, np.nan)
            facts += [each.facts for each in block]
        write_facts(data, facts)
    return facts
