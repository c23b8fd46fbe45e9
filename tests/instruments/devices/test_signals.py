from types import SimpleNamespace

import pytest
from loopback_ioc import serving

from sciborg_graph import DeviceError, Lab, Place
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph.testing import check
from sciborg_instruments._table.simulator import SimulatedLine
from sciborg_instruments.epics import Signals
from sciborg_instruments.epics._line import SignalLine, _as_it_takes

HEATER = {"set": "T:SP", "get": "T:RBV", "unit": "degC", "low": 0, "high": "400 K", "band": "0.5 K"}


def test_signals_over_channel_access(example, make_agent, tmp_path, monkeypatch):
    lab = Lab.load(example / "signals.toml")
    lab.instruments["cryostat"].settings.values["temperature"].hold = 0.01
    with serving(tmp_path / "ioc", "--lab", str(example / "signals.toml")) as ioc:
        for name, value in ioc.environment.items():
            monkeypatch.setenv(name, value)

        def device(name):
            return SimulatedLine(Place(f"epics-{name}", ioc.home), lab.instruments[name].settings)

        with device("ring").changing() as answers:
            answers["sim:ring:current"] = 101.5
        record = make_agent(lab).run(protocol=example / "protocols" / "warm.py")
        assert record.result["table"][-1] == {"temperature": 120, "counts": 0, "ring": 101.5}
        sent = [entry["args"]["text"] for entry in device("shutter").log()]
        assert sent == ["sim:shutter:open 1", "sim:shutter:close 1"]
        wrong = Signals(values={"current": {"get": "sim:ring:current", "unit": "A"}})
        assert "its EGU is mA" in make_agent(Lab({"r": wrong})).run(protocol="r.read()").answer


def test_the_example_passes_the_check(example):
    report = check(Lab.load(example / "signals.toml"), bound=300, examples=1, seconds=3)
    assert report.passed, report.findings


def test_a_temperature_has_settled_only_once_it_stays_in_its_band(make_agent, monkeypatch):
    heater, readings = Signals(stop=[], values={"t": HEATER}), iter([20, 49.4, 50.6, 49.6])
    assert (heater.settings.values["t"].high, heater.settings.values["t"].band) == (126.85, 0.5)
    plain = SimulatedLine.get

    def get(line, sources, job=None):
        return [next(readings)] if sources == ["T:RBV"] else plain(line, sources)

    monkeypatch.setattr(SimulatedLine, "get", get)
    vars(heater)["driver"] = heater.simulator
    assert make_agent(Lab({"h": heater})).run(protocol="h.set_t(50)").steps[0].result == {"t": 49.6}


@pytest.mark.parametrize(("reads", "verdict"), [(30.0, "not_done"), (50.2, "done")])
def test_after_a_crash_a_set_point_alone_is_not_done(reads, verdict):
    machine = Machine("h", Signals(stop=[], values={"t": HEATER}))
    view = machine.view(Snapshot(("ready",), {"t": reads, "t_setpoint": 50.0}))
    assert view.settle("set_t", as_before=False, as_expected=True) == verdict


def test_braces_in_a_name_are_no_blank():
    value = {"set": "XF:1{Cryo}T-SP", "low": 0, "high": 9}
    table = Signals(stop="XF:1{Cryo}Off 1", values={"t": value}).settings
    assert table.fill(table.setter("t"), {"t": 2.5}) == "XF:1{Cryo}T-SP 2.5"
    assert table.written_names == ["XF:1{Cryo}Off", "XF:1{Cryo}T-SP"]


def reply(value, *words):
    about = SimpleNamespace(severity=0, status=0, enum_strings=[word.encode() for word in words])
    return SimpleNamespace(data=[value], metadata=about, status=SimpleNamespace(success=True))


def test_a_signal_is_written_and_read_by_its_own_type():
    gain, shutter = reply(1, "1", "2", "5", "10"), reply(1, "Closed", "Open")
    assert [_as_it_takes("G", word, gain) for word in ("1", "2", "10.0")] == [0, 1, 3]
    assert [_as_it_takes("S", word, shutter) for word in ("1", "closed")] == [1, 0]
    assert (_as_it_takes("T", "007", reply(b"x")), _as_it_takes("N", "007", reply(0.0))) == (
        "007",
        7,
    )
    line = SignalLine(Signals(values={"g": {"get": "G"}}).settings)
    assert (line._value("G", gain), line._value("S", shutter)) == ("2", (1, "Open"))
    by_index = Signals(values={"g": {"get": "G", "choices": {"low": 0, "high": 1}}})
    with pytest.raises(DeviceError, match="no choice '0'"):
        SignalLine(by_index.settings)._value("G", gain)
