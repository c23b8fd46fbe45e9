"""What a model is told: the manuscript in parts, with each claim marked."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sciborg_instruments.audit._directions import Comparison
from sciborg_instruments.audit._manuscript import Manuscript, Passage
from sciborg_instruments.audit._stated import Stated

Claim = Stated | Comparison
_MOST_CHARACTERS, _MOST_CLAIMS, _MOST_CONTEXT = 40_000, 250, 15_000
# A last part of up to this share of those is not worth a call of its own.
_A_TAIL = 0.1

BIND = """\
You help to audit a paper against its result files. Say what each claim REFERS TO, going by its words, \
its row and its column. Code then looks the values up and compares. The paper may hold errors, so never \
choose a result because its value would fit, and write a comparison as the paper states it, even if you \
can see that it is false.

Numbers and words of direction are marked with an id: 0.82⟦7⟧, higher⟦8⟧. A mark with ✓ is settled, \
right or wrong. A mark with ~ was bound by code as noted below its paragraph: code goes by value and \
can be misled, so check each note, and answer if the words mean another result, or with null if \
they mean none. Answer every other \
mark that reports this paper's own results, in the abstract and conclusion too. Leave out settings, \
others' results, hopes, and whatever neither the files nor the paper's other numbers hold.

Reply with one JSON object a line, and nothing else:
{"id": 7, "is": "runs/ours.json/test/accuracy"}
{"id": 9, "is": ["abs", ["percent_change", "#7", "scores.csv/method=base/accuracy"]]}
{"id": 8, "is": ["greater", "#7", "#3"]}
{"id": [11, 12, 13], "is": "scores.csv/method={a|b|c}/loss"}
{"id": 14, "is": "timing.json/seconds", "times": 1000}
{"id": 15, "is": null}
{"quote": "comes out on top", "is": ["greater", "scores.csv/method=a/f1", "scores.csv/method=*/f1"]}
If there is nothing to answer, reply {"id": [], "is": null}.

An operand is one of:
- An address from the index. There {a|b} stands for each of a and b. Write one, or {a|b} or * for several.
- In a table of rows: FILE/column=value/column=value/COLUMN. Any column can pick rows. The rows picked are \
averaged. True is 1. The column "rows" counts them.
- For a list or several rows, end the address with :median :q1 :q3 :min :max :last :sum :count :sd \
:population_sd :sem :ci95 (half its width) :ci95_low or :ci95_high, or with /[3] for one item.
- "#7", another number of the paper. Use it where a sentence repeats a table's cell, or works from other \
numbers, even if no file holds them.
- ["difference", new, old], ["percent_change", new, old], ["ratio", a, b], ["abs", a], \
["negative", a], ["complement", a] (1 - a), or "mean", "median", "sum", "min", "max" or "sd" of any operands.

A number's formula gives it with its sign as printed: use "abs" where a word, such as "lower", carries the \
sign, and answer that word too. Fractions become percentages by themselves, and "about", "over" and "<" \
are allowed for. For other units give "times": 1000, 1e6, 1e9, 60, 3600, 1024, 1048576 or one over these.

A word's formula is ["greater", a, b], "less", "not_greater" or "not_less", about the numbers themselves: \
"a has a better loss than b" is ["less", a, b]. Several results are compared in pairs, or each against \
one, and all must hold; or wrap comparisons in "all", "most" or "some". "0" is zero. Use "quote" with the \
paper's exact words for a comparison, ranking or sign that has no mark."""

REVIEW = """\
You help to audit a paper against its result files. Each item below is a claim that disagrees with the \
result that it was bound to. You now see the values. Decide whether the binding is what the paper means.

It stands if it is: the paper then has an error, however small, and however likely a slip. A number that \
belongs to another row, run or metric than the one that the words name is an error too. It does not stand \
if the paper means something else: another run, subset, statistic or unit, a setting, others' work, a \
result that these files do not hold, or a comparison that its wording does not make.

