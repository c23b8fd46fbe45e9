"""A graph that is edited, given up or interrupted in mid-run: each step is sent as often as meant."""

import asyncio
from typing import TypedDict

import pytest
from cell_bench import cell, doses, flaky_reader
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from sciborg_graph import StepFailed

YES = {"configurable": {"thread_id": "t", "yes": True}}
ASKS = {"configurable": {"thread_id": "t"}}
GO_ON = Command(resume=True)


class State(TypedDict, total=False):
    count: int


def graph_of(edges, saved=True, **nodes):
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node)
    builder.add_edge(START, next(iter(nodes)))
    for source, target in edges.split():
        builder.add_edge(source, target)
    return builder.compile(InMemorySaver() if saved else None)


def idle(state):
    return None


def dose(lab):
    lab.handler.dispense(reagent="dye", wells=["A1"], volumes=[5])


def sent(agent):
    return [step.command for step in agent.record(YES).steps]


@pytest.fixture
def agent(make_agent):
    return make_agent(cell.make_cell([]))


def test_a_round_that_was_completed_by_hand_lends_no_receipt_to_the_next(agent):
    def node(state):
        dose(agent.bind())
        agent.bind().reader.measure("A1")
        interrupt("Review")

    graph = graph_of("aa", a=node)
    graph.invoke({}, YES)
    for count in (1, 2):
        graph.update_state(YES, {"count": count}, as_node="a")
        assert "update_state" in graph.invoke(None, YES)["__interrupt__"][0].value["text"]
        assert sent(agent) == ["dispense", "measure"] * count
        graph.invoke(GO_ON, YES)
    assert sent(agent) == ["dispense", "measure"] * 3


@pytest.mark.parametrize("updates", [1, 2])
def test_an_update_does_not_repeat_a_finished_branch(agent, home, updates):
    graph = graph_of(
        "px py", p=idle, x=lambda _: dose(agent.bind()), y=lambda _: interrupt("?") and None
    )
    graph.invoke({}, YES)
    for count in range(updates):
        graph.update_state(YES, {"count": count}, as_node="p")
    graph.invoke(None, YES)
    graph.invoke(GO_ON, YES)
    assert (len(doses(home)), agent.record(YES).status) == (1, "done")


def test_an_update_at_a_breakpoint_leaves_the_next_round_new(agent, home):
    graph = graph_of("aa", a=lambda _: dose(agent.bind()))
    graph.invoke({}, YES, interrupt_after=["a"])
    graph.update_state(YES, {"count": 1})
    graph.invoke(None, YES, interrupt_after=["a"])
    assert len(doses(home)) == 2


def test_a_step_that_was_done_after_going_back_is_not_owed(agent, home):
    graph = graph_of("ab bc", a=idle, b=idle, c=lambda _: dose(agent.bind()))
    graph.invoke({}, ASKS)
    graph.update_state(ASKS, {"count": 1}, as_node="a")
    graph.invoke(None, ASKS)
    graph.invoke(GO_ON, ASKS)
    assert (len(doses(home)), agent.record(ASKS).status) == (1, "done")


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize("kind", ["task", "graph"])
def test_a_clean_up_in_a_task_or_subgraph_waits_for_the_resume(agent, kind, awaited):
    def halt(state):
        agent.bind().shaker.halt()

    async def ahalt(state):
        await agent.abind().shaker.halt()

    def node(state):
        agent.bind().shaker.start(speed=200)
        try:
            interrupt("Ready?")
            dose(agent.bind())
        finally:
            task(halt)({}).result() if kind == "task" else inner.invoke({})

    async def anode(state):
        await agent.abind().shaker.start(speed=200)
        try:
            interrupt("Ready?")
            await agent.abind().handler.dispense(reagent="dye", wells=["A1"], volumes=[5])
        finally:
            await (task(ahalt)({}) if kind == "task" else inner.ainvoke({}))

    inner = graph_of("", saved=False, h=ahalt if awaited else halt)
    graph = graph_of("", a=anode if awaited else node)
    for given, expected in (({}, ["start"]), (GO_ON, ["start", "dispense", "halt"])):
        asyncio.run(graph.ainvoke(given, YES)) if awaited else graph.invoke(given, YES)
        assert sent(agent) == expected
    assert agent.record(YES).status == "done"


def test_a_resume_after_the_engines_stop_asks_and_tells_of_it(make_agent):
    agent = make_agent(cell.make_cell([], reader=flaky_reader(1)))

    def node(state):
        agent.bind().shaker.start(speed=200)
        agent.bind().reader.measure("A1")

    graph = graph_of("", a=node)
    with pytest.raises(StepFailed):
        graph.invoke({}, YES)
    assert "not as the run left it" in graph.invoke(None, YES)["__interrupt__"][0].value["text"]
    graph.invoke(GO_ON, YES)
    assert "shaker was stopped part-way" in agent.record(YES).answer


def test_a_new_input_ends_the_waiting_run_though_it_takes_no_step(agent):
    def node(state):
        if state["count"]:
            agent.bind().shaker.start(speed=200)
            interrupt("Ready?")

    graph = graph_of("", a=node)
    graph.invoke({"count": 1}, YES)
    graph.invoke({"count": 0}, YES)
    record = agent.record(YES)
    assert (record.status, record.state["shaker"]["states"]) == ("failed", ["still"])
