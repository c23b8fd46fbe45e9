import pytest

from sciborg_graph import magnitude
from sciborg_graph._base import units


def test_each_unit_that_is_taken_on_trust_is_one_that_pint_knows():
    assert [unit for unit in units.COMMON if units.resolve(unit) is None] == []


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("1h30", "min", 90),
        ("1 h 30 min", "min", 90),
        ("1h30m", "min", 90),
        ("1 hour and 5 minutes", "min", 65),
        ("2min30", "s", 150),
        ("1d12h", "h", 36),
        ("50 min.", "min", 50),
        ("2 Min", "s", 120),
        ("2 H", "min", 120),
        ("300 KPa", "kPa", 300),
        ("5 KeV", "eV", 5000),
        ("5 ML", "mL", 5),
        ("5 mPa", "Pa", 0.005),
        ("300 K", "degC", 26.85),
    ],
)
def test_a_quantity_is_read_as_people_type_it(text, unit, value):
    assert magnitude(text, unit) == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["1h5", "1h 90min", "30 min 1 h", "-1h30", "1:30", "5 m", "1h30 kg"]
)
def test_a_time_that_could_mean_something_else_is_refused(text):
    with pytest.raises(ValueError, match=r"unit|convert"):
        magnitude(text, "min")
