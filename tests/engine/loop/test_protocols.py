import json
import os
import threading
import time
from pathlib import Path

import pytest
from bench import sent
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from protocols import protocols
from pydantic import BaseModel
from terminal import record_of, sciborg, wait_until

from sciborg_evals._crash.bench import Pump
from sciborg_graph import Agent, Forbid, InputError, KeepOut, Lab, Step, command
from sciborg_graph._journal.ledger import Ledger
from sciborg_instruments.analysis import Analysis
from sciborg_instruments.beamline import Camera, Diode, Furnace, Ring
from sciborg_instruments.detector import Detector
from sciborg_instruments.microwave import Microwave
from sciborg_instruments.motor import Motor

EXAMPLES = Path(__file__).parents[3] / "examples" / "protocols"


def small_lab(folder, speed=1e6, **more):
    instruments = {
        "microwave": Microwave(speed=1e6),
        "detector": Detector(size=360, folder=folder / "frames"),
        "samOmega": Motor(unit="deg", low=-360, high=360, max_velocity=30, speed=1e6),
        "analysis": Analysis(),
    }
    return Lab(instruments | {name: Motor(speed=speed) for name in ("samX", "samY")}, **more)


@pytest.fixture
def agent(make_agent, tmp_path):
    return make_agent(small_lab(tmp_path))


def done(record, *commands):
    steps = [s for s in record.steps if s.outcome == "done"]
    return [(s.command, *s.args.values()) for s in steps if s.command in commands or not commands]


def test_it_asks_once_and_gives_a_table_with_units_and_receipts(agent, home):
    record = agent.run(protocol=EXAMPLES / "screen.py", complete=True)
    assert (record.status, sent(home)) == ("waiting", [])
    record = agent.resume(record.run_id, yes=True)
    assert (record.status, record.protocol) == ("done", (EXAMPLES / "screen.py").read_text())
    assert record.result["table"][3] == {"vial": 4, "temperature": 110, "conversion": 98.3}
    frame = record.to_dataframe()
    assert list(frame["conversion"]) == [15.67, 29.29, 49.3, 98.3]
    assert frame.attrs["units"] == {"temperature": "°C", "conversion": "%"}
    assert frame.attrs["receipts"][3] == [record.steps[-1].receipt]


@pytest.mark.parametrize(
    ("name", "rows", "said"),
    [
        ("kinetics", 6, "ester-B  15"),
        ("grid", 9, "samX.position (mm)"),
        ("optimise", 10, "score"),
        ("onset", 10, "width 41.2 Δ°C"),
    ],
)
def test_the_examples_run(agent, name, rows, said):
    record = agent.run(protocol=EXAMPLES / f"{name}.py", complete=name != "grid", yes=True)
    assert (record.status, len(record.result["table"]), record.left_active) == ("done", rows, [])
    assert said in record.answer


def test_the_command_line_tells_bad_input_from_a_refusal(tmp_path):
    file = tmp_path / "p.py"
    for text, code, said in [
        ("samX.status()\nimport os", 2, "Line 2: a protocol cannot import"),
        ("x = samX.position + '1 s'\nsamX.status()", 2, "Line 1: 1 s does not convert to mm"),
        ("samX.status()\nmicrowave.open_lid()", 1, "With --complete, the steps"),
    ]:
        file.write_text(text)
        found, record = record_of("run", "--protocol", file)
        assert (found, said in record["answer"]) == (code, True), record["answer"]
        assert [step for step in record["steps"] if step["outcome"] != "refused"] == []


def test_csv_is_printed_with_text_as_text(agent):
    agent.run(protocol="report(name='=cmd()', at=samX.status().position)", run_id="r")
    assert sciborg("show", "r", "--csv").stdout == "name,at (mm),receipts\n'=cmd(),0.0,r1\n"


def test_a_scan_with_large_moves_asks_once_even_under_yes(agent):
    record = agent.run(protocol="for a in span(0, 180, 30):\n  samOmega.move_to(a)", yes=True)
    assert (record.status, record.steps) == ("waiting", [])
    assert "samOmega.move_to: up to 7 times, position 0 to 180 deg" in record.answer
    record = agent.resume(record.run_id, yes=True)
    assert (record.status, record.state["samOmega"]["data"]["position"]) == ("done", 180)


