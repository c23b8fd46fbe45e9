"""Markers for annotated fields and arguments: `Annotated[float, Unit("mm"), Tolerance(0.01)]`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel

from sciborg_graph._base import units


@dataclass(frozen=True)
class Unit:
    """A Pint unit. `"{unit}/s"` takes part of it from the instrument's data field `unit`."""

    text: str

    def given(self, data: Mapping[str, Any]) -> str:
        if "{" not in self.text:
            return self.text
        text = self.text.format_map(data)
        if text.startswith(units.CHANGE):
            return units.of_a_change(text.removeprefix(units.CHANGE))
        return f"1{text}" if text.startswith("/") else text


@dataclass(frozen=True)
class Tolerance:
    """How far a reading may differ from the model: a number, or the name of a data field."""

    amount: float | str


@dataclass(frozen=True)
class Observed:
    """A field the device changes as it likes. It is read, and never held against the model."""


@dataclass(frozen=True)
class Called:
    """Other words people use for a value, such as "yield" for a conversion.

    With `means`, they stand for that one value of it, as "ceria" does for "CeO2".
    """

    words: tuple[str, ...]
    means: str | float | None

    def __init__(self, *words: str, means: str | float | None = None) -> None:
        object.__setattr__(self, "words", words)
        object.__setattr__(self, "means", means)


@dataclass(frozen=True)
class FreeText:
    """An argument that the goal planner takes from a request's own words, unquoted.

    It is the `whole` request, as for a question, or else whichever of its words the model picks.
    """

    whole: bool = False


@dataclass(frozen=True)
class Marks:
    """The markers found on one field or argument."""

    unit: Unit = Unit("")
    tolerance: float | str = 0.0
    observed: bool = False
    words: tuple[str, ...] = ()
    free_text: FreeText | None = None
    meanings: tuple[tuple[str, str | float], ...] = ()


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is Annotated:
        yield from annotation.__metadata__
        yield from _parts(annotation.__origin__)
    else:
        for argument in get_args(annotation):
            yield from _parts(argument)


def marks_of(annotation: Any, metadata: tuple[Any, ...] = ()) -> Marks:
    """The markers anywhere in an annotation, inside optionals and lists too."""
    parts = [*metadata, *_parts(annotation)]
    called = [part for part in parts if isinstance(part, Called)]
    return Marks(
        unit=next((part for part in parts if isinstance(part, Unit)), Unit("")),
        tolerance=next((part.amount for part in parts if isinstance(part, Tolerance)), 0.0),
        observed=any(isinstance(part, Observed) or part is Observed for part in parts),
        words=next((each.words for each in called if each.means is None), ()),
        meanings=tuple(
            (w.lower(), c.means) for c in called if c.means is not None for w in c.words
        ),
        free_text=next((part for part in parts if isinstance(part, FreeText)), None),
    )


@functools.cache
def field_marks(model: type[BaseModel], nesting: int = 4) -> dict[str, Marks]:
    """The markers of each field. A field of a nested model is named `outer.inner`."""
    found = {}
    for name, field in model.model_fields.items():
        found[name] = marks_of(field.annotation, tuple(field.metadata))
        for part in _parts(field.annotation) if nesting else ():
            if get_origin(part) is None and inspect.isclass(part) and issubclass(part, BaseModel):
                inner = field_marks(part, nesting - 1)
                found |= {f"{name}.{key}": marks for key, marks in inner.items()}
    return found
