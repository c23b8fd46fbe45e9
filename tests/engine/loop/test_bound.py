"""LangGraph's habits, with a bound lab: on both savers, invoked and awaited."""

import asyncio
import itertools
import operator
import sqlite3
import threading
import time
from contextlib import nullcontext, suppress
from typing import Annotated, Any, TypedDict

import pytest
from cell_bench import at_the_reader, cell, doses, flaky_reader
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt

from sciborg_graph import DeviceError, InputError, LabState, PersonNeeded, StepFailed

RETRY = RetryPolicy(initial_interval=0.001, jitter=False)
ASKS = {"configurable": {"thread_id": "t"}}
YES = {"configurable": {"thread_id": "t", "yes": True}}


class State(LabState, total=False):
    volume: float
    seen: Annotated[list, operator.add]
    kept: Any


class Bench:
    """Builds one graph and calls it in either style.

    A node is a generator that yields each call of its lab, so that it serves as an `async def` too.
    """

    def __init__(self, make_agent, saver, is_async, path):
        self._make_agent, self.is_async, self._path = make_agent, is_async, str(path)
        self.saver = InMemorySaver()
        if saver == "sqlite":
            self.saver = SqliteSaver(sqlite3.connect(path, check_same_thread=False))
        self.use()

    def use(self, interlocks=(), **instruments):
        self.agent = self._make_agent(cell.make_cell(interlocks, **instruments))

    def node(self, script):
        def plain(state, config):
            steps, value = script(self.agent.bind(config), state), None
            try:
                while True:
                    value = steps.send(value)
            except StopIteration as end:
                return end.value

        async def awaited(state, config):
            steps, value, error = script(self.agent.abind(config), state), None, None
            try:
                while True:
                    call = steps.throw(error) if error else steps.send(value)
                    try:
                        value, error = await call, None
                    except Exception as raised:
                        error = raised
            except StopIteration as end:
                return end.value

        return awaited if self.is_async else plain

    def line(self, *scripts, **options):
        self.builder = StateGraph(State)
        for script in scripts:
            self.builder.add_node(script.__name__, self.node(script), **options)
        for source, target in itertools.pairwise([START, *(s.__name__ for s in scripts)]):
            self.builder.add_edge(source, target)
        return self.builder

    def call(self, method, *args, compiled=None, **options):
        def graph(saver):
            return self.builder.compile(saver, **compiled or {})

        async def on(saver):
            found = getattr(graph(saver), f"a{method}")(*args, **options)
            return [x async for x in found] if hasattr(found, "__aiter__") else await found

        async def awaited():
            if isinstance(self.saver, InMemorySaver):
                return await on(self.saver)
            async with AsyncSqliteSaver.from_conn_string(self._path) as saver:
                return await on(saver)

        if self.is_async:
            return asyncio.run(awaited())
        found = getattr(graph(self.saver), method)(*args, **options)
        return list(found) if hasattr(found, "__next__") else found

    def invoke(self, given, config=YES, **options):
        return self.call("invoke", given, config, **options)

    @property
    def record(self):
        return self.agent.record(YES)


@pytest.fixture(params=["memory-sync", "memory-async", "sqlite-sync", "sqlite-async"])
def bench(request, make_agent, tmp_path):
    saver, style = request.param.split("-")
    made = Bench(make_agent, saver, style == "async", tmp_path / "own.sqlite")
    yield made
    if saver == "sqlite":
        made.saver.conn.close()


def dye(lab, volume, well="A1"):
    return lab.handler.dispense(reagent="dye", wells=[well], volumes=[volume])


def dose(lab, state):
    yield dye(lab, state.get("volume", 10))
    reading = yield lab.reader.measure("A1")
    return {"seen": [reading.absorbance], "kept": reading} | (yield lab.update())


def test_a_loop_needs_no_keys_and_its_state_keeps_machines_and_receipts(bench, home):
    bench.line(dose).add_conditional_edges("dose", lambda s: END if s["seen"][2:] else "dose")
    bench.invoke({"volume": "0.02 mL"})
    state = bench.call("get_state", YES).values
    assert doses(home) == [("A1", 20)] * 3
    assert state["seen"] == [0.4424, 0.7869, 1.0553] and state["kept"] == {"absorbance": 1.0553}
    assert [each["receipt"] for each in state["receipts"]] == [f"r{n}" for n in range(1, 7)]
    assert state["machines"].keys() == {"handler", "arm", "shaker", "reader"}
    assert state["machines"]["handler"]["data"]["volumes"] == {"A1": 60}
    assert (bench.record.run_id, bench.record.status) == (state["run"], "done")
    bench.invoke({"volume": 5})
    assert doses(home)[3:] == [("A1", 5)] and bench.record.run_id != state["run"]