def test_a_step_outside_the_envelope_asks_again_and_clean_up_waits(agent):
    text = """
try:
    samX.move_to(60)
    samX.move_to(-samX.status().position)
finally:
    samY.move_to(1)
"""
    record = agent.resume(agent.run(protocol=text).run_id, yes=True)
    assert (record.status, done(record, "move_to")) == ("waiting", [("move_to", 60)])
    assert "position is -60 mm, and the approval covers 60 mm" in record.answer
    record = agent.resume(record.run_id, no=True)
    assert (record.status, done(record, "move_to")[1:]) == ("refused", [("move_to", 1)])


def test_a_conversation_undoes_its_own_work_and_asks_about_another_s(agent):
    def load(vial, conversation):
        text = f"microwave.load_vial({vial})"
        return agent.run(protocol=text, complete=True, yes=True, conversation=conversation)

    assert [load(vial, "mine").status for vial in (5, 6)] == ["done", "done"]
    record = load(7, "yours")
    assert "microwave.unload_vial (vial 6): it undoes what someone else set up" in record.answer
    assert agent.resume(record.run_id, yes=True).state["microwave"]["data"]["vial"] == 7
    assert load(8, "mine").status == "waiting"


def test_what_search_switched_on_it_switches_off(agent):
    record = agent.run(protocol="detector.mount('CeO2')\ndetector.expose(0.1)", complete=True)
    assert [step.command for step in record.steps if step.added] == [
        "open_shutter",
        "close_shutter",
    ]


def test_a_skipped_sample_leaves_the_rest_done_and_the_run_failed(make_agent, hardware):
    text = """
try:
    heater.switch_on()
    for volume in [1, 2, 3]:
        try:
            pump.dose(volume)
            report(volume=volume)
        except StepFailed:
            pass
finally:
    heater.switch_off()
"""
    hardware.arm("clog", 3)
    record = make_agent(hardware.lab).run(protocol=text, yes=True)
    assert hardware.sent() == ["switch_on", "dose 1", "dose 3", "switch_off"]
    assert (record.status, record.result["table"]) == ("failed", [{"volume": 1}, {"volume": 3}])
    assert "pump.dose(volume=2 mL) failed: it is jammed. The protocol went on." in record.answer


def test_a_search_that_meets_limits_is_done(agent):
    text = "for t in optimize(x=(-5, 300), trials=8):\n microwave.set_heating(duration=1, temperature=t.x, pressure=1)\n t.tell(t.x)"  # noqa: E501
    record = agent.run(protocol=text, complete=True)
    notes = [row["note"] for row in record.result["table"]]
    assert (record.status, len(notes), "infeasible" in notes) == ("done", 8, True)


def in_the_background(agent, text, **options):
    found = []
    thread = threading.Thread(
        target=lambda: found.append(agent.run(protocol=text, run_id="r", **options))
    )
    thread.start()
    return lambda: (thread.join(60), found[0])[1]


HOT = "try:\n heater.switch_on()\n wait('{}')\nfinally:\n heater.switch_off()\n pump.drain()"


def test_after_a_stop_nothing_moves_and_the_clean_up_is_owed(make_agent, hardware):
    agent = make_agent(hardware.lab)
    ended = in_the_background(agent, HOT.format("1 h"), yes=True)
    wait_until(lambda: any(s.outcome == "done" for s in steps_so_far(agent)))
    agent.stop("r")
    record = ended()
    assert (record.status, hardware.sent(), hardware.now()["on"]) == (
        "stopped",
        ["switch_on"],
        False,
    )
    assert "owed:\n  line 5: heater.switch_off()\n  line 6: pump.drain()" in record.answer


def steps_so_far(agent):
    try:
        return agent.record("r").steps
    except InputError:
        return []


def test_a_pause_leaves_the_lab_as_it_is_and_a_wait_keeps_its_deadline(make_agent, hardware):
    agent = make_agent(hardware.lab)
    ended = in_the_background(agent, HOT.format("3 s") + "\nreport(t=elapsed())", yes=True)
    wait_until(lambda: any(s.outcome == "done" for s in steps_so_far(agent)))
    time.sleep(0.3)
    agent.pause("r")
    record = ended()
    assert (record.status, record.left_active, hardware.sent()) == (
        "paused",
        ["heater"],
        ["switch_on"],
    )
    time.sleep(2.8)
    began = time.monotonic()
    record = agent.resume("r")
    assert (record.status, hardware.sent()[1:]) == ("done", ["switch_off", "drain"])
    assert record.result["table"][0]["t"] > 3 > time.monotonic() - began + 0.3


