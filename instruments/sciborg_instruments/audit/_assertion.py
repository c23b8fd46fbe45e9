"""What a word of comparison asserts: of whom, against whom, in which metric, and how widely."""

from __future__ import annotations

import itertools
import re
from functools import cached_property
from typing import Literal

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._names import Mention, union
from sciborg_instruments.audit._sentence import AGAINST, Sentence

Extent = Literal["every", "not every", "most", "some", "counted", "mean", "unsaid"]

EXTREME = re.compile(
    r"(?i)\b(?:(?P<up>highest|largest|longest|greatest)|(?P<down>lowest|smallest|shortest|fewest)"
    r"|(?P<better>fastest|best|strongest)|(?P<worse>slowest|worst|weakest))\b"
)
_BREAK = re.compile(
    r"(?i)[;:]|\b(?:but(?! not (?:on|for|in|at)\b| also)|while|whereas|although|though|yet|despite|"
    r"because|albeit)\b|, (?:which|with|(?:sugges|indica|highligh|demonstra)ting)\b"
)
_EXCEPT = re.compile(
    r"(?i)\b(?:except|but not|apart from|other than|exception of|save for|all but)\b"
)
_EVERY = re.compile(
    r"(?i)\b(?:all|every|each|both|any|either|always|never|consistent(?:ly)?|uniformly|invariably|"
    r"everywhere|throughout|across the board|regardless)\b"
)
_MOST = re.compile(
    r"(?i)(?<!the )\bmost\b|\b(?:mostly|majority|generally|usually|largely|"
    r"(?:almost|nearly) (?:all|every|always))\b"
)
_SOME = re.compile(
    r"(?i)\b(?:some|certain|several|multiple|many|various|sometimes|occasional\w*|mixed|up to|"
    r"at least one)\b"
)
_MEAN = re.compile(r"(?i)\b(?:on average|averaged|overall|in aggregate)\b")
_COUNTS = "zero one two three four five six seven eight nine ten".split()
_COUNT = rf"\d+|{'|'.join(_COUNTS)}"
COUNTED = re.compile(rf"(?i)\b({_COUNT})(?: (?:out )?of (?:the |our )?|/)({_COUNT})\b(?!\.\d)")
_GROUP = re.compile(
    r"(?i)\b(?:(?:all|every|any|each|both|no|none|other|competing|remaining|best|strongest) "
    r"(?:of )?(?:the )?"
    r"(?:(?!on |in |for )[\w-]+ ){0,2}?(?:baseline|method|model|approache?|competitor|variant|"
    r"alternative|algorithm|system|strateg(?:y|ie))s?|baselines|competitors|others|the rest)\b"
)
_QUALIFIED = re.compile(
    rf"(?i) (?!(?:of|the|other|baseline|competing|remaining|tested|evaluated|{_COUNT}) )[\w-]+ "
)
_TRANSITIVE = re.compile(rf"(?i)(?:{_wording.TRANSITIVE})$")
_LISTED = re.compile(r"(?i)\W*(?:\([^)]*\)\W*)?(?:(?:and|or|nor|as well as) )?(?:the )?")
_SOFTENED = re.compile(
    r"(?i)\b(?:match\w*|competitive|equal\w*|comparabl\w+|similar\w*|"
    r"par|ties?|tied)\b[^,;]{0,25}\bor (?:\w+ )?$"
)
_DEGREE = re.compile(
    r"(?i)\b(?:much|far|(?!consistently|uniformly)\w+ly|significant|substantial)\b"
)
_OURS = re.compile(
    r"(?i)\b(?:ours?|proposed|"
    r"we (?:achiev|obtain|reach|outperform|beat|improv|reduc)\w*)\b"
)
_EXAMPLE = re.compile(r"(?i)\b(?:including|especially|particularly|notably|such as|e\.g)\b")
_CONDITION = re.compile(
    r"(?i)\b(?:on|in|for|at|under|when|with|after|during) (?:(?:the|a|an|terms of|its) )*([\w-]+)"
)
_NO_CONDITION = re.compile(
    rf"(?i){_EVERY.pattern[4:]}|{_COUNT}|most|some|average|almost|nearly|only|table|fig\w*|this|"
    r"data ?sets?|tasks?|benchmarks?|"
    r"these|our|performance|results|contrast|addition|particular|summary|conclusion|general|least"
)


def _counted(metrics: frozenset[str]) -> frozenset[str]:
    """Those that tell how fast something learns, and not how fast it runs."""
    return frozenset(m for m in metrics if _wording.stems(m) & _wording.stems("steps epochs"))


