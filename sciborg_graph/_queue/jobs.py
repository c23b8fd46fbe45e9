"""A queue as it is stored: one document beside the ledger's entries, in either store."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel

from sciborg_graph._base.json import Json, digest
from sciborg_graph._protocol.proof.envelope import Envelope
from sciborg_graph._protocol.proof.findings import Proof
from sciborg_graph._queue.cover import beyond

FORMAT = 1


class Needs(BaseModel):
    """What a protocol asks of the lab.

    Attributes:
        holds: the instruments that it keeps to itself, with their `addresses`.
        reads: all whose state bears on it.
        setup: stands for the lab file's settings of those that it holds.
        tolerances: by "instrument.field", how far a reading may be off.
    """

    holds: list[str] = []
    reads: list[str] = []
    addresses: list[str] = []
    setup: str = ""
    tolerances: dict[str, float] = {}

    def clash_with(self, other: Needs) -> bool:
        return bool({*self.holds} & {*other.reads} or {*other.holds} & {*self.reads})


class Approval(BaseModel):
    by: str
    at: str
    envelope: Envelope
    setup: str


class Start(BaseModel):
    """The lab as a job found it, from which follows what it will leave."""

    states: Json
    own: list[tuple[str, str]]


class Job(BaseModel):
    """A protocol in the queue. Its id is that of its run.

    Attributes:
        proof: the latest, or else the `problem` that kept it from having one.
        had_its_turn: that proof was made on the lab itself, with no job left before it.
        resume_at: the length of its ledger when a person said that it may be carried on.
        crashes: how often its process has died since its receipt numbered `crashed_after`.
        status: its run's, once it has begun.
    """

    id: str
    title: str
    added: str
    added_by: str
    phase: Literal["queued", "begun", "over"] = "queued"
    needs: Needs = Needs()
    proof: Proof | None = None
    problem: str | None = None
    approval: Approval | None = None
    had_its_turn: bool = False
    start: Start | None = None
    resume_at: int | None = None
    crashes: int = 0
    crashed_after: int = -1
    status: str = "queued"

    @property
    def proof_key(self) -> str | None:
        """Names what a person is shown, so that an approval can be of that and nothing else."""
        shown = self.proof and [self.id, self.needs.setup, *self.proof.lines()]
        return digest(shown)[:8] if shown else None

    def unapproved(self, envelope: Envelope) -> str | None:
        """Why a person must approve this envelope, if one must."""
        if not envelope.needs_approval:
            return None
        if self.approval is None:
            return "it needs approval"
        if self.approval.setup != self.needs.setup:
            return "it needs approval again: the lab file has changed its instruments"
        why = beyond(self.approval.envelope, envelope, self.needs.tolerances)
        return f"it needs approval again: {why}" if why else None

    @property
    def needs_approval(self) -> str | None:
        is_open = self.phase == "queued" and self.proof is not None
        return self.unapproved(self.proof.envelope) if is_open and self.proof else None


class Document(BaseModel):
    """One lab's queue.

    Attributes:
        jobs: in order: those that are over, those that have begun, and the rest.
        hold: why no job may begin.
        conversation: shared by the jobs since it was last empty, so that one may undo another's work.
        stops: the marks of the last stops that a person knew of.
    """

    format: int = FORMAT
    jobs: list[Job] = []
    hold: str | None = None
    conversation: str = ""
    real_devices: bool = False
    stops: dict[str, str] = {}

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs if job.phase != "over"]

    def find(self, job_id: str) -> Job | None:
        return next((job for job in self.jobs if job.id == job_id), None)

    def in_the_way_of(self, job: Job) -> list[Job]:
        before = self.unfinished[: self.unfinished.index(job)]
        return [other for other in before if other.needs.clash_with(job.needs)]
