"""The functions and methods that a protocol may call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from sciborg_graph._protocol import limits
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.values import operations
from sciborg_graph._protocol.values.arithmetic import (
    calculate,
    combine,
    in_unit,
    is_temperature,
    made,
    quantity,
    settled,
    tidy,
    whole_number,
)
from sciborg_graph._protocol.values.kinds import (
    ANY_UNIT,
    Fields,
    Progression,
    Quantity,
    Scope,
    Value,
    Zipped,
    reads_as_quantity,
    short_text,
    show,
    weigh,
)
from sciborg_graph._protocol.values.operations import is_unknown, length, listed, series_of
from sciborg_graph._protocol.values.unknown import Choice, Opaque, Unknown, derived, symbol

_MOST_OPTIONS = 128
_NOT_GIVEN: Any = object()


def _progression(first: Value, step: Value, count: Any) -> Progression:
    if not isinstance(count, Unknown) and count > limits.MAX_ROUNDS:
        raise Mistake(f"it has {count:,.0f} items, and the limit is {limits.MAX_ROUNDS:,}")
    return Progression(first, step, count)


def _range(scope: Scope, start: Value, stop: Value = _NOT_GIVEN, step: Value = 1, /) -> Value:
    ends = (0, start, step) if stop is _NOT_GIVEN else (start, stop, step)
    first, end, stride = (whole_number(x, scope, "an argument of range") for x in ends)
    if stride == 0:
        raise Mistake("range's step cannot be 0")
    count = calculate("/", calculate("-", end, first, scope.facts), stride, scope.facts)
    return _progression(first, stride, count if is_unknown(count) else max(0, math.ceil(count)))


def _ends(scope: Scope, first: Value, last: Value, *more: Value) -> tuple[Quantity, Any]:
    """The first value, in the unit of whichever has one, and the distance to the last."""
    given = [quantity(value, scope) for value in (first, last, *more)]
    unit = next((value.unit for value in given if value.unit), "")
    start = Quantity(given[0].value, unit, given[0].sources)
    return start, calculate("-", in_unit(given[1], unit), start.value, scope.facts)


def _span(scope: Scope, first: Value, last: Value, step: Value = 1) -> Value:
    start, distance = _ends(scope, first, last, step)
    stride = in_unit(quantity(step, scope), start.unit, as_gap=True)
    if stride == 0:
        raise Mistake("span's step cannot be 0")
    steps = calculate("/", distance, stride, scope.facts)
    if isinstance(steps, Unknown) or isinstance(stride, Unknown):
        count: Any = derived("span", [steps, stride], 1, math.inf, whole=True)
    else:
        if steps < 0 < stride:
            steps, stride = -steps, -stride
        if steps < 0 or abs(steps - round(steps)) > 1e-6:
            raise Mistake(
                f"steps of {show(step)} from {show(first)} do not land on {show(last)}. Change one "
                "of them, or use points(first, last, count)"
            )
        count = round(steps) + 1
    return _progression(made(start.value, start.unit, start), stride, count)


def _points(scope: Scope, first: Value, last: Value, count: Value) -> Value:
    start, distance = _ends(scope, first, last)
    count = whole_number(count, scope, "the count of points")
    if not isinstance(count, Unknown) and count < (1 if distance == 0 else 2):
        raise Mistake(f"points needs a count of at least 2, to include both ends, and has {count}")
    gaps = 1 if count == 1 else calculate("-", count, 1, scope.facts)
    stride = calculate("/", distance, gaps, scope.facts)
    return _progression(made(start.value, start.unit, start), stride, count)


def _zip(scope: Scope, first: Value, /, *more: Value, strict: Value = False) -> Value:
    parts = tuple(series_of(part, scope) for part in (first, *more))
    counts = {n for part in parts if not isinstance(n := length(part, scope), Unknown)}
    if strict is True and len(counts) > 1:
        raise Mistake(f"zip was given lists of {min(counts)} and of {max(counts)} items")
    return _shallow(Zipped(parts))


def _enumerate(scope: Scope, series: Value, /, start: Value = 0) -> Value:
    counter = Progression(whole_number(start, scope, "enumerate's start"), 1, math.inf)
    return _shallow(Zipped((counter, series_of(series, scope))))


def _shallow(zipped: Zipped) -> Zipped:
    level = [part for part in zipped.parts if isinstance(part, Zipped)]
    for _ in range(2):
        level = [inner for part in level for inner in part.parts if isinstance(inner, Zipped)]
    if level:
        raise Mistake("zip and enumerate may be nested at most 3 deep")
    return zipped


def _keys(items: list[Value], key: Value, scope: Scope) -> list[Value]:
    """`key` is the dictionary whose `get` was named."""
    found = items if key is None else [operations.item(key, item, scope) for item in items]
    return [settled(value, scope) for value in found]


def _extreme(how: str, scope: Scope, first: Value, /, *more: Value, key: Value = None) -> Value:
    name = "max" if how == ">" else "min"
    items = [first, *more] if more else listed(first, scope)
    if not items:
        raise Mistake(f"{name} was given an empty list", lacking=True)
    keys = _keys(items, key, scope)
    if key is None and any(map(is_unknown, keys)):
        return _either(name, keys, scope)
    leading = [k[0] if isinstance(k, list | tuple) and k else k for k in keys]
    if any(map(is_unknown, leading)):
        lows, highs = zip(*map(scope.facts.range, _in_one_unit(leading, scope)[1]), strict=True)
        bar = max(lows) if how == ">" else min(highs)
        options = [x for x, a, b in zip(items, lows, highs, strict=True) if a <= bar <= b]
        if len(options) > _MOST_OPTIONS and all(isinstance(x, operations.NUMBERS) for x in options):
            return _either("any", options, scope, symbol(leading))
        return Choice(symbol(name, leading), f"the {name}", tuple(options))
    best = 0
    for index in range(1, len(items)):
        best = index if operations.ordered(how, keys[index], keys[best], scope) else best
    if key is None and all(isinstance(x, operations.NUMBERS) or _has_a_unit(x) for x in keys):
        # A plain number was compared in the others' unit, and must not go on in another.
        found, unit = quantity(keys[best], scope), _in_one_unit(keys, scope)[0]
        if unit and not found.unit:
            return made(found.value, unit, found)
    return items[best]


def _has_a_unit(value: Value) -> bool:
    return isinstance(value, str) and reads_as_quantity(value)


def _in_one_unit(values: list[Value], scope: Scope) -> tuple[str, list[Any]]:
    given = [quantity(value, scope) for value in values]
    unit = next((value.unit for value in given if value.unit), "")
    return unit, [in_unit(value, unit) for value in given]


def _either(name: str, values: list[Value], scope: Scope, chosen_by: int = 0) -> Value:
    """The largest, the smallest or any of some numbers, in the proof."""
    unit, numbers = _in_one_unit(values, scope)
    lows, highs = zip(*map(scope.facts.range, numbers), strict=True)
    low, high = (max if name == "max" else min)(lows), (min if name == "min" else max)(highs)
    chooser = [Unknown(chosen_by, "the best result")] if chosen_by else []
    return made(derived(name, [*chooser, *numbers], low, high), unit)


def _sum(scope: Scope, series: Value, /, start: Value = 0) -> Value:
    items = listed(series, scope)
    if not all(type(item) in (int, float) for item in items):
        scope.spend(4 * len(items))
    return functools.reduce(lambda total, item: combine("+", total, item, scope), items, start)


def _mean(scope: Scope, series: Value, /) -> Value:
    if not (items := listed(series, scope)):
        raise Mistake("mean was given an empty list", lacking=True)
    unit, numbers = _in_one_unit(items, scope)
    average = calculate("/", _sum(scope, numbers), len(items), scope.facts)
    return made(average, unit, *items, gap=quantity(items[0], scope).gap)


def _abs(scope: Scope, value: Value, /) -> Value:
    found = quantity(value, scope)
    low, high = scope.facts.range(found.value)
    if low >= 0 or high <= 0:
        number = calculate("*", found.value, 1 if low >= 0 else -1, scope.facts)
    else:
        number = derived("abs", [found.value], 0, max(-low, high))
    return made(number, found.unit, found, gap=found.gap)


def _rounded(name: str, rounding: Callable[[float], Any], found: Quantity, scope: Scope) -> Any:
    low, high = (rounding(x) if math.isfinite(x) else x for x in scope.facts.range(found.value))
    if not isinstance(found.value, Unknown):
        return calculate("+", low, 0, scope.facts)
    return derived(name, [found.value], low, high, whole=name in ("int", "round"))


def _round(scope: Scope, value: Value, /, ndigits: Value = None) -> Value:
    found = quantity(value, scope)
    if ndigits is None:
        return made(_rounded("round", round, found, scope), found.unit, found, gap=found.gap)
    digits = whole_number(ndigits, scope, "the number of digits")
    if isinstance(digits, Unknown) or abs(digits) > 30:
        raise Mistake("round takes a fixed number of digits, from -30 to 30")
    number = _rounded(f"round{digits}", lambda x: round(x, digits), found, scope)
    return made(number, found.unit, found, gap=found.gap)


def _int(scope: Scope, value: Value, /) -> Value:
    found = quantity(value, scope)
    return made(_rounded("int", int, found, scope), "", found)


def _float(scope: Scope, value: Value, /) -> Value:
    found = quantity(value, scope)
    return made(calculate("*", found.value, 1.0, scope.facts), "", found)


def _kelvin(scope: Scope, value: Value, /) -> Value:
    found = quantity(value, scope)
    if found.unit != ANY_UNIT and not is_temperature(found.unit):
        raise Mistake(f"kelvin needs a temperature with its unit, and this is {show(value)}")
    return made(in_unit(found, "K", as_gap=found.gap), "K", found, gap=found.gap)


def _sorted(scope: Scope, series: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    items = listed(series, scope)
    keys = _keys(items, key, scope)
    leading = [k[0] if isinstance(k, list | tuple) and k else k for k in keys]
    if any(map(is_unknown, leading)):
        name = symbol("sorted", leading, show(reverse))
        if all(isinstance(x, (*operations.NUMBERS, Opaque)) for x in items):
            return [_either("any", items, scope, symbol(name, n)) for n in range(len(items))]
        return [Opaque(symbol(name, n), "an item sorted by results") for n in range(len(items))]
    scope.spend(len(items) * len(items).bit_length())

    def order(one: int, other: int) -> int:
        return -operations.ordered("<", keys[one], keys[other], scope)

    backwards = operations.truth(reverse, scope)
    places = sorted(range(len(items)), key=functools.cmp_to_key(order), reverse=backwards)
    return [items[place] for place in places]


def written(value: Value, form: str, scope: Scope) -> Value:
    """A value as text, as in an f-string."""
    value = settled(value, scope)
    if is_unknown(value):
        return Opaque(symbol(value, form), "text from a result", is_text=True)
    if isinstance(value, str) and not form:
        return value
    if not form:
        return short_text(show(value))
    found = quantity(value, scope)
    try:
        number = format(found.value if "d" not in form else whole_number(value, scope, form), form)
    except ValueError:
        raise Mistake(f"{show(value)} cannot be written as {form}") from None
    unit = show(Quantity(0, found.unit))[1:] if found.unit != ANY_UNIT else ""
    return number + unit


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "range": _range,
    "span": _span,
    "points": _points,
    "zip": _zip,
    "enumerate": _enumerate,
    "len": lambda scope, series, /: tidy(length(series, scope)),
    "min": functools.partial(_extreme, "<"),
    "max": functools.partial(_extreme, ">"),
    "sum": _sum,
    "mean": _mean,
    "abs": _abs,
    "round": _round,
    "int": _int,
    "float": _float,
    "kelvin": _kelvin,
    "str": lambda scope, value, /: written(value, "", scope),
    "list": lambda scope, series=(), /: listed(series, scope),
    "reversed": lambda scope, series, /: listed(series, scope)[::-1],
    "sorted": _sorted,
    "any": lambda scope, series, /: any(operations.truth(x, scope) for x in listed(series, scope)),
    "all": lambda scope, series, /: all(operations.truth(x, scope) for x in listed(series, scope)),
}


def _table(owner: Value, method: str, scope: Scope) -> dict[Value, Value]:
    owner = settled(owner, scope)
    if isinstance(owner, Opaque):
        raise operations.NotListable(length(owner, scope))
    if not isinstance(owner, dict | Fields):
        raise Mistake(f"{method} needs a dictionary, and this is {show(owner)}")
    table = owner.values if isinstance(owner, Fields) else owner
    scope.spend(0 if method == "get" else len(table))
    return table


def _get(scope: Scope, owner: Value, key: Value, default: Value = None, /) -> Value:
    table = _table(owner, "get", scope)
    return operations.item(table, key, scope) if operations.contains(table, key, scope) else default


METHODS: dict[str, Callable[..., Value]] = {
    "get": _get,
    "keys": lambda scope, owner, /: list(_table(owner, "keys", scope)),
    "values": lambda scope, owner, /: list(_table(owner, "values", scope).values()),
    "items": lambda scope, owner, /: weigh(list(_table(owner, "items", scope).items()), scope),
}
