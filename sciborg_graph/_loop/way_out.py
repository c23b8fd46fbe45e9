"""The one way out of a run, whether it ends or pauses: make the lab safe, read it back, and say so."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import (
    Busy,
    PauseAsked,
    PersonNeeded,
    SciborgError,
    StepFailed,
    Stopped,
    StorageError,
    Unreadable,
    describe,
)
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._declaration.snapshot import Snapshot, Unread
from sciborg_graph._gate import world
from sciborg_graph._gate.device import Device, observe_all, observe_promptly
from sciborg_graph._gate.emergency import stop_claimed
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._gate.pausing import record_as_asked
from sciborg_graph._gate.people import question_from
from sciborg_graph._journal import locks
from sciborg_graph._journal.entries import (
    Ended,
    EndedAs,
    Paused,
    PausedAs,
    Review,
    Stopping,
    Task,
    Verdict,
)
from sciborg_graph._journal.record import not_checked, owed_lines
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._loop.state import RunState
from sciborg_graph._report.account import Account, account_of
from sciborg_graph._report.closing import close
from sciborg_graph._report.summary import notices, summarise
from sciborg_graph._text.wording import Prose

_NO_RESULT = ("run", "machines", "receipts", "messages", "summary", "verdict")


@dataclass(frozen=True)
class Ending:
    """Why the loop has given up, which can only make the receipts' verdict worse.

    A model that is `stuck` fails a run that would be done. So does an answer that was `withheld`,
    if nothing ran. A request that is `unmet` makes such a run refused. What `text` would quote of a
    model is in `prose`, which is shown as not checked.
    """

    status: Literal["", "done", "refused", "failed", "stopped", "stuck", "withheld", "unmet"] = ""
    text: str = ""
    prose: str = ""


@dataclass(frozen=True)
class _Left:
    """The lab as the run leaves it."""

    state: Json
    active: list[str]
    stops: dict[str, str | None] | None
    lines: list[str]


def finish(
    held: HeldRun, scope: str, state: RunState, ending: Ending, review: Review | None = None
) -> Ended:
    """End a run or a child. Unless the run is done, it stops what it made active."""
    if recorded := held.ledger.get(Ended, scope):
        return recorded
    account = replace(account_of(held, scope), unused=(review and review.unused) or ())
    status = _status(account, ending.status or state.get("verdict"))
    if status == "stopped":
        held.request_stop()
    only = _switched_on_by_search(held, account) if status == "done" else None
    left = _leave(held, scope, make_safe=not scope and (only is None or bool(only)), only=only)
    besides = [*notices(account.steps), *left.lines, *owed_lines(_owed(held, scope))]
    besides += () if scope else held.memory.notices()
    summary = summarise(account, ending.text, state.get("summary"))
    closing = close(summary, review, besides, bool(left.stops), ending.prose)
    ended = Ended(
        status=status,
        answer=closing.answer,
        claims=closing.claims,
        written_by="model" if closing.by_a_model else "engine",
        set_apart=closing.by_a_model or None,
        comment=closing.comment,
        suggestion=closing.suggestion,
        result=_json.plain(state.get("result") or {}, float),
        state=left.state,
        stops=left.stops,
        left_active=left.active,
    )
    return held.record(scope, ended)


def end_or_pause(held: HeldRun, state: RunState) -> None:
    """For code that has come to its end. If it went on without a step that was held up, it pauses."""
    for _, cause in held.memory.held_up.values():
        if isinstance(
            cause, PersonNeeded | PauseAsked | Busy | Unreadable | Stopped | StorageError
        ):
            pause(held, cause)
            return
    finish(held, "", state, Ending())


def stated_in(output: Any) -> RunState:
    """What a graph's final state says of the run. One with no `result` is itself the result."""
    state = dict(output) if isinstance(output, Mapping) else {}
    own = {k: v for k, v in state.items() if k not in _NO_RESULT and not k.startswith("__")}
    result = state.get("result", {} if "sciborg" in state else own)
    summary, verdict = state.get("summary"), state.get("verdict")
    return {
        "result": dict(result)
        if isinstance(result, Mapping)
        else own
        if result is not None
        else {},
        "summary": summary if isinstance(summary, str) else None,
        "verdict": verdict if isinstance(verdict, str) else None,
    }


