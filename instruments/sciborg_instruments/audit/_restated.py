"""Where a manuscript says the same thing again, as its abstract, results and conclusion do."""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._cues import Cues
from sciborg_instruments.audit._sentence import Sentence
from sciborg_instruments.audit._stated import CLOSE, Stated

Vector = dict[str, float]
Place = tuple[Sentence, int]
_MOST_TWINS = 200


def _dot(first: Vector, second: Vector) -> float:
    return sum(first[stem] * second[stem] for stem in first.keys() & second.keys())


class Restatements:
    """Two places are alike as far as the same rare words and numbers stand close to both."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        counts = Counter(stem for each in sentences for stem in _wording.stems(each.text))
        self._rarity = {stem: math.log((len(sentences) + 8) / n) for stem, n in counts.items()}
        self._numbers = sorted(
            ((abs(s.value), s, each) for each in sentences for s in each.values if s.bits > 2),
            key=lambda entry: entry[0],
        )
        self._vectors: dict[tuple[Sentence, int, float], Vector] = {}
        self._sides: dict[Place, list[Vector]] = {}

    def _unit(self, near: Vector) -> Vector:
        weights = {stem: amount * self._rarity.get(stem, 1) for stem, amount in near.items()}
        length = math.hypot(*weights.values(), 2)  # so that a word or two are no full likeness
        return {stem: weight / length for stem, weight in weights.items()}

    def _vector(self, sentence: Sentence, at: int, fading: float) -> Vector:
        if (sentence, at, fading) not in self._vectors:
            near = _wording.nearness(sentence.text, at, fading)
            self._vectors[sentence, at, fading] = self._unit(near)
        return self._vectors[sentence, at, fading]

    def likeness(self, one: Place, other: Place, fading: float) -> float:
        """From 0 to 1. Each word further from the place counts `fading` times as much."""
        return _dot(self._vector(*one, fading), self._vector(*other, fading))

    def sides(self, one: Place, other: Place) -> tuple[float, float]:
        """How alike the words before the two places are, and those after them."""
        before, after = map(_dot, self._sides_of(one), self._sides_of(other))
        return before, after

    def _sides_of(self, place: Place) -> list[Vector]:
        if place not in self._sides:
            sides = _wording.stems_around(place[0].text, place[1])
            self._sides[place] = [self._unit(_wording.faded(side, 0.75)) for side in sides]
        return self._sides[place]

    def other_names(self, one: Place, other: Place) -> float:
        """How near to either place stands a table's label that the other's sentence lacks."""
        total = 0.0
        for (sentence, at), (rest, _) in ((one, other), (other, one)):
            lacking = _wording.stems(sentence.text) - _wording.stems(rest.text)
            lacking &= sentence.readings[0].names.by_stem.keys()
            near = _wording.nearness(sentence.text, at, 0.85)
            total += max((near.get(stem, 0) for stem in lacking), default=0)
        return total

    def sized(self, low: float, high: float) -> list[tuple[Stated, Sentence]]:
        start = bisect.bisect_left(self._numbers, low, key=lambda entry: entry[0])
        end = bisect.bisect_right(self._numbers, high, key=lambda entry: entry[0])
        spare = max(0, end - start - _MOST_TWINS) // 2
        return [entry[1:] for entry in self._numbers[start + spare : end - spare]]

    def is_repeated(self, sentence: Sentence, stated: Stated) -> bool:
        same = self.sized(abs(stated.value), abs(stated.value))
        return any(other is not sentence and twin.value == stated.value for twin, other in same)

    def of(self, sentence: Sentence, stated: Stated) -> Iterator[tuple[Stated, Cues]]:
        """The numbers of about its size in other sentences."""
        own = {abs(s.value): s for s in sentence.values if s.number.start != stated.number.start}
        for twin, other in self.sized(abs(stated.value) / CLOSE, abs(stated.value) * CLOSE):
            if other is sentence or twin.side or twin.is_in_an_interval != stated.is_in_an_interval:
                continue
            places = (sentence, stated.number.start), (other, twin.number.start)
            beside = {abs(s.value) for s in other.values if s is not twin}
            shared = sum(max(0, own[value].bits - 3) for value in beside & own.keys())
            cues: Cues = {
                "said elsewhere": 1,
                "same next words": self.likeness(*places, 0.45),
                "same phrase": self.likeness(*places, 0.8),
                "same sentence": self.likeness(*places, 1),
                "same numbers": min(2, shared / 4),
                "other labels": self.other_names(*places),
                "other digits": twin.step != stated.step,
                "other unit": twin.is_percent != stated.is_percent
                or (twin in other.changes) != (stated in sentence.changes),
                "both said here": abs(twin.value) in own,
                "both said there": abs(stated.value) in beside,
                "next sentence": sentence.earlier is other or other.earlier is sentence,
            }
            yield twin, cues
