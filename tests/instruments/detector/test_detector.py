import fabio
import pytest

from sciborg_graph import Lab, Step
from sciborg_instruments.detector import Detector


@pytest.fixture
def run(make_agent, tmp_path):
    agent = make_agent(Lab({"detector": Detector(folder=tmp_path / "frames", size=360)}))
    return lambda *steps: agent.run(plan=[Step("detector", *step) for step in steps])


MOUNT, OPEN, EXPOSE = (
    ("mount", {"standard": "LaB6"}),
    ("open_shutter",),
    ("expose", {"exposure": 1}),
)


@pytest.mark.parametrize(
    "steps",
    [(MOUNT, EXPOSE), (OPEN, EXPOSE), (OPEN, MOUNT), (OPEN, ("take_dark", {"exposure": 1}))],
)
def test_the_shutter_and_the_standard_gate_each_other(steps, run, tmp_path):
    assert run(*steps).status == "refused"
    assert not (tmp_path / "frames").exists()


def test_counts_follow_the_attenuator_and_the_exposure(run):
    record = run(
        ("take_dark", {"exposure": 1}),
        *(MOUNT, OPEN, EXPOSE),
        ("set_attenuator", {"level": 2}),
        ("expose", {"exposure": "2000 ms"}),
        ("stop",),
    )
    dark, full, dimmed = (
        fabio.open(file).data.mean() for s in record.steps for file in s.artifacts
    )
    assert (dimmed / 2 - dark) / (full - dark) == pytest.approx(0.08, rel=0.01)
    assert "closed" in record.state["detector"]["states"]


def test_the_default_lab_has_the_beamline():
    assert {"detector", "xrd"} <= set(Lab.simulated().instruments)
