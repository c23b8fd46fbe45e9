"""How many digits a result is given to, and whether its runs differ by more than round-off."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence

_ROUND_OFF = 1e-10


def is_round_off(amount: float, scale: float) -> bool:
    return abs(amount) <= _ROUND_OFF * abs(scale)


def half_width(values: Sequence[float], scale: float | None = None) -> float:
    """Of the 95% confidence interval of the mean. It is 0 unless the runs really vary.

    `scale` is the size of the numbers that the values are differences of, if they are.
    """
    if is_round_off(max(values) - min(values), scale or max(map(abs, values))):
        return 0.0
    from scipy.special import stdtrit

    error = statistics.stdev(values) / math.sqrt(len(values))
    return float(stdtrit(len(values) - 1, 0.975)) * error


def place_of(value: float, digits: int) -> int:
    """The power of ten of a value's last digit, when it has that many."""
    return math.floor(math.log10(abs(value))) - digits + 1 if value else 0


def telling_place(values: Iterable[float], digits: int) -> int:
    """A last place at which each value has `digits`, and each real difference has two."""
    ordered = sorted(values)
    gaps = [
        b - a for a, b in itertools.pairwise(ordered) if not is_round_off(b - a, abs(a) + abs(b))
    ]
    largest = max(map(abs, ordered))
    return min([place_of(largest, digits), *(place_of(gap, 2) for gap in gaps)])


def to_place(value: float, place: int) -> str:
    if value == 0 or 1e-5 <= abs(value) < 1e7 or abs(value) < 10.0**place:
        text = f"{value:.{max(0, -place)}f}"
        return text.removeprefix("-") if not float(text) else text
    return f"{value:.{max(0, place_of(value, 1) - place)}e}"


def exactly(value: float, place: int) -> str:
    """As `to_place`, but a value that ends sooner gets no zeros after it."""
    text = to_place(value, place)
    digits, mark, exponent = text.partition("e")
    if "." in digits and math.isclose(float(text), value, rel_tol=1e-14):
        return digits.rstrip("0").rstrip(".") + mark + exponent
    return text
