"""Writes a text by choosing among the continuations that a grammar allows, as a model leans."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

Payload = TypeVar("Payload")
NextTokens = Callable[[str], Sequence[tuple[bytes, float]]]
"""The likeliest tokens after a text, with their probabilities."""

# Where every tokenizer that we know of begins a token, so that the model sees no token cut in two.
_TOKEN_START = re.compile(
    r"(?<=[A-Za-z0-9])(?=[^\w'])|(?<=[A-Za-z])(?=_)|(?<=\n)(?!\n)|(?<=[\"(\[=-])(?=\d)|(?<=\S)(?= )"
)
_NAME = re.compile(r" [A-Za-z_]\w*", re.ASCII)
_LONGEST_NAME = 24
LEAST_FIT = 0.015
OUTRUN = 0.3  # a way is put aside once it has this share of another's weight
_WORTH_FOLLOWING = 0.1
_UNSEEN = 1e-7


class Lost(Exception):
    """The model is writing nothing that it believes in, or that comes to an end."""


class Outrun(Exception):
    """Another way is now the likelier. This one is among the pen's forks, to go on from."""


@dataclass(frozen=True)
class Odds:
    """How much a model believes in a text.

    Attributes:
        chance: among the texts that the grammar allows.
        weight: that, lowered wherever the grammar forced the model. It is lowered by only the root
            of what was allowed, since the model often wants the same step under another name.
        fit: the least that the model gave, of its own accord, to all that was allowed at one place.
    """

    chance: float = 1.0
    weight: float = 1.0
    fit: float = 1.0

    def after(self, taken: float, allowed: float) -> Odds:
        share = taken / allowed
        return Odds(self.chance * share, self.weight * share * allowed**0.5, min(self.fit, allowed))


@dataclass(frozen=True)
class _Choice:
    """Where in the text a letter was chosen, and the probability of the tokens that have it."""

    place: int = -1
    probability: float = 1.0


@dataclass(frozen=True)
class Fork:
    """A way that a pen did not go: after `picks`, one of `options`."""

    picks: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    odds: Odds = Odds()
    last: _Choice = _Choice()


@dataclass
class Pen:
    """Follows `fork`, and from there on takes the likeliest way.

    Given a `least_weight`, it gives up on a way that falls below that, or far behind a fork.
    """

    next_tokens: NextTokens
    fork: Fork = field(default_factory=Fork)
    text: str = ""
    least_weight: float = 0.0
    picks: list[str] = field(default_factory=list)
    forks: list[Fork] = field(default_factory=list)
    odds: Odds = field(default_factory=Odds)
    _last: _Choice = field(default_factory=_Choice)

    def write(self, text: str) -> None:
        self.text += text

    def pick(self, options: Mapping[str, Payload], otherwise: str | None = None) -> Payload:
        """Writes one of the options, none of which may begin with another.

        Those that begin with `otherwise` stand for whatever the model wants that is not offered.
        """
        made, left = len(self.picks), list(options)
        if made < len(self.fork.picks):
            left = [self.fork.picks[made]]
        elif made == len(self.fork.picks) and self.fork.options:
            left, self.odds, self._last = list(self.fork.options), self.fork.odds, self.fork.last
        while len(left) > 1:
            left = self._narrow(left, otherwise)
            ahead = max((fork.odds.weight for fork in self.forks), default=0)
            if self.least_weight and self.odds.weight < max(self.least_weight, OUTRUN * ahead):
                self.forks.append(Fork(tuple(self.picks), tuple(left), self.odds, self._last))
                raise Outrun
        self.picks.append(left[0])
        self.text += left[0]
        return options[left[0]]

    def name(self, taken: Collection[str]) -> str:
        """Writes a name of the model's own choice, after a space."""
        head, name = self.text.removesuffix(" "), " "
        while len(name) < _LONGEST_NAME:
            tokens = (
                token.decode(errors="replace")
                for token, _ in self.next_tokens(head + name.rstrip())
            )
            spelled = (name.rstrip() + token for token in tokens)
            longer = (
                next(spelled, "") if name.strip() else next(filter(_NAME.fullmatch, spelled), "")
            )
            if not _NAME.fullmatch(longer) or longer == name:
                break
            name = longer
        name = name.strip() or "value"
        while name in taken or (name != "_" and name.startswith("_")):
            name = f"{name.strip('_') or 'n'}_value"
        self.text += name
        return name

    def _narrow(self, options: list[str], otherwise: str | None) -> list[str]:
        """To those that have the likeliest character where they first differ."""
        common = os.path.commonprefix(options)  # noqa: RUF071 - these are no paths
        groups: dict[str, list[str]] = {}
        for option in options:
            groups.setdefault(option[len(common)], []).append(option)
        head = self.text + common
        start = min(_last_token_start(head, letter) for letter in groups)
        tails = {
            k: [(self.text + o)[start:].encode() for o in group] for k, group in groups.items()
        }
        weights = self._weigh(head[:start], b"", len(head[start:].encode()), tails)
        if otherwise and not common and otherwise[0] in weights:
            weights[otherwise[0]] += max(0.0, 1 - sum(weights.values()))
        total = sum(weights.values())
        ranked = sorted(weights, key=lambda letter: -weights[letter])
        # A token that holds the last choice too has been paid for. And at the very start, a chat
        # model would always rather talk.
        paid = self._last.probability if start <= self._last.place else 1.0
        given = max(total, paid) if self.picks else total
        if total / given < LEAST_FIT:
            raise Lost
        taken, *others = (
            Fork(
                tuple(self.picks),
                tuple(groups[letter]),
                self.odds.after(weights[letter] / given, total / given),
                _Choice(len(head), weights[letter]),
            )
            for letter in ranked
        )
        self.forks += others
        self.odds, self._last = taken.odds, taken.last
        return list(taken.options)

    def _weigh(
        self, context: str, begun: bytes, shared: int, tails: Mapping[str, list[bytes]]
    ) -> dict[str, float]:
        """The probability of each group of tails, which have their first `shared` bytes in common."""
        weights = dict.fromkeys(tails, _UNSEEN)
        every, short = [tail for group in tails.values() for tail in group], []
        for token, probability in self.next_tokens(context + begun.decode()):
            text = begun + token
            # One letter may begin any word: the p of "pilot" is no choice of `plot`.
            is_a_letter = len(text) == 1 and text.isalpha()
            if len(text) > shared and not is_a_letter:
                fits = [k for k, group in tails.items() if any(_agree(text, t) for t in group)]
                for letter in fits:
                    weights[letter] += probability / len(fits)
            elif token and any(tail.startswith(text) for tail in every) and _is_whole(text):
                short.append((text, probability))
        for text, probability in short[:2]:
            if probability > _WORTH_FOLLOWING * sum(weights.values()):
                for letter, weight in self._weigh(context, text, shared, tails).items():
                    weights[letter] += probability * weight
        return weights


def _last_token_start(head: str, following: str) -> int:
    found = _TOKEN_START.finditer(head + following, max(0, len(head) - 200))
    return max((m.start() for m in found if m.start() <= len(head)), default=0)


def _agree(text: bytes, tail: bytes) -> bool:
    return tail.startswith(text) or text.startswith(tail)


def _is_whole(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text
