"""Runs that outlast the calls which began them. A client gives up on a call after a minute."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable

import anyio

from sciborg_graph._agent import Agent, engine_of
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._journal.record import Record

Report = Callable[[float, float | None, str | None], Awaitable[None]]
REPLY_SECONDS = 45.0
_PROGRESS_SECONDS = 1.0
_POLL_SECONDS = 0.005


class Call:
    """One request from the client: how long it has had, and the way to tell it of progress."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._began = self._told = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._began >= REPLY_SECONDS

    async def wait(self, fraction: float | None, message: str) -> None:
        await anyio.sleep(_POLL_SECONDS)
        if (now := time.monotonic()) - self._told >= _PROGRESS_SECONDS:
            self._told, seconds = now, now - self._began
            await self._report(seconds, seconds / fraction if fraction else None, message)


class Runs:
    """They go one at a time. Only a stop, or the client's leaving, cuts one short."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._engine = agent, engine_of(agent)
        self._latest: tuple[str, Background[Record]] | None = None
        self._progress: tuple[float | None, str] = (None, "")
        self._engine.listeners.append(self._note)

    @property
    def going_on(self) -> str | None:
        return self._latest[0] if self._latest and not self._latest[1].wait(0) else None

    async def start(self, call: Call, run: str, work: Callable[[], Record]) -> bool:
        """False if its turn did not come before the call was due. It then never begins."""
        while other := self.going_on:
            if call.is_due:
                return False
            await call.wait(None, f"waiting for the run {other}")
        self._progress, self._latest = (None, ""), (run, Background(work))
        return True

    async def outcome(self, call: Call, run: str, *, just_begun: bool = False) -> Record:
        """How it ended, or else that it is still running."""
        latest = self._latest
        if latest is not None and latest[0] == run and (just_begun or not latest[1].wait(0)):
            while not latest[1].wait(0):
                if call.is_due:
                    return Record(run, "running", self._progress[1], resumable=True)
                await call.wait(*self._progress)
            return latest[1].result()
        return self._agent.record(run)

    async def stop(self) -> None:
        with anyio.CancelScope(shield=True):
            while run := self.going_on:
                self._engine.request_stop(run)
                await anyio.sleep(_POLL_SECONDS)

    def _note(self, event: Json) -> None:
        if event["event"] == "progress":
            self._progress = event["fraction"], event["message"]
        elif event["event"] == "step":
            self._progress = None, f"{event['instrument']}.{event['command']}"
        elif event["event"] in ("protocol", "waiting"):
            self._progress = None, event["text"]
