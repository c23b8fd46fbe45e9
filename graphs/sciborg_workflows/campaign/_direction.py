"""A campaign raises the score. This finds a score that the task itself says should fall."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from sciborg_instruments.campaign import Task
from sciborg_workflows.campaign._study import Ended, Json

_SIGN_OF_A_LOSS = {"lower": 1, "higher": -1}


def wrong_way(task: Task, results: Iterable[Json]) -> Iterator[str]:
    """Each metric that the score follows in the direction that the task calls worse."""
    correct = [result for result in results if result["correct"]]
    scores = {result["score"] for result in correct}
    # One round number may be a coincidence: a score of 10 - distance, at a distance of 5.
    if len(scores) < 2 and all(math.isclose(s, float(f"{s:.6g}"), rel_tol=1e-12) for s in scores):
        return
    for name, metric in task.contract.metrics.items():
        sign = _SIGN_OF_A_LOSS.get(metric.better)
        if sign and all(
            math.isclose(result["score"], sign * result["metrics"][name], rel_tol=1e-7)
            for result in correct
        ):
            now, wanted = (name, f"-{name}")[::sign]
            yield (
                f'the score equals {now}, and {name} is declared better = "{metric.better}", but a '
                f"higher score always counts as better. Have the evaluator return {wanted} as its "
                "score, or correct that declaration"
            )


def require_higher_is_better(task: Task, results: Iterable[Json]) -> None:
    """Raises Ended, on evidence that validation did not have."""
    for problem in wrong_way(task, results):
        raise Ended(f"The campaign stopped: {problem}.")
