"""A step whose intent is on the ledger: how its device is read back, and its receipt written."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import DeviceError, StorageError, Unreadable
from sciborg_graph._base.json import Json
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.driver import GatedJob, Outcome
from sciborg_graph._declaration.fields import field_marks
from sciborg_graph._declaration.instrument import Settlement
from sciborg_graph._declaration.snapshot import Reading, Snapshot
from sciborg_graph._gate.connection import SETTLING_POLL
from sciborg_graph._gate.context import Context
from sciborg_graph._gate.results import ResultReader
from sciborg_graph._journal.entries import Doubt, Intent, Voided
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Cause, Receipt, StepOutcome


@dataclass(frozen=True)
class Returned:
    """What a driver gave back, as JSON. It is kept with a doubt, so that no result is lost."""

    branch: str | None = None
    result: Json = field(default_factory=dict)
    data: Json = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    artifacts: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Likeness:
    """Whether a reading fits the state before a step, and the state expected after it."""

    now: Snapshot
    as_before: bool
    as_expected: bool


def units_of(command: Command, data: Json, after: Json | None = None) -> dict[str, str]:
    returns = field_marks(command.returns) if command.returns else {}
    units = {f"args.{name}": item.unit(data) for name, item in command.parameters.items()}
    units |= {f"result.{name}": marks.unit.given(after or data) for name, marks in returns.items()}
    return {path: unit for path, unit in units.items() if unit}


def marker_of(identity: str, intent: Intent) -> str:
    """Names an attempt to every user of its device."""
    return f"{identity}/{StepKey(intent.key).attempt(intent.attempt)}"


class Attempt:
    """One try at a step. `action` carries it out, and `doubt` decides one that has no receipt."""

    def __init__(self, context: Context, intent: Intent) -> None:
        self.held = held = context.held
        self.intent, self.key = intent, StepKey(intent.key)
        self.name = self.key.attempt(intent.attempt)
        self.device = held.devices[intent.instrument]
        self.machine = self.device.machine
        self.command = self.machine.command(intent.command)
        self.before = Snapshot.from_json(intent.before)
        self.expected = Snapshot.from_json(intent.expected)
        self.physical = self.command.consequence.physical
        self.irreversible = self.command.consequence is Consequence.IRREVERSIBLE
        # Format 1 knew a run by its id alone.
        self.marker = marker_of(held.id if intent.units is None else held.identity, intent)
        inner = context.inside(self.key)
        if not intent.shared and not self.physical:
            # This step keeps the rest of the run off the instrument. Its own steps take turns.
            inner = inner.lending(intent.instrument)
        expected = _json.copied(self.expected.data)
        self.job = GatedJob(f"{held.id}/{self.key}", expected, context.as_run(inner), self.progress)
        self.job.attempt, self.job.approved_by = intent.attempt, intent.approved_by

    def progress(self, fraction: float | None, message: str) -> None:
        self.held.emit("progress", key=self.intent.key, fraction=fraction, message=message)

    @property
    def units(self) -> dict[str, str]:
        known = self.intent.units
        return units_of(self.command, self.before.data) if known is None else known

    def is_the_last_command(self) -> bool:
        return self.device.recall().intent == self.marker

    def is_untouched(self) -> bool:
        """Once anything else has reached the device, its state says nothing about this step."""
        return self.is_the_last_command() and not self.device.recall().touched

    def take(self, value: Any) -> Returned:
        """Raises DeviceError for a value that the declaration does not allow."""
        outcome = value if isinstance(value, Outcome) else Outcome(result=value)
        reader = ResultReader(self.job, self.held.store.home / "results" / self.held.id, self.units)
        try:
            result = reader.read(outcome.result)
        except RecursionError:
            raise DeviceError("its result is nested too deeply") from None
        # A result whose unit is known only when it runs states that beside its value.
        if isinstance(result.get("unit"), str) and "value" in result:
            reader.units["result.value"] = result["unit"]
        branch = outcome.event or next(iter(self.command.outcomes), None)
        return Returned(branch, result, _json.plain(outcome.data), reader.units, **self.job.files)

    def expected_after(self, returned: Returned) -> Snapshot:
        """Raises DeviceError if the driver named an outcome, or gave data, that cannot be."""
        outcomes, branch = self.command.outcomes, returned.branch
        state: Snapshot | None = self.expected
        if branch is not None and branch not in outcomes[:1]:
            during = self.machine.predict(self.before, self.command.name, self.intent.args).during
            state = self.machine.fire(during, branch) if branch in outcomes else None
        if state is None:
            raise DeviceError(
                f"its driver ended in {branch!r}, which is not an outcome it can have"
            )
        return readback.adopt(self.machine, state, Reading((), returned.data))

    def read_back(self, expected: Snapshot) -> tuple[Snapshot, list[str]]:
        """The state once it has had its time to settle, and how it disagrees. Raises Unreadable."""
        deadline = time.monotonic() + self.command.settles_in
        while True:
            actual = self.device.read(expected)[1]
            after, broken = self.device.lawful(self.device.derive(actual))
            problems = readback.disagreements(
                self.machine, expected, actual, self.intent.unpredicted
            )
            problems = problems or ([f"it breaks the rule that {broken}"] if broken else [])
            if not problems or not self._has_time(deadline):
                return after, problems

    def likeness(self, expected: Snapshot | None = None) -> Likeness | None:
        """None if the device cannot be read, or reports a fault."""
        machine, expected = self.machine, expected or self.expected
        try:
            reading, now = self.device.read(replace(self.before, fault=None))
            actual = readback.adopt(machine, expected, reading)
        except DeviceError:
            return None
        as_before = not readback.differences(machine, self.before, now)
        as_expected = not readback.disagreements(machine, expected, actual, self.intent.unpredicted)
        return None if machine.fault(now) else Likeness(now, as_before, as_expected)

    def verdict(self) -> Settlement | None:
        """What the declaration makes of the device, if nothing else has touched it."""
        deadline = time.monotonic() + self.command.settles_in
        while self.is_untouched() and (found := self.likeness()):
            verdict = self.machine.view(found.now).settle(
                self.command.name, as_before=found.as_before, as_expected=found.as_expected
            )
            runs_away = self.machine.is_active(found.now) and not self.machine.is_active(
                self.expected
            )
            if verdict == "done" or runs_away or not self._has_time(deadline):
                return verdict if self.is_untouched() else None
        return None

    def _has_time(self, deadline: float) -> bool:
        if time.monotonic() >= deadline or self.held.stop_requested():
            return False
        time.sleep(SETTLING_POLL)
        return True

    def stop(self) -> None:
        if self.physical and (report := self.device.halt()).failure:
            self.held.stops[report.name] = report
            self.held.warn(str(report.problem))

    def state_now(self, *, ran: bool, fault: str | None = None) -> Snapshot:
        """What the device reads, over what is known if the step `ran` or if it did not."""
        memory = self.device.recall()
        base = self.expected if ran else self.before
        if self.is_the_last_command() and memory.expected is not None:
            base = self.device.restore(memory.expected if ran else memory.state)
        elif self.physical:
            base = self.device.restore(memory.state)
        fault = fault or self.device.restore(memory.state).fault
        try:
            state = self.device.derive(self.device.read(base)[1])
        except Unreadable as error:
            state, fault = base, fault or f"contact was lost in {self.command.name} ({error})"
        return replace(state, fault=fault or self.machine.fault(state))

    def done(self, after: Snapshot | None, returned: Returned, **details: Any) -> Receipt:
        outcomes = self.command.outcomes
        return self._receipt(
            "done",
            after,
            branch=returned.branch,
            unexpected=bool(outcomes) and returned.branch not in (None, outcomes[0]),
            result=returned.result,
            units=returned.units or self.units,
            artifacts=returned.artifacts,
            inputs=returned.inputs,
            **details,
        )

    def settled_as_done(self, by: str, returned: Returned | None = None, **details: Any) -> Receipt:
        # If something else has reached the device since, the run must hear of that.
        seen = None if self.is_untouched() else self.expected
        after = self.state_now(ran=True)
        return self.done(after, returned or Returned(), settled_by=by, seen=seen, **details)

    def failed(
        self, reason: str, cause: Cause, *, fault: str | None = None, **details: Any
    ) -> Receipt:
        if self.intent.shared:
            after = None
        elif self.physical or fault:
            report = self.held.stops.get(self.device.name)
            unseen = self.machine.instrument.active_states and not self.device.reads_back
            if unseen and report and report.failure:
                fault = fault or f"it did not stop after {self.command.name} failed"
            after = self.state_now(ran=False, fault=fault)
            after = self.device.cut_short(after) if cause == "partly" else after
        else:
            after = self.device.observe()
        if self.irreversible and not self._left_no_trace(cause):
            self.ask_before_again("the same step failed earlier, and may have run in part")
        if after and self.machine.is_active(self.before) and not self.machine.is_active(after):
            now = self.machine.show_state(after)
            reason = f"{reason.rstrip('.')}. {self.device.name} was stopped, and is now {now}"
        details |= {"units": self.units, **self.job.files}
        return self._receipt("failed", after, reason=reason.rstrip("."), cause=cause, **details)

    def ask_before_again(self, why: str | None) -> None:
        intent = self.intent
        self.held.memory.ask_before_again(intent.instrument, intent.command, intent.args, why)

    def _left_no_trace(self, cause: Cause) -> bool:
        found = self.likeness() if cause == "driver" else None
        return found is not None and found.as_before and not found.as_expected

    def doubt(self, reason: str, returned: Returned | None = None) -> None:
        self.device.log.info("%s is in doubt: %s", self.command.name, reason)
        kept = vars(returned) if returned else None
        self.held.record(self.name, Doubt(step=self.intent.key, error=reason, returned=kept))

    def void(self, by: str, shown: Snapshot | None = None) -> None:
        """A person who decided with a state `shown` to them has accepted it."""
        device = None
        if self.physical and self.is_the_last_command():
            device = self.device, self.device.now_in(self.device.remembered())
        seen = {self.device.name: shown} if shown else None
        body = Voided(step=self.intent.key, settled_by=by)
        self.held.record(self.name, body, seen=seen, device=device)

    def draft(self, outcome: StepOutcome, **details: Any) -> Receipt:
        intent = self.intent
        return Receipt(
            intent.instrument,
            intent.command,
            outcome,
            key=intent.key,
            args=intent.args,
            consequence=self.command.consequence.value,
            added=intent.added,
            simulated=self.device.driver.simulated,
            started=intent.started,
            approved_by=intent.approved_by,
            **details,
        )

    def _receipt(
        self,
        outcome: StepOutcome,
        after: Snapshot | None,
        seen: Snapshot | None = None,
        **details: Any,
    ) -> Receipt:
        if after is not None:
            details |= {"before": self.intent.before, "after": after.to_json()}
        self.device.log.info("%s %s", self.command.name, outcome)
        return self.write(self.draft(outcome, **details), after, seen)

    def write(
        self, draft: Receipt, after: Snapshot | None, seen: Snapshot | None = None
    ) -> Receipt:
        """Record a receipt, and remember the state `after` it."""
        device, kept, now_seen = self.device, None, None
        changes_state = device.record is None or self.expected != self.before
        if after and (
            self.physical or (draft.outcome == "done" and not after.fault and changes_state)
        ):
            now_seen = {device.name: seen or after}
            # What a later command has left there, perhaps in doubt itself, is not ours to replace.
            if not self.physical or self.is_the_last_command():
                by = None if self.machine.is_active(self.before) else self.held.identity
                kept = device, device.now_in(after, by)
        # A receipt outlives its process at once. Only a power cut could take one that is not
        # synced, and would leave the step in doubt. The next intent or checkpoint syncs it.
        try:
            return self.held.record(
                self.key, draft, seen=now_seen, device=kept, synced=self.irreversible
            )
        except StorageError:
            if kept is not None and self.physical:
                # The device's record is written in place, and so has room when the disk is full.
                memory = replace(kept[1], intent=self.marker, intent_by=self.held.identity)
                with suppress(StorageError):
                    device.keep(replace(memory, unrecorded=draft.stored()))
            raise
