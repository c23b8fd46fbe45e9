"""Typst for the manuscript. Whatever a brief, a program or a model wrote stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from sciborg_graph import DeviceError

PREAMBLE = """\
#let findings = 0
#let claim(id, shown) = shown
#let quoted(words) = words
#let listing(code) = raw(code, lang: "diff", block: true)
#set page(paper: "a4", margin: (x: 2.4cm, y: 2.3cm), numbering: "1")
#set text(size: 10.5pt)
#set par(justify: true)
#set heading(numbering: "1")
#set table(stroke: (_, y) => if y == 0 { (bottom: 0.6pt) }, inset: (x: 6pt, y: 3.5pt))
#show heading: set block(above: 1.5em, below: 0.9em)
#show table: set par(justify: false)
#show table: set text(size: 9.5pt)
#show table.cell.where(y: 0): strong
#show figure: set block(spacing: 1.6em)
#show figure.where(kind: table): set figure.caption(position: top)
#show figure.caption: set text(size: 9.5pt)
#show raw.where(block: true): set block(fill: luma(246), inset: 8pt, width: 100%)
#show: body => { if findings > 0 { block(stroke: red + 1.5pt, inset: 10pt, width: 100%, strong[\
Audit failed. Findings left unresolved: #findings. Read audit.html before relying on this report.]) }; body }
"""


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def _string(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", _printable(text)).replace("\n", "\\n") + '"'


def quoted(text: str, most: int = 2000) -> str:
    """Someone else's words. The audit finds them in the evidence, and takes no claim from them."""
    words = " ".join(text.split())
    # The semicolon ends the expression, so that nothing after it can extend it.
    return f"#quoted({_string(words if len(words) <= most else words[:most] + '…')});"


def listing(code: str) -> str:
    return f"#listing({_string(code)});"


def prose(text: str) -> str:
    """A writer's words, which the audit reads, with every character of markup escaped."""
    return re.sub(r"[!-$&*+\-/<-@\[-`{-~]", r"\\\g<0>", " ".join(_printable(text).split()))


def table(caption: str, rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> str:
    """The first row is the header. Every cell is markup already."""
    align = ", ".join("left" if n in text_columns else "right" for n in range(len(rows[0])))
    lines = [", ".join(f"[{cell}]" for cell in row) for row in rows]
    body = "".join(f"    {line},\n" for line in [f"table.header({lines[0]})", *lines[1:]])
    return (
        f"#figure(\n  table(\n    columns: {len(rows[0])},\n    align: ({align}),\n{body}  ),\n"
        f"  caption: [{caption}],\n)"
    )


def figure(file: str, caption: str) -> str:
    return f'#figure(\n  image("{file}", width: 92%),\n  caption: [{caption}],\n)'


def compile_pdf(source: Path) -> Path:
    """Offline, with Typst's own fonts, and reading nothing outside the paper's folder."""
    import typst

    target = source.with_suffix(".pdf")
    try:
        typst.compile(str(source), str(target), root=str(source.parent), ignore_system_fonts=True)
    except (typst.TypstError, RuntimeError) as error:
        raise DeviceError(f"{source} does not compile: {error}") from None
    return target
