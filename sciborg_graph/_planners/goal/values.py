"""Binds the values in a request to commands' arguments, by dimension and by name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.parameter import Parameter
from sciborg_graph._text import number_words
from sciborg_graph._text.numbers import Number, find_numbers
from sciborg_graph._text.wording import stem, words_of

_TEXT = re.compile(
    r"\"(?P<double>[^\"\n]{1,500})\"|(?<!\w)'(?P<single>[^'\n]{1,500})'(?!\w)"
    r"|\u201c(?P<curly>[^\u201d\n]{1,500})\u201d|`(?P<code>[^`\n]{1,500})`|(?P<bare>[^\s\"'`,;()]+)"
)
_LOOKS_LIKE_A_PATH = re.compile(
    r"(?:~|\.{0,2})/\S*[A-Za-z].*|.*[A-Za-z_].*\.[A-Za-z][A-Za-z0-9]{1,6}"
)
_ORDINAL = re.compile(
    rf"(?i)\b(?:({'|'.join(number_words.ORDINALS)})|(\d{{1,3}})(?:st|nd|rd|th)) (\w+)"
)
_NOT_FINITE = re.compile(r"(?i)(?:-|\b(?:negative |minus ))?\b(?:nan|inf|infinity)\b")
_BETWEEN = {
    "of",
    "to",
    "at",
    "is",
    "the",
    "a",
    "number",
    "no",
    "nr",
    "for",
    "be",
    "should",
    "as",
    "by",
    "in",
}
_BACKWARDS = re.compile(
    r"(?i)\b(?:back(?:wards?)?|down(?:wards?)?|negative|reverse|lower|retract)\b"
)
_RELATIVE = re.compile(r"(?i)\bby (?:a |an )?\w* ?\w* ?(?:of )?$|\b(?:another|extra|additional) $")
_RELATIVE_AFTER = re.compile(
    r"(?i) (?:more|less|further|longer|shorter|higher|lower|hotter|cooler|faster|slower)\b"
)
_WAY = r"((?:for|back|up|down)wards?|back|up|down|ahead|left|right(?! now| away))\b"
_WAY_AFTER = re.compile(rf"(?i) (?:to the )?{_WAY}")
_WAY_BEFORE = re.compile(rf"(?i)\b{_WAY} (?:by )?$")


@dataclass(frozen=True)
class Value:
    """Something in a request that could be an argument.

    Attributes:
        kind: "number", "path", "text" (it was in quotes) or "choice".
        labels: the stems of the words that name it, as "vial" does in "vial 3".
        relative: whether it is a change ("by 5 mm", "5 min longer") and not a level.
        absolute: whether it is plainly a level ("to 5 mm").
    """

    kind: str
    text: str
    start: int
    end: int
    number: Number | None = None
    labels: frozenset[str] = frozenset()
    relative: bool = False
    absolute: bool = False


def labels_of(parameter: Parameter) -> set[str]:
    return {stem(w) for name in (parameter.name, *parameter.marks.words) for w in words_of(name)}


def find_values(
    request: str, parameters: Sequence[Parameter], data: Mapping[str, Any]
) -> list[Value]:
    units = {_units.symbol(parameter.unit(data)) for parameter in parameters}
    changes = [parameter.unit(data) for parameter in parameters if takes_a_change(parameter)]
    known = {label for parameter in parameters for label in labels_of(parameter)}
    values = list(_texts(request, parameters))
    text = request
    for value in values:
        text = text[: value.start] + "x" * (value.end - value.start) + text[value.end :]
    # The "two" of "two theta" is part of an argument's name.
    for name in (p.name for p in parameters if "_" in p.name):
        text = re.sub(rf"(?i)\b{name.replace('_', '[ _-]')}\b", lambda m: "x" * len(m[0]), text)
    # "vial3" is a vial, though CeO2 is a name.
    text = re.sub(
        r"\b([^\W\d_]+)[_-]?(?=\d)",
        lambda m: m[0][:-1] + "#" if stem(m[1]) in known and len(m[1]) > 2 else m[0],
        text,
    )
    # In a request typed in capitals, H and S are not henries and siemens.
    text = re.sub(r"(?<=\d) ?[HS]\b", lambda m: m[0] if m[0][-1] in units else m[0].lower(), text)
    for match in _ORDINAL.finditer(text):
        if stem(match[3]) in known:
            count = number_words.ORDINALS[match[1].lower()] if match[1] else int(match[2])
            number = Number(match[0], *match.span(), ((count, 1.0),))
            values.append(
                Value("number", match[0], *match.span(), number, frozenset([stem(match[3])]))
            )
    for match in _NOT_FINITE.finditer(text):
        number = Number(match[0], *match.span(), ((float("nan"), 1.0),))
        values.append(
            Value("number", match[0], *match.span(), number, _labels(text, request, number, known))
        )
    for number in find_numbers(text, units):
        labels = _labels(text, request, number, known) or _counted(text, number, parameters)
        taken = any(value.start <= number.start < value.end for value in values)
        # "One moment", "this one" and "half-way" give no value.
        idiom = number.in_words and not number.unit and not labels and number.value <= 1
        if not taken and not idiom:
            before, after = text[: number.start][-30:], text[number.end :]
            relative = (
                _RELATIVE.search(before) or _RELATIVE_AFTER.match(after) or " more " in number.text
            )
            absolute = before.lower().endswith(" to ")
            way = _WAY_AFTER.match(request, number.end) or _WAY_BEFORE.search(
                request, 0, number.start
            )
            if way and any(_units.compatible(number.unit or unit, unit) for unit in changes):
                # Nothing says which sign "left" has, so that value suits no argument.
                relative, absolute = way, absolute or way[1].lower() in ("left", "right")
            span = number.start, number.end
            values.append(
                Value("number", number.text, *span, number, labels, bool(relative), absolute)
            )
    return sorted(values, key=lambda value: value.start)


def _texts(request: str, parameters: Sequence[Parameter]) -> Iterator[Value]:
    choices = {
        str(choice).lower(): choice
        for item in parameters
        for choice in item.choices
        if isinstance(choice, str)
    }
    takes_paths = any(item.is_path for item in parameters)
    takes_text = any(item.kind == "string" and not item.choices for item in parameters)
    for match in _TEXT.finditer(request):
        text = match[match.lastgroup or 0]
        if match["bare"] == "." and request[: match.start()][-1:].strip():
            continue  # a full stop after a bracket or a quote, and not the current folder
        text = text.rstrip(".:!?") or text if match["bare"] else text
        span = (match.start(), match.start() + len(text) if match["bare"] else match.end())
        before = frozenset(
            stem(word) for word in words_of(request[: match.start()][-40:].rpartition("/")[2])[-3:]
        )
        if text.lower() in choices or stem(text) in choices:
            yield Value("choice", choices.get(text.lower()) or choices[stem(text)], *span)
        elif takes_paths and _is_a_path(text, quoted=not match["bare"]):
            yield Value("path", text, *span, labels=before)
        elif takes_text and not match["bare"]:
            yield Value("text", text, *span, labels=before)


def _is_a_path(text: str, *, quoted: bool) -> bool:
    try:
        exists = (quoted or bool(re.search(r"[/_.]", text))) and Path(text).expanduser().exists()
    except (OSError, RuntimeError, ValueError):
        return False
    return exists or bool(_LOOKS_LIKE_A_PATH.fullmatch(text)) or ("/" in text and text[-1] in "/*")


def _labels(text: str, request: str, number: Number, known: set[str]) -> frozenset[str]:
    start = max(0, number.start - 40)
    clause = re.split(r"[,;/\d(]|\.(?<!no\.)(?<!No\.)", text[start : number.start])[-1]
    words = [
        w for w in words_of(request[number.start - len(clause) : number.start]) if w not in _BETWEEN
    ]
    following = words_of(re.split(r"[,;./\d]", text[number.end : number.end + 30])[0])
    following = [word for word in following[:2] if word != "of"][:1] if number.unit else []
    return frozenset(stem(word) for word in (*words[-1:], *following)) & known


def _counted(text: str, number: Number, parameters: Sequence[Parameter]) -> frozenset[str]:
    """ "500 bins" gives `bins`, but "3 vials" is no value for `vial`."""
    plurals = {n for p in parameters for n in (p.name, *p.marks.words) if n.endswith("s")}
    following = re.match(r" (\w+)", text[number.end :])
    return frozenset([stem(following[1])] if following and following[1].lower() in plurals else [])


def fit(value: Value, parameter: Parameter, data: Mapping[str, Any]) -> int:
    """How well a value suits an argument: 0 not at all, 1 at a guess, more by kind and by name."""
    named = bool(value.labels & labels_of(parameter))
    if value.number is None:
        suits = {
            "choice": value.text in parameter.choices,
            "path": parameter.is_path,
            "text": parameter.kind == "string" and not parameter.choices and not parameter.is_path,
        }[value.kind]
        return suits * (2 + named)
    if not parameter.numeric:
        return 0
    declared, given = parameter.unit(data), value.number.unit
    if given:
        return (2 + named) * bool(declared and _units.compatible(given, declared))
    if named or value.labels:
        return 3 * named
    implied = value.number.implied_unit
    return 2 if implied and declared and _units.compatible(implied, declared) else 1


def argument(value: Value, parameter: Parameter, data: Mapping[str, Any], sentence: str) -> Any:
    """The value as the argument takes it. Anything doubtful is left as text for the gate to refuse."""
    number = value.number
    if number is None:
        return str(Path(value.text).expanduser().absolute()) if value.kind == "path" else value.text
    declared = parameter.unit(data)
    given = number.unit or (
        number.implied_unit if _units.compatible(number.implied_unit, declared) else ""
    )
    readings = [
        _units.convert(x, given, declared) if given and x == x else x for x, _ in number.readings
    ]
    # Of 1500 and 1.5, "1,500" means the one that is within bounds, if only one is.
    possible = [x for x in readings if parameter.accepts(x)] if len(readings) > 1 else readings
    if len(possible) != 1 or possible[0] != possible[0]:
        return number.text
    reading = possible[0]
    signed = number.text[0] in "+-−–" or reading < 0
    if (
        not signed
        and _BACKWARDS.search(sentence)
        and takes_a_change(parameter)
        and parameter.accepts(-reading)
    ):
        return -reading
    return reading


def takes_a_change(parameter: Parameter) -> bool:
    """Whether the argument is a difference, going by its name."""
    return bool(
        labels_of(parameter)
        & {
            stem(w)
            for w in ("distance", "offset", "change", "delta", "step", "increment", "amount")
        }
    )
