"""A run, as code drives it: keyed steps, fan-out and child runs, all through the gate."""

from __future__ import annotations

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, Refused
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate import gate, people
from sciborg_graph._gate.session import Session
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import Record, steps_of
from sciborg_graph._journal.references import REMEMBERED_RUNS
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._lab.specialist import team_of
from sciborg_graph._protocol.step import Step, StepLike, parse_step

ChildRunner = Callable[["Run", str | None, Any, str | None], Record]
"""Given the child's run, its request or plan, and the specialist whose it is."""


class Run:
    """Get one from `Agent.open`, from `Nodes.run(state)` in a node, or as a driver's `job.run`.

    A key names a step within the run. A step whose key has a receipt is never run again: the
    receipt is returned, so code that gives the same keys can simply be run again after a crash.
    """

    def __init__(
        self,
        session: Session,
        run_child: ChildRunner,
        scope: str = "",
        instruments: Collection[str] | None = None,
    ) -> None:
        self._session, self._run_child, self._scope = session, run_child, scope
        self.id = session.id
        self.instruments = list(session.devices if instruments is None else instruments)
        self._unkeyed = itertools.count(1)
        self._counting = threading.Lock()
        self._lent: dict[str, threading.RLock] = {}

    def call(
        self,
        instrument: str,
        command: str,
        args: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
    ) -> Receipt:
        """Send one command. A refusal or a failure is a receipt too.

        Without a key, calls are numbered in the order they are made. Raises PersonNeeded while
        the step waits for approval or is in doubt.
        """
        step = parse_step(Step(instrument, command, args or {}))
        if key is None:
            with self._counting:
                key = f"call{next(self._unkeyed)}"
        return gate.perform(self, self._key(key), step)

    def map(
        self, steps: Iterable[StepLike], *, key: str, workers: int | None = None
    ) -> list[Receipt]:
        """Run steps side by side, keyed by position. Those that change a device take turns."""
        workers = self._session.executor.width(workers or os.cpu_count() or 1)
        receipts: list[Receipt] = []
        running: deque[Future[Receipt]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            try:
                for number, step in enumerate(steps, 1):
                    own_key = self._key(f"{key}.{number}")
                    running.append(pool.submit(gate.perform, self, own_key, parse_step(step)))
                    if len(running) > 4 * workers:
                        receipts.append(running.popleft().result())
                return receipts + [future.result() for future in running]
            except BaseException as error:
                if not isinstance(error, Exception):
                    self._session.halt()
                pool.shutdown(cancel_futures=True)
                raise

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
                self._session.model.machine(name, self.instruments)
            except Refused as refusal:
                raise InputError(f"The child {key!r}: {refusal.reason}") from None
        return self._run_child(self._scoped(self._key(key), instruments), request, plan, None)

    def _delegate(self, specialist: str, request: str) -> Record:
        team = [*team_of(specialist, self._session.model.lab.instruments), CALCULATOR]
        return self._run_child(self._scoped(self._key(specialist), team), request, None, specialist)

    def recorded(self, key: str) -> Receipt | None:
        """The receipt that a key has, if any. Nothing is sent."""
        stored = self._session.recorded("receipt", self._key(key))
        return None if stored is None else Receipt.from_json(stored)

    def steps(self, key: str) -> list[Receipt]:
        """The receipts of the steps inside a step or a child."""
        return steps_of(self._session.ledger, self.id, f"{self._key(key)}/")

    def ask(self, text: str, *, key: str) -> str:
        """A person's answer, or "" if they declined. Raises PersonNeeded until there is one."""
        return str(people.ask(self._session, self._key(key), "question", text).get("text", ""))

    def state(self, instrument: str) -> Snapshot:
        """The instrument's state, read from the device now."""
        self._session.model.machine(instrument, self.instruments)
        return self._session.devices[instrument].observe()

    def allowed(self) -> dict[str, list[str]]:
        """The commands that each instrument's machine allows now."""
        states = self._session.observe(self._session.devices)
        return {name: self._session.model.allowed(states, name) for name in self.instruments}

    @property
    def driven_by_model(self) -> bool:
        """Whether a model chooses this run's steps, or some of them."""
        tasks = (entry.body for entry in self._session.ledger.of_kind(self.id, "task"))
        return any(task.get("request") or task.get("from_model") for task in tasks)

    @property
    def folder(self) -> Path:
        """The folder that relative paths start from."""
        return Path.cwd()

    @property
    def named_by_user(self) -> list[str]:
        """Text that came from a person: requests, answers, and strings in a plan or in inputs.

        A driver can hold a model's arguments, such as paths, to what is named here.
        """
        ledger, texts = self._session.ledger, []
        conversation = self._session.conversation
        earlier = ledger.conversation(conversation, REMEMBERED_RUNS) if conversation else []
        for run in {self.id, *(row.id for row in earlier)}:
            task, start = ledger.get(run, "task", ""), ledger.get(run, "start", "")
            request = task.body["request"] if task else None
            by_model = request or (task and task.body.get("from_model"))
            stated = [
                entry.body.get("text") or [step["args"] for step in entry.body.get("steps", [])]
                for kind in (("answer",) if by_model else ("answer", "plan"))
                for entry in ledger.of_kind(run, kind)
                if "/" not in entry.key or entry.kind == "answer"
            ]
            texts += _json.strings([request, start.body.get("inputs") if start else None, stated])
        return texts

    def earlier_runs(self, most: int) -> list[tuple[str, str, str]]:
        """The id, request and answer of the newest runs that have ended, in this home or database."""
        ledger = self._session.ledger
        endings = ((row, ledger.get(row.id, "end", "")) for row in ledger.runs(most))
        return [(row.id, row.title, end.body["answer"]) for row, end in endings if end]

    def stop(self) -> None:
        """Stop the devices that this run holds. No further step will run."""
        self._session.halt()

    def _key(self, key: str) -> str:
        return self._scope + key

    def _scoped(self, full_key: str, instruments: Collection[str] | None = None) -> Run:
        visible = self.instruments if instruments is None else instruments
        inner = Run(self._session, self._run_child, f"{full_key}/", visible)
        inner._lent = self._lent
        return inner
