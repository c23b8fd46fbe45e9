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


def test_a_short_prompt_in_between_does_not_cost_what_was_read():
    from sciborg_graph._models.local import files, server

    model = server.server_for(files.model_file(files.DEFAULT_MODEL))
    long, question = (
        ["Answer with the number that comes next, and nothing else.\n\n"],
        "1, 2, 3, 4, 5, 6,",
    )
    model.next_tokens(long, question, "")
    model.next_tokens(["Be brief.\n\n"], "Hello", "")
    assert model.next_tokens(long, question, "")[1] == 1
