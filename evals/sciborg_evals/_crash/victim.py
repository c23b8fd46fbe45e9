"""The process that is killed. It is forked with its imports done, so kills land in the run."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from multiprocessing.synchronize import Event
from pathlib import Path

PRELOAD = [
    __name__,
    "sciborg_evals._crash.dispenser",
    "sciborg_evals._crash.warm",
]
FOR_POSTGRES = ["sciborg_graph._journal.postgres_checkpoints"]


def run_command_line(
    home: str,
    database: str,
    arguments: list[str],
    started: Event,
    environment: dict[str, str],
    imports: tuple[str, ...],
) -> None:
    os.environ.update(environment, SCIBORG_HOME=home, SCIBORG_DATABASE=database)
    os.environ["SCIBORG_LOCKS"] = str(Path(home, "host-locks"))
    for module in imports:
        importlib.import_module(module)
    with (Path(home) / "stdout").open("w") as out, (Path(home) / "stderr").open("w") as errors:
        sys.stdout, sys.stderr, sys.argv = out, errors, ["sciborg", *arguments, "--json"]
        started.set()
        runpy.run_module("sciborg_graph", run_name="__main__")
