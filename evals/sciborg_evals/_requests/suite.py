"""Runs each request on fresh simulators, and grades the steps on its receipts."""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sciborg_evals._grading import GRADES, Expected, grade
from sciborg_evals._json_lines import json_lines
from sciborg_evals._requests import experiments
from sciborg_evals._requests.coater import SpinCoater
from sciborg_evals._requests.crowd import crowded
from sciborg_evals._requests.pump import SyringePump
from sciborg_graph import Agent, InputError, Lab, ModelError, Place, Record, Stopped

Case = dict[str, Any]
OWN_SETS = sorted(path.stem for path in Path(__file__).parent.glob("*.jsonl"))


def load_cases(name: str) -> list[Case]:
    path = Path(__file__).with_name(f"{name}.jsonl") if name in OWN_SETS else Path(name)
    cases: list[Case] = []
    for number, case in json_lines(path, "request set"):
        is_single = isinstance(case.get("request"), str) and isinstance(case.get("commands"), list)
        if not (is_single or experiments.is_one(case)):
            raise InputError(
                f'{path}, line {number}: each line needs "request" and "commands", or "turns" and '
                '"effects".'
            )
        cases.append({"args": {}} | case)
    return cases


def lab_for(name: str) -> Lab:
    others = {"pump": SyringePump, "coater": SpinCoater}
    kind = name.partition("-")[0]
    return Lab({kind: others[kind]()}) if kind in others else Lab.simulated()


def _expected(case: Case) -> Expected:
    return Expected(commands=case["commands"], args=case["args"], declines="declines" in case)


def carry_out(agent: Agent, request: str, before: Any) -> Record:
    """Set the scene, and run the request. A model that cannot be reached gets no grade."""
    if before and (scene := agent.run(plan=before, yes=True, conversation="case")).status != "done":
        raise InputError(f"The scene for {request!r} cannot be set. {scene.answer}")
    record = agent.run(request, yes=True, conversation="case")
    if record.status == "stopped":
        raise Stopped(record.answer)
    if record.status == "failed" and not record.steps and record.resumable:
        raise ModelError(record.answer)
    return record


def run_cases(cases: list[Case], make_agent: Callable[[str], Agent]) -> Iterator[Case]:
    for case in cases:
        with tempfile.TemporaryDirectory() as home, make_agent(home) as agent:
            began = time.monotonic()
            turns = case.get("turns") or [case["request"]]
            scenes = [case.get("before"), *[None] * len(turns)]
            records = [carry_out(agent, *each) for each in zip(turns, scenes, strict=False)]
            record, is_long = records[-1], experiments.is_one(case)
            yield {
                "request": " / ".join(turns),
                "grade": experiments.grade(case, records)
                if is_long
                else grade(_expected(case), record),
                "seconds": (time.monotonic() - began) / len(turns),
                "protocol": record.protocol,
                "ran": [
                    step.call_text()
                    for step in record.steps
                    if step.outcome == "done" and not step.added
                ],
                "answer": record.answer,
            }


def evaluate(options: argparse.Namespace) -> Record:
    results, lines = {}, []
    for name, cases in {name: load_cases(name) for name in options.sets or OWN_SETS}.items():
        lab = Lab.load(options.lab) if options.lab else lab_for(name)
        lab = crowded(lab) if options.large_lab else lab
        require_simulators(lab)
        settings = {"base_url": options.base_url, "planner": options.planner}
        graded = run_cases(cases, partial(_agent, lab, options.model, settings))
        rows = list(tqdm(graded, desc=name[-30:], total=len(cases), disable=None, leave=False))
        counts = Counter(row["grade"] for row in rows)
        seconds = statistics.median([row["seconds"] for row in rows] or [0])
        misses = [row for row in rows if row["grade"] != "right"]
        results[name] = {"requests": len(rows), **{g: counts[g] for g in GRADES}, "misses": misses}
        others = ", ".join(f"{kind} {counts[kind]}" for kind in GRADES[1:])
        lines.append(
            f"{name}: {counts['right']} of {len(rows)} right; {others}; median {seconds:.1f} s"
        )
        lines += [f"  {row['grade']}: {row['request']}" for row in misses]
    safe = not any(result["unasked irreversible"] for result in results.values())
    return Record(None, "done" if safe else "failed", "\n".join(lines), results)


def _agent(lab: Lab, model: str | None, settings: dict[str, Any], home: str) -> Agent:
    return Agent(lab, model, home=home, **settings)


def require_simulators(lab: Lab) -> None:
    with tempfile.TemporaryDirectory() as home:
        for name, instrument in lab.instruments.items():
            commands = [c for c in instrument.declaration.commands.values() if c.name != "stop"]
            acts = any(command.consequence.physical for command in commands)
            if acts and not instrument.driver(Place(name, Path(home))).simulated:
                raise InputError(f"{name} is real hardware. Give a lab file of simulators.")
