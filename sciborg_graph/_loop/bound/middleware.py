"""Puts an agent of LangChain's `create_agent` behind the gate."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, hook_config
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.config import get_config
from langgraph.types import Command

from sciborg_graph._base.json import Json
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.record import not_checked
from sciborg_graph._loop import way_out
from sciborg_graph._loop.bound.lab import on_a_thread
from sciborg_graph._loop.bound.steps import NodeSteps, steps_for
from sciborg_graph._loop.bound.tools import LabTools, is_a_setback
from sciborg_graph._models.chat import is_cut_off
from sciborg_graph._report.account import account_of
from sciborg_graph._report.summary import summarise

_NOT_WHOLE = "Not sent: the reply was cut off, so its arguments may not be whole."
_AFTER_A_FAILURE = "Not sent, since a call before it was not done. Call it again if need be."


class _State(AgentState[Any]):
    run: NotRequired[str]
    account: NotRequired[str]


class LabMiddleware(AgentMiddleware[_State, Any]):
    """Offers the commands that are allowed now, sends a reply's calls in order, and has the last word."""

    state_schema = _State

    def __init__(self, tools: LabTools) -> None:
        self._lab, self.tools = tools, tools.tools

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[Any], Any]) -> Any:
        return handler(self._with_the_lab(self._steps(request.state), request))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        steps = self._steps(request.state)
        return await handler(await on_a_thread(steps, lambda: self._with_the_lab(steps, request)))

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._held_back(self._steps(request.state), request) or handler(request)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        steps = self._steps(request.state)
        instead = await on_a_thread(steps, lambda: self._held_back(steps, request))
        return instead or await handler(request)

    @hook_config(can_jump_to=["tools"])
    def before_model(self, state: _State, runtime: Any) -> Json | None:
        """Goes back for the calls that had to wait their turn."""
        is_mid_reply = any(isinstance(each, ToolMessage) for each in state["messages"][-1:])
        goes_back = is_mid_reply and self._lab.unanswered(state["messages"])
        return {"jump_to": "tools"} if goes_back else None

    def after_agent(self, state: _State, runtime: Any) -> Json:
        return self._give_account(self._steps(state), state)

    async def aafter_agent(self, state: _State, runtime: Any) -> Any:
        steps = self._steps(state)
        return await on_a_thread(steps, lambda: self._give_account(steps, state))

    def _steps(self, state: Any) -> NodeSteps:
        steps = steps_for(self._lab.engine, get_config())
        asked = (each for each in reversed(state["messages"]) if isinstance(each, HumanMessage))
        steps.run.request = next((each.text.strip() for each in asked), None) or None
        return steps

    def _with_the_lab(self, steps: NodeSteps, request: ModelRequest) -> ModelRequest:
        with steps.run.working(steps.task) as held:
            held.check_stop()
            lab, states = held.lab, held.observe(held.lab.lab.instruments)
        allowed = {name: lab.allowed(states, name) for name in self._lab.instruments}
        barred = {
            tool
            for tool, (name, command) in self._lab.commands.items()
            if command.name not in allowed[name]
        }
        lines = ["A lab's tool is offered only while its instrument's state allows it."]
        for name in self._lab.instruments:
            machine = lab.machines[name]
            lines.append(f"Instrument {name}: {lab.description(name)}")
            lines.append(f"  State now: {machine.show_state(states[name])}")
            lines.append(f"  All commands: {', '.join(each.name for each in machine.offered)}")
        lines += [f"Interlock: {rule.reason}" for rule in lab.lab.interlocks]
        own: Any = request.system_message.content if request.system_message else ""
        text = "\n".join(lines)
        content: Any = f"{own}\n\n{text}".strip() if isinstance(own, str) else [*own, text]
        tools = [tool for tool in request.tools if getattr(tool, "name", None) not in barred]
        return request.override(tools=tools, system_message=SystemMessage(content))

    def _held_back(self, steps: NodeSteps, request: Any) -> Any:
        """The tools node runs its calls all at once, so it is given the lab's one at a time.

        Each goes through the node itself, where breakpoints and other middleware expect it.
        """
        messages, call = request.state["messages"], request.tool_call
        waiting = self._lab.unanswered(messages)
        if call["id"] not in waiting or call["name"] not in self._lab.commands:
            return None
        if call["id"] != waiting[0]:
            return Command(update={"messages": []})
        at = max(n for n, each in enumerate(messages) if isinstance(each, AIMessage))
        is_whole = not is_cut_off(messages[at])
        ids = [each["id"] for each in self._lab.calls_in(messages)]
        told = (each for each in messages[at:] if isinstance(each, ToolMessage))
        earlier = (each for each in told if each.tool_call_id in ids[: ids.index(call["id"])])
        if is_whole and not any(map(is_a_setback, earlier)):
            return None
        return self._lab.answer(steps, call, unsent=_AFTER_A_FAILURE if is_whole else _NOT_WHOLE)

    def _give_account(self, steps: NodeSteps, state: _State) -> Json:
        with steps.run.working(steps.task) as held:
            account = _account(held, ends=steps.task.outer is None and not steps.run.is_driven)
        last = state["messages"][-1]
        is_an_answer = isinstance(last, AIMessage) and not last.tool_calls
        prose = last.text.strip() if is_an_answer else ""
        text = account + not_checked(prose, None)
        answer = last.model_copy(update={"content": text}) if is_an_answer else AIMessage(text)
        return {"messages": [answer], "run": held.id, "account": account}


def _account(held: HeldRun, *, ends: bool) -> str:
    """An agent inside a larger graph leaves the run open for the rest of that."""
    if ends:
        return way_out.finish(held, "", {}, way_out.Ending()).answer
    return summarise(account_of(held)).text
