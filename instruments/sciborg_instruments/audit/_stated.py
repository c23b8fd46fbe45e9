"""A number as a manuscript states it, and how it stands to the quantity that it is bound to."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sciborg_graph import Number, find_numbers
from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._arithmetic import Pair
from sciborg_instruments.audit._evidence import Evidence, Fact
from sciborg_instruments.audit._manuscript import Passage
from sciborg_instruments.audit._records import is_finite
from sciborg_instruments.audit._report import NO_FINDING, Kind, Verdict

ROUGHLY = 0.1
# The `surprise` that a match needs, where the words do not single it out.
BEYOND_CHANCE = 3
CLOSE = 1.35  # the factor within which one figure may be a slip for another
_POINTER = re.compile(
    r"(?i)(?:\b(?:sec(?:tion)?|fig(?:ure)?|tab(?:le)?|appendix|chapter|theorem|version|python|"
    r"pytorch|cuda)s?\.? ?|\beq(?:uation)?s?\.? ?\(?|§ ?|[a-z]-|\bv|\^|@)$"
)
_NUMBERED = re.compile(r"(?i)\b(?:run|algorithm|experiment)s? $")
_BOUND = re.compile(
    r"(?i)(?:(?P<least>\b(?:over|above|exceed\w*|(?:more|greater) than|at least)|[>≥])"
    r"|\b(?:under|below|within|(?:less|fewer) than|at most)|[<≤]) ?$"
)
_NO_QUANTITY = re.compile(
    r"\[\d+(?: ?[,–-] ?\d+)*\]|\b\d+\.\d+\.\d+\b|https?://\S+|\b(?:doi|arXiv):\S+"
    r"|\d{4}-\d\d-\d\d|\d\d:\d\d(?::\d\d)?|(?<![\d.])(?P<fraction>\d+/\d+(?:,\d+/\d+)*)(?![\d.]*\d)"
    r"|\d[\d.]*[BM] (?:model|variant|checkpoint|backbone)"
)
_LEVEL = re.compile(r"(?i)\b(?:CIs?|confidence|credible)\b")
_SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "seconds": 1, "minutes": 60, "hours": 3600}
# What a file's plain count, or its seconds, are multiplied by to give a number in that unit.
_MAGNITUDES = {"k": 1e-3, "K": 1e-3, "M": 1e-6, "B": 1e-9, "G": 1e-9}
_IN_UNITS = _MAGNITUDES | {"ms": 1e3, "min": 1 / 60, "minutes": 1 / 60, "h": 1 / 3600}
_IN_UNITS |= dict.fromkeys(("%", "percent", "pp", "point", "points"), 100)
UNBOUND = Verdict("unbound", "nothing shows which result it is")


@dataclass(eq=False)
class Stated:
    """A number in a sentence or a cell, and what has become of it.

    Attributes:
        spread_of: the number before its ±.
        fact: the result that it is bound to.
        pair: the two values that it is worked out from.
        is_ordered: it is known which of those is the new one.
        twin: the number elsewhere in the prose that contradicts it.
        is_firm: its verdict rests on a table's structure, which no model may overrule.
        is_proposed: a model bound it.
        is_size_only: it is a change that was compared without a sign, since its words carry that.
        is_a_misfit: it disagrees with the files, as much of its row, column or table does.
    """

    passage: Passage
    number: Number
    spread_of: Stated | None = None
    verdict: Verdict = UNBOUND
    fact: Fact | None = None
    pair: Pair | None = None
    is_ordered: bool = False
    twin: Stated | None = None
    is_firm: bool = False
    is_proposed: bool = False
    is_size_only: bool = False
    is_a_misfit: bool = False

    @property
    def before(self) -> str:
        return self.passage.text[: self.number.start]

    @property
    def after(self) -> str:
        return self.passage.text[self.number.end :]

    @functools.cached_property
    def value(self) -> float:
        return self.number.value

    @functools.cached_property
    def step(self) -> float:
        return self.number.readings[0][1]

    @functools.cached_property
    def is_percent(self) -> bool:
        return (self.number.unit or self.number.implied_unit) in ("%", "percent", "per cent")

    @functools.cached_property
    def bits(self) -> float:
        """How much its digits tell. A round number tells little."""
        if not self.step or not math.isfinite(count := abs(self.value) / self.step):
            return 0
        return math.log2(int(str(round(count)).rstrip("0") or 1) + 1)

    @functools.cached_property
    def is_rough(self) -> bool:
        return bool(_wording.ROUGH.search(self.before[-20:]))

    @functools.cached_property
    def is_signed(self) -> bool:
        return self.value < 0 or self.number.text[0] == "+" or self.before.endswith("+")

    @functools.cached_property
    def is_a_factor(self) -> bool:
        text = self.number.text + self.after
        return bool(re.match(r"[\d.,]+ ?(?:×|x\b|times|-fold)(?! ?\d)", text))

    @functools.cached_property
    def is_a_probability(self) -> bool:
        return bool(re.search(r"(?i)\bp(?:-values?)? ?(?:[=<>≈≤]|of|is) ?$", self.before[-14:]))

    @property
    def signed(self) -> str:
        return "+" * self.before.endswith("+") + self.number.text

    @property
    def quoted(self) -> str:
        """It, among the words nearest to it."""
        before, after = self.before.split(" ")[-8:], self.after.split(" ")[:5]
        return f"{' '.join(before)}{self.number.text}{' '.join(after)}"

    @property
    def is_confirmed(self) -> bool:
        return self.verdict.status in ("confirmed", "note")

    @property
    def is_contradicted(self) -> bool:
        return self.verdict.status not in NO_FINDING

    @functools.cached_property
    def scales(self) -> tuple[float, ...]:
        """Those to look for it on. An accuracy of 0.852 is often printed as a bare 85.2."""
        if self.number.unit in _MAGNITUDES:
            return 1, _MAGNITUDES[self.number.unit]
        has_a_unit = self.number.unit and not self.is_percent and self.number.unit != "pp"
        may_be_a_share = abs(self.value) <= 100 and (abs(self.value) > 1 or self.warrants(100))
        return (1, 100) if may_be_a_share and not has_a_unit else (1,)

    @functools.cached_property
    def unit_scales(self) -> frozenset[float]:
        """Those that its unit calls for, whether that follows it or is in its table's labels."""
        passage, words = self.passage, re.compile(r"%|[^\W\d]+")
        units = words.findall(passage.labels) if passage.place else words.findall(self.after)[:1]
        units += [self.number.unit, *["%"] * (self.is_percent or "%" in passage.caption)]
        units += ["%"] * bool(re.match(r" percentage\b", self.after))
        return frozenset(_IN_UNITS[unit] for unit in units if unit in _IN_UNITS)

    def warrants(self, scale: float) -> bool:
        return abs(scale) == 1 or abs(scale) in self.unit_scales

    @functools.cached_property
    def side(self) -> int:
        """1 if it is given as a lower bound, as in "over 90%", and -1 if as an upper one."""
        bound = _BOUND.search(self.before[-20:])
        return 0 if bound is None else 1 if bound["least"] else -1

    @functools.cached_property
    def is_in_an_interval(self) -> bool:
        """As each end of "[0.08, 0.36]" and of "CI 59.8–62.3" is."""
        opened = re.search(r"(?:\[|\bCI\W{0,3})[^\]a-z()]{0,20}$", self.before)
        return bool(
            opened
            and re.search(r"\d%? ?[,–] ?\W?\d", opened[0] + self.number.text + self.after[:6])
        )

    @property
    def ends_a_range(self) -> bool:
        """As each number of "260–330" and of a cell's "+0.09 to +0.12" does."""
        link = "–|--?| to " if self.passage.place else "–|--"
        return bool(
            re.match(rf"(?:{link})[-+−]?\d", self.after)
            or re.search(rf"\d%?(?:{link})\+?$", self.before[-10:])
        )

    def is_rounded_from(self, value: float) -> bool:
        return abs(value - self.value) <= self.step / 2 + 1e-9 * abs(self.value)

    @functools.cached_property
    def reach(self) -> float:
        """How far from it a value may be, by its digits and by words such as "about"."""
        reach = self.step * 0.56
        if self.step == 1 and (zeros := re.fullmatch(r"-?\d*[1-9](0+)", f"{self.value:.0f}")):
            reach = min(10 ** len(zeros[1]) / 2, abs(self.value) * ROUGHLY / 4) + 0.5
        # "About 247" says more than "about 250" does.
        return max(reach, min(4 * reach, abs(self.value) * ROUGHLY)) if self.is_rough else reach

    def is_near(self, value: float) -> bool:
        """It is that value cut short, rounded twice, given roughly, or a true bound on it."""
        if abs(gap := value - self.value) <= self.reach or gap * self.side > 0:
            return True
        return abs(gap) < self.step and gap * self.value > 0 and self.bits > 5

    def matches_in(
        self, evidence: Evidence, *, reach: float = 0.5, also: tuple[float, ...] = ()
    ) -> list[Fact]:
        """The results within that many of its last digits."""
        width = self.step * reach + 1e-9 * abs(self.value)
        return [
            fact
            for scale in (*self.scales, *also)
            for fact in evidence.between(self.value - width, self.value + width, scale)
            if scale != 100 or 0 < abs(fact.value) <= 100
        ]

    def surprise(self, evidence: Evidence) -> float:
        """In bits, how unlikely it is that some result rounds to it by accident."""
        chance = sum(evidence.chance(self.value / s, self.step / s) for s in self.scales)
        return min(self.bits, -math.log2(chance))

    def hold_to(self, fact: Fact, otherwise: Kind = "no_source") -> None:
        """Bind it, and only then compare."""
        if scale := self._scale_of(fact.source):
            fact = fact._replace(scale=fact.scale * scale / fact.source.scale)
        self.fact, source = fact, fact.source
        file = source.quantity.file
        if not self.is_near(fact.value):
            self.verdict = Verdict(otherwise, str(source), file)
        elif not file:
            self.verdict = Verdict("unbound", f"it agrees with a cell that is unbound: {fact}")
        elif self.is_rounded_from(fact.value) or (fact.value - self.value) * self.side > 0:
            self.verdict = Verdict("confirmed", str(source), file)
        else:
            self.verdict = Verdict("note", f"it is near, but not rounded from it: {source}", file)

    def _scale_of(self, fact: Fact) -> float:
        """What its unit of time makes of a result whose key ends in one, or else 0."""
        words = _wording.words_at(fact.quantity.keys[-1])
        is_a_rate = any(word == "per" for word, _, _ in words) or "/" in fact.quantity.keys[-1]
        stored = _SECONDS.get(words[-1][0], 0) if words and not is_a_rate else 0
        return stored / _SECONDS[self.number.unit] if self.number.unit in _SECONDS else 0

    def doubt(self, why: str) -> None:
        """Make a finding into a lead."""
        self.verdict = Verdict("lead", f"{self.verdict.detail}; but {why}", self.verdict.file)
        self.fact, self.is_firm = None, False


