"""Works out whether a claim is true, and gives its sentences."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import brief, near_miss
from sciborg_graph._declaration.snapshot import Unread
from sciborg_graph._journal.receipt import Receipt, one_line
from sciborg_graph._report.arithmetic import Calculation
from sciborg_graph._report.claims import beliefs, wording
from sciborg_graph._report.claims.form import MAX_CLAIMS, Claim, is_a_quantity
from sciborg_graph._report.claims.quotes import passages
from sciborg_graph._report.values import (
    STATE,
    Lookup,
    Untrue,
    Value,
    is_a_reference,
    tidied,
    unit_of_a_figure,
)
from sciborg_graph._text.numbers import find_numbers

_RELATIONS: dict[str, tuple[Callable[[float, float], bool], str]] = {
    "<": (operator.lt, "below"),
    "<=": (operator.le, "at most"),
    ">": (operator.gt, "above"),
    ">=": (operator.ge, "at least"),
    "=": (operator.eq, "equal to"),
    "!=": (operator.ne, "different from"),
}
_EXPRESSION = re.compile(r"[\w .,()\[\]{}+*/^%°×\u2212-]+")


@dataclass(frozen=True)
class Sentence:
    """`source` is a receipt that was done, `STATE` if it holds only of the lab as it is, or "ledger"."""

    text: str
    source: str
    about: Sequence[Value] = ()
    is_of_a_miss: bool = False

    @property
    def established(self) -> str:
        """The part whose numbers a comment may repeat as fact. What was only asked for is none."""
        if figures := [each for each in self.about if each.name == each.reference]:
            return "; ".join(each.shown for each in figures if each.name != each.shown)
        is_asked_for = self.is_of_a_miss or any(each.source == "ledger" for each in self.about)
        return "" if is_asked_for else self.text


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
        return wording.common_name(self.values) or "The value"

    @property
    def _all(self) -> str:
        return wording.named(self.values)


class Judge:
    """No text of the model's goes into a sentence, but for an expression that has been worked out."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._evidence = lookup, lookup.evidence

    def sentences(self, claim: Claim) -> list[Sentence]:
        """Raises Untrue."""
        return list(itertools.islice(getattr(self, f"_of_{claim.kind}")(claim), 10 * MAX_CLAIMS))

    def _of_value(self, claim: Claim) -> Iterator[Sentence]:
        for text, own in zip(claim.of[:MAX_CLAIMS], _one_each(claim), strict=False):
            if self._names_a_state(text):
                yield self._state(text, own)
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
        return _about([value], f"{wording.stated(value, self._lookup)}.")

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
        receipts = (source for source in figure.sources if re.fullmatch(r"r\d+", source))
        source = STATE if STATE in figure.sources else next(receipts, "ledger")
        found = Value(figure.value, unit, text, text, source)
        is_near = beliefs.agrees_roughly(believed if numbers else None, found)
        if not (is_near or beliefs.agrees(Claim("value", (), believed=believed), found)):
            raise Untrue(f"it is {_units.show(float(f'{figure.value:.6g}'), unit)}")
        return replace(found, value=float(f"{figure.value:.6g}"))

    def _names_a_state(self, text: str) -> bool:
        """An instrument or a part of its chart, and not a value."""
        name, *path = tidied(text).split(".")
        if not (state := self._evidence.states.get(name)):
            return not path and len(self._having_a_part(name)) == 1
        key = path[-1] if path else ""
        is_a_result = key != "state" and any(key in step.result for step in self._evidence.done)
        return is_a_reference(text) and key not in state.data and not is_a_result

    def _having_a_part(self, part: str) -> list[str]:
        states, machines = self._evidence.states, self._evidence.machines
        is_a_field = any(part in step.result or part in step.args for step in self._evidence.done)
        return [name for name in states if part in machines[name].layout.states and not is_a_field]

    def _state(self, text: str, claim: Claim) -> Sentence:
        name, *path = tidied(text).split(".")
        if name not in self._evidence.states:
            name, path = self._having_a_part(name)[0], [name]
        machine, state = self._evidence.machines[name], self._evidence.states[name]
        layout, now = machine.layout, machine.show_state(state)
        if isinstance(state, Unread):
            raise Untrue(f"the state of {name} is not to be relied on: {state.fault}")
        active, believed = layout.with_ancestors(state.states), claim.believed or ""
        asked = {part: claim.truth is not False for part in path if part in layout.states}
        titles = [str(each.name) for each in layout.states.values()]
        said = beliefs.names_in(believed, [*layout.states, *titles])
        # Two regions may each have a state of one title.
        for word, affirmed in said.items():
            meant = [k for k, s in layout.states.items() if word in (k, str(s.name))]
            meant = [k for k in meant if not path or self._is_within(name, k, path[0])] or meant
            asked[next((key for key in meant if key in active), meant[0])] = affirmed
        values = [v for key in state.data for v in self._lookup.values(f"{name}.{key}")]
        denied = any((key in active) != affirmed for key, affirmed in asked.items())
        is_unknown = path and not asked and path[-1] not in ("state", "status", "fault")
        if denied or is_unknown or not beliefs.describes(believed, values):
            raise Untrue(f"the state of {name} is: {now}")
        regions = [key for key in asked if layout.states[key].states]
        keys = [key for key in asked if key not in regions]
        keys += [leaf for leaf in state.states for r in regions if self._is_within(name, leaf, r)]
        places = list(dict.fromkeys(layout.instead_of(key, active) for key in keys))
        if not places or state.fault or beliefs.numbers_in(believed, values):
            return Sentence(f"Of {name}: {one_line(now)}.", STATE)
        if places[0].startswith("it is ") and not places[1:]:
            return Sentence(f"{name} {places[0].removeprefix('it ')}.", STATE)
        return Sentence(f"Of {name}: {', '.join(places)}.", STATE)

    def _is_within(self, name: str, state: str, region: str) -> bool:
        return region in self._evidence.machines[name].layout.with_ancestors((state,))

    def _of_action(self, claim: Claim) -> Iterator[Sentence]:
        for text, own in zip(claim.of, _one_each(claim), strict=False):
            was_done, steps = beliefs.was_done(own), self._lookup.steps(text)
            if not steps:
                yield from self._of_a_command(text, was_done)
            elif len(steps) > MAX_CLAIMS and was_done is not False:
                yield self._were_done(steps, None if was_done is None else str(len(steps)))
            else:
                yield from (self._action(step, was_done) for step in steps)

    def _action(self, step: Receipt, believed_done: bool | None) -> Sentence:
        if step.outcome != "done":
            if believed_done:
                raise Untrue(f"{step.receipt} was not done: {step.reason}")
            text = f"{step.call_text()[:300]} was not done: {step.outcome} [{step.receipt}]."
            return Sentence(text, "ledger", is_of_a_miss=True)
        ending = f", and ended in {step.branch}" if step.unexpected else ""
        if believed_done is False and not ending:
            raise Untrue(f"{step.receipt} was done")
        has_a_result = step.result and not self._lookup.is_a_colleagues(step)
        gave = f": {step.result_text()[:300]}" if has_a_result else ""
        text = f"{step.call_text()[:300]} ran{ending}{gave} [{step.receipt}]."
        return Sentence(text, str(step.receipt))

    def _of_a_command(self, text: str, believed_done: bool | None) -> Iterator[Sentence]:
        names = self._commands(text)
        steps = [step for step in self._evidence.steps if _command_of(step) in names]
        missed = [step for step in steps if step.outcome != "done"]
        if believed_done is False and missed:
            yield from (self._action(step, False) for step in missed[:MAX_CLAIMS] if step.receipt)
            return
        ever = any(_command_of(step) in names for step in self._evidence.done)
        is_false = {False: bool(steps), True: not ever, None: not (ever or missed)}[believed_done]
        if is_false:
            raise Untrue(f"it was done {wording.often(len(steps) - len(missed))} in this run")
        yield self._count_of(names, Claim("count", (text,)))

    def _commands(self, text: str) -> list[str]:
        """A command's name alone is of each instrument that has it, and has used it."""
        machines, name = self._evidence.machines, tidied(text).removesuffix("()")
        known = [f"{each}.{command}" for each, m in machines.items() for command in m.commands]
        if not (found := [each for each in known if name in (each, each.partition(".")[2])]):
            raise Untrue(f"there is no receipt or command {brief(name)}. {near_miss(name, known)}")
        used = set(map(_command_of, (*self._evidence.earlier, *self._evidence.steps)))
        return [each for each in found if each in used] or found

    def _is_a_command(self, text: str) -> bool:
        *owner, name = tidied(text).removesuffix("()").split(".")
        machines = (m for each, m in self._evidence.machines.items() if owner in ([], [each]))
        return any(name in machine.commands for machine in machines)

    def _of_count(self, claim: Claim) -> Iterator[Sentence]:
        if all(map(self._is_a_command, claim.of)):
            each = [self._commands(text) for text in claim.of[:MAX_CLAIMS]]
            try:
                pairs = zip(each, _one_each(claim), strict=False)
                yield from [self._count_of(names, own) for names, own in pairs]
            except Untrue:
                if not each[1:]:
                    raise
                yield self._count_of([name for names in each for name in names], claim)
        elif all(
            "." not in text.replace("..", "") and self._lookup.steps(text) for text in claim.of
        ):
            steps = [step for text in claim.of for step in self._lookup.steps(text)]
            yield self._were_done(steps, claim.believed or claim.threshold)
        elif claim.relation:
            test = self._test(claim)
            _hold_a_count(claim.believed, len(test.passed))
            yield test.tally
        else:
            yield self._how_many(claim)

    def _count_of(self, names: Sequence[str], claim: Claim) -> Sentence:
        steps, earlier = (
            [step for step in some if _command_of(step) in names]
            for some in (self._evidence.steps, self._evidence.earlier)
        )
        count, before = (sum(step.outcome == "done" for step in some) for some in (steps, earlier))
        holds = _RELATIONS[claim.relation or "="][0]
        numbers = find_numbers(claim.threshold or claim.believed or "")
        if numbers and not any(holds(n, numbers[0].value) for n in (count, count + before)):
            raise Untrue(f"the count of {_units.listed(list(names))} in this run is {count}")
        unsure = sum(step.outcome in ("failed", "in_doubt") for step in steps)
        besides = f", not counting {unsure:,} that failed or are in doubt" * bool(unsure)
        besides += f", and {wording.often(before)} in the runs just before" * bool(before)
        what = _units.listed(list(dict.fromkeys(names)), "or")
        return Sentence(f"In this run, {what} was done {wording.often(count)}{besides}.", "ledger")

    def _were_done(self, steps: Sequence[Receipt], believed: str | None) -> Sentence:
        by_name = {str(step.receipt): step for step in steps}
        count = sum(step.outcome == "done" for step in by_name.values())
        _hold_a_count(believed, count)
        names = wording.listed(list(by_name))
        return Sentence(f"Of {names}, {count} {'was' if count == 1 else 'were'} done.", "ledger")

    def _how_many(self, claim: Claim) -> Sentence:
        found = [v for text in claim.of for v in self._operands(text, as_a_series=True)]
        if len(found) == 1 and found[0].is_a_number and beliefs.agrees(claim, found[0]):
            return self._stated(found[0])  # it is a count itself
        if len(found) == 1 and isinstance(listed := found[0].value, list | dict):
            _hold_a_count(claim.believed, len(listed))
            return _about(found, f"The number of items in {found[0].reference} is {len(listed):,}.")
        values = self._series(claim)
        _hold_a_count(claim.believed, len(values))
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
        if len(values) < 2:
            raise Untrue('it needs two values, as in ["r4.mass", "r9.mass"], or a threshold')
        pairs = list(itertools.pairwise(values))
        relation = claim.relation if claim.truth is not False else None
        relation = relation or _relation_of(*pairs[0])
        words = _RELATIONS[relation][1]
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
            yield _about(values, f"{one} is {words} {other}.")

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
            yield _about([*test.values, *test.threshold], f"{one} is {test.words}.")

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
        if text is None or (claim.relation or "=") not in _RELATIONS:
            raise Untrue(f"it needs a threshold, and a relation: {', '.join(_RELATIONS)}")
        (holds, words), unit = _RELATIONS[claim.relation or "="], values[0].unit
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
        return list(values.values())

    def _of_quote(self, claim: Claim) -> Iterator[Sentence]:
        if claim.believed is None:
            yield from self._of_value(claim)
            return
        for step, passage in passages(self._lookup, claim.of, claim.believed):
            yield Sentence(f'The result {step.receipt} says: "{passage}"', str(step.receipt))


def _one_each(claim: Claim) -> Iterator[Claim]:
    """One belief is of every operand, unless it lists as many as there are."""
    parts = re.split(r"; ?|,? and |, ", claim.believed or "")
    if len(parts) == len(claim.of) > 1:
        return (replace(claim, believed=part) for part in parts)
    return itertools.repeat(claim)


def _command_of(step: Receipt) -> str:
    return f"{step.instrument}.{step.command}"


def _hold_a_count(believed: str | None, count: int) -> None:
    numbers = find_numbers(believed or "")
    if numbers and numbers[0].value != count:
        raise Untrue(f"the count is {count}")


def _all_hold(relation: str, pairs: Sequence[tuple[Value, Value]]) -> bool:
    holds = _RELATIONS[relation][0]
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
