"""One run in a process of its own, which is killed and resumed until it ends."""

from __future__ import annotations

import json
import multiprocessing
import random
import time
from abc import ABC, abstractmethod
from collections import Counter
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from sciborg_evals._crash import victim
from sciborg_evals._postgres import ThrowawayPostgres

_MOST_PROCESSES = 40


class Trial(ABC):
    """Its lab is `lab.toml` in its home. `began` is when its last process was ready to run."""

    def __init__(
        self,
        home: Path,
        what: list[str],
        database: ThrowawayPostgres | None,
        chance: random.Random,
        tally: Counter[str],
    ) -> None:
        self.home, self.database, self.chance, self.tally = home, database, chance, tally
        self.start = ["run", *what, "--lab", str(home / "lab.toml"), "--yes", "--run-id", "trial"]
        self.environment: dict[str, str] = {}
        self.imports: tuple[str, ...] = ()
        self.began = 0.0

    @abstractmethod
    def look_at_the_device(self, question: dict[str, Any], steps: list[dict[str, Any]]) -> str:
        """What a person does with a step in doubt."""

    @abstractmethod
    def judge(self, record: dict[str, Any]) -> str | None:
        """What went wrong with a run that has ended."""

    def await_the_kill(self, process: BaseProcess, seconds: float) -> None:
        process.join(seconds)

    def finish(self, kills: int, seconds: float) -> str | None:
        """Kill it up to `kills` times, each within `seconds` of a start. Returns what went wrong."""
        arguments = self.start
        for _ in range(_MOST_PROCESSES):
            record = self._process(arguments, self.chance.uniform(0, seconds) if kills else None)
            if record is None:
                kills, arguments = kills - 1, ["resume", "trial", "--yes"]
                self.tally["kills"] += 1
                self._maybe_lose_the_checkpoints()
            elif record["status"] == "waiting" and record["waiting"]["kind"] == "doubt":
                arguments = [
                    "resume",
                    "trial",
                    "--settle",
                    self.look_at_the_device(record["waiting"], record["steps"]),
                ]
            elif record["run_id"] is None and "There is no run" in record["answer"]:
                arguments = self.start
            elif self.database is not None and "Cannot use the database" in record["answer"]:
                # It waits for a server that it has lost, but not for one that it never reached.
                self.tally["commands given again for want of the server"] += 1
                arguments = ["resume", "trial", "--yes"] if record["run_id"] else arguments
            else:
                return self.judge(record)
        return "it never ended"

    def _process(self, arguments: list[str], kill_after: float | None) -> dict[str, Any] | None:
        context = multiprocessing.get_context("forkserver")
        started = context.Event()
        places = (str(self.home), self.database.url if self.database else "")
        process = context.Process(
            target=victim.run_command_line,
            args=(*places, arguments, started, self.environment, self.imports),
        )
        process.start()
        started.wait(120)
        self.began = time.monotonic()
        if self.database is not None and kill_after and self.chance.random() < 0.25:
            process.join(self.chance.uniform(0, kill_after))
            if process.is_alive():
                self.tally["restarts of the server in mid-run"] += 1
                self.database.restart()
        if kill_after is None:
            process.join(120)
        else:
            self.await_the_kill(process, kill_after)
        process.kill()
        process.join()
        if (process.exitcode or 0) < 0:
            return None
        record: dict[str, Any] = json.loads((self.home / "stdout").read_text())
        return record

    def _maybe_lose_the_checkpoints(self) -> None:
        """A run needs nothing but its ledger."""
        if self.chance.random() < 0.2:
            self.tally["checkpoints lost"] += 1
            for path in self.home.glob("checkpoints.sqlite*"):
                path.unlink()
            if self.database is not None:
                tables = (
                    "checkpoints checkpoint_blobs checkpoint_writes checkpoint_migrations".split()
                )
                self.database.execute(f"DROP TABLE IF EXISTS sciborg.{', sciborg.'.join(tables)}")
