"""Reads the numbers inside a nested argument, each in the unit that its own place declares."""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import math
import types
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from typing_extensions import is_typeddict

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.fields import Unit


def with_units_read(value: Any, kind: Any, data: Mapping[str, Any], unit: str = "") -> Any:
    """Raises ValueError for a number that cannot be read. The rest is left for validation."""
    kind = getattr(kind, "__value__", kind)
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        own = next((mark.given(data) for mark in parts[1:] if isinstance(mark, Unit)), unit)
        return with_units_read(value, parts[0], data, own)
    if origin in (Union, types.UnionType):
        return _either(value, [part for part in parts if part is not type(None)], data, unit)
    if kind in (int, float):
        return read_number(value, unit, whole=kind is int)
    if isinstance(value, dict):
        fields = _fields(origin or kind)
        is_a_mapping = inspect.isclass(origin) and issubclass(origin, collections.abc.Mapping)
        rest = parts[1] if is_a_mapping and len(parts) == 2 else Any
        return {k: with_units_read(v, fields.get(k, rest), data, unit) for k, v in value.items()}
    if isinstance(value, list | tuple):
        is_fixed = origin is tuple and Ellipsis not in parts
        kinds = list(parts) if is_fixed else [parts[0]] * len(value) if parts else []
        kinds = kinds or list(_fields(kind).values())
        if len(kinds) == len(value):
            return [with_units_read(v, k, data, unit) for v, k in zip(value, kinds, strict=True)]
    return value


def read_number(value: Any, unit: str, *, whole: bool) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number")
    if isinstance(value, str):
        value = _units.magnitude(value, unit)
    if isinstance(value, int | float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    return int(value) if whole and isinstance(value, float) and value.is_integer() else value


def _either(value: Any, kinds: list[Any], data: Mapping[str, Any], unit: str) -> Any:
    """Members that would read it differently leave it as it is, and so does one that takes text."""
    if len(kinds) == 1:
        return with_units_read(value, kinds[0], data, unit)
    if isinstance(value, str) and str in kinds:
        return value
    readings = []
    for kind in kinds:
        fits = (
            not isinstance(value, dict) or not _fields(kind) or value.keys() <= _fields(kind).keys()
        )
        with suppress(ValueError):
            if fits and (read := with_units_read(value, kind, data, unit)) != value:
                readings.append(read)
    return readings[0] if readings and all(each == readings[0] for each in readings) else value


def _fields(kind: Any) -> dict[str, Any]:
    if not inspect.isclass(kind):
        return {}
    if issubclass(kind, BaseModel):
        return {
            field.alias or name: Annotated[field.annotation, None, *field.metadata]
            for name, field in kind.model_fields.items()
        }
    has_hints = dataclasses.is_dataclass(kind) or is_typeddict(kind) or hasattr(kind, "_fields")
    with suppress(NameError):
        return get_type_hints(kind, include_extras=True) if has_hints else {}
    return {}
