"""Pairs each `set_` method with the getter that shows whether it took."""

from __future__ import annotations

import re

from sciborg_graph._adopt.draft import Command, Draft, Value

_SET_POINTS = ("{}_setpoint", "{}_set_point", "{}_target", "target_{}")
# What is measured follows its set-point only in time, or never quite.
_MEASURES = re.compile(r"(?i)measur|actual|sensor|temperature|pressure|humidity")


def find_read_backs(draft: Draft) -> None:
    readings = (command for command in draft.commands if command.consequence == "information")
    getters = {each.source.name: each for each in readings if not each.source.returns_several}
    for command in draft.commands:
        verb, _, what = command.source.name.partition("_")
        if verb == "set" and command.source.access == "call" and not command.hands_on:
            command.unsure.append(_pair(command, what, getters))


def _pair(setter: Command, what: str, getters: dict[str, Command]) -> str:
    """Returns what a person must know of the pairing."""
    for form in (*_SET_POINTS, "{}"):
        for verb in ("get", "read", "query", "is"):
            getter = getters.get(f"{verb}_{form.format(what)}")
            if getter is None or (value := _value_shown(setter, getter)) is None:
                continue
            if form == "{}" and _MEASURES.search(f"{what} {getter.summary}"):
                return f"it is not read back, since {getter.name} may measure, and so lag behind"
            setter.read_back = getter, value
            return f"{getter.name} is taken to give its {value.name} back at once"
    return "it is not read back, since no getter was found that gives what it sets"


def _value_shown(setter: Command, getter: Command) -> Value | None:
    """The one argument that the getter does not share, as it would a channel."""
    given = {value.source.name for value in setter.values}
    asked = {value.source.name for value in getter.values}
    if any(
        value.source.default is None and value.source.name not in given for value in getter.values
    ):
        return None
    own = [v for v in setter.values if v.source.name not in asked and not v.handed_on]
    own = [value for value in own if value.default is None] or own
    return own[0] if len(own) == 1 and own[0].default != "None" else None
