"""A simulated camera, which gives the conversations a measured distance and a file."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel
from statemachine import State, StateMachine

from sciborg_graph import Driver, Instrument, Job, Place, Unit, command


class Picture(BaseModel):
    distance: Annotated[float, Unit("mm")]
    counts: int
    transmission: float
    file: str


class Camera(Instrument):
    """A camera that looks at the sample."""

    class Chart(StateMachine):
        ready = State(initial=True)
        capture = ready.to.itself()

    @command("compute", returns=Picture)
    def capture(self) -> None:
        """Capture a picture, and measure the sample's distance in it."""

    def simulator(self, place: Place) -> Driver:
        return _CameraSimulator(place)


class _CameraSimulator(Driver):
    simulated = True

    def __init__(self, place: Place) -> None:
        self._file = place.home / "CeO2_001.tif"

    def capture(self, job: Job) -> Picture:
        self._file.write_bytes(b"a simulated picture")
        job.artifact(self._file)
        return Picture(distance=1.0, counts=1_234_567, transmission=0.4375, file=self._file.name)

    def stop(self) -> None:
        """A picture takes no time."""
