"""What Python's operators do to any value: truth, equality, items, fields and iteration."""

from __future__ import annotations

import math
import re
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._base.errors import brief, near_miss
from sciborg_graph._protocol import limits
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.values import arithmetic
from sciborg_graph._protocol.values.arithmetic import combine, quantity, settled
from sciborg_graph._protocol.values.kinds import (
    Fields,
    Progression,
    Quantity,
    Rows,
    Scope,
    Value,
    Zipped,
    read_quantity,
    reads_as_quantity,
    short_text,
    show,
    too_deep,
    too_many,
    weigh,
)
from sciborg_graph._protocol.values.unknown import COMPARISONS, Opaque, Unknown, derived, symbol

NUMBERS = (int, float, Quantity, Unknown)
SERIES = (list, tuple, Progression, Zipped, Rows)
WORDS = {"yes": True, "true": True, "no": False, "false": False}
_SAID = WORDS | {"y": True, "n": False, "on": True, "off": False}
_WELL = re.compile(r"\d+[A-Z]")
_NOISE = 1e-13


def truth(value: Value, scope: Scope) -> bool:
    if value is True or value is False:
        return value
    value = settled(value, scope)
    if isinstance(value, Opaque):
        return scope.facts.whether(f"that {value.origin} is set", value.name, "truth")
    if isinstance(value, Quantity | Unknown):
        return not is_none(value, scope) and not arithmetic.compare("==", value, 0, scope)
    if isinstance(value, str):
        # A cell or an input that says no must not count as yes for being text.
        if (said := _SAID.get(value.strip().lower())) is not None:
            return said
        if _reads_as_number(value):
            return bool(read_quantity(str(value)).value)
    return has_item(value, 0, scope) if isinstance(value, SERIES) else bool(value)


def is_none(value: Value, scope: Scope) -> bool:
    value = settled(value, scope)
    inner = value.value if isinstance(value, Quantity) else value
    if isinstance(inner, Opaque) or (isinstance(inner, Unknown) and inner.optional):
        return scope.facts.whether(f"that {inner.origin} is absent", inner.name, "none")
    return value is None


def equal(left: Value, right: Value, scope: Scope, depth: int = 0) -> bool:
    left, right = settled(left, scope), settled(right, scope)
    if left is None or right is None:
        return is_none(right if left is None else left, scope)
    if isinstance(left, str) and isinstance(right, str):
        return left == right or _is_the_same_quantity(left, right)
    for side in (left, right):
        if isinstance(side, Quantity) and side.value != side.value:
            raise arithmetic.no_value(side)
    if isinstance(left, NUMBERS) != isinstance(right, NUMBERS):
        number, other = (left, right) if isinstance(left, NUMBERS) else (right, left)
        if isinstance(other, str) and isinstance(number, bool):
            return _SAID.get(other.lower()) is number
        if isinstance(other, Opaque) or (isinstance(other, str) and _reads_as_number(other)):
            return arithmetic.compare("==", left, right, scope)
        return False
    if isinstance(left, NUMBERS):
        return arithmetic.compare("==", left, right, scope)
    if isinstance(left, Opaque) or isinstance(right, Opaque):
        words = f"that {show(left)} equals {show(right)}"
        return left == right or scope.facts.whether(words, sorted([_id(left), _id(right)]))
    if depth > limits.MAX_VALUE_NESTING:
        raise too_deep()
    if isinstance(left, Fields) and isinstance(right, Fields):
        left, right = left.values, right.values
    if isinstance(left, dict) and isinstance(right, dict):
        scope.spend(len(left))
        same_keys = left.keys() == right.keys()
        return same_keys and all(equal(left[k], right[k], scope, depth + 1) for k in left)
    if isinstance(left, SERIES) and isinstance(right, SERIES):
        ones, others = listed(left, scope), listed(right, scope)
        pairs = zip(ones, others, strict=False)
        return len(ones) == len(others) and all(equal(*pair, scope, depth + 1) for pair in pairs)
    return False


def _is_the_same_quantity(one: Value, other: Value) -> bool:
    """As "1 h" and "60 min" are. A well such as "1A" is only its text."""
    given = [_as_written(one), _as_written(other)]
    match given:
        case [Quantity() as first, Quantity() as second] if units.compatible(
            first.unit, second.unit
        ):
            return bool(first.value == arithmetic.in_unit(second, first.unit))
    return False


def _as_written(value: Value) -> Quantity | None:
    if isinstance(value, str) and reads_as_quantity(value) and not _WELL.fullmatch(value):
        return read_quantity(str(value))
    return value if isinstance(value, Quantity) and value.unit and not is_unknown(value) else None


def _id(value: Value) -> str:
    return str(value.name) if isinstance(value, Opaque) else show(value)


def _reads_as_number(text: str) -> bool:
    try:
        read_quantity(str(text))
    except ValueError:
        return False
    return True


