"""The words by which a declaration describes its instrument and commands."""

from __future__ import annotations

import re
from collections import Counter

from sciborg_graph._declaration.command import Command
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._planners.goal.values import labels_of
from sciborg_graph._text.wording import stem, words_of

_COMMON = frozenset(
    stem(word)
    for word in (
        "a an the it its this that and or of to for at on by with from as is are be me my i we you "
        "please then now what which how under after next without once get do give one"
    ).split()
)


def stems(text: str) -> set[str]:
    return {stem(word) for word in words_of(text) if len(word) > 1} - _COMMON


_ASKING = stems(
    "tell show list find look up search fetch report about can could would know known need want "
    "does has have there any all other some also called were was been who where much many value"
)


def _described(command: Command) -> set[str]:
    # "Store the settings, without heating" does not make "heat" a word for storing.
    affirmed = re.split(r"\b(?:without|not|never)\b", command.description)[0]
    return stems(command.name) | stems(affirmed)


def nouns(machine: Machine) -> set[str]:
    """The things the instrument has: its regions, data and arguments."""
    found = {word for s in machine.layout.states.values() if s.states for word in stems(s.id)}
    for command in machine.offered:
        found |= {label for item in command.parameters.values() for label in labels_of(item)}
    return found | {word for name in machine.declaration.fields for word in stems(name)}


def instrument_words(machine: Machine) -> set[str]:
    found = nouns(machine) | stems(type(machine.instrument).__name__)
    found |= stems(machine.declaration.description)
    for command in machine.offered:
        found |= _described(command) if command.name != "stop" else set()
    return found


def own_words(machine: Machine, command: Command) -> set[str]:
    """Words that point at this command: its verbs, and whatever no other command is described by."""
    counts = Counter(word for other in machine.offered for word in _described(other))
    own = {word for word in _described(command) if counts[word] == 1}
    return (own - nouns(machine) - stems(machine.declaration.description)) | verbs(machine, command)


def verbs(machine: Machine, command: Command) -> set[str]:
    """The first words of its name, its description, and the examples that ask for it alone."""
    examples = machine.instrument.examples
    alone = [text for text, names in examples.items() if list(names) == [command.name]]
    texts = (command.name, command.description, *alone)
    found = {stem(words[0]) for text in texts if (words := words_of(text))}
    # A state that only this command leads to names it too, as "empty" does unloading.
    entering = {
        (event, step.target.id)
        for event, steps in machine.layout.transitions.items()
        for step in steps
        if step.target and step.target is not step.source
    }
    counts = Counter(state for _, state in entering)
    found |= {stem(s) for event, s in entering if event == command.name and counts[s] == 1}
    return found - _COMMON


def foreign(machine: Machine, text: str) -> tuple[int, int] | None:
    """The span of the one run of words that the declaration does not use, such as a name."""
    choices = (
        c for m in machine.commands.values() for p in m.parameters.values() for c in p.choices
    )
    known = instrument_words(machine) | _ASKING | stems(" ".join(map(str, choices)))
    runs: list[tuple[int, int]] = []
    for match in re.finditer(r"\S*?(?=(?:['\u2019]s)?[.,;:!?]*(?:\s|$))", text):
        said = stems(match[0])
        is_a_name = bool(re.search(r"[^\W\d_]", match[0]) and re.search(r"\d", match[0]))
        if is_a_name or (said and not said <= known and not match[0].isdigit()):
            joins = runs and not text[runs[-1][1] : match.start()].strip()
            runs.append((runs.pop()[0] if joins else match.start(), match.end()))
    return runs[0] if len(runs) == 1 else None
