"""A model's reading of the docstrings. It can add rules, bounds and units, and remove none."""

from __future__ import annotations

import json
from typing import Any

from sciborg_graph._adopt.draft import Command, Draft
from sciborg_graph._adopt.unit_words import unit_of
from sciborg_graph._base import json as _json
from sciborg_graph._models.model import Model

_PROMPT = """\
Below are the methods of a laboratory instrument's driver. From what their docstrings state, and \
nothing else, list each method that must have run before another, and each argument's range and unit.
Reply with JSON alone:
{"order": [{"first": "METHOD", "then": "METHOD"}],
 "arguments": [{"method": "METHOD", "name": "ARGUMENT", "unit": "mL", "low": 0, "high": 5}]}"""


def add_advice(draft: Draft, model: Model) -> None:
    methods = [
        {"method": c.name, "arguments": [v.name for v in c.values], "docstring": c.source.doc}
        for c in draft.commands
    ]
    messages = [
        {"role": "system", "content": _PROMPT},
        {"role": "user", "content": json.dumps(methods)},
    ]
    text = model.chat(messages).text.rpartition("</think>")[2]
    try:
        advice = _json.loads(text[text.find("{") : text.rfind("}") + 1])
        order, arguments = (
            [dict(item) for item in advice.get(key, [])] for key in ("order", "arguments")
        )
    except (ValueError, TypeError):
        draft.unsure.append(
            "the model's reply was not the JSON that was asked for, and was not used"
        )
        return
    commands = {command.name: command for command in draft.commands}
    for rule in order:
        first, then = (commands.get(str(rule.get(key))) for key in ("first", "then"))
        if first and then and first is not then:
            known = dict(then.needs)
            draft.require(then, draft.state_after(first), "a model's reading")
            if then.needs != known:
                then.unsure.append(f"only a model says that it comes after {first.name}")
    for stated in arguments:
        if command := commands.get(str(stated.get("method"))):
            _fill_in(command, stated)


def _fill_in(command: Command, stated: dict[str, Any]) -> None:
    for value in command.values:
        if value.name != stated.get("name") or not value.hint.startswith(("int", "float")):
            continue
        before, unit = (value.unit, value.low, value.high), unit_of(str(stated.get("unit") or ""))
        low, high = _number(stated.get("low")), _number(stated.get("high"))
        if value.low is None and value.high is None and unit in (value.unit or unit, ""):
            in_order = low is None or high is None or low <= high
            value.low, value.high = (low, high) if in_order else (None, None)
        value.unit = value.unit or unit
        if before != (value.unit, value.low, value.high):
            command.unsure.append(f"{value.name}: some of its unit and range are a model's reading")


def _number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None
