"""A weak model is told what would work, and needs no claims to end well."""

import json

import pytest
from bench import outcomes, sent, step

from sciborg_graph import Budget
from sciborg_graph.testing import ScriptedModel, ScriptedServer, call

LOAD = call("submit_plan", steps=[step("load_vial", vial=2)])
MET = call("finish", outcome="met")
UNFOUNDED = {"outcome": "met", "claims": [{"kind": "state", "of": ["oven.level"]}]}


def heard(model, turn):
    return model.requests[turn]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("refused", "advice"),
    [
        (step("open_lid"), "that the request still needs, including open_lid."),
        (step("heat_vial"), "including load_vial, set_heating and heat_vial."),
        (step("load_vial", vial=99), "If not, call finish."),
        (step("stir"), "If not, call finish."),
    ],
)
def test_a_refused_call_is_told_what_would_work_and_stays_refused(
    make_agent, home, refused, advice
):
    model = ScriptedModel([call("run_command", **refused), call("finish", outcome="not_met")])
    record = make_agent(model=model).run("Do it", yes=True)
    assert advice in heard(model, 1)
    assert (outcomes(record), sent(home)) == ([(refused["command"], "refused")], [])


def test_a_call_that_is_refused_after_others_ran_is_told_so_too(make_agent):
    calls = [call("run_command", **step("allocate_session")), call("microwave__load_vial", vial=2)]
    model = ScriptedModel([calls, LOAD, MET])
    assert make_agent(model=model).run("Load vial 2").status == "done"
    assert "including load_vial." in json.loads(heard(model, 1))["advice"]


def test_a_model_that_takes_the_advice_ends_well_with_no_claim(make_agent, home):
    script = [call("run_command", **step("load_vial", vial=2)), LOAD, MET]
    model = ScriptedModel(script)
    record = make_agent(model=model).run("Load vial 2")
    assert "The plan is done. Call finish" in heard(model, 2)
    assert (record.status, sent(home)[-1]) == ("done", "load_vial")


def test_a_plan_that_leaves_something_is_not_told_to_finish(make_agent):
    taken = call("submit_plan", steps=[step("allocate_session")])
    model = ScriptedModel([call("run_command", **step("open_lid")), taken, LOAD, MET])
    assert make_agent(model=model).run("Load vial 2").status == "done"
    assert "but not yet: microwave.open_lid(), vial 2." in heard(model, 2)


def test_work_that_is_sent_again_is_told_its_receipt(make_agent, home):
    model = ScriptedModel([LOAD, LOAD, MET])
    make_agent(model=model).run("Load vial 2")
    assert "That step was done as r3." in heard(model, 2)
    assert sent(home).count("load_vial") == 1


@pytest.mark.parametrize("budget", [Budget(), Budget(model_calls=2)])
def test_a_finish_that_never_holds_still_leaves_the_account(make_agent, budget):
    model = ScriptedModel([LOAD, *[call("finish", **UNFOUNDED)] * 3])
    record = make_agent(model=model, budget=budget).run("Load vial 2")
    assert "microwave.load_vial(vial=2) done [r3]" in record.checked
    assert "oven" not in record.answer


def test_a_held_model_is_offered_claims_only_for_a_table_and_until_one_fails(make_agent):
    calls = [
        ("submit_plan", {"steps": [step("open_lid")]}),
        ("submit_protocol", {"protocol": "microwave.load_vial(vial=2)"}),
        ("finish", UNFOUNDED),
        ("finish", {"outcome": "met"}),
    ]
    with ScriptedServer([json.dumps({"name": n, "arguments": a}) for n, a in calls]) as server:
        record = make_agent(model="m", base_url=server.url).run("Load vial 2")
    forms = [json.dumps(request["response_format"]) for request in server.requests[1:]]
    assert ['"claims"' in form for form in forms] == [False, True, False]
    assert not any('"run_command"' in form for form in forms)
    assert record.status == "done"


def test_a_reply_that_only_tells_of_a_step_is_told_to_call_it(make_agent):
    model = ScriptedModel(["microwave.load_vial(vial=2) done [r3]", LOAD, MET])
    assert make_agent(model=model).run("Load vial 2").status == "done"
    assert "No step has run. If the request asks for one, call submit_plan." in heard(model, 1)
