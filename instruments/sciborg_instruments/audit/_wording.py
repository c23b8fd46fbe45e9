"""What the words around a number say: which quantity, which way, and how surely."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

_UP = r"higher|greater|larger|above|increas\w+|rais\w+|ris(?:es?|ing)|rose|grew|exceed\w*"
_DOWN = r"lower\w*|smaller|below|decreas\w+|reduc\w+|drop\w*|fell|falls?|declin\w+"
_BETTER = r"better|improv\w+|outperform\w*|gains?|beats?|faster|speed-?up"
_WORSE = r"worse\w*|degrad\w+|underperform\w*|deteriorat\w+|slower"
CHANGE = re.compile(
    rf"(?i)\b(?:(?P<up>{_UP})|(?P<down>{_DOWN})|(?P<better>{_BETTER})|(?P<worse>{_WORSE}))\b"
    r"(?! is\b)(?:(?<!is better)|(?= than))"
)
SIGNIFICANT = re.compile(
    r"(?i)(?<!not )(?<!no )(?<!most )(?<!not statistically )\bsignificant(?:ly)?\b|\bp ?[<=] ?0?\.\d"
)
STATISTICAL = re.compile(r"(?i)(?<!not )(?<!no )\bstatistically significant|\bp ?[<=] ?0?\.\d")
ROUGH = re.compile(
    r"(?i)(?:\b(?:approx\w*\.?|about|around|roughly|nearly|almost|over|under|than)|[≈~<>≤≥]) ?$"
)
PLUS_MINUS = re.compile(r"(?:±|\+/?-) ?$")
FINAL = r"final (?:evaluat\w+|score|data|test|result)s?|held-out|test (?:set|data|score)s?"
SEARCH = r"search|validation"
_LOWER_IS_BETTER = (
    "loss error err kl divergence time seconds latency perplexity ppl rmse mse mae wer cer fid nll "
    "regret cost steps step distance bpc memory"
).split()
_HIGHER_IS_BETTER = (
    "acc score f1 auc reward bleu precision recall speed throughput consistency r2".split()
)
_SAME = {"validation": "val", "accuracy": "acc", "accuracies": "acc", "losses": "loss"}
_SAME |= {"ppl": "perplexity", "speed": "second", "evaluation": "eval", "testing": "test"}
_FILLER = set(
    "the a an of in on at to for and or with per by is mean means avg average final info dict json "
    "csv log txt jsonl tsv result results run runs value values total best metrics data std stderr "
    "stderrs column model our".split()
)


@functools.lru_cache(maxsize=65_536)
def words(text: str) -> frozenset[str]:
    """Stems, so that "Training Time" and "total_train_time" share theirs."""
    found = re.findall(r"[^\W\d_][^\W_]*", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())
    kept = (_SAME.get(word, word) for word in found if word not in _FILLER and len(word) > 1)
    return frozenset(w if re.search(r"\d", w) else re.sub(r"(?<=[^s])s$", "", w)[:5] for w in kept)


def better_when(names: Iterable[str]) -> int:
    """1 if a metric's name says that higher is better, -1 if lower, and 0 if it does not say."""
    for name in names:
        higher = words(name) & words(" ".join(_HIGHER_IS_BETTER)) - {"secon"}
        if "↑" in name or re.search(r"(?i)per.sec|speed", name):
            return 1
        if "↓" in name or words(name) & words(" ".join(_LOWER_IS_BETTER)):
            return -1
        if higher:
            return 1
    return 0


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
