"""Shows a run on a terminal. Text from users, models and devices is never read as markup."""

from __future__ import annotations

import json
import re
import shlex
import sys
import time
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from sciborg_graph._base.json import Json
from sciborg_graph._gate.people import HOW_TO_REPLY
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.record import Record

_MARKS = {
    "done": ("✓", "green"),
    "refused": ("✗", "yellow"),
    "failed": ("✗", "red"),
    "in_doubt": ("?", "yellow"),
}
STATUS_STYLES = {"done": "green", "waiting": "yellow", "refused": "yellow", "running": "cyan"}
STATUS_STYLES |= {"paused": "yellow"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SECONDS_WORTH_A_LINE = 1.0
_SECONDS_BETWEEN_LINES = 5.0


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", text), style)


def console_for(file: TextIO) -> Console:
    return Console(file=file, highlight=False, markup=False, emoji=False, soft_wrap=True)


def step_line(step: Receipt) -> Text:
    mark, style = _MARKS[step.outcome]
    line = Text.assemble(
        (f"{mark} ", style), (f"{step.receipt or '':<4} ", "dim"), plain(step.call_text()[:300])
    )
    if step.result:
        line.append(plain(f" → {step.result_text()[:300]}"))
    if step.outcome != "done":
        line.append(f" {step.outcome.replace('_', ' ')}", style)
    if step.outcome in ("failed", "in_doubt") or (step.outcome == "done" and step.reason):
        line.append(plain(f": {step.reason}"))
    notes = ["added"] * step.added + [f"settled by {step.settled_by}"] * bool(step.settled_by)
    return line.append(f"  ({', '.join(notes)})" if notes else "", "dim")


class Watcher:
    """Prints a run's events as they happen, on standard error."""

    def __init__(self) -> None:
        self._console = console_for(sys.stderr)
        self._bar: Progress | None = None
        self._announced: set[str] = set()
        self._doing = ""
        self._began = self._last_told = self._last_line = self._step_began = time.monotonic()

    def __call__(self, event: Json) -> None:
        kind = event["event"]
        if event["run_id"] not in self._announced:
            self._announced.add(event["run_id"])
            self._console.print(plain(f"Run {event['run_id']}", "bold"))
        if kind == "thought":
            self._last_line = time.monotonic()
            return
        if kind == "progress":
            self._progress(event["fraction"], event["message"])
            return
        if kind == "protocol":
            self._tell_how_far(event["text"])
            return
        self.close()
        if kind == "step":
            self._doing = f"{event['instrument']}.{event['command']}"
            self._step_began = time.monotonic()
        elif kind == "plan":
            self._console.print(plain(f"Plan:\n{event['text']}"))
        elif kind in ("proof", "waiting"):
            self._console.print(plain(event["text"]))
        elif kind == "warning":
            self._console.print(plain(event["text"], "yellow"))
        elif kind == "receipt":
            self._receipt(Receipt.from_json(event["receipt"]))
        elif kind == "thinking":
            self._console.print(Text("Asking the model…", "dim"))

    def _receipt(self, receipt: Receipt) -> None:
        """The answer lists the steps, so a line now is only for one that is slow or goes wrong."""
        was_slow = time.monotonic() - self._step_began >= _SECONDS_WORTH_A_LINE
        if was_slow or receipt.outcome != "done" or self._line_is_due():
            self._console.print(step_line(receipt))

    def _tell_how_far(self, text: str) -> None:
        """Less often as the run grows long, so that a night's log stays short."""
        now = time.monotonic()
        if now - self._last_told >= min(max(_SECONDS_BETWEEN_LINES, (now - self._began) / 10), 300):
            self._last_told = now
            self._console.print(plain(text, "cyan"))

    def _line_is_due(self) -> bool:
        due = time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES
        self._last_line = time.monotonic() if due else self._last_line
        return due

    def _progress(self, fraction: float | None, message: str) -> None:
        text = plain(f"{self._doing} {message}").plain
        if not self._console.is_terminal:
            if self._line_is_due():
                self._console.print(f"  {text}")
            return
        if self._bar is None:
            columns = (
                SpinnerColumn(),
                BarColumn(24),
                TextColumn("{task.description}", markup=False),
            )
            self._bar = Progress(
                *columns, TimeElapsedColumn(), console=self._console, transient=True
            )
            self._bar.add_task(text, total=None if fraction is None else 1.0)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=fraction, description=text)

    def close(self) -> None:
        bar, self._bar = self._bar, None
        if bar is not None:
            bar.stop()


def answer_text(record: Record) -> Text:
    """The answer, with its findings set off, and a model's own prose dimmed."""
    text = plain(record.answer)
    for claim in record.claims:
        text.stylize("bold cyan", claim["start"], claim["end"])
    text.stylize("dim italic", len(record.checked))
    return text


def print_record(record: Record, out: TextIO, *, as_json: bool = False) -> int:
    """Print a run's outcome as the built-in commands do. Returns the exit status."""
    if as_json:
        print(json.dumps(record.to_json()), file=out, flush=True)
    else:
        console = console_for(out)
        console.print(answer_text(record))
        console.print(status_line(record))
    return {"done": 0, "waiting": 3, "paused": 3}.get(record.status, 1)


def status_line(record: Record) -> Text:
    line = Text(record.status, f"bold {STATUS_STYLES.get(record.status, 'red')}")
    if record.run_id is None:
        return line
    resume = f"sciborg resume {shlex.quote(record.run_id)}"
    if record.status == "waiting" and record.waiting:
        key, how = shlex.quote(record.waiting["key"]), HOW_TO_REPLY[record.waiting["kind"]]
        return line.append(
            plain(f": reply with `{resume}`, --question {key} and {how}", "not bold")
        )
    if record.resumable and record.status not in ("running", "stopping"):
        return line.append(plain(f": carry on with `{resume}`", "not bold"))
    return line.append(plain(f" (run {record.run_id})", "not bold dim"))
