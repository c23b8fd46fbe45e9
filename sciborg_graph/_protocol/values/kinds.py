"""The values of a protocol, beyond Python's own numbers, text, lists and dictionaries."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._base.errors import brief
from sciborg_graph._protocol import limits
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.values.unknown import Choice, Facts, Opaque, Unknown

Value = Any
ANY_UNIT = "?"
"""In the proof, the unit of a result whose declaration does not give one."""
_WRITTEN = re.compile(r"([-+]?(?:\d[\d.,]*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(.*)", re.ASCII | re.S)
_MOST_SOURCES = 8
_UNDO_SEARCHED = 64


@dataclass(frozen=True, slots=True, eq=False)
class Quantity:
    """A number with its unit, and the receipts or cells that it comes from.

    `gap` marks a difference of temperatures, which converts without the scale's offset.
    """

    value: Any
    unit: str
    sources: tuple[str, ...] = ()
    gap: bool = False

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Quantity):
            return self.value == other.value and self.unit == other.unit
        return bool(self.value == other)

    def __str__(self) -> str:
        return show(self)


class Text(str):
    """Text that comes from a result or a cell."""

    sources: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str, sources: Sequence[str]) -> Text:
        made = cls(text)
        made.sources = tuple(sources)
        return made


@dataclass(frozen=True, slots=True)
class Fields:
    """A result, a sheet's row or a trial: values by name. `search` names a trial's loop."""

    label: str
    values: dict[str, Value]
    search: int | None = None


@dataclass(frozen=True, slots=True)
class Progression:
    """What `range`, `span` and `points` give. Items are worked out as they are needed."""

    first: Value
    step: Value
    count: Any


@dataclass(frozen=True, slots=True)
class Zipped:
    parts: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Rows:
    """A sheet, by name. Its cells are stored with the run, and not in the checkpoint."""

    name: str


@dataclass(slots=True)
class Scope:
    """The variables, and what an expression needs besides. `undo` is an `only_while`'s log."""

    variables: dict[str, Value]
    sheets: Mapping[str, Sequence[Fields]]
    facts: Facts = field(default_factory=Facts)
    undo: list[Any] | None = None
    spent: int = 0

    def spend(self, work: int) -> None:
        self.spent += work
        if self.spent > limits.MAX_COMPUTATION:
            raise Mistake(
                f"it works through more than {limits.MAX_COMPUTATION:,} operations without a step, "
                "which is the limit"
            )

    def put(self, container: Any, key: Any, value: Value) -> None:
        """Set an item, or append it if `key` is None and `container` a list."""
        appends = key is None and isinstance(container, list)
        if self.undo is not None:
            had = not appends and (isinstance(container, list) or key in container)
            old = len(container) if appends else container[key] if had else None
            remember(self.undo, (container, key, had, old))
        if appends:
            container.append(value)
        else:
            container[key] = value


def remember(undo: list[Any], change: tuple[Any, Any, bool, Value]) -> None:
    """Only the first change to a place matters. A repeat that is missed here does no harm."""
    if not any(old[0] is change[0] and old[1] == change[1] for old in undo[:_UNDO_SEARCHED]):
        undo.append(change)


def roll_back(undo: list[Any]) -> None:
    while undo:
        container, key, had, old = undo.pop()
        if had:
            container[key] = old
        elif isinstance(container, list):
            del container[old:]
        else:
            container.pop(key, None)


@functools.lru_cache(maxsize=4096)
def read_quantity(text: str) -> Quantity:
    """Text such as "10 min" as a number with its unit. Raises ValueError with the reason."""
    match = _WRITTEN.fullmatch(text.strip().replace("\u2212", "-")) if len(text) < 100 else None
    if match is None:
        raise ValueError(f"{brief(text)} is not a number")
    value, unit = units.parse_number(match[1]), match[2].strip()
    if unit and units.resolve(unit) is None:
        try:
            return Quantity(units.magnitude(text, "s"), "s")  # such as "1h30"
        except ValueError:
            raise ValueError(f"{brief(unit)} is not a known unit") from None
    return Quantity(
        int(value) if match[1].lstrip("+-").isdigit() and value < 2**53 else value, unit
    )


def reads_as_quantity(text: str) -> bool:
    try:
        return bool(read_quantity(str(text)).unit)
    except ValueError:
        return False


def sources_of(*values: Value) -> tuple[str, ...]:
    """Where values come from. Of many sources, the first and the last few are kept."""
    found = tuple(dict.fromkeys(s for value in values for s in getattr(value, "sources", ())))
    half = _MOST_SOURCES // 2
    return found if len(found) <= _MOST_SOURCES else found[:half] + found[-half:]


def measured(value: Any, units_by_path: Mapping[str, str], path: str, source: str) -> Value:
    """A result or a reading as a value. Units are given by dotted path, without list indices."""
    sources = (source,) if source else ()
    if isinstance(value, dict):
        inner = {k: measured(v, units_by_path, f"{path}.{k}", source) for k, v in value.items()}
        return Fields(f"the result {source}".strip(), inner)
    if isinstance(value, list):
        return [measured(item, units_by_path, path, source) for item in value]
    if isinstance(value, str):
        return Text.of(value, sources)
    if value is None or isinstance(value, bool):
        return value
    return declared(value, units_by_path.get(path, ""), sources)


def declared(number: Any, unit: str, sources: tuple[str, ...] = ()) -> Quantity:
    """A unit such as Δ°C declares a difference."""
    return Quantity(number, unit.removeprefix("Δ"), sources, gap=unit.startswith("Δ"))


def weigh(value: Value, scope: Scope, *, into: object = None) -> Value:
    """`value`, if it is small and shallow enough to keep, and does not hold `into`."""
    level, count = [value], 0
    for _ in range(limits.MAX_VALUE_NESTING):
        containers = [item for item in level if isinstance(item, list | tuple | dict | Zipped)]
        if not containers:
            return value
        if any(container is into for container in containers):
            raise Mistake("a list or a dictionary cannot hold itself")
        groups = [each.parts if isinstance(each, Zipped) else each for each in containers]
        size = sum(map(len, groups))
        if (count := count + size) > limits.MAX_ITEMS:
            raise too_many()
        scope.spend(size)
        level = [x for it in groups for x in ([*it, *it.values()] if isinstance(it, dict) else it)]
    raise too_deep()


def too_many() -> Mistake:
    return Mistake(f"a value may hold at most {limits.MAX_ITEMS:,} items")


def too_deep() -> Mistake:
    return Mistake(f"a value may be nested at most {limits.MAX_VALUE_NESTING} deep")


def short_text(text: str) -> str:
    if len(text) > limits.MAX_TEXT:
        raise Mistake(f"text may have at most {limits.MAX_TEXT:,} characters")
    return text


def show(value: Value, depth: int = 2) -> str:
    """A value as a message gives it."""
    match value:
        case Quantity(value=Unknown() as unknown):
            return show(unknown)
        case Quantity():
            return units.show(value.value, "" if value.unit == ANY_UNIT else value.unit)
        case Unknown() | Choice() | Opaque():
            return f"<{value.origin}>"
        case Fields():
            return value.label
        case Rows():
            return f"the rows of {value.name}"
        case Progression() | Zipped():
            return "a series"
        case dict():
            return "a dictionary"
        case list() | tuple():
            items = [show(item, depth - 1) for item in value[: 6 if depth else 0]]
            return f"[{', '.join(items + ['…'] * (len(value) > len(items)))}]"
        case str():
            return brief(str(value))
    return units.show(value) if isinstance(value, float) else str(value)
