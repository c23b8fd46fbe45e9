"""Decides a step that has an intent and no receipt: by its server, its device, or a person."""

from __future__ import annotations

import itertools
import math
import time
from contextlib import suppress

from sciborg_graph._base.errors import DeviceError
from sciborg_graph._base.threads import Background
from sciborg_graph._declaration import readback
from sciborg_graph._declaration.driver import KeyedDriver
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._gate import people, world
from sciborg_graph._gate.attempt import Attempt, Returned
from sciborg_graph._gate.connection import SETTLING_POLL
from sciborg_graph._journal.entries import Answer, Doubt, Question
from sciborg_graph._journal.receipt import Receipt

_SERVER, _READ_BACK, _PERSON = "its server", "read-back", "person"


class _CannotSay(Exception):
    """Neither the server nor the device shows what became of the step."""


def settle(attempt: Attempt) -> Receipt | None:
    """None means that it never ran, and may be tried again. Raises PersonNeeded."""
    held = attempt.held
    if not attempt.physical:
        attempt.void("it is safe to repeat")
        return None
    if attempt.is_the_last_command() and (ended := attempt.device.recall().unrecorded):
        receipt = Receipt.from_json(ended)
        seen = Snapshot.from_json(receipt.after) if receipt.after else None
        return attempt.write(receipt, attempt.state_now(ran=True), seen)
    doubt = held.ledger.get(Doubt, attempt.name)
    returned = Returned(**doubt.returned) if doubt and doubt.returned else None
    number, asked, answer = _last_question(attempt)
    if answer is None and not world.is_redeclared(held, attempt.device):
        with suppress(_CannotSay):
            if isinstance(attempt.device.driver, KeyedDriver):
                return _by_its_server(attempt, attempt.device.driver)
        with suppress(_CannotSay):
            return _by_read_back(attempt, returned)
    now = _state_shown(attempt)
    shown = Snapshot.from_json(asked.state) if asked and asked.state else None
    # A command may have landed late, after the person had looked.
    moved = shown is not None and bool(readback.differences(attempt.machine, shown, now))
    if asked is None or (moved and (answer is None or answer.settle == "not_done")):
        asked = _question(attempt, number + (asked is not None), doubt, now)
    if attempt.irreversible:
        attempt.ask_before_again("the same step is in doubt, and may have run")
    answer = people.ask(held, asked)
    if attempt.irreversible:
        attempt.ask_before_again(None)
    if answer.settle == "done":
        return attempt.settled_as_done(_PERSON, returned)
    if answer.settle == "not_done":
        attempt.void(_PERSON, shown)
        return None
    held.halted_by = "a step ran only in part"
    attempt.stop()
    found = attempt.likeness()
    is_known = found is not None and not (found.as_before and found.as_expected)
    changes_nothing = not readback.differences(attempt.machine, attempt.before, attempt.expected)
    fault = None if is_known or changes_nothing else f"{attempt.command.name} ran only in part"
    return attempt.failed("it ran only in part", "partly", fault=fault, settled_by=_PERSON)


def _last_question(attempt: Attempt) -> tuple[int, Question | None, Answer | None]:
    ledger, last = attempt.held.ledger, None
    for number in itertools.count():
        asked = ledger.get(Question, attempt.key.doubt(attempt.intent.attempt, number))
        if asked is None:
            break
        last = asked
    return max(0, number - 1), last, ledger.get(Answer, last.key) if last else None


def _state_shown(attempt: Attempt) -> Snapshot:
    now = attempt.device.observe()
    return Snapshot(now.states, now.data, now.fault)


def _question(attempt: Attempt, number: int, doubt: Doubt | None, now: Snapshot) -> Question:
    call = attempt.draft("in_doubt", units=attempt.units).call_text()
    why = doubt.error if doubt else "the run ended in it"
    if world.is_redeclared(attempt.held, attempt.device):
        unsure = "The instrument is not declared as it was, so its state does not settle that"
    elif not attempt.device.reads_back:
        unsure = "The device reports nothing"
    elif not attempt.is_untouched():
        unsure = "The device has been stopped or used since, so its state does not settle that"
    else:
        unsure = "The device's state does not prove which"
    text = f"{call} may or may not have run: {why}. {unsure}."
    if attempt.device.cut_short(attempt.before) != attempt.before:
        text += " It can end part-way: say not-done only if none of it ran, and if unsure, partly."
    if attempt.device.reads_back:
        text += f"\nBefore it: {attempt.machine.show_state(attempt.before)}."
        text += f"\nWhen asked: {attempt.machine.show_state(now)}."
    return Question(
        key=attempt.key.doubt(attempt.intent.attempt, number),
        kind="doubt",
        text=text,
        instrument=attempt.device.name,
        command=attempt.command.name,
        args=attempt.intent.args,
        state=now.to_json(),
    )


def _by_its_server(attempt: Attempt, driver: KeyedDriver) -> Receipt | None:
    intent = attempt.intent
    task = Background(lambda: driver.outcome_of(intent.command, intent.args, attempt.job))
    if not task.wait(math.inf, attempt.held.stop_requested):
        attempt.job.cancel()
        attempt.held.check_stop()
    if isinstance(task.error, DeviceError):
        return attempt.failed(str(task.error), "driver", settled_by=_SERVER)
    if task.error is not None:
        raise _CannotSay
    if (outcome := task.result()) is None:
        attempt.void(_SERVER)
        return None
    return attempt.settled_as_done(_SERVER, attempt.take(outcome))


def _by_read_back(attempt: Attempt, returned: Returned | None) -> Receipt | None:
    if not attempt.is_untouched() or attempt.device.is_in_flight():
        raise _CannotSay
    if returned is not None:
        with suppress(DeviceError):
            after, problems = attempt.read_back(attempt.expected_after(returned))
            if not problems:
                return attempt.done(after, returned, settled_by=_READ_BACK)
        raise _CannotSay
    _wait_until_idle(attempt)
    verdict = attempt.verdict()
    if verdict == "done":
        return attempt.settled_as_done(_READ_BACK)
    if verdict == "failed":
        attempt.stop()
        reason = "it was interrupted, and did not finish"
        return attempt.failed(reason, "partly", settled_by=_READ_BACK)
    # A reading that shows nothing may only be slow, so that is never enough to send one again.
    if verdict is None or attempt.irreversible:
        raise _CannotSay
    attempt.void(_READ_BACK)
    return None


def _wait_until_idle(attempt: Attempt) -> None:
    machine = attempt.machine
    if machine.is_active(attempt.expected) or machine.is_active(attempt.before):
        return
    deadline = time.monotonic() + machine.timeout(attempt.command, attempt.expected)
    while machine.is_active(attempt.device.observe()):
        attempt.held.check_stop()
        if time.monotonic() > deadline:
            attempt.stop()
            return
        attempt.progress(None, f"waiting for {attempt.command.name} to end")
        time.sleep(SETTLING_POLL)