def test_send_reaches_a_subgraph_once_for_each_and_each_is_approved_apart(bench, home):
    def twice(lab, state):
        yield lab.handler.wash()
        yield dye(lab, state["volume"])

    inner = bench.line(twice).compile()
    bench.builder = StateGraph(TypedDict("Outer", {"seen": Annotated[list, operator.add]}))
    bench.builder.add_node("inner", inner)
    bench.builder.add_conditional_edges(
        START, lambda _: [Send("inner", {"volume": volume}) for volume in (1, 2, 2)]
    )
    state = bench.invoke({"seen": []}, ASKS)
    assert len(state["__interrupt__"]) == 3 and doses(home) == []
    while waiting := state.get("__interrupt__"):
        state = bench.invoke(Command(resume={waiting[0].id: True}), ASKS)
    assert sorted(doses(home)) == [("A1", 1), ("A1", 2), ("A1", 2)]
    assert (len(bench.record.steps), bench.record.status) == (6, "done")


def test_no_reply_slips_to_another_question(bench, home):
    def ask(lab, state):
        yield dye(lab, 1)
        volume = interrupt("How much?")
        yield dye(lab, volume)
        return {"kept": volume}

    bench.line(ask)
    assert bench.invoke({}, ASKS)["__interrupt__"][0].value["args"]["volumes"] == [1]
    assert bench.record.status == "waiting"
    assert bench.invoke(Command(resume="whatever"), ASKS)["__interrupt__"] and doses(home) == []
    assert bench.invoke(Command(resume=True), ASKS)["__interrupt__"][0].value == "How much?"
    assert (bench.record.status, bench.record.waiting["text"]) == ("waiting", "How much?")
    assert bench.invoke(Command(resume=7), ASKS)["__interrupt__"][0].value["args"]["volumes"] == [7]
    assert bench.invoke(Command(resume=True), ASKS)["kept"] == 7
    assert (doses(home), bench.record.status) == ([("A1", 1), ("A1", 7)], "done")


@pytest.mark.parametrize("given", [None, Command(resume=True)], ids=["nothing", "a yes too"])
def test_a_reply_from_elsewhere_approves_only_its_own_step(bench, home, given):
    def both(lab, state):
        yield dye(lab, 1)
        yield dye(lab, 2)

    bench.line(both)
    bench.invoke({}, ASKS)
    replying = threading.Thread(
        target=bench.agent.reply, args=[bench.record.run_id], kwargs={"yes": True}
    )
    replying.start()
    replying.join()
    assert bench.invoke(given, ASKS)["__interrupt__"][0].value["args"]["volumes"] == [2]
    with pytest.raises(StepFailed, match="a person declined it"):
        bench.invoke(Command(resume=False), ASKS)
    assert (doses(home), bench.record.status) == ([("A1", 1)], "refused")


def test_receipts_pass_through_subgraphs_and_runs_once_each(bench, home):
    bench.line(dose)
    inner = bench.builder.compile()
    bench.line(dose).add_sequence([("one", inner), ("two", inner)]).add_edge("dose", "one")
    assert [each["receipt"] for each in bench.invoke({})["receipts"]] == [
        f"r{n}" for n in range(1, 7)
    ]
    assert len(bench.invoke({})["receipts"]) == 2 * len(doses(home)) == 12


def test_a_lab_state_mixes_with_either_kind_of_typed_dict():
    class Goal(TypedDict):
        goal: float

    class Mixed(Goal, State, total=False):
        peak: float

    class Chat(Mixed, MessagesState):
        pass

    assert Chat.__required_keys__ == {"goal", "messages"} and "peak" in Chat.__optional_keys__
    builder = StateGraph(Chat).add_node("add", lambda state: {"seen": [state["goal"]]})
    graph = builder.add_edge(START, "add").compile()
    assert graph.invoke(Mixed(goal=2, seen=[1]))["seen"] == [1, 2]
    assert "receipts" in graph.get_input_jsonschema()["properties"]


