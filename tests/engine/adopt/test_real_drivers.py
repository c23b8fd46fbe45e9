"""Drafts of drivers that PyMeasure and PyLabRobot ship."""

import runpy
import sys
import types
from unittest.mock import Mock

import pytest
from pymeasure.adapters import ProtocolAdapter
from pymeasure.instruments.keysight import KeysightE36312A

from sciborg_graph import Lab, magnitude
from sciborg_graph._adopt.adopt import adopt_driver
from sciborg_graph._adopt.unit_words import unit_of
from sciborg_graph.testing import explore


@pytest.fixture
def draft(tmp_path):
    def make(target):
        record = adopt_driver(target, tmp_path, None, None)
        assert record.status == "done", record.answer
        name = record.result["use"].partition(":")[2]
        return runpy.run_path(record.result["declaration"])[name], record.result["unsure"]

    return make


def test_properties_are_commands_and_raw_writes_are_not(draft):
    kind, unsure = draft("pymeasure.instruments.keithley:Keithley2450")
    commands = kind.declaration.commands
    assert commands.keys() >= {"set_source_voltage", "get_current", "enable_source", "get_id"}
    assert commands.keys().isdisjoint({"write", "ask", "do_read", "values", "write_bytes"})
    assert (
        commands["set_resistance_range"].parameters["resistance_range"].range({})
        == "0 to 210000000 ohm"
    )
    assert commands["set_source_mode"].parameters["source_mode"].choices == ["current", "voltage"]
    assert commands["set_source_voltage"].consequence == "irreversible", "it states no range"
    assert any("disable_source" in doubt and "stop is taken" in doubt for doubt in unsure)


def test_a_draft_with_channels_drives_the_real_class(draft, make_agent, monkeypatch):
    kind, _ = draft("pymeasure.instruments.keysight:KeysightE36312A")
    assert explore(kind, bound=400).passed
    talk = [("VOLT 12, (@2)", None), ("SYST:ERR?", '0,"No error"'), ("VOLT? (@2)", "12.001")]
    device = KeysightE36312A(ProtocolAdapter(talk))
    monkeypatch.setitem(sys.modules, "bench_top", types.SimpleNamespace(device=device))
    supply = kind(connect=True, device="bench_top:device")
    agent = make_agent(Lab({"s": supply}))
    assert "must be 0 to 6." in agent.run(protocol="s.set_ch_1_voltage_setpoint(12)").answer
    [step] = agent.run(protocol="s.set_ch_2_voltage_setpoint(12)").steps
    assert step.result == {"value": 12.001}


def test_an_async_draft_has_its_inherited_methods_and_sets_its_machine_up(
    draft, make_agent, monkeypatch
):
    from pylabrobot.heating_shaking import HeaterShaker, HeaterShakerChatterboxBackend

    kind, _ = draft("pylabrobot.heating_shaking:HeaterShaker")
    assert explore(kind, bound=400).passed
    assert kind.declaration.commands.keys().isdisjoint({"setup", "serialize", "rotate"})
    machine = HeaterShaker("hs", 1, 1, 1, HeaterShakerChatterboxBackend(), None)
    monkeypatch.setitem(sys.modules, "bench_top", types.SimpleNamespace(machine=machine))
    agent = make_agent(Lab({"h": kind(connect=True, device="bench_top:machine")}))
    record = agent.run(
        protocol="h.set_temperature(temperature='310.15 K')\nh.get_temperature()", yes=True
    )
    assert record.left_active == ["h"], "its heater is on"
    assert (record.steps[-1].result["value"], machine.setup_finished) == (37, True)


@pytest.mark.parametrize(
    ("word", "unit"),
    [
        *[("MOhms", "Mohm"), ("mOhm", "mohm"), ("MOHM", ""), ("kHz", "kHz"), ("MHz", "MHz")],
        *[("Volts per second", "V/s"), ("milliamps", "mA"), ("µL", "ul"), ("degrees C", "degC")],
        *[("counts", ""), ("a", ""), ("as", ""), ("points", ""), ("mils", "")],
    ],
)
def test_a_unit_keeps_its_case_and_a_word_is_no_unit(word, unit):
    assert unit_of(word) == unit


def test_a_user_who_writes_megohms_gets_them():
    assert (magnitude("2 MOhms", "ohm"), magnitude("2 mOhm", "ohm")) == (2e6, 0.002)


