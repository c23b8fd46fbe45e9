"""The one way to a driver: check on a fresh reading, record the intent, act, record the receipt."""

from __future__ import annotations

import itertools
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from sciborg_graph._base.errors import (
    Busy,
    Declined,
    InputError,
    PauseAsked,
    Refused,
    SciborgError,
    StorageError,
    Unreadable,
    describe,
)
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._declaration.snapshot import Snapshot, Unread
from sciborg_graph._gate import action, doubt, identity, world
from sciborg_graph._gate.approval import Permit, approval, before_refusing
from sciborg_graph._gate.attempt import Attempt, marker_of, units_of
from sciborg_graph._gate.context import Context
from sciborg_graph._gate.device import Device
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._gate.pausing import check_pause
from sciborg_graph._journal import references
from sciborg_graph._journal.entries import Ended, Intent, Voided
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Cause, Receipt, iso_time
from sciborg_graph._lab.model import States
from sciborg_graph._protocol.step import Step


def perform(context: Context, key: StepKey, step: Step, permit: Permit | None = None) -> Receipt:
    """Run a step at most once. Raises PersonNeeded, PauseAsked, Busy, Unreadable, Stopped or
    StorageError.

    A step that raises stays owed, so that the run is not done if its caller goes on without it.
    """
    held = context.held
    if step.command == "stop" and not step.args and step.instrument in context.instruments:
        return _announce(held, _stop(held, key, step))
    try:
        receipt = _recorded(held, key, step) or _announce(held, _send(context, key, step, permit))
    except SciborgError as error:
        with suppress(StorageError):
            is_owed = not isinstance(error, InputError | StorageError | PauseAsked)
            held.memory.hold_up(key, step, error, for_good=is_owed and is_physical(held, step))
        raise
    held.memory.sent(key)
    if held.memory.held_up and receipt.consequence == Consequence.IRREVERSIBLE.value:
        _note_its_twins(held, step, receipt)
    return receipt


def _note_its_twins(held: HeldRun, step: Step, receipt: Receipt) -> None:
    """It may be the retry of one that raised, which the same code would send when it is run again."""
    for key, (earlier, cause) in list(held.memory.held_up.items()):
        if (
            earlier == step
            and isinstance(cause, Busy | Unreadable)
            and receipt.outcome != "refused"
        ):
            held.memory.put("twin", key, {"receipt": receipt.receipt})


def is_physical(held: HeldRun, step: Step) -> bool:
    command = held.declared(step)
    return command is not None and command.consequence.physical


def check(
    held: HeldRun, key: StepKey, step: Step, states: States, permit: Permit | None
) -> tuple[Prediction, str | None]:
    """What the step will do, and who approved it. Raises Refused, Unreadable or PersonNeeded."""
    world.meet(held, states)
    try:
        prediction = held.lab.predict(states, step.instrument, step.command, step.args)
    except Refused as refusal:
        raise_if_unread(states, refusal)
        before_refusing(held, key, step, states, refusal)
        raise
    return prediction, approval(held, key, step, states, prediction, permit)


def raise_if_unread(states: States, refusal: Refused) -> None:
    """A device that says nothing holds the run up, and does not end it."""
    for name, state in states.items():
        if isinstance(state, Unread) and refusal.kind == "state":
            raise Unreadable(f"{name} takes no step, since {state.fault}.")


def refuse(
    held: HeldRun,
    key: StepKey,
    step: Step,
    why: Refused,
    states: States,
    at: str = "",
    cause: Cause | None = None,
    *,
    is_ahead: bool = False,
) -> Receipt:
    """Record that a step was not run. `at` says where in a plan it stands.

    If it `is_ahead`, the `states` are those that earlier steps would lead to, and not the lab's.
    """
    state = states.get(step.instrument)
    declared = held.declared(step)
    units = units_of(declared, state.data) if declared and state else {}
    draft = Receipt(
        step.instrument[: identity.LONGEST_NAME],
        step.command[: identity.LONGEST_NAME],
        "refused",
        key=str(key),
        args=identity.as_recorded(held, step, state.data if state else None),
        units={path: unit for path, unit in units.items() if path.startswith("args.")},
        consequence=declared.consequence.value if declared else None,
        reason=at
        + held.lab.refusal_text(states, step.instrument, step.command, why, is_ahead=is_ahead),
        refusal=why.kind,
        cause="declined" if isinstance(why, Declined) else cause,
        added=step.added,
    )
    return held.record(key, draft)


