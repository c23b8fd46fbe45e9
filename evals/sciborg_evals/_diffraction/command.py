"""Runs `sciborg xrd` as a user would, and measures the process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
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
    record: dict[str, Any]
    wall: float
    cpu: float
    megabytes: float


def run_xrd(home: Path, *arguments: object) -> Ran:
    command = [sys.executable, "-m", "sciborg_graph", "xrd", *map(str, arguments), "--json"]
    with tempfile.NamedTemporaryFile("r") as usage:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, usage.name, *command],
            capture_output=True,
            env=os.environ | {"SCIBORG_HOME": str(home)},
        )
        wall = time.perf_counter() - began
        cpu, peak = map(float, usage.read().split())
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return Ran(done.returncode, json.loads(done.stdout), wall, cpu, megabytes)
