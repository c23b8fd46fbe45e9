"""Sends steps to a rig, and judges what the gate and the driver made of each."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import DeviceError, Refused, SciborgError
from sciborg_graph._base.json import Json
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._declaration.simulator import DeclaredSimulator
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph.testing._finding import Finding, Move
from sciborg_graph.testing._probe import CRASHES, LOST_REPLY, NEW_DRIVER, OFFLINE, Probe
from sciborg_graph.testing._rig import Rig, WillNotStop
from sciborg_graph.testing._shapes import MADE_UP, has_free_text
from sciborg_graph.testing._values import is_open_ended


class Found(Exception):
    def __init__(self, finding: Finding, culprit: tuple[str, str | None]) -> None:
        super().__init__(str(finding))
        self.finding = finding
        self.signature = (finding.kind, *culprit)


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    done: set[tuple[str, str]] = field(default_factory=set)
    sent: set[tuple[str, str]] = field(default_factory=set)
    slow: set[tuple[str, str]] = field(default_factory=set)


class Trial:
    """One sequence of steps from a fresh start. `send` raises Found at the first bug."""

    def __init__(self, rig: Rig, tally: Tally) -> None:
        self.rig, self.tally = rig, tally
        self.moves: list[Move] = []

    def send(self, move: Move, patience: float) -> None:
        self.moves.append(move)
        rig, name = self.rig, move.instrument
        if move.mishap == NEW_DRIVER:
            self._renew_driver(name)
            move = replace(move, mishap=None)
        machine, probe = rig.model.machines[name], rig.probes[name]
        command = machine.commands[str(move.command)]
        before = rig.state(name)
        try:
            receipt = rig.send(move, patience)
        except WillNotStop:
            raise self._bug("stop", f"The driver's stop leaves {name} active") from None
        self._count(move, receipt, probe)
        if probe.after_stop is not None:
            try:
                is_active = machine.is_active(readback.adopt(machine, before, probe.after_stop))
            except DeviceError as error:
                raise self._bug("driver", f"{name} cannot be read: {error}") from None
            if is_active:
                raise self._bug("stop", f"The driver's stop leaves {name} active")
        if receipt.outcome == "refused":
            self._judge_refusal(receipt, before)
        elif move.invalid or (move.mishap == OFFLINE and _needs_a_reading(command)):
            raise self._bug("refusal", f"{move} was not refused")
        elif move.mishap in (*CRASHES, LOST_REPLY) and probe.error is None:
            self._judge_recovery(command, receipt, before)
        elif move.mishap is None and probe.after_stop is None:
            self._judge_run(command, receipt, before)
        self._recover(name)

    def _renew_driver(self, name: str) -> None:
        machine, before = self.rig.model.machines[name], self.rig.state(name)
        self.rig.renew_driver(name)
        if machine.is_active(before) or before.fault:
            return
        if changes := readback.unexplained(machine, before, self.rig.state(name)):
            text = f"A new driver reads {name} otherwise than the last: {'; '.join(changes)}"
            raise self._bug("driver", f"{text}. Ask the device, and keep no state on the driver")

    def _count(self, move: Move, receipt: Receipt, probe: Probe) -> None:
        tally, call = self.tally, (receipt.instrument, receipt.command)
        tally.counts.update(
            steps=1,
            refused=receipt.outcome == "refused",
            invalid=move.invalid,
            crashes=move.mishap in CRASHES and receipt.outcome != "refused",
            faults=move.mishap not in (None, *CRASHES) and receipt.outcome != "refused",
        )
        if receipt.outcome != "refused":
            tally.sent.add(call)
        if receipt.outcome == "done":
            tally.done.add(call)
        elif probe.after_stop is not None and move.mishap is None:
            tally.slow.add(call)

    def _judge_refusal(self, receipt: Receipt, before: Snapshot) -> None:
        name, call = receipt.instrument, _name(receipt)
        machine = self.rig.model.machines[name]
        if receipt.refusal == "invariant":
            reason = str(receipt.reason).partition("refused: ")[2].partition(". Allowed ")[0]
            raise self._bug("invariant", f"No guard refuses {call}, but {reason}")
        if self.rig.probes[name].calls and machine.commands[receipt.command].consequence.physical:
            # A step that was found not to have run is checked afresh, and may then be refused.
            raise self._bug("recovery", f"{call} reached the device, but was settled as not done")
        if self.rig.probes[name].calls or machine.is_active(before) or before.fault:
            return
        if changes := readback.unexplained(machine, before, self.rig.state(name)):
            text = f"{name} changed with no command: {'; '.join(changes)}"
            raise self._bug("refusal", f"{text}. Mark such a field Observed()")

    def _judge_recovery(self, command: Command, receipt: Receipt, before: Snapshot) -> None:
        name = receipt.instrument
        calls, expected = self.rig.probes[name].calls, self._prediction(receipt, before)
        if expected is None or not command.consequence.physical or command.name == "stop":
            return
        changes = readback.differences(self.rig.model.machines[name], before, expected.after)
        if not (changes or command.consequence is Consequence.IRREVERSIBLE):
            return
        if calls > 1 and self.rig.probes[name].after_stop is None:
            raise self._bug("recovery", f"{_name(receipt)} reached the device twice")
        if calls == 0 and receipt.outcome == "done":
            raise self._bug("recovery", f"{_name(receipt)} was settled as done, but never ran")

    def _judge_run(self, command: Command, receipt: Receipt, before: Snapshot) -> None:
        name, call = receipt.instrument, _name(receipt)
        machine, probe = self.rig.model.machines[name], self.rig.probes[name]
        reason = str(receipt.reason).partition(". It was stopped. Check it")[0]
        if probe.error is not None and _may_fail(command, receipt.args, probe.error):
            return
        if probe.error is not None:
            text = f"The declaration allows {call}, but its driver fails: {reason}"
            raise self._bug("driver", text)
        if receipt.outcome != "done":
            kind = "disagreement" if "disagrees" in reason else "driver"
            raise self._bug("stop" if command.name == "stop" else kind, f"{call} failed: {reason}")
        if command.returns and not (
            isinstance(probe.inner, DeclaredSimulator) or receipt.unexpected
        ):
            try:
                command.returns.model_validate_json(_json.dumps(receipt.result))
            except ValidationError as error:
                first = error.errors()[0]
                problem = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
                text = f"The result of {call} is no {command.returns.__name__} ({problem})"
                raise self._bug("result", text) from None
        for key, asked in receipt.args.items():
            given, is_named = (
                receipt.result.get(key),
                not has_free_text(command.parameters[key].schema),
            )
            if (
                is_named
                and isinstance(asked, str)
                and command.parameters[key].accepts(given)
                and isinstance(given, str)
                and given != asked
                and not command.consequence.physical
            ):
                raise self._bug(
                    "result", f"{call} was asked for {key} {asked!r}, and gave {given!r}"
                )
        # The gate holds only physical commands against the device, and never stop.
        expected = self._prediction(receipt, before)
        if _needs_a_reading(command) and command.consequence.physical:
            return
        if expected and not (
            expected.unpredicted or receipt.unexpected or machine.is_active(before)
        ):
            now = readback.adopt(machine, expected.after, probe.read())
            if changes := readback.unexplained(machine, expected.after, now):
                text = f"After {call}, the device disagrees: {'; '.join(changes)}"
                raise self._bug("disagreement", text)

    def _recover(self, name: str) -> None:
        """Reset a fault, as a person would, so that the trial goes on."""
        if self.rig.hardware or not self.rig.model.machines[name].fault(self.rig.state(name)):
            return
        if (receipt := self.rig.reset(name)).outcome != "done":
            raise self._bug("recovery", f"{name} cannot be reset: {receipt.reason}")

    def _prediction(self, receipt: Receipt, before: Snapshot) -> Prediction | None:
        try:
            machine = self.rig.model.machines[receipt.instrument]
            return machine.predict(before, receipt.command, receipt.args)
        except Refused:
            return None

    def _bug(self, kind: str, text: str) -> Found:
        last = self.moves[-1]
        return Found(Finding(kind, text, tuple(self.moves)), (last.instrument, last.command))


def _name(receipt: Receipt) -> str:
    return f"{receipt.instrument}.{receipt.command}"


def _needs_a_reading(command: Command) -> bool:
    return command.name != "stop" and command.consequence is not Consequence.INFORMATION


def _may_fail(command: Command, args: Json, error: BaseException) -> bool:
    """A made-up name or path may well not exist. A computation may find its input wanting."""
    on_purpose = isinstance(error, SciborgError | OSError | ValueError)
    is_made_up = any(text in _json.dumps(args) for text in (*MADE_UP, "/"))
    unsure = is_open_ended(command) and (is_made_up or not command.consequence.physical)
    return on_purpose and (unsure or command.consequence is Consequence.COMPUTE)
