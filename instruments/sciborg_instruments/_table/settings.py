"""The table, as a lab file gives it."""

from __future__ import annotations

import re
import string
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from sciborg_graph import magnitude
from sciborg_instruments._adapting.declaring import identifier
from sciborg_instruments._adapting.units import is_a_unit, spelled

_MOST = 200
_PRECISION = re.compile(r"(?:\.(\d+))?([fegn]?)$", re.IGNORECASE)


def _seconds(value: Any) -> Any:
    return magnitude(value, "s") if isinstance(value, str) else value


def _one_line(text: str) -> str:
    if not text.strip() or not (text.isascii() and text.isprintable()):
        raise ValueError("it must be one line of plain text")
    return text.strip()


def _as_a_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=30 * 86400)]
Line = Annotated[str, AfterValidator(_one_line)]
Lines = Annotated[list[Line], BeforeValidator(_as_a_list)]
Names = Annotated[list[str], BeforeValidator(_as_a_list)]
Token = bool | int | float | str
Consequence = Literal["reversible", "irreversible"]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", serialize_by_alias=True, allow_inf_nan=False)


class Value(_Part):
    """Something that is set or read, or is only an argument of a command."""

    set: Line | None = None
    get: Line | None = None
    unit: str = ""
    low: float | None = None
    high: float | None = None
    integer: bool = False
    choices: list[Line] | dict[str, Line | int | float] = []
    text: bool = False
    tolerance: Annotated[float, Field(gt=0)] | None = None
    band: Annotated[float, Field(gt=0)] | None = None
    hold: Seconds = 0.0
    get_setpoint: Line | None = None
    watch: bool = False
    sources: Annotated[Names, Field(alias="from")] = []
    consequence: Consequence = "reversible"
    timeout: Annotated[Seconds, Field(gt=0)] | None = None
    about: str = ""

    @model_validator(mode="before")
    @classmethod
    def _in_its_unit(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("unit", ""), str):
            return given
        given, unit = dict(given), spelled(given.get("unit"))
        if unit:
            given["unit"] = unit
            if not is_a_unit(unit):
                raise ValueError(f"{unit!r} is not a known unit")
        for key in ("low", "high", "tolerance", "band"):
            if isinstance(text := given.get(key), str):
                given[key] = magnitude(text, unit)
                if key in ("tolerance", "band"):
                    # A difference has no offset: 0.5 K is 0.5 °C.
                    given[key] -= magnitude(
                        re.sub(r"^\s*[-+\d.,]+(?:[eE][-+]?\d+)?", "0", text), unit
                    )
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"low ({self.low:g}) must not be above high ({self.high:g})")
        if not self.is_a_number and self.model_fields_set & {"unit", "low", "high", "band"}:
            raise ValueError("choices and text can have no unit, limits or band")
        if self.band is not None and not (self.set and self.get):
            raise ValueError("a band needs both set and get")
        if self.band is None and self.model_fields_set & {"hold", "get_setpoint"}:
            raise ValueError("hold and get_setpoint need a band")
        return self

    @property
    def is_a_number(self) -> bool:
        return not (self.choices or self.text)

    @property
    def tokens(self) -> Mapping[str, Token]:
        """What the device is sent, and answers, for each choice."""
        return self.choices if isinstance(self.choices, dict) else {c: c for c in self.choices}

    def near(self, value: float, form: str) -> float:
        """How far a read-back may be from `value`, which was sent in the format `form`."""
        if self.tolerance is not None:
            return self.tolerance
        rounding = 0.0
        if (found := _PRECISION.search(form)) and found[0]:
            digits, kind = int(found[1] or 6), found[2].lower()
            places = digits if kind in ("f", "e") else max(digits, 1) - 1
            rounding = 0.5 * 10.0**-places * (1 if kind == "f" else abs(value))
        return max(rounding * (1 + 1e-9), abs(value) * 1e-6)


class Until(_Part):
    get: Line
    equals: Annotated[Token, Field(alias="is")]


class Action(_Part):
    """A command. With no `from`, it is allowed in every state."""

    send: Annotated[Lines, Field(min_length=1)]
    until: Until | None = None
    gives: Names = []
    sources: Annotated[Names, Field(alias="from")] = []
    to: str | None = None
    consequence: Consequence | None = None
    timeout: Annotated[Seconds, Field(gt=0)] | None = None
    about: str = ""

    @property
    def arguments(self) -> list[str]:
        return list(dict.fromkeys(name for line in self.send for name, _ in blanks(line)))


