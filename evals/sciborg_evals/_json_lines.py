"""Reads the files that suites take their cases from."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sciborg_graph import InputError, read_text


def json_lines(path: Path, what: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. Blank lines are passed over."""
    lines = read_text(path, what, 10).split("\n")
    if not any(map(str.strip, lines)):
        raise InputError(f"The {what} {path} is empty.")
    for number, line in enumerate(lines, 1):
        try:
            found = json.loads(line) if line.strip() else None
        except (ValueError, RecursionError):
            found = line
        if isinstance(found, dict):
            yield number, found
        elif found is not None:
            raise InputError(f"{path}, line {number}: each line must be one JSON object.")
