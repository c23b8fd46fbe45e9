"""A subgraph or a task inside a node that runs again: no dose is sent twice."""

import asyncio
import itertools
from typing import TypedDict

import pytest
from cell_bench import at_the_reader, cell, doses, flaky_reader
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from sciborg_graph import InputError, StepFailed
from sciborg_graph._agent import engine_of
from sciborg_graph._loop.bound.invocations import task_of

RETRY = RetryPolicy(initial_interval=0.001, jitter=False)
YES = {"configurable": {"thread_id": "t", "yes": True}}
DOSE = ("A1", 5)


class State(TypedDict, total=False):
    count: int


def line(*nodes, **options):
    builder, names = StateGraph(State), [f"n{number}" for number in range(len(nodes))]
    for name, node in zip(names, nodes, strict=True):
        builder.add_node(name, node, **options)
    for source, target in itertools.pairwise([START, *names]):
        builder.add_edge(source, target)
    return builder


def retried(node, attempts=3):
    return line(node, retry_policy=RETRY._replace(max_attempts=attempts)).compile(InMemorySaver())


def failing(times):
    count = itertools.count()

    def fail(state=None):
        if next(count) < times:
            raise ConnectionError("the LIMS is down")

    return fail


@pytest.fixture
def agent(make_agent):
    return make_agent(cell.make_cell([], reader=flaky_reader(1)))


@pytest.fixture
def dose(agent):
    def dose(state):
        agent.bind().handler.dispense(reagent="dye", wells=["A1"], volumes=[5])
        return {"count": state.get("count", 0) + 1}

    return dose


@pytest.mark.parametrize("awaited", [False, True])
def test_a_retried_subgraph_replays_its_loop_and_reads_again(agent, dose, home, awaited):
    inner = line(dose).add_conditional_edges("n0", lambda s: END if s["count"] > 1 else "n0")
    middle = line(inner.compile(), lambda _: agent.bind().reader.measure("A1") and None, failing(1))
    graph = retried(middle.compile())
    asyncio.run(graph.ainvoke({}, YES)) if awaited else graph.invoke({}, YES)
    assert (doses(home), agent.record(YES).status) == ([DOSE] * 2, "done")
    readings = [step.outcome for step in agent.record(YES).steps if step.command == "measure"]
    assert readings == ["failed", "done", "done"]


@pytest.mark.parametrize("kind", ["graph", "task", "tasks at once"])
def test_a_retry_replays_the_calls_that_it_made_and_sends_the_next(agent, dose, home, kind):
    inner, dosing, fail = line(dose).compile(), task(dose), failing(2)

    def send(times):
        if kind == "tasks at once":
            return [each.result() for each in [dosing({}) for _ in range(times)]]
        return [inner.invoke({}) if kind == "graph" else dosing({}).result() for _ in range(times)]

    retried(lambda _: {"count": len([send(2), fail(), send(1)])}).invoke({}, YES)
    assert (doses(home), agent.record(YES).status) == ([DOSE] * 3, "done")


def test_a_failed_subgraph_goes_on_after_each_update_state(agent, dose, home):
    before = iter([lambda: None, failing(1), lambda: None])
    inner = line(lambda _: next(before)(), dose, failing(1)).compile()
    graph = line(lambda _: None, inner).compile(InMemorySaver())
    for given in ({}, None):
        with pytest.raises(ConnectionError):
            graph.invoke(given, YES)
        graph.update_state(YES, {"count": 7}, as_node="n0")
    graph.invoke(None, YES)
    assert (doses(home), agent.record(YES).status) == ([DOSE], "done")


@pytest.mark.parametrize("kind", ["history", "thread", "node's with_retry", "graph's with_retry"])
def test_a_retry_that_cannot_be_replayed_is_refused(dose, home, kind):
    inner, fail = line(dose, failing(1)), failing(1)
    other = {"configurable": {"thread_id": "other", "yes": True}}
    twice = {"wait_exponential_jitter": False, "stop_after_attempt": 2}
    node = RunnableLambda(lambda state: [dose(state), fail()][0]).with_retry(**twice)
    graph = {
        "history": retried(inner.compile(checkpointer=True)),
        "thread": retried(lambda _: inner.compile(InMemorySaver()).invoke({}, other)),
        "node's with_retry": line(node).compile(),
        "graph's with_retry": inner.compile().with_retry(**twice),
    }[kind]
    with pytest.raises(InputError, match="nothing was sent"):
        graph.invoke({}, YES)
    assert doses(home) == [DOSE]


def test_a_retry_that_has_lost_count_is_refused_and_a_resume_goes_on(agent, dose, home):
    dosing, fail = task(dose), failing(1)
    graph = retried(lambda _: [dosing({}).result(), interrupt("Go on?"), fail()][0], 2)
    graph.invoke({}, YES)
    with pytest.raises(InputError, match="cannot tell"):
        graph.invoke(Command(resume=True), YES)
    graph.invoke(None, YES)
    assert doses(home) == [DOSE]


def test_a_resume_finds_its_run_while_other_branches_begin(agent, dose, home, monkeypatch):
    ledger, fail = engine_of(agent).ledger, failing(1)
    recall = ledger.recall

    def node(state, config):
        def beside_a_new_branch(name):
            task_of(config).invocation.first_tasks.add(f"beside {name}")
            return None if name.startswith("left:") else recall(name)

        with monkeypatch.context() as patch:
            patch.setattr(ledger, "recall", beside_a_new_branch)
            dose(state)
        fail()

    graph = line(node).compile(InMemorySaver())
    with pytest.raises(ConnectionError):
        graph.invoke({}, YES)
    graph.update_state(YES, {"count": 1}, as_node=START)
    graph.invoke(None, YES)
    assert (doses(home), agent.record(YES).status) == ([DOSE], "done")


def test_a_retry_does_not_count_on_a_subgraphs_step_that_a_clean_up_undid(agent, home):
    opening, fail = line(lambda _: agent.bind().reader.open_lid() and None).compile(), failing(1)

    def node(state):
        opening.invoke({})
        try:
            fail()
            agent.bind().arm.move(to="reader")
        finally:
            agent.bind().reader.close_lid()

    with pytest.raises(StepFailed, match="cannot go on"):
        retried(node).invoke({}, YES)
    assert at_the_reader(home) == ["open_lid", "close_lid"]
