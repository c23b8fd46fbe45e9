"""An answer written from the receipts alone."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt, already_so, one_line
from sciborg_graph._protocol.table import Extreme, Table
from sciborg_graph._report.account import NOT_RUN_LISTED, Account
from sciborg_graph._report.answer import Checked
from sciborg_graph._report.claims.wording import listed, often
from sciborg_graph._report.workflow_summary import add_summary

_LISTED = 12
_FIRST_LINES, _LAST_LINES = 100, 20  # all that a model may send, within its usual budget
_LONGEST_CALL = 100
_LONGEST_VALUE = 300
_NOTICE = "notice"


def summarise(
    account: Account, opening: str = "", workflows: str | None = None, *, resumable: bool = False
) -> Checked:
    """With the `workflows` own summary, the steps that ran are counted and not listed."""
    summary = Checked(f"{opening}\n" if opening else "")
    done = [step for step in account.steps if step.outcome == "done"]
    if workflows or account.table.rows:
        summary.text += _lines([*_tally(done), *_added(account.steps)])
    if workflows:
        add_summary(summary, str(workflows), account.steps)
    elif account.table.rows:
        _add_table(summary, account.table, done)
    else:
        _add_steps(summary, done)
        summary.text += _lines(_added(account.steps))
    summary.text += _lines(shortfall(account, resumable=resumable))
    if account.nothing_ran and not account.table.rows:
        summary.text += "Nothing has run yet.\n" if resumable else "Nothing ran.\n"
    if simulated := list(dict.fromkeys(step.instrument for step in done if step.simulated)):
        summary.text += f"This was a simulation of {', '.join(simulated)}.\n"
    summary.text = summary.text.rstrip()
    return summary


def shortfall(account: Account, *, resumable: bool = False) -> list[str]:
    """A line for whatever did not run, whoever writes the rest of the answer."""
    missed = account.unmet or [step for step in account.steps if account.nothing_ran]
    lines = [_miss(step) for step in missed[:NOT_RUN_LISTED]]
    if len(missed) > len(lines):
        lines.append(f"{len(missed) - len(lines):,} more were not done: `sciborg show` lists them.")
    lines += [
        f"{_miss(step)} The protocol went on." for step in account.passed_over[:NOT_RUN_LISTED]
    ]
    if (more := len(account.passed_over) - NOT_RUN_LISTED) > 0:
        lines.append(f"It went on after {more:,} more that were not done.")
    if account.repeats:
        lines.append(
            f"An only_while condition failed {often(account.repeats)}. Its block's rows so far were dropped."
        )
    keys = {step.key for step in (*missed, *account.passed_over)}
    retried = [step for step in account.steps if step.outcome == "failed" and step.key not in keys]
    lines += [f"{_miss(step)} The same step was done later." for step in retried[:_LISTED]]
    needless = [step for step in account.steps if already_so(step) and step.key not in keys]
    if names := [step.call_text() for step in needless if not step.added]:
        lines.append(f"Not sent, since it was so already: {'; '.join(names[:_LISTED])}.")
    if account.not_run_count:
        more = account.not_run_count - len(account.not_run)
        names_left = "; ".join([*account.not_run, *[f"and {more:,} more"] * bool(more)])
        lines.append(f"{'Not run yet' if resumable else 'Did not run'}: {names_left}.")
    if account.unused:
        lines.append(f"Of the request, no step used: {', '.join(account.unused[:NOT_RUN_LISTED])}.")
    return lines


def _tally(done: Sequence[Receipt]) -> Iterator[str]:
    """How often each command ran, in a sentence for each instrument."""
    calls: dict[tuple[str, str], list[Receipt]] = {}
    for step in (step for step in done if not step.added):
        calls.setdefault((step.instrument, step.command), []).append(step)
    by_count: dict[str, dict[int, list[str]]] = {}
    for (instrument, _), steps in calls.items():
        by_count.setdefault(instrument, {}).setdefault(len(steps), []).append(_called(steps))
    for instrument, groups in by_count.items():
        parts = [
            f"{_units.listed(names)}{' ran' * (not n)} {often(count)}{' each' * bool(names[1:])}"
            for n, (count, names) in enumerate(groups.items())
        ]
        has_lists = any(names[1:] for names in groups.values())
        yield f"On {instrument}, {'; '.join(parts) if has_lists else _units.listed(parts)}."


def _called(steps: Sequence[Receipt]) -> str:
    """Their command, with a setting's values if those never changed: no table has them then."""
    first = steps[0]
    call = first.call_text().removeprefix(f"{first.instrument}.")
    is_fixed = first.consequence == "reversible" and all(step.args == first.args for step in steps)
    return call if first.args and is_fixed and len(call) <= _LONGEST_CALL else first.command


def _added(steps: Sequence[Receipt]) -> Iterator[str]:
    """What follows the last step that was asked for is no prerequisite of anything."""
    last = max((n for n, step in enumerate(steps) if not step.added), default=len(steps))
    parts = {"as prerequisites": steps[:last], "after the last step": steps[last:]}
    for when, part in parts.items():
        if names := dict.fromkeys(s.command for s in part if s.added and s.outcome == "done"):
            yield f"Added {when}: {', '.join(names)}."


def _repeats(done: Sequence[Receipt]) -> list[str]:
    """A line for each sample that had an irreversible step more than once. Rows do not add those up."""
    acts: dict[tuple[str, str, str], list[str]] = {}
    for step in (step for step in done if step.consequence == "irreversible"):
        held = (step.before or {}).get("data", {})
        sample = ", ".join(
            f"{name} {_units.show(value)}"
            for name, value in step.result.items()
            if type(value) in (int, str) and held.get(name) == value
            if f"result.{name}" not in step.units
        )
        acts.setdefault((step.instrument, step.command, sample), []).append(str(step.receipt))
    return [
        one_line(f"With {sample}, {name}.{command} ran {often(len(each))} [{listed(each)}].")
        for (name, command, sample), each in acts.items()
        if sample and each[1:]
    ]


