"""A stage and two detectors, from ophyd-async's own simulators."""

import tempfile
from pathlib import Path

from ophyd_async import sim
from ophyd_async.core import StaticPathProvider, UUIDFilenameProvider

pattern = sim.PatternGenerator()
stage = sim.SimStage(pattern, name="stage")
counter = sim.SimPointDetector(pattern, num_channels=1, name="counter")
frames = StaticPathProvider(UUIDFilenameProvider(), Path(tempfile.gettempdir()))
camera = sim.SimBlobDetector(frames, pattern, name="camera")
