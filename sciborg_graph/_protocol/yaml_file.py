"""YAML 1.2, in which 010 is ten and 1:30 is text, with limits and with each table's line."""

from __future__ import annotations

from typing import Any

import yaml
import yamlcore

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, brief

_MAX_VALUES = 5_000_000
_Core: Any = getattr(yamlcore, "CCoreLoader", yamlcore.CoreLoader)


class _Table(dict[Any, Any]):
    line = 0


class _Loader(_Core):  # type: ignore[misc]
    def table(self, node: yaml.MappingNode) -> _Table:
        table, merged = _Table(), {}
        table.line = line = node.start_mark.line + 1
        for pair in node.value:
            key, value = (self.construct_object(each, deep=True) for each in pair)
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


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.table)


def load_yaml(text: str, hint: str = "") -> Any:
    """Raises InputError, with `hint` if the syntax is at fault."""
    try:
        _check_limits(text)
        documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
    except (yaml.YAMLError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        hint = hint or (" Indent with spaces, not tabs." if "\t" in text else "")
        raise InputError(f"It is not valid YAML{where}: {problem}.{hint}") from None
    if len(documents) > 1:
        raise InputError("It holds several YAML documents. Put all the steps in one.")
    return documents[0] if documents else None


def _check_limits(text: str) -> None:
    """A loader has no bound on nesting, or on what aliases expand to."""
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    count = 0
    for event in yaml.parse(text, _Loader):
        line, count = event.start_mark.line + 1 if event.start_mark else 0, count + 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first = opened.pop()
            sizes[anchor] = count - first
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
        if len(opened) > _json.MAX_NESTING + 3:
            raise InputError(f"Line {line} is nested more than {_json.MAX_NESTING} deep.")
        if count > _MAX_VALUES:
            raise InputError(f"It holds more than {_MAX_VALUES:,} values by line {line}.")
