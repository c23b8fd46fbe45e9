"""A lab as an MCP server. Each call is a run, so it passes the gate and can resume."""

from __future__ import annotations

import json
import os
import secrets
import signal
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any, TextIO

import anyio
import anyio.to_thread
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from sciborg_graph._agent import Agent, engine_of
from sciborg_graph._base.errors import Busy, InputError, SciborgError, brief
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._gate.emergency import stop_instrument
from sciborg_graph._gate.overview import Overview
from sciborg_graph._gate.people import HOW_TO_REPLY
from sciborg_graph._journal.record import Record
from sciborg_graph._mcp import tools
from sciborg_graph._mcp.calls import Call, Runs
from sciborg_graph._protocol.step import Step

Context = ServerRequestContext[Any]
_INSTRUCTIONS = (
    "Laboratory instruments. A tool is listed only while its instrument's state allows it, and "
    "each call returns a receipt. Some steps wait for a person, and no tool can approve them. "
    "A long step goes on after its call has returned or been cancelled: use get_outcome, or stop."
)
_POLL_SECONDS = 1.0
_APPROVAL_FORM: Any = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run this step", "default": False}},
    "required": ["approve"],
}


class LabServer:
    def __init__(self, agent: Agent, *, all_tools: bool = False, yes: bool = False) -> None:
        self._agent, self._all_tools, self._yes = agent, all_tools, yes
        self._model, self._store = engine_of(agent).lab, engine_of(agent).store
        self._conversation = f"mcp-{new_run_id()}"
        self._overview = Overview(self._model, self._store, self._conversation)
        self._bus, self._listed = InMemorySubscriptionBus(), list[str]()
        self._session: Any = None
        self._asked: dict[str, Record] = {}
        self._untold: dict[str, str] = {}
        self._runs = Runs(agent)
        self._server: Server[Any] = Server(
            "sciborg",
            version=metadata.version("sciborg-graph"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=ListenHandler(self._bus),
        )

    def run(self, line: TextIO | None = None) -> None:
        """Replies go to `line`, or else to standard output."""
        with self._overview:
            anyio.run(self._serve, line)

    async def _serve(self, line: TextIO | None) -> None:
        changes = NotificationOptions(tools_changed=not self._all_tools)
        out = anyio.wrap_file(line) if line else None
        async with (
            stdio_server(stdout=out) as (reading, writing),
            anyio.create_task_group() as group,
        ):
            group.start_soon(self._watch_the_devices)
            group.start_soon(self._end_on_a_signal)
            # Standard output is the client's, and drivers print.
            with redirect_stdout(sys.stderr):
                try:
                    await self._server.run(
                        reading, writing, self._server.create_initialization_options(changes)
                    )
                finally:
                    await self._runs.stop()
            group.cancel_scope.cancel()

    async def _end_on_a_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            await anext(signals)
        self._agent.stop()
        await self._runs.stop()
        os._exit(1)  # a thread that waits on standard input would hold up an orderly exit

    async def _watch_the_devices(self) -> None:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            with suppress(SciborgError):
                await self._announce_a_change()

    def _tools(self) -> list[types.Tool]:
        states = self._overview.read()
        return tools.tools_of(self._model.machines, states, all_of_them=self._all_tools)

    async def _list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        self._remember(context)
        listed = await anyio.to_thread.run_sync(self._tools)
        self._listed = [tool.name for tool in listed]
        return types.ListToolsResult(tools=listed)

    async def _announce_a_change(self) -> None:
        if self._all_tools or not self._listed:
            return
        names = [tool.name for tool in await anyio.to_thread.run_sync(self._tools)]
        if names != self._listed:
            self._listed = names
            await self._bus.publish(ToolsListChanged())
            if self._session is not None:
                await self._session.send_tool_list_changed()

    def _remember(self, context: Context) -> None:
        """A client of the older protocol is told of changes without having asked to be."""
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._session = context.session

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        self._remember(context)
        name, _, command = params.name.partition("__")
        call = Call(context.session.report_progress)
        try:
            if not self._listed and not self._all_tools:
                await self._list_tools(context, None)
            if command == "stop" and not params.arguments and name in self._agent.lab.instruments:
                instrument = self._agent.lab.instruments[name]
                stop = partial(stop_instrument, self._store, name, instrument)
                record = await anyio.to_thread.run_sync(stop, limiter=anyio.CapacityLimiter(1))
            else:
                record = await self._record(call, params)
                while _can_be_asked(context, record):
                    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                        return self._ask_with_the_result(record)
                    record = await self._reply(call, record, await _ask_now(context, record))
            await self._announce_a_change()
        except SciborgError as error:
            record = Record(None, "failed", str(error))
        if record.status not in ("waiting", "running"):
            self._untold = {
                asked: run for asked, run in self._untold.items() if run != record.run_id
            }
        return _result(record)

    async def _record(self, call: Call, params: types.CallToolRequestParams) -> Record:
        if asked := self._asked.pop(params.request_state or "", None):
            return await self._reply(call, asked, (params.input_responses or {}).get("approval"))
        given = params.arguments or {}
        if params.name == tools.OUTCOME:
            run = tools.read_arguments(tools.OutcomeArguments, given).run_id
            row = self._store.ledger.find(run)
            if run != self._runs.going_on and (not row or row.conversation != self._conversation):
                raise InputError(f"This server has begun no run {brief(run)}.")
            return await self._runs.outcome(call, run)
        # Until its outcome has been told, the same call again asks for that, and sends nothing.
        key = json.dumps([params.name, given], sort_keys=True, default=str)
        if earlier := self._untold.get(key):
            record = await self._runs.outcome(call, earlier)
            again = "This is the earlier call's outcome. It was not sent again.\n"
            return replace(record, answer=again * (not record.resumable) + record.answer)
        run = new_run_id()
        terms: Json = {"run_id": run, "conversation": self._conversation, "from_model": True}
        if params.name == tools.PROTOCOL:
            terms |= vars(tools.read_arguments(tools.ProtocolArguments, given)) | {"complete": True}
        else:
            name, _, command = params.name.partition("__")
            terms["plan"] = [Step(name, command, given)]
        if not await self._runs.start(call, run, partial(self._agent.run, yes=self._yes, **terms)):
            raise Busy(f"It was not sent, since the run {self._runs.going_on} is still going on.")
        self._untold[key] = run
        try:
            return await self._runs.outcome(call, run, just_begun=True)
        except SciborgError:
            self._untold.pop(key, None)
            raise

    async def _reply(self, call: Call, record: Record, response: object) -> Record:
        if not isinstance(response, types.ElicitResult) or response.action == "cancel":
            return replace(record, result={"dismissed": True})
        approved = response.action == "accept" and (response.content or {}).get("approve") is True
        run, question = str(record.run_id), (record.waiting or {})["key"]
        resume = partial(self._agent.resume, run, yes=approved, no=not approved, question=question)
        if not await self._runs.start(call, run, resume):
            raise Busy(f"The reply was not taken, since {self._runs.going_on} is still going on.")
        return await self._runs.outcome(call, run, just_begun=True)

    def _ask_with_the_result(self, record: Record) -> types.InputRequiredResult:
        self._asked[state := secrets.token_urlsafe(16)] = record
        form = types.ElicitRequestFormParams(message=record.answer, requested_schema=_APPROVAL_FORM)
        requests: Any = {"approval": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=requests, request_state=state)


def _can_be_asked(context: Context, record: Record) -> bool:
    capabilities = context.session.client_capabilities
    forms = capabilities.elicitation if capabilities else None
    wanted = record.status == "waiting" and (record.waiting or {}).get("kind") == "approval"
    shows_forms = forms is not None and (forms.form is not None or forms.url is None)
    return wanted and shows_forms and not record.result.get("dismissed")


async def _ask_now(context: Context, record: Record) -> types.ElicitResult | None:
    try:
        return await context.session.elicit_form(record.answer, _APPROVAL_FORM, context.request_id)
    except MCPError:
        return None


def _result(record: Record) -> types.CallToolResult:
    text = record.answer
    if record.status == "waiting" and record.waiting:
        how = HOW_TO_REPLY[record.waiting["kind"]]
        text += (
            f"\n{'' if record.steps else 'It has not run. '}A person can reply in the console, or "
            f"with `sciborg resume {record.run_id}`, --question {record.waiting['key']} and {how}. "
            "Make the same call again to get the outcome."
        )
    elif record.status == "running":
        text = (
            f"It is still running{f' ({text})' * bool(text)}, and is NOT done. Call {tools.OUTCOME} "
            f"with the run_id {record.run_id} to wait for it."
        )
    own = [step for step in record.steps if "/" not in step.key]
    receipt = own[-1].to_json() | {"units": own[-1].units} if own and not record.protocol else {}
    whole = record.to_json() | {"steps": [step.to_json() for step in record.steps[-20:]]}
    texts = [text, json.dumps(receipt, ensure_ascii=False)] if receipt else [text]
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=part) for part in texts],
        structured_content=whole | {"answer": text},
        is_error=record.status not in ("done", "running"),
    )
