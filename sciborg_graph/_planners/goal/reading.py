"""Reads one part of a request for one instrument. The model names goals, and the words check them."""

from __future__ import annotations

import itertools

from sciborg_graph._declaration.command import Consequence
from sciborg_graph._planners.goal.binding import Binder, Goal
from sciborg_graph._planners.goal.cues import Cues
from sciborg_graph._planners.goal.routing import Part, Unclear
from sciborg_graph._planners.goal.turn import Turn
from sciborg_graph._planners.proposal import Situation
from sciborg_graph._protocol.repair import Unrepairable, ValuesMissing, repair
from sciborg_graph._protocol.step import Step

# Below this, the model thinks that the request is for none of the commands.
_PLAUSIBLE = 0.1
# A command that no word of the request points at is kept only if the model was this sure of it:
# as its last word, or anywhere else.
_SURE, _CERTAIN = 0.5, 0.8
# The second check on an irreversible step: above the first it runs, below the second it does
# not, and in between a person is asked.
_RUNS, _DOES_NOT_RUN = 0.75, 0.35
_MOST_REORDERED = 4


class Reading:
    def __init__(self, turn: Turn, situation: Situation, part: Part, earlier: list[Step]) -> None:
        self.turn, self.situation, self.earlier = turn, situation, earlier
        self.name, self.text = part.instrument, part.text
        self.machine = situation.lab.machines[self.name]
        self.state = situation.states[self.name]
        self.cues = Cues(self.machine, self.text)
        self.binder = Binder(self.machine, self.state, self.text)
        self.quantities = sum(bool(v.number and v.number.unit) for v in self.binder.values)

    def steps(self) -> list[Step]:
        """Raises Unclear."""
        named = self.turn.goals(self.machine, self.text)
        goals = self._asked_for(named)
        if not goals and self.earlier and self.binder.values:
            raise Unclear(f"It is not clear what is asked of {self.name}.")
        if not goals:
            return []
        goals = self._with_the_result(self._supported(self.binder.bind(goals)))
        for goal in goals:
            self.binder.complete_from_state(goal)
        goals = self._in_working_order(_settings_first(goals))
        goals = self._checked_again(goals, understood=self._is_understood(goals, named))
        if any(goal.irreversible for goal in goals):
            self.turn.doubts += self.binder.guesses
        return self._not_done_yet(goals)

    def _asked_for(self, named: list[Goal]) -> list[Goal]:
        """Nothing, unless the request is an order or a question that a command answers."""
        cues = self.cues
        goals = [goal for goal in named if not cues.rules_out(goal.command)]
        ordered = [c for c in self.machine.offered if cues.orders(c)]
        # "Empty the cell": when the verb is one command's own, it outweighs a guess at another.
        unworded = not self.binder.values and not any(cues.affirms(g.command) for g in goals)
        guessed = unworded and all(goal.chance < _CERTAIN for goal in goals)
        if guessed and len(ordered) == 1 and not ordered[0].parameters:
            goals = goals if Goal(ordered[0]).irreversible else [Goal(ordered[0])]
        if self.quantities and not ordered and cues.only_talks():
            # Its values are talked about, so none is set, and no reading of them is owed.
            acts = any(command.consequence.physical for command in self.machine.commands.values())
            goals = [] if acts else goals
        elif cues.is_an_enquiry and not self.quantities and not ordered:
            goals = [goal for goal in goals if not goal.command.consequence.physical]
            if not goals and cues.asks_about_the_state():
                self.turn.notes.append(f"{self.name}: {self.machine.show_state(self.state)}.")
        plausible = bool(named) and named[0].chance >= _PLAUSIBLE
        spelled_out = any(
            cues.orders(g.command) or self.binder.has_a_quantity_for(g) for g in goals
        )
        return goals if plausible or spelled_out or self.quantities > 1 else []

    def _supported(self, goals: list[Goal]) -> list[Goal]:
        """Small models pad their lists. A goal needs a value, a word of the request, or conviction."""
        kept: list[Goal] = []
        for goal in goals:
            if goal.irreversible:
                convincing = any(other.args for other in goals) or len(goals) == 1
            else:
                # What search would add anyway needs more than the model's word.
                on_its_own = goal.chance >= _CERTAIN and not goal.command.insertable
                convincing = on_its_own or (goal is goals[-1] and goal.chance >= _SURE)
                convincing &= not self._is_a_stretch(goal)
                if goal.command.required and not goal.command.consequence.physical:
                    convincing &= not any(other.args for other in goals)
            repeats = any(other.command is goal.command for other in kept) and not goal.args
            if (goal.args or self.cues.affirms(goal.command) or convincing) and not repeats:
                kept.append(goal)
        likeliest = max(goals, key=lambda goal: goal.chance)
        return kept or ([] if self._is_a_stretch(likeliest) else [likeliest])

    def _is_a_stretch(self, goal: Goal) -> bool:
        """Of a goal with no word for it: it lacks its values, or the request may be a prohibition."""
        acts = goal.command.consequence.physical and goal.command.name != "stop"
        doubtful = acts and self.cues.hedges()
        return doubtful or (bool(goal.command.required) and self.cues.says_start)

    def _with_the_result(self, goals: list[Goal]) -> list[Goal]:
        """A request that asks "how much" wants a reading, and there may be only one to take."""
        commands = self.machine.commands.values()
        readings = [c for c in commands if c.consequence is Consequence.INFORMATION]
        risky = [index for index, goal in enumerate(goals) if goal.irreversible]
        if len(readings) != 1 or not risky or any(goal.command is readings[0] for goal in goals):
            return goals
        asked = self.cues.wants_to_know or self.cues.affirms(readings[0])
        if asked and not readings[0].required and not self.cues.rules_out(readings[0]):
            return [*goals[: risky[-1] + 1], Goal(readings[0]), *goals[risky[-1] + 1 :]]
        return goals

    def _is_understood(self, goals: list[Goal], named: list[Goal]) -> bool:
        """Not if the model was lost, or read a whole recipe as mere settings with no word for that."""
        worded = any(self.cues.affirms(goal.command) for goal in goals)
        plausible = any(goal.chance >= _PLAUSIBLE for goal in goals if goal in named)
        return worded or (plausible and self.quantities < 2)

    def _in_working_order(self, goals: list[Goal]) -> list[Goal]:
        """ "Draw 2 mL from port 4" gives its values in the opposite order to their steps."""
        leading = list(
            itertools.takewhile(lambda goal: goal.args and goal.command.insertable, goals)
        )
        if not 1 < len(leading) <= _MOST_REORDERED:
            return goals
        orders = ([*order, *goals[len(leading) :]] for order in itertools.permutations(leading))
        return next((o for o in orders if self._first_impossible(o, complete=True) is None), goals)

    def _checked_again(self, goals: list[Goal], *, understood: bool) -> list[Goal]:
        """An irreversible goal stands only if a second, different question agrees."""
        named = any(goal.irreversible for goal in goals)
        whole = goals if named else self._with_the_irreversible_step(goals, understood=understood)
        risky = [goal for goal in whole if goal.irreversible]
        if not risky:
            return goals
        cues, chance = self.cues, self.turn.chance_to_run(self.text)
        ordered = all(cues.orders(goal.command) for goal in risky) and not cues.hedges()
        if chance < (_DOES_NOT_RUN if named or understood else _RUNS) and not ordered:
            return whole[: whole.index(risky[0])] if named else goals
        for goal in risky:
            grounded = cues.affirms(goal.command) or self.quantities > 1 or goal.args
            agreed = chance >= (_DOES_NOT_RUN if ordered else _RUNS) and (named or understood)
            if cues.denies(goal.command) or cues.hedges() or not (agreed and grounded):
                doubt = f"It is not certain that the request asks for {goal.command.name} now."
                self.turn.doubts.append(doubt)
        return whole

    def _with_the_irreversible_step(self, goals: list[Goal], *, understood: bool) -> list[Goal]:
        """The one that a result asked for cannot exist without, or that the model may have missed."""
        place = self._first_impossible(goals) if any(goal.args for goal in goals) else None
        if place is None and self.cues.is_an_enquiry and self.quantities > 1:
            # "What does 5 s at 20 W give?" is not answered by a reading of the run before.
            place = next(
                (i for i, g in enumerate(goals) if not g.command.consequence.physical), None
            )
        # In "start a session", the word is taken by a goal that has no values.
        says_go = self.cues.says_start and not self.cues.hedges() and all(g.args for g in goals)
        if place is None and (says_go or (goals and not understood)):
            place = len(goals)
        for command in self.machine.commands.values() if place is not None else ():
            extra = Goal(command)
            if extra.irreversible and not command.required and not self.cues.rules_out(command):
                completed = [*goals[:place], extra, *goals[place:]]
                if self._first_impossible(completed, complete=True) is None:
                    return completed
        return goals

    def _first_impossible(self, goals: list[Goal], *, complete: bool = False) -> int | None:
        steps = [*self.earlier, *(Step(self.name, goal.command.name, goal.args) for goal in goals)]
        try:
            now = self.situation
            repair(now.lab, now.states, steps, now.instruments, own=frozenset())
        except Unrepairable as failure:
            return max(0, failure.index - len(self.earlier))
        except ValuesMissing:
            return 0 if complete else None
        return None

    def _not_done_yet(self, goals: list[Goal]) -> list[Step]:
        """Without the goals that hold already, such as loading the vial that is loaded."""
        steps: list[Step] = []
        untouched = all(step.instrument != self.name for step in self.earlier)
        for goal in goals:
            refusal = self.machine.why_not(self.state, goal.command.name)
            same = all(self.state.data.get(name) == value for name, value in goal.args.items())
            holds = refusal and refusal.kind == "redundant" and same and not goal.irreversible
            if refusal and holds and untouched and not steps and goal.command.consequence.physical:
                self.turn.notes.append(
                    f"There is no need to {goal.command.name}: {refusal.reason}."
                )
            else:
                steps.append(Step(self.name, goal.command.name, goal.args))
        return steps


def _settings_first(goals: list[Goal]) -> list[Goal]:
    """A value is for the irreversible step it was said with, whatever order the model gave."""
    first = next((index for index, goal in enumerate(goals) if goal.irreversible), len(goals))
    early = [g for g in goals[first:] if g.args and g.command.insertable and not g.comes_after]
    return [*goals[:first], *early, *(goal for goal in goals[first:] if goal not in early)]
