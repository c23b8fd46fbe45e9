"""Checks the numbers in a manuscript against the result files that they should come from."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sciborg_instruments.audit._audit import audit_manuscript

__all__ = ["audit_manuscript"]

if not TYPE_CHECKING:
    # It loads on first use: `sciborg --help` imports this package.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}._audit"), name)
