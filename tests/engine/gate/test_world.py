"""Resume checks that the world is the one that it left."""

from contextlib import suppress
from typing import Annotated

import pytest
from bench import OFF, ON, dose

from sciborg_evals._crash.bench import Heater, Logged, Pump
from sciborg_graph import Agent, Lab, PersonNeeded, Step, Unit, command

DRAIN = Step("pump", "drain")


@pytest.fixture
def stopped_hot(make_agent, hardware):
    """A run that was stopped once it had switched the heater on."""

    def stop(event):
        if event["event"] == "receipt":
            first.stop()

    first = make_agent(Lab.load(hardware.file), on_event=stop)
    assert first.run(plan=[ON, dose(1), OFF, dose(2)], yes=True, run_id="r").status == "stopped"
    agent = make_agent(hardware.lab)
    assert "heater is not as the run left it: it is cold, not hot" in agent.resume("r").answer
    return agent


def test_the_lab_can_be_put_back(stopped_hot, hardware):
    stopped_hot.run(plan=[ON])
    assert stopped_hot.resume("r").status == "done"
    assert hardware.sent() == ["switch_on", "switch_on", "dose 1", "switch_off", "dose 2"]


def test_it_can_go_on_as_it_is_but_is_then_not_done(stopped_hot, hardware):
    record = stopped_hot.resume("r", yes=True)
    assert (record.status, hardware.sent()) == ("refused", ["switch_on", "dose 1", "dose 2"])
    assert "switch_off refused: it is cold" in record.answer


def test_it_can_be_ended(stopped_hot):
    record = stopped_hot.resume("r", no=True)
    assert "Did not run: heater.switch_off(); pump.dose(volume=2 mL)." in record.answer


def test_a_heater_that_trips_in_mid_run_is_noticed(make_agent, hardware):
    def trip(event):
        if event["event"] == "receipt" and event["receipt"]["command"] == "drain":
            hardware.do(Logged("heater", "trip", {}, None, None, False))

    record = make_agent(hardware.lab, on_event=trip).run(plan=[ON, DRAIN, dose(1)], yes=True)
    assert (record.status, "dose 1" in hardware.sent()) == ("waiting", False)


class InLitres(Pump):
    @command("irreversible")
    def dose(self, volume: Annotated[float, Unit("L")]):
        self.data.total += volume


@pytest.mark.parametrize("change", ["unit", "address"])
def test_another_declaration_or_address_is_put_to_a_person(make_agent, hardware, tmp_path, change):
    make_agent(hardware.lab).run(plan=[dose(1)], run_id="r")
    (tmp_path / "next door").mkdir()
    pump = (
        InLitres(folder=str(tmp_path)) if change == "unit" else Pump(folder=f"{tmp_path}/next door")
    )
    agent = make_agent(Lab({"pump": pump}))
    record = agent.resume("r", yes=True)
    assert (record.status, hardware.sent()) == ("waiting", [])
    assert {"unit": "and is irreversible [volume (L)]", "address": "next door"}[
        change
    ] in record.answer
    assert agent.resume("r", yes=True).status == "done"


def test_an_interlock_added_to_the_lab_file_holds_and_one_removed_is_asked_about(hardware):
    rule = '[[interlocks]]\nreason = "too hot"\nforbid = ["pump"]\nwhile = {heater = "hot"}\n'
    plain = hardware.file.read_text()
    for run, before, after, said in (("a", "", rule, "forbids it"), ("b", rule, "", "is gone")):
        hardware.file.write_text(plain + before)
        with Agent(Lab.load(hardware.file)) as agent:
            agent.run(plan=[dose(1)] if before else [ON, dose(1)], run_id=run)
        hardware.file.write_text(plain + after)
        with Agent.for_run(run) as agent:
            assert said in agent.resume(run, yes=True).answer
    assert hardware.sent() == []


@pytest.mark.parametrize("approve", [True, False])
def test_a_heater_left_on_at_an_earlier_address_is_stopped_or_named(
    make_agent, hardware, tmp_path, approve
):
    with pytest.raises(PersonNeeded), make_agent(hardware.lab).open("r") as run:
        run.map([ON, dose(1)], key="k")
    (tmp_path / "next door").mkdir()
    agent = make_agent(
        Lab(hardware.lab.instruments | {"heater": Heater(folder=f"{tmp_path}/next door")})
    )
    for _ in range(2):
        with suppress(PersonNeeded), agent.open("r") as run:
            run.map([ON, dose(1)], key="k")
        if agent.record("r").waiting:
            agent.reply("r", yes=approve, no=not approve)
    record = agent.record("r")
    assert (hardware.now()["on"], record.left_active) == (
        (True, ["heater"]) if approve else (False, [])
    )
    assert record.answer.endswith("heater (at its earlier address).")


def test_a_script_is_told_of_a_change_to_an_instrument_that_it_had_yet_to_use(
    make_agent, hardware, tmp_path
):
    with pytest.raises(KeyError), make_agent(hardware.lab).open("r", yes=True):
        raise KeyError
    agent = make_agent(Lab({"pump": InLitres(folder=str(tmp_path))}))
    with pytest.raises(PersonNeeded, match="pump is not as it was"), agent.open("r") as run:
        run.call("pump", "dose", {"volume": 1})


def test_a_run_waits_for_an_instrument_that_has_left_the_lab(make_agent, hardware):
    make_agent(hardware.lab).run(plan=[dose(1)], run_id="r")
    record = make_agent(Lab({"doser": hardware.lab.instruments["pump"]})).resume("r", yes=True)
    assert (record.resumable, "Put the lab back" in record.answer) == (True, True)
    assert make_agent(hardware.lab).resume("r").status == "done"
