"""What a protocol costs: to prove, for each step beside a plan, and late in a long run."""

from __future__ import annotations

import itertools
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from sciborg_evals._speed.contenders import dial_lab, turns
from sciborg_evals._speed.steps import Finding
from sciborg_graph import Agent, Lab, SciborgError

_PROVED = 10_000
_SCAN = (
    "for x in points(0, 10, {}):\n    samX.move_to(position=x)\n    detector.take_dark(exposure=1)"
)
_TURNS = "for level in span(1, {}):\n    dial.turn(level=level)"
_WINDOW = 1000


def protocols(steps: int, rounds: int, long: int) -> Finding:
    proofs = {
        "a dial": _proving(dial_lab(lambda: None), _TURNS.format(_PROVED), rounds),
        "a motor and a detector": _proving(Lab.simulated(), _SCAN.format(_PROVED // 2), rounds),
    }
    given: dict[str, dict[str, Any]] = {
        "plan": {"plan": turns(steps + 1)},
        "protocol": {"protocol": _TURNS.format(steps + 1) + "\nreport(last=level)"},
        "with rows": {"protocol": _TURNS.format(steps + 1)},
    }
    costs: dict[str, list[float]] = {kind: [] for kind in given}
    for kind in (kind for _ in range(rounds) for kind in given):
        moments = _moments(**given[kind])[0]
        costs[kind].append(1e3 * (moments[-1] - moments[0]) / steps)
    plan, protocol, with_rows = (statistics.median(costs[kind]) for kind in given)
    moments, sizes = _moments(protocol=_TURNS.format(long))
    window = min(_WINDOW, long // 3)
    gaps = [1e3 * (b - a) for a, b in itertools.pairwise(moments)]
    early, late = statistics.median(gaps[window : 2 * window]), statistics.median(gaps[-window:])
    first, last = sizes[0], sizes[-1]
    lines = [f"Proving {_PROVED:,} steps of {k}: {v:.2f} s (target 2)." for k, v in proofs.items()]
    lines += [
        f"A protocol's step: {protocol:.2f} ms, or {with_rows:.2f} with a row of the table. "
        f"A plan's: {plan:.2f} ms.",
        f"Step {long:,} against step {2 * window:,}: {late:.2f} ms against {early:.2f}, and a "
        f"checkpoint of {last:,} bytes against {first:,}.",
    ]
    met = max(proofs.values()) < 2 and protocol <= plan and late <= 1.2 * early
    figures = {
        "proof_s": proofs,
        "ms": {"plan": plan, "protocol": protocol, "with_rows": with_rows},
    }
    return met and last <= 1.1 * first, lines, figures | {"long": [early, late, first, last]}


def _proving(lab: Lab, text: str, rounds: int) -> float:
    """A whole dry run. The first is not counted, since it has the imports."""
    seconds = []
    for _ in range(rounds + 1):
        with tempfile.TemporaryDirectory() as folder, Agent(lab, home=folder) as agent:
            began = time.perf_counter()
            record = agent.run(protocol=text, dry_run=True)
            seconds.append(time.perf_counter() - began)
        if record.result.get("proof", {}).get("steps") != _PROVED:
            raise SciborgError(f"The benchmark's protocol was not proved: {record.answer}")
    return statistics.median(seconds[1:])


def _moments(**given: Any) -> tuple[list[float], list[int]]:
    """When each step reached the device, and the size of the checkpoint, about once a second."""
    moments: list[float] = []
    sizes: list[int] = []

    def measure(event: dict[str, Any]) -> None:
        if event["event"] == "protocol" and (state := agent.graph.checkpointer.get(thread)):  # type: ignore[union-attr]
            sizes.append(len(json.dumps(state["channel_values"].get("sciborg"))))

    thread: Any = {"configurable": {"thread_id": "run/run/"}}
    lab = dial_lab(lambda: moments.append(time.perf_counter()))
    with (
        tempfile.TemporaryDirectory() as folder,
        Agent(lab, home=Path(folder), on_event=measure) as agent,
    ):
        record = agent.run(run_id="run", **given)
    if record.status != "done":
        raise SciborgError(f"The benchmark's run did not end well: {record.answer}")
    return moments, sizes or [0]
