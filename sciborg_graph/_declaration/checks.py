"""Reads an instrument's class when it is defined, and lists every mistake in it."""

from __future__ import annotations

import dataclasses
import inspect
import re
import string
import typing
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, PydanticUserError, ValidationError
from statemachine import StateChart, StateMachine

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import DeclarationError, near_miss
from sciborg_graph._declaration.chart import Layout, guard_names, walk
from sciborg_graph._declaration.command import MARK, Command, Consequence, Rule
from sciborg_graph._declaration.fields import Marks, field_marks
from sciborg_graph._declaration.parameter import Parameter

if TYPE_CHECKING:
    from sciborg_graph._declaration.instrument import Instrument

NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)*")
RESERVED = {"read", "reset", "close", "wait", "driver", "simulator", "settle", "data", "states"}
RESERVED |= {"settings", "examples", "address", "simulated", "log", "place", "perform"}
RESERVED |= {"served_at", "declaration"}


@dataclass(frozen=True)
class Declaration:
    """Everything that derives from an instrument's class."""

    description: str
    layout: Layout
    commands: dict[str, Command]
    guards: dict[str, Rule]
    invariants: dict[str, Rule]
    fields: dict[str, Marks]


def declare(cls: type[Instrument]) -> Declaration:
    problems = list(_class_problems(cls))
    if not problems:
        declaration = _collect(cls, problems)
        for check in (_command_problems, _chart_problems, _rule_problems, _unit_problems):
            problems += check(cls, declaration)
        if not problems:
            return declaration
    listed = "".join(f"\n  - {problem}" for problem in dict.fromkeys(problems))
    raise DeclarationError(f"{cls.__name__} is not a valid instrument:{listed}")


def _summary(thing: object) -> str:
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def _class_problems(cls: type[Instrument]) -> Iterator[str]:
    chart = getattr(cls, "Chart", None)
    if not (inspect.isclass(chart) and issubclass(chart, StateChart) and chart.states):
        yield "It needs a Chart: a statemachine.StateMachine class with at least one state."
        return
    if chart.allow_event_without_transition or chart.catch_errors_as_events:
        yield f"Chart ignores illegal events or errors. Derive it from {StateMachine.__name__}."
    states = list(walk(chart.states))
    for name, count in Counter(state.id for state in states).items():
        if count > 1:
            yield f"Two states are named {name!r}. Give each a name of its own."
    if any(state.history for state in states):
        yield "History states are not checkpointed. Keep what they remember in Data."
    for name in ("Data", "Settings"):
        model = getattr(cls, name)
        if not (inspect.isclass(model) and issubclass(model, BaseModel)):
            yield f"{name} must be a pydantic BaseModel."
            return
    try:
        cls.Data()
    except ValidationError as error:
        yield f"Data field {error.errors()[0]['loc'][0]!r} needs a default: its value when new."
    for name in ("device_events", "active_states", "fault_states"):
        if isinstance(getattr(cls, name), str):
            yield f"{name} is a list: write {name} = [{getattr(cls, name)!r}]."


def _collect(cls: type[Instrument], problems: list[str]) -> Declaration:
    # An override keeps its parent's decorator, so that a subclass can change just the effect.
    # One that is None takes the member away.
    marks = {
        name: getattr(member, MARK)
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if inspect.isfunction(member) and hasattr(member, MARK) and getattr(cls, name) is not None
    }
    marks["stop"] = marks.pop("stop")
    commands = {
        name: _complete(cls, name, mark, problems)
        for name, mark in marks.items()
        if isinstance(mark, Command)
    }
    rules = {name: mark for name, mark in marks.items() if isinstance(mark, Rule)}
    documented = next((base for base in cls.__mro__[:-2] if base.__doc__), None)
    return Declaration(
        description=_summary(documented) if documented else cls.__name__,
        layout=Layout(cls.Chart),
        commands=commands,
        guards={name: rule for name, rule in rules.items() if rule.kind == "guard"},
        invariants={name: rule for name, rule in rules.items() if rule.kind == "invariant"},
        fields=field_marks(cls.Data),
    )


def _complete(cls: type[Instrument], name: str, mark: Command, problems: list[str]) -> Command:
    method = getattr(cls, name)
    parameters = {}
    try:
        hints = typing.get_type_hints(method, localns=dict(vars(cls)), include_extras=True)
        for argument in list(inspect.signature(method).parameters.values())[1:]:
            if argument.name not in hints or argument.kind.name.startswith("VAR_"):
                problems.append(f"{name}: give {argument.name!r} a name and type of its own.")
            elif argument.name == "job":
                problems.append(f"{name}: 'job' is kept for drivers. Rename the argument.")
            else:
                hint = hints[argument.name]
                parameters[argument.name] = Parameter(argument.name, hint, argument.default)
    except (NameError, PydanticUserError, RecursionError) as error:
        problems.append(f"{name}: an argument's type cannot be read as JSON ({error}).")
    by_default = mark.consequence is Consequence.REVERSIBLE
    return dataclasses.replace(
        mark,
        name=name,
        description=_summary(method) or name.replace("_", " ").capitalize() + ".",
        parameters=parameters,
        insertable=by_default if mark.insertable is None else mark.insertable,
    )


