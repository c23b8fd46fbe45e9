"""What a planner is told, and what it may propose. A proposal changes nothing by itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.step import Step

if TYPE_CHECKING:
    from sciborg_graph._protocol.reading.reader import Protocol


@dataclass(frozen=True)
class Situation:
    """`history` is earlier (request, answer) pairs, and `window` this run's recent turns."""

    lab: LabModel
    instruments: Sequence[str]
    states: Mapping[str, Snapshot]
    request: str
    history: Sequence[tuple[str, str]]
    window: Sequence[Json]
    role: str = ""

    def __post_init__(self) -> None:
        # An instrument whose commands are all inner has nothing to offer a model.
        machines = (self.lab.machines[name] for name in self.instruments)
        shown = [m.name for m in machines if len(m.offered) > 1 or len(m.commands) == 1]
        object.__setattr__(self, "instruments", shown)


@dataclass
class Proposal:
    """One turn of planning.

    Attributes:
        kind: `calls` run one by one as written. A `plan` is simulated whole, and search may
            complete it. A `fixed` plan is simulated whole and runs as written.
        text: the answer, question or reason. For a plan, a doubt that a person must lift.
        said: what the model said, for the ledger and for its own window.
    """

    kind: Literal[
        "calls",
        "plan",
        "fixed",
        "protocol",
        "answer",
        "question",
        "decline",
        "non_result",
        "nothing",
    ]
    text: str = ""
    steps: list[Step] = field(default_factory=list)
    said: Json = field(default_factory=dict)
    model_calls: int = 0
    tokens: int = 0
    declined: bool = False
    protocol: Protocol | None = None
