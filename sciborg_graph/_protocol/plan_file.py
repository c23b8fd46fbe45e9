"""Reads a plan from JSON or YAML."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.text_file import read_text
from sciborg_graph._protocol.step import Step, parse_plan

_MAX_MEGABYTES = 64
_MAX_VALUES = 5_000_000
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class _Table(dict[Any, Any]):
    line = 0


def load_plan(path: str | os.PathLike[str]) -> list[Step]:
    """The steps in a plan file. Raises InputError, naming the line or key that is wrong."""
    text = read_text(path, "plan", _MAX_MEGABYTES)
    try:
        return parse_plan(_parse(text, Path(path).suffix.lower()))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str, suffix: str) -> Any:
    hint = " Retype its curly quotes as plain ones." if re.search("[\u201c\u201d]", text) else ""
    if suffix == ".json" or text.lstrip()[:1] in ("{", "["):
        try:
            return _json.loads(text)
        except json.JSONDecodeError as error:
            if suffix == ".json":
                where = f"line {error.lineno}, column {error.colno}"
                raise InputError(f"It is not valid JSON at {where}: {error.msg}.{hint}") from None
        except ValueError as error:
            raise InputError(f"It cannot be read: {error}.") from None
    try:
        return _build(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        hint = hint or (" Indent with spaces, not tabs." if "\t" in text else "")
        raise InputError(f"It is not valid YAML{where}: {problem}.{hint}") from None


def _build(events: Any) -> Any:
    """Builds values from the parser's events.

    PyYAML's own loader keeps the last of two equal keys, reads 010 as 8 and 1:30 as 90, loses
    line numbers, and has no bound on nesting or on what aliases expand to.
    """
    documents: list[Any] = []
    open_lists: list[tuple[list[Any], Any, int]] = [(documents, None, 0)]
    anchors: dict[str, tuple[Any, int]] = {}
    count = 0
    for event in events:
        line, count = event.start_mark.line + 1, count + 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_lists.append(([], event, count))
            if len(open_lists) > _json.MAX_NESTING + 4:
                raise InputError(f"Line {line} is nested more than {_json.MAX_NESTING} deep.")
        elif isinstance(event, yaml.CollectionEndEvent):
            items, start, first = open_lists.pop()
            is_table = isinstance(start, yaml.MappingStartEvent)
            value = _table(items, start.start_mark.line + 1) if is_table else items
            anchors[start.anchor] = (value, count - first)
            open_lists[-1][0].append(value)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor or ""] = (_scalar(event), 1)
            open_lists[-1][0].append(anchors[event.anchor or ""][0])
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(f"Line {line} uses *{event.anchor} before it is defined.")
            value, size = anchors[event.anchor]
            open_lists[-1][0].append(value)
            count += size
        if count > _MAX_VALUES:
            raise InputError(f"It holds more than {_MAX_VALUES:,} values by line {line}.")
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise InputError("It holds several YAML documents. Put all the steps in one.")
    return documents[0] if documents else None


def _scalar(event: yaml.ScalarEvent) -> Any:
    if not event.implicit[0]:
        return event.value
    if _INTEGER.fullmatch(event.value):
        return int(event.value)
    if _FLOAT.fullmatch(event.value):
        return float(event.value)
    return _WORDS.get(event.value.lower(), event.value)


def _table(items: list[Any], line: int) -> _Table:
    table, merged = _Table(), {}
    table.line = line
    for key, value in zip(items[::2], items[1::2], strict=True):
        if key == "<<" and isinstance(value, dict):
            merged = value
        elif isinstance(key, dict | list):
            raise InputError(f"The entry at line {line} has a key that is not a name.")
        elif key in table:
            raise InputError(f"The entry at line {line} gives {brief(key)} twice.")
        else:
            table[key] = value
    table.update({key: value for key, value in merged.items() if key not in table})
    return table