def _command_problems(cls: type[Instrument], declaration: Declaration) -> Iterator[str]:
    events = declaration.layout.transitions
    # An adapter's driver forwards every command, so `read` does not collide with its own method.
    reserved = RESERVED - {"read"} if getattr(cls, "_stored_as", None) else RESERVED
    for name, command in declaration.commands.items():
        if not NAME.fullmatch(name) or name in reserved:
            yield f"{name!r} cannot name a command: it is reserved, or has a doubled underscore."
        if name not in events and name != "stop" and command.consequence.physical:
            yield f"{name} is physical, so the chart needs an event of that name."
        if command.insertable and command.consequence is Consequence.IRREVERSIBLE:
            yield f"{name} is irreversible, so it cannot be insertable."
        if command.portable and command.consequence is not Consequence.COMPUTE:
            yield f"{name} is {command.consequence.value}, and only a compute command is portable."
        if inspect.iscoroutinefunction(getattr(cls, name)):
            yield f"{name} is a pure effect, so it cannot be async. I/O belongs in the driver."
        if not callable(command.timeout) and not 0 < command.timeout < float("inf"):
            yield f"{name}: timeout must be a positive, finite number of seconds."
        if type(command.settles_in) not in (int, float) or not 0 <= command.settles_in < 1e6:
            yield f"{name}: settles_in must be a number of seconds."
        for outcome in command.outcomes:
            if outcome not in events:
                yield f"{name}: the outcome {outcome!r} is no event. {near_miss(outcome, events)}"
        for parameter in command.parameters.values():
            if parameter.marks.free_text and command.consequence.physical:
                yield f"{name} is physical, so {parameter.name} cannot be FreeText, which is a guess."
            if parameter.numeric and not parameter.samples():
                yield f"{name}: no value of {parameter.name} is within its bounds."
            elif parameter.default is not None and parameter.default not in parameter.samples():
                yield f"{name}: the default of {parameter.name} is not a valid value."
    if declaration.commands["stop"].parameters:
        yield "stop takes no arguments."
    for request, names in cls.examples.items():
        for name in [names] if isinstance(names, str) else names:
            if isinstance(names, str):
                yield f"The example {request!r} needs a list of commands: [{name!r}]."
            elif name not in declaration.commands and name.isidentifier() and name != "break":
                hint = near_miss(name, declaration.commands)
                yield f"The example {request!r} names no command: {name!r}. {hint}"


def _chart_problems(cls: type[Instrument], declaration: Declaration) -> Iterator[str]:
    layout, commands = declaration.layout, declaration.commands
    outcomes = {outcome for command in commands.values() for outcome in command.outcomes}
    for event, transitions in layout.transitions.items():
        if event not in {*commands, *outcomes, *cls.device_events}:
            yield (
                f"The event {event!r} has no @command, and is neither an outcome nor in "
                f"device_events. {near_miss(event, commands)}"
            )
        if any(part.delay for transition in transitions for part in transition.events):
            yield f"The event {event!r} is delayed. Let the device fire it instead."
    for event in cls.device_events:
        if event not in layout.transitions or event in commands:
            yield f"device_events: {event!r} must be an event of the chart, and no command."
    stops = layout.transitions.get("stop", [])
    if any(list(transition.cond) for transition in stops):
        yield "stop is legal in every state, so it cannot have a condition."
    for state in (*cls.active_states, *cls.fault_states):
        if state not in layout.states:
            yield f"The chart has no state {state!r}. {near_miss(state, layout.states)}"
        elif state in cls.active_states and not any(
            transition.source.id in layout.with_ancestors([state]) for transition in stops
        ):
            yield f"{state!r} is active, so the chart needs a stop transition out of it."


def _rule_problems(cls: type[Instrument], declaration: Declaration) -> Iterator[str]:
    layout, guards = declaration.layout, declaration.guards
    known = [*guards, *(f"is_{state}" for state in layout.states)]
    unused = set(guards)
    for event, transitions in layout.transitions.items():
        arguments = declaration.commands[event].parameters if event in declaration.commands else {}
        for transition in transitions:
            negated = re.search(r"!|\bnot\b", " ".join(map(str, transition.cond)))
            for name in guard_names(transition):
                unused.discard(name)
                if name not in known and not hasattr(cls.Chart, name) and name != "lambda":
                    yield f"{event}: the condition {name!r} is no @guard. {near_miss(name, known)}"
                wants = guards[name].wants if name in guards else ()
                if extra := [wanted for wanted in wants if wanted not in arguments]:
                    yield f"The guard {name} takes {extra[0]!r}, which {event} does not have."
                if wants and negated:
                    yield f"{event}: {name} takes arguments, so use it in cond= without negation."
    for name in sorted(unused):
        yield f"The guard {name} guards nothing. Name it in a transition: cond={name!r}."
    for name, rule in declaration.invariants.items():
        if rule.wants not in ((), ("before",)):
            yield f"The invariant {name} may take only `before`."


def _unit_problems(cls: type[Instrument], declaration: Declaration) -> Iterator[str]:
    marked: dict[str, Any] = {f"Data.{name}": marks for name, marks in declaration.fields.items()}
    for name, command in declaration.commands.items():
        marked |= {f"{name}({key})": item.marks for key, item in command.parameters.items()}
        if command.returns is not None:
            results = field_marks(command.returns)
            marked |= {f"{name}'s result {key}": marks for key, marks in results.items()}
    for where, marks in marked.items():
        text = marks.unit.text
        named = [name for _, name, _, _ in string.Formatter().parse(text) if name]
        if text and not named and not _units.is_known(text):
            yield f"{where}: {text!r} is not a unit that Pint knows."
        for name in [*named, *([marks.tolerance] if isinstance(marks.tolerance, str) else [])]:
            if name not in declaration.fields:
                yield f"{where}: Data has no field {name!r}. {near_miss(name, declaration.fields)}"
