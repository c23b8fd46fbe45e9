"""Where the interpreter is: all that a checkpoint must hold to go on with the same values."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from sciborg_graph._base.json import Json
from sciborg_graph._protocol.requests import Failure, Key, Lapsed
from sciborg_graph._protocol.search import Dimension, Search, Trial
from sciborg_graph._protocol.values import saving
from sciborg_graph._protocol.values.kinds import Value

_MOST_PARTS = 5_000


@dataclass(frozen=True, slots=True)
class Leap:
    """A `break` or `continue` on its way out to the loop that is `depth` blocks deep."""

    depth: int
    to: int


Signal = Failure | Lapsed | Leap


@dataclass(slots=True)
class Block:
    """An open loop, `try`, `only_while` or `together`, by the instruction `at` which it opens.

    Attributes:
        round: the rounds that a loop has begun, or how often an `only_while` was begun again.
        held: a loop's series or search, or the undo log of an `only_while`.
        closing: it is in its clean-up or last check, and has put off `pending`.
        busy: a loop's round has no row yet, or an `only_while` is waiting to begin again.
        cells: what had been gathered for the table when it opened.
        labels: a loop's variables in this round.
        has_inner_rows: whether a loop inside it has made rows in this round.
        trial: what was proposed for this round.
        since: the key of the first request in an `only_while`.
        active: the step that made each instrument active before an `only_while` began.
        times: how often each command had been sent by then.
        stopped: those of them that a lapse has stopped.
    """

    at: int
    round: int = 0
    held: Any = None
    closing: bool = False
    pending: Signal | None = None
    busy: bool = False
    cells: dict[str, Value] = field(default_factory=dict)
    labels: dict[str, Value] = field(default_factory=dict)
    has_inner_rows: bool = False
    trial: Trial | None = None
    since: Key = ()
    active: dict[str, Json] = field(default_factory=dict)
    times: dict[str, int] = field(default_factory=dict)
    stopped: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Conditions:
    """Of an instrument that stores settings for its acts.

    Attributes:
        stored: what its next act will use. Those that no act has used yet are also `unused`.
        in_force: what its last act says that it ran at, while it has the same sample.
    """

    stored: dict[str, Value] = field(default_factory=dict)
    unused: dict[str, Value] = field(default_factory=dict)
    in_force: dict[str, Value] = field(default_factory=dict)


@dataclass(slots=True)
class Position:
    """The place in a program, with its variables.

    Attributes:
        at: the next instruction.
        asked: how many requests have been answered.
        times: how often each "instrument.command" has been sent.
        active: the step that made each instrument active, while it is.
        added: the prerequisites still to run before the step, once it is `prepared`.
        outbox: rows and the like, which are requested before the next instruction.
        cells: the results of this round, for the default table. `due` if they make a row.
    """

    at: int = 0
    asked: int = 0
    variables: dict[str, Value] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    times: dict[str, int] = field(default_factory=dict)
    active: dict[str, Json] = field(default_factory=dict)
    prepared: bool = False
    added: tuple[tuple[int, Json], ...] = ()
    outbox: tuple[tuple[str, Any], ...] = ()
    cells: dict[str, Value] = field(default_factory=dict)
    due: bool = False
    ended: bool = False
    failure: Failure | Lapsed | None = None
    conditions: dict[str, Conditions] = field(default_factory=dict)

    def to_json(self) -> list[Any] | None:
        """None if the variables are too large to be worth it: replaying the ledger gives them."""
        try:
            stored: list[Any] = saving.to_json(self, _MOST_PARTS)
        except saving.TooLarge:
            return None
        return stored

    @classmethod
    def from_json(cls, stored: list[Any]) -> Position:
        kinds = (cls, Block, Conditions, Leap, Failure, Lapsed, Search, Dimension, Trial)
        position: Position = saving.from_json(stored, *kinds)
        return position

    def copy(self, copier: saving.Copier) -> Position:
        blocks = [replace(block, held=copier.copy(block.held)) for block in self.blocks]
        return replace(
            self,
            variables=copier.copy(self.variables),
            blocks=blocks,
            times=dict(self.times),
            active=dict(self.active),
        )
