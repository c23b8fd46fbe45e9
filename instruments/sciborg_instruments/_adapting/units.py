"""Units as devices spell them. An `EGU` is free text."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from sciborg_graph import magnitude

# Whatever their case, since no stage moves in megametres or megamolars.
_SPELLINGS = {name: name for name in "mm um nm cm deg rad mrad urad".split()}
_SPELLINGS |= dict.fromkeys(("degs", "degree", "degrees", "°"), "deg")
_SPELLINGS |= dict.fromkeys(("micron", "microns", "µm", "μm"), "um")
_SPELLINGS |= dict.fromkeys(("degc", "deg c", "°c", "celsius"), "degC")
_SPELLINGS |= {"kelvin": "K", "kev": "keV", "ev": "eV", "sec": "s", "secs": "s"}
_WITH_A_UNIT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?([A-Za-z%°µ/]+)\s*")
_OVERLOAD = 9.9e37
_BASES = "V A W ohm Hz s S F H J Pa".split()


def spelled(unit: object) -> str:
    text = str(unit or "").strip().removesuffix(".")
    return text if text in ("mM", "uM", "nM", "µM", "μM") else _SPELLINGS.get(text.lower(), text)


def is_a_unit(text: str) -> bool:
    return bool(text) and same_unit(f"{text}.", text)


def same_unit(theirs: str, ours: str) -> bool:
    if {theirs, ours} == {"C", "degC"}:
        return True
    with suppress(ValueError):
        return all(magnitude(f"{number} {theirs}", ours) == number for number in (1, 2))
    return theirs == ours


def number_in(reply: Any, unit: str) -> float:
    """A reply, which may name its own unit, as a number in `unit`. Raises ValueError."""
    found = _WITH_A_UNIT.fullmatch(reply) if isinstance(reply, str) and unit else None
    if found is None:
        return float(reply)
    number, theirs = found.groups()
    if abs(float(number)) >= _OVERLOAD:
        raise ValueError(reply)
    if theirs == unit or not theirs.isupper() or len(theirs) == 1:
        with suppress(ValueError):
            return magnitude(f"{number} {spelled(theirs)}", unit)
    meanings = {}
    for spelling in _spellings_of(theirs.upper(), unit):
        with suppress(ValueError):
            meanings[magnitude(f"1 {spelling}", unit)] = magnitude(f"{number} {spelling}", unit)
    if len(meanings) != 1:
        raise ValueError(reply)
    return meanings.popitem()[1]


def _spellings_of(capitals: str, unit: str) -> set[str]:
    """What a unit in capitals may stand for. MA may be milliamps or megaamps."""
    if capitals == "MHZ" and unit != "mHz":
        return {"MHz"}  # as IEEE 488.2 has it
    stem = re.sub(r"(?<=OHM)S$|(?<=[VA])[AD]C$", "", capitals)
    known = {prefix + base for prefix in ("", *"pnumkMGT") for base in _BASES}
    known |= {unit} if capitals[0] not in "MP" else set()
    return {each for each in known if each.upper() == stem}
