import json
import re
import shutil
from pathlib import Path

import pytest
from bench import REACTION, READY, sent
from leaning import reply
from loopback import serving
from pug_rest import PugRest
from terminal import record_of, start, wait_until

from sciborg_graph import InputError, Lab, Specialist
from sciborg_graph.testing import ScriptedModel, ScriptedServer, call
from sciborg_instruments.microwave import Microwave
from sciborg_instruments.motor import Motor
from sciborg_workflows.team import synthesis_team

EXAMPLE = Path(__file__).parents[2] / "examples" / "team"


def team(script):
    operator = Specialist(instruments=["microwave"], role="Runs reactions.")
    operator.chat_model = ScriptedModel(script)
    return Lab({"microwave": Microwave(speed=1e6), "samX": Motor(), "operator": operator})


def offered(request):
    return set(re.findall(r"(?m)^(\w+): ", request["messages"][0]["content"]))


def test_each_agent_sees_only_its_own_instruments(make_agent, home):
    lab = team([call("samX__move_to", position=1), "I could not move it."])
    boss = ScriptedModel(
        [call("microwave__allocate_session"), call("operator__delegate", request="Move")]
    )
    record = make_agent(lab, boss).run("Get going")
    assert [step.outcome for step in record.steps] == ["refused", "refused", "failed"]
    assert offered(boss.requests[0]) & {*lab.instruments} == {"samX", "operator"}
    assert offered(lab.instruments["operator"].chat_model.requests[0]) & {*lab.instruments} == {
        "microwave"
    }
    assert sent(home) == []


def test_approval_and_the_guard_hold_across_a_hand_off(make_agent, home):
    lab = team([call("submit_plan", steps=REACTION), "You asked for 95%. It is {r7.conversion}."])
    delegate = call("operator__delegate", request="React vial 3, aiming for 95%")
    agent = make_agent(
        lab, ScriptedModel([delegate, "It reached 95%.", "The conversion is 82.32%."])
    )
    waiting = agent.run("Have vial 3 reacted", run_id="r")
    assert (waiting.waiting["command"], sent(home)) == ("heat_vial", [s["command"] for s in READY])
    record = agent.resume("r", yes=True)
    assert (record.status, record.comment) == ("done", "The conversion is 82.32%.")
    assert ("82.32% [r7]" in record.checked, "95" in record.answer) == (True, False)


def test_the_goal_planner_delegates_in_the_users_words(make_agent, home):
    lab = team([call("microwave__allocate_session"), "I allocated a session."])
    record = make_agent(
        lab, ScriptedModel([reply('delegate("Reserve the microwave")')] * 2), planner="goal"
    ).run("Reserve the microwave")
    assert record.steps[-1].args == {"request": "Reserve the microwave"}
    assert (record.status, sent(home)) == ("done", ["allocate_session"])


@pytest.mark.parametrize(("members", "message"), [(["oven"], "no instrument"), (["a"], "itself")])
def test_a_team_must_make_sense(members, message):
    with pytest.raises(InputError, match=message):
        Lab({"a": Specialist(instruments=members)})


def small_model(request):
    """Scripted: it writes what the goal planner's own model would."""
    asked = request["messages"][-1]["content"].removeprefix("Request: ").partition("\n")[0]
    if asked.startswith("Look"):
        return reply(f"lookup({asked.removeprefix('Look up ')})", "look it up")
    if asked.startswith("What"):
        return reply(f"search({json.dumps(asked)})", "look it up")
    time, heat, pressure = (re.search(rf"[\d.]+ {unit}", asked)[0] for unit in ("min", "°C", "atm"))
    setting = f'set_heating(duration="{time}", temperature="{heat}", pressure="{pressure}")'
    return reply(f"load_vial(3)\n{setting}\nheat_vial()\nget_conversion()")


@pytest.fixture
def example(tmp_path):
    with serving(PugRest()) as url:
        lab = shutil.copytree(EXAMPLE, tmp_path / "team") / "lab.toml"
        text = lab.read_text().replace('use = "pubchem"', f'use = "pubchem"\nurl = "{url}"')
        lab.write_text(text.replace('use = "microwave"', 'use = "microwave"\nspeed = 400'))
        yield lab


def test_the_example_resumes_after_a_kill_inside_a_specialist(example, home):
    task = ["--workflow", "team", "--input", "reagent=morpholine", "--input", "vial=3", "--yes"]
    with ScriptedServer(small_model) as model:
        options = ["--lab", example, "--base-url", model.url, "--planner", "goal", "--run-id", "r"]
        with start("run", *task, *options) as process:
            wait_until(lambda: "heat_vial" in sent(home) or process.poll() is not None)
            process.kill()
        asked = len(model.requests)
        code, record = record_of("resume", "r")
    assert (code, len(model.requests), sent(home).count("heat_vial")) == (0, asked, 1), record
    assert record["result"]["procedure"]["temperature"] == 120
    for words in ("Morpholine is CID 8083", "procedures.md", "Vial 3: conversion 72.38"):
        assert words in record["answer"], json.dumps(record["answer"])


def test_a_reagent_with_no_procedure_is_not_heated(example, make_agent, home):
    options = {"planner": "goal", "workflow": synthesis_team}
    agent = make_agent(Lab.load(example), ScriptedModel(small_model), **options)
    record = agent.run(inputs={"reagent": "piperidine", "vial": 1}, yes=True)
    assert (record.status, "do not give" in record.answer, sent(home)) == ("refused", True, [])


@pytest.mark.local_model
def test_the_example_on_the_local_model(example):
    inputs = ["--input", "reagent=morpholine", "--input", "vial=3"]
    code, record = record_of("run", "--workflow", "team", *inputs, "--lab", example, "--yes")
    assert (code, record["result"]["conversion"]) == (0, pytest.approx(72.38, abs=0.1))
