"""A protocol or a plan once it is read: a flat list of instructions, so that a position is one number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from sciborg_graph._protocol.step import Step
from sciborg_graph._protocol.values.kinds import Fields, Scope, Value

Expression = Callable[[Scope], Value]
"""It changes nothing, so the proof can evaluate it again under another assumption."""
Store = Callable[[Scope, Value], None]


@dataclass(kw_only=True, slots=True)
class Instruction:
    """`frees` are the temporary variables that are not needed after it."""

    line: int = 0
    frees: tuple[str, ...] = ()


@dataclass(slots=True)
class Compute(Instruction):
    """An assignment, an `append` or a `tell`."""

    run: Callable[[Scope], None]


@dataclass(slots=True)
class Jump(Instruction):
    to: int = 0


@dataclass(slots=True)
class Branch(Instruction):
    """Jumps `to` if the test is false. The proof takes an `expected` test to hold if it can."""

    test: Expression
    to: int = 0
    expected: bool = False


@dataclass(slots=True)
class Do(Instruction):
    """A step. `literals` are the arguments that are written out, and `units` those declared.

    It `activates` if its command can take the instrument into an active state. `settings` are the
    names of all the arguments that its instrument takes. If that instrument keeps settings for a
    later act, the step `stores` some, or it `acts`.
    """

    instrument: str
    command: str
    args: dict[str, Expression]
    literals: dict[str, Any]
    units: dict[str, str]
    physical: bool
    into: str | None = None
    in_a_condition: bool = False
    activates: bool = False
    settings: frozenset[str] = frozenset()
    stores: frozenset[str] = frozenset()
    acts: bool = False


@dataclass(slots=True)
class Send(Instruction):
    """A step of a plan, as it was written. The gate fills in what it refers to."""

    step: Step


@dataclass(slots=True)
class SwitchOff(Instruction):
    """At the end: switches off what search switched on, by each instrument's command for that."""

    commands: dict[str, str]


@dataclass(slots=True)
class ReadField(Instruction):
    """`racing` if a statement beside it drives the same instrument."""

    instrument: str
    field: str
    into: str
    racing: bool = False


@dataclass(slots=True)
class ReadClock(Instruction):
    into: str


@dataclass(slots=True)
class Sleep(Instruction):
    """Waits until `length` after the time in `since`.

    With `now`, it is one pause of a poll, which fails once that time has passed. It then jumps
    back to `again`, where the `condition` is worked out.
    """

    since: str
    length: Expression
    now: str | None = None
    again: int = 0
    condition: str = ""


@dataclass(slots=True)
class Report(Instruction):
    """`fields` gives `instrument.field` for each of its cells that is just that."""

    cells: dict[str, Expression]
    fields: dict[str, str]


@dataclass(slots=True)
class Fail(Instruction):
    reason: Expression


@dataclass(slots=True)
class Loop(Instruction):
    """Opens a loop, whose `Round` follows. `continue` goes to `again`, and `break` `to` its end.

    `series` is None for `while`. For `optimize` it gives a `Search`.
    """

    kind: Literal["for", "while", "search", "comprehension"]
    series: Expression | None
    names: tuple[str, ...] = ()
    again: int = 0
    to: int = 0


@dataclass(slots=True)
class Round(Instruction):
    """Begins the innermost loop's next round, or jumps to the loop's end."""

    store: Store | None


@dataclass(slots=True)
class EndLoop(Instruction):
    pass


@dataclass(slots=True)
class Escape(Instruction):
    """`break` or `continue`."""

    ends_the_loop: bool


@dataclass(slots=True)
class Try(Instruction):
    """`to` is its handler or its clean-up, whose statements are listed with where each ends."""

    kind: Literal["except", "finally"]
    to: int = 0
    statements: list[tuple[int, str]] = field(default_factory=list)


@dataclass(slots=True)
class Hold(Instruction):
    """Opens `only_while`. `to` is its last check, and `again` its wait to begin afresh.

    If the condition sends no step, `test` gives it from the fields in `reads`, and it can be
    watched while a step runs.
    """

    condition: str
    reads: list[ReadField] = field(default_factory=list)
    test: Expression | None = None
    to: int = 0
    again: int = 0


@dataclass(slots=True)
class Lapse(Instruction):
    """The condition of the `Hold` at `hold` has failed."""

    hold: int


@dataclass(slots=True)
class Restore(Instruction):
    """Switches on again what a lapse switched off."""


@dataclass(slots=True)
class Leave(Instruction):
    """Closes the innermost `try`, clean-up or `only_while`, and goes on with what it put off."""


@dataclass(slots=True)
class Split(Instruction):
    """Opens `together`. Each branch has its first instruction and the commands that it may send."""

    starts: list[int] = field(default_factory=list)
    commands: list[frozenset[tuple[str, str]]] = field(default_factory=list)
    to: int = 0


@dataclass(slots=True)
class EndBranch(Instruction):
    pass


@dataclass(frozen=True)
class Program:
    """What the interpreter runs.

    Attributes:
        start: the variables before the first line, which are the inputs.
        reports: whether it makes its own table. If not, each round of a loop is a row.
        completes: whether search adds each step's prerequisites.
        meetings: the instructions at which paths of the proof can come together.
        by_a_model: a step is then passed over if it holds already, and only what was sent and
            measured goes into the table, since a model could report anything.
    """

    code: Sequence[Instruction]
    text: str = ""
    start: Mapping[str, Value] = field(default_factory=dict)
    sheets: Mapping[str, Sequence[Fields]] = field(default_factory=dict)
    reports: bool = True
    completes: bool = False
    meetings: frozenset[int] = frozenset()
    by_a_model: bool = False

    @cached_property
    def settings(self) -> frozenset[str]:
        """The cells of a row that say what an instrument was told, and are no measurement."""
        steps = (op for op in self.code if isinstance(op, Do))
        return frozenset(
            f"{op.instrument}.{name}" for op in steps for name in (*op.settings, op.command)
        )

    @cached_property
    def varied(self) -> frozenset[tuple[str, str]]:
        """The commands that are written with different arguments in different places."""
        steps = (op for op in self.code if isinstance(op, Do))
        ways = {(op.instrument, op.command, repr(sorted(op.literals.items()))) for op in steps}
        return frozenset(call for call, n in Counter(way[:2] for way in ways).items() if n > 1)

    @cached_property
    def is_plain(self) -> bool:
        """Whether every step is sent as written: none is watched, added or passed over."""
        searches = any(isinstance(op, Loop) and op.kind == "search" for op in self.code)
        guards = any(isinstance(op, Hold | Try) for op in self.code)
        return not (searches or guards or self.completes or self.by_a_model)

    @property
    def commands(self) -> set[tuple[str, str]]:
        return {(op.instrument, op.command) for op in self.code if isinstance(op, Do)}

    @property
    def instruments(self) -> set[str]:
        return {op.instrument for op in self.code if isinstance(op, Do | ReadField)}
