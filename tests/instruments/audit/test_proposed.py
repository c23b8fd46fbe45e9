"""A scripted model binds claims, rightly and wrongly. Only code decides what is confirmed."""

import json
import re

import pytest
from campaign_tasks import write

from sciborg_graph.testing import ScriptedModel
from sciborg_instruments.audit import audit_manuscript

FILES = {
    "results/t.json": json.dumps({"k7": {"w": 0.012345}, "k9": {"w": 0.02469}}),
    "results/items.csv": "arm,site,hit\n"
    + "\n".join(
        f"{arm},{site},{item < hits}"
        for arm, site, hits in (
            ("oak", "n", 31),
            ("oak", "s", 12),
            ("elm", "n", 22),
            ("elm", "s", 19),
        )
        for item in range(40)
    ),
}
NEW, OLD = "t.json/k7/w", "t.json/k9/w"
OAK, ELM = (f"items.csv/arm={arm}/site=*/hit" for arm in ("oak", "elm"))


@pytest.fixture
def audit(tmp_path):
    def run(text, *replies, files=FILES):
        """Each reply is a list of lines, whose "id" is the text before a mark."""
        asked = []

        def answer(request):
            messages = request["messages"]
            asked.append(messages[-1]["content"])
            lines = replies[len(asked) - 1] if len(asked) <= len(replies) else []
            marked = "\n".join(asked)

            def id_of(words):
                return int(re.search(rf"{re.escape(words)}⟦(\d+)", marked)[1])

            return "\n".join(
                json.dumps(line | ({"id": id_of(line["id"])} if "id" in line else {}))
                for line in lines
            )

        write(tmp_path, files | {"paper.md": text})
        model = ScriptedModel(answer)
        return audit_manuscript(tmp_path / "paper.md", tmp_path / "results", model=model), asked

    return run


def outcome(report):
    return [f["kind"] for f in report["findings"]] or report["confirmed"] + report["comparisons"]


@pytest.mark.parametrize(
    ("sentence", "line", "true", "false", "kind"),
    [
        ("A reply takes {}.", {"is": NEW, "times": 1000}, "12.3", "13.2", "no_source"),
        ("A reply takes {}.", {"is": NEW, "times": 1000}, "12.3", "24.7", "wrong_run"),
        ("It moves {}.", {"is": ["percent_change", NEW, OLD]}, "-50%", "50%", "wrong_arithmetic"),
        ("It succeeds in {}.", {"is": "items.csv/arm=oak/site=s/hit"}, "30%", "35%", "no_source"),
        ("We ran {}.", {"is": "items.csv/hit=true/rows"}, "84", "88", "no_source"),
        ("The new one {} it.", {"is": ["less", NEW, OLD]}, "beats", None, None),
        ("It is always {}.", {"is": ["greater", OAK, ELM]}, None, "better", "wrong_direction"),
        ("It is at times {}.", {"is": ["some", ["greater", OAK, ELM]]}, "better", None, None),
    ],
)
def test_code_works_out_what_the_model_names(audit, sentence, line, true, false, kind):
    for words, expected in ((true, 1), (false, [kind])):
        if words:
            report, _ = audit(sentence.format(words), [line | {"id": words}])
            assert outcome(report) == expected


def test_a_comparison_in_any_words_is_quoted(audit):
    report, _ = audit("Ours is eclipsed.", [{"quote": "is eclipsed", "is": ["greater", NEW, OLD]}])
    assert [(f["text"], f["kind"]) for f in report["findings"]] == [
        ("is eclipsed", "wrong_direction")
    ]


def test_values_are_shown_only_for_review_which_confirms_nothing(audit):
    review = [{"id": "13.2", "stands": False, "why": "another run"}]
    report, asked = audit("It takes 13.2.", [{"id": "13.2", "is": NEW, "times": 1000}], review)
    assert ["0.012345" in question for question in asked] == [False, True]
    assert (outcome(report), len(report["leads"]), report["passed"]) == (0, 1, False)


