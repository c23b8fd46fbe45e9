"""Hands each command to the code that does it, once its paths are known to be within reach."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from sciborg_graph import DeviceError, Driver, InputError, Job, Place, needs_extra
from sciborg_instruments.xrd._reach import Reach

T = TypeVar("T")
_CIFS = "cif", "cifs", "more_cifs"
_MODULES = {
    "inspect": "_inspecting",
    "plot": "_plotting",
    "list_calibrants": "_calibrants",
    "calibrate": "_calibrating",
    "fit_one": "_calibrating",
    "load_poni": "_poni",
    "get_geometry": "_poni",
    "write_geometry": "_nominal",
    "inspect_results": "_surveying",
    "list_libraries": "_libraries",
    "integrate": "_integrating",
    "bin_one": "_one_frame",
    "refine": "_analysis.refining",
    "calculate": "_physics",
    "rank_phases": "_analysis.ranking",
    "fit_cells": "_analysis.cells",
    "refine_one": "_analysis.cells",
    "fit_peaks": "_analysis.peak_series",
    "fit_strain": "_analysis.strain",
    "find_centre": "_analysis.alignment",
}


class Cache:
    """Keeps the latest value of each kind, so that a sweep's frames share one set-up."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._latest: dict[str, tuple[Hashable, Any]] = {}
        self._seen: dict[Hashable, object] = {}

    def is_new(self, key: Hashable) -> bool:
        """True for the first thread to ask about a key."""
        mine = object()
        return self._seen.setdefault(key, mine) is mine

    def get(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if kind not in self._latest or self._latest[kind][0] != key:
                self._latest.pop(kind, None)
                self._latest[kind] = key, make()
            found: T = self._latest[kind][1]
            return found


@dataclass(frozen=True)
class Work:
    """What a command is given besides its arguments."""

    job: Job
    instrument: str
    reach: Reach
    cache: Cache
    default_folder: Path
    phases_folder: Path

    def folder(self, out: Path | None) -> Path:
        folder = out or self.default_folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {folder}: {error.strerror}. Name another for the output."
            ) from None
        return folder


class ReductionDriver(Driver):
    """`modules` says which module of `package` has the function for each command."""

    package, modules = "sciborg_instruments.xrd", _MODULES

    def __init__(self, place: Place, settings: Any) -> None:
        self._name, self._phases, self._output = (
            place.name,
            place.home / "phases",
            settings.output.absolute(),
        )
        self._folders = [*settings.folders, settings.output, self._phases]
        self._cache = Cache()

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        # The steps of one sweep share what the ledger says was named.
        parent = job.key.rpartition("/")[0] if command.endswith("_one") else job.key
        reach = self._cache.get("reach", parent, lambda: Reach.of(job, self._folders))
        named = {name: self._cifs(args[name], reach) for name in _CIFS if args.get(name)}
        given = {name: _within(reach, value) for name, value in {**args, **named}.items()}
        work = Work(job, self._name, reach, self._cache, self._output / job.run.id, self._phases)
        try:
            module = importlib.import_module(f"{self.package}.{self.modules[command]}")
            return getattr(module, command)(work, **given)
        except ModuleNotFoundError as error:
            needs_extra("xrd", str(error.name).partition(".")[0])
            raise
        except OSError as error:
            raise DeviceError(f"{error.filename or 'A file'}: {error.strerror or error}") from None

    def _cifs(self, value: Any, reach: Reach) -> Any:
        from sciborg_instruments.materials._table import as_cif

        if isinstance(value, Path):
            return as_cif(value, reach.here, self._phases)
        return [self._cifs(each, reach) for each in value]

    def stop(self) -> None:
        """Nothing moves, and the engine abandons the steps that are running."""

    def close(self) -> None:
        self._cache = Cache()


def _within(reach: Reach, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_within(reach, item) for item in value)
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: _within(reach, item) for name, item in value})
    return reach.check(value) if isinstance(value, Path) else value
