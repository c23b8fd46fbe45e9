"""A bug that a check found, and the steps that show it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph._base.json import Json


@dataclass(frozen=True)
class Move:
    """A command. `mishap` is what befalls it. With no `command`, it is the device's own doing."""

    instrument: str
    command: str | None
    args: Mapping[str, Any] = field(default_factory=dict)
    mishap: str | None = None
    invalid: bool = False

    def __str__(self) -> str:
        if self.command is None:
            return f"({self.instrument}: {self.mishap})"
        args = ", ".join(f"{name}={value!r}" for name, value in self.args.items())
        return f"{self.instrument}.{self.command}({args})" + (
            f"  ({self.mishap})" if self.mishap else ""
        )


@dataclass(frozen=True)
class Finding:
    """A bug in a declaration or a driver.

    Attributes:
        kind: invariant, stop, dead_end, unreachable, disagreement, driver, result, refusal or
            recovery.
        plan: the commands that lead to it, as `sciborg run --plan` takes them.
    """

    kind: str
    text: str
    _moves: tuple[Move, ...] = field(default=(), repr=False)

    @property
    def plan(self) -> Json:
        steps = [
            {"instrument": move.instrument, "command": move.command, "args": dict(move.args)}
            for move in self._moves
            if move.command
        ]
        return {"format": 1, "steps": steps}

    @property
    def replays(self) -> bool:
        """Whether the plan alone leads there, with no fault, crash or event of the device's."""
        return bool(self._moves) and not any(move.mishap for move in self._moves)

    def __str__(self) -> str:
        steps = (f"\n  {number}. {move}" for number, move in enumerate(self._moves, 1))
        return self.text.rstrip(".") + "." + "".join(steps)

    def to_json(self) -> Json:
        steps = [str(move) for move in self._moves]
        about = {"kind": self.kind, "text": self.text, "steps": steps}
        return about | {"plan": self.plan, "replays": self.replays}


def moves_of(finding: Finding) -> tuple[Move, ...]:
    return finding._moves  # noqa: SLF001
