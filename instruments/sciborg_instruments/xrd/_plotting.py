"""A page of any frames and patterns, to look at."""

from __future__ import annotations

from itertools import cycle
from pathlib import Path

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd import _page as page
from sciborg_instruments.xrd._analysis.series import PATTERNS, list_files
from sciborg_instruments.xrd._calibration.report import frame_figure
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._listing import has_images, is_an_image, list_frames, read_source
from sciborg_instruments.xrd._page import Curve, Figure
from sciborg_instruments.xrd._pattern_file import Columns, read_pattern
from sciborg_instruments.xrd._results import Plots
from sciborg_instruments.xrd._writing import Output

_MOST_FRAMES, _MOST_PATTERNS = 6, 12


def plot(
    work: Work,
    files: list[Path] | None,
    dataset: str | None,
    out: Path | None,
    overwrite: bool | None,
) -> Plots:
    if files is None:
        return _latest_page(work)
    if len(files) == 1 and files[0].suffix == ".html" and files[0].is_file():
        return Plots(report=str(files[0]))
    of_frames = [path for path in files if _holds_frames(path)]
    sources = list_frames(work, of_frames, dataset) if of_frames else []
    patterns = list_files(work, [p for p in files if p not in of_frames], PATTERNS, "pattern")
    figures = []
    for source in sources[:_MOST_FRAMES]:
        data = read_source(work, source.file, source.index, dataset).data
        figures.append(frame_figure(source.name, np.clip(data, -1e9, 1e9), np.isfinite(data)))
    for path in patterns[:_MOST_PATTERNS]:
        work.job.input(path)
    curves = _overlaid({path: read_pattern(path) for path in patterns[:_MOST_PATTERNS]})
    limits = ("frames", sources, _MOST_FRAMES), ("patterns", patterns, _MOST_PATTERNS)
    notes = [
        f"Only the first {most} of {len(found):,} {what} are drawn."
        for what, found, most in limits
        if len(found) > most
    ]
    output = Output(work.job, work.folder(out), bool(overwrite))
    body = [page.paragraphs(*notes), *map(page.row, curves), page.row(*figures)]
    written = page.write_page(output, "plots", "Plots", body)
    return Plots(report=str(written), notes=" ".join(filter(None, [*notes, output.note])) or None)


def _latest_page(work: Work) -> Plots:
    """Each calibration, sweep, refinement and grain map has drawn its own."""
    pages = sorted(work.default_folder.glob("*.html"), key=lambda file: file.stat().st_mtime_ns)
    if not pages:
        raise InputError(f"This run has no results in {work.default_folder}. Name what to plot.")
    return Plots(report=str(pages[-1]))


def _holds_frames(path: Path) -> bool:
    """A folder of results is taken for its patterns, though it has cakes too."""
    if not path.is_dir():
        return is_an_image(path)
    return not any(path.glob("*.[xqd]ye")) and has_images(path)


def _overlaid(patterns: dict[Path, Columns]) -> list[Figure]:
    """One figure for each kind of axis."""
    curves: dict[str, list[Curve]] = {}
    for (path, pattern), colour in zip(patterns.items(), cycle(page.COLOURS)):
        curve = Curve(pattern.x, pattern.y, colour=colour, label=path.name)
        curves.setdefault(pattern.unit, []).append(curve)
    return [Figure("Patterns", page.AXES[unit], "Intensity", own) for unit, own in curves.items()]
