"""Folds a run's ledger into documents. Every uid and time comes from the ledger, and so repeats."""

from __future__ import annotations

import json
import math
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import InputError
from sciborg_graph._base.json import Json, unspelled
from sciborg_graph._declaration.driver import file_hash
from sciborg_graph._journal.entries import Discarded, Ended, Proposed, Row, Started
from sciborg_graph._journal.ledger import Entry, Ledger
from sciborg_graph._journal.receipt import Receipt

Document = tuple[str, Json]
_KINDS: list[Any] = [Started, Proposed, Receipt, Row, Discarded, Ended]
_ASSETS = ".assets.json"
_EXITS = {"done": "success", "stopped": "abort"}


@dataclass
class _Stream:
    name: str
    keys: Json
    uid: str = ""
    events: int = 0


@dataclass
class _Point:
    """What one event holds. `outside` describes the keys whose values are in a detector's files."""

    values: Json
    units: Mapping[str, str]
    source: str
    outside: Json = field(default_factory=dict)
    assets: list[tuple[str, Json]] = field(default_factory=list)


class Composer:
    """Each step that was done is an event of the stream `instrument_command`, and each row of a
    protocol's table one of `primary`. Rows that `only_while` may yet take back wait for the end."""

    def __init__(self, ledger: Ledger, run: str) -> None:
        self._ledger, self._run = ledger, ledger.run(run)
        self._seen, self._start = -1, ""
        self._streams: dict[str, list[_Stream]] = {}
        self._first_units: dict[tuple[str, str], str] = {}
        self._rows_may_be_undone = False
        self._held_back: list[Entry[Row]] = []
        self.has_ended = False

    def fresh(self) -> Iterator[Document]:
        """Those of the entries that it has not yet been through."""
        for entry in self._ledger.entries(self._run.id, *_KINDS, after=self._seen):
            self._seen = entry.seq
            if not self.has_ended:
                yield from self._of(entry)

    def _of(self, entry: Entry[Any]) -> Iterator[Document]:
        body = entry.body
        if isinstance(body, Started):
            self._start = _uid(entry)
            names = list((body.lab or {}).get("instruments", ()))
            start = {"uid": self._start, "time": entry.time, "plan_name": self._run.title}
            yield "start", start | {"sciborg": {"run_id": self._run.id, "instruments": names}}
        elif isinstance(body, Proposed):
            self._rows_may_be_undone |= "only_while" in (body.protocol or {}).get("text", "")
        elif isinstance(body, Receipt) and body.outcome == "done":
            yield from self._event(f"{body.instrument}_{body.command}", entry, _of_a_step(body))
        elif isinstance(body, Row) and self._rows_may_be_undone:
            self._held_back.append(entry)
        elif isinstance(body, Row):
            yield from self._row(entry)
        elif isinstance(body, Discarded):
            self._held_back = [
                held
                for held in self._held_back
                if held.body.turn != body.turn or not body.since <= held.body.place < body.until
            ]
        elif isinstance(body, Ended) and not entry.key:
            for held in self._held_back:
                yield from self._row(held)
            self.has_ended = True
            streams = (stream for each in self._streams.values() for stream in each)
            yield (
                "stop",
                {
                    "uid": _uid(entry),
                    "time": entry.time,
                    "run_start": self._start,
                    "exit_status": _EXITS.get(body.status, "fail"),
                    "reason": "" if body.status == "done" else body.answer,
                    "num_events": {stream.name: stream.events for stream in streams},
                },
            )

    def _row(self, entry: Entry[Row]) -> Iterator[Document]:
        row = entry.body
        return self._event(
            "primary", entry, _Point(unspelled(row.values), row.units, "sciborg:table")
        )

    def _event(self, name: str, entry: Entry[Any], point: _Point) -> Iterator[Document]:
        values = {_key(key): _plain(value) for key, value in point.values.items()}
        units = {_key(key): unit for key, unit in point.units.items()}
        for key, unit in units.items():
            # A column keeps the unit of its first row, as the table's does.
            if unit and type(values.get(key)) in (int, float):
                first = self._first_units.setdefault((name, key), unit)
                if first != unit and _units.compatible(unit, first):
                    values[key], units[key] = _units.convert(values[key], unit, first), first
        keys = {k: _describe(v, units.get(k), point.source) for k, v in values.items()}
        keys |= point.outside
        # A stream's keys are fixed, so events of another shape go into one beside it.
        others = self._streams.setdefault(name, [])
        stream = next((each for each in others if _fits(keys, each.keys, values)), None)
        if stream is None:
            stream = _Stream(
                f"{name}_{len(others) + 1}" if others else name, keys, _uid(entry, "d")
            )
            others.append(stream)
            head = {"uid": stream.uid, "time": entry.time, "run_start": self._start}
            parts: Json = {"object_keys": {name: list(keys)}, "configuration": {}, "hints": {}}
            yield "descriptor", head | parts | {"name": stream.name, "data_keys": keys}
        stream.events += 1
        for kind, document in point.assets:
            if kind == "stream_datum":
                place = {"start": stream.events, "stop": stream.events + 1}
                yield kind, document | {"descriptor": stream.uid, "seq_nums": place}
            else:
                yield kind, document | ({"run_start": self._start} if "resource" in kind else {})
        for key, about in stream.keys.items():
            if values.get(key) is None and "external" not in about:
                values[key] = "" if about["dtype"] == "string" else math.nan
        yield (
            "event",
            {
                "uid": _uid(entry),
                "time": entry.time,
                "descriptor": stream.uid,
                "seq_num": stream.events,
                "data": values,
                "timestamps": dict.fromkeys(values, entry.time),
                "filled": {key: False for key in point.outside if key in values},
            },
        )


