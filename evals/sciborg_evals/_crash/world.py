"""Two users of one bench, and all that can befall their runs. After each thing, the rules are checked."""

from __future__ import annotations

import multiprocessing
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from sciborg_evals._crash import rules
from sciborg_evals._crash.bench import Fault, Hardware, Logged
from sciborg_evals._crash.jobs import Asked, Style, go_on_and_be_killed
from sciborg_evals._crash.rules import History, Replied
from sciborg_graph import InputError, Step, stop_everything

Mishap = Fault | Literal["kill between", "stop", "lost checkpoints"]
MISHAPS: tuple[Mishap, ...] = (*get_args(Fault), "kill between", "stop", "lost checkpoints")
STEPS = (
    Step("heater", "switch_on"),
    Step("heater", "switch_off"),
    Step("pump", "dose", {"volume": 1.0}),
    Step("pump", "dose", {"volume": 500.0}),
    Step("dropper", "drop", {"well": 1}),
    Step("dropper", "drop", {"well": 2}),
    Step("pump", "drain"),
    Step("heater", "stop"),
)
PRELOAD = [__name__, "sciborg_evals._crash.warm"]


multiprocessing.set_forkserver_preload(PRELOAD)


class Broken(AssertionError):
    """A rule does not hold."""


class World:
    """Its methods raise Broken. It sets SCIBORG_LOCKS to a folder of its own until it is closed."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.hardware = folder, Hardware(folder)
        self.runs: list[History] = []
        self.tally: Counter[str] = Counter()
        self._locks_before = os.environ.get("SCIBORG_LOCKS")
        os.environ["SCIBORG_LOCKS"] = str(folder / "locks")

    def close(self) -> None:
        del os.environ["SCIBORG_LOCKS"]
        if self._locks_before is not None:
            os.environ["SCIBORG_LOCKS"] = self._locks_before

    def unended(self) -> list[History]:
        return [run for run in self.runs if run.record is None or run.record.resumable]

    def waiting(self) -> list[History]:
        return [run for run in self.runs if run.record and run.record.status == "waiting"]

    def ask(self, user: int, style: Style, steps: list[Step], yes: bool) -> History:
        places = str(self.folder), str(self.folder / f"home{user}")
        asked = Asked(f"run{len(self.runs)}", *places, style, tuple(steps), yes)
        self.runs.append(History(asked))
        return self.runs[-1]

    def go_on(self, run: History, mishap: Mishap | None = None, count: int = 1) -> None:
        """Begin or resume a run, with a mishap at its `count`-th command or event."""
        asked, begun, events = run.asked, run.record is not None, 0
        was_over = run.record is not None and not run.record.resumable

        def stop_at_an_event(_: object) -> None:
            nonlocal events
            events += 1
            if mishap == "stop" and events == count:
                self._stop(1 - int(asked.home[-1]))
                self.tally["stop"] += 1

        if mishap in get_args(Fault):
            self.hardware.arm(mishap, count)  # type: ignore[arg-type]
        if mishap == "lost checkpoints" and begun:
            self.tally[mishap] += 1
            for path in Path(asked.home).glob("checkpoints.sqlite*"):
                path.unlink()
        if mishap in ("kill before", "kill after", "kill between"):
            at_event = count if mishap == "kill between" else 0
            killed = self._in_another_process(asked, begun, at_event)
            self.tally[mishap] += killed and mishap == "kill between"
        else:
            with asked.agent(stop_at_an_event) as agent:
                asked.go_on(agent, begun)
        could_read = not self.hardware.now()["dropping"]
        if not self.hardware.calm() and mishap in get_args(Fault):
            self.tally[str(mishap)] += 1
        for each in (run, *self.waiting()):
            self._look(each)
        if not was_over:
            self._hold(run, rules.broken_on_leaving(run, self.hardware.now(), could_read))
        self._check()

    def reply(self, run: History, approve: bool) -> None:
        """To the question that it waits on. The person settles a doubt by the device's own log."""
        question = run.record.waiting if run.record else None
        assert question is not None  # noqa: S101 - only a waiting run is given
        given: dict[str, Any] = {"yes" if approve else "no": True}
        if question["kind"] == "doubt":
            [step] = [s for s in run.record.steps if s.outcome == "in_doubt"] if run.record else []
            ran = any((e.run, e.key) == (run.asked.id, step.key) for e in self.hardware.log())
            given, approve = {"settle": "done" if ran else "not-done"}, False
        with run.asked.agent() as agent:
            agent.reply(run.asked.id, question=question["key"], **given)
        run.replies.append(Replied(question, approve, len(self.hardware.log())))
        self._look(run)

    def reply_late(self, run: History, which: int) -> None:
        """A yes to a question that the run once showed, and is not waiting on now."""
        now = (run.record.waiting if run.record else None) or {}
        old = [q for q in run.shown if q["key"] != now.get("key")]
        if not old:
            return
        self.tally["stale approval"] += 1
        with run.asked.agent() as agent, suppress(InputError):
            agent.reply(run.asked.id, yes=True, question=old[which % len(old)]["key"])
            self._hold(run, ["rule 6: a reply to another question was taken"])

    def change_the_script(self, run: History) -> None:
        """Run a script again with a step put before the rest, so that its keys have moved."""
        if run.asked.style != "script" or run.record is None or not run.record.steps:
            return
        first = run.record.steps[0]
        if first.key != "call1" or first.command == "stop":
            return
        self.tally["changed script"] += 1
        other = Step("pump", "dose", {"volume": 7.0})
        changed, before = replace(run.asked, steps=(other, *run.asked.steps)), self.hardware.log()
        with changed.agent() as agent, suppress(InputError), agent.open(changed.id) as again:
            again.call(other.instrument, other.command, other.args)
            self._hold(run, ["rule 1: a key came again with other arguments, and was answered"])
        if any(entry.run for entry in self.hardware.log()[len(before) :]):
            self._hold(run, ["rule 1: a key came again with other arguments, and was sent"])
        self._look(run)

    def stop(self, user: int) -> None:
        self.tally["stop"] += 1
        by_a_run, was_waiting = self.hardware.now()["on_by"], self.waiting()
        status = self._stop(user)
        for run in self.runs:
            self._look(run)
        if by_a_run and self.hardware.now()["on"]:
            raise Broken(f"rule 4: stop is {status}, and the heater of {by_a_run} is on")
        for run in (run for run in was_waiting if run in self.waiting()):
            self._hold(run, ["rule 4: it is still waiting after a stop"])
        self._check()

    def by_hand(self, what: Literal["heater", "pump"]) -> None:
        """Nobody could tell a hand's doing from a step's that is in doubt, so it waits for those."""
        steps = (step for run in self.runs if run.record for step in run.record.steps)
        if any(step.instrument == what and step.outcome == "in_doubt" for step in steps):
            return
        self.tally["outside change"] += 1
        toggle = "switch_off" if self.hardware.now()["on"] else "switch_on"
        self.hardware.do(
            Logged(what, toggle if what == "heater" else "drain", {}, None, None, False)
        )

    def _stop(self, user: int) -> str:
        return stop_everything(home=self.folder / f"home{user}").status

    def _in_another_process(self, asked: Asked, begun: bool, at_event: int) -> bool:
        arguments = asked, begun, os.environ["SCIBORG_LOCKS"], at_event
        context = multiprocessing.get_context("forkserver")
        process = context.Process(target=go_on_and_be_killed, args=arguments)
        process.start()
        process.join()
        if (process.exitcode or 0) > 0:
            raise Broken(f"{asked} ended in an exception")
        return process.exitcode != 0

    def _look(self, run: History) -> None:
        with run.asked.agent() as agent, suppress(InputError):
            run.record = agent.record(run.asked.id)
        if run.record and run.record.waiting and run.record.waiting not in run.shown:
            run.shown.append(run.record.waiting)

    def _check(self) -> None:
        log = self.hardware.log()
        for run in self.runs:
            self._hold(run, rules.broken(run, log))
        in_conversation = [run for run in self.runs if run.record and run.asked.style != "script"]
        ids = Counter(
            (run.asked.home, step.receipt)
            for run in in_conversation
            for step in (run.record.steps if run.record else ())
            if step.receipt
        )
        if twice := [receipt for receipt, count in ids.items() if count > 1]:
            raise Broken(f"rule 1: a conversation has the receipts {twice} twice")

    def _hold(self, run: History, found: Any) -> None:
        if problem := next(iter(found), None):
            asked, answer = run.asked, run.record.answer if run.record else ""
            steps = [f"{step.command}{[*step.args.values()]}" for step in asked.steps]
            raise Broken(f"{problem}\n{asked.id}, a {asked.style} of {steps}:\n{answer}")
