"""Binds each cell of a table by its labels and by its neighbours, and only then compares it.

A cell's own value has no say in what it is bound to. The other cells of its row and column show
which run and metric those stand for, even where a row is called "Ours" and its folder "run_3".
"""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sciborg_instruments.audit._evidence import ALL, Quantity, shows
from sciborg_instruments.audit._manuscript import CITATION
from sciborg_instruments.audit._names import AVERAGED, Names, union
from sciborg_instruments.audit._report import NO_FINDING, Verdict
from sciborg_instruments.audit._stated import Stated, mix_up
from sciborg_instruments.audit._wording import is_a_change, is_measured, stems

_SCALES = (1, 100, 1000, 0.001, 1 / 60, 1 / 3600)
_SETTINGS = re.compile(r"(?i)param|setting|config|\blr\b|learning rate|size|#")
_CHANGES = re.compile(r"(?i)change|Δ|delta|improv|reduc|gain|diff|speed-?up|relative|ratio\b")
_VERSUS = re.compile(r"(?i) (?:vs|versus|over|from|relative to)\b.*")
_LABEL_WEIGHT, _CAPTION_WEIGHT, _NUMBERED_WEIGHT = 1.5, 0.7, 0.4
_UNSEEN_WEIGHT = 0.25
_SHOWN = 0.4
_TIE = 0.2
_MANY = 4


def _is_a_change(cell: Stated) -> bool:
    return bool(_CHANGES.search(" ".join(cell.passage.column)))


