"""How long the console's stop takes to reach a device that is in the middle of a long step."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from sciborg_evals._speed.steps import Finding
from sciborg_graph import Place, SciborgError
from sciborg_instruments.microwave import MicrowaveSimulator

TARGET_SECONDS = 0.5
_STOPS = 20
_HEAT: dict[str, dict[str, Any]] = {"heat_vial": {}}
_READY: dict[str, dict[str, Any]] = {
    "allocate_session": {},
    "open_lid": {},
    "load_vial": {"vial": 1},
    "close_lid": {},
    "set_heating": {"duration": 60, "temperature": 50, "pressure": 1},
}


def stopping() -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        lab = Path(folder, "lab.toml")
        lab.write_text('[instruments.microwave]\nuse = "microwave"\nspeed = 1')
        command = [sys.executable, "-m", "sciborg_graph", "serve", "--port", "0", "--json"]
        options: Any = {"env": os.environ | {"SCIBORG_HOME": folder}, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, "--lab", str(lab)], **options) as server:
            try:
                seconds = _time_stops(json.loads(next(server.stdout or iter(["{}"]))), Path(folder))
            finally:
                server.terminate()
    line = (
        f"The console's stop reached the device in {1e3 * statistics.median(seconds):.0f} ms, and "
        f"in {1e3 * max(seconds):.0f} ms at worst of {_STOPS} (target 500)."
    )
    return max(seconds) < TARGET_SECONDS, [line], {"seconds": seconds}


def _time_stops(announced: dict[str, Any], home: Path) -> list[float]:
    if announced["status"] != "done":
        raise SciborgError(announced["answer"])
    found, device, seconds = announced["result"], MicrowaveSimulator(Place("microwave", home)), []
    headers = {"Authorization": f"Bearer {found['token']}"}
    with (
        httpx.Client(base_url=f"{found['url']}/api", headers=headers, trust_env=False) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        for commands in [_READY | _HEAT, *[_HEAT] * (_STOPS - 1)]:
            plan = [
                {"instrument": "microwave", "command": c, "args": a} for c, a in commands.items()
            ]
            run = client.post("/runs", json={"plan": plan, "yes": True}, timeout=60).json()[
                "run_id"
            ]
            _wait_until(lambda: device.state()["heater"] == "heating")
            began, reply = time.perf_counter(), pool.submit(client.post, "/stop")
            _wait_until(lambda: device.state()["heater"] == "idle")
            seconds.append(time.perf_counter() - began)
            reply.result()
            _wait_until(partial(_has_ended, client, run))
    return seconds


def _has_ended(client: httpx.Client, run: str) -> bool:
    free = not client.get("/state").json()["microwave"]["held_by"]
    return free and client.get(f"/runs/{run}").json()["status"] != "running"


def _wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise SciborgError("The benchmark's console did not do as it was asked within 60 s.")
        time.sleep(0.001)
