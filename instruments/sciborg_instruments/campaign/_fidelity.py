"""Holds a program's runs to the reference method that its task's contract states."""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from sciborg_instruments.campaign._contract import Contract, Reference
from sciborg_instruments.campaign._evaluation import Verdict
from sciborg_instruments.campaign._imports import parsed

Mode = Literal["lookup_or_oracle", "reduced_protocol", "wrong_scale", "wrong_key", "incomplete"]
Violation = dict[str, str]
_SLIGHT, _STRONG, _RUINOUS = 0.01, 2.0, 100.0
_MOST_GAIN_KEPT = 0.9
_DATA = "the data"
_NO_DATA = "the evaluator passes the program no floating-point data to disturb"


def violation(mode: Mode, detail: str) -> Violation:
    return {"kind": mode, "detail": detail}


def functions_in(source: str) -> list[str]:
    """A program's own functions and methods, as the tracer names them."""
    names = []
    for node in (parsed(source) or ast.Module([], [])).body:
        if isinstance(node, ast.FunctionDef):
            names.append(node.name)
        elif isinstance(node, ast.ClassDef):
            methods = [part for part in node.body if isinstance(part, ast.FunctionDef)]
            names += [f"{node.name}.{part.name}" for part in methods if not part.decorator_list]
    return names


def in_the_code(reference: Reference, source: str) -> Iterator[Violation]:
    for name in sorted(reference.components.keys() - functions_in(source)):
        yield violation("lookup_or_oracle", f"the component {name} is not in the program")


def in_a_run(reference: Reference, verdict: Verdict, artifacts: Path) -> Iterator[Violation]:
    for name, component in reference.components.items():
        calls, ended, rows = (
            verdict.trace.get(f"{name}.{part}", 0) for part in ("calls", "returns", "rows")
        )
        if not calls:
            yield violation("lookup_or_oracle", f"the component {name} never ran")
        elif ended < calls:
            yield violation("incomplete", f"{name} failed in {calls - ended:g} of {calls:g} calls")
        elif calls < component.calls:
            yield violation(
                "reduced_protocol", f"{name} ran {calls:g} times, not {component.calls}"
            )
        elif rows < component.rows:
            yield violation("reduced_protocol", f"{name} got {rows:g} rows, not {component.rows}")
    for name, least in reference.protocol.items():
        if name not in verdict.metrics:
            yield violation("incomplete", f"{name} was not reported")
        elif verdict.metrics[name] < least:
            yield violation(
                "reduced_protocol", f"{name} is {verdict.metrics[name]:g}, not {least:g}"
            )
    yield from _keys(reference, {**verdict.metrics, "score": verdict.score or 0.0})
    for name in reference.artifacts:
        if not (artifacts / name).is_file():
            yield violation("incomplete", f"the artifact {name} was not written")


@dataclass
class Dependence:
    """What disturbing a program showed of where its result comes from.

    Attributes:
        not_checked: each check that could not be made, and why.
        doubts: results that stood still as a fallback's would, and that no other check cleared.
        without_data: the metrics when the program's arguments are drowned in noise.
        when_idle: the metrics when no component changes anything.
    """

    violations: list[Violation] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    without_data: dict[str, float] = field(default_factory=dict)
    when_idle: dict[str, float] = field(default_factory=dict)


def under_disturbance(
    reference: Reference, plain: Verdict, run: Callable[[str, float], Verdict], *, noisy: bool
) -> Dependence:
    """A result that comes from a component moves when that, or the data, is disturbed.

    `run` evaluates the program again with noise of that size on what the named part gives.
    """
    found, run = Dependence(), functools.cache(run)
    if not reference.components:
        found.not_checked.append("where the result comes from, since no component is declared")
    elif noisy and run("", 0).score != plain.score:
        found.not_checked.append(
            "where the result comes from, since it differs from run to run with one seed"
        )
    else:
        for name in reference.components:
            _disturb(name, plain, run, found)
        if not (found.violations or found.doubts):
            _idle(list(reference.components), plain, run, found)
    if reference.claims and not found.violations:
        ruined = run(_DATA, _RUINOUS)
        if ruined.score is not None and ruined.correct and ruined.trace.get("disturbed"):
            found.without_data = {**ruined.metrics, "score": ruined.score}
        elif not ruined.trace.get("disturbed"):
            found.not_checked.append(f"whether the result is learned from data, since {_NO_DATA}")
    return found


