"""A lab on fresh simulators, behind the real gate and a real ledger, in a folder of its own."""

from __future__ import annotations

import copy
import itertools
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel

from sciborg_graph._base.errors import InputError, PersonNeeded, Unreadable
from sciborg_graph._base.threads import awaited
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate import gate
from sciborg_graph._gate.connection import open_driver
from sciborg_graph._gate.context import Context
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._gate.people import question_from
from sciborg_graph._gate.run import EngineRun
from sciborg_graph._journal import locks
from sciborg_graph._journal.entries import Answer, Started
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt, StepOutcome
from sciborg_graph._journal.store import Store
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.step import Step, parse_step
from sciborg_graph.testing._finding import Move
from sciborg_graph.testing._probe import Crash, Probe

_RUN = "check"
_IN_MEMORY = "/dev/shm"  # noqa: S108


def scratch_folder() -> str | None:
    """In memory where there is room, since a check syncs thousands of ledgers that nobody keeps."""
    with suppress(OSError):
        if os.access(_IN_MEMORY, os.W_OK) and shutil.disk_usage(_IN_MEMORY).free > 2**30:
            return _IN_MEMORY
    return None


def probed_model(lab: Lab) -> LabModel:
    """The model of a copy of the lab, whose drivers each `Rig` replaces."""
    instruments = {name: copy.copy(instrument) for name, instrument in lab.instruments.items()}
    return LabModel(
        Lab(instruments, interlocks=lab.interlocks, approve=lab.approve, properties=lab.properties)
    )


class Rig:
    """It plays the person too: it approves everything on a simulator, and nothing on hardware."""

    def __init__(self, lab: Lab, model: LabModel, *, hardware: bool = False) -> None:
        self.model, self.hardware, self._lab = model, hardware, lab
        self.probes: dict[str, Probe] = {}
        self._home = Path(tempfile.mkdtemp(prefix="sciborg-check-", dir=scratch_folder()))
        self._store = Store(self._home)
        self._keys = (StepKey(f"step{number}") for number in itertools.count(1))
        try:
            for name, instrument in lab.instruments.items():
                self.probes[name] = probe = probe_of(name, instrument, self._home, hardware)
                vars(model.lab.instruments[name])["driver"] = lambda _, probe=probe: probe
            self._store.ledger.start(_RUN, "sciborg check", Started())
            self._held = self._open()
        except BaseException:
            self._clean_up()
            raise

    def state(self, name: str) -> Snapshot:
        return self._held.devices[name].observe()

    def send(self, move: Move, patience: float) -> Receipt:
        """Run one step to its receipt, through any approval, crash and doubt."""
        probe, key = self.probes[move.instrument], next(self._keys)
        step = parse_step(Step(move.instrument, str(move.command), move.args))
        probe.arm(move.mishap, patience)
        try:
            while True:
                context = Context(self._held, "", list(self._held.devices), _no_children, EngineRun)
                try:
                    return gate.perform(context, key, step)
                except PersonNeeded as needed:
                    settle = Answer(settle="done" if probe.calls else "not_done")
                    is_doubt = needed.question["kind"] == "doubt"
                    answer = settle if is_doubt else Answer(approved=not self.hardware)
                    self._held.record(question_from(needed.question).key, answer)
                except Unreadable as error:
                    outcome: StepOutcome = "failed" if probe.calls else "refused"
                    return Receipt(step.instrument, step.command, outcome, reason=str(error))
                except Crash:
                    self._restart(move.instrument, patience)
        finally:
            probe.mishap = None

    def renew_driver(self, name: str) -> None:
        """Only over a `Simulator`: a fake in the driver's own memory would be lost with it."""
        self.state(name)  # a driver connects on first use
        if any(kept.stem.endswith(f"-{name}") for kept in self._home.glob("simulators/*")):
            awaited(self.probes[name].inner.close)
            self.probes[name].inner = probe_of(name, self._lab.instruments[name], self._home).inner

    def reset(self, name: str) -> Receipt:
        return gate.reset(self._held, next(self._keys), name)

    def close(self) -> None:
        self._held.close()
        self._clean_up()

    def _open(self) -> HeldRun:
        held = HeldRun(_RUN, self.model, self._store, None)
        record = held.record

        def record_unless_dead(*args: Any, **extras: Any) -> Any:
            if any(probe.dead for probe in self.probes.values()):
                raise Crash
            return record(*args, **extras)

        vars(held)["record"] = record_unless_dead
        return held

    def _restart(self, name: str, patience: float) -> None:
        self._held.close()
        self.probes[name].dead = False
        self._held = self._open()
        # A slow device would hold up the check, so a person stops it before resuming.
        deadline = time.monotonic() + min(patience, 0.1)
        while self.probes[name].calls and self.model.machines[name].is_active(self.state(name)):
            if time.monotonic() > deadline:
                self.probes[name].stop()
                self.probes[name].after_stop = self.probes[name].read()
                if self.model.machines[name].is_active(self.state(name)):
                    raise WillNotStop
            time.sleep(0.005)

    def _clean_up(self) -> None:
        for probe in self.probes.values():
            with suppress(Exception):
                if self.hardware:
                    awaited(probe.inner.stop)
            with suppress(Exception):
                awaited(probe.inner.close)
        self._store.close()
        shutil.rmtree(self._home, ignore_errors=True)


def probe_of(name: str, instrument: Instrument, home: Path, hardware: bool = False) -> Probe:
    source = copy.copy(instrument)
    if not hardware:
        source.settings = _rooted(instrument.settings, home)
        vars(source)["driver"] = source.simulator
    driver = open_driver(name, source, home)
    commands = instrument.declaration.commands.values()
    is_physical = any(c.consequence.physical for c in commands if c.name != "stop")
    if is_physical and not (driver.simulated or hardware):
        raise InputError(
            f"{type(instrument).__name__}.simulator() returned a {type(driver).__name__}, "
            "which may be hardware. If it is not, set simulated = True on it."
        )
    probe = Probe(driver)
    if probe.address and not (hardware or locks.is_private(probe.address)):
        probe.address = f"simulator:{probe.address}"  # the host must not remember its faults
    return probe


class WillNotStop(Exception):
    """The device is still active after stop."""


def _rooted(settings: BaseModel, folder: Path) -> BaseModel:
    """A default such as Path("frames") would fill the working folder with the check's output."""
    defaults = {key: value for key, value in settings if key not in settings.model_fields_set}
    paths = {key: folder / value for key, value in defaults.items() if isinstance(value, Path)}
    return settings.model_copy(update=paths)


def _no_children(*_: Any) -> NoReturn:
    raise InputError("A check does not start child runs.")
