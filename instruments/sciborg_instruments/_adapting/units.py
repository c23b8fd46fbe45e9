"""Units as devices spell them. An `EGU` is free text."""

from __future__ import annotations

from contextlib import suppress

from sciborg_graph import magnitude

# Whatever their case, since no stage moves in megametres or megamolars.
_SPELLINGS = {name: name for name in "mm um nm cm deg rad mrad urad".split()}
_SPELLINGS |= dict.fromkeys(("degs", "degree", "degrees", "°"), "deg")
_SPELLINGS |= dict.fromkeys(("micron", "microns", "µm", "μm"), "um")
_SPELLINGS |= dict.fromkeys(("degc", "deg c", "°c", "celsius"), "degC")
_SPELLINGS |= {"kelvin": "K", "kev": "keV", "ev": "eV", "sec": "s", "secs": "s"}


def spelled(unit: object) -> str:
    text = str(unit or "").strip().removesuffix(".")
    return text if text in ("mM", "uM", "nM", "µM", "μM") else _SPELLINGS.get(text.lower(), text)


def is_a_unit(text: str) -> bool:
    return bool(text) and same_unit(f"{text}.", text)


def same_unit(theirs: str, ours: str) -> bool:
    with suppress(ValueError):
        return all(magnitude(f"{number} {theirs}", ours) == number for number in (1, 2))
    return theirs == ours
