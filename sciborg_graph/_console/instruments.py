"""Each instrument as its card shows it. Each is read apart, so that none waits for another."""

from __future__ import annotations

import time
from dataclasses import dataclass

from sciborg_graph._base import units
from sciborg_graph._base.errors import Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Reading, Snapshot, Unread
from sciborg_graph._gate.device import Device
from sciborg_graph._gate.overview import Overview
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._pictures.chart import chart_svgs
from sciborg_graph._protocol.simulation import stand_ins

_OLD_SECONDS = 4.0


class _Heard(Device):
    """Counts its answers, since a state is `Unread` for other reasons than silence too."""

    answers = 0

    def read(self, base: Snapshot) -> tuple[Reading, Snapshot]:
        found = super().read(base)
        self.answers += 1
        return found


@dataclass(frozen=True)
class _Seen:
    """The last answer: when it was asked for and got, by the monotonic clock, and as a date."""

    state: Snapshot
    view: Json
    asked: float
    got: float
    at: float


class Instruments:
    def __init__(self, model: LabModel, store: Store, conversation: str) -> None:
        self._model, self._store = model, store
        self._overview = Overview(model, store, conversation, _Heard)
        self.names = list(self._overview.devices)
        self._seen: dict[str, _Seen] = {}
        self._silent: dict[str, Snapshot] = {}

    def read_afresh(self) -> Json:
        """It waits for every device."""
        found = self._overview.read()
        for name, now in found.items():
            now["charts"] = _charts(self._model.machines[name], now["state"]["states"])
        return found

    def read(self, name: str) -> bool:
        """Whether it answered."""
        device, asked = self._overview.devices[name], time.monotonic()
        assert isinstance(device, _Heard)  # noqa: S101
        answers, state = device.answers, device.observe()
        if isinstance(state, Unread) and device.answers == answers:
            self._silent[name] = state
            return False
        view = self._card(device, self.states | {name: state})
        self._seen[name] = _Seen(state, view, asked, time.monotonic(), time.time())
        self._silent.pop(name, None)
        return True

    @property
    def states(self) -> dict[str, Snapshot]:
        """As they were last read."""
        initial = ((name, machine.initial) for name, machine in self._model.machines.items())
        unread = {name: Unread(s.states, s.data, "it has not answered") for name, s in initial}
        return unread | {n: seen.state for n, seen in self._seen.copy().items()} | self._silent

    def view(self, name: str, is_late: bool, problem: str | None) -> Json:
        """`link` is live; checking, after a time in which nobody looked; stale; or silent."""
        seen, silent = self._seen.get(name), self._silent.get(name)
        why = problem or (silent and silent.fault) or ("it does not answer" if is_late else None)
        if seen is None:
            device, machine = self._overview.devices[name], self._model.machines[name]
            blank: Json = {"state": Snapshot((), {}, why).to_json(), "text": "", "fault": why}
            blank |= {"active": False, "held_by": None, "simulated": device.driver.simulated}
            blank |= {"allowed": [], "charts": _charts(machine, ()), "readings": [], "commands": []}
            return blank | {"link": "silent" if why else "checking", "why": why}
        if why:
            return seen.view | {"link": "stale", "why": why, "answered_at": seen.at}
        is_old = time.monotonic() - seen.got > _OLD_SECONDS
        return seen.view | {"link": "checking" if is_old else "live"}

    def at_rest(self) -> dict[str, Snapshot]:
        """As those that no run holds were last read."""
        return {n: seen.state for n, seen in self._seen.copy().items() if not seen.view["held_by"]}

    def follow(self, conversation: str) -> None:
        self._overview.follow(conversation)

    def active_since(self, moment: float) -> bool:
        return any(
            seen.asked > moment and seen.view["active"] for seen in self._seen.copy().values()
        )

    def close(self) -> None:
        self._overview.close()

    def _card(self, device: Device, states: States) -> Json:
        machine, state = device.machine, states[device.name]
        view = self._overview.describe(device.name, states)
        commands = [
            {"name": command.name, "why_not": self._why_not(states, machine, command, view)}
            for command in machine.offered
        ]
        return view | {
            "charts": _charts(machine, state.states),
            "readings": readings(machine, state.data),
            "commands": commands,
            "is_physical": any(c.consequence.physical for c in machine.offered if c.name != "stop"),
        }

    def _why_not(
        self, states: States, machine: Machine, command: Command, view: Json
    ) -> str | None:
        if command.name == "stop":
            return None
        if view["held_by"]:
            return f"the run {view['held_by']} holds it"
        if command.name in view["allowed"]:
            return None
        if view["fault"]:
            return "it is faulted"
        if refusal := machine.why_not(states[machine.name], command.name):
            return refusal.reason
        try:
            unknown = [parameter.name for parameter in command.required]
            args = stand_ins(command, {}, unknown)
            self._model.predict(states, machine.name, command.name, args, unknown)
        except Refused as barred:
            return barred.reason
        return "an interlock forbids it"


def readings(machine: Machine, data: Json) -> list[tuple[str, str]]:
    """Each field that has a value, with its unit."""
    fields = machine.declaration.fields
    return [
        (name, units.show(value, fields[name].unit.given(data))[:300])
        for name, value in data.items()
        if value not in (None, "") and name in fields
    ]


def _charts(machine: Machine, states: tuple[str, ...]) -> list[str]:
    instrument = machine.instrument
    return chart_svgs(machine.layout, states, instrument.active_states, instrument.fault_states)
