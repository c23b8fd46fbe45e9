"""What every HTTP server here shares: who may come in, and listening on a port.

Call `needs_extra("server", "fastapi", "uvicorn")` before importing this.
"""

from __future__ import annotations

import asyncio
import errno
import hmac
import ipaddress
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from typing import Self, TypeVar

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sciborg_graph._base.errors import Busy, InputError, SciborgError, brief
from sciborg_graph._base.json import encodable
from sciborg_graph._base.threads import Background

T = TypeVar("T")
LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "SCIBORG_TOKEN"  # noqa: S105 - a variable's name
MAX_BODY_BYTES = 1_000_000
_LOOPBACK_NAMES = frozenset({"localhost", LOOPBACK, "::1"})
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::\d{1,5})?")
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,512}")


def choose_token(variable: str = TOKEN_VARIABLE) -> str:
    """The token in the environment's `variable`, or else a new random one."""
    token = os.environ.get(variable, "").strip() or secrets.token_urlsafe(32)
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"{variable} must be 16 to 512 letters, digits or any of . _ ~ + / = -. "
            "Unset it to have a token made for you."
        )
    return token


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def new_app(title: str, schema_at: str, statuses: Mapping[type[SciborgError], int]) -> FastAPI:
    """An app whose errors are all {"detail": text}. It has no pages that load from the network."""
    app = FastAPI(title=title, openapi_url=schema_at, docs_url=None, redoc_url=None)
    known = {**statuses, InputError: 400, Busy: 409, SciborgError: 503}

    @app.exception_handler(SciborgError)
    async def ours(_: Request, error: SciborgError) -> JSONResponse:
        status = next(status for kind, status in known.items() if isinstance(error, kind))
        return JSONResponse({"detail": encodable(str(error))}, status)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        return JSONResponse({"detail": encodable(f"{where}: {first['msg']}.")}, 400)

    return app


async def at_once(work: Callable[[], T]) -> T:
    """Do `work` on a thread of its own, so that it waits for no other request's."""
    done: Future[T] = Future()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    done.set_running_or_notify_cancel()
    Background(run)
    return await asyncio.wrap_future(done)


class Guard:
    """Wraps an ASGI app, and lets a request in only with the right Host, Origin, token and size.

    A request may name loopback, the address it arrived at, or one of `hosts`, with any port, so
    that a tunnel works. The token comes as `Authorization: Bearer`, never as a cookie, which a
    browser would also hand to every other port of the host. A GET of a path in `public` needs no
    token. A refusal is JSON: {"detail": why}.
    """

    def __init__(
        self,
        app: ASGIApp,
        token: str,
        *,
        hosts: Collection[str] = (),
        public: Collection[str] = (),
        max_body_bytes: int = MAX_BODY_BYTES,
    ) -> None:
        if not token:
            raise InputError("A server needs a token, and this one is empty.")
        self._app = RequestBodyLimitMiddleware(app, max_body_bytes)  # for bodies of unstated size
        self._token = token.encode()
        self._hosts = _LOOPBACK_NAMES | {host.lower() for host in hosts}
        self._public = frozenset(public)
        self._max_body_bytes = max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            await JSONResponse({"detail": detail}, status, challenge)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = ",".join(headers.getlist("host")).lower()
        named = _HOST_HEADER.fullmatch(host)
        arrived_at = (scope.get("server") or [LOOPBACK])[0]
        if not named or (named["ipv6"] or named["name"]) not in self._hosts | {arrived_at}:
            return (
                403,
                f"This server does not answer to the host {brief(host)}. Use its own address.",
            )
        for origin in headers.getlist("origin"):
            if origin.lower() not in (f"http://{host}", f"https://{host}"):
                return 403, f"A page from {brief(origin)} may not use this server."
        if scope["method"] not in ("GET", "HEAD") or scope["path"] not in self._public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode(), self._token)
            if scheme.lower() != "bearer" or not matches:
                return 401, "The token is missing or wrong. Send `Authorization: Bearer TOKEN`."
        size = headers.get("content-length", "")
        if size.isdecimal() and (len(size) > 18 or int(size) > self._max_body_bytes):
            return 413, f"A request's body may be at most {self._max_body_bytes:,} bytes."
        return None


class Server:
    """Binds at once, so `url` is known before anything is served. Port 0 takes any free one.

    `run()` serves until Ctrl-C or SIGTERM, which it raises again for the handler that was set
    before. `with Server(app) as server:` serves on a thread. `on_exit` is called as soon as the
    server is told to end, before it waits for the requests under way.
    """

    def __init__(
        self,
        app: ASGIApp,
        port: int = 0,
        host: str = LOOPBACK,
        *,
        on_exit: Callable[[], object] = lambda: None,
    ) -> None:
        self._socket = _listen(host, port)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=3,
        )
        self._uvicorn = _Uvicorn(config, on_exit)
        self._thread = threading.Thread(target=self.run, name="sciborg-http", daemon=True)

    def run(self) -> None:
        with self._socket:
            self._uvicorn.run([self._socket])

    def __enter__(self) -> Self:
        self._thread.start()
        while not self._uvicorn.started:
            if not self._thread.is_alive():
                raise SciborgError(f"The server at {self.url} failed to start.")
            time.sleep(0.01)
        return self

    def __exit__(self, *exception: object) -> None:
        self._uvicorn.should_exit = True
        self._thread.join(30)


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_exit: Callable[[], object]) -> None:
        super().__init__(config)
        self._on_exit = on_exit

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            self._on_exit()
        finally:
            await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"A port is from 0 to 65535, not {port}. 0 takes any free one.")
    if not host.strip():
        raise InputError(
            f"The address to listen on is empty. For this machine alone, use {LOOPBACK}."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use. Choose another with --port, or --port 0 for any."
            ) from None
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it, a reply in two writes waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
