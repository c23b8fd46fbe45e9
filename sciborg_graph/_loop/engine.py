"""What all of an agent's runs share: the lab, the planners, the store, and the runs held now."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.clock import Clock
from sciborg_graph._base.errors import InputError
from sciborg_graph._base.home import check_run_id
from sciborg_graph._gate import world
from sciborg_graph._gate.context import ChildRunner, Context
from sciborg_graph._gate.executor import LOCAL
from sciborg_graph._gate.held import HeldRun, Listener
from sciborg_graph._gate.run import EngineRun
from sciborg_graph._journal.entries import Proposed, Started, Task
from sciborg_graph._journal.keys import turn_key
from sciborg_graph._journal.locks import Lease
from sciborg_graph._journal.run_ledger import RunLedger
from sciborg_graph._journal.store import Store
from sciborg_graph._journal.stored_plans import is_the_same, store_plan
from sciborg_graph._lab.lab import Lab, file_of
from sciborg_graph._lab.model import LabModel
from sciborg_graph._loop.state import Budget
from sciborg_graph._loop.titles import title_of
from sciborg_graph._planners.choose import Planner
from sciborg_graph._planners.proposal import Proposal
from sciborg_graph._protocol.step import parse_plan
from sciborg_graph._report.calculator import Calculator

MAX_REQUEST = 20_000


def task_of(request: str | None, plan: Any, **details: Any) -> tuple[Task, Proposal | None]:
    """A checked request or plan, ready for the ledger."""
    if request is not None and plan is not None:
        raise InputError("Give a request or a plan, not both.")
    if request is not None:
        if not isinstance(request, str) or not request.strip():
            raise InputError("The request is empty. Say what the instruments should do.")
        if len(request) > MAX_REQUEST:
            raise InputError(f"The request is longer than {MAX_REQUEST:,} characters. Use a plan.")
        request = _json.encodable(request.strip())
    return Task(request=request, **details), None if plan is None else as_written(plan)


def as_written(plan: Any) -> Proposal:
    if isinstance(plan, Mapping) and "protocol" in plan:
        from sciborg_graph._protocol.reading.reader import Protocol

        return Proposal("protocol", protocol=Protocol.given_as(plan))
    return Proposal("fixed", steps=parse_plan(plan))


def is_proposed(ledger: RunLedger, turn: str, fixed: Proposal) -> bool:
    """Whether the ledger has this very plan or protocol at `turn`. Its sheets stay as stored."""
    stored = ledger.get(Proposed, turn)
    if fixed.protocol is None:
        return is_the_same(ledger, turn, fixed.steps)
    found = stored.protocol if stored else None
    return found is not None and found | {"sheets": {}} == fixed.protocol.to_json() | {"sheets": {}}


def is_recorded(ledger: RunLedger, scope: str, task: Task, fixed: Proposal | None) -> bool:
    """Whether the ledger has this very request or plan under `scope`."""
    stored = ledger.get(Task, scope)
    if stored is None or (stored.request, stored.dry_run) != (task.request, task.dry_run):
        return False
    return fixed is None or is_proposed(ledger, turn_key(scope, 1), fixed)


def record_task(held: HeldRun, scope: str, task: Task, fixed: Proposal | None) -> None:
    def write() -> None:
        held.record(scope, task)
        if fixed is not None:
            record_proposal(held, turn_key(scope, 1), fixed)

    held.ledger.together(write)


def record_proposal(held: HeldRun, key: str, proposal: Proposal) -> Proposed:
    # A model's calls are few, and are kept with its reply.
    calls = [step.to_json() for step in proposal.steps] if proposal.kind == "calls" else None
    stated: dict[str, Any] = vars(proposal) | {"steps": calls, "length": len(proposal.steps)}
    if proposal.protocol is not None:
        from sciborg_graph._protocol.reading.reader import read

        read(proposal.protocol, held.lab)
        stated["protocol"] = proposal.protocol.to_json()
    proposed = Proposed(**stated)

    def store() -> Proposed:
        store_plan(held.ledger, key, proposal.steps)
        return held.record(key, proposed)

    # Nothing acts on it before an intent is synced, which syncs this too.
    if calls is not None:
        return held.record(key, proposed, synced=False)
    return held.ledger.together(store, synced=False)


class Engine:
    """Begins runs, and holds each for as long as this process works on it.

    Attributes:
        settings: the model, planner and budget, as every run's first entry has them.
        managed: runs that an `Agent` method is driving. It, and not the nodes, lets them go.
        unwatched: those of them that go through the stock graph.
        lent: leases that a server holds, by address, on behalf of the runs that it starts.
    """

    def __init__(
        self,
        lab: Lab,
        store: Store,
        planners: dict[str | None, Planner],
        budget: Budget,
        settings: Started,
    ) -> None:
        self.lab, self.store, self.ledger = LabModel(lab, Calculator()), store, store.ledger
        self._planners, self.budget, self.settings = planners, budget, settings
        self.executor = LOCAL
        self.listeners: list[Listener] = []
        self.run_child: ChildRunner
        self.managed: set[str] = set()
        self.unwatched: set[str] = set()
        self.lent: dict[str, Lease] = {}
        self.clock = Clock()
        self._held: dict[str, HeldRun] = {}
        self._lock = threading.RLock()

    def begin(self, run: str, task: Task, fixed: Proposal | None, **terms: Any) -> HeldRun:
        """Record a new run, with everything needed to resume it, in one transaction."""
        lab = self.lab.lab
        where: dict[str, Any] = {"lab_file": file_of(lab), "home": str(self.store.home)}
        started = replace(self.settings, lab=lab.to_json(), **where, **terms)
        held = self._hold(check_run_id(run), started.conversation)
        if task.request and (supervised := self.lab.supervised()):
            task = replace(task, instruments=supervised)

        def write() -> None:
            self.ledger.start(run, title_of(task, fixed, started), started)
            record_task(held, "", task, fixed)
            if fixed is None or started.driven_by != "loop":
                world.note_the_lab(held)

        try:
            self.ledger.together(write)
            held.take_up_terms()
        except BaseException:
            self.release(run)
            raise
        return held

    def held(self, run: str) -> HeldRun:
        """Takes the run's lock if this process does not have it."""
        with self._lock:
            return self._held.get(run) or self.reopen(run)

    def reopen(self, run: str) -> HeldRun:
        held = self._hold(run, self.ledger.run(run).conversation)
        try:
            held.take_up_terms()
        except BaseException:
            self.release(run)
            raise
        return held

    def _hold(self, run: str, conversation: str | None) -> HeldRun:
        with self._lock:
            held = self._held[run] = HeldRun(run, self.lab, self.store, conversation)
            held.listeners, held.executor = list(self.listeners), self.executor
            held.lent, held.clock = self.lent, self.clock
            return held

    def release(self, run: str) -> None:
        with self._lock:
            held = self._held.pop(run, None)
            self.managed.discard(run)
            self.unwatched.discard(run)
        if held is not None:
            held.close()

    def all_held(self) -> list[HeldRun]:
        with self._lock:
            return list(self._held.values())

    def request_stop(self, run: str | None) -> bool:
        """Tell one run that is held, or all of them. Returns whether there was any."""
        runs = [held for held in self.all_held() if run in (None, held.id)]
        for held in runs:
            held.request_stop()
        return bool(runs)

    def context(self, held: HeldRun, scope: str = "") -> Context:
        task = held.ledger.get(Task, scope)
        visible = task.instruments if task and task.instruments is not None else list(held.devices)
        return Context(held, scope, visible, self.run_child, EngineRun)

    def planner(self, held: HeldRun, scope: str) -> Planner:
        return self._planners[(held.ledger.get(Task, scope) or Task()).specialist]
