import socketserver
import threading

import pytest
from terminal import wait_until

from sciborg_graph import InputError, Lab, Step
from sciborg_graph.testing import check
from sciborg_instruments._adapting.units import number_in
from sciborg_instruments.scpi import Scpi


class Supply(socketserver.ThreadingTCPServer):
    """It takes up to 10 V, and never ends a sweep until it is aborted."""

    daemon_threads = True

    def __init__(self):
        self.log, self.errors, self.values = [], [], {"VOLT": "0", "OUTP": "0", "MEAS": "9.9E37"}
        self.owes = False
        super().__init__(("127.0.0.1", 0), Talk)

    def answer(self, line):
        word, _, value = line.partition(" ")
        self.log.append(line)
        if line == "*IDN?":
            return "Acme,PS1"
        if line == "SYST:ERR?":
            return self.errors.pop(0) if self.errors else '+0,"No error"'
        if line == "STALE?":
            self.errors.append('-230,"Data corrupt or stale"')
            return "1"
        if line == "*OPC?":
            self.owes = True
        elif line == "ABOR" and self.owes:
            self.owes = False
            return "1"
        elif line.endswith("?"):
            return self.values.get(line[:-1])
        elif word == "VOLT" and float(value) > 10:
            self.errors += ['-222,"Data out of range"', '-221,"Settings conflict"']
        else:
            self.values[word] = value
        return None


class Talk(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            if (reply := self.server.answer(line.decode().strip())) is not None:
                self.wfile.write(f"{reply}\n".encode())


TABLE = {
    "stop": ["ABOR", "OUTP 0"],
    "state": "OUTP?",
    "states": {"off": 0, "on": 1},
    "values": {
        "voltage": {"set": "VOLT {:.1f}", "get": "VOLT?", "unit": "V", "low": 0, "high": 19.96},
        "level": {"set": "LEV {}", "unit": "V"},
        "current": {"get": "MEAS?", "unit": "A"},
        "label": {"set": 'TEXT "{}"', "text": True},
        "stale": {"get": "STALE?"},
        "gain": {"set": "GAIN {}", "low": 0, "high": 9, "from": "off"},
    },
    "commands": {
        "switch_on": {"send": "OUTP 1", "to": "on"},
        "sweep": {"send": "INIT", "from": "on", "until": {"get": "*OPC?", "is": 1}},
        "ramp": {"send": "RAMP", "until": {"get": "STALE?", "is": 1}},
        "amplify": {"send": "GAIN {gain}"},
        "blast": {"send": ["OUTP 1", "GAIN {gain}"], "to": "on"},
    },
}


@pytest.fixture
def supply(make_agent):
    with Supply() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        resource = f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        server.agent_for = lambda table: make_agent(
            Lab({"s": Scpi(resource=resource, library="@py", **table)})
        )
        server.agent = server.agent_for(TABLE)
        yield server
        server.shutdown()


def test_the_example_is_swept_and_passes_the_check(example, make_agent):
    lab = Lab.load(example / "supply.toml")
    record = make_agent(lab).run(protocol=example / "protocols" / "sweep.py")
    assert [row["voltage"] for row in record.result["table"]] == [n / 2 for n in range(11)]
    assert (record.result["units"]["current"], record.left_active) == ("A", [])
    report = check(lab, bound=300, examples=1, seconds=3)
    assert report.passed, report.findings


def test_a_resource_alone_can_be_identified(make_agent):
    agent = make_agent(Lab({"s": Scpi(resource="ASRL2::INSTR", library="@sim")}))
    assert agent.run(protocol="s.identify()").steps[0].result["identity"].startswith("SCPI,MOCK")


def test_the_error_queue_fails_a_write_and_old_errors_do_not(supply):
    supply.errors.append('-113,"Undefined header"')
    assert supply.agent.run(protocol="s.set_voltage('2500 mV')").steps[0].result == {"voltage": 2.5}
    record = supply.agent.run(protocol="s.set_voltage(15)")
    assert (record.status, supply.errors) == ("failed", [])
    assert "Data out of range" in record.answer


def test_limits_hold_for_what_is_sent(supply):
    assert "would be sent as 20.0" in supply.agent.run(protocol="s.set_voltage(19.96)").answer
    assert "has no limits" in supply.agent.run(protocol="s.set_level(1)").answer
    assert "sent as 0.0, not 0.0004" in supply.agent.run(protocol="s.set_voltage('400 uV')").answer
    assert all(line.endswith("?") for line in supply.log)


def test_a_surplus_line_is_never_taken_for_the_next_answer(supply):
    supply.values["MEAS"] = "0.25\n0"
    record = supply.agent.run(protocol="s.get_current()")
    assert (record.status, "more than one line" in record.answer) == ("failed", True)
    supply.values["VOLT"] = "7"
    assert supply.agent.run(protocol="s.get_voltage()").steps[0].result == {"voltage": 7}


@pytest.mark.parametrize("step", ["s.get_stale()", "s.ramp()"])
def test_an_error_that_is_queued_later_fails_the_step(supply, step):
    record = supply.agent.run(protocol=step, yes=True)
    assert (record.status, "Data corrupt or stale" in record.answer) == ("failed", True)


def test_a_command_sets_a_value_only_in_that_values_states(supply):
    assert supply.agent.run(protocol="s.blast(2)", yes=True).status == "failed"
    supply.values["OUTP"] = "1"
    assert supply.agent.run(protocol="s.amplify(2)", yes=True).status == "refused"
    assert "GAIN 2" not in supply.log


def test_a_reply_may_name_its_unit(supply):
    for reply, amps in [("+2.5E-01A", 0.25), ("250 mA", 0.25), ("250MA", None), ("1 V", None)]:
        supply.values["MEAS"] = reply
        assert supply.agent.run(protocol="s.get_current()").steps[0].result.get("current") == amps


def test_an_overload_is_no_number(supply):
    assert supply.agent.run(protocol="s.get_current()").steps[0].result == {"current": float("inf")}


@pytest.mark.parametrize("text", ['a";OUTP 1', "a\nOUTP 1", "a\n", "a;b", "#15", "é"])
def test_text_cannot_add_a_command(supply, text):
    record = supply.agent.run(plan=[Step("s", "set_label", {"label": text})])
    assert (record.status, record.steps[0].refusal) == ("refused", "malformed")
    assert all(line.endswith("?") for line in supply.log)


def test_stop_gets_the_line_in_a_long_command_and_its_late_reply_is_not_misread(supply):
    stopper = threading.Thread(
        target=lambda: (wait_until(lambda: supply.owes), supply.agent.stop())
    )
    stopper.start()
    record = supply.agent.run(protocol="s.set_voltage(3)\ns.switch_on()\ns.sweep()", yes=True)
    stopper.join()
    assert (record.status, record.left_active, supply.values["OUTP"]) == ("stopped", [], "0")
    assert supply.log[supply.log.index("*OPC?") + 1] == "ABOR"
    assert record.state["s"]["data"]["voltage"] == 3


def test_a_device_that_is_not_there_is_named(make_agent):
    absent = Scpi(resource="ASRL77::INSTR", library="@sim", **TABLE)
    record = make_agent(Lab({"s": absent})).run(protocol="s.switch_on()")
    assert (record.status != "done", "ASRL77::INSTR" in record.answer) == (True, True)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"stop": None}, "it needs stop"),
        ({"commands": {"go": {"send": "GO {speed}"}}}, "not among its values"),
        ({"commands": {"go": {"send": "GO", "to": "of"}}}, "no state 'of'"),
        ({"commands": {"on": {"send": "GO"}}}, "is taken"),
        ({"values": {"v": {"set": "VOLT"}}}, "where the value goes"),
        ({"values": {"v": {"set": "VOLT {0.real}"}}}, "where the value goes"),
        ({"values": {"v": {"get": "V?", "unit": "voltz"}}}, "not a known unit"),
        ({"values": {"v": {"get": "V?", "unit": "V", "high": "2 A"}}}, "does not convert"),
    ],
)
def test_a_bad_table_is_named(change, said):
    with pytest.raises(InputError, match=said):
        Scpi(resource="ASRL2::INSTR", **TABLE | change)


