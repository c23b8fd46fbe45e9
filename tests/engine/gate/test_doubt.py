"""Not knowing is doubt, and not failure."""

import asyncio
import json
import signal
import threading
import time
from contextlib import suppress
from functools import partial

import pytest
from bench import OFF, ON, dose, outcomes
from pydantic import BaseModel
from statemachine import State, StateMachine
from terminal import record_of, start, wait_until

from sciborg_evals._crash.bench import Heater, Pump
from sciborg_graph import (
    DeviceError,
    Driver,
    Instrument,
    Lab,
    PersonNeeded,
    Reading,
    Step,
    command,
    stop_everything,
)
from sciborg_graph._gate import action
from sciborg_graph.testing import ScriptedModel, call

DRAIN = Step("pump", "drain")


@pytest.fixture
def killed(hardware, tmp_path):
    def run(fault, *steps):
        (tmp_path / "plan.json").write_text(json.dumps([step.to_json() for step in steps]))
        hardware.arm(fault, len(steps))
        files = ["--lab", hardware.file, "--plan", tmp_path / "plan.json"]
        with start("run", *files, "--yes", "--run-id", "r") as process:
            process.communicate()
        assert process.returncode == -signal.SIGKILL

    return run


def test_a_read_back_settles_a_step_only_if_nothing_has_touched_the_device(
    killed, make_agent, hardware, tmp_path
):
    killed("kill before", dose(5))
    make_agent(hardware.lab, home=tmp_path / "other").run(plan=[dose(5)], yes=True)
    agent = make_agent(hardware.lab)
    assert agent.resume("r").waiting["kind"] == "doubt"
    assert agent.resume("r", settle="not-done").status == "done"
    assert hardware.sent() == ["dose 5"] * 2


@pytest.mark.parametrize(
    ("since", "status"), [("", "done"), ("stop", "waiting"), ("boot", "waiting")]
)
def test_a_stop_or_a_lost_record_leaves_it_to_a_person(
    killed, make_agent, hardware, tmp_path, since, status
):
    killed("kill after", dose(5))
    if since == "stop":
        assert "pump" in stop_everything().answer
    for path in (tmp_path / "host-locks").iterdir() if since == "boot" else ():
        path.unlink()
    assert (make_agent(hardware.lab).resume("r").status, hardware.sent()) == (status, ["dose 5"])


def test_an_irreversible_step_that_shows_no_trace_is_not_sent_again_unasked(make_agent, hardware):
    agent = make_agent(hardware.lab)
    hardware.arm("late reply", 1)
    assert outcomes(agent.run(plan=[dose(1)], yes=True, run_id="r")) == [("dose", "in_doubt")]
    hardware.calm()
    # The person looked before it landed.
    assert "total 1 mL" in agent.resume("r", settle="not-done").answer
    assert (agent.resume("r", settle="done").status, hardware.sent()) == ("done", ["dose 1"])


def test_a_step_that_partly_ran_ends_the_run(make_agent, hardware):
    model = ScriptedModel([call("heater__switch_on"), *[call("dropper__drop", well=1)] * 2])
    agent = make_agent(hardware.lab, model)
    hardware.arm("lost reply", 2)
    agent.run("Drop", yes=True, run_id="r")
    record = agent.resume("r", settle="partly")
    assert (record.status, record.resumable, record.steps[-1].cause) == ("failed", False, "partly")
    assert (hardware.sent(), hardware.now()["on"]) == (["switch_on", "drop 1"], False)


def test_an_irreversible_step_that_may_have_acted_needs_a_person_to_go_again(make_agent, hardware):
    model = ScriptedModel([call("dropper__drop", well=1)] * 2)
    hardware.arm("clog", 1)
    assert "may have run in part" in make_agent(hardware.lab, model).run("Drop", yes=True).answer


def test_a_fault_holds_for_every_home(make_agent, hardware, tmp_path):
    def spill(event):
        if event["event"] == "step":
            with hardware.opened() as state:
                state["total"] += 3

    assert make_agent(hardware.lab, on_event=spill).run(plan=[dose(1)], yes=True).status == "failed"
    theirs = make_agent(hardware.lab, home=tmp_path / "other")
    assert "is faulted" in theirs.run(plan=[DRAIN]).answer
    theirs.reset("pump")
    assert make_agent(hardware.lab).run(plan=[DRAIN]).status == "done"