class Grid:
    """One table's numbers: the first of each cell."""

    def __init__(self, cells: Sequence[Stated], names: Names) -> None:
        self._cells, self._names = cells, names
        self._lines: dict[tuple[int, int], list[Stated]] = defaultdict(list)
        for cell, axis in itertools.product(cells, (1, 2)):
            self._lines[axis, (cell.passage.place or ())[axis]].append(cell)
        for (axis, _), column in self._lines.items():
            if axis == 2:
                self._match(column)

    def _match(self, column: list[Stated]) -> None:
        """A column may be in other units than the files are, such as percent."""

        def matches(cell: Stated, scale: float) -> list[Quantity]:
            found = self._names.evidence.matching(cell.number, scale)
            return [q for q in found if ALL not in q.labels] or found

        def merit(scale: float) -> float:
            count = sum(min(cell.digits, 4) for cell in column if matches(cell, scale))
            return count * (1 if scale == 1 else 0.9 if scale == 100 else 0.45)

        percent = any(cell.is_percent or "%" in cell.passage.labels for cell in column)
        scale = max(sorted(_SCALES, key=lambda s: s != (100 if percent else 1)), key=merit)
        for cell in column:
            cell.scale, cell.matches = scale, matches(cell, scale)

    @functools.cached_property
    def _captioned(self) -> set[str]:
        """The labels of the whole table: in its caption's first sentence, and with no rival there."""
        names, caption = self._names, re.sub(r"^Table \w+[.:]", "", self._cells[0].passage.caption)
        mentions = names.labels_in(re.split(r"\.\s", caption)[0])
        named = union(mention for mention in mentions if not mention.is_learned) - names.baselines
        # One that has a row or a column of its own is not the whole table's.
        named = frozenset(label for label in named if stems(label) not in self._headings)
        return {
            label for label in named if sum(other in names.rivals(label) for other in named) == 1
        }

    @functools.cached_property
    def _seen(self) -> set[str]:
        return {quantity.metric for cell in self._cells for quantity in cell.matches}

    @functools.cached_property
    def _headings(self) -> set[frozenset[str]]:
        return {stems(x) for cell in self._cells for x in (*cell.passage.row, *cell.passage.column)}

    def _is_of_another(self, cell: Stated, label: str) -> bool:
        """A name with a part that the label lacks is another name, if the table has both."""
        names, own = self._names, stems(label)
        return own in self._headings and any(
            own < stems(text) and len(names.labels_in(text)) < 2 and not names.metrics_in(text)
            for text in (*cell.passage.row, *cell.passage.column)
        )

    def _others(self, cell: Stated, axis: int) -> list[Stated]:
        line = self._lines[axis, (cell.passage.place or ())[axis]]
        return [other for other in line if other is not cell]

    def _support(self, cell: Stated) -> dict[str, float]:
        """How firmly the rest of its row, or of its column, points to each label and metric."""
        best: dict[str, float] = {}
        for axis in (1, 2):
            votes: dict[str, float] = defaultdict(float)
            voters: Counter[str] = Counter()
            total = 0.0
            for other in self._others(cell, axis):
                weight = 1 if other.digits > 2 and len(other.matches) <= _MANY else 0.3
                total += weight if other.matches else weight / 2
                for part in {part for q in other.matches for part in (*q.labels, q.metric)}:
                    votes[part] += weight
                    voters[part] += 1
            # What only one neighbour of several has is its own, and not the line's.
            least = 1 + (sum(bool(other.matches) for other in self._others(cell, axis)) > 2)
            for part, count in (item for item in votes.items() if voters[item[0]] >= least):
                best[part] = max(best.get(part, 0), count / (total + 1))
        return best

    def _bind(self, cell: Stated) -> tuple[list[Quantity], float]:
        """The quantities that a cell stands for, and how sure its metric is."""
        names, passage, support = self._names, cell.passage, self._support(cell)
        own, caption = stems(passage.labels), stems(passage.caption)
        # Under "Δ vs. Direct", no cell is Direct's.
        whose = stems(" ".join([*passage.row, *(_VERSUS.sub("", x) for x in passage.column)]))
        spelled = union(m for text in (*passage.row, *passage.column) for m in names.called(text))
        # A name counts for less where the neighbours all turn out to be something else.
        is_shown = any(support.get(metric, 0) >= _SHOWN for metric in names.by_metric)
        metrics = {
            metric: support.get(metric, 0)
            + max(
                _LABEL_WEIGHT * names.metric_share(metric, own) ** 2,
                _CAPTION_WEIGHT * names.metric_share(metric, own | caption) ** 2,
            )
            * (1 if metric in self._seen or not is_shown else _UNSEEN_WEIGHT)
            for metric in names.by_metric
        }
        sureness = max(metrics.values())
        averaged = bool(AVERAGED.search(f"{passage.labels} {passage.caption}"))

        @functools.cache
        def merit(label: str) -> float:
            weight = _NUMBERED_WEIGHT if re.fullmatch(r"(?i)run.?\d+", label) else _LABEL_WEIGHT
            named = max(
                weight
                * names.share_named(label, whose) ** 2
                * (label in spelled or spelled.isdisjoint(names.rivals(label))),
                _LABEL_WEIGHT * (label in spelled),
                _CAPTION_WEIGHT * (label in self._captioned),
            )
            named = 0 if named and self._is_of_another(cell, label) else named
            return (
                support.get(label, 0)
                + named
                + (label in names.baselines and "basel" in own and not named) * _NUMBERED_WEIGHT
            )

        @functools.cache
        def shortfall(label: str) -> float:
            return max(map(merit, names.rivals(label))) - merit(label)

        def cost(quantity: Quantity) -> float:
            total = sureness - metrics[quantity.metric]
            for place, label in enumerate(quantity.labels):
                if label != ALL:
                    total += shortfall(label)
                else:
                    rival = max(map(merit, names.averaged_over(quantity, place)))
                    total += max(0, rival - support.get(ALL, 0)) + (
                        not averaged and ALL not in support
                    )
            return total

        costs = {
            quantity: cost(quantity)
            for metric in metrics
            if metrics[metric] >= sureness - _TIE
            for quantity in names.by_metric[metric]
        }
        least = min(costs.values())
        return sorted(
            (q for q in costs if costs[q] <= least + _TIE), key=costs.__getitem__
        ), sureness

    def verdicts(self) -> dict[Stated, Verdict]:
        """A cell is contradicted only under a binding that holds for its neighbours."""
        bindings = {cell: self._bind(cell) for cell in self._cells}
        found = {cell: self._verdict(cell, *bindings[cell]) for cell in self._cells}
        for cell, verdict in list(found.items()):
            metrics = {quantity.metric for quantity in bindings[cell][0]}
            alike = [
                other
                for other in (*self._others(cell, 1), *self._others(cell, 2))
                if metrics & {quantity.metric for quantity in bindings[other][0]}
            ]
            held = sum(bool(other.sources) for other in alike)
            astray = sum(bool(o.matches) and o.digits > 2 and not o.sources for o in alike)
            is_idle = len(alike) > 1 and not held and any(other.matches for other in alike)
            is_weak = is_idle or astray > held + 1 or cell.is_rough
            # Its labels leave many values open, so it is wrong only if its column is otherwise whole.
            is_open = len({quantity.value for quantity in bindings[cell][0]}) > _MANY
            is_weak |= is_open and (cell.digits < 3 or 2 * held < len(alike))
            # A range is no one result, and "0.52 (SVM)" says itself whose it is.
            is_weak |= bool(re.match(r"%? ?[–-] ?\d| \([^\W\d]", cell.after))
            if verdict.status not in NO_FINDING and is_weak and not _is_a_change(cell):
                found[cell] = replace(verdict, status="lead")
        return found

    def _verdict(self, cell: Stated, bound: list[Quantity], sureness: float) -> Verdict:
        heading = " ".join(cell.passage.column)
        if (own := [q for q in bound if q.gives(cell.number, cell.scale)]) and (
            sureness or cell.digits > 3
        ):
            return cell.confirmed_as(own)
        if sureness >= 0.3 and cell.digits > 1:
            for quantity in (q for q in bound if shows(cell.number, -q.value * cell.scale)):
                if not re.search(
                    r"(?i)reduc|drop|decreas|gap|abs|[|↓]", heading + cell.passage.text
                ):
                    return Verdict("wrong_direction", str(quantity), quantity.file)
        is_stored = is_a_change(bound[0].metric) and any(o.matches for o in self._others(cell, 2))
        if _is_a_change(cell):
            verdict = self.change(cell)
            if verdict.status == "confirmed" or not is_stored:
                return verdict
        if sureness < 0.3 or (_SETTINGS.search(heading) and sureness < 1.5):
            return Verdict("unbound", "its labels name no metric in the evidence")
        if note := cell.nearly(bound):
            return note
        is_a_spread = re.search(r"(?i)\b(?:std|sd|se|sem|ci|dev|err)|±|\u03c3", heading)
        for quantity in bound if is_a_spread else ():
            if any(shows(cell.number, spread * cell.scale) for spread in quantity.spreads.values()):
                return Verdict("confirmed", f"a spread of {quantity.name}", quantity.file)
        meant = bound[0]
        should = (
            str(meant)
            if len(bound) == 1
            else f"none of the {len(bound)} values of {meant.metric} that it may be is that"
        )
        is_doubtful = self._is_doubtful(cell, sureness)
        if cell.matches and cell.digits > 2:
            found = max(
                cell.matches,
                key=lambda q: len({*q.labels, q.metric} & {*meant.labels, meant.metric}),
            )
            detail = f"it is {found.name}, but {should}"
            is_doubtful |= found.metric == meant.metric and not self._tells_apart(
                cell, meant, found
            )
            return Verdict("lead" if is_doubtful else mix_up(found, meant), detail, found.file)
        return Verdict("lead" if is_doubtful else "no_source", should, meant.file)

    def _tells_apart(self, cell: Stated, meant: Quantity, found: Quantity) -> bool:
        """Whether its words, or most of its neighbours, say that it is the one and not the other."""
        support, said = self._support(cell), stems(f"{cell.passage.labels} {cell.passage.caption}")
        return any(
            support.get(label, 0) >= _SHOWN or self._names.share_named(label, said) >= 0.5
            for label in set(meant.labels).difference(found.labels)
        )

    def _is_doubtful(self, cell: Stated, sureness: float) -> bool:
        """Whether the cell may well be from files that were not given."""
        column = self._others(cell, 2)
        if not any(other.matches for other in column):
            return (
                len(column) >= _MANY - 1
                or sureness < 1
                or (len(self._cells) > _MANY and not any(c.matches for c in self._cells))
            )
        return CITATION in cell.passage.labels

    def change(self, stated: Stated) -> Verdict:
        """A difference, ratio or percentage between two cells of its row, or of a column."""
        row = [
            cell
            for cell in self._cells
            if cell.passage.row == stated.passage.row and cell is not stated
        ]
        pairs = [
            (new, old) for new in row for old in (*row, *self._others(new, 2)) if old is not stated
        ]
        turned = None
        for new, old in pairs:
            if new.matches and old.matches and old.number.value and new is not old:
                a, b = (cell.matches[0].value * cell.scale for cell in (new, old))
                shown, slack = stated.number.value, stated.step * 1.5
                detail = f"from {old.number.text} to {new.number.text}"
                if any(abs(x - shown) <= slack for x in (a / (b or 1), b / (a or 1))):
                    return Verdict("confirmed", detail)
                for amount in (a - b, (a - b) / abs(b or 1) * 100):
                    if abs(abs(amount) - abs(shown)) <= slack and self._is_forwards(new, old):
                        if abs(shown) <= slack or self._has_its_sign(stated, new, amount):
                            return Verdict("confirmed", detail)
                        is_firm = new.passage.row != old.passage.row
                        detail = f"{detail} is {amount:+.3g}"
                        turned = Verdict("wrong_direction" if is_firm else "lead", detail)
        if turned:
            return turned
        if any(cell.matches for cell in row) and stated.digits > 1:
            return Verdict("lead", "it follows from no two cells of the table")
        return Verdict("unbound", "it does not say what it compares")

    def _is_forwards(self, new: Stated, old: Stated) -> bool:
        """Within a row, a change is to ours, or from the baseline, or else to the later column."""
        if new.passage.row != old.passage.row:
            return True

        def rank(cell: Stated) -> tuple[bool, bool, tuple[int, ...]]:
            labels, names = set(cell.matches[0].labels), self._names
            return bool(labels & names.ours), not labels & names.baselines, cell.passage.place or ()

        return rank(new) > rank(old)

    def _has_its_sign(self, stated: Stated, new: Stated, amount: float) -> bool:
        """An arrow, or a heading such as "Reduction", may give the sign instead."""
        heading, shown = " ".join(stated.passage.column), stated.number.value
        if shown > 0 and re.search("[↓▼]", stated.passage.text):
            return amount < 0
        if re.search(r"(?i)\b(?:gap|abs)|\|", heading):
            return shown > 0
        better = self._names.better_when(new.matches[0].metric)
        may_turn = re.search(r"(?i)reduc|drop|decreas|sav", heading) or (
            better <= 0 and re.search(r"(?i)improv|gain|speed", heading)
        )
        return shown * amount > 0 or bool(may_turn)

    def as_printed(self) -> Iterator[Quantity]:
        """The confirmed cells under the table's own words, which are those that the prose uses."""
        confirmed = [cell for cell in self._cells if cell.sources and not _is_a_change(cell)]

        def variety(axis: int) -> int:
            """How many lines along that axis hold more than one metric."""
            lines = (line for (along, _), line in self._lines.items() if along == axis)
            kinds = ([{q.metric for q in c.sources} for c in line if c.sources] for line in lines)
            return sum(bool(each) and not set.intersection(*each) for each in kinds)

        is_transposed = variety(2) > variety(1)
        for cell in confirmed:
            source, passage = cell.sources[0], cell.passage
            if is_a_change(source.metric) or ALL in source.labels:
                continue
            whose, what = (passage.row, passage.column)[:: -1 if is_transposed else 1]
            labels, words = [re.sub(r"(?i) ?\((?!ours).*?\)|†", "", x) for x in whose], []
            for text in what:
                for mention in self._names.labels_in(text)[::-1]:
                    is_its_own = mention.names & set(source.labels) and not mention.is_learned
                    if is_its_own and not is_measured(text[mention.start : mention.end]):
                        labels.append(text[mention.start : mention.end])
                        text = text[: mention.start] + re.sub(r"^-\w+", "", text[mention.end :])
                words.append(re.sub(r"\(.*?\)", "", text).strip())
            metric = " ".join(filter(None, words))
            if not (variety(1) or variety(2) or self._names.metrics_in(metric)):
                labels, metric = labels + [metric] * bool(stems(metric)), source.metric
            labels += sorted(self._captioned.intersection(source.labels))
            is_its_name = not is_transposed or stems(metric) & stems(source.metric)
            if stems(metric) and labels and is_its_name:
                printed = replace(source, labels=tuple(labels), metric=metric, in_the_path=0)
                printed.stored_as = source
                yield printed

    def teach(self) -> None:
        """Tell `names` what the table's own words stand for, where the files use others."""
        names, taught = self._names, defaultdict(list)
        for cell in (cell for cell in self._cells if len(cell.sources) == 1):
            passage = cell.passage
            names.tabled.update(cell.sources[0].labels, [cell.sources[0].metric])
            said = stems(f"{passage.labels} {passage.caption}")
            labels = [
                x
                for x in cell.sources[0].labels
                if len(names.rivals(x)) > 1 and names.share_named(x, said) < 1
            ]
            for phrase in (*passage.row, *passage.column):
                phrase = re.sub(r"\((?!ours).*?\)", "", phrase, flags=re.IGNORECASE).strip()
                if stems(phrase) and not names.metric_share(cell.sources[0].metric, stems(phrase)):
                    taught[phrase].append(labels)
        for phrase, rows in taught.items():
            counts = Counter(label for labels in rows for label in labels)
            steady = {label for label, count in counts.items() if count > 0.6 * len(rows)}
            # One that every phrase has belongs to the table, and to no row.
            everywhere = {
                x for x in steady if all(x in labels for r in taught.values() for labels in r)
            }
            if (steady := steady - everywhere) and not any(
                not m.is_learned and m.names - names.baselines for m in names.labels_in(phrase)
            ):
                names.learn(phrase, steady)
