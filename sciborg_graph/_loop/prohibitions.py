"""Search knows only the charts, so a step that it adds may be one that the request forbids."""

from __future__ import annotations

from collections.abc import Iterable

from sciborg_graph._base import units as _units
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Task
from sciborg_graph._report.request import Request


def doubt_about(held: HeldRun, scope: str, added: Iterable[tuple[str, str]]) -> str:
    """`added` are the instrument and command of each step that nobody asked for."""
    request = Request((held.ledger.get(Task, scope) or Task()).request or "", {}, {})
    names = [".".join(each) for each in dict.fromkeys(added) if request.forbids(each[1])]
    return f"It needs {_units.listed(names)}, which the request speaks against." if names else ""
