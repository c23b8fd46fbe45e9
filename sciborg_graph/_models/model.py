"""What the planners ask of a language model."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from sciborg_graph._json import Json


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
    """`prefix` is the part of a prompt that stays the same between requests."""

    default_planner = "tools"

    @abstractmethod
    def chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Reply:
        """Answer OpenAI-style messages. Raises ModelError or NoNativeTools."""

    def prepare(self) -> None:  # noqa: B027 - optional
        """Do any slow set-up, such as a download."""

    def name_some(self, prefix: str, question: str, options: Sequence[str], most: int) -> list[str]:
        """The options that the model names, in its order."""
        rule = f"Reply with only names from this list, or none: {', '.join(options)}."
        words = re.findall(r"\w+", self._ask(prefix + rule, question))
        return [word for word in words if word in options][:most]

    def chance_of_yes(self, prefix: str, question: str) -> float:
        word = self._ask(prefix + "Reply with only yes or no.", question).strip().lower()
        return 1.0 if word.startswith("yes") else 0.0 if re.match(r"no\b", word) else 0.5

    def _ask(self, system: str, question: str) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        return self.chat(messages).text.rpartition("</think>")[2]
