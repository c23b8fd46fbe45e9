"""Finds which of an instrument's fields are settings, whatever they are called."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine

_SAMPLES = 3


@lru_cache(maxsize=64)  # the console asks at each look at a question
def set_by_arguments(machine: Machine) -> frozenset[str]:
    """The fields that follow some argument of a physical command, and that do not add up."""
    found: set[str] = set()
    for command in (each for each in machine.commands.values() if each.consequence.physical):
        samples = {name: each.samples()[:_SAMPLES] for name, each in command.parameters.items()}
        usual = {name: values[0] for name, values in samples.items() if values}
        varied = (usual | {name: value} for name, values in samples.items() for value in values)
        left = [_left_by(machine, command, args) for args in varied]
        found |= {
            k for one in left for other in left for k in one if other.get(k, one[k]) != one[k]
        }
    return frozenset(found)


def _left_by(machine: Machine, command: Command, args: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that a second call leaves as the first did. The chart is not asked."""
    with suppress(Exception):  # the declaration may refuse these values, or need another state
        view, typed = machine.view(machine.initial), command.typed(dict(args))
        getattr(view, command.name)(**typed)
        once = machine.data_of(view)
        getattr(view, command.name)(**typed)
        return {name: value for name, value in machine.data_of(view).items() if value == once[name]}
    return {}
