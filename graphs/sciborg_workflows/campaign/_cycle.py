"""One cycle: an idea's contract, then edit, evaluate and verify, and then the two gates."""

from __future__ import annotations

from collections.abc import Callable

from sciborg_instruments.campaign import Rejected
from sciborg_workflows.campaign import _prompts
from sciborg_workflows.campaign._proposers import Briefing, CommandProposer, ModelProposer, Proposer
from sciborg_workflows.campaign._study import Json, OutOfBudget, Study
from sciborg_workflows.campaign._tuner import Tuner

_PROPOSERS: dict[str, Callable[[Study, Briefing], Proposer]] = {
    "tuner": Tuner,
    "model": ModelProposer,
    "command": CommandProposer,
}
_NOT_RUN: Json = {"program": None, "correct": False, "score": None, "passed": False, "rubrics": []}


def run_cycle(study: Study, briefing: Briefing) -> Json:
    """The cycle's summary. Whatever a proposer or a candidate does, there is one."""
    key, proposer = f"cycle{briefing.cycle}", _PROPOSERS[study.options.proposer](study, briefing)
    idea, reason = None, None
    attempts: list[Json] = []
    try:
        idea = _ideate(study, key, proposer)
        while len(attempts) < study.options.attempts and not any(a["passed"] for a in attempts):
            attempt_key = f"{key}/attempt{len(attempts) + 1}"
            attempts.append(_attempt(study, attempt_key, proposer, idea, attempts))
    except (Rejected, OutOfBudget) as why:
        reason = str(why)
    correct = [attempt for attempt in attempts if attempt["correct"]]
    top = max(correct, key=lambda attempt: attempt["score"], default=None)
    improved = top is not None and top["score"] > briefing.parent["score"]
    best = top if top and improved else briefing.parent
    summary = {
        "cycle": briefing.cycle,
        "worker": briefing.worker,
        "proposer": study.options.proposer,
        "correct": top is not None,
        "score": top and top["score"],
        "idea_passed": any(attempt["passed"] for attempt in attempts),
        "improved": improved,
        "hypothesis": idea and idea["hypothesis"],
        "reason": None if top else reason or attempts[-1]["reason"],
        "idea": idea,
        "attempts": attempts,
        "best": {name: best[name] for name in ("program", "evaluation", "score", "metrics")},
        "tokens": study.tokens_used(f"{key}/"),
    }
    return summary | {"conclusion": _conclusion(summary, briefing.parent["score"])}


def _ideate(study: Study, key: str, proposer: Proposer) -> Json:
    rejection, metrics = None, list(study.baseline["metrics"])
    for number in range(1, study.options.attempts + 1):
        try:
            proposal = proposer.ideate(f"{key}/idea{number}/propose", rejection)
        except Rejected as why:
            rejection = str(why)
            continue
        result = study.call(f"{key}/idea{number}", "ideate", proposal=proposal, metrics=metrics)
        if result["idea"]:
            return dict(result["idea"])
        rejection = result["reason"]
    raise Rejected(f"the idea was rejected: {rejection}")


def _attempt(study: Study, key: str, proposer: Proposer, idea: Json, earlier: list[Json]) -> Json:
    try:
        change = proposer.edit(f"{key}/propose", idea, earlier)
    except Rejected as why:
        return _NOT_RUN | {"reason": str(why)}
    notes = change.pop("notes", None)
    edited = study.call(f"{key}/edit", "edit", **change)
    if edited["reason"]:
        return _NOT_RUN | {"reason": edited["reason"]}
    result = study.evaluate(key, edited["program"])
    verified = study.call(
        f"{key}/verify",
        "verify",
        rubrics=idea["rubrics"],
        evaluation=result["evaluation"],
        judgements=_judgements(study, key, idea, edited["program"]),
    )
    return result | verified | {"notes": notes}


def _judgements(study: Study, key: str, idea: Json, program: str) -> dict[str, str]:
    replies = {}
    for rubric in idea["rubrics"] if study.options.has_model else ():
        if rubric["kind"] == "judged":
            code = _prompts.listing(study.program(program))
            shown = f"Rubric: {rubric['description']}\n{code}"
            try:
                replies[rubric["id"]] = study.ask(
                    f"{key}/judge/{rubric['id']}", "judge", _prompts.JUDGE_RUBRIC, shown
                )
            except OutOfBudget:  # the evaluation still counts
                break
    return replies


def _conclusion(summary: Json, before: float) -> str:
    """What the other workers are told. It comes from the receipts, and not from the proposer."""
    tried = f"Cycle {summary['cycle']}, worker {summary['worker']}"
    if summary["hypothesis"]:
        held = "held" if summary["idea_passed"] else "did not hold"
        tried += f': "{summary["hypothesis"][:300]}" {held}'
    if not summary["correct"]:
        return f"{tried}. No correct program: {summary['reason'][:300]}."
    return f"{tried}. It scored {summary['score']:.6g}, against {before:.6g} before."