@pytest.mark.parametrize(
    "line",
    [
        {"is": "items.csv/arm=elm/site=n/hit"},  # it fits, but the sentence names the other arm
        {"is": 55},
        {"is": "55"},
        {"is": "#1"},
        {"is": NEW, "times": 4455},
        {"is": ["sum", "invented"]},
        {"is": ["sum", ["sum", ["sum", ["sum", ["sum", ["sum", ["sum", NEW]]]]]]]},
    ],
)
def test_a_wrong_proposal_confirms_nothing(audit, line):
    report, _ = audit("In the end, oak had some 55% of them.", [line | {"id": "55%"}])
    assert report["confirmed"] == 0


def test_the_papers_own_numbers_can_contradict_but_not_confirm(audit):
    line = {"is": ["difference", "#2", "#1"]}
    for gap, expected in (("3.3", 0), ("5.5", ["wrong_arithmetic"])):
        report, _ = audit(f"Once 71.1. Now 74.4. A gap of {gap}.", [line | {"id": gap}])
        assert outcome(report) == expected


def test_no_model_overrules_a_table(audit):
    results = {"a": [0.5123, 4217], "b": [0.4312, 2731], "c": [0.4771, 3359]}
    table = (
        "| R | X | Y |\n|-|-|-|\n| P | 0.512 | 4217 |\n| Q | 0.431 | 2731 |\n| S | 0.431 | 3359 |"
    )
    line = {"id": "S | 0.431", "is": "r.json/b/[0]", "stands": False}
    text = f"{table}\n\nIt is better."
    report, _ = audit(text, [line], [line], files={"results/r.json": json.dumps(results)})
    assert (outcome(report), report["confirmed"]) == (["wrong_run"], 5)


def test_a_bad_address_is_asked_again_once_and_then_reported(audit):
    bad, good = ({"id": "12.3", "is": address, "times": 1000} for address in ("t/k7", NEW))
    report, asked = audit("It takes 12.3.", [bad], [good])
    assert (outcome(report), "there is no result t/k7" in asked[1]) == (1, True)
    report, asked = audit("It takes 12.3.", [bad], [bad])
    assert (outcome(report), len(asked)) == (0, 2)
    assert "could not be worked out" in report["not_checked"][0]


def test_a_long_paper_is_asked_in_parts_and_files_left_out_are_named(audit):
    text = "\n\n".join(f"# Part {n}\n\n" + f"It is 7.{n}1. " * 100 for n in range(4))
    files = {
        f"results/{n}.json": json.dumps({f"{n}-{key}-{'x' * 100}": 1 for key in range(50)})
        for n in range(20)
    }
    report, asked = audit(text, files=files)
    assert len(asked) == 2
    assert len(re.findall("⟦", "".join(q.partition("# The paper")[2] for q in asked))) == 400
    assert "did not fit in its index" in report["not_checked"][-1]


SIZES = {"results/s.csv": "method,params,accuracy\nbaseline,2582347,0.96\nours,2658868,0.9781"}
OURS, BASE = (f"s.csv/method={method}/accuracy" for method in ("ours", "baseline"))


@pytest.mark.parametrize(
    ("size", "expected"), [("2.58M", 1), ("2582K", 1), ("2.85M", ["no_source"])]
)
def test_a_magnitude_needs_no_factor_from_the_model(audit, size, expected):
    line = {"id": size, "is": "s.csv/method=baseline/params"}
    report, _ = audit(f"The small network has {size} weights.", [line], files=SIZES)
    assert outcome(report) == expected


def test_a_size_that_a_model_binds_leaves_its_direction_open_until_that_is_bound(audit):
    text = "It is ahead of the old one by 1.81 points."
    size = {"id": "1.81", "is": ["abs", ["difference", OURS, BASE]]}
    report, _ = audit(text, [size], files=SIZES)
    assert (report["confirmed"], len(report["unchecked_comparisons"])) == (1, 1)
    report, _ = audit(text, [size, {"quote": "ahead", "is": ["greater", OURS, BASE]}], files=SIZES)
    assert (outcome(report), report["unchecked_comparisons"]) == (2, [])


