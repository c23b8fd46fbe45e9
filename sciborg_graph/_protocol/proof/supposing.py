"""The interpreter as the proof drives it."""

from __future__ import annotations

from typing import Any

from sciborg_graph._protocol import program as ops
from sciborg_graph._protocol.interpreter import Interpreter
from sciborg_graph._protocol.position import Block, Position
from sciborg_graph._protocol.program import Program
from sciborg_graph._protocol.requests import Failure
from sciborg_graph._protocol.values.saving import Copier
from sciborg_graph._protocol.values.unknown import Facts


class Supposing(Interpreter):
    """The interpreter on one path of the proof, where results are unknowns and `facts` hold.

    The statements of `together` run in turn, and `seconds` counts only the longest.
    """

    def __init__(self, program: Program, position: Position | None = None) -> None:
        super().__init__(program, position)
        self.seconds = 0.0

    def fork(self, copier: Copier) -> Supposing:
        twin = Supposing(self.program, self.position.copy(copier))
        twin.scope.facts, twin.scope.spent = Facts(dict(self.scope.facts.known)), self.scope.spent
        twin.seconds, twin.request = self.seconds, self.request
        return twin

    def _note_the_skip(self, block: Block, failure: Failure) -> None:
        """It would keep a path from merging with one on which nothing failed."""

    def skip(self) -> None:
        """Go on as if the condition that has just failed had held."""
        position = self.position
        self.request, position.outbox = None, ()
        self._go(self.program.code[position.at])

    def _split(self, op: ops.Split) -> None:
        times = {"began": self.seconds, "longest": self.seconds}
        self.position.blocks.append(Block(self.position.at, labels=times))
        self._go(op)

    def _end_branch(self, op: ops.EndBranch) -> None:
        block = self.position.blocks[-1]
        split: Any = self.program.code[block.at]
        block.labels = block.labels | {"longest": max(block.labels["longest"], self.seconds)}
        self._go(op)
        is_last = self.position.at == split.to
        self.seconds = block.labels["longest" if is_last else "began"]
        if is_last:
            self.position.blocks.pop()
