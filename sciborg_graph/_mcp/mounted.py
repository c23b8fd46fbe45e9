"""An MCP server as an instrument, with a chart and consequence classes laid over its tools."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from statemachine import State, StateMachine
from statemachine.exceptions import InvalidDefinition

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import (
    DeviceError,
    InputError,
    Unavailable,
    brief,
    near_miss,
    needs_extra,
)
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.checks import NAME, RESERVED
from sciborg_graph._declaration.command import Consequence, command
from sciborg_graph._declaration.driver import Driver, Job, Place
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._mcp import contents

if TYPE_CHECKING:
    from sciborg_graph._mcp.connection import Connection

_MOST_TOOLS = 500
_LONGEST_TEXT = 100_000
_STOP_SECONDS = 20


class Overlay(BaseModel):
    """What the lab says of one tool. With no `from`, it is allowed in every state."""

    model_config = ConfigDict(extra="forbid", serialize_by_alias=True, allow_inf_nan=False)

    consequence: Consequence = Consequence.IRREVERSIBLE
    sources: Annotated[list[str] | str, Field(alias="from")] = []
    to: str | None = None
    units: dict[str, str] = {}
    bounds: dict[str, tuple[float, float]] = {}
    timeout: Annotated[float, Field(gt=0)] = 60.0
    hidden: bool = False


class McpServer(Instrument):
    """The tools of an MCP server."""

    class Chart(StateMachine):
        ready = State(initial=True)
        stop = ready.to.itself()

    class Settings(BaseModel):
        """`listed` is what the server said of its tools. A run keeps it, and so resumes with them."""

        command: list[str] = []
        url: str | None = None
        token_variable: str | None = None
        variables: list[str] = []
        working_folder: Path = Path()
        states: Annotated[list[str], Field(min_length=1, max_length=100)] = ["ready"]
        stop: str | None = None
        stop_to: str | None = None
        tools: dict[str, Overlay] = {}
        listed: dict[str, Json] | None = None

        @model_validator(mode="after")
        def _has_one_server(self) -> Self:
            if bool(self.command) == bool(self.url):
                raise ValueError('Give its command = ["program", "argument"], or its url')
            return self

    _connection: Connection

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        needs_extra("mcp", "mcp")
        from sciborg_graph._mcp.connection import Connection

        self._connection = Connection(self.settings)
        if self.settings.listed is None:
            self.settings.listed = _list_tools(self._connection)
        try:
            self.__class__ = _declare(self.settings)
        except (InvalidDefinition, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"Its tools and states do not make a chart: {error}") from None

    def driver(self, place: Place) -> Driver:
        return _ToolCaller(self.settings, self._connection, place.home / "results" / "mcp")


def _list_tools(connection: Connection) -> dict[str, Json]:
    async def every_page(client: Any) -> list[Any]:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and page.tools and len(tools) <= _MOST_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        return tools

    try:
        tools = connection.start(every_page).result()
    except Exception as error:
        raise Unavailable(f"Cannot list its tools: {error}.") from None
    listed = {
        tool.name: {"description": (tool.description or "")[:1000], "schema": tool.input_schema}
        for tool in tools
    }
    if len(tools) > _MOST_TOOLS or _json.too_deep(listed):
        raise InputError(f"It has over {_MOST_TOOLS} tools, or schemas nested over 20 deep.")
    return listed


def _command_names(settings: Any) -> dict[str, str]:
    from sciborg_graph._mcp.schemas import identifiers

    taken = {*RESERVED, *dir(Instrument), *dir(StateMachine), *settings.states}
    shown = [name for name in settings.listed if not settings.tools.get(name, Overlay()).hidden]
    return identifiers([name for name in shown if name != settings.stop], taken)


def _declare(settings: Any) -> type[McpServer]:
    _check_names(settings)
    states = {name: State(initial=name == settings.states[0]) for name in settings.states}

    def event(sources: list[str], target: str | None) -> Any:
        steps = (states[name].to(states[target or name]) for name in sources or states)
        return functools.reduce(operator.or_, steps)

    events, members = {"stop": event([], settings.stop_to)}, {}
    for tool, name in _command_names(settings).items():
        overlay = settings.tools.get(tool, Overlay())
        events[name] = event(_sources(overlay), overlay.to)
        members[name] = _method(settings.listed[tool], overlay)
    chart = types.new_class(
        "Chart", (StateMachine,), None, lambda body: body.update(states | events)
    )
    about = f"MCP server, with {', '.join(list(members)[:12])}."
    namespace = {"Chart": chart, "_stored_as": McpServer, "__doc__": about, **members}
    # The goal planner takes instruments whose classes have one name to be alike.
    return type(f"Server{_json.digest(list(members))[:6]}", (McpServer,), namespace)


def _sources(overlay: Overlay) -> list[str]:
    return [overlay.sources] if isinstance(overlay.sources, str) else overlay.sources


def _check_names(settings: Any) -> None:
    from sciborg_graph._mcp.schemas import argument_names

    for state in settings.states:
        if not NAME.fullmatch(state) or state == "stop" or hasattr(StateMachine, state):
            raise InputError(f"{brief(state)} cannot name a state. Use another plain word.")
    for tool in filter(None, [*settings.tools, settings.stop]):
        if tool not in settings.listed:
            raise InputError(f"It has no tool {brief(tool)}. {near_miss(tool, settings.listed)}")
    named = [settings.stop_to]
    for tool, overlay in settings.tools.items():
        named += [*_sources(overlay), overlay.to]
        known = argument_names(settings.listed[tool]["schema"])
        for name in (overlay.units | overlay.bounds).keys() - known.keys():
            raise InputError(f"{tool} has no argument {brief(name)}. {near_miss(name, known)}")
    for state in {*filter(None, named)} - {*settings.states}:
        raise InputError(f"There is no state {brief(state)}. {near_miss(state, settings.states)}")


def _method(listed: Json, overlay: Overlay) -> Any:
    from sciborg_graph._mcp.schemas import parameters

    def effect(self: Instrument, **_: Any) -> None:
        pass

    arguments = parameters(listed["schema"], overlay.units, overlay.bounds)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    vars(effect)["__signature__"] = inspect.Signature([own, *arguments])
    effect.__annotations__ = {argument.name: argument.annotation for argument in arguments}
    effect.__doc__ = listed["description"]
    return command(overlay.consequence, timeout=overlay.timeout)(effect)


class _ToolCaller(Driver):
    """It cannot read the device, so the state is the one that the engine remembers."""

    def __init__(self, settings: Any, connection: Connection, folder: Path) -> None:
        self._settings, self._connection, self._folder = settings, connection, folder
        self._tools = {name: tool for tool, name in _command_names(settings).items()}
        program = _json.digest([settings.command, str(settings.working_folder.absolute())])
        self.address = f"mcp:{settings.url or program}"

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Json:
        from sciborg_graph._mcp.schemas import argument_names

        tool = self._tools[command]
        names = argument_names(self._settings.listed[tool]["schema"])
        given = {name: args[safe] for name, safe in names.items() if args[safe] is not None}
        timeout = self._settings.tools.get(tool, Overlay()).timeout
        return self._call(tool, _json.plain(given), 2 * timeout, job)

    def stop(self) -> None:
        if self._settings.stop is not None:
            self._call(self._settings.stop, {}, _STOP_SECONDS, None)
            return
        overlays = (self._settings.tools.get(tool, Overlay()) for tool in self._tools.values())
        if any(overlay.consequence.physical for overlay in overlays):
            raise DeviceError('it has no stop. If one of its tools is one, name it: stop = "TOOL"')

    def _call(self, tool: str, args: Json, seconds: float, job: Job | None) -> Json:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS, METHOD_NOT_FOUND

        async def pass_on(progress: float, total: float | None, message: str | None) -> None:
            if job is not None:
                job.progress(
                    min(1.0, max(0.0, progress / total)) if total else None, (message or "")[:200]
                )

        future = self._connection.start(
            lambda client: client.call_tool(tool, args, seconds, pass_on)
        )
        try:
            while job is not None and not future.done():
                job.sleep(0.005)
            result = future.result()
        except MCPError as error:
            if error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise DeviceError(f"its server refused it: {error}") from None
            if error.code == CONNECTION_CLOSED:
                self._connection.close()
            raise ConnectionError(f"its server gave no result ({error})") from None
        finally:
            future.cancel()
        text = "\n".join(part.text for part in result.content if part.type == "text")
        if result.is_error:
            raise DeviceError(text[:1000] or "its server reports an error")
        if job is None:
            return {}
        found = result.structured_content
        is_usable = isinstance(found, dict) and not _json.too_deep(found)
        whole = _json.dumps(found) if is_usable else text
        told: Json = dict(found) if is_usable else {"text": text} if text else {}
        if len(whole) > _LONGEST_TEXT:
            kind = "application/json" if is_usable else "text/plain"
            file = contents.save(whole.encode(errors="replace"), kind, self._folder, job)
            told = {"text": text[:_LONGEST_TEXT], "whole": file}
        others = contents.kept(result.content, self._fetch, self._folder, job)
        return told | {f"{key}_kept" if key in told else key: others[key] for key in others}

    def _fetch(self, uri: str) -> list[Any]:
        """From the server itself, and never from wherever the address points."""
        reading = self._connection.start(lambda client: client.read_resource(uri))
        return list(reading.result(_STOP_SECONDS).contents)
