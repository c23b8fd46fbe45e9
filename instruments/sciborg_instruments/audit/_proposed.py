"""Has a model say what each unbound claim refers to. Code then looks the values up, and compares.

The model is shown the names of the results and none of their values, so it cannot bind a number to
whatever happens to match. It is not asked about what is confirmed or contradicted already.
"""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from sciborg_graph import find_numbers
from sciborg_instruments.audit._evidence import ALL, Quantity, is_percent, shows
from sciborg_instruments.audit._names import Names
from sciborg_instruments.audit._report import Mark, Report, Verdict
from sciborg_instruments.audit._wording import COMPARATIVE

_AT_ONCE, _MOST_CLAIMS, _MOST_NAMES = 25, 500, 2000
_PROMPT = """\
You bind a paper's claims to its result files. For each claim, say which results it refers to, by \
their names. Do not judge whether it is right. Reply with one JSON object a line:
{"id": 3, "kind": "value", "of": ["a result's name"], "against": []}
The kind is one of: value (of one result, or the mean of several); difference, percent_change or \
ratio (of those in "of" against those in "against"); greater or less (the text says that "of" is \
numerically that, against "against"); none (a setting, someone else's result, or you are unsure)."""


class Binding(BaseModel):
    id: int
    kind: Literal["value", "difference", "percent_change", "ratio", "greater", "less"]
    of: Annotated[list[str], Field(min_length=1)]
    against: list[str] = []


def audit_proposed(
    report: Report, names: Names, chat: Callable[[list[dict[str, str]]], Any]
) -> None:
    known = {q.name: q for q in names.evidence.quantities if ALL not in q.labels}
    open_ = [
        i
        for i, mark in enumerate(report.marks)
        if mark.status in ("unbound", "lead") and mark.passage
    ]
    if len(known) > _MOST_NAMES or len(open_) > _MOST_CLAIMS:
        report.not_checked.append(
            f"by the model, anything past the first {_MOST_CLAIMS} claims and {_MOST_NAMES} results"
        )
    shown = "\n".join(
        ["Results:", *list(known)[:_MOST_NAMES], "What the paper's tables call them:"]
    )
    shown += "".join(f"\n{phrase}: {sorted(labels)}" for phrase, labels in names.learned.items())
    for start in range(0, min(len(open_), _MOST_CLAIMS), _AT_ONCE):
        asked = open_[start : start + _AT_ONCE]
        claims = "\n".join(_claim(index, report.marks[index]) for index in asked)
        turns = {"system": _PROMPT, "user": f"{shown}\nClaims:\n{claims}"}
        reply = chat([{"role": role, "content": text} for role, text in turns.items()])
        if reply.finish_reason == "length":
            report.not_checked.append(
                f"by the model, {len(asked)} claims, since its reply was cut off"
            )
            continue
        for binding in _bindings(reply.text):
            if binding.id in asked and (
                verdict := _verify(binding, report.marks[binding.id], known)
            ):
                asked.remove(binding.id)
                detail = f"as a model bound it: {verdict.detail}"
                report.marks[binding.id] = replace(
                    report.marks[binding.id],
                    status=verdict.status,
                    detail=detail,
                    file=verdict.file,
                )


def _claim(index: int, mark: Mark) -> str:
    passage = mark.passage
    context = passage and (
        f"{passage.caption} | {passage.labels}"
        if passage.place
        else passage.lead_in or passage.previous
    )
    fields = {"id": index, "claim": mark.text, "in": passage and passage.text, "context": context}
    return json.dumps(fields, ensure_ascii=False)


def _bindings(reply: str) -> Iterator[Binding]:
    for text in re.findall(r"\{[^{}]*\}", reply.rpartition("</think>")[2]):
        with suppress(ValidationError):
            yield Binding.model_validate_json(text)


def _verify(binding: Binding, mark: Mark, known: dict[str, Quantity]) -> Verdict | None:
    """None if the binding is not one that can be worked out."""
    is_a_comparison = binding.kind in ("greater", "less")
    if (
        not known.keys() >= {*binding.of, *binding.against}
        or bool(binding.against) == (binding.kind == "value")
        or is_a_comparison == mark.is_a_number
        or len({known[name].metric for name in binding.of + binding.against}) > 1
    ):
        return None
    new, file = _mean(binding.of, known), known[binding.of[0]].file
    old = _mean(binding.against, known) if binding.against else 0.0
    detail = " against ".join(
        ", ".join(str(known[n]) for n in side) for side in (binding.of, binding.against) if side
    )
    if is_a_comparison:
        holds = new > old if binding.kind == "greater" else new < old
        return Verdict("confirmed" if holds else "wrong_direction", detail, file)
    numbers = find_numbers(mark.text)
    if not numbers or (not old and binding.kind in ("percent_change", "ratio")):
        return None
    amount = new / old if binding.kind == "ratio" else new - old
    if binding.kind == "percent_change":
        amounts = [amount / abs(old) * 100]
    else:
        amounts = [amount, amount * 100] if is_percent(numbers[0]) else [amount]
    # Without a word such as "lower" to give the sign, the number has to.
    has_a_word = bool(binding.against and mark.passage and COMPARATIVE.search(mark.passage.text))
    if any(shows(numbers[0], each, any_sign=has_a_word) for each in amounts):
        return Verdict("confirmed", detail, file)
    return Verdict("wrong_arithmetic" if binding.against else "no_source", detail, file)


def _mean(listed: Sequence[str], known: dict[str, Quantity]) -> float:
    return statistics.fmean(known[name].value for name in listed)
