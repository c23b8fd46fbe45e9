"""Cuts text into passages that are short enough to embed and to quote."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from sciborg_graph._base.json import encodable

LONGEST_PASSAGE = 700
_OVERLAP = 200


@dataclass(frozen=True)
class Section:
    """Text that no passage crosses the ends of. Its `heading` helps to find it."""

    text: str
    page: int | None = None
    heading: str = ""


def passages_of(section: Section) -> Iterator[str]:
    """Whole sentences where it can be, and the last of one passage opens the next."""
    current: list[str] = []
    for piece in _pieces(encodable(section.text)):
        if current and sum(len(part) + 1 for part in current) + len(piece) > LONGEST_PASSAGE:
            yield " ".join(current)
            fits = len(current[-1]) <= min(_OVERLAP, LONGEST_PASSAGE - len(piece) - 1)
            current = current[-1:] if fits else []
        current.append(piece)
    if current:
        yield " ".join(current)


def _pieces(text: str) -> Iterator[str]:
    for paragraph in re.split(r"\n[ \t]*\n", text):
        for sentence in re.split(r"(?<=[.!?]) (?=[^a-z])", " ".join(paragraph.split())):
            if re.search(r"\w", sentence):
                yield from textwrap.wrap(sentence, LONGEST_PASSAGE)
