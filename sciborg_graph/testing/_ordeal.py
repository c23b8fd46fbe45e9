"""One run of a workflow or a protocol on fresh simulators, through its mishaps to its end."""

from __future__ import annotations

import copy
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sciborg_graph._agent import Agent, engine_of
from sciborg_graph._base import json as _json
from sciborg_graph._base.clock import Clock
from sciborg_graph._base.errors import DeviceError, Unreadable
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import awaited
from sciborg_graph._declaration.driver import Job
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.executor import LOCAL
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Paused
from sciborg_graph._journal.record import Record
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.properties import LabView
from sciborg_graph.testing._budget import Budget
from sciborg_graph.testing._probe import (
    CRASH_AFTER,
    CRASH_BEFORE,
    CRASH_DURING,
    DEVICE_ERROR,
    LOST_REPLY,
    OFFLINE,
    Crash,
    Probe,
)
from sciborg_graph.testing._rig import probe_of, scratch_folder

KILLED = "the process dies once it has its receipt"
STOPPED = "someone stops the run"
FAILS_LATE = "the device reports an error, though it acted"
ASKED = "each approval is asked for"
DECLINED = "a person declines it"
KILLS = (KILLED, CRASH_AFTER, CRASH_BEFORE, CRASH_DURING)
TELLING = (KILLED, FAILS_LATE, DEVICE_ERROR)
MISHAPS = (*TELLING, STOPPED, CRASH_AFTER, LOST_REPLY, *KILLS[2:], OFFLINE)
MOST_STEPS = 2000
_NOTHING = object()
_RUN, _MOST_RESUMES, _MOST_ASKINGS = "check", 500, 8


@dataclass(frozen=True)
class Mishap:
    """What befalls the `nth` call of `at`, which is "instrument.command", or the nth approval."""

    what: str
    at: str = ""
    nth: int = 1


@dataclass(frozen=True)
class Sent:
    """A call that reached a device. `name` is "instrument.command"."""

    name: str
    args: Json


@dataclass
class Ending:
    """How one run of a check ended, for a property of your own.

    Attributes:
        status: done, refused, failed or stopped.
        lab: the instruments as they were left: `lab.reader.states`, `lab.handler.data`.
        sent: each call that reached a device, by the simulators' account, with `name` and `args`.
        mishaps: what was made to go wrong, in words. It is empty for an undisturbed run.
        result: the run's result, which is a graph's final state unless that has a `result`.
    """

    status: str
    inputs: Json
    lab: LabView
    sent: list[Sent]
    mishaps: list[str]
    result: Json
    record: Record


@dataclass(frozen=True)
class Subject:
    """What is checked."""

    lab: Lab
    workflow: Any
    protocol: Any
    complete: bool
    answer: Any
    skips_waits: bool


