"""Declares an instrument at run time, from what a device or a table says that it can do."""

from __future__ import annotations

import functools
import hashlib
import inspect
import keyword
import operator
import re
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from pydantic import BaseModel, create_model
from statemachine import State, StateMachine

from sciborg_graph import Instrument

REQUIRED: Any = inspect.Parameter.empty


def identifier(text: str, taken: Collection[str] = ()) -> str:
    """A name that a protocol can write."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", text)) or "value"
    name = name if name[0].isalpha() else f"x{name}"
    while name in taken or keyword.iskeyword(name) or hasattr(BaseModel, name):
        name += "_x"
    return name


def either(transitions: Iterable[Any]) -> Any:
    return functools.reduce(operator.or_, transitions)


def chart_of(states: Mapping[str, State], events: Mapping[str, Any]) -> Any:
    members = {**states, **events}
    return types.new_class("Chart", (StateMachine,), None, lambda body: body.update(members))


def model_of(name: str, fields: Mapping[str, Any], base: Any = BaseModel) -> Any:
    """`fields` are each a type and a default."""
    return create_model(name, __base__=base, **fields)


def method(
    about: str,
    arguments: Mapping[str, tuple[Any, Any]] | None = None,
    body: Callable[..., Any] = lambda self, **_: None,
) -> Any:
    """A function to mark as a command or a guard. `arguments` are each a type and a default."""

    def made(self: Instrument, **given: Any) -> Any:
        return body(self, **given)

    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    others = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in (arguments or {}).items()
    ]
    vars(made)["__signature__"] = inspect.Signature([own, *others])
    made.__annotations__ = {other.name: other.annotation for other in others}
    made.__doc__ = about
    return made


def restated(original: Any, kinds: Mapping[str, Any]) -> Any:
    """An override of a command, in which the arguments that `kinds` names have those types."""
    hints = typing.get_type_hints(original, include_extras=True) | dict(kinds)
    given = list(inspect.signature(original).parameters.values())[1:]
    arguments = {each.name: (hints[each.name], each.default) for each in given}
    return method(original.__doc__, arguments, original)


def declared(
    maker: type[Instrument], base: type[Instrument], about: str, members: Mapping[str, Any]
) -> Any:
    """A class that `maker` makes again from the same settings."""
    # Instruments whose classes have one name are taken to be alike.
    mark = hashlib.sha256(repr([about, *members]).encode()).hexdigest()[:6]
    own = {"_stored_as": maker, "__doc__": about, "Settings": maker.Settings}
    bases = (base,) if issubclass(base, maker) else (base, maker)
    return type(f"{maker.__name__}{mark}", bases, {**own, **members})
