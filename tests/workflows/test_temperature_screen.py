from bench import sent

from sciborg_graph import Agent
from sciborg_workflows.synthesis import temperature_screen

INPUTS = {"temperatures": [80, 100, 120, 140], "duration": 20, "pressure": 2}


def test_the_screen_is_one_run_that_ends_at_its_target(make_agent):
    record = make_agent(workflow=temperature_screen).run(inputs=INPUTS | {"target": 90}, yes=True)
    assert [point["temperature"] for point in record.result["points"]] == [80, 100, 120]
    assert (record.status, record.result["best"]["vial"]) == ("done", 3)
    assert "Vial 2 at 100 °C: conversion 50%" in record.answer


def test_the_screen_resumes_from_its_id_alone(make_agent, home):
    record = make_agent(workflow=temperature_screen).run(inputs=INPUTS, run_id="screen")
    assert (record.status, sent(home)) == ("waiting", [])
    with Agent.for_run("screen") as agent:
        record = agent.resume("screen", yes=True)
    assert (record.status, sent(home).count("heat_vial")) == ("done", 4)


def test_a_bad_temperature_costs_no_vial(make_agent, home):
    record = make_agent(workflow=temperature_screen).run(
        inputs=INPUTS | {"temperatures": [80, 900]}, yes=True
    )
    assert "only 25 to 250 °C" in record.answer
    assert sent(home) == []
