"""A device that does what its table says, at once."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import Any

from sciborg_graph import DeviceError, Job, Place, Simulator
from sciborg_instruments._table.settings import Table, means


class SimulatedLine(Simulator):
    """It shows a table's mistakes, and none of the real device's."""

    lag = 0.0

    def __init__(self, place: Place, table: Table) -> None:
        self.table, self.unreported = table, list[str]()
        answers: dict[str, Any] = {}
        for name, value in table.values.items():
            start: Any = next(iter(value.tokens.values()), "")
            if value.is_a_number:
                start = max(0.0, value.low or 0.0) if (value.high or 0) >= 0 else value.high
            answers |= dict.fromkeys(filter(None, (value.get, table.setting_source(name))), start)
        answers |= {c.until.get: c.until.equals for c in table.commands.values() if c.until}
        if table.state:
            answers[table.state] = table.states[table.safe_state or next(iter(table.states))]
        super().__init__(place, answers)

    def get(self, sources: Sequence[str], job: Job | None = None) -> list[Any]:
        answers = self.state()
        return [answers.get(source, "simulated") for source in sources]

    def errors(self, job: Job | None = None) -> list[str]:
        return []

    def send(self, text: str, job: Job | None = None) -> None:
        table = self.table
        with self.changing("send", text=text) as answers:
            matches = {line: _match(line, text) for line in (*table.templates, *(table.stop or ()))}
            if not (taken := {line: found for line, found in matches.items() if found is not None}):
                raise DeviceError(f"its table has no such line as {text!r}")
            for found in taken.values():
                for name, given in found.items():
                    if table.values[name].set:
                        sources = (table.values[name].get, table.setting_source(name))
                        answers.update(dict.fromkeys(filter(None, sources), given))
            targets = [c.to for c in table.commands.values() if c.to and c.send[-1] in taken]
            if table.stop and table.stop[-1] in taken:
                targets.append(table.safe_state or "")
            for target in filter(None, targets[:1]):
                answers[str(table.state)] = table.states[target]

    def interrupt(self, lines: Sequence[str]) -> None:
        for line in lines:
            self.send(line)

    def stop(self) -> None:
        self.interrupt([line.format() for line in self.table.stop or ()])


def _match(template: str, text: str) -> dict[str, str] | None:
    parts = list(string.Formatter().parse(template))
    names = [name for _, name, _, _ in parts if name is not None]
    if not names:
        (head, _, tail), (own_head, _, own_tail) = (
            text.partition(" "),
            template.format().partition(" "),
        )
        return {} if head == own_head and means(tail, own_tail) else None
    pattern = "".join(
        re.escape(fixed) + "(.*?)" * (name is not None) for fixed, name, _, _ in parts
    )
    found = re.fullmatch(pattern, text)
    return found and dict(zip(names, found.groups(), strict=True))
