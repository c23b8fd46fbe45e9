"""For each adapter: a lab, a plan, and the device's own log, which has a line for each step."""

from __future__ import annotations

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from sciborg_evals._crash import lasting

_LOOPBACK = "127.0.0.1"
_SUPPLY = """use = "scpi"
library = "@py"
errors = "*ESR?"
stop = "OUTP 0"
state = "OUTP?"
states = { off = 0, on = 1 }
values.voltage = { set = ":VOLT:IMM:AMPL {:.3f}", get = ":VOLT:IMM:AMPL?", low = 1, high = 6 }
commands.switch_on = { send = "OUTP 1", to = "on" }
commands.switch_off = { send = "OUTP 0", to = "off" }
"""
_SIGNALS = """use = "epics"
stop = "sim:shutter 0"
state = "sim:shutter:status"
states = { closed = 0, open = 1 }
values.heat = { set = "sim:setpoint", get = "sim:readback", low = 0, high = 9, band = 0.1 }
commands.open_shutter = { send = "sim:shutter 1", to = "open" }
commands.close_shutter = { send = "sim:shutter 0", to = "closed" }
"""

Move = tuple[str, dict[str, Any], str]
"""A command, its arguments, and the line that the device logs for it."""


@dataclass(frozen=True)
class Rig:
    """`log` is given a trial's home, and `renew` puts the device back as it began."""

    table: str
    moves: list[Move]
    log: Callable[[Path], list[str]] = lasting.logged
    renew: Callable[[], None] = lambda: None
    environment: dict[str, str] = field(default_factory=dict)
    imports: tuple[str, ...] = ()


def _axis(name: str, *imports: str) -> Rig:
    table = f'use = "ophyd"\ndevice = "{lasting.__name__}:{name}"\nlow = -99\nhigh = 99\n'
    moves: list[Move] = [("move_by", {"distance": 1}, str(number)) for number in range(1, 9)]
    return Rig(table, moves, imports=imports)


def _handler(_: Path) -> AbstractContextManager[Rig]:
    moves: list[Move] = []
    for row in "AB":
        moves += [
            ("pick_up_tips", {}, f"pick_up_tips tips_tipspot_{row}1"),
            ("aspirate", {"wells": "plate:A1", "volume": 150}, "aspirate plate_well_A1"),
            ("dispense", {"wells": f"plate:{row}2", "volume": 150}, f"dispense plate_well_{row}2"),
            ("discard_tips", {}, "drop_tips trash"),
        ]
    return nullcontext(Rig(f'use = "pylabrobot"\nhandler = "{lasting.__name__}:handler"', moves))


@contextmanager
def _supply(_: Path) -> Iterator[Rig]:
    """PyVISA-sim's own supply, behind a socket."""
    from pyvisa_sim.parser import get_devices

    device, turn = get_devices("default.yaml", True)["GPIB0::9::INSTR"], threading.Lock()
    written: list[str] = []

    class Talk(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                for line in self.rfile:
                    with turn:
                        written.extend([line.decode().strip()] * (b"?" not in line))
                        device.write(line)
                        reply = b"".join(iter(lambda: device.read()[0], b""))
                    self.wfile.write(reply)

    def renew() -> None:
        device.write(b"OUTP 0;:VOLT:IMM:AMPL 1.000\n")
        written.clear()

    moves: list[Move] = [("switch_on", {}, "OUTP 1")]
    moves += [("set_voltage", {"voltage": v}, f":VOLT:IMM:AMPL {v:.3f}") for v in (2, 3, 4, 5, 6)]
    moves += [("switch_off", {}, "OUTP 0")]
    with socketserver.ThreadingTCPServer((_LOOPBACK, 0), Talk) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        resource = f'resource = "TCPIP::{_LOOPBACK}::{server.server_address[1]}::SOCKET"'
        try:
            yield Rig(_SUPPLY + resource, moves, lambda _: list(written), renew)
        finally:
            server.shutdown()


@contextmanager
def _over_channel_access(rig: Rig, served: str, folder: Path) -> Iterator[Rig]:
    """`sciborg sim epics` serves the table `served`, on loopback."""
    port, repeater = _free_port(), _free_port()
    environment = {"EPICS_CA_AUTO_ADDR_LIST": "NO", "EPICS_CA_ADDR_LIST": f"{_LOOPBACK}:{port}"}
    environment |= {"EPICS_CA_REPEATER_PORT": repeater, "EPICS_CAS_BEACON_PORT": repeater}
    (folder / "served.toml").write_text(f"[instruments.axis]\n{served}")
    flags = ["--json", "--lab", str(folder / "served.toml"), "--port", port, "--speed", "10"]

    def log(_: Path) -> list[str]:
        texts = (path.read_text() for path in folder.glob("simulators/*.log"))
        puts = [json.loads(line)["args"] for text in texts for line in text.split("\n")[:-1]]
        return [put.get("text") or f"{put['value']:g}" for put in puts]

    def renew() -> None:
        for path in folder.glob("simulators/*"):
            path.unlink()

    with subprocess.Popen(
        [sys.executable, "-m", "sciborg_graph", "sim", "epics", *flags],
        env=os.environ | environment | {"SCIBORG_HOME": str(folder)},
        stdout=subprocess.PIPE,
    ) as server:
        try:
            if server.stdout is not None:
                server.stdout.readline()
            yield replace(rig, log=log, renew=renew, environment=environment)
        finally:
            server.kill()


def _free_port() -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind((_LOOPBACK, 0))
        return str(probe.getsockname()[1])


def _signals(folder: Path) -> AbstractContextManager[Rig]:
    moves: list[Move] = [("open_shutter", {}, "sim:shutter 1")]
    moves += [("set_heat", {"heat": heat}, f"sim:setpoint {heat}") for heat in range(1, 6)]
    moves += [("close_shutter", {}, "sim:shutter 0")]
    return _over_channel_access(Rig(_SIGNALS, moves), _SIGNALS, folder)


RIGS: dict[str, Callable[[Path], AbstractContextManager[Rig]]] = {
    "ophyd": lambda _: nullcontext(_axis("syn_axis", "ophyd.sim")),
    "ophyd-async": lambda _: nullcontext(_axis("sim_motor")),
    "EpicsMotor": partial(_over_channel_access, _axis("epics_motor", "ophyd"), 'use = "motor"'),
    "epics": _signals,
    "scpi": _supply,
    "pylabrobot": _handler,
}