def test_a_swallowed_interrupt_still_pauses(bench, home, caplog):
    def careless(lab, state):
        with suppress(Exception):
            yield dye(lab, 1)
        with suppress(Exception):
            yield lab.reader.open_lid()
        return {"kept": "went on"}

    bench.line(careless)
    assert bench.invoke({}, ASKS)["__interrupt__"] and at_the_reader(home) == []
    assert bench.invoke(Command(resume=True), ASKS)["kept"] == "went on"
    assert (doses(home), at_the_reader(home)) == ([("A1", 1)], ["open_lid"])
    assert "callback" not in caplog.text


def test_a_refusal_raises_stops_the_lab_and_can_be_mended(bench, home):
    def shake_and_dose(lab, state):
        yield dye(lab, 1, "B1")
        yield dye(lab, state["volume"])

    bench.line(dose, shake_and_dose)
    with pytest.raises(StepFailed, match="a well would overflow") as caught:
        bench.invoke({"volume": 200})
    assert (caught.value.receipt.outcome, bench.record.status) == ("refused", "refused")
    bench.call("update_state", YES, {"volume": 50})
    bench.invoke(None)
    assert doses(home) == [("A1", 200), ("B1", 1), ("A1", 50)]


def test_a_nodes_own_error_stops_what_the_run_made_active(bench):
    def crash(lab, state):
        yield lab.shaker.start(speed=200)
        raise ZeroDivisionError

    bench.line(crash)
    with pytest.raises(ZeroDivisionError):
        bench.invoke({})
    assert (bench.record.status, bench.record.state["shaker"]["states"]) == ("failed", ["still"])


def test_a_retry_takes_the_reading_again_and_not_the_dose(bench, home):
    bench.use(reader=flaky_reader(2))
    bench.line(dose, retry_policy=RETRY)
    assert bench.invoke({})["seen"] == [0.235]
    assert (doses(home), at_the_reader(home)) == ([("A1", 10)], ["measure"] * 3)
    assert bench.record.status == "done"


def test_a_retry_never_sends_a_failed_dose_again(bench):
    calls = []

    class Clogged(cell.HandlerSimulator):
        def dispense(self, **args):
            calls.append(args)
            raise DeviceError("the tip is clogged")

    handler = cell.Handler()
    handler.simulator = Clogged
    bench.use(handler=handler)
    bench.line(dose, retry_policy=RETRY)
    for given in ({}, None):
        with pytest.raises(StepFailed, match="clogged"):
            bench.invoke(given)
    assert (len(calls), bench.record.status) == (1, "failed")


def test_finally_runs_on_a_failure_and_not_on_a_pause(bench, home):
    def with_the_lid_open(lab, state):
        yield lab.reader.open_lid()
        try:
            interrupt("Ready?")
            yield dye(lab, 1)
        finally:
            yield lab.reader.close_lid()

    bench.line(with_the_lid_open)
    bench.invoke({}, ASKS)
    bench.invoke(Command(resume="yes"), ASKS)
    assert at_the_reader(home) == ["open_lid"]
    with pytest.raises(StepFailed, match="declined"):
        bench.invoke(Command(resume=False), ASKS)
    assert at_the_reader(home) == ["open_lid", "close_lid"]


@pytest.mark.parametrize("doses_first", [False, True])
def test_a_retry_does_not_count_on_what_a_clean_up_undid(bench, home, doses_first):
    def while_shaking(lab, state):
        if doses_first:
            yield dye(lab, 1)
        yield lab.shaker.start(speed=200)
        try:
            yield lab.reader.measure("A1")
        finally:
            yield lab.shaker.halt()

    bench.use(reader=flaky_reader(1))
    bench.line(while_shaking, retry_policy=RETRY)
    with pytest.raises(StepFailed) if doses_first else nullcontext():
        bench.invoke({})
    once = ["start", "measure", "halt"]
    assert [s.command for s in bench.record.steps] == (
        ["dispense", *once] if doses_first else once * 2
    )


