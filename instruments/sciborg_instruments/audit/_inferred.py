"""Audits a manuscript that has no claim map: its tables first, since they show what names mean."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._comparisons import comparisons
from sciborg_instruments.audit._evidence import ALL, Evidence, Quantity
from sciborg_instruments.audit._inference import inferences_in, judged
from sciborg_instruments.audit._names import Names
from sciborg_instruments.audit._prose import change_verdict, share_verdict, value_verdict
from sciborg_instruments.audit._report import NO_FINDING, Mark, Report, Verdict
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
    texts = [*sorted(headings), *(passage.text for passage in prose)]
    names.read_declarations(texts)
    printed: list[Quantity] = []
    for cells in tables.values():
        printed += _table(report, names, _labelled_by_settings(names, cells))
    tabled = names.of_the_tables(printed)
    tabled.read_declarations(texts)
    tabled.read_baseline(texts)
    names.loosen(manuscript.title, " ; ".join(passage.text for passage in prose))
    for passage in prose:
        by_files, by_tables = (
            _sentence(Report(manuscript), Sentence(passage, n)) for n in (names, tabled)
        )
        report.marks += _reconciled(by_files, by_tables)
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


def _table(report: Report, names: Names, cells: list[list[Stated]]) -> list[Quantity]:
    """Returns its confirmed results, under its own words."""
    rows = itertools.groupby(itertools.chain.from_iterable(cells), _row_of)
    inferences = [each for _, row in rows for each in inferences_in(list(row))]
    reported = {stated for each in inferences for stated in each.numbers}
    cells = [kept for cell in cells if (kept := [s for s in cell if s not in reported])]
    grid = Grid([first for first, *_ in cells], names)
    verdicts = grid.verdicts()
    for first, *others in cells:
        for stated in others:
            # A second number in a cell is a spread in brackets, or a change.
            as_a_bar = Stated(
                first.passage, first.number, stated.number, first.scale, sources=first.sources
            ).error_bar()
            verdicts[stated] = as_a_bar if as_a_bar.status == "confirmed" else grid.change(stated)
    for each in inferences:
        verdicts |= judged(each, names.evidence)
    for stated, verdict in verdicts.items():
        _record(report, stated, verdict)
    grid.teach()
    return list(grid.as_printed())


def _sentence(report: Report, sentence: Sentence) -> list[Mark]:
    passage, evidence = sentence.passage, sentence.names.evidence
    verdicts: dict[Stated, Verdict] = {}
    # A difference is checked against the values that it is between.
    for stated in sorted(sentence.values, key=sentence.is_an_amount):
        verdicts[stated] = value_verdict(sentence, stated)
    for stated in sentence.changes:
        verdicts[stated] = change_verdict(sentence, stated)
    for earlier, stated in itertools.pairwise(sentence.numbers):
        verdicts[stated] = share_verdict(earlier, stated) or verdicts[stated]
    for each in sentence.inferences:
        verdicts |= judged(each, evidence)
    for stated, verdict in verdicts.items():
        _record(report, stated, verdict)
    for word, verdict in comparisons(sentence):
        report.statement(
            passage.offsets[word.start()], word[0], verdict.status, verdict.detail, passage
        )
    if (claim := _wording.STATISTICAL.search(sentence.text)) and not evidence.inferences:
        behind = [quantity for stated in sentence.values for quantity in stated.sources]
        measured = (q for q in evidence.quantities if ALL not in q.labels)
        if not any(quantity.is_replicated for quantity in behind or measured):
            detail = "the results behind it have no replications"
            report.statement(passage.offsets[claim.start()], claim[0], "no_replications", detail)
    return report.marks


def _reconciled(by_files: list[Mark], by_tables: list[Mark]) -> Iterator[Mark]:
    """A sentence is read with the files' names and with the tables'. A finding needs no dissent."""
    others = {(mark.start, mark.text): mark for mark in by_tables}
    for mark in by_files:
        other = others.pop((mark.start, mark.text), mark)
        is_found, is_found_too = (m.status not in NO_FINDING for m in (mark, other))
        if other.status == "no_replications" or (is_found and is_found_too):
            yield mark
        elif is_found_too and mark.status in ("confirmed", "note"):
            # The files may hold what no table shows. If the table has it, it is of another row.
            yield other if other.status in ("wrong_run", "wrong_metric") else mark
        elif other.status == "no_source" and mark.status == "unbound" and mark.file:
            yield mark
        elif is_found_too or (other.status == "confirmed" and mark.status != "confirmed"):
            yield other
        else:
            yield mark
    yield from (m for m in others.values() if m.status in ("confirmed", "wrong_direction"))
