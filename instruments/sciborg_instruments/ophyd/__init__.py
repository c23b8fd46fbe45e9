"""Any device of ophyd or ophyd-async, behind the gate."""

from sciborg_instruments.ophyd._model import Ophyd

__all__ = ["Ophyd"]
