"""Turns Ctrl-C and SIGTERM into a stop of the run's devices."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sciborg_graph._run.session import Session

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 5.0


@contextmanager
def stop_on_signals(session: Session) -> Iterator[None]:
    """The first signal stops the run in good order. A second, or a hung run, is interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received, over = threading.Event(), threading.Event()

    def handle(*_: object) -> None:
        session.request_stop()
        if received.is_set():
            raise KeyboardInterrupt
        received.set()

    # Python runs a handler only between bytecodes of the main thread, which may be stuck in a
    # call. The wake-up socket is written at once.
    listening, waking = socket.socketpair()
    waking.setblocking(False)

    def watch() -> None:
        with listening, suppress(OSError):
            while numbers := listening.recv(64):
                if any(number in handled for number in numbers):
                    session.halt()
                    if not over.wait(_GRACE_SECONDS):
                        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    # Under nohup, a hang-up must stay ignored.
    ignored = signal.SIGHUP if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else None
    handled = {number: signal.signal(number, handle) for number in _SIGNALS if number != ignored}
    previous = signal.set_wakeup_fd(waking.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        signal.set_wakeup_fd(previous)
        waking.close()
        for number, handler in handled.items():
            signal.signal(number, handler)
