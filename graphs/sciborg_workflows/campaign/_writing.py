"""Writing, the audit, an independent review, and bounded revision."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from sciborg_instruments.campaign import Rejected, json_in
from sciborg_workflows.campaign import _prompts
from sciborg_workflows.campaign._briefing import describe_task
from sciborg_workflows.campaign._investigation import finished_cycles
from sciborg_workflows.campaign._study import Json, OutOfBudget, Study

_ROUNDS = 3
_MEMORY_SHOWN = 40
_SECTIONS = ("introduction", "related_work", "method", "algorithm", "discussion", "conclusion")


def write_paper(study: Study, violations: list[Json]) -> Json:
    """The audit of the finished paper. `violations` of the contract are findings in it too."""
    plain = study.call("write0", "write", discussion="")
    overclaims = _author(study, plain) if study.options.has_model else []
    added = overclaims + [item | {"text": "the reference method"} for item in violations]
    return study.call("finish", "finish", added=added)


def _author(study: Study, plain: Json) -> list[Json]:
    """Has a model write and revise. Returns the reviewer's objections that are left."""
    turns = [_assignment(study, plain)]
    sections: dict[str, str] = {}
    overclaims: list[Json] = []
    for number in range(1, _ROUNDS + 1):
        try:
            reply = study.ask(f"write{number}/ask", "write", _prompts.WRITE, *turns)
            revised = _sections(reply)
        except OutOfBudget:
            break
        except Rejected as why:
            turns[1:] = ["[not usable]", f"That could not be used: {why}. Send it again."]
            continue
        if not revised:
            break
        sections |= revised
        written = study.call(f"write{number}", "write", discussion="", sections=sections)
        findings = study.call(f"audit{number}", "audit")["findings"]
        objections, suggestions = _review(study, f"audit{number}/review", written)
        # An earlier objection stands for as long as its words do, whatever a later review says.
        words = " ".join(" ".join(sections.values()).split())
        overclaims = [item for item in overclaims + objections if item["text"] in words]
        left = [f"{item['text']}: {item['detail']}" for item in findings + overclaims]
        left += [f"{text}: it is not among the references" for text in written.get("dropped", ())]
        left += suggestions if number == 1 else []
        if not left:
            break
        listed = "".join(f"- {line}\n" for line in left)
        turns[1:] = [
            json.dumps(sections, ensure_ascii=False),
            f"The audit and the reviewer found:\n{listed}Revise it, and send the sections that change.",
        ]
    return overclaims


def _assignment(study: Study, plain: Json) -> str:
    cycles = finished_cycles(study)[-_MEMORY_SHOWN:]
    memory = [f"{cycle['conclusion']} {cycle.get('own_words') or ''}" for cycle in cycles]
    parts = {
        "Claims, by id": plain["claims"],
        "References, by key": plain.get("references", {}),
        "The task's declared constants": plain.get("constants", []),
        f"The workers' last {len(memory)} notes, which are no source of numbers": memory,
    }
    listed = [
        f"{name}: {json.dumps(part, ensure_ascii=False, indent=0)}" for name, part in parts.items()
    ]
    return "\n".join([describe_task(study.task), f"The report:\n{_manuscript(plain)}", *listed])


def _manuscript(written: Json) -> str:
    """As that step wrote it, without the markup that says nothing to a reader."""
    text = written.get("text", "")
    text = re.sub(r'#claim\("[^"]*"\)\[([^\]]*)\];', r"\1", text[text.find("#align") :])
    return re.sub(r"\\(.)", lambda sign: "\n" if sign[1] == "n" else sign[1], text)


def _sections(reply: str) -> dict[str, str]:
    fields = json_in(reply) if reply.strip("{} \n") else {}
    found = {key.lower().replace(" ", "_"): value for key, value in fields.items()}
    return {
        name: ("\n" if name == "algorithm" else "\n\n").join(map(str, value))
        if isinstance(value, list)
        else value
        for name in _SECTIONS
        if isinstance(value := found.get(name), str | list)
    }


def _review(study: Study, key: str, written: Json) -> tuple[list[Json], list[str]]:
    """The reviewer sees the paper, and nothing of its author's conversation."""
    review: Json = {}
    with suppress(Rejected, OutOfBudget):
        review = json_in(
            study.ask(key, "findings", _prompts.REVIEW_PAPER, _manuscript(written)), "findings"
        )
    lists = {name: value[:20] for name, value in review.items() if isinstance(value, list)}
    objections = [
        {"kind": "overclaim", "text": quote, "detail": f"model-judged: {item.get('detail')}"[:500]}
        for item in lists.get("findings", [])
        if isinstance(item, dict)
        and (quote := " ".join(str(item.get("quote") or "").replace("\\", "").split()))
    ]
    return objections, [str(text) for text in lists.get("suggestions", [])]
