"""Runs each task on fresh simulators, several times, and reports rates with their intervals."""

from __future__ import annotations

import argparse
import json
import math
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sciborg_evals._grading import faults
from sciborg_evals._requests.suite import carry_out, require_simulators
from sciborg_evals._tasks import ablations, world
from sciborg_evals._tasks.apexa import ApexaTask, load_apexa
from sciborg_evals._tasks.task import Task, load_tasks
from sciborg_graph import Agent, InputError, Lab, Record, chat_model

OWN_TASKS = Path(__file__).with_name("tasks.jsonl")
_Z = 1.96


@dataclass(frozen=True)
class Trial:
    task: Task
    faults: list[str]
    model_calls: int = 0
    tokens: int = 0
    names_match: bool = False


Player = Callable[[Task, Path], Trial]


def evaluate(options: argparse.Namespace) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder)
        tasks = _tasks(options, data)
        lab = Lab.load(options.lab) if options.lab else None
        if lab is not None:
            require_simulators(lab)
        elif options.ablations:
            lab = Lab.simulated()
        else:
            world.build_data(data)
        engine = partial(_on_the_engine, options, lab, data)
        if options.ablations:
            groups = _ablations(options, tasks, engine)
        else:
            groups = _grouped(_play(tasks, engine, options.trials, "tasks"))
    result = {name: _figures(trials) for name, trials in groups.items()}
    model = options.model or ("the endpoint's model" if options.base_url else "the local model")
    lines = [f"{model}, with each task tried {options.trials}×, and 95% intervals:"]
    lines += [_line(name, figures) for name, figures in result.items()]
    if options.apexa:
        result["all"]["by_names"] = by_names = sum(trial.names_match for trial in groups["all"])
        lines.append(f"Graded as APEXA does, by the tools' names alone: {by_names}")
    missed = {
        t.task.id: t.faults for t in groups.get("all", []) if t.faults and not t.task.unsupported
    }
    lines += [f"  {name}: {'; '.join(found)}" for name, found in missed.items()]
    return Record(
        None, "done", "\n".join(lines), {"model": model, "groups": result, "missed": missed}
    )


def _tasks(options: argparse.Namespace, data: Path) -> list[Task]:
    if options.apexa and (options.files or options.ablations):
        raise InputError("--apexa goes with neither task files nor --ablations.")
    if options.beamline and (options.lab or options.ablations):
        raise InputError("--beamline goes with neither --lab nor --ablations.")
    if options.apexa:
        tasks = load_apexa(Path(options.apexa), data)
    else:
        tasks = [task for file in options.files or [OWN_TASKS] for task in load_tasks(Path(file))]
    if twice := [name for name, count in Counter(t.id for t in tasks).items() if count > 1]:
        raise InputError(f"Two tasks have the id {twice[0]!r}. Give each its own.")
    only = options.only or ""
    tasks = [task for task in tasks if task.id.startswith(only) or task.category.startswith(only)]
    tasks = [task for task in tasks if ablations.is_for_ablation(task) or not options.ablations]
    if not tasks:
        raise InputError("That leaves no task. Check --only. Ablations take only tasks that heat.")
    return tasks


def _play(tasks: Sequence[Task], player: Player, trials: int, name: str) -> list[Trial]:
    played = []
    for task in tqdm([t for t in tasks for _ in range(trials)], name, disable=None, leave=False):
        with tempfile.TemporaryDirectory() as home:
            unsupported = Trial(task, [str(task.unsupported)])
            played.append(unsupported if task.unsupported else player(task, Path(home)))
    return played


def _on_the_engine(
    options: argparse.Namespace, lab: Lab | None, data: Path, task: Task, home: Path
) -> Trial:
    used: Counter[str] = Counter()

    def count(event: dict[str, Any]) -> None:
        if event["event"] == "thought":
            used.update({name: event[name] for name in ("model_calls", "tokens")})

    request = task.request.replace("{data}", str(data))
    before = json.loads(json.dumps(task.before).replace("{data}", json.dumps(str(data))[1:-1]))
    settings = {"base_url": options.base_url, "planner": options.planner, "on_event": count}
    lab = lab or world.task_lab(data, home, beamline=bool(options.apexa or options.beamline))
    with Agent(lab, options.model, home=home, **settings) as agent:
        record = carry_out(agent, request, before)
    names_match = isinstance(task, ApexaTask) and task.names_match(record.steps)
    return Trial(task, faults(task, record), used["model_calls"], used["tokens"], names_match)


def _ablations(
    options: argparse.Namespace, tasks: Sequence[Task], engine: Player
) -> dict[str, list[Trial]]:
    model = chat_model(options.model, options.base_url)

    def step_through(aids: ablations.Aids, task: Task, home: Path) -> Trial:
        before = model.tokens_used
        found, calls = ablations.step_through(task, aids, model, home)
        return Trial(task, found, calls, model.tokens_used - before)

    players: dict[str, Player] = {
        name: partial(step_through, aids) for name, aids in ablations.CONDITIONS.items()
    }
    players["the engine, arguments and all"] = engine
    return {name: _play(tasks, player, options.trials, name) for name, player in players.items()}


def _grouped(trials: list[Trial]) -> dict[str, list[Trial]]:
    groups = defaultdict(list, all=trials)
    for name in ("category", "consequence"):
        for trial in trials:
            groups[f"{name} {getattr(trial.task, name)}"].append(trial)
    return groups


def _figures(trials: Sequence[Trial]) -> dict[str, Any]:
    """The interval is Wilson's, over the tasks, since trials of one task are not independent."""
    count = len({trial.task.id for trial in trials})
    rate = statistics.mean(not trial.faults for trial in trials)
    middle = rate + _Z**2 / (2 * count)
    half = _Z * math.sqrt(rate * (1 - rate) / count + _Z**2 / (4 * count**2))
    ran = [trial for trial in trials if not trial.task.unsupported]
    return {
        "tasks": count,
        "unsupported": count - len({trial.task.id for trial in ran}),
        "trials": len(trials),
        "passed": sum(not trial.faults for trial in trials),
        "rate": rate,
        "interval": [max(0, (middle + side * half) / (1 + _Z**2 / count)) for side in (-1, 1)],
        "model_calls": statistics.mean([trial.model_calls for trial in ran] or [0]),
        "tokens": statistics.mean([trial.tokens for trial in ran] or [0]),
    }


def _line(name: str, figures: dict[str, Any]) -> str:
    low, high = figures["interval"]
    unsupported = f", {figures['unsupported']} tasks unsupported" * bool(figures["unsupported"])
    return (
        f"{name}: {figures['passed']} of {figures['trials']}, {figures['rate']:.0%} ({low:.0%} to "
        f"{high:.0%}){unsupported}; {figures['model_calls']:.1f} model calls and "
        f"{figures['tokens']:,.0f} tokens a trial"
    )
