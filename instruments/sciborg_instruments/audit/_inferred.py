"""Audits a manuscript that has no claim map, binding numbers by table labels and nearby words."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sciborg_graph import Number, find_numbers
from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._evidence import Evidence, Value, is_percent, shows
from sciborg_instruments.audit._manuscript import Passage
from sciborg_instruments.audit._report import Kind, Report
from sciborg_instruments.audit._wording import words

_POINTER = re.compile(
    r"(?i)(?:\b(?:sec(?:tion)?|fig(?:ure)?|tab(?:le)?|eq(?:uation)?|appendix|chapter|run|theorem|"
    r"algorithm|version|python|pytorch|cuda|experiment)s?\.?|§|[a-z]-|\bv) ?\(?$"
)
_CITATION = re.compile(r"\[\d+(?: ?[,–-] ?\d+)*\]|\b\d+\.\d+\.\d+\b")
_SETTING = re.compile(
    r"(?i)\b(?:learning.rate|lr|batch|dropout|decay|momentum|temperature|threshold|weight(?:ing)?s?|"
    r"coefficient|epsilon|alpha|beta\d?|lambda|gamma|ratio of|factor|probability|split|warm-?up|"
    r"clip\w*|set to|we (?:set|use|train)|hyper-?param\w*|fraction|confidence|to reach|to achieve|"
    r"steps to|time to|exceeds?|rate of)\b"
)
_MEASURED = words("loss accuracy error score perplexity divergence f1 auc bleu rmse mse mae reward")
_AVERAGED = re.compile(r"(?i)\b(?:average\w*|mean|overall|across)\b")
_FROM_TO = re.compile(
    r"(?i)(?:%| \w+)?(?: (?:in|for|with) [^,;\d]{1,40}?)? ?(?:to|→|->) ?(?:[a-z]+ )?"
)
_VERSUS = re.compile(
    r"(?i)[^;\d]{0,45}?\b(?:vs\.?|versus|compared (?:to|with)|against)[^;\d]{0,30}"
)
_MOST_PAIRS = 50_000
_ROUGHLY = 0.1


@dataclass
class _Stated:
    """A number in the manuscript, and the values that it may be."""

    passage: Passage
    number: Number
    values: list[Value] = field(default_factory=list)

    @property
    def before(self) -> str:
        return self.passage.text[: self.number.start]

    @property
    def digits(self) -> int:
        shown, step = self.number.readings[0]
        return len(str(round(abs(shown) / step))) if step and math.isfinite(shown / step) else 0

    @property
    def labels(self) -> frozenset[str]:
        passage = self.passage
        return words(f"{passage.row} {passage.column}" if passage.place else passage.text)

    @property
    def context(self) -> frozenset[str]:
        return self.labels | words(f"{self.passage.caption} {self.passage.lead_in}")


def audit_inferred(report: Report, evidence: Evidence) -> None:
    _Audit(report, evidence).run()


class _Audit:
    def __init__(self, report: Report, evidence: Evidence) -> None:
        self.report, self.evidence = report, evidence
        self.metrics = frozenset().union(*(words(v.path[-1]) for v in evidence.values))
        self.names = {words(value.path[-1]) for value in evidence.values} - {frozenset()}
        self.stated = [list(self._numbers(passage)) for passage in report.manuscript.passages]
        self.cells: dict[int, list[_Stated]] = defaultdict(list)
        for first, *_ in filter(None, self.stated):
            if first.passage.place and first.passage.place[2]:
                self.cells[first.passage.place[0]].append(first)

    def run(self) -> None:
        for passage, numbers in zip(self.report.manuscript.passages, self.stated, strict=True):
            pairs = list(_pairs(numbers))
            for previous, stated in zip([None, *numbers], numbers, strict=False):
                if previous and _wording.PLUS_MINUS.search(stated.before):
                    self._error_bar(previous, stated)
                elif not self._change(stated, pairs):
                    self._value(stated)
            if not any(is_percent(stated.number) for stated in numbers):
                self._directions(passage, pairs)
            self._significance(passage, numbers)

    def _numbers(self, passage: Passage) -> Iterator[_Stated]:
        cited = [match.span() for match in _CITATION.finditer(passage.text)]
        for number in find_numbers(passage.text):
            stated = _Stated(passage, number)
            year = re.fullmatch(r"(?:19|20)\d\d", number.text) and not passage.place
            if (
                number.in_words
                or year
                or not math.isfinite(number.value)
                or _POINTER.search(stated.before[-20:])
                or any(start <= number.start < end for start, end in cited)
            ):
                continue
            percent = is_percent(number) or "%" in passage.column
            percent |= bool(passage.place and stated.labels & words("accuracy f1 score auc"))
            stated.values = self.evidence.matching(number, percent=percent)
            if not _AVERAGED.search(f"{passage.text} {passage.row} {passage.column}") and not (
                re.match(r" ?±", passage.text[number.end :])
            ):
                stated.values = [v for v in stated.values if not self._over_unlike_things(v)]
            stated.values.sort(key=lambda v: (v.is_a_spread, -len(self._words(v) & stated.context)))
            yield stated

    def _over_unlike_things(self, value: Value) -> bool:
        """A mean over data sets or runs matches by chance unless the text speaks of one."""
        return "*" in value.path and not re.search(r"(?i)seed|trial|fold|of \d", value.derived)

    def _words(self, value: Value) -> frozenset[str]:
        return words(" ".join(value.path))

    def _is_a_result(self, stated: _Stated) -> bool:
        """Whether a number that is in no file should have been."""
        passage, number = stated.passage, stated.number
        named = bool(stated.labels & (self.metrics | _MEASURED))
        if passage.place:
            table, _, column = passage.place
            peers = [
                c for c in self.cells[table] if c.passage.place and c.passage.place[2] == column
            ]
            found = sum(bool(peer.values) and peer.digits > 2 for peer in peers)
            if not column or stated.digits < 2 or not re.match(r"\W*\d", passage.text):
                return False
            if found and found * 2 >= len(peers) - 1:
                return True
            measured = words(f"{passage.column} {passage.caption}") & (self.metrics | _MEASURED)
            fractional = number.readings[0][1] < 1 and stated.digits > 2
            return bool(
                (
                    named
                    and not _SETTING.search(passage.column)
                    and words(passage.column) & self.metrics
                )
                or (fractional and (named or measured))
            ) and not re.search(r"(?i)param|setting|config", passage.column)
        nearby = stated.before[-45:] + passage.text[number.start : number.end + 22]
        if _SETTING.search(nearby) or (re.search(r"= ?$", stated.before) and stated.digits < 3):
            return False
        if number.readings[0][1] >= 1 and not is_percent(number):
            # A whole number is mostly a size or a count, unless a metric is named right beside it.
            named = any(len(name & words(nearby)) >= min(2, len(name)) for name in self.names)
        precise = stated.digits > 2 and not re.search(r"00$", number.text.split()[0])
        return bool(stated.context & (self.metrics | _MEASURED)) and (
            (precise and (number.readings[0][1] < 1 or named))
            or (named and stated.digits == 2 and number.readings[0][1] < 0.1)
        )

    def _value(self, stated: _Stated) -> None:
        passage, number = stated.passage, stated.number
        values = [value for value in stated.values if not value.is_a_spread] or stated.values
        is_a_result = self._is_a_result(stated)
        named = [value for value in values if words(value.path[-1]) & stated.context]
        if values and (is_a_result or (named and (stated.digits > 2 or number.readings[0][1] < 1))):
            conflicts = [self._conflict(stated, value) for value in values]
            conflict = conflicts[0] if all(conflicts) else self._odd_one_out(stated)
            if conflict and is_a_result and not self._difference(stated):
                self.report.number(passage, number, *conflict, values[0].path[0])
            else:
                value = values[conflicts.index(None) if None in conflicts else 0]
                self.report.number(passage, number, "traced", _is(value), value.path[0])
        elif not is_a_result:
            why = "it reads as a setting, or names no metric in the evidence"
            self.report.number(passage, number, "unchecked", why)
        elif close := self._close(stated):
            self.report.number(passage, number, "note", close[0], close[1].path[0])
        elif worked_out := self._difference(stated):
            self.report.number(passage, number, "traced", worked_out)
        else:
            self.report.number(passage, number, "no_source", "it is in no result file")

    def _conflict(self, stated: _Stated, value: Value) -> tuple[Kind, str] | None:
        """The text names another run or metric than this value's, and not its own."""
        for place, part in enumerate(value.path):
            for other in self.evidence.siblings(value, place)[:200]:
                own, theirs = (
                    words(part) - words(other.path[place]),
                    words(other.path[place]) - words(part),
                )
                named = len(theirs & stated.labels) * 2 > len(theirs)
                if own and named and not own & stated.context and not other.is_a_spread:
                    last = place == len(value.path) - 1
                    detail = f"it is {value.source}, but {other.source} is {other.value:.6g}"
                    if words(part) & words("search val") and re.search(
                        r"(?i)test|held", other.path[place]
                    ):
                        return "search_as_final", detail
                    return "wrong_metric" if last else "wrong_run", detail
        return None

    def _odd_one_out(self, stated: _Stated) -> tuple[Kind, str] | None:
        """A cell from another file than the rest of its row, where rows go by file."""
        if (place := stated.passage.place) is None or stated.digits < 3:
            return None
        files = {value.path[0] for value in stated.values}
        agreed = {}
        for axis in (1, 2):
            others = [
                cell
                for cell in self.cells[place[0]]
                if cell is not stated
                and cell.passage.place
                and cell.passage.place[axis] == place[axis]
            ]
            counts = Counter(file for cell in others for file in {v.path[0] for v in cell.values})
            agreed[axis] = {f for f, count in counts.items() if count == len(others) and count > 1}
        usual = agreed[1] or agreed[2]
        if usual and not files & (agreed[1] | agreed[2]) and "*" not in files | usual:
            detail = f"it is {stated.values[0].source}, but its neighbours are from {min(usual)}"
            return "wrong_run", detail
        return None

    def _close(self, stated: _Stated) -> tuple[str, Value] | None:
        shown, step = stated.number.readings[0]
        rough = _wording.ROUGH.search(stated.before)
        reach = abs(shown) * _ROUGHLY if rough else step
        if not rough and (zeros := re.fullmatch(r"\d*[1-9](0+)", f"{shown:.0f}")) and step == 1:
            rough, reach = zeros, 10 ** len(zeros[1]) / 2
        for value in self.evidence.near(shown - reach, shown + reach):
            cut = abs(value.value) >= abs(shown) and stated.digits > 2 and not value.derived
            # A mean is often taken of figures that were rounded already.
            if value.derived.startswith("mean") and _AVERAGED.search(stated.passage.text):
                rough = rough or _AVERAGED.search(stated.passage.text)
            fits = words(value.path[-1]) & stated.context and not self._conflict(stated, value)
            if fits and (rough or cut) and not value.is_a_spread:
                return f"{'roughly' if rough else 'truncated from'} {_is(value)}", value
        return None

    def _comparable(self, stated: _Stated) -> Iterator[tuple[Value, Value]]:
        """Pairs of one metric that the words around a number could be comparing."""
        scored = [(len(self._words(v) & stated.context), v) for v in self.evidence.values]
        named = [
            (score, value)
            for score, value in scored
            if words(value.path[-1]) & stated.context
            and not value.is_a_spread
            and not value.derived.startswith(("value", "row"))
        ]
        ranked = [value for _, value in sorted(named, key=lambda item: -item[0])[:2000]]
        pairs = (
            (value, other)
            for value in ranked
            if not self._conflict(stated, value)
            for place in range(max(1, len(value.path) - 1))
            for other in self.evidence.siblings(value, place)
            if not other.is_a_spread and not self._conflict(stated, other)
        )
        return itertools.islice(pairs, _MOST_PAIRS)

    def _difference(self, stated: _Stated) -> str | None:
        if not re.search(
            r"(?i)differ|gap|delta|Δ|\bby\b|×|times", stated.passage.text + stated.passage.column
        ) and not _wording.CHANGE.search(stated.passage.text + " " + stated.passage.column):
            return None
        ratio = re.match(r" ?(?:[x×]|times)", stated.passage.text[stated.number.end :])
        for new, old in self._comparable(stated):
            amount = new.value / old.value if ratio and old.value else new.value - old.value
            if shows(stated.number, amount):
                return f"{_is(new)} {'over' if ratio else 'less'} {_is(old)}"
        return None

    def _change(self, stated: _Stated, pairs: Sequence[tuple[_Stated, _Stated]]) -> bool:
        """Check a percentage that states a change. False if it is not one."""
        passage, number = stated.passage, stated.number
        text = f"{passage.column} {passage.text}"
        word = _wording.change_near(passage.text, number.start, number.end)
        if not (is_percent(number) or "%" in passage.column) or any(stated in p for p in pairs):
            return False
        attached = word and (
            word.start() >= number.end
            or re.search(r"(?i)\b(?:by|of|up to) (?:[a-z]+ ){0,4}$", stated.before)
        )
        in_a_column = passage.place and re.search(r"(?i)change|Δ|delta|improv|reduc|gain", text)
        if not (attached or in_a_column):
            return False
        percents = [n for n in find_numbers(passage.text) if is_percent(n)]
        own = [pair for pair in pairs if not any(_between(n, number, pair) for n in percents)]
        if own:
            self._stated_change(
                stated, word, *min(own, key=lambda p: abs(p[0].number.start - number.start))
            )
        else:
            self._implied_change(stated, word)
        return True

    def _stated_change(
        self, stated: _Stated, word: re.Match[str] | None, old: _Stated, new: _Stated
    ) -> None:
        (a, a_step), (b, b_step) = old.number.readings[0], new.number.readings[0]
        ends = [(a + i * a_step / 2, b + j * b_step / 2) for i in (-1, 1) for j in (-1, 1)]
        shown, step = abs(stated.number.value), stated.number.readings[0][1]
        step = max(step, shown * _ROUGHLY * 2) if _wording.ROUGH.search(stated.before) else step
        readings = [[abs(y - x) / abs(x) * 100 for x, y in ends if x]]
        readings += [[abs(y - x) * scale for x, y in ends] for scale in (1, 100)]
        detail = f"from {a:g} to {b:g} is {(b - a) / abs(a) * 100 if a else math.inf:+.3g}%"
        status: Kind | None = None
        if not any(r and min(r) - step / 2 <= shown <= max(r) + step / 2 for r in readings):
            status = "wrong_arithmetic"
        elif word and _wording.stated_sign(word, self._better(old, new)) * (b - a) < 0:
            status, detail = "wrong_direction", f'it says "{word[0]}", but {detail}'
        file = new.values[0].path[0] if new.values else ""
        self.report.number(stated.passage, stated.number, status or "traced", detail, file)

    def _implied_change(self, stated: _Stated, word: re.Match[str] | None) -> None:
        passage, number = stated.passage, stated.number
        rough = _wording.ROUGH.search(stated.before)
        changes: dict[object, list[tuple[float, Value, Value]]] = defaultdict(list)
        for new, old in self._comparable(stated):
            if old.value:
                change = ((new.value - old.value) / abs(old.value) * 100, new, old)
                changes[new, old].append(change)
                changes[new, old, "points"].append(((new.value - old.value) * 100, new, old))
                if _AVERAGED.search(passage.text):
                    changes[new.path[0], old.path[0], new.path[-1], new.derived].append(change)
        for group in changes.values():
            amount, (_, new, old) = sum(change[0] for change in group) / len(group), group[0]
            pooled = (
                sum(c[1].value for c in group) / (sum(c[2].value for c in group) or 1) * 100 - 100
            )
            sign = _wording.stated_sign(word, _wording.better_when(new.path[:0:-1])) if word else 0
            # A writer works from the rounded figures, so the last digit may be off.
            slack = abs(number.value) * _ROUGHLY if rough else number.readings[0][1] * 1.5
            for figure in (amount, pooled) if len(group) > 1 else (amount,):
                if abs(abs(figure) - abs(number.value)) <= slack and sign * figure >= 0:
                    detail = f"{figure:+.3g}% from {old.source} to {new.source}"
                    detail += f", and likewise over {len(group)} results" * (len(group) > 1)
                    self.report.number(passage, number, "traced", detail, new.path[0])
                    return
        if changes and not rough:
            detail = "no two results of the metric named differ by that much"
            self.report.number(passage, number, "wrong_arithmetic", detail)
        else:
            self.report.number(passage, number, "unchecked", "it does not say what it compares")

    def _better(self, *numbers: _Stated) -> int:
        names = [part for n in numbers for v in n.values[:1] for part in v.path[:0:-1]]
        return _wording.better_when(names)

    def _directions(self, passage: Passage, pairs: Sequence[tuple[_Stated, _Stated]]) -> None:
        for old, new in pairs:
            start = min(old.number.start, new.number.start)
            word = _wording.change_near(passage.text, start, len(passage.text))
            clause = passage.text[word.end() : start] if word else ""
            if not (word and old.values and new.values) or re.search(r"\d\.\d|[;,] ", clause):
                continue
            moved = new.number.value - old.number.value
            if _wording.stated_sign(word, self._better(old, new)) * moved < 0:
                detail = f"it goes from {old.number.text} to {new.number.text}"
                self.report.statement(
                    passage.offsets[word.start()], word[0], "wrong_direction", detail
                )

    def _error_bar(self, base: _Stated, stated: _Stated) -> None:
        passage, number = stated.passage, stated.number
        values = [value for value in base.values if not value.is_a_spread]
        values = [value for value in values if not self._conflict(base, value)] or values
        if not values:
            self.report.number(passage, number, "unchecked", "its value has no source")
            return
        spreads = [
            s for value in values for s in self.evidence.spreads(value) if s in stated.values
        ]
        file = values[0].path[0]
        if all(self.evidence.replications(value) < 2 for value in values):
            detail = f"{values[0].source} is from one run, which gives no error bar"
            self.report.number(
                passage, number, "no_replications" if number.value else "note", detail, file
            )
        elif spreads := spreads or [
            v
            for v in stated.values
            if v.is_a_spread and v.path[0] == file and words(v.path[-1]) & words(values[0].path[-1])
        ]:
            self.report.number(passage, number, "traced", _is(spreads[0]), spreads[0].path[0])
        else:
            detail = f"it is no deviation, standard error or interval of {values[0].source}"
            self.report.number(passage, number, "no_source", detail, file)

    def _significance(self, passage: Passage, numbers: Sequence[_Stated]) -> None:
        """In passing, "significant" only means large. With figures or "statistically", it is a claim."""
        word = _wording.STATISTICAL.search(passage.text)
        behind = [value for stated in numbers if stated.digits > 2 for value in stated.values]
        word = word or (_wording.SIGNIFICANT.search(passage.text) if behind else None)
        if word and all(self.evidence.replications(v) < 2 for v in behind or self.evidence.values):
            detail = "the results behind it have no replications"
            self.report.statement(passage.offsets[word.start()], word[0], "no_replications", detail)


