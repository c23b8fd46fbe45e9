"""Workers, and the one queue from which they take cycles. The ledger is what makes it durable."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from sciborg_workflows.campaign._cycle import run_cycle
from sciborg_workflows.campaign._proposers import Briefing
from sciborg_workflows.campaign._study import PAUSE_FILE, Json, OutOfBudget, Study

_NO_GUIDANCE = {"", "go", "go on", "continue", "none", "no"}
_QUESTION = 'The campaign is paused. Give guidance for the cycles to come, or say "go on".'
_LISTED = ("cycle", "worker", "correct", "score", "idea_passed", "improved", "hypothesis", "reason")


def finished_cycles(study: Study) -> list[Json]:
    """Each cycle that has ended, from the ledger, in the order in which they did."""
    cycles = []
    for number in itertools.count(1):
        if study.run.recorded(f"cycle{number}/begin") is None:
            break
        if (receipt := study.run.recorded(f"cycle{number}/end")) and receipt.outcome == "done":
            cycles.append(receipt.args["summary"])
    return sorted(cycles, key=lambda cycle: cycle["order"])


class Queue:
    """A cycle is claimed by its `begin` receipt, and counted by its `end` receipt."""

    def __init__(self, study: Study, guidance: list[str]) -> None:
        self._study, self._guidance, self._lock = study, guidance, threading.Lock()
        self.finished = finished_cycles(study)
        self.abandoned = False
        self._interrupted: dict[int, deque[Json]] = {}
        ended = {cycle["cycle"] for cycle in self.finished}
        self._next = 1
        while claim := study.run.recorded(f"cycle{self._next}/begin"):
            if self._next not in ended:
                self._interrupted.setdefault(claim.args["worker"], deque()).append(claim.args)
            self._next += 1

    @property
    def is_open(self) -> bool:
        return self._next <= self._study.options.cycles and not self._study.exhausted

    def take(self, worker: int) -> Briefing | None:
        with self._lock:
            own = [cycle["best"] for cycle in self.finished if cycle["worker"] == worker]
            parent = own[-1] if own else self._study.baseline
            interrupted = self._interrupted.get(worker)
            if not (claim := interrupted.popleft() if interrupted else self._claim(worker, parent)):
                return None
            key = f"cycle{claim['cycle']}/begin"
            self._study.call(key, "begin_cycle", **claim)
            known = self.finished[: claim["known"]]
            return Briefing(claim["cycle"], worker, parent, known, claim["guidance"])

    def finish(self, summary: Json) -> None:
        with self._lock:
            summary |= {"order": len(self.finished), "elapsed": round(self._study.elapsed, 3)}
            self._study.call(f"cycle{summary['cycle']}/end", "end_cycle", summary=summary)
            self.finished.append(summary)

    def _claim(self, worker: int, parent: Json) -> Json | None:
        if not self.is_open or self.abandoned or (self._study.options.out / PAUSE_FILE).exists():
            return None
        try:
            self._study.seconds_left(f"cycle{self._next}/begin")
        except OutOfBudget:
            return None
        self._next += 1
        claim = {"cycle": self._next - 1, "worker": worker, "parent": parent["program"]}
        return claim | {"known": len(self.finished), "guidance": self._guidance}


def investigate(study: Study) -> None:
    """Run the cycles that are left. Raises PersonNeeded while it is paused."""
    guidance = [study.options.guidance] * bool(study.options.guidance)
    pauses = 1
    while study.run.recorded(f"pause{pauses}"):
        answer = study.run.ask(_QUESTION, key=f"pause{pauses}").strip()
        guidance += [answer] * (answer.lower().rstrip(".") not in _NO_GUIDANCE)
        pauses += 1
    queue = Queue(study, guidance)
    study.tokens |= {f"cycle{cycle['cycle']}/": cycle["tokens"] for cycle in queue.finished}
    study.start_clock(max((cycle["elapsed"] for cycle in queue.finished), default=0))

    def work(worker: int) -> None:
        try:
            while briefing := queue.take(worker):
                queue.finish(run_cycle(study, briefing))
        except BaseException:
            queue.abandoned = True
            raise

    with ThreadPoolExecutor(study.options.workers) as pool:
        list(pool.map(work, range(1, study.options.workers + 1)))
    if queue.is_open:
        study.call(f"pause{pauses}", "pause")
        (study.options.out / PAUSE_FILE).unlink(missing_ok=True)
        study.run.ask(_QUESTION, key=f"pause{pauses}")


def select(study: Study) -> Json:
    """The aggregator: the best correct program on the ledger, and the earliest of equals."""
    cycles = sorted(finished_cycles(study), key=lambda cycle: cycle["cycle"])
    best = max([study.baseline, *(cycle["best"] for cycle in cycles)], key=lambda b: b["score"])
    listed = [{name: cycle[name] for name in _LISTED} for cycle in cycles]
    start = {"cycle": 0, "worker": 0, "score": study.baseline["score"]}
    chosen = {name: best[name] for name in ("program", "evaluation")}
    study.call("select", "select", **chosen, cycles=[start, *listed])
    return {
        "initial_score": study.baseline["score"],
        "best_score": best["score"],
        "best_program": best["program"],
        "proposer": study.options.proposer,
        "cycles": listed,
    }
