"""Plain EPICS signals, from a table in the lab file."""

from sciborg_instruments.epics._model import Signals

__all__ = ["Signals"]
