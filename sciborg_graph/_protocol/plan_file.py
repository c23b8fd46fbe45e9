"""Reads a plan from JSON or YAML."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError
from sciborg_graph._base.text_file import read_text
from sciborg_graph._protocol.step import Step, parse_plan

_MAX_MEGABYTES = 64
_SHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_NOT_A_PLAN = (
    "It is a spreadsheet, and a plan is JSON or YAML: a list of steps, each with an instrument, a "
    'command and args. To work through its rows, write a protocol that reads it with rows("…").'
)


def load_plan(path: str | os.PathLike[str]) -> list[Step]:
    """The steps in a plan file. Raises InputError, naming the line or key that is wrong."""
    suffix = Path(path).suffix.lower()
    if suffix in _SHEETS[2:]:
        raise InputError(f"{path}: {_NOT_A_PLAN}")
    text = read_text(path, "plan", _MAX_MEGABYTES)
    try:
        return parse_plan(_parse(text, suffix))
    except InputError as error:
        is_a_sheet = _is_delimited(text) or (suffix in _SHEETS and "instrument:" not in text)
        raise InputError(f"{path}: {_NOT_A_PLAN if is_a_sheet else error}") from None


def _is_delimited(text: str) -> bool:
    """Whether its first line is a row of column names."""
    return bool(re.match(r"\s*[^-#{\[:\n,;\t][^{\[:\n,;\t]*([,;\t][^{\[:\n,;\t]*)+\n", text[:2000]))


def _parse(text: str, suffix: str) -> Any:
    hint = " Retype its curly quotes as plain ones." if re.search("[\u201c\u201d]", text) else ""
    if suffix == ".json" or text.lstrip()[:1] in ("{", "["):
        try:
            return _json.loads(text)
        except json.JSONDecodeError as error:
            if suffix == ".json":
                where = f"line {error.lineno}, column {error.colno}"
                raise InputError(f"It is not valid JSON at {where}: {error.msg}.{hint}") from None
        except ValueError as error:
            raise InputError(f"It cannot be read: {error}.") from None
    from sciborg_graph._protocol.yaml_file import load_yaml

    return load_yaml(text, hint)
