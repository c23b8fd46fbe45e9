"""Lets a `TypedDict` be mixed with those of `typing` and of `typing_extensions` alike.

Each module has a metaclass of its own, and Python refuses a class with a base from each.
"""

from __future__ import annotations

import types
import typing
from typing import Any, TypeVar

import typing_extensions

_Kind = TypeVar("_Kind", bound=type)


def _empty(kind: Any) -> Any:
    return types.new_class("Empty", (kind,))


_STANDARD: Any = type(_empty(typing.TypedDict))
_EXTENDED: Any = type(_empty(typing_extensions.TypedDict))


class _Either(*dict.fromkeys([_EXTENDED, _STANDARD])):  # type: ignore[misc]
    def __new__(cls, name: str, bases: tuple[type, ...], body: Any, **options: Any) -> Any:
        return mixable(_EXTENDED(name, tuple(map(_as_extended, bases)), body, **options))


def _as_extended(base: Any) -> Any:
    if type(base) not in (_STANDARD, _Either):
        return base
    twin = _empty(typing_extensions.TypedDict)
    twin.__annotations__ = dict(getattr(base, "__annotations__", {}))
    for keys in ("__required_keys__", "__optional_keys__", "__readonly_keys__", "__mutable_keys__"):
        setattr(twin, keys, getattr(base, keys, frozenset()))
    return twin


def mixable(kind: _Kind) -> _Kind:
    kind.__class__ = _Either
    return kind
