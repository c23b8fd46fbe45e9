"""The tools that a lab is served as."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mcp import types
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sciborg_graph._base.errors import InputError
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._planners.tool_prompt import command_tool

PROTOCOL, OUTCOME = "run_protocol", "get_outcome"
_LANGUAGE = """\
Run a whole experiment, written in a small subset of Python. It is proved before its first step, \
and approved once. A step is instrument.command(name=value), and its result has fields. \
instrument.field is read now. A quantity is text, as in "10 min". It may use for, while, if, \
arithmetic, lists, span(first, last, step), points(first, last, count), wait("3 min"), \
wait_until(CONDITION, timeout="1 h"), try with finally, and report(name=value), which adds a row \
to its table. It has no imports or functions. Steps that are only prerequisites are added. \
The commands:"""


class ProtocolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    protocol: str = Field(description="Its text")
    dry_run: bool = Field(False, description="Only prove it")


class OutcomeArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    run_id: str


def read_arguments(model: Any, given: Mapping[str, Any]) -> Any:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def tools_of(
    machines: Mapping[str, Machine], states: Json, *, all_of_them: bool
) -> list[types.Tool]:
    tools, signatures = [], []
    for name, now in states.items():
        data = now["state"]["data"]
        for command in machines[name].offered:
            if all_of_them or command.name in now["allowed"]:
                tools.append(_tool(name, command, data))
            arguments = ", ".join(each.describe(data) for each in command.parameters.values())
            gives = ", ".join(command.returns.model_fields) if command.returns else ""
            signatures.append(f"{name}.{command.name}({arguments})" + f" -> {gives}" * bool(gives))
    protocol = types.Tool(
        name=PROTOCOL,
        description="\n".join([_LANGUAGE, *signatures]),
        input_schema=ProtocolArguments.model_json_schema(),
        annotations=types.ToolAnnotations(destructive_hint=True),
    )
    outcome = types.Tool(
        name=OUTCOME,
        description="Wait for a run that is still going on, and give its outcome. It sends nothing.",
        input_schema=OutcomeArguments.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True),
    )
    return [*tools, protocol, outcome]


def _tool(instrument: str, command: Command, data: Json) -> types.Tool:
    spec = command_tool(instrument, command, data)["function"]
    hints = types.ToolAnnotations(
        read_only_hint=command.consequence == "information",
        destructive_hint=command.consequence == "irreversible",
    )
    about = {key: spec[key] for key in ("name", "description")}
    return types.Tool(**about, input_schema=spec["parameters"], annotations=hints)
