"""A motor behind the EPICS motor record, and a simulated record."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sciborg_instruments.motor._model import Motor
    from sciborg_instruments.motor._record import SimulatedRecord

__all__ = ["Motor", "SimulatedRecord"]

# Names load on first use, because `sciborg --help` imports this package for `sciborg sim`.
_MODULES = {"Motor": "_model", "SimulatedRecord": "_record"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