@pytest.mark.parametrize(
    ("change", "said"),
    [({"OUTP": "0"}, "it is off, not on"), ({"VOLT": "1"}, "voltage is set to 1 V, not 3 V")],
)
def test_a_trip_during_readings_fails_them_unless_they_show_it(supply, change, said):
    def run(reading):
        steps = f"s.switch_on();s.set_voltage(3);s.{reading}();s.{reading}()"
        return agent.run(protocol=steps)

    def tripping(line):
        if line == "MEAS?":
            supply.values.update(change)
        return answer(line)

    values = {name: TABLE["values"][name] for name in ("voltage", "current")}
    table = TABLE | {"values": values, "commands": {"switch_on": TABLE["commands"]["switch_on"]}}
    agent, answer = supply.agent_for(table), supply.answer
    assert run("get_current").status == "done"
    supply.answer = tripping
    failed, shown = run("get_current"), run("read")
    assert (failed.status, failed.steps[-1].result, shown.status) == ("failed", {}, "done")
    for record in (failed, shown):
        assert f"s was changed from elsewhere, or by itself: {said}." in record.answer
    assert ["notice" in step.result for step in shown.steps] == [False, False, True, False]


@pytest.mark.parametrize("form", ["g", "G", "+e", "f", ".4"])
def test_a_value_reads_back_as_its_format_rounds_it(supply, form):
    value = {"set": f"VOLT {{:{form}}}", "get": "VOLT?", "low": 0, "high": 2}
    agent = supply.agent_for({"stop": [], "values": {"voltage": value}})
    assert agent.run(protocol="s.set_voltage(1.0000049);s.set_voltage(0.0123454)").status == "done"


@pytest.mark.parametrize(
    ("reply", "unit", "number"),
    [
        *[("1.5KOHM", "ohm", 1500), ("1500 OHMS", "kohm", 1.5), ("2 KOhm", "ohm", 2000)],
        *[("3KHZ", "Hz", 3000), ("2MHZ", "Hz", 2e6), ("5UA", "mA", 0.005), ("4 VDC", "V", 4)],
        *[("7PF", "pF", 7), ("2 KPA", "Pa", 2000), ("9RPM", "rpm", 9), ("2S", "ms", 2000)],
        *[("1MOHM", "ohm", None), ("0MV", "mV", None), ("1KOHM", "V", None)],
    ],
)
def test_a_unit_in_capitals_is_read_if_it_has_one_meaning(reply, unit, number):
    if number is None:
        with pytest.raises(ValueError, match=reply):
            number_in(reply, unit)
    else:
        assert number_in(reply, unit) == pytest.approx(number)
