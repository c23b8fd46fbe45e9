"""Holds an assertion against every row of the files that it covers.

A sentence may leave open which run or key it means. Each choice is a reading. It is confirmed only
if it holds in every reading, and what is neither confirmed nor contradicted says so.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sciborg_instruments.audit._assertion import Assertion
from sciborg_instruments.audit._evidence import ALL, Quantity
from sciborg_instruments.audit._names import union
from sciborg_instruments.audit._report import Verdict
from sciborg_instruments.audit._wording import stems

_FEW = 0.25
_MOST_RESULTS = 500
_WORST_FIRST = ("wrong_direction", "lead", "unbound", "confirmed")
_NUMBERED = re.compile(r"(?i)run.?\d+")


@dataclass(frozen=True)
class Row:
    """`margin` is above 0 where the word, apart from any denial, is true of the two."""

    new: Quantity
    old: Quantity
    margin: float


def against_the_files(claim: Assertion) -> Verdict:
    if not claim.metrics:
        return Verdict("unbound", "it names no metric of the files")
    if claim.has_unknown_object or claim.has_unknown_exception:
        return Verdict("unbound", "it names something that no file is known to be")
    subjects = [mention.names for mention in claim.subjects]
    if claim.leading_group and claim.objects and not subjects:
        others = _group(claim, claim.leading_group, min(claim.objects[0].names))
        subjects = [frozenset([label]) for label in sorted(others)]
    verdicts = [
        _of_one(claim, runs, metrics, rivals)
        for runs in subjects or [frozenset()]
        for metrics in claim.metrics
        for rivals in [mention.names for mention in claim.objects] or [frozenset()]
    ]
    worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))
    # With so many values, a metric is one of single samples, and not of runs.
    is_raw = any(len(claim.names.by_metric[m]) > _MOST_RESULTS for ms in claim.metrics for m in ms)
    if (claim.is_of_some_rivals or is_raw) and worst.status == "wrong_direction":
        return Verdict("lead", worst.detail, worst.file)
    if condition := claim.unknown_condition:
        detail = f'no file is known to be "{condition[0]}". Elsewhere, {worst.detail}'
        if worst.status == "confirmed":
            return Verdict("unbound", detail, worst.file)
        if worst.status == "wrong_direction" and any(
            0 <= condition.start() - mention.end <= 1 for mention in claim.objects
        ):
            return Verdict("lead", detail, worst.file)
    return worst


def _group(claim: Assertion, words: re.Match[str] | None, own: str) -> frozenset[str]:
    """All the others. A run's own variants, such as its ablations, are none of its baselines."""
    names = claim.names
    others = names.in_the_paper(names.rivals(own)) - {own}
    if not (words and re.search("(?i)baseline|compet", words[0])):
        return others
    if _NUMBERED.fullmatch(own) or len(names.baselines) > 1:
        return others & names.baselines
    return frozenset(label for label in others - names.ours if not stems(own) <= stems(label))


def _of_one(
    claim: Assertion, runs: frozenset[str], metrics: frozenset[str], rivals: frozenset[str]
) -> Verdict:
    names, sentence = claim.names, claim.sentence
    quoted = [
        q
        for stated in sentence.values
        for q in stated.sources[:1]
        if not stated.is_rough
        and q.metric in metrics
        and not set(q.labels) & (rivals or names.baselines)
    ]
    is_guessed = not (runs or quoted or (claim.is_of_ours and names.ours))
    if not (runs or quoted) and not claim.is_extreme:
        is_about_results = re.search(r"(?i)result|conclu|discuss", sentence.passage.section)
        if rivals or claim.group or claim.is_of_ours or is_about_results:
            runs = frozenset(names.ours) or names.others(min(names.baselines, default=""))
    elif quoted and (not runs or len(runs) > 1):
        own = frozenset(label for q in quoted for label in q.labels if names.is_a_run(label))
        runs = own & runs or runs or own
    elif not runs and claim.is_of_ours:
        runs = frozenset(names.ours)
    settings = claim.settings
    if not settings and claim.extent == "unsaid":  # its numbers show where it is meant
        places = (label for q in quoted if runs & set(q.labels) for label in q.labels)
        settings = frozenset(places).difference(*map(names.rivals, runs), [ALL])
    readings: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    excepted: list[Row] = []
    for run in sorted(names.in_the_paper(runs)):
        for key, row in _rows(
            claim, run, metrics, rivals, settings and settings | claim.exceptions
        ):
            (excepted if claim.exceptions & set(row.new.labels) else readings[key]).append(row)
    if excepted and len(_split(claim, excepted)[0]) == len(excepted):
        detail = f"its exception is none: {excepted[0].new}, and {excepted[0].old}"
        return Verdict("wrong_direction", detail, excepted[0].new.file)
    if not readings:
        return Verdict("unbound", "what it compares is not clear, or which way is better")
    verdict = _weighed(claim, list(readings.values()), is_guessed=is_guessed)
    is_against_no_one = not (rivals or claim.group or claim.is_extreme or claim.is_denied)
    if verdict.status == "lead" and is_against_no_one and _has_a_named_subject(claim):
        # Whichever run it is meant against, it is false of nearly all.
        run = min(runs, default="")
        rows = [row for _, row in _rows(claim, run, metrics, _group(claim, None, run), settings)]
        holding = [row for row in rows if row.margin > 0]
        is_of_a_reference = any(
            (names.ours | names.baselines).intersection(row.old.labels) - set(row.new.labels)
            for row in holding
        )
        is_false = len(holding) <= _FEW * len(rows) and any(row.margin < 0 for row in rows)
        if is_false and not (is_of_a_reference or claim.is_loose or claim.is_partial):
            return Verdict("wrong_direction", verdict.detail, verdict.file)
    return verdict


