"""PyMeasure's properties, which `control`, `measurement` and `setting` make, and its channels."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sciborg_graph._adopt.members import Argument, Method
from sciborg_graph._adopt.modules import constant

_PARAMETERS = {
    "control": "get_command set_command docs validator values map_values".split(),
    "measurement": "get_command docs values map_values".split(),
    "setting": "set_command docs validator values map_values".split(),
    "ChannelCreator": ["cls", "id"],
    "MultiChannelCreator": ["cls", "id", "prefix"],
}
_FORMATS = {"d": "int", "i": "int", "s": "str", "f": "float", "g": "float", "e": "float"}
_MOST_CHOICES = 60

Names = Mapping[str, ast.expr]


def made_by(node: ast.AST) -> tuple[str, dict[str, ast.expr]] | None:
    """Which of PyMeasure's makers a call is, and its arguments by name."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return None
    if (order := _PARAMETERS.get(node.func.attr)) is None:
        return None
    named = {word.arg: word.value for word in node.keywords if word.arg}
    return node.func.attr, dict(zip(order, node.args, strict=False)) | named


def restated_in(constructor: ast.AST) -> dict[str, ast.expr]:
    """What a constructor always assigns to `self`, by paths such as "ch_1.voltage_values"."""
    found = {}
    for node in getattr(constructor, "body", []):
        for target in node.targets if isinstance(node, ast.Assign) else ():
            path = re.sub(r"channels\['?(\w+)'?\]", r"ch_\1", ast.unparse(target))
            if path.startswith("self.") and path.endswith(("_values", "_validator")):
                found[path.removeprefix("self.")] = node.value
    return found


def channel_names(name: str, maker: str, given: Names, names: Names) -> list[str]:
    """Raises ValueError if they are known only when it runs."""
    if maker == "ChannelCreator":
        return [name]
    prefix = constant(given["prefix"], names) if "prefix" in given else "ch_"
    found = [f"{prefix}{each}" for each in constant(given.get("id", ast.Pass()), names)]  # type: ignore[arg-type]
    if not all(each.isidentifier() for each in found):
        raise ValueError("they are not names")
    return found


def sides_of(name: str, maker: str, given: Names, names: Names) -> list[Method]:
    """The commands that set and get a property. A class may restate `values` as `NAME_values`."""
    given = {
        **given,
        **{k: names[f"{name}_{k}"] for k in ("values", "validator") if f"{name}_{k}" in names},
    }
    doc = " ".join(_text(given.get("docs"), names).split())[:5000]
    can_get, can_set = (
        key in given and ast.unparse(given[key]) != "None" for key in ("get_command", "set_command")
    )
    sides = []
    if can_set:
        oddities: list[str] = []
        if argument := _argument(name, given, names, doc, oddities):
            sides.append(
                Method(
                    f"set_{name}",
                    doc,
                    [argument],
                    name,
                    "set",
                    reads_back=can_get,
                    oddities=oddities,
                )
            )
    return sides + [Method(f"get_{name}", doc, [], name, "get")] * can_get


def _text(node: ast.expr | None, names: Names) -> str:
    with suppress(ValueError):
        return str(constant(node, names)) if node else ""
    parts = ast.walk(node) if node else ()
    return " ".join(
        p.value for p in parts if isinstance(p, ast.Constant) and isinstance(p.value, str)
    )


def _argument(
    name: str, given: Names, names: Names, doc: str, oddities: list[str]
) -> Argument | None:
    """None for a setting that takes several values at once."""
    blanks = re.findall(r"%[-+ #0-9.]*([a-zA-Z])", _text(given["set_command"], names))
    if len(blanks) > 1:
        return None
    hint = _FORMATS.get(blanks[0].lower()) if blanks else None
    if said := re.search(r"\((bool|int|float)\b|\b(bool)ean\b", doc):
        hint = said[1] or said[2] if hint in (None, "str") or "bool" in said[0] else hint
    validator = ast.unparse(given["validator"]) if "validator" in given else ""
    values: Any = None
    try:
        values = constant(given["values"], names) if "values" in given else None
    except ValueError:
        oddities.append(f"{name}: its values, {ast.unparse(given['values'])[:40]}, were not read")
    is_numeric = isinstance(values, list | range | dict) and all(
        type(v) in (int, float) for v in values
    )
    is_a_range = re.fullmatch(r"(\w+\.)*\w*range\w*", validator) or isinstance(values, range)
    if values and is_numeric and is_a_range and getattr(values, "step", 1) == 1:
        kind = "int" if hint == "int" and "set_process" not in given else "float"
        return Argument(name, kind, None, limits=(min(values), max(values)))
    is_a_set = isinstance(values, dict) or re.fullmatch(r"(\w+\.)*\w*discrete_set", validator)
    if values and is_a_set and isinstance(values, list | range | dict):
        if any(type(value) is bool for value in values):
            return Argument(name, "bool", None)
        choices = (
            [float(v) for v in values] if is_numeric and float in map(type, values) else [*values]
        )
        words = [choice for choice in choices if isinstance(choice, str)]
        if len(choices) <= _MOST_CHOICES and (is_numeric or words):
            return Argument(name, f"Literal{choices if is_numeric else words!r}", None)
    return Argument(name, hint, None)
