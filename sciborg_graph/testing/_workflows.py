"""Checks a workflow or a protocol: generated inputs, with a mishap at each of its steps in turn."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from random import Random
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException
from pydantic import PydanticUserError, TypeAdapter, ValidationError, create_model
from typing_extensions import get_type_hints

from sciborg_graph._agent import Agent
from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.parameter import inlined
from sciborg_graph.testing._budget import Budget
from sciborg_graph.testing._check import Target, as_lab, describe
from sciborg_graph.testing._finding import Finding, Report
from sciborg_graph.testing._judging import Judge, is_rejected
from sciborg_graph.testing._ordeal import (
    ASKED,
    DECLINED,
    KILLS,
    MISHAPS,
    STOPPED,
    TELLING,
    Mishap,
    Ordeal,
    Subject,
)
from sciborg_graph.testing._shapes import Maker, drawn, quietly, themes

_SECONDS_TO_SHRINK, _SECONDS_A_RUN = 10.0, 30.0


def check_workflow(
    lab: Target,
    workflow: Any = None,
    *,
    protocol: str | os.PathLike[str] | None = None,
    complete: bool = False,
    inputs: Any = None,
    holds: Any = None,
    answer: Any = True,
    examples: int = 12,
    runs: int = 400,
    seconds: float = 40.0,
    seed: int = 0,
    skip_waits: bool = True,
    replay: Json | None = None,
) -> Report:
    """Run a workflow or a protocol on simulators, through faults, declines, stops and kills.

    Args:
        lab: its properties are checked in every run. No real device is used.
        workflow: a `StateGraph`, compiled or not, or a function from `Nodes` to one.
        protocol: its text or its `Path`, in place of a workflow, perhaps to `complete`.
        inputs: a dictionary of values and Hypothesis strategies, a strategy of dictionaries, or a
            pydantic model or `TypedDict`. By default they are made from a graph's `input_schema`.
        holds: a function of an `Ending` that asserts, or returns whether it is right. It may also
            be a property, or a list of both.
        answer: the reply to the graph's own interrupts, or a function of their text.
        examples: how many sets of inputs to make.
        runs: how many runs to make at most, in at most `seconds` of CPU time.
        skip_waits: whether a plain wait takes no time. Turn it off if a simulator needs that time.
        replay: a finding's `case`, to run that alone.
    """
    if (workflow is None) == (protocol is None):
        raise InputError("Give a workflow or a protocol.")
    if isinstance(workflow, str | os.PathLike):
        raise InputError("Give a protocol as protocol=…, and a workflow as a graph or a function.")
    if min(examples, runs) < 1 or not seconds > 0:
        raise InputError("examples, runs and seconds must be more than 0.")
    subject = Subject(as_lab(lab), workflow, protocol, complete, answer, skip_waits)
    trials = _Trials(subject, Judge(subject.lab, holds), runs, seconds)
    if replay is not None:
        try:
            case = replay["inputs"], tuple(Mishap(*each) for each in replay["mishaps"])
        except (KeyError, TypeError):
            raise InputError(f"replay needs a finding's case, and not {brief(replay)}.") from None
        return trials.report(trials.finding(*case))
    strategy = _strategy(_declared_inputs(subject) if inputs is None else inputs, examples)
    given = {_json.dumps(each): each for each in drawn(strategy, 3 * examples, seed)}
    for case in trials.cases(list(given.values())[:examples], Random(seed)):
        if finding := trials.finding(*case):
            return trials.report(trials.shrunk(finding, strategy, 3 * examples, seed))
    return trials.report(trials.never_done() or trials.incomplete())


def workflow_test(lab: Target, workflow: Any = None, **options: Any) -> Callable[[], None]:
    """A pytest test: `test_assay = workflow_test(lab, assay)`. It takes `check_workflow`'s options."""

    def test() -> None:
        __tracebackhide__ = True
        if not (report := check_workflow(lab, workflow, **options)).passed:
            raise AssertionError("\n\n".join(describe(report, as_lab(lab), None)))

    return test


Case = tuple[Json, tuple[Mishap, ...]]


