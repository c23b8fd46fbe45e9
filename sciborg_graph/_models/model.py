"""What the planners ask of a language model."""

from __future__ import annotations

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from sciborg_graph._base.json import Json


@dataclass(frozen=True)
class Reply:
    """A model's reply as it arrived. Each call has an `id`, a `name` and unparsed `arguments`.

    `native` is what its provider wants back with those calls, such as signed reasoning.
    """

    text: str = ""
    calls: list[Json] = field(default_factory=list)
    finish_reason: str | None = None
    tokens: int = 0
    native: Json | None = None


listener: ContextVar[Callable[[str], object]] = ContextVar(
    "listener", default=logging.getLogger("sciborg_graph.models").warning
)


def announce(text: str) -> None:
    """Tell whoever is waiting for the model of a wait or a fallback."""
    listener.get()(text)


class NoNativeTools(Exception):
    """The endpoint does not take a list of tools."""


class Model(ABC):
    """A `lesson` is the messages of a prompt that stay the same between requests."""

    default_planner = "tools"
    tokens_used = 0
    """By `name_some` and the goal planner, prompts included."""

    @abstractmethod
    def chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Reply:
        """Answer OpenAI-style messages. Raises ModelError or NoNativeTools."""

    def chat_in_form(self, messages: Sequence[Json], tools: Sequence[Json], schema: Json) -> Reply:
        """As `chat`. Where the server can, it holds the reply's text to that JSON schema."""
        return self.chat(messages, tools)

    def name_some(
        self, lesson: Sequence[Json], question: str, options: Sequence[str], most: int
    ) -> list[tuple[str, float]]:
        """The options that the model names, in its order, each with how sure it was."""
        words = re.findall(r"\w+", self._ask(lesson, question))
        return [(word, 1.0) for word in words if word in options][:most]

    def _ask(self, lesson: Sequence[Json], question: str) -> str:
        reply = self.chat([*lesson, {"role": "user", "content": question}])
        self.tokens_used += reply.tokens
        return reply.text.rpartition("</think>")[2]


class TokenModel(Model):
    """One that shows its probabilities, so that it can be held to a grammar."""

    @abstractmethod
    def next_tokens(
        self, lessons: Sequence[str], question: str, begun: str
    ) -> list[tuple[bytes, float]]:
        """How a reply that has `begun` could go on: tokens with their probabilities, likeliest first."""
