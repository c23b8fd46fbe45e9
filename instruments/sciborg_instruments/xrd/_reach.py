"""Holds a model to the folders that the lab or a person named."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sciborg_graph import InputError, Job

_OPENS = r"(?<![^\s\"'`“(,;=:])"
_CLOSES = r"/?(?=$|[\"'`”),;]|[.:!?]*(?:\s|$))"


@dataclass(frozen=True)
class Reach:
    """`named` is None when no model chooses the steps, and then nothing is held back."""

    folders: tuple[Path, ...] = ()
    named: str | None = None
    here: Path = Path()

    @classmethod
    def of(cls, job: Job, folders: Sequence[Path]) -> Reach:
        if not job.run.driven_by_model:
            return cls(here=job.run.folder)
        return cls(tuple(map(_real, folders)), "\n".join(job.run.named_by_user), job.run.folder)

    def check(self, path: Path) -> Path:
        """The path, made absolute. Links are followed before it is judged."""
        if "\0" in str(path):
            raise InputError("A path cannot contain a null character.")
        path = (self.here / os.path.expanduser(path)).absolute()  # noqa: PTH111 - leaves an unknown ~name
        if self.named is None:
            return path
        real = _real(path)
        if any(real.is_relative_to(folder) for folder in self.folders):
            return path
        for place in (path, *path.parents[:-1], real, *real.parents[:-1]):
            if real.is_relative_to(_real(place)) and self._is_named(place, self.named):
                return path
        raise InputError(
            f"{path} is outside the folders that the request and the lab name. "
            "Name it in the request, or add it to `folders` in the lab file."
        )

    def _is_named(self, place: Path, text: str) -> bool:
        """By itself, or as the folder that a pattern such as `run/*.tif` searches."""
        for spelling in _spellings(place, self.here):
            start = _OPENS + re.escape(spelling)
            if re.search(start + _CLOSES, text) or re.search(start + r"/[^\s/]*[*?[]\S", text):
                return True
            if re.search(start + r"/[^\s/]*\*", text):
                return True
        return place == self.here and bool(re.search(_OPENS + r"[\w.-]*\*[\w*-]*\.\w", text))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _spellings(place: Path, here: Path) -> Iterator[str]:
    yield str(place)
    relative = os.path.relpath(place, here)
    if relative.strip("./"):
        yield from (relative, f"./{relative}", str(here / relative))
    if place != Path.home() and place.is_relative_to(Path.home()):
        yield f"~/{place.relative_to(Path.home())}"
