import math
import threading

import pytest
from bench import REACTION, READY, Fitter, Tank, microwave, outcomes, sent, step
from terminal import wait_until

from sciborg_graph import Busy, InputError, Lab, PersonNeeded
from sciborg_instruments.microwave import Microwave

pytestmark = pytest.mark.usefixtures("either_store")


def faulty(*faults, **settings):
    return Lab({"microwave": Microwave(**{"speed": 1e6, "faults": faults, **settings})})


def test_a_refusal_says_what_was_asked_why_not_and_what_would_work(make_agent, home):
    with make_agent().open() as run:
        run.call("microwave", "allocate_session")
        receipt = run.call("microwave", "load_vial", {"vial": 3})
    assert receipt.reason == (
        "load_vial refused: the lid is closed. "
        "Allowed now: release_session, open_lid, set_heating, stop."
    )
    assert sent(home) == ["allocate_session"]


def test_a_plan_is_simulated_whole_before_its_first_step(make_agent, home):
    record = make_agent().run(plan=[*READY, step("open_lid"), step("heat_vial")], yes=True)
    assert outcomes(record) == [("heat_vial", "refused")]
    assert "Step 7: heat_vial refused: the lid is open" in record.answer
    assert sent(home) == []


@pytest.mark.parametrize(
    ("temperature", "message"),
    [
        (math.nan, "not a finite number"),
        (math.inf, "not a finite number"),
        ("nan", "not a finite number"),
        ("1e999 K", "not a finite number"),
        (10**400, "temperature"),
        (True, "true is not a number"),
        (None, "valid number"),
        ([100], "valid number"),
        ("100 mm", "does not convert to °C"),
        ("100 blorps", "not a known unit"),
        ("9**9**9 K", "not a known unit"),
        ("1,500 K", "ambiguous"),
        (250.01, "must be 25 to 250 °C"),
    ],
)
def test_a_bad_value_never_reaches_the_device(make_agent, home, temperature, message):
    plan = [READY[0], step("set_heating", duration=5, temperature=temperature, pressure=1)]
    record = make_agent().run(plan=plan)
    assert (record.status, sent(home)) == ("refused", [])
    assert message in record.answer


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (step("load_vial", vail=3), "Did you mean 'vial'"),
        (step("load_vial", vial=2.5), "valid integer"),
        (step("load_vial"), "needs vial (1 to 10)"),
        (step("load_vail"), "Did you mean 'load_vial'"),
        (step("open_lid.typo"), "no command"),
        (step("heating_finished"), "no command"),
        (step("open_lid", "microwav"), "Did you mean 'microwave'"),
    ],
)
def test_a_bad_name_gets_its_near_miss(make_agent, bad, message):
    assert message in make_agent().run(plan=[*READY[:2], bad]).answer


@pytest.mark.parametrize("temperature", ["373.15 K", "212 °F", "100 C", "100degC", "100,0 celsius"])
def test_arguments_are_recorded_in_the_declared_units(make_agent, temperature):
    heating = step(
        "set_heating", duration="1.5 hours", temperature=temperature, pressure="202.65 kPa"
    )
    record = make_agent().run(plan=[READY[0], heating])
    assert record.steps[1].args == {"duration": 90, "temperature": 100, "pressure": 2}


def test_a_dry_run_sends_nothing(make_agent, home):
    record = make_agent().run(plan=REACTION, dry_run=True)
    assert [s["command"] for s in record.result["plan"] if s["needs_approval"]] == ["heat_vial"]
    assert (record.status, record.steps, sent(home)) == ("done", [], [])


def test_an_approval_covers_one_step(make_agent, home):
    agent = make_agent()
    record = agent.run(plan=[*READY, step("heat_vial"), step("heat_vial")], run_id="r")
    assert (record.status, record.waiting["command"]) == ("waiting", "heat_vial")
    assert agent.resume("r").status == "waiting"
    assert "heat_vial" not in sent(home)
    assert agent.resume("r", yes=True).status == "waiting"
    assert agent.resume("r", no=True).status == "refused"
    assert sent(home).count("heat_vial") == 1


def test_an_approval_is_void_once_the_state_it_showed_has_changed(make_agent, home):
    agent = make_agent()
    agent.run(plan=REACTION, run_id="r")
    agent.run(plan=[step("set_heating", duration=5, temperature=240, pressure=1)])
    record = agent.resume("r", yes=True)
    assert record.status == "waiting"
    assert "temperature is 240 °C, not 100 °C" in record.answer
    assert "heat_vial" not in sent(home)
    assert agent.resume("r", yes=True).status == "done"


