"""Reads Markdown with markdown-it-py."""

from __future__ import annotations

import itertools
import re

from markdown_it import MarkdownIt
from markdown_it.token import Token

from sciborg_instruments.audit._manuscript import (
    CITATION,
    ITEM,
    PARAGRAPH,
    Cell,
    Manuscript,
    Table,
    Text,
)

_FRONT_MATTER = re.compile(r"(?s)\A---\n.*?\n---\n")
_MARKUP = re.compile(r"\[@[^\]]{0,200}\]|\[\^\w+\]|\$\$.*?\$\$|\\[A-Za-z]+|[${}]")
_SYMBOLS = {"\\pm": "±", "\\times": "×", "\\approx": "≈", "\\sim": "≈", "\\to": "→"}


def read_markdown(manuscript: Manuscript) -> None:
    _, source = manuscript.load(manuscript.path)
    source = _FRONT_MATTER.sub(lambda match: re.sub(".", " ", match[0]), source)
    starts = [0, *(match.end() for match in re.finditer("\n", source)), len(source)]
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    position, line, end, last_words, in_references = 0, 0, len(source), "", False
    for before, token in itertools.pairwise([Token("", "", 0), *tokens]):
        if token.map:  # a word that was found too far on must not carry the next block with it
            position = starts[token.map[0]] if token.map[0] > line else position
            line, end = token.map[0], starts[token.map[1]]
        if token.type == "table_open":
            manuscript.tables.append(Table([], last_words))
        elif token.type == "tr_open":
            manuscript.tables[-1].rows.append([])
        elif token.type == "html_block" and "<table" in token.content:
            manuscript.missing.append(
                f"the HTML table on line {manuscript.place_of(position)[1]} was not read"
            )
        elif token.type == "html_block":
            bare = re.sub(r"(?s)<!--.*?-->|<[^>]*>", lambda tag: " " * len(tag[0]), token.content)
            manuscript.prose.add(bare + PARAGRAPH, position, in_place=True)
        elif token.type == "inline":
            words = Cell()
            position = _inline(token, manuscript, position, end, words)
            if before.type in ("th_open", "td_open"):
                manuscript.tables[-1].rows[-1].append(words)
                continue
            last_words = words.plain()[0]
            if before.type == "heading_open":
                manuscript.title = manuscript.title or last_words * (before.tag == "h1")
                manuscript.begin_section(last_words, position)
                in_references = bool(re.fullmatch(r"(?i)\W*references|bibliography", last_words))
            elif not in_references:
                manuscript.prose.characters += words.characters
                manuscript.prose.offsets += words.offsets
                manuscript.prose.add(ITEM if before.level else PARAGRAPH, position)
                if manuscript.tables and re.match(r"Table\b[^.:]{0,6}[.:]|: ", last_words):
                    _caption_below(manuscript.tables[-1], last_words)


def _caption_below(table: Table, words: str) -> None:
    table.caption = table.caption if table.caption.startswith("Table") else words


def _inline(token: Token, manuscript: Manuscript, position: int, end: int, out: Text) -> int:
    """The parser gives no columns, so each word is looked for after the one before it."""
    for child in token.children or ():
        if child.type == "image":
            manuscript.figures.append((str(child.attrs["src"]), position))
        elif child.type in ("softbreak", "hardbreak") or child.content.startswith("<br"):
            out.add(" ", position)
        elif child.type in ("text", "code_inline"):
            plain = _MARKUP.sub(
                lambda m: CITATION if m[0][:2] == "[@" else _SYMBOLS.get(m[0], ""), child.content
            )
            for word in re.findall(r"\w+|\W", plain):
                found = manuscript.source.find(
                    word, position, min(end, position + len(word) + 500 * word[0].isalnum() + 3)
                )
                out.add(word, position if found < 0 else found, in_place=found >= 0)
                position = position if found < 0 else found + len(word)
    return position
