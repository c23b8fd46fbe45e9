"""An agent for the front ends that run on threads, and must know when a run is theirs."""

from __future__ import annotations

from collections.abc import Callable

from sciborg_graph._agent import Agent
from sciborg_graph._gate.executor import LOCAL
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Task
from sciborg_graph._journal.record import Record
from sciborg_graph._planners.proposal import Proposal
from sciborg_graph._protocol.reading.reader import Protocol


class GuestAgent(Agent):
    """Drives one run for a server, on that server's cluster.

    Attributes:
        on_holding: called once the run is held and any reply is taken, before anything acts.
    """

    on_holding: Callable[[HeldRun], None] | None = None

    def run_protocol(
        self,
        protocol: Protocol,
        run: str,
        conversation: str,
        *,
        yes: bool = False,
        dry: bool = False,
    ) -> Record:
        """Unlike `run`, this takes a protocol whose sheets have been read already."""
        fixed = Proposal("protocol", protocol=protocol)
        terms = {"yes": yes, "conversation": conversation, "driven_by": "loop"}
        return self._drive(self._engine.begin(run, Task(dry_run=dry), fixed, **terms))

    def close(self) -> None:
        self._engine.executor = LOCAL  # the cluster outlives this run
        super().close()

    def _drive(self, held: HeldRun) -> Record:
        if self.on_holding is not None:
            self.on_holding(held)
        return super()._drive(held)
