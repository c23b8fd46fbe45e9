"""Reads a text file however an editor or Windows saved it."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from sciborg_graph._base.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    text = _decode(raw)
    if text is None or "\0" in text:
        raise InputError(f"The {what} {path} is not text. Save it as plain text, in UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decode(raw: bytes) -> str | None:
    encodings = [name for mark, name in _MARKS if raw.startswith(mark)]
    if not encodings and b"\0" in raw[:2]:
        encodings = ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            return raw.decode(encoding)
        except UnicodeDecodeError:
            continue
    return None
