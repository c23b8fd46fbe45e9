"""Real processes: killed, signalled, stopped from outside, and out of disk."""

import json
import os
import resource
import signal
import sqlite3

import pytest
from bench import REACTION, READY, microwave, sent, step
from terminal import record_of, sciborg, start, wait_until

from sciborg_graph import Lab, StorageError
from sciborg_graph._journal.entries import KINDS
from sciborg_graph._journal.ledger import Ledger
from sciborg_graph.testing import ScriptedModel, call
from sciborg_instruments.microwave import Microwave


@pytest.fixture
def heating(tmp_path, home):
    """Starts a run, and returns its process once the vial is heating."""
    processes = []

    def begin(speed=1):
        (tmp_path / "lab.toml").write_text(
            f'[instruments.microwave]\nuse = "microwave"\nspeed = {speed}'
        )
        (tmp_path / "plan.json").write_text(json.dumps({"steps": REACTION}))
        files = ["--lab", tmp_path / "lab.toml", "--plan", tmp_path / "plan.json"]
        processes.append(start("run", *files, "--yes", "--run-id", "r", "--json"))
        wait_until(lambda: "heat_vial" in sent(home))
        return processes[-1]

    yield begin
    for process in processes:
        process.kill()
        process.communicate()


def ending(process):
    out, errors = process.communicate(timeout=60)
    assert "Traceback" not in errors
    return process.returncode, json.loads(out)["status"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_device(heating, home, number):
    process = heating()
    process.send_signal(number)
    assert ending(process) == (1, "stopped")
    assert microwave(home).state()["heater"] == "idle"
    assert "get_conversion" not in sent(home)


def test_stop_from_another_terminal_reaches_a_frozen_runs_device(heating, home):
    process = heating()
    code, second = record_of("resume", "r")
    assert (code, f"process {process.pid}" in second["answer"]) == (1, True)
    with microwave(home)._opened():  # or it could freeze the simulator too, with its file locked
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    assert sciborg("stop").returncode == 0
    assert microwave(home).state()["heater"] == "idle"
    process.send_signal(signal.SIGCONT)
    assert ending(process) == (1, "stopped")


def test_stop_needs_no_ledger(heating, home):
    heating().kill()
    for path in home.glob("ledger.sqlite*"):
        path.write_bytes(b"rubbish" * 1000)
    done = sciborg("stop")
    assert (done.returncode, "not recorded" in done.stdout) == (0, True)
    assert microwave(home).state()["heater"] == "idle"


def test_a_run_killed_while_heating_is_settled_by_read_back(heating, home):
    process = heating(speed=600)
    process.kill()
    process.wait()
    assert record_of("show", "r")[1]["steps"][-1]["outcome"] == "in_doubt"
    code, record = record_of("resume", "r")
    assert (code, record["steps"][5]["settled_by"]) == (0, "read-back")
    assert sent(home).count("heat_vial") == 1


@pytest.mark.parametrize(("verdict", "heatings"), [("done", 1), ("not-done", 2)])
def test_a_step_that_read_back_cannot_settle_waits_for_a_person(
    heating, home, make_agent, verdict, heatings
):
    process = heating()
    process.kill()
    process.wait()
    agent = make_agent()
    agent.run(plan=[step("stop"), READY[4]])
    record = agent.resume("r", yes=True)
    assert (record.status, record.steps[-1].outcome) == ("waiting", "in_doubt")
    assert agent.resume("r", yes=True).status == "waiting"
    agent.resume("r", settle=verdict)
    assert sent(home).count("heat_vial") == heatings


def test_an_interrupted_heating_is_not_taken_for_one_that_never_began(heating, home, make_agent):
    process = heating()
    process.kill()
    process.wait()
    microwave(home).stop()
    assert make_agent().resume("r", yes=True).status == "waiting"
    assert sent(home).count("heat_vial") == 1


def test_a_run_with_no_checkpoint_replays_its_replies_and_receipts(make_agent, home):
    model = ScriptedModel(
        [call("submit_plan", steps=REACTION), "The conversion is {r7.conversion}."]
    )
    with make_agent(model=model) as agent:
        agent.run("React", run_id="r")
    for path in home.glob("checkpoints.sqlite*"):
        path.unlink()
    assert make_agent(model=model).resume("r", yes=True).comment == "The conversion is 82.32%."
    assert (len(model.requests), sent(home)) == (2, [s["command"] for s in REACTION])


@pytest.mark.parametrize(("unwritable", "reached"), [("intent", []), ("receipt", ["open_lid"])])
def test_when_the_ledger_fails_only_stop_is_sent_and_the_run_resumes(
    make_agent, home, monkeypatch, unwritable, reached
):
    agent, append = make_agent(), Ledger.append

    def failing(self, run, key, body, **extras):
        kind = KINDS[type(body)]
        if kind == "pause" or (kind == unwritable and body.command == "open_lid"):
            raise StorageError("The disk is full.")
        return append(self, run, key, body, **extras)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "append", failing)
        record = agent.run(plan=READY, run_id="r")
    assert (record.status, sent(home)) == ("failed", ["allocate_session", *reached, "stop"])
    assert agent.resume("r").status == "done"
    assert sent(home).count("open_lid") == 1


def test_a_disk_that_fills_up_loses_nothing(tmp_path, home):
    heatings = [step("set_heating", duration=n, temperature=30, pressure=1) for n in range(1, 60)]
    (tmp_path / "plan.json").write_text(json.dumps([READY[0], *heatings]))

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    code, record = record_of(
        "run", "--plan", tmp_path / "plan.json", "--run-id", "r", preexec_fn=small_disk
    )
    assert (code, "free space" in record["answer"]) == (1, True)
    assert record_of("resume", "r")[0] == 0
    assert sent(home).count("set_heating") == len(heatings)


def test_a_ledger_from_a_newer_release_is_left_alone(make_agent, home):
    with make_agent() as agent:
        agent.run(plan=READY)
    with sqlite3.connect(home / "ledger.sqlite") as database:
        database.execute("PRAGMA user_version=99")
    with pytest.raises(StorageError, match="Upgrade"):
        make_agent(Lab({"microwave": Microwave()})).run(plan=READY)
