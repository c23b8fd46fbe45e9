"""What a run was asked and what became of it, from its ledger alone. Its status follows from that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from sciborg_graph._base.errors import InputError, Refused
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate import identity
from sciborg_graph._gate.attempt import units_of
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Concluded, Discarded, EndedAs, Proposed, Task, Verdict
from sciborg_graph._journal.keys import StepKey, verdict_key
from sciborg_graph._journal.receipt import Receipt, already_so
from sciborg_graph._journal.record import steps_of
from sciborg_graph._journal.results import protocols_of, table_of
from sciborg_graph._journal.stored_plans import steps_from
from sciborg_graph._journal.unmet import retries, unmet
from sciborg_graph._protocol.step import Step
from sciborg_graph._protocol.table import Table

NOT_RUN_LISTED = 40


@dataclass(frozen=True)
class Account:
    """`not_run` are the first of the `not_run_count` steps that were asked for and have no receipt.

    `passed_over` are the steps that were not done, and that a protocol went on from.
    `endings` are how its protocols ended. One that has not counts as failed. `repeats` is how
    often an `only_while` block was begun again. `unused` are values of the request that no step used.
    """

    steps: list[Receipt]
    unmet: list[Receipt]
    not_run: list[str]
    not_run_count: int
    passed_over: Sequence[Receipt] = ()
    table: Table = field(default_factory=Table)
    endings: Collection[str] = ()
    repeats: int = 0
    unused: Sequence[str] = ()

    @property
    def nothing_ran(self) -> bool:
        return all(step.outcome == "refused" for step in self.steps)

    @property
    def status(self) -> EndedAs:
        """The engine's verdict on a run that has ended. A model has no say in it."""
        if "failed" in self.endings or any(step.outcome != "refused" for step in self.unmet):
            return "failed"
        was_refused = "refused" in self.endings or self.unmet or (self.steps and self.nothing_ran)
        return "refused" if was_refused else "failed" if self.not_run_count else "done"


def account_of(held: HeldRun, scope: str = "") -> Account:
    ledger = held.store.ledger
    task = ledger.entry(held.id, Task, scope) if scope else None
    after = task.seq if task else 0
    steps = steps_of(ledger, held.id, scope, after)
    found = ledger.entries(held.id, Proposed, after=after)
    turns = {e.key: e.body for e in found if e.key.startswith(scope) and e.body.length}

    def is_excused(step: Receipt) -> bool:
        """Asking for what holds already leaves nothing undone, if a model or search did."""
        turn = turns.get(StepKey(step.key).group)
        return already_so(step) and (step.added or (turn is not None and turn.kind != "fixed"))

    def is_a_retry(earlier: Receipt, later: Receipt) -> bool:
        turn = turns.get(StepKey(earlier.key).group)
        by_model = turn is not None and turn.kind != "fixed"
        if earlier.cause == "partly" or _lost_its_conditions(held, earlier, later):
            return False
        return (by_model and not _moved(held, earlier)) or _once_is_enough(held, later)

    protocols = list(protocols_of(ledger, held.id, scope))
    ends = {turn: held.ledger.get(Concluded, turn) for turn in protocols}
    whole = [turn for turn, end in ends.items() if end and end.whole]
    accepted = (
        t for t in protocols if (held.ledger.get(Verdict, verdict_key(t, 0)) or Verdict()).plan
    )
    endings = {end.status if (end := ends[turn]) else "failed" for turn in accepted}
    passed_over = [
        step
        for step in steps
        if step.outcome in ("failed", "refused") and any(map(StepKey(step.key).is_in, whole))
    ]
    lapses = ledger.of_kind(held.id, Discarded) if protocols else []
    repeats = sum(entry.body.turn in protocols for entry in lapses)
    provided_for = {step.key for step in passed_over}
    missed = unmet((s for s in steps if s.key not in provided_for), is_a_retry, is_excused)
    owed = {} if held.is_dry else _never_reached(held, turns, steps, is_a_retry)
    keys = {step.key for step in steps}
    for key, step in held.memory.unsent().items():
        clashed = isinstance(held.memory.held_up.get(key, (None, None))[1], InputError)
        if key.startswith(scope) and (key not in keys or clashed):
            owed.setdefault(key, step)
    listed = [_call_text(held, step) for step in list(owed.values())[:NOT_RUN_LISTED]]
    return Account(
        steps,
        missed,
        listed,
        len(owed),
        passed_over,
        table_of(ledger, held.id, protocols),
        endings,
        repeats,
    )


