"""The protocols that can be written for one request: its commands, its values, and what is in scope."""

from __future__ import annotations

import itertools
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from sciborg_graph._declaration.command import Command
from sciborg_graph._planners.goal import lesson
from sciborg_graph._planners.goal.derived import by_round
from sciborg_graph._planners.goal.dialect import RESULTS, Dialect
from sciborg_graph._planners.goal.draft import Draft
from sciborg_graph._planners.goal.lesson import Intent
from sciborg_graph._planners.goal.mentions import Mention
from sciborg_graph._planners.goal.menu import Lead, Menu
from sciborg_graph._planners.goal.pen import Lost, Odds, Outrun, Pen
from sciborg_graph._planners.goal.scope import Block, Measure, Variable, fields_of
from sciborg_graph._planners.goal.series import LONGEST_LIST, SeriesWriter
from sciborg_graph._planners.goal.slots import COUNT, WAIT, Slot
from sciborg_graph._planners.goal.value import Value, quoted
from sciborg_graph._planners.goal.values import Values
from sciborg_graph._protocol.values.functions import FUNCTIONS

MAX_LINES = 30
_DEEPEST = 3
_INDENT = "    "
_COMPARISONS = (" < ", " > ", " <= ", " >= ")
_REMARK = "#"
_Statement = Callable[[], None]


