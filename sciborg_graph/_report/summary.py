"""An answer written from the receipts alone."""

from __future__ import annotations

from collections.abc import Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import unmet
from sciborg_graph._report.answer import Checked

_LISTED = 12
_LONGEST_VALUE = 300
_NOTICE = "notice"


def summarise(steps: Sequence[Receipt], opening: str = "", instead: str | None = None) -> Checked:
    """`instead` is a workflow's own account of the steps that ran. What did not is still listed."""
    summary = Checked(f"{opening}\n" if opening else "")
    done = [step for step in steps if step.outcome == "done"]
    # A step that fans out speaks for the steps inside it.
    keys = {step.key for step in done if step.result}
    # A specialist's own steps say more than its answer, which repeats them.
    done = [step for step in done if (step.command, *step.result) != ("delegate", "answer")]
    outer = [
        step for step in done if "/" not in step.key or step.key.rpartition("/")[0] not in keys
    ]
    asked_for = [step for step in outer if not step.added and not instead]
    summary.text += f"{instead}\n" if instead else ""
    if len(asked_for) > _LISTED:
        summary.text += f"{len(done):,} steps ran. The last were:\n"
    for step in asked_for[-_LISTED:]:
        _add_line(summary, step)
    if added := [step.command for step in done if step.added]:
        summary.text += f"Added as prerequisites: {', '.join(added[-_LISTED:])}.\n"
    for step in (unmet(steps) or [step for step in steps if not done])[-_LISTED:]:
        if step.outcome == "refused":
            summary.text += f"{step.instrument}: {step.reason}\n"
        else:
            verdict = "is in doubt" if step.outcome == "in_doubt" else "failed"
            summary.text += f"{step.call_text()} {verdict}: {step.reason}.\n"
    if not instead and all(step.outcome == "refused" for step in steps):
        summary.text += "Nothing ran.\n"
    if simulated := list(dict.fromkeys(step.instrument for step in done if step.simulated)):
        summary.text += f"This was a simulation of {', '.join(simulated)}.\n"
    summary.text = summary.text.rstrip()
    return summary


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
        if value is None or name == _NOTICE or len(shown) > longest:
            continue
        summary.text += f"{joint}{name} "
        joint = ", "
        if type(value) in (int, float):
            claim("number", shown, field=f"result.{name}", value=value, unit=unit)
        else:
            summary.text += shown
    summary.text += f" [{step.receipt}]\n"
