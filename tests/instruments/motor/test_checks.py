"""The five checks, judged by what reaches the record."""

import math

import pytest


def refusal(axis, command, settings=None, **args):
    record = axis.run(command, settings, **args)
    assert (record.status, axis.writes()) == ("refused", [])
    return record.answer


def test_every_move_is_one_absolute_target(axis):
    assert axis.run("move_to", position="0.5 cm").steps[0].result == {"position": 5}
    assert axis.run("move_by", distance="-200 um").steps[0].result == {"position": 4.8}
    assert axis.run("jog", direction="reverse", duration="1500 ms").status == "done"
    assert axis.writes() == [("VAL", 5), ("VAL", 4.8), ("VAL", 3.3)]
    status = axis.run("status", {"high": "2 cm"}).steps[0].result
    assert status == {"position": 3.3, "velocity": 1, "low": -100, "high": 20, "state": "idle"}


def test_the_tighter_limit_holds_at_each_end(axis):
    axis.set(HLM=10)
    lab = {"low": -5, "high": 50, "max_step": 100}
    assert "exceeds the high limit of 10 mm" in refusal(axis, "move_to", lab, position=10.001)
    assert "below the low limit of -5 mm" in refusal(axis, "move_by", lab, distance=-5.001)
    assert axis.run("move_to", lab, position=10).status == "done"


def test_with_no_limits_nothing_moves(axis):
    axis.set(HLM=0, LLM=0)
    assert "no soft limits" in refusal(axis, "move_to", position=0.5)
    assert "no soft limits" in refusal(axis, "home", {"high": 5})
    assert axis.run("move_to", {"low": -5, "high": 5}, position=0.5).status == "done"


def test_limits_that_are_off_stay_off_under_an_offset(axis):
    axis.set(HLM=0, LLM=0, OFF=7)
    assert axis.run("move_to", {"low": -20, "high": 20}, position=8).status == "done"


def test_an_unreadable_limit_refuses_even_with_limits_in_the_lab_file(axis):
    axis.set(HLM=math.nan)
    assert "HLM is unreadable" in refusal(axis, "move_to", {"low": -5, "high": 5}, position=1)


def test_what_is_not_a_finite_length_is_refused(axis):
    for position in (math.nan, "-inf", True, "5 s"):
        assert "move_to refused" in refusal(axis, "move_to", position=position)


@pytest.mark.parametrize("direction", [0, 1])
def test_backlash_counts_against_the_limits(axis, direction):
    sign = -1 if direction else 1
    axis.set(BDST=0.5, DIR=direction)
    axis.record.arrange(position=-95 * sign)
    assert "backlash" in refusal(axis, "move_to", position=-99.8 * sign)
    assert axis.run("move_to", position=-99.5 * sign).status == "done"


@pytest.mark.parametrize(("end", "sign"), [("high", 1), ("low", -1)])
def test_on_a_switch_it_only_backs_off(axis, end, sign):
    axis.record.arrange(position=30 * sign, **{f"{end}_switch": 29 * sign})
    inward = "forward" if sign > 0 else "reverse"
    assert f"{end} limit switch" in refusal(axis, "move_by", distance=0.01 * sign)
    assert f"{end} limit switch" in refusal(axis, "move_to", position=31 * sign)
    assert f"{end} limit switch" in refusal(axis, "jog", direction=inward, duration=0.1)
    still_on_it = axis.run("move_by", distance=-0.5 * sign)
    assert (still_on_it.status, still_on_it.state["samX"]["states"]) == (
        "done",
        [f"at_{end}_limit"],
    )
    assert axis.run("move_by", distance=-2 * sign).state["samX"]["states"] == ["idle"]


