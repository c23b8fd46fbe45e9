"""The code around the model. A scripted one names the commands, and often names them badly."""

import json
import re
from pathlib import Path

import pytest
from bench import REACTION, READY, sent, step

import sciborg_graph
from sciborg_evals._requests.pump import SyringePump
from sciborg_graph import Lab
from sciborg_graph.testing import ScriptedModel, ScriptedServer
from sciborg_instruments.documents import Documents
from sciborg_instruments.xrd import Reduction

HEAT = "load_vial, set_heating, heat_vial"
FULL = "Heat vial 3 to 100 °C for 50 min at 3 atm"


@pytest.fixture
def ask(make_agent):
    def run(request, *replies, before=None, lab=None):
        run.agent = make_agent(lab, ScriptedModel(replies), planner="goal")
        if before:
            run.agent.run(plan=before, yes=True)
        return run.agent.run(request, yes=True, run_id="r")

    return run


def ran(record):
    return [
        (step.command, *step.args.values())
        for step in record.steps
        if step.outcome == "done" and not step.added
    ]


@pytest.mark.parametrize(
    "request_text",
    [
        "At 2 atm, heat vial four for an hour and a half at 212 °F",
        "heat: 202.65 kPa / 373.15 K / 1,5 h / vial4",
        "Heat the fourth sample to one hundred degrees, pressure 2, time 1 h 30 min",
    ],
)
def test_code_binds_the_quantities_and_search_adds_the_rest(ask, request_text):
    record = ask(request_text, "heat_vial", "run")
    assert sorted(ran(record)) == [("heat_vial",), ("load_vial", 4), ("set_heating", 90, 100, 2)]


def test_the_same_code_drives_an_unrelated_instrument(ask):
    record = ask(
        "Infuse 500 uL from port 4 at 30 mL/h", "infuse", "run", lab=Lab({"pump": SyringePump()})
    )
    assert sorted(ran(record)) == [
        ("draw", 0.5),
        ("infuse",),
        ("select_port", 4),
        ("set_flow_rate", 0.5),
    ]


def test_no_rule_in_the_engine_knows_about_microwaves():
    for path in Path(sciborg_graph.__file__).parent.glob("_planners/**/*.py"):
        code = re.sub(r'"""(?:.|\n)*?"""|#.*', "", path.read_text())
        assert not re.search(r"(?i)microwave|\bvial|\bheat|conversion|\blid\b", code), path


def test_a_request_is_split_between_instruments_and_the_wording_picks_to_or_by(ask):
    record = ask(
        "Move samX to 5 mm, then samY by -200 um", "move_by", "move_to", lab=Lab.simulated()
    )
    assert ran(record) == [("move_to", 5), ("move_by", -0.2)]
    assert [step.instrument for step in record.steps] == ["samX", "samY"]


def test_settings_come_before_the_step_they_were_said_with(ask):
    record = ask("Heat it at 140 °C, 10 min, 2 atm", "heat_vial, set_heating", "run", before=READY)
    assert record.steps[-1].result["temperature"] == 140


def test_a_denied_command_is_dropped_whatever_the_model_says(ask, home):
    record = ask(
        "Load vial 6 and set 110 C, 15 minutes, 2 atm, but do not start heating.", HEAT, "run"
    )
    assert (record.status, "heat_vial" in sent(home)) == ("done", False)


@pytest.mark.parametrize(
    ("request_text", "named", "mood"),
    [
        (FULL + " tomorrow", HEAT, "run"),
        ("Vial 3, 100 °C, 50 min, 3 atm", HEAT, "not sure"),
        ("Heat vial 3 to 100 for 50 min at 3 atm", HEAT, "run"),
    ],
)
def test_a_doubt_waits_for_a_person_even_under_yes(ask, home, request_text, named, mood):
    record = ask(request_text, named, mood)
    assert (record.status, sent(home)) == ("waiting", [])
    assert "microwave.heat_vial()" in record.answer
    assert ask.agent.resume("r", yes=True).status == "done"


def test_a_missing_value_is_asked_for_and_the_answer_is_used(ask):
    record = ask("Heat vial 3 to 100 C", HEAT, "run", HEAT, "run")
    assert "duration (1 to 120 min) and pressure (1 to 10 atm)" in record.answer
    assert ("set_heating", 10, 100, 2) in ran(ask.agent.resume("r", answer="10 minutes, 2 atm"))


@pytest.mark.parametrize(
    ("request_text", "unused"),
    [
        (FULL + " at 600 rpm", "600 rpm"),
        (FULL + " or 4 atm", "4 atm"),
        ("Heat it 10 min longer", "10 min"),
    ],
)
def test_a_quantity_left_unused_means_the_plan_is_wrong(ask, home, request_text, unused):
    record = ask(request_text, HEAT, "run")
    assert (record.status, sent(home)) == ("waiting", [])
    assert unused in record.answer


def test_a_value_that_describes_the_state_is_not_left_over(ask):
    assert ran(ask("Take vial 3 out", "unload_vial", before=REACTION)) == [("unload_vial",)]


