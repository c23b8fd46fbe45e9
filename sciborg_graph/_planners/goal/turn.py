"""The questions that one proposal puts to the model, and what is left in doubt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._models.model import Model
from sciborg_graph._planners.goal import lessons
from sciborg_graph._planners.goal.binding import Goal

_MOST_GOALS = 10
_LEAST_CHANCE_OF_AN_INSTRUMENT = 0.1


@dataclass
class Turn:
    """`doubts` must be lifted by a person. `notes` answer a request that needs no step."""

    model: Model
    said: list[Json] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def goals(self, machine: Machine, text: str) -> list[Goal]:
        names = [command.name for command in machine.offered]
        named = self._name(lessons.naming(machine), text, names, _MOST_GOALS)
        return [Goal(machine.commands[name], chance) for name, chance in named]

    def route(self, text: str, kinds: Mapping[str, Machine], among: Sequence[str]) -> str | None:
        named = self._name(lessons.routing(kinds), text, list(among), 1)
        return next((k for k, chance in named if chance >= _LEAST_CHANCE_OF_AN_INSTRUMENT), None)

    def chance_to_run(self, text: str) -> float:
        chance = self.model.chance_of(lessons.mood(), text, lessons.RUN, lessons.MOODS)
        self.said.append({"asked": text, "chance_to_run": chance})
        return chance

    def _name(
        self, lesson: list[Json], text: str, options: list[str], most: int
    ) -> list[tuple[str, float]]:
        named = self.model.name_some(lesson, text, options, most)
        self.said.append({"asked": text, "named": named})
        return named
