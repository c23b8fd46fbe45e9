import json

from terminal import record_of


def test_a_plan_runs_from_the_command_line(tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(
        json.dumps({"steps": [{"instrument": "microwave", "command": "allocate_session"}]})
    )
    code, record = record_of("run", "--plan", plan)
    assert (code, record["status"]) == (0, "done")
    assert "allocated" in record["state"]["microwave"]["states"]
