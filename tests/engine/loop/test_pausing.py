"""After `pause` has returned, no step begins."""

import pytest
from terminal import wait_until

from sciborg_evals._speed.contenders import turns
from sciborg_evals._speed.dial import Dial, DialDevice
from sciborg_graph import Lab, SciborgError, Step, stop_everything
from sciborg_graph._base.threads import Background
from sciborg_graph._gate import gate
from sciborg_graph._journal.entries import Intent
from sciborg_graph._journal.store import open_store

WRITTEN_AS = {
    "plan": {"plan": turns(5)},
    "protocol": {"protocol": "for level in span(1, 5):\n    dial.turn(level)"},
}


def dial_lab(on_turn):
    """Its dial keeps its level when a run is taken up again."""
    dial, device = Dial(), DialDevice(on_turn)
    dial.simulator = lambda place: device
    return Lab({"dial": dial})


def levels(record):
    return [step.args["level"] for step in record.steps]


@pytest.mark.parametrize("kind", WRITTEN_AS)
def test_the_quickest_step_does_not_follow_a_pause(make_agent, kind):
    def pause_after_the_second(event):
        if event["event"] == "receipt" and event["receipt"]["receipt"] == "r2":
            agent.pause("r")

    agent = make_agent(dial_lab(lambda: None), on_event=pause_after_the_second)
    paused = agent.run(run_id="r", **WRITTEN_AS[kind])
    assert (paused.status, levels(paused)) == ("paused", [1, 2])
    resumed = agent.resume("r")
    assert (resumed.status, levels(resumed)) == ("done", [1, 2, 3, 4, 5])


def test_a_step_that_is_being_checked_does_not_begin(make_agent, monkeypatch, either_store):
    def check_and_be_paused(held, key, *rest):
        if key == "1.3":
            other.pause("r")
        return check(held, key, *rest)

    sent, check = [], gate.check
    agent, other = (make_agent(dial_lab(lambda: sent.append(1))) for _ in range(2))
    monkeypatch.setattr(gate, "check", check_and_be_paused)
    assert (agent.run(plan=turns(5), run_id="r").status, len(sent)) == ("paused", 2)


def test_no_intent_is_recorded_after_a_pause_from_another_connection(make_agent, either_store):
    sent = []
    agent = make_agent(dial_lab(lambda: sent.append(1)))
    other = make_agent(dial_lab(lambda: None))
    run = Background(lambda: agent.run(plan=turns(5000), run_id="r"))
    with open_store() as store:
        for _ in range(8):
            before = len(sent)
            wait_until(lambda before=before: len(sent) > before + 1, 20)
            other.pause("r")
            last = store.ledger.last("r", Intent).seq
            assert (run.within(60).status, store.ledger.last("r", Intent).seq) == ("paused", last)
            run = Background(lambda: agent.resume("r"))
        wait_until(lambda: other.record("r").status == "running")
        other.pause("r")
        assert levels(run.within(60)) == list(range(1, len(sent) + 1))


def test_code_that_goes_on_past_a_pause_sends_nothing_and_is_not_done(make_agent):
    def turn_up():
        with agent.open("r") as run:
            for level in (1, 2, 3):
                try:
                    run.call("dial", "turn", {"level": level}, key=f"turn{level}")
                except SciborgError:
                    continue
                if level == 1 and not pauses:
                    pauses.append(agent.pause("r"))
        return agent.record("r")

    agent, pauses = make_agent(dial_lab(lambda: None)), []
    paused = turn_up()
    assert (paused.status, levels(paused)) == ("paused", [1])
    resumed = turn_up()
    assert (resumed.status, levels(resumed)) == ("done", [1, 2, 3])


def paused_after_one_step(make_agent, hardware, **what):
    def pause(event):
        if event["event"] == "receipt" and event["receipt"]["receipt"] == "r1":
            first.pause("r")

    first = make_agent(hardware.lab, on_event=pause)
    assert first.run(run_id="r", yes=True, **what).status == "paused"
    return make_agent(hardware.lab)


ROUND = [Step("heater", "switch_on"), Step("pump", "dose", {"volume": 1})]
ROUND += [Step("heater", "switch_off")]
TWO_ROUNDS = {
    "plan": [Step("pump", "dose", {"volume": 5}), *ROUND, *ROUND],
    "protocol": "pump.dose(5)\nfor n in range(2):\n"
    "    heater.switch_on()\n    pump.dose(1)\n    heater.switch_off()",
}


@pytest.mark.parametrize("kind", TWO_ROUNDS)
def test_a_step_that_someone_else_has_done_is_passed_over_once_approved(make_agent, hardware, kind):
    agent = paused_after_one_step(make_agent, hardware, **{kind: TWO_ROUNDS[kind]})
    agent.run(plan=[Step("heater", "switch_on")])
    assert agent.resume("r").status == "waiting"
    record = agent.resume("r", yes=True)
    assert hardware.sent() == ["dose 5", *["switch_on", "dose 1", "switch_off"] * 2]
    assert (record.status, record.steps[1].refusal) == ("refused", "redundant")
    assert "switch_on" in record.answer


HEATING = "try:\n    heater.switch_on()\n    pump.dose(1)\nfinally:\n    heater.switch_off()"


def test_a_stop_names_a_paused_run_and_what_it_owes(make_agent, hardware):
    agent = paused_after_one_step(make_agent, hardware, protocol=HEATING)
    owed = "Clean-up that is owed:\n  line 5: heater.switch_off()"
    assert f"Stopped the run r, which was paused.\n{owed}" in stop_everything().answer
    record = agent.record("r")
    assert record.answer == f"The run was stopped while it was paused.\n{owed}"
    assert (record.status, record.left_active, record.resumable) == ("stopped", [], True)
    assert (agent.resume("r").status, hardware.sent()) == ("waiting", ["switch_on"])


def test_a_stop_from_another_home_reaches_a_paused_run(make_agent, hardware, tmp_path):
    agent = paused_after_one_step(make_agent, hardware, protocol=HEATING)
    stop_everything(home=tmp_path / "other")
    assert agent.record("r").status == "stopped"


@pytest.mark.parametrize("folder", [None, "other"])
def test_any_stop_reaches_a_run_whose_reply_is_recorded(make_agent, hardware, tmp_path, folder):
    agent = make_agent(hardware.lab)
    assert agent.run(protocol=HEATING, run_id="r").status == "waiting"
    agent.reply("r", yes=True)
    assert agent.record("r").status == "paused"
    stop_everything(home=folder and tmp_path / folder)
    assert (agent.record("r").status, "dose" in hardware.sent()) == ("stopped", False)
