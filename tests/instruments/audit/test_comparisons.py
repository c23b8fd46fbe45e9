import json

import pytest
from campaign_tasks import write

from sciborg_instruments.audit import audit_manuscript

METRICS = ("accuracy", "bias", "latency_ms")
SETS = ("birds", "fish", "moths")
MEANS = {
    "KestrelNet": [(0.8412, -0.42, 31.2), (0.7023, -0.373, 33.4), (0.9134, -0.518, 29.9)],
    "ResNet": [(0.8011, 0.211, 21.7), (0.7245, 0.154, 22.8), (0.8820, 0.118, 20.3)],
    "SVM": [(0.7133, 0.612, 5.31), (0.6518, 0.587, 5.62), (0.7741, 0.655, 5.17)],
}
RUNS = [
    (
        {"method": method, "dataset": name, "seed": seed},
        dict(zip(METRICS, (round(accuracy + (seed - 1) * 0.004, 4), *rest), strict=True)),
    )
    for method, means in MEANS.items()
    for name, (accuracy, *rest) in zip(SETS, means, strict=True)
    for seed in range(3)
]


def table(rows):
    return "\n".join(",".join(map(str, row)) for row in [rows[0], *(r.values() for r in rows)])


def lines(records):
    return "\n".join(map(json.dumps, records))


LAYOUTS = {
    "rows": {"r.csv": table([run | got for run, got in RUNS])},
    "long": {
        "r.csv": table([run | {"metric": m, "value": got[m]} for run, got in RUNS for m in got])
    },
    "wide": {
        f"{metric}.csv": table(
            [{"dataset": s} | {m: MEANS[m][i][k] for m in MEANS} for i, s in enumerate(SETS)]
        )
        for k, metric in enumerate(METRICS)
    },
    "nested lines": {
        "r.jsonl": lines(
            {"run_id": f"a{n}x", "config": run, "metrics": got} for n, (run, got) in enumerate(RUNS)
        )
    },
    "curves": {
        "r.jsonl": lines(
            run | {"epoch": epoch} | {m: got[m] * epoch / 2 for m in got}
            for run, got in RUNS
            for epoch in (1, 2)
        )
    },
    "folders": {
        "{dataset}/{method}/seed{seed}.json".format(**run): json.dumps(got) for run, got in RUNS
    },
}
PAPER = """\
We propose KestrelNet.

| Method | birds | fish | moths |
|---|---|---|---|
| KestrelNet | 84.1 | 70.2 | 91.3 |
| ResNet | 80.1 | 72.5 | 88.2 |
| SVM | 71.3 | 65.2 | 77.4 |

Table 1: Accuracy (%).

"""
CLAIMS = [
    ("confirmed", "KestrelNet outperforms SVM on all datasets."),
    ("contradicted", "KestrelNet outperforms ResNet on all datasets."),
    ("contradicted", "KestrelNet consistently outperforms ResNet."),
    ("contradicted", "Our method outperforms all baselines on every dataset."),
    ("confirmed", "Our method outperforms all baselines on birds."),
    ("contradicted", "Our method outperforms all baselines on fish."),
    ("confirmed", "KestrelNet does not outperform ResNet on fish."),
    ("contradicted", "KestrelNet does not outperform ResNet on birds."),
    ("contradicted", "KestrelNet is no better than SVM."),
    ("confirmed", "SVM is no better than ResNet."),
    ("contradicted", "KestrelNet never beats ResNet."),
    ("not checked", "KestrelNet does not always beat ResNet."),
    ("contradicted", "KestrelNet fails to beat SVM on moths."),
    ("not checked", "KestrelNet beats ResNet on two of the three datasets."),
    ("not checked", "KestrelNet beats SVM on 2 of 3 datasets."),
    ("confirmed", "KestrelNet beats ResNet on all datasets except fish."),
    ("contradicted", "KestrelNet beats ResNet on all datasets except birds."),
    ("confirmed", "KestrelNet beats ResNet on birds and moths, but trails it on fish."),
    ("contradicted", "KestrelNet beats ResNet on birds, but trails it on moths."),
    ("contradicted", "KestrelNet beats ResNet on birds and fish."),
    ("not checked", "KestrelNet beats ResNet on birds but not on fish."),
    ("not checked", "KestrelNet beats ResNet on birds but not on moths."),
    ("contradicted", "KestrelNet beats SVM and ResNet on fish."),
    ("confirmed", "KestrelNet beats SVM and ResNet on moths."),
    ("contradicted", "On birds, KestrelNet lags behind ResNet."),
    ("confirmed", "On fish, KestrelNet is less accurate than ResNet."),
    ("contradicted", "On fish, KestrelNet is more accurate than ResNet."),
    ("contradicted", "KestrelNet is faster than SVM."),
    ("confirmed", "KestrelNet is slower than both baselines."),
    ("contradicted", "KestrelNet has higher accuracy and lower latency than SVM."),
    ("contradicted", "KestrelNet achieves the highest accuracy on all three datasets."),
    ("confirmed", "ResNet achieves the highest accuracy on fish."),
    ("confirmed", "SVM has the lowest latency."),
    ("contradicted", "SVM is the slowest method."),
    ("confirmed", "KestrelNet has the best accuracy on average."),
    ("contradicted", "ResNet has the best accuracy on average."),
    ("contradicted", "ResNet outperforms our method on moths."),
    ("not checked", "No baseline beats KestrelNet."),
    ("not checked", "No baseline beats KestrelNet on birds."),
    ("not checked", "KestrelNet is eclipsed by SVM."),
    ("not checked", "SVM leaves KestrelNet in the dust on birds."),
    ("not checked", "KestrelNet outperforms GPT on birds."),
    ("not checked", "KestrelNet is as accurate as SVM."),
    ("not checked", "GPT outperforms SVM."),
    ("not checked", "KestrelNet beats ResNet only on birds."),
    ("not checked", "KestrelNet rarely beats SVM."),
    ("not checked", "KestrelNet needs no pretraining to beat SVM."),
    ("not checked", "KestrelNet has an accuracy of 84.1% on all datasets."),
    ("not checked", "KestrelNet has an accuracy of over 85.5% on birds."),
    ("not checked", "KestrelNet outperforms SVM on reptiles."),
    ("not checked", "KestrelNet outperforms SVM in calibration."),
    ("contradicted", "SVM outperforms ResNet [@he] on birds."),
    ("contradicted", "KestrelNet improves accuracy over ResNet by 4.0 points on all datasets."),
    ("not checked", "KestrelNet beats ResNet on every dataset (84.1% vs. 80.1% on birds)."),
    ("confirmed", "KestrelNet has a bias of -0.42 on birds."),
    ("confirmed", "KestrelNet has a bias of $-$0.42 on birds."),
    ("confirmed", "KestrelNet has a bias of \u22120.42 on birds."),
    ("contradicted", "KestrelNet has a bias of 0.42 on birds."),
    ("contradicted", "KestrelNet has a bias of 0.373 on fish."),
    ("contradicted", "The bias of KestrelNet on birds is 0.42, lower than that of ResNet."),
    ("contradicted", "ResNet has a bias of -0.211 on birds."),
    (
        "contradicted",
        "| Method | Bias on birds |\n|---|---|\n| KestrelNet | 0.42 |\n| ResNet | 0.21 |\n| SVM | 0.61 |",
    ),
    ("confirmed", "KestrelNet reaches 84.1% on birds."),
    ("contradicted", "KestrelNet reaches 86.1% on birds."),
    ("contradicted", "KestrelNet reaches 80.1% on birds."),
]