def test_a_wait_keeps_its_deadline(bench, monkeypatch):
    def incubate(lab, state):
        yield lab.wait("1 h")

    def pause_once_it_waits(seconds):
        if seconds == 0.02:
            bench.agent.pause(bench.record.run_id)
        sleep(seconds)

    sleep, now = time.sleep, time.time
    bench.line(incubate)
    monkeypatch.setattr(time, "sleep", pause_once_it_waits)
    with pytest.raises(Exception, match="paused"):
        bench.invoke({})
    assert bench.record.status == "paused"
    bench.use()
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    bench.invoke(None)
    assert bench.record.status == "done"


def test_branches_on_two_instruments_run_side_by_side(bench):
    both = threading.Barrier(2, timeout=20)

    def meeting(instrument):
        def simulator(place):
            driver = type(instrument).simulator(instrument, place)
            perform = driver.perform
            driver.perform = lambda *call: (both.wait(), perform(*call))[1]
            return driver

        instrument.simulator = simulator
        return instrument

    def shake(lab, state):
        yield lab.shaker.start(speed=200)
        return (yield lab.update())

    def lid(lab, state):
        yield lab.reader.open_lid()
        return (yield lab.update())

    # Each shares an interlock with the arm.
    bench.use(cell.INTERLOCKS, shaker=meeting(cell.Shaker()), reader=meeting(cell.Reader()))
    bench.line(shake).add_node("lid", bench.node(lid)).add_edge(START, "lid")
    machines = bench.invoke({})["machines"]
    assert (machines["shaker"]["states"], machines["reader"]["states"]) == (["shaking"], ["open"])


def test_what_is_allowed_routes_and_steps_are_streamed(bench):
    def start(lab, state):
        yield lab.shaker.start(speed=200)

    def route(lab, state):
        return END if "move" in (yield lab.allowed()).arm else "halt"

    def halt(lab, state):
        yield lab.shaker.halt()

    bench.use(cell.INTERLOCKS)
    bench.line(start).add_node("halt", bench.node(halt))
    bench.builder.add_conditional_edges("start", bench.node(route))
    events = bench.call("stream", {}, YES, stream_mode="custom")
    assert [event["event"] for event in events] == ["step", "receipt"] * 2
    assert events[-1]["receipt"]["command"] == "halt"


def test_a_replay_reads_the_state_that_it_read_before(bench, home):
    def open_if_closed(lab, state):
        if "closed" in (yield lab.machines()).reader.states:
            yield lab.reader.open_lid()
        yield dye(lab, 1)
        yield lab.reader.close_lid()

    bench.line(open_if_closed)
    bench.invoke({}, ASKS)
    bench.invoke(Command(resume=True), ASKS)
    assert (at_the_reader(home), bench.record.status) == (["open_lid", "close_lid"], "done")


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("volume", [10, 30])
def test_a_fork_acts_on_the_world_as_it_is(bench, home, waits, volume):
    def rest(lab, state):
        yield lab.handler.wash()

    def last(lab, state):
        yield lab.handler.wash()
        if waits:
            interrupt("More?")

    bench.line(dose, rest, last)
    bench.invoke({"volume": 10})
    first = bench.record.run_id
    before = next(s for s in bench.call("get_state_history", YES) if s.next == ("dose",)).config
    fork = before if volume == 10 else bench.call("update_state", before, {"volume": volume})
    state = bench.invoke(None, {"configurable": fork["configurable"] | {"yes": True}})
    assert doses(home) == [("A1", 10), ("A1", volume)]
    assert state["machines"]["handler"]["data"]["volumes"] == {"A1": 10 + volume}
    assert state["run"] != first
    assert bench.agent.record(first).status == ("failed" if waits else "done")


def test_a_breakpoint_pauses_the_run_and_a_last_node_with_no_steps_ends_it(bench):
    bench.line(dose).add_node("think", lambda state: None).add_edge("dose", "think")
    bench.invoke({}, compiled={"interrupt_before": ["think"]})
    assert bench.record.status == "paused"
    bench.invoke(None)
    assert bench.record.status == "done"


def test_a_waiting_run_can_be_ended_and_then_takes_no_step(bench, home):
    bench.line(dose)
    bench.invoke({}, ASKS)
    assert bench.agent.end(bench.record.run_id).status == "failed"
    with pytest.raises(InputError, match="has ended"):
        bench.invoke(Command(resume=True), ASKS)
    assert doses(home) == []