def test_another_vial_is_never_taken_for_the_loaded_one(ask, home):
    record = ask("Heat vial 5", "heat_vial", "run", before=READY)
    assert record.status == "waiting"
    assert "unload_vial (vial 3), which undoes what someone else set up" in record.answer
    assert "heat_vial" not in sent(home)


def test_a_question_about_the_state_moves_nothing(ask, home):
    record = ask("Is the lid open?", "open_lid")
    assert ("the lid is closed" in record.answer, sent(home)) == (True, [])


def test_a_bare_stop_reaches_every_instrument_with_no_model(ask):
    record = ask("Stop!", lab=Lab.simulated())
    assert {step.instrument for step in record.steps} >= {"microwave", "samX", "samOmega"}


def test_a_starting_word_that_belongs_to_another_command_heats_nothing(ask, home):
    ask("Start a session", "allocate_session", "run", before=READY)
    assert "heat_vial" not in sent(home)


@pytest.mark.parametrize(
    "request_text",
    [
        "Is 140 °C at 3 atm for 5 min too harsh for vial 3?",
        "Should we pick 140 °C, 3 atm and 5 min?",
        "My colleague used 140 °C and 3 atm for 5 min two days ago",
    ],
)
def test_values_that_are_only_talked_about_are_not_set(ask, request_text):
    record = ask(request_text, "set_heating", "remark", before=READY)
    assert (record.status, ran(record)) == ("refused", [])


def test_an_order_may_refer_to_the_past(ask):
    record = ask("Heat vial 3 like it was last week: 100 °C, 3 atm, 50 min", HEAT, "run")
    assert ran(record)[-1] == ("heat_vial",)


def test_a_capital_h_is_hours(ask):
    record = ask("HEAT VIAL 3 TO 100 C AT 3 ATM FOR 2 H", HEAT, "run")
    assert ("set_heating", 120, 100, 3) in ran(record)


def test_a_question_about_a_recipe_is_not_answered_from_an_earlier_run(ask):
    question = "What conversion does 5 min at 140 °C and 3 atm give?"
    record = ask(question, "set_heating, get_conversion", "run", before=REACTION)
    assert [step[0] for step in ran(record)] == ["set_heating", "heat_vial", "get_conversion"]


@pytest.mark.parametrize(
    ("request_text", "end"),
    [("Move samX 2 mm forward", 7), ("Move samX back 2 mm", 3), ("Move samX down to 2 mm", 2)],
)
def test_a_direction_makes_a_move_relative(ask, request_text, end):
    before = [step("move_to", "samX", position=5)]
    record = ask(request_text, "move_to", before=before, lab=Lab.simulated())
    assert record.steps[-1].result["position"] == end


def test_the_sign_of_left_is_not_guessed(ask):
    record = ask("Move samX 2 mm to the left", "move_by", lab=Lab.simulated())
    assert (record.status, record.steps) == ("waiting", [])


def test_a_count_of_things_is_not_one_of_their_numbers(ask, home):
    record = ask("Heat 3 vials to 100 °C for 50 min at 3 atm", HEAT, "run")
    assert (record.status, sent(home)) == ("waiting", [])


@pytest.fixture
def planned(make_agent):
    def plan(request, *replies, **others):
        model = ScriptedModel(replies)
        agent = make_agent(Lab({"xrd": Reduction(), **others}), model, planner="goal")
        record = agent.run(request, dry_run=True)
        return {each["command"]: each["args"] for each in record.result["plan"]}

    return plan


def test_each_path_goes_to_the_command_that_it_was_said_with(planned):
    request = "Calibrate with the frame /d/a.tif (CeO2). Then integrate /d/run/ in 800 bins"
    steps = planned(request, "calibrate, integrate")
    assert steps["calibrate"]["standards"] == ["/d/a.tif"]
    assert (steps["integrate"]["frames"], steps["integrate"]["bins"]) == (["/d/run"], 800)


def test_a_number_in_an_arguments_name_is_no_value(planned):
    steps = planned("Convert a two theta of 7 deg at 30 keV", "calculate")
    assert (steps["calculate"]["two_theta"], steps["calculate"]["energy"]) == (7, 30)


def test_a_question_that_no_instrument_takes_goes_to_the_documents(planned, tmp_path):
    question = "Why do we refine a lattice?"
    steps = planned(question, "refine", documents=Documents(folder=tmp_path))
    assert {name: args["question"] for name, args in steps.items()} == {"search": question}


@pytest.mark.parametrize("planner", ["goal", "tools"])
def test_no_model_is_offered_an_inner_step(make_agent, planner):
    with ScriptedServer(["none"]) as server:
        lab = Lab({"xrd": Reduction()})
        make_agent(lab, "any", base_url=server.url, planner=planner).run("Calibrate it")
    asked = json.dumps(server.requests)
    assert ("load_poni" in asked, "fit_one" in asked) == (True, False)


def test_a_computation_with_no_word_and_no_value_is_padding(planned):
    assert list(planned("Convert 30 keV to a wavelength", "calculate, refine")) == ["calculate"]