def test_a_change_by_hand_in_mid_run_is_not_covered_in_advance(make_agent, home):
    with pytest.raises(PersonNeeded, match="vial is 9, not 3"), make_agent().open(yes=True) as run:
        run.map(READY, key="ready", workers=1)
        with microwave(home).changing() as state:
            state["vial"] = 9
        run.call("microwave", "heat_vial")


def test_a_reply_that_answers_nothing_is_refused(make_agent):
    agent = make_agent()
    agent.run(plan=REACTION, run_id="r")
    with pytest.raises(InputError, match="needs --yes or --no"):
        agent.resume("r", settle="done")
    assert agent.resume("r", answer="yes").status == "done"


def test_a_lab_can_ask_for_more_approval(make_agent):
    lab = Lab({"microwave": Microwave()}, approve=["microwave.open_lid"])
    assert make_agent(lab).run(plan=READY).waiting["command"] == "open_lid"


def test_a_disagreement_faults_the_machine_until_it_is_reset(make_agent, home):
    record = make_agent(faulty("lid_sticks")).run(plan=READY)
    assert outcomes(record) == [("allocate_session", "done"), ("open_lid", "failed")]
    assert sent(home)[-1] == "stop"
    agent = make_agent()
    assert "sciborg reset microwave" in agent.run(plan=READY[1:]).answer
    stop = agent.run(plan=[step("stop")])
    assert stop.status == "done"
    assert "Faulted until it is reset: microwave." in stop.checked
    assert agent.run(plan=READY[1:]).status == "refused"
    assert agent.reset("microwave").status == "done"
    assert agent.run(plan=READY[1:]).status == "done"


@pytest.mark.parametrize(("error", "status"), [(0.9, "done"), (1.1, "failed")])
def test_read_back_has_a_tolerance(make_agent, error, status):
    record = make_agent(Lab({"tank": Tank(error=error)})).run(plan=[step("fill", "tank", level=50)])
    assert record.status == status


def test_a_fault_of_the_devices_own_fails_the_step(make_agent):
    agent = make_agent(faulty("overheats"))
    record = agent.run(plan=REACTION, yes=True)
    assert outcomes(record)[-1] == ("heat_vial", "failed")
    assert record.state["microwave"]["fault"]
    assert agent.reset("microwave").state["microwave"]["fault"] is None


def test_a_lost_reply_is_settled_by_read_back(make_agent, home):
    record = make_agent(faulty("loses_replies")).run(plan=READY[:2])
    assert [receipt.settled_by for receipt in record.steps] == ["read-back"] * 2
    assert sent(home).count("open_lid") == 1


def test_a_device_that_cannot_be_read_is_sent_nothing(make_agent, home):
    record = make_agent(faulty("offline")).run(plan=READY)
    assert (record.status, sent(home)) == ("refused", [])
    assert "does not answer" in record.answer


def test_a_call_that_timed_out_is_in_doubt_and_keeps_the_device_until_it_lands(make_agent):
    agent = make_agent(Lab({"tank": Tank(hangs=True)}))
    record = agent.run(plan=[step("fill", "tank", level=5)], run_id="r")
    assert (record.status, outcomes(record)) == ("waiting", [("fill", "in_doubt")])
    assert "did not end within 0.3 s" in record.answer
    assert "may still land" in agent.run(plan=[step("fill", "tank", level=6)]).answer
    for too_soon in (lambda: agent.reset("tank"), lambda: agent.resume("r", settle="not-done")):
        with pytest.raises(Busy, match="may still land"):
            too_soon()
    wait_until(lambda: agent.run(plan=[step("gauge", "tank")]).status == "done")
    # The person looked before it landed, so they are asked again.
    assert "level 5 mL" in agent.resume("r", settle="not-done").answer
    assert agent.resume("r", settle="done").status == "done"


def test_a_result_feeds_a_later_step_in_its_unit(make_agent):
    plan = [
        step("fill", "a", level=250),
        step("gauge", "a", id="first"),
        step("fill", "b", level={"$ref": "first.level"}),
    ]
    record = make_agent(Lab({"a": Tank(), "b": Tank()})).run(plan=plan)
    assert (record.steps[1].result, record.steps[2].args) == ({"level": 0.25}, {"level": 250})


