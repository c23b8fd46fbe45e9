"""Self-contained HTML reports. Names and reasons are escaped, and the pages run no script."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from sciborg_graph import Receipt
from sciborg_instruments.xrd import _plots as plots
from sciborg_instruments.xrd import _writing as writing
from sciborg_instruments.xrd._calibrants import lines_of
from sciborg_instruments.xrd._corrections import corrections_for
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._geometry import Geometry
from sciborg_instruments.xrd._poni import read_poni
from sciborg_instruments.xrd._reading import read_frame
from sciborg_instruments.xrd._results import Calibration, Sweep

_MOST_ROWS, _MOST_CURVES = 500, 40
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="sciborg-graph, format 1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width"><title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; max-width: 1400px; margin: 2em auto; padding: 0 1em }}
img {{ max-width: 100% }} table {{ border-collapse: collapse; margin: 1em 0 }}
td, th {{ padding: .2em .8em; border-bottom: 1px solid #ddd; text-align: left }}
.bad {{ color: #b00020 }}
</style>
<h1>{title}</h1><p>Run {run}</p>
<main>{body}</main></html>
"""
_FIT_COLUMNS = {
    "distance": "Distance (mm)",
    "distance_error": "± (mm)",
    "centre_x": "Centre x (px)",
    "centre_y": "Centre y (px)",
    "tilt": "Tilt (°)",
    "rings": "Rings",
    "residual": "Residual (px)",
    "strain": "Strain (10⁻⁶)",
    "receipt": "Receipt",
}


def calibration_report(
    work: Work,
    folder: Path,
    summary: Calibration,
    rows: Sequence[Mapping[str, Any]],
    shown: Receipt,
) -> Path:
    args = shown.args
    frame = read_frame(Path(args["file"]), args["index"], args["dataset"], work.reach)
    dark, mask = (args[name] and Path(args[name]) for name in ("dark", "mask"))
    corrected = corrections_for(work, dark, mask, args["dataset"]).apply(frame)
    lines = lines_of(args["calibrant"], shown.result["wavelength"])
    panels = plots.frame_panels(frame.data, *corrected, _geometry(work, summary), lines)
    lead = f"{summary.accepted} accepted and {summary.rejected} rejected. Shown: {args['name']}."
    if summary.distance_spread is not None:
        lead += f" The accepted distances span ±{summary.distance_spread} mm."
    table = [
        [number, row["name"], _verdict(row), *(row.get(field) for field in _FIT_COLUMNS)]
        for number, row in enumerate(rows, 1)
    ]
    body = [
        f"<h2>Calibration on {escape(args['calibrant'])}</h2>",
        _paragraphs(lead, summary.notes),
        _image(panels, "The calibration frame"),
        _image(plots.sweep_panels(rows), "Strain and distance by frame") if len(rows) > 1 else "",
        _table(["", "Frame", "Verdict", *_FIT_COLUMNS.values()], table),
    ]
    return _write(work, folder / "calibration.html", "Detector calibration", body)


def sweep_report(
    work: Work, folder: Path, sweep: Sweep, receipts: Sequence[Receipt], unit: str
) -> Path:
    done = [(n, r) for n, r in enumerate(receipts, 1) if r.outcome == "done"]
    some = np.unique(np.linspace(0, len(done) - 1, _MOST_CURVES).round().astype(int))
    curves = {done[at][0]: writing.read_pattern(Path(done[at][1].result["pattern"])) for at in some}
    table = [
        [
            number,
            receipt.args["name"],
            "integrated" if receipt.outcome == "done" else f"skipped: {receipt.reason}",
            *(receipt.result.get(field) for field in ("masked_pixels", "empty_bins")),
            receipt.receipt,
        ]
        for number, receipt in enumerate(receipts, 1)
    ]
    lead = f"{sweep.integrated} integrated and {sweep.skipped} skipped, with {work.job.expected['poni']}."
    body = [
        _calibration_section(work.job.expected["source"]),
        "<h2>Integration</h2>",
        _paragraphs(lead, sweep.notes),
        _image(plots.waterfall(curves, unit), "A waterfall of the patterns"),
        _table(["", "Frame", "Outcome", "Masked pixels", "Empty bins", "Receipt"], table),
    ]
    return _write(work, folder / "report.html", "Data reduction", body)


def _geometry(work: Work, summary: Calibration) -> Geometry | None:
    """From the file as written, so that the figure shows what the file says."""
    if summary.poni is None:
        return None
    built = read_poni(Path(summary.poni), work.reach).build()
    fit2d, pixel = built.getFit2D(), (built.pixel1, built.pixel2)
    tilts = -math.cos(built.rot2) * math.sin(built.rot1), math.sin(built.rot2)
    return Geometry(fit2d["centerX"], fit2d["centerY"], *tilts, fit2d["directDist"] / 1e3, pixel)


def _calibration_section(page: str | None) -> str:
    text = Path(page).read_text("utf-8") if page and Path(page).is_file() else ""
    found = re.search(r"<main>(.*)</main>", text, re.S)
    return found[1] if found else ""


def _verdict(row: Mapping[str, Any]) -> str:
    if "skipped" in row:
        return f"skipped: {row['skipped']}"
    if not row["accepted"]:
        return f"rejected: {row['reason']}"
    return "outlier: accepted, but far from the others" if row["outlier"] else "accepted"


def _paragraphs(*texts: str | None) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts if text)


def _image(png: bytes, about: str) -> str:
    return f'<img alt="{about}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _table(head: Iterable[str], rows: Sequence[Sequence[Any]]) -> str:
    """The third column is the outcome. Past the limit, only the rows with a problem are kept."""
    lines = ["<table><tr>" + "".join(f"<th>{name}</th>" for name in head) + "</tr>"]
    for number, row in enumerate(rows):
        if (bad := ":" in row[2]) or number < _MOST_ROWS:
            cells = "".join(f"<td>{'' if cell is None else escape(str(cell))}</td>" for cell in row)
            lines.append(f'<tr class="{"bad" * bad}">{cells}</tr>')
    rest = "<p>The manifest lists every frame.</p>" * (len(rows) > _MOST_ROWS)
    return "\n".join(lines) + "</table>" + rest


def _write(work: Work, path: Path, title: str, body: list[str]) -> Path:
    page = _PAGE.format(title=title, run=escape(work.job.run.id), body="\n".join(body))
    return writing.write_text(work.job, writing.free_name(path), page)
