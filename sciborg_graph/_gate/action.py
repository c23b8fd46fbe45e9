"""A step whose intent is on the ledger: calls the driver, reads it back, and writes the receipt."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import (
    DeviceError,
    InputError,
    ModelError,
    PersonNeeded,
    Stopped,
    StorageError,
    describe,
)
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import POLL_SECONDS, Background
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.driver import Job, KeyedDriver, Outcome
from sciborg_graph._declaration.fields import field_marks
from sciborg_graph._declaration.instrument import Settlement
from sciborg_graph._declaration.snapshot import Reading, Snapshot
from sciborg_graph._gate import people
from sciborg_graph._gate.executor import LOCAL
from sciborg_graph._journal.receipt import Receipt

if TYPE_CHECKING:
    from sciborg_graph._gate.run import Run

_GRACE_SECONDS = 2.0
_SERVER = "its server"


class _Unknown(Exception):
    """The server cannot say what became of a step."""


@dataclass(frozen=True)
class Intent:
    """`shared` marks a step that changes no state, and so may run beside others."""

    key: str
    attempt: int
    instrument: str
    command: str
    args: Json
    before: Json
    expected: Json
    unpredicted: list[str]
    lease: int | None
    approved_by: str | None
    added: bool
    shared: bool

    @property
    def name(self) -> str:
        return f"{self.key}:{self.attempt}"


class Action:
    def __init__(self, run: Run, intent: Intent) -> None:
        session = run._session
        self.session, self.intent = session, intent
        self.device = session.devices[intent.instrument]
        self.machine = self.device.machine
        self.command = self.machine.commands[intent.command]
        self.before = Snapshot.from_json(intent.before)
        self.expected = Snapshot.from_json(intent.expected)
        self.physical = self.command.consequence.physical
        self.marker = f"{session.id}/{intent.name}"

        def progress(fraction: float | None, message: str) -> None:
            session.emit("progress", key=intent.key, fraction=fraction, message=message)

        self._job = Job(f"{session.id}/{intent.key}", self.expected.data, run, progress)
        self._job._attempt, self._job._approved_by = intent.attempt, intent.approved_by

    def carry_out(self) -> Receipt | None:
        """Returns None if the step is left in doubt."""
        session, intent, job = self.session, self.intent, self._job
        self.device.note(None)
        timeout = self.machine.timeout(self.command, self.expected)
        if isinstance(self.device.driver, KeyedDriver):
            timeout = math.inf
        executor = session.executor if self.command.portable and intent.shared else LOCAL

        def perform() -> Any:
            session.check_stop()
            return executor.perform(self.device, intent.command, intent.args, job)

        task = Background(perform)
        try:
            ended = task.wait(timeout, session.stop_requested)
        except BaseException:
            job.cancel()
            session.halt()
            raise
        if not ended or (session.stop_requested() and self.physical):
            return self._cut_short(task, job, timeout)
        if task.error is None:
            return self._returned(task.result())
        if not self.physical and isinstance(
            task.error, ModelError | PersonNeeded | Stopped | StorageError
        ):
            raise task.error
        return self._raised(task.error)

    def _cut_short(self, task: Background[Any], job: Job, timeout: float) -> Receipt:
        job.cancel()
        self._stop()
        if not task.wait(POLL_SECONDS):
            # The command may have reached the device just after the first stop did.
            task.wait(_GRACE_SECONDS)
            self._stop()
        stopped = self.session.stop_requested()
        if stopped and not self.physical:
            raise Stopped("The run was stopped.")
        reason = "it was stopped" if stopped else f"it did not end within {timeout:g} s"
        if not task.wait(0) and self.physical:
            return self._failed(reason, fault=f"its driver hung in {self.command.name}")
        if stopped and task.error is None and self._verdict() == "done":
            return self._returned(task.result())
        return self._failed(reason)

    def _raised(self, error: BaseException) -> Receipt | None:
        reason = describe(error)
        if not self.physical:
            bad_input = isinstance(error, InputError)
            return self._failed(reason, refusal="malformed" if bad_input else None)
        self._stop()
        # Any error but a DeviceError leaves open whether the device acted.
        verdict = "failed" if isinstance(error, DeviceError) else self._verdict()
        if verdict == "done":
            return self._settled("read-back", reason=f"its reply was lost ({reason})")
        if verdict is not None:
            return self._failed(reason)
        after = self._state_now(self.before)
        body = {"step": self.intent.key, "error": reason}
        memory = self.device.memory(after, self.marker)
        self.session.record("error", self.intent.name, body, memory=memory)
        return None

    def _returned(self, value: Any) -> Receipt:
        outcome = value if isinstance(value, Outcome) else Outcome(result=value)
        try:
            details = self._details(outcome)
            branch = details["branch"]
            if self.intent.shared:
                return self._receipt("done", None, **details)
            expected = readback.adopt(self.machine, self._after(branch), Reading((), outcome.data))
            if not self.physical and expected == self.before:
                return self._receipt("done", self.device.observe(), **details)
            reading = self.device.reading()
            actual = readback.adopt(self.machine, expected, reading)
            after = self.device.derive(actual)
            problems = readback.disagreements(
                self.machine, expected, actual, self.intent.unpredicted
            ) or [f"it breaks the rule that {rule}" for rule in self.machine.broken(after)]
        except (DeviceError, RecursionError) as error:
            problems = [str(error)]
        if not problems:
            self.device.note(after)
            return self._receipt("done", after, **details)
        self._stop()
        fault = f"after {self.command.name}, the device disagrees: {'; '.join(problems)}"
        way_back = f"It was stopped. Check it, then run `sciborg reset {self.device.name}`"
        return self._failed(f"{fault}. {way_back}", fault=fault)

    def _details(self, outcome: Outcome) -> Json:
        outcomes, result = self.command.outcomes, _json.plain(outcome.result)
        branch = outcome.event or (outcomes[0] if outcomes else None)
        return {
            "branch": branch,
            "unexpected": bool(outcomes) and branch != outcomes[0],
            "result": result if isinstance(result, dict | None) else {"value": result},
        }

    def _after(self, branch: str | None) -> Snapshot:
        outcomes = self.command.outcomes
        if branch is None or (outcomes and branch == outcomes[0]):
            return self.expected
        if branch in outcomes:
            during = self.machine.predict(self.before, self.command.name, self.intent.args).during
            if after := self.machine.fire(during, branch):
                return after
        raise DeviceError(f"its driver ended in {branch!r}, which is not an outcome it can have")

    def settle(self) -> Receipt | None:
        """Decide a step that has an intent and no receipt. None means that it never ran."""
        key, verdict = f"{self.intent.name}:doubt", None
        if not self.physical:
            self._void("it is safe to repeat")
            return None
        answered = self.session.recorded("answer", key)
        if isinstance(self.device.driver, KeyedDriver) and not answered:
            with suppress(_Unknown):
                return self._ask_the_server(self.device.driver)
        # Once another command has reached the device, its state says nothing about this one.
        if not answered and self._is_the_last_command():
            self._wait_until_idle()
            verdict = self._verdict()
        by = "read-back"
        if verdict is None:
            by, verdict = "person", self._ask(key)
        if verdict == "done":
            return self._settled(by)
        if verdict == "failed":
            self._stop()
            return self._failed("it was interrupted, and did not finish", settled_by=by)
        self._void(by)
        return None

    def _ask_the_server(self, driver: KeyedDriver) -> Receipt | None:
        intent = self.intent
        task = Background(lambda: driver.outcome_of(intent.command, intent.args, self._job))
        if not task.wait(math.inf, self.session.stop_requested):
            self._job.cancel()
            self.session.check_stop()
        if isinstance(task.error, DeviceError):
            return self._failed(str(task.error), settled_by=_SERVER)
        if task.error is not None:
            raise _Unknown
        if (outcome := task.result()) is None:
            self._void(_SERVER)
            return None
        return self._settled(_SERVER, **self._details(outcome))

    def _is_the_last_command(self) -> bool:
        return self.device.remembered()[1].get("intent") == self.marker

    def _ask(self, key: str) -> Settlement:
        error = self.session.recorded("error", self.intent.name)
        call = self._draft("in_doubt").call_text()
        now = self.device.observe()
        text = (
            f"{call} may or may not have run: {error['error'] if error else 'the run ended in it'}"
            ", and the device's state does not say which.\n"
            f"Now: {self.machine.show_state(now)}."
        )
        step = {"instrument": self.device.name, "command": self.command.name}
        shown = {"args": self.intent.args, "state": now.to_json()}
        answer = people.ask(self.session, key, "doubt", text, **step, **shown)
        return "done" if answer["settle"] == "done" else "not_done"

    def _wait_until_idle(self) -> None:
        if self.machine.is_active(self.expected) or self.machine.is_active(self.before):
            return
        deadline = time.monotonic() + self.machine.timeout(self.command, self.expected)
        while self.machine.is_active(self.device.observe()):
            self.session.check_stop()
            if time.monotonic() > deadline:
                self._stop()
                return
            message = f"waiting for {self.command.name} to end"
            self.session.emit("progress", key=self.intent.key, fraction=None, message=message)
            time.sleep(0.05)

    def _verdict(self) -> Settlement | None:
        try:
            reading = self.device.reading()
            now = readback.adopt(self.machine, replace(self.before, fault=None), reading)
            as_before = not readback.differences(self.machine, self.before, now)
            actual = readback.adopt(self.machine, self.expected, reading)
            as_expected = not readback.disagreements(
                self.machine, self.expected, actual, self.intent.unpredicted
            )
        except DeviceError:
            return None
        if self.machine.fault(now):
            return None
        view = self.machine.view(now)
        return view.settle(self.command.name, as_before=as_before, as_expected=as_expected)

    def _stop(self) -> None:
        if self.physical and (failure := self.device.stop()):
            self.session.emit("warning", text=f"{self.device.name} did not stop: {failure}")

    def _state_now(self, base: Snapshot, fault: str | None = None) -> Snapshot:
        fault = fault or self.device.remembered()[0].fault
        try:
            state = self.device.adopt(base, self.device.reading())
        except DeviceError as error:
            state, fault = base, fault or f"contact was lost in {self.command.name} ({error})"
        return replace(state, fault=fault or self.machine.fault(state))

    def _settled(self, by: str, **details: Any) -> Receipt:
        after = self._state_now(self.expected)
        seen = None if self._is_the_last_command() else self.expected
        return self._receipt("done", after, settled_by=by, seen=seen, **details)

    def _failed(self, reason: str, fault: str | None = None, **details: Any) -> Receipt:
        if self.intent.shared:
            after = None
        elif self.physical or fault:
            after = self._state_now(self.before, fault)
        else:
            after = self.device.observe()
        return self._receipt("failed", after, reason=reason.rstrip("."), **details)

    def _void(self, by: str) -> None:
        ours = self._is_the_last_command()
        memory = self.device.memory(self._state_now(self.before), None) if ours else {}
        if asked := self.session.recorded("question", f"{self.intent.name}:doubt"):
            # The person decided with this state before them, so it is no news to the run.
            memory |= self.session.as_seen({self.device.name: asked["state"]})
        body = {"step": self.intent.key, "settled_by": by}
        self.session.record("not_done", self.intent.name, body, memory=memory)

    def _draft(self, outcome: Any, **details: Any) -> Receipt:
        intent, data = self.intent, self.before.data
        returns = field_marks(self.command.returns) if self.command.returns else {}
        units = {f"args.{name}": p.unit(data) for name, p in self.command.parameters.items()}
        units |= {f"result.{name}": marks.unit.given(data) for name, marks in returns.items()}
        details["result"] = result = details.get("result") or {}
        # A result whose unit is known only when it runs states that beside its value.
        if isinstance(result.get("unit"), str) and "value" in result:
            units["result.value"] = result["unit"]
        return Receipt(
            intent.instrument,
            intent.command,
            outcome,
            key=intent.key,
            args=intent.args,
            units={path: unit for path, unit in units.items() if unit},
            consequence=self.command.consequence.value,
            added=intent.added,
            simulated=self.device.driver.simulated,
            **details,
        )

    def _receipt(
        self, outcome: str, after: Snapshot | None, seen: Snapshot | None = None, **details: Any
    ) -> Receipt:
        memory: dict[str, Json] = {}
        if after is not None:
            details |= {"before": self.intent.before, "after": after.to_json()}
            if self.physical or (outcome == "done" and not after.fault and self._changes_state()):
                memory = self.device.memory(after, None)
                memory |= self.session.as_seen({self.device.name: (seen or after).to_json()})
        draft = self._draft(outcome, **details, **self._job.files)
        entry = self.session.record("receipt", self.intent.key, draft.stored(), memory=memory)
        return Receipt.from_json(entry.body)

    def _changes_state(self) -> bool:
        return self.device.driver.address is None or self.expected != self.before