def test_a_model_can_reject_what_code_bound(audit):
    text = "Ours has an accuracy of 0.9781."
    for ids, confirmed in (({}, 1), ({"id": "0.9781"}, 0)):
        report, _ = audit(text, [ids | {"quote": "", "is": None}], files=SIZES)
        assert (report["confirmed"], report["passed"]) == (confirmed, bool(confirmed))


def test_a_binding_that_verifies_prevails_over_one_by_words_alone(audit):
    files = {"results/r.json": json.dumps({"ours": {"accuracy": 0.8123}, "k7": {"w": 0.1643}})}
    text = "Ours has an accuracy of 0.8357."
    report, _ = audit(text, [{"quote": "", "is": None}], files=files)
    assert outcome(report) == ["no_source"]
    report, _ = audit(text, [{"id": "0.8357", "is": ["complement", "r.json/k7/w"]}], files=files)
    assert (outcome(report), report["passed"]) == (1, True)
    assert "as code bound it: r.json/ours/accuracy" in report["notes"][0]["detail"]


def test_json_inside_a_string_is_results_and_shows_the_model_no_value(audit):
    rows = [
        {"arm": arm, "output": json.dumps({"hit": hit}), "repr": str({"hit": hit})}
        for arm, hit in (("oak", 0.73419), ("elm", 0.61873))
    ]
    line = {"id": "0.734", "is": "r.json/arm=oak/output.hit"}
    report, asked = audit("It is 0.734.", [line], files={"results/r.json": json.dumps(rows)})
    assert (outcome(report), "73419" in asked[0]) == (1, False)


@pytest.mark.parametrize("reply", ["Sorry, I cannot help.", "", '{"id": 1, "is": "nowhere"}'])
def test_a_model_that_gives_no_answer_is_no_pass(tmp_path, reply):
    write(tmp_path, SIZES | {"paper.md": "Ours has an accuracy of 0.9781."})
    model = ScriptedModel(lambda _: reply)
    report = audit_manuscript(tmp_path / "paper.md", tmp_path / "results", model=model)
    assert (report["confirmed"], report["passed"]) == (1, False)
    assert report["not_checked"][0].startswith("by the model")


def test_a_number_that_code_disputes_stands_for_what_is_printed(audit):
    text = "Ours has an accuracy of 0.9781. Later, ours has an accuracy of 0.9412. A gap of 0.0369."
    report, asked = audit(text, [{"id": "0.0369", "is": ["difference", "#1", "#2"]}], files=SIZES)
    assert "against itself" not in "".join(asked)
    assert [finding["text"] for finding in report["findings"]] == ["0.9412"]


def test_a_binding_that_holds_on_the_papers_word_makes_codes_finding_a_lead(audit):
    text = "The pilot gave 0.9412.\n\nOurs has an accuracy of 0.9412."
    report, _ = audit(text, [{"quote": "", "is": None}], files=SIZES)
    assert outcome(report) == ["no_source"]
    report, _ = audit(text, [{"id": "of 0.9412", "is": "#1"}], files=SIZES)
    assert (outcome(report), len(report["leads"])) == (0, 1)


def test_no_call_is_made_for_a_settled_table_or_a_short_tail(audit):
    files = {"results/r.json": json.dumps({"a": [0.5123, 4217], "b": [0.4312, 2731]})}
    table = "| R | X | Y |\n|-|-|-|\n| P | 0.512 | 4217 |\n| Q | 0.431 | 2731 |"
    report, asked = audit(table, files=files)
    assert (report["passed"], asked) == (True, [])
    _, asked = audit("# One\n\n" + "It is 7.11. " * 250 + "\n\n# Two\n\nWe ran 6.", files=files)
    assert len(asked) == 1
