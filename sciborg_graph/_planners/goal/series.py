"""The grammar of a loop's values, which are written before it is known what they are for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection

from sciborg_graph._planners.goal.mentions import Mention
from sciborg_graph._planners.goal.pen import Lost, Pen
from sciborg_graph._planners.goal.scope import Series, Variable
from sciborg_graph._planners.goal.slots import COUNT, Slot
from sciborg_graph._planners.goal.values import Value

LONGEST_LIST = 24


class SeriesWriter:
    """`free` gives the values that a slot may still take, and `used` those that it has had."""

    def __init__(
        self, pen: Pen, free: Callable[[Slot], list[Value]], used: Collection[Mention]
    ) -> None:
        self.pen, self._free, self._used = pen, free, used

    def forms(self, slots: list[Slot]) -> dict[str, list[Slot]]:
        """How a series may begin, with the slots that each way could be for."""
        numeric, counts = [slot for slot in slots if slot.is_numeric], self._free(COUNT)
        forms = {"[": slots, "span(": numeric, "points(": [s for s in numeric if s.unit and counts]}
        return {form: own for form, own in forms.items() if own}

    def write(self, form: str, slots: list[Slot]) -> Variable:
        """From after its opening."""
        series = {slot: Series(form) for slot in slots}
        if form == "[":
            endings = (self._item(series, lambda _: [", ", "]"]) for _ in range(LONGEST_LIST))
            if "]" not in endings:
                raise Lost
        else:
            self._item(series, lambda _: [", "])
            # A step of 1 goes without saying only where there is no unit.
            if self._item(series, lambda slot: [", ", *[")"] * (not slot.unit)]) == ", ":
                self._item(series, lambda _: [")"], last_of=form)
        return Variable(series)

    def _item(
        self, series: dict[Slot, Series], endings: Callable[[Slot], list[str]], last_of: str = ""
    ) -> str:
        """One value of a series, with or without its unit. Slots that cannot take it drop out."""
        options: dict[str, dict[Slot, tuple[Value, str]]] = {}
        for slot, own in series.items():
            step = Slot("", slot.name, slot.unit, slot.kind)
            offered = self._free({"span(": step, "points(": COUNT}.get(last_of, slot))
            offered = [
                v for v in offered if last_of or not v.mention or v.mention not in own.mentions
            ]
            for value in sorted(offered, key=lambda v: v.mention in (*self._used, *own.mentions)):
                bare = [value.seen.strip('"').partition(" ")[0]] * slot.is_numeric
                for seen, ending in itertools.product([value.seen, *bare], endings(slot)):
                    options.setdefault(seen + ending, {}).setdefault(slot, (value, ending))
        if not options:
            raise Lost
        chosen = self.pen.pick(options)
        for slot in [slot for slot in series if slot not in chosen]:
            del series[slot]
        for slot, (value, ending) in chosen.items():
            series[slot].code += (value.code or value.seen) + ending
            series[slot].mentions += [value.mention] if value.mention else []
        return ending
