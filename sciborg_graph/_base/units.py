"""Units, through Pint. Text is matched by pattern and never evaluated as an expression."""

from __future__ import annotations

import functools
import math
import re
import threading
from typing import Any

from sciborg_graph._base.errors import brief

_UNIT_PART = r"[A-Za-zµμÅÅΩ°%_]{1,24}(?:(?:\^|\*\*)?-?[1-4]|⁻?[¹²³])?"
_UNIT = re.compile(rf"(?:1 ?/ ?)?{_UNIT_PART}(?: ?[/*· ] ?{_UNIT_PART}){{0,3}}")
_QUANTITY = re.compile(r"([-+]?(?:\d[\d.,]*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(.*)", re.ASCII | re.S)
_SCALES = {"c": "degC", "celsius": "degC", "centigrade": "degC", "f": "degF"}
_SCALES |= {"fahrenheit": "degF", "kelvin": "K", "kelvins": "K"}
_DEGREES = re.compile(r"(?:°|deg(?:ree)?s?)[ _]?", re.I)
_SPELLINGS = {"Torr": "torr", "amu": "Da", "um": "micrometer", "ul": "microliter"}
_SPELLINGS |= dict.fromkeys(("micron", "microns"), "micrometer")
_SPELLINGS |= {"ML": "mL", "Ml": "mL"}  # no lab means megalitres
# Pint reads Min as a million inches, and H as the henry. Where a time is wanted, neither is meant.
_TIMES = dict.fromkeys(("min", "mins", "mn"), "min") | {"s": "s", "sec": "s", "secs": "s"}
_TIMES |= dict.fromkeys(("h", "hr", "hrs"), "h")
_TIME_PART = re.compile(r"(\d+(?:[.,]\d+)?) ?([A-Za-z]*)\.?(?:,? and |,? ?)")
_NEXT_SMALLER = {86400.0: 3600.0, 3600.0: 60.0, 60.0: 1.0}
_SYMBOLS = {"degC": "°C", "degF": "°F", "percent": "%", "angstrom": "Å", "um": "µm"}
_SYMBOLS |= {"delta_degC": "°C", "delta_degF": "°F"}
# Pint takes half a second to load, which a run that converts nothing is spared.
COMMON = frozenset(
    """s ms min h nm um mm cm m angstrom 1/angstrom deg rad degC K 1/K percent atm bar Pa kPa MPa GPa
    uL mL L mg g kg g/mol g/cm^3 micromolar V mV A mA Hz eV keV rpm pixel mm/s deg/s""".split()
)
# Before a unit of temperature, it marks a difference: 5 K is then 5 °C.
CHANGE = "change in "
_building = threading.Lock()


@functools.cache
def _build_registry() -> Any:
    import pint

    return pint.UnitRegistry()


def registry() -> Any:
    with _building:
        return _build_registry()


@functools.lru_cache(maxsize=4096)
def _lookup(text: str) -> Any:
    if not _UNIT.fullmatch(text):
        return None
    text = re.sub(r"(?<=[A-Za-zÅ])(-?[1-4])\b", r"^\1", text.replace("°/", "deg/"))
    # Case matters in a symbol (mA, MA) but not in a word (Minutes, ATM).
    # Kilo is the one prefix whose capital means nothing else, as in KPa.
    kilo = re.sub(r"^K(?=[A-Za-z])", "k", text)
    # Before a capital, a prefix is a symbol, and keeps its case: MOhm is no milliohm.
    kept = 1 if re.match(r"[MGTP](?:[A-Z][a-z]|OHM)", text) else 0
    lower = text[:kept] + text[kept:].lower() if len(text) > 2 else text
    for spelling in (_SPELLINGS.get(text, text), kilo, lower):
        try:
            return registry().Unit(spelling)
        except Exception:  # noqa: S112 - Pint raises many unrelated types for bad text
            continue
    return None


def _tidy(text: str) -> str:
    text = (
        text.removesuffix(".")
        .replace("℃", "°C")
        .replace("℉", "°F")
        .replace("º", "°")
        .replace("˚", "°")
    )
    return re.sub(r" per ", "/", " ".join(text.split()), flags=re.I).replace("per cent", "%")


@functools.lru_cache(maxsize=4096)
def resolve(text: str, declared: str | None = None) -> Any:
    """The Pint unit that `text` means, or None. "C" and "degrees" depend on what is declared."""
    text = _tidy(text).removeprefix(CHANGE)
    if not text:
        return registry().dimensionless
    degrees = _DEGREES.match(text)
    rest = (text[degrees.end() :] if degrees else text).lower()
    wanted = resolve(declared) if declared else None
    if wanted is not None and text.lower() in _TIMES and wanted.is_compatible_with("s"):
        return _lookup(_TIMES[text.lower()])
    wants_temperature = wanted is not None and "[temperature]" in wanted.dimensionality
    scale, slash, per = rest.partition("/")
    if scale in _SCALES and (degrees or len(scale) > 1 or wants_temperature):
        return _lookup(_SCALES[scale] + slash + per)
    if degrees and not scale and wants_temperature:
        return wanted if not slash else _lookup(f"degC/{per}")
    return _lookup(text)


