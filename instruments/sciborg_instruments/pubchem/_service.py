"""Requests to PUG REST, within its usage policy, and a cache of their replies."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import time
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import httpx
import tenacity

from sciborg_graph import DeviceError, Job, replacing

Json = dict[str, Any]
MOST_MEGABYTES = 100
# PubChem allows five requests a second, and itself gives up on one after 30 s.
SECONDS_APART = 0.21
REQUEST_SECONDS = 40.0
PAUSES = (1.0, 2.0, 4.0, 8.0)
POLL_SECONDS = 1.0
_LONGEST_PAUSE = 60.0
_SLOWER = {"Yellow": 1.0, "Red": 5.0, "Black": 30.0}


class NotFound(DeviceError):
    """PubChem has no such record."""


class _NoAnswer(Exception):
    asked_pause = 0.0


def _pause(state: tenacity.RetryCallState) -> float:
    problem = state.outcome and state.outcome.exception()
    asked = problem.asked_pause if isinstance(problem, _NoAnswer) else 0.0
    return max(PAUSES[min(state.attempt_number, len(PAUSES)) - 1], asked)


class Service:
    def __init__(self, url: str, cache_days: float, folder: Path) -> None:
        self._url, self._cache_seconds, self._folder = url.rstrip("/"), cache_days * 86400, folder

    def get(self, path: str, form: dict[str, str] | None, job: Job) -> Json:
        """The reply to `path`/JSON. Identifiers go in the `form`, where any character is safe."""
        path, _, query = path.partition("?")
        url = f"{self._url}/{path}/JSON" + f"?{query}" * bool(query)
        key = hashlib.sha256(json.dumps([url, form]).encode()).hexdigest()[:32]
        cached = self._folder / "cache" / f"{key}.json"
        with suppress(OSError, ValueError):
            if time.time() - cached.stat().st_mtime < self._cache_seconds:
                return dict(json.loads(cached.read_bytes()))
        reply = self._ask(url, form, job)
        # A list key lasts for hours only.
        if self._cache_seconds and "listkey" not in url.lower() and "Waiting" not in reply:
            with suppress(OSError):
                write_whole(cached, json.dumps(reply))
        return reply

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        agent = f"sciborg-graph/{metadata.version('sciborg-graph')}"
        return httpx.Client(timeout=REQUEST_SECONDS, headers={"User-Agent": agent})

    def _ask(self, url: str, form: dict[str, str] | None, job: Job) -> Json:
        def announce(state: tenacity.RetryCallState) -> None:
            job.progress(None, f"trying again, since {state.outcome and state.outcome.exception()}")

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_NoAnswer),
            stop=tenacity.stop_after_attempt(len(PAUSES) + 1),
            wait=_pause,
            sleep=job.sleep,
            before_sleep=announce,
            reraise=True,
        )
        try:
            return retrying(self._ask_once, url, form, job)
        except _NoAnswer as problem:
            raise DeviceError(f"PubChem gave no answer, since {problem}. Try again later") from None

    def _ask_once(self, url: str, form: dict[str, str] | None, job: Job) -> Json:
        job.sleep(self._take_a_turn(SECONDS_APART))
        try:
            response, reply = self._send(url, form)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise DeviceError(f"{self._url} is no URL. Correct `url` in the lab file") from None
        except httpx.HTTPError as error:
            raise _NoAnswer(f"it cannot be reached: {error or type(error).__name__}") from None
        load = re.findall(r"Yellow|Red|Black", response.headers.get("X-Throttling-Control", ""))
        self._take_a_turn(max((_SLOWER[colour] for colour in load), default=0))
        if (status := response.status_code) not in (429, 500, 502, 503, 504):
            return _checked(status, reply)
        busy = _NoAnswer(f"it is busy or down (status {status})")
        with suppress(KeyError, ValueError):
            busy.asked_pause = min(_LONGEST_PAUSE, float(response.headers["Retry-After"]))
        raise busy

    def _send(self, url: str, form: dict[str, str] | None) -> tuple[httpx.Response, Any]:
        raw = bytearray()
        with self._client.stream("POST" if form else "GET", url, data=form) as response:
            for chunk in response.iter_bytes():
                raw += chunk
                if len(raw) > MOST_MEGABYTES * 2**20:
                    raise DeviceError(f"PubChem's reply is over the limit of {MOST_MEGABYTES} MB")
        with suppress(ValueError, RecursionError):
            return response, json.loads(raw)
        return response, None

    def _take_a_turn(self, seconds: float) -> float:
        """Book the next `seconds` among this home's threads and processes. Returns the wait."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "pace").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            now = time.time()
            # The file's time is when the next request may go.
            start = min(max(now, os.fstat(file.fileno()).st_mtime), now + _LONGEST_PAUSE)
            os.utime(file.fileno(), (now, start + seconds))
        return start - now


def write_whole(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _checked(status: int, reply: Any) -> Json:
    if not isinstance(reply, dict):
        raise DeviceError(f"PubChem's reply is not JSON (status {status})")
    if status in (200, 202) and "Fault" not in reply:
        return reply
    fault = reply.get("Fault") if isinstance(reply.get("Fault"), dict) else {}
    details = fault.get("Details") if fault else None
    said = str(
        details[0] if isinstance(details, list) and details else (fault or {}).get("Message")
    )
    if fault and fault.get("Code") == "PUGREST.NotFound":
        raise NotFound(f"PubChem has no such record ({said[:300]})")
    raise DeviceError(f"PubChem refused the request (status {status}: {said[:300]})")
