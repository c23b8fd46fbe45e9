"""A simulated area detector at a powder beamline, with its shutter and attenuator."""

from sciborg_instruments.detector._model import Detector
from sciborg_instruments.detector._scene import Scene

__all__ = ["Detector", "Scene"]
