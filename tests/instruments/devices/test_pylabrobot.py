import asyncio
import sys
import threading

import pytest
from terminal import wait_until

from sciborg_graph import Lab
from sciborg_graph.testing import check
from sciborg_instruments.pylabrobot._base import _halted


@pytest.fixture
def agent(example, make_agent):
    return make_agent(Lab.load(example / "deck.toml"))


def test_a_serial_dilution_and_one_that_would_overflow(example, agent, capsys):
    protocol = example / "protocols" / "dilute.py"
    refused = agent.run(protocol=protocol, inputs={"last": "300 uL"}, yes=True)
    assert (refused.status, "plate:A8 would overflow" in refused.answer) == ("refused", True)
    assert capsys.readouterr().out == "", "the robot was not even set up"
    record = agent.run(protocol=protocol, yes=True)
    plate = sys.modules["deck"].deck.get_resource("plate")
    theirs = [plate.get_well(f"A{column}").tracker.volume for column in range(1, 9)]
    assert [row["volume"] for row in record.result["table"]] == theirs == [100] * 7 + [200]


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ("handler.aspirate(wells='stock:A1', volume=5)", "it is no tips"),
        ("T;handler.aspirate(wells='plate:B1', volume=5)", "plate:B1 holds 0 µL"),
        ("T;handler.aspirate(wells='stock:A2', volume='0.4 mL')", "the tip would hold 400 µL"),
        ("T;handler.dispense(wells='plate:A1', volume=5)", "the tip holds 0 µL"),
        ("T;handler.aspirate(wells='stock:A1:B1', volume=5)", "2 wells, and it holds 1 tips"),
        ("T;handler.discard_tips();handler.pick_up_tips(tips='tips:a01')", "no tip at tips:A1"),
        (
            "for _ in range(13):\n handler.pick_up_tips(count=8);handler.discard_tips()",
            "too few tips",
        ),
        ("reader.read_absorbance(wavelength=450)", "tray unknown"),
        ("shaker.set_temperature(96)", "must be 4 to 95 °C"),
    ],
)
def test_the_proof_refuses(agent, capsys, steps, said):
    record = agent.run(protocol=steps.replace("T;", "handler.pick_up_tips();"), yes=True)
    assert (record.status, capsys.readouterr().out) == ("refused", "")
    assert said in record.answer


def test_the_deck_survives_a_restart(example, agent, make_agent):
    agent.run(
        protocol="handler.pick_up_tips();handler.aspirate(wells='stock:A1', volume=300)", yes=True
    )
    del sys.modules["deck"]
    again = make_agent(Lab.load(example / "deck.toml"))
    steps = "handler.dispense(wells='plate:C3', volume=300);handler.discard_tips();handler.pick_up_tips()"
    assert again.run(protocol=steps, yes=True).steps[-1].result == {"tips": "tips:B1"}
    assert sys.modules["deck"].stock.get_well("A1").tracker.volume == 200
    waiting = again.run(protocol="handler.declare_deck_reloaded()", yes=True)
    assert again.resume(waiting.run_id, yes=True).state["handler"]["data"]["used_tips"] == []


def test_an_error_of_the_robot_leaves_the_step_to_a_person(agent):
    async def jam(*_, **__):
        raise RuntimeError("clot")

    sys.modules["deck"].handler.backend.aspirate = jam
    steps = "handler.pick_up_tips();handler.aspirate(wells='stock:A1', volume=5)"
    assert agent.run(protocol=steps, yes=True).waiting["kind"] == "doubt"


def test_the_reader_gives_each_well_its_own_value(agent):
    backend = sys.modules["deck"].reader.backend
    backend.dummy_absorbance = [[100 * row + column for column in range(12)] for row in range(8)]
    record = agent.run(
        protocol="reader.close_tray();reader.read_absorbance(wavelength=450, wells='B3:C3, H12')"
    )
    assert record.steps[-1].result == {"wells": ["B3", "C3", "H12"], "values": [102, 202, 711]}


def test_the_heater_shaker_cools_and_is_stopped_when_a_run_fails(agent, capsys):
    steps = "shaker.set_temperature(60);shaker.set_temperature(30);shaker.start_shaking(500)\n"
    steps += "if shaker.wait_for_temperature().temperature == 30:\n raise StepFailed('on purpose')"
    assert agent.run(protocol=steps).status == "failed"
    assert capsys.readouterr().out.endswith(
        "Stopping shaking\nDeactivating the temperature controller.\n"
    )


@pytest.mark.parametrize(
    ("step", "left"),
    [("start_shaking(300)", []), ("set_temperature(90)", []), ("stop_shaking()", ["shaker"])],
)
def test_a_failed_run_stops_what_it_switched_on_though_that_was_on(agent, capsys, step, left):
    assert agent.run(protocol="shaker.set_temperature(40)").left_active == ["shaker"]
    assert agent.run(protocol=f"shaker.{step}\nraise StepFailed('x')").left_active == left
    assert ("Deactivating" in capsys.readouterr().out) == (not left)


def test_it_passes_the_check(example):
    report = check(Lab.load(example / "deck.toml"), bound=300, examples=1, seconds=3)
    assert report.passed, report.findings


def test_a_stop_lets_the_stroke_end_and_sends_no_other(agent, capsys):
    strokes, handler = [], sys.modules["deck"].handler

    async def aspirate(**_):
        threading.Thread(target=agent.stop).start()
        await asyncio.to_thread(wait_until, _halted[id(handler)].is_set)
        strokes.append("ended")

    handler.backend.aspirate = aspirate
    steps = (
        "handler.pick_up_tips();handler.transfer(source='stock:A1', target='plate:A1', volume=5)"
    )
    record = agent.run(protocol=steps, yes=True)
    assert (record.status, record.steps[-1].outcome, strokes) == ("stopped", "in_doubt", ["ended"])
    assert "Dispensing" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("step", "is_settled"),
    [
        ("transfer(source='stock:A1', target='plate:A1', volume=200)", True),
        ("mix(wells='stock:A1', volume=200)", False),
    ],
)
def test_what_a_step_that_was_cut_short_touched_is_unknown(agent, monkeypatch, step, is_settled):
    async def jam(*_, **__):
        raise RuntimeError("clot")

    def run(protocol):
        return agent.run(protocol=f"handler.{protocol}", yes=True)

    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["deck"].handler.backend, "dispense", jam)
        cut = run(f"pick_up_tips();handler.{step}")
    assert "200 µL was drawn from stock:A1" in cut.waiting["text"]
    assert run("get_volume('stock:A1')").status != "done"
    if is_settled:
        agent.resume(cut.run_id, settle="partly")
    agent.reset("handler")
    assert "stock:A1 holds is not known" in run("get_volume('stock:A1')").answer
    assert "tips hold is not known" in run("aspirate(wells='stock:A2', volume=200)").answer
    agent.resume(run("declare_volume(wells='stock:A1', volume=300)").run_id, yes=True)
    again = "discard_tips();handler.pick_up_tips();handler.aspirate(wells='stock:A1', volume=5)"
    assert run(again).state["handler"]["data"]["volumes"]["stock:A1"] == 295