@pytest.mark.parametrize(("x", "overlaps"), [(5, True), (15, False)])
def test_motors_that_share_an_interlock_move_at_once_unless_it_bars_that(
    make_agent, tmp_path, x, overlaps
):
    rules = [
        KeepOut({"samX.position": (10, 12), "samY.position": (10, 12)}, "the post"),
        Forbid(["samX", "samY"], {"detector": "open"}, "the beam is on"),
    ]
    agent = make_agent(small_lab(tmp_path, speed=15, interlocks=rules))
    record = agent.run(protocol=f"with together():\n samX.move_to({x})\n samY.move_to(15)")
    first, second = sorted(record.steps, key=lambda step: step.started)
    assert (record.status, second.started < first.ended) == ("done", overlaps)


def test_a_failure_ends_the_statements_beside_it(make_agent, hardware):
    hardware.arm("clog", 1)
    text = "with together():\n pump.dose(1)\n for n in [1]:\n  wait('1 h')\n  heater.switch_on()"
    record = make_agent(hardware.lab).run(protocol=text, yes=True)
    assert (record.status, hardware.sent()) == ("failed", [])


def test_a_reference_may_stand_in_a_list_and_index_one(agent):
    def status(x):
        return [Step("samX", "move_to", {"position": x}), Step("samX", "status", id=f"at{x}")]

    xs = [{"$ref": f"at{x}.position"} for x in (1, 2, 3)]
    plan = [
        *status(1),
        *status(2),
        *status(3),
        Step("analysis", "line", {"x": xs, "y": [2, 4, 6]}, "fit"),
    ]
    record = agent.run(
        plan=[*plan, Step("samY", "move_to", {"position": {"$ref": "at3.position"}})]
    )
    assert (record.steps[6].result["slope"], record.steps[6].units["result.slope"]) == (2, "1/mm")


def killed(lab, home, after, **options):
    """Runs or resumes "r" in a process that dies once `after` more entries are on the ledger.
    Returns whether it did die."""
    if (pid := os.fork()) == 0:
        try:
            append, left = Ledger.append, [after]

            def dying(*args, **named):
                if left[0] == 0:
                    os._exit(9)
                left[0] -= 1
                return append(*args, **named)

            Ledger.append = dying
            with Agent(lab, home=home) as agent:
                agent.resume("r") if steps_or_none(agent) is not None else agent.run(
                    run_id="r", **options
                )
        finally:
            os._exit(0)
    return os.waitpid(pid, 0)[1] != 0


def steps_or_none(agent):
    try:
        return agent.record("r").steps
    except InputError:
        return None


def through_kills(lab, home, kills, forget=False, **options):
    count = sum(killed(lab, home, after, **options) for after in kills)
    for path in home.glob("checkpoints.sqlite*") if forget else ():
        path.unlink()
    with Agent(lab, home=home) as agent:
        known = steps_or_none(agent) is not None
        return (agent.resume("r") if known else agent.run(run_id="r", **options)), count


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_optimisation_killed_ten_times_makes_the_same_trials(tmp_path):
    lab, options = small_lab(tmp_path), {"protocol": EXAMPLES / "optimise.py", "complete": True}
    alone, _ = through_kills(lab, tmp_path / "alone", [], yes=True, **options)
    record, kills = through_kills(lab, tmp_path / "killed", range(10, 20), yes=True, **options)
    assert (record.status, kills, record.result["table"]) == ("done", 10, alone.result["table"])
    assert sent(tmp_path / "killed") == sent(tmp_path / "alone")


@pytest.mark.filterwarnings("ignore:.*fork")
@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(
    protocols(always_legal=True),
    st.lists(st.integers(3, 25), min_size=2, max_size=3),
    st.booleans(),
)
def test_a_kill_anywhere_changes_nothing(tmp_path_factory, text, kills, forget):
    folder = tmp_path_factory.mktemp("kills")
    options = {"lab": small_lab(folder), "protocol": text, "yes": True}
    alone, _ = through_kills(home=folder / "alone", kills=[], **options)
    record, _ = through_kills(home=folder / "killed", kills=kills, forget=forget, **options)
    assert (record.status, done(record)) == (alone.status, done(alone))
    assert record.result["table"] == alone.result["table"]
    assert sent(folder / "killed").count("heat_vial") == sent(folder / "alone").count("heat_vial")


