from argparse import Namespace

from campaign_tasks import write

from sciborg_evals._campaign import corruptions, workers


def test_the_benchmark_gives_both_campaigns_the_same_work():
    result = workers.evaluate(Namespace(cycles=2, work=1)).result
    assert result["one_worker"]["evaluations"] == result["two_workers"]["evaluations"] > 2
    assert 0 < result["one_worker"]["search"] < result["one_worker"]["whole"]


def test_errors_are_planted_in_any_paper(tmp_path):
    paper = "| Model | Loss |\n|---|---|\n| baseline | 0.512 |\n| ours | 0.431 |\n\n"
    paper += "Ours has a lower loss, of 0.431.\n"
    write(tmp_path, {"paper.md": paper, "a.csv": "model,loss\nbaseline,0.5123\nours,0.4312\n"})
    result = corruptions.evaluate(Namespace(folders=[tmp_path], each=5, seed=0)).result
    assert result["planted"] == {"cell": 2, "other row": 1, "number in prose": 1, "direction": 1}
    assert (result["missed"], result["findings"]) == ([], [])
