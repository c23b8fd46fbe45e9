"""The simulated record has the real one's traps, or the checks would be tested against nothing."""

import math

import pytest

from sciborg_graph import Place
from sciborg_instruments.motor import SimulatedRecord


@pytest.fixture
def after(home):
    record = SimulatedRecord(Place("m", home), speed=1e18)

    def put(*wanted, **fields):
        for field, value in fields.items():
            record.put(field, value)
        return tuple(record.get(wanted).values())

    return put


def test_a_target_past_a_limit_only_sets_lvio(after):
    assert after("RBV", "VAL", "LVIO", VAL=101) == (0, 0, 1)
    assert after("RBV", "LVIO", BDST=1, VAL=-99.5) == (0, 1)
    assert after("RBV", "LVIO", HLM=0, LLM=0, VAL=101) == (101, 0)


def test_nan_passes_the_limits(after):
    assert after("LVIO", "LLS", VAL=math.nan) == (0, 1)


def test_velocity_is_clamped_silently(after):
    assert after("VELO", VELO=99) == (10,)


def test_dir_and_off_shift_the_limits(after):
    assert after("LLM", "HLM", HLM=50, DIR=1, OFF=10) == (-40, 110)


def test_set_moves_the_numbers_and_not_the_stage(after):
    assert after("RBV", "DRBV", "HLM", SET=1, VAL=5) == (5, 0, 105)


def test_a_paused_move_goes_on_at_go_even_after_stop(after):
    assert after("RBV", "DMOV", "MOVN", SPMG=1, VAL=5, STOP=1) == (0, 0, 0)
    assert after("RBV", SPMG=3) == (5,)


def test_a_jog_runs_to_the_switch_and_homing_ignores_the_limits(after):
    assert after("HLS", JOGF=1) == (1,)
    assert after("RBV", LLM=50, HOMR=1) == (0,)
