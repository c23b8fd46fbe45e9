"""The example cell, with what its tests need: the devices' own logs, and a reader that misbehaves."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "examples" / "cell"))

import cell
import titrate

from sciborg_graph import DeviceError, Place

__all__ = ["cell", "titrate"]


def doses(home):
    log = cell.HandlerSimulator(Place("handler", home)).log()
    return [(each["args"]["wells"][0], each["args"]["volumes"][0]) for each in log if each["args"]]


def at_the_reader(home):
    return [each["command"] for each in cell.ReaderSimulator(Place("reader", home)).log()]


def flaky_reader(failures):
    """Its first measurements fail."""
    left = iter(range(failures))

    class Simulator(cell.ReaderSimulator):
        def measure(self, well):
            result = super().measure(well)
            if next(left, None) is not None:
                raise DeviceError("the lamp is cold")
            return result

    Simulator.__name__ = "ReaderSimulator"
    reader = cell.Reader()
    reader.simulator = Simulator
    return reader
