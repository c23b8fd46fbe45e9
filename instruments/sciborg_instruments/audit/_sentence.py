"""A sentence with what it names: its numbers, metrics and runs, and which of them go together."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._evidence import ALL, Quantity
from sciborg_instruments.audit._inference import inferences_in, is_a_level_of_confidence
from sciborg_instruments.audit._manuscript import CITATION, Passage
from sciborg_instruments.audit._names import AVERAGED, Mention, Names, union
from sciborg_instruments.audit._stated import Stated, stated_in

AGAINST = (
    r"\b(?:vs\.?|versus|compared (?:to|with)|relative to|against|than|as opposed to|instead of)"
)
_FROM_TO = re.compile(r"(?i)(?:[^,;]{0,50}? )?(?:to|→|->) ?(?:[a-z]+ ){0,2}| ?(?:→|->) ?")
_VERSUS = re.compile(rf"(?i)[^;]{{0,60}}?(?:{AGAINST}|, (?:up|down) from)[^;]{{0,45}}")
_ATTACHES = re.compile(
    r"(?i)(?: [a-z]+){0,2} (?:for|on|in|with) (?:the |both )?(?:(?!and )[a-z]+ ){0,2}\W?| ?\(\W?"
)
_BEFORE_AN_OBJECT = re.compile(
    rf"(?i)(?:{AGAINST}|\b(?:over|from|above|below|(?:superior|inferior) to|improv\w+ (?:up)?on|"
    rf"{_wording.TRANSITIVE})) (?:(?!(?:on|in|at|for|under|and) )[\w'-]+ ){{0,3}}\W?$"
)
_BEFORE_A_SETTING = re.compile(r"(?i)\b(?:on|in|at|for|with|under) (?:\w+ )?$")
_PASSIVE = re.compile(
    r"(?i)(?:(?:outperform|surpass|exceed|outscor|outpac|dominat)ed|beaten) (?:\w+ly )?by (?!\d)"
)
_OF_OTHERS = re.compile(
    r"(?i)[^\d]{0,30}?(?<!than )(?<!over )(?<!to )"
    r"\b(?:existing|prior|previous|earlier|published|literature|et al)\b"
)
_OF_CHANGE = (
    r"(?:diff(?:erence)?|delta|Δ|margin|gap|gain|improvement|change|drop|increase|reduction)"
)
_BEFORE_AN_AMOUNT = re.compile(
    rf"(?i)(?:\bby|{_OF_CHANGE}s?(?: of| is| was|:| ?=)?|\b(?:drops|gains|loses)|Δ\w* ?=) ?"
    r"(?:about |roughly |only |nearly |[≈~])?$"
)
_AFTER_AN_AMOUNT = re.compile(
    r"(?i)[ -](?:(?!(?:and|with|while|but|for|on|in|an?|is|was) )[\w-]+ ){0,4}"
    r"(?:(?:improvement|gain|reduction|increase|drop)s?\b|(?:above|below) (?!\d))"
)
_NEW_SUBJECT = re.compile(r"(?i)(?:, and|;|\b(?:but|while|whereas)) (?:the|an?) (?:[\w-]+ ){2}")
_REACH = 30
_TURNS = re.compile(r"(?i);|\b(?:but|while|whereas|although)\b")
_TO_BE = re.compile(r"(?i)\b(?:is|are|was|were|been|being) (?:\w+ )?$")
_POINTS = re.compile(r"(?i) ?(?:percentage )?points?\b| ?pp\b")
_TIMES = re.compile(r"(?i) ?-?(?:[x×]|times|fold)\b| ?×")


@dataclass(frozen=True)
class Pair:
    """An old value and its new one: "from A to B", or "B, compared to A"."""

    old: Stated
    new: Stated

    @property
    def start(self) -> int:
        return min(self.old.number.start, self.new.number.start)

    @property
    def end(self) -> int:
        return max(self.old.number.end, self.new.number.end)

    @property
    def moved(self) -> float:
        return self.new.number.value - self.old.number.value


class Sentence:
    def __init__(self, passage: Passage, names: Names) -> None:
        self.passage, self.text, self.names = passage, passage.text, names
        settings = list(names.settings_in(self.text))
        self.numbers = [
            stated
            for stated in stated_in(passage)
            if not any(m.start <= stated.number.start < m.end for m in settings)
        ]
        self.inferences = inferences_in(self.numbers)
        reported = {stated for each in self.inferences for stated in each.numbers}
        self.numbers = [stated for stated in self.numbers if stated not in reported]
        self.numbers = [s for s in self.numbers if not is_a_level_of_confidence(s)]
        self.is_averaged = bool(AVERAGED.search(self.text))

    @property
    def is_of_this_work(self) -> bool:
        """Rather than of someone else's, which the files need not hold."""
        is_elsewhere = re.search(r"(?i)related|background|prior work", self.passage.section)
        is_ours = re.search(r"(?i)\b(?:our|we)\b", self.text)
        # A citation on the name of one of the runs only credits it.
        credits = {mention.end for mention in self.labels}
        cited = re.finditer(f" ?{CITATION}", self.text)
        is_elsewhere = is_elsewhere or _OF_OTHERS.match(self.text)
        return all(c.start() in credits for c in cited) and bool(is_ours or not is_elsewhere)

    @cached_property
    def metrics(self) -> list[Mention]:
        """Not the "Trust" of a run called TrustPath."""
        spelled = list(self.names.spelled_in(self.text))
        return [
            m
            for m in self.names.metrics_in(self.text)
            if not self.names.stored or any(self.is_named_in_full(m, name) for name in m.names)
            if not any(
                run.start <= m.start and m.end <= run.end and run.end - run.start > m.end - m.start
                for run in spelled
            )
        ]

    @cached_property
    def labels(self) -> list[Mention]:
        return self.names.labels_in(self.text)

    @cached_property
    def topic(self) -> frozenset[str]:
        """The metrics that it names, or else that what leads up to it does."""
        earlier = (self.passage.lead_in, self.passage.previous)
        found = [self.metrics, *(self.names.metrics_in(text) for text in earlier)]
        return next(filter(None, map(union, found)), frozenset())

    @cached_property
    def comparatives(self) -> list[re.Match[str]]:
        """Not those that are part of a name such as "Increased Capacity"."""
        return [
            word
            for word in _wording.COMPARATIVE.finditer(self.text)
            if not any(m.start <= word.start() < m.end for m in self.labels)
        ]

    @cached_property
    def words_of_change(self) -> list[re.Match[str]]:
        return [word for word in self.comparatives if not self.is_denied(word)]

    def is_denied(self, word: re.Match[str]) -> bool:
        return bool(_wording.DENIED.search(self.text[: word.start()]))

    def is_an_object(self, position: int) -> bool:
        """Whether what stands there is what something is compared with."""
        return bool(_BEFORE_AN_OBJECT.search(self.text[:position]))

    def word_for(self, stated: Stated) -> re.Match[str] | None:
        """The word of change that a number is the size of: "5% lower", or "falls by 5%"."""
        start, end = stated.number.start, len(self.text) - len(stated.after)
        for word in self.words_of_change:
            between = self.text[end : word.start()]
            if word.start() >= end and re.fullmatch(
                r"(?i) ?-?(?:[x×]|times|fold)?[ )]*(?:(?!and|with|while|but)[a-z]+ ){0,2}", between
            ):
                return word
        sized = re.search(r"(?i)\b(?:by|of|up to) (?:[a-z]+ ){0,4}[≈~+]?$", stated.before)
        earlier = [word for word in self.words_of_change if word.end() <= start]
        if sized and earlier:
            # In "a higher accuracy of 90%", the number is the accuracy.
            between = self.text[earlier[-1].end() : start]
            is_a_noun = re.search(r"(?i)(?:tion|ment|gain|ease|drop|up|down)s?$", earlier[-1][0])
            return (
                earlier[-1]
                if re.search(r"\bby\b", between) or (is_a_noun and len(between) < 60)
                else None
            )
        return None

    @cached_property
    def changes(self) -> dict[Stated, re.Match[str]]:
        """The percentages and factors that give the size of a change, with their words."""
        found: dict[Stated, re.Match[str]] = {}
        for earlier, stated in zip([None, *self.numbers], self.numbers, strict=False):
            is_a_gap = is_in_points(stated) and any(map(self.named_sides, self.words_of_change))
            if not (stated.is_percent or is_a_factor(stated) or is_a_gap):
                continue
            # In "reach 99% accuracy", it is a level and no change.
            end, word = stated.number.end, self.word_for(stated)
            is_of_a_metric = any(m.start <= end + 1 < m.end for m in self.metrics)
            if is_of_a_metric and not (word and word.start() >= end):
                continue
            between = self.text[earlier.number.end : stated.number.start] if earlier else ""
            is_listed = earlier in found and re.fullmatch(
                r"(?: (?:for|on|in) [^,]{1,30}?)?(?:,|,? and) ", between
            )
            if word := word or (found[earlier] if earlier and is_listed else None):
                found[stated] = word
        return found

    def is_an_amount(self, stated: Stated) -> bool:
        """Whether it is by how much something differs, and not how much there is."""
        if any(stated in (pair.old, pair.new) for pair in self.pairs):
            return False
        is_a_level = re.search(r"(?i)\b(?:to|at|from|reach\w*|achiev\w*) $", stated.before)
        return bool(
            stated.is_signed
            or is_in_points(stated)
            or _BEFORE_AN_AMOUNT.search(stated.before[-40:])
            or (_AFTER_AN_AMOUNT.match(stated.after) and not is_a_level)
        )

    def is_a_count(self, stated: Stated) -> bool:
        """A whole number of things that are no metric: "300 puzzles", "a 155-feature model"."""
        noun = re.match(r"(?i)-[a-z]{3}| (?:[a-z-]+ )?[a-z]{3,}s\b", stated.after)
        if not noun or stated.step < 1 or stated.number.unit:
            return False
        end = stated.number.end + noun.end()
        is_a_word = re.match(r" (?:versus|vs|across|as|is|was|in|on|for|and|with|to|at)\b", noun[0])
        return not (is_a_word or any(stated.number.end <= m.start < end for m in self.metrics))

    def is_one_clause(self, start: int, end: int) -> bool:
        return not _TURNS.search(self.text, min(start, end), max(start, end))

    def is_named_in_full(self, mention: Mention, metric: str) -> bool:
        """The "classical" of a sentence is not the key class_balance."""
        said, own = _wording.stems(self.text[mention.start : mention.end]), _wording.stems(metric)
        # A table's heading is English, in which the last word says what a thing is.
        last = [stem for stem, _, _ in _wording.stems_at(metric)][-1:] * bool(self.names.stored)
        head = _wording.head_of(metric) or "".join(last)
        # A table's "Verification" is not the files' "verification pass rate".
        fuller = self.names.stored.metrics_in(self.text) if self.names.stored else []
        if any(m.start <= mention.start and mention.end + 3 < m.end for m in fuller):
            return False
        is_its_kind = head in said and head != "score"
        return metric in mention.names and (is_its_kind or 2 * len(said & own) > len(own))

    def is_tied(self, stated: Stated, metric: str) -> bool:
        """Whether the words give a number as that metric, and do not just have the two near."""
        start, end = stated.number.start, stated.number.end
        if not self.names.is_reported(metric) or re.search(r"\d,\d\d?$|K$", stated.number.text):
            return False
        # The tables show only some results, so the sentence must name one of theirs.
        named = union(m for m in self.labels if self.is_one_clause(m.start, start))
        if self.names.stored and all(
            named.isdisjoint(q.labels) for q in self.names.by_metric[metric]
        ):
            return False
        if not self.metrics:  # it is an item of a list, or goes on from the sentence before
            return bool(self.labels or metric in union(self.names.metrics_in(self.passage.lead_in)))
        if re.search(r"(?<![\w@-])[^\W\d]\w? ?= ?$|\$$", stated.before) and not self.metric_near(
            start, end, 6
        ):
            return False  # it has a name of its own
        mention = self.metric_near(start, end)
        if mention is None:
            mention = next((m for m in self.metrics if 0 <= m.start - end < _REACH), None)
        if mention is None or not self.is_named_in_full(mention, metric):
            return False
        # A list or a pair carries the metric on from one number to the next.
        last = max([mention.end, *(s.number.end for s in self.values if s.number.end <= start)])
        return start - last < 2 * _REACH or bool(self.attached(stated))

    def pairs_beside(self, stated: Stated) -> list[Pair]:
        """Those in the same clause."""
        start, end = stated.number.start, stated.number.end
        return [
            pair
            for pair in self.pairs
            if not _TURNS.search(self.text, min(pair.end, end), max(pair.start, start))
        ]

    @cached_property
    def values(self) -> list[Stated]:
        return [stated for stated in self.numbers if stated not in self.changes]

    @cached_property
    def pairs(self) -> list[Pair]:
        return list(self._pairs())

    def _pairs(self) -> Iterator[Pair]:
        used: set[Stated] = set()
        for first, second in itertools.pairwise(self.values):
            between = first.after[: -len(self.text[second.number.start :])]
            if first.is_percent != second.is_percent or first in used:
                continue
            if re.search(r"(?i)\bfrom (?:[a-z']+ ){0,4}$", first.before) or "→" in between:
                is_a_range = re.search(
                    r"(?i)\b(?:rang|var[yi]|anneal|decay|schedul)\w*[^,;]{0,30}from $", first.before
                )
                if _FROM_TO.fullmatch(between) and not is_a_range:
                    used.add(second)
                    yield Pair(first, second)
            elif first.before.endswith("(") and between == " to " and second.after[:1] in ",)":
                is_a_range = re.search(r"(?i)\b(?:rang|var[yi]|between)", first.before)
                if self.words_of_change and not is_a_range and first.step < 1:
                    used.add(second)
                    yield Pair(first, second)
            elif _VERSUS.fullmatch(between):
                used.add(second)
                yield Pair(second, first)

    def attached(self, stated: Stated) -> Mention | None:
        """The label that a number is said to be of: "0.9 on birds", or "birds (0.9)"."""
        end = len(self.text) - len(stated.after)
        if re.search(r"(?i)\brespectively\b", self.text):
            return self._respective(stated)
        for mention in self.labels:
            before = self.text[mention.end : stated.number.start]
            if mention.end <= stated.number.start and re.fullmatch(
                r"(?i)['\u2019]?(?:'s| dataset| task)?(?: ?\(|: | )", before
            ):
                return mention
        following = (m for m in self.labels if m.start >= end)
        return next((m for m in following if _ATTACHES.fullmatch(self.text[end : m.start])), None)

    def sides(self, word: re.Match[str]) -> tuple[Mention | None, Mention | None]:
        """What is compared, and with what, where the sentence names them."""
        names, text = self.names, self.text
        objects = [m for m in self.labels if self.is_an_object(m.start)]
        objects = [m for m in objects if names.is_a_run(min(m.names)) or not names.baselines]
        # What an earlier word of comparison is set against is not this one's.
        earlier = [w.start() for w in self.comparatives if w.start() < word.start()]
        later = [w.start() for w in self.comparatives if w.start() > word.end() + 25]
        own = [
            m
            for m in objects
            if m.start < min(earlier, default=word.start())
            or word.start() < m.start < min(later, default=len(text))
        ]
        other = min(
            own or objects,
            key=lambda m: (m.start < word.start(), abs(m.start - word.start())),
            default=None,
        )

        def may_be_compared(mention: Mention) -> bool:
            label = min(mention.names)
            if other:
                return label in names.rivals(min(other.names))
            if names.baselines or names.ours:
                is_an_aside = mention.names <= names.baselines and re.search(
                    r"(?i)\b(?:in|for|of|with|to|unlike|our|we)\b", text[: mention.start]
                )
                return names.is_a_run(label) and not is_an_aside
            return not _BEFORE_A_SETTING.search(text[: mention.start])

        subjects = [
            m
            for m in self.labels
            if m not in objects and m.start < word.start() and may_be_compared(m)
        ]
        for mention in self.labels:  # "it is higher for A"
            is_for = self.text[word.end() : mention.start] == " for " and mention not in objects
            if is_for and subjects and min(mention.names) in names.rivals(min(subjects[-1].names)):
                return mention, other
        # In "A fails, and the small one is worst", the second clause has a subject of its own.
        subjects = [m for m in subjects if not _NEW_SUBJECT.search(text, m.end, word.start())]
        return subjects[-1] if subjects else None, other

    def named_sides(self, word: re.Match[str]) -> tuple[str, str] | None:
        """The two labels, where the sentence calls both what the files do."""
        new, old = self.sides(word)
        if not (new and old) or any(m.is_learned or len(m.names) > 1 for m in (new, old)):
            return None
        return (min(new.names), min(old.names)) if new.names != old.names else None

    def _respective(self, stated: Stated) -> Mention | None:
        listed = [s for s in self.numbers if s.is_percent == stated.is_percent and s.digits > 1]
        for mention in self.labels if stated in listed else ():
            alike = [
                m for m in self.labels if min(m.names) in self.names.rivals(min(mention.names))
            ]
            if len(alike) == len(listed) > 1:
                return alike[listed.index(stated)]
        return None

    def metric_near(self, start: int, end: int, reach: int = 10**6) -> Mention | None:
        """The one just after a span, as in "90% accuracy", or else the last before it."""
        for mention in self.metrics:
            if (
                mention.start >= end - 8
                and mention.end > end
                and re.fullmatch(
                    r"(?i) ?(?:(?:in|of) (?:[a-z]+ ){0,2})?(?:final |best |average |total )?",
                    self.text[end : max(end, mention.start)],
                )
            ):
                return mention
        earlier = [m for m in self.metrics if start - reach <= m.end <= start]
        return earlier[-1] if earlier else None

    def candidates(self, metrics: frozenset[str]) -> list[Quantity]:
        """The quantities of those metrics, of the data sets that it names."""
        settings = {label for label in union(self.labels) if not self.names.is_a_run(label)}
        return [
            quantity
            for metric in sorted(metrics)
            for quantity in self.names.by_metric[metric]
            if self.names.fits(quantity, settings)
            and (self.is_averaged or ALL not in quantity.labels)
        ]

    def sign_of(self, word: re.Match[str], metric: str) -> int:
        """Which way a word says that a metric moved, or 0 if that cannot be told."""
        better = self.names.better_when(metric)
        if _PASSIVE.match(self.text, word.start()) and _TO_BE.search(self.text[: word.start()]):
            return -_wording.stated_sign(word, better)
        of_merit = re.match(
            r"(?i)(?: in| the)* (?:\w+ )?(?:performance|quality|efficiency|speed)",
            self.text[word.end() :],
        )
        if of_merit and word.lastgroup in ("up", "down") and "speed" not in _wording.stems(metric):
            return better if word.lastgroup == "up" else -better
        return _wording.stated_sign(word, better)


def is_in_points(stated: Stated) -> bool:
    return bool(_POINTS.match(stated.after)) or "point" in stated.number.unit


def is_a_factor(stated: Stated) -> bool:
    return bool(_TIMES.match(stated.after))
