"""The instruments, commands and counts that a request names, and that no step used."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.topics import words_for
from sciborg_graph._journal.unmet import unmet
from sciborg_graph._report.evidence import Evidence, leaves
from sciborg_graph._report.request import Request
from sciborg_graph._report.undone.usage import Ran, commands_given
from sciborg_graph._report.verbs import LOOKING, TOO_LOOSE, WRITING, Commands, verbs_of
from sciborg_graph._text.naming import namings
from sciborg_graph._text.numbers import find_numbers_in_an_order
from sciborg_graph._text.wording import stem, words_of


def instruments_left(
    evidence: Evidence, protocols: Sequence[Ran], waived: Sequence[str]
) -> dict[str, bool]:
    """Those that the request calls by a proper name, where the run acted, and on others alone."""
    request, steps = evidence.asked, evidence.steps
    if not evidence.has_acted:
        return {}
    used = {step.instrument for step in steps}
    given = (leaves(step.args, "") for step in steps if step.command != "delegate")
    used |= {value for args in given for _, value in args if isinstance(value, str)}
    claimed, excused = (set(re.findall(r"\w+", t)) for t in (evidence.findings, " ".join(waived)))
    excused |= {each.instrument for ran in protocols for each in ran.envelope.allowances}
    return {
        name: name.lower() in map(str.lower, excused) or request.prose.is_denied(at.start())
        for name, at in request.instruments
        if name not in used and not (request.is_a_question_at(at.start()) and name in claimed)
    }


def orders_left(
    evidence: Evidence, protocols: Sequence[Ran], waived: Sequence[str]
) -> dict[str, bool]:
    """Where some steps ran, what was ordered that none of them did, nor a protocol provided for."""
    if not evidence.steps or unmet(evidence.steps):  # the account says what did not run
        return {}
    given = commands_given(evidence, protocols)
    left, excused = {}, _stems(" ".join(waived))
    for word, commands in (*_not_done(evidence, given), *_not_read(evidence, given)):
        names = {name for _, name in commands}
        part = names.pop() if len(names) == 1 else word
        left[part] = not excused.isdisjoint(_stems(word) | _stems(part.partition("_")[0]))
    return left


def counts_left(
    evidence: Evidence, protocols: Sequence[Ran], waived: Sequence[str]
) -> dict[str, bool]:
    """As in "four darks", "3 times" or a range's "5 points", where no such command ran so often."""
    request, steps = evidence.asked, evidence.steps
    if not evidence.has_acted:
        return {}
    sent = Counter((step.instrument, step.command) for step in steps if not step.added)
    could = Counter(
        {(a.instrument, a.command): a.times for p in protocols for a in p.envelope.allowances}
    )
    excused = {number.value for text in waived for number in find_numbers_in_an_order(text, ())}
    left = {}
    for number, noun in request.counts:
        start, end = request.prose.sentence(number.start)
        is_of_a_range = any(start <= first.number.start < end for first, _ in request.ranges)
        alike = [each for each in sent if _is_a_noun_of(noun, each[1])]
        alike = list(sent) if noun == "times" or (is_of_a_range and not alike) else alike
        if alike and all(sent[each] < number.value for each in alike):
            was_provided_for = any(could[each] >= number.value for each in alike)
            left[f"{number.text} {noun}"] = was_provided_for or number.value in excused
    return left


def _not_done(evidence: Evidence, given: Commands) -> Iterator[tuple[str, Commands]]:
    request, verbs = evidence.asked, verbs_of(evidence.machines)
    has_written = any(step.artifacts for step in evidence.steps)
    for verb, said in request.prose.imperatives():
        if verb in LOOKING or (verb in WRITING and has_written):
            continue
        commands = _commands_for(verb, said, request, {name for name, _ in given})
        alike = {each for each in verbs.get(verb, ()) if words_of(each[1])[0] != verb}
        is_left = commands and given.isdisjoint(commands | alike)
        if is_left and not any(request.is_so_already(*each) for each in commands):
            yield verb, commands


def _commands_for(verb: str, said: str, request: Request, in_use: set[str]) -> Commands:
    """Those that begin with the verb and whose noun follows it. Failing that, those it may mean."""
    found = {
        (name, command.name)
        for name, machine in request.machines.items()
        for command in machine.offered
        if command.consequence is not Consequence.INFORMATION and command.name != "stop"
        if words_of(command.name)[:1] == [verb]
    }
    by_noun = {each for each in found if _stems(each[1]) - _stems(verb) & _stems(said)}
    if by_noun or verb in TOO_LOOSE or verb == "set":
        return by_noun
    if len({name for name, _ in found}) == 1:
        return found
    return {each for each in found if each[0] in in_use or namings(each[0], said)}


def _not_read(evidence: Evidence, given: Commands) -> Iterator[tuple[str, Commands]]:
    """A reading that the request asks for, of an instrument that acted and was never read."""
    acts = (step for step in evidence.acts if step.consequence == "irreversible")
    for name in dict.fromkeys(step.instrument for step in acts):
        machine = evidence.machines[name]
        readings = [each for each in machine.offered if each.consequence is Consequence.INFORMATION]
        if given.isdisjoint((name, each.name) for each in readings):
            for reading in readings:
                if word := _word_for(reading, machine, evidence.asked):
                    yield word, {(name, reading.name)}


def _word_for(reading: Command, machine: Machine, request: Request) -> str:
    """What it measures, or else its description's verb."""
    prose = request.prose
    for word in words_for(reading, machine, request.text):
        if prose.is_asserted(word.start()) and not prose.is_of_the_past(word.start()):
            return word[0]
    verbs = (verb for verb, _ in prose.imperatives() if [verb] == words_of(reading.description)[:1])
    return next(verbs, "") if words_for(reading, machine, reading.name) else ""


def _is_a_noun_of(noun: str, command: str) -> bool:
    """As "darks" is of take_dark, and "exposures" of expose."""
    return any(stem(noun).startswith(root) for root in _stems(command))


def _stems(text: str) -> set[str]:
    return {stem(word) for word in words_of(text) if len(word) > 2}
