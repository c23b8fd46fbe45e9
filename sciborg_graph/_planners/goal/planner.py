"""Turns a request into a plan of goals, which search then completes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from sciborg_graph._declaration.fields import FreeText
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._lab.model import LabModel
from sciborg_graph._lab.specialist import team_of
from sciborg_graph._models.model import Model
from sciborg_graph._planners.goal.cues import asks_to_be_told
from sciborg_graph._planners.goal.reading import Reading
from sciborg_graph._planners.goal.routing import Router, Unclear
from sciborg_graph._planners.goal.turn import Turn
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._protocol.step import Step

MAX_REQUEST = 1500
_RESTATE = "Please say the whole request again, another way."
# This must not wait for a model, or depend on one.
_STOP_EVERYTHING = re.compile(
    r"(?i)(?:please |emergency )?(?:stop|halt|abort)(?:[ ,!]+(?:stop|it|all|everything|now|please))*\W*"
)


class GoalPlanner:
    reads_results = False

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, situation: Situation) -> Proposal:
        turn, tokens = Turn(self.model), self.model.tokens_used
        try:
            proposal = _propose(turn, situation, _with_answers(situation))
        except Unclear as unclear:
            proposal = Proposal("question", f"{unclear} {_RESTATE}")
        proposal.said, proposal.model_calls = {"replies": turn.said}, len(turn.said)
        proposal.tokens = self.model.tokens_used - tokens
        return proposal


def _with_answers(situation: Situation) -> str:
    request = situation.request
    for turn in situation.window:
        if "answer" in turn:
            restated = turn["asked"].endswith(_RESTATE)
            request = turn["answer"] if restated else f"{request.rstrip('.')}, {turn['answer']}"
    return " ".join(request.split())


def _propose(turn: Turn, situation: Situation, request: str) -> Proposal:
    lab = situation.lab
    # Each instrument, and the one to send its steps to: itself, or the specialist who has it.
    through = {
        member: name
        for name in sorted(situation.instruments, key=lambda name: -len(lab.with_teams([name])))
        for member in lab.with_teams([name])
        if member != CALCULATOR and not team_of(member, lab.lab.instruments)
    }
    machines = {name: machine for name, machine in lab.machines.items() if name in through}
    if len(request) > MAX_REQUEST:
        reason = f"The goal planner takes up to {MAX_REQUEST:,} characters. Split the request."
        return Proposal("decline", reason)
    if _STOP_EVERYTHING.fullmatch(request):
        stops = {
            owner: Step(name, "stop") if owner == name else _delegation(owner, request)
            for name, owner in through.items()
        }
        return Proposal("plan", steps=list(stops.values()))
    steps: list[Step] = []
    for part in Router(machines, turn.route).parts(request) if machines else ():
        if (owner := through[part.instrument]) == part.instrument:
            steps += Reading(turn, situation, part, steps).steps()
        else:
            steps.append(_delegation(owner, part.as_said))
    if asks_to_be_told(request) and not turn.notes and all(_is_hollow(s, lab) for s in steps):
        steps = _put_as_a_question(request, machines, through) or steps
    if steps:
        return Proposal("plan", " ".join(dict.fromkeys(turn.doubts)), steps)
    if turn.notes:
        return Proposal("nothing", "\n".join(turn.notes))
    reason = f"This asks for nothing that the lab can do now. It has {', '.join(machines)}."
    return Proposal("decline", reason)


def _is_hollow(step: Step, lab: LabModel) -> bool:
    """As in "What is a refinement?", which names a command and gives it nothing to work on."""
    command = lab.machines[step.instrument].commands[step.command]
    wanted = {parameter.name for parameter in command.required or command.parameters.values()}
    return bool(wanted) and wanted.isdisjoint(step.args) and not command.consequence.physical


def _put_as_a_question(
    request: str, machines: Mapping[str, Machine], through: Mapping[str, str]
) -> list[Step]:
    """To the first command that takes a whole question and only reads, if the lab has one."""
    for name, machine in machines.items():
        for command in machine.offered:
            marks = [parameter.marks.free_text for parameter in command.required]
            if command.consequence == "information" and marks == [FreeText(whole=True)]:
                if through[name] != name:
                    return [_delegation(through[name], request)]
                return [Step(name, command.name, {command.required[0].name: request})]
    return []


def _delegation(specialist: str, request: str) -> Step:
    return Step(specialist, "delegate", {"request": request})
