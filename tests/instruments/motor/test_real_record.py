"""What the real record does, and a simpler stand-in would hide."""

import pytest
from caproto.threading import client

from sciborg_graph import Agent, Step


def approved(axis, settings=None, **args):
    waiting = axis.run("home", settings, **args)
    assert waiting.status == "waiting", waiting.answer
    return axis.resume(waiting.run_id, yes=True)


def just_before_the_write(axis, interfere, step):
    def listen(event):
        if event["event"] == "step":
            interfere()

    with axis.agent() as plain, Agent(plain.lab, on_event=listen) as agent:
        record = agent.run(plan=[step])
        return agent.resume(record.run_id, yes=True) if record.waiting else record


@pytest.mark.parametrize("field", ["DISA", "DISP"])
def test_a_disabled_record_is_sent_nothing(axis, field):
    axis.set(**{field: 1})
    record = axis.run("move_to", position=5)
    assert (record.status, field in record.answer, axis.writes()) == ("refused", True, [])


def test_the_simulated_record_makes_a_stored_move_once_it_is_enabled(local_axis):
    local_axis.set(DISA=1, VAL=5, STOP=1)
    assert (local_axis["VAL"], local_axis["RBV"]) == (5, 0)
    local_axis.set(DISA=0)
    local_axis.wait_for("RBV", 5)


@pytest.mark.parametrize("step", [Step("samX", "move_to", {"position": 5}), Step("samX", "home")])
def test_a_move_that_failed_does_not_run_once_the_motor_is_enabled(axis, step):
    axis.record.arrange(position=2)
    record = just_before_the_write(axis, lambda: axis.set(DISA=1), step)
    assert (record.status, "it was disabled" in record.answer) == ("failed", True)
    axis.set(DISA=0)
    axis.wait_for("DMOV", 1)
    assert (axis["RBV"], axis["VAL"]) == (2, 2)


def test_an_unhomed_axis_that_reads_zero_and_never_moves_has_not_homed(local_axis):
    local_axis.record.arrange(home=7, homes=False)
    record = approved(local_axis)
    assert (record.status, "never moved from 0 mm" in record.answer) == ("failed", True)


def test_homing_goes_the_way_that_it_is_told(local_axis):
    local_axis.record.arrange(home=-7, turns_back=False)
    assert "Try the other direction" in approved(local_axis).answer
    assert "high limit switch" in local_axis.run("home", direction="forward").answer
    local_axis.writes()
    assert approved(local_axis, direction="reverse").steps[0].result == {"position": -7}
    assert local_axis.writes() == [("HOMR", 1)]
    local_axis.set(DIR=1)
    assert approved(local_axis, {"home_direction": "forward"}).status == "done"
    assert local_axis.writes() == [("HOMR", 1)]


def test_relative_moves_do_not_drift(local_axis):
    local_axis.set(MRES=0.001, RDBD=0.001)
    with local_axis.agent() as agent:
        record = agent.run(plan=[Step("samX", "move_by", {"distance": 0.0014})] * 20)
    assert record.steps[0].result == {"position": 0.001}
    assert record.steps[-1].result == {"position": 0.028}


@pytest.mark.parametrize(
    ("trouble", "said"), [("comm_error", "INVALID alarm"), ("following_error", "following error")]
)
def test_an_alarm_fails_the_move_and_faults_the_motor(axis, trouble, said):
    move = Step("samX", "move_to", {"position": 5})
    record = just_before_the_write(axis, lambda: axis.record.arrange(**{trouble: True}), move)
    assert (record.status, said in record.answer) == ("failed", True)
    assert axis.run("move_to", position=1).status == "refused"


def test_the_alarm_of_a_limit_switch_lets_it_back_off(local_axis):
    local_axis.set(HLSV=2)
    local_axis.record.arrange(position=30, high_switch=29)
    assert local_axis["SEVR"] == 2
    assert local_axis.run("move_by", distance=-3).status == "done"


def test_homing_and_backlash_keep_to_max_velocity(axis):
    slow = {"max_velocity": 2}
    axis.set(HVEL=5, BVEL=5)
    assert "(HVEL) of 5 mm/s exceeds" in axis.run("home", slow).answer
    assert axis.run("move_to", slow, position=1).status == "done"
    axis.set(BDST=0.5)
    assert "(BVEL) of 5 mm/s exceeds" in axis.run("move_to", slow, position=2).answer
    assert axis.writes() == []


@pytest.mark.parametrize(("egu", "asked"), [("MM", "500 um"), ("mm.", "0.05 cm"), ("Deg.", "0.5°")])
def test_egu_is_free_text(local_axis, egu, asked):
    local_axis.record.arrange(unit=egu)
    assert local_axis.run("move_to", position=asked).steps[0].result == {"position": 0.5}


def test_a_handshake_that_times_out_does_not_lose_the_motor(served_axis, monkeypatch):
    real, failures = client.VirtualCircuitManager, [TimeoutError()]

    def slow_once(*args, **options):
        if failures:
            raise failures.pop()
        return real(*args, **options)

    monkeypatch.setattr(client, "VirtualCircuitManager", slow_once)
    assert (served_axis.run("move_to", position=1).status, failures) == ("done", [])
