"""Far-field high-energy diffraction microscopy: each grain's orientation, place, strain and stress."""

from sciborg_instruments.grains._model import Grains

__all__ = ["Grains"]