SCAN = """
detector.mount("sample")
detector.open_shutter()
seen = []
for x in span("0 mm", "0.4 mm", "0.1 mm"):
    with only_while(ring.current > "50 mA"):
        samX.move_to(x)
        seen.append(x)
        detector.expose("0.01 s")
        report(x=x, counts=diode.measure().counts, seen=len(seen))
detector.close_shutter()
"""


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kills", [[], [31, 9, 6, 14]])
def test_a_scan_survives_a_loss_of_beam_and_a_kill(tmp_path, home, kills):
    camera = Camera(size=360, folder=tmp_path / "frames", lose_beam_at=3, outage=1.5)
    lab = Lab(
        {"samX": Motor(), "samY": Motor(), "ring": Ring(), "diode": Diode(), "detector": camera}
    )
    record, _ = through_kills(lab, home, kills, protocol=SCAN)
    table = record.result["table"]
    assert record.status == "done", record.answer
    assert [(row["x"], row["seen"]) for row in table] == [(n / 10, n + 1) for n in range(5)]
    assert min(row["counts"] for row in table) > 1000
    assert kills or [s.command for s in record.steps if s.added] == ["stop", "open_shutter"]


def test_a_lapse_cuts_a_move_short_and_brings_the_furnace_back_to_where_it_was(make_agent):
    text = """
furnace.heat_to(100)
furnace.heat_to(300)
ring.dump("0.3 s")
with only_while(ring.current > 50):
    report(t=furnace.temperature)
with together():
    for _ in [1]:
        wait("0.3 s")
        ring.dump("0.3 s")
    with only_while(ring.current > 50):
        report(x=samX.move_to(20).position)
furnace.switch_off()
"""
    lab = Lab({"ring": Ring(), "furnace": Furnace(), "samX": Motor(speed=15)})
    record = make_agent(lab).run(protocol=text)
    assert record.status == "done", record.answer
    assert record.result["table"] == [{"t": 300, "x": None}, {"t": None, "x": 20}]
    assert [step.outcome for step in record.steps if step.command == "move_to"] == [
        "failed",
        "done",
    ]


def test_one_approval_covers_a_block_that_is_repeated(either_store, make_agent, hardware):
    text = """
with together():
    for _ in [1]:
        wait("0.5 s")
        ring.dump("0.2 s")
    with only_while(ring.current > 50):
        pump.dose(1)
        wait("1.5 s")
"""
    agent = make_agent(Lab(hardware.lab.instruments | {"ring": Ring()}))
    record = agent.run(protocol=text)
    assert "irreversible, once (and again if its block is repeated)" in record.answer
    record = agent.resume(record.run_id, yes=True)
    assert (record.status, hardware.sent()) == ("done", ["dose 1", "dose 1"])
    assert "An only_while condition failed once" in record.answer


HEAT = "microwave.load_vial({})\nmicrowave.set_heating(temperature={}, duration={}, pressure={})\nmicrowave.heat_vial()\n"  # noqa: E501


def loop(head, body):
    return f"{head}:\n" + "".join(f"    {line}\n" for line in body.splitlines())


