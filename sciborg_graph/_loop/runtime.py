"""What the nodes share: the lab, the planner, the ledger, and the sessions open in this process."""

from __future__ import annotations

import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import (
    Busy,
    InputError,
    PersonNeeded,
    SciborgError,
    Stopped,
    StorageError,
    describe,
)
from sciborg_graph._base.home import check_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._gate.executor import LOCAL
from sciborg_graph._gate.run import ChildRunner, Run
from sciborg_graph._gate.session import Listener, Session
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.lab import CALCULATOR, Lab
from sciborg_graph._lab.model import LabModel
from sciborg_graph._loop.state import Budget
from sciborg_graph._loop.stored_plans import store_proposal
from sciborg_graph._planners.choose import Planner
from sciborg_graph._planners.proposal import Proposal
from sciborg_graph._protocol.step import parse_plan
from sciborg_graph._report.calculator import Calculator

MAX_REQUEST = 20_000


def task_of(request: str | None, plan: Any, **details: Any) -> tuple[Json, Proposal | None]:
    """A checked request or plan, ready for the ledger."""
    if request is not None and plan is not None:
        raise InputError("Give a request or a plan, not both.")
    if request is not None:
        if not isinstance(request, str) or not request.strip():
            raise InputError("The request is empty. Say what the instruments should do.")
        if len(request) > MAX_REQUEST:
            raise InputError(f"The request is longer than {MAX_REQUEST:,} characters. Use a plan.")
        request = _json.encodable(request.strip())
    fixed = None if plan is None else Proposal("fixed", steps=parse_plan(plan))
    return {"request": request, **details}, fixed


class Runtime:
    def __init__(
        self,
        lab: Lab,
        store: Store,
        planners: dict[str | None, Planner],
        budget: Budget,
        settings: Json,
    ) -> None:
        self.model, self.store, self.ledger = LabModel(lab, Calculator()), store, store.ledger
        self._planners, self.budget, self.settings = planners, budget, settings
        self.executor = LOCAL
        self.listeners: list[Listener] = []
        self.run_child: ChildRunner
        self.managed: set[str] = set()
        """Runs that an Agent method is driving. It, and not the nodes, closes their sessions."""
        self._sessions: dict[str, Session] = {}
        self._lock = threading.RLock()

    def begin(
        self, run: str, task: Json, fixed: Proposal | None, conversation: str | None, **start: Any
    ) -> Session:
        """Record a new run, with everything needed to resume it, in one transaction."""
        session = self._open(check_run_id(run), conversation)
        if task["request"] and (supervised := self.model.supervised()):
            task = task | {"instruments": supervised}
        try:
            size = f"a plan of {len(fixed.steps):,} steps" if fixed else ""
            if fixed and len(fixed.steps) == 1:
                size = f"{fixed.steps[0].instrument}.{fixed.steps[0].command}"
            workflow = (start.get("workflow") or "").rpartition(":")[2].replace("_", " ")
            title = task["request"] or size or workflow or "steps sent from Python"
            body = {"lab": self.model.lab.to_json(), **self.settings, "conversation": conversation}
            body["home"] = str(self.store.home)

            def write() -> None:
                self.ledger.start(run, title, conversation, body | start)
                self.record_task(session, "", task, fixed)

            self.ledger.together(write)
            _take_up_terms(session)
        except BaseException:
            self.release(run)
            raise
        return session

    def record_task(self, session: Session, scope: str, task: Json, fixed: Proposal | None) -> None:
        def write() -> None:
            session.record("task", scope, task)
            if fixed is not None:
                store_proposal(session, f"{scope}1", fixed)

        self.ledger.together(write)

    def session(self, run: str) -> Session:
        """The run's session, which takes the run's lock if this process does not have it."""
        with self._lock:
            return self._sessions.get(run) or self.reopen(run)

    def reopen(self, run: str) -> Session:
        row = self.ledger.run(run)
        session = self._open(run, row.conversation)
        _take_up_terms(session)
        return session

    def _open(self, run: str, conversation: str | None) -> Session:
        with self._lock:
            session = Session(run, self.model, self.store, conversation)
            session.listeners, session.executor = list(self.listeners), self.executor
            self._sessions[run] = session
            return session

    def release(self, run: str) -> None:
        with self._lock:
            session = self._sessions.pop(run, None)
            self.managed.discard(run)
        if session is not None:
            session.close()

    def open_sessions(self) -> list[Session]:
        with self._lock:
            return list(self._sessions.values())

    def handle(self, session: Session, scope: str = "") -> Run:
        visible: Collection[str] | None = (session.recorded("task", scope) or {}).get("instruments")
        return Run(session, self.run_child, scope, visible)

    def planner(self, session: Session, scope: str) -> Planner:
        return self._planners[(session.recorded("task", scope) or {}).get("specialist")]

    def lab_state(self, session: Session, names: Collection[str] | None = None) -> Json:
        wanted = [n for n in self.model.with_teams(names or session.devices) if n != CALCULATOR]
        return {name: state.to_json() for name, state in session.observe(wanted).items()}

    def pause(self, session: Session, cause: BaseException) -> Json:
        """Record why a run cannot go on now. It stays resumable, so this must not raise."""
        body: Json = {"status": "failed", "answer": describe(cause)}
        if isinstance(cause, PersonNeeded):
            body = {"status": "waiting", "answer": str(cause), "waiting": cause.question}
        elif isinstance(cause, Busy):
            body["status"] = "refused"
        elif not isinstance(cause, SciborgError) or isinstance(cause, Stopped | StorageError):
            session.halt()
            if isinstance(cause, Stopped) or not isinstance(cause, Exception):
                body = {"status": "stopped", "answer": "The run was stopped."}
            body["answer"] += stop_report(session)
            body["stops"] = session.stop_failures
        with suppress(StorageError):
            body["state"] = self.lab_state(session)
            if session.recorded("end", "") is None:
                session.record("pause", None, body, status=body["status"])
        return body


def _take_up_terms(session: Session) -> None:
    """What a run may do comes from its ledger, and never from a graph's state."""
    start, task = (session.recorded(kind, "") or {} for kind in ("start", "task"))
    session.approved_in_advance = bool(start.get("yes") or session.recorded("yes", ""))
    if task.get("dry_run"):
        session.why_no_steps = "it is a dry run"
    elif session.recorded("end", ""):
        session.why_no_steps = "it has ended. Start another"


def stop_report(session: Session) -> str:
    stopped = [name for name, failure in session.stop_failures.items() if failure is None]
    failures = [f" {n} DID NOT STOP: {why}." for n, why in session.stop_failures.items() if why]
    return (f" Stop was sent to {', '.join(stopped)}." if stopped else "") + "".join(failures)
