"""What an instrument's state looks like: to the engine, and as a driver reports it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.json import Json


@dataclass(frozen=True)
class Reading:
    """What a device says of itself. The model keeps any region or field that it leaves out."""

    states: Collection[str] = ()
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Snapshot:
    """A machine's active states, its data, and why it is faulted if it is."""

    states: tuple[str, ...]
    data: Json
    fault: str | None = None

    @cached_property
    def key(self) -> str:
        return _json.dumps([self.states, self.data, self.fault])

    def to_json(self) -> Json:
        return {"states": list(self.states), "data": self.data, "fault": self.fault}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Snapshot:
        return cls(tuple(stored["states"]), stored["data"], stored["fault"])


class Unread(Snapshot):
    """The last known state of a device that gives no reading now. Its fault says why."""
