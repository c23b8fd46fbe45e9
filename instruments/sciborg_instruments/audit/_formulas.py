"""Works out what a model says that a claim is. A formula names results, and holds no number."""

from __future__ import annotations

import itertools
import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sciborg_instruments.audit._addresses import Addresses, Unworkable
from sciborg_instruments.audit._arithmetic import OPERATIONS
from sciborg_instruments.audit._evidence import Fact
from sciborg_instruments.audit._stated import Stated

_MOST_NESTED = 5
_OF_MANY: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "sum": math.fsum,
    "min": min,
    "max": max,
    "sd": lambda values: statistics.stdev(values) if len(values) > 1 else math.nan,
}
_OF_ONE: dict[str, Callable[[float], float]] = {
    "abs": abs,
    "negative": lambda value: -value,
    "complement": lambda value: (1 if value <= 1 else 100) - value,
}
_OF_TWO: dict[str, Callable[[float, float], float]] = {
    "difference": OPERATIONS["difference"],
    "percent_change": OPERATIONS["percent change"],
    "ratio": OPERATIONS["ratio"],
}
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "greater": lambda one, other: one > other,
    "less": lambda one, other: one < other,
    "not_greater": lambda one, other: one <= other,
    "not_less": lambda one, other: one >= other,
}
_QUANTIFIERS: dict[str, Callable[[Sequence[bool]], bool]] = {
    "all": all,
    "some": any,
    "most": lambda truths: 2 * sum(truths) > len(truths),
}


@dataclass(frozen=True)
class Amount:
    """`low` and `high` are what it would be from values as the manuscript rounds them.

    It `is_sourced` unless it rests on a number of the manuscript that no file confirms. Its `scale`
    is what the manuscript multiplies the files' value by.
    """

    value: float
    low: float
    high: float
    text: str
    facts: tuple[Fact, ...]
    is_sourced: bool = True
    is_a_result: bool = False
    scale: float = 1

    def like(self, other: Amount) -> Amount:
        """As a percentage if the other is one, and so for other units."""
        factor = other.scale / self.scale
        if not (self.value and other.value):
            return self
        apart = math.log(abs(other.value)) - math.log(abs(self.value))
        if abs(apart - math.log(abs(factor))) >= abs(apart):
            return self
        value, low, high = (each * abs(factor) for each in (self.value, self.low, self.high))
        return replace(self, value=value, low=low, high=high, scale=other.scale, is_a_result=False)


@dataclass(frozen=True)
class Truth:
    holds: bool
    text: str
    facts: tuple[Fact, ...]
    is_sourced: bool


class Formulas:
    def __init__(self, addresses: Addresses, numbers: Mapping[int, Stated]) -> None:
        self._addresses, self._numbers = addresses, numbers
        self._steps: dict[str, float] = {}
        for stated in numbers.values():
            if stated.fact and stated.is_confirmed and stated.bits > 5:
                source = stated.fact.source
                self._steps[source.name] = stated.step / abs(source.scale)

    def amounts(self, formula: object, own: Sequence[int] = (), depth: int = 0) -> list[Amount]:
        """Raises Unworkable. `own` are the claims that it is for, which it may not rest on."""
        if isinstance(formula, str):
            return self._looked_up(formula, own)
        name, operands = _parted(formula, depth)
        given = [self.amounts(operand, own, depth + 1) for operand in operands]
        if name in _OF_MANY:
            every = [amount for amounts in given for amount in amounts]
            return [_of_many(name, every)]
        if name in _OF_ONE and len(given) == 1:
            return [_worked(name, _OF_ONE[name], [amount]) for amount in given[0]]
        if name in _OF_TWO and len(given) == 2:
            return [_worked(name, _OF_TWO[name], pair) for pair in _paired(*given)]
        raise Unworkable(f"{name} with {len(given)} operands gives no number")

    def truths(self, formula: object, depth: int = 0) -> list[Truth]:
        name, operands = _parted(formula, depth)
        if name in _QUANTIFIERS:
            every = [truth for each in operands for truth in self.truths(each, depth + 1)]
            return [joined(every, name)]
        if name not in _ORDERS or len(operands) != 2:
            raise Unworkable(f"{name} with {len(operands)} operands is no comparison")
        found = []
        for one, other in _paired(*(self.amounts(each, (), depth + 1) for each in operands)):
            text = f"{one.text}, against {other.text}"
            is_sourced = one.is_sourced and other.is_sourced
            holds = _ORDERS[name](one.value, other.value)
            # Two values that are only known as printed may differ beyond their digits.
            holds |= one.value == other.value and not is_sourced
            found.append(Truth(holds, text, one.facts + other.facts, is_sourced))
        return found

    def _looked_up(self, address: str, own: Sequence[int]) -> list[Amount]:
        if address == "0":
            return [Amount(0, 0, 0, "0", ())]
        if not (mark := re.fullmatch(r"#(\d{1,9})", address)):
            return [
                Amount(f.value, f.value - reach, f.value + reach, str(f), (f,), is_a_result=True)
                for f in self._addresses.resolve(address)
                for reach in [self._steps.get(f.name, 0) / 2]
            ]
        if int(mark[1]) in own or (stated := self._numbers.get(int(mark[1]))) is None:
            raise Unworkable(f"{address} is no other number of the paper")
        # Where code alone disputes it by its words, the result may be the wrong one.
        is_bound = stated.is_confirmed or stated.is_firm or stated.is_proposed
        fact, reach = stated.fact if is_bound else None, stated.step / 2
        value = fact.value if fact and fact.quantity.file else stated.value
        printed = Amount(
            value, value - reach, value + reach, f"the paper's {stated.number.text}", ()
        )
        if fact and fact.quantity.file:
            text, scale = str(fact.source), fact.source.scale
            return [replace(printed, text=text, facts=(fact,), is_a_result=True, scale=scale)]
        return [
            replace(printed, is_sourced=stated.is_confirmed, scale=100 if stated.is_percent else 1)
        ]


