"""The staged evidence, and claims bound to it. A number gets into the paper in no other way."""

from __future__ import annotations

import hashlib
import json
import math
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sciborg_instruments.campaign._contract import FORMAT, Contract
from sciborg_instruments.campaign._typst import prose, quoted

Json = dict[str, Any]
NOTES, CYCLES = "campaign/notes.json", "campaign/search.json"
# A metric with one of these names would be mistaken for the report's own words.
_OWN_WORDS = re.compile(
    r"(?i)programs?|change|ablation|cycles?|mean|initial|selected|workers?|baseline|interval|"
    r"final|search|validation|runs?|seeds?|calls|seconds|value|a|in|is|one|two|three|ten"
)


def shown(value: float, digits: int = 4) -> str:
    if value == 0 or (value == round(value) and abs(value) < 1e7):
        return str(round(value))
    if not 1e-5 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def _beside(value: float, width: float, digits: int) -> str:
    """A value to as many places as its interval is given to, if it has one."""
    places = shown(width, 2).partition(".")[2]
    return f"{value:.{len(places)}f}" if places.isdigit() else shown(value, digits)


def half_width(values: Sequence[float]) -> float:
    """Of the 95% confidence interval of the mean. It is 0 if no two runs differ."""
    from scipy.special import stdtrit

    if len(set(values)) < 2:
        return 0.0
    return float(stdtrit(len(values) - 1, 0.975)) * math.sqrt(
        statistics.variance(values) / len(values)
    )


class Claims:
    def __init__(self, evidence: Path, contract: Contract) -> None:
        self._contract = contract
        files = {
            p.relative_to(evidence).as_posix(): p.read_bytes() for p in evidence.glob("*/*.json")
        }
        files = {
            name: raw for name, raw in sorted(files.items()) if not name.startswith("artifacts/")
        }
        self.hashes = {name: hashlib.sha256(raw).hexdigest() for name, raw in files.items()}
        self.files: dict[str, Json] = {name: json.loads(raw) for name, raw in files.items()}
        self.notes = self.files[NOTES]
        self.made: dict[str, Json] = {}
        self.markup: dict[str, str] = {}
        self._metrics = {"score": "score"}

    def result(self, run: str, stage: str = "search") -> Json | None:
        """A staged run, if it is there and was correct."""
        found = self.files.get(f"{stage}/{run}.json")
        return found if found and found["correct"] else None

    def samples(self, run: str, metric: str = "score", stage: str = "search") -> list[float]:
        runs = (self.result(run, stage) or {}).get("runs", [])
        values: list[Any] = [
            {**each["metrics"], "score": each["score"]}.get(metric) for each in runs
        ]
        return [] if None in values else values

    def differences(self, run: str, against: str, metric: str, stage: str) -> list[float]:
        own, other = (self.samples(name, metric, stage) for name in (run, against))
        return [a - b for a, b in zip(own, other, strict=True)] if len(own) == len(other) else []

    def metric_name(self, metric: str) -> str:
        if not re.fullmatch(r"[A-Za-z][A-Za-z_]*", metric) or _OWN_WORDS.fullmatch(metric):
            return quoted(metric)
        self._metrics[metric] = metric
        return prose(metric)

    def mean(
        self, run: str, metric: str = "score", stage: str = "search", *, bar: bool = True
    ) -> str:
        """A mean, with its interval if the runs differ."""
        if not (values := self.samples(run, metric, stage)):
            return "–"
        where = {"run": run, "stage": stage, "metric": metric}
        width = half_width(values) if bar else 0
        text = self._claim("mean", _beside(statistics.mean(values), width, 4), where)
        return f"{text}~±~{self._claim('interval', shown(width, 2), where)}" if width else text

    def difference(self, run: str, against: str, stage: str = "search", *, signed: bool) -> str:
        if not (values := self.differences(run, against, "score", stage)):
            return "–"
        amount, width = statistics.mean(values), half_width(values)
        where = {"run": run, "stage": stage, "metric": "score", "against": against}
        number = "+" * (signed and amount > 0) + _beside(
            amount if signed else abs(amount), width, 3
        )
        text = self._claim("difference", number, where | {"direction": _direction(amount)})
        bar = self._claim("difference_interval", shown(width, 2), where) if width else None
        return f"{text}~±~{bar}" if bar else text

    def percent(self, run: str, against: str, stage: str) -> str:
        amount = statistics.mean(self.differences(run, against, "score", stage))
        share = abs(amount / statistics.mean(self.samples(against, "score", stage))) * 100
        where = {"run": run, "stage": stage, "metric": "score", "against": against}
        return self._claim(
            "percent", f"{shown(share, 3)}%", where | {"direction": _direction(amount)}
        )

    def count(self, key: str, run: str = "search", stage: str = "campaign") -> str:
        number = len(self.files[f"{stage}/{run}.json"][key])
        return self._claim("count", str(number), {"run": run, "stage": stage, "metric": key})

    def to_json(self, manuscript: str) -> Json:
        better = {"higher": 1, "lower": -1, "none": 0}
        return {
            "format": FORMAT,
            "claims": {key: claim for key, claim in self.made.items() if f'"{key}"' in manuscript},
            "names": self.notes["names"],
            "metrics": self._metrics,
            "better": {name: better[m.better] for name, m in self._contract.metrics.items()}
            | {"score": 1},
            "evidence": self.hashes,
        }

    def _claim(self, kind: str, number: str, where: Json) -> str:
        parts = [where["stage"], where["run"], where["metric"], kind, where.get("against")]
        key = re.sub(r"[^A-Za-z0-9_.-]", "_", ".".join(filter(None, parts)))
        while self.made.setdefault(key, {"kind": kind, **where}) != {"kind": kind, **where}:
            key += "_"
        # In prose, a word and not a sign says which way a difference goes.
        bare = number.lstrip("+-") if "against" in where else number
        self.markup[key] = f'#claim("{key}")[{bare}];'
        return f'#claim("{key}")[{number}];'


def _direction(amount: float) -> str:
    return "higher" if amount > 0 else "lower" if amount < 0 else "same"
