"""The goal planner's prompts. What is not about imaginary machines comes from the declaration."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.machine import Machine

RUN = "run"
MOODS = (RUN, "prepare", "ask", "forbid", "remark")

_NAMING = """\
Reply to each request with the commands that it asks for, in order, and no others. Leave out a \
command that the request forbids, postpones or only talks about. If it asks for none of the \
commands, reply "none".

For example, with a label printer that has set_size, print_label and count_labels:
Make me a 30 mm label and say how many remain -> set_size, print_label, count_labels
Get a 20 mm label ready, but don't print until I'm back -> set_size
50 mm, go -> set_size, print_label
Is printing expensive? -> none
Run one off for me -> print_label"""

_MOOD = """\
Messages to laboratory machines are sorted by what the sender wants now.
run: the machine is to carry out its process now, or to give the result of a process that is described.
prepare: only load it or choose its settings. The process is not to start yet.
ask: a question. Nothing is to start.
forbid: the process must not be carried out.
remark: only information.
Reply with one word."""
_MOOD_EXAMPLES = {
    "Slice sheet 2 at 40 W and tell me how long it took": "run",
    "Put sheet 2 in, set 40 W, and that will do": "prepare",
    "tube 4, 3000 rpm, 5 min, go": "run",
    "Not coating yet: wafer 3, 20 nm": "prepare",
    "How thick is the film on wafer 3 after 60 s at 50 W?": "run",
    "How did the coating turn out?": "ask",
    "I need tray 2 kept at 121 °C for 20 min": "run",
    "Get it ready for 20 min at 121 °C, Sam starts it later": "prepare",
    "Is it wise to sterilize plastic?": "ask",
    "Mount wafer 6 and key in 30 s at 2000 rpm": "prepare",
    "Spin tube 1 at 900 rpm for 2 min, don't bother weighing it": "run",
    "Never cut without checking with me": "forbid",
    "We sterilized that tray yesterday": "remark",
    "Okay, kick it off": "run",
    "Sterilize the tray": "run",
    "Slot wafer 5 in": "prepare",
    "Anneal sample two at 300 C and 1 bar for an hour": "run",
    "Dial up 60 W, 10 s": "prepare",
    "Make the power 25 W": "prepare",
    "Insert tray 3, choose 134 °C and 5 min, then begin": "run",
    "Please don't print": "forbid",
    "Etch plate 9 for 40 s at 15 W": "run",
    "Next week we'll spin tube 2 at 500 rpm": "remark",
}


def _lesson(system: str, examples: Iterable[tuple[str, str]]) -> list[Json]:
    messages = [{"role": "system", "content": system}]
    for request, reply in examples:
        messages += [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]
    return messages


def mood() -> list[Json]:
    return _lesson(_MOOD, _MOOD_EXAMPLES.items())


def naming(machine: Machine) -> list[Json]:
    lines = [_NAMING, "", f"The instrument: {machine.declaration.description}", "Its commands:"]
    for command in machine.offered:
        takes = ", ".join(parameter.name for parameter in command.required)
        lines.append(
            f"- {command.name}: {command.description}" + (f" Takes: {takes}." if takes else "")
        )
    examples = [
        (text, ", ".join(names) or "none") for text, names in machine.instrument.examples.items()
    ]
    # Every command is shown in use, so that a declaration with few examples still teaches.
    shown = {
        name for names in machine.instrument.examples.values() if len(names) == 1 for name in names
    }
    unshown = [c for c in machine.offered if c.name not in shown and not c.required]
    examples[:0] = [(command.description.rstrip("."), command.name) for command in unshown]
    examples.insert(len(examples) // 2, ("Who won the match?", "none"))
    return _lesson("\n".join(lines), examples)


def routing(kinds: Mapping[str, Machine]) -> list[Json]:
    lines = ['Reply to each request with the instrument that it is for, or with "none".']
    lines += [f"- {name}: {machine.declaration.description}" for name, machine in kinds.items()]
    examples = [
        (text, name) for name, m in kinds.items() for text in list(m.instrument.examples)[:1]
    ]
    return _lesson("\n".join(lines), [*examples, ("Who won the match?", "none")])