def test_a_yes_given_after_a_stop_is_not_taken(bench, home):
    bench.line(dose)
    bench.invoke({}, ASKS)
    bench.agent.stop(bench.record.run_id)
    assert bench.invoke(Command(resume=True), ASKS)["__interrupt__"] and doses(home) == []
    bench.invoke(Command(resume=True), ASKS)
    assert doses(home) == [("A1", 10)]


def test_a_protocol_runs_inside_a_node(bench, home):
    def inner(lab, state):
        text = 'for v in [1, 2]:\n    handler.dispense(reagent="dye", wells=["A1"], volumes=[v])'
        return {"kept": (yield lab.run(protocol=text)).status}

    bench.line(inner)
    assert "Approve this protocol?" in bench.invoke({}, ASKS)["__interrupt__"][0].value["text"]
    assert bench.invoke(Command(resume=True), ASKS)["kept"] == "done"
    assert (doses(home), bench.record.status) == ([("A1", 1), ("A1", 2)], "done")


def test_a_graphs_own_interrupts_work_under_an_agent(bench, make_agent, home):
    def ask(lab, state):
        volume = interrupt({"ask": "volume"})
        yield dye(lab, volume)
        return {"kept": interrupt("Keep it?")}

    agent = make_agent(cell.make_cell(), workflow=bench.line(ask))
    record = agent.run(run_id="r")
    assert (record.status, record.waiting["text"]) == ("waiting", '{"ask": "volume"}')
    assert agent.resume("r", answer="12").waiting["kind"] == "approval"
    assert agent.resume("r", yes=True).waiting["text"] == "Keep it?"
    record = agent.resume("r", yes=True)
    assert (record.status, record.result["kept"], doses(home)) == ("done", True, [("A1", 12)])


def test_the_functional_api_binds_too(make_agent, home):
    agent = make_agent(cell.make_cell())

    @task
    def one(volume):
        return dye(agent.bind(), volume).receipt["receipt"]

    @entrypoint(InMemorySaver())
    def both(volumes):
        return [one(volume).result() for volume in volumes]

    both.invoke([3, 3], ASKS)
    both.invoke(Command(resume=True), ASKS)
    assert both.invoke(Command(resume=True), ASKS) == ["r1", "r2"]
    assert (doses(home), agent.record(ASKS).status) == ([("A1", 3)] * 2, "done")


def test_a_step_that_is_never_awaited_is_an_error(make_agent):
    agent = make_agent(cell.make_cell())

    async def forgetful(state):
        agent.abind().reader.open_lid().close()

    graph = StateGraph(State).add_node(forgetful).add_edge(START, "forgetful").compile()
    with pytest.raises(InputError, match="did not await its call of reader"):
        asyncio.run(graph.ainvoke({}))
    with pytest.raises(InputError, match="inside a node"):
        agent.bind(YES)


@pytest.mark.parametrize("awaited", [False, True])
def test_a_users_graph_keeps_its_history_and_its_delta_channel(make_agent, either_store, awaited):
    class Logged(TypedDict):
        log: Annotated[list, DeltaChannel(lambda log, writes: [*(log or []), *sum(writes, [])])]  # noqa: RUF017

    builder = StateGraph(Logged).add_node("note", lambda state: {"log": [len(state["log"])]})
    builder.add_edge(START, "note")
    builder.add_conditional_edges("note", lambda state: END if state["log"][3:] else "note")
    graph = make_agent().compile(builder)
    graph.invoke({"log": []}, ASKS)
    state = asyncio.run(graph.aget_state(ASKS)) if awaited else graph.get_state(ASKS)
    assert state.values["log"] == [0, 1, 2, 3]
    assert len(list(graph.get_state_history(ASKS))) == 6


def test_an_open_run_is_replied_to_and_left_from_another_thread(make_agent, home):
    agent = make_agent(cell.make_cell())
    args = {"reagent": "dye", "wells": ["A1"], "volumes": [4]}

    def elsewhere(work):
        return asyncio.run(asyncio.to_thread(work))

    block = agent.open("r")
    run = block.__enter__()
    with pytest.raises(PersonNeeded):
        run.call("handler", "dispense", args, key="dose")
    elsewhere(lambda: agent.reply("r", yes=True))
    run.call("handler", "dispense", args, key="dose")
    elsewhere(lambda: block.__exit__(None, None, None))
    assert (agent.record("r").status, doses(home)) == ("done", [("A1", 4)])
