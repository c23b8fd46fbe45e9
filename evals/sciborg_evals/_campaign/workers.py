"""How much faster two workers are than one, on evaluations that each take the same CPU time."""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

from sciborg_graph import Record, SciborgError
from sciborg_workflows.campaign import run_campaign

TARGET = 1.7
_TASK = {
    "task.toml": """\
name = "Benchmark"
goal = "Find the peak."
interface = { guess = [] }
search = { evaluator = "evaluate.py", procedure = "Scores the distance from the peak." }
""",
    "program.py": """\
import time

# EVOLVE-BLOCK-START
X = 1.5
Y = 2.5
# EVOLVE-BLOCK-END


def guess():
    until = time.process_time() + SECONDS
    while time.process_time() < until:
        sum(range(1000))
    return X, Y
""",
    "evaluate.py": """\
def evaluate(candidate, context):
    x, y = candidate.guess()
    return {"correct": True, "score": -abs(x - 7) - abs(y - 9)}
""",
}


def evaluate(options: argparse.Namespace) -> Record:
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as folder:
        _time(Path(folder, "warm-up"), workers=1, cycles=1, work=0)
        one, two = (
            _time(Path(folder, str(workers)), workers, options.cycles, options.work / 1000)
            for workers in (1, 2)
        )
    speedup = {part: one[part] / two[part] for part in ("search", "whole")}
    lines = [f"{options.cycles} cycles of one {options.work} ms evaluation; load {load:.1f} before"]
    lines += [
        f"{label}: {one[part]:.1f} s with one worker, {two[part]:.1f} s with two: {speedup[part]:.2f}×"
        for part, label in (("search", "The cycles"), ("whole", "The whole campaign"))
    ]
    result = {"one_worker": one, "two_workers": two, "speedup": speedup, "load": load}
    return Record(
        None, "done" if speedup["whole"] >= TARGET else "failed", "\n".join(lines), result
    )


def _time(folder: Path, workers: int, cycles: int, work: float) -> dict[str, float]:
    (folder / "task").mkdir(parents=True)
    for name, text in _TASK.items():
        (folder / "task" / name).write_text(text.replace("SECONDS", repr(work)))
    moments: list[float] = []

    def note(event: dict[str, Any]) -> None:
        if event["event"] == "receipt" and event["receipt"]["command"].endswith("_cycle"):
            moments.append(time.monotonic())

    started = time.monotonic()
    record = run_campaign(
        folder / "task",
        folder / "out",
        cycles=cycles,
        workers=workers,
        attempts=1,
        paper=False,
        on_event=note,
    )
    if record.status != "done":
        raise SciborgError(f"The benchmark's campaign did not finish: {record.answer}")
    return {
        "search": max(moments) - min(moments),
        "whole": time.monotonic() - started,
        "evaluations": sum(step.command == "evaluate" for step in record.steps),
    }
