"""The one place that says which of an instrument's fields are settings, whatever they are called."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.machine import Machine, Prediction

_SAMPLES = 3


@dataclass(frozen=True)
class Settings:
    """The fields that commands set outright, as against counters and what is derived.

    Attributes:
        named: those that some command takes under their own name.
        every: those, and the ones that follow an argument of another name.
    """

    named: frozenset[str]
    every: frozenset[str]


@lru_cache(maxsize=64)
def arguments_of(machine: Machine) -> frozenset[str]:
    return frozenset(name for command in machine.commands.values() for name in command.parameters)


@lru_cache(maxsize=64)
def settings_of(machine: Machine) -> Settings:
    named = arguments_of(machine).intersection(machine.initial.data)
    return Settings(named, named | _following_an_argument(machine))


@lru_cache(maxsize=64)
def stored_by(machine: Machine) -> Mapping[str, frozenset[str]]:
    """By command, the quantities that it only stores: they do nothing until an act uses them.

    An act is an irreversible command. On an instrument that has none, a setting holds at once.
    """
    commands = machine.commands.values()
    acts = [each for each in commands if each.consequence is Consequence.IRREVERSIBLE]
    given_to_acts = {name for act in acts for name in act.parameters}
    found = {
        each.name: frozenset(k for k, p in each.parameters.items() if p.marks.unit.text)
        - given_to_acts
        for each in commands
        if each.consequence is Consequence.REVERSIBLE and not (each.outcomes or each.returns)
    }
    return {name: stored for name, stored in found.items() if stored and acts}


def set_by_step(
    machine: Machine, command: str, before: Mapping[str, Any], step: Prediction
) -> list[str]:
    """The settings that one step shows, which a trial from the first state may have missed."""
    data = step.after.data
    given = [(type(value), value) for value in step.args.values() if value]
    taken = [k for k, value in data.items() if value != before[k] and (type(value), value) in given]
    try:
        again = machine.predict(step.after, command, step.args).after if taken else step.after
    except Refused:
        return taken
    return [name for name in taken if again.data[name] == data[name]]


def _following_an_argument(machine: Machine) -> frozenset[str]:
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
