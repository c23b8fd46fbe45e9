"""Reads LaTeX, Markdown or Typst into sentences and table cells, each tied to its place."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sciborg_graph import InputError, find_numbers, read_text

MAX_MEGABYTES = 2
_GONE = "\0"
_SUFFIXES = {".tex": "latex", ".md": "markdown", ".markdown": "markdown", ".typ": "typst"}
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\bal)(?<!\bFig)(?<!\bEq)(?<!\bSec)(?<!approx)[.!?](?=\s)"
    r"|\n[ \t]*\n|\n(?=[ \t]*(?:[-*+]|\d+\.|=+|#+) )|\x1e"
)
_NOT_PROSE = (
    "filecontents thebibliography verbatim lstlisting minted comment tikzpicture equation align "
    "gather algorithmic"
)
_BREAK = "\x1e"
_ARGUMENT = r"\{(?:[^{}]|\{[^{}]{0,500}\}){0,2000}\}"
_STRING = r'"(?:[^"\\]|\\.)*"'


@dataclass(frozen=True)
class Passage:
    """A sentence or a table's cell, without markup.

    Attributes:
        offsets: where each character of `text` is in the source.
        place: a cell's table, row and column.
    """

    text: str
    offsets: tuple[int, ...]
    row: str = ""
    column: str = ""
    caption: str = ""
    lead_in: str = ""
    place: tuple[int, int, int] | None = None


@dataclass
class Manuscript:
    """`bindings` are the spans of `#claim(id)[…]`, and `quotations` the strings of `#quoted`."""

    path: Path
    source: str
    passages: list[Passage] = field(default_factory=list)
    figures: list[tuple[str, int]] = field(default_factory=list)
    bindings: list[tuple[str, int, int]] = field(default_factory=list)
    quotations: list[tuple[str, int]] = field(default_factory=list)
    includes: list[tuple[str, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._line_ends = [match.start() for match in re.finditer("\n", self.source)]

    def line_of(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1


def read_manuscript(path: Path) -> Manuscript:
    kind = _SUFFIXES.get(path.suffix.lower())
    if kind is None:
        raise InputError(f"{path} is not a manuscript's source. Give a .tex, .md or .typ file.")
    manuscript = Manuscript(path, read_text(path, "manuscript", MAX_MEGABYTES))
    text = _Text(manuscript.source)
    tables = {"latex": _latex, "markdown": _markdown, "typst": _typst}[kind](text, manuscript)
    text.blank(r"https?://\S+|\bdoi:\S+|arXiv:\S+")
    for number, table in enumerate(tables):
        manuscript.passages += _cells(text, number, table)
    for table in tables:
        text.erase(table.start, table.end)
    manuscript.passages += _sentences(text)
    manuscript.passages.sort(key=lambda passage: passage.offsets[0])
    return manuscript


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
            self.now = self.now[:start] + _BREAK.ljust(end - start, _GONE) + self.now[end:]

    def find(self, pattern: str) -> list[tuple[str, int]]:
        return [(match[1], match.start()) for match in re.finditer(pattern, self.now)]

    def between(self, start: int, end: int) -> tuple[str, tuple[int, ...]]:
        kept: list[tuple[str, int]] = []
        for offset in range(start, end):
            character = " " if self.now[offset].isspace() else self.now[offset]
            if character != _GONE and (character != " " or (kept and kept[-1][0] != " ")):
                kept.append((character, offset))
        return "".join(c for c, _ in kept).rstrip(), tuple(offset for _, offset in kept)


@dataclass
class _Table:
    """Each row is a list of cells: a start, an end, and the columns that it spans."""

    start: int
    end: int
    rows: list[list[tuple[int, int, int]]]
    caption: tuple[int, int] = (0, 0)


def _split(text: str, start: int, end: int, separator: str) -> Iterator[tuple[int, int]]:
    for match in re.compile(separator).finditer(text, start, end):
        yield start, match.start()
        start = match.end()
    yield start, end


def _latex(text: _Text, manuscript: Manuscript) -> list[_Table]:
    # A percent sign straight after a digit is more often a slip than a comment.
    text.blank(r"(?<![\\\d])%.*")
    text.erase(0, max(0, text.now.find(r"\begin{document}")))
    for name in _NOT_PROSE.split():
        text.blank(rf"(?s)\\begin\{{{name}\*?\}}.*?(?:\\end\{{{name}\*?\}}|\Z)", _BREAK)
    text.blank(r"(?s)(?<!\\)\\\[.{0,5000}?\\\]|\$\$.{0,5000}?\$\$", " ")
    manuscript.figures = text.find(r"\\includegraphics(?:\[[^\]]{0,200}\])?\{([^}]{1,300})\}")
    manuscript.includes = text.find(r"\\(?:input|include)\{([^}]{1,300})\}")
    tables = []
    opening = rf"\\begin\{{(?:tabular[x*]?|longtable)\}}(?:\[\w\])?(?:{_ARGUMENT}){{1,2}}"
    for match in re.finditer(rf"(?s){opening}(.*?)(?:\\end\{{(?:tabular|longtable)|\Z)", text.now):
        rows = [
            [
                (a, b, int(wide[1]) if (wide := _WIDE.search(text.now, a, b)) else 1)
                for a, b in _split(text.now, start, end, r"(?<!\\)&")
            ]
            for start, end in _split(text.now, *match.span(1), r"\\\\(?:\[[^\]]{0,20}\])?")
        ]
        tables.append(_Table(*match.span(), rows, _latex_caption(text.now, *match.span())))
    dropped = (
        r"cite\w*|\w*ref|label|url|href|includegraphics|input|include|bibliography\w*|[vh]space"
        r"|c?midrule|cline|(?:row|cell|text)?color|setlength|(?:re)?newcommand|scalebox"
    )
    text.blank(rf"\\(?:{dropped})\*?(?:\[[^\]]{{0,200}}\]|\(\w{{1,2}}\)){{0,2}}{_ARGUMENT}")
    text.blank(rf"\\(?:multicolumn|multirow|resizebox)\*?(?:{_ARGUMENT}){{2}}")
    text.blank(rf"\\(?:begin|end)\{{[^}}]{{1,40}}\}}(?:\[[^\]]{{0,80}}\])?(?:{_ARGUMENT})?", _BREAK)
    text.blank(rf"\\(?:(?:sub)*section|title|author|date)\*?{_ARGUMENT}|\\item\b", _BREAK)
    text.blank(r"\{,\}", ",")
    text.blank(r"\^\{(-?\d+)\}", lambda match: f"^{match[1]}")
    symbols = {"pm": "±", "times": "×", "sim": "≈", "approx": "≈", "to": "→", "rightarrow": "→"}
    symbols |= {"uparrow": "↑", "downarrow": "↓", "leq": "≤", "geq": "≥", "cdot": "×"}
    text.blank(r"\\([A-Za-z]+)\*?", lambda match: symbols.get(match[1], ""))
    text.blank(r"\\([%_&#])", lambda match: _GONE + match[1])
    text.blank(r"~|\\[ ;:\\]", " ")
    text.blank(r"[{}$]|\\[,!()]")
    return tables


_WIDE = re.compile(r"\\multicolumn\{(\d{1,2})\}")


def _latex_caption(source: str, start: int, end: int) -> tuple[int, int]:
    opens, closes = source.rfind(r"\begin{table", 0, start), source.find(r"\end{table", end)
    inside = opens >= 0 and closes >= 0 and r"\end{table" not in source[opens:start]
    found = inside and re.compile(rf"\\caption({_ARGUMENT})").search(source, opens, closes)
    return found.span(1) if found else (0, 0)


def _markdown(text: _Text, manuscript: Manuscript) -> list[_Table]:
    text.blank(r"(?ms)\A---\n.*?^---$|^```.*?(?:^```|\Z)|<!--.*?(?:-->|\Z)", _BREAK)
    text.blank(r"(?msi)^#+ *(?:references|bibliography)\b.*?(?=^#|\Z)", _BREAK)
    manuscript.figures = text.find(r"!\[[^\]]{0,500}\]\(([^)\s]{1,300})")
    text.blank(r"\]\([^)]{0,500}\)|\[[@^][^\]]{0,200}\]|</?[a-zA-Z][^>\n]{0,200}>")
    text.blank(r"(?m)^#+ .*", _BREAK)
    tables = []
    for match in re.finditer(r"(?m)^.*\|.*\n[ |:-]*-[ |:-]*\n(?:.*\|.*(?:\n|\Z))+", text.now):
        lines = list(_split(text.now, *match.span(), "\n"))
        rows = []
        for start, end in [lines[0], *lines[2:]]:
            start += (
                text.now[start:end].find("|") + 1 if text.now[start:end].lstrip()[:1] == "|" else 0
            )
            rows.append([(a, b, 1) for a, b in _split(text.now, start, end, r"(?<!\\)\|")])
        before = text.now[: match.start()].rstrip()
        tables.append(_Table(*match.span(), rows, (before.rfind("\n") + 1, len(before))))
    text.blank(r"\\pm\b|&plusmn;", "±")
    text.blank(r"\\times\b", "×")
    text.blank(r"\*\*|(?<!\s)\*|\*(?!\s)|[`$\\]|(?<!\w)_+|_+(?!\w)")
    return tables


def _typst(text: _Text, manuscript: Manuscript) -> list[_Table]:
    hidden: dict[int, str] = {}

    def literal(match: re.Match[str]) -> str:
        """Escapes, strings and comments, in one pass, since each may hold the others."""
        if match["escaped"]:
            hidden[match.start() + 1] = match["escaped"]
        elif match["quoted"]:
            manuscript.quotations.append((unescaped(match["quoted"]), match.start()))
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
    manuscript.includes = text.find(r'#include "([^"]{1,300})"')
    for match in reversed(list(re.finditer(r"(?m)^#(?:set|show|let|import)\b", text.now))):
        end = _closing(text.now, match.start(), "\n")
        if "table(" not in text.now[match.start() : end] or text.now.startswith(
            "#s", match.start()
        ):
            text.erase(match.start(), end)
    tables: list[_Table] = []
    for match in re.finditer(r"(?<![\w.])table\(", text.now):
        if not tables or match.start() > tables[-1].end:
            tables.append(_typst_table(text.now, match.start(), match.end()))
    text.blank(r"(?m)^=+ .*|\bcaption:|#bibliography\(.*", _BREAK)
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


def unescaped(string: str) -> str:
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


def _typst_table(source: str, start: int, position: int) -> _Table:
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


def _is_a_figure(cell: str) -> bool:
    return bool(re.match(r"[\s\"(≈<>+−–-]*\.?\d[\d.,]*(?:e-?\d+)?(?![\w-]{2})", cell))


def _cells(text: _Text, number: int, table: _Table) -> Iterator[Passage]:
    caption = text.between(*table.caption)[0]
    headings: dict[int, str] = {}
    carried: dict[int, str] = {}
    group, in_body = "", False
    for row_number, row in enumerate(table.rows):
        read = [text.between(start, end) for start, end, _ in row]
        firsts = [sum(width for _, _, width in row[:index]) for index in range(len(row))]
        texts = [cell for cell, _ in read]
        if not any(_is_a_figure(cell) for cell in texts[len(texts) > 1 :]) or row_number == 0:
            if not any(texts[1:]) and row_number:
                group = texts[0] or group
            elif not in_body:
                for first, cell, (_, _, width) in zip(firsts, texts, row, strict=True):
                    for column in range(first, first + width):
                        headings[column] = f"{headings.get(column, '')} {cell}".strip()
            if row_number or not any(re.search(r"\d\.\d\d", cell) for cell in texts):
                continue
        in_body = True
        figures = [
            i for i, cell in enumerate(texts) if _is_a_figure(cell) and (i or len(texts) == 1)
        ]
        # An empty label repeats the one above it.
        carried |= {i: cell for i, cell in enumerate(texts[: min(figures, default=0)]) if cell}
        label = " ".join([group, *carried.values()]).strip()
        for index, (cell, offsets) in enumerate(read):
            if cell:
                heading, place = (
                    headings.get(firsts[index], ""),
                    (number, row_number, firsts[index]),
                )
                yield Passage(cell, offsets, label, heading, caption, place=place)


def _sentences(text: _Text) -> Iterator[Passage]:
    lead_in = ""
    for start, end in _split(text.now, 0, len(text.now), _SENTENCE_END.pattern):
        sentence, offsets = text.between(start, end)
        if sentence:
            yield Passage(sentence, offsets, lead_in=lead_in)
            if sentence.endswith(":"):
                lead_in = sentence
            elif text.now[end : end + 1] == "." and len(sentence) > 200:
                lead_in = ""
