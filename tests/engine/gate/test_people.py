"""An approval names its question, at every front end."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest
from bench import OFF, ON, dose
from langgraph.types import Command
from terminal import COMMAND, record_of, sciborg, wait_until

from sciborg_graph import InputError, Lab, Step, stop_everything
from sciborg_graph.testing import ScriptedModel, call


def test_a_reply_to_another_question_or_to_a_run_that_has_ended_is_refused(make_agent, hardware):
    agent = make_agent(hardware.lab)
    first = agent.run(plan=[dose(1), dose(500)], run_id="r").waiting["key"]
    second = agent.resume("r", yes=True, question=first).waiting["key"]
    with pytest.raises(InputError, match="has approved it"):
        agent.resume("r", yes=True, question=first)
    with pytest.raises(InputError, match="no question 'x'"):
        agent.reply("r", yes=True, question="x")
    assert agent.resume("r", no=True, question=second).status == "refused"
    for late in ({"yes": True}, {"no": True}, {"answer": "5"}, {"settle": "done"}):
        with pytest.raises(InputError, match="already ended"):
            agent.resume("r", **late)
    assert (agent.resume("r").status, hardware.sent()) == ("refused", ["dose 1"])


def test_a_second_yes_does_not_approve_the_rest_of_the_run(make_agent, hardware):
    agent = make_agent(hardware.lab)
    agent.run(plan=[dose(1), dose(500)], run_id="r")
    agent.reply("r", yes=True)
    assert agent.record("r").status == "paused"
    assert (agent.resume("r", yes=True).status, hardware.sent()) == ("waiting", ["dose 1"])


@pytest.mark.parametrize("from_home", ["the same", "another"])
def test_a_run_stopped_while_it_waits_takes_no_reply(make_agent, hardware, tmp_path, from_home):
    agent = make_agent(hardware.lab)
    agent.run(plan=[dose(1)], run_id="r")
    stop_everything(home=tmp_path / "other" if from_home == "another" else None)
    assert agent.record("r").status == "stopped"
    with pytest.raises(InputError, match="stopped while it waited"):
        agent.resume("r", yes=True)
    assert (agent.resume("r").status, hardware.sent()) == ("waiting", [])
    assert agent.resume("r", yes=True).status == "done"


def test_a_graphs_reply_is_to_the_question_in_its_interrupt(make_agent, hardware):
    agent, thread = make_agent(hardware.lab), {"configurable": {"thread_id": "t"}}
    run = agent.graph.invoke({"plan": [dose(1).to_json(), dose(500).to_json()]}, thread)["run"]
    agent.resume(run, yes=True)
    with pytest.raises(InputError, match="has approved it"):
        agent.graph.invoke(Command(resume=True), thread)
    assert agent.graph.invoke(None, thread)["__interrupt__"][0].value["args"] == {"volume": 500}
    assert hardware.sent() == ["dose 1"]


@pytest.fixture
def at_the_prompt(hardware, tmp_path):
    """Starts a run at a terminal, and gives its process, its keyboard and its screen."""
    ours, theirs = pty.openpty()
    screen, processes = bytearray(), []

    def shown():
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return screen.decode()

    def begin(*steps):
        (tmp_path / "plan.json").write_text(json.dumps([step.to_json() for step in steps]))
        given = ["run", "--lab", hardware.file, "--plan", tmp_path / "plan.json", "--run-id", "r"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        processes.append(subprocess.Popen([*COMMAND, *given], **streams))
        wait_until(lambda: "Approve?" in shown())
        return processes[0], lambda line: os.write(ours, line), shown

    yield begin
    for process in processes:
        process.kill()
        process.wait()


def test_a_y_at_the_prompt_answers_only_what_is_on_the_screen(at_the_prompt, hardware):
    process, type_in, shown = at_the_prompt(dose(1), dose(500))
    key = record_of("show", "r")[1]["waiting"]["key"]
    assert sciborg("resume", "r", "--yes", "--question", key).returncode == 3
    type_in(b"y\n")
    assert (process.wait(60), hardware.sent()) == (3, ["dose 1"])
    assert "Your reply was not taken" in shown()


def test_ctrl_c_at_the_prompt_stops_the_run(at_the_prompt, make_agent):
    process, _, _ = at_the_prompt(dose(1))
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), make_agent().record("r").status) == (1, "stopped")


def test_a_plan_that_would_wait_with_a_device_active_asks_before_its_first_step(
    make_agent, hardware
):
    agent = make_agent(hardware.lab)
    record = agent.run(plan=[ON, *(dose(n) for n in range(1, 51)), OFF], run_id="r")
    assert (record.status, hardware.sent()) == ("waiting", [])
    assert "pump.dose(volume=40 mL)" in record.answer
    assert "10 more of pump.dose(volume=41 to 50 mL)" in record.answer
    assert (agent.resume("r", yes=True).status, len(hardware.sent())) == ("done", 52)


def test_a_wait_that_nobody_could_foresee_names_what_is_active(make_agent, hardware):
    model = ScriptedModel([call("heater__switch_on"), call("pump__dose", volume=1)])
    agent = make_agent(hardware.lab, model)
    record = agent.run("Dose it hot", run_id="r")
    assert (record.status, record.left_active) == ("waiting", ["heater"])
    assert record.answer.endswith("Still active: heater (hot).")
    record = agent.resume("r", no=True)
    assert (record.status, record.left_active, hardware.now()["on"]) == ("refused", [], False)


def test_an_answer_belongs_to_its_questions_text(make_agent):
    agent = make_agent(Lab({}))
    for text, status in (("Which vial?", "waiting"), ("Which well?", "waiting")):
        with pytest.raises(Exception, match=text), agent.open("r") as run:
            run.ask(text, key="q")
        assert agent.record("r").status == status
        agent.reply("r", answer=text.upper())
    with agent.open("r") as run:
        assert run.ask("Which well?", key="q") == "WHICH WELL?"


def test_a_script_that_catches_a_question_is_left_waiting(make_agent, hardware):
    agent = make_agent(hardware.lab)
    with agent.open("r") as run, pytest.raises(Exception, match="needs approval"):
        run.map([Step("pump", "drain"), dose(1)], key="k")
    assert agent.record("r").status == "waiting"


def test_one_runs_key_fits_no_other_runs_question(make_agent, hardware):
    agent = make_agent(hardware.lab)
    mine, theirs = (agent.run(plan=[dose(volume)]) for volume in (1, 500))
    with pytest.raises(InputError, match="has asked no question"):
        agent.resume(theirs.run_id, yes=True, question=mine.waiting["key"])


def test_a_yes_to_a_doubt_approves_nothing(make_agent, hardware):
    agent = make_agent(hardware.lab)
    hardware.arm("dead line", 1)
    agent.run(plan=[ON, OFF, Step("pump", "drain")], run_id="other")
    hardware.calm()
    assert agent.resume("other").waiting["kind"] == "doubt"
    with pytest.raises(InputError, match="needs --settle"):
        agent.resume("other", yes=True)
