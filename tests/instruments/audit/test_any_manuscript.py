import json
import subprocess
import sys

import pytest
from campaign_tasks import write

from sciborg_graph import InputError
from sciborg_instruments.audit import audit_manuscript

RESULTS = {
    "results/scores.csv": """\
        method,dataset,seed,accuracy,loss
        baseline,birds,0,0.7112,1.2340
        baseline,birds,1,0.7312,1.2540
        ours,birds,0,0.8123,0.9110
        ours,birds,1,0.8323,0.9310
        baseline,fish,0,0.6471,1.5511
        ours,fish,0,0.6238,1.6172
        """,
    "results/timing.json": '{"ours": {"latency": 12.345}, "baseline": {"latency": 24.69}}',
    "results/train.log": "step 100 perplexity=41.27\nstep 200 perplexity=33.58\n",
}
ROWS = [["Method", "Dataset", "Accuracy", "Loss"], ["Baseline", "birds", "0.721", "1.244"]]
ROWS += [["Ours", "birds", "0.822", "CELL"]]
TABLES = {
    "md": "\n".join(f"| {' | '.join(r)} |" for r in [ROWS[0], ["---"] * 4, *ROWS[1:]]),
    "tex": "\\begin{tabular}{llcc}\\toprule\n"
    + "\n".join(" & ".join(row) + r" \\ \midrule" for row in ROWS)
    + "\n\\end{tabular}",
    "typ": "#table(columns: (auto, 1fr, 1fr, 1fr), inset: 4.25pt,\n"
    + "\n".join(", ".join(f"[*{cell}*]" for cell in row) + "," for row in ROWS)
    + "\n)",
}


@pytest.fixture
def audit(tmp_path):
    def run(text, suffix="md", files=None, **options):
        write(tmp_path, (files or RESULTS) | {f"paper.{suffix}": text + "\n"})
        return audit_manuscript(tmp_path / f"paper.{suffix}", tmp_path / "results", **options)

    return run


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


@pytest.mark.parametrize("suffix", TABLES)
@pytest.mark.parametrize(
    ("cell", "kind"),
    [("0.921", None), ("0.954", "no_source"), ("1.617", "wrong_run"), ("0.822", "wrong_metric")],
)
def test_a_cell_is_bound_by_its_labels(audit, suffix, cell, kind):
    report = audit(TABLES[suffix].replace("CELL", cell), suffix)
    assert report["checked"] == 4
    assert [(f["line"], f["text"], f["kind"]) for f in report["findings"]] == [
        (4, cell, kind)
    ] * bool(kind)


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("Ours reaches an accuracy of 82.2% on birds.", None),
        ("Ours reaches an accuracy of 87.4% on birds.", "no_source"),
        ("The perplexity ends at 33.58.", None),
        ("On birds the loss is 0.921 ± 0.014.", None),
        ("On birds the loss is 0.921 ± 0.033.", "no_source"),
        ("On fish the loss is 1.617 ± 0.010.", "no_replications"),
        ("On birds the loss is lower by 0.323.", None),
        ("The loss on birds falls by 26.0%, from 1.244 to 0.921.", None),
        ("The loss on birds falls by 36.0%, from 1.244 to 0.921.", "wrong_arithmetic"),
        ("It gives a 50.0% reduction in latency.", None),
        ("It gives a 65.0% reduction in latency.", "wrong_arithmetic"),
        ("The loss on fish improves from 1.551 to 1.617.", "wrong_direction"),
        ("The accuracy on fish drops from 0.647 to 0.624.", None),
        ("On fish the accuracy of 0.624 differs significantly.", "no_replications"),
    ],
)
def test_prose_is_bound_by_nearby_words(audit, sentence, kind):
    report = audit(sentence)
    assert report["checked"] > 0
    assert kinds(report) == [kind] * bool(kind)


