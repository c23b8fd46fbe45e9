"""The stages of a reproduction up to its main run. It changes no code: only run-time settings."""

from __future__ import annotations

import re

from sciborg_workflows.campaign._study import Ended, Json, Study
from sciborg_workflows.campaign._validation import validate

_RECOVERIES = 3
# A failure that more of something cures, and the limit to double.
_CURES = {
    "seconds": r"did not end within",
    "memory_mb": r"MB of memory|MemoryError",
    "output_mb": r"wrote more than|File too large",
    "processes": r"more than \d+ processes",
}


def prepare(study: Study, earlier: list[Json]) -> Json:
    """Intent, data check, reference code, blueprint and sanity run. Raises Ended if one fails."""
    task = study.task
    reference = task.contract.reference
    if reference is None:
        raise Ended("The task states no method to reproduce.")
    stages = list(earlier)
    recoveries: list[str] = []

    def stage(name: str, outcome: str, problems: list[str], violations: list[Json]) -> None:
        stages.append({"stage": name, "outcome": "; ".join(problems) or outcome})
        study.call(f"stage{len(stages)}", "record_stage", **stages[-1])
        if problems:
            result = {"stages": stages, "recoveries": recoveries, "violations": violations}
            lines = [f"{entry['stage']}: {entry['outcome']}" for entry in stages] + recoveries
            raise Ended("\n".join([*lines, "The method was not reproduced."]), "failed", result)

    claims = "; ".join(claim.text for claim in reference.claims) or "the method runs as described"
    stage("Intent", f"To test: {claims}", [], [])
    found = study.call("reference/inspect", "inspect")
    failed = [f"{c['name']}: {c['detail']}" for c in found["checks"] if c["status"] == "failed"]
    stage("Data check", "Every declared file is there", failed, [])
    absent = found.get("absent", [])
    present = f"It defines {', '.join(reference.components) or 'the interface'}"
    stage("Reference code", present, [item["detail"] for item in absent], absent)
    plan = f"Run the method and its baselines ({', '.join(reference.baselines) or 'none'})"
    stage("Blueprint", f"{plan} with at least {reference.seeds} seeds each", [], [])
    result = _sanity_run(study, found["initial"], recoveries)
    problems = [] if result["correct"] else [result["reason"]]
    stage("Sanity run", "Correct, with no violation found", problems, result["violations"])
    validation = validate(study, "validation")
    failed = [f"{check['name']}: {check['detail']}" for check in validation.failed]
    stage("Validation", "The task is valid, and pinned", failed, [])
    chosen = {name: validation.baseline[name] for name in ("program", "evaluation")}
    study.call("select", "select", **chosen, cycles=[])
    outcome = {"stages": stages, "recoveries": recoveries, "checks": validation.checks}
    return {"baseline": validation.baseline, "result": outcome}


def _sanity_run(study: Study, program: str, recoveries: list[str]) -> Json:
    limits = study.task.contract.limits.model_dump()
    while True:
        key = f"reference/sanity{len(recoveries) + 1}"
        result = study.evaluate(key, program, [0])
        reason = "" if result["violations"] else result["reason"] or ""
        cure = next((name for name, sign in _CURES.items() if re.search(sign, reason)), None)
        if cure is None or len(recoveries) == _RECOVERIES:
            return result
        study.call(f"{key}/recover", "recover", setting=cure)
        recoveries.append(
            f"The limit {cure} went from {limits[cure]:g} to {2 * limits[cure]:g}, because {reason}"
        )
        limits[cure] *= 2
