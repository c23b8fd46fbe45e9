"""Runs code that may hang on a thread that can be given up on."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.02


class Background(Generic[T]):
    """Starts `work` at once. Unlike an executor's thread, it never keeps the process alive."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._done = threading.Event()
        self._value: T
        self.error: BaseException | None = None
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self.error = error
        self._done.set()

    def wait(self, seconds: float, give_up: Callable[[], bool] = lambda: False) -> bool:
        """Whether it ended within `seconds`, and before `give_up` said so."""
        deadline = time.monotonic() + seconds
        while not self._done.wait(POLL_SECONDS):
            if give_up() or time.monotonic() > deadline:
                return self._done.is_set()
        return True

    def result(self) -> T:
        if self.error is not None:
            raise self.error
        return self._value

    def within(self, seconds: float) -> T:
        if not self.wait(seconds):
            raise TimeoutError(f"no answer in {seconds:g} s")
        return self.result()
