"""What a planner is told, and what it may propose. A proposal changes nothing by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._journal.entries import ProposalKind
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.step import Step
from sciborg_graph._protocol.table import Table

if TYPE_CHECKING:
    from sciborg_graph._protocol.reading.reader import Protocol


@dataclass(frozen=True)
class Exchange:
    """An earlier run of the conversation. `steps` are its last, without those that search added."""

    request: str
    protocol: str
    steps: Sequence[Receipt]
    table: Table


@dataclass(frozen=True)
class Situation:
    """What a planner has to go on.

    Attributes:
        history: earlier (request, answer) pairs. `recall` reads what those runs did.
        window: this run's recent turns.
        told: what the model last heard of each instrument, and `opening` what it heard first.
        unused: gives the values of the request that no step has used yet, if it has any.
    """

    lab: LabModel
    instruments: Sequence[str]
    states: Mapping[str, Snapshot]
    request: str
    history: Sequence[tuple[str, str]]
    window: Sequence[Json]
    role: str = ""
    recall: Callable[[], Sequence[Exchange]] = tuple
    opening: str = ""
    told: Mapping[str, str] = field(default_factory=dict)
    unused: Callable[[], Sequence[str] | None] = lambda: None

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
        text: the comment, question or reason. For a plan or a protocol, a doubt that a person must
            lift. For a `lookup`, what the model is told, unless it asks for results from `start`.
        said: what the model said, for the ledger and for its own window.
        met: whether an answer declares that the request was met. None if it does not say.
        unused: the values of the request that, by the answer, no step needed.
    """

    kind: ProposalKind
    text: str = ""
    steps: list[Step] = field(default_factory=list)
    said: Json = field(default_factory=dict)
    model_calls: int = 0
    tokens: int = 0
    declined: bool = False
    protocol: Protocol | None = None
    claims: list[Json] | None = None
    suggestion: str | None = None
    start: str | None = None
    met: bool | None = None
    unused: list[str] | None = None