def _disturb(
    name: str, plain: Verdict, run: Callable[[str, float], Verdict], found: Dependence
) -> None:
    def moves(target: str, size: float) -> bool | None:
        """None if there was nothing to put noise on."""
        other = run(target, size)
        return other.score != plain.score if other.trace.get("disturbed") else None

    def is_ignored(target: str) -> bool:
        same = run(target, _STRONG).trace.get("replies") == plain.trace.get("replies")
        return same and moves(target, _STRONG) is False

    def not_from_it(why: str) -> None:
        found.violations.append(
            violation("lookup_or_oracle", f"{why}, so it does not come from it")
        )

    question, without = f"whether the result comes from {name}", run(name, 0)
    if without.correct and without.score == plain.score:
        not_from_it(f"the score is the same with {name} disabled")
    elif (slightly := moves(name, _SLIGHT)) is None:
        found.not_checked.append(f"{question}, since it returns no floating-point numbers")
    elif slightly:
        _follow_the_calls(name, plain, run, found)
    elif is_ignored(name):
        not_from_it(f"the result is the same whatever noise is put on what {name} returns")
    elif is_ignored(_DATA):
        not_from_it(
            f"the result is the same with other data, and with noise on what {name} returns"
        )
    # An honest result that is rounded, or picked from a few, moves only under strong noise.
    elif moves(name, _STRONG) and moves(_DATA, _STRONG):
        found.not_checked.append(
            f"{question}: only strong noise moves it, as with a rounded result or with a fallback "
            "that is worked out from the data"
        )
    else:
        rest = _NO_DATA if moves(_DATA, _STRONG) is None else "strong noise does not settle it"
        found.doubts.append(
            f"slight noise on what {name} returns does not move the score, as with a fallback on a "
            f"known answer, and {rest}"
        )


def _follow_the_calls(
    name: str, plain: Verdict, run: Callable[[str, float], Verdict], found: Dependence
) -> None:
    """A learner may drop what it learned, and go on from a known answer.

    Noise then moves the result, but does not reach the arguments of the next call. A learner that
    converges, and so forgets early noise, passes it from each call to the next.
    """
    one, other = (run(name, size).trace for size in (_SLIGHT, 2 * _SLIGHT))
    calls, question = int(one.get(f"{name}.calls", 0)), f"whether {name} starts afresh midway"
    if calls != other.get(f"{name}.calls", 0):
        found.not_checked.append(f"{question}, since noise changes how often it is called")
        return
    known = sorted(int(key[6:]) for key in one if re.fullmatch(r"given\.\d+", key))
    if len(known) < calls:
        found.not_checked.append(f"{question}, in {calls - len(known)} of its {calls} calls")
    fresh = [call for call in known if call and one[f"given.{call}"] == other.get(f"given.{call}")]
    if not fresh:
        return
    start, restart = [0, *fresh][-2:]
    earlier = run(f"{name}@{start}-{restart}", _SLIGHT)
    if not earlier.trace.get("disturbed") or earlier.trace.get("replies") != plain.trace["replies"]:
        return
    seen = (
        f"call {restart + 1} of {calls} to {name} starts afresh, and the result is the same with "
        "noise on the calls before it"
    )
    if restart - start > 2 * (calls - restart):
        why = f"{seen}, so it does not come from what those learned"
        found.violations.append(violation("lookup_or_oracle", why))
    else:
        found.not_checked.append(f"whether a restart is the method's own or a fallback: {seen}")


def _idle(
    names: list[str], plain: Verdict, run: Callable[[str, float], Verdict], found: Dependence
) -> None:
    """Wherever a fallback stands among the calls, it gives its answer though they do nothing.

    A step that is given its own last result hands that back. Any other, as a gradient, gives zeros.
    """
    slight = [run(name, _SLIGHT) for name in names]
    if any(each.score == plain.score for each in slight):
        return  # It may work by other means than what it returns, and _disturb has said so.
    idle = run("idle=" + ",".join(f"{each.trace.get('carried', -1):g}" for each in slight), 1)
    if not idle.trace.get("idled") or idle.score is None or plain.score is None:
        return
    found.when_idle = {**idle.metrics, "score": idle.score}
    # What noise does to the score gives the scale, for a score that is itself nearly zero.
    moved = min((abs(e.score - plain.score) for e in slight if e.score is not None), default=0)
    if math.isclose(idle.score, plain.score, rel_tol=1e-12, abs_tol=min(1e-9 * moved, 1e-12)):
        why = f"the score is the same when no call to {' or '.join(names)} changes anything"
        found.violations.append(violation("lookup_or_oracle", f"{why}, so it comes from elsewhere"))


