"""The prompt: protocols for an imaginary lab, then the real one, from its declarations."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files

from sciborg_graph._declaration.command import Command, Consequence
from sciborg_graph._declaration.machine import Machine
from sciborg_graph._lab.model import LabModel
from sciborg_graph._planners.goal.dialect import Dialect
from sciborg_graph._planners.goal.mentions import Mention
from sciborg_graph._planners.goal.value import quoted
from sciborg_graph._planners.goal.values import Values

INTENT, OPENING, CLOSING = "Intent:", "```python\n", "```"
UNKNOWN, UNSUPPORTED, SHOW = "UNKNOWN", "unsupported", "show_state"
_TEXTS = ("lesson.txt", "intents.txt")
# In an example, `motor.move_to(x)` is a step of the lab's first instrument of that class.
_OF_A_KIND = re.compile(r"(?<![\w.)\"])([a-z]\w*)(?=\.\w+\()")
_MOST_EXAMPLES = 10
_MOST_OPTIONS = 4


class Intent(enum.StrEnum):
    """What a request wants now. The model says so before it writes a step."""

    DO = "do it"
    PREPARE = "prepare without starting"
    ANSWER = "look it up"
    NOTHING = "just talk"
    IMPOSSIBLE = "impossible here"


def parts(lab: LabModel, names: Sequence[str]) -> tuple[str, ...]:
    """The first is the same for every lab. The last is there since a model that has seen only
    terse orders takes a polite one for a remark."""
    general, intents = (files(__package__).joinpath(name).read_text("utf-8") for name in _TEXTS)
    return general, _for_lab(lab, names), intents


def _for_lab(lab: LabModel, names: Sequence[str]) -> str:
    kinds: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        machine = lab.machines[name]
        kinds.setdefault((lab.description(name), *map(_signature, machine.offered)), []).append(
            name
        )
    lines = ["# Second lab", "", "Each instrument also has stop()."]
    for (description, *_), alike in kinds.items():
        lines.append(f"{', '.join(alike)}: {description}")
        commands = (c for c in lab.machines[alike[0]].offered if c.name != "stop")
        lines += [f"  {_signature(c)}: {c.description.partition('. ')[0]}" for c in commands]
    machines = {name: lab.machines[name] for name in names}
    # The model goes most by what it read last, so the instrument with the most to show comes last.
    shown = sorted(("\n".join(_examples(machines, alike)) for alike in kinds.values()), key=len)
    examples = list(filter(None, shown))
    return "\n".join([*lines, "", *examples, ""] if examples else [*lines, "", ""])


def exchange(request: str, intent: Intent, protocol: str, first: bool = True) -> str:
    body = f"{OPENING}{protocol.strip()}\n{CLOSING}\n" if protocol else ""
    return f"{asking(request, first)}\n{INTENT} {intent}\n{body}"


def asking(request: str, first: bool = True, notes: Sequence[str] = ()) -> str:
    heading = "Request" if first else "Next request"
    return "\n".join([f"{heading}: {request}", *notes])


def _signature(command: Command) -> str:
    names = [parameter.name for parameter in command.required] or list(command.parameters)[
        :_MOST_OPTIONS
    ]
    return f"{command.name}({', '.join(names)})"


def _examples(machines: Mapping[str, Machine], alike: list[str]) -> Iterator[str]:
    """Those of the declaration's that show something new, on the first two instruments of its kind."""
    machine, shown, dialect = machines[alike[0]], list[set[str]](), Dialect(machines)
    first_of = {type(m.instrument).__name__.lower(): n for n, m in reversed(list(machines.items()))}
    kind = type(machine.instrument).__name__.lower()
    for request, commands in machine.instrument.examples.items():
        name = alike[len(shown) % min(2, len(alike))]
        for each, called in (first_of | {kind: name}).items():
            request = request if called == each else request.replace(f"the {each}", called)
        if not commands:
            yield exchange(request, Intent.NOTHING, "")
        elif _is_a_protocol(commands):
            text = "\n".join(commands)
            if {*_OF_A_KIND.findall(text)} <= {*first_of}:
                text = _OF_A_KIND.sub(lambda match: first_of[match[1]], text)
                whole = Dialect({name: machines[name]}).in_full(text)
                sent = [each for each in machine.commands if f"{name}.{each}(" in whole]
                yield exchange(request, _intent(machine, sent), dialect.shortened(whole))
        elif len(shown) < _MOST_EXAMPLES:
            protocol = _filled_in(request, name, machines[name], commands)
            # A model that has seen a command only among others will not send it alone.
            if protocol and set(commands) not in shown:
                shown.append(set(commands))
                yield exchange(request, _intent(machine, commands), dialect.shortened(protocol))


def _is_a_protocol(lines: Sequence[str]) -> bool:
    return not all(line.isidentifier() for line in lines)


def _intent(machine: Machine, names: Sequence[str]) -> Intent:
    commands = [machine.commands[name] for name in names]
    if all(command.consequence is Consequence.INFORMATION for command in commands):
        return Intent.ANSWER
    could_run = any(c.consequence is Consequence.IRREVERSIBLE for c in machine.offered)
    sets_up = all(command.insertable and command.required for command in commands)
    return Intent.PREPARE if could_run and sets_up else Intent.DO


def _filled_in(request: str, name: str, machine: Machine, commands: Sequence[str]) -> str | None:
    """An example names commands only. It is shown if its values leave no choice."""
    values, used, lines = (
        Values(request, {name: machine}, {name: machine.initial}),
        set[Mention](),
        [],
    )
    for command in (machine.commands[each] for each in commands):
        args = []
        for parameter in command.parameters.values():
            slot = values.slot(name, command.name, parameter.name)
            if slot.free_text and slot.free_text.whole:
                args.append(f"{slot.name}={quoted(request)}")
                continue
            free = [v for v in values.offered(slot) if v.mention and v.mention not in used]
            numbers = ((v, v.mention.number) for v in free if v.mention and v.mention.number)
            with_units = [v for v, number in numbers if number.unit]
            free = with_units or (free if parameter.required else [])
            free = [v for v in free if v.seen.endswith(f'.{slot.name}"')] or free
            if len({value.mention for value in free}) > 1:
                return None
            if free and free[0].mention:
                used.add(free[0].mention)
                args.append(f"{slot.name}={f'[{free[0].seen}]' if slot.is_list else free[0].seen}")
            elif parameter.required:
                return None
        lines.append(f"{name}.{command.name}({', '.join(args)})")
    is_whole = all(mention in used for mention in values.mentions if mention.is_needed)
    return "\n".join(lines) if is_whole else None
