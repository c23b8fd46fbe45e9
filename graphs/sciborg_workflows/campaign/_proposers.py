"""The proposers' one interface, and those that ask a chat model or a coding agent."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sciborg_instruments.campaign import Rejected
from sciborg_workflows.campaign import _prompts
from sciborg_workflows.campaign._study import Json, Study

_CONCLUSIONS_SHOWN = 12
_AGENT_SECONDS = 1800.0


@dataclass(frozen=True)
class Briefing:
    """What a cycle starts from.

    Attributes:
        parent: the evaluation of the worker's best program.
        finished: every worker's cycles that had ended when this one began.
    """

    cycle: int
    worker: int
    parent: Json
    finished: Sequence[Json]
    guidance: Sequence[str]


class Proposer(Protocol):
    """One is made for each cycle. Either method may raise Rejected."""

    def ideate(self, key: str, rejection: str | None) -> str:
        """An idea's contract, as JSON text."""

    def edit(self, key: str, idea: Json, attempts: Sequence[Json]) -> Json:
        """The arguments of the `edit` command: a `parent`, and `edits` or a `program`."""


class _Prompted:
    def __init__(self, study: Study, briefing: Briefing) -> None:
        self._study, self._briefing = study, briefing

    def _situation(self, program: str, rejection: str | None = None) -> str:
        briefing, parent = self._briefing, self._briefing.parent
        lines = [_prompts.describe_task(self._study.task)]
        lines.append(f"Your best score: {parent['score']!r}. Its metrics: {parent['metrics']}")
        lines += [f"Learned: {c['conclusion']}" for c in briefing.finished[-_CONCLUSIONS_SHOWN:]]
        lines += [f"Guidance from the researcher: {text}" for text in briefing.guidance]
        lines += [f"Your last idea was rejected: {rejection}."] if rejection else []
        return "\n".join([*lines, _prompts.listing(self._study.program(program))])

    def _execution(self, idea: Json, attempts: Sequence[Json]) -> tuple[str, str]:
        """The program to go on from, which is the last one that was made, and the prompt."""
        made = [attempt["program"] for attempt in attempts if attempt["program"]]
        program = made[-1] if made else self._briefing.parent["program"]
        lines = [self._situation(program), f"Idea: {json.dumps(idea)}"]
        for number, attempt in enumerate(attempts, 1):
            unmet = [item["evidence"] for item in attempt["rubrics"] if not item["passed"]]
            lines.append(f"Attempt {number} fell short: {attempt['reason'] or '; '.join(unmet)}.")
        return program, "\n".join(lines)


class ModelProposer(_Prompted):
    def ideate(self, key: str, rejection: str | None) -> str:
        situation = self._situation(self._briefing.parent["program"], rejection)
        return self._study.ask(key, "ideate", _prompts.IDEATE, situation)

    def edit(self, key: str, idea: Json, attempts: Sequence[Json]) -> Json:
        parent, prompt = self._execution(idea, attempts)
        return {"parent": parent, "edits": self._study.ask(key, "edit", _prompts.EDIT, prompt)}


class CommandProposer(_Prompted):
    def ideate(self, key: str, rejection: str | None) -> str:
        parent = self._briefing.parent["program"]
        prompt = f"{_prompts.IDEATE}\nWrite it to idea.json.\n{self._situation(parent, rejection)}"
        return str(self._delegate(key, "ideate", parent, prompt)["proposal"])

    def edit(self, key: str, idea: Json, attempts: Sequence[Json]) -> Json:
        parent, situation = self._execution(idea, attempts)
        prompt = f"{_prompts.EDITABLE} Edit the files in this folder.\n{situation}"
        return {"parent": parent, "program": self._delegate(key, "edit", parent, prompt)["program"]}

    def _delegate(self, key: str, stage: str, parent: str, prompt: str) -> Json:
        seconds = min(_AGENT_SECONDS, self._study.seconds_left(key) or _AGENT_SECONDS)
        args = {"worker": self._briefing.worker, "parent": parent, "stage": stage, "prompt": prompt}
        result = self._study.call(key, "delegate", **args, seconds=seconds)
        if result["reason"]:
            raise Rejected(result["reason"])
        return result
