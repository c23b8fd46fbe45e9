"""Reads a text file however an editor or Windows saved it."""

from __future__ import annotations

import codecs
import json
import os
from pathlib import Path

from sciborg_graph._base.errors import InputError


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


# A library that guesses an encoding from its statistics reads "5 µm" as Chinese in a short file.
codecs.register_error("sciborg.windows", _as_windows_1252)


def read_text(path: str | os.PathLike[str], what: str, max_megabytes: int) -> str:
    """The text, with Unix line ends. `what` names the file in errors, as in "plan"."""
    limit = max_megabytes * 1024 * 1024
    try:
        with Path(path).expanduser().open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(raw) > limit:
        raise InputError(f"The {what} {path} is larger than the limit of {max_megabytes} MB.")
    try:
        text = raw.decode(json.detect_encoding(raw), "sciborg.windows")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"The {what} {path} is not text. Save it as plain text, in UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