class Table(BaseModel):
    values: Annotated[dict[str, Value], Field(max_length=_MOST)] = {}
    commands: Annotated[dict[str, Action], Field(max_length=_MOST)] = {}
    state: Line | None = None
    states: Annotated[dict[str, Token], Field(max_length=50)] = {}
    active: Names | None = None
    stop: Lines | None = None
    stop_to: str | None = None
    about: str = ""

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        for name in (*self.values, *self.commands, *self.states):
            if identifier(name) != name:
                raise ValueError(f"{name!r} cannot be a name here. Try {identifier(name)!r}")
        if bool(self.state) != bool(self.states):
            raise ValueError("state says what to ask, and states what each answer means. Give both")
        if len({str(token).lower() for token in self.states.values()}) < len(self.states):
            raise ValueError("states: two of them have the same answer")
        parts: list[Value | Action] = [*self.values.values(), *self.commands.values()]
        named = [*(self.active or ()), self.stop_to, *(c.to for c in self.commands.values())]
        for state in filter(None, [*named, *(name for part in parts for name in part.sources)]):
            if state not in self.states:
                raise ValueError(f"there is no state {state!r}. Known: {_listed(self.states)}")
        if self.acts and self.stop is None:
            raise ValueError(
                'it needs stop = "…": what to send to make it safe. If nothing would, write stop = []'
            )
        if self.active and (not self.stop or self.safe_state in self.active):
            raise ValueError("stop must leave every active state. Give stop, and stop_to")
        if any(blanks(line) for line in self.stop or ()):
            raise ValueError("stop takes no arguments, so it can have no {…}")
        self._check_templates()
        return self

    def _check_templates(self) -> None:
        for name, value in self.values.items():
            found = [blank for blank, _ in blanks(self.setter(name))] if value.set else [name]
            if set(found) != {name}:
                raise ValueError(
                    f"values.{name}.set must have {{}} where the value goes, and no other"
                )
        for name, action in self.commands.items():
            for wanted in (*action.arguments, *action.gives):
                if wanted not in self.values:
                    raise ValueError(
                        f"commands.{name} names {wanted!r}, which is not among its values: "
                        + _listed(self.values)
                    )
            if unread := [given for given in action.gives if not self.values[given].get]:
                raise ValueError(f"commands.{name} gives {unread[0]}, which has no get")
            if self.states and not self.sources_of(action):
                raise ValueError(f"commands.{name}: no state allows both it and its values")
        for line in self.templates:
            for name, form in blanks(line):
                value = self.values[name]
                try:
                    format((1 if value.integer else 1.0) if value.is_a_number else "", form)
                except ValueError:
                    fix = " Add integer = true." * (form[-1:] == "d")
                    raise ValueError(f"{line!r} does not suit {name}.{fix}".rstrip(".")) from None

    @property
    def acts(self) -> bool:
        return bool(self.commands or any(value.set for value in self.values.values()))

    @property
    def templates(self) -> list[str]:
        setters = [self.setter(name) for name, value in self.values.items() if value.set]
        return [*setters, *(line for action in self.commands.values() for line in action.send)]

    @property
    def safe_state(self) -> str | None:
        """Where `stop` leads."""
        return self.stop_to or next(iter(self.states), None) if self.stop else None

    @property
    def active_states(self) -> list[str]:
        if self.active is not None or not self.stop:
            return self.active or []
        return [name for name in self.states if name != self.safe_state]

    def sources_of(self, action: Action) -> list[str]:
        """The states that allow a command, and every value that it sets."""
        rules = [action.sources, *(self.values[name].sources for name in action.arguments)]
        return [state for state in self.states if all(state in rule for rule in rules if rule)]

    def setter(self, name: str) -> str:
        """The line that sets a value, with the value's name in its blank."""
        return re.sub(r"\{(?=[:}])", "{" + name, str(self.values[name].set))

    def setting_source(self, name: str) -> str | None:
        """What to ask for the value that was last set."""
        value = self.values[name]
        return (value.get_setpoint if value.band else value.get) if value.set else None

    def is_watched(self, name: str) -> bool:
        """Whether a value that the device changes by itself is part of every reading."""
        value = self.values[name]
        return bool(value.get and (value.band or (value.watch and not value.set)))

    def field_of(self, name: str) -> str:
        return f"{name}_setpoint" if self.values[name].band else name

    def form_of(self, name: str) -> str:
        forms = (form for line in self.templates for blank, form in blanks(line) if blank == name)
        return next(forms, "")

    def fill(self, template: str, args: Mapping[str, Any]) -> str:
        parts = []
        for text, name, form, _ in string.Formatter().parse(template):
            parts.append(text)
            if name is not None:
                value = self.values[name]
                given = value.tokens[args[name]] if value.choices else args[name]
                usual = ".12g" if isinstance(given, float) else ""
                parts.append(format(str(given) if value.choices else given, form or usual))
        return "".join(parts)


def blanks(template: str) -> list[tuple[str, str]]:
    """The name and the format of each `{…}`."""
    parsed = string.Formatter().parse(template)
    return [(name, form or "") for _, name, form, _ in parsed if name is not None]


def means(reply: Any, token: Token) -> bool:
    """Whether a reply is `token`, as a number or as a word. It may be both, as an enumeration is."""
    if isinstance(reply, tuple):
        return any(means(part, token) for part in reply)
    said, wanted = (str(int(x) if isinstance(x, bool) else x).strip(" \"'") for x in (reply, token))
    try:
        return float(said) == float(wanted)
    except ValueError:
        return said.lower() == wanted.lower()


def _listed(names: Mapping[str, Any]) -> str:
    return ", ".join(names) or "none"
