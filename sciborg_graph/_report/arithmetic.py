"""Works out an expression with units by walking its syntax tree. Nothing is passed to eval."""

from __future__ import annotations

import ast
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import Refused, brief, near_miss
from sciborg_graph._base.python_syntax import parse_expression
from sciborg_graph._report.values import Lookup, Untrue, Value
from sciborg_graph._text.numbers import Number, find_numbers
from sciborg_graph._text.tracer import rounds_to

MAX_LENGTH = 1000
_STATISTICS: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "mean": statistics.fmean,
    "median": statistics.median,
    "stdev": statistics.stdev,
    "min": min,
    "max": max,
}
_OF_A_NUMBER: dict[str, Callable[[float], float]] = {
    "log": math.log,
    "log10": math.log10,
    "log2": math.log2,
    "exp": math.exp,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
}
_FUNCTIONS = ("abs", "sqrt", "round", "count", *_OF_A_NUMBER, *_STATISTICS)
_ALIASES = {"ln": "log", "len": "count", "avg": "mean", "average": "mean"}
_ALIASES |= dict.fromkeys(("std", "sd", "stddev"), "stdev")
_ICE_POINT = 273.15
_CONSTANTS = {0.5, *range(11), 24, 60, 100, 180, 360, 1000, 3600, 1e6, _ICE_POINT}


@dataclass(frozen=True)
class Figure:
    """What an expression comes to.

    Attributes:
        sources: the receipts of its operands, and "state" if it reads that.
        quantities: what its operands are called.
        is_on_record: whether it has an operand that is no mere constant.
    """

    value: float
    unit: str
    sources: list[str]
    quantities: list[str]
    is_on_record: bool


