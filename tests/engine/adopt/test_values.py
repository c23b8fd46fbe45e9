import pytest

from sciborg_graph._adopt.values import stated_unit


@pytest.mark.parametrize(
    ("name", "about", "unit"),
    [
        ("target_voltage", "A voltage in Amps", ""),
        ("current_range", "The range in volts", ""),
        ("current_voltage", "In volts", "V"),
        ("voltage_ramp_time", "In seconds", "s"),
    ],
)
def test_a_unit_that_the_name_contradicts_is_marked_and_not_used(name, about, unit):
    unsure = []
    assert (stated_unit(name, about, unsure), bool(unsure)) == (unit, not unit)
