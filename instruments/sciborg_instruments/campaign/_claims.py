"""The staged evidence, and claims bound to it. A number gets into the paper in no other way."""

from __future__ import annotations

import hashlib
import json
import re
import statistics
from decimal import Decimal
from pathlib import Path
from typing import Any

from sciborg_instruments.campaign._contract import FORMAT, Contract
from sciborg_instruments.campaign._digits import (
    exactly,
    half_width,
    is_round_off,
    place_of,
    telling_place,
    to_place,
)
from sciborg_instruments.campaign._typst import prose, quoted

Json = dict[str, Any]
NOTES, CYCLES, SOURCES = (f"campaign/{name}.json" for name in ("notes", "search", "sources"))
WRITING = "campaign/writing.json"
# A metric with one of these names would be mistaken for the report's own words.
_OWN_WORDS = re.compile(
    r"(?i)programs?|change|ablation|cycles?|mean|initial|selected|workers?|baseline|interval|"
    r"final|search|validation|runs?|seeds?|calls|seconds|value|a|in|is|one|two|three|ten"
)


class Claims:
    """Words each number from the evidence, and records what it is bound to."""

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
        published = self.files.get(SOURCES, {}).get("published", {})
        self.notes["names"] |= {run: entry["name"] for run, entry in published.items()}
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
        return [] if None in values or len(self.stages_missed(run, stage)) > 1 else values

    def stages_missed(self, run: str, stage: str = "search") -> set[int]:
        """Of a staged evaluator, in each replication."""
        return {
            each.get("stages_missed", 0) for each in (self.result(run, stage) or {}).get("runs", [])
        }

    def stopped_early(self, run: str, stage: str = "search") -> bool:
        return any(self.stages_missed(run, stage))

    def on_one_scale(self, run: str, against: str, stage: str = "search") -> bool:
        return len(self.stages_missed(run, stage) | self.stages_missed(against, stage)) <= 1

    def differences(self, run: str, against: str, metric: str, stage: str) -> list[float]:
        """Run by run. Round-off is no difference, and scores of different stages have none."""
        if not self.on_one_scale(run, against, stage):
            return []
        own, other = (self.samples(name, metric, stage) for name in (run, against))
        pairs = list(zip(own, other, strict=True)) if len(own) == len(other) else []
        return [0.0 if all(is_round_off(a - b, a) for a, b in pairs) else a - b for a, b in pairs]

    def width_of_difference(
        self, run: str, against: str, stage: str = "search", metric: str = "score"
    ) -> float:
        both = self.samples(run, metric, stage) + self.samples(against, metric, stage)
        return half_width(self.differences(run, against, metric, stage), max(map(abs, both)))

    def metric_name(self, metric: str) -> str:
        if not re.fullmatch(r"[A-Za-z][A-Za-z_]*", metric) or _OWN_WORDS.fullmatch(metric):
            return quoted(metric)
        self._metrics[metric] = metric
        return prose(metric)

    def mean(self, run: str, metric: str = "score", stage: str = "search") -> str:
        """A mean: to the digits of its interval, or else to those that tell it from its rivals."""
        if not (values := self.samples(run, metric, stage)):
            return "–"
        where = {"run": run, "stage": stage, "metric": metric}
        mean, width = statistics.mean(values), half_width(values)
        if not width:
            return self._claim("mean", exactly(mean, self._place(mean, metric, stage)), where)
        return self._with_interval("mean", mean, width, where)

    def _with_interval(
        self, kind: str, value: float, width: float, where: Json, sign: str = ""
    ) -> str:
        place = place_of(width, 2)
        text = self._claim(kind, sign + to_place(value, place), where)
        bar = {key: where[key] for key in where if key != "direction"}
        bar_kind = "interval" if kind == "mean" else "difference_interval"
        return f"{text}~±~{self._claim(bar_kind, to_place(width, place), bar)}"

    def _place(self, mean: float, metric: str, stage: str) -> int:
        if stage not in ("search", "final"):
            return place_of(mean, 3 if stage == "profile" else 4)
        rivals = [self.samples(run, metric, stage) for run in self.notes["names"]]
        means = [statistics.mean(values) for values in rivals if values and not half_width(values)]
        means += [entry["value"] for _, entry in self.published(stage) if metric == "score"]
        near = [value for value in means if abs(value) <= 100 * abs(mean) or not mean]
        return telling_place([mean, *near], 6 if metric == "score" else 4)

    def difference(
        self, run: str, against: str, stage: str = "search", *, signed: bool, metric: str = "score"
    ) -> str:
        if not (values := self.differences(run, against, metric, stage)):
            return "–"
        amount = statistics.mean(values)
        width = self.width_of_difference(run, against, stage, metric)
        where = {"run": run, "stage": stage, "metric": metric, "against": against}
        where["direction"] = _direction(amount)
        sign, amount = "+" * (signed and amount > 0), amount if signed else abs(amount)
        if width:
            return self._with_interval("difference", amount, width, where, sign)
        return self._claim("difference", sign + exactly(amount, place_of(amount, 3)), where)

    def percent(self, run: str, against: str, stage: str, metric: str = "score") -> str:
        amount = statistics.mean(self.differences(run, against, metric, stage))
        share = abs(amount / statistics.mean(self.samples(against, metric, stage))) * 100
        where = {"run": run, "stage": stage, "metric": metric, "against": against}
        number = f"{exactly(share, place_of(share, 3))}%"
        return self._claim("percent", number, where | {"direction": _direction(amount)})

    def published(self, stage: str) -> list[tuple[str, Json]]:
        """The published scores that can stand beside a stage's, by the names they have as runs."""
        listed = self.files.get(SOURCES, {}).get("published", {})
        return [(run, entry) for run, entry in listed.items() if entry["stage"] == stage]

    def published_value(self, run: str, stage: str) -> str:
        value = self.files[SOURCES]["published"][run]["value"]
        where = {"run": run, "stage": stage, "metric": "score"}
        return self._claim("mean", exactly(value, _last_place(value)), where)

    def gap_to_published(self, run: str, stage: str) -> tuple[str, str]:
        """The selected program's lead, to no more digits than were published, and its direction."""
        value, own = (
            self.files[SOURCES]["published"][run]["value"],
            self.samples("selected", "score", stage),
        )
        amount, width = statistics.mean(own) - value, half_width(own)
        place = max(_last_place(value), place_of(amount, 3), place_of(width, 2) if width else -99)
        if abs(amount) < 10.0 ** _last_place(value) or abs(amount) <= width:
            return "", "same"
        where = {"run": "selected", "stage": stage, "metric": "score", "against": run}
        where["direction"] = _direction(amount)
        return self._claim("difference", to_place(abs(amount), place), where), where["direction"]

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


def _last_place(value: float) -> int:
    return min(0, int(Decimal(repr(value)).normalize().as_tuple().exponent))


def _direction(amount: float) -> str:
    return "higher" if amount > 0 else "lower" if amount < 0 else "same"
