"""A simulated area detector at a powder beamline, with its shutter and attenuator."""

from typing import TYPE_CHECKING

from sciborg_instruments.detector._model import Detector

if TYPE_CHECKING:
    from sciborg_instruments.detector._scene import Scene
else:

    def __getattr__(name: str) -> object:
        # The detector is in the default lab, so every run imports this, and few need numpy.
        if name != "Scene":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sciborg_instruments.detector._scene import Scene

        return Scene


__all__ = ["Detector", "Scene"]