def is_known(unit: str) -> bool:
    return unit in COMMON or resolve(unit) is not None


@functools.lru_cache(maxsize=4096)
def compatible(unit: str, declared: str) -> bool:
    """Whether `unit` converts to `declared`. Angles and percentages are kept apart."""
    source, target = resolve(unit, declared), resolve(declared)
    if source is None or target is None:
        return False
    roots = registry().get_root_units
    if roots(source)[1] != roots(target)[1]:
        return False
    try:
        registry().convert(1.0, source, target)
    except TypeError:  # a temperature and a difference of temperatures
        return False
    return True


@functools.lru_cache(maxsize=4096)
def convert(value: float, unit: str, declared: str) -> float:
    """`value` in the declared unit, without the noise that turns 393.15 K into 120.00000003."""
    if unit == declared:
        return value
    ends = resolve(unit, declared), resolve(declared)
    if unit.startswith(CHANGE) or declared.startswith(CHANGE):
        degree = (registry().convert(1e3, *ends) - registry().convert(0.0, *ends)) / 1e3
        return float(f"{value * degree:.12g}")
    return float(f"{registry().convert(value, *ends):.12g}")


def of_a_change(unit: str) -> str:
    """The unit of a difference between two values in `unit`."""
    if not unit or unit in COMMON - {"degC", "K"}:
        return unit
    found = resolve(unit)
    return CHANGE + unit if found is not None and found.is_compatible_with("K") else unit


def parse_number(text: str) -> float:
    """Read a number with a decimal point or comma. "1,500" could be either, and is refused."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f"{text} is ambiguous: write {text.replace(',', '')} or {text.replace(',', '.')}"
        )
    if re.fullmatch(r"[-+]?\d{1,3}(,\d{3})+(\.\d+)|[-+]?\d{1,3}(,\d{3}){2,}", text):
        text = text.replace(",", "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{brief(text)} is not a number") from None
    if not math.isfinite(value):
        raise ValueError(f"{brief(text)} is not a finite number")
    return value


def magnitude(text: str, unit: str) -> float:
    """Read text such as "500 um" as a number in `unit`. Raises ValueError with the reason."""
    match = _QUANTITY.fullmatch(text.strip().replace("\u2212", "-")) if len(text) < 100 else None
    if match is None:
        example = f", such as '5 {symbol(unit)}'" if unit else ""
        raise ValueError(f"{brief(text)} is not a finite number{example}")
    value, given = parse_number(match[1]), match[2].strip()
    if not given or (given in (unit, symbol(unit)) and unit in COMMON):
        return value
    if resolve(given, unit) is None:
        if unit and compatible("s", unit) and (seconds := _compound_seconds(match[0])):
            return convert(seconds, "s", unit)
        raise ValueError(f"{brief(given)} is not a known unit")
    if not unit:
        raise ValueError(f"{brief(text)} has a unit, but a plain number is needed")
    if not compatible(given, unit):
        raise ValueError(f"{brief(text)} does not convert to {symbol(unit)}")
    return convert(value, given, unit)


def _compound_seconds(text: str) -> float | None:
    """A time in falling units: "1 h 30 min", or "1h30", whose last part is in the next unit down."""
    text = " ".join(text.split())
    parts = list(_TIME_PART.finditer(text))
    if "".join(part[0] for part in parts) != text:
        return None
    total, larger = 0.0, math.inf
    for part in parts:
        number, name = part[1], "min" if part[2] == "m" else part[2]
        if not name and part is parts[-1] and re.fullmatch(r"\d\d", number):
            size = _NEXT_SMALLER.get(larger)
        else:
            size = convert(1.0, name, "s") if compatible(name, "s") else None
        if size is None or size >= larger or parse_number(number) * size >= larger:
            return None
        total, larger = total + parse_number(number) * size, size
    return total


def symbol(unit: str) -> str:
    unit = unit.removeprefix(CHANGE)
    return _SYMBOLS.get(unit, unit)


def show(value: object, unit: str = "") -> str:
    """A value and its unit, as a person would write them."""
    if isinstance(value, list):
        more = f", … ({len(value)} in all)" if len(value) > 8 else ""
        return f"[{', '.join(show(item, unit) for item in value[:8])}{more}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {show(item)}" for key, item in value.items()) + "}"
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    if not unit or isinstance(value, str):
        return text
    return f"{text}%" if symbol(unit) == "%" else f"{text} {symbol(unit)}"


def listed(items: list[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
