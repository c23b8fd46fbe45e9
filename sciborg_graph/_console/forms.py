"""A command's form, made from its declaration, and what the lab's model says of the values in it."""

from __future__ import annotations

from collections.abc import Callable

from sciborg_graph._base import units
from sciborg_graph._base.errors import InputError, Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.parameter import Parameter
from sciborg_graph._lab.model import LabModel, States

_FAR = 1e12
_HALVINGS = 75


def form(model: LabModel, states: States, name: str, command_name: str) -> Json:
    command, data = _command(model, name, command_name), states[name].data
    is_alone = len(command.parameters) == 1
    fields = [
        {
            "name": item.name,
            "kind": item.kind,
            "items": item.schema.get("items", {}).get("type"),
            "choices": item.choices,
            "required": item.required,
            "default": item.default,
            "now": data.get(item.name),
            "unit": units.symbol(item.unit(data)),
            "range": item.range(data)
            or (_range_now(model, states, name, command, item) if is_alone else ""),
            "description": item.schema.get("description", ""),
        }
        for item in command.parameters.values()
    ]
    return {
        "description": command.description,
        "consequence": command.consequence.value,
        "needs_approval": model.lab.needs_approval(name, command),
        "fields": fields,
    }


def foresee(model: LabModel, states: States, name: str, command_name: str, args: Json) -> Json:
    """From the last readings. It is advice, and the gate decides on fresh ones."""
    command = _command(model, name, command_name)
    try:
        prediction = model.predict(states, name, command.name, args)
    except Refused as refusal:
        return {"refusal": None if refusal.kind == "missing" else refusal.reason, "values": {}}
    values = model.machines[name].show_args(command.name, prediction.args, states[name])
    return {"refusal": None, "values": values, "reasons": prediction.reasons_for_a_person}


def _command(model: LabModel, name: str, command: str) -> Command:
    try:
        return model.machine(name, model.lab.instruments).command(command)
    except Refused as refusal:
        raise InputError(refusal.reason) from None


def _range_now(
    model: LabModel, states: States, name: str, command: Command, item: Parameter
) -> str:
    """For a number that only guards bound, such as a motor's position: where they begin to refuse."""

    def allows(value: float) -> bool:
        try:
            model.predict(states, name, command.name, {item.name: value})
        except Refused:
            return False
        return True

    data = states[name].data
    tried = [data.get(item.name), 0.0, *item.samples()] if item.kind == "number" else []
    start = next((v for v in tried if isinstance(v, int | float) and allows(v)), None)
    if start is None or allows(-_FAR) or allows(_FAR):
        return ""
    low, high = (_last_allowed(allows, start, far) for far in (-_FAR, _FAR))
    return f"{units.show(low)} to {units.show(high, item.unit(data))}, as things stand"


def _last_allowed(allows: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if allows(middle) else (inside, middle)
    rounded = (float(f"{inside:.{digits}g}") for digits in range(4, 10))
    return next((value + 0.0 for value in (round(inside, 6), *rounded) if allows(value)), inside)
