import math
import sys
import threading
from pathlib import Path

import h5py
import pytest
from event_model import DocumentNames, schema_validators
from loopback_ioc import serving
from terminal import wait_until

from sciborg_graph import InputError, Lab, Place, stop_everything
from sciborg_graph._declaration.driver import file_hash
from sciborg_graph.bluesky import documents
from sciborg_graph.testing import check
from sciborg_instruments.motor import SimulatedRecord

ONE = '[instruments.d]\nuse = "ophyd"\ndevice = "MODULE:device"\n'
LIMITS = "low = -10\nhigh = 10\n"
AXIS = "from ophyd.sim import SynAxis\ndevice = SynAxis(name='x'{})"


def test_a_scan_finds_the_peak_and_its_documents_are_valid(example, make_agent):
    agent = make_agent(Lab.load(example / "beamline.toml"))
    sys.modules["beamline"].stage.x._hardware.set_acceleration_time(0.01)
    record = agent.run(protocol=example / "protocols" / "align.py")
    assert record.status == "done", record.answer
    assert record.state["stage"]["data"]["position"] == pytest.approx(math.pi / 2, abs=0.02)
    frame = record.steps[-1]
    with h5py.File(frame.result["file"]) as file:
        assert file["/entry/data/data"].shape == (1, 240, 320)
    assert frame.artifacts[frame.result["file"]] == file_hash(frame.result["file"])
    found = list(documents(agent, record.run_id))
    for name, document in found:
        schema_validators[DocumentNames[name]].validate(document)
    assert found[-1][1]["num_events"]["primary"] == 9
    assert [name for name, _ in found].count("stream_datum") == 2


def test_it_passes_the_check(lab_of):
    code = "from ophyd_async.sim import *\ndevice = SimMotor('x')\ncounter = SimPointDetector(None)"
    lab, _ = lab_of(ONE + ONE.replace(".d]", ".c]").replace(":device", ":counter"), code)
    report = check(lab, bound=200, examples=1, seconds=3)
    assert report.passed, report.findings


def test_with_no_limits_it_does_not_move(lab_of, make_agent):
    lab, module = lab_of(ONE, AXIS.format(""))
    assert "Give low and high" in make_agent(lab).run(protocol="d.move_to(1)").answer
    assert module.device.position == 0


def test_limits_and_units_come_from_the_device_and_the_lab_file(lab_of, make_agent):
    code = "import ophyd\ndevice = ophyd.SoftPositioner(name='x', egu='MM', limits=(-5, 5), init_pos=0)"
    lab, module = lab_of(ONE + 'low = "-1000 um"', code)
    agent = make_agent(lab)
    assert "high limit of 5 mm" in agent.run(protocol="d.move_to(6)").answer
    assert "low limit of -1 mm" in agent.run(protocol="d.move_to(-2)").answer
    assert agent.run(protocol="d.move_to(4)").status == "waiting"
    record = agent.run(protocol="d.move_by('500 um')\nd.read()")
    assert (record.steps[-1].result, module.device.position) == ({"x": 0.5}, 0.5)
    assert "jog" not in lab.instruments["d"].declaration.commands


def test_a_status_that_says_success_is_not_enough(lab_of, make_agent):
    lab, _ = lab_of(ONE + LIMITS, AXIS.format(", readback_func=lambda x: x / 2"))
    record = make_agent(lab).run(protocol="d.move_to(2)")
    assert (record.status, "at 1 mm, not at 2 mm" in record.answer) == ("failed", True)


def test_stop_halts_an_async_motor(lab_of, make_agent):
    code = "from ophyd_async.sim import SimMotor\ndevice = SimMotor('x', instant=False)"
    lab, module = lab_of(ONE + "low = -1000\nhigh = 1000", code)
    agent, hardware = make_agent(lab), module.device._hardware
    stopper = threading.Thread(target=lambda: (wait_until(lambda: hardware.position), agent.stop()))
    stopper.start()
    record = agent.run(protocol="d.move_to(300)")
    stopper.join()
    assert (record.status, record.state["d"]["states"]) == ("stopped", ["idle"])
    assert hardware._motion.done()


