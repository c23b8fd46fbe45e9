"""A lab's commands as LangChain tools, and a model's calls of them as steps."""

from __future__ import annotations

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
_AFTER_A_FAILURE = "Not sent, since a call before it was not done. Call it again if need be."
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

    def answer(
        self, steps: NodeSteps, calls: Sequence[Mapping[str, Any]], *, send: bool = True
    ) -> list[ToolMessage]:
        """Send a model's calls in order, up to the first that is not done."""
        asked = [self._step(call) for call in calls]
        ids = _json.digest([call["id"] for call in calls])
        turn = steps.name(f"calls{ids[:8]}", acts=True)
        receipts = steps.do(turn, lambda held, key: _send(steps, held, key, asked, send))
        unsent = _AFTER_A_FAILURE if send else _ONE_AT_A_TIME
        told = [(_told(r), r.outcome == "done") for r in receipts] + [(unsent, False)] * len(calls)
        return [
            ToolMessage(
                text,
                tool_call_id=call["id"],
                name=call["name"],
                status="success" if ok else "error",
            )
            for call, (text, ok) in zip(calls, told, strict=False)
        ]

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
            ids = [
                call["id"] for call in self.calls_in(messages if isinstance(messages, list) else [])
            ]
            call = {"id": own, "name": name, "args": args}
            told = self.answer(steps, [call], send=own not in ids[1:])[0]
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


def _send(
    steps: NodeSteps, held: HeldRun, key: StepKey, asked: list[Step], send: bool
) -> list[Receipt]:
    """They are recorded as a model's turn, so the run owes each, and a retry makes a failure good."""
    turn, receipts = MODEL_SCOPE + key, []
    held.record(MODEL_SCOPE, Task(from_model=True), synced=False)
    proposed = Proposed(kind="calls", length=len(asked), steps=[step.to_json() for step in asked])
    held.record(turn, proposed, synced=False)
    for number, step in enumerate(asked if send else (), 1):
        receipts.append(receipt := steps.perform(held, StepKey.numbered(turn, number), step))
        if receipt.outcome != "done" and not already_so(receipt):
            break
    return receipts


def _told(receipt: Receipt) -> str:
    shown = ("receipt", "outcome", "args", "result", "reason", "units")
    told = {name: value for name in shown if (value := getattr(receipt, name))}
    return json.dumps(_json.plain(told, _json.spelled), ensure_ascii=False)
