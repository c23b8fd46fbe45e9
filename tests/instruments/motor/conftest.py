"""One `axis` fixture, in process and over Channel Access, so that every test runs on both."""

import time

import pytest
from loopback_ioc import SPEED, serving

from sciborg_graph import Agent, Lab, Place
from sciborg_instruments.motor import Motor, SimulatedRecord


@pytest.fixture(scope="session")
def shared_ioc(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("ioc")) as ioc:
        yield ioc


class Axis:
    """samX: ±100 mm, at 1 mm/s of at most 10. `record` is a person's way to it, past the gate."""

    def __init__(self, home, ioc, monkeypatch):
        self.home, self.ioc = home, ioc
        self.settings = {"pv": "sim:samX"} if ioc else {"speed": SPEED}
        place = Place("epics-samX", ioc.home) if ioc else Place("samX", home)
        for name, value in ioc.environment.items() if ioc else ():
            monkeypatch.setenv(name, value)
        for stored in place.home.glob("simulators/*-samX.json"):
            stored.unlink()
        self.record = SimulatedRecord(place, speed=SPEED)
        self._known_writes = 0

    def agent(self, **settings):
        return Agent(Lab({"samX": Motor(**self.settings | settings)}), home=self.home)

    def run(self, command, settings=None, **args):
        plan = [{"instrument": "samX", "command": command, "args": args}]
        with self.agent(**settings or {}) as agent:
            return agent.run(plan=plan, yes=True)

    def resume(self, run_id, **reply):
        with Agent.for_run(run_id, home=self.home) as agent:
            return agent.resume(run_id, **reply)

    def set(self, **fields):
        for field, value in fields.items():
            self.record.put(field, value)
        self.writes()

    def writes(self):
        """The puts since the last call, other than STOP."""
        log = [(entry["args"]["field"], entry["args"]["value"]) for entry in self.record.log()]
        new, self._known_writes = log[self._known_writes :], len(log)
        return [write for write in new if write[0] != "STOP"]

    def __getitem__(self, field):
        return self.record.get()[field]

    def wait_for(self, field, value):
        deadline = time.monotonic() + 60
        while self[field] != value:
            assert time.monotonic() < deadline, f"{field} never became {value}"
            time.sleep(0.005)


@pytest.fixture(params=["in process", "Channel Access"])
def axis(request, home, monkeypatch):
    ioc = request.getfixturevalue("shared_ioc") if request.param != "in process" else None
    return Axis(home, ioc, monkeypatch)


@pytest.fixture
def local_axis(home, monkeypatch):
    return Axis(home, None, monkeypatch)


@pytest.fixture
def served_axis(shared_ioc, home, monkeypatch):
    return Axis(home, shared_ioc, monkeypatch)


@pytest.fixture
def axis_with_its_own_ioc(tmp_path, home, monkeypatch):
    with serving(tmp_path / "ioc") as ioc:
        yield Axis(home, ioc, monkeypatch)
