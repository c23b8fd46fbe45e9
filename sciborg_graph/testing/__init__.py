"""Tools for testing your own instruments and graphs."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sciborg_graph.testing._check import check, explore, instrument_test, mutate
    from sciborg_graph.testing._finding import Finding, Report
    from sciborg_graph.testing._ordeal import Ending
    from sciborg_graph.testing._scripted import ScriptedModel, ScriptedServer, call
    from sciborg_graph.testing._workflows import check_workflow, workflow_test

__all__ = [
    "Ending",
    "Finding",
    "Report",
    "ScriptedModel",
    "ScriptedServer",
    "call",
    "check",
    "check_workflow",
    "explore",
    "instrument_test",
    "mutate",
    "workflow_test",
]

# Names load on first use, because `sciborg --help` imports this package for `sciborg check`.
_MODULES = {
    "_check": "check explore instrument_test mutate",
    "_finding": "Finding Report",
    "_ordeal": "Ending",
    "_workflows": "check_workflow workflow_test",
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
