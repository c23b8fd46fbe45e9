"""A motor's table in a lab file, and the limits that it and the controller set together."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from sciborg_graph import Refused, Unit, magnitude

_DEFAULT_STEP = 0.2  # of the travel
_QUANTITY = re.compile(r"\s*([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*(.*?)\s*")
_RECORD_NAME = re.compile(r"[\w:+\-\[\]<>;{}]{1,60}", re.ASCII)


def _amount(value: Any) -> Any:
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value)):
        magnitude(value, match[2])
    elif type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError('it must be a finite number, or text with a unit such as "5 mm"')
    return value


def _positive(value: Any) -> Any:
    match = _QUANTITY.fullmatch(str(_amount(value)))
    if match is None or magnitude(match[1], "") <= 0:
        raise ValueError("it must be more than 0")
    return value


def _seconds(value: Any) -> Any:
    return magnitude(value, "s") if isinstance(_positive(value), str) else value


Direction = Literal["forward", "reverse"]
Amount = Annotated[float | str, BeforeValidator(_amount)]
Positive = Annotated[float | str, BeforeValidator(_positive)]


class MotorSettings(BaseModel):
    """A plain number is in the motor's own unit. Text is converted once that unit is known."""

    pv: str | None = None
    unit: str | None = None
    low: Amount | None = None
    high: Amount | None = None
    max_velocity: Positive | None = None
    max_step: Positive | None = None
    max_jog: Annotated[float, BeforeValidator(_seconds)] = 30.0
    tolerance: Positive | None = None
    home_direction: Direction | None = None
    speed: Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)] = 3000.0

    @field_validator("pv")
    @classmethod
    def _names_a_record(cls, pv: str | None) -> str | None:
        # One spelling, because locks and the slew anchor go by it.
        if pv is not None and not _RECORD_NAME.fullmatch(pv := pv.strip().removesuffix(".VAL")):
            raise ValueError('it must name a motor record, with no field, such as "bl:m1"')
        return pv

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        unit = self.unit or self._usual_unit()
        if unit or not any(isinstance(end, str) for end in (self.low, self.high)):
            try:
                low, high = self.number("low", unit), self.number("high", unit)
                for name in ("max_velocity", "max_step", "tolerance") if unit else ():
                    self.number(name, unit)
            except Refused as refusal:
                raise ValueError(f"{refusal.reason}. Set unit to the motor's own") from None
            if low is not None and high is not None and low >= high:
                raise ValueError(f"low ({self.low}) must be below high ({self.high})")
        return self

    def _usual_unit(self) -> str:
        return "" if self.pv else "mm"

    def way_home(self, asked: str | None, states: Collection[str], inverted: bool) -> str:
        """As asked, or as the lab says, or off a switch, or else the way of the record's HOMF."""
        if given := asked or self.home_direction:
            return given
        if "at_high_limit" in states or "at_low_limit" in states:
            return "reverse" if "at_high_limit" in states else "forward"
        return "reverse" if inverted else "forward"

    def number(self, name: str, unit: str) -> float | None:
        """A setting in the motor's unit. Raises Refused if it does not convert."""
        value: float | str | None = getattr(self, name)
        if not isinstance(value, str):
            return value
        if name in ("max_step", "tolerance"):
            unit = Unit("change in {unit}").given({"unit": unit})
        try:
            return magnitude(value, f"{unit}/s" if name == "max_velocity" and unit else unit)
        except ValueError as error:
            raise Refused(f"the lab's {name} does not suit this motor: {error}") from None

    def limits(self, data: Any) -> tuple[float | None, float | None]:
        """The tighter of the lab's limits and the controller's, at each end."""
        low = _tighter(max, self.number("low", data.unit), data.controller_low)
        return low, _tighter(min, self.number("high", data.unit), data.controller_high)

    def fastest(self, data: Any) -> float | None:
        return _tighter(min, self.number("max_velocity", data.unit), data.controller_max_velocity)

    def largest_step(self, data: Any) -> float:
        low, high = self.limits(data)
        travel = 0.0 if low is None or high is None else high - low
        return self.number("max_step", data.unit) or tidy(_DEFAULT_STEP * travel)


def tidy(value: float) -> float:
    """Without the noise that would put 99.9 + 0.1 past a limit of 100."""
    return round(float(f"{value:.14g}"), 14) + 0.0


def show(value: float, unit: str) -> str:
    return f"{value:.10g} {unit}".strip()


def _tighter(
    choose: Callable[[float, float], float], one: float | None, other: float | None
) -> float | None:
    return other if one is None else one if other is None else choose(one, other)
