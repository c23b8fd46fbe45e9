"""A microwave synthesizer, and its simulator."""

from sciborg_instruments.microwave._model import Microwave
from sciborg_instruments.microwave._simulator import MicrowaveSimulator

__all__ = ["Microwave", "MicrowaveSimulator"]
