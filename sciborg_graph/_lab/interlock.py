"""Rules between instruments. They hold in simulation and again at execution."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sciborg_graph._base import registry as _registry
from sciborg_graph._base import units as _units
from sciborg_graph._base.code import constants_in
from sciborg_graph._base.errors import InputError, brief, near_miss
from sciborg_graph._base.json import Json

if TYPE_CHECKING:
    from sciborg_graph._declaration.instrument import Instrument

Commands = Collection[tuple[str, str]]
"""Each is an instrument and one of its commands."""


@dataclass(frozen=True)
class Change:
    """A proposed step, and the interlock's instruments before and after it."""

    instrument: str
    command: str
    before: Mapping[str, Instrument]
    after: Mapping[str, Instrument]
    unpredicted: tuple[str, ...] = ()
    args: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class Interlock(ABC):
    """Subclass it, with `reason` and `instruments` as class attributes, for a rule of your own."""

    reason: str
    instruments: Sequence[str]
    ignores_values = False
    """Whether it looks only at `change.before`. What it bars is then not offered to a model."""
    also_guards: Sequence[str] = ()
    """Information and compute commands to be asked about too, as "reader.read"."""

    @abstractmethod
    def allows(self, change: Change) -> bool:
        """Asked about every physical step, other than stop, of each of `instruments`.

        So it is about any other command that is in `also_guards`, or that its own code names.
        """

    def guarded(self, lab: Mapping[str, Instrument]) -> set[tuple[str, str]]:
        """Each instrument and command that it is asked about."""
        named = {*self.also_guards, *constants_in(self.allows, self)}
        return {
            (name, command.name)
            for name in self.instruments
            for command in lab[name].declaration.commands.values()
            if command.name != "stop"
            and (command.consequence.physical or named & {command.name, f"{name}.{command.name}"})
        }

    def concerns(self, change: Change) -> bool:
        """Whether the step could break the rule. If so, a fault in any instrument refuses it."""
        return True

    def allows_together(self, changes: Sequence[Change]) -> bool | None:
        """Whether steps of several instruments, each allowed alone, may run at the same time.

        None leaves it to `allows`, which is asked about each step before, during and after the
        others. That cannot see two values changing at once, so by default those take turns.
        """
        moves = [c for c in changes if c.before[c.instrument].data != c.after[c.instrument].data]
        return None if self.ignores_values or len(moves) < 2 else False

    def could_clash(self, one: Commands, other: Commands, lab: Mapping[str, Instrument]) -> bool:
        """Whether it could matter how two series of its instruments' commands are interleaved."""
        return True

    def problems(self, lab: Mapping[str, Instrument]) -> Iterator[str]:
        """Mistakes that only the lab's instruments can show. They all exist by now."""
        known = [f"{n}.{c}" for n in self.instruments for c in lab[n].declaration.commands]
        for entry in self.also_guards:
            if entry not in known:
                yield f"also_guards: there is no command {brief(entry)}. {near_miss(entry, known)}"

    def to_json(self) -> Json:
        """The rule as a lab file states it, so that `sciborg resume` can rebuild it."""
        return {"use": None if vars(self) else _registry.path_of(type(self))}


