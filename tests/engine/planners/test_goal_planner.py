"""The grammar and the checks around the model. A stand-in leans towards a reply, often a wrong one."""

import json
import re
from pathlib import Path

import pytest
from bench import REACTION, READY, sent, step
from hypothesis import given, settings
from hypothesis import strategies as st
from leaning import LeaningModel, reply

import sciborg_graph
from sciborg_evals._requests.pump import SyringePump
from sciborg_graph import Budget, Lab
from sciborg_graph._lab.model import LabModel
from sciborg_graph._planners.goal import lesson
from sciborg_graph._planners.goal.audit import Auditor
from sciborg_graph._planners.goal.grammar import Writer
from sciborg_graph._planners.goal.pen import Lost, Outrun, Pen
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._protocol.reading import syntax
from sciborg_graph.testing import ScriptedModel, ScriptedServer
from sciborg_instruments.detector import Detector
from sciborg_instruments.documents import Documents
from sciborg_instruments.microwave import Microwave
from sciborg_instruments.motor import Motor
from sciborg_instruments.xrd import Reduction

FULL = "Heat vial 3 to 100 °C for 50 min at 3 atm"


def recipe(vial=3, duration='"50 min"', temperature='"100 °C"', pressure='"3 atm"', indent=""):
    settings = f"duration={duration}, temperature={temperature}, pressure={pressure}"
    lines = [f"load_vial({vial})", f"set_heating({settings})", "heat_vial()"]
    return "".join(f"{indent}{line}\n" for line in lines)


def whole_lab():
    motors = {name: Motor(low=-100, high=100) for name in ("samX", "samY")}
    return Lab({"microwave": Microwave(speed=1e7), "detector": Detector(size=360), **motors})


