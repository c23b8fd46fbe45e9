"""A server's leases, which keep its clients apart and stop a device whose client has gone."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sciborg_graph._base.errors import Busy
from sciborg_graph._base.threads import Background

_POLL_SECONDS = 0.05


class LeaseLost(Busy):
    """The lease that a request names is not the current one."""


@dataclass
class _Lease:
    id: str
    holder: str | None
    expires: float


class Leases:
    """`on_expiry` is given the instrument's name. It stays held until that has returned."""

    def __init__(self, seconds: float, on_expiry: Callable[[str], object]) -> None:
        self.seconds, self._on_expiry = seconds, on_expiry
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
            lease = _Lease(secrets.token_hex(16), holder, time.monotonic() + self.seconds)
            self._leases[name] = lease
            return lease.id

    def renew(self, name: str, lease: str) -> None:
        with self.lock:
            if (current := self._leases.get(name)) is None or current.id != lease:
                raise LeaseLost(f"That lease on {name} has ended. Take another.")
            current.expires = time.monotonic() + self.seconds

    def release(self, name: str, lease: str) -> None:
        with self.lock:
            self.renew(name, lease)
            del self._leases[name]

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
            self._expiring.discard(name)