class Calculation:
    """Every operand must be on record, or be a common constant: this is no way to invent one."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._literals: dict[str, Number] = {}
        self._sources: set[str] = set()
        self._quantities: set[str] = set()
        self._is_on_record = self._wants_percent = False
        self._quantity = _units.registry().Quantity

    def result(self, expression: str, unit: str = "") -> Figure:
        """Raises Untrue, with the reason."""
        self._wants_percent = bool(unit) and str(_units.resolve(unit)) == "percent"
        try:
            value = self._single(parse_expression(self._named(expression)))
            value = self._in(value, unit) if unit else value
            magnitude = float(f"{value.magnitude:.12g}")
        except Refused as refusal:
            raise Untrue(refusal.reason) from None
        except (SyntaxError, RecursionError, MemoryError):
            raise Untrue(f"{brief(expression)} is not an expression") from None
        except (ArithmeticError, TypeError, ValueError) as error:
            raise Untrue(f"it cannot be worked out: {error}") from None
        if not math.isfinite(magnitude):
            raise Untrue("the result is not finite")
        found = sorted(self._sources), sorted(self._quantities), self._is_on_record
        return Figure(magnitude, _name_of(value.units), *found)

    def _in(self, value: Any, unit: str) -> Any:
        """A difference of temperatures that is asked for in °C stays a difference."""
        is_a_difference = str(value.units).startswith("delta_")
        like = "degC" if is_a_difference else f"{value.units:C}"
        if (wanted := _units.resolve(unit, like)) is None:
            raise Untrue(f"{brief(unit)} is not a known unit")
        return value.to(_change_in(self._quantity(0.0, wanted)) if is_a_difference else wanted)

    def _named(self, expression: str) -> str:
        """The expression with each number and its unit replaced by a name."""
        text = expression.replace(",", " , ").replace("{", "").replace("}", "").strip()
        text = text.replace("\u2212", "-").replace("[*]", "")
        for index, number in enumerate(reversed(find_numbers(text))):
            before = text[: number.start]
            if before.endswith(".") or (before.endswith("[") and before[-2:-1].isalnum()):
                continue
            self._literals[f"_{index}"] = number
            sign = "-" if number.value < 0 else "+" if number.text[0] == "+" else ""
            text = f"{before}{sign}_{index}{text[number.end :]}"
        return text.replace("^", "**").replace("\u00d7", "*")

    def _single(self, node: ast.expr) -> Any:
        values = self._values(node)
        if len(values) != 1:
            raise Untrue("a list needs a function such as mean() around it")
        return values[0]

    def _values(self, node: ast.expr, *, as_a_series: bool = False) -> list[Any]:
        match node:
            case ast.Name(id=name) if name in self._literals:
                return [self._literal(self._literals[name])]
            case ast.Name(id="pi"):
                return [self._quantity(math.pi)]
            case ast.Name() | ast.Attribute() | ast.Subscript():
                found = self._lookup.values(ast.unparse(node), as_a_series=as_a_series)
                return [quantity for value in found for quantity in self._cited(value)]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [value for item in items for value in self._values(item)]
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return [self._single(operand)]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return [-self._single(operand)]
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return [self._sum(node)]
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                return [self._product(node)]
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return [self._single(left) ** self._single(right)]
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                name = _ALIASES.get(name, name)
                series = len(args) == 1 and (name in _STATISTICS or name == "count")
                values = [v for arg in args for v in self._values(arg, as_a_series=series)]
                return [self._call(name, values)]
        raise Untrue(f"{brief(ast.unparse(node))} is no number, receipt field or function")

    def _bare(self, node: ast.expr) -> float | None:
        """The number that is written there, if it has no unit."""
        number = self._literals.get(node.id) if isinstance(node, ast.Name) else None
        return abs(number.value) if number and not number.unit else None

    def _sum(self, node: ast.BinOp) -> Any:
        """A bare number is in the other's unit, and what is added to a temperature is a change."""
        left, right = self._in_one_unit([self._single(node.left), self._single(node.right)])
        adds = isinstance(node.op, ast.Add)
        if adds and self._bare(node.right) == _ICE_POINT and str(left.units) == "degree_Celsius":
            return left.to("K")
        if _is_plain(right) and self._bare(node.right) is not None:
            right = self._quantity(right.magnitude, left.units)
        elif _is_plain(left) and self._bare(node.left) is not None:
            left = self._quantity(left.magnitude, right.units)
        if not adds:
            return left - right
        is_a_change = right.units == left.units != _change_in(left)
        return left + (self._quantity(right.magnitude, _change_in(left)) if is_a_change else right)

    def _product(self, node: ast.BinOp) -> Any:
        """A bare 100 that divides a percentage, or multiplies a ratio, is 100%: it changes the unit alone."""
        value, factors = self._quantity(1.0), list(_factors(node))
        hundreds = [divides for factor, divides in factors if self._bare(factor) == 100]
        scale = None
        for factor, divides in (each for each in factors if self._bare(each[0]) != 100):
            other = self._single(factor)
            if other.units != _change_in(other):  # as in "(low + high) / 2"
                if scale or divides or not isinstance(factor, ast.BinOp):
                    raise Untrue("only a difference of temperatures, or one in K, has a ratio")
                scale, other = other.units, self._quantity(other.magnitude)
            value = value / other if divides else value * other
        value = self._quantity(value.to("").magnitude, scale) if scale else value
        if value.units != "percent" and _units.compatible(f"{value.units:C}", "percent"):
            value = value.to("")  # as of mm by µm
        divisions = (
            n for n in ast.walk(node) if isinstance(n, ast.BinOp) and type(n.op) is ast.Div
        )
        is_a_ratio = self._wants_percent or any(self._bare(n.right) is None for n in divisions)
        for divides in sorted(hundreds, reverse=True):
            if divides and "percent" in f"{value.units:C}".partition("/")[0]:
                value = value / self._quantity(100.0, "percent")
            elif not divides and is_a_ratio and _is_plain(value):
                value = value * self._quantity(100.0, "percent")
            else:
                value = value / 100 if divides else value * 100
        return value

    def _in_one_unit(self, values: list[Any]) -> list[Any]:
        """In "100 - r4.conversion" the 100 is a percentage too, and in "1 - …" the 1 is a whole."""
        unit = next((x.units for x in values if not _is_plain(x)), None)
        if unit is None or not unit.dimensionless:
            return values

        def converted(x: Any) -> Any:
            is_a_fraction = str(unit) == "percent" and abs(x.magnitude) <= 1
            return x.to(unit) if is_a_fraction else self._quantity(x.magnitude, unit)

        return [converted(x) if _is_plain(x) else x for x in values]

    def _call(self, name: str, values: list[Any]) -> Any:
        if name not in _FUNCTIONS:
            raise Untrue(f"there is no function {brief(name)}. {near_miss(name, _FUNCTIONS)}")
        if name == "count":
            return self._quantity(float(len(values)))
        if not values or (name not in _STATISTICS and len(values) > 1 + (name == "round")):
            raise Untrue(f"{name}() has the wrong number of values")
        if name == "round":
            digits = int(values[1].to("").magnitude) if values[1:] else 0
            return self._quantity(round(values[0].magnitude, digits), values[0].units)
        values = self._in_one_unit(values)
        first = values[0]
        if name in _STATISTICS:
            figure = _STATISTICS[name]([value.to(first.units).magnitude for value in values])
            return self._quantity(figure, _change_in(first) if name == "stdev" else first.units)
        if name in ("abs", "sqrt"):
            return abs(first) if name == "abs" else first**0.5
        return self._quantity(_OF_A_NUMBER[name](first.to("").magnitude))

    def _cited(self, value: Value) -> list[Any]:
        items, step = value.must_have_run().items(), value.step
        if not all(type(item.value) in (int, float) for item in items):
            raise Untrue(f"{value.reference} is not a number")
        name = value.reference.partition(".")[2]
        for fact in self._lookup.evidence.facts_by_source.get(value.source, ()):
            if f".{name}." in f".{fact.name}.":
                self._quantities |= {fact.name.rpartition(".")[2], *fact.words}
        is_a_figure = step is not None and "quantities" in step.result
        self._sources.update(step.result["receipts"] if step and is_a_figure else [value.source])
        self._sources.discard("ledger")
        self._is_on_record = True
        unit = _units.resolve(value.unit)
        if value.unit.startswith(_units.CHANGE):
            unit = _change_in(self._quantity(0.0, unit))
        return [self._quantity(float(item.value), unit) for item in items]

    def _literal(self, number: Number) -> Any:
        unit = {"C": "degC", "F": "degF"}.get(number.unit, number.unit)
        is_a_whole = unit == "%" and number.value == 100
        if not is_a_whole and (unit or abs(number.value) not in _CONSTANTS):
            facts = (
                fact
                for fact in self._lookup.evidence.facts
                if rounds_to(number, fact.value, fact.unit)
                or rounds_to(number, -fact.value, fact.unit)
            )
            if (fact := next(facts, None)) is None:
                raise Untrue(f"{number.text} is in no receipt, state, limit or request")
            self._is_on_record = True
            if fact.role in ("result", "state"):
                self._sources.add(fact.source)
                self._quantities |= {fact.name.rpartition(".")[2], *fact.words}
        return self._quantity(abs(number.value), _units.resolve(unit))


def _factors(node: ast.expr) -> Iterator[tuple[ast.expr, bool]]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
        yield from _factors(node.left)
        yield node.right, isinstance(node.op, ast.Div)
    else:
        yield node, False


def _is_plain(value: Any) -> bool:
    return str(value.units) == "dimensionless"


def _change_in(value: Any) -> Any:
    return (value - value).units


def _name_of(unit: Any) -> str:
    """One that can be read again. Within a compound unit, a change of 1 °C is 1 K."""
    alone = {"delta_degree_Celsius": "delta_degC", "delta_degree_Fahrenheit": "delta_degF"}
    return alone.get(str(unit)) or f"{unit:~C}".replace("Δ°C", "K").replace("Δ°F", "°R")
