"""The real local model, with no key."""

import pytest
from terminal import record_of

pytestmark = pytest.mark.local_model


def test_the_readmes_request_runs():
    request = "Heat vial 3 to 100 °C for 50 min at 3 atm and report the conversion"
    code, record = record_of("run", request, "--yes")
    assert (code, record["steps"][-1]["result"]) == (0, {"vial": 3, "conversion": 82.32})
    assert "82.32%" in record["answer"]


def test_two_motors_move_as_asked():
    code, record = record_of("run", "Move samX to 5 mm, then samY by -200 um")
    assert code == 0
    assert [record["state"][name]["data"]["position"] for name in ("samX", "samY")] == [5, -0.2]