def joined(truths: Sequence[Truth], quantifier: str = "all") -> Truth:
    holds = _QUANTIFIERS[quantifier]([truth.holds for truth in truths])
    shown = next(truth for truth in truths if truth.holds == holds)
    count = f" ({sum(t.holds for t in truths)} of {len(truths)} hold)" * (len(truths) > 1)
    facts = tuple(fact for truth in truths for fact in truth.facts)
    return Truth(holds, shown.text + count, facts, all(truth.is_sourced for truth in truths))


def _parted(formula: object, depth: int) -> tuple[str, list[object]]:
    if depth > _MOST_NESTED:
        raise Unworkable(f"it is nested more than {_MOST_NESTED} deep")
    if not (isinstance(formula, list) and 1 < len(formula) < 200 and isinstance(formula[0], str)):
        raise Unworkable(
            'a formula is an address, "#id", or [operation, operands…]: never a number'
        )
    return formula[0], formula[1:]


def _paired(ones: list[Amount], others: list[Amount]) -> list[tuple[Amount, Amount]]:
    if len(ones) != len(others) and min(len(ones), len(others)) > 1:
        raise Unworkable(f"{len(ones)} results cannot be paired with {len(others)}")
    count = max(len(ones), len(others))
    pairs = zip(ones * (count // len(ones)), others * (count // len(others)), strict=True)
    # In "A against every run", A is one of the runs.
    if not (
        kept := [(one, other) for one, other in pairs if not one.facts or one.text != other.text]
    ):
        raise Unworkable("it sets a result against itself")
    return [
        (one.like(other), other) if one.scale < other.scale else (one, other.like(one))
        for one, other in kept
    ]


def _of_many(name: str, amounts: Sequence[Amount]) -> Amount:
    work, largest = _OF_MANY[name], max(amounts, key=lambda amount: amount.scale)
    amounts = [amount.like(largest) for amount in amounts]
    value = work([amount.value for amount in amounts])
    if name in ("min", "max"):
        chosen = next(amount for amount in amounts if amount.value == value)
        return replace(chosen, is_sourced=all(amount.is_sourced for amount in amounts))
    ends = [work([a.low for a in amounts]), work([a.high for a in amounts]), value]
    return _amount(name, value, ends, amounts)


def _worked(name: str, work: Callable[..., float], amounts: Sequence[Amount]) -> Amount:
    value = work(*(amount.value for amount in amounts))
    corners = itertools.product(*((amount.low, amount.high) for amount in amounts))
    return _amount(name, value, [value, *itertools.starmap(work, corners)], amounts)


def _amount(name: str, value: float, ends: list[float], amounts: Sequence[Amount]) -> Amount:
    if not math.isfinite(value):
        raise Unworkable(f"its {name} is not defined")
    parts = "; ".join(amount.text for amount in amounts[:4]) + "; …" * (len(amounts) > 4)
    text = f"the {name.replace('_', ' ')} is {value:.6g} ({parts})"
    facts = tuple(fact for amount in amounts for fact in amount.facts)
    ends = list(filter(math.isfinite, ends))
    is_sourced = all(amount.is_sourced for amount in amounts)
    scale = 1 if name in ("percent_change", "ratio") else amounts[0].scale
    return Amount(value, min(ends), max(ends), text, facts, is_sourced, scale=scale)
