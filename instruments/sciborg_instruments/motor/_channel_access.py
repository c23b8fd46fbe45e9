"""A motor record's fields over Channel Access."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sciborg_instruments._adapting.channels import Channels, text_of
from sciborg_instruments.motor._fields import OPTIONAL, REQUIRED, Fields

_CONNECT_SECONDS, _RECONNECT_SECONDS = 3.0, 1.0
# A stop is worth waiting for, however slow the connection is to make.
_CONNECT_SECONDS_TO_STOP = 8.0
# An IOC that has answered for one field answers for the rest within this, if it has them.
_STRAGGLER_SECONDS = 0.3


class ChannelAccess:
    """It connects on first use. Every `get` asks the IOC."""

    simulated = False
    lag, poll = 2.0, 0.02

    def __init__(self, record: str) -> None:
        self.record = record
        self.address: str | None = f"epics:{record}"
        self._channels = Channels(self._names([*REQUIRED, *OPTIONAL, "STOP"]))
        self._known: set[str] = set()
        self._waited_for_stragglers = False

    def get(self, required: Collection[str], optional: Collection[str] = ()) -> Fields:
        from caproto import ChannelType

        fields = self._connected(required, optional)
        kinds = {f"{self.record}.{f}": ChannelType.STRING if f == "EGU" else None for f in fields}
        replies = self._channels.read(kinds).values()
        return {name: _value(name, reply) for name, reply in zip(fields, replies, strict=True)}

    def put(self, field: str, value: float) -> None:
        if field == "STOP":
            self._channels.missing(self._names([field]), _CONNECT_SECONDS_TO_STOP)
        self._connected([field])
        # The record completes a put only when its move ends, so the effect is read back instead.
        self._channels.write(f"{self.record}.{field}", value)

    def close(self) -> None:
        self._channels.close()

    def _names(self, fields: Collection[str]) -> list[str]:
        return [f"{self.record}.{field}" for field in fields]

    def _connected(self, required: Collection[str], optional: Collection[str] = ()) -> list[str]:
        """The fields to use. An optional one that has ever answered is required from then on."""
        needed = [*required, *(name for name in optional if name in self._known)]
        seconds = _RECONNECT_SECONDS if self._known.issuperset(needed) else _CONNECT_SECONDS
        if missing := self._channels.missing(self._names(needed), seconds):
            if self._channels.connected():
                raise ConnectionError(f"{missing[0]} does not answer")
            raise ConnectionError(
                f"{self.record} does not answer: check the name, the IOC and EPICS_CA_ADDR_LIST"
            )
        if optional and not self._waited_for_stragglers:
            self._channels.missing(self._names([*optional, *OPTIONAL]), _STRAGGLER_SECONDS)
            self._waited_for_stragglers = True
        there = self._channels.connected()
        found = [*required, *(n for n in optional if n in needed or f"{self.record}.{n}" in there)]
        self._known.update(found)
        return list(dict.fromkeys(found))


def _value(name: str, reply: Any) -> Any:
    if name == "EGU":
        return text_of(reply.data[0]) if len(reply.data) else ""
    # A failed read is answered with a status and no usable value.
    if not reply.status.success or not len(reply.data):
        return float("nan")
    try:
        return float(reply.data[0])
    except ValueError:
        return float("nan")
