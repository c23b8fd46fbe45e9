"""The embedded model, which runs on the CPU and needs no key."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sciborg_graph._base.json import Json, encodable
from sciborg_graph._models.local.files import DEFAULT_MODEL, model_file
from sciborg_graph._models.local.server import Server, server_for
from sciborg_graph._models.model import NoNativeTools, Reply, TokenModel

_LONGEST_REPLY = 512


class LocalModel(TokenModel):
    default_planner = "goal"

    def __init__(self, name: str | None = None) -> None:
        self.name = name or DEFAULT_MODEL

    def _server(self) -> Server:
        return server_for(model_file(self.name))

    def _complete(self, lesson: Sequence[Json], question: str, **options: Any) -> list[Json]:
        tokens, used = self._server().complete(lesson, question, **options)
        self.tokens_used += used
        return tokens

    def chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Reply:
        if tools:
            raise NoNativeTools
        body = {"messages": list(messages), "temperature": 0, "max_tokens": _LONGEST_REPLY}
        response = self._server().chat(body)
        choice = response["choices"][0]
        text = encodable(choice["message"].get("content") or "")
        return Reply(text, [], choice["finish_reason"], response["usage"]["total_tokens"])

    def name_some(
        self, lesson: Sequence[Json], question: str, options: Sequence[str], most: int
    ) -> list[tuple[str, float]]:
        # Small models say "none" too readily. Made to choose, they show it in a low chance instead.
        names = " | ".join(f'"{option}"' for option in options)
        grammar = f'root ::= name (", " name){{0,{most - 1}}}\nname ::= {names}'
        tokens = self._complete(lesson, question, grammar=grammar, n_predict=16 * most)
        texts, chances = [""], [1.0]
        for token in tokens:
            # Going on past a comma is part of choosing the next name.
            if token["token"].startswith(","):
                texts, chances = [*texts, ""], [*chances, 1.0]
            if token["token"].strip(", ") or not texts[-1]:
                texts[-1] += token["token"].strip(", ")
                chances[-1] *= math.exp(token["logprob"])
        return [
            (text, chance) for text, chance in zip(texts, chances, strict=True) if text in options
        ]

    def next_tokens(
        self, lessons: Sequence[str], question: str, begun: str
    ) -> list[tuple[bytes, float]]:
        options, used = self._server().next_tokens(lessons, question, begun)
        self.tokens_used += used
        return [(bytes(option["bytes"]), math.exp(option["logprob"])) for option in options]
