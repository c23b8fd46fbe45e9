"""One value that a slot may take, and how it is written."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sciborg_graph._base import units as _units
from sciborg_graph._planners.goal.mentions import Mention
from sciborg_graph._planners.goal.slots import Slot


@dataclass(frozen=True)
class Value:
    """One that a slot may take.

    Attributes:
        seen: as the model writes it. `code` is how the protocol has it, if that differs.
        plain: in the slot's unit.
        source: a `step` is one of the request's, changed by another. A `guess` is one of a slot's
            choices that nobody named, one of two readings, or a number whose unit is not understood.
        mention: the part of the request that it uses up.
        is_a_sum: whether it is `seen` as arithmetic, which a small model writes better than it does.
    """

    seen: str
    plain: Any
    source: Literal["request", "step", "conversation", "state", "guess"]
    mention: Mention | None = None
    code: str = ""
    is_a_sum: bool = False

    @property
    def has_a_unit(self) -> bool:
        return bool(self.mention and self.mention.number and self.mention.number.unit)

    def may_go(self, slot: Slot, roles: Mapping[Mention, str]) -> bool:
        """A number has one role: a vial's is not a pressure too. A file may go to several steps,
        though not as what has a name of its own, such as a phase."""
        if self.source == "state" and not slot.is_a_setting:
            return slot.name in roles.values()
        if self.mention is None or not (self.mention.number or (slot.is_path and slot.free_text)):
            return True
        return roles.get(self.mention, slot.name) == slot.name


def in_its_unit(number: float, unit: str, slot: Slot) -> float:
    return _units.convert(number, unit, slot.unit) if unit and math.isfinite(number) else number


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def written(value: Any, unit: str, slot: Slot) -> str:
    """A constant, with its unit spelled so that it means the same wherever it stands."""
    if type(value) not in (int, float):
        return quoted(value) if isinstance(value, str) else repr(value)
    if not (unit and math.isfinite(value)):
        return f"{value:.12g}" if math.isfinite(value) else quoted(str(value))
    meant = _units.resolve(unit, slot.unit)
    is_declared = meant == _units.resolve(slot.unit)
    short = _units.symbol(slot.unit) if is_declared else f"{meant:~P}"
    return quoted(f"{value:.12g} {short if _units.resolve(short) == meant else unit}")
