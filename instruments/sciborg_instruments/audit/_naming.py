"""Which quantities a text names. A key is named by the words that set it apart from its siblings."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sciborg_instruments.audit._evidence import ALL, Evidence, Keys, Quantity
from sciborg_instruments.audit._wording import is_measured, stems, stems_at, words_at

_MOST_CONSIDERED = 150
_BASELINE = stems("baseline vanilla")


class Mention(NamedTuple):
    start: int
    end: int
    stems: frozenset[str]
    share: float


class Standing(NamedTuple):
    """The places of a quantity's keys that a text names, leaves open, or names a rival of."""

    named: tuple[int, ...]
    open: tuple[int, ...]
    against: tuple[int, ...]


def _squashed(text: str) -> str:
    return "".join(word for word, _, _ in words_at(text))


class Names:
    """The words by which each key of some evidence may be called."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        holders: dict[str, list[int]] = defaultdict(list)
        for index, quantity in enumerate(evidence.quantities):
            for key in quantity.keys:
                holders[key].append(index)
        self.holders = {key: np.array(listed) for key, listed in holders.items()}
        self.depths = np.array([len(q.keys) + q.is_pooled for q in evidence.quantities])
        self.spellings: dict[str, list[str]] = defaultdict(list)
        self.by_stem: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self.by_letters: dict[str, set[str]] = defaultdict(set)
        for key in holders:
            column, _, level = key.partition("=")
            if not key.startswith("["):
                # A 2 is everywhere, and names nothing without its column.
                self.learn(key, f"{column} {level}" if len(level) == 1 else level or key)
        self._words: dict[Quantity, frozenset[str]] = {}
        self._roles: dict[frozenset[str], tuple[set[str], set[str]]] = {}
        self._kin: dict[Keys, tuple[frozenset[str], frozenset[str]]] = {}

    def kin(self, family: Keys, place: int) -> tuple[frozenset[str], frozenset[str]]:
        """The keys that stand at a family's open place, and the stems that they all share."""
        if family not in self._kin:
            keys = frozenset(
                member.keys[place] for member in self.evidence.families.get(family, ())
            )
            spelled = [stems(self.spellings[key][0]) for key in keys if self.spellings[key]]
            common = frozenset.intersection(*spelled) if len(spelled) > 1 else frozenset()
            self._kin[family] = keys, common
        return self._kin[family]

    def stems_of(self, key: str) -> frozenset[str]:
        """Those of the last name that it was given, which is the manuscript's if it has one."""
        return stems(self.spellings[key][-1]) if self.spellings[key] else frozenset()

    def words_of(self, quantity: Quantity) -> frozenset[str]:
        if quantity not in self._words:
            spellings = (s for key in quantity.keys for s in self.spellings[key])
            self._words[quantity] = frozenset[str]().union(*map(stems, spellings))
        return self._words[quantity]

    def is_a_baseline(self, key: str) -> bool:
        return any(stems(spelling) & _BASELINE for spelling in self.spellings[key])

    def is_ours(self, key: str) -> bool:
        return any("our" in stems(spelling) for spelling in self.spellings[key])

    def roles(self, kin: frozenset[str]) -> tuple[set[str], set[str]]:
        """Which of those keys are called the authors' own, and which a baseline."""
        if kin not in self._roles:
            self._roles[kin] = {*filter(self.is_ours, kin)}, {*filter(self.is_a_baseline, kin)}
        return self._roles[kin]

    def learn(self, key: str, spelling: str) -> None:
        self.spellings[key].append(spelling)
        self.by_letters[_squashed(spelling)].add(key)
        # "V3 (with graph)" is called "V3", and "Heron (ours)" both "Heron" and "ours".
        short = [re.sub(r" [(\[].*", "", spelling), *["ours"] * ("our" in stems(spelling))]
        for name in (spelling, *short):
            for stem in stems(name):
                self.by_stem[stem].add((key, name))