def pass_over(held: HeldRun, key: StepKey, step: Step, because: str) -> Receipt:
    """The receipt of a step that is not sent because of one before it."""
    why = Refused(f"it was not sent, since {because}", "state")
    return _recorded(held, key, step) or _announce(
        held, refuse(held, key, step, why, {}, "", "halted")
    )


def reset(held: HeldRun, key: StepKey, name: str) -> Receipt:
    """A person's way back from a fault: stop the device, clear it, and take its word."""
    device, began = held.devices[name], time.time()
    with held.holding([name]):
        report = device.halt()
        # One that has no active state has nothing that a stop could fail to end.
        failure = report.failure if device.machine.instrument.active_states else None
        after = device.cut_short(device.remembered())
        try:
            if failure is None:
                device.reset()
                read = device.derive(device.read(replace(after, fault=None))[1])
                after, broken = device.lawful(read)
                failure = device.machine.fault(after) or broken
        except Exception as error:
            failure = describe(error)
        kept = None if failure else (device, device.now_in(after))
        draft = _own_receipt(device, key, "reset", began, failure, after)
        if not (failure or device.reads_back):
            assumed = f"it reports nothing, and is taken to be {device.machine.show_state(after)}"
            draft = replace(draft, reason=assumed)
        return _announce(held, held.record(key, draft, device=kept))


def has_begun(held: HeldRun, key: StepKey) -> bool:
    """Whether the step has an attempt that is not known never to have run."""
    return _latest_attempt(held, key)[1] is not None


def _send(context: Context, key: StepKey, step: Step, permit: Permit | None) -> Receipt:
    held = context.held
    held.check_stop()
    if held.why_no_steps:
        raise InputError(f"The run {held.id} takes no new step: {held.why_no_steps}.")
    asked = step
    try:
        held.lab.machine(step.instrument, context.instruments).command(step.command)
        step = references.resolve(held.store.ledger, held.id, key, step)
    except Refused as refusal:
        is_gone = step.instrument in held.memory.instruments().keys() - held.devices.keys()
        if is_gone or has_begun(held, key):
            fix = "Put the lab back as it was, and resume"
            raise InputError(
                f"The run cannot go on: {refusal.reason.rstrip('.')}. {fix}."
            ) from None
        return refuse(held, key, step, refusal, {})
    names, device = held.lab.involved(step.instrument, step.command), held.devices[step.instrument]
    with ExitStack() as holding:
        held.lease(names)
        alone, beside = context.beside is None, context.beside or {}
        holding.enter_context(held.holding(names if alone else [device.name], context.lent))
        while not (receipt := _recorded(held, key, asked)):
            number, unfinished = _latest_attempt(held, key)
            if unfinished is not None:
                _check_unfinished(held, key, step, unfinished)
                with device.at_work():
                    receipt = doubt.settle(Attempt(context, unfinished))
                if receipt:
                    return receipt
                continue
            check_pause(held, key)  # so that no refusal or question comes first
            states: States = {}
            try:
                if held.halted_by and is_physical(held, step):
                    why = Refused(f"it was not sent, since {held.halted_by}", "state")
                    return refuse(held, key, step, why, {}, cause="halted")
                if device.is_in_flight():
                    raise Busy(
                        f"{device.name} takes nothing new while an earlier call may still land."
                    )
                states = {name: beside[name] for name in names if name in beside}
                states = held.observe(name for name in names if name not in beside) | states
                intent = _intend(held, key, number, step, states, permit)
            except Refused as refusal:
                return refuse(held, key, step, refusal, states)
            if intent.shared:
                holding.close()
            held.emit("step", key=intent.key, instrument=step.instrument, command=step.command)
            with device.at_work():
                receipt = action.carry_out(Attempt(context, intent))
            if receipt:
                return receipt
    return receipt


def _check_unfinished(held: HeldRun, key: StepKey, step: Step, unfinished: Intent) -> None:
    """A reading or a computation that gave nothing may be asked for afresh, with other arguments."""
    if is_physical(held, Step(unfinished.instrument, unfinished.command)) or is_physical(
        held, step
    ):
        identity.check_same(held, key, step, unfinished)


