"""A manuscript as sentences and table cells, each tied to its place in the source."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sciborg_graph import InputError, read_text

MAX_MEGABYTES = 2
MAX_FILES = 200
# What a reader puts into prose: the end of a paragraph, of a list's item, and a citation.
PARAGRAPH, ITEM, CITATION = "\x1e", "\x1f", "\u2020"
_OF_NAMES = re.compile(
    r"(?i)(?:base )?(?:model|method|backbone|variant|system|architecture|checkpoint|name|L?LM)s?"
)
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\bal)(?<!\bFig)(?<!\bEq)(?<!\bSec)(?<!approx)[.!?](?=\s)"
    rf"|(?P<paragraph>\n[ \t]*\n|{PARAGRAPH})|{ITEM}|\n(?=[ \t]*(?:[-*+]|\d+\.) )"
)


@dataclass
class Text:
    """Words without markup, and where each character is in the source."""

    characters: list[str] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)

    def add(self, words: str, offset: int, *, in_place: bool = False) -> None:
        """`in_place` words stand in the source as they are. Others all count as at `offset`."""
        self.characters += words
        self.offsets += range(offset, offset + len(words)) if in_place else [offset] * len(words)

    def plain(self, start: int = 0, end: int | None = None) -> tuple[str, tuple[int, ...]]:
        kept: list[tuple[str, int]] = []
        for character, offset in zip(
            self.characters[start:end], self.offsets[start:end], strict=True
        ):
            if not character.isspace():
                kept.append((character, offset))
            elif kept and kept[-1][0] != " ":
                kept.append((" ", offset))
        return "".join(c for c, _ in kept).rstrip(), tuple(offset for _, offset in kept)


@dataclass
class Cell(Text):
    columns: int = 1


@dataclass
class Table:
    rows: list[list[Cell]]
    caption: str = ""


@dataclass(frozen=True)
class Passage:
    """A sentence or a table's cell, without markup.

    Attributes:
        offsets: where each character of `text` is in the source.
        row, column: a cell's labels.
        lead_in: what introduces the list that a sentence is in.
        previous: the sentence before, in the same paragraph.
        place: a cell's table, row and column.
    """

    text: str
    offsets: tuple[int, ...]
    row: tuple[str, ...] = ()
    column: tuple[str, ...] = ()
    caption: str = ""
    lead_in: str = ""
    previous: str = ""
    section: str = ""
    place: tuple[int, int, int] | None = None

    @property
    def labels(self) -> str:
        return " | ".join([*self.row, *self.column])


class Manuscript:
    """The main file and those that it includes, one after another in `source`.

    Attributes:
        bindings: the spans of `#claim(id)[…]`.
        quotations: the strings of `#quoted`.
        missing: what it includes that could not be read, and why.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.source, self.title = path, "", ""
        self.prose = Text()
        self.tables: list[Table] = []
        self.sections: list[tuple[int, str]] = []
        self.passages: list[Passage] = []
        self.figures: list[tuple[str, int]] = []
        self.bindings: list[tuple[str, int, int]] = []
        self.quotations: list[tuple[str, int]] = []
        self.missing: list[str] = []
        self.files: list[tuple[int, Path]] = []
        self._line_ends: list[int] = []

    def load(self, path: Path) -> tuple[int, str]:
        """Add a file to the source. Returns where it starts, and its text."""
        start, text = len(self.source), read_text(path, "manuscript", MAX_MEGABYTES)
        if start + len(text) > MAX_MEGABYTES * 2**20 or len(self.files) == MAX_FILES:
            raise InputError(
                f"{self.path} and what it includes are more than {MAX_MEGABYTES} MB or {MAX_FILES} "
                "files. Audit its parts one by one."
            )
        self.files.append((start, path))
        self.source += f"{text}\n"
        self._line_ends += [start + match.start() for match in re.finditer("\n", f"{text}\n")]
        return start, text

    def include(self, names: Sequence[str], offset: int) -> tuple[int, str]:
        """The first of those files that is there. Nothing, if none is or it is in already."""
        folders = (self.path.parent, self.place_of(offset)[0].parent)
        paths = (folder / name for folder in folders for name in names if len(name) < 250)
        path = next((path for path in paths if path.is_file()), None)
        if path is None:
            self.missing.append(
                f"{names[0]}, which line {self.place_of(offset)[1]} includes, is not there"
            )
        elif not any(path.samefile(known) for _, known in self.files):
            return self.load(path)
        return offset, ""

    def place_of(self, offset: int) -> tuple[Path, int]:
        start, path = self.files[bisect.bisect_right(self.files, offset, key=lambda f: f[0]) - 1]
        return path, self.line_in_source(offset) - self.line_in_source(start) + 1

    def line_in_source(self, offset: int) -> int:
        return bisect.bisect_left(self._line_ends, offset) + 1

    def begin_section(self, name: str, offset: int) -> None:
        self.prose.add(PARAGRAPH, offset)
        self.sections.append((len(self.prose.characters), name))

    def split(self) -> None:
        """Make the passages, once the prose and the tables are read."""
        cells = (cell for n, table in enumerate(self.tables) for cell in _cells(n, table))
        self.passages = sorted([*cells, *self._sentences()], key=lambda p: p.offsets[0])

    def _sentences(self) -> Iterator[Passage]:
        whole, start, lead_in, previous = "".join(self.prose.characters), 0, "", ""
        for end in _SENTENCE_END.finditer(whole + PARAGRAPH):
            sentence, offsets = self.prose.plain(start, end.start())
            if sentence:
                section = next((name for at, name in reversed(self.sections) if at <= start), "")
                yield Passage(
                    sentence, offsets, lead_in=lead_in, previous=previous, section=section
                )
                if sentence.endswith(":"):
                    lead_in = f"{previous} {sentence}"
                elif end["paragraph"]:
                    lead_in = ""
                previous = sentence
            previous, start = "" if end["paragraph"] else previous, end.end()