def pause(held: HeldRun, cause: BaseException) -> Paused:
    """Record why a run cannot go on now. It stays resumable, so this must not raise.

    A run that waits for a person, or is paused by one, leaves the lab as it is. Any other stops
    what it made active, or all that it holds if it was stopped, has lost its ledger, or has met an
    error that is not ours.
    """
    question = cause.question if isinstance(cause, PersonNeeded) else None
    if isinstance(cause, Stopped | StorageError) or not isinstance(cause, SciborgError):
        held.request_stop()
    status = _paused_as(held, cause)
    lost, stays = isinstance(cause, StorageError), status in ("waiting", "paused")
    owed = _owed(held, "")
    if question and not owed and not lost:
        earlier = held.store.ledger.last(held.id, Paused)
        owed = (earlier.body.owed if earlier and earlier.body.waiting == question else None) or []
    left = _leave(held, "", make_safe=not stays, waiting=stays, lost=lost)
    text = "The run was stopped." if status == "stopped" else describe(cause)
    told: list[str] = []
    with suppress(StorageError):
        told = [] if lost else held.memory.notices()
    if lost:
        text += f" Steps may have run: `sciborg show {held.id}` lists them once it is back."
    elif status != "waiting":
        with suppress(StorageError):
            account = account_of(held)
            text = summarise(account, text, resumable=True).text
            status = (
                "failed" if isinstance(cause, Unreadable) and not account.nothing_ran else status
            )
    verdict = _verdict_behind(held, question) if status == "waiting" and question else None
    prose = verdict.prose if verdict else None
    if verdict and prose:
        text = _engines_part(held, verdict, text)
    addresses = filter(None, (device.driver.address for device in held.devices.values()))
    is_real = stays and not all(map(locks.is_private, addresses))
    lines = [text, *told, *left.lines, *owed_lines(None if stays else owed)]
    checked = "\n".join(filter(None, lines))
    paused = Paused(
        status=status,
        answer=checked + not_checked(prose, None) if checked else prose or "",
        comment=prose,
        owed=owed or None,
        waiting=question,
        state=left.state,
        stops=left.stops,
        last_stop=held.last_stop if is_real else None,
        left_active=left.active,
    )
    with suppress(StorageError):
        if held.ledger.get(Ended) is not None:
            return paused
        if isinstance(cause, PauseAsked):
            record_as_asked(held, paused)
        else:
            held.record(None, paused)
    return paused


def _verdict_behind(held: HeldRun, question: Json) -> Verdict | None:
    with suppress(StorageError):
        return held.ledger.get(Verdict, question_from(question).key)
    return None


def _engines_part(held: HeldRun, verdict: Verdict, asked: str) -> str:
    """Of what a person is asked. One short question, before anything has run, stands alone."""
    prose = verdict.prose or ""
    if verdict.question is None:
        return asked.replace(f"{prose}\n", "", 1)
    account = account_of(held)
    is_one_line = prose.endswith("?") and prose.isprintable()
    if (
        is_one_line
        and len(Prose(prose).sentences()) == 1
        and not (account.steps or verdict.findings)
    ):
        return ""
    so_far = summarise(account, "The model has a question.", resumable=True).text
    return f"{so_far}\n{verdict.findings or ''}".rstrip()


def _switched_on_by_search(held: HeldRun, account: Account) -> set[str]:
    """The step that would have switched one off is lost if its plan was given up."""
    names = set()
    for step in account.steps:
        if (
            step.instrument in held.devices
            and step.after
            and (step.added or step.instrument in names)
        ):
            is_active = held.devices[step.instrument].machine.is_active
            if not is_active(Snapshot.from_json(step.after)):
                names.discard(step.instrument)
            elif step.added and step.before and not is_active(Snapshot.from_json(step.before)):
                names.add(step.instrument)
    return names


def _owed(held: HeldRun, scope: str) -> list[str]:
    under_way = (run for its, run in held.programs.items() if its.startswith(scope))
    return [statement for run in under_way for statement in run.interpreter.owed()]


def _status(account: Account, asked: str | None) -> EndedAs:
    status = account.status
    if asked == "stopped":
        return "stopped"
    if asked == "refused" and all(step.outcome == "refused" for step in account.unmet):
        return "refused"
    if asked == "unmet" and status == "done":
        return "refused"
    gave_nothing = asked == "stuck" or (asked == "withheld" and not account.steps)
    return "failed" if asked == "failed" or (status == "done" and gave_nothing) else status


def _paused_as(held: HeldRun, cause: BaseException) -> PausedAs:
    if isinstance(cause, PersonNeeded | PauseAsked):
        asked: PausedAs = "waiting" if isinstance(cause, PersonNeeded) else "paused"
        return "stopped" if held.stop_requested() else asked
    if isinstance(cause, Stopped) or not isinstance(cause, Exception):
        return "stopped"
    if isinstance(cause, StepFailed) and cause.receipt and cause.receipt.outcome == "refused":
        return "refused"
    return "refused" if isinstance(cause, Busy | Unreadable) else "failed"