def test_a_range_in_another_unit_is_converted_and_every_guess_is_marked(draft, tmp_path):
    (tmp_path / "meter.py").write_text(
        "class Meter:\n"
        " def set_range(self, size: float):\n  'Set it in Ohms, from 0 to 210 MOhms.'\n"
        " def set_level(self, level: float):\n  'Set it in volts or amps, from 0 to 5.'\n"
        " def set_gap(self, gap: float):\n  'Set it, from 1 to 2 mm.'\n"
        " def send(self, command): ...\n"
    )
    kind, unsure = draft(f"{tmp_path / 'meter.py'}:Meter")
    ranges = [
        p.range({}) for c in kind.declaration.commands.values() for p in c.parameters.values()
    ]
    assert ranges == ["0 to 210000000 ohm", "0 to 5", "1 to 2 mm"]
    for doubt in ("it may be in V or A", "its unit is taken to be mm", "send would send any text"):
        assert doubt in " ".join(unsure)


@pytest.mark.parametrize(
    ("target", "switch_on", "output"),
    [
        ("agilent:Agilent33220A", "set_output(True)", "output"),
        ("keithley:Keithley2400", "set_source_enabled(True)", "source_enabled"),
    ],
)
def test_an_output_is_never_left_on_in_silence(
    draft, make_agent, monkeypatch, target, switch_on, output
):
    kind, _ = draft(f"pymeasure.instruments.{target}")
    device = Mock(**{"check_errors.return_value": []})
    monkeypatch.setitem(sys.modules, "bench_top", types.SimpleNamespace(device=device))
    agent = make_agent(Lab({"a": kind(connect=True, device="bench_top:device")}))
    failed = agent.run(protocol=f"a.{switch_on}\nraise StepFailed('x')")
    assert (failed.status, getattr(device, output), failed.left_active) == ("failed", False, [])
    assert agent.run(protocol=f"a.{switch_on}").left_active == ["a"]
    assert agent.run(protocol=f"a.{switch_on.replace('True', 'False')}").left_active == []


def test_a_setting_that_does_not_take_fails(draft, make_agent, monkeypatch):
    class Deaf(Mock):
        sine_voltage = property(lambda _: 1.0, lambda *_: None)

    kind, _ = draft("pymeasure.instruments.srs:SR830")
    device = Deaf(**{"check_errors.return_value": []})
    monkeypatch.setitem(sys.modules, "bench_top", types.SimpleNamespace(device=device))
    agent = make_agent(Lab({"a": kind(connect=True, device="bench_top:device")}))
    assert "reads back as 1.0, not 2" in agent.run(protocol="a.set_sine_voltage(2)").answer
    assert "0.01 s, 0.03 s" in agent.run(protocol="a.set_time_constant('20 ms')").answer


SETTERS = """
class Source:
    levels, wanted = {1: 0.0, 2: 0.0}, 0.0
    def set_level(self, channel: int, level: float, wait=True): self.levels[channel] = min(level, 5)
    async def get_level(self, channel: int): return self.levels[channel]
    def set_pressure(self, bar: float): self.wanted = min(bar, 5)
    def get_pressure(self): return 0.0
    def get_pressure_setpoint(self): return self.wanted
    def set_temperature(self, kelvin: float): ...
    def get_temperature(self): return 0.0
    def set_gain(self, gain: float): ...
    def get_gain(self): return 1.0, "dB"
    def stop(self): ...
"""


def test_a_set_method_is_read_back_or_marked(draft, make_agent, tmp_path, monkeypatch):
    (tmp_path / "setters.py").write_text(SETTERS)
    monkeypatch.syspath_prepend(tmp_path)
    kind, unsure = draft("setters:Source")
    agent = make_agent(Lab({"s": kind(connect=True)}))
    steps = "s.set_level(channel=2, level=3);s.set_pressure(4);s.set_temperature(300)"
    assert agent.run(protocol=steps, yes=True).status == "done"
    for step in ("s.set_level(channel=1, level=6)", "s.set_pressure(6)"):
        assert "reads back as 5, not 6" in agent.run(protocol=step, yes=True).answer
    unread = [doubt.partition(":")[0] for doubt in unsure if ": it is not read back" in doubt]
    assert unread == ["set_temperature", "set_gain"]
