"""A run has one way out, and is done only if all that it was asked for ran."""

import itertools

import pytest
from bench import OFF, ON, dose, outcomes
from langgraph.graph import START, StateGraph
from pydantic import BaseModel
from statemachine import State, StateMachine

from sciborg_graph import (
    Budget,
    DeviceError,
    Driver,
    Instrument,
    Lab,
    Reading,
    RunState,
    Step,
    command,
)
from sciborg_graph._journal.store import open_store
from sciborg_graph._report.verify import verify_run
from sciborg_graph.testing import ScriptedModel, ScriptedServer, call
from sciborg_instruments.detector import Detector

FINISH = call("finish", answer="I could not do all of it.")


def test_a_failed_run_stops_what_it_made_active_and_lists_the_rest(
    either_store, make_agent, hardware
):
    hardware.arm("clog", 2)
    record = make_agent(hardware.lab).run(plan=[ON, dose(1), dose(2), OFF], yes=True)
    assert record.answer.splitlines()[1:] == [
        "pump.dose(volume=1 mL) failed: it is jammed.",
        "Did not run: pump.dose(volume=2 mL); heater.switch_off().",
        "Stopped heater.",
    ]
    assert (record.status, record.left_active, hardware.now()["on"]) == ("failed", [], False)


def test_it_leaves_alone_and_names_what_another_made_active(make_agent, hardware):
    agent = make_agent(hardware.lab)
    agent.run(plan=[ON])
    hardware.arm("clog", 1)
    record = agent.run(plan=[dose(1), OFF], yes=True)
    assert (record.status, record.left_active, hardware.now()["on"]) == ("failed", ["heater"], True)


def test_a_run_that_loses_its_model_or_uses_up_a_budget_does_so_too(make_agent, hardware):
    on = call("heater__switch_on")
    with ScriptedServer([on, 401]) as server:
        lost = make_agent(hardware.lab, "m", base_url=server.url).run("Heat")
    assert (lost.resumable, hardware.now()["on"]) == (True, False)
    spent = make_agent(hardware.lab, ScriptedModel([on]), budget=Budget(model_calls=1)).run("Heat")
    assert ("budget" in spent.answer, hardware.now()["on"]) == (True, False)


def test_what_search_switched_on_it_switches_off(make_agent, tmp_path):
    steps = [Step("d", "mount", {"standard": "LaB6"}), Step("d", "expose", {"exposure": 1})]
    model = ScriptedModel([call("submit_plan", steps=[s.to_json() for s in steps]), "That is all."])
    record = make_agent(Lab({"d": Detector(folder=tmp_path, size=360)}), model).run("Expose LaB6")
    assert [step.command for step in record.steps if step.added] == [
        "open_shutter",
        "close_shutter",
    ]
    assert (record.status, record.left_active) == ("done", [])


@pytest.mark.parametrize(("again", "status"), [(1, "done"), (2, "failed")])
def test_only_the_same_step_makes_a_models_failure_good(make_agent, hardware, again, status):
    hardware.arm("clog", 1)
    model = ScriptedModel([call("pump__dose", volume=1), call("pump__dose", volume=again), FINISH])
    record = make_agent(hardware.lab, model).run("Dose", yes=True)
    assert (record.status, "pump.dose(volume=1 mL) failed" in record.answer) == (status, True)


@pytest.mark.parametrize(("volume", "status"), [("1 blorp", "done"), (-1, "refused")])
def test_a_model_may_mend_a_value_that_was_unreadable_but_not_one_out_of_bounds(
    make_agent, hardware, volume, status
):
    model = ScriptedModel([call("pump__dose", volume=volume), call("pump__dose", volume=1), FINISH])
    assert make_agent(hardware.lab, model).run("Dose", yes=True).status == status


def test_a_models_calls_that_were_dropped_are_owed(make_agent, hardware):
    calls = [call("pump__drain"), call("heater__switch_off"), call("pump__dose", volume=1)]
    record = make_agent(hardware.lab, ScriptedModel([calls, "That is all."])).run("Go", yes=True)
    assert (record.status, record.answer) == (
        "failed",
        "pump.drain() done [r1]\nNot sent, since it was so already: heater.switch_off().\n"
        "Did not run: pump.dose(volume=1 mL).\n\nNot checked:\n> That is all.",
    )


def test_the_next_of_several_like_doses_does_not_make_a_failed_one_good(make_agent, hardware):
    hardware.arm("clog", 2)
    with make_agent(hardware.lab).open("r", yes=True) as run:
        for _ in range(3):
            run.call("pump", "dose", {"volume": 1})
    assert make_agent().record("r").status == "failed"


def test_code_may_try_again_a_step_that_is_the_same_however_often_it_is_done(make_agent, hardware):
    hardware.arm("clog", 1)
    with make_agent(hardware.lab).open("r") as run:
        for _ in range(2):
            run.call("heater", "switch_on")
    record = make_agent().record("r")
    assert (record.status, outcomes(record)[0]) == ("done", ("switch_on", "failed"))


def workflow_of(node):
    return lambda nodes: (
        StateGraph(RunState).add_node("n", lambda s: node(nodes.run(s))).add_edge(START, "n")
    )


def test_a_workflow_that_swallows_a_question_is_not_done(make_agent, hardware):
    def node(run):
        try:
            run.call("pump", "dose", {"volume": 1})
        except Exception:
            return {"summary": "All dosed."}

    record = make_agent(hardware.lab, workflow=workflow_of(node)).run()
    assert (record.status, "Did not run: pump.dose(volume=1 mL)" in record.answer) == (
        "failed",
        True,
    )


