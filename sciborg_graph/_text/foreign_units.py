"""The names of common units in other languages, from the Unicode CLDR."""

from __future__ import annotations

import functools
import itertools
import re

_LANGUAGES = "de es fr it ja ko nl pl pt ru sv tr zh".split()
_UNITS = {
    "duration-millisecond": "ms",
    "duration-second": "s",
    "duration-minute": "min",
    "duration-hour": "h",
    "length-micrometer": "µm",
    "length-millimeter": "mm",
    "length-centimeter": "cm",
    "angle-degree": "degrees",
    "temperature-celsius": "°C",
    "pressure-atmosphere": "atm",
    "volume-milliliter": "mL",
    "concentr-percent": "%",
}
# Between them, these bring out each plural form.
_COUNTS = 1, 2, 5
_UNSPACED = "\u2e80-\ud7af"


def unit_at(text: str, position: int) -> tuple[str, int] | None:
    """The unit whose name stands there, and where that ends."""
    if not re.match(r" ?[^\W\d_]", text[position : position + 2]):
        return None
    names, pattern = _names()
    found = pattern.match(text, position)
    unit = names.get(found[1].lower()) if found else None
    return (unit, found.end()) if found and unit else None


@functools.cache
def _names() -> tuple[dict[str, str], re.Pattern[str]]:
    from babel.units import format_unit

    meant: dict[str, set[str]] = {}
    for language, key, count in itertools.product(_LANGUAGES, _UNITS, _COUNTS):
        for length in ("long", "short"):
            said = format_unit(count, key, length, locale=language)
            name = " ".join(said.removeprefix(str(count)).lower().split()).rstrip(".")
            if name[0].isalpha() and (len(name) > 2 or not name.isascii()):
                meant.setdefault(name, set()).add(_UNITS[key])
    names = {name: units.pop() for name, units in meant.items() if len(units) == 1}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return names, re.compile(rf"(?i) ?({longest_first})(?:(?<=[{_UNSPACED}])|(?![^\W_]))")