class Assertion:
    def __init__(self, sentence: Sentence, word: re.Match[str]) -> None:
        self.sentence, self.word, self.names = sentence, word, sentence.names
        self.is_extreme = word.re is EXTREME
        self.start, self.end = self._clause()
        self.before = sentence.text[self.start : word.start()]
        self.clause = sentence.text[self.start : self.end]
        self.is_denied = sentence.is_denied(word)

    def _clause(self) -> tuple[int, int]:
        """In "beats A on x and trails B on y", each word has a clause of its own."""
        text, word = self.sentence.text, self.word
        breaks = [match.span() for match in _BREAK.finditer(text)]
        words = sorted(w.start() for w in self.sentence.comparatives)
        for earlier, later in itertools.pairwise(words):
            joints = list(re.compile(r",? and |, ").finditer(text, earlier, later))
            # "lower and better than A" share what follows.
            if joints and len(text[earlier : joints[-1].start()].split()) > 2:
                breaks.append(joints[-1].span())
        return (
            max((end for _, end in breaks if end <= word.start()), default=0),
            min((start for start, _ in breaks if start >= word.end()), default=len(text)),
        )

    def _within(self, mentions: list[Mention]) -> list[Mention]:
        return [mention for mention in mentions if self.start <= mention.start < self.end]

    @property
    def is_loose(self) -> bool:
        """Whether a small shortfall is allowed: "matches or beats", "not much better"."""
        return bool(
            _SOFTENED.search(self.before) or (self.is_denied and _DEGREE.search(self.before[-25:]))
        )

    @property
    def is_partial(self) -> bool:
        return bool(_SOME.search(self.sentence.text))

    @cached_property
    def extent(self) -> Extent:
        # "All baselines" is about the rivals, and not about the data sets.
        text = _GROUP.sub("", self.clause) if self.group else self.clause
        if COUNTED.search(text):
            return "counted"
        if _MOST.search(text):
            return "most"
        if every := _EVERY.search(text):
            is_plain = not self.is_denied or every[0].lower() in ("any", "either", "never")
            return "every" if is_plain else "not every"
        if self.leading_group and self.is_denied:
            return "every"
        if _MEAN.search(text):
            return "mean"
        if _SOME.search(text):
            return "some"
        return "every" if len(self.settings) > 1 and not self.is_extreme else "unsaid"

    @property
    def count(self) -> tuple[int, ...]:
        found = COUNTED.findall(self.clause.lower())[0]
        return tuple(int(n) if n.isdigit() else _COUNTS.index(n) for n in found)

    @cached_property
    def group(self) -> re.Match[str] | None:
        """Words for all the others, as the object: "every baseline"."""
        found = _GROUP.search(self.sentence.text, self.word.end(), self.end)
        return found if found and self.sentence.is_an_object(found.start()) else None

    @property
    def is_of_some_rivals(self) -> bool:
        """Such as "every classical method": the files do not say which those are."""
        return bool(self.group and _QUALIFIED.search(self.group[0]))

    @cached_property
    def leading_group(self) -> re.Match[str] | None:
        """The same as the subject: "no other method beats it"."""
        found = _GROUP.search(self.sentence.text, self.start, self.word.start())
        is_one = found and EXTREME.match(found[0])
        return (
            found if found and not (is_one or self.sentence.is_an_object(found.start())) else None
        )

    @cached_property
    def _sides(self) -> tuple[Mention | None, Mention | None]:
        subject, other = self.sentence.sides(self.word)
        if other and (other.start >= self.end or self.is_extreme or self.group):
            other = None
        return subject, other

    @property
    def subjects(self) -> list[Mention]:
        return self._listed_with(self._sides[0], -1)

    @property
    def objects(self) -> list[Mention]:
        return self._listed_with(self._sides[1], 1)

    def _listed_with(self, first: Mention | None, way: int) -> list[Mention]:
        if first is None:
            return []
        found, rivals = [first], self.names.rivals(min(first.names))
        for mention in self.sentence.labels[self.sentence.labels.index(first) :: way][1:]:
            left, right = (found[-1], mention)[::way]
            joint = self.sentence.text[left.end : right.start]
            is_joined = _LISTED.fullmatch(joint) and (way > 0 or " and " in joint)
            is_own = self.start <= mention.start < self.end and mention not in self._sides
            if not (is_joined and is_own and min(mention.names) in rivals):
                break
            found.append(mention)
        return found

    @property
    def has_unknown_object(self) -> bool:
        """It is compared with something that no file is known to be."""
        has_one = _TRANSITIVE.match(self.word[0]) or re.search(
            f"(?i){AGAINST}", self.sentence.text[self.word.end() : self.end]
        )
        return bool(has_one) and not (self.objects or self.group or self.is_extreme)

    @property
    def is_of_ours(self) -> bool:
        return bool(_OURS.search(self.sentence.text[: self.end]))

    @cached_property
    def _placed(self) -> tuple[frozenset[str], frozenset[str]]:
        sides = union([*self.subjects, *self.objects])
        others = [
            m
            for m in self.sentence.labels
            if not self.names.is_a_run(min(m.names))
            and sides.isdisjoint(self.names.rivals(min(m.names)))
        ]
        if _EVERY.search(self.clause):  # an example does not narrow "all"
            examples = [self.sentence.attached(stated) for stated in self.sentence.numbers]
            cited = _EXAMPLE.search(self.sentence.text, self.word.end(), self.end)
            others = [
                m for m in others if m not in examples and not (cited and cited.end() <= m.start)
            ]
        first = min(w.start() for w in (self.word, *self.sentence.comparatives))
        own = self._within(others) or [m for m in others if m.end <= first]
        cue = _EXCEPT.search(self.sentence.text, self.start, self.end)
        stop = self.word.start() if cue and cue.end() < self.word.start() else self.end
        excepted = [m for m in own if cue and cue.end() <= m.start < stop]
        return union(m for m in own if m not in excepted), union(excepted)

    @property
    def settings(self) -> frozenset[str]:
        """The data sets and conditions that it is limited to, if any."""
        return self._placed[0]

    @property
    def exceptions(self) -> frozenset[str]:
        return self._placed[1]

    @property
    def has_unknown_exception(self) -> bool:
        return bool(_EXCEPT.search(self.clause)) and not self.exceptions

    @cached_property
    def unknown_condition(self) -> re.Match[str] | None:
        """Such as "on reptiles", where no file has a name like that."""
        known = [*self.sentence.labels, *self.sentence.metrics]
        for found in _CONDITION.finditer(self.sentence.text, self.start, self.end):
            is_named = any(m.start <= found.end() + 1 and found.start(1) < m.end for m in known)
            if not (
                is_named or _NO_CONDITION.fullmatch(found[1]) or found.end() == self.word.end()
            ):
                return found
        return None

    def _without_labels(self, start: int, end: int) -> str:
        """ "The highest birds accuracy" reads as "the highest accuracy"."""
        text = self.sentence.text[start:end]
        for mention in self.sentence.labels[::-1]:
            if start < mention.start and mention.end < end and mention not in self._sides:
                rest = re.sub(r"^[\w-]*(?: |$)", "", text[mention.end - start :])
                text = text[: mention.start - start] + rest
        return text

    @cached_property
    def metrics(self) -> list[frozenset[str]]:
        """Each that it is said of, as the keys that its words may stand for."""
        sentence, word, text = self.sentence, self.word, self.sentence.text
        for index, mention in enumerate(sentence.metrics):
            follows = mention.start >= word.end() and re.fullmatch(
                r"(?i) (?:(?:in|of|the|a|an|final|average|mean|overall|best|total|both|test) )*"
                r"(?:train\w* (?:and )?)?",
                self._without_labels(word.end(), mention.start),
            )
            precedes = mention.end <= word.start() and re.fullmatch(
                r"(?i)(?: (?:is|are|was|were|also|values?|not?|does|did|\w+ly))* ",
                text[mention.end : word.start()],
            )
            if follows or precedes:
                listed = [mention]
                for later in self._within(sentence.metrics[index + 1 :]) if follows else ():
                    if _LISTED.fullmatch(text[listed[-1].end : later.start]):
                        listed.append(later)
                return [each.names for each in listed]
        for stated in sentence.values:  # "cuts this to 1343 steps"
            joint = text[word.end() : stated.number.start]
            if stated.sources and re.fullmatch(r" (?:this|it|them) to (?:just |only )?", joint):
                return [frozenset(quantity.metric for quantity in stated.sources)]
        is_a_place = word[0].lower() in ("above", "below") and not self.objects
        if is_a_place:  # "as detailed below"
            return []
        noun, named = text[word.end() : word.end() + 40], self._within(sentence.metrics)
        if re.match("(?i)fast|slow|speed|accel|quick", word[0]) or re.match(
            r"(?i)(?: in)? converge", noun
        ):
            timed = _wording.of_speed(self.names.by_metric)
            if re.search(r"(?i)converg|learn", text):
                timed = _counted(timed)
            return [timed & union(sentence.metrics) or timed] * bool(timed)
        is_of_merit = word.lastgroup in ("better", "worse")
        is_bare = _TRANSITIVE.match(word[0]) or re.match(
            r"(?i) (?:than|to|on|for|upon)\b|\W*$", noun
        )
        if is_bare and named:
            return [mention.names for mention in named]
        if re.match(r"(?i)(?: in)?(?: \w+)? (?:perform|results)", noun) or (
            is_of_merit and (is_bare or re.search(r"(?i)perform\w* (?:\w+ )?$", self.before))
        ):
            measured = frozenset(m for m in self.names.by_metric if _wording.is_measured(m))
            quality = measured - (_wording.of_speed(measured) - _counted(measured))
            held_out = frozenset(m for m in quality if "train" not in _wording.stems(m))
            meant = union(named) or held_out or quality
            return [meant] * bool(meant)
        return []
