"""An argument's type, unit and range, from its hint, its name and the docstring."""

from __future__ import annotations

import ast
import difflib
import keyword
import re
from contextlib import suppress

from sciborg_graph._adopt.draft import Value
from sciborg_graph._adopt.source import Argument, Method
from sciborg_graph._base import units as _units

_NUMBER = r"[-+−]?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
_UNIT = r"(?: ?(?P<{}>°? ?[A-Za-zµÅ%°][\w/°]*(?: [CFK]\b| [Cc]elsius)?))?"
_RANGE = re.compile(
    rf"(?<![\w.])(?P<low>{_NUMBER}){_UNIT.format('first')}? ?(?:and|to|\.\.|–|-|,) ?"
    rf"(?P<high>{_NUMBER})[\])]?{_UNIT.format('unit')}"
)
_LOW = re.compile(
    rf"(?i)(?:at least|min(?:imum)?(?: of| is)?:?|>=) ?({_NUMBER}){_UNIT.format('unit')}"
)
_HIGH = re.compile(
    rf"(?i)(?:at most|up to|(?:not|never) exceed|max(?:imum)?(?: of| is)?:?|<=) ?({_NUMBER})"
    + _UNIT.format("unit")
)
_IN_UNIT = re.compile(r"(?:\bin |\(|\[)(°? ?[A-Za-zµÅ%°][\w/°]*(?: [CFK]\b| [Cc]elsius)?)")
_USUAL_UNITS = (
    "minutes seconds hours celsius kelvin degrees millimeters milliliters microliters".split()
)
_NOT_UNITS = set(
    "a an the and to in at is of or for as by on float int str bool default optional".split()
)
_PLAIN_HINT = re.compile(r"(?:list\[)?(?:int|float|str|bool)\]?|Literal\[.*\]")
_SECTION = re.compile(r"(?i)^\s*:?(?:returns?|raises|yields|examples?|notes?)\b")


def read_value(argument: Argument, method: Method, unsure: list[str]) -> Value:
    name = argument.name.strip("_") or "value"
    name += "_value" * (name in ("job", "self") or keyword.iskeyword(name))
    about = _description(argument.name, method)
    value = Value(argument, name, _hint(argument, about, unsure), _literal(argument.default))
    if argument.default is not None and value.default is None:
        unsure.append(
            f"{name}: its default, {argument.default[:40]}, is no constant, so it is required"
        )
    if value.default == "None":
        value.hint += " | None"
    if value.hint.startswith(("int", "float")):
        _read_bounds(value, about, unsure)
    return value


def unit_of(word: str | None) -> str:
    """The word as Pint spells it, or "" if it is no unit."""
    word = (word or "").strip()
    if not word or word.lower() in _NOT_UNITS:
        return ""
    unit = _units.resolve(word, "degC" if re.search(r"(?i)^c$|°c|celsius| c$", word) else None)
    return (
        ""
        if unit is None
        else {"°C": "degC", "°F": "degF", "%": "percent"}.get(f"{unit:~C}", f"{unit:~C}")
    )


def returned_names(method: Method) -> list[str]:
    """The first word of each line under "returns"."""
    lines = re.split(r"(?im)^\s*:?returns?:?\s*$", method.doc, maxsplit=1)[1:]
    return re.findall(r"(?m)^\s*(\w+)", lines[0]) if lines else []


def _description(name: str, method: Method) -> str:
    """What the docstring says of an argument, in the Google, NumPy, Sphinx or a bare style."""
    others = "|".join(re.escape(argument.name) for argument in method.arguments)
    opening = re.compile(rf"^\s*(?::param (?:\w+ )?|[-*] )?`?({others})\b`?")
    found, taking = [], False
    for line in method.doc.splitlines():
        if start := opening.match(line):
            taking, line = start[1] == name, line[start.end() :]
        elif not line.strip() or _SECTION.match(line):
            taking = False
        found += [line.strip()] * taking
    if not found and len(method.arguments) == 1:
        return " ".join(method.doc.split("\n\n")[0].split())
    return " ".join(found)


def _hint(argument: Argument, about: str, unsure: list[str]) -> str:
    hint: str = re.sub(r"\b(?:typing|t)\.", "", argument.hint or "").replace("List[", "list[")
    hint = re.sub(r"^Optional\[(.*)\]$", r"\1", hint).replace(" | None", "").replace("None | ", "")
    hint = "float" if hint in ("int | float", "float | int", "Union[int, float]") else hint
    if _PLAIN_HINT.fullmatch(hint) and (hint[0] != "L" or _literal(hint.removeprefix("Literal"))):
        return hint
    if said := re.search(r"\b(int|float|str|bool)(?:eger|ing|ean)?\b", about):
        guess = said[1]
    else:
        guess = type(ast.literal_eval(_literal(argument.default) or "0.0")).__name__
        guess = guess if guess in ("str", "bool") else "float"
        known = f"the type {hint[:40]} is not plain JSON" if hint else "it has no type hint"
        unsure.append(f"{argument.name}: {known}, so it is taken to be a {guess}")
    return guess


def _literal(source: str | None) -> str | None:
    with suppress(ValueError, SyntaxError, TypeError):
        return repr(ast.literal_eval(source or "_"))
    return None


def _read_bounds(value: Value, about: str, unsure: list[str]) -> None:
    words: list[str | None]
    if span := _RANGE.search(about):
        value.low, value.high = sorted(
            float(span[end].replace("−", "-")) for end in ("low", "high")
        )
        words = [span["unit"], span["first"]]
        if len({unit_of(word) for word in words} - {""}) > 1:
            unsure.append(f"{value.name}: the ends of “{span[0]}” have different units")
            value.low = value.high = None
    else:
        low, high = _LOW.search(about), _HIGH.search(about)
        value.low, value.high = (end and float(end[1].replace("−", "-")) for end in (low, high))
        words = [end["unit"] for end in (low, high) if end]
    suffix = value.name.rpartition("_")[2] if "_" in value.name else None
    stated = [*words, *_IN_UNIT.findall(about)]
    value.unit = next(filter(None, map(unit_of, stated)), "")
    if not value.unit and (guess := _misspelt(stated) or _in_a_name(suffix)):
        value.unit = unit_of(guess)
        unsure.append(f"{value.name}: its unit is taken to be {guess}")
    if not value.unit and value.hint.startswith("float"):
        unsure.append(f"{value.name}: no unit is stated")
    if value.low is None or value.high is None:
        unsure.append(f"{value.name}: its range is not stated in full, so it is left open")


def _misspelt(words: list[str | None]) -> str | None:
    near = (
        difflib.get_close_matches((word or "").lower(), _USUAL_UNITS, 1, 0.85) for word in words
    )
    return next((found[0] for found in near if found), None)


def _in_a_name(suffix: str | None) -> str | None:
    usual = "s ms min h mm um nm cm ml ul g mg c k rpm hz v mv bar atm deg".split()
    spelt = {"c": "°C", "k": "K", "v": "V", "mv": "mV", "hz": "Hz"}
    return spelt.get(suffix.lower(), suffix.lower()) if suffix and suffix.lower() in usual else None