def test_small_steps_add_up_across_runs_until_a_person_approves(axis):
    assert [axis.run("move_by", distance=20).status for _ in range(2)] == ["done", "done"]
    axis.run("stop")
    axis.writes()
    waiting = axis.run("move_by", distance=1)
    assert (waiting.status, axis.writes()) == ("waiting", [])
    assert "41 mm from 0 mm" in waiting.answer
    assert axis.resume(waiting.run_id, yes=True).status == "done"
    assert axis.run("move_to", position=81).status == "done"
    assert axis.run("jog", direction="forward", duration=1).status == "waiting"


def test_where_a_person_puts_it_is_the_new_anchor_but_drift_is_not(axis):
    axis.run("move_to", position=39)
    axis.record.arrange(position=39.0005)
    assert axis.run("move_to", position=45).status == "waiting"
    axis.record.arrange(position=70)
    assert axis.run("move_to", position=95).status == "done"
    assert axis.run("move_to", position=10).status == "waiting"


def test_an_approval_does_not_cover_a_motor_that_has_moved_since(axis):
    waiting = axis.run("move_by", distance=45)
    axis.record.arrange(position=20)
    assert (axis.resume(waiting.run_id, yes=True).status, axis.writes()) == ("waiting", [])


def test_homing_waits_for_a_person_and_sets_the_anchor(axis):
    axis.record.arrange(position=45)
    waiting = axis.run("home")
    assert (waiting.status, axis.writes()) == ("waiting", [])
    assert axis.resume(waiting.run_id, yes=True).steps[0].result == {"position": 0}
    assert axis.writes() == [("HOMF", 1)]
    assert axis.run("move_to", position=41).status == "waiting"


def test_velocity_is_positive_and_within_both_maxima(axis):
    axis.set(VBAS=0.2)
    assert "maximum of 10 mm/s" in refusal(axis, "set_velocity", velocity=11)
    assert "more than 0" in refusal(axis, "set_velocity", velocity=0)
    assert "VBAS" in refusal(axis, "set_velocity", velocity=0.1)
    axis.set(VMAX=20, VELO=5)
    slow = {"max_velocity": "2000 um/s"}
    assert "maximum of 2 mm/s" in refusal(axis, "set_velocity", slow, velocity=3)
    assert "velocity of 5 mm/s exceeds" in refusal(axis, "move_to", slow, position=1)
    assert axis.run("set_velocity", slow, velocity=2).status == "done"
    assert axis.writes() == [("VELO", 2)]


def test_with_no_maximum_it_can_only_be_slowed(axis):
    axis.set(VMAX=0)
    assert "no maximum velocity" in refusal(axis, "set_velocity", velocity=2)
    assert axis.run("set_velocity", velocity=0.5).status == "done"


def test_a_jog_is_bounded_in_time_and_in_its_end_point(axis):
    assert "between 0 and 30 s" in refusal(axis, "jog", direction="forward", duration=31)
    short = {"max_jog": "2 s"}
    assert "between 0 and 2 s" in refusal(axis, "jog", short, direction="forward", duration=3)
    axis.record.arrange(position=98)
    assert "101 mm exceeds" in refusal(axis, "jog", direction="forward", duration=3)


@pytest.mark.parametrize(("field", "value"), [("SET", 1), ("SPMG", 0), ("SPMG", 1), ("SPMG", 2)])
def test_a_held_controller_is_sent_nothing(axis, field, value):
    axis.set(**{field: value})
    assert field in refusal(axis, "move_to", position=1)
    assert axis.run("stop").status == "done"


def test_a_controller_in_trouble_is_sent_nothing(axis):
    axis.record.arrange(problem=True)
    assert "hardware problem" in refusal(axis, "move_to", position=1)
    axis.record.arrange(problem=False, high_switch=-1, low_switch=1)
    assert "both limit switches" in refusal(axis, "move_to", position=1)


def test_a_motor_that_someone_else_is_moving_is_left_alone(axis):
    axis.set(VELO=0.001, VAL=50)
    assert "it is moving" in refusal(axis, "move_to", position=1)
    assert axis.run("stop").status == "done"
    assert axis["DMOV"] == 1
