"""Works out whether a claim is true, and gives its sentences."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sciborg_graph._base import units as _units
from sciborg_graph._protocol.step import RECEIPT_ID
from sciborg_graph._report.arithmetic import Calculation
from sciborg_graph._report.claims import beliefs, wording
from sciborg_graph._report.claims.actions import Actions
from sciborg_graph._report.claims.form import MAX_CLAIMS, Claim, is_a_quantity
from sciborg_graph._report.claims.quotes import passages
from sciborg_graph._report.claims.sentence import HOLDS, Sentence, hold_a_count, one_each
from sciborg_graph._report.claims.states import States
from sciborg_graph._report.values import (
    STATE,
    Lookup,
    Untrue,
    Value,
    is_a_reference,
    unit_of_a_figure,
)
from sciborg_graph._text.numbers import find_numbers

_EXPRESSION = re.compile(r"[\w .,()\[\]{}+*/^%°×\u2212-]+")


def _about(values: Sequence[Value], text: str) -> Sentence:
    reads_state = any(each.source == STATE for each in values)
    return Sentence(text, STATE if reads_state else values[0].source, values)


@dataclass(frozen=True)
class _Test:
    """Values against a threshold."""

    values: list[Value]
    passed: list[Value]
    words: str
    threshold: list[Value]

    @property
    def tally(self) -> Sentence:
        values, passed = self.values, self.passed
        which = f": {wording.named(passed, values)}" if passed else f": none of {self._all}"
        text = f"{self.words} in {len(passed)} of {len(values)}{which}."
        return _about([*values, *self.threshold], f"{self._name} was {text}")

    @property
    def for_each(self) -> Sentence:
        text = f"{self._name} was {self.words} in each of {self._all}."
        return _about([*self.values, *self.threshold], text)

    @property
    def _name(self) -> str:
        return f"The {(wording.common_name(self.values) or 'value').removeprefix('the ')}"

    @property
    def _all(self) -> str:
        return wording.named(self.values)


class Judge:
    """No text of the model's goes into a sentence, but for an expression that has been worked out."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._evidence = lookup, lookup.evidence
        self._actions, self._states = Actions(lookup), States(lookup)

    def sentences(self, claim: Claim) -> list[Sentence]:
        """Raises Untrue."""
        return list(itertools.islice(getattr(self, f"_of_{claim.kind}")(claim), 10 * MAX_CLAIMS))

    def _of_value(self, claim: Claim) -> Iterator[Sentence]:
        for text, own in zip(claim.of[:MAX_CLAIMS], one_each(claim), strict=False):
            if self._states.names_a_state(text):
                yield self._states.state(text, own)
            elif is_a_reference(text):
                yield from map(self._stated, self._as_believed(text, own))
            else:
                yield self._stated(self._figure(text, own.believed))

    _of_derived = _of_state = _of_value

    def _as_believed(self, text: str, claim: Claim) -> list[Value]:
        """Of a series, those that the belief is about."""
        values = self._lookup.values(text)
        if claim.believed and self._names_a_value(claim.believed):
            equal = self._test(replace(claim, of=(text,), relation="=", threshold=claim.believed))
            found = equal.passed
        else:
            found = [value for value in values if beliefs.agrees(claim, value)]
        if not found:
            raise Untrue(_are(values))
        return found[-MAX_CLAIMS:]

    def _names_a_value(self, text: str) -> bool:
        return bool(re.fullmatch(r"\{?r\d+\.\S+", text)) and is_a_reference(text)

    def _stated(self, value: Value) -> Sentence:
        return _about([value], wording.opened(value, f"{wording.stated(value, self._lookup)}."))

    def _figure(self, expression: str, believed: str | None = None) -> Value:
        """In the unit of the belief, if it converts to that."""
        if not _EXPRESSION.fullmatch(expression):
            raise Untrue('it must be one expression, as in "mean(r4.mass, r9.mass)"')
        figure = Calculation(self._lookup).result(expression)
        if not figure.is_on_record:
            raise Untrue("it uses no receipt")
        numbers = find_numbers(believed or "")
        if numbers and numbers[0].unit:
            try:
                figure = Calculation(self._lookup).result(expression, numbers[0].unit)
            except Untrue:
                if not re.search("[/*]", figure.unit):  # prose may not read a compound unit whole
                    raise
        text, unit = " ".join(expression.split()), unit_of_a_figure(figure.unit)
        receipts = sorted(filter(RECEIPT_ID.fullmatch, figure.sources), key=lambda r: int(r[1:]))
        source = STATE if STATE in figure.sources else next(iter(receipts), "ledger")
        # A field's name alone may be of this run's results, or of the conversation's.
        if not set(re.findall(r"\w+", text)).issuperset(receipts):
            text += f" [{wording.listed(receipts)}]"
        found = Value(figure.value, unit, text, text, source)
        is_near = beliefs.agrees_roughly(believed if numbers else None, found)
        if not (is_near or beliefs.agrees(Claim("value", (), believed=believed), found)):
            raise Untrue(f"it is {_units.show(float(f'{figure.value:.6g}'), unit)}")
        return replace(found, value=float(f"{figure.value:.6g}"))

    def _of_action(self, claim: Claim) -> Iterator[Sentence]:
        return self._actions.of_action(claim)

    def _of_count(self, claim: Claim) -> Iterator[Sentence]:
        if all(map(self._actions.is_a_command, claim.of)):
            each = [self._actions.commands(text) for text in claim.of[:MAX_CLAIMS]]
            try:
                pairs = zip(each, one_each(claim), strict=False)
                yield from [self._actions.count_of(names, own) for names, own in pairs]
            except Untrue:
                if not each[1:]:
                    raise
                yield self._actions.count_of([name for names in each for name in names], claim)
        elif all(
            "." not in text.replace("..", "") and self._lookup.steps(text) for text in claim.of
        ):
            steps = [step for text in claim.of for step in self._lookup.steps(text)]
            yield self._actions.were_done(steps, claim.believed or claim.threshold)
        elif claim.relation:
            test = self._test(claim)
            hold_a_count(claim.believed, len(test.passed))
            yield test.tally
        else:
            yield self._how_many(claim)

    def _how_many(self, claim: Claim) -> Sentence:
        found = [v.must_have_run() for t in claim.of for v in self._operands(t, as_a_series=True)]
        if len(found) == 1 and found[0].is_a_number and beliefs.agrees(claim, found[0]):
            return self._stated(found[0])  # it is a count itself
        if len(found) == 1 and isinstance(listed := found[0].value, list | dict):
            hold_a_count(claim.believed, len(listed))
            return _about(found, f"The number of items in {found[0].reference} is {len(listed):,}.")
        values = self._series(claim)
        hold_a_count(claim.believed, len(values))
        text = (
            f"The number of values of {wording.common_name(values) or 'these'} is {len(values):,}"
        )
        return _about(values, f"{text}: {wording.named(values)}.")

    def _of_comparison(self, claim: Claim) -> Iterator[Sentence]:
        """With no threshold, each value is held against the next."""
        if claim.threshold is not None:
            yield from self._of_all(claim)
            return
        sides = [self._operands(text, as_a_series=not claim.of[1:]) for text in claim.of]
        if len(sides) == 2 and sides[0][1:] and not sides[1][1:]:
            yield from self._of_all(replace(claim, of=claim.of[:1], threshold=claim.of[1]))
            return
        values = [item for side in sides for value in side for item in value.items()]
        if len(values) > 2:
            values = [value.must_have_run() for value in values]
        if len(values) < 2:
            raise Untrue('it needs two values, as in ["r4.mass", "r9.mass"], or a threshold')
        pairs = list(itertools.pairwise(values))
        relation = claim.relation if claim.truth is not False else None
        relation = relation or _relation_of(*pairs[0])
        words = HOLDS[relation][1]
        if claim.truth is False and claim.relation and _all_hold(claim.relation, pairs):
            raise Untrue(_are(values))
        if not _all_hold(relation, pairs):
            if not (relation == "=" and all(_round_alike(*pair) for pair in pairs)):
                raise Untrue(_are(values))
            yield from map(self._stated, values[:MAX_CLAIMS])
        elif pairs[1:]:
            name = wording.common_name(values) or "value"
            yield _about(values, f"Of {wording.named(values)}, each {name} is {words} the next.")
        else:
            one, other = (wording.as_an_operand(value, self._lookup) for value in values)
            yield _about(values, wording.opened(values[0], f"{one} is {words} {other}."))

    def _of_best(self, claim: Claim) -> Iterator[Sentence]:
        if claim.relation not in ("highest", "lowest"):
            raise Untrue("its relation must be highest or lowest")
        values = self._series(claim)
        numbers = [each.number_in(values[0].unit) for each in values]
        end = (max if claim.relation == "highest" else min)(numbers)
        best = [each for each, number in zip(values, numbers, strict=True) if number == end]
        shown = wording.with_its_source(best[0], self._lookup)
        if claim.believed and not any(self._is_meant(claim.believed, each) for each in best):
            raise Untrue(f"the {claim.relation} is {shown}")
        tied = f", tied with {wording.named(best[1:], values)}" if best[1:] else ""
        what = f"{claim.relation} {(wording.common_name(values) or 'value').removeprefix('the ')}"
        text = f"Of {wording.named(values)}, the {what} was {shown}{tied}."
        yield _about([best[0], *values], text)

    def _is_meant(self, believed: str, value: Value) -> bool:
        """By its receipt, by its value, or by the conditions that it was taken in."""
        row = self._lookup.beside(value.step) if value.step else []
        if cited := set(re.findall(r"\br\d+\b", believed)):
            own = {step.receipt for step in row} | set(re.findall(r"\br\d+\b", value.reference))
            return bool(cited & own)
        instruments = beliefs.names_in(believed, self._evidence.machines)
        if instruments and not any(
            name in (value.reference.partition(".")[0], *(step.instrument for step in row))
            for name in instruments
        ):
            return False
        around = [each for step in row for each in self._lookup.all_of(step)]
        return beliefs.describes(believed, [value, *around, *self._lookup.set_before(value)])

    def _of_all(self, claim: Claim) -> Iterator[Sentence]:
        test = self._test(claim)
        passed = {each.reference for each in test.passed}
        failed = [each for each in test.values if each.reference not in passed]
        if claim.truth is False and failed:
            yield test.tally
        elif claim.truth is False:
            raise Untrue(_are(test.values))
        elif failed and claim.relation in ("=", None) and self._round_to(claim, failed):
            yield from map(self._stated, test.values[:MAX_CLAIMS])
        elif failed:
            raise Untrue(wording.stated(failed[0], self._lookup))
        elif test.values[1:]:
            yield test.for_each
        else:
            one = wording.as_an_operand(test.values[0], self._lookup)
            text = wording.opened(test.values[0], f"{one} is {test.words}.")
            yield _about([*test.values, *test.threshold], text)

    def _round_to(self, claim: Claim, values: Sequence[Value]) -> bool:
        believed = Claim("value", (), believed=claim.threshold)
        is_written = is_a_quantity(claim.threshold or "")
        return is_written and all(beliefs.agrees(believed, value) for value in values)

    def _of_any(self, claim: Claim) -> Iterator[Sentence]:
        test = self._test(claim)
        if bool(test.passed) == (claim.truth is False):
            raise Untrue(_are(test.values))
        yield test.tally

    def _test(self, claim: Claim) -> _Test:
        values, text = self._series(claim), claim.threshold or claim.believed
        if text is None or (claim.relation or "=") not in HOLDS:
            raise Untrue(f"it needs a threshold, and a relation: {', '.join(HOLDS)}")
        (holds, words), unit = HOLDS[claim.relation or "="], values[0].unit
        if not values[0].is_a_number and holds is operator.eq:
            return self._text_test(values, Claim("value", (), believed=text))
        if is_a_quantity(text) or not re.search(r"\w\.\w|\(", text):
            try:
                number = float(_units.show(_units.magnitude(text, unit)))
            except ValueError as error:
                raise Untrue(f"its threshold cannot be read: {error}") from None
            cited, shown = [], _units.show(number, unit)
        elif len(cited := self._operands(text)) == 1:
            number, shown = cited[0].number_in(unit), wording.as_an_operand(cited[0], self._lookup)
        else:
            raise Untrue("its threshold must be one value")
        passed = [each for each in values if holds(each.number_in(unit), number)]
        return _Test(values, passed, f"{words} {shown}", cited)

    def _text_test(self, values: list[Value], believed: Claim) -> _Test:
        like = next((value for value in values if beliefs.agrees(believed, value)), None)
        if like is None:
            raise Untrue(_are(values))
        return _Test(values, [v for v in values if v.value == like.value], like.shown[:80], [])

    def _operands(self, text: str, *, as_a_series: bool = False) -> list[Value]:
        if is_a_reference(text):
            return self._lookup.values(text, as_a_series=as_a_series)
        figure = self._figure(text)
        is_bare = is_a_quantity(text)
        return [replace(figure, name=figure.shown, reference=figure.shown) if is_bare else figure]

    def _series(self, claim: Claim) -> list[Value]:
        as_a_series = claim.kind not in ("comparison", "value", "state") and not claim.of[1:]
        found = (v for text in claim.of for v in self._operands(text, as_a_series=as_a_series))
        values = {item.reference: item for value in found for item in value.items()}
        if not values:
            raise Untrue("it is an empty list")
        if claim.kind not in ("comparison", "value") or len(values) > 1:
            return [value.must_have_run() for value in values.values()]
        return list(values.values())

    def _of_quote(self, claim: Claim) -> Iterator[Sentence]:
        if claim.believed is None:
            yield from self._of_value(claim)
            return
        for step, passage in passages(self._lookup, claim.of, claim.believed):
            yield Sentence(f'The result {step.receipt} says: "{passage}"', str(step.receipt))


def _all_hold(relation: str, pairs: Sequence[tuple[Value, Value]]) -> bool:
    holds = HOLDS[relation][0]
    if relation in ("=", "!=") and all(isinstance(v.value, str) for pair in pairs for v in pair):
        return all(holds(one.value, other.value) for one, other in pairs)
    return all(holds(one.number_in(one.unit), other.number_in(one.unit)) for one, other in pairs)


def _relation_of(one: Value, other: Value) -> str:
    return next(relation for relation in "=<>" if _all_hold(relation, [(one, other)]))


def _round_alike(one: Value, other: Value) -> bool:
    """To four digits. They are then each stated, and not called equal."""
    numbers = (each.number_in(one.unit) for each in (one, other) if each.is_a_number)
    return one.is_a_number and len({f"{number:.4g}" for number in numbers}) == 1


def _are(values: Sequence[Value]) -> str:
    return ", ".join(f"{v.reference} is {v.shown[:200]}" for v in values[:MAX_CLAIMS])
