"""Runs code that may hang on a thread that can be given up on."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.02
_MOST_IDLE = 32
# Starting a thread costs more than most of what is done on one, so idle ones are kept.
_idle: list[queue.SimpleQueue[Background[Any]]] = []
os.register_at_fork(after_in_child=_idle.clear)


class Background(Generic[T]):
    """Starts `work` at once. Unlike an executor's thread, it never keeps the process alive."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self._ended = work, False
        self._running = threading.Lock()
        self._running.acquire()
        self._value: T
        self.error: BaseException | None = None
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
        inbox.put(self)

    def wait(self, seconds: float, give_up: Callable[[], bool] = lambda: False) -> bool:
        """Whether it ended within `seconds`, and before `give_up` said so."""
        seconds = max(0.0, seconds)
        deadline = time.monotonic() + seconds
        while not (self._ended or self._running.acquire(timeout=min(seconds, POLL_SECONDS))):
            if give_up() or time.monotonic() > deadline:
                break
        return self._ended

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return self._value

    def within(self, seconds: float) -> T:
        if not self.wait(seconds):
            raise TimeoutError(f"no answer in {seconds:g} s")
        return self.result()


def _serve(inbox: queue.SimpleQueue[Background[Any]]) -> None:
    stays = True
    while stays:
        task = inbox.get()
        try:
            task._value = task._work()
        except BaseException as error:
            task.error = error
        if stays := len(_idle) < _MOST_IDLE:
            _idle.append(inbox)
        task._ended = True
        task._running.release()
        del task
