"""Process variables over Channel Access. Nothing is cached or monitored."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import Any

from sciborg_graph import DeviceError

REPLY_SECONDS = 3.0
_HANDSHAKE_SECONDS = 30.0


class Channels:
    """It connects on first use. Its methods raise ConnectionError if the IOC does not answer."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = list(dict.fromkeys(names))
        self._lock = threading.Lock()
        self._context: Any = None
        self._pvs: dict[str, Any] = {}

    def connected(self) -> set[str]:
        return {name for name, pv in self._open().items() if pv.connected}

    def missing(self, names: Collection[str], seconds: float) -> list[str]:
        """Those that have not connected within `seconds`."""
        deadline = time.monotonic() + seconds
        while True:
            pvs = self._open()
            missing = [name for name in names if not pvs[name].connected]
            if not missing or time.monotonic() > deadline:
                return missing
            time.sleep(0.005)

    def read(self, kinds: Mapping[str, Any]) -> dict[str, Any]:
        """Each one's reply, in the data type that is given for it."""
        from caproto import CaprotoError

        pvs = self._open()
        replies: dict[str, Future[Any]] = {name: Future() for name in kinds}
        name = ""
        try:
            # All are sent before any is awaited. An IOC answers them in order.
            for name, kind in kinds.items():
                answered = replies[name].set_result
                pvs[name].read(wait=False, callback=answered, data_type=kind, timeout=None)
            deadline = time.monotonic() + REPLY_SECONDS
            return {
                name: reply.result(max(0, deadline - time.monotonic()))
                for name, reply in replies.items()
            }
        except (CaprotoError, OSError) as error:
            raise ConnectionError(f"{name.partition('.')[0]} stopped answering") from error

    def write(self, name: str, value: float | str, *, notify: bool = False) -> Future[Any]:
        """Returns once the IOC has it. With `notify`, the future gets the put's completion."""
        from caproto import AccessRights, CaprotoError, ChannelType

        pv = self._open()[name]
        if pv.access_rights is not None and AccessRights.WRITE not in pv.access_rights:
            raise DeviceError(f"the IOC does not let this user write {name}")
        completed: Future[Any] = Future()
        options: dict[str, Any] = {"notify": False, "timeout": REPLY_SECONDS}
        if notify:
            options = {"notify": True, "callback": completed.set_result, "timeout": None}
        try:
            kind = ChannelType.STRING if isinstance(value, str) else ChannelType.DOUBLE
            pv.write([value], wait=False, data_type=kind, **options)
            pv.read(timeout=REPLY_SECONDS)
        except (CaprotoError, OSError) as error:
            raise ConnectionError(f"{name.partition('.')[0]} stopped answering") from error
        return completed

    def close(self) -> None:
        with self._lock:
            self._drop()

    def _drop(self) -> None:
        context, self._context, self._pvs = self._context, None, {}
        if context is not None:
            context.disconnect(wait=False)
            context.broadcaster.disconnect(wait=False)

    def _open(self) -> dict[str, Any]:
        with self._lock:
            if self._context is not None and self._context.has_lost_its_search:
                self._drop()
            if self._context is None:
                self._context = _patient_context()()
                self._pvs = dict(zip(self._names, self._context.get_pvs(*self._names), strict=True))
            return self._pvs


def text_of(raw: Any) -> str:
    try:
        return bytes(raw).decode()
    except UnicodeDecodeError:
        return bytes(raw).decode("latin-1")


@functools.cache
def _patient_context() -> Any:
    import caproto
    from caproto.threading import client

    class Context(client.Context):  # type: ignore[misc]
        """In caproto's own, a handshake of over 2 s ends the search thread for good."""

        has_lost_its_search = False

        def get_circuit_manager(self, address: Any, priority: int) -> Any:
            known = self.circuit_managers.get((address, priority))
            if known is None or known.dead.is_set():
                version = self.broadcaster.server_protocol_versions[address]
                circuit = caproto.VirtualCircuit(caproto.CLIENT, address, priority, version)
                known = self.circuit_managers[address, priority] = client.VirtualCircuitManager(
                    self, circuit, self.selector, timeout=_HANDSHAKE_SECONDS
                )
            return known

        def _process_search_results_loop(self) -> None:
            try:
                super()._process_search_results_loop()
            except Exception:
                self.has_lost_its_search = True

    return Context