@pytest.fixture
def ask(make_agent, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(request, replies, *, before=None, lab=None, budget=None, wishes=(), **options):
        if not hasattr(run, "agent"):
            run.model = LeaningModel({})
            monkeypatch.setattr("sciborg_graph._agent.choose_model", lambda *_: (run.model, {}))
            run.agent = make_agent(lab or whole_lab(), budget=budget)
        run.model.leanings[request] = replies
        run.model.wishes = dict(wishes)
        if before:
            run.agent.run(plan=before, yes=True)
        return run.agent.run(request, yes=True, conversation="c", **options)

    return run


def ran(record, *commands):
    return [
        (step.command, *step.args.values())
        for step in record.steps
        if step.outcome == "done"
        and not step.added
        and step.command in (commands or [step.command])
    ]


def heatings(record):
    return [tuple(s.result.values()) for s in record.steps if s.command == "heat_vial"]


@pytest.mark.parametrize(
    ("request_text", "values"),
    [
        ("At 2 atm, heat vial four for an hour and a half at 212 °F", ("1.5 h", "212 °F", "2 atm")),
        ("heat: 202.65 kPa / 373.15 K / 1,5 h / vial4", ("1.5 h", "373.15 K", "202.65 kPa")),
        (
            "Heat the fourth sample to one hundred degrees, pressure 2, time 1 h 30 min",
            ("90 min", "100 °C", "2 atm"),
        ),
        ("HEAT VIAL 4 TO 100 C AT 2 ATM FOR 1.5 H", ("1.5 h", "100 °C", "2 atm")),
    ],
)
def test_values_are_read_as_people_type_them_and_search_adds_the_rest(ask, request_text, values):
    record = ask(request_text, reply(recipe(4, *map(json.dumps, values)).replace("\\u00b0", "°")))
    assert (record.status, heatings(record)) == ("done", [(4, 90, 100, 2)])
    assert record.protocol.startswith("microwave.load_vial(vial=4)\n")


def test_the_same_code_drives_an_unrelated_instrument(ask):
    steps = 'select_port(4)\ndraw("500 µl")\nset_flow_rate("30 ml/h")\ninfuse()'
    lab = Lab({"pump": SyringePump()})
    record = ask("Infuse 500 uL from port 4 at 30 mL/h", reply(steps), lab=lab)
    assert ran(record) == [("select_port", 4), ("draw", 0.5), ("set_flow_rate", 0.5), ("infuse",)]


def test_no_rule_in_the_engine_knows_about_microwaves():
    for path in Path(sciborg_graph.__file__).parent.glob("_planners/**/*.[pt][yx]*"):
        code = re.sub(r'"""(?:.|\n)*?"""|#.*', "", path.read_text(errors="ignore"))
        assert path.suffix == ".pyc" or not re.search(
            r"(?i)microwave|\bvial|\bheat|conversion", code
        )


def test_a_series_takes_its_units_from_the_request_however_the_model_writes_it(ask):
    loop = "for v, t in zip([2, 5], [80, 110]):\n" + recipe("v", '"15 min"', "t", indent="    ")
    record = ask("Vials 2 and 5 at 80 and 110 °C, 15 min, 3 atm", reply(loop))
    assert heatings(record) == [(2, 15, 80, 3), (5, 15, 110, 3)]
    assert '["80 °C", "110 °C"], strict=True' in record.protocol


@pytest.mark.parametrize(
    "request_text",
    [
        "Probe 3 bei 100 Grad und 3 atm, zwei Stunden",
        "Calienta el vial 3 a 100 grados durante 2 horas a 3 atmósferas",
        "把3号瓶在100°C、3 atm下加热2小时",
        "Нагрей пробирку 3 до 100 °C при 3 атм в течение 2 часа",
    ],
)
def test_units_are_known_by_their_names_in_other_languages(ask, request_text):
    record = ask(request_text, reply(recipe(duration='"2 h"')))
    assert heatings(record) == [(3, 120, 100, 3)]


@pytest.mark.parametrize(
    "request_text",
    [
        "Four half-second frames of ceria",
        "A 0.5 s CeO2 exposure four times",
        "CeO2, 0.5 s x4",
        "Quatre images de CeO2, 0,5 seconde",
    ],
)
def test_a_count_and_a_choice_are_read_in_their_other_forms(ask, request_text):
    record = ask(request_text, reply('mount("CeO2")\nfor n in range(4):\n    expose("0.5 s")'))
    assert ran(record) == [("mount", "CeO2"), *[("expose", 0.5)] * 4]


@pytest.mark.parametrize(
    ("request_text", "motor", "series", "places"),
    [
        ("samX over ±2 mm by 2 mm", "samX", '"-2 mm", "2 mm", "2 mm"', [-2, 0, 2]),
        ("The Y stage, 1..2 mm by 500 microns", "samY", '"1 mm", "2 mm", "500 µm"', [1, 1.5, 2]),
        ("Turn from 10 to 30° in 10° steps", "omega", '"10 deg", "30 deg", "10 deg"', [10, 20, 30]),
    ],
)
def test_a_range_and_its_motor_are_read_as_people_type_them(
    ask, request_text, motor, series, places
):
    lab = Lab(whole_lab().instruments | {"omega": Motor(low=-90, high=90, unit="deg")})
    scan = f"for x in span({series}):\n    {motor}.move_to(x)"
    assert ran(ask(request_text, reply(scan), lab=lab)) == [("move_to", x) for x in places]


def test_a_motor_can_go_back_to_where_it_was_but_only_once_it_has_left(ask):
    before = [step("move_to", "samX", position=1)]
    there_and_back = 'samX.move_to("4 mm")\nsamX.move_to("1 mm")'
    record = ask("samX to 4 mm and back", reply(there_and_back), before=before)
    assert ran(record) == [("move_to", 4), ("move_to", 1)]
    ask.model.leanings["Shift"] = reply('samX.move_to("1 mm")')
    assert ask.agent.run("Shift samX", yes=True).steps == []


def test_a_value_of_the_request_can_be_scaled_by_its_words(ask):
    twice = recipe() + recipe(4, '"100 min"')
    record = ask(f"{FULL}, and vial 4 for twice as long", reply(twice))
    assert heatings(record) == [(3, 50, 100, 3), (4, 100, 100, 3)]


def test_a_share_is_a_threshold_in_percent(ask):
    again = recipe(duration='"5 min"') + 'if get_conversion().conversion < "50 %":\n    heat_vial()'
    record = ask("Vial 3, 100 °C, 3 atm, 5 min. Repeat if under half converted", reply(again))
    assert len(heatings(record)) == 2


def test_a_number_that_is_said_twice_can_have_two_roles(ask):
    loop = 'for v, t in zip([3, 4], ["4 min", "8 min"]):\n' + recipe("v", "t", indent="    ")
    record = ask("At 100 °C, 3 atm: 4 and 8 minutes, in vials 3-4", reply(loop))
    assert heatings(record) == [(3, 4, 100, 3), (4, 8, 100, 3)]


def test_a_step_whose_prerequisite_needs_a_value_leads_to_that_step(ask):
    scan = 'for x in span("0 mm", "2 mm", "1 mm"):\n    samX.move_to(x)\n    '
    skipped, whole = (reply(f'{scan}{first}expose("1 s")') for first in ("", 'mount("LaB6")\n    '))
    record = ask("Scan samX from 0 to 2 mm by 1 mm, with 1 s of LaB6", {skipped: 0.99, whole: 0.01})
    assert (record.status, len(ran(record, "expose"))) == ("done", 3)


def test_the_best_is_chosen_by_the_protocol(ask):
    loop = "for vial, t in zip([4, 5], [120, 80]):\n" + recipe(
        "vial", '"5 min"', "t", indent="    "
    )
    loop += "    results[vial, t] = get_conversion().conversion\n"
    loop += "best_vial, best_t = max(results, key=results.get)\n" + recipe(6, '"30 min"', "best_t")
    record = ask("Vials 4 and 5 at 120 and 80 °C, 5 min, 3 atm; then vial 6, 30 min", reply(loop))
    assert heatings(record)[-1] == (6, 30, 120, 3)


def test_the_best_can_be_taken_of_a_loop_that_only_measured(ask):
    loop = "for vial, t in zip([4, 5], [120, 80]):\n" + recipe(
        "vial", '"5 min"', "t", indent="    "
    )
    loop += "    get_conversion()\n"
    loop += "best_vial, best_t = min(results, key=results.get)\n" + recipe(6, '"30 min"', "best_t")
    record = ask("Vials 4 and 5 at 120 and 80 °C, 5 min, 3 atm; then vial 6, 30 min", reply(loop))
    assert heatings(record)[-1] == (6, 30, 80, 3)


def test_a_wish_to_sum_up_the_results_is_not_forced_into_a_step(ask):
    measured = f"{recipe()}get_conversion()\n"
    replies = {
        reply(f"{measured}summary = 1"): 0.96,
        reply(f"{measured}heat_vial()"): 0.03,
        reply(f"{measured}print(results)"): 0.01,
    }
    record = ask(f"{FULL}, and sum it up", replies)
    assert (record.status, len(heatings(record))) == ("done", 1)
    assert "print" not in record.protocol


def test_a_loop_on_a_result_that_is_not_there_yet_is_led_to_its_first_round(ask):
    ready = recipe(duration='"10 min"').removesuffix("heat_vial()\n")
    loop = 'while get_conversion().conversion < "60 %":\n    heat_vial()'
    replies = {reply(ready + loop): 0.99, reply(f"{ready}heat_vial()\n{loop}"): 0.01}
    record = ask("Vial 3, 100 °C, 3 atm: 10 min rounds while it is under 60%", replies)
    conversions = [s.result["conversion"] for s in record.steps if s.command == "get_conversion"]
    assert (record.status, len(heatings(record))) == ("done", 3)
    assert conversions[-2] < 60 < conversions[-1]


def test_a_series_may_be_given_as_a_start_and_a_step(ask):
    loop = "for vial, t in zip([1, 2, 3], [70, 85, 100]):\n" + recipe(
        "vial", temperature="t", indent="    "
    )
    record = ask("Vials 1, 2, 3, 50 min, 3 atm, from 70 °C and each 15 degrees hotter", reply(loop))
    assert [heating[2] for heating in heatings(record)] == [70, 85, 100]


@pytest.mark.parametrize(("said", "written"), [("zero", '"0 mm"'), ("+2 mm", '"+2 mm"')])
def test_a_zero_in_words_and_a_plus_sign_are_values_of_the_request(ask, said, written):
    moves = reply(f'samX.move_to("5 mm")\nsamX.move_to({written})')
    record = ask(f"Take samX to 5 mm and then to {said}", moves)
    assert ran(record) == [("move_to", 5), ("move_to", float(written[1:-4]))]


def test_an_initial_names_a_number_and_a_step_s_size_is_a_value(ask):
    loop = "for vial in [1, 4]:\n" + recipe("vial", indent="    ")
    assert [each[0] for each in heatings(ask("v1/v4: 100 C, 50 min, 3 atm", reply(loop)))] == [1, 4]
    scan = 'for x in span("2 mm", "6 mm", "2 mm"):\n    samX.move_to(x)'
    record = ask("Step 1: samX 2 to 6 mm, step 2", reply(scan))
    assert ran(record) == [("move_to", 2), ("move_to", 4), ("move_to", 6)]


def test_a_choice_within_one_token_is_paid_for_once():
    tokens = [(b"for", 0.6), (b"load", 0.3), (b"lift", 0.1)]
    first = Pen(lambda _: tokens, picks=["begun"])
    options = {"for": 1, "load": 2, "lift": 3}
    assert first.pick(options) == 1
    second = Pen(lambda _: tokens, first.forks[0], picks=["begun"])
    assert second.pick(options) == 2
    assert (second.odds.weight, second.odds.fit) == pytest.approx((0.3, 1))


def test_a_faint_reading_of_no_action_is_a_question_and_no_refusal(ask):
    replies = {reply("frobnicate()"): 0.99, reply(intent="just talk"): 0.01}
    record = ask("Frobnicate it", replies)
    assert (record.status, "another way" in record.answer) == ("waiting", True)


def test_a_loop_that_results_end_is_held_to_the_budget(ask, home):
    loop = recipe().removesuffix("heat_vial()\n") + "while True:\n    heat_vial()\n"
    loop += '    if get_conversion().conversion > "99.9 %":\n        break'
    record = ask(f"{FULL} until it is past 99.9%", reply(loop), budget=Budget(steps=12))
    assert (record.status, len(record.steps)) == ("failed", 12)
    assert "budget" in record.answer


def test_a_follow_up_changes_what_the_conversation_did(ask):
    ask(FULL, reply(recipe()))
    record = ask(
        "Vial 6 too, 20 degrees hotter, half as long", reply(recipe(6, '"25 min"', '"120 °C"'))
    )
    assert (record.status, heatings(record)) == ("done", [(6, 25, 120, 3)])
    assert "load_vial(3)" in ask.model.questions[-1]


def test_the_model_writes_a_follow_up_s_sums_and_code_works_them_out(ask):
    ask(FULL, reply(recipe()))
    sums = recipe(6, '"50 min" / 2', '"100 °C" - "15 °C"')
    record = ask("Vial 6, 15 degrees cooler, half as long", reply(sums))
    assert heatings(record) == [(6, 25, 85, 3)]
    assert 'temperature="85 °C"' in record.protocol
    assert heatings(ask("Vial 7 at 110", reply(recipe(7, '"25 min"', '"110 °C"'))))[0][2] == 110


def test_a_follow_up_may_copy_a_value_in_the_unit_that_it_was_given_in(ask):
    ask("Heat vial 3 to 100 °C for 1 h at 3 atm", reply(recipe(duration='"1 h"')))
    assert heatings(ask("Vial 4 too", reply(recipe(4, '"1 h"')))) == [(4, 60, 100, 3)]
    assert heatings(ask("Vial 5, halved", reply(recipe(5, '"1 h" / 2')))) == [(5, 30, 100, 3)]


def test_a_question_does_not_run_the_last_experiment_again(ask):
    ask(FULL, reply(recipe()))
    record = ask("How much of it converted?", reply(f"{recipe()}get_conversion()"))
    assert (record.status, record.steps, "is a question" in record.answer) == ("waiting", [], True)


def test_a_barred_command_is_not_forced_into_one_that_begins_alike(ask):
    lab = Lab(whole_lab().instruments | {"xrd": Reduction()})
    ask(FULL, reply(recipe()), lab=lab)
    replies = {
        reply("load_vial(3)", "look it up"): 0.6,
        reply("get_conversion()", "look it up"): 0.4,
    }
    assert ran(ask("How much of it converted?", replies)) == [("get_conversion",)]


def test_a_branch_may_be_written_the_other_way_round(ask):
    unless = 'if get_conversion().conversion < "60 %":\n    pass\nelse:\n' + recipe(
        4, indent="    "
    )
    record = ask(f"{FULL}. If that passes 60%, vial 4 too", reply(recipe() + unless))
    assert [heating[0] for heating in heatings(record)] == [3, 4]


def test_one_letter_of_another_word_is_no_choice_of_a_command():
    after = {"": [(b"p", 0.6), (b"heat", 0.4)], "p": [(b"ilot", 1.0)]}
    assert Pen(after.get).pick({"plot(": "plot", "heat(": "heat"}) == "heat"


def test_a_file_goes_only_where_its_declaration_takes_it(ask):
    lab = Lab({"xrd": Reduction()})
    record = ask("Get the geometry from a.tif", reply('load_poni("a.tif")'), lab=lab)
    assert (record.status, record.steps) == ("waiting", [])


def test_asking_for_the_best_does_not_heat_it_again(ask):
    loop = "for vial, t in zip([4, 5], [120, 80]):\n" + recipe(
        "vial", temperature="t", indent="    "
    )
    loop += "    results[vial, t] = get_conversion().conversion\n"
    loop = f"results = {{}}\n{loop}best_vial, best_t = max(results, key=results.get)\n"
    request = "Vials 4 and 5 at 120 and 80 °C, 50 min, 3 atm, and the best"
    assert len(heatings(ask(request, reply(loop)))) == 2
    record = ask(request, reply(loop + recipe("best_vial", temperature="best_t")))
    assert (record.status, "goes on with the best" in record.answer) == ("waiting", True)


def test_a_search_that_runs_out_of_looks_is_a_question(ask, monkeypatch):
    monkeypatch.setattr("sciborg_graph._planners.goal.readings._MOST_LOOKS", -1)
    assert "another way" in ask(FULL, reply(recipe())).answer


def test_a_made_up_option_is_left_out_and_a_named_motor_needs_no_prefix(ask):
    steps = 'set_velocity("2 mm/s")\nhome(speed=1)'
    replies = {reply(steps): 0.99, reply(steps.replace("speed=1", "")): 0.01}
    record = ask("Give samY a velocity of 2 mm/s and home it, either direction", replies)
    assert "samY.set_velocity(velocity=" in record.answer
    assert "samY.home()" in record.answer


def test_the_model_is_told_which_was_best(ask):
    cooler = recipe(4, temperature='"60 °C"')
    ask(
        f"{FULL}, and vial 4 at 60 °C",
        reply(f"{recipe()}get_conversion()\n{cooler}get_conversion()"),
    )
    ask("Vial 5 at the best", reply(recipe(5)))
    assert "highest conversion 82.32% at vial 3, temperature 100 °C" in ask.model.questions[-1]


def test_where_a_motor_was_is_remembered(ask):
    ask("Move samY to 3 mm", reply('samY.move_to("3 mm")'))
    assert ran(ask("Put it back", reply('samY.move_to("0 mm")'))) == [("move_to", 0)]


def test_a_result_can_go_to_the_next_step(ask):
    steps = 'mount("CeO2")\nexpose("1 s")\ninspect([expose_result.file])'
    lab = Lab({"detector": Detector(size=360), "xrd": Reduction(folders=["frames"])})
    record = ask("Expose CeO2 for 1 s and inspect the frame", reply(steps), lab=lab)
    assert record.steps[-2].args["files"] == [record.steps[-3].result["file"]]


def test_a_missing_value_is_asked_for_and_the_answer_is_used(ask, home):
    record = ask("Heat vial 3 to 100 C", reply(recipe(3, "UNKNOWN", pressure="UNKNOWN")))
    assert "duration (1 to 120 min) and pressure (1 to 10 atm)" in record.answer
    assert sent(home) == []
    ask.model.leanings["10 minutes"] = reply(recipe(3, '"10 min"', pressure='"2 atm"'))
    record = ask.agent.resume(record.run_id, answer="10 minutes, 2 atm")
    assert heatings(record) == [(3, 10, 100, 2)]


@pytest.mark.parametrize(
    ("request_text", "replies", "why"),
    [
        (f"{FULL} at 600 rpm", reply(recipe()), "does not use 600 rpm"),
        (f"{FULL}, please", reply(recipe() * 2), "same steps more than once"),
        ("Vial 3 at 100 °C and 3 atm, 50 ticks", reply(recipe()), "duration to be 50 min"),
        (f"{FULL}, in triplicate", reply(recipe()), "does not use triplicate"),
        ("Nimm drei Darks von 2 s", reply('take_dark("2 s")'), "does not use drei"),
        (f"{FULL} or 4 atm", reply(recipe()), "does not use 4 atm"),
        (f"{FULL}, and tell Sam", reply(f"{recipe()}unsupported()"), "for no command"),
        (f"{FULL}?", {reply(recipe()): 0.6, reply(intent="just talk"): 0.4}, "more than one way"),
        ("Move samX and samY to 2 mm", reply('samX.move_to("2 mm")'), "does not use samY"),
        ("Move it to 2 mm", reply('samX.move_to("2 mm")'), "does not name samX"),
        ("Expose the oxide for 1 s", reply('mount("CeO2")\nexpose("1 s")'), "standard to be CeO2"),
        (
            "Vials 1 and 2 at 90 and 100 °C, 50 min, 3 atm",
            reply(
                'for vial in [1, 2]:\n    for t in ["90 °C", "100 °C"]:\n'
                + recipe("vial", temperature="t", indent=" " * 8)
            ),
            "every value of one series with every value of another",
        ),
        (
            "A 1 s dark at attenuator 2",
            reply('take_dark("1 s")\nset_attenuator(2)'),
            "No later step depends on detector.set_attenuator",
        ),
        (
            "1 s of CeO2",
            reply('mount("CeO2")\nwait("1 s")'),
            "No later step depends on detector.mount",
        ),
        (f"{FULL}.", reply(recipe().replace("heat_vial()", "")), "does not start it"),
        ("Take samX 2 mm on, then to zero", reply('samX.move_by("2 mm")'), "does not use zero"),
        ("A 2 s dark, and one of a full minute", reply('take_dark("2 s")'), "not use 1 minute"),
        ("Collect four darks of 2 s", reply('take_dark("2 s")'), "does not use four"),
        (
            "samX 2 mm to the left",
            {reply('samX.move_by("2 mm")'): 0.5, reply('samX.move_by("-2 mm")'): 0.5},
            "more than one way",
        ),
    ],
)
def test_a_doubt_shows_the_protocol_and_waits_even_under_yes(ask, request_text, replies, why):
    record = ask(request_text, replies)
    assert (record.status, record.steps) == ("waiting", [])
    assert why in record.answer
    assert "Is this protocol what you meant?\n   1  " in record.answer
    assert ask.agent.resume(record.run_id, yes=True).status == "done"


def test_a_range_with_no_step_is_asked_for_and_its_end_is_not_taken_for_one(ask):
    loop = 'for x in span("2 mm", "4 mm", "2 mm"):\n    samX.move_to(x)'
    unknown = loop.replace('"2 mm")', "UNKNOWN)")
    record = ask("Scan samX from 2 to 4 mm", {reply(loop): 0.99, reply(unknown): 0.01})
    assert (record.status, record.steps) == ("waiting", [])
    assert "the size of its steps" in record.answer


def test_a_setting_that_every_reading_forgot_is_led_to(ask):
    loop = 'for x in ["1 mm", "2 mm"]:\n    samX.move_to(x)\n    '
    forgetful, whole = reply(f'{loop}wait("3 s")'), reply(f'mount("CeO2")\n{loop}expose("3 s")')
    record = ask("CeO2 at samX 1 and 2 mm, 3 s a point", {forgetful: 0.999, whole: 0.001})
    assert ran(record, "mount", "expose") == [("mount", "CeO2"), ("expose", 3), ("expose", 3)]


@pytest.mark.parametrize(
    "body",
    [
        "    if vial != 4:\n" + recipe("vial", indent="        "),
        "    if vial == 4:\n        continue\n" + recipe("vial", indent="    "),
    ],
)
def test_one_of_a_series_can_be_left_out(ask, body):
    request = "Heat vials 2 to 6, but skip 4. 50 min at 100 °C and 3 atm"
    record = ask(request, reply("for vial in span(2, 6):\n" + body))
    assert [vial for vial, *_ in heatings(record)] == [2, 3, 5, 6]


def test_rounds_with_no_count_go_on_until_a_result(ask):
    body = '    heat_vial()\n    if get_conversion().conversion > "5 %":\n        break'
    first = recipe().removesuffix("heat_vial()\n")
    replies = {
        reply(f"{first}for _ in range(99):\n{body}"): 0.9,
        reply(f"{first}while True:\n{body}"): 0.1,
    }
    assert heatings(ask(f"{FULL}, again and again until it is over 5%", replies)) == [
        (3, 50, 100, 3)
    ]


def test_a_word_that_names_another_instrument_s_argument_does_not_take_a_number(ask):
    lab = Lab({"samY": Motor(), "xrd": Reduction()})
    loop = 'for y in span("2 mm", "6 mm", "2 mm"):\n    samY.move_to(y)'
    record = ask("Scan samY between 2 and 6 mm, every 2 mm", reply(loop), lab=lab)
    assert ran(record) == [("move_to", 2), ("move_to", 4), ("move_to", 6)]


def test_a_range_is_one_of_places_and_not_of_distances(ask):
    loop = 'for x in span("1 mm", "3 mm", "2 mm"):\n    samX.move_'
    replies = {reply(loop + "to(x)"): 0.7, reply(loop + "by(x)"): 0.3}
    record = ask("Walk samX from 1 mm to 3 mm in 2 mm steps", replies)
    assert ran(record) == [("move_to", 1), ("move_to", 3)]


def test_two_ways_to_go_on_until_a_threshold_are_one_meaning(ask):
    test = "get_conversion().conversion"
    replies = {
        reply(recipe() + f'while {test} < "20 %":\n    heat_vial()'): 0.5,
        reply(
            recipe().removesuffix("heat_vial()\n")
            + f'while True:\n    heat_vial()\n    if {test} > "20 %":\n        break'
        ): 0.5,
    }
    assert ask(f"{FULL}, in rounds until it is above 20%", replies).status == "done"


def test_a_value_goes_to_the_command_whose_name_leads_up_to_it(ask):
    replies = {reply('samX.move_by("-4 mm")'): 0.9, reply('samX.move_to("-4 mm")'): 0.1}
    record = ask("Send samX to -4 mm", replies, before=[step("move_to", "samX", position=9)])
    assert ran(record) == [("move_to", -4)]


def test_every_other_needs_no_number(ask):
    loop = "for vial in span(1, 7, 2):\n" + recipe("vial", indent="    ")
    record = ask("The odd vials from 1 to 7, 50 min at 100 °C and 3 atm", reply(loop))
    assert [vial for vial, *_ in heatings(record)] == [1, 3, 5, 7]


@pytest.mark.parametrize(
    ("term", "temperatures"),
    [('+ "15 °C" * (vial - 2)', [70, 85, 100]), ('- (vial - 2) * "15 °C"', [70, 55, 40])],
)
def test_a_value_may_change_by_a_step_in_each_round(ask, term, temperatures):
    loop = "for vial in span(2, 4):\n" + recipe(
        "vial", temperature=f'"70 °C" {term}', indent="    "
    )
    record = ask("Vials 2 to 4, from 70 °C and by 15 °C each time. 50 min, 3 atm", reply(loop))
    assert heatings(record) == [(2 + n, 50, each, 3) for n, each in enumerate(temperatures)]


def test_a_reading_that_goes_on_and_is_lost_keeps_the_first_part_from_being_called_done(ask, home):
    first = 'samX.move_to("3 mm")\n'
    replies = {reply(first): 0.6, reply(first + "samX.wiggle()"): 0.4}
    record = ask("Move samX to 3 mm and wiggle it", replies)
    assert (record.status, ran(record)) == ("waiting", [])
    assert "may ask for more" in record.answer


def test_a_further_step_that_fades_as_it_is_forced_is_a_doubt_too(ask):
    first = 'samX.move_to("3 mm")\n'
    replies = {
        reply(first): 0.7,
        reply(first + 'samX.move_to("half way")'): 0.29,
        reply(first + 'samX.move_to("3 mm")'): 0.01,
    }
    record = ask("Move samX to 3 mm and then half way back", replies)
    assert (record.status, ran(record)) == ("waiting", [])


def test_a_look_is_not_called_done_beside_a_longer_reading_that_lacks_a_value(ask):
    replies = {reply("samX.status()"): 0.65, reply("samX.status()\nsamX.move_to(UNKNOWN)"): 0.35}
    record = ask("Check the limits of samX and then move it", replies)
    assert (record.status, ran(record)) == ("waiting", [])


def test_a_place_is_not_negated_unasked_though_a_distance_may_be(ask):
    assert ran(ask("Back samX off by 3 mm", reply('samX.move_by("-3 mm")'))) == [("move_by", -3)]
    record = ask("Put samY at 4 mm", reply('samY.move_to("-4 mm")'))
    assert (record.status, ran(record)) == ("waiting", [])


def test_no_action_with_a_likely_rival_shows_the_rival(ask):
    record = ask(FULL, {reply(intent="just talk"): 0.55, reply(recipe()): 0.45})
    assert (record.status, heatings(record)) == ("waiting", [])
    assert "heat_vial" in record.answer


def test_values_that_were_left_out_lead_to_a_computation_that_takes_them(ask):
    replies = {reply("plot()"): 0.98, reply('calculate(energy="50 keV")'): 0.02}
    lab = Lab({"xrd": Reduction()})
    record = ask("What is 50 keV?", replies, lab=lab)
    assert [step[:2] for step in ran(record)] == [("calculate", 50)]


@pytest.mark.parametrize(("chance", "steps"), [(0.4, ["search"]), (0.1, [])])
def test_a_question_that_no_command_answers_goes_to_the_documents(ask, tmp_path, chance, steps):
    (tmp_path / "notes.md").write_text("The stage drifts when the hutch is warm.")
    lab = Lab({"samX": Motor(), "documents": Documents(folder=tmp_path)})
    replies = {
        reply("samX.move_to(UNKNOWN)"): 1 - chance,
        reply("explain()", "look it up"): chance,
        reply('search("Why does the stage drift?")', "look it up"): 0.001,
    }
    record = ask("Why does the stage drift?", replies, lab=lab)
    assert [step for step, *_ in ran(record)] == steps


def test_a_made_up_command_is_not_taken_for_a_setting_that_nobody_asked_for(ask):
    move = 'samX.move_to("2 mm")'
    replies = {reply(f"samX.set_velocity(UNKNOWN)\n{move}"): 0.7, reply(move): 0.3}
    assert ran(ask("Set samX to 2 mm", replies)) == [("move_to", 2)]


def test_an_odd_reading_is_a_doubt_only_if_it_is_nearly_as_likely(ask):
    plain, odd = 'set_attenuator(2)\ntake_dark("1 s")', 'take_dark("1 s")\nset_attenuator(2)'
    assert ask("A 1 s dark at attenuator 2", {reply(odd): 0.45, reply(plain): 0.55}).steps == []
    record = ask("At attenuator 2, a 1 s dark", {reply(odd): 0.3, reply(plain): 0.7})
    assert ran(record) == [("set_attenuator", 2), ("take_dark", 1)]


def test_a_command_may_be_written_with_its_instrument_where_that_is_not_needed(ask):
    assert ran(ask("Lift the lid", reply("microwave.open_lid()"))) == [("open_lid",)]


def test_readings_with_the_same_effects_are_no_doubt(ask):
    loop, twice = 'for n in range(2):\n    take_dark("1 s")', 'take_dark("1 s")\ntake_dark("1 s")'
    record = ask("Two darks of 1 s", {reply(loop): 0.5, reply(twice): 0.5})
    assert ran(record) == [("take_dark", 1)] * 2


def test_of_two_readings_alike_the_one_that_also_measures_runs(ask):
    record = ask(
        f"{FULL}. Yield?", {reply(recipe()): 0.6, reply(f"{recipe()}get_conversion()"): 0.4}
    )
    assert "82.32%" in record.checked


def test_a_value_out_of_bounds_is_refused_and_not_replaced(ask, home):
    loop = "for t in [200, 280]:\n" + recipe(temperature="t", indent="    ")
    record = ask("Heat vial 3 at 200 and 280 °C, 50 min, 3 atm", reply(loop))
    assert (record.status, sent(home)) == ("refused", [])
    assert "280 °C" in record.answer


def test_a_setting_that_someone_else_left_is_not_used_unasked(ask):
    record = ask("Heat it at 140 °C", reply(recipe(temperature='"140 °C"')), before=READY)
    assert (record.status, "keeps the present duration 50 min" in record.answer) == (
        "waiting",
        True,
    )


def test_the_vial_that_is_in_is_neither_reloaded_nor_taken_for_another(ask, home):
    again = ask("Heat vial 3", reply("load_vial(3)\nheat_vial()"), before=READY)
    assert [step.command for step in again.steps] == ["close_lid", "heat_vial"][-len(again.steps) :]
    assert ran(ask("Take vial 3 out", reply("unload_vial()"))) == [("unload_vial",)]
    ask.agent.run(plan=[step("load_vial", vial=3), step("close_lid")])
    record = ask("Heat vial 5", reply("heat_vial()"))
    assert (record.status, "does not use 5" in record.answer) == ("waiting", True)


@pytest.mark.parametrize("intent", ["prepare without starting", "look it up"])
def test_the_grammar_has_no_irreversible_step_unless_one_is_wanted(ask, home, intent):
    ask("Get vial 3 ready", reply("heat_vial()", intent), before=READY)
    assert "heat_vial" not in sent(home)


def test_a_question_about_the_state_and_a_needless_step_move_nothing(ask, home):
    assert "the lid is closed" in ask("Open?", reply("show_state(microwave)", "look it up")).answer
    assert "so already" in ask("Shut the shutter", reply("close_shutter()")).answer
    assert sent(home) == []


def test_a_reading_of_an_unheated_vial_heats_nothing(ask, home):
    replies = {reply("get_conversion()"): 0.9, reply("heat_vial()\nget_conversion()"): 0.1}
    assert ask("The conversion?", replies, before=READY).status != "done"
    assert "heat_vial" not in sent(home)


def test_a_bare_stop_reaches_every_instrument_with_no_model(ask):
    record = ask("Stop!", "")
    assert ({s.instrument for s in record.steps}, ask.model.questions) == (
        {*ask.agent.lab.instruments},
        [],
    )


def test_files_and_optional_arguments(ask):
    steps = 'calibrate(standards=["d/a.tif"], calibrant="CeO2")\nintegrate(["d/run/"], bins=800)'
    request = "Calibrate with d/a.tif (CeO2). Then integrate d/run/ in 800 bins"
    record = ask(request, reply(steps), lab=Lab({"xrd": Reduction()}), dry_run=True)
    assert f'xrd.integrate(frames=["{Path.cwd()}/d/run"], bins=800)' in record.answer


def test_a_word_that_joins_two_clauses_is_not_taken_for_a_unit(ask):
    moves = reply('samX.move_to("5 mm")\nsamY.move_to("3 mm")')
    assert ran(ask("Move samX to 5 and samY to 3", moves)) == [("move_to", 5), ("move_to", 3)]


def test_a_long_path_is_shown_by_its_name_and_sent_whole(ask):
    steps = reply('refine(pattern="p.xye", cif="ni.cif")')
    ask("Refine p.xye against ni.cif", steps, lab=Lab({"xrd": Reduction()}), dry_run=True)
    record = ask("Refine /d/run/p.xye against /d/cifs/ni.cif", steps, dry_run=True)
    assert 'xrd.refine(pattern="/d/run/p.xye", cif="/d/cifs/ni.cif")' in record.answer
    assert not any("/d/" in question for question in ask.model.questions)


def test_one_file_can_go_to_two_steps(ask):
    steps = 'inspect(["d/a.tif"])\ncalibrate(standards=["d/a.tif"], calibrant="CeO2")'
    request = "Look at d/a.tif, then calibrate on it as CeO2"
    record = ask(request, reply(steps), lab=Lab({"xrd": Reduction()}), dry_run=True)
    assert record.answer.count(f'["{Path.cwd()}/d/a.tif"]') == 2


def test_a_question_goes_whole_to_the_documents(ask, tmp_path):
    question = 'Why is 5 "mm" too far?'
    lab = Lab({"documents": Documents(folder=tmp_path)})
    record = ask(
        question, reply(f"search({json.dumps(question)})", "look it up"), lab=lab, dry_run=True
    )
    assert f"documents.search(question={json.dumps(question)})" in record.protocol


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False))
def test_whatever_the_model_leans_to_it_writes_a_protocol_with_no_invented_value(random):
    lab = LabModel(whole_lab())
    states = {name: machine.initial for name, machine in lab.machines.items()}
    request = "Vials 1 to 3 at 90 and 110 °C, 2 atm, 5 min; samX by 2 mm; 4 s of CeO2, if over 50%"
    values = Values(request, lab.machines, states)
    letters = [bytes([code]) for code in range(32, 127)]

    def anything(_):
        return [(b"```", 0.3), *((letter, random.random() / 100) for letter in letters)]

    try:
        protocol = Writer(values, Pen(anything), lambda *_: []).write()
    except (Lost, Outrun):
        return
    assert Auditor(syntax.parse(protocol or "pass"), values).found.faults == []