def ordered(how: str, left: Value, right: Value, scope: Scope) -> bool:
    left, right = settled(left, scope), settled(right, scope)
    if isinstance(left, str) and isinstance(right, str):
        if not (reads_as_quantity(left) and reads_as_quantity(right)):
            return COMPARISONS[how](left, right)
    elif isinstance(left, list | tuple) and isinstance(right, list | tuple):
        for one, other in zip(weigh(left, scope), right, strict=False):
            if not equal(one, other, scope):
                return ordered(how, one, other, scope)
        return COMPARISONS[how](len(left), len(right))
    return arithmetic.compare(how, left, right, scope)


def contains(group: Value, member: Value, scope: Scope) -> bool:
    group, member = settled(group, scope), settled(member, scope)
    if isinstance(group, Fields):
        group = group.values
    if isinstance(group, Opaque) or (isinstance(group, str) and isinstance(member, Opaque)):
        words = f"that {show(member)} is in {show(group)}"
        return scope.facts.whether(words, "in", _id(member), _id(group))
    if isinstance(group, str) and isinstance(member, str):
        return member in group
    if isinstance(group, dict) and not is_unknown(member):
        return key_for(group, member, scope) in group
    return any(equal(item, member, scope) for item in listed(group, scope))


def binary(how: str, left: Value, right: Value, scope: Scope) -> Value:
    left, right = settled(left, scope), settled(right, scope)
    if how == "+" and _is_text(left) and _is_text(right):
        if isinstance(left, Opaque) or isinstance(right, Opaque):
            return Opaque(symbol(_id(left), _id(right)), "text from a result", is_text=True)
        if not (reads_as_quantity(left) and reads_as_quantity(right)):
            return short_text(left + right)
    if how == "+" and isinstance(left, SERIES) and isinstance(right, SERIES):
        return weigh([*listed(left, scope), *listed(right, scope)], scope)
    if how == "*" and (isinstance(left, SERIES) or isinstance(right, SERIES)):
        series, times = (left, right) if isinstance(left, SERIES) else (right, left)
        items, times = listed(series, scope), arithmetic.whole_number(times, scope, "a repeat")
        if isinstance(times, Unknown):
            return Opaque(symbol(times.name, "repeat"), times.origin)
        if len(items) * times > limits.MAX_ITEMS:
            raise too_many()
        return weigh(items * max(times, 0) if items else [], scope)
    if how == "+" and {type(left), type(right)} == {list, Opaque}:
        return (left if isinstance(left, Opaque) else right).part("joined")
    return combine(how, left, right, scope)


def _is_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Opaque) and value.is_text)


def is_unknown(value: Value) -> bool:
    return isinstance(value.value if isinstance(value, Quantity) else value, Unknown | Opaque)


def length(series: Value, scope: Scope) -> Any:
    """How many items it has. In the proof that may be an Unknown."""
    series = settled(series, scope)
    match series:
        case list() | tuple() | dict() | str():
            return len(series)
        case Progression():
            return series.count
        case Rows():
            return len(scope.sheets[series.name])
        case Opaque():
            name = symbol(series.name, "length")
            return Unknown(name, f"the length of {series.origin}", 0, whole=True, traceable=False)
        case Zipped():
            counts = [n for part in series.parts if (n := length(part, scope)) != math.inf]
            if len(counts) == 1 or not any(isinstance(count, Unknown) for count in counts):
                return min(counts)
            lows, highs = zip(*map(scope.facts.range, counts), strict=True)
            return derived("shortest", counts, min(lows), min(highs), whole=True)
    raise Mistake(f"a list is needed, and this is {show(series)}", lacking=series is None)


def series_of(value: Value, scope: Scope) -> Value:
    """What a loop goes through."""
    value = settled(value, scope)
    if isinstance(value, dict):
        scope.spend(len(value))
        return list(value)
    if not isinstance(value, (*SERIES, Opaque)):
        raise Mistake(f"a list is needed, and this is {show(value)}", lacking=value is None)
    return value


def has_item(series: Value, index: int, scope: Scope) -> bool:
    return arithmetic.compare("<", index, length(series, scope), scope)


def item_at(series: Value, index: int, scope: Scope) -> Value:
    match series:
        case Progression():
            if type(series.first) is int and type(series.step) is int:
                return series.first + index * series.step
            travel = combine("*", series.step, index, scope)
            found = quantity(combine("+", series.first, travel, scope), scope)
            number, size = found.value, quantity(travel, scope).value
            if isinstance(number, float):
                number = 0.0 if abs(number) < abs(size) * _NOISE else arithmetic.tidy(number)
            return arithmetic.made(number, found.unit, found)
        case Zipped():
            return tuple(item_at(part, index, scope) for part in series.parts)
        case Rows():
            return scope.sheets[series.name][index]
        case Opaque():
            return series.part(index)
    return series[index]


class NotListable(Exception):
    """In the proof: a series whose length only the run will know."""

    def __init__(self, count: Unknown) -> None:
        super().__init__()
        self.stand_in = Opaque(symbol(count.name, "items"), count.origin)


def listed(value: Value, scope: Scope) -> list[Value]:
    series = series_of(value, scope)
    if isinstance(count := length(series, scope), Unknown):
        raise NotListable(count)
    if count > limits.MAX_ITEMS:
        raise too_many()
    scope.spend(count if isinstance(series, list | tuple) else 2 * count)
    if isinstance(series, list | tuple):
        return list(series)
    return [item_at(series, index, scope) for index in range(count)]