def test_a_workflows_summary_is_marked_and_its_numbers_traced(make_agent, hardware):
    def node(run):
        run.map([dose(1.5), dose(2.5)], key="k")
        return {
            "summary": "Made 2 doses, of 1500 µL and 2.5 mL.\nThe last was 1.5 mL [r2], at 97%."
        }

    record = make_agent(hardware.lab, workflow=workflow_of(node)).run(yes=True)
    assert record.answer.splitlines()[:2] == [
        "On pump, dose ran twice.",
        "The workflow's own summary:",
    ]
    assert record.answer.endswith("In that summary, and in no receipt: 1.5 mL; 97%.")
    assert [(c["text"], c["source"]) for c in record.claims] == [
        ("1500 µL", "r1"),
        ("2.5 mL", "r2"),
    ]
    with open_store() as store:
        assert verify_run(store.ledger, record.run_id).altered is None


def test_the_last_plan_is_read_without_the_rest_of_the_run(make_agent, hardware, monkeypatch):
    from sciborg_graph._journal.ledger import Entry

    made, counts, rounds = itertools.count(), [], iter(range(30))
    build = Entry.__init__
    monkeypatch.setattr(Entry, "__init__", lambda *fields: (next(made), build(*fields))[1])

    def flow(nodes):
        def decide(state):
            before = next(made)
            nodes.last_plan(state)
            counts.append(next(made) - before)
            return {"plan": [ON.to_json(), OFF.to_json()] if next(rounds) < 29 else None}

        builder = StateGraph(RunState).add_node("decide", decide).add_edge(START, "decide")
        nodes.add_to(builder, after_plan="decide")
        return builder.add_conditional_edges("decide", lambda s: "plan" if s["plan"] else "report")

    assert make_agent(hardware.lab, workflow=flow).run().status == "done"
    assert counts[-1] == counts[2]


def test_a_models_word_on_the_lab_is_not_shown_once_the_way_out_has_changed_that(
    make_agent, hardware
):
    hardware.arm("clog", 2)
    script = [call("heater__switch_on"), call("pump__drain"), "It failed. The heater is hot."]
    record = make_agent(hardware.lab, ScriptedModel(script)).run("Go")
    assert ("is hot" in record.answer, record.answer.splitlines()[-1]) == (False, "Stopped heater.")


@pytest.mark.parametrize(
    ("plans", "status", "missing"),
    [((2, 1), "failed", 1), ((3, 1), "failed", 2), ((2, 2), "done", 0), ((2, 1, 1), "done", 0)],
)
def test_one_retry_makes_up_for_one_dose(make_agent, hardware, plans, status, missing):
    hardware.arm("clog", 1)
    script = [call("submit_plan", steps=[dose(1).to_json()] * count) for count in plans]
    record = make_agent(hardware.lab, ScriptedModel([*script, FINISH])).run("Dose", yes=True)
    assert hardware.sent() == ["dose 1"] * (plans[0] - missing)
    left_out = record.answer.partition("Did not run:")[2]
    assert (record.status, left_out.count("pump.dose")) == (status, missing)


def test_what_search_switched_on_is_off_after_its_plan_was_given_up(make_agent, hardware, tmp_path):
    hardware.arm("clog", 1)
    steps = [
        Step("d", "mount", {"standard": "LaB6"}),
        Step("d", "expose", {"exposure": 1}),
        dose(1),
    ]
    script = [call("submit_plan", steps=[s.to_json() for s in steps]), call("pump__dose", volume=1)]
    lab = Lab({"d": Detector(folder=tmp_path, size=360), **hardware.lab.instruments})
    record = make_agent(lab, ScriptedModel([*script, FINISH])).run("Expose and dose", yes=True)
    assert (record.status, record.left_active) == ("done", [])
    assert "Stopped d." in record.answer


def test_a_plan_begun_afresh_does_not_repeat_a_dose_unasked(make_agent, hardware):
    hardware.arm("clog", 2)
    plan = call("submit_plan", steps=[dose(1).to_json(), Step("pump", "drain").to_json()])
    record = make_agent(hardware.lab, ScriptedModel([plan, plan, FINISH])).run("Go", yes=True)
    assert (record.status, hardware.sent()) == ("waiting", ["dose 1"])
    assert "the same step was done as r1" in record.answer


@pytest.mark.parametrize(("hot", "moves"), [(True, False), (False, True), (False, False)])
def test_a_retry_counts_only_from_where_the_failed_step_began(make_agent, hot, moves):
    class Stage(Instrument):
        class Chart(StateMachine):
            cold = State(initial=True)
            hot = State()
            heat = cold.to(hot)
            jog = cold.to.itself() | hot.to.itself()
            stop = hot.to(cold)

        class Data(BaseModel):
            position: float = 0

        active_states = ["hot"]

        @command("reversible")
        def heat(self):
            pass

        @command("reversible")
        def jog(self):
            self.data.position += 1

        def driver(self, place):
            return Jamming()

    class Jamming(Driver):
        state, position, has_jammed = "cold", 0, False

        def read(self):
            return Reading([self.state], {"position": self.position})

        def heat(self):
            self.state = "hot"

        def jog(self):
            self.position += moves or self.has_jammed
            if not self.has_jammed:
                self.has_jammed = True
                raise DeviceError("it jammed")

        def stop(self):
            self.state = "cold"

    script = [*[call("stage__heat")] * hot, call("stage__jog"), call("stage__jog"), FINISH]
    record = make_agent(Lab({"stage": Stage()}), ScriptedModel(script)).run("Jog")
    assert record.status == ("failed" if hot or moves else "done")
    assert ("stage was stopped, and is now cold" in record.answer) == hot
