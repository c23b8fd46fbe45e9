"""Proves protocols on the lab as it is now. It takes no device, sends nothing and records nothing."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from sciborg_graph._base.errors import InputError
from sciborg_graph._base.json import digest
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal import locks
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.lab import CALCULATOR, table_of
from sciborg_graph._lab.model import LabModel
from sciborg_graph._loop.ownership import owned
from sciborg_graph._protocol.program import Program
from sciborg_graph._protocol.proof.findings import Disproved, Proof
from sciborg_graph._protocol.reading.reader import Protocol, read
from sciborg_graph._queue.forecast import Forecast, Situation
from sciborg_graph._queue.jobs import Needs, Start


@dataclass(frozen=True)
class Entry:
    """A protocol to prove. One that has begun has the `start` that it found."""

    protocol: Protocol
    start: Start | None = None


@dataclass(frozen=True)
class Outcome:
    """A proof, or else the `problem`. That `is_a_mistake` if it is in the text, and no refusal."""

    needs: Needs
    start: Start | None = None
    proof: Proof | None = None
    problem: str | None = None
    line: int | None = None
    is_a_mistake: bool = False


class Prover:
    """Sees the lab as a run of `conversation` would."""

    def __init__(self, model: LabModel, store: Store, conversation: str | None) -> None:
        self._model = model
        self._held = HeldRun(f"proof-{secrets.token_hex(4)}", model, store, conversation)

    @property
    def has_real_devices(self) -> bool:
        addresses = (device.driver.address for device in self._held.devices.values())
        return not all(map(locks.is_private, filter(None, addresses)))

    def prove(self, entries: Iterable[Entry]) -> list[Outcome]:
        """Each from what those before it leave. One that is refused is taken to leave nothing."""
        programs = [(entry, self._read(entry.protocol)) for entry in entries]
        now = self._now(programs)
        forecast = Forecast(self._model, now)
        return [self._outcome(program, forecast, now) for _, program in programs]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _read(self, protocol: Protocol) -> Program | InputError:
        try:
            return read(protocol, self._model)
        except InputError as error:
            return error

    def _now(self, programs: list[tuple[Entry, Program | InputError]]) -> Situation:
        valid = [program for _, program in programs if isinstance(program, Program)]
        begun = [entry.start for entry, _ in programs if entry.start]
        names = {name for program in valid for name in self._bearing_on(program)}
        # An instrument in the middle of a job is taken as that job found it.
        names -= {name for start in begun for name in start.states}
        states = self._held.observe(sorted(names))
        completes = any(program.completes for program in valid)
        now = Situation(states, owned(self._held, states) if completes else frozenset())
        for start in begun:
            found = {name: Snapshot.from_json(state) for name, state in start.states.items()}
            now = now.then(Situation(found, frozenset(start.own)))
        return now

    def _outcome(
        self, program: Program | InputError, forecast: Forecast, now: Situation
    ) -> Outcome:
        if isinstance(program, InputError):
            return Outcome(Needs(), problem=str(program), is_a_mistake=True)
        names, needs = self._bearing_on(program), self._needs(program, now)
        found = now.of(needs.reads)  # which no other job changes while it runs
        states = {name: state.to_json() for name, state in found.states.items()}
        start = Start(states=states, own=sorted(found.own))
        try:
            return Outcome(needs, start, forecast.prove(program, names))
        except Disproved as fault:
            return Outcome(needs, problem=str(fault), line=fault.step.line)
        except InputError as error:
            return Outcome(needs, problem=str(error), is_a_mistake=True)

    def _needs(self, program: Program, now: Situation) -> Needs:
        model, devices = self._model, self._held.devices
        holds = {name for call in program.commands for name in model.involved(*call)}
        # Search may add a step on an instrument that shares an interlock, and that has its own.
        holds = self._tied(holds, 1) if program.completes else holds
        holds = {name for name in holds - {CALCULATOR} if self._has_a_state(name)}
        # The gate does not check a property, so jobs that one spans must take turns.
        spans = [set(each.instruments(model.lab.instruments)) for each in model.lab.properties]
        tolerances: dict[str, float] = {}
        for name in holds:
            for field, marks in model.machines[name].declaration.fields.items():
                amount = marks.tolerance
                given = now.states[name].data.get(amount) if isinstance(amount, str) else amount
                tolerances |= {f"{name}.{field}": given} if given else {}
        return Needs(
            holds=sorted(holds),
            reads=sorted(holds.union(program.instruments, *(s for s in spans if s & holds))),
            addresses=sorted(filter(None, (devices[name].driver.address for name in holds))),
            setup=digest({name: table_of(model.lab.instruments[name]) for name in holds}),
            tolerances=tolerances,
        )

    def _has_a_state(self, name: str) -> bool:
        """One that only computes may serve several jobs at once."""
        machine = self._model.machines[name]
        address = self._held.devices[name].driver.address
        return bool(address or machine.initial.data or len(machine.layout.states) > 1)

    def _bearing_on(self, program: Program) -> set[str]:
        lab = self._model.lab
        return self._tied(program.instruments, 2) | set(lab.instruments if lab.properties else ())

    def _tied(self, names: Collection[str], steps: int) -> set[str]:
        found = set(names)
        for _ in range(steps):
            rules = (rule.instruments for rule in self._model.lab.interlocks)
            found |= {name for both in rules if not found.isdisjoint(both) for name in both}
        return found