def _uid(entry: Entry[Any], part: str = "") -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"sciborg:{entry.hash}:{part}"))


def _key(name: str) -> str:
    """`time` and `seq_num` are an event's own, and a key may have no dot or slash."""
    name = re.sub(r"[./]", "_", name)
    return f"{name}_value" if name in ("time", "seq_num") else name


def _of_a_step(step: Receipt) -> _Point:
    """An argument is `asked_NAME`, so that a target is never taken for a read-back."""
    values: Json = {"receipt": step.receipt}
    units = {}
    for part, given in (("args", step.args), ("result", step.result)):
        for key, value in given.items():
            name = f"asked_{key}" if part == "args" else key
            if value is not None:
                values[name], units[name] = value, step.units.get(f"{part}.{key}", "")
    point = _Point(values, units, f"sciborg:{step.instrument}.{step.command}")
    for path, digest in step.artifacts.items():
        if path.endswith(_ASSETS):
            if not Path(path).is_file() or file_hash(path) != digest:
                raise InputError(f"{path}, which {step.receipt} refers to, is gone or has changed.")
            kept = json.loads(Path(path).read_bytes())
            for name in kept["names"].values():
                del values[name]
            values |= kept["values"]
            point.outside, point.assets = kept["keys"], kept["assets"]
    return point


def _plain(value: Any) -> Any:
    """A document's values are numbers, text and regular arrays."""
    if not isinstance(value, dict | list):
        return value
    is_regular = isinstance(value, list) and _shape(value) is not None
    return value if is_regular else json.dumps(value, ensure_ascii=False)


def _shape(value: Any) -> list[int] | None:
    if not isinstance(value, list):
        return [] if isinstance(value, int | float) else None
    inner = [_shape(item) for item in value]
    if not inner or inner[0] is None or inner.count(inner[0]) < len(inner):
        return None
    return [len(value), *inner[0]]


def _describe(value: Any, unit: str | None, source: str) -> Json:
    kinds: dict[type, str] = {str: "string", bool: "boolean", list: "array"}
    about = {"dtype": kinds.get(type(value), "number"), "shape": _shape(value) or []}
    about |= {"dtype_numpy": "<f8"} if about["dtype"] in ("number", "array") else {}
    return about | {"source": source} | ({"units": unit} if unit else {})


def _fits(keys: Json, known: Json, values: Json) -> bool:
    def alike(key: str) -> bool:
        if key in values and values[key] is None:
            return known[key]["dtype"] in ("number", "string")
        return all(
            keys[key].get(part) == known[key].get(part) for part in ("dtype", "shape", "units")
        )

    return keys.keys() == known.keys() and all(map(alike, keys))
