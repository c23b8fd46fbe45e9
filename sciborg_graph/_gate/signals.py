"""Turns Ctrl-C and SIGTERM into a stop of the run's devices."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sciborg_graph._base.interrupt import interrupt
from sciborg_graph._gate.held import HeldRun

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 5.0


@contextmanager
def stop_on_signals(held: HeldRun) -> Iterator[None]:
    """The first signal stops the run in good order. A second, or a hung run, is interrupted.

    The signal is then passed on, so that it ends a script as it would have without us.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    over = threading.Event()

    def handle(number: int, _: object) -> None:
        if over.is_set():
            restore()
            signal.raise_signal(number)
            return
        held.request_stop()
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt

    # Python runs a handler only between bytecodes of the main thread, which may be stuck in a
    # call. The wake-up socket is written at once.
    listening, waking = socket.socketpair()
    waking.setblocking(False)

    def watch() -> None:
        with listening, suppress(OSError):
            while numbers := listening.recv(64):
                if any(number in handled for number in numbers) and not over.is_set():
                    held.halt()
                    if not over.wait(_GRACE_SECONDS):
                        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def restore() -> None:
        signal.set_wakeup_fd(previous)
        waking.close()
        for number, handler in handled.items():
            signal.signal(number, handler)

    # Under nohup, a hang-up must stay ignored.
    ignored = signal.SIGHUP if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else None
    handled = {number: signal.signal(number, handle) for number in _SIGNALS if number != ignored}
    previous = signal.set_wakeup_fd(waking.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        # Only the main thread can. If another has left the block, the next signal does it.
        if threading.current_thread() is threading.main_thread():
            restore()
        if received and interrupt not in handled.values():
            held.close()
            signal.raise_signal(received[0])