Reply with one JSON object a line, and nothing else:
{"id": 7, "stands": true}
{"id": 9, "stands": false, "why": "it is the median, and was bound to the mean"}"""


def span_of(claim: Claim) -> tuple[int, int]:
    where = claim.number if isinstance(claim, Stated) else claim
    return where.start, where.end


def is_settled(claim: Claim) -> bool:
    return isinstance(claim, Stated) and claim.is_firm


@dataclass
class Block:
    """A paragraph or a table, as it is shown."""

    section: str
    text: str
    passages: list[Passage]
    open_ids: list[int]


@dataclass
class Part:
    """As much of a manuscript as one call asks about."""

    blocks: list[Block] = field(default_factory=list)
    context: str = ""

    @property
    def open_ids(self) -> list[int]:
        return [id_ for block in self.blocks for id_ in block.open_ids]

    @property
    def has_a_question(self) -> bool:
        """Prose may hold a comparison that has no mark."""
        return any(block.open_ids or not block.passages[0].place for block in self.blocks)

    @property
    def text(self) -> str:
        sections = itertools.groupby(self.blocks, lambda block: block.section)
        return "\n\n".join(
            "\n\n".join([f"## {name}", *(block.text for block in blocks)])
            for name, blocks in sections
        )


class Marked:
    """A manuscript whose claims have ids."""

    def __init__(self, manuscript: Manuscript, claims: Mapping[int, Claim]) -> None:
        self._manuscript, self._claims = manuscript, claims
        self._ids: dict[int, list[int]] = defaultdict(list)
        for id_, claim in claims.items():
            self._ids[id(claim.passage)].append(id_)

    def parts(self) -> list[Part]:
        blocks, parts = list(self._blocks()), [Part()]
        for _, listed in itertools.groupby(blocks, lambda block: block.section):
            section = list(listed)
            for piece in [section] if _fit(section) else [[block] for block in section]:
                if parts[-1].blocks and not _fit(parts[-1].blocks + piece):
                    parts.append(Part())
                parts[-1].blocks += piece
        if len(parts) > 1 and _fit(parts[-1].blocks, _A_TAIL):
            tail = parts.pop()
            parts[-1].blocks += tail.blocks
        for part in parts:
            others = [b for b in blocks if b.passages[0].place or b is blocks[0]]
            for block in (b for b in others if not any(b is own for own in part.blocks)):
                if len(part.context) + len(block.text) < _MOST_CONTEXT:
                    part.context += f"{block.text}\n\n"
        return [part for part in parts if part.has_a_question]

    def _blocks(self) -> Iterator[Block]:
        groups: list[list[Passage]] = []
        tables: dict[int, list[Passage]] = defaultdict(list)
        paragraph: list[Passage] = []
        for passage in self._manuscript.passages:
            if passage.place:
                groups += [] if passage.place[0] in tables else [tables[passage.place[0]]]
                tables[passage.place[0]].append(passage)
            elif passage.previous and paragraph and len(paragraph) < 30:
                paragraph.append(passage)
            else:
                groups.append(paragraph := [passage])
        section = ""
        for group in groups:
            ids = [id_ for passage in group for id_ in self._ids[id(passage)]]
            if group[0].place:
                text = self._table(group[0].place[0], group)
            else:
                section = group[0].section
                text = " ".join(self._marked(p) + "." * (p.text[-1] != ":") for p in group)
            open_ids = [id_ for id_ in ids if not is_settled(self._claims[id_])]
            yield Block(section, text + "".join(self._notes(ids)), group, open_ids)

    def _marked(self, passage: Passage) -> str:
        text = passage.text
        for id_ in sorted(self._ids[id(passage)], key=lambda i: -span_of(self._claims[i])[1]):
            claim = self._claims[id_]
            is_bound = isinstance(claim, Stated) and claim.is_confirmed
            end = span_of(claim)[1]
            text = f"{text[:end]}⟦{id_}{'✓' if is_settled(claim) else '~' * is_bound}⟧{text[end:]}"
        return text

    def _table(self, number: int, passages: list[Passage]) -> str:
        table = self._manuscript.tables[number]
        marked = {passage.place: self._marked(passage) for passage in passages}
        lines = [f"Table: {table.caption}"]
        for row_number, row in enumerate(table.rows):
            firsts = itertools.accumulate((cell.columns for cell in row), initial=0)
            cells = [
                marked.get((number, row_number, first), cell.plain()[0]) + " |" * cell.columns
                for first, cell in zip(firsts, row, strict=False)
            ]
            lines += [" ".join(["|", *cells])] * any(cell.plain()[0] for cell in row)
        return "\n".join(lines)

    def _notes(self, ids: list[int]) -> Iterator[str]:
        """Where its bound numbers come from. Of settled cells, the first of each row and column."""
        rows, columns = set(), set()
        for id_ in ids:
            claim = self._claims[id_]
            if not (isinstance(claim, Stated) and claim.is_confirmed):
                continue
            _, row, column = claim.passage.place or (0, 0, 0)
            if not (claim.is_firm and row in rows and column in columns):
                source = (
                    claim.fact.source.name
                    if claim.fact
                    else re.sub(r"(?: is| of|,) -?\d[\d.e+-]*", "", claim.verdict.detail)
                )
                yield f"\n  #{id_}: {source}"
            rows.add(row)
            columns.add(column)


def _fit(blocks: list[Block], share: float = 1) -> bool:
    return (
        sum(len(block.text) for block in blocks) <= share * _MOST_CHARACTERS
        and sum(len(block.open_ids) for block in blocks) <= share * _MOST_CLAIMS
    )