def in_free_text(make_agent, *replies):
    return make_agent(model=ScriptedModel([f"Intent:{each}" for each in replies]), planner="goal")


def test_an_endpoint_writes_it_twice_in_free_text(make_agent):
    record = in_free_text(make_agent, *[reply(recipe())] * 2).run(FULL, yes=True)
    assert (record.status, heatings(record)) == ("done", [(3, 50, 100, 3)])


@pytest.mark.parametrize(
    "protocols",
    [
        [recipe(), recipe() + "heat_vial()"],
        [recipe(temperature="110")] * 3,
        [recipe(duration='"50 min" * 2')] * 3,
        ["import os"] * 3,
    ],
)
def test_free_text_that_disagrees_or_invents_runs_nothing(make_agent, home, protocols):
    record = in_free_text(make_agent, *map(reply, protocols)).run(FULL, yes=True)
    assert (record.status, sent(home)) == ("waiting", [])


def test_the_reason_goes_back_to_the_model(make_agent):
    model = ScriptedModel([reply("load_vial(3)")] * 2 + [reply(recipe())])
    record = make_agent(model=model, planner="goal").run(FULL, yes=True)
    assert "does not use 100 °C" in model.requests[2]["messages"][-1]["content"]
    assert "microwave.heat_vial()" in record.answer


