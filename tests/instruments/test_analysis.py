import numpy as np
import pytest
from scipy.special import ndtr

from sciborg_graph import DeviceError, Lab, Step
from sciborg_instruments.analysis import Analysis
from sciborg_instruments.analysis._fits import fit

X = np.linspace(-5, 5, 41)
SHAPES = {
    "peak": 400 * np.exp(-0.5 * ((X - 0.7) / (2 / 2.3548)) ** 2) + 50,
    "edge": 450 - 400 * ndtr((X - 0.7) / (2 / 2.3548)),
}


@pytest.mark.parametrize("kind", SHAPES)
def test_the_uncertainties_are_the_scatter_of_repeated_scans(kind):
    dice = np.random.default_rng(0)
    fits = [fit(kind, X, dice.poisson(SHAPES[kind])) for _ in range(40)]
    for name, true in {
        "centre": 0.7,
        "width": 2,
        "height": 400 if kind == "peak" else -400,
    }.items():
        pulls = [(each[name] - true) / each[f"{name}_error"] for each in fits]
        assert abs(np.mean(pulls)) < 0.6
        assert 0.55 < np.std(pulls) < 1.4


@pytest.mark.parametrize("kind", SHAPES)
def test_noise_and_a_slope_are_refused(kind):
    dice = np.random.default_rng(1)
    for y in [*(dice.normal(100 + n % 2 * X, 3) for n in range(20)), 2 * X, 0 * X, np.exp(X)]:
        with pytest.raises(DeviceError, match=f"there is no (whole )?{kind}"):
            fit(kind, X, y)


@pytest.mark.parametrize("y", [500 - SHAPES["peak"], 1.0 * (X == 1), SHAPES["edge"]])
def test_a_dip_a_spike_and_an_edge_are_no_peak(y):
    with pytest.raises(DeviceError, match="there is no"):
        fit("peak", X, y)


def test_a_sharp_edge_is_placed_between_its_points():
    found = fit("edge", X, 1.0 * (X > 1.1))
    assert (found["centre"], round(found["centre_error"], 2)) == (1.125, 0.07)


def test_a_result_has_the_units_of_its_points(make_agent):
    args = {"x": ["0 min", "60 s", "2 min"], "y": ["1 %", "3 %", "5 %"]}
    record = make_agent(Lab({"analysis": Analysis()})).run(plan=[Step("analysis", "line", args)])
    (step,) = record.steps
    assert (step.result["slope"], step.result["intercept"]) == (2, 1)
    assert (step.units["result.slope"], step.units["result.intercept"]) == ("percent/min", "%")
