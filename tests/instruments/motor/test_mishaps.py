"""Moves that do not arrive, and processes that die in mid-move."""

import json
import subprocess
import sys
import threading

import pytest

from sciborg_graph import Agent
from sciborg_instruments.motor import _driver

CRAWL = 0.001


def in_mid_move(axis, interfere, **args):
    """Start a slow move, and do something to it once it is under way."""
    axis.set(VELO=CRAWL)
    person = threading.Thread(target=lambda: (axis.wait_for("DMOV", 0), interfere()))
    person.start()
    record = axis.run("move_to", position=30, **args)
    person.join()
    return record


def killed_in(axis, tmp_path, command, **args):
    lines = [f"{key} = {json.dumps(value)}" for key, value in axis.settings.items()]
    (tmp_path / "lab.toml").write_text("\n".join(["[instruments.samX]", 'use = "motor"', *lines]))
    step = {"instrument": "samX", "command": command, "args": args}
    (tmp_path / "plan.json").write_text(json.dumps({"steps": [step]}))
    options = ["--plan", "plan.json", "--lab", "lab.toml", "--run-id", "victim", "--yes"]
    with subprocess.Popen(
        [sys.executable, "-m", "sciborg_graph", "run", *options], cwd=tmp_path
    ) as process:
        try:
            axis.wait_for("DMOV", 0)
        finally:
            process.kill()


def hurry(axis):
    """Let the move under way go on to its own target, but fast."""
    with axis.record.changing() as state:
        state["motion"]["rate"] = 1e9


def test_a_stall_is_a_failure(axis):
    axis.record.arrange(obstacle=3)
    record = axis.run("move_to", position=5)
    assert record.status == "failed"
    assert "stalled, or was stopped from elsewhere: it is at 3 mm, not at 5 mm" in record.answer


def test_a_motor_that_claims_to_move_and_does_not_is_stopped(axis, monkeypatch):
    monkeypatch.setattr(_driver, "_STALL_SECONDS", 0.2)
    axis.record.speed = 0
    record = in_mid_move(axis, lambda: axis.set(VAL=30), settings={"tolerance": 1e-6})
    assert "it stalled at" in record.answer
    assert axis["DMOV"] == 1


def test_running_into_a_switch_is_a_failure(axis):
    axis.record.arrange(high_switch=4)
    record = axis.run("move_to", position=5)
    assert "ran into its high limit switch" in record.answer
    assert (record.status, record.state["samX"]["states"]) == ("failed", ["at_high_limit"])


def test_a_target_that_the_controller_refuses_is_a_failure(axis):
    def narrow_the_limit(event):
        if event["event"] == "step":
            axis.set(HLM=2)

    with axis.agent() as plain, Agent(plain.lab, on_event=narrow_the_limit) as agent:
        record = agent.run(
            plan=[{"instrument": "samX", "command": "move_to", "args": {"position": 5}}]
        )
    assert (record.status, axis["RBV"]) == ("failed", 0)
    assert "LVIO" in record.answer


def test_a_stop_from_elsewhere_is_a_failure(axis):
    record = in_mid_move(axis, lambda: axis.set(STOP=1))
    assert (record.status, record.steps[0].result) == ("failed", {})


def test_a_move_sent_somewhere_else_is_a_failure(axis):
    record = in_mid_move(axis, lambda: axis.set(VELO=10, VAL=-3))
    assert "at -3 mm, not at 30 mm" in record.answer


def test_a_paused_move_does_not_go_on_later(axis):
    record = in_mid_move(axis, lambda: axis.set(SPMG=1))
    axis.set(SPMG=3)
    assert (record.status, axis["DMOV"]) == ("failed", 1)
    assert axis["VAL"] == axis["RBV"] < 30


def test_killed_in_mid_move_it_is_settled_by_read_back(axis, tmp_path):
    axis.set(VELO=CRAWL)
    killed_in(axis, tmp_path, "move_by", distance=30)
    assert axis.writes() == [("VAL", 30)]
    threading.Timer(0.3, hurry, [axis]).start()
    step = axis.resume("victim").steps[0]
    assert (step.outcome, step.settled_by, axis["RBV"]) == ("done", "read-back", 30)
    assert axis.writes() == []
    assert axis.run("move_by", distance=11).status == "waiting", "the crash moved the anchor"


def test_killed_and_then_stopped_it_has_failed(axis, tmp_path):
    axis.set(VELO=CRAWL)
    killed_in(axis, tmp_path, "move_to", position=30)
    axis.record.arrange(position=12)
    axis.writes()
    record = axis.resume("victim")
    assert (record.status, record.steps[0].settled_by, axis.writes()) == ("failed", "read-back", [])


def test_a_jog_ends_where_it_should_though_its_process_is_killed(axis, tmp_path):
    axis.set(VELO=0.001)
    axis.settings["max_jog"] = 20_000
    killed_in(axis, tmp_path, "jog", direction="reverse", duration=10_000)
    hurry(axis)
    axis.wait_for("DMOV", 1)
    assert axis["RBV"] == -10
    assert axis.resume("victim").status == "done"


@pytest.mark.parametrize("transport", ["in process", "Channel Access"])
def test_a_lost_connection_faults_the_machine(transport, request):
    served = request.getfixturevalue(
        "axis_with_its_own_ioc" if "Access" in transport else "local_axis"
    )
    cut = served.ioc.process.kill if served.ioc else lambda: served.record.arrange(offline=True)
    record = in_mid_move(served, cut)
    assert record.status == "failed"
    assert "connection was lost" in record.answer
    assert "disconnected" in record.state["samX"]["fault"]
    if not served.ioc:
        served.record.arrange(offline=False)
        assert "sciborg reset samX" in served.run("move_to", position=1).answer
        with served.agent() as agent:
            assert agent.reset("samX").status == "done"
        served.set(VELO=1)
        assert served.run("move_to", position=1).status == "done"
