"""The built-in proposer. It is no language model: it searches numeric constants with Optuna.

Its choices follow from the briefing and a seed, so a resumed cycle makes the same ones.
"""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence

from sciborg_instruments.campaign import Rejected
from sciborg_workflows.campaign._briefing import Briefing
from sciborg_workflows.campaign._constants import constants_of, with_values
from sciborg_workflows.campaign._standing import stages_missed, standing
from sciborg_workflows.campaign._study import Json, Study

_JOINT_EVERY = 4
_JOINT_SIZE = 4
_TRIALS_REMEMBERED = 200
Ranges = dict[str, tuple[float, float]]


class Tuner:
    def __init__(self, study: Study, briefing: Briefing) -> None:
        self._study, self._briefing = study, briefing
        self._initial = study.task.initial
        self._constants = constants_of(self._initial)
        self._seed = (study.options.seed * 1_000_003 + briefing.cycle * 101) % 2**31
        self._start = {name: constant.value for name, constant in self._constants.items()}
        self._trials = [
            attempt | {"cycle": cycle["cycle"], "worker": cycle["worker"]}
            for cycle in briefing.finished
            for attempt in cycle["attempts"]
            if attempt["program"]
        ]
        untried: Json = study.baseline | {"notes": {"values": {}}}
        correct = [trial for trial in self._trials if trial["correct"]]
        self._base = max([untried, *correct], key=standing)
        self._values = self._start | self._base["notes"]["values"]
        self._ranges = self._choose()

    def ideate(self, key: str, rejection: str | None) -> str:
        score, plan = self._base["score"], []
        if standing(self._base) > standing(self._briefing.parent):
            plan.append(
                f"Adopt the constants that worker {self._base['worker']} found in cycle "
                f"{self._base['cycle']}."
            )
        plan += [
            f"Set {name} to a value from {low:.4g} to {high:.4g}, chosen by Optuna."
            for name, (low, high) in self._ranges.items()
        ]
        names = list(self._ranges)
        change = f"Adjusting {' and '.join(names)} together"
        if len(names) == 1:
            value = self._values[names[0]]
            raising = self._ranges[names[0]][0] >= value
            change = f"{'Raising' if raising else 'Lowering'} {names[0]} from {value:.4g}"
        rubrics = [
            {"id": "correct", "kind": "correct"},
            {"id": "gain", "kind": "metric", "op": ">", "value": score},
        ]
        return json.dumps(
            {
                "hypothesis": f"{change} lifts the score above {score:.6g}.",
                "plan": [*plan, "Evaluate, and try another value if the score is no higher."],
                "target_rubrics": [rubric["id"] for rubric in rubrics],
                "rubrics": rubrics,
            }
        )

    def edit(self, key: str, idea: Json, attempts: Sequence[Json]) -> Json:
        tried = [*self._trials, *(attempt for attempt in attempts if attempt["program"])]
        seen = {trial["program"] for trial in tried} | {self._initial.id}
        for draw in range(20):
            values = self._values | self._suggest(tried, len(attempts) * 20 + draw)
            program = with_values(self._initial, self._constants, values)
            if program.id not in seen:
                break
        else:
            raise Rejected("every value in the range has been tried")
        changed = {name: value for name, value in values.items() if value != self._start[name]}
        notes = {"values": changed, "ranges": self._ranges, "from": self._base["score"]}
        notes |= {"stages_missed": missed} if (missed := stages_missed(self._base)) else {}
        parent = self._briefing.parent["program"]
        return {"parent": parent, "program": self._study.store(program), "notes": notes}

    def conclude(self, key: str, summary: Json) -> str | None:
        return None

    def _counts(self, trial: Json) -> bool:
        """Whether its score is on the scale of the best so far."""
        return bool(trial["correct"]) and stages_missed(trial) <= stages_missed(self._base)

    def _gain(self, trial: Json) -> float:
        """Over the program that it began from. A later stage is a gain, of no known size."""
        if not self._counts(trial):
            return 0
        start = trial["notes"] | {"score": trial["notes"]["from"]}
        if stages_missed(trial) == stages_missed(start):
            return float(trial["score"] - start["score"])
        return (abs(trial["score"]) or 1.0) if standing(trial) > standing(start) else 0

    def _choose(self) -> Ranges:
        """One constant and a direction, or now and then the most useful few together."""
        cycle, names = self._briefing.cycle, list(self._constants)
        gains = dict.fromkeys(names, 0.0)
        misses: dict[tuple[str, bool], float] = {}
        for trial in self._trials:
            for name, (low, _) in (ranges := trial["notes"]["ranges"]).items():
                gain = self._gain(trial)
                gains[name] += max(gain, 0) / len(ranges)
                move = (name, low >= self._values[name])
                if len(ranges) == 1:
                    misses[move] = misses.get(move, 0) + (gain <= 0)
                    if gain > 0:
                        misses[name, not move[1]] = misses.get((name, not move[1]), 0) + 2
                    # A constant that breaks the program one way will likely do so the other.
                    for up in (True, False) if not trial["score"] else ():
                        misses[name, up] = misses.get((name, up), 0) + 1
        useful = sorted((name for name in names if gains[name]), key=lambda name: -gains[name])
        if cycle % _JOINT_EVERY == 0 and cycle > len(names[:12]) and len(useful) > 1:
            return {name: self._around(name) for name in useful[:_JOINT_SIZE]}
        chance, total = random.Random(self._seed), sum(gains.values()) or 1
        options, workers = [], self._study.options.workers
        for place, name in enumerate(names):
            for up in (True, False):
                low, high = self._side(name, up)
                promise = (
                    0.3 + gains[name] / total / 2 + ((name, up) not in misses) / (1 + place / 8)
                )
                promise /= 1 + misses.get((name, up), 0) / 2
                # Workers that choose at the same moment should not all choose alike.
                promise *= 1 + (place % workers == cycle % workers)
                options += [(promise * chance.uniform(0.7, 1), name, (low, high))] * (low <= high)
        _, name, limits = max(options, default=(0, names[0], self._around(names[0])))
        return {name: limits}

    def _side(self, name: str, up: bool) -> tuple[float, float]:
        constant, value = self._constants[name], self._values[name]
        step = 1 if constant.whole else abs(value) * 0.01 or 1e-6
        low, high = (value + step, constant.high) if up else (constant.low, value - step)
        points = [self._start] + [self._start | t["notes"]["values"] for t in self._trials]
        worse = {
            p[name] for p in points if p | {name: value} == self._values and low <= p[name] <= high
        }
        if not constant.whole or not worse:
            return low, high
        # Whole numbers run out, so look first before the nearest one that did worse.
        if len(worse) > high - low:
            return high + 1, high
        near = (low, min(worse) - 1) if up else (max(worse) + 1, high)
        return near if near[0] <= near[1] else (low, high)

    def _around(self, name: str) -> tuple[float, float]:
        constant, value = self._constants[name], self._values[name]
        low, high = sorted([value / 2, value * 2]) if value else (constant.low, constant.high)
        low, high = max(low, constant.low), min(high, constant.high)
        return (math.floor(low), math.ceil(high)) if constant.whole else (low, high)

    def _suggest(self, tried: Sequence[Json], draw: int) -> dict[str, float]:
        import optuna
        from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space: dict[str, BaseDistribution] = {
            name: IntDistribution(int(low), int(high), log=low > 0)
            if self._constants[name].whole
            else FloatDistribution(low, high, log=low > 0)
            for name, (low, high) in self._ranges.items()
        }
        sampler = optuna.samplers.TPESampler(seed=self._seed + draw, n_startup_trials=3)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        worst = min([self._base["score"], *(t["score"] for t in tried if self._counts(t))])
        # Once Optuna has only repeated itself, it draws with no history.
        for trial in tried[-_TRIALS_REMEMBERED:] if draw % 20 < 3 else ():
            point = {name: (self._start | trial["notes"]["values"])[name] for name in space}
            if all(low <= point[name] <= high for name, (low, high) in self._ranges.items()):
                score = trial["score"] if self._counts(trial) else worst - abs(worst) / 2
                study.add_trial(
                    optuna.trial.create_trial(params=point, distributions=space, value=score)
                )
        return {
            name: value if self._constants[name].whole else float(f"{value:.4g}")
            for name, value in study.ask(space).params.items()
        }
