"""Why the likeliest source of a number may still not be the one that is meant.

The weights only rank what the results hold. These are the signs that a sentence is about something else.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from sciborg_instruments.audit import _wording
from sciborg_instruments.audit._cues import weight_of
from sciborg_instruments.audit._evidence import Fact
from sciborg_instruments.audit._sentence import Sentence
from sciborg_instruments.audit._sources import Source, Sources
from sciborg_instruments.audit._stated import BEYOND_CHANCE, CLOSE, Stated

# "T=0.5", "at 80% coverage" and "≥3 models".
_SETTING = re.compile(
    r"(?i)(?<![\w|])(?!p ?=)(?P<symbol>[^\W\d][\w/]*) ?= ?(?P<set>\d+(?:\.\d+)?)"
    r"|(?:\b(?:at|after|with) |[≥≤] ?)(?P<at>\d+(?:\.\d+)?)%? (?!(?:and|or|to|for|on|in|vs)\b)[a-z]+"
)
_LEADS_TO_A_SETTING = re.compile(r"(?:\(|[^\W\d] )$")
_RESTRICTION = re.compile(r"(?i)\b\w+-only\b|\b(?:using|with) only \w+|\b(?:without|excluding) \w+")
_RESTRICTS = re.compile(r"(?i)(?<![a-z])(?:only|no|non|wo|w/o|without|excl\w*|ablat\w*)(?![a-z])")
_SPREAD = re.compile(r"(?i)(?<![a-z])(?:std|sd|sem|stdev|deviations?|varia[nb]\w+|spread)(?![a-z])")
# How surely another number has to match a neighbour of the source, to show that its line is meant.
_ANCHORED = 0.9
_OF_ANOTHER = ("against", "tied to another", "outranked", "new against", "old against")
# How surely another number may match the source. And the keys that may be left open, as the
# logarithm of their choices: one of two.
_TAKEN, _MOST_OPEN = 0.3, 0.8
# What the digits have to say beyond picking one of the pairs that the words leave open.
_SPARE_BITS = 2
# The bits of a number that its digits alone bind, and the nearness of the word after a number.
_PRECISE, _BESIDE = 6, 0.7
# The cues which say that the words do not single a result out.
_LOOSE = ("open", "against", "outranked", "tied to another", "item", "nameless")
# The share of close numbers that may be confirmed.
_MOST_LUCK = 0.05


def against_a_finding(sentence: Sentence, stated: Stated, source: Source) -> str:
    """Why a source that disagrees gives only a lead. Empty if nothing speaks against it."""
    cues, is_of_results = source.cues, source.pair and "two numbers" not in source.cues
    facts = [source.fact] if source.fact else source.pair and source.pair.facts
    if cues.get("both said there"):
        return "that sentence gives this number too"
    if not facts or not (source.fact or is_of_results):
        return ""
    is_turned = stated.is_signed and stated.is_near(-source.value)
    for qualifier in _qualifiers(sentence, stated, facts, anchored=cues.get("in a line", 0)):
        return f"nothing shows that this result is for “{qualifier}”"
    if stated.ends_a_range and cues.get("open"):
        return "it ends a range, which may be over other results"
    if is_of_results and cues.get("change for a level"):
        return "nothing says that it is worked out from two results"
    if is_turned and cues.get("stored change") and not _is_its_subject(sentence, source, facts[0]):
        return "the difference may be stored the other way round"
    return ""


def weakly_bound(stated: Stated, source: Source) -> str:
    """If what is meant is in no file, its neighbour is the likeliest source. Words can rule that out."""
    cues = source.cues
    # Its digits bind a number that is wrong only in its sign.
    is_turned = stated.is_near(-source.value) and (stated.is_signed or stated.bits > _PRECISE)
    if source.twin or "two numbers" in cues or is_turned:
        return ""
    if any(cues.get(cue) for cue in _OF_ANOTHER) or cues.get("taken", 0) > _TAKEN:
        return "the sentence names another result, or gives this one apart"
    is_tied = any(cues.get(cue) for cue in ("tied", "owned", "spelled out"))
    is_a_guess = cues.get("counterpart") and not cues.get("its baseline")
    if (source.fact and not is_tied) or is_a_guess or cues.get("open", 0) > _MOST_OPEN:
        return "its words fit other results as well"
    return ""


def is_the_odd_one_out(sources: Sources, source: Source) -> bool:
    """Whether it alone lacks a source, and is close to one. What it means is then seldom in no file."""
    stated, own = sources.stated, sources.own_standing()
    # The files hold much that the manuscript never means, so a word beside it has to name such a source.
    if "result" in source.cues and source.cues["near words"] < _BESIDE:
        return False
    return (
        sources.unknown()["share of strays"] < 1 / 2
        and source.cues.get("taken", 0) <= _TAKEN
        and not (own["is said again"] or own["is in a file"] > _SPARE_BITS or stated.ends_a_range)
        and 1 / CLOSE < abs(source.value / stated.value) < CLOSE
    )


def is_by_chance(sources: Sources, source: Source, others: Iterable[Source]) -> bool:
    """Whether it is another row, or one of so many that fit the words that some would agree."""
    stated, cues, pair = sources.stated, source.cues, source.pair
    is_exact = stated.is_rounded_from(math.copysign(source.value, stated.value))
    if _luck(stated, source, others) > _MOST_LUCK:
        return True
    if source.fact and not source.fact.quantity.step and cues.get("in a line", 0) < _ANCHORED:
        files = sources.sentence.reading_of(source.fact.quantity).evidence
        if any(map(cues.get, _LOOSE)) and stated.surprise(files) < BEYOND_CHANCE:
            return True
    if pair is None or pair.facts is None or "two numbers" in cues:
        return not is_exact and bool(cues.get("tied to another") or cues.get("against"))
    if cues.get("new against") or cues.get("old against"):
        return True
    if _SPREAD.search(pair.facts[0].source.name) and not _SPREAD.search(stated.passage.text):
        return True
    choices = sum(cues.get(cue, 0) for cue in ("open", "new open", "old open")) / math.log(2)
    is_given = cues.get("new given") or cues.get("parallel") or cues.get("same two")
    # One that is only near has a last digit that says nothing.
    bits = math.log2(abs(stated.value) / stated.step) - (not is_exact) * math.log2(3)
    return choices > 0 and not is_given and bits < choices + _SPARE_BITS


def _luck(stated: Stated, source: Source, others: Iterable[Source]) -> float:
    """The share of the numbers close to it that other sources, as well named, would confirm."""
    size, least = abs(stated.value), weight_of(source.cues) - 1
    printed = {
        round(abs(other.value) / stated.step)
        for other in others
        if size / CLOSE < abs(other.value) < size * CLOSE
        and not other.twin
        and weight_of(other.cues) >= least
    }
    return (len(printed) - 1) * stated.step / (size * (CLOSE - 1 / CLOSE))


def _qualifiers(
    sentence: Sentence, stated: Stated, facts: Sequence[Fact], *, anchored: float
) -> Iterator[str]:
    """The settings and restrictions that it is said under, and that those results are not named by."""
    names = " ".join(f"{f.name} {f.source.name} {f.quantity.caption}" for f in facts)
    names = re.sub(r"\[(?:table |again )?\d+\]", "", names)
    known = _wording.stems(names).union(
        *(sentence.reading_of(f.quantity).names.words_of(f.quantity) for f in facts)
    )
    start, end = sentence.clause_at(stated.number.start)
    lead_in = sentence.passage.lead_in
    settings = [] if anchored >= _ANCHORED else _settings(sentence, stated, names)
    unknown = [
        setting
        for setting, value in settings
        if known.isdisjoint(_wording.stems(f"{value} {float(value) / 100:g}"))
    ]
    # One setting that names the result, and a neighbour in its line, outweigh another setting.
    if len(unknown) == len(settings) or anchored < _ANCHORED / 2:
        yield from unknown
    if not _RESTRICTS.search(names):
        yield from _RESTRICTION.findall(f"{sentence.text[start:end]}. {lead_in}")


def _settings(sentence: Sentence, stated: Stated, names: str) -> list[tuple[str, str]]:
    """Those that it stands under, each with its value."""
    results = {s.number.start for s in sentence.values if s is stated or s.is_confirmed}
    at = stated.number.start
    found: dict[str, tuple[str, str]] = {}
    for match in (
        *_SETTING.finditer(sentence.passage.lead_in),
        *_SETTING.finditer(sentence.text, *sentence.clause_at(at)),
    ):
        value, is_here = match["set"] or match["at"], match.string is sentence.text
        is_a_result = is_here and match.start(match.lastindex or 0) in results
        is_measured = _wording.kind_of(match[0]) & _wording.kind_of(names)
        is_precise = len(value.replace(".", "").strip("0")) > 2
        # After the number, "x = 2" is one more result unless a word or a bracket leads to it.
        is_listed = is_here and match["set"] and match.start() > at
        is_listed = is_listed and not _LEADS_TO_A_SETTING.search(sentence.text[: match.start()])
        if not (is_a_result or is_precise or is_measured or is_listed):
            # A symbol has the value that it was last given.
            symbol = match["symbol"] if match["set"] and match.start() < at else match[0]
            found[symbol] = match[0], value
    return list(found.values())


def _is_its_subject(sentence: Sentence, source: Source, fact: Fact) -> bool:
    """A row's change is taken to be of that row, against something else."""
    reading = sentence.reading_of(fact.quantity)
    said = (
        mention
        for place, key in enumerate(fact.quantity.keys)
        for mention in reading.named_at(fact.quantity, place).get(key, ())
    )
    return not source.cues.get("open") and not any(map(sentence.is_a_rival, said))
