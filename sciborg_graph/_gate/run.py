"""A run, as code drives it: keyed steps, fan-out and child runs, all through the gate."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, Refused, SciborgError
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate import gate, people
from sciborg_graph._gate.context import ChildRunner, Context
from sciborg_graph._gate.fan_out import FanOut
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Ended, PlanPage, Question, Started, Task
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import Record, steps_inside
from sciborg_graph._journal.references import REMEMBERED_RUNS
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._lab.specialist import team_of
from sciborg_graph._protocol.step import Step, StepLike, parse_step


class Run:
    """A run, as code drives it. Get one from `Agent.open`, `Nodes.run(state)` or a driver's `job.run`.

    A key names a step within the run. A step whose key has a receipt is never run again: the
    receipt is returned, so code that gives the same keys can simply be run again after a crash.
    A key that comes again with another command or other arguments raises InputError.
    """

    def __init__(
        self,
        session: HeldRun,
        run_child: ChildRunner,
        scope: str = "",
        instruments: Collection[str] | None = None,
    ) -> None:
        self.id = session.id
        self.instruments = list(session.devices if instruments is None else instruments)
        self._held = session
        self._context = Context(session, scope, self.instruments, run_child, EngineRun)
        self._name_a_call: Callable[[], str] = map("call{}".format, itertools.count(1)).__next__

    def call(
        self,
        instrument: str,
        command: str,
        args: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
    ) -> Receipt:
        """Send one command. A refusal or a failure is a receipt too.

        Without a key, calls are numbered in the order they are made, apart for each time that a
        node runs. Raises PersonNeeded while the step waits for approval or is in doubt, and
        DeviceError while its device cannot be read. `stop` is sent every time, whatever its key.
        """
        step = parse_step(Step(instrument, command, args or {}))
        if key is None:
            key = self._name_a_stop() if command == "stop" else self._name_a_call()
        return _own(gate.perform(self._context, self._context.key(key), step))

    def _name_a_stop(self) -> str:
        try:
            return self._name_a_call()
        except SciborgError:
            return "stop"

    def map(
        self, steps: Iterable[StepLike], *, key: str, workers: int | None = None
    ) -> list[Receipt]:
        """Run steps, keyed by position. Computations go side by side, and physical steps in order.

        Once a step at a device is not done, the later ones at any device are refused.
        """
        workers = self._held.executor.width(workers or os.cpu_count() or 1)
        return list(map(_own, FanOut(self._context, workers).run(self._context.key(key), steps)))

    def child(
        self,
        request: str | None = None,
        *,
        plan: Any = None,
        key: str,
        instruments: Collection[str] | None = None,
    ) -> Record:
        """Run a request or a plan as a child on this run's ledger, seeing only `instruments`.

        Children may run on several threads at once. Raises PersonNeeded if the child waits.
        """
        for name in instruments or ():
            try:
                self._held.lab.machine(name, self.instruments)
            except Refused as refusal:
                raise InputError(f"The child {key!r}: {refusal.reason}") from None
        inside = self._context.inside(self._context.key(key), instruments)
        return inside.run_child(inside, request, plan, None)

    def recorded(self, key: str) -> Receipt | None:
        """The receipt that a key has, if any. Nothing is sent."""
        receipt = self._held.ledger.get(Receipt, self._context.key(key))
        return receipt and _own(receipt)

    def steps(self, key: str) -> list[Receipt]:
        """The receipts of the steps inside a step or a child."""
        return steps_inside(self._held.store.ledger, self.id, self._context.key(key))

    def ask(self, text: str, *, key: str) -> str:
        """A person's answer, or "" if they declined. Raises PersonNeeded until there is one.

        An answer belongs to its question's text, so other words under the same key are asked anew.
        """
        for own in map(self._context.key(key).again, itertools.count()):
            asked = self._held.ledger.get(Question, own)
            if asked is None or asked.text == text:
                break
        return people.ask(self._held, Question(key=own, kind="question", text=text)).text or ""

    def state(self, instrument: str) -> Snapshot:
        """A copy of the instrument's state, read from the device now."""
        self._held.lab.machine(instrument, self.instruments)
        now = self._held.devices[instrument].observe()
        return Snapshot(now.states, _json.copied(now.data), now.fault)

    def allowed(self) -> dict[str, list[str]]:
        """The commands that each instrument's machine allows now."""
        states = self._held.observe(self._held.devices)
        return {name: self._held.lab.allowed(states, name) for name in self.instruments}

    @property
    def driven_by_model(self) -> bool:
        """Whether a model chooses this run's steps, or some of them."""
        tasks = (entry.body for entry in self._held.store.ledger.of_kind(self.id, Task))
        return any(task.request or task.from_model for task in tasks)

    @property
    def folder(self) -> Path:
        """The folder that relative paths start from."""
        return Path.cwd()

    @property
    def named_by_user(self) -> list[str]:
        """Text that came from a person: requests, answers, and strings in a plan or in inputs.

        A driver can hold a model's arguments, such as paths, to what is named here.
        """
        ledger, conversation, texts = self._held.store.ledger, self._held.conversation, []
        earlier = ledger.conversation(conversation, REMEMBERED_RUNS) if conversation else []
        for run in {self.id, *(row.id for row in earlier)}:
            task, started = ledger.get(run, Task) or Task(), ledger.get(run, Started) or Started()
            answers = [entry.body.text for entry in ledger.of_kind(run, Answer)]
            pages = [] if task.request or task.from_model else ledger.of_kind(run, PlanPage)
            own = [page.body for page in pages if StepKey(page.key).outer is None]
            planned = [step["args"] for page in own for step in page.steps]
            texts += _json.strings([task.request, started.inputs, answers, planned])
        return texts

    def earlier_runs(self, most: int) -> list[tuple[str, str, str]]:
        """The id, request and answer of the newest runs that have ended, in this home or database."""
        ledger = self._held.store.ledger
        endings = ((row, ledger.get(row.id, Ended)) for row in ledger.runs(most))
        return [(row.id, row.title, end.answer) for row, end in endings if end]

    def stop(self) -> None:
        """Stop the devices that this run holds. No further step will run."""
        self._held.halt()


class EngineRun(Run):
    """A `Run` as the engine makes it, with what only its own instruments and nodes may use."""

    def __init__(self, context: Context, name_a_call: Callable[[], str] | None = None) -> None:
        super().__init__(context.held, context.run_child, context.scope, context.instruments)
        self._context = self.context = context
        self._name_a_call = name_a_call or self._name_a_call

    def delegate(self, specialist: str, request: str) -> Record:
        team = [*team_of(specialist, self._held.lab.lab.instruments), CALCULATOR]
        inside = self._context.inside(self._context.key(specialist), team)
        return inside.run_child(inside, request, None, specialist)


def _own(receipt: Receipt) -> Receipt:
    """A copy that the caller may change, since the engine keeps the one that it recorded."""
    fields = ("args", "result", "before", "after")
    return replace(receipt, **{name: _json.copied(getattr(receipt, name)) for name in fields})
