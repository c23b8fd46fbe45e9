"""The HTTP API. Only the page itself can be had without the token."""

from __future__ import annotations

import asyncio
import json
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import FastAPI, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp

from sciborg_graph._base.errors import InputError, Refused
from sciborg_graph._base.json import Json, plain
from sciborg_graph._console import views
from sciborg_graph._console.console import Console
from sciborg_graph._console.decisions import proof_view
from sciborg_graph._console.history import MEDIA
from sciborg_graph._console.page_api import HEADERS, add_the_page
from sciborg_graph._console.protocols import Body, GivenProtocol, read_given
from sciborg_graph._gate.overview import find_runs
from sciborg_graph._gate.pausing import ask_to_pause
from sciborg_graph._journal.receipt import StepOutcome
from sciborg_graph._journal.record import read_record
from sciborg_graph._loop.titles import protocol_title
from sciborg_graph._protocol.table import Table
from sciborg_graph._queue.listing import queue_view, whole_job
from sciborg_graph._queue.queue import NoSuchJob
from sciborg_graph._remote.description import describe_instrument
from sciborg_graph._report.archive import export_run
from sciborg_graph._serving import Guard, at_once, new_app

_POLL_SECONDS = 0.1
_MAX_BODY_BYTES = 25_000_000
Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=10**12)]
Words = Annotated[str, Query(max_length=500)]


class Task(GivenProtocol):
    """A `request`, a `plan` or a `protocol`. `yes` approves in advance, as `sciborg run --yes` does."""

    request: str | None = None
    plan: Any = None
    yes: bool = False
    dry_run: bool = False


class Reply(Body):
    """`question` is the `key` of the run's `waiting`, so that a reply covers only what was shown."""

    question: str
    approve: bool | None = None
    answer: str | None = None
    settle: Literal["done", "not-done", "partly"] | None = None


class NewJob(GivenProtocol):
    """`yes` approves it, unless it has a large move or undoes someone else's work."""

    title: str | None = None
    run_id: str | None = None
    yes: bool = False


class JobApproval(Body):
    """`proof_key` is the job's, so that an approval covers only what was shown."""

    proof_key: str


class Place(Body):
    place: int


def console_app(console: Console, token: str, hosts: Collection[str] = ()) -> ASGIApp:
    statuses = {views.NotFound: 404, NoSuchJob: 404, Refused: 409}
    app = new_app("sciborg console", "/api/openapi.json", statuses)
    for add_routes in (_the_lab, _running, _looking, _the_queue):
        add_routes(app, console)
    public = add_the_page(app, console)
    return Guard(app, token, hosts=hosts, public=public, max_body_bytes=_MAX_BODY_BYTES)


def _the_lab(app: FastAPI, console: Console) -> None:
    @app.get("/api/lab")
    def lab() -> Json:
        """Each instrument's chart, commands and schemas."""
        names = console.model.lab.instruments
        return {name: describe_instrument(console.model.machines[name]) for name in names}

    @app.get("/api/state")
    def state() -> Json:
        """A fresh reading of each instrument, and the commands that it allows."""
        return console.instruments.read_afresh()

    @app.post("/api/instruments/{name}/reset")
    def reset(name: str) -> Json:
        """Clear a fault, as `sciborg reset` does."""
        return console.reset(name).to_json()

    @app.post("/api/stop")
    async def stop() -> Json:
        """Stop every run and device, as `sciborg stop` does."""
        return (await at_once(console.stop)).to_json()

    @app.get("/api/events", response_class=EventSourceResponse)
    async def events() -> AsyncIterator[ServerSentEvent]:
        """Server-sent events: `state`, `runs`, `activity` and `problem`, each whole, on a change."""
        async for event in _events(console):
            yield event


def _running(app: FastAPI, console: Console) -> None:
    ledger = console.store.ledger

    @app.post("/api/runs", status_code=202)
    def start(task: Task) -> Json:
        """Start a run."""
        flags = {"yes": task.yes, "dry_run": task.dry_run}
        if task.protocol is None:
            if task.inputs or task.complete or task.sheets or task.sheets_of:
                raise InputError("inputs, complete and sheets are for a protocol.")
            return {"run_id": console.start(request=task.request, plan=task.plan, **flags)}
        if task.request is not None or task.plan is not None:
            raise InputError("Give a protocol alone, with no request or plan.")
        protocol = read_given(task, console.model, console.queue)
        return {"run_id": console.start_protocol(protocol, **flags)}

    @app.post("/api/proofs")
    def prove(given: GivenProtocol) -> Json:
        """Prove a protocol on the lab as it is. Nothing is sent or recorded."""
        found = console.prove(read_given(given, console.model, console.queue))
        proof = found.proof and proof_view(found.proof)
        return {"proof": proof, "problem": found.problem, "line": found.line}

    @app.post("/api/runs/{run}/reply", status_code=202)
    def reply(run: str, given: Reply) -> Json:
        """Approve or decline, answer a question, or settle a step in doubt."""
        if [given.approve, given.answer, given.settle].count(None) != 2:
            raise InputError("Give one of approve, answer and settle.")
        verdict = {"yes": given.approve is True, "no": given.approve is False}
        rest = given.model_dump(exclude={"approve"})
        console.resume(views.known_run(ledger, run), **verdict, **rest)
        return {"run_id": run}

    @app.post("/api/runs/{run}/resume", status_code=202)
    def resume(run: str) -> Json:
        """Carry on a run that crashed, failed or was stopped. It approves nothing."""
        console.resume(views.known_run(ledger, run))
        return {"run_id": run}

    @app.post("/api/runs/{run}/pause", status_code=202)
    def pause(run: str) -> Json:
        """Pause a run before its next step."""
        ask_to_pause(console.store, views.known_run(ledger, run))
        return {"run_id": run}


