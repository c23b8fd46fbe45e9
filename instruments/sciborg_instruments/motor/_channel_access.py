"""A motor record's fields over Channel Access."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

from sciborg_graph import DeviceError
from sciborg_instruments.motor._driver import OPTIONAL, REQUIRED, Fields

_WRITTEN = ("STOP", "HOMF", "HOMR")
_CONNECT_SECONDS, _RECONNECT_SECONDS = 3.0, 1.0
_REPLY_SECONDS = 3.0
# An IOC that has answered for one field answers for the rest within this, if it has them.
_STRAGGLER_SECONDS = 0.3


class ChannelAccess:
    """It connects on first use. Every `get` asks the IOC: nothing is cached or monitored."""

    simulated = False
    lag, poll = 2.0, 0.02

    def __init__(self, record: str) -> None:
        self.record = record
        self.address: str | None = f"epics:{record}"
        self._lock = threading.Lock()
        self._context: Any = None
        self._pvs: dict[str, Any] = {}
        self._known: set[str] = set()
        self._waited_for_stragglers = False

    def get(self, required: Collection[str], optional: Collection[str] = ()) -> Fields:
        from caproto import CaprotoError, ChannelType

        pvs = self._connected(required, optional)
        replies: dict[str, Future[Any]] = {name: Future() for name in pvs}
        try:
            # All are sent before any is awaited. An IOC answers them in order.
            for name, pv in pvs.items():
                kind = ChannelType.STRING if name == "EGU" else None
                pv.read(wait=False, callback=replies[name].set_result, data_type=kind, timeout=None)
            deadline = time.monotonic() + _REPLY_SECONDS
            return {
                name: _value(name, reply.result(max(0, deadline - time.monotonic())))
                for name, reply in replies.items()
            }
        except (CaprotoError, OSError) as error:
            raise ConnectionError(f"{self.record} stopped answering") from error

    def put(self, field: str, value: float) -> None:
        from caproto import AccessRights, CaprotoError

        pv = self._connected([field])[field]
        if pv.access_rights is not None and AccessRights.WRITE not in pv.access_rights:
            raise DeviceError(f"the IOC does not let this user write {self.record}.{field}")
        try:
            # The record completes a put only when its move ends, so the effect is read back instead.
            pv.write([value], wait=False, notify=False, timeout=_REPLY_SECONDS)
            pv.read(timeout=_REPLY_SECONDS)
        except (CaprotoError, OSError) as error:
            raise ConnectionError(f"{self.record} stopped answering") from error

    def close(self) -> None:
        with self._lock:
            context, self._context, self._pvs = self._context, None, {}
        if context is not None:
            context.disconnect(wait=False)
            context.broadcaster.disconnect(wait=False)

    def _open(self) -> dict[str, Any]:
        from caproto.threading.client import Context

        with self._lock:
            if self._context is None:
                self._context = Context()
                names = [*REQUIRED, *OPTIONAL, *_WRITTEN]
                pvs = self._context.get_pvs(*(f"{self.record}.{name}" for name in names))
                self._pvs = dict(zip(names, pvs, strict=True))
            return self._pvs

    def _connected(
        self, required: Collection[str], optional: Collection[str] = ()
    ) -> dict[str, Any]:
        """The fields to use. An optional one that has ever answered is required from then on."""
        pvs = self._open()
        needed = [*required, *(name for name in optional if name in self._known)]
        seconds = _RECONNECT_SECONDS if self._known.issuperset(needed) else _CONNECT_SECONDS
        if missing := _await(pvs, needed, seconds):
            if any(pv.connected for pv in pvs.values()):
                raise ConnectionError(f"{self.record}.{missing[0]} does not answer")
            raise ConnectionError(
                f"{self.record} does not answer: check the name, the IOC and EPICS_CA_ADDR_LIST"
            )
        if optional and not self._waited_for_stragglers:
            _await(pvs, [*optional, *OPTIONAL], _STRAGGLER_SECONDS)
            self._waited_for_stragglers = True
        found = {name: pvs[name] for name in required}
        found |= {name: pvs[name] for name in optional if name in needed or pvs[name].connected}
        self._known |= found.keys()
        return found


def _await(pvs: dict[str, Any], names: Collection[str], seconds: float) -> list[str]:
    deadline = time.monotonic() + seconds
    while missing := [name for name in names if not pvs[name].connected]:
        if time.monotonic() > deadline:
            break
        time.sleep(0.005)
    return missing


def _value(name: str, reply: Any) -> Any:
    if name == "EGU":
        raw = bytes(reply.data[0]) if len(reply.data) else b""
        try:
            return raw.decode()
        except UnicodeDecodeError:
            return raw.decode("latin-1")
    # A failed read is answered with a status and no usable value.
    if not reply.status.success or not len(reply.data):
        return float("nan")
    try:
        return float(reply.data[0])
    except ValueError:
        return float("nan")
