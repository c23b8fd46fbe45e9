"""A bug that a check found, and the steps that show it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sciborg_graph._base.json import Json

_MOST_SHOWN = 30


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
    """A bug in a declaration, a driver, a lab or a workflow.

    Attributes:
        kind: invariant, property, stop, dead_end, unreachable, disagreement, driver, result,
            refusal or recovery. For a workflow, also replay, error or incomplete.
        plan: the commands that lead to it, as `sciborg run --plan` takes them.
        case: for a workflow, its inputs and mishaps. Give it to `check_workflow` as `replay`.
    """

    kind: str
    text: str
    _moves: tuple[Move, ...] = field(default=(), repr=False)
    case: Json | None = None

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
        steps = [f"\n  {number}. {move}" for number, move in enumerate(self._moves, 1)]
        if len(steps) > _MOST_SHOWN:
            steps[12:-8] = [f"\n  … {len(steps) - 20:,} more …"]
        return self.text.rstrip(".") + "." + "".join(steps)

    def to_json(self) -> Json:
        steps = [str(move) for move in self._moves]
        about = {"kind": self.kind, "text": self.text, "steps": steps}
        return about | {"plan": self.plan, "replays": self.replays, "case": self.case}


@dataclass
class Report:
    """What a check found, and how much it saw.

    Attributes:
        findings: bugs. The check passed if there are none.
        notes: what it could not check.
        coverage: counts, under "search" and "drivers", or under "runs" for a workflow.
        mutations: each guard of each command, and each `interlock`, with its `verdict`: noticed,
            unnoticed, idle (it never decided anything) or skipped (it is a method of the chart).
    """

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    coverage: Json = field(default_factory=dict)
    mutations: list[Json] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether it found nothing."""
        return not self.findings

    def to_json(self) -> Json:
        findings = [finding.to_json() for finding in self.findings]
        return {"passed": self.passed, **vars(self), "findings": findings}


def moves_of(finding: Finding) -> tuple[Move, ...]:
    return finding._moves  # noqa: SLF001
