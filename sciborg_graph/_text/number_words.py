"""Numbers written in words."""

from __future__ import annotations

import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_VALUES = {word: n for n, word in enumerate(_SMALL)} | {w: 20 + 10 * n for n, w in enumerate(_TENS)}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
ORDINALS = {
    word: n
    for n, word in enumerate(
        "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split(),
        1,
    )
}
# Each is a count or a factor, and never has a unit.
MULTIPLES = dict.fromkeys("twice double duplicate couple pair".split(), 2)
MULTIPLES |= dict.fromkeys("thrice triple triplicate".split(), 3)
FOREIGN = {
    word: n
    for language in (
        "zwei drei vier fünf sechs sieben acht neun zehn",
        "deux trois quatre cinq six sept huit neuf dix",
        "dos tres cuatro cinco seis siete ocho nueve diez",
        "due tre quattro cinque sei sette otto nove dieci",
        "dois três quatro cinco seis sete oito nove dez",
    )
    for n, word in enumerate(language.split(), 2)
    if word not in _VALUES
}
ALSO_OTHER_WORDS = frozenset("double triple couple pair due sept sei".split())
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10}

_ONES, _SCALE = "|".join(_SMALL[:10]), "|".join(SCALES)
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{_ONES})\b)?|{'|'.join(reversed(_SMALL))})\b"
_WHOLE = rf"(?:{_BELOW_100}|a(?= (?:{_SCALE})\b))(?:[- ](?:{_SCALE})\b(?:(?: and)?[- ]{_BELOW_100})?){{0,4}}"
_PART = "|".join(_PARTS)
# "Four half-second frames" are four, and not four halves.
_FRACTION = rf"(?:(?:a|one) (?:{_PART})|(?:{_ONES})(?:-(?:{_PART})s?| (?:{_PART})s)|half|quarter)\b"
PATTERN = (
    rf"\b(?:(?:minus|negative) )?(?:{_FRACTION}(?:(?: of)? an?\b)?"
    rf"|{_WHOLE}(?: point(?: (?:{_ONES})\b){{1,8}}| and {_FRACTION})?)"
)


def value_of(text: str) -> tuple[float, float]:
    """The value of text that matches PATTERN, and the size of its last digit."""
    text = re.sub(r"(?: of)? an?$", "", text.lower().replace("-", " "))
    sign = -1 if text.startswith(("minus", "negative")) else 1
    fraction, step = 0.0, 1.0
    if match := re.search(rf"(?:\b(a|{_ONES}) )?({'|'.join(_PARTS)})s?$", text):
        fraction, step = _VALUES.get(match[1], 1) / _PARTS[match[2]], 0.01
        text = text[: match.start()]
    text, _, decimals = text.partition(" point ")
    if decimals:
        digits = "".join(str(_VALUES[word]) for word in decimals.split())
        fraction, step = float(f"0.{digits}"), 10.0 ** -len(digits)
    total = group = 0
    for word in text.split():
        if word in _VALUES:
            group += _VALUES[word]
        elif word in SCALES and SCALES[word] < 1000:
            group = (group or 1) * SCALES[word]
        elif word in SCALES:
            total, group = total + (group or 1) * SCALES[word], 0
    return sign * (total + group + fraction), step
