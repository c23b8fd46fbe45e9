"""Someone else's agent, behind the gate."""

import asyncio
import json
import sqlite3

import pytest
from cell_bench import at_the_reader, cell, doses, flaky_reader
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware as Reviewer
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy

from sciborg_graph import InputError

THREAD = {"configurable": {"thread_id": "t"}}
YES = {"configurable": {"thread_id": "t", "yes": True}}
ASK = {"messages": [{"role": "user", "content": "Dose and read A1"}]}
DOSE = ("handler__dispense", {"reagent": "dye", "wells": ["A1"], "volumes": ["0.01 mL"]})
MEASURE = ("reader__measure", {"well": "A1"})
OPEN, CLOSE = ("reader__open_lid", {}), ("reader__close_lid", {})


def calling(*calls, **about):
    made = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(calls)]
    return AIMessage("", tool_calls=made, **about)


class Script(BaseChatModel):
    replies: list
    offered: list = []

    @property
    def _llm_type(self):
        return "script"

    def bind_tools(self, tools, **_):
        self.offered.append({tool.name for tool in tools})
        return self

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self.replies.pop(0))])


@pytest.fixture(params=["memory-sync", "memory-async", "sqlite-sync", "sqlite-async"])
def chat(request, make_agent):
    """Gives a function that invokes a new LangChain agent, and the Agent behind it."""
    kind, style = request.param.split("-")
    connection = sqlite3.connect(":memory:", check_same_thread=False)

    def begin(model, *, bare=False, **instruments):
        agent = make_agent(cell.make_cell([], **instruments))
        saver = InMemorySaver() if kind == "memory" else SqliteSaver(connection)
        if request.param == "sqlite-async":
            saver = agent.compile(
                StateGraph(dict).add_node("a", lambda _: {}).add_edge(START, "a")
            ).checkpointer
        how = {"tools": agent.tools()} if bare else {"middleware": [agent.middleware()]}
        graph = create_agent(model, checkpointer=saver, **how)
        if style == "async":
            return lambda given: asyncio.run(graph.ainvoke(given, THREAD)), agent
        return lambda given: graph.invoke(given, THREAD), agent

    yield begin
    connection.close()


def test_the_middleware_offers_what_is_allowed_asks_and_gives_the_account(chat, home):
    model = Script(replies=[calling(OPEN), calling(CLOSE, DOSE, MEASURE), AIMessage("It is 9.9.")])
    invoke, agent = chat(model)
    assert invoke(ASK)["__interrupt__"][0].value["args"]["volumes"] == [10]
    assert (agent.record(THREAD).status, doses(home)) == ("waiting", [])
    state = invoke(Command(resume=True))
    assert "reader__measure" in model.offered[0] - model.offered[1]
    assert "reader__close_lid" in model.offered[1] - model.offered[0]
    assert (doses(home), at_the_reader(home)) == (
        [("A1", 10)],
        ["open_lid", "close_lid", "measure"],
    )
    checked, _, prose = state["messages"][-1].text.partition("Not checked")
    assert "0.235" in checked and "9.9" not in checked and "It is 9.9." in prose
    assert agent.record(state["run"]).status == "done"


def test_a_tool_that_was_not_offered_is_refused_and_the_calls_after_it_are_not_sent(chat, home):
    replies = [calling(OPEN), calling(MEASURE, CLOSE), AIMessage("All done.")]
    invoke, agent = chat(Script(replies=replies))
    state = invoke(ASK)
    assert [message.status for message in state["messages"][-3:-1]] == ["error", "error"]
    assert at_the_reader(home) == ["open_lid"]
    assert "measure refused" in state["account"] and "close_lid" in state["account"]
    assert agent.record(THREAD).status == "refused"


def test_a_models_retry_makes_a_failed_reading_good(chat):
    replies = [calling(MEASURE), calling(MEASURE), AIMessage("Read.")]
    invoke, agent = chat(Script(replies=replies), reader=flaky_reader(1))
    invoke(ASK)
    record = agent.record(THREAD)
    assert ([step.outcome for step in record.steps], record.status) == (["failed", "done"], "done")


@pytest.mark.parametrize(
    "end", [{"finish_reason": "length"}, {"finish_reason": "abort"}, {"stopReason": "max_tokens"}]
)
def test_a_call_in_a_reply_that_was_cut_off_is_not_sent(chat, home, end):
    cut = calling(OPEN, response_metadata=end)
    invoke, agent = chat(Script(replies=[cut, AIMessage("Opened.")]))
    assert "Nothing ran" in invoke(ASK)["account"]
    assert (at_the_reader(home), agent.record(THREAD).status) == ([], "failed")