def test_a_detector_is_staged_for_the_run_and_unstaged_after(lab_of, make_agent):
    code = """
from ophyd import Component, Device, Signal
from ophyd.status import Status
class Counter(Device):
    gain = Component(Signal, value=1, kind="config")
    counts = Component(Signal, value=0)
    def trigger(self):
        self.counts.put(self.counts.get() + self.gain.get())
        status = Status(); status.set_finished(); return status
device = Counter(name="c")
device.stage_sigs["gain"] = 10
"""
    lab, module = lab_of(ONE, code)
    record = make_agent(lab).run(protocol="d.read()\nd.read()")
    assert [step.result for step in record.steps] == [{"c_counts": 10}, {"c_counts": 20}]
    assert module.device.gain.get() == 1


def test_a_signal_that_takes_its_value_from_a_trigger_is_no_axis(lab_of, make_agent):
    lab, _ = lab_of(
        ONE,
        "from ophyd.sim import SynSignal\ndevice = SynSignal(iter(range(9)).__next__, name='s')",
    )
    assert [
        step.result["s"] for step in make_agent(lab).run(protocol="d.read();d.read()").steps
    ] == [1, 2]


def test_a_classic_detectors_files_are_artifacts(lab_of, make_agent, tmp_path):
    code = "import numpy\nfrom ophyd.sim import SynSignalWithRegistry as S\n"
    code += f"device = S(func=lambda: numpy.ones((2, 2)), name='img', save_path={str(tmp_path)!r})"
    agent = make_agent(lab_of(ONE, code)[0])
    record = agent.run(protocol="d.read()\nd.read()")
    files = {step.result["file"] for step in record.steps if step.result["file"] in step.artifacts}
    assert [Path(file).suffix for file in files] == [".npy", ".npy"]
    found = list(documents(agent, record.run_id))
    datums = [document["datum_id"] for name, document in found if name == "datum"]
    assert [document["data"]["img"] for name, document in found if name == "event"] == datums


def test_a_device_with_choices_has_states_for_an_interlock(lab_of, make_agent):
    code = "from ophyd_async.core import *\nclass S(StrictEnum):\n A = 'Closed'\n B = 'Open'\n"
    rule = '[[interlocks]]\nreason = "beam"\nforbid = ["m"]\nwhile = {d = "open"}\n'
    lab, _ = lab_of(
        ONE + '[instruments.m]\nuse = "motor"\n' + rule, code + "device = soft_signal_rw(S)"
    )
    agent = make_agent(lab)
    assert agent.run(protocol="m.move_to(1)\nd.move_to('Open')").state["d"]["states"] == ["open"]
    assert "beam" in agent.run(protocol="m.move_to(2)").answer


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import no_such_library", "No module named"),
        ("device = 5", "is a int"),
        ("", "cannot import"),
    ],
)
def test_a_device_that_cannot_be_used_is_named_and_the_rest_works(
    lab_of, make_agent, tmp_path, code, said
):
    rest = '[instruments.m]\nuse = "motor"\n[instruments.n]\nuse = "motor"\n'
    rule = (
        '[[interlocks]]\nreason = "post"\nkeep_out = {"d.position" = [1, 2], "n.position" = [1, 2]}'
    )
    agent = make_agent(lab_of('approve = ["d.move_to"]\n' + ONE + rest + rule, code)[0])
    with pytest.raises(InputError, match=f"d cannot be used.*{said}"):
        agent.run(protocol="d.move_to(1)")
    record = agent.run(protocol="m.move_to(1)")
    assert (record.status, said in record.state["d"]["data"]["problem"]) == ("done", True)
    assert agent.run(protocol="n.move_to(1.5)").status == "refused"
    assert "d DID NOT STOP" in stop_everything(agent.lab, home=tmp_path).answer


def test_an_epics_motor_gets_the_checks_of_its_record(lab_of, make_agent, tmp_path, monkeypatch):
    with serving(tmp_path / "ioc") as ioc:
        for name, value in ioc.environment.items():
            monkeypatch.setenv(name, value)
        lab, _ = lab_of(ONE, "import ophyd\ndevice = ophyd.EpicsMotor('sim:samX', name='x')")
        agent, record = make_agent(lab), SimulatedRecord(Place("epics-samX", ioc.home))
        done = agent.run(protocol="d.move_to('0.5 cm')\nd.move_by(-1)")
        assert (done.status, record.get()["RBV"]) == ("done", 4), done.answer
        assert "high limit of 100 mm" in agent.run(protocol="d.move_to(101)").answer
        record.put("SPMG", 1)
        assert "SPMG is Pause" in agent.run(protocol="d.move_to(1)").answer
        assert check(lab, bound=200, examples=1, seconds=1).passed


