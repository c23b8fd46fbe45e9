"""Says what is wrong with how a workflow's run went, if anything is."""

from __future__ import annotations

import inspect
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, Refused, SciborgError, brief, describe
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.model import LabModel
from sciborg_graph._lab.monitor import Monitor
from sciborg_graph._lab.properties import Property, check_properties
from sciborg_graph.testing._finding import Finding, Move
from sciborg_graph.testing._ordeal import ASKED, KILLED, KILLS, MOST_STEPS, Ending, Mishap, Ordeal
from sciborg_graph.testing._probe import CRASH_BEFORE

Fault = tuple[str, str]
"""The kind of a finding, and its text."""


class Judge:
    def __init__(self, lab: Lab, holds: Any) -> None:
        given = list(holds) if isinstance(holds, list | tuple) else [holds] * (holds is not None)
        self._own: list[Callable[[Ending], Any]] = [each for each in given if callable(each)]
        more = [each for each in given if not callable(each)]
        check_properties(more, lab.instruments)
        self._model = LabModel(lab)
        self._monitor = Monitor(self._model, [*lab.properties, *more])

    def finding(self, run: Ordeal, plain: Sequence[Ordeal]) -> Finding | None:
        """`plain` are undisturbed runs on the same inputs."""
        if run.ran_out == "time" or is_rejected(run):
            return None
        for kind, text in (*self._in_itself(run), *self._replayed(run, plain)):
            return _finding(kind, text, run)
        for kind, text in self._by_the_properties(run, plain):
            return _finding(kind, text, run)
        return None

    def _in_itself(self, run: Ordeal) -> Iterator[Fault]:
        record, error = run.record, run.error
        replays = any(mishap.what in (*KILLS, ASKED) for mishap in run.struck)
        if run.wavered:
            yield (
                "replay",
                f"It is not safe to replay: once approved, {run.wavered}",
            )
        if run.ran_out:
            yield "error", f"It had not ended after {MOST_STEPS:,} steps, or as many questions"
        if isinstance(error, InputError):
            kind, opening = (
                ("replay", "It is not safe to replay") if replays else ("error", "It fails")
            )
            yield kind, f"{opening}: {error}"
        if error is not None and not _follows_from_ours(error):
            place = traceback.extract_tb(error.__traceback__)[-1]
            yield "error", f"It raises {describe(error)} ({place.name}, line {place.lineno})"
        missed = next((step for step in record.steps if step.outcome != "done"), None)
        if not run.struck and missed and record.status != "done":
            kind = "refusal" if missed.outcome == "refused" else "driver"
            yield (
                kind,
                f"With nothing going wrong, {missed.call_text()} is not done: {missed.reason}",
            )
        if record.status != "done" and record.left_active and not _has_a_fault(run):
            yield (
                "stop",
                f"It is {record.status}, and leaves {', '.join(record.left_active)} active",
            )

    def _replayed(self, run: Ordeal, plain: Sequence[Ordeal]) -> Iterator[Fault]:
        """A kill or a pause must change nothing, if two undisturbed runs are the same."""
        steps = run.record.steps
        if not run.struck or len(plain) < 2 or not all(map(self._loses_nothing, run.struck)):
            return
        expected, again = (self._effects(each) for each in plain[:2])
        if expected != again or _readings(plain[0]) != _readings(plain[1]):
            return
        if any(step.outcome == "failed" for step in steps) or plain[0].record.status != "done":
            return
        done = self._effects(run)
        for words, differing in (("also", done - expected), ("never", expected - done)):
            for call in differing:
                yield (
                    "replay",
                    f"It is not safe to replay: it {words} sends {call}, unlike a run that is left alone",
                )
        if run.record.status != "done":
            yield (
                "replay",
                f"It is not safe to replay: it ends as {run.record.status}, and not as done",
            )

    def _loses_nothing(self, mishap: Mishap) -> bool:
        if mishap.what in (KILLED, ASKED, CRASH_BEFORE):
            return True
        name, _, command = mishap.at.partition(".")
        declared = self._model.machines[name].commands[command] if name else None
        return mishap.what in KILLS and not (
            declared is None or declared.returns or declared.outcomes
        )

    def _effects(self, run: Ordeal) -> Counter[str]:
        physical = (s for s in run.record.steps if s.consequence in ("reversible", "irreversible"))
        return Counter(
            s.call_text() for s in physical if s.outcome == "done" and s.command != "stop"
        )

    def _by_the_properties(self, run: Ordeal, plain: Sequence[Ordeal]) -> Iterator[Fault]:
        monitor, history, record = self._monitor, self._monitor.start, run.record
        for states, step, prediction in self._trace(run):
            found = monitor.follow(history, states, step.instrument, step.command, prediction)
            if isinstance(found, Property):
                yield "property", f"{step.call_text()} breaks the property that {found.text}"
                return
            history = found
        for broken in monitor.broken_at_the_end(run.last):
            is_owed = broken.after_a_failure and record.status in ("failed", "refused")
            if record.status == "done" or (is_owed and not self._was_kept_from(run, plain, broken)):
                yield (
                    "property",
                    f"It ends as {record.status} without the property that {broken.text}",
                )
        mishaps = list(map(in_words, run.struck))
        lab, result = monitor.view(run.last), record.result
        ending = Ending(record.status, run.inputs, lab, run.sent, mishaps, result, record)
        for holds in self._own:
            name = (inspect.getdoc(holds) or getattr(holds, "__name__", "")).partition("\n")[0]
            name = "Your property" if name == "<lambda>" else f"The property {brief(name, 200)}"
            try:
                verdict = holds(ending)
            except AssertionError as error:
                yield "property", f"{name} does not hold: {error}".rstrip(": ")
            except Exception as error:
                raise InputError(
                    f"{name} raised {describe(error)}, for a run that is {record.status}."
                ) from error
            else:
                if verdict is not None and not verdict:
                    yield "property", f"{name} does not hold"

    def _trace(self, run: Ordeal) -> Iterator[tuple[dict[str, Snapshot], Receipt, Prediction]]:
        states = dict(run.first)
        for step in (step for step in run.record.steps if step.instrument in states):
            name = step.instrument
            before = Snapshot.from_json(step.before) if step.before else states[name]
            after = Snapshot.from_json(step.after) if step.after else before
            if step.outcome == "done":
                prediction = Prediction(step.args, after, after)
                with suppress(Refused):
                    during = (
                        self._model.machines[name].predict(before, step.command, step.args).during
                    )
                    prediction = replace(prediction, during=during)
                yield states | {name: before}, step, prediction
            states[name] = after

    def _was_kept_from(self, run: Ordeal, plain: Sequence[Ordeal], broken: Any) -> bool:
        """Whether a step that failed is itself one that makes it true, or false."""
        mends = {
            (step.instrument, step.command)
            for each in plain[:1]
            for states, step, prediction in self._trace(each)
            if broken.is_true(self._monitor.view(states))
            != broken.is_true(self._monitor.view(states | {step.instrument: prediction.after}))
        }
        missed = {(s.instrument, s.command) for s in run.record.steps if s.outcome != "done"}
        return bool(mends & missed) or _has_a_fault(run)


