"""Keeps the index up with the folder, and answers from it."""

from __future__ import annotations

import os
import re
import sysconfig
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sciborg_graph import DeviceError, Driver, InputError, Job, needs_extra
from sciborg_graph.retrieval import Index, Passage, Section
from sciborg_instruments.documents._reading import SUFFIXES, sections_of

Json = dict[str, Any]
MOST_FILES = 20_000
_RUNS_RECALLED = 2000
_RECALLED = "Recalled from earlier runs:"
# A passage that has most of the question's own words is an answer at a lower cosine.
_CREDIT_FOR_WORDS = 0.3
_MANUAL = "sciborg-manual:"
_NEARLY_THE_BEST = 0.1
_CREDIT_FOR_A_TERM = 0.25


class Librarian(Driver):
    def __init__(self, settings: Any, home: Path) -> None:
        self._settings, self._home = settings, home
        self._folder: Path = settings.folder.absolute()
        self._collection = f"folder{'+manual' * settings.manual}:{self._folder}"

    def index(self, job: Job) -> Json:
        files, skipped = self._refresh(job)
        found = {"files": files - len(skipped), "passages": self._index.count(self._collection)}
        return found | {"skipped": skipped, "notice": _skipped_text(skipped) or None}

    def search(self, question: str, count: int, job: Job) -> Json:
        _, skipped = self._refresh(job)
        passages = self._index.search(self._collection, question, count)
        passages = self._answering(_terms_first(passages, question))
        # The manual is long and on other matters, so its nearest passages are often beside the point.
        bar = max(map(_closeness, passages), default=0) - _NEARLY_THE_BEST
        passages = [p for p in passages if not p.source.startswith(_MANUAL) or _closeness(p) >= bar]
        for passage in passages:
            job.input(self._path(passage.source))
        places = list(dict.fromkeys(map(_place, passages)))
        said = f"Sources: {'; '.join(places)}." if places else "The documents do not answer this."
        return {
            "answered": bool(passages),
            "best": f"“{passages[0].text}” ({places[0]})" if passages else None,
            "passages": [{"file": p.source, "page": p.page, "text": p.text} for p in passages],
            "notice": f"{said} {_skipped_text(skipped)}".strip(),
        }

    def recall(self, question: str, count: int, job: Job) -> Json:
        # What was only recalled before must not come back as something that was done.
        runs = {
            run: (request, answer)
            for run, request, answer in job.run.earlier_runs(_RUNS_RECALLED)
            if _RECALLED not in answer
        }

        def read(run: str) -> list[Section]:
            job.sleep(0)
            return [Section(runs[run][1][:3000], heading=runs[run][0])]

        self._index.update("runs", dict.fromkeys(runs, ""), read)
        passages = self._answering(self._index.search("runs", question, 3 * count))
        best = list(dict.fromkeys(passage.source for passage in passages))[:count]
        said = f"{', '.join(best)}. This is history, not the state now" if best else "none matches"
        return {
            "answered": bool(best),
            "best": f"“{runs[best[0]][1][:1000]}” (run {best[0]})" if best else None,
            "runs": [{"run": r, "request": runs[r][0], "answer": runs[r][1][:1000]} for r in best],
            "notice": f"{_RECALLED} {said}.",
        }

    def stop(self) -> None:
        """Indexing ends between files when its step is stopped, and keeps what it has done."""

    def close(self) -> None:
        if "_index" in vars(self):
            self._index.close()

    @cached_property
    def _index(self) -> Index:
        needs_extra("retrieval", "bs4", "pypdfium2")
        return Index(self._home / "index.sqlite", self._settings.model, self._settings.base_url)

    def _answering(self, passages: list[Passage]) -> list[Passage]:
        least = self._settings.least_similarity
        return passages if any(_closeness(passage) >= least for passage in passages) else []

    def _path(self, name: str) -> Path:
        if self._settings.manual and name.startswith(_MANUAL):
            return _manual() / name.removeprefix(_MANUAL)
        return self._folder / name

    def _refresh(self, job: Job) -> tuple[int, dict[str, str]]:
        versions = self._versions()
        order = {name: number for number, name in enumerate(versions)}

        def read(name: str) -> list[Section]:
            job.sleep(0)
            job.progress(order[name] / len(order), f"reading {name}")
            return sections_of(self._path(name))

        return len(versions), self._index.update(self._collection, versions, read)

    def _versions(self) -> dict[str, str]:
        optional = self._settings.manual and self._folder.name == "documents"  # the default
        if not self._folder.is_dir() and not optional:
            raise DeviceError(f"{self._folder} is not a folder. Set `folder` in the lab file")
        versions = {}
        for parent, folders, names in os.walk(self._folder):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(parent, name) for name in sorted(names)):
                name = path.relative_to(self._folder).as_posix()
                hidden = path.name.startswith((".", "~$")) or name != _printable(name)
                if path.suffix.lower() in SUFFIXES and not hidden and path.is_file():
                    versions[name] = _version(path)
            if len(versions) > MOST_FILES:
                raise InputError(f"{self._folder} has over {MOST_FILES:,} documents. Name a part.")
        for path in sorted(_manual().glob("*.md")) if self._settings.manual else ():
            versions[_MANUAL + path.name] = _version(path)
        return versions


def _manual() -> Path:
    """Beside the code in a checkout, and otherwise where the wheel put it."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    installed = (Path(sysconfig.get_path("data", s), "share/sciborg-graph/manual") for s in schemes)
    for folder in (Path(__file__).parents[3] / "docs", *installed):
        if (folder / "primer.md").is_file():
            return folder
    raise DeviceError("The manual is not installed. Install sciborg-graph again")


def _version(path: Path) -> str:
    about = path.stat()
    return f"{about.st_size} {about.st_mtime_ns} {about.st_ctime_ns}"


def _terms_first(passages: list[Passage], question: str) -> list[Passage]:
    """Vectors know little jargon, and stems confuse it with plain words. The primer explains its
    terms, so there a passage with all of the question, and its longest word as written, is nearer."""
    term = max(re.findall(r"\w+", question.lower()), key=len, default="")
    explaining = [
        p
        for p in passages
        if p.source == f"{_MANUAL}primer.md"
        and p.coverage == 1
        and term in re.findall(r"\w+", f"{p.heading} {p.text}".lower())
    ]
    first = [replace(p, similarity=p.similarity + _CREDIT_FOR_A_TERM) for p in explaining]
    return first + [passage for passage in passages if passage not in explaining]


def _closeness(passage: Passage) -> float:
    return passage.similarity + _CREDIT_FOR_WORDS * (passage.coverage - 0.5)


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()


def _place(passage: Passage) -> str:
    if passage.page is not None:
        return f"{passage.source}, page {passage.page}"
    section = passage.heading.rpartition(" > ")[2]
    return f"{passage.source}, “{section}”" if " > " in passage.heading else passage.source


def _skipped_text(skipped: dict[str, str]) -> str:
    named = [f"{name} ({why.rstrip('.')})" for name, why in list(skipped.items())[:5]]
    more = f", and {len(skipped) - 5} more" * (len(skipped) > 5)
    return f"Skipped: {'; '.join(named)}{more}." if skipped else ""
