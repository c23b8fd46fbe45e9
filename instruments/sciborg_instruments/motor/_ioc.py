"""Serves simulated motor records over Channel Access, on loopback only."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

import caproto
from caproto.asyncio.server import start_server

from sciborg_instruments.motor._record import WRITABLE, SimulatedRecord

LOOPBACK = "127.0.0.1"
_MENUS: dict[str, tuple[str, ...]] = {
    "SPMG": ("Stop", "Pause", "Move", "Go"),
    "SET": ("Use", "Set"),
    "DIR": ("Pos", "Neg"),
}
_MENUS |= {"FOFF": ("Variable", "Frozen"), "SEVR": ("NO_ALARM", "MINOR", "MAJOR", "INVALID")}
_SHORT = "DMOV MOVN HLS LLS LVIO STOP JOGF JOGR HOMF HOMR TWF TWR PREC".split()
_SHORT += "ATHM TDIR STAT DISA DISV DISP SREV".split()
_TEXTS = ("EGU", "OUT")
_MOVES = ("VAL", "RLV", "TWF", "TWR", "HOMF", "HOMR")
_MONITOR_SECONDS = 0.05


class _Field(caproto.ChannelData):  # type: ignore[misc]
    """Mixed into a channel, so that reads and writes go to the record."""

    record: SimulatedRecord
    field: str

    def check_access(self, hostname: str, username: str) -> Any:
        rights = caproto.AccessRights
        return rights.READ | rights.WRITE if self.field in WRITABLE else rights.READ

    async def refresh(self, value: Any) -> None:
        value = _on_the_wire(self.field, value)
        if value != self.value:
            await self.write(value, verify_value=False)

    async def read(self, data_type: Any) -> Any:
        await self.refresh(self.record.get([self.field])[self.field])
        return await super().read(data_type)

    async def verify_value(self, data: Any) -> Any:
        menu = _MENUS.get(self.field, ())
        self.record.put(self.field, menu.index(data) if data in menu else float(data))
        # As on the real record, a put completes when the move that it began has ended.
        while self.field in _MOVES and not self.record.get(["DMOV"])["DMOV"]:
            await asyncio.sleep(_MONITOR_SECONDS)
        return _on_the_wire(self.field, self.record.get([self.field])[self.field])


class _Double(_Field, caproto.ChannelDouble): ...  # type: ignore[misc]


class _Short(_Field, caproto.ChannelShort): ...  # type: ignore[misc]


class _Menu(_Field, caproto.ChannelEnum): ...  # type: ignore[misc]


class _Text(_Field, caproto.ChannelString): ...  # type: ignore[misc]


def _on_the_wire(field: str, value: Any) -> Any:
    if field in _MENUS:
        return _MENUS[field][int(value)]
    return value if field in _TEXTS else int(value) if field in _SHORT else float(value)


def _channels(record: SimulatedRecord) -> dict[str, _Field]:
    channels: dict[str, _Field] = {}
    for field, value in record.get().items():
        value = _on_the_wire(field, value)
        if field in _MENUS:
            channels[field] = _Menu(value=value, enum_strings=_MENUS[field])
        elif field in _TEXTS:
            channels[field] = _Text(value=value, string_encoding="utf-8")
        elif field in _SHORT:
            channels[field] = _Short(value=value)
        else:
            channels[field] = _Double(value=value, precision=4)
        channels[field].record, channels[field].field = record, field
    return channels


def serve(
    records: Mapping[str, SimulatedRecord],
    signals: Mapping[str, Any],
    port: int,
    ready: Callable[[], None],
) -> None:
    """Run until interrupted. `records` are keyed by their names on the network."""
    # Whatever the environment says: a simulator that a real beamline could find is a hazard.
    os.environ.update(
        EPICS_CA_AUTO_ADDR_LIST="NO",
        EPICS_CA_ADDR_LIST=LOOPBACK,
        EPICS_CAS_INTF_ADDR_LIST=LOOPBACK,
        EPICS_CAS_AUTO_BEACON_ADDR_LIST="NO",
        EPICS_CAS_BEACON_ADDR_LIST=LOOPBACK,
        EPICS_CA_SERVER_PORT=str(port),
        EPICS_CAS_SERVER_PORT=str(port),
    )
    # With no repeater on this host, nothing takes a beacon. Clients do without them.
    logging.getLogger("caproto.ctx").addFilter(lambda entry: "beacon" not in str(entry.msg))
    logging.getLogger("caproto.circ").addFilter(lambda entry: "High load" not in str(entry.msg))
    channels = {name: _channels(record) for name, record in records.items()}
    database = {f"{name}.{key}": pv for name in channels for key, pv in channels[name].items()}
    database |= {name: channels[name]["VAL"] for name in channels} | dict(signals)

    async def post_monitors(_: Any) -> None:
        ready()
        while True:
            for name, record in records.items():
                for field, value in record.get().items():
                    await channels[name][field].refresh(value)
            await asyncio.sleep(_MONITOR_SECONDS)

    asyncio.run(start_server(database, interfaces=[LOOPBACK], startup_hook=post_monitors))
