"""Values as JSON and as copies. A list that two variables share is still shared afterwards."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

from sciborg_graph._protocol import limits
from sciborg_graph._protocol.values.kinds import (
    Fields,
    Progression,
    Quantity,
    Rows,
    Text,
    Value,
    Zipped,
    too_deep,
    too_many,
)

_KINDS = (Quantity, Fields, Progression, Rows, Zipped)
_DEEPEST = 3 * limits.MAX_VALUE_NESTING
_MAY_CHANGE = {list, dict, tuple, Zipped}


class TooLarge(Exception):
    pass


def to_json(value: Value, most: int) -> Any:
    """Raises TooLarge, quickly, if it has more than `most` parts."""
    numbers: dict[int, int] = {}
    left = most

    def encode(value: Value, depth: int) -> Any:
        nonlocal left
        if (left := left - 1) < 0 or depth > _DEEPEST:
            raise TooLarge
        if isinstance(value, Text):
            return ["text", str(value), *value.sources]
        if isinstance(value, float) and not math.isfinite(value):
            return ["float", str(value)]
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | dict):
            if id(value) in numbers:
                return ["same", numbers[id(value)]]
            numbers[id(value)] = len(numbers)
        if isinstance(value, dict):
            parts: Iterable[Value] = (part for pair in value.items() for part in pair)
        elif isinstance(value, list | tuple):
            parts = value
        else:
            parts = (getattr(value, field.name) for field in dataclasses.fields(value))
        return [type(value).__name__, *(encode(part, depth + 1) for part in parts)]

    return encode(value, 0)


def from_json(stored: Any, *more_kinds: type) -> Value:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (*_KINDS, *more_kinds)}
    shared: list[Any] = []

    def decode(stored: Any) -> Value:
        match stored:
            case ["text", text, *sources]:
                return Text.of(text, sources)
            case ["float", text]:
                return float(text)
            case ["same", number]:
                return shared[number]
            case ["list" | "dict" as kind, *parts]:
                container: Any = [] if kind == "list" else {}
                shared.append(container)
                items = [decode(part) for part in parts]
                if kind == "list":
                    container.extend(items)
                else:
                    container.update(zip(items[::2], items[1::2], strict=True))
                return container
            case ["tuple", *parts]:
                return tuple(map(decode, parts))
            case [kind, *parts]:
                return kinds[kind](*map(decode, parts))
        return stored

    return decode(stored)


class Copier:
    """Copies values for a fork of the proof. `size` is how many items that took."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Value, int]] = {}
        self.size = 0

    def copy(self, value: Value, depth: int = 0) -> Value:
        kind = type(value)
        if kind not in _MAY_CHANGE:
            return value
        if depth > _DEEPEST:
            raise too_deep()
        if known := self._copies.get(id(value)):
            self.size += known[1]
            if self.size > 8 * limits.MAX_ITEMS:
                raise too_many()
            return known[0]
        before = self.size
        items = value.parts if kind is Zipped else value.values() if kind is dict else value
        self.size += len(items)
        if not _MAY_CHANGE.isdisjoint(map(type, items)):
            items = [self.copy(item, depth + 1) for item in items]
        if kind is dict:
            made: Value = dict(zip(value, items, strict=True))
        else:
            made = Zipped(tuple(items)) if kind is Zipped else kind(items)
        self._copies[id(value)] = (made, self.size - before)
        return made