def _leave(
    held: HeldRun,
    scope: str,
    *,
    make_safe: bool,
    only: Collection[str] | None = None,
    waiting: bool = False,
    lost: bool = False,
) -> _Left:
    """No device waits on the ledger for its stop, and with a ledger that is `lost` none is asked of it."""
    leased, everything = held.leased(), held.stop_requested()
    ours = [d for d in leased if make_safe and d.recall().activated_by == held.identity]
    ours = [device for device in ours if only is None or device.name in only]
    behind = world.left_behind(held) if make_safe or everything else []
    if (to_stop := leased if everything else ours) or behind:
        stopping = Background(held.halt if everything else lambda: held.stop_devices(ours))
        others = Background(lambda: stop_claimed(held.home, behind))
        with suppress(SciborgError):
            if not (lost or scope):
                held.record(None, Stopping(devices=[device.name for device in to_stop]))
        stopping.within(math.inf)
        for report in others.within(math.inf):
            held.stops[_as_it_was(report.name)] = replace(report, name=_as_it_was(report.name))
    try:
        states, unheard = (observe_all(leased), {}) if lost else _read_back(held, scope)
    except StorageError:
        states, unheard = observe_all(leased), {}
    stops = {} if scope else held.stops
    unstopped = {name for name, report in stops.items() if report.failure}
    for device in () if scope else leased:
        now = states.get(device.name) or device.observe()
        device.leave(now, unsafe=waiting or device.name in unstopped)
    named = {n: _how_active(held.devices[n], now, n in unstopped) for n, now in states.items()}
    named |= {name: "as far as is known" for name, was_active in unheard.items() if was_active}
    for device in () if scope else leased:
        if not device.is_in_flight() and (why := device.leave_off()):
            named[device.name] = "; ".join(filter(None, [named.get(device.name), why]))
    active = [(name, f"{name} ({how})") for name, how in named.items() if how]
    kept = () if scope else (record.read() for record in world.left_behind(held))
    active += [(memory.name, _as_it_was(memory.name)) for memory in kept if memory]
    lines = [problem for report in stops.values() if (problem := report.problem)]
    if stopped := [name for name, report in stops.items() if not report.problem]:
        lines.append(f"Stopped {', '.join(stopped)}.")
    if active:
        lines.append(f"Still active: {', '.join(text for _, text in active)}.")
    faulted = [n for n, now in states.items() if now.fault and not isinstance(now, Unread)]
    if faulted:
        lines.append(f"Faulted until it is reset: {', '.join(faulted)}.")
    if unknown := [name for name, was_active in unheard.items() if not was_active]:
        lines.append(f"Not used, and slow to answer, so perhaps active: {', '.join(unknown)}.")
    return _Left(
        {name: state.to_json() for name, state in states.items()},
        list(dict.fromkeys(name for name, _ in active)),
        {name: report.problem for name, report in stops.items()} or None,
        lines,
    )


def _read_back(held: HeldRun, scope: str) -> tuple[dict[str, Snapshot], dict[str, bool]]:
    """The states. Also, of each that can be active and was not waited for, whether it last was."""
    devices, unheard = _visible(held, scope), {}
    used = {*held.relied_on, *held.memory.instruments(), *(d.name for d in held.leased())}
    states = observe_promptly(devices, used)
    for device in (device for device in devices if device.name not in states):
        memory = device.recall()
        known = device.restore(memory.state)
        states[device.name] = Unread(known.states, known.data, "it was slow to answer")
        if device.machine.instrument.active_states:
            unheard[device.name] = bool(memory.activated_by) or device.machine.is_active(known)
    return states, unheard


def _as_it_was(name: str) -> str:
    return f"{name} (at its earlier address)"


def _visible(held: HeldRun, scope: str) -> list[Device]:
    task = held.ledger.get(Task, scope) if scope else None
    names = held.lab.with_teams((task and task.instruments) or held.devices)
    return [held.devices[name] for name in names if name != CALCULATOR]


def _how_active(device: Device, state: Snapshot, did_not_stop: bool) -> str | None:
    """Its active states, or why it may be in one. None if it is not."""
    machine = device.machine
    if not machine.instrument.active_states:
        return None
    if machine.is_active(state) and not isinstance(state, Unread):
        now = machine.layout.with_ancestors(state.states)
        return ", ".join(name for name in machine.instrument.active_states if name in now)
    if device.is_in_flight():
        return "perhaps: a call may still land"
    if isinstance(state, Unread) or not device.reads_back:
        memory = device.recall() if device.lease else None
        in_doubt = memory and memory.activated_by and memory.intent
        return (
            "as far as is known" if did_not_stop or in_doubt or machine.is_active(state) else None
        )
    return None
