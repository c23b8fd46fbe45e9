"""The unit that a docstring's words state. Case is kept, since a milliohm is no megohm."""

from __future__ import annotations

import re

_NAMED = {
    "V": "volt", "A": "amp ampere", "ohm": "ohm", "W": "watt", "Hz": "hertz hz", "s": "second sec",
    "m": "meter metre", "l": "liter litre", "g": "gram", "Pa": "pascal", "T": "tesla",
    "F": "farad", "H": "henry", "J": "joule", "bar": "bar", "torr": "torr", "rad": "radian rad",
}  # fmt: skip
_BASES = {word: unit for unit, words in _NAMED.items() for word in words.split()}
_SYMBOLS = {unit: unit for unit in _NAMED} | {"L": "l", "Ω": "ohm", "eV": "eV"}
_PREFIXES = dict(zip("pico nano micro milli centi kilo mega giga".split(), "pnumckMG", strict=True))
_WHOLE = {
    "min": "min minute", "h": "hour hr", "K": "kelvin", "deg": "deg degree °", "rpm": "rpm",
    "degC": "°c degc celsius centigrade", "degF": "°f degf fahrenheit", "percent": "% percent",
    "atm": "atm atmosphere", "psi": "psi", "gauss": "gauss", "um": "micron", "angstrom": "å angstrom",
}  # fmt: skip
_WORDS = {word: unit for unit, words in _WHOLE.items() for word in words.split()}
_PHRASES = {
    r"(?:revolutions|rotations) per minute": "rpm",
    r"(?:deg(?:ree)?s? ?|° ?)(?:c|celsius|centigrade)\b": "°C",
    r"(?:deg(?:ree)?s? ?|° ?)(?:f|fahrenheit)\b": "°F",
    r"(?:deg(?:ree)?s? ?|° ?)(?:k|kelvin)\b": "K",
    r" per | ?/ ?": "/",
}
WORD = r"[A-Za-zµμÅΩ%°][\w/°µμΩ^]*"


def plainly(text: str) -> str:
    """With each unit of several words as one."""
    for phrase, word in _PHRASES.items():
        text = re.sub(phrase, word, text, flags=re.I)
    return text


def unit_of(word: str | None) -> str:
    """The word as Pint spells it, or "" if it is no unit, or could be two."""
    parts = [_simple(part) for part in plainly((word or "").strip()).split("/")]
    if len(parts) > 1 and parts[0] in ("degC", "degF"):
        parts[0] = f"delta_{parts[0]}"
    return "/".join(parts) if all(parts) and len(parts) <= 2 else ""


def _simple(word: str) -> str:
    word = word.replace("µ", "u").replace("μ", "u")
    if word in (*_SYMBOLS, "K"):
        return _SYMBOLS.get(word, word)
    if named := _named(word, _WORDS | _BASES):
        return named
    for name, prefix in _PREFIXES.items():
        if word.lower().startswith(name) and (
            base := _named(word[len(name) :].lstrip("-"), _BASES)
        ):
            return prefix + base
    prefix, rest = word[:1].replace("K", "k"), word[1:]
    # In capitals throughout, M could be either prefix.
    is_unclear = prefix == "M" and len(rest) > 1 and rest.isupper()
    base = _SYMBOLS.get(rest) or _named(rest, _BASES)
    return prefix + base if base and prefix in [*_PREFIXES.values()] and not is_unclear else ""


def _named(word: str, table: dict[str, str]) -> str:
    word = word.lower()
    return table.get(word) or table.get(word.removesuffix("s"), "")