class Writer:
    """Takes a pen through the grammar once.

    `needs` gives the commands that have to come before one, and that need values of their own.
    It gives None if search finds no way to that one.
    """

    def __init__(
        self,
        values: Values,
        pen: Pen,
        needs: Callable[[str, str], list[str] | None],
        lead: Lead | None = None,
    ) -> None:
        self._lead = lead or Lead()
        self.values, self.pen, self.machines, self._needs = values, pen, values.machines, needs
        self.intent = Intent.DO
        self._dialect = Dialect(values.machines)
        self._menu, self._draft = Menu(values, self._dialect), Draft()
        self._line = ""
        self._blocks = [Block()]
        self._roles: dict[Mention, str] = {}
        self._sent: set[tuple[str, str]] = set()
        self._has_news = False
        # By the text up to each later step: the statements before it, and the odds as it began.
        self.begun: dict[str, tuple[str, Odds]] = {}

    def write(self) -> str:
        """The protocol. Raises Lost."""
        self.intent = self.pen.pick({f" {intent}\n": intent for intent in Intent})
        if not self._lead.admits(self.intent, self.pen.odds.chance):
            _give_up()
        if self.intent in (Intent.NOTHING, Intent.IMPOSSIBLE):
            return ""
        self.pen.write(lesson.OPENING)
        while statement := self._next_statement():
            if len(self._draft.lines) == MAX_LINES:
                raise Lost
            statement()
            self.pen.write("\n")
            self._draft.lines.append(self._line and f"{self._line}\n")
        return self._dialect.in_full(self._draft.text())

    def finished(self) -> str:
        """The statements that it had written whole when it was lost."""
        whole = self._blocks[1].start if self._blocks[1:] else None
        return self._dialect.in_full(self._draft.text(whole))

    def _open(self, block: Block) -> None:
        block.start = len(self._draft.lines)
        self._blocks.append(block)

    def _next_statement(self) -> _Statement | None:
        options: dict[str, tuple[int, str, _Statement | None]] = {}
        for depth in reversed(range(len(self._blocks))):
            closed = self._blocks[depth + 1] if depth + 1 < len(self._blocks) else None
            for head, statement in self._statements(self._blocks[: depth + 1], closed):
                options[_INDENT * depth + head] = depth, head, statement
            if not (self._blocks[depth].lines and self._blocks[depth].ends):
                break
        else:
            options[lesson.CLOSING] = 0, "", None
        if not self._draft.lines:
            heads = (self._dialect.head(*each) for each in self._lead.commands)
            options = {head: options[head] for head in heads if head in options} or options
        depth, head, chosen = self.pen.pick(options, _REMARK)
        if not all(
            v.bound for block in self._blocks[depth + 1 :] for v in block.variables.values()
        ):
            raise Lost
        del self._blocks[depth + 1 :]
        self._blocks[-1].lines += 1
        self._line = _INDENT * depth + head
        return chosen

    def _statements(
        self, blocks: list[Block], closed: Block | None
    ) -> Iterator[tuple[str, _Statement]]:
        loops = [block for block in blocks if block.kind in ("for", "while")]
        for name, command in self._commands():
            for head in self._menu.heads(name, command):
                yield head, partial(self._call, name, command, head)
        if self.intent is Intent.ANSWER:
            yield from ((head, _give_up) for head in self._menu.lookalikes(self._commands()))
        if self.intent is Intent.ANSWER and len(blocks) == 1:
            yield from ((f"{lesson.SHOW}({name})", _nothing) for name in self._menu.with_a_state())
        yield f"{lesson.UNSUPPORTED}()", _nothing
        if not self._draft.lines and self._loop_slots():
            yield RESULTS.rstrip(), self._leave_it_out
        if len(blocks) == 1 and self._has_news:
            yield _REMARK, self._tell
        # What the lead was for comes first, or a wait would take its time.
        led = self._sent.intersection(self._lead.commands)
        is_owed = {name for name, _ in led} - {name for name, _ in self._sent - led}
        if self._free(WAIT) and not is_owed:
            yield "wait(", self._wait
        if len(blocks) <= _DEEPEST:
            if self._free(COUNT) or self._loop_slots():
                yield "for ", self._loop
            if self._conditions() or self._exceptions(blocks):
                yield "if ", self._if
            if self._conditions() and not loops:
                yield "while ", self._while
        if closed and closed.kind == "if":
            yield "else:", partial(self._open, Block("else"))
        if blocks[-1].kind in ("if", "else") and not blocks[-1].lines:
            yield "pass", _nothing
        if loops and blocks[-1].kind in ("if", "else"):
            yield "break", partial(self._leave, loops[-1])
            if loops[-1].kind == "for":
                yield "continue", _nothing
        keys = _keys(blocks)
        if (
            keys
            and not self._draft.is_ranked
            and any(each.line is None for each in self._measures())
        ):
            yield _kept(keys), partial(self._keep, keys)
        if self._draft.best and len(blocks) == 1 and not blocks[0].variables:
            names = ", ".join(self._draft.best)
            for extreme in ("max", "min"):
                yield f"{names} = {extreme}(results, key=results.get)", self._take_the_best

    def _commands(self) -> Iterator[tuple[str, Command]]:
        for name, command in self._menu.commands(self.intent):
            if not (command.name == "stop" and (name, "stop") in self._sent):
                yield name, command

    def _put(self, text: str) -> None:
        self.pen.write(text)
        self._line += text

    def _choose(self, texts: Sequence[str]) -> str:
        chosen = self.pen.pick({text: text for text in texts})
        self._line += chosen
        return chosen

    def _take_back(self, count: int) -> None:
        self.pen.text, self._line = self.pen.text[:-count], self._line[:-count]

    def _leave(self, loop: Block) -> None:
        loop.ends = True

    def _tell(self) -> None:
        """Stands for whatever the model wants to work out or say after a measurement.

        The engine reports every result. A model that is not let to would send a step instead.
        """
        self._take_back(len(_REMARK))
        self.pen.write("print(results)")
        self._has_news = False

    def _leave_it_out(self) -> None:
        """The dialect adds that line where it is needed."""
        self._line = ""

    def _wait(self) -> None:
        self._value(WAIT, [")"])

    # Values

    def _free(self, slot: Slot) -> list[Value]:
        offered = self.values.offered(slot)
        for name, variable in _keys(self._blocks).items() if slot.instrument else ():
            if (counted := variable.counted) and (rounds := variable.series[counted].rounds):
                offered = [*offered, *by_round(slot, offered, name, rounds)]
        return [value for value in offered if value.may_go(slot, self._roles)]

    def _value(
        self, slot: Slot, endings: Sequence[str], names: Sequence[str] = ()
    ) -> tuple[str, str]:
        """Writes a value or one of `names`, then one of `endings`, and returns both."""
        values: dict[str, Value | None] = dict.fromkeys(names)
        for value in sorted(self._free(slot), key=lambda v: v.mention in self._roles):
            values.setdefault(value.seen, value)
        seen, ending = self.pen.pick(
            {s + e: (s, e) for s in values for e in endings}, lesson.UNKNOWN
        )
        if (chosen := values[seen]) and chosen.mention:
            self._roles[chosen.mention] = slot.name
        self._line += ((chosen and chosen.code) or seen) + ending
        return seen, ending

    def _list(self, slot: Slot, names: Sequence[str] = ()) -> None:
        """From after its bracket."""
        for left in reversed(range(LONGEST_LIST)):
            if self._value(slot, [", ", "]"] if left else ["]"], names)[1] == "]":
                return

    def _words(self, slot: Slot, results: Iterable[str]) -> None:
        """Some of the request's own, as they stand there, or one of the `results`."""
        if slot.free_text and slot.free_text.whole:
            self._put(quoted(self.values.request))
            return
        request = self.values.shown if slot.is_path else self.values.request
        words = list(re.finditer(r"[^\s\"\u201c\u201d]+", request))
        spans = {
            quoted(request[first.start() : last.end()].rstrip(".,;:?!").strip(around))
            for n, first in enumerate(words)
            for last in words[n:]
            for around in ("'`", "'`()")
        }
        known = {value.seen for value in self.values.offered(slot)}
        names = [*sorted(spans - known - {'""'}), lesson.UNKNOWN]
        if slot.is_list:
            self._put("[")
            self._list(slot, names)
        else:
            self._value(slot, [""], [*results, *names])

    # Steps

    def _call(self, name: str, command: Command, head: str) -> None:
        if len(self._blocks) == 1:
            self.begun[self.pen.text] = self.finished(), self.pen.odds
        needs = self._needs(name, command.name) or ()
        if first := [each for each in needs if (name, each) not in self._sent]:
            # The chart does not allow it yet, so the grammar leads to the step that it needs.
            self._take_back(len(head))
            command = self.machines[name].commands[first[0]]
            self._put(self._dialect.head(name, command.name))
        else:
            self._line = self._line.removesuffix(head) + self._dialect.head(name, command.name)
        slots = {slot.name: slot for slot in self.values.slots_of(name, command)}
        required = [slots.pop(parameter.name) for parameter in command.required]
        unnamed, slot = self._dialect.unnamed(name, command.name), None
        while True:
            joint = ", " if slot else ""
            extras = {f"{k}=": s for k, s in slots.items() if self._is_worth_offering(s)}
            if required:
                slot = required.pop(0)
                self._put(f"{joint}{slot.name}=" * (slot.name != unnamed))
            elif extra := self._extra(extras, joint):
                slot = slots.pop(extra.name)
            else:
                break
            self._argument(slot)
        self._sent.add((name, command.name))
        self._has_news = not command.consequence.physical
        fields = list(fields_of(command, self.values.states[name].data))
        numbers = [slot.name for slot in fields if slot.is_numeric]
        if self._has_news and len(numbers) == 1 and (keys := _keys(self._blocks)):
            indent, call = _INDENT * (len(self._blocks) - 1), self._line.lstrip()
            self._draft.could_rank(keys, f"{indent}{_kept(keys)}{call}.{numbers[0]}")
        if len(self._blocks) == 1:
            self._draft.note_a_result(command.name, fields)

    def _extra(self, extras: dict[str, Slot], joint: str) -> Slot | None:
        """Begins an optional argument, or closes the call. One that the model makes up is left out:
        if the request had a value for it, the audit will miss that."""
        if joint and (not extras or self._choose([joint, ")"]) == ")"):
            self._put(")" * (not extras))
            return None
        options: dict[str, Slot | None] = {**extras, ")": None}
        if (slot := self.pen.pick(options, ")")) is None:
            self.pen.text = self.pen.text.removesuffix(f"{joint})") + ")"
            self._line = self._line.removesuffix(joint) + ")"
        else:
            self._line += f"{slot.name}="
        return slot

    def _is_worth_offering(self, slot: Slot) -> bool:
        """Of an optional argument: the request has a value for it that nothing else has taken."""
        if any(each.suits(slot) and not each.bound for each in self._variables().values()):
            return True
        if slot.kind == "boolean" or slot.is_free:
            return self.values.is_named(slot) or bool(slot.free_text)
        return any(
            value.mention
            and value.mention not in self._roles
            and (self.values.is_named(slot) or value.mention.kind != "number" or value.has_a_unit)
            for value in self._free(slot)
        ) or (
            self.values.is_named(slot)
            and any(not (slot.is_path and v.mention in self._roles) for v in self._free(slot))
        )

    def _argument(self, slot: Slot) -> None:
        variables = {name: each for name, each in self._variables().items() if each.suits(slot)}
        results = {each.text: each for each in self._draft.results if each.suits(slot)}
        names, before = [*variables, *results], len(self._line)
        if slot.is_free and not variables:
            self._words(slot, results)
        elif slot.is_list and (names or self._free(slot)):
            is_given = variables or any(value.mention for value in self._free(slot))
            if self._choose(["[", *[lesson.UNKNOWN] * (not is_given)]) == "[":
                self._list(slot, names)
        else:
            # Each option costs the model a look, so there is none where the request is plain.
            unused = (v for v in self._free(slot) if v.mention and v.mention not in self._roles)
            is_given = variables or any(
                (v.mention and v.mention.label in slot.labels) or v.has_a_unit for v in unused
            )
            self._one_of(slot, names if is_given else [*names, lesson.UNKNOWN])
        for word in re.findall(r'"(?:[^"\\]|\\.)*"|([\w.]+)', self._line[before:]):
            if word in variables and not variables[word].bound:
                own = next(
                    s
                    for s in variables[word].series
                    if (s.instrument, s.name) == (slot.instrument, slot.name)
                )
                variables[word].bound = own
                self._roles |= dict.fromkeys(variables[word].series[own].mentions, slot.name)
            elif word in results:
                self._draft.keep(results[word])

    def _one_of(self, slot: Slot, names: Sequence[str]) -> None:
        texts = sorted({*names, *(value.seen for value in self._free(slot))})
        if any(longer.startswith(text) for text, longer in itertools.pairwise(texts)):
            self._value(slot, [",", ")"], names)  # only what follows tells 1 from 10
            self._take_back(1)
        else:
            self._value(slot, [""], names)

    def _variables(self) -> dict[str, Variable]:
        return {name: each for block in self._blocks for name, each in block.variables.items()}

    # Loops

    def _loop_slots(self) -> list[Slot]:
        slots = dict.fromkeys(s for each in self._commands() for s in self.values.slots_of(*each))
        return [
            slot
            for slot in slots
            if not (slot.is_list or slot.kind == "boolean")
            and len({v.mention or v.seen for v in self._free(slot) if v.source != "guess"}) > 1
        ]

    def _loop(self) -> None:
        """The model names the variables. A name that is an argument's is for that argument."""
        slots, names = self._loop_slots(), list[str]()
        reserved = {*self.machines, *FUNCTIONS, *keyword.kwlist, "results", "wait", "report"}
        reserved |= {command for machine in self.machines.values() for command in machine.commands}
        while not names or self._choose([" in ", *[", "] * (len(slots) > len(names))]) == ", ":
            names.append(self.pen.name({*reserved, *names, *self._variables()}))
            self._line += names[-1]
            if names == ["_"] and not self._free(COUNT) and self._conditions():
                # With no count in the request, only a result can end it.
                self._take_back(len("for _"))
                self._put("while True:")
                self._open(Block("while", ends=False))
                return
        block, several = Block("for"), len(names) > 1
        self._put("zip(" * several)
        for name in names:
            self._put(", " * (name != names[0]))
            meant = [
                s for s in slots if s.is_numeric and {s.name, *s.labels} & {name, name.rstrip("s")}
            ]
            meant = [] if name == "_" and self._free(COUNT) else meant or slots
            if variable := self._series(meant, may_count=not several):
                block.variables[name] = variable
        self._line += ", strict=True" * several  # lists of unequal length are a misreading
        self._put("):" if several else ":")
        self._open(block)

    def _series(self, slots: list[Slot], *, may_count: bool) -> Variable | None:
        writer = SeriesWriter(self.pen, self._free, self._roles)
        forms = writer.forms(slots)
        if not (options := [*forms, *["range("] * bool(may_count and self._free(COUNT))]):
            raise Lost
        if (form := self.pen.pick({form: form for form in options})) == "range(":
            self._line += form
            self._value(COUNT, [")"])
            return None
        variable = writer.write(form, forms[form])
        self._line += self._draft.place_for(variable)
        return variable

    # Results

    def _measures(self) -> list[Measure]:
        found = self._draft.results
        for name, command in self._commands():
            if not (command.consequence.physical or command.parameters):
                head = self._dialect.head(name, command.name)
                slots = fields_of(command, self.values.states[name].data)
                step = name, command.name
                found += [Measure(f"{head}).{slot.name}", slot, step=step) for slot in slots]
        return [each for each in found if each.slot.is_numeric]

    def _conditions(self) -> dict[str, Measure]:
        return {each.text: each for each in self._measures() if self._free(each.slot)}

    def _exceptions(self, blocks: Sequence[Block]) -> dict[str, Slot]:
        """The loops' variables of which one value could be singled out, as in "all but vial 4"."""
        return {name: slot for name, each in _keys(blocks).items() if (slot := each.counted)}

    def _if(self) -> None:
        measures, exceptions = self._conditions(), self._exceptions(self._blocks)
        singling_out = (name + sign for name in exceptions for sign in (" == ", " != "))
        tested = self._choose([*_comparisons(measures), *singling_out]).partition(" ")[0]
        if tested in exceptions:
            self._value(exceptions[tested], [":"])
        else:
            self._compare(measures[tested])
        self._open(Block("if"))

    def _while(self) -> None:
        # A result that was kept would never change.
        fresh = {text: each for text, each in self._conditions().items() if each.line is None}
        measure = fresh.get(self._choose([*_comparisons(fresh), "True:"]).partition(" ")[0])
        if measure is None:
            self._open(Block("while", ends=False))
        elif work := self._work_to_measure(*measure.step):
            # There is nothing to measure yet, so the grammar leads to the first round.
            self._take_back(len(self._line.lstrip()))
            self._put(head := self._dialect.head(measure.step[0], work.name))
            self._call(measure.step[0], work, head)
        else:
            self._compare(measure)
            self._open(Block("while"))

    def _work_to_measure(self, name: str, reading: str) -> Command | None:
        """The instrument's one irreversible command, if `reading` has to wait for that."""
        work = [c for n, c in self._commands() if n == name and c.consequence == "irreversible"]
        is_owed = len(work) == 1 and (name, work[0].name) not in self._sent
        return work[0] if is_owed and self._needs(name, reading) is None else None

    def _compare(self, measure: Measure) -> None:
        self._draft.keep(measure)
        self._has_news = True
        self._value(measure.slot, [":"])

    def _keep(self, keys: dict[str, Variable]) -> None:
        self._choose([f"{each.text}\n" for each in self._measures() if each.line is None])
        self._take_back(1)
        self._draft.could_rank(keys, self._line)
        self._draft.is_ranked = self._has_news = True

    def _take_the_best(self) -> None:
        self._draft.rank()
        self._blocks[0].variables |= self._draft.best


def _kept(keys: Iterable[str]) -> str:
    return f"results[{', '.join(keys)}] = "


def _keys(blocks: Sequence[Block]) -> dict[str, Variable]:
    """The variables of the loops among them."""
    return {name: each for block in blocks[1:] for name, each in block.variables.items()}


def _comparisons(measures: Iterable[str]) -> list[str]:
    return [text + sign for text in measures for sign in _COMPARISONS]


def _give_up() -> None:
    """The model has gone back on its intent. The reading with the other intent has that way."""
    raise Outrun


def _nothing() -> None:
    """The head is the whole statement."""
