"""What a run is called in lists: what was asked, or else what it does."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from sciborg_graph._base import units
from sciborg_graph._journal.entries import Started, Task
from sciborg_graph._planners.proposal import Proposal

_MOST_COMMANDS = 8
_LONGEST_QUOTE = 100
_CALL = re.compile(r"\b(\w+)\.(\w+)\(")


def title_of(task: Task, fixed: Proposal | None, started: Started) -> str:
    if fixed is None:
        workflow = (started.workflow or "").rpartition(":")[2].replace("_", " ")
        return task.request or workflow or "steps sent from Python"
    if fixed.protocol is not None:
        return protocol_title(fixed.protocol.text, (started.lab or {}).get("instruments", ()))
    first = fixed.steps[0]
    if len(fixed.steps) == 1:
        values = ", ".join(f"{name}={units.show(value)}" for name, value in first.args.items())
        return f"{first.instrument}.{first.command}" + (f"({values})" if values else "")
    commands = ((step.instrument, step.command) for step in fixed.steps)
    return f"{len(fixed.steps):,} steps of {_by_instrument(commands)}"


def protocol_title(text: str, instruments: Collection[str]) -> str:
    """Its opening comment, or else itself if it is short, since its values tell it from others."""
    opening = text.strip().partition("\n")[0]
    if opening.startswith("#") and opening.strip("# "):
        return opening.strip("# ")
    lines = (" ".join(line.split()) for line in text.splitlines())
    whole = "; ".join(line for line in lines if line and line[0] != "#").replace(":; ", ": ")
    if 0 < len(whole) <= _LONGEST_QUOTE:
        return whole
    calls = [call for call in _CALL.findall(text) if call[0] in instruments]
    return f"A protocol of {_by_instrument(calls)}" if calls else f"{whole[:_LONGEST_QUOTE]}…"


def _by_instrument(commands: Iterable[tuple[str, str]]) -> str:
    distinct, grouped = list(dict.fromkeys(commands)), dict[str, list[str]]()
    for instrument, command in distinct[:_MOST_COMMANDS]:
        grouped.setdefault(instrument, []).append(command)
    listed = "; ".join(f"{name} ({', '.join(own)})" for name, own in grouped.items())
    return listed + " and more" * (len(distinct) > _MOST_COMMANDS)
