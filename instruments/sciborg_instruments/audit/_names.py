"""What a manuscript calls the runs, data sets and metrics of the evidence."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from sciborg_instruments.audit._evidence import ALL, Evidence, Quantity
from sciborg_instruments.audit._wording import better_when, head_of, stems, stems_at

AVERAGED = re.compile(r"(?i)\b(?:average\w*|avg|mean|overall|across)\b")
_BASELINE = re.compile(r"(?i)baseline|^base$|vanilla|control|^run.?0$")
_OURS = re.compile(r"(?i)\b(?:ours?|proposed|we)\b")
# Alone, these name no metric.
_QUALIFIERS = stems("train val test eval inference token top ms sec f")
_WITH_A_UNIT = re.compile(r".+[_ (\[]°?(?P<unit>[A-Za-z]{1,3})[)\]]? (?P<value>-?[\d.]+)")
_WHICH_WAY = re.compile(r"(?i)(?P<up>↑|(?:higher|larger) is better)|↓|(?:lower|smaller) is better")
_INTRODUCED = re.compile(
    r"(?i)(?P<before>[\w+-]+) \((?:ours|proposed)\)|\b(?:we (?:propose|introduce|present)|"
    r"our (?:proposed )?(?:method|model|approach),?) (?P<after>[\w+-]+)"
)
_OUR_METHOD = re.compile(
    r"(?i)\bours\b|\b(?:our|the proposed) (?:proposed )?(?:method|model|approach|algorithm|system)\b"
)
_COMMONPLACE = 12
_LONGEST_NAME = 5


@dataclass(frozen=True)
class Mention:
    """Words that stand for any of some labels, or metrics.

    `is_learned` if only a table shows that they do, and prose may use them more loosely.
    """

    start: int
    end: int
    names: frozenset[str]
    is_learned: bool = False


class Names:
    """Labels that stand at one place, such as the runs or the data sets, are each other's rivals."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.by_metric: dict[str, list[Quantity]] = defaultdict(list)
        self._by_name = {(q.labels, q.metric): q for q in evidence.quantities}
        for quantity in evidence.quantities:
            self.by_metric[quantity.metric].append(quantity)
        self._rivals: dict[str, set[str]] = {}
        places: dict[tuple[object, ...], set[str]] = defaultdict(set)
        # A file's name is no rival of a key in another file.
        for labels, in_the_path in {(q.labels, q.in_the_path) for q in evidence.quantities}:
            for place, label in enumerate(labels) if ALL not in labels else ():
                places[labels[:place], len(labels), place < in_the_path].add(label)
        for together in places.values():
            merged = together.union(*(self._rivals.get(label, ()) for label in together))
            self._rivals |= dict.fromkeys(merged, merged)
        self._places = dict(places)
        self._own = {label: self._distinctive(label) for label in self._rivals}
        self.learned: dict[str, set[str]] = defaultdict(set)
        self.ours: set[str] = {
            label for label in self._own if _OURS.search(label.replace("_", " "))
        }
        self.baselines = {label for label in self._own if _BASELINE.search(label)}

        self._spellings: dict[str, set[str]] = defaultdict(set)
        for label in self._own:
            spelled = re.sub(r"[^\w+.]|_", "", label.lower())
            if len(self.rivals(label)) > 1 and re.fullmatch(r"(?!run\d)[^\W\d].{2,}", spelled):
                self._spellings[spelled].add(label)
        self.tabled: set[str] = set()
        self.stored: Names | None = None  # the files' own, if these are the tables'
        self.metrics_in = functools.lru_cache(maxsize=4096)(self._metrics_in)
        self._better: dict[str, int] = {}

    def better_when(self, metric: str) -> int:
        """1 if higher is better, -1 if lower, and 0 if neither the paper nor its name says."""
        return self._better.get(metric) or better_when(metric)

    def read_declarations(self, texts: Iterable[str]) -> None:
        """Learn which way a metric is better, and which run is the paper's own, where it says so."""
        for text in texts:
            for said in _WHICH_WAY.finditer(text):
                mentions = self.metrics_in(text)
                if listed := re.compile(r" (?:for|in|on) [^;()]*").match(text, said.end()):
                    meant = [m for m in mentions if listed.start() < m.start < listed.end()]
                else:
                    meant = [m for m in mentions if 0 <= said.start() - m.end < 12][-1:]
                    meant = [m for m in meant if ";" not in text[m.end : said.start()]]
                self._better |= dict.fromkeys(union(meant), 1 if said["up"] else -1)
            for said in _INTRODUCED.finditer(text):
                for mention in self.labels_in(said["before"] or said["after"])[:1]:
                    is_first = said["before"] or not mention.start
                    if is_first and len(mention.names) == 1 and not mention.names & self.baselines:
                        self.ours |= mention.names

    def read_baseline(self, texts: Iterable[str]) -> None:
        """Where no label says that it is one, the text may: "a direct baseline"."""
        found: set[str] = set()
        for text in texts if not self.baselines else ():
            for mention in self.labels_in(text) if "aseline" in text else ():
                if re.match(r" \(?baseline\b", text[mention.end :]) and len(mention.names) == 1:
                    found |= mention.names
        if len(found) == 1:
            self.baselines |= found

    def of_the_tables(self, printed: Iterable[Quantity]) -> Names:
        """The same results, as the manuscript's tables call them."""
        alike: dict[tuple[object, ...], list[Quantity]] = defaultdict(list)
        for quantity in printed:
            alike[quantity.labels, quantity.metric].append(quantity)
        # Words that stand for two values, in different tables, do not say which.
        clear = [each[0] for each in alike.values() if len({q.value for q in each}) == 1]
        names = Names(self.evidence.with_only(clear))
        names.stored = self
        for quantity in clear:
            stored = quantity.stored_as or quantity
            if better := better_when(quantity.metric) or self.better_when(stored.metric):
                names._better[quantity.metric] = better
        return names

    def is_reported(self, metric: str) -> bool:
        """Whether it is the kind of thing that a paper gives as a result, and no mere key of a file."""
        return bool(self.stored or metric in self.tabled or self.better_when(metric))

    def rivals(self, label: str) -> Collection[str]:
        """Itself included."""
        return self._rivals.get(label, ())

    def averaged_over(self, quantity: Quantity, place: int) -> Collection[str]:
        at = quantity.labels[:place], len(quantity.labels), place < quantity.in_the_path
        return self._places.get(at, [ALL])

    def _distinctive(self, label: str) -> frozenset[str]:
        rivals = self._rivals[label]
        shared = frozenset.intersection(*map(stems, list(rivals)[:200])) if len(rivals) > 1 else ()
        return stems(label).difference(shared) or stems(label)

    def share_named(self, label: str, words: frozenset[str]) -> float:
        """How much of what tells a label from its rivals is among some stems."""
        own = self._own.get(label)
        return sum(_is_among(stem, words) for stem in own) / len(own) if own else 0

    def learn(self, phrase: str, labels: set[str]) -> None:
        # The data set that a baseline's row happened to match is no part of its name.
        labels = labels & self.baselines or labels
        self.learned[phrase] |= labels
        if _BASELINE.search(phrase) and len(labels) == 1:
            self.baselines -= {
                b for b in self.baselines if b.startswith("run") and b in self.rivals(min(labels))
            }
            self.baselines |= labels
        elif _OURS.search(phrase):
            self.ours |= labels

    def loosen(self, title: str, prose: str) -> None:
        """A row that bears the paper's own name is, in prose, any of its versions."""
        rows = [phrase for phrase, labels in self.learned.items() if not labels & self.baselines]
        often = [p for p in rows if len(list(_occurrences(stems(p), prose))) > _COMMONPLACE]
        # Where several rows are named often, they are what the paper compares.
        is_one = (
            len({min(self.learned[p]) for p in often if self.is_a_run(min(self.learned[p]))}) < 2
        )
        for phrase in rows:
            if (is_one and phrase in often) or stems(phrase) <= stems(title):
                self.learned[phrase] = set(
                    self.others(min(self.learned[phrase])) or self.learned[phrase]
                )

    def in_the_paper(self, labels: Collection[str]) -> frozenset[str]:
        """Without the runs that no table shows, such as early tries, unless that leaves none."""
        shown = self.tabled.intersection(labels)
        return frozenset(shown if shown - self.baselines else labels)

    def is_a_run(self, label: str) -> bool:
        return not (self.baselines | self.ours).isdisjoint(self.rivals(label))

    def others(self, label: str) -> frozenset[str]:
        """The runs beside this one that are no baseline."""
        return (
            frozenset(self.rivals(label)) - self.baselines if self.is_a_run(label) else frozenset()
        )

    def with_label(self, quantity: Quantity, label: str) -> Quantity | None:
        """The same quantity, of a rival."""
        labels = tuple(label if own in self.rivals(label) else own for own in quantity.labels)
        return self._by_name.get((labels, quantity.metric)) if labels != quantity.labels else None

    def fits(self, quantity: Quantity, mentioned: Collection[str]) -> bool:
        """Whether it has one of the mentioned labels, at each place where any is."""
        return all(
            label in mentioned or not any(other in self.rivals(label) for other in mentioned)
            for label in quantity.labels
        )

    def metric_share(self, metric: str, words: frozenset[str]) -> float:
        own = stems(metric)
        named = {stem for stem in own if _is_among(stem, words)}
        return len(named) / len(own) if named - _QUALIFIERS or (own and named == own) else 0

    def _metrics_in(self, text: str) -> list[Mention]:
        """Each run of words from metrics' names, with the metrics that have the most of it."""
        found: dict[tuple[int, int], dict[str, int]] = defaultdict(dict)
        starts = {stem[:3] for stem in stems(text)}
        for metric in (m for m in self.by_metric if any(s[:3] in starts for s in stems(m))):
            for start, end, seen in _runs(stems(metric), text):
                if {s for s in seen - _QUALIFIERS if not s[0].isdigit()} or seen == stems(metric):
                    found[start, end][metric] = 2 * len(seen) + (head_of(metric) in seen)
        return [
            Mention(*span, frozenset(m for m in counts if counts[m] == max(counts.values())))
            for span, counts in sorted(found.items())
            if not _is_inside(span, found)
        ]

    def settings_in(self, text: str) -> Iterator[Mention]:
        """A label such as "temperature_C 60", where it is written "60 °C"."""
        for label in self._own:
            if (parts := _WITH_A_UNIT.fullmatch(label)) and len(self.rivals(label)) > 1:
                written = rf"(?<![\w.]){re.escape(parts['value'])}(?:\.0+)? ?°?{parts['unit']}\b"
                for match in re.finditer(written, text):
                    yield Mention(*match.span(), frozenset([label]))

    def is_a_setting(self, heading: str, value: float) -> bool:
        """Whether a number under a table's heading says which result its row is."""
        for label in self._own:
            key, _, own = label.rpartition(" ")
            if own == f"{value:g}" and stems(key) and stems(key) == stems(heading):
                return True
        return False

    def spelled_in(self, text: str) -> Iterator[Mention]:
        """Labels but for case and punctuation: "ResNet-50", for resnet50."""
        words = list(re.finditer(r"[^\W_]+(?:\.\d+)?\+*", text))
        for index, first in enumerate(words):
            spelled = ""
            for word in words[index : index + _LONGEST_NAME]:
                spelled += word[0].lower()
                if spelled in self._spellings:
                    yield Mention(first.start(), word.end(), frozenset(self._spellings[spelled]))

    def called(self, text: str) -> list[Mention]:
        """The labels that are the whole of a row's or a column's name, but for "(ours)"."""
        name = re.sub(r"\((?:ours|proposed)\)|[^\w+)]+$", "", text, flags=re.IGNORECASE).strip()
        return [m for m in self.spelled_in(name) if (m.start, m.end) == (0, len(name))]

    def labels_in(self, text: str) -> list[Mention]:
        found: dict[tuple[int, int], set[str]] = defaultdict(set)
        words, learned = stems(text), set()
        for label, own in self._own.items():
            if len(self.rivals(label)) > 1 and self.share_named(label, words):
                for start, end, seen in _runs(own, text):
                    theirs = (self._own[r] for r in self.rivals(label) if r != label)
                    telling = {stem for stem in seen.difference(*theirs) if len(stem) > 3}
                    # Prose has less cause to shorten a table's name than a file's.
                    is_enough = 2 * len(seen) >= len(own) + bool(self.stored)
                    is_numbered = all(stem[0].isdigit() for stem in seen)
                    if (seen == own or (telling and is_enough)) and not is_numbered:
                        found[start, end].add(label)
                        # Papers number their runs in their own way.
                        learned |= {(start, end)} if re.fullmatch(r"run\d+", min(seen)) else set()
        for mention in (*self.settings_in(text), *self.spelled_in(text)):
            found[mention.start, mention.end] |= mention.names
        for phrase, labels in self.learned.items():
            for span in _occurrences(stems(phrase), text):
                if span not in found or span in learned:
                    found[span] |= labels
                    learned |= set() if labels <= self.baselines else {span}
        for word in re.finditer(r"(?i)\bbaselines?\b", text) if self.baselines else ():
            found[word.span()] = found[word.span()] or set(self.baselines)
        for word in _OUR_METHOD.finditer(text) if self.ours else ():
            if not any(start < word.end() and word.start() < end for start, end in found):
                found[word.span()] = set(self.ours)
        # The "adaptation" of "adaptation accuracy" is not the run "adaptive".
        taken = [*found, *((m.start, m.end) for m in self.metrics_in(text) if _is_whole(m, text))]
        return [
            Mention(*span, frozenset(labels), span in learned)
            for span, labels in sorted(found.items())
            if not _is_inside(span, taken) and not self._is_a_longer_name(text, span)
        ]

    def _is_a_longer_name(self, text: str, span: tuple[int, int]) -> bool:
        """ "Critic+Budget" is not "Critic"."""
        return bool(re.match(r"\+[^\W\d]", text[span[1] :]) or text[: span[0]].endswith("+"))


