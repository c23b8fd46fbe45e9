"""Chooses among the readings of a request, and says whether the others leave a doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sciborg_graph._planners.goal.judging import Judged
from sciborg_graph._planners.goal.lesson import Intent

# A reading with other effects is a doubt if it is at least this likely, beside the one chosen.
RIVAL = 0.25
# It takes more if it is odd, or all that is at stake is a setting, a computation or tidying up.
_RIVAL_FOR_LITTLE = 0.7
# The chance that a reading needs with no rival, which is more if the grammar had to force it.
_SURE, _SURE_DESPITE_ITS_FIT, _FITS = 0.04, 0.4, 0.15
_SURE_OF_THE_IRREVERSIBLE = 0.12
NOT_SURE = "The model is not sure of it."
_RIVALLED = "The request can be read in more than one way."
_GOES_ON = "The request may ask for more than this."
_HOLDING_BACK = Intent.NOTHING, Intent.IMPOSSIBLE


@dataclass(frozen=True)
class Verdict:
    """`alike` are the sound readings that mean what `best` does."""

    best: Judged
    alike: list[Judged]
    doubt: str


def weigh(judged: Sequence[Judged]) -> Verdict | None:
    """None if no reading is sound."""
    sound = [each for each in judged if each.is_sound]
    if not sound:
        return None
    likeliest = max(sound, key=lambda each: (support(each, sound), each.weight))
    alike = [each for each in sound if each.meaning == likeliest.meaning]
    # A reading costs nothing, and may be half of what was asked.
    fuller = (
        each
        for each in alike
        if each.weight >= RIVAL * likeliest.weight
        and each.effects.readings >= likeliest.effects.readings
    )
    best = max(fuller, key=lambda each: (len(each.effects.readings), each.weight))
    doubt = _doubt(best, alike, judged)
    if doubt == _RIVALLED and best.reading.intent in _HOLDING_BACK:
        # A person can say yes to a protocol, and to a refusal cannot.
        best = max(sound, key=lambda each: (each.protocol is not None, each.weight))
    return Verdict(best, alike, doubt)


def support(one: Judged, among: Sequence[Judged]) -> float:
    return sum(each.weight for each in among if each.is_sound and each.meaning == one.meaning)


def _doubt(best: Judged, alike: list[Judged], judged: Sequence[Judged]) -> str:
    own = support(best, judged)
    others = (each for each in judged if each.is_sound and each.meaning != best.meaning)
    # "What is the yield?" of a vial that was never heated must not come to heating it.
    barred = (each.weight for each in judged if each.refused and not each.audit.faults)
    is_a_way_round = best.effects.irreversible and max(barred, default=0) > best.weight
    if is_a_way_round or any(support(each, judged) >= _rival(best, each) * own for each in others):
        return _RIVALLED
    # What the model would rather have written, but could not, may have meant something else.
    lost = [each for each in judged if not each.reading.is_whole]
    if sum(each.weight for each in lost if _goes_on(each, best)) >= RIVAL * own:
        return _GOES_ON
    agreeing = [each for each in lost if each.effects.lead_up_to(best.effects)]
    strayed = max((each.weight for each in lost if each not in agreeing), default=0)
    chance = sum(each.reading.odds.chance for each in (*alike, *agreeing))
    least = _SURE_OF_THE_IRREVERSIBLE if best.effects.irreversible else _SURE
    if max(each.reading.odds.fit for each in alike) < _FITS:
        least = _SURE_DESPITE_ITS_FIT
    return NOT_SURE if chance < least or own < strayed else ""


def _rival(best: Judged, other: Judged) -> float:
    if other.audit.missing and best.protocol and not best.effects.physical:
        is_longer = other.reading.protocol.count("\n") > best.reading.protocol.count("\n")
        return RIVAL if is_longer else _RIVAL_FOR_LITTLE
    if other.is_odd and not best.is_odd:
        return _RIVAL_FOR_LITTLE
    made, others = (
        [a for a in each.effects.acts if not a.startswith("ends")] for each in (best, other)
    )
    goes_on = _goes_on(other, best)
    if made and made == others and not other.audit.unsupported:
        # They differ only in how they leave the lab, and tidying up is no harm.
        does_less = best.effects.counts > other.effects.counts
        return _RIVAL_FOR_LITTLE if goes_on else math.inf if does_less else RIVAL
    holds_back = other.reading.intent in _HOLDING_BACK
    has_it_too = best.reading.protocol in other.reading.protocol
    is_little = best.protocol and not (made or others) and (has_it_too or holds_back)
    return _RIVAL_FOR_LITTLE if is_little else RIVAL


def _goes_on(other: Judged, best: Judged) -> bool:
    return bool(best.reading.protocol) and other.reading.protocol.startswith(best.reading.protocol)
