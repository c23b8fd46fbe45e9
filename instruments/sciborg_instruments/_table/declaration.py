"""A table's chart, data and commands."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field
from statemachine import State, StateMachine
from statemachine.exceptions import InvalidDefinition

from sciborg_graph import (
    DeclarationError,
    InputError,
    Instrument,
    Observed,
    Refused,
    Tolerance,
    Unit,
    command,
    guard,
    invariant,
)
from sciborg_instruments._adapting.declaring import (
    REQUIRED,
    chart_of,
    declared,
    either,
    method,
    model_of,
)
from sciborg_instruments._table.settings import Action, Table, Value, blanks

# With no separator, quote or line's end, text cannot leave the argument that it is in.
_PLAIN_TEXT = r"^[A-Za-z0-9 _.+/()%=-]*$"
_USUAL_SECONDS, _LONG_SECONDS = 60.0, 3600.0
_MOST_ROUNDING = 0.01
STOP_SECONDS = 10.0


class Tabled(Instrument):
    """An instrument whose settings are a table."""

    class Chart(StateMachine):
        ready = State(initial=True)
        stop = ready.to.itself()

    def _declare(self, about: str, **more: Any) -> None:
        table = self.settings
        try:
            members = _members(table) | more
            self.__class__ = declared(type(self), type(self), table.about or about, members)
        except (InvalidDefinition, DeclarationError) as error:
            problem = str(error).rpartition("\n  - ")[2]
            raise InputError(f"Its table does not make a chart: {problem}") from None

    def settle(
        self, command: str, *, as_before: bool, as_expected: bool
    ) -> Literal["done", "not_done", "failed"] | None:
        """A set-point that was written shows nothing of the wait that should have followed."""
        table = self.settings
        action, name = table.commands.get(command), command.removeprefix("set_")
        if action is not None and action.until:
            return None
        value = None if action else table.values.get(name)
        if value is None or not value.band or not as_expected:
            return super().settle(command, as_before=as_before, as_expected=as_expected)
        now, wanted = getattr(self.data, name), getattr(self.data, table.field_of(name))
        if as_before or now is None or wanted is None or abs(now - wanted) > value.band:
            return "not_done"
        return None if value.hold else "done"


def _members(table: Table) -> dict[str, Any]:
    members: dict[str, Any] = {"Data": model_of("Data", _fields(table))}
    transitions: dict[str, tuple[list[str], str | None, list[str]]] = {}
    readable = [name for name, value in table.values.items() if value.get]

    def add(name: str, made: Any) -> None:
        if name in members or name in table.states or hasattr(Tabled, name):
            raise InputError(f"{name!r} is taken, by a state or a command. Use another name.")
        members[name] = made

    def physical(name: str, made: Any, part: Value | Action, arguments: list[str]) -> None:
        add(name, made)
        numbers = [each for each in arguments if table.values[each].is_a_number]
        guards = [f"{each}_is_within_limits" for each in numbers]
        members.update({g: _within_limits(table, n) for g, n in zip(guards, numbers, strict=True)})
        sources = table.sources_of(part) if isinstance(part, Action) else part.sources
        transitions[name] = sources, getattr(part, "to", None), guards

    for name, value in table.values.items():
        if value.set:
            physical(f"set_{name}", _setter(table, name), value, [name])
        if value.get:
            add(f"get_{name}", _getter(table, [name], f"Read the {_words(name)}. {value.about}"))
    for name, action in table.commands.items():
        physical(name, _action(table, name), action, action.arguments)
    if readable or table.state:
        add("read", _getter(table, readable, "Read all of its values.", table.state is not None))
    settable = _settable(table)
    stop = method("Stop at once.", body=lambda self: self.cannot_predict(*settable))
    members["stop"] = command("reversible", insertable=False, timeout=30.0)(stop)
    if settable:
        members["sets_within_limits"] = _invariant(table)
    return members | _chart(table, transitions)


def _chart(
    table: Table, transitions: Mapping[str, tuple[list[str], str | None, list[str]]]
) -> dict[str, Any]:
    if taken := [name for name in table.states if name == "stop" or hasattr(StateMachine, name)]:
        raise InputError(f"{taken[0]!r} cannot name a state. Use another word.")
    names = list(table.states) or ["ready"]
    states = {name: State(initial=name == names[0]) for name in names}

    def event(sources: list[str], target: str | None, guards: list[str]) -> Any:
        return either(states[s].to(states[target or s], cond=guards) for s in sources or names)

    events = {name: event(*how) for name, how in transitions.items()}
    events["stop"] = event([], table.safe_state, [])
    # A state that no command leads to is one that the device goes to by itself.
    led_to = {target for _, target, _ in transitions.values()} | {table.safe_state}
    own = {f"became_{name}": name for name in table.states if name not in led_to}
    events |= {name: event([], target, []) for name, target in own.items()}
    chart = chart_of(states, events)
    return {"Chart": chart, "device_events": list(own), "active_states": table.active_states}


def _settable(table: Table) -> list[str]:
    """The data fields that a command may change, and that are read back."""
    return [table.field_of(name) for name in table.values if table.setting_source(name)]


def _fields(table: Table) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in table.values.items():
        kind, unit = float | None if value.is_a_number else str | None, Unit(value.unit)
        if table.is_watched(name):
            fields[name] = Annotated[kind, unit, Observed()], None
        if value.set:
            largest = max(abs(value.low or 0), abs(value.high or 0))
            near = value.near(largest, table.form_of(name)) if value.is_a_number else 0.0
            fields[table.field_of(name)] = Annotated[kind, unit, Tolerance(near)], None
    return fields


def _argument(value: Value) -> tuple[Any, Any]:
    if value.choices:
        return Literal[tuple(value.tokens)], REQUIRED
    if value.text:
        return Annotated[str, Field(pattern=_PLAIN_TEXT, max_length=200)], REQUIRED
    limits = Field(ge=value.low, le=value.high)
    return Annotated[int if value.integer else float, Unit(value.unit), limits], REQUIRED


def _result(table: Table, names: list[str], with_state: bool = False) -> Any:
    fields: dict[str, Any] = {"state": (str, ...)} if with_state else {}
    for name in names:
        value = table.values[name]
        fields[name] = Annotated[float if value.is_a_number else str, Unit(value.unit)], ...
    return model_of("Values", fields) if fields else None


def _getter(table: Table, names: list[str], about: str, with_state: bool = False) -> Any:
    return command("information", returns=_result(table, names, with_state))(method(about))


def _setter(table: Table, name: str) -> Any:
    value = table.values[name]

    def effect(self: Instrument, **args: Any) -> None:
        setattr(self.data, table.field_of(name), args[name])

    about = f"Set the {_words(name)}{', and wait for it to settle' * bool(value.band)}."
    mark = command(
        value.consequence,
        returns=_result(table, [name] if value.get else []),
        insertable=False,
        timeout=value.timeout or (_LONG_SECONDS + value.hold if value.band else _USUAL_SECONDS),
    )
    return mark(method(f"{about} {value.about}", {name: _argument(value)}, effect))


def _action(table: Table, name: str) -> Any:
    action = table.commands[name]

    def effect(self: Instrument, **args: Any) -> None:
        for key in (key for key in args if table.values[key].set):
            setattr(self.data, table.field_of(key), args[key])

    lasts = any(table.values[key].consequence == "irreversible" for key in action.arguments)
    usual = "reversible" if action.to else "irreversible"
    mark = command(
        "irreversible" if lasts else action.consequence or usual,
        returns=_result(table, action.gives),
        insertable=False,
        timeout=action.timeout or (_LONG_SECONDS if action.until else _USUAL_SECONDS),
    )
    arguments = {key: _argument(table.values[key]) for key in action.arguments}
    return mark(method(action.about or f"{_words(name).capitalize()}.", arguments, effect))


def _within_limits(table: Table, name: str) -> Any:
    value = table.values[name]
    forms = {form for line in table.templates for blank, form in blanks(line) if blank == name}

    def holds(self: Instrument, **args: Any) -> bool:
        if value.low is None or value.high is None:
            raise Refused(f"{name} has no limits. Give it low and high in the lab file")
        wanted, noise = args[name], 1e-14 * (value.high - value.low)
        for form in (form for form in forms if form and form[-1] not in "bcoxX"):
            with suppress(ValueError):  # as for a number that is padded with letters
                if not value.low <= float(sent := format(wanted, form)) <= value.high:
                    raise Refused(f"{name} would be sent as {sent}, which is outside its limits")
                allowed = value.tolerance or max(_MOST_ROUNDING * abs(wanted), noise)
                if abs(float(sent) - wanted) > allowed:
                    raise Refused(
                        f"{name} would be sent as {sent}, not {wanted:g}. Give its format more "
                        "digits in the lab file, or give it a tolerance"
                    )
        return True

    return guard(f"{name} is outside its limits")(method("", {name: (float, REQUIRED)}, holds))


def _invariant(table: Table) -> Any:
    numbers = {table.field_of(n): v for n, v in table.values.items() if v.set and v.is_a_number}

    def holds(self: Instrument, before: Instrument) -> bool:
        return all(
            (now := getattr(self.data, field)) == getattr(before.data, field)
            or (value.low is not None and value.high is not None and value.low <= now <= value.high)
            for field, value in numbers.items()
        )

    return invariant("a value is set only within its limits")(holds)


def _words(name: str) -> str:
    return name.replace("_", " ")
