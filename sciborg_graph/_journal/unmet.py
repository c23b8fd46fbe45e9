"""Which of a run's steps were not done, and were not made good by the same step later."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from sciborg_graph._base.json import Json
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt, already_so
from sciborg_graph._protocol.step import REFERENCE


def unmet(
    receipts: Iterable[Receipt],
    is_a_retry: Callable[[Receipt, Receipt], bool] = lambda earlier, later: True,
    is_excused: Callable[[Receipt], bool] = already_so,
) -> list[Receipt]:
    """`is_a_retry` says whether a later step that is the same may stand for an earlier one."""
    pending: list[Receipt] = []
    for receipt in receipts:
        if receipt.outcome != "done":
            pending += [] if is_excused(receipt) else [receipt]
        elif pending:
            pending = [
                earlier
                for earlier in pending
                if not (_is_the_same(earlier, receipt) and is_a_retry(earlier, receipt))
            ]
    return pending


def retries(
    receipts: Iterable[Receipt], is_a_retry: Callable[[Receipt, Receipt], bool]
) -> set[str]:
    """The keys of the steps that try an earlier one again, and so stand for no other."""
    pending: list[Receipt] = []
    found = set()
    for receipt in receipts:
        others = [e for e in pending if not (_is_the_same(e, receipt) and is_a_retry(e, receipt))]
        if len(others) < len(pending):
            found.add(receipt.key)
        pending = others if receipt.outcome == "done" or already_so(receipt) else [*others, receipt]
    return found


def differing(asked: Json, done: Json) -> int:
    """How many of the arguments asked for are not those of the step done. A reference fits any."""
    return sum(
        done.get(name) != value and REFERENCE not in str(value) for name, value in asked.items()
    )


def _is_the_same(earlier: Receipt, later: Receipt) -> bool:
    group = StepKey(earlier.key).group
    # The next step of a plan or a fan-out is other work, though it be alike.
    if earlier.outcome == "in_doubt" or (group and group == StepKey(later.key).group):
        return False
    wrong = differing(earlier.args, later.args)
    if (earlier.instrument, earlier.command) == (later.instrument, later.command):
        # A step that could not be read is put right by mending the one argument at fault.
        mends = earlier.outcome == "refused" and earlier.refusal == "malformed"
        return wrong <= mends
    names_nothing = earlier.refusal == "malformed" and earlier.consequence is None
    return names_nothing and not wrong and later.consequence != "information"
