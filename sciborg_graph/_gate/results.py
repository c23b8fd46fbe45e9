"""Turns what a driver returned into JSON for a receipt, with nothing dropped or cut."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import DeviceError
from sciborg_graph._base.files import replacing
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.driver import Job
from sciborg_graph._journal.database import storage_errors

MOST_INLINE = 10_000


class ResultReader:
    """Reads one result. An array of more than `MOST_INLINE` values goes into an artifact.

    Attributes:
        units: the unit of each `result.NAME`. Those that are declared are converted to.
    """

    def __init__(self, job: Job, folder: Path, units: Mapping[str, str]) -> None:
        self._job, self._folder, self.units = job, folder, dict(units)
        self._saved = 0

    def read(self, result: Any) -> Json:
        if result is None:
            return {}
        fields = _fields(result)
        read: Json = self._value({"value": result} if fields is None else fields, "result")
        return read

    def _value(self, value: Any, path: str) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if (fields := _fields(value)) is not None:
            return {str(key): self._value(item, f"{path}.{key}") for key, item in fields.items()}
        if isinstance(value, list | tuple):
            return [self._value(item, path) for item in value]
        if hasattr(value, "magnitude") and (
            path in self.units or hasattr(value.magnitude, "shape")
        ):
            value = self._magnitude(value, path)
        if hasattr(value, "__array__") and not hasattr(value, "magnitude"):
            return self._array(value.__array__())
        return _json.plain(value, float)

    def _magnitude(self, quantity: Any, path: str) -> Any:
        if path not in self.units:
            if not quantity.magnitude.shape:
                return quantity
            self.units[path] = f"{quantity.units:~C}"
            return quantity.magnitude
        try:
            return quantity.to(str(_units.resolve(self.units[path]))).magnitude
        except TypeError:
            wanted = _units.symbol(self.units[path])
            raise DeviceError(f"its {path} is in {quantity.units:~C}, not in {wanted}") from None

    def _array(self, array: Any) -> Any:
        if array.size <= MOST_INLINE or array.dtype.hasobject:
            return _json.plain(array.tolist(), float)
        import numpy

        self._saved += 1
        path = self._folder / f"{_json.digest(self._job.key)}-{self._saved}.npy"
        with storage_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft, draft.open("wb") as file:
                numpy.save(file, array, allow_pickle=False)
            self._job.artifact(path)
        return {"file": str(path), "shape": list(array.shape)}


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "model_dump"):
        dumped = value.model_dump()
        return dumped if isinstance(dumped, dict) else None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # A table keeps its columns' names.
    return dict(value.items()) if hasattr(value, "columns") and hasattr(value, "items") else None
