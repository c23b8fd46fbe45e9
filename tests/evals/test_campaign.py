from argparse import Namespace

from sciborg_evals._campaign import workers


def test_the_benchmark_gives_both_campaigns_the_same_work():
    result = workers.evaluate(Namespace(cycles=2, work=1)).result
    assert result["one_worker"]["evaluations"] == result["two_workers"]["evaluations"] > 2
    assert 0 < result["one_worker"]["search"] < result["one_worker"]["whole"]
