"""What a paper works out from two results, and how far rounding lets that stray."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sciborg_instruments.audit._evidence import Fact
    from sciborg_instruments.audit._stated import Stated


class Operand(NamedTuple):
    """An exact value, or one that is known to within half of `step`, as a paper prints it."""

    value: float
    step: float = 0


def _over(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.nan


OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "difference": lambda new, old: new - old,
    "difference in points": lambda new, old: (new - old) * 100,
    "percent change": lambda new, old: _over(new - old, abs(old)) * 100,
    "ratio": _over,
    "percentage": lambda new, old: _over(new, old) * 100,
}


# "2× faster" and "2× slower" are the same factor.
BETWEEN = OPERATIONS | {"factor": lambda new, old: max(_over(new, old), _over(old, new))}


class Pair(NamedTuple):
    """Two values, and what is worked out from them. `facts` is None if they are only printed."""

    operation: str
    new: Operand
    old: Operand
    facts: tuple[Fact, Fact] | None

    @property
    def amount(self) -> float:
        return BETWEEN[self.operation](self.new.value, self.old.value)

    @property
    def rose(self) -> bool:
        return self.new.value > self.old.value

    @property
    def file(self) -> str:
        files = [fact.source.quantity.file for fact in self.facts or ()]
        return files[0] if files and all(files) else ""

    def slack(self, stated: Stated) -> float:
        """How far from the amount a writer lands who works from the values as they are printed."""
        work, new, old = BETWEEN[self.operation], self.new, self.old
        if self.file:
            printed = (round(s.value / s.step) * s.step if s.step else s.value for s in (new, old))
            is_so = stated.is_near(math.copysign(work(*printed), stated.value))
            return abs(abs(self.amount) - abs(stated.value)) * 1.001 if is_so else 0
        if new.step >= 1 and self.operation == "percentage":  # counts are exact
            return 0
        reach = abs(work(new.value + new.step / 2, old.value - old.step / 2) - self.amount)
        return reach + stated.step / 2 if math.isfinite(reach) else 0

    def __str__(self) -> str:
        if self.facts is None:
            values = f"{self.new.value:g} and {self.old.value:g}"
            return f"the {self.operation} of {values} is {self.amount:.4g}"
        new, old = (fact.source for fact in self.facts)
        return f"the {self.operation} is {self.amount:.4g}: {new}, and {old}"


def follows(stated: Stated, operation: str, new: Operand, old: Operand, sign: int = 1) -> bool:
    """From the values, or from the same as printed. A `sign` of 0 takes the size alone."""
    work = OPERATIONS[operation]
    if not operation.startswith("difference") and abs(old.value) <= 2 * old.step:
        return False
    ends = [
        work(new.value + side * new.step / 2, old.value - side * old.step / 2) for side in (-1, 1)
    ]
    ends = [abs(end) if sign == 0 else sign * end for end in ends]
    shown = abs(stated.value) if sign == 0 else stated.value
    reach = stated.step / 2 + 1e-9 * abs(shown)
    return min(ends) - reach <= shown <= max(ends) + reach
