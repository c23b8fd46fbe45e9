"""Reads Typst, which has no parser for Python, by blanking its markup in place."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sciborg_graph import find_numbers
from sciborg_instruments.audit._manuscript import PARAGRAPH, Cell, Manuscript, Table, Text

_Out = TypeVar("_Out", bound=Text)
_GONE = "\0"
_STRING = r'"(?:[^"\\]|\\.)*"'


def read_typst(manuscript: Manuscript) -> None:
    waiting = [manuscript.load(manuscript.path)]
    for base, source in waiting:
        # Spaces stand for the files before this one, so that an offset is one in the whole source.
        text = _Text(" " * base + source)
        for name, offset in text.find(r'(?m)^[^/\n]*#include "([^"]{1,300})"'):
            waiting.append(manuscript.include([name], offset))
        headings = text.find(r"(?m)^=+ (.*)")
        tables = _without_markup(text, manuscript)
        for table in tables:
            rows = [
                [text.copy(a, b, Cell(columns=width)) for a, b, width in row] for row in table.rows
            ]
            manuscript.tables.append(Table(rows, text.copy(*table.caption, Text()).plain()[0]))
        for table in tables:
            text.erase(table.start, table.end)
        start = base
        for name, offset in headings:
            # One in a listing or a comment is gone by now, and left no paragraph's end.
            if text.now.startswith(PARAGRAPH, offset):
                text.copy(start, offset, manuscript.prose)
                manuscript.begin_section(name.strip(), offset)
                start = offset
        text.copy(start, len(text.now), manuscript.prose).add(PARAGRAPH, base)


class _Text:
    """The source, with markup blanked in place so that every character keeps its offset."""

    def __init__(self, source: str) -> None:
        self.now = source

    def blank(self, pattern: str, put: str | Callable[[re.Match[str]], str] = "") -> None:
        def padded(match: re.Match[str]) -> str:
            return (put if isinstance(put, str) else put(match)).ljust(len(match[0]), _GONE)

        self.now = re.sub(pattern, padded, self.now)

    def erase(self, start: int, end: int) -> None:
        if start < end:
            self.now = self.now[:start] + PARAGRAPH.ljust(end - start, _GONE) + self.now[end:]

    def find(self, pattern: str) -> list[tuple[str, int]]:
        return [(match[1], match.start()) for match in re.finditer(pattern, self.now)]

    def copy(self, start: int, end: int, out: _Out) -> _Out:
        for offset in range(start, end):
            out.add(self.now[offset].strip(_GONE), offset)
        return out


@dataclass
class _Table:
    """Each row is a list of cells: a start, an end, and the columns that it spans."""

    start: int
    end: int
    rows: list[list[tuple[int, int, int]]]
    caption: tuple[int, int] = (0, 0)


def _without_markup(text: _Text, manuscript: Manuscript) -> list[_Table]:
    hidden: dict[int, str] = {}

    def literal(match: re.Match[str]) -> str:
        """Escapes, strings and comments, in one pass, since each may hold the others."""
        if match["escaped"]:
            hidden[match.start() + 1] = match["escaped"]
        elif match["quoted"]:
            manuscript.quotations.append((_unescaped(match["quoted"]), match.start()))
            name = manuscript.quotations[-1][0]
            # The name of a cited work says whose number follows.
            is_cited = text.now.startswith("~#cite(", match.end())
            return name if is_cited and not find_numbers(name) else "…"
        elif match["claim"]:
            manuscript.bindings.append((match["claim"], match.start(), match.end()))
            return _GONE * (match.start("shown") - match.start()) + match["shown"]
        elif match["image"]:
            manuscript.figures.append((match["image"], match.start()))
        return ""

    text.blank(
        rf"\\(?P<escaped>[^\w\s]|_)|#?(?:quoted|listing)\((?P<quoted>{_STRING})\)(?:\(.\w+.\))?;?"
        r'|#claim\("(?P<claim>[^"]{1,200})"\)\[(?P<shown>[^\]\\]{0,60})\];?'
        r'|#?image\("(?P<image>[^"]{1,300})"[^)]{0,200}\)'
        r"|(?<!:)//.*|(?s:/\*.*?(?:\*/|\Z)|```.*?(?:```|\Z))",
        literal,
    )
    text.blank(r'#include "[^"]{1,300}"|https?://\S+')
    for match in reversed(list(re.finditer(r"(?m)^#(?:set|show|let|import)\b", text.now))):
        end = _closing(text.now, match.start(), "\n")
        if "table(" not in text.now[match.start() : end] or text.now.startswith(
            "#s", match.start()
        ):
            text.erase(match.start(), end)
    tables: list[_Table] = []
    for match in re.finditer(r"(?<![\w.])table\(", text.now):
        if not tables or match.start() > tables[-1].end:
            tables.append(_table(text.now, match.start(), match.end()))
    text.blank(r"(?m)^=+ .*|\bcaption:|#bibliography\(.*", PARAGRAPH)
    text.blank(r"#cite\(<[\w:-]+>\);?|(?<=\]);")
    text.blank(r"#sym\.plus\.minus|\bplus\.minus\b", "±")
    text.blank(r"\b[a-z-]+: *-?[\d.]+(?:pt|em|cm|mm|in|fr|%)(?= *[,)])|[\d.]+(?:pt|em|fr)\b")
    text.blank(r"#[a-z][\w.]*|@[\w:-]+|<[\w:-]+>|[\[\]$*`]|(?<!\w)_|_(?!\w)")
    text.blank("~", " ")
    characters = list(text.now)
    for offset, character in hidden.items():
        characters[offset] = character
    text.now = "".join(characters)
    return tables


def _unescaped(string: str) -> str:
    return re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), string[1:-1])


def _closing(source: str, start: int, closers: str) -> int:
    """Where one of `closers` next stands outside any brackets."""
    depth = content = 0
    for offset in range(start, len(source)):
        character = source[offset]
        if not (depth or content) and character in closers:
            return offset
        content = max(0, content + (character == "[") - (character == "]"))
        depth = max(0, depth + (not content) * ((character in "({") - (character in ")}")))
    return len(source)


def _table(source: str, start: int, position: int) -> _Table:
    cells: list[tuple[int, int, int]] = []
    columns, end = 1, _closing(source, position, ")")
    while position < end:
        stop = min(end, _closing(source, position, ",)"))
        argument = source[position:stop].strip()
        if group := re.match(r"\s*table\.(?:header|footer)\(", source[position:stop]):
            position += group.end()
            continue
        if named := re.match(r"(?s)([a-z-]+): *(.*)", argument):
            if named[1] == "columns":
                listed = [part for part in named[2].strip("()").split(",") if part.strip()]
                columns = int(named[2]) if named[2].isdigit() else len(listed)
        elif argument and not re.match(r"table\.[hv]line", argument):
            wide = re.search(r"colspan: *(\d{1,2})", argument)
            content = max(position, source.find("[", position, stop))
            cells.append((content, stop, int(wide[1]) if wide else 1))
        position = stop + 1
    rows: list[list[tuple[int, int, int]]] = [[]]
    for cell in cells:
        rows += [[]] if sum(width for _, _, width in rows[-1]) >= columns else []
        rows[-1].append(cell)
    caption = re.compile(r"[\s,)]*caption: *\[").match(source, end)
    span = (caption.end(), _closing(source, caption.end(), "]")) if caption else (0, 0)
    return _Table(start, min(end + 1, len(source)), rows, span)