CONVERSION = "microwave.get_conversion().conversion"
AGAIN = f"if {CONVERSION} < 50:\n    microwave.heat_vial()"
EXPERIMENTS = [
    [loop("for v in span(1, 4)", HEAT.format("v", 100, 10, 2))],
    [loop("for v, t in zip([2, 5, 7], [80, 110, 140])", HEAT.format("v", "t", 15, 3))],
    [loop("for v, d in [(1, 5), (2, 20)]", HEAT.format("v", 120, "d", 4))],
    ["detector.mount('CeO2')\n" + loop("for _ in range(3)", "detector.expose('0.5 s')")],
    [
        "detector.mount('LaB6')\n"
        + loop("for x in span(0, '4 mm')", "samX.move_to(x)\ndetector.expose(1)")
    ],
    [
        "detector.mount('CeO2')\n"
        + loop("for n in span(0, 3)", "detector.set_attenuator(n)\ndetector.expose(2)")
    ],
    [
        "detector.mount('CeO2')\n"
        + loop(
            "for x in [-1, 1]",
            "samX.move_to(x)\n"
            + loop("for y in [0, 2, 4]", "samY.move_to(y)\ndetector.expose(0.2)"),
        )
    ],
    [HEAT.format(3, 100, 10, 2) + AGAIN],
    [HEAT.format(3, 140, 10, 2) + AGAIN],
    [HEAT.format(6, 100, 15, 1) + loop(f"while {CONVERSION} <= 85", "microwave.heat_vial()")],
    [
        "found = []\n"
        + loop(
            "for v, t in zip(span(1, 3), [90, 100, 110])",
            HEAT.format("v", "t", 10, 2) + f"found.append({CONVERSION})",
        )
        + "report(highest=max(found))"
    ],
    [
        "found = {}\n"
        + loop(
            "for v, t in [(4, 80), (5, 120)]",
            HEAT.format("v", "t", 5, 2) + f"found[t] = {CONVERSION}",
        )
        + HEAT.format(6, "max(found, key=found.get)", 30, 2)
    ],
    [HEAT.format(2, 90, 10, 2), HEAT.format(3, "microwave.temperature + 20", 10, 2)],
    ["samY.move_to('3 mm')", "samY.move_by('2 mm')", "samY.move_to(0)"],
    ["detector.mount('LaB6')\ndetector.expose(1)", "detector.expose(2 * '1 s')"],
    ["with together():\n samX.move_to(2)\n samY.move_to(2)"],
    [
        "detector.take_dark(1)\nsamOmega.move_to('30 deg')\ndetector.mount('CeO2')\ndetector.expose(1)"
    ],
    [HEAT.format(4, 130, 20, 3)],
    [loop("for v, t in zip(span(1, 3), [200, 240, 280])", HEAT.format("v", "t", 5, 2))],
]


def effects(step):
    data = (step.after or {}).get("data", {})
    if step.command == "heat_vial":
        return ["heat", data["vial"], data["temperature"], data["duration"], data["pressure"]]
    if step.command == "expose":
        return ["expose", data["standard"], data["attenuator"], step.args["exposure"]]
    if step.command == "take_dark":
        return ["dark", step.args["exposure"]]
    return ["move", step.instrument, data["position"]] if "move" in step.command else None


@pytest.mark.parametrize("number", range(len(EXPERIMENTS)))
def test_each_request_can_be_written_as_a_protocol(agent, shared_data, number):
    lines = (shared_data / "requests" / "experiments.jsonl").read_text().splitlines()
    request = json.loads(lines[number])
    options = {"complete": True, "yes": True, "conversation": "c"}
    records = [agent.run(protocol=text, **options) for text in EXPERIMENTS[number]]
    steps = [step for record in records for step in record.steps if step.outcome == "done"]
    order = sorted if "together" in EXPERIMENTS[number][0] else list
    assert order(filter(None, map(effects, steps))) == request["effects"]
    assert {record.status for record in records} == {"done" if request["effects"] else "refused"}
    assert str(request.get("says", "")) in records[-1].answer


def test_a_search_goes_on_from_what_an_infeasible_trial_left(make_agent, hardware):
    text = (
        "for t in optimize(x=(-5, 5), trials=6):\n"
        " heater.switch_on()\n pump.dose(t.x)\n heater.switch_off()\n t.tell(t.x)"
    )
    record = make_agent(hardware.lab).run(protocol=text, yes=True)
    notes = [row["note"] for row in record.result["table"]]
    assert (record.status, len(notes), "infeasible" in notes[:-1]) == ("done", 6, True)


def test_a_result_that_was_lost_decides_no_branch(make_agent, hardware, tmp_path):
    class Delivery(BaseModel):
        delivered: float

    class Metered(Pump):
        @command("irreversible", returns=Delivery)
        def dose(self, volume: float):
            self.data.total += volume

    hardware.arm("lost reply", 1)
    text = "if not pump.dose(2).delivered:\n pump.dose(2)"
    record = make_agent(Lab({"pump": Metered(folder=str(tmp_path))})).run(protocol=text, yes=True)
    assert (record.status, hardware.sent()) == ("failed", ["dose 2"])
    assert "was lost in a crash" in record.answer


def test_the_width_of_a_fit_is_a_difference_of_temperatures(agent):
    text = (
        "f = analysis.edge(x=span('60 °C', '160 °C', 10), y=[0, 0, 1, 7, 23, 50, 77, 93, 99, 100, 100])\n"
        "report(narrow=f.width < '50 K' and f.width > '30 °C', low=f.centre - f.width)"
    )
    record = agent.run(protocol=text)
    (row,) = record.result["table"]
    assert (row["narrow"], record.result["units"]["low"]) == (True, "°C"), record.answer
    assert 70 < row["low"] < 85
