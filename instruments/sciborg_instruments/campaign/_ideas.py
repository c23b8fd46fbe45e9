"""An idea's contract, and the evidence for each of its rubrics."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, ValidationError

from sciborg_instruments.campaign._contract import Contract, Rubric, Strict, Text, problems_of
from sciborg_instruments.campaign._program import Program
from sciborg_instruments.campaign._replies import Rejected, json_in

_COMPARE = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
}


class Idea(Strict):
    """What a cycle commits to before it edits anything."""

    hypothesis: Text
    plan: Annotated[list[Text], Field(min_length=1, max_length=50)]
    target_rubrics: Annotated[list[str], Field(min_length=1, max_length=50)]
    rubrics: list[Rubric] = []
    start_from: Annotated[int, Field(ge=1)] | None = None


def _as_meant(fields: dict[str, Any], contract: Contract, metrics: list[str]) -> dict[str, Any]:
    """Drops keys that mean nothing here, and takes a metric by any name that the prompt gave it."""
    names = {_plain(name): "score" for name in (contract.score, "score", "combined_score")}
    names |= {_plain(name): name for name in metrics}
    idea = {key: fields[key] for key in Idea.model_fields if fields.get(key) is not None}
    idea |= {k: [idea[k]] for k in ("plan", "target_rubrics") if isinstance(idea.get(k), str)}
    if isinstance(rubrics := idea.get("rubrics"), list) and all(type(r) is dict for r in rubrics):
        idea["rubrics"] = rubrics = [
            {key: rubric[key] for key in Rubric.model_fields if rubric.get(key) is not None}
            for rubric in rubrics
        ]
        for rubric in rubrics:
            if "metric" in rubric and rubric["metric"] not in metrics:
                rubric["metric"] = names.get(_plain(rubric["metric"]), rubric["metric"])
        idea.setdefault("target_rubrics", [rubric.get("id") for rubric in rubrics])
    return idea


def _plain(name: object) -> str:
    return " ".join(re.findall(r"[^\W_]+", str(name).lower()))


def read_idea(reply: str, contract: Contract, metrics: list[str]) -> Idea:
    """The idea, with the task's rubrics that it targets written out. Raises Rejected."""
    try:
        idea = Idea.model_validate(_as_meant(json_in(reply, "hypothesis"), contract, metrics))
    except ValidationError as error:
        raise Rejected("; ".join(problems_of(error))) from None
    rubrics = [r for r in contract.rubrics if r.id in idea.target_rubrics] + idea.rubrics
    ids = [rubric.id for rubric in rubrics]
    if sorted(ids) != sorted(set(idea.target_rubrics)):
        raise Rejected(
            f"the rubric ids do not match: it targets {idea.target_rubrics}, but those defined "
            f"are {ids}. Define each target once, or name one of the task's own"
        )
    known = ["score", *metrics]
    for rubric in rubrics:
        if rubric.kind == "metric" and rubric.metric not in known:
            raise Rejected(f"there is no metric {rubric.metric!r}. Known: {', '.join(known)}")
    if not any(rubric.kind in ("metric", "correct") for rubric in rubrics):
        raise Rejected("no run could falsify it: it needs a rubric of the kind metric or correct")
    return idea.model_copy(update={"rubrics": rubrics})


def evidence_for(
    rubric: Rubric, program: Program, evaluation: Mapping[str, Any], judgement: str | None
) -> dict[str, Any]:
    """Whether a rubric holds, and why. `judgement` is a model's reply about a judged one."""
    passed, evidence = _check(rubric, "\n".join(program.sources().values()), evaluation, judgement)
    return {"id": rubric.id, "passed": passed, "evidence": evidence}


def _check(
    rubric: Rubric, code: str, evaluation: Mapping[str, Any], judgement: str | None
) -> tuple[bool, str]:
    if rubric.kind in ("contains", "absent"):
        there = rubric.text in code
        verb = "contains" if there else "does not contain"
        return there == (rubric.kind == "contains"), f"the program {verb} {rubric.text[:200]!r}"
    if rubric.kind == "judged":
        return _judged(code, judgement)
    if not evaluation["correct"]:
        return False, f"the program is incorrect: {evaluation['reason']}"
    if rubric.kind == "correct":
        return True, "the evaluator found the program correct"
    value = {**evaluation["metrics"], "score": evaluation["score"]}.get(rubric.metric)
    if value is None:
        return False, f"the evaluator did not report {rubric.metric}"
    holds = bool(_COMPARE[rubric.op](value, rubric.value or 0.0))
    return holds, f"{rubric.metric} is {value!r}, and had to be {rubric.op} {rubric.value!r}"


def _judged(code: str, judgement: str | None) -> tuple[bool, str]:
    if judgement is None:
        return False, "not judged: that needs a model"
    try:
        verdict = json_in(judgement, "passed")
    except Rejected as why:
        return False, f"not judged: {why}"
    quote = str(verdict.get("quote") or "").strip()
    if verdict.get("passed") is not True:
        return False, f"model-judged: {str(verdict.get('reason'))[:300]}"
    if not quote or quote not in code:
        return False, "the judge passed it, but quoted no code that is in the program"
    return True, f"model-judged, from {quote[:200]!r}"
