"""A protocol as it comes over HTTP, with its sheets."""

from __future__ import annotations

import base64
import binascii
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._journal.results import protocols_of
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.reading.reader import Protocol, read
from sciborg_graph._queue.queue import Queue

_MOST_SHEETS = 20


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class GivenProtocol(Body):
    """`sheets` has files by name, in base64. `sheets_of` names a run or a job whose sheets to use."""

    protocol: str | None = None
    inputs: dict[str, Any] = {}
    complete: bool = False
    sheets: dict[str, str] = {}
    sheets_of: str | None = None


def read_given(given: GivenProtocol, model: LabModel, queue: Queue) -> Protocol:
    """With its sheets read into it. Raises InputError. If none came, they are the server's own."""
    if given.protocol is None:
        raise InputError("Give a protocol, as its text.")
    earlier = _sheets_of(given.sheets_of, queue) if given.sheets_of else {}
    kept = {name: grid for name, grid in earlier.items() if name not in given.sheets}
    protocol = Protocol(given.protocol, given.inputs, given.complete, sheets=kept)
    if len(given.sheets) > _MOST_SHEETS:
        raise InputError(f"A protocol may come with at most {_MOST_SHEETS} sheets.")
    with tempfile.TemporaryDirectory() as folder:
        for name, content in given.sheets.items():
            _write(Path(folder), name, content)
        try:
            read(replace(protocol, folder=Path(folder) if given.sheets else None), model)
        except InputError as error:
            raise InputError(str(error).replace(folder, "the files that came with it")) from None
    return protocol


def _write(folder: Path, name: str, content: str) -> None:
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise InputError(f"A sheet cannot be called {brief(name)}. Give only its own name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(content, validate=True))
    except binascii.Error:
        raise InputError(f"The sheet {brief(name)} must be given in base64.") from None
    except (OSError, ValueError):
        raise InputError(f"The sheet {brief(name)} cannot be stored under that name.") from None


def _sheets_of(name: str, queue: Queue) -> Json:
    if queue.store.ledger.find(name) is None:
        return queue.protocol_of(name).sheets
    stored = (each.protocol or {} for each in protocols_of(queue.store.ledger, name).values())
    return {sheet: grid for each in stored for sheet, grid in each.get("sheets", {}).items()}