def _looking(app: FastAPI, console: Console) -> None:
    store, ledger = console.store, console.store.ledger

    @app.get("/api/runs")
    def runs(
        limit: Limit = 50,
        offset: Offset = 0,
        search: Words = "",
        status: Annotated[list[str] | None, Query()] = None,
    ) -> Json:
        """Runs, newest first, wherever they were started, and the `count` of all that match."""
        listed, count = find_runs(store, search, status or (), limit, offset)
        return {"runs": listed, "count": count}

    @app.get("/api/runs/{run}")
    def record(run: str) -> Json:
        """A run's record, with its last 300 steps, the steps to come, and its figures."""
        return views.run_view(store, run)

    @app.get("/api/runs/{run}/steps")
    def steps(
        run: str,
        limit: Limit = 100,
        offset: Offset = 0,
        last: bool = False,
        search: Words = "",
        outcome: StepOutcome | None = None,
    ) -> Json:
        """A page of a run's steps, or with `last` its last page, and the `count` of all that match."""
        history = console.histories.of(views.known_run(ledger, run))
        return views.steps_view(store, history, search, outcome, limit, None if last else offset)

    @app.get("/api/runs/{run}/table.csv")
    def table(run: str) -> Response:
        """Its table, as `sciborg show --csv` prints it."""
        found = Table.from_result(read_record(store, views.known_run(ledger, run)).result)
        if not found.rows:
            raise views.NotFound(f"The run {run} has no table.")
        return Response(found.csv(), headers=_as_a_file(f"{run}.csv"), media_type="text/csv")

    @app.get("/api/runs/{run}/record.json")
    def whole_record(run: str) -> Response:
        """Its whole record, as `sciborg show --json` prints it."""
        text = json.dumps(read_record(store, views.known_run(ledger, run)).to_json())
        return Response(text, headers=_as_a_file(f"{run}.json"), media_type="application/json")

    @app.get("/api/runs/{run}/archive.zip")
    def archive(run: str) -> Response:
        """Its archive, as `sciborg export` writes it."""
        path = Path(tempfile.mkdtemp(), "run.zip")
        try:
            export_run(store, views.known_run(ledger, run), path)
        except BaseException:
            shutil.rmtree(path.parent)
            raise
        then = BackgroundTask(shutil.rmtree, path.parent)
        return FileResponse(path, headers=_as_a_file(f"{run}.zip"), background=then)

    @app.get("/api/runs/{run}/receipts/{receipt}")
    def receipt(run: str, receipt: str) -> Json:
        """A whole receipt."""
        return views.receipt_view(ledger, run, receipt)

    @app.get("/api/runs/{run}/receipts/{receipt}/artifacts/{number}")
    def artifact(run: str, receipt: str, number: int) -> Response:
        """One of a receipt's artifacts, counted from 0, if it is still as it was recorded."""
        path, content = views.artifact(ledger, run, receipt, number)
        media = MEDIA.get(path.suffix.lower(), "application/octet-stream")
        return Response(content, headers=_as_a_file(path.name), media_type=media)


def _the_queue(app: FastAPI, console: Console) -> None:
    queue = console.queue

    @app.get("/api/queue")
    def jobs() -> Json:
        """The jobs in order, and why the queue is held if it is."""
        return queue_view(queue, queue.read())

    @app.post("/api/queue/jobs", status_code=201)
    def add(new: NewJob) -> Json:
        """Prove a protocol against what the jobs before it will leave, and put it last."""
        protocol = read_given(new, console.model, queue)
        title = new.title or protocol_title(protocol.text, console.model.lab.instruments)
        return one(queue.add(protocol, title, new.run_id, yes=new.yes).id)

    @app.get("/api/queue/jobs/{job}")
    def one(job: str) -> Json:
        """A job, with its protocol and its proof."""
        return whole_job(queue, document := queue.read(), queue.job(document, job))

    @app.post("/api/queue/jobs/{job}/approve")
    def approve(job: str, given: JobApproval) -> Json:
        """Approve a job's envelope ahead of its turn."""
        return one(queue.approve(job, given.proof_key).id)

    @app.post("/api/queue/jobs/{job}/move")
    def move(job: str, given: Place) -> Json:
        """Give a job another place, counted from 1. Every job is proved again."""
        return queue_view(queue, queue.move(job, given.place))

    @app.delete("/api/queue/jobs/{job}")
    def remove(job: str) -> Json:
        """Take a job out. The others are proved again."""
        return queue_view(queue, queue.remove(job))

    @app.post("/api/queue/hold")
    def hold() -> Json:
        """Let no further job begin."""
        queue.hold()
        return jobs()

    @app.post("/api/queue/release")
    def release() -> Json:
        """Go on after a hold, and carry on the jobs that were cut short."""
        queue.release()
        return jobs()


def _as_a_file(name: str) -> dict[str, str]:
    return HEADERS | {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, errors='replace')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }


async def _events(console: Console) -> AsyncIterator[ServerSentEvent]:
    mark, state = "", dict[str, Json]()
    while not console.ended.is_set():
        console.feed.poke()
        await asyncio.sleep(_POLL_SECONDS)
        fresh = console.feed.since(mark)
        mark, parts = fresh["mark"], fresh["parts"]
        names = (name for name in console.instruments.names if f"instrument {name}" in parts)
        if changed := {name: parts[f"instrument {name}"] for name in names}:
            state |= changed
            parts["state"] = {name: now for name, now in state.items() if now["state"]["states"]}
        for name in (name for name in ("state", "activity", "runs", "problem") if name in parts):
            yield ServerSentEvent(event=name, raw_data=json.dumps(plain(parts[name])))
