"""The keys under which a run's entries are recorded. Nothing else builds one or takes one apart."""

from __future__ import annotations

MODEL_SCOPE = "model/"
"""Holds the calls of a model that is not the engine's own."""
_INTERRUPT = "interrupt:"


class StepKey(str):
    """Names a step within its run: "3.2" in a plan, "sweep.7" in a fan-out, "cook/1.4" in a child.

    A scope is the key of a step or a child and a slash, and is "" for the run itself.
    """

    __slots__ = ()

    @classmethod
    def numbered(cls, group: str, number: int) -> StepKey:
        """The key of a step in a plan or a fan-out."""
        return cls(f"{group}.{number}")

    @classmethod
    def of_attempt(cls, attempt_key: str) -> StepKey:
        return cls(attempt_key.rpartition(":")[0])

    @property
    def group(self) -> str:
        """The plan or fan-out that it is in, or ""."""
        group, _, number = self.rpartition(".")
        return group if number.isdigit() else ""

    @property
    def outer(self) -> StepKey | None:
        """The step or child that sent it."""
        outer = self.rpartition("/")[0]
        return StepKey(outer) if outer else None

    @property
    def inside(self) -> str:
        """The scope of the steps that it sends."""
        return f"{self}/"

    def sibling(self, number: int) -> StepKey:
        return StepKey.numbered(self.group, number)

    def again(self, number: int) -> StepKey:
        """For a stop or a question that comes under a key which is taken."""
        return StepKey(f"{self}~{number}") if number else self

    def attempt(self, number: int) -> str:
        return f"{self}:{number}"

    def approval(self, number: int) -> str:
        return f"{self}:approval{number}"

    def undo(self) -> str:
        return f"{self}:undo"

    def is_in(self, turn: str) -> bool:
        """Whether it is a step of that turn's plan or protocol, or is inside one."""
        return self.startswith(f"{turn}.")

    def doubt(self, attempt: int, number: int) -> str:
        return f"{self.attempt(attempt)}:doubt{number or ''}"


def interrupt_key(interrupt_id: str) -> str:
    """The key of the question that stands for a graph's own interrupt."""
    return _INTERRUPT + interrupt_id


def is_an_interrupt(key: str) -> bool:
    return key.startswith(_INTERRUPT)


def turn_key(scope: str, turn: int) -> str:
    """Names one proposal, and is the group of its steps."""
    return f"{scope}{turn}"


def request_key(turn: str, place: tuple[int, ...]) -> StepKey:
    """The key of a protocol's request. Its seventh step has that of a plan's seventh."""
    return StepKey(".".join([turn, *map(str, place)]))


def scope_of_turn(turn: str) -> str:
    return turn[: turn.rfind("/") + 1]


def verdict_key(turn: str, cursor: int, again: bool = False) -> str:
    """The check of a plan before the step at `cursor`, or `again` after a resume."""
    return f"{turn}@{cursor}{'+' if again else ''}"


def turn_of_verdict(verdict: str) -> str:
    return verdict.rpartition("@")[0]


def completed_plan_key(turn: str) -> str:
    """A turn's plan, with what search added."""
    return f"{turn}+"


def page_key(plan: str, page: int) -> str:
    return f"{plan}:{page}"