class Forbid(Interlock):
    """`Forbid(["samX"], {"shutter": "open"}, reason)`: commands barred while states all hold.

    A bare instrument name bars all of its physical commands, and the states cannot be entered
    while that instrument is active. "samX.jog" bars one command, which may be a reading. The bar
    is lifted while the states in `unless` all hold, and with those, `during` may be left out.
    """

    ignores_values = True

    def __init__(
        self,
        commands: Sequence[str],
        during: Mapping[str, str] | None = None,
        reason: str = "",
        *,
        unless: Mapping[str, str] | None = None,
    ) -> None:
        self.commands = [commands] if isinstance(commands, str) else list(commands)
        self.during, self.unless, self.reason = dict(during or {}), dict(unless or {}), reason
        if not reason or (during is None and not unless):
            raise InputError("Forbid needs a reason, and the states `during` or `unless`.")
        barred = (name.partition(".")[0] for name in self.commands)
        self.instruments = [*barred, *self.during, *self.unless]

    def guarded(self, lab: Mapping[str, Instrument]) -> set[tuple[str, str]]:
        """The bare name of an instrument that only reads would bar nothing, so it bars those."""
        physical = super().guarded(lab)
        only_read = set(self.commands) - {name for name, _ in physical}
        return physical | {
            (name, command)
            for name in self.instruments
            for command in lab[name].declaration.commands
            if command != "stop" and only_read & {name, f"{name}.{command}"}
        }

    def concerns(self, change: Change) -> bool:
        # The shutter must still close when the stage cannot be read.
        name = change.instrument
        before, after = change.before[name].states, change.after[name].states
        enters = self.during.get(name) in after - before or self.unless.get(name) in before - after
        return self._bars(change) or enters

    def allows(self, change: Change) -> bool:
        if self._holds(change.before):
            return not self._bars(change)
        # A motor left moving by a crash, or sent off from elsewhere, has no step to refuse.
        others = (name for name in self.commands if "." not in name and name != change.instrument)
        return not (self._holds(change.after) and any(_is_active(change.before[n]) for n in others))

    def could_clash(self, one: Commands, other: Commands, lab: Mapping[str, Instrument]) -> bool:
        def switches(name: str, command: str) -> bool:
            transitions = lab[name].declaration.layout.transitions.get(command, [])
            return name in self.during | self.unless and any(
                t.source is not t.target for t in transitions
            )

        switching = [any(switches(*each) for each in side) for side in (one, other)]
        barred = [any(self._names(*each) for each in side) for side in (one, other)]
        return (switching[0] and (barred[1] or switching[1])) or (switching[1] and barred[0])

    def _bars(self, change: Change) -> bool:
        return self._names(change.instrument, change.command)

    def _names(self, instrument: str, command: str) -> bool:
        return not {instrument, f"{instrument}.{command}"}.isdisjoint(self.commands)

    def _holds(self, lab: Mapping[str, Instrument]) -> bool:
        def all_hold(states: Mapping[str, str]) -> bool:
            return all(state in lab[name].states for name, state in states.items())

        return all_hold(self.during) and not (self.unless and all_hold(self.unless))

    def problems(self, lab: Mapping[str, Instrument]) -> Iterator[str]:
        for name, _, command in (entry.partition(".") for entry in self.commands):
            commands = lab[name].declaration.commands
            if command and command not in commands:
                yield f"{name} has no command {command!r}. {near_miss(command, commands)}"
            elif command == "stop":
                yield f"{name}.stop cannot be barred."
        for name, state in (*self.during.items(), *self.unless.items()):
            if state not in (states := lab[name].declaration.layout.states):
                yield f"{name} has no state {state!r}. {near_miss(state, states)}"

    def to_json(self) -> Json:
        stated = {"reason": self.reason, "forbid": self.commands, "while": self.during}
        return stated | ({"unless": self.unless} if self.unless else {})


class KeepOut(Interlock):
    """`KeepOut({"samX.position": (10, 20), "samY.position": (-5, 5)}, reason)`: a barred box.

    No step may end in it or pass through it, and its faces belong to it. A step that starts
    inside may leave. One that starts on a face may only move away.
    """

    def __init__(self, box: Mapping[str, Sequence[float | str]], reason: str) -> None:
        self.box, self.reason = {key: list(ends) for key, ends in box.items()}, reason
        self.instruments = [key.partition(".")[0] for key in box]

    def allows(self, change: Change) -> bool:
        starts_inside = ends_inside = crosses = True
        moves = False
        for key in self.box:
            name, _, field = key.partition(".")
            before = change.before[name]
            low, high = self._ends(key, before)
            start, end = getattr(before.data, field), getattr(change.after[name].data, field)
            elsewhere = name != change.instrument
            # An axis that is moving by itself, or being homed, could be anywhere.
            anywhere = _is_active(before) if elsewhere else field in change.unpredicted
            if anywhere or start is None or end is None:
                moves, starts_inside = moves or not elsewhere, False
                continue
            moves = moves or start != end
            face = low if end > start else high
            enters = start != end and abs(start - face) <= _tolerance(before, field)
            starts_inside &= low <= start <= high and not enters
            ends_inside &= low <= end <= high
            crosses &= min(start, end) <= high and max(start, end) >= low
        return not (moves and crosses) or (starts_inside and not ends_inside)

    def allows_together(self, changes: Sequence[Change]) -> bool | None:
        """Axes that move at once may be anywhere in the rectangle that their moves span."""
        moving = {change.instrument: change for change in changes}
        for key in self.box:
            name, _, field = key.partition(".")
            change = moving.get(name, changes[0])
            before = change.before[name]
            low, high = self._ends(key, before)
            ends = [getattr(each.data, field) for each in (before, change.after[name])]
            anywhere = field in change.unpredicted if name in moving else _is_active(before)
            if not (anywhere or None in ends) and (max(ends) < low or min(ends) > high):
                return True
        return False

    def _ends(self, key: str, instrument: Instrument) -> list[float]:
        marks = instrument.declaration.fields[key.partition(".")[2]]
        unit = marks.unit.given(dict(instrument.data))
        return sorted(
            _units.magnitude(end, unit) if isinstance(end, str) else end for end in self.box[key]
        )

    def problems(self, lab: Mapping[str, Instrument]) -> Iterator[str]:
        for key, ends in self.box.items():
            name, _, field = key.partition(".")
            if field not in (fields := lab[name].declaration.fields):
                yield f'Write "{name}.FIELD", not {key!r}. {near_miss(field, fields)}'
            elif not _holds_a_number(lab[name], field):
                yield f"{key} is not a number, so it cannot be an axis."
            if len(ends) != 2 or not all(map(_is_end, ends)):
                yield f"{key} needs [low, high], not {brief(ends)}."

    def to_json(self) -> Json:
        return {"reason": self.reason, "keep_out": self.box}


