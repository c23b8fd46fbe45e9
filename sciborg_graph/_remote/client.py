"""The driver of an instrument that `sciborg host` serves."""

from __future__ import annotations

import functools
import os
import re
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx
import tenacity

from sciborg_graph._base import json as _json
from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import Busy, DeviceError, InputError, Stopped, Unavailable, brief
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.driver import GatedJob, Job, KeyedDriver, Outcome
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.snapshot import Reading

PATIENCE_SECONDS = 30.0
"""How long a command's server may be out of reach before the step is in doubt."""
_REQUEST_SECONDS = 5.0
_READ_PATIENCE = 1.0
_STOP_PATIENCE = 4.0
_MAX_REPLY_BYTES = 16 * 2**20
_LEASE_LOST, _BUSY, _UNKNOWN, _STOPPED = 410, 409, 404, 423
_MOST_SECONDS_BETWEEN_RENEWALS = 0.5  # a renewal is how a run hears of a stop at the server


class _Rejected(DeviceError):
    """`retried` is whether an earlier try went unanswered."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status, self.retried = status, False


def check_url(url: object) -> str:
    with suppress(ValueError):
        parts = urlsplit(url if isinstance(url, str) else "")
        if parts.username or parts.query:
            raise InputError("The url is stored with each run, so put its token in SCIBORG_TOKEN.")
        named = re.search(r"/instruments/\w+/?$", parts.path)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and named:
            return str(url).rstrip("/")
    raise InputError(f"The url {brief(url)} must look like http://127.0.0.1:8701/instruments/NAME.")


def discover(url: object, token_variable: str) -> Json:
    """The `use` and settings of the instrument at `url`."""
    link = _Link(check_url(url), token_variable)
    try:
        about = link.ask("", None, patience=0)
        use, settings = about["use"], dict(about["settings"])
    except (ConnectionError, DeviceError, LookupError, TypeError, ValueError) as error:
        raise Unavailable(
            f"Cannot learn what {url} is: {str(error).rstrip('.')}. Start its server, or say what "
            'it is with use = "…".'
        ) from None
    finally:
        link.close()
    # A server may not have us import whatever it likes.
    if not isinstance(use, str) or use not in _registry.registered("instruments"):
        raise InputError(f'{url} is a {brief(use)}. If you trust that name, add it as use = "…".')
    return {key: value for key, value in settings.items() if key not in ("url", "use")} | {
        "use": use
    }


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class _Link:
    """Raises ConnectionError unless the server gave an answer of its own kind."""

    def __init__(self, url: str, token_variable: str) -> None:
        self._url, self._variable = url, str(token_variable)
        self.was_reached = False

    @functools.cached_property
    def _client(self) -> httpx.Client:
        token = os.environ.get(self._variable, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise DeviceError(f"set {self._variable} to the token of {self._url}")
        # No proxy from the environment may see the token.
        return httpx.Client(
            headers={"Authorization": f"Bearer {token}"},
            timeout=_REQUEST_SECONDS,
            verify=_certificates()
            if self._url.startswith("https")
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=False,
        )

    def ask(self, path: str, body: Json | None, patience: float, job: Job | None = None) -> Json:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((httpx.HTTPError, ValueError)),
            stop=tenacity.stop_after_delay(patience),
            wait=tenacity.wait_fixed(0.1),
            sleep=job.sleep if job else time.sleep,
            reraise=True,
        )
        try:
            return retrying(self._once, path, body)
        except _Rejected as rejection:
            rejection.retried = retrying.statistics["attempt_number"] > 1
            raise
        except (httpx.HTTPError, ValueError) as error:
            cause = str(error) or type(error).__name__
            raise ConnectionError(f"{self._url} gave no usable answer: {cause}") from None

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def _once(self, path: str, body: Json | None) -> Json:
        method, raw = "GET" if body is None else "POST", bytearray()
        with self._client.stream(method, self._url + path, json=body) as response:
            for chunk in response.iter_bytes():
                raw += chunk
                if len(raw) > _MAX_REPLY_BYTES:
                    raise ValueError("its reply is too long")
        try:
            reply = _json.loads(raw.decode())
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or _json.too_deep(reply) or response.status_code >= 500:
            raise ValueError(f"status {response.status_code}, {brief(bytes(raw[:200]))}")
        self.was_reached = True
        if response.status_code == 200:
            return reply
        detail = str(reply.get("detail", response.reason_phrase))[:500].rstrip(".")
        if response.status_code == 401:
            detail = f"{self._url} does not take the token in {self._variable}"
        raise _Rejected(response.status_code, detail)


class RemoteDriver(KeyedDriver):
    """Sends each step under its key, so that asking again never repeats it."""

    def __init__(self, url: str, token_variable: str, instrument: Instrument) -> None:
        self.address = f"remote:{url.replace('//localhost', '//127.0.0.1')}"
        self._link, self._commands = _Link(url, token_variable), instrument.declaration.commands
        self._holder, self._lease = "", ""
        self._leasing, self._closed = threading.Lock(), threading.Event()
        self._renewing = False

    def read(self) -> Reading:
        reply = self._link.ask("/state", None, _READ_PATIENCE * self._link.was_reached)
        try:
            state, self.simulated = reply["state"], reply["simulated"] is True
            self.device_reports = reply.get("reports") is not False
            self.last_stop = str(reply.get("last_stop", ""))[:40]
            if state["fault"]:
                raise DeviceError(f"its server has it faulted: {state['fault']}")
            return Reading(list(state["states"]), dict(state["data"]))
        except (LookupError, TypeError, ValueError):
            raise DeviceError(f"its server's answer is no state: {brief(reply)}") from None

    def take_lease(self, run: str) -> None:
        self._holder = run
        try:
            self._current_lease(patience=0)
        except _Rejected as error:
            if error.status == _BUSY:
                raise Busy(f"{error}.") from None
        except (ConnectionError, DeviceError):
            return  # it will be refused for being unreadable, which says more

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Outcome | None:
        assert isinstance(job, GatedJob)  # noqa: S101 - only the gate calls a driver
        return self._send(command, args, job, only_if_known=False)

    def outcome_of(self, command: str, args: Mapping[str, Any], job: GatedJob) -> Outcome | None:
        # A new lease ends the old one, so a request that is still on its way can never run.
        self._renew_once()
        if self.told_to_stop:
            raise Stopped("The run was stopped.")
        self._lease = ""
        return self._send(command, args, job, only_if_known=True)

    def stop(self) -> None:
        patience = _STOP_PATIENCE * self._link.was_reached
        self._expect_done(self._link.ask("/stop", {"lease": self._lease}, patience))

    def reset(self) -> None:
        self._expect_done(self._link.ask("/reset", {"lease": self._current_lease(0)}, 0))

    def close(self) -> None:
        self._closed.set()
        with suppress(ConnectionError, DeviceError):
            if self._lease:
                self._link.ask("/release", {"lease": self._lease}, 0)
        self._link.close()

    def _send(
        self, command: str, args: Mapping[str, Any], job: GatedJob, *, only_if_known: bool
    ) -> Outcome | None:
        order: Json = {"key": f"{self._holder}/{job.key}", "command": command}
        order["args"] = _json.plain(args)
        order |= {"approved_by": job.approved_by, "attempt": job.attempt}
        order["only_if_known"] = only_if_known
        may_have_begun = only_if_known
        while True:
            try:
                lease = self._current_lease(PATIENCE_SECONDS, job)
                reply = self._link.ask("/commands", order | {"lease": lease}, PATIENCE_SECONDS, job)
            except _Rejected as error:
                if error.status == _UNKNOWN and only_if_known:
                    return None
                self.told_to_stop |= error.status == _STOPPED
                if error.status == _LEASE_LOST:
                    self._lease, may_have_begun = "", True
                    job.sleep(0.05)
                    continue
                # A try whose reply was lost may have run, though this one was turned away.
                if may_have_begun or error.retried:
                    raise ConnectionError(str(error)) from None
                raise
            if reply.get("outcome") != "running":
                return self._outcome(command, reply)
            may_have_begun = True
            fraction = reply.get("fraction")
            job.progress(
                fraction if type(fraction) is float else None, str(reply.get("message", ""))
            )
            job.sleep(0.01)

    def _outcome(self, command: str, reply: Json) -> Outcome:
        outcome, reason = reply.get("outcome"), str(reply.get("reason"))[:1000]
        if outcome in ("refused", "failed"):
            raise DeviceError(
                f"its server refused it: {reason}" if outcome == "refused" else reason
            )
        if outcome == "in_doubt":
            raise ConnectionError("its server is in doubt too")
        result, branch = reply.get("result", {}), reply.get("branch")
        known_branch = branch is None or branch in self._commands[command].outcomes
        is_its_receipt = outcome == "done" and reply.get("command") == command
        if not (is_its_receipt and isinstance(result, dict) and known_branch):
            raise ConnectionError(f"its server's answer is no receipt: {brief(reply)}")
        return Outcome(branch, _json.unspelled(result))

    def _expect_done(self, record: Json) -> None:
        if record.get("status") != "done":
            raise DeviceError(str(record.get("answer") or brief(record))[:1000])

    def _current_lease(self, patience: float, job: Job | None = None) -> str:
        with self._leasing:
            if not self._lease:
                reply = self._link.ask("/lease", {"holder": self._holder}, patience, job)
                lease, seconds = reply.get("lease"), reply.get("seconds")
                if not (
                    isinstance(lease, str) and isinstance(seconds, int | float) and seconds > 0
                ):
                    raise ConnectionError(f"its server's answer is no lease: {brief(reply)}")
                self._lease = lease
                if not self._renewing:
                    self._renewing = True
                    threading.Thread(target=self._renew, args=(seconds / 4,), daemon=True).start()
            return self._lease

    def _renew(self, every: float) -> None:
        while not self._closed.wait(min(every, _MOST_SECONDS_BETWEEN_RENEWALS)):
            self._renew_once()

    def _renew_once(self) -> None:
        with suppress(ConnectionError, DeviceError, RuntimeError):
            lease = self._current_lease(0)
            try:
                self._link.ask("/renew", {"lease": lease}, 0)
            except _Rejected as error:
                if error.status == _STOPPED:
                    self.told_to_stop = True
                elif self._lease == lease:
                    self._lease = ""
