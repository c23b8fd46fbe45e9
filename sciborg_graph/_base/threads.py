"""Runs code that may hang on a thread that can be given up on, and coroutines on a lasting loop."""

from __future__ import annotations

import functools
import inspect
import os
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sciborg_graph._base.errors import Stopped

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
POLL_SECONDS = 0.02
_MOST_IDLE = 32
# A poll that took longer than this was slept through, as when a laptop's lid is closed.
_LONGEST_POLL = 0.5
# Starting a thread costs more than most of what is done on one, so idle ones are kept.
_idle: list[queue.SimpleQueue[Background[Any]]] = []
_starting_the_loop = threading.Lock()
_threads_of_the_call: ContextVar[list[threading.Event] | None] = ContextVar("threads", default=None)


class Background(Generic[T]):
    """Work that starts at once. Unlike an executor's thread, it never keeps the process alive."""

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
        """Whether it ended within `seconds`, and before `give_up` said so.

        Time for which this process was suspended does not count, since the work was too.
        """
        left = max(0.0, seconds)
        while not self._ended:
            began = time.monotonic()
            if self._running.acquire(timeout=min(left, POLL_SECONDS)):
                break
            left -= min(time.monotonic() - began, _LONGEST_POLL)
            if left <= 0 or give_up():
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

    def run_here(self, inbox: queue.SimpleQueue[Background[Any]]) -> bool:
        """Do the work on the thread that serves `inbox`. Returns whether that thread is kept."""
        try:
            self._value = self._work()
        except BaseException as error:
            self.error = error
        if kept := len(_idle) < _MOST_IDLE:
            _idle.append(inbox)
        self._ended = True
        self._running.release()
        return kept


def _serve(inbox: queue.SimpleQueue[Background[Any]]) -> None:
    while inbox.get().run_here(inbox):
        pass


def awaited(
    call: Callable[[], T | Awaitable[T]], cancelled: Callable[[], bool] = lambda: False
) -> T:
    """What a function returns, whether or not it is `async def`."""
    value = call()
    if not inspect.isawaitable(value):
        return value
    import asyncio

    threads: list[threading.Event] = []

    async def follow() -> T:
        _threads_of_the_call.set(threads)
        task = asyncio.ensure_future(value)
        while not (task.done() or cancelled()):
            await asyncio.wait([task], timeout=POLL_SECONDS)
        task.cancel()
        # Its own clean-up may still reach the device, so it has not ended until that has.
        await asyncio.wait([task])
        if task.cancelled():
            raise Stopped("it was stopped")
        result: T = task.result()
        return result

    with _starting_the_loop:
        loop = _loop()
    try:
        return asyncio.run_coroutine_threadsafe(follow(), loop).result()
    except BaseException:
        # Cancelling a task does not reach the blocking calls that it has handed to threads.
        for ended in tuple(threads):
            ended.wait()
        raise


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process, since a connection belongs to the loop on which it was made."""
    import asyncio

    class Loop(asyncio.SelectorEventLoop):
        def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
            return super().run_in_executor(executor, _noted, _threads_of_the_call.get(), func, args)

    loop = Loop()
    threading.Thread(target=loop.run_forever, name="sciborg-drivers", daemon=True).start()
    return loop


def _noted(threads: list[threading.Event] | None, call: Any, args: Any) -> Any:
    if threads is None:
        return call(*args)
    threads.append(ended := threading.Event())
    try:
        return call(*args)
    finally:
        ended.set()
        threads.remove(ended)


os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_loop.cache_clear)
