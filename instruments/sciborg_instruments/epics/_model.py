"""The declaration of a set of process variables. A line is a name and a value, as for `caput`."""

from __future__ import annotations

import re
from typing import Any, Self

from pydantic import model_validator

from sciborg_graph import Driver, Place
from sciborg_instruments._table.declaration import Tabled
from sciborg_instruments._table.driver import TableDriver
from sciborg_instruments._table.settings import Table, Token, blanks
from sciborg_instruments._table.simulator import SimulatedLine
from sciborg_instruments.epics._line import SignalLine

_NAME = re.compile(r"[\w:+\-\[\]<>;{}.$]{1,100}", re.ASCII)
_FAST = 1e6


class SignalSettings(Table):
    @model_validator(mode="before")
    @classmethod
    def _keeps_braces_in_names(cls, given: Any) -> Any:
        """A name such as `XF:1{Sh}Pos` has no blank in it."""

        def escaped(line: Any) -> Any:
            if not isinstance(line, str):
                return [escaped(each) for each in line] if isinstance(line, list) else line
            name, space, value = line.strip().partition(" ")
            name = name.replace("{{", "{").replace("}}", "}").replace("{", "{{").replace("}", "}}")
            return name + space + value

        def within(parts: Any, key: str) -> Any:
            return {
                name: part | {key: escaped(part[key])}
                if isinstance(part, dict) and key in part
                else part
                for name, part in parts.items()
            }

        given = dict(given)
        for group, key in (("values", "set"), ("commands", "send")):
            if isinstance(given.get(group), dict):
                given[group] = within(given[group], key)
        return given | ({"stop": escaped(given["stop"])} if "stop" in given else {})

    @model_validator(mode="after")
    def _names_signals(self) -> Self:
        for line in (*self.templates, *(self.stop or ())):
            if " " not in line:
                raise ValueError(f'{line!r} needs a value after the name, as in "{line} 1"')
        for name in (*self.read_names, *self.written_names):
            if not _NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not the name of a process variable")
        if not self.read_names:
            raise ValueError('it needs something to read, such as values.current = { get = "S:I" }')
        return self

    def setter(self, name: str) -> str:
        signal, _, value = str(self.values[name].set).partition(" ")
        return f"{signal} " + re.sub(r"\{(?=[:}])", "{" + name, value or "{}")

    def setting_source(self, name: str) -> str | None:
        """A set-point can always be read."""
        written = self.values[name].set
        return written and (super().setting_source(name) or _name_in(written))

    def is_watched(self, name: str) -> bool:
        value = self.values[name]
        return bool(value.get and (value.band or not value.set))

    @property
    def written_names(self) -> list[str]:
        return sorted({_name_in(line) for line in (*self.templates, *(self.stop or ()))})

    @property
    def read_names(self) -> list[str]:
        names = [self.state, *(c.until.get for c in self.commands.values() if c.until)]
        names += [s for n, v in self.values.items() for s in (v.get, self.setting_source(n))]
        return sorted(set(filter(None, names)))

    @property
    def units(self) -> dict[str, str]:
        """What the table says that each signal is in."""
        return {s: v.unit for n, v in self.values.items() for s in self._signals_of(n) if v.unit}

    @property
    def tokens(self) -> dict[str, list[Token]]:
        """What the table says that each signal with choices may be."""
        found = {
            s: [*v.tokens.values()] for n, v in self.values.items() for s in self._signals_of(n)
        }
        return found | ({self.state: [*self.states.values()]} if self.state else {})

    def _signals_of(self, name: str) -> list[str]:
        written = [_name_in(line) for line in self.templates if name in dict(blanks(line))]
        return [*filter(None, (self.values[name].get, self.setting_source(name))), *written]


def _name_in(line: str) -> str:
    return line.partition(" ")[0].format()


class Signals(Tabled):
    """Plain EPICS signals."""

    Settings = SignalSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._declare(f"EPICS signals: {', '.join(self.settings.values or self.settings.states)}.")

    def driver(self, place: Place) -> Driver:
        return TableDriver(SignalLine(self.settings), self.settings, place.name)

    def simulator(self, place: Place) -> Driver:
        return TableDriver(
            SimulatedLine(place, self.settings), self.settings, place.name, speed=_FAST
        )
