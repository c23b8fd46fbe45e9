"""What a run, or its conversation, has set up itself, and so may undo without asking."""

from __future__ import annotations

from sciborg_graph._declaration import readback
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.references import REMEMBERED_RUNS
from sciborg_graph._lab.model import States
from sciborg_graph._protocol.completion import Own, owned_after


def owned(held: HeldRun, now: States) -> Own:
    """Once anyone else has changed an instrument, nothing that it holds is ours."""
    ledger, conversation = held.store.ledger, held.conversation
    earlier = ledger.conversation(conversation, REMEMBERED_RUNS) if conversation else []
    own: Own = frozenset()
    last: dict[str, Snapshot] = {}

    def still_ours(name: str, state: Snapshot) -> Own:
        machine = held.lab.machines[name]
        if name in last and readback.unexplained(machine, last[name], state):
            return frozenset(each for each in own if each[0] != name)
        return own

    for run in [*(row.id for row in earlier if row.id != held.id), held.id]:
        for step in (entry.body for entry in ledger.entries(run, Receipt)):
            if step.instrument in now and step.after:
                device = held.devices[step.instrument]
                before, after = (
                    device.restore(step.before or step.after),
                    device.restore(step.after),
                )
                own = still_ours(step.instrument, before) if step.before else own
                own = owned_after(own, step.instrument, before, after)
                last[step.instrument] = after
    for name, state in now.items():
        own = still_ours(name, state)
    return own