def _moved(held: HeldRun, failed: Receipt) -> bool:
    """Whether a step that failed changed a value all the same, so that its retry adds to that."""
    device = held.devices.get(failed.instrument)
    if not (device and failed.before and failed.after and failed.consequence == "reversible"):
        return False
    before, after = Snapshot.from_json(failed.before), Snapshot.from_json(failed.after)
    unmoved = Snapshot(after.states, device.machine.stopped(before).data, after.fault)
    return bool(readback.differences(device.machine, unmoved, after))


def _lost_its_conditions(held: HeldRun, failed: Receipt, later: Receipt) -> bool:
    """A move of a hot stage is not made good by a move of a cold one."""
    device = held.devices.get(failed.instrument)
    if not (device and failed.before and later.before):
        return False
    was, now = (
        device.machine.is_active(Snapshot.from_json(r.before or {})) for r in (failed, later)
    )
    return was and not now


def _once_is_enough(held: HeldRun, done: Receipt) -> bool:
    """Code that sends the same dose again may be retrying it, or giving the next. Only a step that
    is the same however often it is done is taken for a retry."""
    if done.consequence not in ("reversible", "irreversible") or done.command == "stop":
        return True
    device = held.devices.get(done.instrument)
    if device is None or done.after is None or done.before == done.after:
        return False
    after = Snapshot.from_json(done.after)
    try:
        again = device.machine.predict(after, done.command, done.args).after
    except Refused as refusal:
        return refusal.kind in ("redundant", "state") and done.consequence == "reversible"
    return done.consequence == "reversible" and not readback.differences(
        device.machine, after, again
    )


def _never_reached(
    held: HeldRun,
    turns: dict[str, Proposed],
    steps: list[Receipt],
    is_a_retry: Callable[[Receipt, Receipt], bool],
) -> dict[str, Step]:
    """The steps of each plan that have no receipt, unless a later plan has taken them over.

    Each later step takes over one at most, and none if it is the retry of one that was not done.
    """
    spent = retries(steps, is_a_retry) if len(turns) > 1 else set()
    by_turn: dict[str, dict[str, Receipt]] = defaultdict(dict)
    for step in steps:
        by_turn[StepKey(step.key).group][step.key] = step
    owed: dict[str, Step] = {}
    for turn, proposal in turns.items():
        for later in by_turn[turn].values() if owed else ():
            if later.key not in spent:
                taken = (k for k, step in owed.items() if identity.is_the_step(held, step, later))
                owed.pop(next(taken, ""), None)
        if proposal.kind == "calls" and len(by_turn[turn]) == proposal.length:
            continue
        verdict = held.ledger.get(Verdict, verdict_key(turn, 0)) or Verdict()
        plan, length = (verdict.plan, verdict.length) if verdict.plan else (turn, proposal.length)
        # A plan that lacked a value was never accepted, and goes back to its planner.
        if verdict.question is None and len(by_turn[turn]) < length:
            earlier = dict(owed)
            for number, asked in enumerate(steps_from(held.ledger, plan, 0, length), 1):
                key = StepKey.numbered(turn, number)
                if key not in by_turn[turn] and not asked.added:
                    same = next((k for k, step in earlier.items() if _alike(step, asked)), "")
                    earlier.pop(same, None)
                    owed.pop(same, None)
                    owed[key] = asked
    return owed


def _alike(one: Step, other: Step) -> bool:
    return (one.instrument, one.command, one.args) == (other.instrument, other.command, other.args)


def _call_text(held: HeldRun, step: Step) -> str:
    args, units = dict(step.args), {}
    if command := held.declared(step):
        seen = held.memory.seen(step.instrument)
        data = seen["data"] if seen else held.lab.machines[step.instrument].initial.data
        args, units = identity.as_recorded(held, step, data), units_of(command, data)
    return Receipt(step.instrument, step.command, "refused", args=args, units=units).call_text()[
        :200
    ]
