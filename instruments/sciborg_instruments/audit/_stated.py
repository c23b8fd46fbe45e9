"""A number as a manuscript states it, and how it stands to the quantity that it is bound to."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sciborg_graph import Number, find_numbers
from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._evidence import Quantity, is_percent, shows
from sciborg_instruments.audit._manuscript import Passage
from sciborg_instruments.audit._report import Kind, Verdict

ROUGHLY = 0.1
_POINTER = re.compile(
    r"(?i)(?:\b(?:sec(?:tion)?|fig(?:ure)?|tab(?:le)?|eq(?:uation)?|appendix|chapter|run|theorem|"
    r"algorithm|version|python|pytorch|cuda|experiment)s?\.?|§|[a-z]-|\bv|\^|@) ?\(?$"
)
_BOUND = re.compile(
    r"(?i)(?:(?P<least>\b(?:over|above|more than|at least)|[>≥])|\b(?:under|below|less than)|[<≤]) ?$"
)
_NO_QUANTITY = re.compile(
    r"\[\d+(?: ?[,–-] ?\d+)*\]|\b\d+\.\d+\.\d+\b|https?://\S+|\b(?:doi|arXiv):\S+"
    r"|(?<![\d.])\d+/\d+(?:,\d+/\d+)*(?![\d.]*\d)"
)


@dataclass(eq=False)
class Stated:
    """`sources` are the quantities that it was confirmed as, and `bar` the number after its ±.

    `between` are the old and the new value, if it was confirmed as their difference.
    """

    passage: Passage
    number: Number
    bar: Number | None = None
    scale: float = 1
    matches: list[Quantity] = field(default_factory=list)
    sources: list[Quantity] = field(default_factory=list)
    between: tuple[float, float] | None = None

    @property
    def before(self) -> str:
        return self.passage.text[: self.number.start]

    @property
    def after(self) -> str:
        return self.passage.text[(self.bar or self.number).end :]

    @property
    def step(self) -> float:
        return self.number.readings[0][1]

    @property
    def is_percent(self) -> bool:
        return is_percent(self.number)

    @property
    def digits(self) -> int:
        """The significant ones, which say how unlikely a match by chance is."""
        if not self.step or not math.isfinite(count := abs(self.number.value) / self.step):
            return 0
        return len(str(round(count)).rstrip("0" if self.step >= 1 else ""))

    @property
    def is_rough(self) -> bool:
        return bool(_wording.ROUGH.search(self.before[-20:]))

    @property
    def is_signed(self) -> bool:
        return self.number.text[0] == "+" or self.before.endswith("+")

    def confirmed_as(self, quantities: list[Quantity]) -> Verdict:
        self.sources = quantities
        if len(quantities) == 1 and quantities[0].as_printed is None and self.digits > 1:
            quantities[0].as_printed = self.number.value / self.scale
        return Verdict("confirmed", str(quantities[0]), quantities[0].file)

    def nearly(self, quantities: Iterable[Quantity]) -> Verdict | None:
        """A note, if it is one of them cut short, rounded twice, or given roughly."""
        shown, reach = self.number.value, self.step / 2
        if self.step == 1 and (zeros := re.fullmatch(r"-?\d*[1-9](0+)", f"{shown:.0f}")):
            reach = 10 ** len(zeros[1]) / 2
        side = _BOUND.search(self.before[-20:])
        if self.is_rough:  # "about 247" says more than "about 250" does
            most = math.inf if side else 4 * reach
            reach = max(reach, min(most, abs(shown) * ROUGHLY))
        for quantity in sorted(quantities, key=lambda q: abs(q.value * self.scale - shown)):
            value = quantity.value * self.scale
            if side and (value - shown) * (1 if side["least"] else -1) < 0:
                continue
            is_cut = self.digits > 2 and -0.56 * self.step < abs(value) - abs(shown) < self.step
            if abs(value - shown) <= reach or (is_cut and value * shown > 0):
                self.sources = [quantity]
                return Verdict(
                    "note", f"it is near, but not rounded from it: {quantity}", quantity.file
                )
        return None

    def error_bar(self) -> Verdict:
        if not self.sources or self.bar is None:
            return Verdict("unbound", "its value has no source")
        for quantity in self.sources:
            for name, spread in quantity.spreads.items():
                if shows(self.bar, spread * self.scale):
                    return Verdict("confirmed", f"{name}, for {quantity.name}", quantity.file)
        first = self.sources[0]
        if not any(quantity.is_replicated for quantity in self.sources):
            detail = f"{first.name} is from one run, which gives no error bar"
            return Verdict("no_replications" if self.bar.value else "note", detail, first.file)
        detail = f"it is no deviation, standard error or interval of {first.name}"
        return Verdict("no_source", detail, first.file)


def stated_in(passage: Passage) -> list[Stated]:
    """Its numbers, but for years, citations and pointers."""
    found: list[Stated] = []
    for number in _numbers(passage):
        if found and _wording.PLUS_MINUS.search(passage.text[: number.start]):
            found[-1].bar = number
        else:
            found.append(Stated(passage, number))
    return found


def _numbers(passage: Passage) -> Iterator[Number]:
    skipped = [match.span() for match in _NO_QUANTITY.finditer(passage.text)]
    for number in find_numbers(passage.text):
        before = passage.text[: number.start][-20:]
        is_a_year = re.fullmatch(r"(?:19|20)\d\d", number.text) and re.search(
            r"(?i)(?:\(|al\.,?|, |\b(?:in|since)) ?$", before
        )
        if not (
            number.in_words
            or is_a_year
            or not math.isfinite(number.value)
            or _POINTER.search(before)
            or any(start <= number.start < end for start, end in skipped)
        ):
            yield number


def mix_up(found: Quantity, meant: Quantity) -> Kind:
    """What kind of mistake it is to give one for the other."""
    given, named = (_wording.stems(quantity.name) for quantity in (found, meant))
    if (given - named) & _wording.stems("search val") and (named - given) & _wording.stems(
        "test held"
    ):
        return "search_as_final"
    return "wrong_run" if found.metric == meant.metric else "wrong_metric"
