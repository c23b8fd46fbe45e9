"""The decorators that declare commands, guards and invariants."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel

from sciborg_graph._base.errors import DeclarationError, Refused, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.parameter import Parameter

Method = TypeVar("Method", bound=Callable[..., Any])
MARK = "__sciborg__"


class Consequence(enum.StrEnum):
    """What a command costs if it was a mistake."""

    INFORMATION = "information"
    COMPUTE = "compute"
    REVERSIBLE = "reversible"
    IRREVERSIBLE = "irreversible"

    @property
    def physical(self) -> bool:
        return self in (Consequence.REVERSIBLE, Consequence.IRREVERSIBLE)


@dataclass(frozen=True)
class Command:
    """A declared command, as tools, plans and checks see it."""

    consequence: Consequence
    outcomes: tuple[str, ...] = ()
    returns: type[BaseModel] | None = None
    insertable: bool | None = None
    timeout: float | Callable[..., float] = 60.0
    portable: bool = False
    inner: bool = False
    settles_in: float = 0.0
    name: str = ""
    description: str = ""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)

    @property
    def required(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters.values() if parameter.required]

    def bind(self, args: Mapping[str, Any], data: Mapping[str, Any]) -> Json:
        """Every argument as a plain value in its declared unit. Raises Refused."""
        for name in args:
            if name not in self.parameters:
                hint = near_miss(name, self.parameters) if self.parameters else "It takes none."
                raise Refused(f"there is no argument {brief(name)}. {hint}", "malformed")
        bound = {
            name: parameter.read(args[name], data) if name in args else parameter.default
            for name, parameter in self.parameters.items()
        }
        if missing := [item.describe(data) for item in self.required if item.name not in args]:
            raise Refused(f"it needs {', '.join(missing)}", "missing")
        return bound

    def typed(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: None if value is None else self.parameters[name].typed(value)
            for name, value in args.items()
        }


@dataclass(frozen=True)
class Rule:
    """A guard or an invariant: a method, its sentence, and the arguments it asks for."""

    kind: str
    text: str
    wants: tuple[str, ...]


def command(
    consequence: Consequence | str,
    *,
    outcomes: Sequence[str] = (),
    returns: type[BaseModel] | None = None,
    insertable: bool | None = None,
    timeout: float | Callable[..., float] = 60.0,
    portable: bool = False,
    inner: bool = False,
    settles_in: float = 0.0,
) -> Callable[[Method], Method]:
    """Declare a command. The method is its pure effect on `self.data`; the driver does the I/O.

    Args:
        consequence: sets what needs approval, what may be retried and what may be inserted.
        outcomes: chart events, one of which ends the command. The first is the expected one.
        returns: a pydantic model of the result, whose fields give it units.
        insertable: whether plan repair may add it. By default only a reversible command may.
        timeout: seconds, or a function of the instrument as it stands after the command.
        portable: a compute command that may run on a Dask worker. It must be safe to run twice,
            and send no steps of its own.
        inner: a step that another command sends, and that models are not offered.
        settles_in: the seconds for which the read-back may lag the command, as a balance does.
    """
    try:
        kind = Consequence(consequence)
    except ValueError:
        hint = near_miss(consequence, Consequence) if isinstance(consequence, str) else ""
        raise DeclarationError(
            f'@command needs a consequence, as in @command("reversible"). {hint}'.strip()
        ) from None
    if isinstance(outcomes, str):
        raise DeclarationError(f"outcomes is a list of events: write outcomes=[{outcomes!r}].")

    def mark(method: Method) -> Method:
        declared = Command(
            kind, tuple(outcomes), returns, insertable, timeout, portable, inner, settles_in
        )
        setattr(method, MARK, declared)
        return method

    return mark


def guard(otherwise: str) -> Callable[[Method], Method]:
    """Declare a condition that the chart names in `cond=`. `otherwise` is the refusal's reason.

    The method may take any of its command's arguments, by name.
    """
    return _rule("guard", otherwise)


def invariant(statement: str) -> Callable[[Method], Method]:
    """Declare what always holds. With a `before` argument, it is about each step instead."""
    return _rule("invariant", statement)


def _rule(kind: str, text: str) -> Callable[[Method], Method]:
    if not isinstance(text, str):
        raise DeclarationError(f'@{kind} needs a sentence, as in @{kind}("the lid is open").')

    def mark(method: Method) -> Method:
        setattr(method, MARK, Rule(kind, text, tuple(inspect.signature(method).parameters)[1:]))
        return method

    return mark
