"""What a request's own words say about a command, whatever the model made of them."""

from __future__ import annotations

import re

from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._planners.goal import vocabulary
from sciborg_graph._text import wording
from sciborg_graph._text.wording import Prose, stem

_STARTING = vocabulary.stems(
    "start run go begin proceed execute launch commence fire kick continue repeat again"
)
_HOLDING_BACK = re.compile(
    r"(?i)\b(?:hold off|skip|avoid|refrain|except|instead of|rather than|dont|short of)\b"
)
_NOT_NOW = re.compile(
    r"(?i)\b(?:later|tomorrow|tonight|yesterday|next (?:week|month)|until|unless|wait\w*|yet"
    r"|myself|ourselves|(?:when|once|after|if|before) (?:I|we|someone|he|she|they)|if it"
    r"|hypothetical\w*|suppose|imagine|pretend|simulat\w+|dry.?run|predict\w*|estimate|maybe"
    r"|perhaps|already|would(?! (?:you|like))|(?:I|we|he|she|they)(?:['\u2019]ll| will))\b"
)
_OPENING = re.compile(
    r"(?i)(?:^|[.,;:!]|\band\b)\W*(?:(?:please|now|then|just|ok|okay|(?:can|could|would) you) )*"
    r"(?![a-z]+(?:ing|ed)\b)([a-z]+)"
)
_ENQUIRY = re.compile(
    r"(?i)^\W*(?:is|are|was|were|has|have (?:you|we|I)|did|does|which|where|should|why|what|who"
    r"|how (?:do|does|long|hot|can|should)|can (?:it|this|the|I))\b"
)
_DELIBERATION = re.compile(
    r"(?i)^\W*(?:should|is|are|was|were|did|does|why|would(?! you)|do you (?:think|recommend)"
    r"|what if|what would)\b"
)
_PAST = re.compile(
    r"(?i)\b(?:yesterday|ago|earlier|previously|this morning|last (?:night|time|week|month|year"
    r"|\w+day)|used to)\b"
)
_SUBJECT_AND_PAST = re.compile(
    r"(?i)^\W*(?:[\w.]+ ){1,3}?(?:had|has|have|was|were|ran|did|set|put|\w{2,}ed)\b"
)
_WANTS_TO_KNOW = re.compile(r"(?i)\b(?:how (?:much|many|far|well)|what|report)\b")
_SUPPOSING = re.compile(r"(?i)\b(?:should|would|safe|why|if|can|usual\w*|typical\w*)\b")


def asks_to_be_told(text: str) -> bool:
    return bool(_ENQUIRY.match(text) or re.match(r"(?i)\W*(?:explain|describe|how|when)\b", text))


class Cues:
    def __init__(self, machine: Machine, text: str) -> None:
        self._machine, self._text, self._prose = machine, text, Prose(text)
        self._openings = {stem(match[1]) for match in _OPENING.finditer(text)}
        self.is_an_enquiry = bool(_ENQUIRY.match(text))
        self.wants_to_know = bool(_WANTS_TO_KNOW.search(text))
        self.says_start = bool(self._openings & _STARTING)

    def orders(self, command: Command) -> bool:
        """Whether a clause begins with one of the command's own verbs."""
        return bool(self._openings & vocabulary.verbs(self._machine, command))

    def affirms(self, command: Command) -> bool:
        return True in self._mentions(command)

    def denies(self, command: Command) -> bool:
        return False in self._mentions(command)

    def rules_out(self, command: Command) -> bool:
        return self._mentions(command) == {False}

    def hedges(self) -> bool:
        """Whether it puts something off, or denies something that is not a harmless command."""
        commands = self._machine.commands.values()
        harmless = [c for c in commands if c.consequence is not Consequence.IRREVERSIBLE]
        denies = wording.NEGATIVE.search(self._text) or _HOLDING_BACK.search(self._text)
        return bool(
            _NOT_NOW.search(self._text) or (denies and not any(map(self.rules_out, harmless)))
        )

    def only_talks(self) -> bool:
        """Whether it is one sentence that weighs something up, or tells what was done before."""
        text = self._text
        if re.search(r"[.?!;] +\w|\b(?:please|again|now|same|repeat)\b", text, re.I):
            return False
        return bool(
            _DELIBERATION.match(text) or (_PAST.search(text) and _SUBJECT_AND_PAST.match(text))
        )

    def asks_about_the_state(self) -> bool:
        about = {*map(stem, self._machine.layout.states), *vocabulary.nouns(self._machine)}
        about |= vocabulary.stems("state status settings")
        return not _SUPPOSING.search(self._text) and bool(vocabulary.stems(self._text) & about)

    def _mentions(self, command: Command) -> set[bool]:
        """For each word that points at the command, whether its clause affirms it."""
        words = vocabulary.own_words(self._machine, command)
        if command.consequence is Consequence.IRREVERSIBLE:
            words |= _STARTING
        found = set()
        for match in re.finditer(r"[^\W\d_]+", self._text):
            if stem(match[0]) in words:
                clause = self._text[self._prose.clause(match.start())[0] : match.start()]
                before = re.split(r"[,:]", clause)[-1]
                found.add(not (wording.NEGATIVE.search(before) or _HOLDING_BACK.search(before)))
        return found
