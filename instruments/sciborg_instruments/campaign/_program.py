"""A candidate program: a few files, named by their hash."""

from __future__ import annotations

import difflib
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sciborg_graph import DeviceError, InputError, read_text, replacing
from sciborg_instruments.campaign._replies import Rejected

MAX_MEGABYTES = 20
MARKER = re.compile(r"(?m)^[^\w\n]*EVOLVE-BLOCK-(START|END)\b.*$")
_SOURCE = {".py", ".c", ".cpp", ".rs", ".go", ".jl", ".r", ".f90", ".js", ".toml", ".txt", ".md"}


def files_under(folder: Path) -> Iterator[Path]:
    """The files that belong to a task or a program: not the hidden ones, nor caches."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if belongs(Path(parent, name)))
        yield from (Path(parent, n) for n in sorted(names) if belongs(Path(parent, n)))


def belongs(path: Path) -> bool:
    return not (
        path.name.startswith(".")
        or path.name == "__pycache__"
        or os.path.exists(path / "pyvenv.cfg")  # noqa: PTH110 - Path.exists can raise
    )


def write_json(path: Path, value: Any) -> Path:
    """Write a file whole, so that a crash leaves the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    return path


@dataclass(frozen=True)
class Program:
    """Each file's text by its relative path. Bytes that are not text survive as surrogates."""

    files: Mapping[str, str]

    @classmethod
    def read(cls, folder: Path, names: list[str] | None = None) -> Program:
        paths = [folder / name for name in names] if names else list(files_under(folder))
        try:
            for path in paths:
                if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
                    raise InputError(f"{path} is not a plain file inside {folder}.")
            if sum(path.stat().st_size for path in paths) > MAX_MEGABYTES * 2**20:
                raise InputError(f"The program in {folder} is larger than {MAX_MEGABYTES} MB.")
            return cls({path.relative_to(folder).as_posix(): text_of(path) for path in paths})
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(dict(self.files), sort_keys=True).encode()).hexdigest()[
            :24
        ]

    def write(self, folder: Path) -> list[Path]:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode("utf-8", "surrogateescape"))
        return [folder / name for name in self.files]

    def store(self, out: Path) -> str:
        """Keep it among the programs of the campaign in `out`. Returns its id."""
        return Programs(out).put(self)

    @classmethod
    def stored(cls, out: Path, program_id: str) -> Program:
        return Programs(out).get(program_id)

    def sources(self) -> dict[str, str]:
        """The files that are text."""
        return {name: text for name, text in self.files.items() if "\0" not in text}

    def editable_spans(self, initial: Program | None = None) -> dict[str, list[tuple[int, int]]]:
        """Where each file may change: anywhere, if there are no markers or `initial` lacks it."""
        sources = self.sources()
        if initial is not None:
            given = Program({name: sources[name] for name in sources if name in initial.files})
            added = {n: [(0, len(text))] for n, text in sources.items() if n not in initial.files}
            return given.editable_spans() | added
        if not any(MARKER.search(text) for text in sources.values()):
            return {n: [(0, len(text))] for n, text in sources.items() if n != "program_spec.toml"}
        spans = {}
        for name, text in sources.items():
            markers = list(MARKER.finditer(text))
            if [marker[1] for marker in markers] != ["START", "END"] * (len(markers) // 2):
                raise Rejected(f"the EVOLVE-BLOCK markers in {name} do not pair up")
            pairs = zip(markers[::2], markers[1::2], strict=True)
            spans[name] = [(start.end() + 1, end.start()) for start, end in pairs]
        return spans

    def diff_from(self, other: Program) -> str:
        return "\n".join(
            line
            for name in other.sources() | self.sources()
            for old, new in [(each.files.get(name, "").splitlines() for each in (other, self))]
            for line in difflib.unified_diff(old, new, name, name, lineterm="")
        )


def replace_folder(program: Program, folder: Path) -> list[Path]:
    """Make a folder hold just a program, with no moment at which a file of it is missing."""
    for name, text in program.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as draft:
            draft.write_bytes(text.encode("utf-8", "surrogateescape"))
    paths = [folder / name for name in program.files]
    for stale in set(files_under(folder)) - set(paths):
        stale.unlink()
    return paths


def clipped(text: str, most: int) -> str:
    """The start and the end of a long text, saying how much is left out."""
    if len(text) <= most:
        return text
    return (
        f"{text[: most // 3]}\n[{len(text) - most} characters left out]\n{text[most // 3 - most :]}"
    )


def text_of(path: Path) -> str:
    if path.suffix.lower() in _SOURCE:
        return read_text(path, "program", MAX_MEGABYTES)
    return path.read_bytes().decode("utf-8", "surrogateescape")


class Programs:
    """Every program of a campaign, each in a folder named by its hash."""

    def __init__(self, out: Path) -> None:
        self._root = out / "programs"

    def folder(self, program_id: str) -> Path:
        return self._root / program_id

    def put(self, program: Program) -> str:
        if not self.folder(program.id).exists():
            self._root.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=self._root, prefix="."))
            program.write(draft)
            try:
                draft.rename(self.folder(program.id))
            except OSError:  # another worker made the same program
                shutil.rmtree(draft)
        return program.id

    def get(self, program_id: str) -> Program:
        folder = self.folder(program_id)
        program = Program(
            {
                path.relative_to(folder).as_posix(): path.read_bytes().decode(
                    "utf-8", "surrogateescape"
                )
                for path in files_under(folder)
            }
        )
        if program.id != program_id:
            raise DeviceError(f"the stored program {folder} was altered or removed")
        return program
