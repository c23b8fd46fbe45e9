"""The manuscript as a page, with each number linked to its source. It holds no script."""

from __future__ import annotations

import os
from collections.abc import Iterator
from html import escape
from pathlib import Path
from urllib.parse import quote

from sciborg_instruments.audit._report import NO_FINDING, Mark, Report, tally

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100% }
td, th { text-align: left; vertical-align: top; padding: .2em .6em; border-top: 1px solid #ddd }
td:last-child, .source div { overflow-wrap: anywhere }
.source div { font: 13px/1.6 monospace; white-space: pre-wrap; margin-left: 4em; text-indent: -4em }
.source i { display: inline-block; width: 4em; text-indent: 0; color: #777; font-style: normal }
.confirmed, .note, .lead, .unbound, .finding { color: inherit; padding: 0 2px; border-radius: 3px }
.confirmed, .note { background: #cdeccd } .lead { background: #fdf0b8 } .unbound { background: #e6e6e6 }
.finding { background: #ffc9c2; font-weight: bold } :target { outline: 2px solid #0072b2 }
</style>"""


def _style(mark: Mark) -> str:
    return mark.status if mark.status in NO_FINDING else "finding"


def _numbered(report: Report, lines: list[str]) -> Iterator[str]:
    manuscript, first = report.manuscript, 1
    included = {manuscript.line_in_source(start): path for start, path in manuscript.files[1:]}
    for number, line in enumerate(lines, 1):
        if number in included:
            first = number
            yield f"<h3>{escape(included[number].name)}</h3>"
        yield f'<div id="l{number}"><i>{number - first + 1}</i>{line}</div>'


def write_view(report: Report, evidence: Path, path: Path) -> Path:
    marks = sorted(report.marks, key=lambda mark: (mark.start, mark.end))
    source, pieces, position = report.manuscript.source, [], 0
    for index, mark in enumerate(marks):
        if (
            mark.is_a_number
            and mark.start >= position
            and "\n" not in source[mark.start : mark.end]
        ):
            hint = escape(" ".join(mark.detail.split()))
            link = f'<a class="{_style(mark)}" href="#n{index}" title="{hint}">'
            pieces += [escape(source[position : mark.start]), link]
            pieces += [escape(source[mark.start : mark.end]), "</a>"]
            position = mark.end
    lines = ("".join(pieces) + escape(source[position:])).split("\n")

    def row(index: int, mark: Mark) -> str:
        detail = escape(mark.detail)
        if mark.file and (evidence / mark.file).is_file():
            address = quote(os.path.relpath(evidence / mark.file, path.parent), errors="replace")
            detail += f' <a href="./{address}">open</a>'
        place = escape(" ".join(map(str, reversed(report.where(mark).values()))))
        line = report.manuscript.line_in_source(mark.start)
        return (
            f'<tr id="n{index}"><td><a href="#l{line}">{place}</a><td>{escape(mark.text)}'
            f'<td><span class="{_style(mark)}">{mark.status.replace("_", "&nbsp;")}</span><td>{detail}'
        )

    def table(*styles: str) -> str:
        rows = [row(i, m) for i, m in enumerate(marks) if _style(m) in styles]
        head = "<table><tr><th>Line<th>Text<th>Verdict<th>Source"
        return "\n".join([head, *rows, "</table>"]) if rows else "<p>None.</p>"

    result, title = report.to_json(), f"Audit of {escape(report.manuscript.path.name)}"
    page = [
        f"{_HEAD}<title>{title}</title><h1>{title}</h1>",
        f"<p>{tally(result)}</p>",
        *(f"<p>Not checked: {escape(text)}</p>" for text in result["not_checked"]),
        f"<h2>Findings</h2>{table('finding')}<h2>Leads</h2>{table('lead')}",
        f"<h2>Not checked</h2>{table('unbound')}",
        "<h2>Manuscript</h2><div class=source>",
        *_numbered(report, lines),
        f"</div><h2>Everything else</h2>{table('confirmed', 'note')}</html>",
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(page), encoding="utf-8", errors="replace")
    return path