def _is(value: Value) -> str:
    return f"{value.value:.6g} in {value.source}"


def _pairs(numbers: Sequence[_Stated]) -> Iterator[tuple[_Stated, _Stated]]:
    """Each old value and its new one: "from A to B", or "B, compared to A"."""
    plain = [stated for stated in numbers if not _wording.PLUS_MINUS.search(stated.before)]
    for first, second in itertools.pairwise(plain):
        between = first.passage.text[first.number.end : second.number.start]
        between = re.sub(r"^ ?± ?[\d.]+", "", between)
        if is_percent(first.number) != is_percent(second.number):
            continue
        if re.search(r"(?i)\bfrom (?:[a-z]+ ){0,3}$", first.before) and _FROM_TO.fullmatch(between):
            if not re.search(r"(?i)\b(?:rang\w+|var\w+|anneal\w*) from $", first.before):
                yield first, second
        elif _VERSUS.fullmatch(between) and first.values and second.values:
            yield second, first


def _between(other: Number, number: Number, pair: tuple[_Stated, _Stated]) -> bool:
    """Whether another percentage stands nearer to the pair, and so is the one about it."""
    if any(other == stated.number for stated in pair):
        return False
    start = pair[0].number.start
    return (number.start < other.start < start) or (
        start < number.start and other.start < number.start
    )
