import time

import numpy as np
import pytest
from PIL import Image

from sciborg_graph import Lab
from sciborg_instruments.beamline import Camera, Diode, Furnace, Ring, Sample
from sciborg_instruments.motor import Motor

SAMPLE = Sample.hidden(3)


@pytest.fixture
def send(make_agent, tmp_path):
    devices = {"ring": Ring(), "diode": Diode(seed=3), "furnace": Furnace()}
    devices |= {"samX": Motor(), "samY": Motor()}
    devices["detector"] = Camera(seed=3, size=360, folder=tmp_path, lose_beam_at=4, outage=60)
    with make_agent(Lab(devices)).open() as run:

        def call(instrument, command, **args):
            receipt = run.call(instrument, command, args)
            assert receipt.outcome == "done", receipt.reason
            return receipt.result

        call("detector", "mount", standard="sample")
        call("detector", "open_shutter")
        yield call


def test_the_motors_move_the_sample_through_the_beam(send):
    def counts(x, y):
        send("samX", "move_to", position=SAMPLE.x + x)
        send("samY", "move_to", position=SAMPLE.y + y)
        return send("diode", "measure")["counts"]

    assert counts(1, 0) == pytest.approx(1e6, rel=0.01)
    assert counts(0.2, 0) == pytest.approx(counts(0, -0.2), rel=0.01)
    assert counts(0, 0) == pytest.approx(4.2e5, rel=0.05)
    send("ring", "dump", duration=0.8)
    assert send("diode", "measure")["counts"] < 100
    time.sleep(0.8)
    assert send("ring", "get_current")["current"] == 100


def test_frames_show_the_position_the_phase_and_the_beam(send):
    def frame():
        with Image.open(send("detector", "expose", exposure=1)["file"]) as image:
            return np.array(image), image.tag_v2[270]

    send("samX", "move_to", position=SAMPLE.x + 1)
    beside, _ = frame()
    send("samX", "move_to", position=SAMPLE.x)
    send("samY", "move_to", position=SAMPLE.y)
    cold, _ = frame()
    send("furnace", "heat_to", temperature=1000)
    hot, header = frame()
    assert "# temperature 1273.150 K" in header
    assert np.percentile(beside, 99) < 2000 < np.percentile(cold, 99)
    # Only fcc has a line at 1.83 Å, which is 81 pixels from the beam.
    assert hot[181, 255:260].max() > 4 * cold[181, 255:260].max()
    lost, header = frame()
    assert (np.median(lost), "# current 0 mA" in header) == (4, True)
