"""The report of a sweep."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from sciborg_graph import Receipt
from sciborg_instruments.xrd import _page as page
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._facts import Fact, label
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._page import Curve, Figure, Picture
from sciborg_instruments.xrd._pattern_file import Columns, read_own
from sciborg_instruments.xrd._results import Sweep
from sciborg_instruments.xrd._writing import Output

T = TypeVar("T")
_MOST_CURVES, _MOST_PATTERNS, _MOST_FACTS = 20, 100, 6


def sweep_report(
    work: Work, output: Output, sweep: Sweep, receipts: Sequence[Receipt], live: bool = False
) -> Path:
    done = [(n, r) for n, r in enumerate(receipts, 1) if r.outcome == "done"]
    patterns = {n: read_own(Path(r.result["pattern"])) for n, r in _some(done, _MOST_PATTERNS)}
    facts = changing([pattern.facts for pattern in patterns.values()])[:_MOST_FACTS]
    wavelength = work.job.expected["wavelength"]
    lead = f"{sweep.integrated} integrated and {sweep.skipped} skipped, with {work.job.expected['poni']}"
    lead += f", at a wavelength of {wavelength:.7g} Å." if wavelength else "."
    lead += " More frames may come." * live
    rows, bad = [], []
    for number, receipt in enumerate(receipts, 1):
        result, own = receipt.result, patterns[number].facts if number in patterns else {}
        problem = (
            result.get("warning") if receipt.outcome == "done" else f"skipped: {receipt.reason}"
        )
        values = [own[name].value if name in own else None for name, _ in facts]
        counts = result.get("masked_pixels"), result.get("empty_bins")
        rows.append(
            [
                number,
                receipt.args["name"],
                problem or "integrated",
                *values,
                *counts,
                receipt.receipt,
            ]
        )
        bad.append(bool(problem))
    head = [
        "",
        "Frame",
        "Outcome",
        *(label(*fact) for fact in facts),
        "Masked pixels",
        "Empty bins",
        "Receipt",
    ]
    body = [
        _calibration_section(work.job.expected["source"]),
        "<h2>Integration</h2>",
        page.paragraphs(lead, sweep.notes),
        page.row(_waterfall(dict(_some(list(patterns.items()), _MOST_CURVES)))),
        page.row(_map(patterns)) if len(patterns) > 2 else "",
        page.row(*(_fact_by_frame(patterns, *fact) for fact in facts)),
        page.table(head, rows, bad),
    ]
    return page.write_page(output, "report", "Data reduction", body, live)


def changing(frames: Sequence[Mapping[str, Fact]]) -> list[tuple[str, str]]:
    """The names and units of the facts that differ between frames, with the temperature first."""
    units = {name: fact.unit for facts in frames for name, fact in facts.items()}
    found = [(n, unit) for n, unit in units.items() if len({facts.get(n) for facts in frames}) > 1]
    return sorted(found, key=lambda fact: fact[0] != "temperature")


def _some(items: list[T], most: int) -> list[T]:
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]


def _intensity(pattern: Columns) -> Array:
    return np.where(pattern.error > 0, pattern.y, np.nan)


def _waterfall(patterns: Mapping[int, Columns]) -> Figure:
    first, count = next(iter(patterns.values())), len(patterns)
    # Towards the beam, d runs off to infinity and would squeeze every line against the axis.
    shown = first.x <= (10 * np.median(first.x) if first.unit == "d" else np.inf)
    heights = [_intensity(pattern)[shown] for pattern in patterns.values()]
    step = 1.5 * max(float(np.nanmax(each)) for each in heights) / max(3, count**0.7)
    curves = [
        Curve(
            first.x[shown],
            height + level * step,
            colour=f"hsl({230 - 210 * level / max(1, count - 1):.0f} 70% 40%)",
            label=f"frame {number}" * (count <= 8 or level in (0, count - 1)),
        )
        for level, (number, height) in enumerate(zip(patterns, heights, strict=True))
    ]
    return Figure(
        "Patterns", page.AXES[first.unit], "Intensity" + ", offset by frame" * (count > 1), curves
    )


def _map(patterns: Mapping[int, Columns]) -> Figure | None:
    first, numbers = next(iter(patterns.values())), list(patterns)
    if first.unit == "d":
        return None
    half = (first.x[1] - first.x[0]) / 2
    extent = first.x[0] - half, first.x[-1] + half, numbers[0] - 0.5, numbers[-1] + 0.5
    # A skipped frame is a grey row, unless the sweep is so long that only some are shown.
    every = (
        range(numbers[0], numbers[-1] + 1) if numbers[-1] - numbers[0] < _MOST_PATTERNS else numbers
    )
    values = np.array(
        [_intensity(patterns[n]) if n in patterns else first.x * np.nan for n in every]
    )
    return Figure(
        "The sweep from above",
        page.AXES[first.unit],
        "Frame",
        picture=Picture(values, extent, "Intensity"),
    )


def _fact_by_frame(patterns: Mapping[int, Columns], name: str, unit: str) -> Figure:
    values = [each.facts.get(name, Fact(np.nan)).value for each in patterns.values()]
    curve = Curve(np.array(list(patterns), float), np.array(values), style="points")
    return Figure(f"{name} by frame", "Frame", label(name, unit), [curve])


def _calibration_section(source: str | None) -> str:
    text = Path(source).read_text("utf-8") if source and Path(source).is_file() else ""
    found = re.search(r"<main>(.*)</main>", text, re.S)
    return found[1] if found else ""
