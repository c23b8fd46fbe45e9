"""One VISA session, which all of a process's drivers for a resource share."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyvisa import ResourceManager, VisaIOError
from pyvisa.constants import StatusCode

from sciborg_graph import DeviceError, Stopped
from sciborg_instruments._adapting.loading import in_words

_SLICE_SECONDS = 0.05
_MOST_STRAY_REPLIES = 100


class Wire:
    """A query and its reply are never parted, and a stop waits for neither.

    A reply that is given up on may come later, and would pass for the next query's. So the wire is
    then out of step, until it has read as far as the answer to a fresh `identify`.
    """

    def __init__(self, settings: Any, library: Any) -> None:
        self._settings, self._library = settings, library
        self._turn = threading.RLock()
        self._stops: list[None] = []
        self._session: Any = None
        self._identity: str | None = None
        self._is_in_step = False
        self._owes_a_reply = False
        self.users = 0
        self.unreported: list[str] = []

    @contextmanager
    def turn(self) -> Iterator[None]:
        while self._stops:
            time.sleep(0.001)
        with self._turn, self._translating():
            self._open()
            self._get_in_step()
            yield

    @contextmanager
    def seized(self) -> Iterator[None]:
        """For a stop, which writes before it asks anything."""
        self._stops.append(None)
        try:
            self._turn.acquire()
        finally:
            self._stops.pop()
        try:
            with self._translating():
                self._open()
                if self._owes_a_reply:
                    # A device that is working out a reply takes no command until it is cleared.
                    with suppress(Exception):
                        self._session.clear()
                yield
        finally:
            self._turn.release()

    def write(self, text: str) -> None:
        if any(not letter.isprintable() for letter in text):
            raise DeviceError(f"{text!r} is not one line")
        self._session.timeout = 1000 * self._settings.timeout
        self._session.write(text)

    def ask(self, text: str, keep_waiting: Callable[[], bool] | None = None) -> str:
        self.write(text)
        return self.reply(text, keep_waiting)

    def ask_alone(self, text: str, keep_waiting: Callable[[], bool] | None = None) -> str:
        """Its one reply. That is known to be so when the next line is the answer to `identify`."""
        reply = self.ask(text, keep_waiting)
        if self._identity is None:
            surplus = self._read()
        elif (surplus := self.ask(self._settings.identify, keep_waiting)) == self._identity:
            surplus = None
        if surplus is not None:
            self.lose_step()
            raise DeviceError(
                f"{text} got more than one line, {reply[:40]!r} and {surplus[:40]!r}, so its answer "
                "is not known. Check read_termination and acknowledge, and turn any echo off"
            )
        return reply

    def reply(self, to: str, keep_waiting: Callable[[], bool] | None = None) -> str:
        was_in_step, self._is_in_step, self._owes_a_reply = self._is_in_step, False, True
        deadline = time.monotonic() + self._settings.timeout
        while (reply := self._read()) is None:
            if self._stops:
                raise Stopped("it was stopped")
            if not (keep_waiting() if keep_waiting else time.monotonic() < deadline):
                raise TimeoutError(f"it does not answer {to}")
        self._is_in_step, self._owes_a_reply = was_in_step, False
        return reply

    def lose_step(self) -> None:
        self._is_in_step = False

    def close(self) -> None:
        session, self._session, self._is_in_step = self._session, None, False
        if session is not None:
            with suppress(Exception):
                session.close()

    def _read(self) -> str | None:
        """A read that times out loses what it had, so only the first byte is waited for in slices."""
        session, end = self._session, self._settings.read_termination.encode()
        session.timeout = 1000 * _SLICE_SECONDS
        try:
            first = session.read_bytes(1)
        except VisaIOError as error:
            if error.error_code == StatusCode.error_timeout:
                return None
            raise
        session.timeout = 1000 * self._settings.timeout
        return str(
            (first if first == end else first + session.read_raw()).decode("latin-1").strip()
        )

    def _open(self) -> None:
        if self._session is not None:
            return
        settings = self._settings
        ending = settings.write_termination
        if ending is None:
            ending = "\r\n" if settings.resource.upper().startswith("ASRL") else "\n"
        manager = ResourceManager(self._library)
        if (
            settings.library.endswith("@sim")
            and settings.resource_key not in manager.visalib.devices.list_resources()
        ):
            raise ConnectionError("the simulator has no such resource")
        self._session = manager.open_resource(
            settings.resource,
            open_timeout=int(1000 * settings.timeout),
            read_termination=settings.read_termination,
            write_termination=ending,
            **settings.options,
        )

    def _get_in_step(self) -> None:
        settings = self._settings
        if self._is_in_step:
            return
        if not settings.identify:
            self._drain()
        elif self._identity is None:
            # What an earlier process left unread comes first, so the last reply is the one.
            identity = self.ask(settings.identify)
            identity = [identity, *self._drain()][-1]
            if (again := self.ask(settings.identify)) != identity:
                raise ConnectionError(
                    f"it answers {settings.identify} with {identity!r}, then {again!r}"
                )
            if settings.model.lower() not in identity.lower():
                raise DeviceError(f"{settings.resource} is {identity!r}, and no {settings.model}")
            self._identity = identity
        else:
            self.write(settings.identify)
            replies = (self.reply(settings.identify) for _ in range(_MOST_STRAY_REPLIES))
            if self._identity not in replies:
                raise ConnectionError("it keeps sending what was not asked for")
            self._drain()
        self._is_in_step, self._owes_a_reply = True, False

    def _drain(self) -> list[str]:
        stray: list[str] = []
        while len(stray) < _MOST_STRAY_REPLIES and (reply := self._read()) is not None:
            stray.append(reply)
        return stray

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (DeviceError, Stopped):
            raise
        except Exception as error:
            is_silent = isinstance(error, TimeoutError) and self._session is not None
            if not is_silent:
                self.close()
            self._is_in_step = False
            fix = (
                "the query, and read_termination and write_termination"
                if is_silent
                else "resource and library"
            )
            said = str(error) if type(error) in (TimeoutError, ConnectionError) else in_words(error)
            raise ConnectionError(
                f"{self._settings.resource}: {said}. See that it is on, and check {fix}"
            ) from error