@pytest.mark.parametrize("fault", ["dropped reading", "dead line"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_failed_reading_is_tried_again_and_then_holds_the_run_up(
    make_agent, hardware, fault, count
):
    agent = make_agent(hardware.lab)
    hardware.arm(fault, count)
    record = agent.run(plan=[dose(1), dose(2), dose(3)], yes=True, run_id="r")
    assert record.status == ("done" if fault == "dropped reading" else "failed")
    hardware.calm()
    assert (agent.resume("r").status, hardware.sent()) == ("done", ["dose 1", "dose 2", "dose 3"])


def test_a_read_back_may_take_its_declared_time(make_agent, hardware, tmp_path):
    class Slow(Pump):
        @command("irreversible", settles_in=30)
        def dose(self, volume: float):
            self.data.total += volume

    def land(event):
        if event["event"] == "step":
            threading.Timer(0.4, hardware.calm).start()

    hardware.arm("late reply", 1)
    agent = make_agent(Lab({"pump": Slow(folder=str(tmp_path))}), on_event=land)
    assert agent.run(plan=[dose(1)], yes=True).steps[0].settled_by == "read-back"


class Tray(Instrument):
    """It reports nothing, and its methods are async."""

    class Chart(StateMachine):
        shut = State(initial=True)
        out = State()
        eject = shut.to(out)
        load = out.to(shut)
        flash = shut.to.itself()

    seconds, loops = 0.0, None

    @command("reversible", timeout=1)
    def eject(self):
        """Open."""

    @command("reversible")
    def load(self):
        """Shut."""

    @command("reversible")
    def flash(self):
        """Fire the lamp."""

    def driver(self, place):
        return TrayDriver(self)


class TrayDriver(Driver):
    address = "serial:tray"

    def __init__(self, tray):
        self.tray = tray

    async def perform(self, command, args, job):
        self.tray.loops.append(asyncio.get_running_loop())
        await asyncio.sleep(self.tray.seconds)

    async def stop(self):
        self.tray.loops.append(asyncio.get_running_loop())


def tray_lab(seconds=0.0):
    tray = Tray()
    tray.seconds, tray.loops = seconds, []
    return Lab({"tray": tray}), tray.loops


def test_async_methods_are_awaited_on_one_lasting_loop(make_agent):
    lab, loops = tray_lab()
    for name in ("eject", "load", "stop"):
        assert make_agent(lab).run(plan=[Step("tray", name)]).status == "done"
    assert (len(loops), len(set(loops)), loops[0].is_running()) == (3, 1, True)


def test_a_device_that_hides_a_step_in_doubt_takes_no_other(make_agent, tmp_path):
    agent = make_agent(tray_lab(60)[0])
    assert outcomes(agent.run(plan=[Step("tray", "eject")], run_id="r")) == [("eject", "in_doubt")]
    lab, sent = tray_lab()
    theirs = make_agent(lab, home=tmp_path / "other")
    assert (
        "eject of the run r is in doubt"
        in theirs.run(plan=[Step("tray", "flash")], run_id="s").answer
    )
    assert agent.resume("r", settle="done").status == "done"
    assert ("it is out" in theirs.resume("s").answer, sent) == (True, [])


def test_time_spent_suspended_is_no_timeout(tmp_path, home):
    (tmp_path / "slow.py").write_text(
        "from bench import *\n"
        "class Slow(Tank):\n"
        "    @command('reversible', timeout=2.5)\n"
        "    def fill(self, level: float): self.data.level = level\n"
        "    def simulator(self, place): return Sim(place, self.settings)\n"
        "class Sim(TankSimulator):\n"
        "    def fill(self, level):\n"
        "        super().fill(level)\n"
        "        for _ in range(40): time.sleep(0.02)\n"
    )
    (tmp_path / "lab.toml").write_text('[instruments.tank]\nuse = "slow:Slow"')
    (tmp_path / "plan.json").write_text(json.dumps([Step("tank", "fill", {"level": 1}).to_json()]))
    files = ["--lab", tmp_path / "lab.toml", "--plan", tmp_path / "plan.json"]
    with start("run", *files, "--run-id", "r") as process:
        wait_until(lambda: any(path.stat().st_size for path in home.glob("simulators/*.json")))
        process.send_signal(signal.SIGSTOP)
        time.sleep(3)
        process.send_signal(signal.SIGCONT)
        process.communicate()
    assert record_of("show", "r")[1]["status"] == "done"


def test_map_keeps_physical_steps_in_order_and_halts_them_at_a_failure(make_agent, hardware):
    hardware.arm("clog", 22)
    steps = [ON, *(dose(n) for n in range(1, 31)), OFF]
    with make_agent(hardware.lab).open(yes=True) as run:
        receipts = run.map(steps, key="k", workers=4)
    assert hardware.sent() == ["switch_on", *(f"dose {n}" for n in range(1, 21))]
    assert [r.cause for r in receipts[20:24]] == [None, "driver", "halted", "halted"]
    assert not hardware.now()["on"]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_call_that_lands_after_its_stop_is_stopped_again(
    make_agent, hardware, tmp_path, monkeypatch, asynchronous
):
    monkeypatch.setattr(action, "_GRACE_SECONDS", 0.05)
    land = threading.Event()

    class Slow(Heater):
        @command("reversible", timeout=0.2)
        def switch_on(self):
            pass

        def driver(self, place):
            driver = super().driver(place)
            late = lambda *given, send=driver.perform: land.wait(60) and send(*given)  # noqa: E731
            driver.perform = partial(asyncio.to_thread, late) if asynchronous else late
            return driver

    lab = Lab({"heater": Slow(folder=str(tmp_path))})
    agent = make_agent(lab)
    record = agent.run(plan=[ON])
    assert (record.status, record.left_active) == ("waiting", ["heater"])
    assert "may still land" in agent.run(plan=[ON]).answer
    assert "NOT CONFIRMED: heater.switch_on may still land" in stop_everything(lab).answer
    land.set()
    wait_until(lambda: hardware.sent() == ["switch_on"] and not hardware.now()["on"])


def test_a_device_that_did_not_stop_and_reports_nothing_is_not_forgotten(make_agent):
    class Jammed(TrayDriver):
        def perform(self, *_):
            raise DeviceError("it jammed")

        stop = perform

    lab, _ = tray_lab()
    tray = lab.instruments["tray"]
    tray.driver, tray.active_states = lambda _: Jammed(tray), ["out"]
    agent = make_agent(lab)
    assert agent.run(plan=[Step("tray", "eject")]).left_active == ["tray"]
    assert "is faulted" in agent.run(plan=[Step("tray", "eject")]).answer
    assert stop_everything().answer.startswith("tray DID NOT STOP")


@pytest.mark.parametrize(("measures", "status"), [(False, "waiting"), (True, "done")])
def test_a_count_does_not_show_that_a_step_cut_short_was_whole(make_agent, measures, status):
    class Lamp(Instrument):
        class Chart(StateMachine):
            ready = State(initial=True)
            expose = ready.to.itself()

        class Data(BaseModel):
            meter: float = 0

        @command("irreversible", timeout=0.1)
        def expose(self, seconds: float):
            self.data.meter += seconds if measures else 1

        def driver(self, place):
            return Controller()

    class Controller(Driver):
        meter, stopped = 0, threading.Event()

        def read(self):
            return Reading(data={"meter": self.meter})

        def expose(self, seconds):
            self.meter += seconds if measures else 1
            self.stopped.wait(60)

        def stop(self):
            self.stopped.set()

    plan = [Step("lamp", "expose", {"seconds": 10})]
    assert make_agent(Lab({"lamp": Lamp()})).run(plan=plan, yes=True).status == status


def test_a_dose_that_was_retried_is_not_sent_again_when_the_code_is(make_agent, hardware):
    def script():
        with make_agent(hardware.lab).open("r", yes=True) as run:
            for _ in range(3):
                try:
                    return run.call("pump", "dose", {"volume": 1})
                except DeviceError:
                    hardware.calm()
        return None

    with hardware.opened() as state:
        state["dropping"] = 10**6
    assert script().outcome == "done"
    with pytest.raises(PersonNeeded, match="the same step was sent as r1"):
        script()
    assert hardware.sent() == ["dose 1"]


def test_a_step_in_doubt_is_not_retried_and_the_next_run_is_told_of_it(make_agent, hardware):
    hardware.arm("lost reply", 1)
    with suppress(PersonNeeded), make_agent(hardware.lab).open("r", yes=True) as run:
        for said in ("may or may not have run", "the same step is in doubt"):
            with pytest.raises(PersonNeeded, match=said):
                run.call("dropper", "drop", {"well": 1})
    assert hardware.sent() == ["drop 1"]
    again = make_agent(hardware.lab).run(plan=[Step("dropper", "drop", {"well": 1})], yes=True)
    assert "dropper.drop of the run r was still in doubt" in again.answer


def test_a_stop_is_not_confirmed_while_a_step_is_on_its_way(make_agent, hardware, tmp_path):
    sent, land = threading.Event(), threading.Event()

    class Slow(Pump):
        def driver(self, place):
            driver = super().driver(place)
            driver.perform = lambda *_: sent.set() or land.wait(60)
            return driver

    lab = Lab({"pump": Slow(folder=str(tmp_path))})
    run = threading.Thread(target=lambda: make_agent(lab).run(plan=[dose(1)], yes=True))
    run.start()
    sent.wait(60)
    record = stop_everything(lab)
    land.set()
    run.join(60)
    assert (record.status, "pump.dose may still land" in record.answer) == ("failed", True)
