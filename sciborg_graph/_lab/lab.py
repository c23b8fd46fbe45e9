"""Named instruments, the interlocks between them, and what needs approval."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sciborg_graph._base import json as _json
from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import InputError, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.checks import NAME
from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.instrument import Instrument, origin_of
from sciborg_graph._lab.interlock import Interlock
from sciborg_graph._lab.properties import Property, check_properties
from sciborg_graph._lab.specialist import check_teams

FORMAT = 1
CALCULATOR = "calculator"


def table_of(instrument: Instrument) -> Json:
    """An instrument as a lab file would state it. `use` is null if it cannot be imported."""
    kind, server = origin_of(instrument)
    settings = _json.plain(instrument.settings.model_dump(exclude_unset=True))
    return {"use": _registry.path_of(kind), **server, **settings}


def file_of(lab: Lab) -> str | None:
    """The file that a lab was loaded from, unless a script has changed the lab since."""
    loaded = lab._file  # noqa: SLF001
    return loaded[0] if loaded and loaded[1] == lab.to_json() else None


class Lab:
    """A set of instruments.

    Args:
        instruments: each instrument, by the name that requests and plans use.
        interlocks: rules between them.
        approve: what waits for approval besides irreversible steps. Each entry is a
            consequence class, an instrument, or "instrument.command".
        model: a lab file's `[model]` table: `name` and `base_url`.
        properties: what must be true of it, each an `Always`, an `AtEnd` or an `Order`. The gate does
            not enforce them: `check` and the proof of a protocol show that they hold.
    """

    def __init__(
        self,
        instruments: Mapping[str, Instrument],
        *,
        interlocks: Iterable[Interlock] = (),
        approve: Sequence[str] = (),
        model: Mapping[str, str] | None = None,
        properties: Iterable[Property] = (),
    ) -> None:
        self.instruments = dict(instruments)
        self.interlocks = list(interlocks)
        self.approve = [approve] if isinstance(approve, str) else list(approve)
        self.model = dict(model or {})
        self.properties = list(properties)
        self.properties_from: str | None = None
        self.folder: str | None = None
        self._file: tuple[str, Json] | None = None
        self._check_names()
        self._check_rules()
        check_properties(self.properties, self.instruments)
        check_teams(self.instruments)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Lab:
        """Read a lab file."""
        from sciborg_graph._lab.lab_file import read_lab

        lab = read_lab(path)
        vars(lab)["_file"] = str(Path(path).expanduser().absolute()), _json.copied(lab.to_json())
        return lab

    @classmethod
    def simulated(cls) -> Lab:
        """The offline lab that is used when no lab file is given."""
        instruments: dict[str, Instrument] = {}
        for name in _registry.registered("simulated_lab"):
            instruments |= _registry.find("simulated_lab", name)()
        return cls(instruments)

    def needs_approval(self, instrument: str, command: Command) -> bool:
        names = {command.consequence.value, f"{instrument}.{command.name}"}
        if command.consequence.physical:
            names.add(instrument)
        irreversible = command.consequence is Consequence.IRREVERSIBLE
        return command.name != "stop" and (irreversible or not names.isdisjoint(self.approve))

    def to_json(self) -> Json:
        """The lab as its file would state it. `use` is null for what cannot be imported."""
        return {
            "format": FORMAT,
            "instruments": {name: table_of(each) for name, each in self.instruments.items()},
            "interlocks": [interlock.to_json() for interlock in self.interlocks],
            "approve": self.approve,
            "folder": self.folder or str(Path.cwd()),
        } | ({"properties": self.properties_from} if self.properties_from else {})

    def _repr_html_(self) -> str:
        return str(_registry.from_above("notebook").lab_html(self))

    def _check_names(self) -> None:
        for name, instrument in self.instruments.items():
            if not NAME.fullmatch(name) or len(name) > 30 or name == CALCULATOR:
                raise InputError(
                    f"{brief(name)} cannot name an instrument. Use up to 30 letters, digits and "
                    f"single underscores, starting with a letter. {CALCULATOR!r} is taken."
                )
            if not isinstance(instrument, Instrument):
                raise InputError(f"{name} must be an instance of an Instrument, as in Kettle().")

    def _check_rules(self) -> None:
        known = [*Consequence, *self.instruments]
        for name, instrument in self.instruments.items():
            known += [f"{name}.{command}" for command in instrument.declaration.commands]
        for entry in self.approve:
            if entry not in known:
                hint = near_miss(entry, map(str, known))
                raise InputError(f"approve: nothing is called {brief(entry)}. {hint}")
        for interlock in self.interlocks:
            problems = [
                f"There is no instrument {brief(name)}. {near_miss(name, self.instruments)}"
                for name in interlock.instruments
                if name not in self.instruments
            ] or list(interlock.problems(self.instruments))
            if problems:
                raise InputError(f"The interlock {brief(interlock.reason)}: {problems[0]}")
