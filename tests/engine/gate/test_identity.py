"""A step is its key, instrument, command and arguments."""

import operator
import time
from typing import Annotated

import pytest
from bench import OFF, ON, dose
from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy, Send

from sciborg_graph import InputError, RunState, Step


def test_a_key_that_comes_again_with_other_arguments_is_refused(make_agent, hardware):
    with make_agent(hardware.lab).open(yes=True) as run:
        first = run.call("pump", "dose", {"volume": 1}, key="k")
        assert run.call("pump", "dose", {"volume": "1000 µL"}, key="k") == first
        with pytest.raises(InputError, match=r"belongs to pump.dose\(volume=1\)"):
            run.call("pump", "dose", {"volume": 2}, key="k")
    record = make_agent().record(run.id)
    assert (hardware.sent(), record.status) == (["dose 1"], "failed")
    assert "Did not run: pump.dose(volume=2 mL)" in record.answer


def test_a_run_id_or_a_childs_key_takes_no_other_plan(make_agent, hardware):
    agent = make_agent(hardware.lab)
    thread = {"configurable": {"thread_id": "t"}}
    agent.graph.invoke({"plan": [dose(1).to_json()], "run_id": "r", "yes": True}, thread)
    with pytest.raises(InputError, match="exists already"):
        agent.graph.invoke({"plan": [dose(2).to_json()], "run_id": "r", "yes": True}, thread)
    with pytest.raises(InputError, match="a plan of its own"), agent.open("r"):
        pass
    with pytest.raises(InputError, match="another request or plan"), agent.open(yes=True) as run:
        run.child(plan=[dose(3)], key="c")
        run.child(plan=[dose(4)], key="c")
    assert hardware.sent() == ["dose 1", "dose 3"]


class Counting(RunState, total=False):
    made: Annotated[int, operator.add]


def doses(nodes):
    """Nine: a loop of three, whose node is a subgraph too, and then three branches."""

    def one(state):
        assert nodes.run(state).call("pump", "dose", {"volume": 1}).outcome == "done"
        return {"made": 1}

    inner = StateGraph(Counting).add_node("one", one).add_edge(START, "one").compile()
    builder = StateGraph(Counting)
    builder.add_node("loop", one).add_node("branch", one)
    builder.add_node("nested", lambda state: {"made": inner.invoke(state | {"made": 0})["made"]})
    builder.add_edge(START, "loop").add_edge("loop", "nested").add_edge("branch", END)
    builder.add_conditional_edges(
        "nested", lambda state: "loop" if state["made"] < 6 else [Send("branch", state)] * 3
    )
    return builder


@pytest.mark.parametrize("checkpoints_lost", [False, True])
def test_calls_with_no_key_are_apart_in_every_round_and_the_same_on_replay(
    make_agent, hardware, home, checkpoints_lost
):
    with make_agent(hardware.lab, workflow=doses) as agent:
        record = agent.run(run_id="r")
    while record.status == "waiting":
        for path in home.glob("checkpoints.sqlite*") if checkpoints_lost else ():
            path.unlink()
        with make_agent(hardware.lab, workflow=doses) as agent:
            record = agent.resume("r", yes=True)
    assert (record.status, len(record.steps), hardware.sent()) == ("done", 9, ["dose 1"] * 9)


def test_a_node_that_is_retried_sends_nothing_twice(make_agent, hardware):
    tries = []

    def flaky(nodes):
        def node(state):
            for _ in range(2):
                nodes.run(state).call("pump", "dose", {"volume": 1})
            tries.append(1)
            if len(tries) < 3:
                raise ConnectionError
            return {}

        retry = RetryPolicy(initial_interval=0, jitter=False)
        return StateGraph(RunState).add_node("n", node, retry_policy=retry).add_edge(START, "n")

    assert make_agent(hardware.lab, workflow=flaky).run(yes=True).status == "done"
    assert (len(tries), hardware.sent()) == (3, ["dose 1"] * 2)


def test_a_workflows_run_is_not_resumed_by_another_graph(make_agent, hardware):
    make_agent(hardware.lab, workflow=doses).run(run_id="r")
    with pytest.raises(InputError, match="is of the workflow"):
        make_agent(hardware.lab).resume("r", yes=True)


def test_stop_is_sent_whatever_its_key(make_agent, hardware):
    with make_agent(hardware.lab).open() as run:
        for number in range(2):
            run.call("heater", "switch_on", key=f"on{number}")
            assert run.call("heater", "stop", key="on0").outcome == "done"
            assert not hardware.now()["on"]


def test_receipt_ids_are_unique_in_a_conversation(either_store, make_agent, hardware, monkeypatch):
    agent, now = make_agent(hardware.lab), time.time
    agent.run(plan=[ON, OFF, dose(1)], run_id="first", conversation="c")
    monkeypatch.setattr(time, "time", lambda: now() - 3600)
    between = agent.run(plan=[Step("pump", "drain")], conversation="c")
    first = agent.resume("first", yes=True)
    assert [step.receipt for step in (*first.steps, *between.steps)] == ["r1", "r2", "r4", "r3"]


def test_a_step_has_its_times_and_its_approver(make_agent, hardware):
    agent = make_agent(hardware.lab)
    agent.run(plan=[Step("pump", "drain"), dose(1)], run_id="r")
    drained, dosed = agent.resume("r", yes=True).to_json()["steps"]
    assert drained["started"] < drained["ended"] < dosed["started"] < dosed["ended"]
    assert (drained["approved_by"], dosed["approved_by"] in (None, "in advance")) == (None, False)
    assert agent.run(plan=[dose(1)], yes=True).steps[0].approved_by == "in advance"
