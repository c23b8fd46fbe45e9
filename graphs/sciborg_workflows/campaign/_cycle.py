"""One cycle: an idea's contract, then edit, evaluate and verify, and then the two gates."""

from __future__ import annotations

import textwrap
from collections.abc import Callable

from sciborg_instruments.campaign import Rejected
from sciborg_workflows.campaign import _prompts
from sciborg_workflows.campaign._briefing import Briefing, best_attempt, cutoff, listing
from sciborg_workflows.campaign._proposers import CommandProposer, Conceded, ModelProposer, Proposer
from sciborg_workflows.campaign._study import Json, OutOfBudget, Study
from sciborg_workflows.campaign._tuner import Tuner

_PROPOSERS: dict[str, Callable[[Study, Briefing], Proposer]] = {
    "tuner": Tuner,
    "model": ModelProposer,
    "command": CommandProposer,
}
_KEPT = ("program", "evaluation", "score", "metrics", "seconds", "feedback")
_MOST_OWN_WORDS = 1500
_NOT_RUN: Json = {"program": None, "correct": False, "score": None, "passed": False, "rubrics": []}


def run_cycle(study: Study, briefing: Briefing) -> Json:
    """The cycle's summary. Whatever a proposer or a candidate does, there is one."""
    key, proposer = f"cycle{briefing.cycle}", _PROPOSERS[study.options.proposer](study, briefing)
    idea, reason, concession = None, None, None
    attempts: list[Json] = []
    try:
        idea = _ideate(study, key, proposer)
        while len(attempts) < study.options.attempts and not any(a["passed"] for a in attempts):
            attempt_key = f"{key}/attempt{len(attempts) + 1}"
            attempts.append(_attempt(study, briefing, attempt_key, proposer, idea, attempts))
    except (Rejected, OutOfBudget) as why:
        reason = str(why)
    except Conceded as why:
        reason, concession = "the worker conceded the idea", str(why)
    top = best_attempt(attempts) or None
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
        "started_from": briefing.start_of(idea or {})["program"],
        "conceded": concession is not None,
        "best": {name: best[name] for name in _KEPT if name in best},
    }
    summary["conclusion"] = _conclusion(summary, briefing.parent["score"])
    words = concession or proposer.conclude(f"{key}/conclude", summary)
    own_words = words and _shortened(words, _MOST_OWN_WORDS)
    return summary | {"own_words": own_words, "tokens": study.tokens_used(f"{key}/")}


def _shortened(text: str, most: int) -> str:
    return textwrap.shorten(text, most, placeholder=" [cut]")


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


def _attempt(
    study: Study, briefing: Briefing, key: str, proposer: Proposer, idea: Json, earlier: list[Json]
) -> Json:
    try:
        change = proposer.edit(f"{key}/propose", idea, earlier)
    except Rejected as why:
        return _NOT_RUN | {"reason": str(why)}
    notes, trials = change.pop("notes", None), change.pop("trials", [])
    edited = study.call(f"{key}/edit", "edit", **change)
    if edited["reason"]:
        return _NOT_RUN | {"reason": edited["reason"]}
    tried = [
        study.baseline,
        *(a for cycle in briefing.finished for a in cycle["attempts"]),
        *earlier,
    ]
    most = cutoff(study, briefing.start_of(idea))
    if same := [each for each in tried if each["program"] == edited["program"]]:
        result = same[0] | {"duplicate": True}
    else:
        scored = (trial for trial in trials if trial["program"] == edited["program"])
        result = next(scored, None) or study.evaluate(key, edited["program"], most=most)
        if most and not result["correct"] and result["seconds"] >= most:
            said = f"it was cut short after {most:g} s, far longer than its parent takes (--cutoff)"
            result = result | {"reason": said}
    verified = study.call(
        f"{key}/verify",
        "verify",
        rubrics=idea["rubrics"],
        evaluation=result["evaluation"],
        judgements=_judgements(study, key, idea, edited["program"]),
    )
    return result | verified | {"notes": notes, "diff": edited.get("diff")}


def _judgements(study: Study, key: str, idea: Json, program: str) -> dict[str, str]:
    replies = {}
    for rubric in idea["rubrics"] if study.options.has_model else ():
        if rubric["kind"] == "judged":
            code = listing(study.program(program), study.task.initial)
            shown = f"Rubric: {rubric['description']}\n{code}"
            try:
                replies[rubric["id"]] = study.ask(
                    f"{key}/judge/{rubric['id']}", "judge", _prompts.JUDGE_RUBRIC, shown
                )
            except Rejected:
                replies[rubric["id"]] = ""
            except OutOfBudget:  # the evaluation still counts
                break
    return replies


def _conclusion(summary: Json, before: float) -> str:
    """The harness's record of the cycle. It comes from the receipts, and not from the proposer."""
    tried = f"Cycle {summary['cycle']}, worker {summary['worker']}"
    if summary["hypothesis"]:
        held = "held" if summary["idea_passed"] else "did not hold"
        held += ", and its worker conceded it" * summary["conceded"]
        tried += f': "{_shortened(summary["hypothesis"], 500)}" {held}'
    if not summary["correct"]:
        return f"{tried}. No correct program: {_shortened(summary['reason'], 400)}."
    return f"{tried}. It scored {summary['score']:.10g}, against {before:.10g} before."
