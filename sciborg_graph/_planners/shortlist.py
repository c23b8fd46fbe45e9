"""In a large lab, picks out the instruments that a request may be about."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, ModelError, StorageError
from sciborg_graph._base.home import cache_folder
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._lab.specialist import team_of
from sciborg_graph._planners.proposal import Situation

if TYPE_CHECKING:
    from sciborg_graph.retrieval import Index

LARGE_LAB = 64
_MOST_OFFERED = 40


def shortlisted(situation: Situation, *, by_kind: bool = False) -> list[str]:
    """The instruments that a model is told of in full.

    With `by_kind`, those of one kind count once, for a prompt that describes them together.
    """
    lab, names = situation.lab, list(situation.instruments)
    machines = {name: lab.machines[name] for name in names}
    asked = " ".join([*(request for request, _ in situation.history[-1:]), situation.request])
    sizes = {type(m.instrument) if by_kind else n: len(m.commands) for n, m in machines.items()}
    ranked = by_relevance(asked, machines) if sum(sizes.values()) > LARGE_LAB else None
    if ranked is None:
        return names
    kept = {CALCULATOR, *(name for name in names if team_of(name, lab.lab.instruments))}
    kept |= {name for name in names if re.search(rf"(?i)\b{name}\b", asked)}
    for place, name in enumerate(ranked):
        offered = sum(len(machines[other].commands) for other in names if other in {*kept, name})
        kept |= {name} if place < 2 or offered <= _MOST_OFFERED else set()
    return [name for name in names if name in kept]


def by_relevance(request: str, machines: Mapping[str, Machine]) -> list[str] | None:
    """The nearest first. None if there is no index to be had, and so nothing is left out."""
    lines = _json.dumps({name: _lines(machine) for name, machine in machines.items()})
    found = _ranked(request, lines)
    return None if found is None else [*found, *(name for name in machines if name not in found)]


def _lines(machine: Machine) -> list[str]:
    kind = machine.declaration.description.partition(",")[0].rstrip(".")
    lines = [machine.declaration.description, *machine.instrument.examples]
    for command in machine.commands.values():
        takes = ", ".join(parameter.name for parameter in command.required)
        lines += [f"{command.description} {takes} ({kind})"] * (command.name != "stop")
    return lines


@functools.lru_cache(maxsize=64)
def _ranked(request: str, lines: str) -> tuple[str, ...] | None:
    if (index := _index()) is None:
        return None
    from sciborg_graph.retrieval import Section

    texts, collection = _json.loads(lines), f"commands:{_json.digest(lines)}"
    try:
        index.update(collection, dict.fromkeys(texts, ""), lambda name: map(Section, texts[name]))
        return tuple(dict.fromkeys(hit.source for hit in index.search(collection, request, 50)))
    except (ModelError, StorageError):
        return None


@functools.cache
def _index() -> Index | None:
    from sciborg_graph.retrieval import Index

    try:
        return Index(cache_folder() / "commands.sqlite")
    except InputError:
        return None  # the extra is not installed