def _miss(step: Receipt) -> str:
    if step.outcome == "refused":
        call = step.call_text()[:_LONGEST_VALUE] if step.args else step.instrument
        return f"{call}: {step.reason}"
    verdict = "is in doubt" if step.outcome == "in_doubt" else "failed"
    return f"{step.call_text()} {verdict}: {step.reason}."


def _add_table(summary: Checked, table: Table, done: Sequence[Receipt]) -> None:
    summary.text += f"{table.text()}\n"
    beside = _not_in(table, done)
    is_whole = not any(set(step.result) & set(table.columns[-1:]) for step in beside)
    if repeats := _repeats(done):
        lines = [*repeats[:_LISTED], "A reading of such a sample is of all that came before it."]
        summary.text += _lines(lines)
    ends = table.ends() if is_whole and len(table.rows) > 2 and not repeats else []
    if ends and not _was_set(ends[0].column, done):
        summary.text += f"{' '.join(map(_extreme, ends))}\n"
    if not table.is_even:
        summary.text += "The rounds did not all run the same steps: `sciborg show` lists each.\n"
    _add_lines(summary, beside)


def _extreme(found: Extreme) -> str:
    rows = "the row" if found.rows == 1 else f"{found.rows:,} rows, the first"
    return (
        f"The {found.end} {found.column} was {found.value}, in {rows} with "
        f"{_units.listed(found.where)}."
    )


def _was_set(column: str, done: Sequence[Receipt]) -> bool:
    name = column.rpartition(".")[2]
    return any(name in step.args or (name in step.result and not _measures(step)) for step in done)


def _measures(step: Receipt) -> bool:
    """Whether its result has more than what it set, as a frame has and a move has not."""
    if step.consequence != "reversible":
        return bool(step.result)
    return not set(step.result) <= {*step.args, *(step.after or {}).get("data", ())}


def _not_in(table: Table, done: Sequence[Receipt]) -> list[Receipt]:
    """The results and settings that came after its last row, such as a fit of it. Where nobody chose
    its rows, also each earlier measurement that it leaves out."""
    cited = {receipt for row in table.receipts for receipt in row}
    last = max((n for n, step in enumerate(done) if step.receipt in cited), default=-1)

    def is_shown(place: int, step: Receipt) -> bool:
        if cited and place > last:
            return bool(step.result or step.args)
        return _measures(step) and (table.by_rounds or not cited)

    return [
        step
        for n, step in enumerate(done)
        if not (step.added or StepKey(step.key).outer or step.receipt in cited)
        if is_shown(n, step)
    ]


def _add_steps(summary: Checked, done: Sequence[Receipt]) -> None:
    # A step that fans out speaks for the steps inside it.
    keys = {step.key for step in done if step.result}
    # A specialist's own steps say more than its answer, which repeats them.
    done = [step for step in done if (step.command, *step.result) != ("delegate", "answer")]
    asked_for = [step for step in done if StepKey(step.key).outer not in keys and not step.added]
    if len(asked_for) > _FIRST_LINES + _LAST_LINES:
        summary.text += _lines([f"{len(done):,} steps ran.", *_tally(done)])
    _add_lines(summary, asked_for)


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _add_lines(summary: Checked, steps: Sequence[Receipt]) -> None:
    """Of many, the start and the end, as of a table."""
    first, rest = steps[:_FIRST_LINES], steps[_FIRST_LINES:]
    for step in first:
        _add_line(summary, step)
    if len(rest) > _LAST_LINES:
        summary.text += f"… {len(rest) - _LAST_LINES:,} more steps: `sciborg show` lists them.\n"
    for step in rest[-_LAST_LINES:]:
        _add_line(summary, step)


def notices(steps: Sequence[Receipt]) -> list[str]:
    """What results say must reach the user, such as their sources, whoever writes the answer."""
    found = {
        text[: 5 * _LONGEST_VALUE]: step.receipt
        for step in steps
        if step.outcome == "done" and isinstance(text := step.result.get(_NOTICE), str)
    }
    return [f"{text} [{receipt}]" for text, receipt in found.items()][-_LISTED:]


def _add_line(summary: Checked, step: Receipt) -> None:
    def claim(kind: str, text: str, **support: object) -> None:
        span = {"start": len(summary.text), "end": len(summary.text) + len(text)}
        summary.claims.append(
            {"kind": kind, "text": text, **span, "source": step.receipt, **support}
        )
        summary.text += text

    claim("action", step.call_text())
    summary.text += f" ended in {step.branch}" if step.branch and step.unexpected else " done"
    joint = ": "
    for name, value in step.result.items():
        unit = step.units.get(f"result.{name}", "")
        shown, longest = _units.show(value, unit), _LONGEST_VALUE * (5 if type(value) is str else 1)
        if value is None or name == _NOTICE:
            continue
        if len(shown) > longest:
            shown = "(in the record)"
        summary.text += f"{joint}{name} "
        joint = ", "
        if type(value) in (int, float) and math.isfinite(value):
            claim("number", shown, field=f"result.{name}", value=value, unit=unit)
        else:
            summary.text += shown.replace("\n", "\n  ")  # it may echo what a model sent
    summary.text += f" ({step.reason})" if step.reason else ""
    summary.text += f" [{step.receipt}]\n"
