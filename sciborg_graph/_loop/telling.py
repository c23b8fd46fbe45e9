"""What a model that reads results is told of them, and what it can ask for."""

from __future__ import annotations

import json
from collections.abc import Sequence

from sciborg_graph._base.errors import Refused, brief
from sciborg_graph._base.json import Json
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import steps_of
from sciborg_graph._journal.references import field_of, find_receipt
from sciborg_graph._journal.results import protocols_of, table_of
from sciborg_graph._loop.position import Position
from sciborg_graph._protocol.table import Table

_AT_ONCE = 40


def tell_receipt(position: Position, receipt: Receipt, advice: str = "") -> None:
    told = {
        name: value
        for name, value in receipt.to_json().items()
        if value not in (None, {}) and name not in ("started", "ended", "approved_by")
    }
    units = {"units": receipt.units} if receipt.units else {}
    told |= {"advice": advice} if advice else {}
    position.tell(json.dumps(told | units, ensure_ascii=False))
    if receipt.result:
        position.saw(json.dumps(list(receipt.result.values()), ensure_ascii=False))


def tell_protocol(held: HeldRun, position: Position) -> None:
    """Its table, and the receipts of whatever is not in that."""
    ledger, turn = held.store.ledger, position.turn_key
    table = table_of(ledger, held.id, [turn])
    cited = {receipt for row in table.receipts for receipt in row}
    steps = [step for step in steps_of(ledger, held.id) if StepKey(step.key).is_in(turn)]
    for step in steps:
        is_news = step.receipt not in cited and (step.result or not (cited or step.added))
        if is_news or step.outcome != "done":
            tell_receipt(position, step)
    _tell_rows(position, table, 1)
    ran = f" Its receipts are {steps[0].receipt} to {steps[-1].receipt}." if steps else ""
    position.tell(f"The protocol reached its end.{ran}")


def look_up(held: HeldRun, position: Position, start: str) -> None:
    """Answers `read_results`."""
    ledger, start = held.store.ledger, start.strip()
    name, _, path = start.partition(".")
    if start.isdigit() and len(start) < 10:
        turns = list(protocols_of(ledger, held.id, position.scope))
        _tell_rows(position, table_of(ledger, held.id, turns[-1:]), max(1, int(start)))
    elif (first := find_receipt(ledger, held.id, name)) is None:
        position.tell(
            f"There is no receipt {brief(start)}. Give one such as r4, or a row's number."
        )
    elif path:
        try:
            text = json.dumps(field_of(first, path), ensure_ascii=False)
        except Refused as refusal:
            text = refusal.reason
        position.tell(text)
        position.saw(text)
    else:
        numbers = range(int(name[1:]), int(name[1:]) + _AT_ONCE)
        for receipt in filter(None, (find_receipt(ledger, held.id, f"r{n}") for n in numbers)):
            tell_receipt(position, receipt)
    if not position.window[-1]["feedback"]:
        position.tell("There are no such rows.")


def _tell_rows(position: Position, table: Table, first: int) -> None:
    rows: Sequence[Json] = table.rows[first - 1 : first - 1 + _AT_ONCE]
    if not rows:
        return
    last = first + len(rows) - 1
    text = Table(list(rows), table.units, table.receipts[first - 1 : last]).csv()
    position.tell(f"Rows {first} to {last} of the table's {len(table.rows)}:\n{text}".rstrip())
    position.saw(text)
    if last < len(table.rows):
        position.tell(f'The rest are left out. read_results(start="{last + 1}") gives the next.')
