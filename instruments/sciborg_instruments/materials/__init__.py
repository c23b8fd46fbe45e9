"""Common phases with their cells and elastic constants, and the Crystallography Open Database."""

from sciborg_instruments.materials._model import Materials

__all__ = ["Materials"]