@dataclass
class Ordeal:
    """It plays the person too, who approves, and who settles a doubt with the truth.

    Attributes:
        calls: every call that the gate made, even one that a mishap kept from its device.
        struck: the mishaps that came to pass.
        error: what the run last left off for, or raised.
        wavered: what became of a step that was approved, and then did not come again as it was.
    """

    subject: Subject
    inputs: Json
    mishaps: tuple[Mishap, ...]
    calls: list[str] = field(default_factory=list)
    sent: list[Sent] = field(default_factory=list)
    struck: list[Mishap] = field(default_factory=list)
    approvals: int = 0
    error: BaseException | None = None
    ran_out: str = ""
    wavered: str = ""

    def run(self, seconds: float) -> None:
        self._counts: Counter[str] = Counter()
        self._approved: tuple[Any, Any] = None, None
        self._askings: Counter[Any] = Counter()
        self._due: dict[str, str] = {}
        self._clock = _SkippingClock() if self.subject.skips_waits else Clock()
        with tempfile.TemporaryDirectory(prefix="sciborg-check-", dir=scratch_folder()) as home:
            self._home, lab = Path(home), self.subject.lab
            self._probes = {
                name: _Fated(probe_of(name, instrument, self._home), name, self)
                for name, instrument in lab.instruments.items()
            }
            instruments = {name: copy.copy(each) for name, each in lab.instruments.items()}
            for name, instrument in instruments.items():
                vars(instrument)["driver"] = lambda _, probe=self._probes[name]: probe
            rules: Json = {"approve": lab.approve, "properties": lab.properties}
            self._lab = Lab(instruments, interlocks=lab.interlocks, **rules)
            self._agent = self._new_agent()
            over = threading.Event()
            threading.Thread(target=self._watch, args=(Budget(seconds), over)).start()
            try:
                self.first = self._states()
                self.record = self._see_through()
                self.last = self._states()
            finally:
                over.set()
                self._agent.close()
                for probe in self._probes.values():
                    with suppress(Exception):
                        awaited(probe.inner.close)

    @property
    def is_dead(self) -> bool:
        return any(probe.dead for probe in self._probes.values())

    def befalling(self, instrument: str, command: str) -> str | None:
        self.calls.append(name := f"{instrument}.{command}")
        self._counts[name] += 1
        if len(self.calls) > MOST_STEPS:
            self._give_up("steps")
        found = [m for m in self.mishaps if (m.at, m.nth) == (name, self._counts[name])][:1]
        self.struck += found
        if found and found[0].what in (KILLED, STOPPED):
            self._due[instrument] = found[0].what
        return found[0].what if found else None

    def stop(self) -> None:
        engine_of(self._agent).request_stop(None)

    def _watch(self, budget: Budget, over: threading.Event) -> None:
        while not over.wait(0.5):
            if budget.is_spent:
                self._give_up("time")
                return

    def _give_up(self, why: str) -> None:
        self.ran_out = why
        self.stop()

    def _on_event(self, event: Json) -> None:
        name = event["receipt"]["instrument"] if event["event"] == "receipt" else ""
        if (due := self._due.pop(name, None)) == KILLED:
            self._probes[name].dead = True
            raise Crash
        if due == STOPPED:
            self.stop()

    def _new_agent(self) -> Agent:
        subject = self.subject
        agent = _Mortal(
            self._lab, workflow=subject.workflow, home=self._home, on_event=self._on_event
        )
        engine, agent.ordeal = engine_of(agent), self
        engine.clock, engine.executor = self._clock, LOCAL
        vars(agent)["_webhook"] = None
        for name in ("append", "remember"):
            vars(engine.ledger)[name] = self._unless_dead(getattr(engine.ledger, name))
        return agent

    def _unless_dead(self, write: Callable[..., Any]) -> Callable[..., Any]:
        def unless_dead(*args: Any, **options: Any) -> Any:
            if self.is_dead:
                raise Crash
            return write(*args, **options)

        return unless_dead

    def _states(self) -> dict[str, Snapshot]:
        engine = engine_of(self._agent)
        held = HeldRun("looking", engine.lab, engine.store, None)
        try:
            return held.observe(self._lab.instruments)
        finally:
            held.close()

    def _see_through(self) -> Record:
        subject, reply = self.subject, None
        asks = any(mishap.what in (ASKED, DECLINED) for mishap in self.mishaps)
        self.struck += [mishap for mishap in self.mishaps if mishap.what == ASKED]
        task: Json = {"protocol": subject.protocol, "complete": subject.complete}
        for _ in range(_MOST_RESUMES):
            self.error = None
            try:
                if reply is None:
                    inputs = _json.copied(self.inputs)
                    record = self._agent.run(inputs=inputs, yes=not asks, run_id=_RUN, **task)
                else:
                    record = self._agent.resume(_RUN, **reply)
            except Crash:
                self._agent.close()
                for probe in self._probes.values():
                    probe.dead = False
                self._agent, reply = self._new_agent(), {}
                continue
            except Exception as error:
                if engine_of(self._agent).ledger.find(_RUN) is None:
                    raise
                self.error, record = error, self._agent.record(_RUN)
            was_offline = [probe for probe in self._probes.values() if probe.mishap == OFFLINE]
            for probe in was_offline:
                probe.mishap = None
            if record.waiting and not (self.ran_out or self.wavered):
                reply = self._reply(record.waiting)
            elif was_offline and isinstance(self.error, Unreadable):
                reply = {}
            else:
                return record
        self.ran_out = "steps"
        return self._agent.record(_RUN)

    def _reply(self, question: Json) -> Json:
        if question["kind"] == "doubt":
            return {"settle": self._probes[question["instrument"]].truth}
        if question["kind"] == "question":
            answer = self.subject.answer
            return {"answer": answer(question["text"]) if callable(answer) else answer}
        asked = len(self.calls), question.get("instrument"), question.get("command")
        if self._approved[0] == asked and self._approved[1] != question.get("args"):
            self.wavered = f"{asked[1]}.{asked[2]} has other arguments"
            return {"no": True}
        self._askings[asked] += 1
        if self._askings[asked] > _MOST_ASKINGS:
            self.wavered = f"{asked[1]}.{asked[2]} is asked for again, as if it were a new step"
            return {"no": True}
        self._approved = asked, question.get("args")
        self.approvals += 1
        declines = Mishap(DECLINED, "", self.approvals) in self.mishaps
        self.struck += [Mishap(DECLINED, "", self.approvals)] * declines
        return {"no": declines, "yes": not declines}


class _SkippingClock(Clock):
    skipped = 0.0

    def now(self) -> float:
        return time.time() + self.skipped

    def skip_to(self, deadline: float) -> None:
        self.skipped += max(0.0, deadline - self.now())


class _Mortal(Agent):
    ordeal: Ordeal

    def _pause(self, held: HeldRun, error: BaseException) -> Paused:
        """A process that is killed takes no way out."""
        if self.ordeal.is_dead:
            raise Crash
        self.ordeal.error = error
        return super()._pause(held, error)


class _Fated(Probe):
    """`truth` is what became of its last call."""

    def __init__(self, probe: Probe, name: str, ordeal: Ordeal) -> None:
        super().__init__(probe.inner)
        self.address, self.truth = probe.address, "not-done"
        self._name, self._ordeal = name, ordeal

    def stop(self) -> None:
        if not self._ordeal.is_dead:
            super().stop()

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        if self._ordeal.is_dead:
            raise Crash
        self.truth = "not-done"
        if (
            self.mishap == OFFLINE
            or (mishap := self._ordeal.befalling(self._name, command)) == OFFLINE
        ):
            self.mishap = OFFLINE
            raise ConnectionError(OFFLINE)
        self.arm(mishap, float("inf"))
        if mishap not in (DEVICE_ERROR, CRASH_BEFORE):
            self._ordeal.sent.append(Sent(f"{self._name}.{command}", _json.plain(args)))
            self.truth = "done" if mishap != CRASH_DURING else "partly"
        if mishap == STOPPED:
            sleep = job.sleep
            vars(job)["sleep"] = lambda seconds: self._ordeal.stop() or sleep(seconds)  # type: ignore[func-returns-value]
        self.returned = _NOTHING
        try:
            result = super().perform(command, args, job)
        finally:
            self.truth = self.truth if self.returned is _NOTHING else "done"
        if mishap == FAILS_LATE:
            raise DeviceError(DEVICE_ERROR)
        return result