def key_for(table: dict[Value, Value], key: Value, scope: Scope) -> Value:
    """`key` as the dictionary holds it, so that "1 h" finds what is under 60 min."""
    key = settled(key, scope)
    if isinstance(key, tuple):
        return tuple(key_for({}, part, scope) for part in weigh(key, scope))
    if not isinstance(key, (*NUMBERS, str, Opaque, type(None))):
        raise Mistake(f"{show(key)} cannot be a dictionary's key. Use a number or text")
    first = next(iter(table), None)
    if isinstance(first, str) and key not in table and _as_written(key):
        scope.spend(len(table))
        return next((own for own in table if _is_the_same_quantity(own, key)), key)
    has_a_unit = isinstance(key, Quantity) or (isinstance(key, str) and reads_as_quantity(key))
    if has_a_unit and isinstance(first, Quantity) and first.unit and key not in table:
        found = quantity(key, scope)
        if units.compatible(found.unit, first.unit):
            return arithmetic.made(arithmetic.in_unit(found, first.unit), first.unit, found)
    return key


def place_in(series: Value, index: Value, scope: Scope) -> Any:
    """A list's index, counted from its start. In the proof it may be an Unknown."""
    place, count = arithmetic.whole_number(index, scope, "an index"), length(series, scope)
    if isinstance(place, Unknown) or isinstance(count, Unknown):
        return place
    if not -count <= place < count:
        raise Mistake(f"there is no item {place} in a list of {count}", lacking=True)
    return place % count


def item(container: Value, index: Value, scope: Scope) -> Value:
    container, index = settled(container, scope), settled(index, scope)
    if isinstance(container, Opaque):
        return container.part(_id(index))
    if isinstance(container, Fields) and isinstance(index, str):
        return field_of(container, index, scope)
    if isinstance(container, dict):
        if (key := key_for(container, index, scope)) in container:
            return container[key]
        if is_unknown(key) or any(map(is_unknown, container)):
            return Opaque(symbol("item", repr(key)), "an item chosen by a result")
        hint = near_miss(key, map(str, container)) if isinstance(key, str) else ""
        raise Mistake(f"the dictionary has no key {show(key)}. {hint}", lacking=True)
    if isinstance(place := place_in(container, index, scope), Unknown):
        return Opaque(symbol("item", repr(place)), f"an item chosen by {place.origin}")
    return item_at(container, place, scope)


def sliced(container: Value, ends: list[Value], scope: Scope) -> Value:
    numbers = [e if e is None else arithmetic.whole_number(e, scope, "an index") for e in ends]
    if unknown := next((number for number in numbers if isinstance(number, Unknown)), None):
        raise NotListable(unknown)
    if numbers[2] == 0:
        raise Mistake("a slice's step cannot be 0")
    return (container if isinstance(container, str) else listed(container, scope))[slice(*numbers)]


def set_item(container: Value, index: Value, value: Value, scope: Scope) -> None:
    container = settled(container, scope)
    if isinstance(container, Opaque):
        return
    if isinstance(container, dict):
        key = key_for(container, index, scope)
    elif isinstance(container, list):
        key = place_in(container, index, scope)
        if isinstance(key, Unknown):
            places = (n for n in range(len(container)) if arithmetic.compare("==", key, n, scope))
            key = place_in(container, next(places, key.high), scope)
    else:
        raise Mistake(f"{show(container)} cannot be changed. Only a list or a dictionary can")
    if len(container) >= limits.MAX_ITEMS:
        raise too_many()
    scope.put(container, key, weigh(value, scope, into=container))


def append(container: Value, value: Value, scope: Scope) -> None:
    container = settled(container, scope)
    if isinstance(container, Opaque):
        return
    if not isinstance(container, list):
        hint = ". Make a list of it with list(…)" if isinstance(container, SERIES) else ""
        raise Mistake(f"append needs a list, and this is {show(container)}{hint}")
    if len(container) >= limits.MAX_ITEMS:
        raise too_many()
    scope.put(container, None, weigh(value, scope, into=container))


def plain_name(text: str) -> str:
    """A column's name as a protocol writes it: "Heating time" is `heating_time`."""
    return "_".join("".join(c if c.isalnum() else " " for c in text.casefold()).split())


def field_of(owner: Value, name: str, scope: Scope) -> Value:
    owner = settled(owner, scope)
    if isinstance(owner, Opaque):
        return Opaque(symbol(owner.name, name), f"{name} of {owner.origin}")
    if not isinstance(owner, Fields):
        hint = f'. Write ["{name}"]' if isinstance(owner, dict) else ""
        raise Mistake(f"{show(owner)} has no field {brief(name)}{hint}", lacking=owner is None)
    for spelling in (name, plain_name(name)):
        if spelling in owner.values:
            return owner.values[spelling]
    raise Mistake(f"{owner.label} has no {brief(name)}. {near_miss(name, owner.values)}")
