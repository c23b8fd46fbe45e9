"""Kills real processes with SIGKILL, resumes them, and compares the devices' logs with the plan."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sciborg_evals._crash import mishaps, victim, world
from sciborg_evals._crash.adapters import evaluate_adapters
from sciborg_evals._crash.dispenser import DispenserSimulator
from sciborg_evals._crash.trial import Trial
from sciborg_evals._postgres import ThrowawayPostgres
from sciborg_graph import Place, Record, needs_extra
from sciborg_graph.testing import ScriptedServer, call
from sciborg_instruments.microwave import MicrowaveSimulator

_LAB = """
[instruments.microwave]
use = "microwave"
speed = 30000

[instruments.dispenser]
use = "sciborg_evals._crash.dispenser:Dispenser"
"""


def _plan() -> list[dict[str, Any]]:
    steps: list[tuple[str, str, dict[str, Any]]] = [("microwave", "allocate_session", {})]
    for vial in (1, 2):
        heating = {"duration": 10.0, "temperature": 100.0 + vial, "pressure": 2.0}
        steps += [
            ("microwave", "open_lid", {}),
            *([("microwave", "unload_vial", {})] if vial > 1 else []),
            ("microwave", "load_vial", {"vial": vial}),
            ("dispenser", "dispense", {"well": vial}),
            ("microwave", "close_lid", {}),
            ("microwave", "set_heating", heating),
            ("microwave", "heat_vial", {}),
            ("microwave", "heat_vial", {}),
            ("microwave", "get_conversion", {}),
        ]
    return [dict(zip(("instrument", "command", "args"), step, strict=True)) for step in steps]


def _model(request: dict[str, Any]) -> Any:
    has_planned = any(message["role"] == "tool" for message in request["messages"])
    return call("finish", answer="Done.") if has_planned else call("submit_plan", steps=_plan())


class _Trial(Trial):
    """On the microwave and a dispenser. A third of them are driven by a scripted model."""

    def __init__(
        self,
        home: Path,
        url: str | None,
        database: ThrowawayPostgres | None,
        chance: random.Random,
        tally: Counter[str],
    ) -> None:
        if database is not None:
            database.execute("DROP SCHEMA IF EXISTS sciborg CASCADE")
        (home / "lab.toml").write_text(_LAB)
        (home / "plan.json").write_text(json.dumps({"steps": _plan()}))
        what = (
            ["React both vials", "--base-url", url] if url else ["--plan", str(home / "plan.json")]
        )
        super().__init__(home, what, database, chance, tally)

    def _log(self, instrument: str) -> list[dict[str, Any]]:
        place = Place(instrument, self.home)
        device = (
            MicrowaveSimulator(place)
            if instrument == "microwave"
            else DispenserSimulator(place, {})
        )
        return device.log()

    def look_at_the_device(self, question: dict[str, Any], steps: list[dict[str, Any]]) -> str:
        self.tally[f"{question['instrument']} steps put to a person"] += 1
        name, command = question["instrument"], question["command"]
        logged = sum(entry["command"] == command for entry in self._log(name))
        done = [(s["instrument"], s["command"]) for s in steps if s["outcome"] == "done"]
        return "done" if logged > done.count((name, command)) else "not-done"

    def judge(self, record: dict[str, Any]) -> str | None:
        settled = [step.get("settled_by") for step in record["steps"]]
        self.tally["steps found done by read-back"] += settled.count("read-back")
        problems = [] if record["status"] == "done" else [f"{record['status']}: {record['answer']}"]
        for name in ("microwave", "dispenser"):
            planned = [[s["command"], s["args"]] for s in _plan() if s["instrument"] == name]
            logged = [[entry["command"], entry["args"]] for entry in self._log(name)]
            # Reading twice harms nothing, and is how a reading in doubt is settled.
            wanted, got = (
                [json.dumps(c) for c in calls if c[0] != "get_conversion"]
                for calls in (planned, logged)
            )
            self.tally["repeated"] += (Counter(got) - Counter(wanted)).total()
            self.tally["lost"] += (Counter(wanted) - Counter(got)).total()
            problems += [f"{name} logged {got}"] if got != wanted else []
        if [step["command"] for step in record["steps"]] != [step["command"] for step in _plan()]:
            problems.append("the receipts are not one for each step")
        return "; ".join(problems) or None


def evaluate(options: argparse.Namespace) -> Record:
    if getattr(options, "adapters", None) is not None:
        return evaluate_adapters(options.adapters, options.kills, options.seed)
    if options.postgres:
        needs_extra("postgres", "psycopg")
    multiprocessing.set_forkserver_preload(
        [*victim.PRELOAD, *world.PRELOAD, *victim.FOR_POSTGRES * options.postgres]
    )
    chance, problems = random.Random(options.seed), []
    tally: Counter[str] = Counter({"kills": 0, "runs": 0, "repeated": 0, "lost": 0})
    with (
        ThrowawayPostgres() if options.postgres else nullcontext() as database,
        ScriptedServer(_model) as server,
        tqdm(total=options.kills, unit="kill", disable=None) as bar,
    ):

        def trial(url: str | None, kills: int, seconds: float) -> float:
            with tempfile.TemporaryDirectory() as home:
                began = time.monotonic()
                if problem := _Trial(Path(home), url, database, chance, tally).finish(
                    kills, seconds
                ):
                    problems.append(problem)
                return time.monotonic() - began

        # The first run pays for the imports. The next two say how long a run lasts.
        lasts = [trial(url, 0, 0) for url in (None, None, server.url)][1:]
        while tally["kills"] < options.kills:
            by_model = tally["runs"] % 3 == 2
            tally["runs"] += 1
            trial(
                server.url if by_model else None,
                min(3, options.kills - tally["kills"]),
                lasts[by_model],
            )
            bar.update(tally["kills"] - bar.n)
    count = options.mishaps
    if count is None:
        count = 0 if options.postgres else 10 * options.kills
    suffered, broken = mishaps.suffer(count, chance) if count else (Counter[str](), [])
    problems += broken
    lines = [f"{name}: {count}" for name, count in tally.items()]
    lines += ["On a bench of three devices and two homes:"] if suffered else []
    lines += [f"  {name}: {count}" for name, count in suffered.items()]
    result = {**tally, "bench": suffered, "problems": problems}
    return Record(None, "failed" if problems else "done", "\n".join(lines + problems), result)
