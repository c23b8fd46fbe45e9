"""Gives format 1's entries what format 2 states outright. They are hashed, so none is rewritten."""

from __future__ import annotations

from sciborg_graph._base.json import Json
from sciborg_graph._journal.receipt import iso_time

_CAUSES = {"a person declined it": "declined", "it was stopped": "stopped"}


def upgraded(kind: str, stored: Json, time: float) -> Json:
    """An entry of format 2 is returned as it is."""
    if kind == "intent" and "started" not in stored:
        return stored | {"started": iso_time(time)}
    if kind == "receipt" and "ended" not in stored:
        reason = stored.get("reason", "").removeprefix(f"{stored['command']} refused: ")
        cause = _CAUSES.get(reason.partition(". Allowed now")[0].rstrip("."))
        return stored | {"ended": iso_time(time), "cause": cause}
    return stored
