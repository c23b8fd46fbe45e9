"""Arithmetic and comparison, with units. A plain number takes the unit of what it is set against."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._protocol import limits
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.values.kinds import (
    ANY_UNIT,
    Quantity,
    Scope,
    Value,
    read_quantity,
    show,
    sources_of,
)
from sciborg_graph._protocol.values.unknown import (
    COMPARISONS,
    MIRRORED,
    Choice,
    Facts,
    Opaque,
    Unknown,
    derived,
)

Number = Any
"""An int, a float or an Unknown."""
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}
_PLAIN = (int, float)


def settled(value: Value, scope: Scope) -> Value:
    while isinstance(value, Choice):
        value = scope.facts.pick(value)
    return value


def quantity(value: Value, scope: Scope) -> Quantity:
    """Whatever can stand for a number, such as the text "10 min"."""
    value = settled(value, scope)
    if isinstance(value, Quantity):
        if value.value != value.value:
            raise no_value(value)
        return value
    if isinstance(value, int | float | Unknown):
        return Quantity(value, "")
    if isinstance(value, Opaque):
        unit = ANY_UNIT if value.unit is None or value.is_text else value.unit
        return Quantity(Unknown(value.name, value.origin, traceable=False), unit)
    if not isinstance(value, str):
        raise Mistake(f"a number is needed, and this is {show(value)}", lacking=value is None)
    sources = sources_of(value)
    try:
        found = read_quantity(str(value))
    except ValueError as error:
        raise Mistake(f"{error} ({sources[0]})" if sources else str(error)) from None
    return Quantity(found.value, found.unit, sources) if sources else found


def no_value(value: Quantity) -> Mistake:
    said = f"a result ({', '.join(value.sources)}) is not a number, or was lost in a crash"
    return Mistake(said, lacking=True)


def made(number: Number, unit: str, *parents: Value, gap: bool = False) -> Value:
    sources = sources_of(*parents)
    return Quantity(number, unit, sources, gap) if unit or sources else number


def whole_number(value: Value, scope: Scope, what: str) -> Number:
    found = quantity(value, scope)
    is_whole = isinstance(found.value, Unknown) or (
        math.isfinite(found.value) and found.value == int(found.value)
    )
    if found.unit not in ("", ANY_UNIT) or not is_whole:
        raise Mistake(f"{what} must be a whole number with no unit, and is {show(value)}")
    return found.value if isinstance(found.value, Unknown) else int(found.value)


def in_unit(value: Quantity, unit: str, *, as_gap: bool = False) -> Number:
    """The number that `value` is in `unit`. Raises Mistake if it does not convert."""
    if value.unit in (unit, "", ANY_UNIT) or unit in ("", ANY_UNIT):
        return value.value
    if not units.compatible(value.unit, unit):
        raise Mistake(f"{_named(value)} does not convert to {units.symbol(unit)}")
    zero = units.convert(0.0, value.unit, unit)
    if zero and value.gap and not as_gap:
        raise _which_scale(value.unit, unit)
    if isinstance(value.value, Unknown):
        scale = units.convert(1.0, value.unit, unit) - zero
        return value.value.stretched(scale, 0 if as_gap else zero)
    converted = units.convert(value.value, value.unit, unit)
    return tidy(converted - zero) if as_gap and zero else converted


def tidy(number: Number) -> Number:
    """Without the noise that makes three tenths 0.30000000000000004."""
    return float(f"{number:.13g}") + 0.0 if isinstance(number, float) else number


def combine(how: str, left: Value, right: Value, scope: Scope) -> Value:
    """`left` and `right` as numbers, under one of Python's arithmetic operators."""
    if type(left) in _PLAIN and type(right) in _PLAIN:
        return calculate(how, left, right, scope.facts)
    one, other = quantity(left, scope), quantity(right, scope)
    for side in (one, other):
        if isinstance(side.value, float) and math.isinf(side.value):
            said = f"a result ({', '.join(side.sources)}) is infinite, as after an overload"
            raise Mistake(said, lacking=True)
    number, gap = other.value, one.gap or other.gap
    if ANY_UNIT in (one.unit, other.unit):
        unit = ANY_UNIT
    elif how == "**":
        _require_a_true_zero(one)
        unit = _raised(one, other)
    elif how in ("*", "/") and other.unit:
        for side in (one, other) if one.unit or how == "/" else ():
            _require_a_true_zero(side)
        factor, unit = _product(one.unit, other.unit, how)
        result = calculate(how, one.value, number, scope.facts)
        result = result if factor == 1 else tidy(calculate("*", result, factor, scope.facts))
        gap = gap if not one.unit else is_temperature(unit)
        return made(result, unit, one, other, gap=gap)
    else:
        unit, gap, number = _alike(how, one, other)
    return made(calculate(how, one.value, number, scope.facts), unit, one, other, gap=gap)