def union(mentions: Iterable[Mention]) -> frozenset[str]:
    return frozenset().union(*(mention.names for mention in mentions))


def _is_whole(mention: Mention, text: str) -> bool:
    return any(stems(name) == stems(text[mention.start : mention.end]) for name in mention.names)


def _is_among(stem: str, words: Collection[str]) -> bool:
    """A key may shorten a word, as "sub" does "subtraction"."""
    may_be_short = len(stem) == 3 and stem.isalpha() and stem not in _QUALIFIERS | {"acc"}
    return stem in words or (may_be_short and any(w[:3] == stem and len(w) == 5 for w in words))


def _runs(own: frozenset[str], text: str) -> Iterator[tuple[int, int, frozenset[str]]]:
    """Each stretch of a text that has only some of those stems, and which."""
    start = end = 0
    seen: frozenset[str] = frozenset()
    for stem, a, b in (*stems_at(text), ("", 0, 0)):
        hit = frozenset(s for s in own if _is_among(s, (stem,)))
        if seen and (not hit - seen or re.search(r"[,;:(]| and ", text[end:a])):
            yield start, end, seen
            seen = frozenset()
        if hit:
            start, end, seen = start if seen else a, b, seen | hit


def _occurrences(own: frozenset[str], text: str) -> Iterator[tuple[int, int]]:
    return ((start, end) for start, end, seen in _runs(own, text) if seen == own)


def _is_inside(span: tuple[int, int], others: Iterable[tuple[int, int]]) -> bool:
    return any(a <= span[0] and span[1] <= b and (a, b) != span for a, b in others)
