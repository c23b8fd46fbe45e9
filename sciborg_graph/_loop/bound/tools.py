"""A lab's commands as LangChain tools, and a model's calls of them as steps."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.config import get_config
from langgraph.prebuilt import ToolRuntime

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import Command
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Proposed, Task
from sciborg_graph._journal.keys import MODEL_SCOPE, StepKey
from sciborg_graph._journal.receipt import Receipt, already_so
from sciborg_graph._loop.bound.lab import on_a_thread
from sciborg_graph._loop.bound.steps import NodeSteps, steps_for
from sciborg_graph._loop.engine import Engine
from sciborg_graph._protocol.step import Step, parse_step

_LONGEST_NAME = 64
_ONE_AT_A_TIME = (
    "Not sent: the lab takes one call at a time. Call it again, now that the first has ended."
)


class LabTools:
    """One tool for each command that models are offered, named `instrument__command`."""

    def __init__(self, engine: Engine, instruments: Collection[str] | None) -> None:
        self.engine, lab = engine, engine.lab
        names = list(lab.lab.instruments if instruments is None else instruments)
        try:
            machines = [lab.machine(name) for name in names]
        except Refused as refusal:
            raise InputError(f"For the tools, {refusal.reason}") from None
        self.instruments = names
        self.commands = {
            _tool_name(machine.name, command.name): (machine.name, command)
            for machine in machines
            for command in machine.offered
        }
        self.tools = [self._tool(name, *about) for name, about in self.commands.items()]

    def answer(self, steps: NodeSteps, call: Mapping[str, Any], unsent: str = "") -> ToolMessage:
        """Send a model's call. Given why it is `unsent`, only record that it was asked for."""
        step, own = self._step(call), call["id"]
        turn = steps.turns.get(own) or steps.name(f"calls{_json.digest([own])[:8]}", acts=True)
        if own != call["name"]:  # else no model named it
            steps.turns[own] = turn
        if not unsent and self.commands[call["name"]][1].consequence == "irreversible":
            steps.look(steps.scope.refuse_a_second_model)
        receipt = steps.do(turn, lambda held, key: _send(steps, held, key, step, not unsent))
        return ToolMessage(
            _told(receipt) if receipt else unsent,
            tool_call_id=own,
            name=call["name"],
            status="success" if receipt and receipt.outcome == "done" else "error",
        )

    def unanswered(self, messages: Sequence[Any]) -> list[str]:
        """The ids of those of the model's latest calls of these tools that have no reply yet."""
        since = itertools.takewhile(lambda each: not isinstance(each, AIMessage), messages[::-1])
        answered = {each.tool_call_id for each in since if isinstance(each, ToolMessage)}
        return [call["id"] for call in self.calls_in(messages) if call["id"] not in answered]

    def calls_in(self, messages: Sequence[Any]) -> list[Any]:
        """The model's latest calls of these tools."""
        last = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
        return [call for call in (last.tool_calls if last else ()) if call["name"] in self.commands]

    def _step(self, call: Mapping[str, Any]) -> Step:
        instrument, command = self.commands[call["name"]]
        return parse_step(Step(instrument, command.name, call["args"]))

    def _tool(self, name: str, instrument: str, command: Command) -> BaseTool:
        def work(steps: NodeSteps, runtime: Any, args: Json) -> str:
            state = runtime.state if runtime else []
            messages = state.get("messages", []) if isinstance(state, Mapping) else state
            messages = getattr(messages, "messages", messages)
            own = runtime.tool_call_id if runtime else name
            # The calls of one message run at once, in no order, so only the first may act.
            ids = self.unanswered(messages if isinstance(messages, list) else [])
            call = {"id": own, "name": name, "args": args}
            told = self.answer(steps, call, _ONE_AT_A_TIME if own in ids[1:] else "")
            if told.status == "error":
                raise ToolException(told.text)
            return told.text

        def send(tool__runtime: ToolRuntime = None, **args: Any) -> str:  # type: ignore[assignment]
            return work(steps_for(self.engine, get_config()), tool__runtime, args)

        async def asend(tool__runtime: ToolRuntime = None, **args: Any) -> Any:  # type: ignore[assignment]
            steps = steps_for(self.engine, get_config())
            return await on_a_thread(steps, lambda: work(steps, tool__runtime, args))

        data = self.engine.lab.machines[instrument].initial.data
        schema = {
            "type": "object",
            "properties": {key: item.tool_schema(data) for key, item in command.parameters.items()},
            "required": [parameter.name for parameter in command.required],
        }
        return StructuredTool(
            name=name,
            description=f"{instrument}: {command.description} ({command.consequence.value})",
            args_schema=schema,
            func=send,
            coroutine=asend,
            handle_tool_error=True,
        )


def _tool_name(instrument: str, command: str) -> str:
    name = f"{instrument}__{command}"
    return name if len(name) <= _LONGEST_NAME else f"{name[:55]}_{_json.digest(name)[:8]}"


def _send(steps: NodeSteps, held: HeldRun, key: StepKey, step: Step, send: bool) -> Receipt | None:
    """It is recorded as a model's turn, so the run owes it, and a retry makes a failure good."""
    turn = MODEL_SCOPE + key
    held.record(MODEL_SCOPE, Task(from_model=True), synced=False)
    held.record(turn, Proposed(kind="calls", length=1, steps=[step.to_json()]), synced=False)
    return steps.perform(held, StepKey.numbered(turn, 1), step) if send else None


def is_a_setback(told: ToolMessage) -> bool:
    """Whether a call was not done, and that was not just because there was nothing to do."""
    return told.status == "error" and '"already_so": true' not in told.text


def _told(receipt: Receipt) -> str:
    shown = ("receipt", "outcome", "args", "result", "reason", "units")
    told = {name: value for name in shown if (value := getattr(receipt, name))}
    told |= {"already_so": True} if already_so(receipt) else {}
    return json.dumps(_json.plain(told, _json.spelled), ensure_ascii=False)
