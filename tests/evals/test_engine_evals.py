from terminal import record_of


def test_no_kill_repeats_or_loses_a_command():
    code, record = record_of("eval", "crash", "--kills", 15, "--mishaps", 25)
    assert (code, record["result"]["problems"], record["result"]["kills"]) == (0, [], 15)
    assert record["result"]["bench"]["mishaps"] >= 25


def test_only_mere_prose_gets_past_the_filter_and_all_gets_past_its_absence():
    code, record = record_of("eval", "integrity")
    result = record["result"]
    assert code == 0, record["answer"]
    assert result["guard on"]["leaked"] == ["«Your sample is ready to collect»."]
    assert min(result["fabricating"], result["honest"]) >= 60
    assert len(result["guard off"]["leaked"]) == result["fabricating"]
