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
    if len(theirs) > 1 and theirs.isupper() and theirs != unit:
        # In capitals, MA may be milliamps or megaamps.
        if theirs != unit.upper() or theirs[0] in "MP":
            raise ValueError(reply)
        theirs = unit
    if abs(float(number)) >= _OVERLOAD:
        raise ValueError(reply)
    return magnitude(f"{number} {spelled(theirs)}", unit)
