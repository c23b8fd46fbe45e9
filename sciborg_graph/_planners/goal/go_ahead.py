"""Before a physical step, readings of one thing each: whether an act is asked for now, and which.

After a long prompt of programs, a small model writes one for "Thanks, that's all" too, and starts
whatever is set up for "Run an NMR". These prompts are short, and have no state or program in them.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from importlib.resources import files

from sciborg_graph._declaration.command import Consequence
from sciborg_graph._models.model import TokenModel
from sciborg_graph._planners.goal.pen import Pen
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._planners.proposal import Exchange
from sciborg_graph._protocol.rehearsal import Effects

ASKS_FOR, WORK = "Asks for:", "Work:"
_SURE_OF_A_BARE_START = 0.8


class Wish(enum.StrEnum):
    TALK = "talk only"  # first, so that it is taken if the model gives none of them
    SETTINGS = "settings only"
    RUN = "run"


def doubts(
    model: TokenModel, values: Values, effects: Effects, earlier: Sequence[Exchange]
) -> list[str]:
    if not any(each.physical for each in effects.consequences):
        return []
    request = values.shown
    wish = _wish(model, f"Message: {request}")
    if wish is Wish.TALK:
        return ["The request may ask for nothing to be done now."]
    if others := _in_place_of_other_work(model, values, effects):
        return [f"The request may ask for other work than {', '.join(others)}."]
    if wish is Wish.RUN or not _is_a_set_up_and_one_start(effects):
        return []
    # "Number 6 next" is a run only after one. Remarks are read alone, since then all seem to be.
    if earlier and any(step.consequence == "irreversible" for step in earlier[-1].steps):
        last = f"Message: {' '.join(earlier[-1].request.split())}\n{ASKS_FOR} {Wish.RUN}"
        if _wish(model, f"{last}\nNext message: {request}") is Wish.RUN:
            return []
    return ["The request may ask only for it to be set up."]


def _wish(model: TokenModel, question: str) -> Wish:
    pen = _pen(model, "go_ahead.txt", question, ASKS_FOR)
    return pen.pick({f" {wish}\n": wish for wish in Wish})


def _in_place_of_other_work(model: TokenModel, values: Values, effects: Effects) -> list[str]:
    """The commands that matter most, if none is what is wanted.

    The more of the request's values a protocol has had to use, the less it needs this.
    """
    has_a_quantity = any(mention.number and mention.number.unit for mention in values.mentions)
    is_bare = not any(mention.is_needed for mention in values.mentions)
    if has_a_quantity or not (is_bare or effects.irreversible):
        return []
    least = _SURE_OF_A_BARE_START if is_bare and effects.irreversible else 0
    weighty = Consequence.IRREVERSIBLE if effects.irreversible else Consequence.REVERSIBLE
    calls = []
    for name, command in values.commands():
        if command.consequence is weighty and effects.counts[call := f"{name}.{command.name}"]:
            question = (
                f"Machine: {values.machines[name].declaration.description}\n"
                f"Command: {command.name}: {command.description}\nMessage: {values.shown}"
            )
            pen = _pen(model, "other_work.txt", question, WORK)
            is_wanted = pen.pick({" other:": False, f" {command.name}\n": True})
            if is_wanted and pen.odds.chance >= least:
                return []
            calls.append(call)
    return calls


def _pen(model: TokenModel, lesson: str, question: str, begun: str) -> Pen:
    lessons = [files(__package__).joinpath(lesson).read_text("utf-8")]
    return Pen(lambda text: model.next_tokens(lessons, question, text), text=begun)


def _is_a_set_up_and_one_start(effects: Effects) -> bool:
    """A series, or a run that is then measured, cannot be left as settings."""
    starts = [each is Consequence.IRREVERSIBLE for each in effects.consequences]
    return sum(starts) == 1 and starts[-1]