def _require_a_true_zero(value: Quantity) -> None:
    if not value.gap and is_temperature(value.unit) and units.convert(0.0, value.unit, "degK"):
        raise Mistake(
            f"{_named(value)} cannot be a factor, since its scale does not start at zero. For the "
            "temperature in kelvins write kelvin(x), and give a difference in K"
        )


def _alike(how: str, one: Quantity, other: Quantity) -> tuple[str, bool, Number]:
    """For an operator that needs both in one unit: the result's unit and gap, and the right side."""
    unit = one.unit or other.unit
    if not (one.unit and other.unit):
        return unit, one.gap or other.gap, other.value
    number = in_unit(other, unit, as_gap=True)
    if how == "//":
        return "", False, number
    if not is_temperature(unit):
        return unit, False, number
    # 25 °C + 20 K can mean only one thing. 300 K - 20 °C can mean two.
    adds_kelvins = how == "+" and not one.gap and not units.convert(0.0, other.unit, "degK")
    if units.convert(0.0, other.unit, unit) and not (adds_kelvins or other.gap):
        raise _which_scale(other.unit, unit)
    return unit, (one.gap or not other.gap) if how == "-" else one.gap and other.gap, number


def calculate(how: str, left: Number, right: Number, facts: Facts) -> Number:
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _estimate(how, left, right, facts)
    try:
        if how == "**" and abs(left) > 1 and right * math.log10(abs(left)) > 308:
            raise OverflowError
        result = _OPERATIONS[how](left, right)
        if isinstance(result, complex):
            raise Mistake(f"{show(left)} ** {show(right)} is not a real number")
        if abs(result) > limits.MAX_WHOLE_NUMBER and isinstance(result, int):
            raise Mistake(f"a whole number may be at most {limits.MAX_WHOLE_NUMBER:.0e}")
        if not math.isfinite(result):
            raise OverflowError
    except ZeroDivisionError:
        raise Mistake("it divides by zero", lacking=True) from None
    except OverflowError:
        raise Mistake(f"{show(left)} {how} {show(right)} is too large a number") from None
    return result


