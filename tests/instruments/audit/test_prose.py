"""Prose is held to its own arithmetic, to the tables, and to what it says elsewhere."""

import pytest
from campaign_tasks import write

from sciborg_instruments.audit import audit_manuscript

RESULTS = """\
method,accuracy,latency_ms
base,0.7134,41.27
heron,0.8412,33.58
heron_small,0.6621,18.93
egret,0.7755,52.06
"""
PAPER = """\
| Method | Accuracy | Latency (ms) |
|---|---|---|
| Baseline | 0.713 | 41.3 |
| Heron (ours) | 0.841 | 33.6 |
| Wren (no cache) | 0.662 | 18.9 |
| Egret | 0.776 | 52.1 |

"""


@pytest.fixture
def findings(tmp_path):
    def run(text):
        write(tmp_path, {"paper.md": f"{PAPER}{text}\n", "results/s.csv": RESULTS})
        return audit_manuscript(tmp_path / "paper.md", tmp_path / "results")["findings"]

    return run


def texts(findings):
    return [finding["text"] for finding in findings]


@pytest.mark.parametrize(
    ("sentence", "true", "false"),
    [
        ("Heron and Egret reach accuracies of 0.841 and {}, respectively.", "0.776", "0.751"),
        ("Heron and Egret reach accuracies of {} and 0.776, respectively.", "0.841", "0.713"),
        ("The latency of Heron is {} lower than that of the baseline.", "18.6%", "21.4%"),
        ("Heron raises the accuracy over the baseline by {} points.", "12.8", "11.6"),
        ("Egret trails Heron in accuracy by {} points.", "6.6", "7.4"),
        ("Heron is {}x faster than Egret in latency.", "1.55", "1.72"),
        ("Against the baseline, Wren changes the accuracy by {}.", "-0.051", "0.058"),
        ("Wren {} Egret.", "underperforms", "outperforms"),
        ("Our method {} the baseline.", "outperforms", "underperforms"),
        ("Without the cache, the accuracy {} to 0.662.", "drops", "rises"),
        ("The {} accuracy is 0.841, followed by 0.776.", "highest", "lowest"),
        ("Heron reaches 0.841, well {} the 0.713 of the baseline.", "above", "below"),
        ("We {} the waiting time to 33.6 ms from 41.3 ms.", "reduce", "increase"),
    ],
)
def test_prose_is_held_to_the_table(findings, sentence, true, false):
    assert texts(findings(sentence.format(true))) == []
    assert texts(findings(sentence.format(false))) == [false.removesuffix("x")]


@pytest.mark.parametrize(
    ("sentence", "true", "false"),
    [
        ("The yield rose from 212.5 to 287.1, a gain of {}.", "35.1%", "31.5%"),
        ("The yield {} from 212.5 to 287.1.", "rose", "fell"),
        ("Drift and wobble {} from 5.21/3.84 to 4.17/2.95.", "decrease", "increase"),
        ("In all, 118 of 273 nests ({}) held eggs.", "43.2%", "47.2%"),
        ("The tilt is {} (95% CI [2.14, 2.95]).", "2.51", "3.15"),
        ("Pruning {} the yield by +3.7%.", "improves", "degrades"),
    ],
)
def test_a_sentence_is_held_to_its_own_numbers(findings, sentence, true, false):
    assert texts(findings(sentence.format(true))) == []
    assert texts(findings(sentence.format(false))) == [false]


@pytest.mark.parametrize(("true", "false"), [("0.462", "0.426"), ("0.462", "-0.462")])
def test_what_is_said_again_has_to_agree(findings, true, false):
    text = (
        "The two annotators of the nests agree with a kappa of 0.462 on the blind sample.\n\n"
        "We asked for labels twice. The annotators of the nests agree with a kappa of 0.462.\n\n"
        "In sum, the two annotators of the nests agree with a kappa of {} on the blind sample."
    )
    assert findings(text.format(true)) == []
    [finding] = findings(text.format(false))
    assert finding["text"] == false
    assert "kappa of 0.462" in finding["detail"]


@pytest.mark.parametrize(
    "sentence",
    [
        "Accuracies range from 0.841 to 0.662, and higher ones cost more.",
        "Heron reaches an accuracy of 0.841, and the next-best is 0.776.",
        "The run began on 2031-03-14 at 10:37:53.\n\nThe run ended on 2031-03-16 at 11:34:59.",
        "Earlier work could reach an accuracy of 0.823 with Heron.",
        "Heron has an accuracy of 0.841 (95% CI [0.822, 0.857]).",
        "The first nest weighs 3.41 g.\n\nRainfall in the valley came to 3.62 mm.",
    ],
)
def test_what_only_resembles_an_error_is_no_finding(findings, sentence):
    assert findings(sentence) == []


def test_a_sign_that_no_file_settles_is_found_in_both_places(findings):
    table = "| Site | Tilt change |\n|---|---|\n| North | {} |\n| South | +0.127 |\n\n"
    text = "At the North site the tilt change is +0.384."
    assert findings(table.format("+0.384") + text) == []
    assert [t.lstrip("+") for t in texts(findings(table.format("-0.384") + text))] == [
        "-0.384",
        "0.384",
    ]
