"""What every kind of claim shares: the sentence that it comes to, and how its parts are read."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sciborg_graph._report.claims.form import Claim
from sciborg_graph._report.values import STATE, Untrue, Value
from sciborg_graph._text.numbers import find_numbers

HOLDS: dict[str, tuple[Callable[[float, float], bool], str]] = {
    "<": (operator.lt, "below"),
    "<=": (operator.le, "at most"),
    ">": (operator.gt, "above"),
    ">=": (operator.ge, "at least"),
    "=": (operator.eq, "equal to"),
    "!=": (operator.ne, "different from"),
}


@dataclass(frozen=True)
class Sentence:
    """`source` is a receipt that was done, `STATE` if it holds only of the lab as it is, or "ledger"."""

    text: str
    source: str
    about: Sequence[Value] = ()
    is_of_a_miss: bool = False

    @property
    def established(self) -> str:
        """The part whose numbers a comment may repeat as fact. What was only asked for is none."""
        if figures := [each for each in self.about if each.name == each.reference]:
            return "; ".join(each.shown for each in figures if each.name != each.shown)
        if self.source == STATE and not self.about:
            return ""  # the state's own facts say which of its numbers are limits
        is_asked_for = self.is_of_a_miss or any(each.source == "ledger" for each in self.about)
        return "" if is_asked_for else self.text


def one_each(claim: Claim) -> Iterator[Claim]:
    """One belief is of every operand, unless it lists as many as there are."""
    parts = re.split(r"; ?|,? and |, ", claim.believed or "")
    if len(parts) == len(claim.of) > 1:
        return (replace(claim, believed=part) for part in parts)
    return itertools.repeat(claim)


def hold_a_count(believed: str | None, count: int) -> None:
    numbers = find_numbers(believed or "")
    if numbers and numbers[0].value != count:
        raise Untrue(f"the count is {count}")
