"""A connection to another MCP server, for code that is not async."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters

from sciborg_graph._base.errors import DeviceError

T = TypeVar("T")
_CONNECT_SECONDS = 30


class Connection:
    """It connects on first use, and again after a loss. A server it started ends with us."""

    def __init__(self, settings: Any) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._open: tuple[ExitStack, BlockingPortal, Client] | None = None
        atexit.register(self.close)

    def start(self, call: Callable[[Client], Awaitable[T]]) -> Future[T]:
        """Raises DeviceError, having sent nothing, if there is no connection to be had."""
        with self._lock:
            _, portal, client = self._open = self._open or self._connect()

        async def work() -> T:
            return await call(client)

        return portal.start_task_soon(work)

    def close(self) -> None:
        with self._lock:
            opened, self._open = self._open, None
        if opened is not None:
            with suppress(Exception):
                opened[0].close()

    def _connect(self) -> tuple[ExitStack, BlockingPortal, Client]:
        settings, stack = self._settings, ExitStack()
        try:
            portal = stack.enter_context(start_blocking_portal())
            client = Client(
                settings.url or self._program(),
                read_timeout_seconds=_CONNECT_SECONDS,
                auth=self._token(),
                cache=None,
            )
            return stack, portal, stack.enter_context(portal.wrap_async_context_manager(client))
        except Exception as error:
            with suppress(Exception):
                stack.close()
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            where = settings.url or " ".join(settings.command)
            raise DeviceError(f"the MCP server {where} does not answer ({error})") from None

    def _program(self) -> StdioServerParameters:
        settings = self._settings
        passed = {name: os.environ[name] for name in settings.variables if name in os.environ}
        program, *arguments = settings.command
        return StdioServerParameters(
            command=program, args=arguments, env=passed, cwd=settings.working_folder
        )

    def _token(self) -> Any:
        if not (self._settings.url and (variable := self._settings.token_variable)):
            return None
        from mcp.client.oauth import BearerAuth

        if not os.environ.get(variable):
            raise DeviceError(f"{variable} is not set")
        return BearerAuth(os.environ[variable])
