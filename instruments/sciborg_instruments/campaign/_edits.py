"""Applies a model's edits as it meant them, and holds any change to the editable blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from sciborg_instruments.campaign._contract import inside_the_task
from sciborg_instruments.campaign._program import MARKER, MAX_MEGABYTES, Program
from sciborg_instruments.campaign._replies import MAX_REPLY, Rejected

_OPENING = r"^[ \t]*<{4,9} ?SEARCH[ \t]*\n"
_EDIT = re.compile(rf"(?ms){_OPENING}(.*?)^[ \t]*={{4,9}}[ \t]*\n(.*?)^[ \t]*>{{4,9}} ?REPLACE")
_FENCE = re.compile(
    r"(?ms)(?:^=== *(?P<name>[\w./-]{1,200}) *===\s*)?^(`{3,})[\w+#-]*[ \t]*\n(?P<code>.*?)^\2[ \t]*$"
)
_DEFINED = re.compile(r"(?m)^(?:def |class )(\w+)|^(\w+) *=")
_COMMENT = re.compile(r"\s*(?:#(?!include|define)|//|\.\.\.|$)")
# An ellipsis alone or at the start of a comment, or a comment that says that code is as it was.
_ELISION = re.compile(
    r"""(?ix) ^(?:\.{3}|…) \s* (?:$|\#|//|/\*|\(?[a-z]+\ [a-z])
    | (?:^|\s) (?:\#|//|/\*|^--|^%|^!|^"{3}) [\s(\[<]* (?: \.{3} | …
      | (?:the\ )? (?:rest|remainder)\ of\ (?:the\ )? (?:\w+\ )? (?:code|function|file|class|program)
      | (?:keep\ |your\ )? (?:the\ )? (?:existing|previous|original|remaining|other|same)\ (?:\w+\ )?
        (?:code|logic|implementation|functions|methods) (?:\ goes)? (?:\ here)? \W*$
      | .*? \b (?:unchanged|omitted|as\ (?:before|above|is)|(?:stays?|remains?)\ the\ same
        |for\ brevity|no\ changes?) (?:\ here|\ below|\ from\ \w+)? \W*$ )"""
)
_MOST_EDITS = 500
_TWO_VERSIONS = "the reply has two versions of the same code. Send only the one that you mean"
_SECOND_THOUGHTS = re.compile(
    r"(?i)\b(?:cheat\w*|scratch that|never mind|on second thought|(?:discard|ignore|disregard) "
    r"(?:it|that|this)|(?:do not|don't) (?:use|apply) (?:it|that|this))\b"
)


class _NoRewrite(Rejected):
    pass


def apply_edits(parent: Program, reply: str, initial: Program | None = None) -> Program:
    """The program after the SEARCH/REPLACE blocks in a reply, or else after its rewrite."""
    program = _applied(parent, reply.replace("\r\n", "\n"), initial)
    before = _lines(parent)
    for name, lines in _lines(program).items():
        old, new = ({line.strip() for line in each} for each in (before.get(name, []), lines))
        for line in sorted(new - old) if old - new else ():
            # A remark on a line that is still there stands for nothing.
            remarked = re.split(r"\s(?:#|//)", line)[0].strip()
            if remarked not in old and _ELISION.search(line[:300]):
                raise Rejected(
                    f"{line[:80]!r} seems to stand for code that is left out, and nothing fills "
                    "that in. Write the code out, or use SEARCH/REPLACE blocks"
                )
    return program


def _applied(parent: Program, reply: str, initial: Program | None) -> Program:
    opened = len(re.findall(f"(?m){_OPENING}", reply))
    if len(reply) > MAX_REPLY or opened > _MOST_EDITS:
        raise Rejected("the edits are too long")
    edits = _EDIT.findall(reply)
    if len(edits) != opened:
        raise Rejected("a SEARCH/REPLACE block is not complete")
    fences = list(_FENCE.finditer(_EDIT.sub("", reply)))
    prose = _FENCE.sub("", _EDIT.sub("", reply))
    if len(edits) + len(fences) > 1 and _SECOND_THOUGHTS.search(prose):
        raise Rejected("the reply seems to take some of its code back. Send only what you mean")
    named = {fence["name"]: fence["code"] for fence in fences if fence["name"] and fence["code"]}
    program = parent
    for name, code in named.items():
        program = _with_file(program, name, code)
    written = program
    for search, replacement in edits:
        program = _edited(program, search.removesuffix("\n"), replacement.removesuffix("\n"))
    loose = [fence["code"] for fence in fences if not fence["name"]]
    if not edits and not named:
        return _rewritten(parent, loose or _bare_block(reply), initial)
    # One of two versions is a draft, and only the prose between them says which.
    with suppress(_NoRewrite):
        rewritten = _rewritten(parent, loose or _bare_block(_EDIT.sub("", reply)), initial)
        if not named and _lines(rewritten) not in (_lines(parent), _lines(program)):
            raise Rejected(_TWO_VERSIONS)
    if any(program.files[name] != written.files[name] for name in named):
        raise Rejected(_TWO_VERSIONS)
    return program


def _edited(program: Program, search: str, replacement: str) -> Program:
    """Whole lines as they are, then whole lines but for their spacing, then a part of a line."""
    if not search.strip():
        raise Rejected("an edit does not apply: its SEARCH text is empty")
    editable = program.editable_spans()
    for find in (_same_lines, _similar_lines, _within_lines):
        places = [
            (n, *span) for n, text in program.sources().items() for span in find(text, search)
        ]
        if len(places) > 1 and find is not _within_lines:
            places = [
                (name, start, end)
                for name, start, end in places
                if any(a <= start and end <= b for a, b in editable.get(name, []))
            ] or places
        if len(places) > 1:
            raise Rejected(_does_not_apply(search, "is in the program more than once"))
        for name, start, end in places:
            text = program.files[name]
            if find is _similar_lines:
                replacement = _indented_like(text[start:end], search, replacement)
            return Program({**program.files, name: text[:start] + replacement + text[end:]})
    raise Rejected(_does_not_apply(search, "is not in the program"))


def _does_not_apply(search: str, why: str) -> str:
    return f"an edit does not apply: the text that starts {search.strip()[:80]!r} {why}"


def _spans(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    return (match.span(1) for match in re.finditer(f"(?m)(?=({pattern}))", text))


def _same_lines(text: str, search: str) -> Iterator[tuple[int, int]]:
    return _spans(f"^{re.escape(search)}$", text)


def _similar_lines(text: str, search: str) -> Iterator[tuple[int, int]]:
    lines = [re.findall(r"\w+|\S", line) for line in search.split("\n") if line.strip()]
    spaced = [
        "".join(rf"[ \t]*+{re.escape(word)}" + r"\b" * word[-1].isalnum() for word in line)
        for line in lines
    ]
    return _spans("^" + r"[ \t]*\n(?:[ \t]*\n)*+".join(spaced) + r"[ \t]*$", text)


def _within_lines(text: str, search: str) -> Iterator[tuple[int, int]]:
    # "x = 2" is not in "x = 20" or in "max = 2".
    before = r"(?<!\w)" * bool(re.match(r"\w", search))
    after = r"(?!\w|\.\d)" * bool(re.match(r"\w", search[-1]))
    return _spans(before + re.escape(search) + after, text)


def _indents(text: str) -> list[str]:
    return re.findall(r"(?m)^[ \t]*(?=\S)", text)


def _indented_like(found: str, search: str, replacement: str) -> str:
    """Moves the replacement as far as the SEARCH text had to move."""
    written, real = _indents(search), _indents(found)
    if written == real or (written[0] != real[0] and _indents(replacement)[:1] == real[:1]):
        return replacement
    meant = dict(zip(written, real, strict=True))
    if len(meant) != len(set(zip(written, real, strict=True))):
        raise Rejected(_does_not_apply(search, "is indented otherwise in the program"))

    def moved(indent: re.Match[str]) -> str:
        known = max((k for k in meant if indent[0].startswith(k)), key=len, default=None)
        return indent[0] if known is None else meant[known] + indent[0][len(known) :]

    return re.sub(r"(?m)^[ \t]*(?=\S)", moved, replacement)


def _with_file(program: Program, name: str, code: str) -> Program:
    try:
        name = inside_the_task(name)
    except ValueError as error:
        raise Rejected(f"{name} cannot be written: {error}") from None
    old = program.files.get(name, "")
    return Program({**program.files, name: _with_blocks(old, code) if MARKER.search(old) else code})


def _bare_block(reply: str) -> list[str]:
    """A rewrite that has its markers and no fence."""
    markers = list(MARKER.finditer(reply))
    return [reply[markers[0].start() : markers[-1].end()]] if markers else []


def _rewritten(program: Program, fences: list[str], initial: Program | None) -> Program:
    """The code in a reply that stands for the editable code as a whole."""
    versions = list(_versions(program, fences, initial))
    if not versions:
        raise _NoRewrite(
            "there is no SEARCH/REPLACE block, and no rewrite of a whole editable block"
        )
    new = [version for version in versions if _lines(version) != _lines(program)] or versions
    if any(_lines(version) != _lines(new[0]) for version in new):
        raise Rejected(_TWO_VERSIONS)
    return new[0]


def _versions(program: Program, fences: list[str], initial: Program | None) -> Iterator[Program]:
    spans = {name: found for name, found in program.editable_spans(initial).items() if found}
    marked = [name for name in spans if MARKER.search(program.files[name])]
    names = marked or list(spans)
    if len(names) == 1:
        text = program.files[names[0]]
        for code in reversed(fences):
            if marked and MARKER.search(code):
                yield _with_file(program, names[0], code)
                continue
            (start, end), *others = spans[names[0]]
            defined = set(_DEFINED.findall(text[start:end]))
            # With no markers to say so, only code that defines all that the block did is whole.
            if defined and defined <= set(_DEFINED.findall(code)) and not others:
                yield Program({**program.files, names[0]: text[:start] + code + text[end:]})


def _with_blocks(old: str, code: str) -> str:
    """`old`, with the blocks of `code`, which may leave out the fixed code but not change it."""
    spans, given = (Program({"it": text}).editable_spans()["it"] for text in (old, code))
    if len(spans) != len(given):
        raise Rejected(f"the rewrite has {len(given)} editable blocks, and the file {len(spans)}")
    fixed = {line.strip() for part in _outside(old, spans) for line in part.split("\n")}
    for line in "\n".join(_outside(code, given)).split("\n"):
        if line.strip() not in fixed and not _COMMENT.match(line):
            raise Rejected(f"the rewrite has {line.strip()[:80]!r} outside the editable blocks")
    for (start, end), (a, b) in reversed(list(zip(spans, given, strict=True))):
        old = old[:start] + code[a:b] + old[end:]
    return old


def check_change(parent: Program, child: Program, initial: Program | None = None) -> None:
    """Raises Rejected unless `child` differs from `parent`, and only where it may.

    Files that `initial` lacks are the proposer's own, to add, change or remove.
    """
    initial = initial or parent
    if missing := sorted(initial.files.keys() - child.files.keys()):
        raise Rejected(f"the edit removes {missing[0]}, which is outside the editable blocks")
    for name in child.files:
        parts = name.split("/")
        folders = {"/".join(parts[:count]) for count in range(1, len(parts))}
        if folders & child.files.keys() or any(p[0] == "." or p == "__pycache__" for p in parts):
            raise Rejected(f"{name} cannot be the name of a program's file")
    if sum(map(len, child.files.values())) > MAX_MEGABYTES * 2**20:
        raise Rejected(f"the program would be larger than {MAX_MEGABYTES} MB")
    before, after = (program.editable_spans(initial) for program in (parent, child))
    for name in initial.files:
        fixed = _outside(parent.files[name], before.get(name, []))
        if fixed != _outside(child.files[name], after.get(name, [])):
            raise Rejected(f"the edit changes {name} outside the editable blocks")
    if _lines(child) == _lines(parent):
        raise Rejected("the edit changes nothing")


def _lines(program: Program) -> dict[str, list[str]]:
    return {
        name: [line.rstrip() for line in text.split("\n") if line.strip()]
        for name, text in program.files.items()
    }


def _outside(text: str, spans: list[tuple[int, int]]) -> list[str]:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[a:b].rstrip() for a, b in zip(edges[::2], edges[1::2], strict=True)]
