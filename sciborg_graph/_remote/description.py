"""An instrument's declaration as JSON, for clients of its server and for the console."""

from __future__ import annotations

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.machine import Machine


def describe_instrument(machine: Machine) -> Json:
    layout, data = machine.layout, machine.initial.data
    states = [
        {"id": name, "parent": state.parent.id if state.parent else None}
        | {"initial": bool(state.initial), "parallel": bool(state.parallel)}
        for name, state in layout.states.items()
    ]
    transitions = [
        {"event": event, "from": step.source.id, "to": (step.target or step.source).id}
        | {"conditions": [str(condition) for condition in step.cond]}
        for event, steps in layout.transitions.items()
        for step in steps
    ]
    commands = {
        name: {
            "description": command.description,
            "consequence": command.consequence.value,
            "outcomes": list(command.outcomes),
            "units": {key: p.unit(data) for key, p in command.parameters.items() if p.unit(data)},
            "schema": {
                "type": "object",
                "properties": {key: p.full_schema for key, p in command.parameters.items()},
                "required": [parameter.name for parameter in command.required],
                "additionalProperties": False,
            },
        }
        for name, command in machine.commands.items()
    }
    return {
        "name": machine.name,
        "description": machine.declaration.description,
        "chart": {"states": states, "transitions": transitions},
        "commands": commands,
        "data": machine.instrument.Data.model_json_schema(),
    }
