"""Runs `sciborg xrd` as a user would, and measures the process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A child starts with its parent's peak memory, so a small process in between measures it.
_MEASURE = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[2:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
open(sys.argv[1], "w").write(f"{used.ru_utime + used.ru_stime} {used.ru_maxrss}")
sys.exit(code)
"""


@dataclass(frozen=True)
class Ran:
    code: int
    output: str
    wall: float
    cpu: float
    megabytes: float

    @property
    def record(self) -> dict[str, Any]:
        return dict(json.loads(self.output))


def run_xrd(home: Path, *arguments: object) -> Ran:
    command = [sys.executable, "-m", "sciborg_graph", "xrd", *map(str, arguments), "--json"]
    return measured(command, {"SCIBORG_HOME": str(home)})


def measured(
    command: list[str], settings: Mapping[str, str] | None = None, folder: Path | None = None
) -> Ran:
    """Its `output` is what it printed, or else its errors."""
    with tempfile.NamedTemporaryFile("r") as usage:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, usage.name, *command],
            capture_output=True,
            text=True,
            env={**os.environ, **(settings or {})},
            cwd=folder,
        )
        wall = time.perf_counter() - began
        cpu, peak = map(float, usage.read().split())
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return Ran(done.returncode, done.stdout or done.stderr, wall, cpu, megabytes)
