"""A server's leases, which keep its clients apart and stop a device whose client has gone."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from sciborg_graph._base.errors import Busy
from sciborg_graph._base.threads import Background
from sciborg_graph._journal.locks import Lease

_POLL_SECONDS = 0.05


class LeaseLost(Busy):
    """The lease that a request names is not the current one."""


class RunStopped(Busy):
    """Someone at the server has stopped the run that holds the lease."""


@dataclass
class _Lease:
    """`lock` is the device's own, so that runs on this host stay off it too."""

    id: str
    holder: str | None
    expires: float
    lock: Lease | None


class Locks(Protocol):
    def take(self, name: str, holder: str) -> Lease | None:
        """The device's lock on this host, with its stop flag down. Raises Busy."""

    def give_up(self, name: str) -> None: ...


class Leases:
    """`on_expiry` is given the instrument's name. It stays held until that has returned."""

    def __init__(self, seconds: float, on_expiry: Callable[[str], object], locks: Locks) -> None:
        self.seconds, self._on_expiry, self._locks = seconds, on_expiry, locks
        self._leases: dict[str, _Lease] = {}
        self._expiring: set[str] = set()
        self.lock = threading.RLock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def take(self, name: str, holder: str | None) -> str:
        """The same holder may take it again after a crash, which ends its older lease.

        A lease with no holder is anyone's for the taking, and expires like any other.
        """
        with self.lock:
            current = self._leases.get(name)
            if name in self._expiring:
                raise Busy(f"{name} is being stopped, since its last client went away. Try again.")
            if current and current.holder not in (None, holder):
                raise Busy(f"{name} is leased to the run {current.holder}. Wait for it to end.")
            lock = self._locks.take(name, holder) if holder else None
            lease = _Lease(secrets.token_hex(16), holder, time.monotonic() + self.seconds, lock)
            self._leases[name] = lease
            return lease.id

    def renew(self, name: str, lease: str, *, even_if_stopped: bool = False) -> None:
        with self.lock:
            if (current := self._leases.get(name)) is None or current.id != lease:
                raise LeaseLost(f"That lease on {name} has ended. Take another.")
            current.expires = time.monotonic() + self.seconds
            if current.lock and current.lock.stop_requested() and not even_if_stopped:
                raise RunStopped(f"The run was stopped at the server of {name}.")

    def release(self, name: str, lease: str) -> None:
        with self.lock:
            self.renew(name, lease, even_if_stopped=True)
            del self._leases[name]
            self._locks.give_up(name)

    def is_current(self, name: str, lease: str | None) -> bool:
        current = self._leases.get(name)
        return current is not None and current.id == lease

    def holder(self, name: str) -> str | None:
        with self.lock:
            return self._leases[name].holder if name in self._leases else None

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with self.lock:
                for name, lease in list(self._leases.items()):
                    if time.monotonic() > lease.expires:
                        del self._leases[name]
                        self._expiring.add(name)
                        Background(partial(self._expire, name))

    def _expire(self, name: str) -> None:
        try:
            self._on_expiry(name)
        finally:
            self._locks.give_up(name)
            self._expiring.discard(name)
