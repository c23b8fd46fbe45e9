"""The embedded model, which runs on the CPU and needs no key."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sciborg_graph._json import Json, encodable
from sciborg_graph._local.files import DEFAULT_MODEL, model_file
from sciborg_graph._local.server import Server, server_for
from sciborg_graph._models.model import Model, NoNativeTools, Reply

_LONGEST_REPLY = 512


class LocalModel(Model):
    default_planner = "goal"

    def __init__(self, name: str | None = None) -> None:
        self.name = name or DEFAULT_MODEL

    def _server(self) -> Server:
        return server_for(model_file(self.name))

    def prepare(self) -> None:
        self._server()

    def chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Reply:
        if tools:
            raise NoNativeTools
        body = {"messages": list(messages), "temperature": 0, "max_tokens": _LONGEST_REPLY}
        response = self._server().chat(body)
        choice = response["choices"][0]
        text = encodable(choice["message"].get("content") or "")
        return Reply(text, [], choice["finish_reason"], response["usage"]["total_tokens"])

    def name_some(self, prefix: str, question: str, options: Sequence[str], most: int) -> list[str]:
        names = " | ".join(f'"{option}"' for option in options)
        grammar = (
            f'root ::= " " ("none" | name (", " name){{0,{most - 1}}}) "\\n"\nname ::= {names}'
        )
        choice = self._server().complete(
            prefix, question, grammar=grammar, n_predict=16 * most, stop=["\n"]
        )
        return [name for name in choice["text"].strip().split(", ") if name in options]

    def chance_of_yes(self, prefix: str, question: str) -> float:
        choice = self._server().complete(prefix, question, n_predict=1, logprobs=10)
        chances = {"yes": 1e-9, "no": 1e-9}
        for position in (choice.get("logprobs") or {}).get("content", [])[:1]:
            for option in position["top_logprobs"]:
                if (word := option["token"].strip().lower()) in chances:
                    chances[word] += math.exp(option["logprob"])
        return chances["yes"] / (chances["yes"] + chances["no"])
