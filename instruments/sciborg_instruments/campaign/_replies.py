"""Reads the JSON in a model's reply, as models write it."""

from __future__ import annotations

import json
import re
from typing import Any

MAX_REPLY = 1_000_000
_MOST_OBJECTS = 50
# JSON reads the start of \beta, \frac, \nabla, \rho and \theta as control characters.
_LATEX = (
    "bar begin beta big bigl bigr binom bm bmod boldsymbol bot boxed bullet forall frac "
    "nabla neg neq notin rangle rceil rfloor rho right rightarrow "
    "tanh tau text textbf textit textrm texttt tfrac theta tilde times"
).split()
_BACKSLASH = re.compile(
    rf'\\(?:(?!(?:{"|".join(_LATEX)})(?![A-Za-z_]))(?P<escape>["\\/bfnrt]|u[0-9a-fA-F]{{4}}))?'
)
_STRING_OR_LAST_COMMA = re.compile(r'(?s)("(?:[^"\\]|\\.)*+")|,(?=\s*[}\]])')


class Rejected(Exception):
    """A proposal that the harness does not take. Its text goes back to the proposer."""


def json_in(reply: str, key: str = "") -> dict[str, Any]:
    """The last JSON object in a reply that has `key`, whatever prose surrounds it.

    LaTeX's backslashes and a comma before a closing bracket are read as they were meant.
    """
    text = _BACKSLASH.sub(lambda m: m[0] if m["escape"] else "\\\\", reply[:MAX_REPLY])
    found: list[dict[str, Any]] = []
    problem = "the reply holds no JSON object"
    for _ in range(_MOST_OBJECTS):
        if not (start := re.search(r'\{\s*"', text)):
            break
        text = text[start.start() :]
        try:
            value, text = _first(text)
            found.append(value)
        except (ValueError, RecursionError) as error:
            problem, text = f"the reply is not valid JSON ({error})", text[1:]
            if not key:  # what follows may be only a part of this object
                break
    if wanted := [value for value in found if not key or key in value]:
        return wanted[-1]
    if found and "valid" not in problem:
        return found[-1]
    raise Rejected(problem)


def _first(text: str) -> tuple[dict[str, Any], str]:
    decoder = json.JSONDecoder(strict=False)
    try:
        value, end = decoder.raw_decode(text)
    except ValueError:
        text = _STRING_OR_LAST_COMMA.sub(lambda match: match[1] or "", text)
        value, end = decoder.raw_decode(text)
    return value, text[end:]
