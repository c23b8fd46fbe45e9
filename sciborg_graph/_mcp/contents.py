"""What a mounted server's tool returns besides text, kept as artifacts."""

from __future__ import annotations

import base64
import hashlib
import mimetypes
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sciborg_graph._base.files import replacing
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.driver import Job

_MOST_LINKS = 100


def kept(parts: Iterable[Any], fetch: Callable[[str], list[Any]], folder: Path, job: Job) -> Json:
    """`files` are the artifacts. The tool has run, so what cannot be kept is only a `notice`."""
    files, lost, links = [], [], 0
    for part in parts:
        try:
            if part.type == "resource_link":
                if (links := links + 1) > _MOST_LINKS:
                    raise ValueError(f"only {_MOST_LINKS} links are followed")
                contents = fetch(str(part.uri))
            else:
                contents = [getattr(part, "resource", part)] * (part.type != "text")
            files += [save(_bytes(each), each.mime_type, folder, job) for each in contents]
        except Exception as error:
            lost.append(f"{str(getattr(part, 'uri', part.type))[:200]} ({str(error)[:100]})")
    found: Json = {"files": files} if files else {}
    return found | ({"notice": f"Not kept: {'; '.join(lost[:5])}."} if lost else {})


def save(content: bytes, kind: str | None, folder: Path, job: Job) -> str:
    """Named by its hash, since a server may not choose where anything is written."""
    suffix = mimetypes.guess_extension((kind or "").partition(";")[0]) or ".bin"
    path = folder / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(content)
    job.artifact(path)
    return str(path)


def _bytes(content: Any) -> bytes:
    if (text := getattr(content, "text", None)) is not None:
        return str(text).encode(errors="replace")
    return base64.b64decode(content.blob if hasattr(content, "blob") else content.data)