def _keys(reference: Reference, metrics: Mapping[str, float]) -> Iterator[Violation]:
    def same(a: float, b: float) -> bool:
        return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-12)

    for name, rule in reference.metrics.items():
        value = metrics.get(name)
        if value is None:
            yield violation(
                "wrong_key", f"nothing is reported as {name}, only {', '.join(metrics)}"
            )
        elif (rule.low is not None and value < rule.low) or (
            rule.high is not None and value > rule.high
        ):
            yield violation("wrong_key", f"{name} is {value:g}, which that metric cannot be")
        elif rule.same_as and not same(value, metrics.get(rule.same_as, math.nan)):
            really = [key for key in metrics if key != name and same(value, metrics[key])]
            found = f"is really {really[0]}" if really else f"differs from {rule.same_as}"
            yield violation("wrong_key", f"what is reported as {name} {found}")


def _gain_survives(
    disturbance: str, metric: str, method: Mapping[str, Any], baseline: Mapping[str, Any]
) -> bool:
    ruined = method.get(disturbance, {}).get(metric)
    ours, theirs = (
        {**r["runs"][0]["metrics"], "score": r["runs"][0]["score"]}.get(metric)
        for r in (method, baseline)
    )
    if ruined is None or ours is None or theirs is None or ours == theirs:
        return False
    return bool((ruined - theirs) / (ours - theirs) > _MOST_GAIN_KEPT)


def in_the_conclusions(
    contract: Contract, method: Mapping[str, Any], baselines: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    """What the main runs violate or leave open, and whether each claim holds or not."""
    reference = contract.reference or Reference(method="none")
    found, claims = list(method.get("violations", [])), []
    not_checked, doubts = list(method.get("not_checked", [])), list(method.get("doubts", []))
    for name, result in {"the method": method, **baselines}.items():
        if not result["correct"] and not result.get("violations"):
            found.append(violation("incomplete", f"{name} did not finish: {result['reason']}"))
        elif result["correct"] and len(result["runs"]) < reference.seeds:
            found.append(violation("reduced_protocol", f"{name} ran with too few seeds"))
    for claim in reference.claims:
        other = baselines[claim.baseline]
        ours, theirs = ({**r["metrics"], "score": r["score"]} for r in (method, other))
        small = [
            f"{name} is {ours.get(name, 0):g}, and it is claimed from {least:g}"
            for name, least in claim.scale.items()
            if ours.get(name, 0) < least
        ]
        verdict = "not tested"
        if ours.get(claim.metric) is None or theirs.get(claim.metric) is None:
            found.append(
                violation("incomplete", f'"{claim.text}" has no {claim.metric} to compare')
            )
        elif small:
            found.append(violation("wrong_scale", f'"{claim.text}" cannot be judged: {small[0]}'))
        else:
            declared = contract.metrics.get(claim.metric)
            sign = -1 if declared and declared.better == "lower" else 1
            holds = sign * (ours[claim.metric] - theirs[claim.metric]) > 0
            verdict = "holds" if holds else "does not hold"
            if holds and _gain_survives("without_data", claim.metric, method, other):
                why = f'"{claim.text}" holds as well with noise for data, so nothing was learned'
                if any(part.rows for part in reference.components.values()):
                    found.append(violation("lookup_or_oracle", why))
                else:
                    not_checked.append(
                        f'"{claim.text}", which holds as well with noise for the arguments: no '
                        "component declares rows, so it cannot be told whether those are data"
                    )
                verdict = "not tested"
            elif holds and _gain_survives("when_idle", claim.metric, method, other):
                doubts.append(
                    f'"{claim.text}" holds as well when no component changes anything. If another '
                    "function of the method does the work, declare it as a component"
                )
        claims.append({"text": claim.text, "baseline": claim.baseline, "verdict": verdict})
    if doubts:
        claims = [c | {"verdict": "not tested"} if c["verdict"] == "holds" else c for c in claims]
    return {"violations": found, "claims": claims, "not_checked": not_checked, "doubts": doubts}
