"""The page's files, and the routes that serve only it. They are no part of the HTTP API."""

from __future__ import annotations

import asyncio
from importlib import resources
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query
from starlette.responses import JSONResponse, Response

from sciborg_graph._base.json import Json, plain
from sciborg_graph._base.threads import Background
from sciborg_graph._console import forms, views
from sciborg_graph._console.console import Console
from sciborg_graph._console.decisions import proof_view
from sciborg_graph._console.editor_api import editor_routes
from sciborg_graph._gate.overview import as_listed
from sciborg_graph._queue.listing import whole_job
from sciborg_graph._serving import at_once

HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
# Inline styles are for reports, which are shown in a frame that runs no script.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
    "img-src blob: data:; frame-src blob:; object-src blob:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'"
)
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_SECONDS_FOR_QUICK_LOOKS = 0.04
_SECONDS_FOR_A_STOP = 0.5


def add_the_page(app: FastAPI, console: Console) -> list[str]:
    """Returns the paths that need no token."""
    public = []
    for file in (resources.files(__package__) / "page").iterdir():
        if media := _MEDIA.get(PurePath(file.name).suffix):
            public.append("/" if file.name == "index.html" else f"/{file.name}")
            app.add_api_route(public[-1], _asset(file.read_bytes(), media), include_in_schema=False)
    app.include_router(_routes(console), prefix="/api/page", include_in_schema=False)
    return public


def _asset(content: bytes, media: str) -> Any:
    headers = HEADERS | {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"}

    async def serve() -> Response:
        return Response(content, headers=headers, media_type=media)

    return serve


def _routes(console: Console) -> APIRouter:
    router, store, model = APIRouter(), console.store, console.model
    router.include_router(editor_routes(console))

    @router.get("/feed")
    async def feed(since: Annotated[str, Query(max_length=30)] = "") -> Response:
        if console.feed.poke():
            await asyncio.sleep(_SECONDS_FOR_QUICK_LOOKS)
        found = console.feed.since(since)
        found["parts"]["conversation"] = console.conversation
        return JSONResponse(plain(found), headers=HEADERS)

    @router.post("/stop")
    async def stop() -> Json:
        """A device that hangs must not keep the connection, which the next stop may need."""
        task = Background(console.stop)
        has_ended = await at_once(lambda: task.wait(_SECONDS_FOR_A_STOP))
        return {"record": task.result().to_json() if has_ended else None}

    @router.get("/conversation")
    def conversation(limit: Annotated[int, Query(ge=1, le=1000)]) -> Json:
        rows = store.ledger.conversation(console.conversation, limit)
        return {"runs": [as_listed(store, row) for row in rows]}

    @router.post("/conversation")
    def start_a_conversation() -> Json:
        console.start_a_conversation()
        return {}

    @router.get("/runs/{run}")
    def run(run: str, rows_from: Annotated[int | None, Query(ge=0)] = None) -> Json:
        history = console.histories.of(views.known_run(store.ledger, run))
        return views.page_view(store, model, history, rows_from)

    @router.post("/runs/{run}/set-aside")
    def set_aside(run: str) -> Json:
        console.feed.set_aside(views.known_run(store.ledger, run))
        return {}

    @router.get("/forms/{name}/{command}")
    def form(name: str, command: str) -> Json:
        return forms.form(model, console.instruments.states, name, command)

    @router.post("/forms/{name}/{command}")
    def foresee(name: str, command: str, args: dict[str, Any]) -> Json:
        return forms.foresee(model, console.instruments.states, name, command, args)

    @router.get("/jobs/{name}")
    def job(name: str) -> Json:
        found = console.queue.job(document := console.queue.read(), name)
        proof = found.proof and proof_view(found.proof)
        return whole_job(console.queue, document, found) | {"proof": proof}

    return router
