"""A protocol as a small model writes it best: without what the declarations make plain.

It leaves out the instrument of a command that no other has, the name of a command's only required
argument, and the line that makes `results`. Each form gives the other, with nothing guessed.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from sciborg_graph._declaration.machine import Machine
from sciborg_graph._protocol.values.functions import FUNCTIONS

_CALL = re.compile(
    r"\"(?:[^\"\\\n]|\\.)*\"|(?<![\w.])(?:(?P<owner>\w+)\.)?(?P<command>\w+)\((?P<first>\w+=(?!=)|\))?"
)
LANGUAGES_OWN = {*FUNCTIONS, "wait", "wait_until", "report", "rows", "optimize", "elapsed"}
RESULTS = "results = {}\n"


class Dialect:
    def __init__(self, machines: Mapping[str, Machine]) -> None:
        self._machines = machines
        owners = Counter(command for machine in machines.values() for command in machine.commands)
        self._owner = {
            command: name
            for name, machine in machines.items()
            for command in machine.commands
            if owners[command] == 1 and command not in LANGUAGES_OWN
        }

    def head(self, instrument: str, command: str) -> str:
        return f"{command}(" if command in self._owner else f"{instrument}.{command}("

    def unnamed(self, instrument: str, command: str) -> str | None:
        """The argument that needs no name."""
        machine = self._machines.get(instrument)
        required = (
            machine.commands[command].required if machine and command in machine.commands else []
        )
        return required[0].name if len(required) == 1 else None

    def shortened(self, protocol: str) -> str:
        def call(match: re.Match[str]) -> str:
            owner, command, first = match["owner"], match["command"], match["first"] or ""
            if owner not in self._machines:
                return match[0]
            return self.head(owner, command) + first * (first != f"{self.unnamed(owner, command)}=")

        return _CALL.sub(call, protocol.replace(RESULTS, "").replace(", strict=True", ""))

    def in_full(self, written: str) -> str:
        def call(match: re.Match[str]) -> str:
            command = match["command"]
            if (owner := match["owner"] or self._owner.get(command)) not in self._machines:
                return match[0]
            unnamed = self.unnamed(str(owner), command)
            return f"{owner}.{command}({match['first'] or (f'{unnamed}=' if unnamed else '')}"

        lacks_results = "results[" in written and not re.search(r"(?m)^results =", written)
        return RESULTS * lacks_results + _CALL.sub(call, written)