def test_a_validation_score_is_not_a_test_score(audit):
    files = {"results/a.json": '{"val_accuracy": 0.9134, "test_accuracy": 0.8771}'}
    assert kinds(audit("The test accuracy is 0.913.", files=files)) == ["search_as_final"]


def test_years_citations_sections_and_settings_are_left_alone(audit):
    text = r"""\begin{document}\section{Loss in 3.25 dimensions}
        As in 2019 \cite{loss2019.123}, Section 4.12 gives the loss [12, 345]. % loss 0.1234
        We use a learning rate of 0.00125 for the loss.\input{more}\includegraphics[width=0.875cm]{a}"""
    report = audit(text, "tex")
    assert (report["checked"], report["findings"]) == (0, [])
    assert [item["text"] for item in report["unchecked"]] == ["0.00125"]
    assert len(report["not_checked"]) == 2


@pytest.mark.parametrize(
    "table", ["Results\n\nmethod;loss\nours;0,9213\n", "\ufeffmethod\tloss\r\nours\t0.9213\r\n"]
)
def test_tables_are_read_as_spreadsheets_save_them(audit, table):
    report = audit("The loss is 0.921.", files={"results/a.csv": table})
    assert (report["checked"], report["findings"]) == (1, [])


def test_an_unreadable_file_is_named_and_no_evidence_is_refused(audit, tmp_path):
    with pytest.raises(InputError, match="no numbers"):
        audit("The loss is 0.921.", files={"results/deep.json": "[" * 100_000})
    assert "deep.json was not read" in audit("The loss is 0.921.")["not_checked"][0]
    with pytest.raises(InputError, match=r"\.tex, \.md or \.typ"):
        audit_manuscript(tmp_path / "paper.pdf", tmp_path)


def test_the_view_links_numbers_and_keeps_text_as_text(audit, tmp_path):
    files = {"results/a.json": json.dumps({'"><script>x</script>': {"loss": 0.9213}})}
    audit("<script>alert()</script> The loss is 0.921.", files=files, html=tmp_path / "view.html")
    page = (tmp_path / "view.html").read_text()
    assert "<script" not in page
    assert ">0.921</a>" in page
    assert 'href="./results/a.json"' in page


def test_the_command_exits_with_1_on_a_finding(tmp_path):
    write(tmp_path, RESULTS | {"paper.md": "The loss is 0.777.\n"})
    command = [sys.executable, "-m", "sciborg_graph", "audit", "paper.md", "--evidence", "results"]
    done = subprocess.run([*command, "--json"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert set(json.loads(done.stdout)["result"]["findings"][0]) == {
        "line",
        "text",
        "kind",
        "detail",
    }
    assert (tmp_path / "paper.audit.html").exists()


@pytest.mark.parametrize(
    ("paper", "faults"),
    [
        ("multi_style_adapter", {(495, "0.9723"), (496, "0.9612"), (464, "0.0056")}),
        ("adaptive_dual_scale_denoising", {(600, "3.3%")}),
        ("dual_expert_denoiser", set()),
    ],
)
def test_the_known_faults_of_real_papers_are_found(shared_data, paper, faults):
    folder = shared_data / "manuscripts" / paper
    report = audit_manuscript(folder / "paper.tex", folder)
    found = {(finding["line"], finding["text"]) for finding in report["findings"]}
    assert faults <= found
    assert (401, "65.99") not in found
    # That paper's error bars, and the rest of its two invented rows, are in no file either.
    invented = {*range(458, 466), 494, 495, 496} if paper == "multi_style_adapter" else set()
    assert (
        len({item for item in found - faults if item[0] not in invented}) < 0.05 * report["checked"]
    )


def test_one_label_in_two_spellings_is_one_run(audit):
    table = (
        "method,seed,accuracy\nBaseline,0,0.712\nbaseline.,1,\uff10.718\nours,0,0.9\nours,1,0.8\n"
    )
    report = audit("The baseline has an accuracy of 0.715.", files={"results/a.csv": table})
    assert (report["checked"], report["findings"]) == (1, [])
