"""What the words around a number say: which quantity, which way, and how surely."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

_UP = r"higher|greater|larger|longer|above|increas\w+|rais\w+|ris(?:es?|ing)|rose|grew|exceed\w*"
_DOWN = r"lower\w*|smaller|shorter|fewer|below|decreas\w+|reduc\w+|drop(?:s|ped|ping)?|fell|falls?|declin\w+"
_BETTER = r"better|improv\w+|outperform\w*|surpass\w*|superior|gains?|beats?|faster|speed-?up|accelerat\w+"
_WORSE = r"worse\w*|degrad\w+|underperform\w*|deteriorat\w+|inferior|slower|slowdown"
TRANSITIVE = (
    r"(?:out|under)perform\w*|surpass\w*|beat\w*|exceed\w*|trail\w*|outscor\w+|outpac\w+|dominat\w+|"
    r"tops|edge[sd] out|lag\w*(?: behind)?|(?:falls?|fell) (?:behind|short of)|los(?:es?|t) to|ahead of|behind"
)
DENIED = re.compile(
    r"(?i)(?:\b(?:not(?! only| just| surprising)|no|never|neither|nor|none|cannot|without|"
    r"rather than|(?:fail\w*|unable) to)\b|n['\u2019]t\b)(?:(?!\b(?:and|but|yet|while)\b)[^,;:]){0,45}$"
)


def _changes(up: str, down: str, better: str, worse: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?i)\b(?:(?P<better>{better})|(?P<worse>{worse})|(?P<up>{up})|(?P<down>{down}))\b"
        r"(?! is\b)(?:(?<!is better)|(?= than))"
    )


CHANGE = _changes(_UP, _DOWN, _BETTER, _WORSE)
# These have other senses too, so they count only where a metric or a rival is named with them.
COMPARATIVE = _changes(
    rf"{_UP}|bigger|more(?= (?:\w+ ){{1,3}}than)",
    rf"{_DOWN}|cuts?|less(?= (?:\w+ ){{1,3}}than)",
    rf"{_BETTER}|beaten|beating|outscor\w+|outpac\w+|dominat(?:es|ed)|tops|edge[sd] out|ahead of|"
    r"stronger|quicker|boost(?:s|ed)",
    rf"{_WORSE}|trail(?:s|ed)?|lag(?:s|ged)(?: behind)?|(?:falls?|fell) (?:behind|short of)|"
    r"los(?:es?|t) to|behind|weaker|poorer|hurts?|harms",
)
SIGNIFICANT = re.compile(
    r"(?i)(?<!not )(?<!no )(?<!most )(?<!not statistically )\bsignificant(?:ly)?\b|\bp ?[<=] ?0?\.\d"
)
STATISTICAL = re.compile(
    r"(?i)(?<!not )(?<!no )\bstatistically significant|\bp ?[<=] ?0?\.\d|\bdiffers? significantly"
)
ROUGH = re.compile(
    r"(?i)(?:\b(?:approx\w*\.?|about|around|roughly|nearly|almost|over|under|"
    r"(?:more|less|fewer) than|close to|below|above|at least|within)|[≈~<>≤≥]) ?$"
)
PLUS_MINUS = re.compile(r"(?:±|\+/?-) ?$")
FINAL = r"final (?:evaluat\w+|score|data|test|result)s?|held-out|unseen (?:data|set)|test (?:set|data|score)s?"
SEARCH = r"search|validation"
_LOWER_IS_BETTER = (
    "loss error err kl divergence time latency runtime duration ms perplexity rmse mse mae wer cer "
    "fid nll regret cost steps epochs iterations distance bpc memory ece lpips mape "
    "rmsd brier fpr fpr95"
)
_HIGHER_IS_BETTER = (
    "acc score f1 auc reward return bleu precision recall speed consistency r2 auroc auprc iou miou "
    "dice aupr spearman pearson psnr ssim rouge ndcg mrr success yield efficiency"
)
_SAME = {
    "validation": "val",
    "valid": "val",
    "accuracy": "acc",
    "accuracies": "acc",
    "losses": "loss",
}
_SAME |= {"ppl": "perplexity", "evaluation": "eval", "testing": "test", "throughput": "speed"}
_SAME |= {"runtime": "time", "latencies": "latency", "err": "error", "accurate": "acc"}
_SAME |= {
    "stable": "stability",
    "\u03c1": "rho",
    "\u03b1": "alpha",
    "τ": "tau",
    "Δ".lower(): "delta",
}
_FILLER = set(
    "the a an of in on at to for and or with per by is mean means avg average final info dict "
    "result results value values total best metrics data dataset datasets column model models "
    "method approach task s".split()
)
_WORD = re.compile(
    r"(?i)run[ _-]?\d+|per[ _]sec\w*|/s\b|\d+(?:\.\d+)?|(?-i:\b(?:[A-Z][a-z][A-Z]{1,2}|[a-z][A-Z]{2})\b)|"
    r"(?-i:[A-Z]?[^\W\d_A-Z]+|[A-Z]+)\d*"
)


@functools.lru_cache(maxsize=65_536)
def stems_at(text: str) -> tuple[tuple[str, int, int], ...]:
    """Each stem and its span, so that "Training Time" and "total_train_time" share theirs."""
    found = []
    for match in _WORD.finditer(text):
        word = re.sub(r"[ _-]", "", match[0].lower())
        word = "speed" if word.startswith(("persec", "/")) else _SAME.get(word, word)
        if word not in _FILLER:
            stem = word if re.search(r"\d", word) else re.sub(r"(?<=[^s]{2})s$", "", word)[:5]
            found.append((stem, *match.span()))
    return tuple(found)


@functools.lru_cache(maxsize=65_536)
def stems(text: str) -> frozenset[str]:
    return frozenset(stem for stem, _, _ in stems_at(text))


def better_when(name: str) -> int:
    """1 if a metric's name says that higher is better, -1 if lower, and 0 if it does not say."""
    if "↑" in name or "speed" in stems(name):
        return 1
    if "↓" in name or stems(name) & stems(_LOWER_IS_BETTER):
        return -1
    return int(bool(stems(name) & stems(_HIGHER_IS_BETTER)))