def stated_in(passage: Passage) -> list[Stated]:
    """Its numbers, but for years, citations, pointers and levels of confidence."""
    found: list[Stated] = []
    for number in _numbers(passage):
        is_a_spread = found and _wording.PLUS_MINUS.search(passage.text[: number.start])
        if not (
            number.value in (90, 95, 99)
            and _LEVEL.search(passage.text, max(0, number.start - 25), number.end + 25)
            and number.unit
        ):
            found.append(Stated(passage, number, found[-1] if is_a_spread else None))
    return found


def fractions_in(passage: Passage) -> list[tuple[int, int]]:
    """Where it has such as "31/50", which may be a share, a split or two results, and is not read."""
    return [match.span() for match in _NO_QUANTITY.finditer(passage.text) if match["fraction"]]


def _numbers(passage: Passage) -> Iterator[Number]:
    skipped = [match.span() for match in _NO_QUANTITY.finditer(passage.text)]
    for number in find_numbers(passage.text):
        if number.value < 0 and re.search(r"[\dx×%]$", passage.text[: number.start][-1:]):
            readings = tuple((-value, step) for value, step in number.readings)  # it ends a range
            number = replace(
                number, text=number.text[1:], start=number.start + 1, readings=readings
            )
        before = passage.text[: number.start][-20:]
        is_a_year = re.fullmatch(r"(?:19|20)\d\d", number.text) and re.search(
            r"(?i)(?:\(|al\.,?|, |\b(?:in|since)) ?$", before
        )
        if not (
            number.in_words
            or is_a_year
            or not is_finite(float(number.value))
            or (_POINTER.search(before) and number.unit != "%")
            or (_NUMBERED.search(before) and number.text.isdigit())
            or any(start <= number.start < end for start, end in skipped)
        ):
            yield number


def mix_up(stated: Stated, meant: Fact, evidence: Evidence) -> Kind:
    """What kind of mistake it is, by which neighbour of the right result it gives."""
    for place, key in enumerate(meant.quantity.keys):
        for other in evidence.siblings(meant.quantity, place):
            if stated.is_rounded_from(
                other.statistics.get(meant.statistic, math.nan) * meant.scale
            ):
                given, named = _wording.stems(other.keys[place]), _wording.stems(key)
                if given & _wording.stems("search val") and named & _wording.stems("test held"):
                    return "search_as_final"
                is_a_metric = _wording.is_measured(key) and other.keys[place] != key
                return "wrong_metric" if is_a_metric else "wrong_run"
    return "no_source"
