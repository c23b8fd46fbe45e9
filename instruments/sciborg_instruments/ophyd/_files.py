"""The files that a detector's asset documents point to."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from sciborg_instruments.ophyd._device import Handle

Asset = tuple[str, Mapping[str, Any]]


def collect(handle: Handle) -> list[Asset]:
    async def drained(documents: Any) -> list[Asset]:
        return [document async for document in documents]

    def all_of_them() -> Any:
        documents = handle.device.collect_asset_docs()
        return drained(documents) if hasattr(documents, "__aiter__") else list(documents)

    assets: list[Asset] = handle.call(all_of_them)
    return assets


def files_of(assets: list[Asset]) -> tuple[list[Path], list[Path]]:
    """Those that are on this host, and the places where none is."""
    found: dict[Path, None] = {}
    absent: dict[Path, None] = {}
    for name, document in assets:
        if name == "stream_resource":
            place, options = Path(unquote(urlsplit(document["uri"]).path)), document["parameters"]
        elif name == "resource":
            place = Path(document["root"], document["resource_path"])
            options = document["resource_kwargs"]
        else:
            continue
        files = _at(place, options)
        found |= dict.fromkeys(files)
        absent |= {} if files else {place: None}
    return list(found), list(absent)


def _at(place: Path, options: Mapping[str, Any]) -> list[Path]:
    """A resource is a file, or the stem of a series, or the folder of one."""
    if place.is_file():
        return [place]
    folder, stem = place.parent, place.name
    if place.is_dir():
        template = str(options.get("template", ""))
        folder, stem = place, options.get("filename") or template.partition("{")[0]
    series = folder.glob(f"{glob.escape(stem)}*") if stem else ()
    return sorted(path for path in series if path.is_file())
