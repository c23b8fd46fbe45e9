"""Has a model write a request as a protocol, and runs it only if no other reading is in the way."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._lab.specialist import team_of
from sciborg_graph._models.model import Model, TokenModel
from sciborg_graph._planners.goal import context, go_ahead, leads, lesson
from sciborg_graph._planners.goal.dialect import Dialect
from sciborg_graph._planners.goal.judging import Judged, judge
from sciborg_graph._planners.goal.lesson import Intent
from sciborg_graph._planners.goal.menu import Lead
from sciborg_graph._planners.goal.pen import Odds
from sciborg_graph._planners.goal.readings import LEAST_WEIGHT, Reader, Reading
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._planners.goal.weighing import NOT_SURE, RIVAL, Verdict, support, weigh
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._planners.shortlist import shortlisted
from sciborg_graph._protocol.step import Step

MAX_REQUEST = 1500
_MOST_READINGS = 5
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
        request, tokens = _with_answers(situation), self.model.tokens_used
        if len(request) > MAX_REQUEST:
            reason = f"The goal planner takes up to {MAX_REQUEST:,} characters. Split the request."
            return Proposal("decline", reason)
        if _STOP_EVERYTHING.fullmatch(request):
            return Proposal("plan", steps=_stops(situation, request))
        deliberation = _Deliberation(self.model, situation, request)
        proposal = deliberation.proposal()
        readings = [asdict(each.reading) for each in deliberation.heard]
        proposal.said, proposal.model_calls = {"readings": readings}, len(readings)
        proposal.tokens = self.model.tokens_used - tokens
        return proposal


def _with_answers(situation: Situation) -> str:
    request = situation.request
    for turn in situation.window:
        if "answer" in turn:
            restated = turn["asked"].endswith(_RESTATE)
            request = turn["answer"] if restated else f"{request.rstrip('.')}, {turn['answer']}"
    return " ".join(request.split())


def _stops(situation: Situation, request: str) -> list[Step]:
    return [
        Step(name, "delegate", {"request": request})
        if team_of(name, situation.lab.lab.instruments)
        else Step(name, "stop")
        for name in situation.instruments
        if name != CALCULATOR
    ]


class _Deliberation:
    """The readings of one request, and what to make of them."""

    def __init__(self, model: Model, situation: Situation, request: str) -> None:
        self.model, self.situation = model, situation
        names = [name for name in shortlisted(situation, by_kind=True) if name != CALCULATOR]
        machines = {name: situation.lab.machines[name] for name in names}
        shortened = Dialect(machines).shortened
        self.earlier = [replace(e, protocol=shortened(e.protocol)) for e in situation.recall()]
        short = isinstance(model, TokenModel)  # only a grammar can put the whole path back
        self.values = Values(request, machines, situation.states, self.earlier, short_paths=short)
        self.lessons = lesson.parts(situation.lab, names)
        self.heard: list[Judged] = []

    def proposal(self) -> Proposal:
        judged = self._read()
        verdict = weigh(judged)
        # Only a grammar can lead, so an endpoint would just be asked again.
        lead = isinstance(self.model, TokenModel) and leads.find(judged, verdict, self.values)
        if lead and (led := weigh(self._read(lead=lead))) and not (verdict and led.doubt):
            verdict = led
        if verdict:
            return self._propose(verdict, [])
        first = judged[0]
        reason = first.audit.faults[0] if first.audit.faults else f"It is refused: {first.refused}."
        if verdict := weigh([*judged, *self._read([f"Note: a first program was wrong. {reason}"])]):
            return self._propose(verdict, ["The model's first readings of it did not hold."])
        return self._unsound(first)

    def _read(self, notes: Sequence[str] = (), lead: Lead | None = None) -> list[Judged]:
        question = context.question(self.values, self.earlier, notes)
        reader = Reader(self.model, self.situation.lab, self.values, self.lessons, question)
        judged: list[Judged] = []
        for reading in itertools.islice(reader.readings(lead), 1 if notes else _MOST_READINGS):
            judged.append(judge(reading, self.values, self.situation))
            best = max(support(each, judged) for each in judged)
            reader.least_weight = max(LEAST_WEIGHT, RIVAL * best)
        if (verdict := weigh(judged)) and verdict.best.protocol:
            dropped = reader.dropped_after(verdict.best.reading.protocol)
            judged += [judge(each, self.values, self.situation) for each in dropped]
        if not judged:  # the search ran out of looks before any way came to an end
            lost = Reading(Intent.DO, "", Odds(0, 0, 0), is_whole=False)
            judged = [judge(lost, self.values, self.situation)]
        self.heard += judged
        return judged

    def _propose(self, verdict: Verdict, doubts: list[str]) -> Proposal:
        is_an_order = all(each.reading.intent is Intent.DO for each in verdict.alike)
        if verdict.doubt:
            doubts.append(verdict.doubt)
        elif is_an_order and self._only_sets_up(verdict.best):
            doubts.append("It sets the work up, and does not start it.")
        elif isinstance(self.model, TokenModel):
            doubts += go_ahead.doubts(self.model, self.values, verdict.best.effects, self.earlier)
        return self._as_read(verdict.best, doubts)

    def _only_sets_up(self, judged: Judged) -> bool:
        """Several settings, of an instrument whose work is irreversible, and none of that work."""
        owners = Counter(setting.partition(".")[0] for setting in set(judged.effects.unused))
        return any(
            command.consequence is Consequence.IRREVERSIBLE
            for name, count in owners.items()
            if count > 1
            for command in self.values.machines[name].offered
        )

    def _unsound(self, first: Judged) -> Proposal:
        if first.audit.missing or (first.refused and not first.audit.faults):
            return self._as_read(first, [])
        if first.protocol and first.effects.counts and not first.refused:
            return self._as_read(first, list(first.audit.faults))
        return Proposal("question", f"No protocol fits this. {first.audit.faults[0]} {_RESTATE}")

    def _as_read(self, judged: Judged, doubts: list[str]) -> Proposal:
        audit, effects, lab = judged.audit, judged.effects, self.situation.lab
        if audit.missing:
            return Proposal("question", f"{_grouped(audit.missing)}. What should be used?")
        states = [f"{n}: {lab.machines[n].show_state(self.values.states[n])}." for n in audit.shows]
        if judged.protocol is None:
            if NOT_SURE in doubts:
                return Proposal("question", f"No protocol fits this. {_RESTATE}")
            if states and not audit.unsupported:
                return Proposal("nothing", "\n".join(states))
            if judged.reading.intent is Intent.NOTHING:
                return Proposal("decline", "This was read as asking for nothing to be done now.")
            names = _units.listed(list(self.values.machines))
            return Proposal(
                "decline", f"This asks for nothing that the lab can do. It has {names}."
            )
        if effects.needless and not (effects.counts or doubts or judged.refused):
            names = _units.listed([f"{s.instrument}.{s.command}" for s in effects.needless])
            return Proposal("nothing", f"There is no need for {names}: it is so already.")
        doubts += ["Part of the request is for no command of this lab."] * audit.unsupported
        doubts += ["It does not show the state that was asked for."] * bool(states)
        if audit.borrowed and effects.irreversible:
            doubts.append(f"It keeps the present {_units.listed(audit.borrowed)}.")
        text = " ".join(dict.fromkeys([*doubts, *audit.guesses, *judged.oddities]))
        return Proposal("protocol", text, protocol=judged.protocol)


def _grouped(needs: Sequence[str]) -> str:
    """Such as "oven.set needs time and temperature"."""
    wanted: dict[str, list[str]] = {}
    for need in dict.fromkeys(needs):
        who, _, what = need.partition(" needs ")
        wanted.setdefault(who, []).append(what)
    return "; ".join(f"{who} needs {_units.listed(what)}" for who, what in wanted.items())
