"""What a person can do to a lab's queue, from any process."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sciborg_graph._base.errors import Busy, InputError, Refused, brief, near_miss
from sciborg_graph._base.home import check_run_id, new_run_id
from sciborg_graph._base.json import digest, encodable
from sciborg_graph._journal.database import too_new
from sciborg_graph._journal.locks import user_name
from sciborg_graph._journal.receipt import iso_time
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.reading.reader import Protocol, read
from sciborg_graph._queue.cover import beyond
from sciborg_graph._queue.jobs import FORMAT, Approval, Document, Job
from sciborg_graph._queue.proving import Entry, Outcome, Prover
from sciborg_graph._queue.review import review
from sciborg_graph._report.calculator import Calculator

T = TypeVar("T")
MOST_JOBS = 100
_FINISHED_KEPT = 30
_TRIES = 10
_PHASES = ("over", "begun", "queued")


class NoSuchJob(InputError):
    """The queue has no job of that id or number."""


class Queue:
    """The queue of the lab in `lab_file`, or else of `lab`, which is the simulated one by default.

    A lab file is read again for each proof and each job, so that an interlock added since holds.
    """

    def __init__(self, store: Store, lab_file: str | None, lab: Lab | None = None) -> None:
        self.store, self._ledger, self._lab = store, store.ledger, lab
        self.lab_file = lab_file and str(Path(lab_file).expanduser().absolute())
        self.name = digest(self.lab_file and str(Path(self.lab_file).resolve()))
        self._key = f"queue:{self.name}"

    def lab(self) -> Lab:
        return Lab.load(self.lab_file) if self.lab_file else self._lab or Lab.simulated()

    def stored(self) -> Document:
        return self._decoded(self._ledger.recall(self._key))

    def read(self) -> Document:
        """As it stands, with what has become of its runs, and any stop, taken in."""
        document = self.stored()
        review(document, self.store)
        return document

    def catch_up(self) -> Document:
        """Like `read`, but what it finds is kept. From the first time on, any stop holds the queue."""
        document = self.read()
        return document if document == self.stored() else self.change(lambda reviewed: reviewed)

    def change(self, edit: Callable[[Document], T]) -> T:
        """In one transaction, which no other change overlaps. If `edit` raises, nothing is kept."""

        def write() -> T:
            document = self._decoded(self._ledger.recall_to_change(self._key))
            review(document, self.store)
            result = edit(document)
            jobs = sorted(document.jobs, key=lambda job: _PHASES.index(job.phase))
            for job in jobs[: max(0, len(jobs) - len(document.unfinished) - _FINISHED_KEPT)]:
                jobs.remove(job)
                self._ledger.forget(_protocol_key(job.id))
            document.jobs = jobs
            self._ledger.remember({self._key: document.model_dump(mode="json")}, synced=True)
            return result

        return self._ledger.together(write)

    def protocol_of(self, job_id: str) -> Protocol:
        if (stored := self._ledger.recall(_protocol_key(job_id))) is None:
            raise NoSuchJob(f"The queue has no job {brief(job_id)}.")
        return Protocol(**stored)

    def job(self, document: Document, name: str) -> Job:
        """By its id, or by its number among those that are not over."""
        numbered = {str(number): job for number, job in enumerate(document.unfinished, 1)}
        if job := document.find(name) or numbered.get(name):
            return job
        hint = near_miss(name, (job.id for job in document.unfinished))
        raise NoSuchJob(f"The queue of {self.lab_name} has no job {brief(name)}. {hint}")

    @property
    def lab_name(self) -> str:
        return self.lab_file or "the simulated lab"

    def add(self, protocol: Protocol, title: str, job_id: str | None, *, yes: bool) -> Job:
        """Raises InputError for a mistake, and Refused if a step would be refused at its turn.

        `yes` approves what `sciborg run --yes` would.
        """
        model = LabModel(self.lab(), Calculator())
        read(protocol, model)
        job = Job(
            id=new_run_id() if job_id is None else check_run_id(job_id),
            title=" ".join(encodable(title).split())[:200],
            added=iso_time(time.time()),
            added_by=user_name(),
        )

        def append(document: Document) -> None:
            if len(document.unfinished) >= MOST_JOBS:
                raise InputError(f"The queue is full, with {MOST_JOBS} jobs. Let some of them run.")
            if self._ledger.find(job.id) or self._ledger.recall(_protocol_key(job.id)):
                raise InputError(f"There is a run or job {job.id} already. Choose another id.")
            if not document.unfinished:
                document.conversation = f"queue {job.id}"
            document.jobs.append(job.model_copy())

        def accept(document: Document, outcomes: dict[str, Outcome]) -> None:
            added, outcome = document.jobs[-1], outcomes[job.id]
            if outcome.is_a_mistake:
                raise InputError(outcome.problem)
            if added.proof is None:
                before = ", ".join(brief(each.title) for each in document.in_the_way_of(added)[-3:])
                after = f"After {before}, it would not run. " if before else ""
                raise Refused(f"It was not added. {after}{outcome.problem}")
            if yes and not added.proof.envelope.needs_a_person:
                _approve(added)
            self._ledger.remember({_protocol_key(job.id): protocol.to_json()})

        return self.job(self._rearrange(model, append, accept, {job.id: protocol}), job.id)

    def approve(self, name: str, proof_key: str | None = None) -> Job:
        """With the key of the proof that a person was shown, no other can be approved."""

        def approve(document: Document) -> Job:
            job = self._queued(document, name, "Reply to its run, if that is waiting.")
            if job.proof is None:
                raise InputError(f"The job {job.id} would not run as things stand. {job.problem}")
            if proof_key not in (None, job.proof_key):
                raise InputError(
                    f"The job {job.id} has been proved again, and may do something else. Look at "
                    "it again. Your approval was not taken."
                )
            _approve(job)
            return job

        return self.change(approve)

    def move(self, name: str, place: int) -> Document:
        """`place` counts the jobs that are not over, from 1. None can pass one that has begun."""
        job_id = self.job(self.read(), name).id

        def move(document: Document) -> None:
            job = self._queued(document, job_id, "Its place is fixed.")
            last = len(document.unfinished)
            first = 1 + sum(each.phase == "begun" for each in document.jobs)
            if not first <= place <= last:
                raise InputError(f"Its place can be {first} to {last}, and not {place}.")
            document.jobs.remove(job)
            document.jobs.insert(len(document.jobs) - last + place, job)

        return self._rearrange(LabModel(self.lab(), Calculator()), move)

    def remove(self, name: str) -> Document:
        """A job that has begun leaves the queue, and its run stays as it is."""

        def remove(document: Document) -> None:
            job = self.job(document, name)
            is_starting = job.status == "starting" and not document.hold
            if is_starting or job.status in ("running", "stopping"):
                raise Busy(f"The job {job.id} is running. Pause or stop it first.")
            document.jobs.remove(job)
            self._ledger.forget(_protocol_key(job.id))

        # It is out at once, though the devices may take long to be read for the proofs.
        self.change(remove)
        return self._rearrange(LabModel(self.lab(), Calculator()), lambda _: None)

    def hold(self) -> None:
        def hold(document: Document) -> None:
            document.hold = document.hold or f"{user_name()} held it."

        self.change(hold)

    def release(self) -> None:
        """Jobs that were cut short are carried on. One that a person paused stays so."""

        def release(document: Document) -> None:
            document.hold = None
            document.stops |= self.store.stop_marks(real_devices=document.real_devices)
            for job in document.unfinished:
                job.had_its_turn, job.crashes = False, 0
                is_cut_short = job.status in ("refused", "failed", "stopped", "crashed")
                if is_cut_short and (row := self._ledger.find(job.id)):
                    job.resume_at = row.length

        self.change(release)

    def prove_again(self) -> bool:
        """On the lab as it is now. False if the queue moved on meanwhile, and nothing was kept."""
        draft = self.read()
        if not _queued(draft):
            return True
        try:
            outcomes = self._prove(LabModel(self.lab(), Calculator()), draft, {})
        except NoSuchJob:
            return False

        def keep(document: Document) -> bool:
            if _standing(document) != _standing(draft):
                return False
            ours = {None, *(job.id for job in document.unfinished)}
            for job in (job for job in document.jobs if job.phase == "queued"):
                # What a run from outside will leave is not known until it has let go.
                if ours.issuperset(map(self.store.run_holding, job.needs.addresses)):
                    _bring_up_to_date(job, outcomes[job.id])
            return True

        return self.change(keep)

    def _prove(
        self, model: LabModel, draft: Document, new: dict[str, Protocol]
    ) -> dict[str, Outcome]:
        protocols = [new.get(job.id) or self.protocol_of(job.id) for job in draft.unfinished]
        with Prover(model, self.store, draft.conversation) as prover:
            found = prover.prove(map(Entry, protocols, (job.start for job in draft.unfinished)))
            draft.real_devices = prover.has_real_devices
        return dict(zip((job.id for job in draft.unfinished), found, strict=True))

    def _rearrange(
        self,
        model: LabModel,
        edit: Callable[[Document], None],
        accept: Callable[[Document, dict[str, Outcome]], None] = lambda *_: None,
        new: dict[str, Protocol] | None = None,
    ) -> Document:
        """Make a change, and prove every job in the order that results.

        Proofs read devices, so they are made outside the transaction, and made again if the queue
        has moved on meanwhile.
        """
        for _ in range(_TRIES):
            edit(draft := self.read())
            try:
                outcomes = self._prove(model, draft, new or {})
            except NoSuchJob:
                continue
            try:
                return self.change(self._committing(draft, outcomes, edit, accept))
            except _MovedOn:
                continue
        raise Busy("The queue is changing too quickly for its jobs to be proved. Try again.")

    def _committing(
        self,
        draft: Document,
        outcomes: dict[str, Outcome],
        edit: Callable[[Document], None],
        accept: Callable[[Document, dict[str, Outcome]], None],
    ) -> Callable[[Document], Document]:
        def commit(document: Document) -> Document:
            edit(document)
            # A job that has begun or ended since is as it was proved to be, or else holds the queue.
            known = [job.id for job in draft.unfinished if not _is_over(document, job.id)]
            if {job.id for job in document.unfinished} != {*known} or _queued(document) != [
                name for name in known if name in _queued(document)
            ]:
                raise _MovedOn
            if document.conversation != draft.conversation:
                raise _MovedOn
            document.real_devices = draft.real_devices
            marks = self.store.stop_marks(real_devices=document.real_devices)
            document.stops = marks | document.stops
            for job in (job for job in document.jobs if job.phase == "queued"):
                take_in(job, outcomes[job.id])
            accept(document, outcomes)
            return document

        return commit

    def _queued(self, document: Document, name: str, advice: str) -> Job:
        if (job := self.job(document, name)).phase != "queued":
            raise InputError(f"The job {job.id} has begun, and is {job.status}. {advice}")
        return job

    def _decoded(self, stored: dict[str, object] | None) -> Document:
        found = (stored or {}).get("format", FORMAT)
        if isinstance(found, int) and found > FORMAT:
            raise too_new("The queue", found, FORMAT)
        return Document.model_validate(stored or {})


class _MovedOn(Exception):
    """The jobs are not those that were proved."""


def take_in(job: Job, outcome: Outcome) -> None:
    job.needs, job.proof, job.problem = outcome.needs, outcome.proof, outcome.problem
    job.had_its_turn = False


def _bring_up_to_date(job: Job, outcome: Outcome) -> None:
    was_told, old, new = job.had_its_turn and bool(job.needs_approval), job.proof, outcome.proof
    # Noise in a reading must not change what a person is about to approve.
    if job.needs_approval and old and new and (job.needs, old.steps) == (outcome.needs, new.steps):
        both = ((old.envelope, new.envelope), (new.envelope, old.envelope))
        is_alike = not any(beyond(*pair, job.needs.tolerances) for pair in both)
        if is_alike and job.unapproved(new.envelope):
            return
    take_in(job, outcome)
    job.had_its_turn = was_told


def _standing(document: Document) -> list[tuple[str, str, bool]]:
    return [(job.id, job.phase, job.had_its_turn) for job in document.unfinished]


def _is_over(document: Document, job_id: str) -> bool:
    job = document.find(job_id)
    return job is not None and job.phase == "over"


def _queued(document: Document) -> list[str]:
    return [job.id for job in document.jobs if job.phase == "queued"]


def _approve(job: Job) -> None:
    if job.proof is not None and job.proof.envelope.needs_approval:
        job.approval = Approval(
            by=user_name(),
            at=iso_time(time.time()),
            envelope=job.proof.envelope,
            setup=job.needs.setup,
        )


def _protocol_key(job_id: str) -> str:
    return f"queued protocol:{job_id}"
