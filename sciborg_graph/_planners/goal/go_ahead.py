"""Before a physical step, a reading of one thing alone: whether the request asks for an act now.

After a long prompt of programs, a small model writes one for "Thanks, that's all" too. This prompt
is short, and has no lab, state or program in it, so it does not share that fault.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from importlib.resources import files

from sciborg_graph._declaration.command import Consequence
from sciborg_graph._models.model import TokenModel
from sciborg_graph._planners.goal.pen import Pen
from sciborg_graph._planners.proposal import Exchange
from sciborg_graph._protocol.rehearsal import Effects

ASKS_FOR = "Asks for:"


class Wish(enum.StrEnum):
    TALK = "talk only"  # first, so that it is taken if the model gives none of them
    SETTINGS = "settings only"
    RUN = "run"


def doubts(
    model: TokenModel, request: str, effects: Effects, earlier: Sequence[Exchange]
) -> list[str]:
    if not any(each.physical for each in effects.consequences):
        return []
    wish = _wish(model, f"Message: {request}")
    if wish is Wish.TALK:
        return ["The request may ask for nothing to be done now."]
    if wish is Wish.RUN or not _is_a_set_up_and_one_start(effects):
        return []
    # "Number 6 next" is a run only after one. Remarks are read alone, since then all seem to be.
    if earlier and any(step.consequence == "irreversible" for step in earlier[-1].steps):
        last = f"Message: {' '.join(earlier[-1].request.split())}\n{ASKS_FOR} {Wish.RUN}"
        if _wish(model, f"{last}\nNext message: {request}") is Wish.RUN:
            return []
    return ["The request may ask only for it to be set up."]


def _wish(model: TokenModel, question: str) -> Wish:
    lessons = [files(__package__).joinpath("go_ahead.txt").read_text("utf-8")]
    pen = Pen(lambda begun: model.next_tokens(lessons, question, begun), text=ASKS_FOR)
    return pen.pick({f" {wish}\n": wish for wish in Wish})


def _is_a_set_up_and_one_start(effects: Effects) -> bool:
    """A series, or a run that is then measured, cannot be left as settings."""
    starts = [each is Consequence.IRREVERSIBLE for each in effects.consequences]
    return sum(starts) == 1 and starts[-1]