@pytest.mark.parametrize(
    ("field", "message"), [("conversion", "does not convert"), ("yeld", "returns no")]
)
def test_a_reference_that_cannot_work_is_refused_before_the_first_step(
    make_agent, home, field, message
):
    lab = Lab({"microwave": Microwave(), "tank": Tank()})
    record = make_agent(lab).run(
        plan=[*REACTION, step("fill", "tank", level={"$ref": f"7.{field}"})]
    )
    assert message in record.answer
    assert sent(home) == []


def test_the_rest_of_a_plan_is_validated_again_after_another_outcome(make_agent, home):
    lab = Lab({"fit": Fitter(), "microwave": Microwave()})
    rest = [step("allocate_session"), step("integrate", "fit", frame=1)]
    record = make_agent(lab).run(plan=[step("calibrate", "fit", good=False), *rest])
    assert outcomes(record) == [("calibrate", "done"), ("integrate", "refused")]
    assert (record.steps[0].branch, sent(home)) == ("rejected", [])
    assert make_agent(lab).run(plan=[step("calibrate", "fit", good=True), *rest]).status == "done"


def test_compute_steps_run_side_by_side_and_once_by_key(make_agent):
    fitter = Fitter()
    fitter.together = threading.Barrier(3)
    with make_agent(Lab({"fit": fitter})).open() as run:
        run.call("fit", "calibrate", {"good": True})
        frames = [step("integrate", "fit", frame=frame) for frame in range(6)]
        first, again = (run.map(frames, key="sweep", workers=3) for _ in range(2))
    assert [receipt.result["frame"] for receipt in first] == sorted(fitter.frames) == [*range(6)]
    assert again == first


def test_physical_steps_on_one_device_take_turns(make_agent, home):
    with make_agent().open() as run:
        receipts = run.map([step("allocate_session")] * 8, key="race", workers=8)
    assert [receipt.outcome for receipt in receipts].count("done") == len(sent(home)) == 1


def test_a_child_shares_the_ledger_and_sees_only_its_instruments(make_agent, home):
    agent = make_agent(Lab({"microwave": Microwave(speed=1e6), "tank": Tank()}))

    def parent():
        with agent.open("family") as run:
            blind = run.child(plan=READY, key="blind", instruments=["tank"])
            return blind, run.child(plan=REACTION, key="cook", instruments=["microwave"])

    with pytest.raises(PersonNeeded):
        parent()
    agent.reply("family", yes=True)
    blind, cook = parent()
    assert (blind.status, cook.status, len(cook.steps)) == ("refused", "done", 7)
    assert [r.receipt for r in agent.record("family").steps] == [f"r{n}" for n in range(1, 9)]
    assert sent(home).count("load_vial") == 1


def test_a_device_is_locked_by_its_address_across_homes_and_names(make_agent, tmp_path):
    mine = make_agent(Lab({"tank": Tank(address="tcp://tank")}))
    theirs = make_agent(Lab({"vat": Tank(address="tcp://tank")}), home=tmp_path / "other")
    with mine.open("holder") as run:
        run.call("tank", "fill", {"level": 1})
        refused = theirs.run(plan=[step("fill", "vat", level=2)], run_id="second")
        assert "vat is held by the run holder" in refused.answer
        assert theirs.run(plan=[step("stop", "vat")]).status == "done"
        with pytest.raises(Busy, match="The run holder is held"):
            make_agent().resume("holder")
    assert theirs.resume("second").status == "done"


def test_a_holder_that_lost_its_lease_cannot_act(make_agent, home):
    with pytest.raises(Busy, match="lease 1 was lost"), make_agent().open() as run:
        run.call("microwave", "allocate_session")
        next((home / "locks").glob("device-*.lock")).unlink()
        run.call("microwave", "open_lid")
    assert sent(home) == ["allocate_session"]


def test_a_run_that_has_ended_replays_its_steps_and_takes_no_new_one(make_agent, home):
    agent = make_agent()
    for _ in range(2):
        with agent.open("r") as run:
            assert run.call("microwave", "allocate_session").outcome == "done"
    with pytest.raises(InputError, match="it has ended"), agent.open("r") as run:
        run.call("microwave", "open_lid", key="more")
    assert (sent(home), agent.record("r").status) == (["allocate_session"], "done")
