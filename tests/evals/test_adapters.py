from sciborg_evals._crash.adapters import evaluate_adapters


def test_killed_runs_on_an_adapter_repeat_and_lose_nothing():
    record = evaluate_adapters(["pylabrobot"], kills=2, seed=0)
    assert (record.status, record.result["pylabrobot"]["kills"]) == ("done", 2), record.answer
