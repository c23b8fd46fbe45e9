"""What an audit found."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from sciborg_graph import Number
from sciborg_instruments.audit._manuscript import Manuscript, Passage

FORMAT = 1
Kind = Literal[
    "no_source",
    "wrong_run",
    "wrong_metric",
    "wrong_arithmetic",
    "wrong_direction",
    "no_replications",
    "search_as_final",
    "stale_figure",
    "altered_evidence",
]


@dataclass(frozen=True)
class Mark:
    """One number, or one statement, and what became of it.

    Attributes:
        status: "traced", "note", "unchecked", or the kind of finding.
        start, end: where it is in the manuscript's source.
        file: the evidence that it leads to, if any.
    """

    line: int
    text: str
    status: str
    detail: str
    start: int
    end: int
    file: str = ""
    is_a_number: bool = True


@dataclass
class Report:
    manuscript: Manuscript
    marks: list[Mark] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)

    def number(
        self,
        passage: Passage,
        number: Number,
        status: Kind | Literal["traced", "note", "unchecked"],
        detail: str,
        file: str = "",
    ) -> None:
        start, end = passage.offsets[number.start], passage.offsets[number.end - 1] + 1
        line = self.manuscript.line_of(start)
        self.marks.append(Mark(line, number.text, status, detail, start, end, file))

    def statement(self, start: int, text: str, kind: str, detail: str) -> None:
        line = self.manuscript.line_of(start)
        self.marks.append(Mark(line, text[:200], kind, detail, start, start, is_a_number=False))

    def to_json(self) -> dict[str, Any]:
        marks = sorted(self.marks, key=lambda mark: mark.start)

        def listed(*statuses: str) -> list[dict[str, Any]]:
            shown = ("line", "text", "detail")
            return [{k: asdict(m)[k] for k in shown} for m in marks if m.status in statuses]

        return {
            "format": FORMAT,
            "checked": sum(mark.is_a_number and mark.status != "unchecked" for mark in marks),
            "findings": [
                {"line": mark.line, "text": mark.text, "kind": mark.status, "detail": mark.detail}
                for mark in marks
                if mark.status not in ("traced", "note", "unchecked")
            ],
            "notes": listed("note"),
            "unchecked": listed("unchecked"),
            "not_checked": self.not_checked,
        }