def test_bare_tools_ask_for_approval_and_take_one_call_at_a_time(chat, home):
    replies = [calling(DOSE, MEASURE), calling(MEASURE), AIMessage("Done.")]
    invoke, agent = chat(Script(replies=replies), bare=True)
    assert len(invoke(ASK)["__interrupt__"]) == 1 and at_the_reader(home) == []
    messages = invoke(Command(resume=True))["messages"]
    assert json.loads(messages[-2].text)["result"] == {"absorbance": 0.235}
    assert (doses(home), at_the_reader(home)) == ([("A1", 10)], ["measure"])
    assert agent.record(THREAD).status == "done"


def test_a_tool_node_refuses_what_is_malformed(make_agent, home):
    agent = make_agent(cell.make_cell([]))
    builder = StateGraph(MessagesState).add_node("tools", ToolNode(agent.tools(["reader"])))
    graph = builder.add_edge(START, "tools").compile()
    calls = calling(("reader__measure", {"well": "A1", "units": "nm"}), OPEN)
    first, second = graph.invoke({"messages": [calls]})["messages"][1:]
    assert "there is no argument 'units'" in first.text and "one call at a time" in second.text
    assert at_the_reader(home) == []


def test_an_exported_graph_takes_its_servers_checkpointer(make_agent, home):
    agent = make_agent(cell.make_cell([]))
    exported = agent.export()
    assert exported.checkpointer is None
    served = exported.copy({"checkpointer": InMemorySaver()})
    plan = [{"instrument": "handler", "command": "dispense", "args": DOSE[1]}]
    assert asyncio.run(served.ainvoke({"plan": plan}, THREAD))["__interrupt__"]
    assert served.get_state(THREAD, subgraphs=True).next == ("approve",)
    assert asyncio.run(served.ainvoke(Command(resume=True), THREAD))["status"] == "done"
    assert doses(home) == [("A1", 10)]


def test_a_breakpoint_before_the_tools_comes_before_the_labs_calls(make_agent, home):
    gate, model = make_agent(cell.make_cell([])), Script(replies=[calling(OPEN), AIMessage("Ok.")])
    graph = create_agent(
        model,
        middleware=[gate.middleware()],
        checkpointer=InMemorySaver(),
        interrupt_before=["tools"],
    )
    graph.invoke(ASK, THREAD)
    assert (at_the_reader(home), gate.record(THREAD).status) == ([], "paused")
    graph.invoke(None, THREAD)
    assert (at_the_reader(home), gate.record(THREAD).status) == (["open_lid"], "done")


@pytest.mark.parametrize("order", [1, -1])
def test_a_reviewer_rejects_and_edits_calls_wherever_it_is_listed(make_agent, home, order):
    gate, reviewer = make_agent(cell.make_cell([])), Reviewer({OPEN[0]: True, DOSE[0]: True})
    model = Script(replies=[calling(MEASURE, DOSE, OPEN), AIMessage("Ok.")])
    middleware = [gate.middleware(), reviewer][::order]
    graph = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    graph.invoke(ASK, YES)
    edited = {"name": DOSE[0], "args": DOSE[1] | {"volumes": [3]}}
    decisions = [{"type": "edit", "edited_action": edited}, {"type": "reject"}]
    graph.invoke(Command(resume={"decisions": decisions}), YES)
    assert (at_the_reader(home), doses(home)) == (["measure"], [("A1", 3)])


def test_an_agent_in_a_retried_node_does_not_dose_again(make_agent, home):
    gate = make_agent(cell.make_cell([]))
    replies = [calling(DOSE), AIMessage("Ok."), calling(MEASURE), calling(DOSE), AIMessage("Ok.")]
    inner = create_agent(Script(replies=replies), middleware=[gate.middleware()])

    def node(state):
        inner.invoke(ASK)
        raise ConnectionError

    retry = RetryPolicy(initial_interval=0.001, jitter=False)
    graph = StateGraph(dict).add_node(node, retry_policy=retry).add_edge(START, "node").compile()
    with pytest.raises(InputError, match="cannot be replayed"):
        graph.invoke({}, YES)
    assert doses(home) == [("A1", 10)]
