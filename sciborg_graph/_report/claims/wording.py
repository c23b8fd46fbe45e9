"""How values are named in the engine's sentences. All that goes in is from receipts and declarations."""

from __future__ import annotations

from collections.abc import Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._journal.receipt import one_line
from sciborg_graph._report.values import Lookup, Value

_NAMED = 12
_CIRCUMSTANCES = 6


def stated(value: Value, lookup: Lookup) -> str:
    if value.step:
        return f"{value.name} was {with_its_source(value, lookup)}"
    return f"{value.name} {'=' if value.name == value.reference else 'is'} {value.shown}"


def opened(value: Value, sentence: str) -> str:
    """One that begins with the name of a receipt's field gets its article."""
    is_a_field = value.step is not None and "'s " not in value.name
    return f"The {sentence.removeprefix('the ')}" if is_a_field else sentence


def as_an_operand(value: Value, lookup: Lookup) -> str:
    if value.step:
        return f"{value.name} {with_its_source(value, lookup)}"
    return value.shown if value.name == value.shown else f"{value.name} ({value.shown})"


def with_its_source(value: Value, lookup: Lookup) -> str:
    """With what its own receipt says that it is of. The settings of the moment may never have acted."""
    if (step := value.step) is None:
        return f"{value.shown} ({value.name})"
    machine = lookup.evidence.machines.get(step.instrument)
    arguments = {key for each in (machine.offered if machine else ()) for key in each.parameters}
    about = {
        key: one_line(_units.show(given, step.units.get(f"{section}.{key}", "")))
        for section in ("result", "args")
        for key, given in getattr(step, section).items()
        if key in arguments and given is not None and key != value.name.rpartition(" ")[2]
    }
    listed = [f"{key} {given}" for key, given in about.items() if len(given) < 60]
    listed = listed[:_CIRCUMSTANCES] if step.outcome == "done" else ["which was not done"]
    source = ", ".join([f"{step.instrument}.{step.command}", *listed])
    item = value.reference if value.reference.rpartition(".")[2].isdigit() else step.receipt
    return f"{value.shown} ({source}) [{item}]"


def common_name(values: Sequence[Value]) -> str | None:
    """What they are all called, if each is a field of a receipt of its own."""
    receipts = {each.step.receipt for each in values if each.step}
    is_one_field = len(receipts) == len(values) and len({each.name for each in values}) == 1
    return values[0].name if is_one_field else None


def named(values: Sequence[Value], among: Sequence[Value] = ()) -> str:
    """By their receipts alone, where the sentence names their field."""
    short = common_name(among or values)
    return listed([str(v.step.receipt) if short and v.step else v.reference for v in values])


def listed(names: list[str]) -> str:
    if len(names) > _NAMED:
        return f"{len(names):,} results from {names[0]} to {names[-1]}"
    return _units.listed(names)


def often(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