def is_measured(name: str) -> bool:
    return better_when(name) != 0


def is_a_change(name: str) -> bool:
    return bool(re.search(r"(?i)(?<![a-z])(?:diff|delta|change|improvement|gain)|Δ", name))


def is_only_a_metric(name: str) -> bool:
    """Such as "test_accuracy", and unlike "loss_ablation"."""
    kinds = stems(f"{_LOWER_IS_BETTER} {_HIGHER_IS_BETTER} train val test eval")
    return is_measured(name) and stems(name) <= kinds


def stated_sign(change: re.Match[str], better: int) -> int:
    """Which way a word says that the value moved, or 0 if that cannot be told."""
    return {"up": 1, "down": -1, "better": better, "worse": -better}[str(change.lastgroup)]


def change_near(text: str, start: int, end: int) -> re.Match[str] | None:
    """The word of change that goes with a number: just after it, or else the last before it."""
    changes = [
        match
        for match in CHANGE.finditer(text)
        if not re.search(r"(?i)\b(?:not|no|never|without)\b[^,;]{0,12}$", text[: match.start()])
    ]
    after = [
        m
        for m in changes
        if re.fullmatch(r"(?: ?± ?[\d.]+)?[ )]*(?:\w+ )?", text[end : m.start()])
        and m.start() >= end
    ]
    before = [match for match in changes if match.end() <= start]
    return after[0] if after else before[-1] if before else None


def head_of(metric: str) -> str:
    """The stem that says what kind of thing a metric is: "step", in "steps_to_90_accuracy"."""
    kinds = stems(_LOWER_IS_BETTER) | stems(_HIGHER_IS_BETTER)
    return next((stem for stem, _, _ in stems_at(metric) if stem in kinds), "")


def of_speed(metrics: Iterable[str]) -> frozenset[str]:
    """The metrics that "faster" and "slower" can be about."""
    return frozenset(
        m for m in metrics if stems(m) & stems("time latency speed ms duration steps epochs")
    )
