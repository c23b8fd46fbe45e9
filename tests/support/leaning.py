"""A stand-in for the local model, which leans towards replies that it is given, and thinks nothing."""

import re

from sciborg_graph._models.model import TokenModel
from sciborg_graph._planners.goal.go_ahead import ASKS_FOR, WORK

_TOKEN = re.compile(r"[^\w\n]?[^\W\d_]+|_[a-z]*|\d{1,3}| ?[^\s\w]+\n?|\n| +(?= )|.", re.S)


def reply(protocol="", intent="do it"):
    return f" {intent}\n```python\n{protocol.strip()}\n```" if protocol else f" {intent}\n"


class LeaningModel(TokenModel):
    """`leanings` gives, for a word of each request, replies with their weights.

    `wishes` gives the reply to the short prompt, for a text that its question starts with. For `WORK`,
    it gives the chance that other work is wanted.
    """

    default_planner = "goal"

    def __init__(self, leanings):
        self.leanings, self.questions, self.wishes = leanings, [], {}

    def chat(self, messages, tools=()):
        raise NotImplementedError

    def next_tokens(self, lessons, question, begun):
        if begun.startswith(WORK):
            own, other = re.search(r"Command:( \w+)", question)[1], self.wishes.get(WORK, 0.0)
            return [(own.encode(), 1 - other), (b" other", other)]
        if begun.startswith(ASKS_FOR):
            wish = next(
                (w for start, w in self.wishes.items() if question.startswith(start)), "run"
            )
            return [(f" {wish}".encode(), 1.0)]
        written = begun.removeprefix("Intent:")
        self.questions += [question] * (question not in self.questions)
        asked = re.split("(?i)request: ", question)[-1]
        replies = next(r for word, r in reversed(self.leanings.items()) if word in asked)
        replies = {replies: 1.0} if isinstance(replies, str) else replies
        going = {r[len(written) :]: w for r, w in replies.items() if r.startswith(written)}
        tokens = {}
        for rest, weight in going.items():
            token = _TOKEN.match(rest or "\n")[0].encode()
            tokens[token] = tokens.get(token, 0) + weight / sum(going.values())
        return sorted(tokens.items(), key=lambda pair: -pair[1])
