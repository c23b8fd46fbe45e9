"""What the console does: starts runs, passes on replies, works through the queue, and stops."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sciborg_graph._agent import Agent, engine_of
from sciborg_graph._base.errors import Busy, InputError, SciborgError, describe
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.logs import log
from sciborg_graph._base.threads import Background
from sciborg_graph._console.feed import Feed
from sciborg_graph._console.history import Histories
from sciborg_graph._console.instruments import Instruments
from sciborg_graph._console.stops import LastStop
from sciborg_graph._gate.emergency import stop_flagged
from sciborg_graph._journal import locks
from sciborg_graph._journal.entries import Answer, Question
from sciborg_graph._journal.record import Record, current_status
from sciborg_graph._lab.lab import file_of
from sciborg_graph._protocol.reading.reader import Protocol
from sciborg_graph._queue.driving import GuestAgent
from sciborg_graph._queue.proving import Entry, Outcome, Prover
from sciborg_graph._queue.queue import Queue
from sciborg_graph._queue.upkeep import Upkeep
from sciborg_graph._queue.worker import SECONDS_BETWEEN_LOOKS, Worker

_FIRST_CONVERSATION, _CONVERSATION_KEY = "console", "console:conversation"
_MOST_RUNS = 32
_SECONDS_TO_LET_GO = 2.0


class Console:
    """One agent, and the runs that the page has started or resumed, each on a thread."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._engine = agent, engine_of(agent)
        self.model, self.store = self._engine.lab, self._engine.store
        self._home = None if self.store.is_shared else self.store.home
        self.queue = Queue(self.store, file_of(agent.lab), agent.lab)
        stored = self.store.ledger.recall(_CONVERSATION_KEY) or {}
        self.conversation: str = stored.get("name", _FIRST_CONVERSATION)
        self.instruments = Instruments(self.model, self.store, self.conversation)
        self.histories = Histories(self.store)
        self._last_stop = LastStop()
        self.feed = Feed(self.instruments, self.queue, self._last_stop)
        self._worker = Worker(self.queue, self._engine.executor)
        self._working: list[Background[None]] = []
        self._going: dict[str, tuple[Agent, Background[Record]]] = {}
        self._lock = threading.Lock()
        self.ended = threading.Event()
        Background(lambda: importlib.import_module("sciborg_graph._loop.graph_runner"))

    def start(self, **task: Any) -> str:
        run, agent = new_run_id(), self._agent
        self._carry_on(
            run,
            agent,
            lambda: agent.run(**task, run_id=run, conversation=self.conversation),
            lambda: self.store.ledger.find(run) is not None,
        )
        return run

    def start_protocol(self, protocol: Protocol, *, yes: bool, dry_run: bool) -> str:
        run, agent = new_run_id(), GuestAgent(self.queue.lab(), home=self._home)
        self._as_a_guest(
            run,
            agent,
            lambda: agent.run_protocol(protocol, run, self.conversation, yes=yes, dry=dry_run),
        )
        return run

    def start_a_conversation(self) -> None:
        name = f"{_FIRST_CONVERSATION} {new_run_id()}"
        self.store.ledger.remember({_CONVERSATION_KEY: {"name": name}})
        self.conversation = name
        self.instruments.follow(name)

    def prove(self, protocol: Protocol) -> Outcome:
        with Prover(self.model, self.store, self.conversation) as prover:
            return prover.prove([Entry(protocol)])[0]

    def resume(self, run: str, **reply: Any) -> None:
        """With the run's own lab and model, wherever it was started."""
        self._check_it_is_open(run, reply.get("question"))
        # A run shows that it waits a moment before it lets go of its lock.
        if going := self._going.get(run):
            going[1].wait(_SECONDS_TO_LET_GO)
        try:
            agent = GuestAgent.for_run(run, home=self._home)
            self._as_a_guest(run, agent, lambda: agent.resume(run, **reply))
        except (Busy, InputError):
            self._check_it_is_open(run, reply.get("question"))
            raise

    def reset(self, instrument: str) -> Record:
        record = self._agent.reset(instrument)
        self.store.ledger.retitle(str(record.run_id), f"Clear the fault of {instrument}")
        return record

    def stop(self) -> Record:
        """It waits for no run, model or ledger before the devices have been told."""
        lab = [("The lab", lambda: self._agent.lab.instruments)]
        return self._last_stop.during(
            lambda: stop_flagged(self.store, [*lab], locks.flag_runs(self.store.home))
        )

    def work_through_the_queue(self) -> None:
        with suppress(SciborgError):
            self.queue.catch_up()
        upkeep = Upkeep(self.queue, self.instruments.at_rest)
        looks = (self._worker.look, upkeep.look)
        self._working = [Background(partial(self._work, look)) for look in looks]

    def end(self) -> None:
        """The server is shutting down, so its own runs are stopped."""
        self.ended.set()
        self._worker.end()
        for agent, _ in list(self._going.values()):
            agent.stop()

    def close(self) -> None:
        self.end()
        tasks: list[Background[Any]] = [task for _, task in self._going.values()]
        for task in self._working + tasks:
            task.wait(35)
        self._worker.close()
        self.instruments.close()
        self._agent.close()

    def _work(self, look: Callable[[], object]) -> None:
        while not self.ended.wait(SECONDS_BETWEEN_LOOKS):
            try:
                # Another process may be doing it, or the database may be away. The page says so.
                with suppress(SciborgError):
                    look()
            except Exception:
                log.exception("The queue could not be looked at.")

    def _check_it_is_open(self, run: str, key: str | None) -> None:
        """Raises InputError, saying what came of it, if the question was answered elsewhere."""
        ledger = self.store.ledger
        asked = (e.body for e in ledger.of_kind(run, Question)) if key else ()
        named = next((q.key for q in asked if key in (q.key, q.key + (q.tag or ""))), None)
        if named is None or (answer := ledger.get(run, Answer, named)) is None:
            return
        status = current_status(ledger.run(run), self.store)
        said = {True: "approved", False: "declined", None: "answered"}[answer.approved]
        now = f"The run is {status}."
        if answer.approved and status in ("running", "done", "failed"):
            now = "It is already running." if status == "running" else "It has already run."
        raise InputError(f"{now} {answer.by} has {said} that elsewhere. Your reply was not taken.")

    def _as_a_guest(self, run: str, agent: GuestAgent, work: Callable[[], Record]) -> None:
        is_ours = threading.Event()
        agent.on_holding, engine_of(agent).executor = (
            (lambda _: is_ours.set()),
            self._engine.executor,
        )

        def then_close() -> Record:
            with agent:
                return work()

        self._carry_on(run, agent, then_close, is_ours.is_set)

    def _carry_on(
        self, run: str, agent: Agent, work: Callable[[], Record], is_under_way: Callable[[], bool]
    ) -> None:
        """Returns once the run is under way, or raises what kept it from that."""

        def carry_on() -> Record:
            try:
                return work()
            except Exception as error:
                print(f"sciborg: The run {run}: {describe(error)}", file=sys.stderr)
                raise

        with self._lock:
            self._going = {key: both for key, both in self._going.items() if not both[1].wait(0)}
            if run in self._going:
                raise Busy(f"The run {run} is going on already.")
            if len(self._going) >= _MOST_RUNS:
                raise Busy(f"{_MOST_RUNS} runs are going on. Wait for one to end.")
            task = Background(carry_on)
            self._going[run] = agent, task
        if task.wait(60, is_under_way):
            task.result()
