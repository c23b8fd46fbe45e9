"""Audits a manuscript that has no claim map: its tables first, since they show what names mean."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from dataclasses import replace

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._comparisons import comparisons
from sciborg_instruments.audit._evidence import ALL, Evidence
from sciborg_instruments.audit._names import Names
from sciborg_instruments.audit._prose import change_verdict, value_verdict
from sciborg_instruments.audit._report import Report, Verdict
from sciborg_instruments.audit._sentence import Sentence
from sciborg_instruments.audit._stated import Stated, stated_in
from sciborg_instruments.audit._tables import Grid


def audit_inferred(report: Report, evidence: Evidence) -> Names:
    """Returns what the manuscript was found to call things."""
    names, manuscript = Names(evidence), report.manuscript
    tables: dict[int, list[list[Stated]]] = defaultdict(list)
    for passage in manuscript.passages:
        is_a_figure = passage.text not in passage.row and re.match(r"\W*\d", passage.text)
        if passage.place and passage.place[2] and is_a_figure and (found := stated_in(passage)):
            tables[passage.place[0]].append(found)
    prose = [passage for passage in manuscript.passages if not passage.place]
    headings = {label for p in manuscript.passages for label in (*p.row, *p.column)}
    names.read_declarations([*sorted(headings), *(passage.text for passage in prose)])
    for cells in tables.values():
        _table(report, names, _labelled_by_settings(names, cells))
    names.loosen(manuscript.title, " ; ".join(passage.text for passage in prose))
    for passage in prose:
        _sentence(report, Sentence(passage, names))
    return names


def _record(report: Report, stated: Stated, verdict: Verdict) -> None:
    report.number(stated.passage, stated.number, verdict.status, verdict.detail, verdict.file)
    if stated.bar:
        bar = stated.error_bar()
        report.number(stated.passage, stated.bar, bar.status, bar.detail, bar.file)


def _labelled_by_settings(names: Names, cells: list[list[Stated]]) -> list[list[Stated]]:
    """A column of temperatures, say, holds no results: it labels the rows."""
    labels: dict[int, list[str]] = defaultdict(list)
    results = []
    for cell in cells:
        passage = cell[0].passage
        if names.is_a_setting(" ".join(passage.column), cell[0].number.value):
            labels[_row_of(cell[0])].append(f"{cell[0].number.value:g}")
        else:
            results.append(cell)
    for stated in itertools.chain.from_iterable(results):
        if more := labels[_row_of(stated)]:
            stated.passage = replace(stated.passage, row=(*stated.passage.row, *more))
    return results


def _row_of(stated: Stated) -> int:
    return stated.passage.place[1] if stated.passage.place else -1


def _table(report: Report, names: Names, cells: list[list[Stated]]) -> None:
    grid = Grid([first for first, *_ in cells], names)
    for first, *others in cells:
        verdict = grid.verdict(first)
        for stated in others:
            # A second number in a cell is a spread in brackets, or a change.
            as_a_bar = Stated(
                first.passage, first.number, stated.number, first.scale, sources=first.sources
            ).error_bar()
            _record(
                report, stated, as_a_bar if as_a_bar.status == "confirmed" else grid.change(stated)
            )
        _record(report, first, verdict)
    grid.teach()


def _sentence(report: Report, sentence: Sentence) -> None:
    passage = sentence.passage
    for stated in sentence.values:
        _record(report, stated, value_verdict(sentence, stated))
    for stated in sentence.changes:
        _record(report, stated, change_verdict(sentence, stated))
    for word, verdict in comparisons(sentence):
        report.statement(
            passage.offsets[word.start()], word[0], verdict.status, verdict.detail, passage
        )
    if claim := _wording.STATISTICAL.search(sentence.text):
        behind = [quantity for stated in sentence.values for quantity in stated.sources]
        measured = (q for q in sentence.names.evidence.quantities if ALL not in q.labels)
        if not any(quantity.is_replicated for quantity in behind or measured):
            detail = "the results behind it have no replications"
            report.statement(passage.offsets[claim.start()], claim[0], "no_replications", detail)
