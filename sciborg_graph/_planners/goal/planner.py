"""Turns a request into goals: the model names commands, and the request's own words check them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sciborg_graph._declaration.command import Consequence
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._errors import Refused
from sciborg_graph._integrity import wording
from sciborg_graph._json import Json
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._models.model import Model
from sciborg_graph._planners.goal import lessons, vocabulary
from sciborg_graph._planners.goal.binding import Binder, Goal
from sciborg_graph._planners.goal.routing import Part, Router, Unclear
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._plans.repair import Unrepairable, ValuesMissing, repair
from sciborg_graph._plans.step import Step

MAX_REQUEST = 1500
_MOST_GOALS = 10
_RESTATE = "Please say the whole request again, another way."
# A command that no word of the request points at is kept only if the model was this sure.
_SURE = 0.5
# Below this, the model thinks that the request is for none of the commands.
_PLAUSIBLE = 0.1
# The second check on an irreversible step: above the first it runs, below the second it does
# not, and in between a person is asked.
_RUNS, _DOES_NOT_RUN = 0.75, 0.35
_STARTING = vocabulary.stems(
    "start run go begin proceed execute launch commence fire kick continue repeat again"
)
_LATER = re.compile(
    r"(?i)\b(?:later|tomorrow|tonight|yesterday|next (?:week|month)|until|unless|wait\w*|yet|myself"
    r"|ourselves|(?:when|once|after|if|before) (?:I|we|you|someone|he|she|they)|hypothetical\w*"
    r"|suppose|imagine|pretend|simulat\w+|dry.?run|would|maybe|perhaps|already)\b(?! (?:you|like))"
)
_OPENING = re.compile(
    r"(?i)(?:^|[.,;:!]|\band\b)\W*(?:(?:please|now|then|just|ok|okay|(?:can|could|would) you) )*"
    r"(?![a-z]+(?:ing|ed)\b)([a-z]+)"
)
_WANTS_TO_KNOW = re.compile(r"(?i)\b(?:how (?:much|many|far|well)|what|report)\b")
_ENQUIRY = re.compile(
    r"(?i)^\W*(?:is|are|was|were|has|have|did|does|which|where|should|why|what)\b"
)


@dataclass
class _Turn:
    """What one proposal has asked of the model, and what is in doubt."""

    model: Model
    said: list[Json] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def name(
        self, lesson: list[Json], text: str, options: list[str], most: int
    ) -> list[tuple[str, float]]:
        named = self.model.name_some(lesson, text, options, most)
        self.said.append({"asked": text, "named": named})
        return named

    def route(self, text: str, kinds: Mapping[str, Machine]) -> str | None:
        return next(
            (kind for kind, _ in self.name(lessons.routing(kinds), text, list(kinds), 1)), None
        )

    def chance_to_run(self, text: str) -> float:
        chance = self.model.chance_of(lessons.mood(), text, lessons.RUN, lessons.MOODS)
        self.said.append({"asked": text, "chance_to_run": chance})
        return chance


class GoalPlanner:
    reads_results = False

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, situation: Situation) -> Proposal:
        turn = _Turn(self.model)
        try:
            proposal = _propose(turn, situation, _with_answers(situation))
        except Unclear as unclear:
            proposal = Proposal("question", f"{unclear} {_RESTATE}")
        proposal.said, proposal.model_calls = {"replies": turn.said}, len(turn.said)
        return proposal


def _with_answers(situation: Situation) -> str:
    request = situation.request
    for turn in situation.window:
        if "answer" in turn:
            restated = turn["asked"].endswith(_RESTATE)
            request = turn["answer"] if restated else f"{request.rstrip('.')}, {turn['answer']}"
    return " ".join(request.split())


def _propose(turn: _Turn, situation: Situation, request: str) -> Proposal:
    machines = {n: situation.lab.machines[n] for n in situation.instruments if n != CALCULATOR}
    if len(request) > MAX_REQUEST:
        return Proposal(
            "decline",
            f"The goal planner takes up to {MAX_REQUEST:,} characters. Split the request.",
        )
    steps: list[Step] = []
    for part in Router(machines, turn.route).parts(request) if machines else ():
        steps += _Reading(turn, situation, part, steps).steps()
    if steps:
        return Proposal("plan", " ".join(dict.fromkeys(turn.doubts)), steps)
    if turn.notes:
        return Proposal("nothing", "\n".join(turn.notes))
    return Proposal(
        "decline", f"This asks for nothing that the lab can do now. It has {', '.join(machines)}."
    )


class _Reading:
    """One part of a request, read for one instrument."""

    def __init__(self, turn: _Turn, situation: Situation, part: Part, earlier: list[Step]) -> None:
        self.turn, self.situation, self.earlier = turn, situation, earlier
        self.name, self.text = part.instrument, part.text
        self.machine = situation.lab.machines[self.name]
        self.state = situation.states[self.name]

    def steps(self) -> list[Step]:
        machine = self.machine
        named = self.turn.name(
            lessons.naming(machine), self.text, list(machine.commands), _MOST_GOALS
        )
        goals = [Goal(machine.commands[name], chance) for name, chance in named]
        plausible = bool(goals) and goals[0].chance >= _PLAUSIBLE
        goals = [goal for goal in goals if not self._is_ruled_out(goal)]
        binder = Binder(machine, self.state, self.text)
        if _ENQUIRY.match(self.text) and not any(
            value.number and value.number.unit for value in binder.values
        ):
            goals = [goal for goal in goals if not goal.command.consequence.physical]
            if not goals and self._is_about_the_state():
                self.turn.notes.append(f"{self.name}: {machine.show_state(self.state)}.")
        quantities = sum(bool(value.number and value.number.unit) for value in binder.values)
        if not (plausible or quantities > 1 or any(self._is_an_order(goal) for goal in goals)):
            goals = []
        if not goals:
            if self.earlier and binder.values:
                raise Unclear(f"It is not clear what is asked of {self.name}.")
            return []
        goals = self._with_the_result_asked_for(self._supported(binder.bind(goals)))
        for goal in goals:
            binder.complete_from_state(goal)
        goals = self._checked_again(goals, binder)
        if any(_is_irreversible(goal) for goal in goals):
            self.turn.doubts += binder.guesses
        return self._not_done_yet(goals)

    def _mentions(self, goal: Goal) -> tuple[bool, bool]:
        words = vocabulary.own_words(self.machine, goal.command)
        return vocabulary.mentions(
            self.text, words | _STARTING if _is_irreversible(goal) else words
        )

    def _is_ruled_out(self, goal: Goal) -> bool:
        affirmed, denied = self._mentions(goal)
        return denied and not affirmed

    def _is_about_the_state(self) -> bool:
        about = {
            *map(wording.stem, self.machine.layout.states),
            *vocabulary.stems("state status settings"),
        }
        hypothetical = re.search(r"(?i)\b(?:should|would|safe|why|if)\b", self.text)
        return not hypothetical and bool(
            vocabulary.stems(self.text) & (about | vocabulary.nouns(self.machine))
        )

    def _supported(self, goals: list[Goal]) -> list[Goal]:
        """Small models pad their lists. A goal needs a value, a word of the request, or conviction."""
        kept: list[Goal] = []
        for goal in goals:
            repeats = any(other.command is goal.command for other in kept) and not goal.args
            # What search would add anyway needs more than the model's word.
            by_conviction = goal.chance >= _SURE and (
                goal is goals[-1] or not goal.command.insertable
            )
            if _is_irreversible(goal):
                by_conviction = any(other.args for other in goals) or len(goals) == 1
            wanted = goal.args or self._mentions(goal)[0] or by_conviction
            if wanted and not repeats:
                kept.append(goal)
        return kept or [max(goals, key=lambda goal: goal.chance)]

    def _with_the_result_asked_for(self, goals: list[Goal]) -> list[Goal]:
        """A request that asks "how much" wants a reading, and there may be only one to take."""
        commands = self.machine.commands.values()
        readings = [Goal(c) for c in commands if c.consequence is Consequence.INFORMATION]
        is_missing = len(readings) == 1 and all(g.command is not readings[0].command for g in goals)
        if not is_missing or readings[0].command.required or self._is_ruled_out(readings[0]):
            return goals
        risky = [index for index, goal in enumerate(goals) if _is_irreversible(goal)]
        if risky and (_WANTS_TO_KNOW.search(self.text) or self._is_an_order(readings[0])):
            return [*goals[: risky[-1] + 1], *readings, *goals[risky[-1] + 1 :]]
        return goals

    def _checked_again(self, goals: list[Goal], binder: Binder) -> list[Goal]:
        """An irreversible goal stands only if a second, different question agrees."""
        risky = [goal for goal in goals if _is_irreversible(goal)]
        needed = None if risky else self._irreversible_prerequisite(goals)
        if not risky and needed is None:
            return goals
        chance = self.turn.chance_to_run(self.text)
        if needed is not None:
            if chance < _DOES_NOT_RUN:
                return goals
            goals, risky = needed, [goal for goal in needed if _is_irreversible(goal)]
        ordered = all(self._is_an_order(goal) for goal in risky) and not self._hedges()
        if chance < _DOES_NOT_RUN and not ordered:
            return goals[: goals.index(risky[0])]
        quantities = [value for value in binder.values if value.number and value.number.unit]
        for goal in risky:
            affirmed, denied = self._mentions(goal)
            grounded = affirmed or len(quantities) > 1 or goal.args
            agreed = chance >= (_DOES_NOT_RUN if ordered else _RUNS)
            if denied or self._hedges() or not (agreed and grounded):
                doubt = f"It is not certain that the request asks for {goal.command.name} now."
                self.turn.doubts.append(doubt)
        return goals

    def _is_an_order(self, goal: Goal) -> bool:
        """Whether a clause begins with one of the command's own verbs."""
        verbs = vocabulary.verbs(self.machine, goal.command)
        return any(wording.stem(match[1]) in verbs for match in _OPENING.finditer(self.text))

    def _hedges(self) -> bool:
        """Whether the request puts something off, or denies something that is no other command."""
        others = [
            c
            for c in self.machine.commands.values()
            if c.consequence is not Consequence.IRREVERSIBLE
        ]
        explained = any(self._is_ruled_out(Goal(command)) for command in others)
        return bool(
            _LATER.search(self.text) or (wording.NEGATIVE.search(self.text) and not explained)
        )

    def _irreversible_prerequisite(self, goals: list[Goal]) -> list[Goal] | None:
        """The goals with the one irreversible step without which a result asked for cannot exist."""
        if not any(goal.args for goal in goals) or (stuck := self._first_impossible(goals)) is None:
            return None
        for command in self.machine.commands.values():
            extra = Goal(command)
            if _is_irreversible(extra) and not command.required and not self._is_ruled_out(extra):
                completed = [*goals[:stuck], extra, *goals[stuck:]]
                if self._first_impossible(completed) is None:
                    return completed
        return None

    def _first_impossible(self, goals: list[Goal]) -> int | None:
        steps = [*self.earlier, *(Step(self.name, goal.command.name, goal.args) for goal in goals)]
        try:
            repair(self.situation.lab, self.situation.states, steps, self.situation.instruments)
        except Unrepairable as failure:
            return max(0, failure.index - len(self.earlier))
        except ValuesMissing:
            pass
        return None

    def _not_done_yet(self, goals: list[Goal]) -> list[Step]:
        """Without the goals that hold already, such as loading the vial that is loaded."""
        steps: list[Step] = []
        untouched = all(step.instrument != self.name for step in self.earlier)
        for goal in goals:
            refusal = (
                self.machine.why_not(self.state, goal.command.name)
                if untouched and not steps
                else None
            )
            if refusal and self._holds_already(goal, refusal):
                self.turn.notes.append(
                    f"There is no need to {goal.command.name}: {refusal.reason}."
                )
            else:
                steps.append(Step(self.name, goal.command.name, goal.args))
        return steps

    def _holds_already(self, goal: Goal, refusal: Refused) -> bool:
        same = all(self.state.data.get(name) == value for name, value in goal.args.items())
        return (
            refusal.kind == "redundant"
            and same
            and goal.command.consequence is Consequence.REVERSIBLE
        )


def _is_irreversible(goal: Goal) -> bool:
    return goal.command.consequence is Consequence.IRREVERSIBLE
