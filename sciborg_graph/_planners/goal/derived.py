"""The values that follow by arithmetic from those of a request and its conversation."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._planners.goal.mentions import Mention
from sciborg_graph._planners.goal.slots import Slot
from sciborg_graph._planners.goal.value import Value, in_its_unit, written

_MOST_STEPS = 10


def derived(
    slot: Slot, mentions: Sequence[Mention], known: list[Value], given: list[Value]
) -> Iterator[Value]:
    """`known` are the conversation's and the state's, the latest first, and `given` the request's."""
    yield from _changed(slot, mentions, known, given)
    yield from _stepped(slot, given)
    yield from _scaled(slot, mentions, given)


def _changed(
    slot: Slot, mentions: Sequence[Mention], known: list[Value], given: list[Value]
) -> Iterator[Value]:
    """As in "20 degrees hotter" and "twice as long", of the latest value."""
    if not (slot.is_numeric and known) or type((last := known[0]).plain) not in (int, float):
        return
    if last.source == "state" and not slot.is_a_setting:
        return
    changes: list[tuple[float, str, Mention | None]] = []
    for value in given:
        if (gap := _as_a_gap(value, slot)) is not None:
            size = (value.code or value.seen).replace('"-', '"')
            changes += [(last.plain + gap, f"+ {size}", value.mention)]
            changes += [(last.plain - gap, f"- {size}", value.mention)]
    if last.source == "conversation" and slot.unit:
        changes += [(last.plain * f, _times(f), used) for f, used in _factors(slot, mentions)]
    for changed, how, used in changes:
        changed = float(f"{changed:.9g}")
        if math.isfinite(changed) and (slot.allows(changed) or (used and slot.unit)):
            code = written(changed, slot.unit, slot)
            yield Value(code, changed, last.source, used)
            yield Value(f"{last.seen} {how}", changed, last.source, used, code, is_a_sum=True)


def _factors(slot: Slot, mentions: Sequence[Mention]) -> Iterator[tuple[float, Mention | None]]:
    for mention in mentions:
        if (number := mention.number) and number.value and not mention.label:
            if not number.unit:
                yield from ((number.value, mention), (1 / number.value, mention))
            elif _units.compatible(number.unit, "percent") and not slot.takes("percent"):
                yield from ((1 + sign * number.value / 100, mention) for sign in (1, -1))
    # Any language has a word for these.
    yield from ((factor, None) for factor in (2, 0.5, 3, -1))


def _scaled(slot: Slot, mentions: Sequence[Mention], given: list[Value]) -> Iterator[Value]:
    """As in "5 min for the first, and twice that for the second"."""
    said = {v.mention: v for v in reversed(given) if _has_a_unit_for(slot, v.mention)}
    for mention, value in itertools.product(mentions, said.values()):
        if (number := mention.number) and not number.unit:
            is_a_factor = mention.is_a_multiple or (number.in_words and 0 < number.value < 1)
            if is_a_factor and slot.allows(plain := value.plain * number.value):
                yield Value(written(plain, slot.unit, slot), plain, "step", mention)


def _stepped(slot: Slot, given: list[Value]) -> Iterator[Value]:
    """As in "from 70 °C, each 15 degrees hotter", where the request gives nothing but those two."""
    said = {v.mention: v for v in reversed(given) if _has_a_unit_for(slot, v.mention)}
    if len(said) != 2:
        return
    for start, step in itertools.permutations(said.values()):
        gap = _as_a_gap(step, slot) or 0.0
        for sign, count in itertools.product((1, -1), range(1, _MOST_STEPS)):
            plain = float(f"{start.plain + sign * count * gap:.9g}")
            if gap and math.isfinite(plain) and slot.allows(plain):
                used = step.mention if count == 1 else None
                yield Value(written(plain, slot.unit, slot), plain, "step", used)


def _as_a_gap(value: Value, slot: Slot) -> float | None:
    """Its size as a difference, which for a temperature is not its size as a value."""
    if not (value.mention and slot.unit) or value.mention.label or math.isnan(value.plain):
        return None
    if (number := value.mention.number) is None:
        return None
    return float(abs(value.plain - (in_its_unit(0.0, number.unit, slot) if number.unit else 0)))


def _times(factor: float) -> str:
    return f"/ {1 / factor:g}" if 0 < factor < 1 and (1 / factor).is_integer() else f"* {factor:g}"


def _has_a_unit_for(slot: Slot, mention: Mention | None) -> bool:
    number = mention.number if mention else None
    return bool(mention and number and slot.takes(number.unit or mention.shared_unit))
