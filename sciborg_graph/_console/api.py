"""The console's routes. Only the page itself can be had without the token."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Collection
from importlib import resources
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, ConfigDict
from starlette.responses import Response
from starlette.types import ASGIApp

from sciborg_graph._base.errors import InputError, SciborgError
from sciborg_graph._base.json import Json
from sciborg_graph._console import views
from sciborg_graph._console.console import Console
from sciborg_graph._gate.overview import list_runs
from sciborg_graph._remote.description import describe_instrument
from sciborg_graph._serving import Guard, at_once, new_app

_PAGE = {
    "/": ("index.html", "text/html"),
    "/console.css": ("console.css", "text/css"),
    **{
        f"/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("console", "api", "dom", "run")
    },
}
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
# Inline styles are for reports, which are shown in a frame that runs no script.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
    "img-src blob: data:; frame-src blob:; object-src blob:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'"
)
_POLL_SECONDS = 0.1


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Task(_Body):
    """A `request` or a `plan`. `yes` approves in advance, as `sciborg run --yes` does."""

    request: str | None = None
    plan: Any = None
    yes: bool = False
    dry_run: bool = False


class Reply(_Body):
    """`question` is the `key` of the run's `waiting`, so that a reply covers only what was shown."""

    question: str
    approve: bool | None = None
    answer: str | None = None
    settle: Literal["done", "not-done", "partly"] | None = None


def console_app(console: Console, token: str, hosts: Collection[str] = ()) -> ASGIApp:
    app = new_app("sciborg console", "/api/openapi.json", {views.NotFound: 404})
    store, ledger = console.store, console.store.ledger
    for path, (file, media) in _PAGE.items():
        app.add_api_route(path, _asset(file, media), include_in_schema=False)

    @app.get("/api/lab")
    def lab() -> Json:
        """Each instrument's chart, commands and schemas."""
        names = console.model.lab.instruments
        return {name: describe_instrument(console.model.machines[name]) for name in names}

    @app.get("/api/state")
    def state() -> Json:
        """A fresh reading of each instrument, and the commands that it allows."""
        return console.read_instruments()

    @app.get("/api/runs")
    def runs(limit: Annotated[int, Query(ge=1, le=10_000)] = 50) -> Json:
        """The newest runs, wherever they were started."""
        return {"runs": list_runs(store, limit)}

    @app.post("/api/runs", status_code=202)
    def start(task: Task) -> Json:
        """Start a run."""
        return {"run_id": console.start(**task.model_dump())}

    @app.get("/api/runs/{run}")
    def record(run: str) -> Json:
        """A run's record, with its last 300 steps, the steps to come, and its figures."""
        return views.run_view(store, run)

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

    @app.get("/api/runs/{run}/receipts/{receipt}")
    def receipt(run: str, receipt: str) -> Json:
        """A whole receipt."""
        return views.receipt_view(ledger, run, receipt)

    @app.get("/api/runs/{run}/receipts/{receipt}/artifacts/{number}")
    def artifact(run: str, receipt: str, number: int) -> Response:
        """One of a receipt's artifacts, counted from 0, if it is still as it was recorded."""
        path, content = views.artifact(ledger, run, receipt, number)
        name = quote(path.name, errors="replace")
        headers = _HEADERS | {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        headers["Content-Security-Policy"] = "sandbox; default-src 'none'"
        media = views.MEDIA.get(path.suffix.lower(), "application/octet-stream")
        return Response(content, headers=headers, media_type=media)

    @app.post("/api/stop")
    async def stop() -> Json:
        """Stop every run and device, as `sciborg stop` does."""
        return (await at_once(console.stop)).to_json()

    @app.get("/api/events", response_class=EventSourceResponse)
    async def events() -> AsyncIterator[ServerSentEvent]:
        """Server-sent events: `state`, `runs`, `activity` and `problem`, each whole, on a change."""
        async for event in _events(console):
            yield event

    return Guard(app, token, hosts=hosts, public=_PAGE)


def _asset(file: str, media: str) -> Any:
    content = (resources.files(__package__) / "page" / file).read_bytes()
    headers = _HEADERS | {"Content-Security-Policy": _PAGE_POLICY, "Referrer-Policy": "no-referrer"}

    async def serve() -> Response:
        return Response(content, headers=headers, media_type=media)

    return serve


async def _events(console: Console) -> AsyncIterator[ServerSentEvent]:
    sent: dict[str, str] = {}
    while not console.has_ended:
        now: Json = {"state": console.latest_instruments(), "activity": dict(console.activity)}
        try:
            now |= {"runs": await at_once(lambda: list_runs(console.store, 50)), "problem": None}
        except SciborgError as error:
            now["problem"] = str(error)
        for name, text in ((name, json.dumps(value)) for name, value in now.items()):
            if sent.get(name) != text:
                sent[name] = text
                yield ServerSentEvent(event=name, raw_data=text)
        await asyncio.sleep(_POLL_SECONDS)
