"""How long the console's stop takes to reach a device in mid-step, beside one that hangs."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from sciborg_evals._speed.steps import Finding
from sciborg_evals._speed.tabs import Tabs, client_for, open_tabs
from sciborg_graph import Place, SciborgError
from sciborg_instruments.microwave import MicrowaveSimulator

TARGET_SECONDS = 0.5
_STOPS = _TABS = 20
_LAB = """
[instruments.hung]
use = "sciborg_evals._speed.dial:HungDial"

[instruments.microwave]
use = "microwave"
speed = 1
"""
_HEAT = {"heat_vial": ""}
_READY = {
    "allocate_session": "",
    "open_lid": "",
    "load_vial": "vial=1",
    "close_lid": "",
    "set_heating": "duration=60, temperature=50, pressure=1",
}


def stopping() -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        lab = Path(folder, "lab.toml")
        lab.write_text(_LAB)
        command = [sys.executable, "-m", "sciborg_graph", "serve", "--port", "0", "--json"]
        # With locks of its own, its stops reach no real run on this host.
        own = {"SCIBORG_HOME": folder, "SCIBORG_LOCKS": str(Path(folder, "host"))}
        options: Any = {"env": os.environ | own, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, "--lab", str(lab)], **options) as server:
            try:
                announced = json.loads(next(server.stdout or iter(["{}"])))
                if announced["status"] != "done":
                    raise SciborgError(announced["answer"])
                with open_tabs(announced["result"], _TABS) as tabs:
                    seconds = _time_stops(announced["result"], Path(folder), tabs)
            finally:
                server.terminate()
    line = (
        f"With {_TABS} {tabs.kind} open and one device hung, the console's stop reached the other "
        f"in {1e3 * statistics.median(seconds):.0f} ms, and in {1e3 * max(seconds):.0f} ms at worst "
        f"of {_STOPS} (target 500)."
    )
    return max(seconds) < TARGET_SECONDS, [line], {"seconds": seconds, "tabs": tabs.kind}


def _time_stops(found: dict[str, str], home: Path, tabs: Tabs) -> list[float]:
    device, seconds = MicrowaveSimulator(Place("microwave", home)), []
    with client_for(found) as client:
        for number, commands in enumerate([_READY | _HEAT, *[_HEAT] * (_STOPS - 1)]):
            lines = [f"microwave.{name}({args})" for name, args in commands.items()]
            _wait_until(partial(_is_free, client))
            client.post(
                "/runs", json={"protocol": "\n".join(lines), "yes": True}
            ).raise_for_status()
            _wait_until(lambda: device.state()["heater"] == "heating")
            began = time.perf_counter()
            tabs.press_stop(number % _TABS)
            _wait_until(lambda: device.state()["heater"] == "idle")
            seconds.append(time.perf_counter() - began)
    return seconds


def _is_free(client: httpx.Client) -> bool:
    time.sleep(0.3)
    parts = client.get("/page/feed").json()["parts"]
    return not (parts["instrument microwave"]["held_by"] or parts.get("going"))


def _wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise SciborgError("The benchmark's console did not do as it was asked within 60 s.")
        time.sleep(0.001)
