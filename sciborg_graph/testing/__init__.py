"""Tools for testing your own instruments and graphs."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sciborg_graph.testing._check import Report, check, explore, instrument_test, mutate
    from sciborg_graph.testing._finding import Finding
    from sciborg_graph.testing._scripted import ScriptedModel, ScriptedServer, call

__all__ = [
    "Finding",
    "Report",
    "ScriptedModel",
    "ScriptedServer",
    "call",
    "check",
    "explore",
    "instrument_test",
    "mutate",
]

# Names load on first use, because `sciborg --help` imports this package for `sciborg check`.
_MODULES = {
    "_check": "Report check explore instrument_test mutate",
    "_finding": "Finding",
    "_scripted": "ScriptedModel ScriptedServer call",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
