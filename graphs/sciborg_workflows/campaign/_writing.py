"""Writing, the audit, and bounded repair."""

from __future__ import annotations

import json
from contextlib import suppress

from sciborg_instruments.campaign import Rejected, json_in
from sciborg_workflows.campaign import _prompts
from sciborg_workflows.campaign._evidence import proposals
from sciborg_workflows.campaign._investigation import finished_cycles
from sciborg_workflows.campaign._study import Json, OutOfBudget, Study

_ROUNDS = 3
_MEMORY_SHOWN = 20


def write_paper(study: Study, violations: list[Json]) -> Json:
    """The audit of the finished paper. `violations` of the contract are findings in it too."""
    claims = study.call("write0", "write", discussion="")["claims"]
    memory = [cycle["conclusion"] for cycle in finished_cycles(study)[-_MEMORY_SHOWN:]]
    turns = [
        f"{_manuscript(study)}\nClaims: {json.dumps(claims)}\n"
        f"The workers' notes, which are no source of numbers: {json.dumps(memory)}"
    ]
    overclaims: list[Json] = []
    for number in range(1, _ROUNDS + 1) if study.options.has_model else ():
        if not (discussion := _discussion(study, f"write{number}/ask", turns)):
            break
        study.call(f"write{number}", "write", discussion=discussion)
        findings = study.call(f"audit{number}", "audit")["findings"]
        # An earlier objection stands for as long as its words do, whatever a later review says.
        overclaims += _overclaims(study, f"audit{number}/review")
        overclaims = [item for item in overclaims if item["text"] in " ".join(discussion.split())]
        if not (left := findings + overclaims):
            break
        listed = "\n".join(f"- {item['text']}: {item['detail']}" for item in left)
        turns[1:] = [
            json.dumps({"discussion": discussion}),
            f"The audit found:\n{listed}\nRepair it.",
        ]
    added = overclaims + [item | {"text": "the reference method"} for item in violations]
    return study.call("finish", "finish", added=added)


def _manuscript(study: Study) -> str:
    return (study.options.out / "paper" / "paper.typ").read_text(encoding="utf-8")[:60_000]


def _discussion(study: Study, key: str, turns: list[str]) -> str:
    with suppress(Rejected, OutOfBudget):
        text = json_in(study.ask(key, "write", _prompts.WRITE, *turns)).get("discussion")
        return text if isinstance(text, str) else ""
    return ""


def _overclaims(study: Study, key: str) -> list[Json]:
    found = proposals(study, key, _prompts.REVIEW_PAPER, _manuscript(study), "findings")
    return [
        {"kind": "overclaim", "text": quote, "detail": f"model-judged: {item.get('detail')}"[:500]}
        for item in found
        if (quote := " ".join(str(item.get("quote") or "").replace("\\", "").split()))
    ]
