"""Errors, named by whose fault they are. Every message gives the cause and the fix."""

from __future__ import annotations

import difflib
import importlib.util
from collections.abc import Iterable
from typing import Any, Literal

RefusalKind = Literal["malformed", "missing", "limit", "state", "redundant", "invariant"]


class SciborgError(Exception):
    """Base of every error the engine raises on purpose."""


class InputError(SciborgError):
    """A request, plan, lab file or option is wrong. Nothing was sent to a device."""


class Unavailable(InputError):
    """Code cannot be imported, or a server cannot say what it is. The rest of a lab may work."""


class DeclarationError(SciborgError):
    """An instrument's declaration is wrong."""


class DeviceError(SciborgError):
    """Raised by a driver that knows its command failed."""


class Unreadable(DeviceError):
    """A device gives no usable reading, though it was asked again. The run can be resumed."""


class ModelError(SciborgError):
    """The language model cannot be reached, loaded or understood."""


class StorageError(SciborgError):
    """The ledger, a lock or a checkpoint cannot be read or written."""


class ClusterError(StorageError):
    """The Dask cluster cannot be used. As with a full disk, the run can be resumed."""


class Busy(SciborgError):
    """Another run holds the instrument, or another process the run."""


class Stopped(SciborgError):
    """Someone stopped the run."""


class PauseAsked(SciborgError):
    """Someone asked the run to pause before its next step."""


class Refused(SciborgError):
    """A command is not allowed. A guard may raise it to give a reason with figures in it."""

    def __init__(self, reason: str, kind: RefusalKind = "limit") -> None:
        super().__init__(reason)
        self.reason = reason.rstrip(".")
        self.kind: RefusalKind = kind


class Declined(Refused):
    """A person would not approve the step."""

    def __init__(self) -> None:
        super().__init__("a person declined it")


class StepFailed(SciborgError):
    """A step of a bound lab was refused, was declined or failed. `receipt` is its `Receipt`."""

    def __init__(self, text: str, receipt: Any = None) -> None:
        super().__init__(text)
        self.receipt = receipt


class PersonNeeded(SciborgError):
    """The run cannot go on until a person approves, answers or settles `question`."""

    def __init__(self, question: dict[str, Any]) -> None:
        super().__init__(question["text"])
        self.question = question


def needs_extra(extra: str, *modules: str) -> None:
    """Raise InputError, saying how to install `extra`, if one of its top-level modules is absent."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise Unavailable(
            f"This needs {missing[0]}, from the {extra} extra. In a clone of sciborg-graph, run "
            f'pip install ".[{extra}]" (or, if you use ./sciborg, scripts/setup {extra}).'
        )


def near_miss(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or else lists them."""
    names = list(known)
    by_lower = {candidate.lower(): candidate for candidate in names}
    if close := difflib.get_close_matches(str(name)[:100].lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Known: {', '.join(names[:40])}." if names else "There are none."


def brief(value: object, limit: int = 80) -> str:
    """A value's repr, cut to a length that suits a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def describe(error: BaseException) -> str:
    """An error as text, with its type only when it is not one of ours."""
    return str(error) if isinstance(error, SciborgError) else f"{type(error).__name__}: {error}"