def _has_a_named_subject(claim: Assertion) -> bool:
    """One row of a table, in the word's own clause. The other rows are then its rivals."""
    return (
        claim.names.stored is not None
        and len(claim.subjects) == 1
        and all(
            len(m.names) == 1 and not m.is_learned and claim.start <= m.start
            for m in claim.subjects
        )
    )


def _rows(
    claim: Assertion,
    run: str,
    metrics: frozenset[str],
    rivals: Collection[str],
    settings: frozenset[str],
) -> Iterator[tuple[tuple[str, ...], Row]]:
    names, is_of_all = claim.names, claim.is_extreme or bool(claim.group)
    if is_of_all:
        rivals = _group(claim, claim.group, run)
        rivals -= union(claim.subjects) if len(claim.subjects) > 1 else frozenset()
    elif not rivals:
        rivals = names.others(run) if run in names.baselines else names.baselines
        if not rivals and _has_a_named_subject(claim):
            rivals = _group(claim, None, run)
    for metric in sorted(metrics):
        sign = claim.sentence.sign_of(claim.word, metric)
        for new in names.by_metric[metric] if sign else ():
            if run not in new.labels or ALL in new.labels or not names.fits(new, settings):
                continue
            rows = {
                label: Row(new, old, sign * (new.value - old.value))
                for label in sorted(rivals)
                if (old := names.with_label(new, label))
            }
            if is_of_all and claim.extent == "mean":
                yield from (((run, metric), row) for row in rows.values())
            elif is_of_all and rows:  # the closest rival decides
                pick = max if claim.is_denied and _denies_each(claim) else min
                yield (run, metric), pick(rows.values(), key=lambda row: row.margin)
            else:
                yield from (((run, metric, label), row) for label, row in rows.items())


def _denies_each(claim: Assertion) -> bool:
    """ "Does not beat any baseline", as against "does not beat all baselines"."""
    return bool(claim.group and not re.match("(?i)all|every|each|both", claim.group[0]))


def _split(claim: Assertion, rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The rows for it and against it. A tie is for a denial, and otherwise neither."""
    if claim.is_denied:
        return [r for r in rows if r.margin <= 0], [r for r in rows if r.margin > 0]
    ties_count = claim.is_loose or claim.is_extreme
    holding = [r for r in rows if r.margin > 0 or (ties_count and not r.margin)]
    return holding, [r for r in rows if r.margin < 0]


def _holds(claim: Assertion, rows: Sequence[Row]) -> bool | None:
    """None where the rows are mixed, and the words do not say how many must agree."""
    holding, failing = map(len, _split(claim, rows))
    match claim.extent:
        case "counted":
            return holding == claim.count[0] if len(rows) == claim.count[1] else None
        case "most":
            return True if 2 * holding > len(rows) else False if failing > holding else None
        case "some" | "not every":
            return True if holding else False if failing else None
        case "mean":
            sums: dict[frozenset[str], float] = defaultdict(float)
            for row in rows:
                sums[frozenset(row.old.labels).difference(row.new.labels)] += row.margin
            return all(total > 0 for total in sums.values()) != claim.is_denied
        case "every" if failing:
            return False
    return True if holding == len(rows) else False if failing and not holding else None


def _weighed(claim: Assertion, readings: Sequence[Sequence[Row]], *, is_guessed: bool) -> Verdict:
    # A metric in which all runs tie, as at a ceiling, is not the one that is meant.
    readings = [rows for rows in readings if any(row.margin for row in rows)] or readings
    outcomes = [_holds(claim, rows) for rows in readings]
    rows = [row for reading in readings for row in reading]
    holding, failing = _split(claim, rows)
    shown = ((holding or rows) if all(outcomes) else (failing or rows))[0]
    detail = f"{shown.new}, and {shown.old}"
    detail += f". It holds in {len(holding)} of {len(rows)} rows" * (len(rows) > 1)
    if all(outcomes):
        if is_guessed:
            return Verdict("unbound", f"it does not name the run that it is about: {detail}")
        return Verdict("confirmed", detail, shown.new.file)
    share = len(holding) / (len(holding) + len(failing) or 1)
    is_vague = claim.is_extreme or claim.group or claim.is_partial or claim.extent != "unsaid"
    is_against = all(outcome is False for outcome in outcomes) or (
        not is_vague and share <= _FEW and False in outcomes and not any(outcomes)
    )
    # With nothing named to compare with, it may be another variant and not the baseline.
    has_a_baseline = union(claim.sentence.labels) & claim.names.baselines
    has_a_rival = claim.is_extreme or claim.objects or claim.group or has_a_baseline
    if is_against and (has_a_rival or claim.is_of_ours) and not claim.is_loose:
        return Verdict("wrong_direction", detail, shown.new.file)
    return Verdict("lead" if is_against or share < 0.5 else "unbound", detail, shown.new.file)