PACED = """
from ophyd_async.core import soft_signal_rw
from ophyd_async.sim import SimMotor
device = SimMotor('x', units='um')
device.velocity = soft_signal_rw(float, 1.0, units={!r}, name='velocity')
"""


def test_a_velocity_is_in_its_own_signals_unit(lab_of, make_agent):
    lab, module = lab_of(ONE + LIMITS + 'max_velocity = "50 um/s"', PACED.format("mm/s"))
    agent = make_agent(lab)
    refused = agent.run(protocol="d.move_to(5)")
    assert (refused.status, refused.state["d"]["data"]["velocity"]) == ("refused", 1000)
    assert agent.run(protocol="d.set_velocity('20 um/s')").status == "done"
    assert lab.instruments["d"]._handle.call(module.device.velocity.get_value) == 0.02
    lab, _ = lab_of(ONE + LIMITS, PACED.format("rpm"))
    assert "does not convert to um/s" in make_agent(lab).run(protocol="d.move_to(5)").answer


def test_an_axis_in_c_is_in_celsius(lab_of, make_agent):
    code = (
        "import ophyd\ndevice = ophyd.SoftPositioner(name='x', egu='C', limits=(0, 99), init_pos=9)"
    )
    lab, module = lab_of(ONE, code)
    make_agent(lab).run(protocol="d.move_to('15 °C')", yes=True)
    assert module.device.position == 15


@pytest.mark.parametrize(
    ("unit", "distance"), [("degC", "5 K"), ("degC", "9 °F"), ("K", "5 °C"), ("degC", "5 °C")]
)
def test_a_distance_in_temperature_is_a_difference(lab_of, make_agent, unit, distance):
    code = f"import ophyd\ndevice = ophyd.SoftPositioner(name='x', egu='{unit}', init_pos=25)"
    lab, module = lab_of(ONE + 'low = 0\nhigh = 99\nmax_step = "9 °F"\ntolerance = "0.5 K"', code)
    agent = make_agent(lab)
    record = agent.run(protocol=f"d.move_by('{distance}')")
    assert (record.status, module.device.position) == ("done", 30), record.answer
    assert record.state["d"]["data"]["tolerance"] == 0.5
    assert agent.run(protocol="d.move_by(1)").status == "waiting"


@pytest.mark.parametrize("unit", ["m", "A"])
def test_a_stuck_axis_fails_a_move_inside_the_default_tolerance(lab_of, make_agent, unit):
    lab, _ = lab_of(ONE + LIMITS, AXIS.format(f", egu='{unit}', readback_func=lambda x: 0"))
    assert make_agent(lab).run(protocol="d.move_to(0.0009)").status == "failed"


METER = """
from ophyd import Signal
from ophyd.status import Status
class Meter:
    name, readings = "i", [(900.0, "nA"), (1.2, "uA"), (3.0, "V")]
    now = readings[0]
    def read(self): return {"i": {"value": self.now[0], "timestamp": 0}}
    def describe(self): return {"i": {"dtype": "number", "shape": [], "units": self.now[1]}}
    def trigger(self):
        self.now = self.readings.pop(0)
        status = Status(); status.set_finished(); return status
device = Meter()
"""


def test_a_signal_that_changes_its_unit_is_converted_or_fails(lab_of, make_agent):
    record = make_agent(lab_of(ONE, METER)[0]).run(protocol="d.read()\nd.read()\nd.read()")
    assert [step.result for step in record.steps[:2]] == [{"i": 900}, {"i": 1200}]
    assert (record.status, "changed its unit to V" in record.answer) == ("failed", True)


def test_a_failed_unstage_is_in_the_answer(lab_of, make_agent):
    code = METER + "def fail(): raise OSError('HV is up')\ndevice.unstage = fail"
    record = make_agent(lab_of(ONE, code)[0]).run(protocol="d.read()")
    assert (list(record.left_active), "HV is up" in record.answer) == (["d"], True)


