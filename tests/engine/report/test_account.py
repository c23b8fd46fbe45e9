"""The engine's own account leaves no result out, and says nothing that would mislead."""

import pytest
from bench import step

from sciborg_graph import Lab
from sciborg_graph.testing import ScriptedModel, call
from sciborg_instruments.beamline import Furnace, Ring
from sciborg_instruments.microwave import Microwave


@pytest.fixture
def ask(make_agent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(request, *calls, claims=(), outcome="met"):
        model = ScriptedModel([*calls, call("finish", outcome=outcome, claims=list(claims))])
        with make_agent(Lab.simulated(), model) as agent:
            return agent.run(request, yes=True, conversation="c")

    return run


def plan(*steps):
    return call("submit_plan", steps=list(steps))


def protocol(*lines):
    return call("submit_protocol", protocol="\n".join(lines))


def screen(temperatures, first=1):
    runs = (
        [
            step("load_vial", vial=vial),
            step("set_heating", duration=10, temperature=temperature, pressure=2),
            step("heat_vial"),
            step("get_conversion"),
        ]
        for vial, temperature in enumerate(temperatures, first)
    )
    return plan(*(each for run in runs for each in run))


def rounds(temperatures):
    return protocol(
        f"for v, t in zip({list(range(1, len(temperatures) + 1))}, {temperatures}):",
        "    microwave.load_vial(vial=v)",
        "    microwave.set_heating(duration=30, temperature=t, pressure=2)",
        "    microwave.heat_vial()",
        "    microwave.get_conversion()",
    )


def test_a_models_plan_is_listed_whole(ask):
    record = ask("Go", screen([90] * 10), plan(step("move_to", "samX", position=0.01)))
    asked_for = [each for each in record.steps if not each.added]
    assert len(asked_for) == 41
    assert all(f"[{each.receipt}]" in record.checked for each in asked_for)


def test_a_longer_one_gives_its_ends_and_counts_the_rest(make_agent):
    levels = [step("set_attenuator", "detector", level=n % 2 + 1) for n in range(125)]
    answer = make_agent(Lab.simulated()).run(plan=levels).answer
    assert ("[r100]\n… 5 more steps" in answer, "[r106]" in answer) == (True, True)


@pytest.mark.parametrize(
    ("temperatures", "line"),
    [
        ([90, 150, 170], "The highest conversion was 100%, in 2 rows, the first with vial 2"),
        ([90, 150, 170], "The lowest conversion was 40.02%, in the row with vial 1"),
        ([150, 160, 170], None),
    ],
)
def test_only_results_are_ranked_and_a_tie_is_named(ask, temperatures, line):
    checked = ask("Go", rounds(temperatures)).checked
    assert line in checked if line else "highest" not in checked


def test_the_positions_of_a_grid_are_not_ranked(ask):
    grid = protocol(
        'for y in ["0.01 mm", "0.02 mm"]:',
        "    samY.move_by(distance=y)",
        '    for x in ["0.03 mm", "0.04 mm"]:',
        "        samX.move_by(distance=x)",
    )
    record = ask("Go", grid)
    assert (len(record.result["table"]), "highest" in record.checked) == (4, False)


def test_a_setting_made_after_the_table_is_shown(ask):
    checked = ask("Go", rounds([90, 100]), plan(step("load_vial", vial=7))).checked
    assert "microwave.load_vial(vial=7) done" in checked


def test_a_frame_that_the_rounds_leave_out_is_shown(ask):
    dark = "detector.take_dark(exposure=0.01)"
    moves = ('for x in ["0.01 mm", "0.02 mm"]:', "    samX.move_to(position=x)")
    assert "dark_10ms_0001.tif" in ask("Go", protocol(dark, *moves)).checked


def test_a_figure_names_the_receipts_that_it_is_of(ask):
    ask("Go", screen([130]))
    claims = [
        {"kind": "derived", "of": ["max(conversion)"], "is": "90.57%"},
        {"kind": "derived", "of": ["min(conversion)"]},
        {"kind": "derived", "of": ["r14.conversion * 2"]},
    ]
    checked = ask("More", screen([90, 100], first=2), claims=claims).checked
    assert "max(conversion) [r7, r14 and r21] = 90.57%." in checked
    assert "min(conversion) [r14 and r21] = 15.67%." in checked
    assert "r14.conversion * 2 = 31.34%." in checked


def test_the_last_reading_does_not_speak_for_the_others(ask):
    checked = ask("Did all of them reach 80%?", screen([90, 130, 140])).checked
    assert "above the 80% of the request. Of the 3 readings, that is not so of r7." in checked


@pytest.mark.parametrize(
    "given",
    [
        {"plan": [step("allocate_session"), step("heat_vial")]},
        {"protocol": "microwave.allocate_session()\nmicrowave.heat_vial()"},
    ],
)
def test_what_a_simulated_state_allows_is_not_said_of_the_lab(make_agent, given):
    answer = make_agent().run(**given, yes=True).answer
    assert "Allowed at that point: release_session" in answer


DARK = plan(step("take_dark", "detector", exposure=0.01))


@pytest.mark.parametrize("sent", [DARK, protocol("detector.take_dark(exposure=0.01)")])
@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("Take a dark. Don't close the shutter.", "waiting"),
        ("Take a dark without closing the shutter", "waiting"),
        ("Take a dark. The shutter must not be closed.", "waiting"),
        ("Take a dark, and do not close the lid", "done"),
        ("Take a dark, which is not urgent", "done"),
    ],
)
def test_search_asks_before_it_adds_what_the_request_forbids(ask, sent, request_text, status):
    ask("Go", plan(step("open_shutter", "detector")))
    record = ask(request_text, sent)
    assert (record.status, bool(record.steps)) == (status, status == "done")


