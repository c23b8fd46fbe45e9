"""Kills runs on each adapter, resumes them, and compares the device's log with the plan."""

from __future__ import annotations

import json
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from sciborg_evals._crash import victim
from sciborg_evals._crash.rigs import RIGS, Rig
from sciborg_evals._crash.trial import Trial
from sciborg_graph import InputError, Record, needs_extra

# Classic ophyd starts threads as it is imported, so it cannot be forked from.
_PRELOAD = [
    "ophyd_async.sim",
    "pylabrobot.liquid_handling",
    "pyvisa_py",
    "caproto.threading.client",
]


class _OnAnAdapter(Trial):
    def __init__(self, home: Path, rig: Rig, chance: random.Random, tally: Counter[str]) -> None:
        steps = [
            {"instrument": "device", "command": name, "args": args} for name, args, _ in rig.moves
        ]
        (home / "lab.toml").write_text(f"[instruments.device]\n{rig.table}")
        (home / "plan.json").write_text(json.dumps({"steps": steps}))
        super().__init__(home, ["--plan", str(home / "plan.json")], None, chance, tally)
        self.rig, self.environment, self.imports = rig, rig.environment, rig.imports
        rig.renew()

    def await_the_kill(self, process: BaseProcess, seconds: float) -> None:
        """Most of a short run is its start, so most kills wait for the device to act."""
        if self.chance.random() < 0.25:
            process.join(seconds)
            return
        lines = len(self.rig.log(self.home)) + self.chance.randint(1, 2)
        deadline = time.monotonic() + 120
        while process.is_alive() and time.monotonic() < deadline:
            if len(self.rig.log(self.home)) >= lines:
                break
            process.join(0.005)
        process.join(self.chance.uniform(0, 0.02))

    def look_at_the_device(self, question: dict[str, Any], steps: list[dict[str, Any]]) -> str:
        self.tally["steps put to a person"] += 1
        done = sum(step["outcome"] == "done" for step in steps)
        return "done" if len(self.rig.log(self.home)) > done else "not-done"

    def judge(self, record: dict[str, Any]) -> str | None:
        wanted, got = [line for _, _, line in self.rig.moves], self.rig.log(self.home)
        settled = [step.get("settled_by") for step in record["steps"]]
        self.tally["steps found done by read-back"] += settled.count("read-back")
        self.tally["repeated"] += (Counter(got) - Counter(wanted)).total()
        self.tally["lost"] += (Counter(wanted) - Counter(got)).total()
        if record["status"] != "done":
            return f"{record['status']}: {record['answer']}"
        return f"it logged {got}" if got != wanted else None


def evaluate_adapters(names: list[str], kills: int, seed: int) -> Record:
    if unknown := [name for name in names if name not in RIGS]:
        raise InputError(f"There is no adapter {unknown[0]!r}. Known: {', '.join(RIGS)}.")
    needs_extra("all", "ophyd", "ophyd_async", "pyvisa_sim", "pylabrobot")
    multiprocessing.set_forkserver_preload([*victim.PRELOAD, *_PRELOAD])
    chance, problems = random.Random(seed), list[str]()
    tallies = {name: _suffer(name, kills, chance, problems) for name in names or RIGS}
    lines = [
        f"{n}: {', '.join(f'{k} {v}' for k, v in each.items())}" for n, each in tallies.items()
    ]
    result = {**tallies, "problems": problems}
    return Record(None, "failed" if problems else "done", "\n".join(lines + problems), result)


def _suffer(name: str, kills: int, chance: random.Random, problems: list[str]) -> Counter[str]:
    tally: Counter[str] = Counter({"kills": 0, "runs": 0, "repeated": 0, "lost": 0})
    with tempfile.TemporaryDirectory() as folder, RIGS[name](Path(folder)) as rig:
        # The first run is not killed, and says how long one lasts.
        lasts, known = 0.0, len(problems)
        while not lasts or (tally["kills"] < kills and len(problems) == known):
            with tempfile.TemporaryDirectory() as home:
                trial = _OnAnAdapter(Path(home), rig, chance, tally)
                problem = trial.finish(min(3, kills - tally["kills"]) if lasts else 0, lasts)
            problems += [f"{name}: {problem}"] if problem else []
            lasts = lasts or time.monotonic() - trial.began
            tally["runs"] += 1
    return tally
