"""One instrument as a run uses it: its connection, its lease and its remembered state."""

from __future__ import annotations

import math
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sciborg_graph._base.errors import Refused, StorageError, Unreadable
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.machine import Machine, Prediction
from sciborg_graph._declaration.snapshot import Reading, Snapshot, Unread
from sciborg_graph._gate.connection import Connection, StopReport
from sciborg_graph._journal import locks
from sciborg_graph._journal.database import storage_errors
from sciborg_graph._journal.device_record import DeviceMemory, Recipe, memory_from
from sciborg_graph._journal.store import Store

GLANCE_SECONDS = 1.0
_RECENT_SECONDS = 0.02
_HOST = socket.gethostname()
_NO_INTENT: Json = dict.fromkeys(("intent", "intent_by", "unrecorded"))


class Device(Connection):
    """A connection with a memory. One with no address shares nothing, and lasts as long as `scope`.

    Attributes:
        in_flight: a call that was given up on, and may still land.
        glance: a reading that was not waited for, until it has ended.
    """

    def __init__(self, machine: Machine, store: Store, home: Path, scope: str = "") -> None:
        super().__init__(machine, home)
        self.mutex = threading.RLock()
        self.lease: locks.Lease | None = None
        self._working: list[None] = []
        self.in_flight: Background[Any] | None = None
        self.glance: Background[Snapshot] | None = None
        self._ledger, address = store.ledger, self.driver.address
        self.memory_key = store.name_of(address, home) if address else f"{scope}:{self.name}"
        self._derives = type(machine.instrument).on_reading is not Instrument.on_reading
        self._held_memory: DeviceMemory | None = None
        self._was_claimed = False
        self._latest: tuple[float, Snapshot | None] = (0.0, None)
        self._restored: tuple[Json | None, Snapshot] = (None, machine.initial)

    def take(self, lease: locks.Lease, recipe: Recipe) -> None:
        """From here on this run alone writes the device's memory, and `sciborg stop` can find it."""
        assert self.record is not None  # noqa: S101 - only a device with an address is leased
        memory = self.recall()
        with storage_errors(self.record.path):
            self.record.hold_open()
        self.record.claim(recipe)
        self._was_claimed = memory.claimed
        who = {"name": self.name, "run": recipe.run, "user": locks.user_name()}
        self.keep(self._next(memory, claimed=True, **who))
        self.lease = lease

    def leave(self, now: Snapshot, *, unsafe: bool) -> None:
        """Say whether `sciborg stop` must still reach it: if it is `unsafe`, or may be active `now`."""
        if self.record is None or self._held_memory is None:
            return
        memory = self.recall()
        unknown = isinstance(now, Unread) or memory.intent is not None
        claimed = unsafe or self.is_in_flight() or self.machine.is_active(now)
        claimed |= bool(now.fault and not self.reads_back and self.machine.instrument.active_states)
        claimed |= unknown and self._was_claimed and memory.claimed
        with suppress(StorageError):
            if self.lease is not None and self.lease.is_in_place():
                self.keep(self._next(memory, claimed=claimed))
        if not claimed:
            self.record.drop_claim()

    def recall(self) -> DeviceMemory:
        """Its memory, with any stop since applied. For the lease's holder it needs no ledger."""
        memory = self._held_memory or self._stored()
        if self.record is None or (marks := self.record.marks()) == memory.marks:
            return memory
        memory, landed = replace(memory, touched=True, marks=marks), memory.marks.landed
        if marks.landed in ("", landed):
            return memory
        state, expected = (
            stored and self.machine.stopped(self.restore(stored)).to_json()
            for stored in (memory.state, memory.expected)
        )
        return replace(memory, state=state, expected=expected, activated_by=None, claimed=False)

    def _stored(self) -> DeviceMemory:
        own = memory_from(self._ledger.recall(self.memory_key) or {})
        if self.record is None:
            return own
        hosts = self.record.read()
        if hosts is not None and hosts.version >= own.version:
            return hosts
        if own.version and (hosts is None or own.host != _HOST):
            # The record is gone, or is another host's, so nobody knows who has used it since.
            marks = own.marks if own.host == _HOST else self.record.marks()
            return replace(own, touched=True, marks=marks)
        return own

    def about_to(
        self,
        run: str,
        intent: str,
        call: str,
        command: str,
        before: Snapshot,
        prediction: Prediction,
    ) -> DeviceMemory:
        """The memory for a physical step that `run` is about to send."""
        memory, self._was_claimed = self.recall(), True
        activator = memory.activated_by if self.machine.is_active(before) else None
        if activator != run and self._activates(command, before, prediction):
            activator = run
        return self._next(
            memory,
            state=before.to_json(),
            intent=intent,
            intent_by=run,
            call=call,
            expected=prediction.after.to_json(),
            if_cut_short=prediction.if_cut_short,
            unrecorded=None,
            touched=False,
            activated_by=activator,
            claimed=True,
        )

    def _activates(self, command: str, before: Snapshot, prediction: Prediction) -> bool:
        """Whether a step switches something on, or would have if that had not been on already."""
        machine = self.machine

        def active_in(*states: Snapshot) -> set[str]:
            within = (machine.layout.with_ancestors(state.states) for state in states)
            return {name for names in within for name in names} & {
                *machine.instrument.active_states
            }

        active = active_in(prediction.during, prediction.after)
        if not active or active - active_in(before):
            return bool(active)
        with suppress(Refused):
            from_rest = machine.predict(machine.stopped(before), command, prediction.args)
            return bool(active_in(from_rest.during, from_rest.after))
        return False

    def now_in(self, state: Snapshot, by: str | None = None, **pending: Any) -> DeviceMemory:
        """The memory for a state that is known. It is `by` a run if that may have activated it.

        It has no intent, but for what is given as `pending`.
        """
        memory, stored = self.recall(), state.to_json()
        if state.fault is None:
            self._restored = stored, state
        activator = (memory.activated_by or by) if self.machine.is_active(state) else None
        known: Json = {
            "state": stored,
            "expected": None,
            "activated_by": activator,
            "claimed": True,
        }
        return self._next(memory, **known | _NO_INTENT | pending)

    def keep(self, memory: DeviceMemory) -> None:
        """Write the host's record. The ledger's copy goes with the entry that it belongs to."""
        if self.record is not None:
            self._held_memory = memory
            with storage_errors(self.record.path):
                self.record.write(memory)

    def _next(self, memory: DeviceMemory, **changes: Any) -> DeviceMemory:
        version = max(time.time_ns(), memory.version + 1)
        changes.update(version=version, host=_HOST)
        return DeviceMemory(**vars(memory) | changes)

    def remembered(self) -> Snapshot:
        return self.restore(self.recall().state)

    def cut_short(self, state: Snapshot) -> Snapshot:
        """The state, less what a step that has no receipt has made unknown."""
        memory = self.recall()
        if memory.expected is None or not memory.if_cut_short:
            return state
        return replace(state, data=state.data | memory.if_cut_short)

    def restore(self, stored: Json | None) -> Snapshot:
        restored = self._restored
        if restored[0] != stored:
            restored = self._restored = stored, readback.restore(self.machine, stored)
        return restored[1]

    def note(self, state: Snapshot | None) -> None:
        """The state that a step's read-back has just found, or None when a step begins."""
        self._latest = time.monotonic(), state

    def recent_state(self) -> Snapshot | None:
        when, state = self._latest
        return state if time.monotonic() - when < _RECENT_SECONDS else None

    def derive(self, state: Snapshot, last_seen: Snapshot | None = None) -> Snapshot:
        if not self._derives:
            return state
        view = self.machine.view(state)
        view.on_reading(self.machine.view(last_seen) if last_seen else None)
        return replace(state, data=self.machine.data_of(view))

    def lawful(self, state: Snapshot) -> tuple[Snapshot, str | None]:
        """The state, with noise at the edge of an invariant taken out, and any that it still breaks."""
        broken = next(self.machine.broken(state), None)
        nearest = readback.within_the_rules(self.machine, state) if broken else None
        return (nearest, None) if nearest else (state, broken)

    def observe(self) -> Snapshot:
        """The state now, or `Unread`. A fault found here lasts only as long as its cause."""
        # A driver is not asked twice at once, nor is one that hangs waited for twice.
        glance = self.glance
        found = glance.within(math.inf) if glance and not glance.wait(0) else None
        return found if isinstance(found, Unread) else self._observe()

    def start_a_glance(self) -> Background[Snapshot] | None:
        """None if it has yet to answer the last."""
        if self.glance and not self.glance.wait(0):
            return None
        self.glance = Background(self._observe)
        return self.glance

    def _observe(self) -> Snapshot:
        memory = self.recall()
        known = self.restore(memory.state)
        try:
            reading, state = self.read(known)
        except Unreadable as error:
            return Unread(known.states, known.data, known.fault or f"it cannot be read ({error})")
        if memory.expected is not None and self._hides_the_step(memory.expected, reading, state):
            fault = (
                f"{memory.call} is in doubt, and the device does not say whether it ran. Settle "
                "that by resuming the run that sent it. Or put the device as it was before that "
                f"step, and run `sciborg reset {self.name}`"
            )
            return Unread(state.states, self.cut_short(state).data, fault)
        state = self.derive(state, None if memory.intent else known)
        if state.fault:
            return state
        state, broken = self.lawful(state)
        return replace(state, fault=f"its state breaks the rule that {broken}") if broken else state

    def _hides_the_step(self, expected: Json, reading: Reading, state: Snapshot) -> bool:
        """Whether its state depends on a step that was left without a receipt."""
        if self._working or (
            self.lease is None and self.record and locks.is_held(self.record.lock)
        ):
            return False
        if self.cut_short(state) != state:
            return True
        other = readback.adopt(self.machine, readback.restore(self.machine, expected), reading)
        if self._derives:
            return other.states != state.states
        return bool(readback.differences(self.machine, state, other))

    def halt(self) -> StopReport:
        """Stop it. That waits for no ledger, so its state is taken from the host's record alone."""
        self.note(None)
        memory = self._held_memory or (self.record and self.record.read())
        return self.stop(self.restore(memory.state) if memory else None)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """For as long as one of this run's steps is at the device, its own intent is no doubt."""
        self._working.append(None)
        try:
            yield
        finally:
            self._working.pop()

    def await_landing(self, call: Background[Any], command: str) -> None:
        """A call that was given up on may yet act, after every stop. So its landing gets one more."""
        lease = self.lease

        def say(**details: str) -> None:
            with suppress(OSError):
                if lease is not None:
                    lease.say(**details)

        def follow() -> None:
            call.wait(math.inf)
            with suppress(StorageError):
                self.keep(self._next(self.recall(), claimed=True))
            say()
            if problem := self.halt().problem:
                self.log.error("%s landed late. %s", command, problem)

        say(call=f"{self.name}.{command}")
        self.in_flight = Background(follow)

    def is_in_flight(self) -> bool:
        return self.in_flight is not None and not self.in_flight.wait(0)


def observe_all(devices: Collection[Device]) -> dict[str, Snapshot]:
    """Fresh states. Devices are read side by side, so that slow ones do not add up."""
    slow = [device for device in devices if device.reads_back]
    tasks = {device.name: Background(device.observe) for device in slow[1:]}
    here = {device.name: device.observe() for device in devices if device.name not in tasks}
    return {d.name: here.get(d.name) or tasks[d.name].within(math.inf) for d in devices}


def observe_promptly(devices: Collection[Device], needed: Collection[str]) -> dict[str, Snapshot]:
    """Like `observe_all`, but one that is not `needed` is left out if it is slow to answer."""
    others = [device for device in devices if device.reads_back and device.name not in needed]
    glances = {device.name: device.start_a_glance() for device in others}
    deadline = time.monotonic() + GLANCE_SECONDS
    states = observe_all([device for device in devices if device.name not in glances])
    for name, glance in glances.items():
        if glance and glance.wait(deadline - time.monotonic()):
            states[name] = glance.result()
    return {device.name: states[device.name] for device in devices if device.name in states}
