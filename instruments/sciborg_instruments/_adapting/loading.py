"""Finds a user's device by `module:object`, and stands in for one that cannot be used."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator
from statemachine import State

from sciborg_graph import (
    DeviceError,
    Driver,
    Instrument,
    Job,
    Place,
    Reading,
    SciborgError,
    Stopped,
)
from sciborg_instruments._adapting.declaring import chart_of, declared, model_of


class Unusable(DeviceError):
    """A device cannot be imported, reached or understood. The message has the fix."""


def _names_an_object(text: str) -> str:
    module, _, name = text.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise ValueError('it must be "module:object", such as "beamline:stage"')
    return text


ObjectName = Annotated[str, AfterValidator(_names_an_object)]


def in_words(error: BaseException) -> str:
    text = " ".join(str(error).split())[:300].rstrip(".")
    return (
        text if isinstance(error, SciborgError) else f"{type(error).__name__}: {text}".strip(": ")
    )


def unless_stopped(job: Job) -> None:
    if job.cancelled:
        raise Stopped("it was stopped")


def load(name: str, folder: Path) -> Any:
    """The module is installed, or else in `folder`."""
    if (place := str(folder.absolute())) not in sys.path:
        sys.path.append(place)
    importlib.invalidate_caches()
    try:
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise Unusable(
            f"cannot import {name} ({in_words(error)}). Put its module beside the lab file, "
            "and see that Python can import it"
        ) from error


def home_of(name: str) -> str:
    """Tells two labs' `beamline:stage` apart, once it is loaded."""
    module, _, attribute = name.partition(":")
    file = getattr(sys.modules.get(module), "__file__", None)
    return f"{Path(file).resolve() if file else module}:{attribute}"


def unusable(
    maker: type[Instrument], problem: str, stop: Callable[[], None] | None = None, **members: Any
) -> Any:
    """An instrument that refuses everything with `problem`. Stop is still tried, if it can be."""
    state = State(initial=True)

    def driver(self: Instrument, place: Place) -> Driver:
        return _Absent(problem, stop)

    members |= {
        "Chart": chart_of({"unusable": state}, {"stop": state.to.itself()}),
        "Data": model_of("Data", {"problem": (str, problem)}),
        "fault_states": ["unusable"],
        "explain_fault": lambda self: problem,
        "_unusable": problem,
        "driver": driver,
        "simulator": lambda self, place: _Absent(problem, None),
    }
    return declared(maker, maker, "A device that cannot be used.", members)


class _Absent(Driver):
    def __init__(self, problem: str, stop: Callable[[], None] | None) -> None:
        self._problem, self._stop = problem, stop

    def read(self) -> Reading:
        return Reading(["unusable"], {"problem": self._problem})

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> None:
        raise DeviceError(self._problem)

    def stop(self) -> None:
        if self._stop is None:
            raise DeviceError(self._problem)
        self._stop()
