"""An instrument that speaks SCPI, through PyVISA, from a table in the lab file."""

from sciborg_instruments.scpi._model import Scpi

__all__ = ["Scpi"]
