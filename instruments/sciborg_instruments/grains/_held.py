"""Ties each stage to the files that the one before it left."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from sciborg_graph import InputError
from sciborg_instruments.xrd._driver import Work


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def holding(work: Work, **files: Path) -> dict[str, Any]:
    """The machine's data once it holds these files."""
    digests = work.job.expected["digests"] | {name: _digest(path) for name, path in files.items()}
    return {name: str(path) for name, path in files.items()} | {"digests": digests}


def held(work: Work, name: str) -> Path:
    path = Path(work.job.expected[name])
    if not path.is_file() or _digest(path) != work.job.expected["digests"][name]:
        raise InputError(f"{path} has changed or gone since its stage ran. Run that stage again.")
    work.job.input(path)
    return path