@pytest.mark.parametrize("planner", ["goal", "tools"])
def test_no_model_is_offered_an_inner_step(make_agent, planner):
    with ScriptedServer(["none"]) as server:
        lab = Lab({"xrd": Reduction()})
        make_agent(lab, "any", base_url=server.url, planner=planner).run("Calibrate it")
    asked = json.dumps(server.requests)
    assert ("load_poni" in asked, "fit_one" in asked) == (True, False)


def test_an_earlier_plan_is_told_as_the_state(ask):
    ask("How far did it get?", reply("get_conversion()", "look it up"), before=REACTION)
    assert "State: microwave allocated, loaded, vial 3" in ask.model.questions[0]


@pytest.mark.parametrize("clause", ["tell me the yield afterwards", "say how much converted"])
def test_a_reading_that_the_request_speaks_of_is_not_dropped_in_silence(ask, clause):
    record = ask(f"Start the run and {clause}", reply("heat_vial()"), before=READY)
    assert record.status == "waiting" and not ran(record)
    assert "it has no microwave.get_conversion" in record.answer


def test_the_less_likely_reading_is_taken_if_it_alone_reads_what_was_asked(ask):
    replies = {reply("heat_vial()"): 0.8, reply("heat_vial()\nget_conversion()"): 0.2}
    record = ask("Start the run and tell me the yield afterwards", replies, before=READY)
    assert (record.status, ran(record)) == ("done", [("heat_vial",), ("get_conversion",)])