class Reading:
    """One text, against one set of names. If it names no metric, its `context` may."""

    def __init__(self, text: str, names: Names, context: str = "") -> None:
        self._context = context
        self.text, self.names, self.evidence = text, names, names.evidence
        self.mentions: dict[str, list[Mention]] = defaultdict(list)
        self._named: dict[frozenset[str], dict[str, list[Mention]]] = {}
        for key, spelling in sorted({e for s in stems(text) for e in names.by_stem.get(s, ())}):
            self.mentions[key] += self._runs(stems(spelling))
        words = words_at(text)
        for first, (_, start, _) in enumerate(words):
            letters = ""
            for word, _, end in words[first : first + 5]:
                letters += word
                for key in sorted(names.by_letters.get(letters, ())):
                    if own := stems(names.spellings[key][0]):
                        self.mentions[key].append(Mention(start, end, own, 1))
        # A word that is part of one key's full name does not also hint at another's.
        full = [
            m
            for listed in self.mentions.values()
            for m in listed
            if m.share == 1 and len(m.stems) > 1
        ]
        for key, listed in self.mentions.items():
            listed[:] = [
                m
                for m in listed
                if m.share > 0.5 or is_measured(key) or not any(_covers(f, m) for f in full)
                # The B of "3B" names no class B.
                if not (m.end - m.start == 1 and text[: m.start][-1:].isdigit())
            ]

    @functools.cached_property
    def _before(self) -> Reading:
        return Reading(self._context, self.names)

    def _runs(self, wanted: frozenset[str]) -> Iterator[Mention]:
        run: list[tuple[str, int, int]] = []
        for stem, start, end in (*stems_at(self.text), ("", 0, 0)):
            if run and (stem not in wanted or {*self.text[run[-1][2] : start]} & {*",;"}):
                found = frozenset(each for each, _, _ in run)
                if len(found) == len(wanted) or any(len(s) > 1 and s.isalpha() for s in found):
                    yield Mention(run[0][1], run[-1][2], found, len(found) / len(wanted))
                run = []
            if stem in wanted:
                run.append((stem, start, end))

    def named_at(self, quantity: Quantity, place: int) -> dict[str, list[Mention]]:
        """Which of the keys that could stand at that place are named, and where."""
        keys, common = self.names.kin(quantity.families[place], place)
        if keys not in self._named:
            found = [(k, m) for k in sorted(keys & self.mentions.keys()) for m in self.mentions[k]]
            named: dict[str, list[Mention]] = defaultdict(list)
            said = {
                k: frozenset[str]().union(*(m.stems for m in self.mentions[k])) for k, _ in found
            }
            for key, mention in found:
                # "A loss of … on sort" is "Sort loss", and not "Add loss".
                if mention.share < 1 and any(said[key] < other for other in said.values()):
                    continue
                if mention.share < 1 and said[key] == stems(self.names.spellings[key][0]):
                    mention = mention._replace(share=0.99)
                own = stems(self.names.spellings[key][0]) - common
                is_enough = mention.share >= 0.5 or 0 < len(own) <= 3 * len(mention.stems & own)
                if (
                    is_enough
                    and (mention.stems - common or mention.share == 1)
                    and not any(k != key and _covers(m, mention) for k, m in found)
                ):
                    named[key].append(mention)
            # Beside a key that is named in full, a stray word of another names nothing.
            if any(mention.share == 1 for listed in named.values() for mention in listed):
                named = {
                    k: v
                    for k, v in named.items()
                    if is_measured(k) or any(m.share > 0.5 for m in v)
                }
            if not named and self._context and len(keys) > 1:
                carried = self._before.named_at(quantity, place)
                if len(carried) == 1 and is_measured(key := min(carried)):
                    named = {key: [Mention(0, 0, frozenset(), 0.5)]}
            self._named[keys] = dict(named)
        return self._named[keys]

    def belongs(self, quantity: Quantity, place: int, spans: Iterable[tuple[int, int]]) -> bool:
        """Whether its key is among those named in the first of the spans that names any."""
        named = self.named_at(quantity, place)
        for start, end in spans:
            if own := [k for k, v in named.items() if any(start <= m.start < end for m in v)]:
                return quantity.keys[place] in own
        return False

    def standing(self, quantity: Quantity) -> Standing:
        named, left_open, against = [], [], []
        for place, key in enumerate(quantity.keys):
            found = self.named_at(quantity, place)
            if key in found:
                named.append(place)
            elif found:
                against.append(place)
            elif key == ALL or (
                len(self.evidence.siblings(quantity, place)) > 1
                and not (quantity.step and key == "[0]")
            ):
                left_open.append(place)
        return Standing(tuple(named), tuple(left_open), tuple(against))

    def words_for(self, quantity: Quantity) -> set[str]:
        """The text's stems that name it."""
        return {
            stem
            for place, key in enumerate(quantity.keys)
            for mention in self.named_at(quantity, place).get(key, ())
            for stem, start, _ in stems_at(self.text)
            if mention.start <= start < mention.end
        }

    @functools.cached_property
    def candidates(self) -> dict[Quantity, Standing]:
        """The quantities that it names in some respect and speaks against in none, best first."""
        scores = np.zeros(len(self.evidence.quantities))
        for key, mentions in self.mentions.items():
            if mentions:
                scores[self.names.holders[key]] += max(mention.share for mention in mentions)
        for key in self._before.mentions if self._context and scores.any() else ():
            scores[self.names.holders[key]] *= 1 + 0.1 * is_measured(key)
        held = np.flatnonzero(scores)
        order = np.argsort(self.names.depths[held] / 8 - scores[held], kind="stable")
        best = (self.evidence.quantities[i] for i in held[order[:_MOST_CONSIDERED]].tolist())
        found = ((quantity, self.standing(quantity)) for quantity in best)
        return {quantity: s for quantity, s in found if s.named and not s.against}


def _covers(one: Mention, other: Mention) -> bool:
    """ "Tuned+Cache" is no mention of "Tuned"."""
    is_inside = one.start <= other.start and other.end <= one.end
    return is_inside and (one.end - one.start, one.share) > (other.end - other.start, other.share)
