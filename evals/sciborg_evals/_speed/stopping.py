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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sciborg_evals._speed.steps import Finding
from sciborg_evals._speed.tabs import Tabs, open_tabs
from sciborg_graph import Agent, Lab, Place, SciborgError
from sciborg_instruments.microwave import Microwave, MicrowaveSimulator

TARGET_SECONDS = 0.5
_STOPS = _TABS = 20
_SECONDS_BETWEEN_STOPS = 1.0  # so that no heating is ended by the stop before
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
                    seconds = _time_stops(Path(folder), tabs)
            finally:
                server.terminate()
    line = (
        f"With {_TABS} {tabs.kind} open and one device hung, the console's stop reached the other "
        f"in {1e3 * statistics.median(seconds):.0f} ms, and in {1e3 * max(seconds):.0f} ms at worst "
        f"of {_STOPS} (target 500)."
    )
    return max(seconds) < TARGET_SECONDS, [line], {"seconds": seconds, "tabs": tabs.kind}


def _time_stops(home: Path, tabs: Tabs) -> list[float]:
    device, seconds = MicrowaveSimulator(Place("microwave", home)), []
    # A run reads its whole lab on its way out, and so would wait 20 s for the hung device each time.
    lab = Lab({"microwave": Microwave(speed=1)})
    with Agent(lab, home=home) as agent, ThreadPoolExecutor(1) as pool:
        try:
            for number, commands in enumerate([_READY | _HEAT, *[_HEAT] * (_STOPS - 1)]):
                text = "\n".join(f"microwave.{name}({args})" for name, args in commands.items())
                run = pool.submit(agent.run, protocol=text, yes=True)
                _wait_until(lambda: device.state()["heater"] == "heating")
                began = time.perf_counter()
                tabs.press_stop(number % _TABS)
                _wait_until(lambda: device.state()["heater"] == "idle")
                seconds.append(time.perf_counter() - began)
                run.result()
                time.sleep(_SECONDS_BETWEEN_STOPS)
        finally:
            agent.stop()
    return seconds


def _wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise SciborgError("The benchmark's console did not do as it was asked within 60 s.")
        time.sleep(0.001)
