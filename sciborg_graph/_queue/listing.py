"""A queue as the command line and the HTTP API show it."""

from __future__ import annotations

from sciborg_graph._base.json import Json
from sciborg_graph._queue.jobs import Document, Job
from sciborg_graph._queue.queue import Queue


def queue_view(queue: Queue, document: Document) -> Json:
    return {
        "lab": queue.lab_file,
        "hold": document.hold,
        "has_a_worker": queue.store.queue_worker(queue.name) is not None,
        "jobs": [job_view(queue, document, job) for job in document.jobs],
    }


def job_view(queue: Queue, document: Document, job: Job) -> Json:
    is_queued, proof = job.phase == "queued", job.proof
    ahead = document.in_the_way_of(job) if is_queued else []
    holders = map(queue.store.run_holding, job.needs.addresses) if is_queued and not ahead else ()
    return {
        "job": job.id,
        "title": job.title,
        "place": None if job.phase == "over" else document.unfinished.index(job) + 1,
        "status": job.status,
        "instruments": job.needs.holds,
        "after": [each.id for each in ahead] or sorted({run for run in holders if run}),
        "problem": job.problem if is_queued else None,
        "needs_approval": job.needs_approval,
        "approved_by": job.approval.by if job.approval and not job.needs_approval else None,
        "proof_key": job.proof_key,
        "steps": proof and proof.steps,
        "seconds": proof and proof.seconds,
        "added": job.added,
        "added_by": job.added_by,
    }


def whole_job(queue: Queue, document: Document, job: Job) -> Json:
    protocol = queue.protocol_of(job.id)
    return job_view(queue, document, job) | {
        "protocol": protocol.text,
        "inputs": dict(protocol.inputs),
        "complete": protocol.complete,
        "sheets": list(protocol.sheets),
        "proof": job.proof and job.proof.model_dump(mode="json"),
        "findings": "\n".join(job.proof.lines()) if job.proof else job.problem,
    }
