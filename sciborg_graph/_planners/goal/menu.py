"""The commands that the grammar offers for a request, and the ways in which each may begin."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._planners.goal.dialect import LANGUAGES_OWN, Dialect
from sciborg_graph._planners.goal.lesson import Intent
from sciborg_graph._planners.goal.slots import Slot
from sciborg_graph._planners.goal.value import Value
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._text.naming import namings

_LIKELY = 0.25


@dataclass(frozen=True)
class Lead:
    """One of these instruments' `commands` is the first statement.

    With an `intent`, it holds only if the model finds that one likely of its own accord.
    """

    commands: Sequence[tuple[str, str]] = ()
    intent: Intent | None = None

    def admits(self, intent: Intent, chance: float) -> bool:
        return self.intent is None or (intent is self.intent and chance >= _LIKELY)


@dataclass(frozen=True)
class Menu:
    """A command that is not offered draws the model to one that begins alike, which this guards against."""

    values: Values
    dialect: Dialect

    def commands(self, intent: Intent) -> Iterator[tuple[str, Command]]:
        for name, command in self.values.commands():
            barred = {
                Intent.PREPARE: command.consequence is Consequence.IRREVERSIBLE,
                Intent.ANSWER: command.consequence.physical,
            }
            if not (barred.get(intent) or self._is_beside_it(name, command)):
                yield name, command

    def heads(self, name: str, command: Command) -> list[str]:
        """With its instrument, and without it where that leaves no doubt."""
        heads = [self.dialect.head(name, command.name), f"{name}.{command.name}("]
        owners = (
            key for key, each in self.values.machines.items() if command.name in each.commands
        )
        named = [key for key in owners if namings(key, self.values.request)]
        if named == [name] and command.name not in ("stop", *LANGUAGES_OWN):
            heads.append(f"{command.name}(")
        return list(dict.fromkeys(heads))

    def lookalikes(self, offered: Iterable[tuple[str, Command]]) -> list[str]:
        """The other commands whose first word is that of an offered one."""
        own = {self.dialect.head(name, command.name) for name, command in offered}
        others = {
            self.dialect.head(name, command.name) for name, command in self.values.commands()
        } - own
        begun = {head.partition("_")[0] for head in own}
        return sorted(head for head in others if head.partition("_")[0] in begun)

    def with_a_state(self) -> Iterator[str]:
        for name, machine in self.values.machines.items():
            if machine.initial.data or len(machine.layout.states) > 1:
                yield name

    def _is_beside_it(self, name: str, command: Command) -> bool:
        """A setting that no step needs, and that the request neither names nor has a number for."""
        if command.insertable or command.outcomes or not command.required:
            return False
        slots = (self.values.slot(name, command.name, each.name) for each in command.required)
        return command.consequence is Consequence.REVERSIBLE and all(
            slot.is_numeric
            and slot.is_held
            and not self.values.is_named(slot)
            and not any(_could_be_for(slot, value) for value in self.values.offered(slot))
            for slot in slots
        )


def _could_be_for(slot: Slot, value: Value) -> bool:
    """A bare number says nothing of being a speed, where the request does not speak of one."""
    if value.mention is None or not slot.unit:
        return value.source != "state"
    return value.has_a_unit or slot.takes(value.mention.shared_unit)
