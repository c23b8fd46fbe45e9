"""Random days in the life of the bench, until enough mishaps have befallen its runs."""

from __future__ import annotations

import random
import tempfile
from collections import Counter
from pathlib import Path
from typing import get_args

from tqdm import tqdm

from sciborg_evals._crash.jobs import Style
from sciborg_evals._crash.world import MISHAPS, STEPS, Broken, World
from sciborg_graph import Step

_MOVES_A_DAY = 30


def suffer(mishaps: int, chance: random.Random) -> tuple[Counter[str], list[str]]:
    """How often each mishap came, with the runs and how they ended, and each rule that was broken."""
    tally: Counter[str] = Counter()
    ends: Counter[str] = Counter()
    problems = []
    with tqdm(total=mishaps, unit="mishap", disable=None) as bar:
        while tally.total() < mishaps:
            with tempfile.TemporaryDirectory() as folder:
                world = World(Path(folder))
                try:
                    for _ in range(_MOVES_A_DAY):
                        if tally.total() + world.tally.total() < mishaps:
                            _move(world, chance)
                except Broken as broken:
                    problems.append(str(broken))
                finally:
                    world.close()
            tally += world.tally
            ends.update(f"runs left {run.record.status}" for run in world.runs if run.record)
            bar.update(tally.total() - bar.n)
    return Counter({"mishaps": tally.total()}) + tally + ends, problems


def steps_by(chance: random.Random) -> list[Step]:
    """Mostly an experiment that could run, and now and then anything at all."""
    if chance.random() < 0.25:
        return chance.choices(STEPS, k=chance.randint(1, 5))
    work = chance.choices(STEPS[2:7], k=chance.randint(1, 3))
    return [STEPS[0], *work, STEPS[1]] if chance.random() < 0.7 else work


def _move(world: World, chance: random.Random) -> None:
    mishap = chance.choice(MISHAPS) if chance.random() < 0.65 else None
    count, roll = chance.randint(1, 6 if mishap in ("kill between", "stop") else 2), chance.random()
    if roll < 0.06:
        world.stop(chance.randrange(2))
    elif roll < 0.11:
        world.by_hand(chance.choice(["heater", "pump"]))
    elif roll < 0.18 and world.runs:
        world.reply_late(chance.choice(world.runs), chance.randrange(9))
    elif roll < 0.22 and world.runs:
        world.change_the_script(chance.choice(world.runs))
    elif roll < 0.8 and world.unended():
        run = chance.choice(world.unended()[-2:])
        if run in world.waiting():
            world.reply(run, approve=chance.random() < 0.85)
        world.go_on(run, mishap, count)
    else:
        style = chance.choice(get_args(Style))
        run = world.ask(chance.randrange(2), style, steps_by(chance), chance.random() < 0.6)
        world.go_on(run, mishap, count)
