"""Has a model write a request as a protocol, and runs it only if no other reading is in the way."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from sciborg_graph._base import units as _units
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._lab.lab import CALCULATOR
from sciborg_graph._lab.specialist import team_of
from sciborg_graph._models.model import Model, TokenModel
from sciborg_graph._planners.goal import context, lesson
from sciborg_graph._planners.goal.dialect import Dialect
from sciborg_graph._planners.goal.judging import Judged, judge
from sciborg_graph._planners.goal.lesson import Intent
from sciborg_graph._planners.goal.pen import Odds
from sciborg_graph._planners.goal.readings import LEAST_WEIGHT, Reader, Reading
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._planners.shortlist import shortlisted
from sciborg_graph._protocol.step import Step

MAX_REQUEST = 1500
_MOST_READINGS = 5
# A reading with other effects is a doubt if it is at least this likely, beside the one chosen.
_RIVAL = 0.25
# It takes more if it is odd, or all that is at stake is a setting, a computation or tidying up.
_RIVAL_FOR_LITTLE = 0.7
# The chance that a reading needs with no rival, which is more if the grammar had to force it.
_SURE, _SURE_DESPITE_ITS_FIT, _FITS = 0.04, 0.4, 0.15
_SURE_OF_THE_IRREVERSIBLE = 0.12
_NOT_SURE = "The model is not sure of it."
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
        if not any(each.is_sound for each in judged) and (lead := self._forgotten_setting(judged)):
            led = self._read(lead=lead)
            judged = led if any(each.is_sound for each in led) else judged
        if not any(each.is_sound for each in judged):
            first = judged[0]
            reason = (
                first.audit.faults[0] if first.audit.faults else f"It is refused: {first.refused}."
            )
            judged = [*judged, *self._read([f"Note: a first program was wrong. {reason}"])]
            return self._propose(judged, ["The model's first readings of it did not hold."])
        return self._propose(judged, [])

    def _forgotten_setting(self, judged: list[Judged]) -> tuple[str, str] | None:
        """The one that takes a named choice which no reading has. A model that opens a loop before
        it has made a setting cannot go back, and then forgets what the setting was for."""
        if not isinstance(self.model, TokenModel):
            return None  # only a grammar can lead, so an endpoint would just be asked again
        written = "".join(each.reading.protocol for each in judged)
        for name, machine in self.values.machines.items():
            for command in machine.offered:
                if command.insertable and len(command.required) == 1:
                    slot = self.values.slot(name, command.name, command.required[0].name)
                    named = {
                        v.seen for v in self.values.offered(slot) if v.mention and slot.choices
                    }
                    if len(named) == 1 and named.pop() not in written:
                        return name, command.name
        return None

    def _read(self, notes: Sequence[str] = (), lead: tuple[str, str] | None = None) -> list[Judged]:
        question = context.question(self.values, self.earlier, notes)
        reader = Reader(self.model, self.situation.lab, self.values, self.lessons, question)
        judged: list[Judged] = []
        for reading in itertools.islice(reader.readings(lead), 1 if notes else _MOST_READINGS):
            judged.append(judge(reading, self.values, self.situation))
            sound = [each for each in judged if each.is_sound]
            best = max((_support(each, sound) for each in sound), default=0.0)
            reader.least_weight = max(LEAST_WEIGHT, _RIVAL * best)
        if not judged:  # the search ran out of looks before any way came to an end
            lost = Reading(Intent.DO, "", Odds(0, 0, 0), is_whole=False)
            judged = [judge(lost, self.values, self.situation)]
        self.heard += judged
        return judged

    def _propose(self, judged: list[Judged], doubts: list[str]) -> Proposal:
        sound = [each for each in judged if each.is_sound]
        if not sound:
            return self._unsound(judged[0])

        support = partial(_support, among=sound)
        best = max(sound, key=lambda each: (support(each), each.weight))
        alike = [each for each in sound if each.meaning == best.meaning]
        near = [each for each in alike if each.weight >= _RIVAL * best.weight]
        # A reading costs nothing, and may be half of what was asked.
        fuller = [each for each in near if each.effects.readings >= best.effects.readings]
        best = max(fuller, key=lambda each: (len(each.effects.readings), each.weight))
        # What the model would rather have written, but could not, may have meant something else.
        lost = [each for each in judged if not each.reading.is_whole]
        agreeing = [each for each in lost if each.effects.lead_up_to(best.effects)]
        strayed = max((each.weight for each in lost if each not in agreeing), default=0)
        chance = sum(each.reading.odds.chance for each in (*alike, *agreeing))
        fits = max(each.reading.odds.fit for each in alike) >= _FITS
        least = _SURE_OF_THE_IRREVERSIBLE if best.effects.irreversible else _SURE
        others = (each for each in sound if each.meaning != best.meaning)
        # "What is the yield?" of a vial that was never heated must not come to heating it.
        barred = (each.weight for each in judged if each.refused and not each.audit.faults)
        is_a_way_round = best.effects.irreversible and max(barred, default=0) > best.weight
        if is_a_way_round or any(
            support(each) >= _rival(best, each) * support(best) for each in others
        ):
            doubts.append("The request can be read in more than one way.")
        elif chance < (least if fits else _SURE_DESPITE_ITS_FIT) or support(best) < strayed:
            doubts.append(_NOT_SURE)
        elif self._only_sets_up(best) and all(e.reading.intent is Intent.DO for e in alike):
            doubts.append("It sets the work up, and does not start it.")
        return self._as_read(best, doubts)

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
            if _NOT_SURE in doubts:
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


def _support(one: Judged, among: Sequence[Judged]) -> float:
    return sum(each.weight for each in among if each.meaning == one.meaning)


def _rival(best: Judged, other: Judged) -> float:
    lacks_values = other.audit.missing and best.protocol and not best.effects.physical
    if lacks_values or (other.oddities and not best.oddities):
        return _RIVAL_FOR_LITTLE
    made, others = (
        [a for a in each.effects.acts if not a.startswith("ends")] for each in (best, other)
    )
    goes_on = other.reading.protocol.startswith(best.reading.protocol or "?")
    if made and made == others and not other.audit.unsupported:
        # They differ only in how they leave the lab, and tidying up is no harm.
        return _RIVAL_FOR_LITTLE if goes_on else math.inf if _adds_to(best, other) else _RIVAL
    holds_back = other.reading.intent in (Intent.NOTHING, Intent.IMPOSSIBLE)
    return (
        _RIVAL_FOR_LITTLE
        if best.protocol and not (made or others) and (goes_on or holds_back)
        else _RIVAL
    )


def _adds_to(one: Judged, other: Judged) -> bool:
    return one.effects.counts > other.effects.counts


def _grouped(needs: Sequence[str]) -> str:
    """Such as "oven.set needs time and temperature"."""
    wanted: dict[str, list[str]] = {}
    for need in dict.fromkeys(needs):
        who, _, what = need.partition(" needs ")
        wanted.setdefault(who, []).append(what)
    return "; ".join(f"{who} needs {_units.listed(what)}" for who, what in wanted.items())
