"""Strict JSON: the only form in which values are stored or taken from a model."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

Json = dict[str, Any]
MAX_NESTING = 20
dumps: Callable[[object], str] = json.JSONEncoder(separators=(",", ":")).encode


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    """Build an object, refusing a key given twice: either value might be the one meant."""
    found = dict(pairs)
    if len(found) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} is given twice")
            seen.add(key)
    return found


def loads(text: str) -> Any:
    """Parse JSON, raising ValueError for anything truncated, ambiguous or absurdly nested."""
    try:
        return json.loads(text, object_pairs_hook=unique_keys)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def plain(value: Any, not_finite: Callable[[float], object] = lambda _: None) -> Any:
    """A value as JSON. By default, a number that is not finite becomes null."""
    if isinstance(value, enum.Enum):
        return plain(value.value, not_finite)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else not_finite(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item, not_finite) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, not_finite) for item in value]
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(), not_finite)
    if hasattr(value, "magnitude"):
        return f"{value.magnitude} {value.units:C}"
    if hasattr(value, "tolist"):
        return plain(value.tolist(), not_finite)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain(dataclasses.asdict(value), not_finite)
    return str(value)


def spelled(number: float) -> str:
    """A number that JSON has no form for, as the text that `float` reads back."""
    return json.dumps(float(number))


def unspelled(value: Any) -> Any:
    """A JSON value, with the numbers that were `spelled` as numbers again."""
    if isinstance(value, dict):
        return {key: unspelled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unspelled(item) for item in value]
    return float(value) if value in ("NaN", "Infinity", "-Infinity") else value


def copied(value: Any) -> Any:
    """A JSON value that shares nothing with `value`."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def strings(value: Any) -> list[str]:
    """Every string among the values of a JSON value."""
    if isinstance(value, dict | list):
        return [
            s
            for item in (value.values() if isinstance(value, dict) else value)
            for s in strings(item)
        ]
    return [value] if isinstance(value, str) else []


def encodable(text: str) -> str:
    """Text without the nulls and lone surrogates that a bad terminal or model can produce."""
    return text.encode("utf-8", "replace").decode().replace("\0", "?")


def too_deep(value: object) -> bool:
    """Whether a value nests past MAX_NESTING. It does not recurse, so any depth is safe."""
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [x for it in containers for x in (it.values() if isinstance(it, dict) else it)]
    return True