def _is_active(instrument: Instrument) -> bool:
    return not instrument.states.isdisjoint(instrument.active_states)


def _tolerance(instrument: Instrument, field: str) -> float:
    amount = instrument.declaration.fields[field].tolerance
    return (getattr(instrument.data, amount) if isinstance(amount, str) else amount) or 0.0


def _holds_a_number(instrument: Instrument, field: str) -> bool:
    defaults = dict(instrument.Data())
    return field in defaults and type(defaults[field]) in (int, float, type(None))


def _is_end(value: Any) -> bool:
    if not isinstance(value, str):
        return type(value) in (int, float) and not math.isnan(value)
    try:
        _units.magnitude(value, value.strip().lstrip("+-−.,0123456789").rpartition(" ")[2])
    except ValueError:
        return False
    return True


def interlock_from_json(table: Any, folder: str | None) -> Interlock:
    keys = ("reason", "forbid", "while", "unless", "keep_out", "use")
    if not isinstance(table, dict):
        raise InputError("Write each interlock as an [[interlocks]] table.")
    for key in table:
        if key not in keys:
            raise InputError(f"There is no key {brief(key)}. {near_miss(key, keys)}")
    match table:
        case {"use": str(name), **rest} if not rest:
            found = _registry.find("interlocks", name, folder)
            if not (isinstance(found, type) and issubclass(found, Interlock)):
                raise InputError(f"{name} is not a subclass of sciborg_graph.Interlock.")
            try:
                rule = found()
            except TypeError as error:
                raise InputError(f"{name} needs allows(), and no arguments: {error}.") from None
            if not (hasattr(rule, "reason") and hasattr(rule, "instruments")):
                raise InputError(f"{name} needs the class attributes reason and instruments.")
            return rule
        case {"reason": str(why), "forbid": str() | [_, *_] as names, **rest}:
            during, unless = rest.pop("while", {}), rest.pop("unless", {})
            if isinstance(during, dict) and isinstance(unless, dict) and not rest:
                states = [*during.values(), *unless.values()]
                if states and all(isinstance(x, str) for x in [*names, *states]):
                    return Forbid(table["forbid"], during, why, unless=unless)
        case {"reason": str(why), "keep_out": {**box}, **rest} if box and not rest:
            # TOML reads an unquoted samX.position as a nested table.
            flat = {k: v for k, v in table["keep_out"].items() if not isinstance(v, dict)}
            for axis, inner in box.items():
                if isinstance(inner, dict):
                    flat |= {f"{axis}.{field}": ends for field, ends in inner.items()}
            if all(isinstance(ends, list) for ends in flat.values()):
                return KeepOut(flat, why)
    raise InputError(
        'It needs a reason, and either forbid = ["samX"] with while or unless = {shutter = "open"}, or '
        'keep_out = {"samX.position" = [10, 20]}. Or give only use = "module:Class".'
    )
