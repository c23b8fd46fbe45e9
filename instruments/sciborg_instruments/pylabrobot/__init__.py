"""PyLabRobot's liquid handlers, plate readers and heater-shakers, behind the gate."""

from sciborg_instruments.pylabrobot._model import PyLabRobot

__all__ = ["PyLabRobot"]
