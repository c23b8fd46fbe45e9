"""Applies SEARCH/REPLACE edits, and holds any change to the editable blocks."""

from __future__ import annotations

import re

from sciborg_instruments.campaign._program import MAX_MEGABYTES, Program
from sciborg_instruments.campaign._replies import MAX_REPLY, Rejected

_EDIT = re.compile(
    r"(?ms)^<{5,9} ?SEARCH[ \t]*\n(.*?)^={5,9}[ \t]*\n(.*?)^>{5,9} ?REPLACE",
)


def apply_edits(parent: Program, reply: str) -> Program:
    """The program after each block in `reply`, whose SEARCH text must occur exactly once."""
    if len(reply) > MAX_REPLY or reply.count("SEARCH") > 500:
        raise Rejected("the edits are too long")
    edits = _EDIT.findall(reply.replace("\r\n", "\n"))
    if not edits:
        raise Rejected("there is no SEARCH/REPLACE block")
    files = dict(parent.files)
    for search, replacement in edits:
        search, replacement = search.removesuffix("\n"), replacement.removesuffix("\n")
        places = [name for name in parent.sources() for _ in range(files[name].count(search))]
        if len(places) != 1 or not search.strip():
            found = "is not in the program" if not places else "is in the program more than once"
            raise Rejected(f"an edit does not apply: {search.strip()[:80]!r} {found}")
        files[places[0]] = files[places[0]].replace(search, replacement)
    return Program(files)


def check_change(parent: Program, child: Program) -> None:
    """Raises Rejected unless `child` differs from `parent`, and only where it may."""
    if child.files.keys() != parent.files.keys():
        raise Rejected("the edit adds or removes a file, which is outside the editable blocks")
    if sum(map(len, child.files.values())) > MAX_MEGABYTES * 2**20:
        raise Rejected(f"the program would be larger than {MAX_MEGABYTES} MB")
    before, after = _fixed_parts(parent), _fixed_parts(child)
    for name in parent.files:
        if before[name] != after[name]:
            raise Rejected(f"the edit changes {name} outside the editable blocks")
    if all(_lines(child.files[name]) == _lines(text) for name, text in parent.files.items()):
        raise Rejected("the edit changes nothing")


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _fixed_parts(program: Program) -> dict[str, list[str]]:
    spans, parts = program.editable_spans(), {}
    for name, text in program.files.items():
        edges = [0, *(edge for span in spans.get(name, []) for edge in span), len(text)]
        parts[name] = [text[a:b].rstrip() for a, b in zip(edges[::2], edges[1::2], strict=True)]
    return parts