def _estimate(how: str, left: Number, right: Number, facts: Facts) -> Number:
    if not isinstance(right, Unknown):
        if right == 0 and how in ("/", "//", "%"):
            raise Mistake("it divides by zero", lacking=True)
        if how in ("+", "-"):
            return left.stretched(1, right if how == "+" else -right)
        if how in ("*", "/"):
            return left.stretched(right if how == "*" else 1 / right)
    elif not isinstance(left, Unknown):
        if how in ("+", "-"):
            return right.stretched(1 if how == "+" else -1, left)
        if how == "*":
            return right.stretched(left)
    elif left.name == right.name and how in ("+", "-"):
        both = _OPERATIONS[how]
        scale, offset = both(left.scale, right.scale), both(left.offset, right.offset)
        return left.stretched(scale / left.scale, offset - left.offset * scale / left.scale)
    (a, b), (c, d) = facts.range(left), facts.range(right)
    ends = [-math.inf, math.inf]
    if how in ("+", "-"):
        ends = [a + c, b + d] if how == "+" else [a - d, b - c]
    elif how == "*":
        ends = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
    elif how == "/" and (c > 0 or d < 0):
        ends = [x / y if math.isfinite(y) else 0 for x in (a, b) for y in (c, d)]
    elif how == "//" and c == d and math.isfinite(a + b):
        ends = [a // c, b // c]
    elif how == "%" and c > 0:
        ends = [0, d]
    elif how == "**" and c == d and (a >= 0 or c % 2 == 0) and c > 0:
        nearest, furthest = 0 if a <= 0 <= b else min(abs(a), abs(b)), max(abs(a), abs(b))
        ends = [x**c if x < 10 ** min(300, 300 / c) else math.inf for x in (nearest, furthest)]
    return derived(how, [left, right], min(ends), max(ends), whole=how == "//")


def compare(how: str, left: Value, right: Value, scope: Scope) -> bool:
    """`left` and `right` as numbers, under one of < <= > >= ==."""
    if type(left) in _PLAIN and type(right) in _PLAIN:
        return COMPARISONS[how](left, right)
    one, other = quantity(left, scope), quantity(right, scope)
    # What a difference of temperatures is compared with is a difference too.
    first, second = one.value, in_unit(other, one.unit, as_gap=one.gap or other.gap)
    if isinstance(second, Unknown):
        if not isinstance(first, Unknown):
            return scope.facts.holds(second, MIRRORED[how], first)
        if second.name < first.name:  # so that a < b and b > a are one question
            first, second, how = second, first, MIRRORED[how]
        first, second = calculate("-", first, second, scope.facts), 0
    if isinstance(first, Unknown):
        return scope.facts.holds(first, how, second)
    return COMPARISONS[how](first, second)


def _named(value: Quantity) -> str:
    unknown = isinstance(value.value, Unknown)
    return f"{show(value)}, in {units.symbol(value.unit)}," if unknown else show(value)


def _which_scale(one: str, other: str) -> Mistake:
    return Mistake(
        f"it mixes {units.symbol(one)} and {units.symbol(other)} where either might be a difference "
        "of temperatures. Write both in one scale"
    )


@functools.lru_cache(maxsize=1024)
def is_temperature(unit: str) -> bool:
    found = units.resolve(unit) if unit else None
    return unit in ("C", "F") or (
        found is not None and found.dimensionality == {"[temperature]": 1}
    )


def _factor(unit: str) -> Any:
    """One of a unit, as a Pint quantity that can be multiplied: a degree, for a temperature."""
    make = units.registry().Quantity
    if is_temperature(unit):
        return make(units.convert(1.0, unit, "degK") - units.convert(0.0, unit, "degK"), "K")
    return make(1.0, units.resolve(unit))


def _spelled(found: Any, asked: str) -> str:
    text = f"{found.units:~C}".replace("Δ°C", "K")
    if text and units.resolve(text) is None:
        raise Mistake(f"{asked} has no unit that can be used. float(x) gives x without its unit")
    return text


@functools.lru_cache(maxsize=1024)
def _product(left: str, right: str, how: str) -> tuple[float, str]:
    """The factor and unit of a product or quotient of two units."""
    if not left and how == "*":
        return 1, right
    asked = f"{units.symbol(left) or 1} {how} {units.symbol(right)}"
    is_percent = [units.resolve(unit) == units.resolve("percent") for unit in (left, right)]
    if left and (is_percent == [False, True] or (is_percent == [True, False] and how == "*")):
        raise Mistake(f"{asked} is ambiguous. For the percentage x, write float(x) / 100")
    if how == "/" and left and not is_temperature(left) and units.compatible(right, left):
        return units.convert(1.0, left, right), ""
    one, other = _factor(left), _factor(right)
    found = one * other if how == "*" else one / other
    # Pint would reduce away a percentage or an angle, as having no dimension.
    for name, _ in list(found.unit_items()):
        for twin, power in list(found.unit_items()):
            if name < twin and name in dict(found.unit_items()) and units.compatible(twin, name):
                registry = units.registry()
                swap = (registry.Unit(name) / registry.Unit(twin)) ** power
                found = found.to(found.units * swap)
    return tidy(float(found.magnitude)), _spelled(found, asked)


def _raised(base: Quantity, power: Quantity) -> str:
    if power.unit:
        raise Mistake(f"a power cannot have a unit, and this is {show(power)}")
    if not base.unit:
        return ""
    if isinstance(power.value, Unknown):
        return ANY_UNIT
    asked, one = f"{units.symbol(base.unit)} ** {show(power)}", _factor(base.unit)
    if tidy(one.magnitude) != 1:
        raise Mistake(f"{asked} has no unit that can be used. float(x) gives x without its unit")
    return _spelled(one.units ** float(power.value) * units.registry().Quantity(1), asked)