def test_an_overload_is_infinite_in_the_table_and_is_not_computed_with(lab_of, make_agent):
    agent = make_agent(lab_of(ONE, METER.replace("1.2", "float('inf')"))[0])
    record = agent.run(protocol="report(i=d.read().i)\nx = d.read().i\nreport(i=x)\nreport(i=1/x)")
    assert [row["i"] for row in record.result["table"]] == [900, "Infinity"]
    assert (record.status, "is infinite" in record.answer) == ("failed", True)
    events = [each["data"] for name, each in documents(agent, record.run_id) if name == "event"]
    assert [data["i"] for data in events if "receipt" not in data] == [900, math.inf]


PAIR = """
from ophyd import Component, Device, Signal
from ophyd.status import Status
class Pair(Device):
    demand = Component(Signal, value={start!r}, kind="hinted")
    {name} = Component(Signal, value={start!r})
    stuck = False
    def set(self, value):
        self.demand.put(value)
        if not self.stuck: self.{name}.put(value)
        status = Status(); status.set_finished(); return status
device = Pair(name="p")
"""
SHUTTER = 'choices = ["Closed", "Open"]\n'
NAMED = 'readback = "actual"\n'


@pytest.mark.parametrize(
    ("keys", "name", "start", "target"),
    [
        (LIMITS, "readback", 0.0, 2),
        (LIMITS + NAMED, "actual", 0.0, 2),
        (SHUTTER + NAMED, "actual", "Closed", "Open"),
    ],
)
def test_a_hinted_set_point_is_not_the_read_back(lab_of, make_agent, keys, name, start, target):
    lab, module = lab_of(ONE + keys, PAIR.format(name=name, start=start))
    agent = make_agent(lab)
    assert agent.run(protocol=f"d.move_to({target!r})").status == "done"
    module.device.stuck = True
    assert agent.run(protocol=f"d.move_to({start!r})").status == "failed"


BLIND = """
from ophyd import Component, PVPositioner, Signal
class Blind(PVPositioner):
    setpoint = Component(Signal, value=0.0)
    done = Component(Signal, value=1)
device = Blind(name="b")
"""


@pytest.mark.parametrize(
    ("keys", "code", "said"),
    [
        (LIMITS, PAIR.format(name="actual", start=0.0), "readback = .*demand, actual"),
        (SHUTTER, PAIR.format(name="status", start="Closed"), "readback = .*demand, status"),
        (LIMITS + NAMED, PAIR.format(name="real", start=0.0), "no signal 'actual'"),
        (LIMITS, BLIND, "readback = "),
    ],
)
def test_a_read_back_is_not_guessed(lab_of, make_agent, keys, code, said):
    with pytest.raises(InputError, match=said):
        make_agent(lab_of(ONE + keys, code)[0]).run(protocol="d.move_to(1)")


@pytest.mark.parametrize("keys", ["", 'readback = "readback"'])
def test_an_async_device_is_read_back_without_hints(lab_of, make_agent, keys):
    code = """
from ophyd_async.core import AsyncStatus, StandardReadable, soft_signal_rw
class Half(StandardReadable):
    def __init__(self):
        with self.add_children_as_readables():
            self.setpoint = soft_signal_rw(float, 0, units="mm")
            self.readback = soft_signal_rw(float, 0, units="mm")
        super().__init__("h")
    @AsyncStatus.wrap
    async def set(self, value):
        await self.setpoint.set(value); await self.readback.set(value / 2)
device = Half()
"""
    record = make_agent(lab_of(ONE + LIMITS + keys, code)[0]).run(protocol="d.move_to(2)")
    assert (record.status, "at 1 mm, not at 2 mm" in record.answer) == ("failed", True)


def test_a_shutter_is_closed_by_a_failed_run_and_named_if_left_open(lab_of, make_agent):
    keys, code = ONE + SHUTTER + NAMED, PAIR.format(name="actual", start="Closed")
    lab, module = lab_of(keys + 'stop_to = "Closed"', code)
    agent, failing = make_agent(lab), "d.move_to('Open')\nraise StepFailed('x')"
    assert (agent.run(protocol=failing).left_active, module.device.actual.get()) == ([], "Closed")
    assert agent.run(protocol="d.move_to('Open')").left_active == ["d"]
    report = check(lab, bound=100, examples=1, seconds=2)
    assert report.passed, report.findings
    for wrong, said in [('active = ["Open"]', "needs stop_to"), ('stop_to = "Shut"', "not one of")]:
        with pytest.raises(InputError, match=said):
            lab_of(keys + wrong, code)
