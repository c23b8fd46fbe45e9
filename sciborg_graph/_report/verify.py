"""Re-checks a stored run: its chain, its artifacts and its claims."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.driver import file_hash
from sciborg_graph._journal.entries import Ended
from sciborg_graph._journal.ledger import Ledger
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.references import find_receipt
from sciborg_graph._protocol.step import RECEIPT_ID
from sciborg_graph._text.numbers import find_numbers
from sciborg_graph._text.tracer import rounds_to


@dataclass
class Verification:
    """`altered` names the first thing that is not as it was recorded, or is None."""

    entries: int = 0
    artifacts: int = 0
    claims: int = 0
    altered: str | None = None


def verify_run(
    ledger: Ledger,
    run: str,
    head: str | None = None,
    hash_of: Callable[[str], str] | None = file_hash,
) -> Verification:
    """With no `hash_of`, the run's files are left unchecked."""
    found = Verification()
    for problems in (
        _chain(ledger, run, head, found),
        _files(ledger, run, hash_of, found) if hash_of else iter(()),
        _claims(ledger, run, found),
    ):
        found.altered = found.altered or next(problems, None)
    return found


def _chain(ledger: Ledger, run: str, head: str | None, found: Verification) -> Iterator[str]:
    row, previous, head_at = ledger.run(run), "", None
    for entry in ledger.chain(run):
        if entry.seq > row.length and ledger.run(run).length >= entry.seq:
            break  # the run is still going on
        found.entries += 1
        if entry.seq != found.entries:
            yield f"Entry {found.entries} of the ledger is missing."
        if entry.hash != entry.hash_after(previous):
            yield (
                f"Entry {entry.seq} of the ledger ({entry.kind} {entry.key}".rstrip()
                + ") was altered."
            )
        previous = entry.hash
        head_at = entry.seq if entry.hash == head else head_at
    if (found.entries, previous) != (row.length, row.head):
        yield f"The ledger ends at entry {found.entries}, but had {row.length}: its end was altered."
    if head is not None and head_at is None:
        yield "The given head is not in this ledger: it was rewritten, or the head is another run's."
    if head is not None and head_at != found.entries:
        yield (
            f"The ledger goes on after the given head (entry {head_at} of {found.entries}). If the "
            "run was resumed, give the head from its last record."
        )


def recorded_files(ledger: Ledger, run: str) -> dict[str, tuple[str, str]]:
    """Each file on a receipt, with its latest hash and the receipt that has it."""
    return {
        path: (recorded, str(entry.body.receipt))
        for entry in ledger.entries(run, Receipt)
        for path, recorded in (entry.body.inputs | entry.body.artifacts).items()
    }


def _files(
    ledger: Ledger, run: str, hash_of: Callable[[str], str], found: Verification
) -> Iterator[str]:
    for path, (recorded, receipt) in recorded_files(ledger, run).items():
        found.artifacts += 1
        try:
            if hash_of(path) != recorded:
                yield f"The file {path} of {receipt} was altered."
        except OSError as error:
            yield f"The file {path} of {receipt} cannot be read: {error.strerror}."


def _claims(ledger: Ledger, run: str, found: Verification) -> Iterator[str]:
    for entry in ledger.entries(run, Ended):
        for claim in entry.body.claims:
            found.claims += 1
            in_answer = entry.body.answer[claim["start"] : claim["end"]] == claim["text"]
            if not (in_answer and _supported(ledger, run, claim)):
                yield f"The claim {claim['text']!r} does not match {claim['source']}."


def _supported(ledger: Ledger, run: str, claim: Json) -> bool:
    if not RECEIPT_ID.fullmatch(claim["source"]):
        return True
    receipt = find_receipt(ledger, run, claim["source"], runs=10**6)
    if receipt is None or claim["kind"] != "number":
        return receipt is not None and receipt.outcome == "done"
    value: Any = receipt.stored()
    for part in filter(None, claim["field"].split(".")):
        try:
            value = value[int(part)] if isinstance(value, list) else value[part]
        except (LookupError, TypeError, ValueError):
            return False
    if type(value) not in (int, float):
        return True  # a count, or a number inside recorded text
    shown = find_numbers(claim["text"], [claim["unit"]])
    return bool(value == claim["value"]) and all(
        rounds_to(number, sign * value, claim["unit"] or number.unit)
        or rounds_to(number, sign * value, claim["unit"])
        for number in shown[:1]
        for sign in [-1 if number.value * value < 0 else 1]
    )
