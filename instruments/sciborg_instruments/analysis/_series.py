"""A list of numbers, which may be written with units."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sciborg_graph import Refused, magnitude

FEWEST_POINTS = {"peak": 7, "edge": 6, "line": 3}
_NUMBER = re.compile(r"\s*[-+−]?[\d.,]+(?:[eE][-+]?\d+)?")
_DEGREES = {"°C": "K", "degC": "K", "°F": "degR", "degF": "degR", "%": "percent"}


def read_series(name: str, values: Sequence[float | str]) -> tuple[list[float], str]:
    """The numbers, in the first unit that any has, and that unit. Raises Refused."""
    written = (_NUMBER.sub("", value, 1).strip() for value in values if isinstance(value, str))
    unit = next(filter(None, written), "")
    try:
        return [magnitude(v, unit) if isinstance(v, str) else v for v in values], unit
    except ValueError as error:
        raise Refused(f"{name}: {error}", "malformed") from None


def gap_unit(unit: str) -> str:
    """That of a width or an error, which on a scale of temperature does not start at its zero."""
    return f"Δ{unit}" if unit in ("°C", "degC", "°F", "degF", "K") else unit


def slope_unit(x_unit: str, y_unit: str) -> str:
    over, under = (_DEGREES.get(unit, unit) for unit in (y_unit, x_unit))
    if over == under or not under:
        return "" if under else y_unit
    # Dividing by mm/s is dividing by mm and multiplying by s.
    return f"{over or 1}/" + under.translate(str.maketrans("/*· ", "*///"))