def outcome(folder, layout, claim):
    files = {f"results/{name}": text for name, text in LAYOUTS[layout].items()}
    write(folder, files | {"paper.md": f"{PAPER}{claim}\n"})
    report = audit_manuscript(folder / "paper.md", folder / "results")
    if report["findings"]:
        assert min(finding["line"] for finding in report["findings"]) > PAPER.count("\n")
        return "contradicted"
    if report["unchecked_comparisons"] or report["leads"] or report["unchecked"]:
        return "not checked"
    return "confirmed" if report["comparisons"] or report["confirmed"] > 9 else "passed over"


@pytest.mark.parametrize(("expected", "claim"), CLAIMS)
def test_a_claim_is_held_to_every_row_or_said_to_be_unchecked(tmp_path, expected, claim):
    assert outcome(tmp_path, "rows", claim) == expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_the_files_changes_no_verdict(tmp_path, layout):
    assert [outcome(tmp_path, layout, claim) for _, claim in CLAIMS[:2]] == [
        "confirmed",
        "contradicted",
    ]


@pytest.mark.parametrize(
    ("claim", "is_wrong"),
    [
        ("ResNet-50 beats ResNet-18 on CIFAR-10.", False),
        ("ResNet-50 beats ResNet-18 on CIFAR-100.", True),
        ("XGBoost has an accuracy of 61.7% on CIFAR-10.", False),
        ("XGBoost has an accuracy of 93.1% on CIFAR-10.", True),
        ("On CIFAR-10 the accuracy rises from 91.2% to 93.1%, a 2.1% improvement.", False),
        ("On CIFAR-10 the accuracy falls from 91.2% to 93.1%, a 2.1% improvement.", True),
    ],
)
def test_a_name_is_known_whatever_its_case_and_punctuation(tmp_path, claim, is_wrong):
    scores = {
        "resnet18": {"cifar10": 0.912, "cifar100": 0.734},
        "resnet50": {"cifar10": 0.931, "cifar100": 0.718},
        "xgboost": {"cifar10": 0.617, "cifar100": 0.325},
    }
    write(tmp_path, {"results/accuracy.json": json.dumps(scores), "paper.md": claim})
    report = audit_manuscript(tmp_path / "paper.md", tmp_path / "results")
    assert (report["passed"], bool(report["findings"])) == (not is_wrong, is_wrong)
