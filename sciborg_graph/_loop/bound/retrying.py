"""Decides what a node that raised may send afresh when it runs again, and what it only replays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from sciborg_graph._base.errors import Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt


@dataclass
class Call:
    """One thing that an attempt asked of the lab.

    Attributes:
        acts: it is a physical step, a wait or a child, and not a reading or a computation.
        during: the exception that the node was handling, if this is part of a clean-up.
        has_ended: it has an outcome on the ledger, whatever that is.
        retries: those of the task that made it, once it has begun.
        is_dealt_with: its task has failed, and has been made ready for a retry.
    """

    name: str
    acts: bool
    during: BaseException | None
    key: StepKey | None = None
    receipt: Receipt | None = None
    has_ended: bool = False
    retries: Retries | None = None
    is_dealt_with: bool = False

    @property
    def may_be_sent_again(self) -> bool:
        receipt = self.receipt
        was_never_sent = receipt and receipt.outcome == "refused" and receipt.cause is None
        return not self.acts or bool(was_never_sent and receipt and _is_reversible(receipt))


@dataclass
class Retries:
    """What is known of one round of one node.

    Attributes:
        restarts: how often it has begun afresh, after a clean-up had put the lab back.
        tries: how often each call has been given a new key since.
        is_spent: a clean-up has changed what its steps set up, so it cannot go on.
        acts_inside: one of its subgraphs or tasks has acted.
    """

    prefix: str
    restarts: int = 0
    tries: dict[str, int] = field(default_factory=dict)
    is_spent: bool = False
    acts_inside: bool = False

    @classmethod
    def of(cls, held: HeldRun, prefix: str) -> Retries:
        stored: Json = {"prefix": prefix, **(held.memory.get("retries", prefix) or {})}
        return cls(**stored)

    @property
    def start(self) -> str:
        return self.prefix + (f"again{self.restarts}#" if self.restarts else "")

    def key(self, name: str) -> StepKey:
        return StepKey(self.start + name).again(self.tries.get(name, 0))

    def save(self, held: HeldRun) -> None:
        held.memory.put("retries", self.prefix, asdict(self))


def prepare_retry(
    held: HeldRun, retries: Retries, calls: Sequence[Call], error: BaseException
) -> None:
    """Readings since the last physical step are taken again. No step that acted is resent,
    unless a clean-up has undone them all."""
    causes, fresh = list(_causes(error)), [call for call in calls if not call.is_dealt_with]
    tidying = [call for call in fresh if call.during in causes]
    work = [call for call in calls if call.during not in causes]
    last = max((n for n, call in enumerate(work) if not call.may_be_sent_again), default=-1)
    again = [call for call in work[last + 1 :] if not call.is_dealt_with]
    for call in fresh:
        call.is_dealt_with = True
    if retries.is_spent or (last >= 0 and _is_final(work[last], causes)):
        return
    if not any(map(_changed_something, tidying)):
        again += [call for call in tidying if not _is_irreversible(call)]
        for call in again:
            if call.has_ended and (own := call.retries):
                own.tries[call.name] = own.tries.get(call.name, 0) + 1
        for own in {id(call.retries): call.retries for call in again if call.retries}.values():
            own.save(held)
        return
    if not retries.acts_inside and _can_begin_afresh(held, calls):
        retries.restarts, retries.tries = retries.restarts + 1, {}
        for call in (call for call in calls if call.key and not call.has_ended):
            held.memory.sent(str(call.key))
    else:
        retries.is_spent = True
    retries.save(held)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _is_final(call: Call, causes: list[BaseException]) -> bool:
    return call.receipt is not None and any(
        getattr(cause, "receipt", None) is call.receipt for cause in causes
    )


def _is_reversible(receipt: Receipt) -> bool:
    return receipt.consequence == "reversible"


def _is_irreversible(call: Call) -> bool:
    return call.acts and not (call.receipt and _is_reversible(call.receipt))


def _changed_something(call: Call) -> bool:
    receipt = call.receipt
    if receipt is None or receipt.command == "stop":
        return call.acts and call.has_ended and not call.name.startswith("after-wait")
    return call.acts and receipt.before != receipt.after


def _can_begin_afresh(held: HeldRun, calls: Sequence[Call]) -> bool:
    """Each step must be the same however often it is done, and each chart back where it began."""
    found: dict[str, list[str]] = {}
    left: dict[str, list[str]] = {}
    for call in calls:
        receipt = call.receipt
        if not call.acts or call.name.removeprefix("after-").startswith("wait-"):
            continue
        if receipt is None or (receipt.outcome != "refused" and not is_repeatable(held, receipt)):
            return False
        if receipt.before and receipt.after:
            found.setdefault(receipt.instrument, receipt.before["states"])
            left[receipt.instrument] = receipt.after["states"]
    return found == left


def is_repeatable(held: HeldRun, receipt: Receipt) -> bool:
    """Whether a step that was done is reversible, and would add nothing if it were done again."""
    if not _is_reversible(receipt) or receipt.outcome != "done" or receipt.after is None:
        return False
    machine, after = held.devices[receipt.instrument].machine, Snapshot.from_json(receipt.after)
    try:
        again = machine.predict(after, receipt.command, receipt.args).after
    except Refused as refusal:
        return refusal.kind in ("redundant", "state")
    return not readback.differences(machine, after, again)
