"""What the planners ask of a language model."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from sciborg_graph._base.json import Json


@dataclass(frozen=True)
class Reply:
    """A model's reply as it arrived. Each call has an `id`, a `name` and unparsed `arguments`."""

    text: str = ""
    calls: list[Json] = field(default_factory=list)
    finish_reason: str | None = None
    tokens: int = 0


class NoNativeTools(Exception):
    """The endpoint does not take a list of tools."""


class Model(ABC):
    """A `lesson` is the messages of a prompt that stay the same between requests."""

    default_planner = "tools"
    tokens_used = 0
    """By `name_some` and `chance_of`, prompts included."""

    @abstractmethod
    def chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Reply:
        """Answer OpenAI-style messages. Raises ModelError or NoNativeTools."""

    def name_some(
        self, lesson: Sequence[Json], question: str, options: Sequence[str], most: int
    ) -> list[tuple[str, float]]:
        """The options that the model names, in its order, each with how sure it was."""
        words = re.findall(r"\w+", self._ask(lesson, question))
        return [(word, 1.0) for word in words if word in options][:most]

    def chance_of(
        self, lesson: Sequence[Json], question: str, label: str, labels: Sequence[str]
    ) -> float:
        """How likely the model is to reply with `label`, of the one-word replies `labels`."""
        said = [
            word
            for word in re.findall(r"\w+", self._ask(lesson, question).lower())
            if word in labels
        ]
        return said.count(label) / len(said) if said else 0.5

    def _ask(self, lesson: Sequence[Json], question: str) -> str:
        reply = self.chat([*lesson, {"role": "user", "content": question}])
        self.tokens_used += reply.tokens
        return reply.text.rpartition("</think>")[2]
