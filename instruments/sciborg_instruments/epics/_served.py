"""A table's simulated signals, as channels for `sciborg sim epics` to serve."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import caproto

from sciborg_graph import DeviceError, Place
from sciborg_instruments._table.simulator import SimulatedLine


class _Signal(caproto.ChannelData):  # type: ignore[misc]
    line: SimulatedLine
    name: str

    def current(self) -> Any:
        return type(self.value)(self.line.state().get(self.name, self.value))

    async def read(self, data_type: Any) -> Any:
        if (value := self.current()) != self.value:
            await self.write(value, verify_value=False)
        return await super().read(data_type)

    async def verify_value(self, data: Any) -> Any:
        value = data if isinstance(data, str) else f"{data:.12g}"
        try:
            self.line.send(f"{self.name} {value}")
        except DeviceError:
            # Anyone may write what the table only reads, as a person trying an interlock would.
            with self.line.changing() as answers:
                answers[self.name] = value
        return data


class _Number(_Signal, caproto.ChannelDouble): ...  # type: ignore[misc]


class _Text(_Signal, caproto.ChannelString): ...  # type: ignore[misc]


def channels_of(table: Any, place: Place) -> dict[str, Any]:
    line = SimulatedLine(place, table)
    starts = {
        name.format(): value
        for name, _, value in (
            text.partition(" ") for text in (*table.templates, *(table.stop or ()))
        )
    }
    channels = {}
    for name, start in (starts | line.state()).items():
        channel: Any = _Text(value=str(start))
        with suppress(ValueError):
            number = 0.0 if str(start).startswith("{") else float(start)
            channel = _Number(value=number, units=table.units.get(name, ""))
        channel.line, channel.name = line, name
        channels[name] = channel
    return channels