def _intend(
    held: HeldRun, key: StepKey, attempt: int, step: Step, states: States, permit: Permit | None
) -> Intent:
    device, before = held.devices[step.instrument], states[step.instrument]
    command = device.machine.commands[step.command]
    prediction, approved_by = check(held, key, step, states, permit)
    physical = command.consequence.physical
    off_device = command.consequence is Consequence.COMPUTE or device.driver.address is None
    unchanged = prediction.after == before and not command.outcomes and not prediction.unpredicted
    intent = Intent(
        key=str(key),
        attempt=attempt,
        instrument=step.instrument,
        command=step.command,
        args=prediction.args,
        before=before.to_json(),
        expected=prediction.after.to_json(),
        unpredicted=list(prediction.unpredicted),
        units=units_of(command, before.data, prediction.after.data),
        lease=device.lease.number if device.lease else None,
        approved_by=approved_by,
        added=step.added,
        shared=off_device and unchanged and not physical,
        started=iso_time(time.time()),
    )
    held.check_stop()
    held.check_leases(states)
    kept, held.has_acted = None, True
    if physical:
        call, marker = f"{step.command} of the run {held.id}", marker_of(held.identity, intent)
        kept = (
            device,
            device.about_to(held.identity, marker, call, step.command, before, prediction),
        )
    unless_paused = partial(check_pause, held, key)
    return held.record(key.attempt(attempt), intent, device=kept, check=unless_paused)


def _latest_attempt(held: HeldRun, key: StepKey) -> tuple[int, Intent | None]:
    """The attempt to make next, and its intent if it was begun and never ended."""
    for attempt in itertools.count():
        intent = held.ledger.get(Intent, key.attempt(attempt))
        if intent is None or not held.ledger.get(Voided, key.attempt(attempt)):
            break
    return attempt, intent


def _recorded(held: HeldRun, key: StepKey, step: Step) -> Receipt | None:
    receipt = held.ledger.get(Receipt, key)
    if receipt is not None:
        identity.check_same(held, key, step, receipt)
    return receipt


def _stop(held: HeldRun, key: StepKey, step: Step) -> Receipt:
    """Nothing comes before the driver: no key, lock, approval or ledger. It is recorded afterwards."""
    device, began = held.devices[step.instrument], time.time()
    if held.is_dry:
        raise InputError(f"The run {held.id} takes no new step: {held.why_no_steps}.")
    report = device.halt()
    after = device.observe() if report.state else None
    draft = _own_receipt(device, key, "stop", began, report.failure, after)
    if report.state is None and report.doubt:
        draft = replace(draft, reason=f"it is not confirmed, since {report.doubt}")
    if held.ledger.get(Ended) is not None:
        return draft
    with device.mutex if device.record is None else ExitStack():
        kept = None
        if device.record is None and after is not None:
            after = device.machine.stopped(after)
            kept = device, device.now_in(after)
        number = next(n for n in itertools.count() if _is_free(held, key.again(n)))
        # In a replay, the steps that came after it may have counted on what it has now undone.
        is_a_replay = number > 0 and not held.has_acted
        seen = {device.name: after} if after and not is_a_replay else None
        draft = replace(draft, key=str(key.again(number)), added=step.added)
        return held.record(key.again(number), draft, seen=seen, device=kept)


def _is_free(held: HeldRun, key: StepKey) -> bool:
    return not (held.ledger.get(Receipt, key) or held.ledger.get(Intent, key.attempt(0)))


def _own_receipt(
    device: Device,
    key: StepKey,
    command: str,
    began: float,
    failure: str | None,
    after: Snapshot | None,
) -> Receipt:
    return Receipt(
        device.name,
        command,
        "failed" if failure else "done",
        key=str(key),
        reason=failure,
        consequence=Consequence.REVERSIBLE.value,
        after=after.to_json() if after else None,
        simulated=device.driver.simulated,
        started=iso_time(began),
        cause="driver" if failure else None,
    )


def _announce(held: HeldRun, receipt: Receipt) -> Receipt:
    held.emit("receipt", receipt=receipt.stored())
    return receipt
