"""A table's lines over Channel Access."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from sciborg_graph import DeviceError, Job
from sciborg_instruments._adapting.channels import Channels, text_of
from sciborg_instruments._adapting.units import is_a_unit, same_unit, spelled

_CONNECT_SECONDS, _CONNECT_SECONDS_TO_STOP = 3.0, 8.0
_INVALID, _UNDEFINED = 3, 17


class SignalLine:
    """It has the address of the first signal that it writes, or else none, and is then shared."""

    simulated, lag = False, 2.0

    def __init__(self, table: Any) -> None:
        self._written, self._units = table.written_names, table.units
        self._channels = Channels([*table.read_names, *self._written])
        self.address: str | None = f"epics:{self._written[0]}" if self._written else None

    def get(self, sources: Sequence[str], job: Job | None = None) -> list[Any]:
        self._connect(sources, _CONNECT_SECONDS)
        # The control types bring the alarm, the unit and an enumeration's words with the value.
        replies = self._channels.read(dict.fromkeys(sources, "control"))
        return [self._value(source, replies[source]) for source in sources]

    def send(self, text: str, job: Job) -> None:
        name, value = _put(text)
        self._connect([name], _CONNECT_SECONDS)
        completed = self._channels.write(name, value, notify=True)
        while not completed.done():
            job.sleep(0.005)
            if name not in self._channels.connected():
                raise ConnectionError(f"{name} stopped answering")
        if not (status := completed.result().status).success:
            raise DeviceError(f"the IOC refused {text} ({status.description})")

    def interrupt(self, lines: Sequence[str]) -> None:
        """One signal that fails keeps no other from its write."""
        problems: list[str] = []
        for name, value in map(_put, lines):
            try:
                self._connect([name], _CONNECT_SECONDS if problems else _CONNECT_SECONDS_TO_STOP)
                self._channels.write(name, value)
            except (ConnectionError, DeviceError) as error:
                problems.append(str(error))
        if problems:
            raise DeviceError("; ".join(problems))

    def close(self) -> None:
        self._channels.close()

    def _connect(self, names: Collection[str], seconds: float) -> None:
        if missing := self._channels.missing(names, seconds):
            raise ConnectionError(
                f"{missing[0]} does not answer: check the name, the IOC and EPICS_CA_ADDR_LIST"
            )

    def _value(self, name: str, reply: Any) -> Any:
        about, data = reply.metadata, reply.data
        if not reply.status.success or not len(data):
            raise DeviceError(f"{name} gives no value")
        # What was never processed has no value yet, and must not keep the rest from being used.
        is_new = about.severity >= _INVALID and about.status == _UNDEFINED
        if is_new and name not in self._written:
            return math.nan
        if about.severity >= _INVALID and not is_new:
            raise DeviceError(f"{name} is in an INVALID alarm, so its value means nothing")
        theirs, ours = spelled(text_of(getattr(about, "units", b""))), self._units.get(name)
        if ours and is_a_unit(theirs) and not same_unit(theirs, ours):
            raise DeviceError(f"the lab file has {name} in {ours}, but its EGU is {theirs}")
        if isinstance(data[0], bytes):
            return text_of(data[0])
        if len(data) > 1:
            raise DeviceError(f"{name} is an array of {len(data)}, and only single values are read")
        words = getattr(about, "enum_strings", ())
        if words and int(data[0]) < len(words):
            return int(data[0]), text_of(words[int(data[0])])
        return data[0].item() if hasattr(data[0], "item") else data[0]


def _put(line: str) -> tuple[str, float | str]:
    name, _, value = line.partition(" ")
    with suppress(ValueError):
        return name, float(value)
    return name, value
