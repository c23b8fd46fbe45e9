"""The engine's own account leaves no result out, and says nothing that would mislead."""

import pytest
from bench import step

from sciborg_graph import Lab
from sciborg_graph.testing import ScriptedModel, call


@pytest.fixture
def ask(make_agent):
    def run(request, *calls, claims=()):
        model = ScriptedModel([*calls, call("finish", outcome="met", claims=list(claims))])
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


@pytest.mark.parametrize("vials", [5, 10])
def test_a_long_plan_gives_every_reading(ask, vials):
    record = ask("Go", screen([90] * vials), plan(step("move_to", "samX", position=0.01)))
    readings = [each for each in record.steps if each.command == "get_conversion"]
    assert len(readings) == vials
    assert all(f"conversion 15.67% [{each.receipt}]" in record.checked for each in readings)
    assert "samX.move_to(position=0.01 mm) done" in record.checked


def test_a_longer_one_gives_its_ends_and_counts_the_rest(ask):
    levels = [step("set_attenuator", "detector", level=n % 2 + 1) for n in range(45)]
    checked = ask("Go", plan(*levels)).checked
    assert ("[r30]\n… 5 more steps" in checked, "[r36]" in checked) == (True, True)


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
