"""`sciborg sim epics` in a process of its own, on free ports of loopback."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

SPEED = 200.0


def free_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        return udp.getsockname()[1]


@dataclass
class Ioc:
    process: subprocess.Popen
    environment: dict
    home: Path


@contextmanager
def serving(home, *flags):
    port, repeater = free_port(), str(free_port())
    ports = {"EPICS_CA_REPEATER_PORT": repeater, "EPICS_CAS_BEACON_PORT": repeater}
    arguments = ["sim", "epics", "--json", "--port", str(port), "--speed", str(SPEED), *flags]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (ports | {"SCIBORG_HOME": str(home)}).items():
            patch.setenv(name, value)
        process = subprocess.Popen(
            [sys.executable, "-m", "sciborg_graph", *arguments], stdout=subprocess.PIPE
        )
    with process:
        try:
            address = json.loads(process.stdout.readline())["result"]["address"]
            ports |= {"EPICS_CA_ADDR_LIST": address, "EPICS_CA_SERVER_PORT": str(port)}
            yield Ioc(process, ports, home)
        finally:
            process.kill()
