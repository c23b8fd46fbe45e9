"""Turns a request into a plan of goals, which search then completes."""

from __future__ import annotations

from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._models.model import Model
from sciborg_graph._planners.goal.reading import Reading
from sciborg_graph._planners.goal.routing import Router, Unclear
from sciborg_graph._planners.goal.turn import Turn
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._plans.step import Step

MAX_REQUEST = 1500
_RESTATE = "Please say the whole request again, another way."


class GoalPlanner:
    reads_results = False

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, situation: Situation) -> Proposal:
        turn = Turn(self.model)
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


def _propose(turn: Turn, situation: Situation, request: str) -> Proposal:
    machines = {n: situation.lab.machines[n] for n in situation.instruments if n != CALCULATOR}
    if len(request) > MAX_REQUEST:
        reason = f"The goal planner takes up to {MAX_REQUEST:,} characters. Split the request."
        return Proposal("decline", reason)
    steps: list[Step] = []
    for part in Router(machines, turn.route).parts(request) if machines else ():
        steps += Reading(turn, situation, part, steps).steps()
    if steps:
        return Proposal("plan", " ".join(dict.fromkeys(turn.doubts)), steps)
    if turn.notes:
        return Proposal("nothing", "\n".join(turn.notes))
    reason = f"This asks for nothing that the lab can do now. It has {', '.join(machines)}."
    return Proposal("decline", reason)
