"""A step is its key, instrument, command and arguments. A key that comes again must be the same step."""

from __future__ import annotations

from contextlib import suppress

from sciborg_graph._base.errors import InputError, Refused
from sciborg_graph._base.json import Json
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal import references
from sciborg_graph._journal.entries import Intent
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.unmet import differing
from sciborg_graph._protocol.step import Step

LONGEST_NAME = 80


def as_recorded(held: HeldRun, step: Step, data: Json | None) -> Json:
    """The arguments as a receipt holds them: each that can be read is in its declared unit."""
    command, args = held.declared(step), dict(step.args)
    if command is None:
        return args
    if data is None:
        seen = held.memory.seen(step.instrument)
        data = seen["data"] if seen else held.lab.machines[step.instrument].initial.data
    for name, parameter in command.parameters.items():
        if name in args:
            with suppress(Refused):
                args[name] = parameter.read(args[name], data)
        elif not parameter.required:
            args[name] = parameter.default
    return args


def is_the_step(held: HeldRun, asked: Step, receipt: Receipt) -> bool:
    if (asked.instrument, asked.command) != (receipt.instrument, receipt.command):
        return False
    data = receipt.before["data"] if receipt.before else None
    return not differing(as_recorded(held, asked, data), receipt.args)


def check_same(held: HeldRun, key: StepKey, step: Step, earlier: Receipt | Intent) -> None:
    """Raises InputError unless `step` is the one that `key` was first given to."""
    names = step.instrument[:LONGEST_NAME], step.command[:LONGEST_NAME]
    if names == (earlier.instrument, earlier.command) and _same_args(held, key, step, earlier):
        return
    was = Receipt(earlier.instrument, earlier.command, "done", args=earlier.args)
    now = Receipt(*names, "done", args=dict(step.args))
    raise InputError(
        f"The key {str(key)!r} of the run {held.id} belongs to {was.call_text()[:300]}, and came "
        f"again as {now.call_text()[:300]}, which was not sent. Give each step a key of its own, "
        "or start another run."
    )


def _same_args(held: HeldRun, key: StepKey, step: Step, earlier: Receipt | Intent) -> bool:
    if step.args == earlier.args and all(
        type(value) is not bool or type(earlier.args[name]) is bool
        for name, value in step.args.items()
    ):
        return True
    with suppress(Refused):
        step = references.resolve(held.store.ledger, held.id, key, step)
    args = as_recorded(held, step, earlier.before["data"] if earlier.before else None)
    # An optional argument that the command has gained since is no difference while it is left out.
    return all(args.get(name) == earlier.args.get(name) for name in {*step.args, *earlier.args})
