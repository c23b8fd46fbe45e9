"""Turns files, folders and patterns into frames, each with a name of its own for its outputs."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sciborg_graph import DeviceError, InputError, Receipt, Step
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._frame import Frame
from sciborg_instruments.xrd._names import IMAGE
from sciborg_instruments.xrd._reading import count_frames, read_frame

MOST_FRAMES = 100_000


@dataclass(frozen=True)
class Source:
    file: Path
    index: int
    name: str

    @property
    def arguments(self) -> dict[str, Any]:
        return {"file": str(self.file), "index": self.index, "name": self.name}


def is_an_image(path: Path) -> bool:
    return bool(IMAGE.search(path.name))


def has_images(path: Path) -> bool:
    return path.is_dir() and any(map(is_an_image, path.iterdir()))


def stem_of(file: Path) -> str:
    return Path(re.sub(r"\.(gz|bz2)$", "", file.name)).stem[:150]


def plain(args: dict[str, Any]) -> dict[str, Any]:
    return {name: str(v) if isinstance(v, Path) else v for name, v in args.items() if v is not None}


def list_frames(
    work: Work, given: Sequence[Path], dataset: str | None, but: Sequence[Path | None] = ()
) -> list[Source]:
    """A folder's or pattern's files in natural order, leaving out the dark and mask in `but`."""
    others = {path.resolve() for path in but if path}
    files: dict[Path, Path] = {}
    for path in given:
        for file in [path] if path.is_file() else expand(path):
            if file == path or file.resolve() not in others:
                files.setdefault(file.resolve(), work.reach.check(file))
    sources: list[Source] = []
    for file, name in zip(files.values(), _names(list(files.values())), strict=True):
        try:
            count = count_frames(file, dataset)
        except InputError:
            count = 1  # its own step will say what is wrong with it
        if len(sources) + count > MOST_FRAMES:
            raise InputError(f"That is over {MOST_FRAMES:,} frames. Split the sweep.")
        for index in range(count):
            sources.append(Source(file, index, name if count == 1 else f"{name}_{index:05}"))
    if not sources:
        raise InputError(f"There are no frames in {', '.join(map(str, given[:3]))}.")
    names = _numbered([source.name for source in sources])
    return [Source(s.file, s.index, name) for s, name in zip(sources, names, strict=True)]


def read_source(work: Work, file: Path, index: int, dataset: str | None) -> Frame:
    """A frame, with its files on the receipt. A file of many frames is hashed only once."""
    frame = read_frame(file, index, dataset, work.reach)
    for path in (file, *frame.linked):
        if work.cache.is_new((work.job.key.rpartition("/")[0], path)) or index == 0:
            work.job.input(path)
    return frame


def for_each(
    work: Work, command: str, sources: list[Source], args: dict[str, Any], workers: int
) -> list[Receipt]:
    """One keyed step a frame, so that a run that resumes does none of them twice."""
    shared = plain(args)

    def steps() -> Iterator[Step]:
        for number, source in enumerate(sources):
            work.job.progress(number / len(sources), f"{number:,} of {len(sources):,} frames")
            yield Step(work.instrument, command, source.arguments | shared)

    receipts = work.job.run.map(steps(), key="frame", workers=workers)
    for source, receipt in zip(sources, receipts, strict=True):
        if not source.arguments.items() <= receipt.args.items():
            raise InputError(
                f"The files changed at {source.file} since this run began. Start anew."
            )
    check_some_done(receipts)
    return receipts


def check_some_done(receipts: Sequence[Receipt]) -> None:
    if all(receipt.outcome != "done" for receipt in receipts):
        lead = f"None of the {len(receipts)} frames could be used. " * (len(receipts) > 1)
        problem = InputError if receipts[0].refusal else DeviceError
        raise problem(f"{lead}{receipts[0].reason}")


def expand(path: Path) -> list[Path]:
    if path.is_dir():
        found = [file for file in path.iterdir() if IMAGE.search(file.name)]
    elif re.search(r"[*?[]", str(path)):
        matches = map(Path, glob.iglob(str(path)))  # noqa: PTH207 - the pattern is absolute
        found = [file for file in matches if IMAGE.search(file.name) or path.suffix == file.suffix]
    else:
        raise InputError(f"There is no file or folder {path}.")
    found = [file for file in found if not file.is_dir() and not file.name.startswith(".")]
    if not found:
        raise InputError(f"There are no image files in {path}.")
    # An Eiger master reads its own data files.
    masters = {str(file) for file in found if file.name.endswith("_master.h5")}
    found = [
        f
        for f in found
        if re.sub(r"_data_\d+\.h5$", "_master.h5", str(f)) not in masters - {str(f)}
    ]
    return sorted(found, key=natural)


def natural(path: Path) -> list[tuple[str, int]]:
    parts = re.findall(r"(\D*)(\d{0,30})", str(path).lower())
    return [(text, int(digits or -1)) for text, digits in parts]


def _names(files: list[Path]) -> list[str]:
    """The stem, with the extension or the folder's name if that is what tells two files apart."""
    stems = list(map(stem_of, files))
    taken = Counter(stem.lower() for stem in stems)
    beside = Counter((file.parent, stem.lower()) for file, stem in zip(files, stems, strict=True))
    names = []
    for file, stem in zip(files, stems, strict=True):
        here = beside[file.parent, stem.lower()]
        prefix = f"{file.parent.name[:60]}_" if taken[stem.lower()] > here else ""
        names.append(prefix + stem + (f"_{file.suffix[1:12]}" if here > 1 else ""))
    return names


def _numbered(names: list[str]) -> list[str]:
    taken: set[str] = set()
    unique = []
    for name in names:
        candidate, number = name, 1
        while candidate.lower() in taken:
            number += 1
            candidate = f"{name}-{number}"
        taken.add(candidate.lower())
        unique.append(candidate)
    return unique
