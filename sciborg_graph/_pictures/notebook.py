"""How instruments, labs and runs display in a notebook. All text is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from sciborg_graph._pictures.chart import chart_svgs

if TYPE_CHECKING:
    from sciborg_graph._declaration.instrument import Instrument
    from sciborg_graph._journal.record import Record
    from sciborg_graph._lab.lab import Lab

_STEPS_SHOWN = 200
# Notebooks typeset whatever stands between two dollar signs, unless told not to.
_BLOCK = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


def instrument_html(name: str, instrument: Instrument) -> str:
    """The chart as it is when new: a declaration does not know its device's state."""
    declaration = instrument.declaration
    data = instrument.Data().model_dump()
    rows = [
        (
            command.name,
            ", ".join(parameter.describe(data) for parameter in command.parameters.values()),
            command.consequence.value,
            command.description,
        )
        for command in declaration.commands.values()
    ]
    return _BLOCK.format(
        f"<h4>{escape(name)}</h4><p>{escape(declaration.description)}</p>"
        + "".join(chart_svgs(declaration.layout))
        + _table(("Command", "Arguments", "Consequence", "Does"), rows)
    )


def lab_html(lab: Lab) -> str:
    rules = [(rule.reason,) for rule in lab.interlocks]
    instruments = "".join(instrument_html(*named) for named in lab.instruments.items())
    return instruments + (_BLOCK.format(_table(("Interlock",), rules)) if rules else "")


def record_html(record: Record) -> str:
    rows = [
        (step.receipt or "", step.call_text(), step.outcome, step.reason or step.result_text())
        for step in record.steps[-_STEPS_SHOWN:]
    ]
    cut = f"<p>The last {len(rows)} of {len(record.steps):,} steps:</p>"
    return _BLOCK.format(
        f"<h4>{escape(f'Run {record.run_id}: {record.status}')}</h4>"
        f'<p style="white-space: pre-wrap">{escape(record.answer)}</p>'
        + (cut if len(rows) < len(record.steps) else "")
        + (_table(("Receipt", "Step", "Outcome", "Result"), rows) if rows else "")
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        texts = (f'<{tag} style="text-align: left">{escape(cell[:400])}</{tag}>' for cell in cells)
        return f"<tr>{''.join(texts)}</tr>"

    return f"<table>{line(headings, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"
