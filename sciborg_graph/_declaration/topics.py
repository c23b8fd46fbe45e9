"""Where a text speaks of what a reading measures, going by that command's declaration alone."""

from __future__ import annotations

import re

from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._text.wording import WORD, stem, words_of

_ROOT = 6  # letters, so that "converted" speaks of a conversion


def words_for(reading: Command, machine: Machine, text: str) -> list[re.Match[str]]:
    """The nouns of its name, and any synonyms that its description has in brackets after one.

    A word that the instrument's state or another of its commands has does not count.
    """
    own = _roots(reading.name.partition("_")[2] or reading.name)
    for noun, synonyms in re.findall(r"(\w+) \((.*?)\)", reading.description):
        own |= _roots(synonyms) if _roots(noun) <= own else set()
    others = (f"{c.name} {c.description}" for c in machine.offered if c.name != reading.name)
    own -= _roots(" ".join([*others, *machine.initial.data]))
    return [word for word in WORD.finditer(text) if _roots(word[0]) & own]


def _roots(text: str) -> set[str]:
    return {stem(word)[:_ROOT] for word in words_of(text)}
