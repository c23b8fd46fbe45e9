"""Works through a queue: each job at its turn, and side by side if they share no instrument."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sciborg_graph._agent import engine_of
from sciborg_graph._base.errors import Busy, SciborgError, StorageError, brief, describe
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._gate.executor import Executor
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._gate.webhook import notify, webhook_url
from sciborg_graph._journal.entries import Answer, Question, Verdict
from sciborg_graph._journal.keys import turn_key, verdict_key
from sciborg_graph._journal.locks import Lease
from sciborg_graph._journal.record import Record
from sciborg_graph._protocol.proof.findings import Proof
from sciborg_graph._queue.driving import GuestAgent
from sciborg_graph._queue.jobs import Document, Job
from sciborg_graph._queue.proving import Entry, Outcome, Prover
from sciborg_graph._queue.queue import NoSuchJob, Queue, take_in
from sciborg_graph._queue.review import was_stopped

SECONDS_BETWEEN_LOOKS = 0.2
_MOST_AT_ONCE = 16
_SECONDS_TO_STOP = 35.0


class Worker:
    """Call `look` every so often. Whatever it is to do is stored first, so it may die at any time."""

    def __init__(
        self, queue: Queue, executor: Executor, on_event: Callable[[Json], None] | None = None
    ) -> None:
        self._queue, self._store = queue, queue.store
        self._executor, self._on_event = executor, on_event
        self._lease: Lease | None = None
        self._tasks: dict[str, Background[None]] = {}
        self._agents: dict[str, GuestAgent] = {}
        self._has_ended = False

    def look(self) -> bool:
        """Begin whatever is due. Returns whether any job goes on, or will with no person's help.

        Raises Busy if another process is working through the queue.
        """
        self._tasks = {name: task for name, task in self._tasks.items() if not task.wait(0)}
        document = self._queue.catch_up()
        if not (self._tasks or document.unfinished):
            self._let_go()
            return False
        self._take_the_lease()
        goes_on = any(job.status in ("running", "stopping") for job in document.unfinished)
        for job in (job for job in document.unfinished if self._is_due(document, job)):
            goes_on = True
            is_free = not any(map(self._store.run_holding, job.needs.addresses))
            if is_free and job.id not in self._tasks and len(self._tasks) < _MOST_AT_ONCE:
                self._tasks[job.id] = Background(partial(self._take_up, job.id))
        return goes_on or bool(self._tasks)

    @property
    def is_busy(self) -> bool:
        return not all(task.wait(0) for task in list(self._tasks.values()))

    def end(self) -> None:
        """Stop the jobs that this process is running, which holds the queue."""
        self._has_ended = True
        for agent in list(self._agents.values()):
            agent.stop()

    def close(self) -> None:
        self.end()
        for task in list(self._tasks.values()):
            task.wait(_SECONDS_TO_STOP)
        self._let_go()

    def _take_the_lease(self) -> None:
        if self._lease is not None:
            try:
                return self._lease.check()
            except Busy:
                self._let_go()
        if holder := self._store.queue_worker(self._queue.name):
            raise Busy(
                f"Process {holder.get('pid')} of {holder.get('user')} is working through this "
                "queue already. `sciborg queue list` shows how far it is."
            )
        self._lease = self._store.lease_queue(self._queue.name)
        return None

    def _let_go(self) -> None:
        lease, self._lease = self._lease, None
        if lease is not None:
            lease.release()

    def _is_due(self, document: Document, job: Job) -> bool:
        if document.hold or self._has_ended:
            return False
        if job.phase == "queued":
            return not (document.in_the_way_of(job) or (job.had_its_turn and job.needs_approval))
        row = self._store.ledger.find(job.id)
        return row is None or job.status == "crashed" or job.resume_at == row.length

    def _take_up(self, job_id: str) -> None:
        try:
            home = None if self._store.is_shared else self._store.home
            with GuestAgent(self._queue.lab(), home=home, on_event=self._on_event) as agent:
                self._agents[job_id], engine_of(agent).executor = agent, self._executor
                self._run(agent, job_id)
        except (Busy, NoSuchJob):
            return  # someone else has it, or has removed it
        except Exception as error:
            why = f"The job {job_id} cannot go on. {describe(error)}"
            with suppress(StorageError):
                self._queue.change(partial(_hold, why))
            self._tell(job_id, "failed", why)
        finally:
            self._agents.pop(job_id, None)

    def _run(self, agent: GuestAgent, job_id: str) -> None:
        protocol, before, outcome = self._queue.protocol_of(job_id), self._queue.read(), None
        if self._queue.job(before, job_id).phase == "queued":
            with Prover(engine_of(agent).lab, self._store, before.conversation) as prover:
                [outcome] = prover.prove([Entry(protocol)])
        document, job = self._queue.change(partial(self._commit, job_id, outcome))
        if job is None:
            return
        if job.phase == "queued":
            why = job.problem or f"{job.title} is next in the queue, but {job.needs_approval}."
            self._tell(job_id, "failed" if job.problem else "waiting", why)
            return
        agent.on_holding = partial(self._before_it_acts, agent, document, job)
        if self._store.ledger.find(job_id):
            agent.resume(job_id)
        else:
            agent.run_protocol(protocol, job_id, document.conversation)

    def _commit(
        self, job_id: str, outcome: Outcome | None, document: Document
    ) -> tuple[Document, Job | None]:
        """The job, unless it is no longer its turn."""
        job = document.find(job_id)
        if job is None or job.phase == "over" or not self._is_due(document, job):
            return document, None
        if job.phase == "begun":
            if job.status == "crashed":
                receipts = self._store.ledger.run(job_id).receipts
                job.crashes = 1 + job.crashes * (job.crashed_after == receipts)
                job.crashed_after = receipts
            return document, job
        if outcome is None:
            return document, None
        take_in(job, outcome)
        # The lab file may have tied it to another job's instruments since it was last proved.
        if document.in_the_way_of(job):
            return document, None
        job.had_its_turn = True
        if job.problem:
            # The reason stays with the job, where it lasts only for as long as it is true.
            _hold(f"The job {brief(job.title)} ({job_id}) would not run at its turn.", document)
        elif not job.needs_approval:
            job.phase, job.status, job.start = "begun", "starting", outcome.start
        return document, job

    def _before_it_acts(
        self, agent: GuestAgent, document: Document, job: Job, held: HeldRun
    ) -> None:
        # From here on a stop finds the run's lock. One that came just before it is seen by its mark.
        try:
            marks = self._store.stop_marks(real_devices=document.real_devices)
            if self._has_ended or was_stopped(document.stops, marks):
                held.request_stop()
                return
        except SciborgError:
            held.request_stop()
            return
        with suppress(SciborgError):  # the run meets the same again, and takes its way out
            self._store.ledger.retitle(job.id, job.title)
            _pass_on_the_approval(agent, job, held)

    def _tell(self, job_id: str, status: str, why: str) -> None:
        if url := webhook_url(None):
            notify(url, Record(job_id, status, why))


def _hold(why: str, document: Document) -> None:
    document.hold = document.hold or why


def _pass_on_the_approval(agent: GuestAgent, job: Job, held: HeldRun) -> None:
    """It is the answer to the run's one question, if it covers what the run's own proof finds."""
    from sciborg_graph._loop.protocol.proving import verdict_on

    turn = turn_key("", 1)
    key = verdict_key(turn, 0)
    if job.approval is None or held.ledger.get(Answer, key):
        return
    held.carry_on()
    verdict = held.ledger.get(Verdict, key) or verdict_on(engine_of(agent).context(held), turn)
    if verdict.doubt and verdict.proof and not job.unapproved(Proof(**verdict.proof).envelope):
        held.record(key, Question(key=key, kind="approval", text=verdict.doubt))
        held.record(key, Answer(by=job.approval.by, approved=True))
