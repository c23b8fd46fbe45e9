"""What a driver's class offers, as its source states it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Argument:
    """`hint` and `default` are source text. `limits` are those that the driver itself enforces."""

    name: str
    hint: str | None
    default: str | None
    positional_only: bool = False
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Method:
    """A method, or one side of a property.

    Attributes:
        errors: the messages of the exceptions that it raises.
        path: the attribute of the driver that it is, such as "ch_1.voltage".
        reads_back: whether a property that is set can also be got.
    """

    name: str
    doc: str
    arguments: list[Argument]
    path: str
    access: Literal["call", "get", "set"] = "call"
    errors: list[str] = field(default_factory=list)
    is_async: bool = False
    reads_back: bool = False
    oddities: list[str] = field(default_factory=list)
    returns_several: bool = False


@dataclass(frozen=True)
class DriverClass:
    """`library` is "pymeasure" or "pylabrobot" if the class is built on one of them."""

    module: str
    name: str
    doc: str
    methods: list[Method]
    oddities: list[str]
    library: str | None = None
    has_error_queue: bool = False
