"""Applies SEARCH/REPLACE edits, and holds any change to the editable blocks."""

from __future__ import annotations

import re

from sciborg_instruments.campaign._program import MAX_MEGABYTES, Program

_MARKER = re.compile(r"(?m)^[^\w\n]*EVOLVE-BLOCK-(START|END)\b.*$")
_EDIT = re.compile(
    r"(?ms)^<{5,9} ?SEARCH[ \t]*\n(.*?)^={5,9}[ \t]*\n(.*?)^>{5,9} ?REPLACE",
)
MAX_REPLY = 1_000_000


class Rejected(Exception):
    """A proposal that the harness does not take. Its text goes back to the proposer."""


def editable_spans(program: Program) -> dict[str, list[tuple[int, int]]]:
    """Where each file may change. A program with no markers may change anywhere in its source."""
    sources = program.sources()
    if not any(_MARKER.search(text) for text in sources.values()):
        return {n: [(0, len(text))] for n, text in sources.items() if n != "program_spec.toml"}
    spans = {}
    for name, text in sources.items():
        markers = list(_MARKER.finditer(text))
        if [marker[1] for marker in markers] != ["START", "END"] * (len(markers) // 2):
            raise Rejected(f"the EVOLVE-BLOCK markers in {name} do not pair up")
        pairs = zip(markers[::2], markers[1::2], strict=True)
        spans[name] = [(start.end() + 1, end.start()) for start, end in pairs]
    return spans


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
    spans, parts = editable_spans(program), {}
    for name, text in program.files.items():
        edges = [0, *(edge for span in spans.get(name, []) for edge in span), len(text)]
        parts[name] = [text[a:b].rstrip() for a, b in zip(edges[::2], edges[1::2], strict=True)]
    return parts