def lesson_for(**instruments):
    return lesson.parts(LabModel(Lab(instruments)), list(instruments))[1]


def test_an_example_is_not_shown_if_its_values_could_be_swapped(monkeypatch):
    examples = {"Against iron.cif, refine p4.xye": ["refine"], "Reduce run7/": ["integrate"]}
    monkeypatch.setattr(Reduction, "examples", examples)
    shown = lesson_for(xrd=Reduction())
    assert 'integrate(["run7/"])' in shown and "p4.xye" not in shown


def test_a_command_is_shown_alone_though_an_earlier_example_has_it():
    shown = lesson_for(microwave=Microwave())
    assert "Start the reaction\nIntent: do it\n```python\nheat_vial()\n```" in shown


@pytest.mark.parametrize(
    ("wish", "doubt"),
    [
        ("talk only", "nothing to be done now"),
        ("settings only", "only for it to be set up"),
        ("whatever", "nothing to be done now"),
    ],
)
def test_an_irreversible_step_needs_the_short_prompt_to_agree(ask, home, wish, doubt):
    record = ask("Thanks, that is all", reply("heat_vial()"), before=READY, wishes={"": wish})
    assert (record.status, doubt in record.answer) == ("waiting", True)
    assert "heat_vial" not in sent(home)


@pytest.mark.parametrize(
    ("request_text", "command", "other", "status"),
    [
        ("Run an NMR on it", "heat_vial", 0.4, "waiting"),
        ("Go for it", "heat_vial", 0.1, "done"),
        ("Do a workup on it", "unload_vial", 0.6, "waiting"),
        ("Out with it", "unload_vial", 0.4, "done"),
    ],
)
def test_no_step_stands_in_for_work_that_the_lab_lacks(
    ask, home, request_text, command, other, status
):
    record = ask(request_text, reply(f"{command}()"), before=READY, wishes={"Work:": other})
    assert (record.status, command in sent(home)) == (status, status == "done")
    assert (f"other work than microwave.{command}" in record.answer) == (status == "waiting")


