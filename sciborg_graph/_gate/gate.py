"""The one way to a driver: check on a fresh reading, record the intent, act, record the receipt."""

from __future__ import annotations

import itertools
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from sciborg_graph._base.errors import DeviceError, InputError, Refused, StorageError, describe
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate.action import Action, Intent
from sciborg_graph._gate.approval import approval
from sciborg_graph._gate.device import STOP_SECONDS, Device
from sciborg_graph._gate.session import Session
from sciborg_graph._journal import references
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._lab.model import States
from sciborg_graph._protocol.step import Step

if TYPE_CHECKING:
    from sciborg_graph._gate.run import Run


def perform(run: Run, key: str, step: Step) -> Receipt:
    """Run a step at most once. Raises PersonNeeded, Busy, Stopped or StorageError."""
    session = run._session
    if step.command == "stop" and not step.args and step.instrument in run.instruments:
        return _announce(session, _stop(session, key, step))
    if receipt := _recorded(session, key, step):
        return receipt
    session.check_stop()
    if session.why_no_steps:
        raise InputError(f"The run {session.id} takes no new step: {session.why_no_steps}.")
    try:
        machine = session.model.machine(step.instrument, run.instruments)
        machine.command(step.command)
        step = references.resolve(session.ledger, session.id, key, step)
    except Refused as refusal:
        return refuse(session, key, step, refusal, {})
    names = session.model.involved(step.instrument, step.command)
    with ExitStack() as holding:
        holding.enter_context(session.holding(names, run._lent))
        if receipt := _recorded(session, key, step):
            return receipt
        attempt, unfinished = _latest_attempt(session, key)
        if unfinished is not None:
            if receipt := Action(run, unfinished).settle():
                return _announce(session, receipt)
            attempt += 1
        states = session.observe(names)
        try:
            intent = _intend(session, key, attempt, step, states)
        except Refused as refusal:
            return refuse(session, key, step, refusal, states)
        if intent.shared:
            holding.close()
        session.emit("step", key=key, instrument=step.instrument, command=step.command)
        inner = run._scoped(key)
        action = Action(inner, intent)
        if not intent.shared and not action.physical:
            # This step keeps the rest of the run off the instrument. Its own steps take turns.
            inner._lent = run._lent | {step.instrument: threading.RLock()}
        receipt = action.carry_out() or action.settle()
    return _announce(session, receipt) if receipt else perform(run, key, step)


def refuse(
    session: Session, key: str, step: Step, why: Refused, states: States, at: str = ""
) -> Receipt:
    """Record that a step was not run. `at` says where in a plan it stands."""
    reason = at + session.model.refusal_text(states, step.instrument, step.command, why)
    args, units = dict(step.args), {}
    if step.instrument in states:
        with suppress(Refused):
            command = session.devices[step.instrument].machine.command(step.command)
            data = states[step.instrument].data
            units = {
                f"args.{k}": p.unit(data) for k, p in command.parameters.items() if p.unit(data)
            }
            args = command.bind(step.args, data)
    draft = Receipt(
        step.instrument[:80],
        step.command[:80],
        "refused",
        key=key,
        args=args,
        units=units,
        reason=reason,
        refusal=why.kind,
        added=step.added,
    )
    entry = session.record("receipt", key, draft.stored())
    return _announce(session, Receipt.from_json(entry.body))


def reset(session: Session, key: str, name: str) -> Receipt:
    """A person's way back from a fault: stop the device, clear it, and take its word."""
    device = session.devices[name]
    with session.holding([name]):
        before, kept = device.remembered()
        failure, after = device.stop(), before
        try:
            if failure is None:
                Background(device.driver.reset).within(STOP_SECONDS)
                after = device.adopt(replace(before, fault=None), device.reading())
                failure = device.machine.fault(after) or next(device.machine.broken(after), None)
        except Exception as error:
            failure = describe(error)
        memory = {} if failure else device.memory(after, kept.get("intent"))
        draft = _own_receipt(device, key, "reset", failure, after)
        entry = session.record("receipt", key, draft.stored(), memory=memory)
    return _announce(session, Receipt.from_json(entry.body))


def _intend(session: Session, key: str, attempt: int, step: Step, states: States) -> Intent:
    device, before = session.devices[step.instrument], states[step.instrument]
    command = device.machine.commands[step.command]
    prediction = session.model.predict(states, step.instrument, step.command, step.args)
    approved_by = approval(session, key, step, before, prediction)
    off_device = command.consequence is Consequence.COMPUTE or device.driver.address is None
    unchanged = prediction.after == before and not command.outcomes and not prediction.unpredicted
    intent = Intent(
        key=key,
        attempt=attempt,
        instrument=step.instrument,
        command=step.command,
        args=prediction.args,
        before=before.to_json(),
        expected=prediction.after.to_json(),
        unpredicted=list(prediction.unpredicted),
        lease=device.lease.number if device.lease else None,
        approved_by=approved_by,
        added=step.added,
        shared=off_device and unchanged and not command.consequence.physical,
    )
    session.check_stop()
    session.check_leases(states)
    physical = command.consequence.physical
    memory = device.memory(before, f"{session.id}/{intent.name}") if physical else {}
    session.record("intent", intent.name, vars(intent), memory=memory)
    return intent


def _latest_attempt(session: Session, key: str) -> tuple[int, Intent | None]:
    """The attempt to make next, and its intent if it was begun and never ended."""
    for attempt in itertools.count():
        stored = session.recorded("intent", f"{key}:{attempt}")
        if stored is None or not session.recorded("not_done", f"{key}:{attempt}"):
            break
    return attempt, Intent(**stored) if stored else None


def _recorded(session: Session, key: str, step: Step) -> Receipt | None:
    stored = session.recorded("receipt", key)
    if stored is None:
        return None
    receipt = Receipt.from_json(stored)
    if (receipt.instrument, receipt.command) != (step.instrument[:80], step.command[:80]):
        raise InputError(
            f"The key {key!r} belongs to {receipt.call_text()}. Give each step its own."
        )
    return receipt


def _stop(session: Session, key: str, step: Step) -> Receipt:
    """Stop waits for no lock, approval or ledger. It is recorded afterwards."""
    with suppress(StorageError):
        if receipt := _recorded(session, key, step):
            return receipt
    device = session.devices[step.instrument]
    failure = device.stop()
    remembered, kept = device.remembered()
    memory: dict[str, Json] = {}
    after = None
    with suppress(DeviceError, Refused):
        expected = device.machine.predict(remembered, "stop", {}).after
        after = device.adopt(expected, device.reading(), None if kept.get("intent") else remembered)
        if failure is None and device.machine.is_active(after):
            failure = f"it did not stop ({device.machine.show_state(after)})"
        with suppress(Exception):
            session.lease([device.name])
        if device.lease is not None or device.driver.address is None:
            memory = device.memory(after, kept.get("intent"))
            memory |= session.as_seen({device.name: after.to_json()})
    draft = _own_receipt(device, key, "stop", failure, after)
    return Receipt.from_json(session.record("receipt", key, draft.stored(), memory=memory).body)


def _own_receipt(
    device: Device, key: str, command: str, failure: str | None, after: Snapshot | None
) -> Receipt:
    return Receipt(
        device.name,
        command,
        "failed" if failure else "done",
        key=key,
        reason=failure,
        consequence=Consequence.REVERSIBLE.value,
        after=after.to_json() if after else None,
        simulated=device.driver.simulated,
    )


def _announce(session: Session, receipt: Receipt) -> Receipt:
    session.emit("receipt", receipt=receipt.stored())
    return receipt