def test_what_search_switches_off_is_called_no_prerequisite(ask):
    frame = [step("mount", "detector", standard="CeO2"), step("expose", "detector", exposure=0.01)]
    checked = ask("Go", plan(*frame)).checked
    assert "as prerequisites: open_shutter.\nAdded after the last step: close_shutter." in checked


def test_a_step_before_one_that_failed_is_a_prerequisite(make_agent):
    lab = Lab({"microwave": Microwave(faults=["overheats"])})
    model = ScriptedModel([screen([90]), call("finish", outcome="not_met")])
    checked = make_agent(lab, model).run("Go", yes=True).checked
    assert "Added as prerequisites: allocate_session, open_lid, close_lid.\n" in checked


def test_one_sample_that_is_heated_again_and_again_is_named_and_not_ranked(ask):
    stages = protocol(
        "microwave.load_vial(vial=1)",
        "for t in [120, 100, 80]:",
        "    microwave.set_heating(duration=10, temperature=t, pressure=2)",
        "    microwave.heat_vial()",
        "    microwave.get_conversion()",
    )
    checked = ask("Go", stages).checked
    assert "With vial 1, microwave.heat_vial ran 3 times [r6, r9 and r12]." in checked
    assert ("load_vial(vial=1) ran once" in checked, "highest" in checked) == (True, False)


@pytest.fixture
def table_of(make_agent):
    def run(*lines):
        model = ScriptedModel([protocol(*lines), call("finish", outcome="met")])
        lab = Lab({"furnace": Furnace(), "ring": Ring()})
        return make_agent(lab, model).run("Go", yes=True).result["table"]

    return run


def test_a_row_says_that_its_furnace_was_switched_off(table_of):
    steps = ("furnace.heat_to(temperature=t)", "furnace.switch_off()", "ring.get_current()")
    rows = table_of("for t in [40, 50]:", *(f"    {each}" for each in steps))
    assert rows == [{"temperature": t, "switch_off": "done", "current": 100} for t in (40, 50)]


def test_a_models_report_gives_state_fields_alone_under_their_own_names(table_of):
    rows = table_of(
        "for n in range(2):", '    wait("1 ms")', "    report(purity=ring.current, x=9)"
    )
    assert rows == [{"current": 100}] * 2


def test_values_that_are_written_out_are_in_the_row_if_they_differ(ask):
    levels = (f"    detector.set_attenuator(level={n})" for n in (1, 2))
    rows = ask("Go", protocol("for n in range(2):", *levels)).result["table"]
    assert rows == [{"level": 1, "level 2": 2}] * 2


def test_a_list_of_times_names_no_vial(ask):
    checked = ask("Heat vial 1 for 2, 4 and 6 min", outcome="not_met").checked
    assert "no step used: vial 1, 2 min, 4 min, 6 min" in checked


def test_the_bounds_of_a_search_count_as_used(ask):
    search = protocol(
        'for trial in optimize(x=("0.01 mm", "0.05 mm"), trials=2):',
        "    trial.tell(samX.move_to(position=trial.x).position)",
    )
    assert ask("Find the best samX between 0.01 and 0.05 mm", search).status == "done"