def test_a_name_that_is_said_twice_and_sent_once_is_used(ask):
    steps, lab = reply('refine(pattern="p.xye", cif="CeO2")'), Lab({"xrd": Reduction()})
    record = ask("Refine the CeO2 pattern p.xye against CeO2", steps, lab=lab, dry_run=True)
    assert ('cif="CeO2"' in record.answer, "does not use" in record.answer) == (True, False)


def test_what_cannot_be_left_as_settings_is_not_doubted_as_that(ask):
    record = ask(FULL, reply(f"{recipe()}get_conversion()"), wishes={"": "settings only"})
    assert heatings(record) == [(3, 50, 100, 3)]


@pytest.mark.parametrize(
    ("alone", "after_it", "status"),
    [
        ("settings only", "run", "done"),
        ("settings only", "settings only", "waiting"),
        ("talk only", "run", "waiting"),
    ],
)
def test_a_run_before_it_can_make_a_run_of_settings_but_not_of_talk(ask, alone, after_it, status):
    ask(FULL, reply(recipe()))
    wishes = {"Message: Vial 6": alone, f"Message: {FULL}": after_it}
    assert ask("Vial 6 next", reply(recipe(6)), wishes=wishes).status == status


@pytest.mark.parametrize(
    ("protocol", "status"),
    [('samX.move_to("4 mm")', "waiting"), ("samX.stop()", "done"), ("samX.status()", "done")],
)
def test_talk_moves_nothing_unasked_and_never_holds_up_a_stop_or_a_look(ask, protocol, status):
    request = "samX was at 4 mm" if "4" in protocol else "samX seems to be running away"
    assert ask(request, reply(protocol), wishes={"": "talk only"}).status == status
