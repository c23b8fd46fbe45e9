"""A simulated powder beamline, whose instruments all see one sample."""

from sciborg_instruments.beamline._model import Camera, Diode, Furnace, Ring
from sciborg_instruments.beamline._sample import Sample

__all__ = ["Camera", "Diode", "Furnace", "Ring", "Sample"]
