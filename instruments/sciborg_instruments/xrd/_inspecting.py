"""Says what a set of files holds, from the first frame of each."""

from __future__ import annotations

import functools
from collections import Counter
from pathlib import Path
from typing import Any

from sciborg_graph import InputError
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._frame import show_shape
from sciborg_instruments.xrd._listing import list_frames
from sciborg_instruments.xrd._physics import significant
from sciborg_instruments.xrd._reading import read_frame
from sciborg_instruments.xrd._results import Contents

_MOST_FILES_READ = 200


def inspect(work: Work, files: list[Path], dataset: str | None) -> Contents:
    sources = list_frames(work, files, dataset)
    firsts = [source.file for source in sources if source.index == 0]
    shapes: Counter[tuple[int, ...]] = Counter()
    headers, problems = [], []
    for file in firsts[:: -(-len(firsts) // _MOST_FILES_READ)]:
        work.job.sleep(0)
        try:
            frame = read_frame(file, 0, dataset, work.reach)
        except InputError as error:
            problems.append((file.name, str(error)))
        else:
            shapes[frame.data.shape] += 1
            headers.append(frame.header)
    if not headers:
        raise InputError(problems[0][1])

    def agreed(field: str) -> Any:
        values = {getattr(header, field) for header in headers}
        return values.pop() if len(values) == 1 else None

    known = recognise(shapes.most_common(1)[0][0])
    pixel = agreed("pixel") or (known[1] if known else None)
    return Contents(
        files=len(firsts),
        frames=len(sources),
        unreadable=", ".join(name for name, _ in problems[:5]) or None,
        shapes=", ".join(show_shape(shape) for shape, _ in shapes.most_common(5)),
        detector=known[0] if known else None,
        pixel_size=significant(pixel[1] * 1e6) if pixel else None,
        wavelength=agreed("wavelength"),
        exposure=agreed("exposure"),
    )


@functools.cache
def recognise(shape: tuple[int, ...]) -> tuple[str, tuple[float, float]] | None:
    """A Pilatus or Eiger, and its pixel. Other makers' shapes, such as 2048², prove nothing."""
    from pyFAI.detectors import ALL_DETECTORS

    for kind in ALL_DETECTORS.values():
        dectris = kind.__name__.startswith(("Pilatus", "Eiger"))
        if dectris and tuple(getattr(kind, "MAX_SHAPE", None) or ()) == shape:
            detector = kind()
            return kind.__name__, (detector.pixel1, detector.pixel2)
    return None


def pixel_of(name: str, shape: tuple[int, ...]) -> tuple[float, float]:
    """The pixel of one of pyFAI's detectors, which must have this shape."""
    from pyFAI.detectors import ALL_DETECTORS

    kind = ALL_DETECTORS.get(name.lower().replace(" ", "")) or ALL_DETECTORS.get(name.lower())
    detector = kind() if kind else None
    if detector is None or not detector.pixel1:
        raise InputError(f"pyFAI knows no detector {name!r}. Give the pixel size instead.")
    if detector.max_shape and tuple(detector.max_shape) != shape:
        raise InputError(
            f"The frame is {show_shape(shape)}, but a {name} is "
            f"{show_shape(detector.max_shape)}. Give the pixel size instead."
        )
    return detector.pixel1, detector.pixel2
