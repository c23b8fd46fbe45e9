"""Which commands a request names, by the verbs of the lab's own declarations."""

from __future__ import annotations

from collections.abc import Mapping

from sciborg_graph._base.errors import Refused
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._report.verbs import Commands
from sciborg_graph._text.wording import Prose, words_of

_QUESTION_MARKS = ("?", "\uff1f")


def named_in(text: str, machines: Mapping[str, Machine]) -> Commands:
    """The physical commands whose first word it has, as an order would: "heat", and not "heated"."""
    words = set(words_of(text))
    return {
        (name, command.name)
        for name, machine in machines.items()
        for command in machine.offered
        if command.consequence.physical and command.name != "stop"
        if not words.isdisjoint(words_of(command.name)[:1])
    }


def ordered_in(request: str, machines: Mapping[str, Machine]) -> Commands:
    """Those that it names outside its questions."""
    sentences = (request[start:end].strip() for start, end in Prose(request).sentences())
    return named_in(" ".join(s for s in sentences if not s.endswith(_QUESTION_MARKS)), machines)


def is_in_a_question(request: str, position: int) -> bool:
    return request[slice(*Prose(request).sentence(position))].rstrip().endswith(_QUESTION_MARKS)


def may_hold_already(
    request: str, machines: Mapping[str, Machine], states: Mapping[str, Snapshot]
) -> bool:
    """Not if it orders what cannot be undone, or names in full a command that would run now."""
    words = set(words_of(request))
    for name, key in ordered_in(request, machines):
        command = machines[name].commands[key]
        if command.consequence == "irreversible":
            return False
        if name in states and not command.parameters and words.issuperset(words_of(key)):
            try:
                machines[name].predict(states[name], key, {})
            except Refused as refusal:
                if refusal.kind == "redundant":
                    continue
            return False
    return True
