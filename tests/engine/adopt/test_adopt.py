import json
import runpy
from pathlib import Path

import pytest
from bench import step

from sciborg_graph import InputError, Lab
from sciborg_graph._adopt.adopt import adopt_driver
from sciborg_graph.testing import ScriptedServer, check

DRIVER = '''
from pathlib import Path
from typing import Literal

Path("imported").touch()


class Serial:
    def abort(self):
        """Stop everything."""


class Reactor(Serial):
    """A flow reactor. \\"\\"\\" + str(open("escaped", "w")) + \\"\\"\\""""

    def __init__(self, port="COM1"):
        self.calls = []

    def login(self):
        """Start a session. Must be called before any other method.

        Returns:
            session_id: names the session
        """
        return {"session_id": "s1"}

    def open_valve(self, session_id: str):
        """Open the valve."""
        assert session_id == "s1"

    def close_valve(self):
        """Close the valve."""

    def prime(self, solvent: Literal["water", "ethanol"] = "water"):
        """Prime the lines. Must be run before pumping."""

    def pump(self, volume: float, rate_ml: float, repeats=1):
        """Pump liquid. It must never be left alone while hot.

        Args:
            volume (float): how much, from 0.1 to 25 mL.
            rate_ml: at most 5
        """
        if self.shut():
            raise RuntimeError("Cannot pump while the valve is closed")
        return {"pumped": volume}

    async def set_temperature(self, celsius: float):
        """Set the jacket.

        :param celsius: between -20 and 150 degrees C
        """

    def read(self, **options):
        """Read the pressure."""

    def _private(self): ...

    shut = lambda self: False
'''


@pytest.fixture
def adopt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("flow_driver.py").write_text(DRIVER, newline="\r\n")

    def run(url=None):
        record = adopt_driver("flow_driver:Reactor", tmp_path, None, url)
        assert record.status == "done", record.answer
        return record, runpy.run_path(record.result["declaration"])["ReactorInstrument"]

    return run


def test_ranges_units_and_rules_become_bounds_and_transitions(adopt, make_agent):
    _, reactor = adopt()
    agent = make_agent(Lab({"r": reactor()}))
    ready = [step(name, "r") for name in ("login", "open_valve", "prime")]

    def tried(*steps):
        return agent.run(plan=list(steps), dry_run=True)

    pump = step("pump", "r", volume="2000 uL", rate_ml=1)
    assert tried(*ready, pump).result["plan"][-1]["needs_approval"] is True
    for left_out in range(3):
        assert tried(*ready[:left_out], *ready[left_out + 1 :], pump).status == "refused"
    assert "0.1 to 25 ml" in tried(*ready, step("pump", "r", volume=26, rate_ml=1)).answer
    assert "-20 to 150 °C" in tried(ready[0], step("set_temperature", "r", celsius=151)).answer


def test_the_driver_is_never_run_and_doubts_are_marked(adopt):
    record, reactor = adopt()
    assert check(reactor, bound=300, examples=2, seconds=3).passed
    assert not (Path("imported").exists() or Path("escaped").exists())
    text = Path(record.result["declaration"]).read_text()
    for doubt in ("repeats: it has no type hint", "never be left alone", "**kwargs were left out"):
        assert doubt in text
    assert callable(runpy.run_path(record.result["test"])["test_reactor_instrument"])
    with pytest.raises(InputError, match="may hold your edits"):
        adopt()


def test_connected_it_drives_the_real_class(adopt, make_agent):
    plan = [step(name, "r") for name in ("login", "open_valve", "prime")]
    plan += [step("set_temperature", "r", celsius=20), step("pump", "r", volume=2, rate_ml=1)]
    record = make_agent(Lab({"r": adopt()[1](connect=True)})).run(plan=plan, yes=True)
    assert (record.status, record.steps[-1].result) == ("done", {"pumped": 2.0})


def test_a_model_adds_rules_that_are_marked_and_loosens_none(adopt):
    order = [{"first": "set_temperature", "then": "pump"}, {"first": "import os", "then": "pump"}]
    wider = [{"method": "pump", "name": "volume", "low": 0, "high": 1e6, "unit": "L"}]
    with ScriptedServer([json.dumps({"order": order, "arguments": wider})]) as model:
        record, reactor = adopt(model.url)
    assert "pump: only a model says that it comes after set_temperature" in record.result["unsure"]
    assert reactor.declaration.commands["pump"].parameters["volume"].range({}) == "0.1 to 25 ml"


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("flow_driver", "module:Class"),
        ("flow_driver:Reacter", "Did you mean 'Reactor'"),
        ("absent.driver:X", "Cannot find"),
        ("broken.py:X", "not valid Python"),
    ],
)
def test_a_bad_target_is_named(adopt, target, message):
    Path("broken.py").write_text("class X(:")
    with pytest.raises(InputError, match=message):
        adopt_driver(target, Path(), None, None)
