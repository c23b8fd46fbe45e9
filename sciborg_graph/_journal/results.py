"""A run's protocol and its table, from the ledger."""

from __future__ import annotations

from sciborg_graph._journal.entries import Discarded, Proposed, Row
from sciborg_graph._journal.keys import scope_of_turn
from sciborg_graph._journal.ledger import Ledger
from sciborg_graph._protocol.table import Table


def protocols_of(ledger: Ledger, run: str, scope: str = "") -> dict[str, Proposed]:
    """By turn."""
    # A model's run has a proposal for every step, and decoding them all would be slow.
    found = (entry for entry in ledger.of_kind(run, Proposed) if '"protocol"' in entry.text)
    return {e.key: e.body for e in found if e.body.protocol and scope_of_turn(e.key) == scope}


def table_of(ledger: Ledger, run: str, turns: list[str]) -> Table:
    """The rows in the protocol's own order, without those of a block that was done again."""
    rows: dict[str, list[Row]] = {turn: [] for turn in turns}
    kinds: list[type[Row | Discarded]] = [Row, Discarded]
    for entry in ledger.entries(run, *kinds) if turns else ():
        if (own := rows.get((body := entry.body).turn)) is None:
            continue
        if isinstance(body, Row):
            own.append(body)
        else:
            own[:] = [row for row in own if not body.since <= row.place < body.until]
    ordered = [row for own in rows.values() for row in sorted(own, key=lambda row: row.place)]
    return Table.of(map(vars, ordered), shorten=any(row.by_default for row in ordered))