def _is_a_figure(cell: str) -> bool:
    return bool(re.match(r"[\s\"(≈<>+−–-]*\.?\d[\d.,]*+(?:e-?\d+)?(?!-?[^\W\d]{3}|-\w)", cell))


def _is_a_name(cell: str, headings: Sequence[str]) -> bool:
    """As "1.5B" is under "Model"."""
    is_of_names = headings and _OF_NAMES.fullmatch(headings[-1])
    return bool(is_of_names and re.fullmatch(r"[\d.x×]+ ?[KMBTkmb]", cell))


def _cells(number: int, table: Table) -> Iterator[Passage]:
    headings: dict[int, list[str]] = {}
    carried: dict[int, str] = {}
    group: list[str] = []
    in_body = False
    for row_number, row in enumerate(table.rows):
        read = [cell.plain() for cell in row]
        firsts = [sum(cell.columns for cell in row[:index]) for index in range(len(row))]
        texts = [text for text, _ in read]
        figures = [
            i
            for i, text in enumerate(texts)
            if _is_a_figure(text)
            and (i or len(texts) == 1)
            and not _is_a_name(text, headings.get(firsts[i], ()))
        ]
        is_data = any(re.search(r"\d\.\d\d", texts[i]) for i in figures) and not headings
        if not figures or not (headings or in_body or is_data):
            if not any(texts[1:]) and headings:
                group = texts[:1] if texts[0] else group
            elif not in_body:
                for first, text, cell in zip(firsts, texts, row, strict=True):
                    for column in range(first, first + cell.columns) if text else ():
                        headings.setdefault(column, []).append(text)
            continue
        in_body = True
        # An empty label repeats the one above it.
        carried |= {i: text for i, text in enumerate(texts[: figures[0]]) if text}
        labels = (*group, *(carried[i] for i in sorted(carried)))
        for first, (text, offsets) in zip(firsts, read, strict=True):
            if text:
                column_labels, place = tuple(headings.get(first, ())), (number, row_number, first)
                yield Passage(text, offsets, labels, column_labels, table.caption, place=place)
