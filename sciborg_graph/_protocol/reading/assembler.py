"""The instructions so far, and the names that a protocol may use."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sciborg_graph._declaration.machine import Machine
from sciborg_graph._protocol import program as ops
from sciborg_graph._protocol.values.kinds import Fields, Value

Op = TypeVar("Op", bound=ops.Instruction)
BEGAN = "#began"


class Assembler:
    """Collects a program's instructions. A temporary variable's name begins with "#"."""

    def __init__(
        self,
        tree: ast.Module,
        machines: Mapping[str, Machine],
        inputs: Mapping[str, Value],
        load_sheet: Callable[[str, Collection[str]], Sequence[Fields]],
    ) -> None:
        self.machines, self.inputs, self.load_sheet = machines, inputs, load_sheet
        self.nodes = list(ast.walk(tree))
        names = [node for node in self.nodes if isinstance(node, ast.Name)]
        self.assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        self.used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        self.code: list[ops.Instruction] = []
        self.sheets: dict[str, Sequence[Fields]] = {}
        self.meetings: set[int] = set()
        self.line = 1
        self.in_a_condition = False
        self.before_a_step: Callable[[], None] = lambda: None
        self._temporaries: list[str] = []
        self._count = 0

    def temporary(self) -> str:
        self._count += 1
        self._temporaries.append(f"#{self._count}")
        return self._temporaries[-1]

    def emit(self, op: Op, *, last: bool = False) -> Op:
        """The `last` instruction of a statement frees its temporaries."""
        op.line = self.line
        if last:
            op.frees, self._temporaries = tuple(self._temporaries), []
        self.code.append(op)
        return op

    @contextmanager
    def apart(self) -> Iterator[None]:
        """For code in the middle of a statement, which must not free the statement's values."""
        kept, self._temporaries = self._temporaries, []
        yield
        self._temporaries = kept + self._temporaries

    def label(self) -> int:
        """The next instruction's place, as the target of a jump."""
        self.meetings.add(len(self.code))
        return len(self.code)

    def words(self) -> set[str]:
        """Whatever might name a sheet's column."""
        found = (getattr(node, "attr", None) or getattr(node, "value", None) for node in self.nodes)
        return {word for word in found if isinstance(word, str)}