class _Trials:
    def __init__(self, subject: Subject, judge: Judge, runs: int, seconds: float) -> None:
        self._subject, self._judge, self._runs = subject, judge, runs
        self._seconds, self._budget = seconds, Budget(seconds)
        self._plain: dict[str, list[Ordeal]] = {}
        self._counts: Counter[str] = Counter()
        self._untried = self._untried_inputs = 0
        self._left_active: dict[str, Json] = {}
        self._owed: list[Case] = []

    def cases(self, inputs: list[Json], random: Random) -> Iterator[Case]:
        """Every input undisturbed, the most telling mishaps, the others, and two at a time."""
        for number, given in enumerate(inputs):
            is_early = self._budget.used < self._seconds / 4
            if not number or (is_early and self._counts["runs"] < self._runs / 2):
                yield given, ()
            else:
                self._untried_inputs += 1
        plain = [runs[0] for runs in self._plain.values() if runs[0].calls and not runs[0].ran_out]
        # The run with the most kinds of step goes first, and of those the shortest.
        plain.sort(key=lambda run: (-len(set(run.calls)), len(run.calls)))
        singles = [[(run.inputs, (each,)) for each in self._mishaps(run)] for run in plain]
        others = [case for cases in singles[1:] for case in cases]
        random.shuffle(others)
        pairs = [
            (cases[0][0], tuple(case[1][0] for case in random.sample(cases, 2)))
            for cases in singles
            for _ in range(len(cases) // 4)
        ]
        first = singles[0] if singles else []
        telling = [case for case in first if _is_telling(case[1][0])]
        rest = first[len(telling) :]
        mixed = itertools.zip_longest(rest[::3], rest[1::3], rest[2::3], others, pairs)
        planned = [*telling, *(case for turn in mixed for case in turn if case)]
        self._untried, self._owed = len(planned), [*telling]
        for case in planned:
            if self._budget.is_spent or self._counts["runs"] >= self._runs:
                return
            self._untried -= 1
            yield case

    def _mishaps(self, run: Ordeal) -> list[Mishap]:
        """The first call of each command goes before its later ones, and an irreversible one first."""
        steps = (step for step in run.record.steps if step.consequence == "irreversible")
        lasting = {f"{step.instrument}.{step.command}" for step in steps}
        counts = Counter(sorted(run.calls, key=lambda at: at not in lasting))
        places = [
            (at, nth)
            for nth in range(1, max(counts.values()) + 1)
            for at in counts
            if nth <= counts[at]
        ]
        approvals = sum(step.approved_by is not None for step in run.record.steps)
        found = [(0, Mishap(ASKED))] * bool(approvals)
        found += [(2 * nth - 2, Mishap(DECLINED, "", nth)) for nth in range(1, approvals + 1)]
        for rank, what in enumerate(MISHAPS):
            found += [(rank + 2 * (nth - 1), Mishap(what, at, nth)) for at, nth in places]
        found.sort(key=lambda each: (not _is_telling(each[1]), each[1].at not in lasting, each[0]))
        return [mishap for _, mishap in found]

    def finding(self, inputs: Json, mishaps: tuple[Mishap, ...]) -> Finding | None:
        plain = self._plain.setdefault(_json.dumps(inputs), [])
        replays = any(mishap.what in (*KILLS, ASKED) for mishap in mishaps)
        while len(plain) < 1 + replays:
            plain.append(self._run(inputs, ()))
        return self._judge.finding(self._run(inputs, mishaps) if mishaps else plain[0], plain)

    def _run(self, inputs: Json, mishaps: tuple[Mishap, ...]) -> Ordeal:
        run = Ordeal(self._subject, inputs, mishaps)
        run.run(max(self._seconds / 2, _SECONDS_A_RUN))
        self._counts.update(runs=1, steps=len(run.calls), slow=run.ran_out == "time")
        for name in run.record.left_active if run.record.status == "done" else ():
            self._left_active.setdefault(name, inputs)
        if run.ran_out != "time":
            self._owed = [case for case in self._owed if case != (inputs, mishaps)]
        for what in (mishap.what for mishap in run.struck if mishap.what != ASKED):
            kind = {DECLINED: "declines", STOPPED: "stops"}.get(what, "faults")
            self._counts["kills" if what in KILLS else kind] += 1
        return run

    def shrunk(self, finding: Finding, strategy: Any, count: int, seed: int) -> Finding:
        """Fewer and earlier mishaps, and then Hypothesis's simpler inputs, for the same kind of bug."""
        budget, best = Budget(_SECONDS_TO_SHRINK), finding

        def case() -> Case:
            stored: Any = best.case
            return stored["inputs"], tuple(Mishap(*each) for each in stored["mishaps"])

        def fails(inputs: Json, mishaps: tuple[Mishap, ...]) -> bool:
            nonlocal best
            found = None if budget.is_spent else self.finding(inputs, mishaps)
            best = found if found and found.kind == finding.kind else best
            return best is found

        while any(fails(case()[0], simpler) for simpler in _simpler(case()[1])):
            pass
        failing = {_json.dumps(case()[0])}
        has_met_it = False

        @hypothesis.seed(seed)
        @quietly(count, hypothesis.Phase.generate, hypothesis.Phase.shrink)
        @hypothesis.given(strategy)
        def shrink(inputs: Json) -> None:
            nonlocal has_met_it
            if _json.dumps(inputs) in failing or (has_met_it and fails(inputs, case()[1])):
                has_met_it = True
                failing.add(_json.dumps(inputs))
                raise _Fails

        with suppress(_Fails, HypothesisException):
            shrink()
        return best

    def never_done(self) -> Finding | None:
        """A check in which nothing ran to its end has shown nothing."""
        plain = [runs[0] for runs in self._plain.values()]
        if any(run.record.status == "done" and run.record.steps for run in plain):
            return None
        why = "it is too slow, so give its simulators a fast clock" if plain[0].ran_out else ""
        text = f"No run sent a step and ended as done: {why or plain[0].record.answer}"
        return Finding("unreachable", text, (), {"inputs": plain[0].inputs, "mishaps": []})

    def incomplete(self) -> Finding | None:
        """Nor has one whose time ran out before its kills and faults. Few `runs` are a choice."""
        if not self._owed or self._counts["runs"] >= self._runs:
            return None
        text = (
            f"Its time ran out with {len(self._owed)} of the most telling mishaps untried, so it "
            f"is not checked. Give it more than {self._seconds:g} seconds, or faster simulators"
        )
        return Finding("incomplete", text)

    def report(self, finding: Finding | None) -> Report:
        counts = {
            k: self._counts[k] for k in ("runs", "steps", "faults", "declines", "stops", "kills")
        }
        report = Report(
            [finding] if finding else [], coverage={"runs": counts | {"inputs": len(self._plain)}}
        )
        if rejected := sum(is_rejected(runs[0]) for runs in self._plain.values()):
            report.notes.append(f"It turned down {rejected} of {len(self._plain)} sets of inputs.")
        if self._counts["slow"]:
            report.notes.append(f"{self._counts['slow']} runs were too slow, and were not judged.")
        for name, inputs in self._left_active.items():
            given = f", as with the inputs {_json.dumps(inputs)}" * bool(inputs)
            report.notes.append(
                f"It can end as done with {name} still active{given}. "
                "If it must not, say so with an AtEnd property."
            )
        if self._untried_inputs and not finding:
            report.notes.append(
                f"Its time or its runs left {self._untried_inputs} sets of inputs untried."
            )
        if self._untried and not finding:
            owed = f", {len(self._owed)} of them among the most telling" * bool(self._owed)
            report.notes.append(
                f"Its time or its runs ran out with {self._untried} cases of mishaps untried{owed}."
            )
        return report


class _Fails(Exception):
    pass


def _is_telling(mishap: Mishap) -> bool:
    return mishap.nth == 1 and mishap.what in (*TELLING, ASKED, DECLINED)


def _simpler(mishaps: tuple[Mishap, ...]) -> Iterator[tuple[Mishap, ...]]:
    for at, mishap in enumerate(mishaps):
        yield (*mishaps[:at], *mishaps[at + 1 :])
        if mishap.nth > 1:
            yield (*mishaps[:at], Mishap(mishap.what, mishap.at), *mishaps[at + 1 :])


def _declared_inputs(subject: Subject) -> Any:
    built = subject.workflow
    if callable(built) and not hasattr(built, "builder"):
        with Agent(subject.lab) as agent:
            built = built(agent.nodes)
    builder: Any = getattr(built, "builder", built)
    schema = getattr(builder, "input_schema", None)
    return {} if schema is None or schema is builder.state_schema else schema


def _strategy(inputs: Any, examples: int) -> Any:
    if isinstance(inputs, Mapping):
        each = {k: v if isinstance(v, st.SearchStrategy) else st.just(v) for k, v in inputs.items()}
        inputs = st.fixed_dictionaries(each)
    elif isinstance(inputs, type):
        inputs = st.sampled_from(_made_from(inputs, examples))
    if not isinstance(inputs, st.SearchStrategy):
        raise InputError(
            f"inputs must be a dictionary, a strategy or a model, not {brief(inputs)}."
        )
    return inputs.map(_json.plain)


def _made_from(kind: type, count: int) -> list[Json]:
    try:
        if issubclass(kind, dict):  # pydantic reads typing's own TypedDict only from Python 3.12
            hints: Any = {k: (v, ...) for k, v in get_type_hints(kind, include_extras=True).items()}
            kind = create_model(kind.__name__, **hints)
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        fields = inlined(adapter.json_schema()).get("properties", {})
    except (PydanticUserError, NameError, RecursionError):
        raise InputError(
            f"No inputs can be made from {kind.__name__}. Give them as inputs=…"
        ) from None
    maker, found = Maker(), {}
    for number, theme in enumerate(itertools.islice(themes(), 200)):
        made = maker.arguments(fields, theme, number // 3)
        with suppress(ValidationError):
            adapter.validate_python(made)
            found[_json.dumps(made)] = made
    if not found:
        raise InputError(f"No inputs that were made fit {kind.__name__}. Give them as inputs=…")
    made_in_order = list(found.values())
    return made_in_order[: count // 2] + made_in_order[count // 2 :: 3][: count - count // 2]
