"""Looks at what a user's function mentions, without running it."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

_DEEPEST, _LONGEST = 4, 400


class _Name(str):
    __slots__ = ()


def words_in(thing: Any, owner: Any = None) -> list[str | int | float]:
    """The names, texts and numbers in a function, in the constants and functions that it uses, and
    in the members of `owner` that it names."""
    return list(dict.fromkeys(_words(thing, owner, _DEEPEST, set())))


def constants_in(thing: Any, owner: Any = None) -> list[str | int | float]:
    """The same without the names."""
    found = _words(thing, owner, _DEEPEST, set())
    return list(dict.fromkeys(word for word in found if not isinstance(word, _Name)))


def _words(thing: Any, owner: Any, depth: int, seen: set[int]) -> Iterator[Any]:
    thing = getattr(thing, "__func__", None) or getattr(thing, "fget", None) or thing
    if type(thing) in (str, int, float, _Name):
        yield thing
    elif depth and id(thing) not in seen:
        seen.add(id(thing))
        for part in _parts(thing, owner):
            yield from _words(part, owner, depth - isinstance(part, FunctionType), seen)


def _parts(thing: Any, owner: Any) -> Iterator[Any]:
    if isinstance(thing, dict):
        yield from [*thing, *thing.values()][:_LONGEST]
    elif isinstance(thing, list | tuple):
        yield from thing[:_LONGEST]
    elif isinstance(thing, set | frozenset):
        yield from sorted(thing, key=repr)[:_LONGEST]
    elif isinstance(thing, functools.partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif isinstance(thing, FunctionType) and not str(thing.__module__).startswith("sciborg_graph."):
        for code in _with_inner(thing.__code__):
            yield from (c for c in code.co_consts if c is not thing.__doc__)
            for name in code.co_names:
                member = getattr(owner, "__dict__", {}).get(name, getattr(type(owner), name, None))
                yield from (_Name(name), thing.__globals__.get(name), member)
        yield from thing.__defaults__ or ()
        for cell in thing.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