def is_rejected(run: Ordeal) -> bool:
    """The workflow turned its inputs down before any step, which is its right."""
    is_on_purpose = isinstance(run.error, InputError | ValueError) and run.subject.protocol is None
    return not run.record.steps and (
        is_on_purpose or (run.record.status == "refused" and not run.struck)
    )


def in_words(mishap: Mishap) -> str:
    if mishap.at:
        return f"at call {mishap.nth} of {mishap.at}, {mishap.what}"
    return mishap.what if mishap.what == ASKED else f"at approval {mishap.nth}, {mishap.what}"


def _follows_from_ours(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, SciborgError) or _follows_from_ours(error.__context__)
    )


def _has_a_fault(run: Ordeal) -> bool:
    is_offline = any("offline" in mishap.what for mishap in run.struck)
    return is_offline or any(state.fault for state in run.last.values())


def _readings(run: Ordeal) -> list[str]:
    return sorted(_json.dumps([step.command, step.result]) for step in run.record.steps)


def _finding(kind: str, text: str, run: Ordeal) -> Finding:
    steps = run.record.steps
    moves = tuple(
        Move(s.instrument, s.command, s.args, None if s.outcome == "done" else s.outcome)
        for s in steps
    )
    mishaps = [[mishap.what, mishap.at, mishap.nth] for mishap in run.struck]
    lines = [text.rstrip(".")] + [f"Inputs: {_json.dumps(run.inputs)}"] * bool(run.inputs)
    lines += [f"Mishap: {in_words(mishap)}" for mishap in run.struck]
    return Finding(kind, ".\n  ".join(lines), moves, {"inputs": run.inputs, "mishaps": mishaps})
