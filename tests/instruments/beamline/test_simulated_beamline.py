import time

import numpy as np
import pytest
from PIL import Image

from sciborg_graph import Lab
from sciborg_instruments.beamline import Camera, Diode, Furnace, Ring, Sample
from sciborg_instruments.motor import Motor
from sciborg_instruments.xrd import Analysis, Reduction

SAMPLE = Sample.hidden(3)


@pytest.fixture
def send(make_agent, tmp_path):
    devices = {"ring": Ring(), "diode": Diode(seed=3), "furnace": Furnace()}
    devices |= {"samX": Motor(), "samY": Motor()}
    devices |= {"xrd": Reduction(output=tmp_path), "patterns": Analysis(output=tmp_path)}
    devices["detector"] = Camera(seed=3, size=360, folder=tmp_path, lose_beam_at=6, outage=60)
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
    *_, (lost, header) = (frame() for _ in range(3))
    assert (np.median(lost), "# current 0 mA" in header) == (4, True)


def test_a_shift_recovers_the_hidden_sample(send, tmp_path):
    for motor, truth in (("samX", SAMPLE.x), ("samY", SAMPLE.y)):
        # The other axis starts near enough for the scan to cross the sample.
        send("samY", "move_to", position=SAMPLE.y + 0.15)
        positions, signal = np.linspace(-1.4, 1.4, 21).tolist(), []
        for position in positions:
            send(motor, "move_to", position=position)
            signal.append(send("diode", "measure")["counts"])
        centre = send("patterns", "find_centre", positions=positions, signal=signal)["centre"]
        assert centre == pytest.approx(truth, abs=0.02)
        send(motor, "move_to", position=centre)
    frames = []
    for temperature in (25, 300, 600, 1000):
        send("furnace", "heat_to", temperature=temperature)
        frames.append(send("detector", "expose", exposure=1)["file"])
    for command, args in (
        ("close_shutter", {}),
        ("mount", {"standard": "CeO2"}),
        ("open_shutter", {}),
    ):
        send("detector", command, **args)
    standard = send("detector", "expose", exposure=1)["file"]
    send("xrd", "calibrate", standards=[standard], calibrant="CeO2", plots=False)
    folder = send("xrd", "integrate", frames=frames, bins=600, normalise="monitor")["folder"]
    for name, a, group in (("bcc", 2.8665, "I m -3 m"), ("fcc", 3.6, "F m -3 m")):
        cell = "".join(f"_cell_length_{axis} {a}\n" for axis in "abc")
        cell += "".join(f"_cell_angle_{angle} 90\n" for angle in ("alpha", "beta", "gamma"))
        keys = "".join(f"_atom_site_{key}\n" for key in ("label", "fract_x", "fract_y", "fract_z"))
        text = f"data_x\n{cell}_symmetry_space_group_name_H-M '{group}'\nloop_\n{keys}Fe 0 0 0\n"
        (tmp_path / f"{name}.cif").write_text(text)
    cells = send("patterns", "fit_cells", patterns=[folder], cifs=[str(tmp_path)])
    assert cells["phases"][0]["expansion"] == pytest.approx(SAMPLE.expansion, rel=0.02)
    assert cells["change_after"] < SAMPLE.transition < cells["change_by"]
