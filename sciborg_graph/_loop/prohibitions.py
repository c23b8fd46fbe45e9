"""Search knows only the charts, so a step that it adds may be one that the request forbids."""

from __future__ import annotations

from collections.abc import Iterable

from sciborg_graph._base import units as _units
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Task
from sciborg_graph._text.wording import WORD, Prose, stem, words_of


def doubt_about(held: HeldRun, scope: str, added: Iterable[tuple[str, str]]) -> str:
    """`added` are the instrument and command of each step that nobody asked for."""
    if not (calls := dict.fromkeys(added)):
        return ""
    request = Prose((held.ledger.get(Task, scope) or Task()).request or "")
    names = [".".join(each) for each in calls if _forbids(request, each[1])]
    return f"It needs {_units.listed(names)}, which the request speaks against." if names else ""


def _forbids(request: Prose, command: str) -> bool:
    """Whether it denies the command's verb, in a clause that has the rest of its name."""
    verb, *nouns = map(stem, words_of(command) or [command])
    said = (word.start() for word in WORD.finditer(request.text) if stem(word[0].lower()) == verb)
    clauses = (request.clause_text(at) for at in said if request.is_denied(at))
    return any(set(map(stem, words_of(clause))).issuperset(nouns) for clause in clauses)
