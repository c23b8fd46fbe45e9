"""The safety kit's front door."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._lab.lab import CALCULATOR, Lab
from sciborg_graph.testing._checking import Checking
from sciborg_graph.testing._finding import Report
from sciborg_graph.testing._replay import write_replay
from sciborg_graph.testing._values import Strategies

Target = Instrument | type[Instrument] | Lab
BOUND, EXAMPLES, SECONDS = 30_000, 15, 20.0


def explore(target: Target, *, bound: int = BOUND, strategies: Strategies | None = None) -> Report:
    """Search the reachable states of an instrument or a lab, trying up to `bound` steps."""
    with closing(Checking(as_lab(target), bound, strategies)) as work:
        work.judge_reach()
        return work.report


def mutate(
    target: Target, *, bound: int = BOUND, strategies: Strategies | None = None
) -> list[str]:
    """The guards and interlocks whose loss no invariant or property notices.

    Each is "instrument.command: guard", or "interlock: reason".
    """
    with closing(Checking(as_lab(target), bound, strategies)) as work:
        work.mutate()
    return [
        (
            "interlock: {guard}" if row.get("interlock") else "{instrument}.{command}: {guard}"
        ).format_map(row)
        for row in work.report.mutations
        if row["verdict"] == "unnoticed"
    ]


def check(
    target: Target,
    *,
    bound: int = BOUND,
    examples: int = EXAMPLES,
    seconds: float = SECONDS,
    seed: int = 0,
    hardware: bool = False,
    strategies: Strategies | None = None,
) -> Report:
    """Everything that `sciborg check` does: search, drive the drivers, and mutate the rules.

    Args:
        target: an instrument, its class, or a lab.
        bound: how many steps the search may try, for each group of interlocked instruments.
        examples: how many random sequences go to the drivers.
        seconds: how much CPU time the drivers get at most.
        seed: chooses those sequences.
        hardware: drive `driver()`, and not `simulator()`. Real devices will move.
        strategies: your own arguments, as a Hypothesis strategy or a list, by
            "instrument.command.argument". By "instrument.command", each value holds all of them.
    """
    with closing(Checking(as_lab(target), bound, strategies)) as work:
        work.drive(examples, seconds, seed, hardware)
        if work.report.passed:
            work.mutate()
        return work.report


def instrument_test(
    target: Target,
    *,
    bound: int = BOUND,
    examples: int = EXAMPLES,
    seconds: float = SECONDS,
    seed: int = 0,
    hardware: bool = False,
    out: str | os.PathLike[str] | None = None,
    strategies: Strategies | None = None,
) -> Callable[[], None]:
    """A pytest test: `test_kettle = instrument_test(Kettle)`. It is `check`, without mutation.

    A failure gives the fewest steps that show the bug, and writes their plan under `out`, which
    is a temporary folder by default.
    """

    def test() -> None:
        __tracebackhide__ = True
        with closing(Checking(as_lab(target), bound, strategies)) as work:
            work.drive(examples, seconds, seed, hardware)
        if not work.report.passed:
            raise AssertionError("\n\n".join(describe(work.report, work.lab, out)))

    return test


def describe(report: Report, lab: Lab, out: str | os.PathLike[str] | None) -> list[str]:
    """Each finding as text, with the command that replays it. This writes the files for that."""
    texts, folder = [], None
    for number, finding in enumerate(report.findings, 1):
        texts.append(str(finding))
        if finding.case is not None:
            texts[-1] += f"\n  Replay: replay={finding.case!r}"
        elif finding.plan["steps"]:
            folder = folder or Path(out or tempfile.mkdtemp(prefix="sciborg-bugs-"))
            how = "Replay" if finding.replays else "Without what is in brackets"
            texts[-1] += f"\n  {how}: {write_replay(finding, lab, folder / str(number))}"
    return texts


def as_lab(target: Target) -> Lab:
    if isinstance(target, type) and issubclass(target, Instrument):
        target = target()
    if isinstance(target, Instrument):
        words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", type(target).__name__)
        name = "_".join(words).lower()[:30].strip("_")
        return Lab({name if name[:1].isalpha() and name != CALCULATOR else "device": target})
    if not isinstance(target, Lab):
        raise InputError(f"Give an Instrument, its class or a Lab, not {brief(target)}.")
    return target
