"""What a loop's round leaves behind: its row in the default table, and its trial of a search."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sciborg_graph._protocol import program as ops
from sciborg_graph._protocol.position import Block, Conditions, Position, Signal
from sciborg_graph._protocol.requests import Failure
from sciborg_graph._protocol.search import Search, Trial
from sciborg_graph._protocol.table import AFTERWARDS, STORED
from sciborg_graph._protocol.values import operations
from sciborg_graph._protocol.values.kinds import Fields, Scope, Value
from sciborg_graph._protocol.values.unknown import Opaque, Unknown, symbol

if TYPE_CHECKING:
    from sciborg_graph._protocol.interpreter import Interpreter


def told(search: int) -> str:
    """The variable that holds what this round's trial was told."""
    return f"#told{search}"


def count(held: Value, scope: Scope) -> int:
    """How many rounds a loop has, or 1 if only the run will know."""
    found = held.trials if isinstance(held, Search) else operations.length(held, scope)
    return 1 if isinstance(found, Unknown) else max(1, int(found))


def gather(interpreter: Interpreter, op: ops.Do, result: Value, args: Mapping[str, Value]) -> None:
    position, loops = interpreter.position, interpreter.open(ops.Loop)
    values = result.values if isinstance(result, Fields) else {}
    sent = args if interpreter.program.by_a_model else {}
    fixed = () if (op.instrument, op.command) in interpreter.program.varied else op.literals
    sent = {k: value for k, value in sent.items() if k not in fixed and k not in values}
    if op.stores or op.acts or op.instrument in position.conditions:
        sent = _conditions(interpreter, op, args, sent, values)
    if not (loops or interpreter.around.key):
        return
    found = {f"{op.instrument}.{name}": value for name, value in {**sent, **values}.items()}
    if _may_undo_a_setting(interpreter, op, values):
        found[f"{op.instrument}.{op.command}"] = "done"
    cells, settings = position.cells, interpreter.program.settings
    if op.stores or op.acts:
        _drop_stored(position, op)
        cells = position.cells
    if op.stores:
        # They are shown for what they are, until an act takes them up.
        own = {f"{op.instrument}.{name}" for name in op.stores}
        cells = cells | {f"{name}{STORED}": found.pop(name) for name in list(found) if name in own}
    if values and not (op.physical and op.settings.issuperset(values)):
        cells = _before_a_measurement(cells)
    elif any(name.partition(" ")[0].removesuffix(STORED) not in settings for name in cells):
        # What is set after a round's last measurement is not what that was measured at.
        found = {f"{name}{AFTERWARDS}": value for name, value in found.items()}
    position.cells = _beside(cells, found)
    # A move back to the start, after an inner loop, is not a row of its own.
    position.due |= not (loops and loops[-1][0].has_inner_rows) or bool(values and not op.physical)


def gather_fields(interpreter: Interpreter, fields: dict[str, Value]) -> None:
    """What a model's `report` has read from instruments, under their names and not the model's."""
    position = interpreter.position
    if interpreter.open(ops.Loop) or interpreter.around.key:
        position.cells, position.due = _beside(_before_a_measurement(position.cells), fields), True
    else:
        position.outbox += (("row", fields),)


def _before_a_measurement(cells: dict[str, Value]) -> dict[str, Value]:
    early = {name: value for name, value in cells.items() if AFTERWARDS not in name}
    late = {name.replace(AFTERWARDS, ""): cells[name] for name in cells if name not in early}
    return _beside(early, late)


def _may_undo_a_setting(interpreter: Interpreter, op: ops.Do, values: Mapping[str, Value]) -> bool:
    """As switching a furnace off does, whose temperature the row has. The row must then say so."""
    if not op.physical or op.args or values or op.instrument in interpreter.position.conditions:
        return False
    holders: list[Position | Block] = [interpreter.position, *interpreter.position.blocks]
    names = {name.replace(AFTERWARDS, "").split()[0] for each in holders for name in each.cells}
    own = {name for name in names if name.startswith(f"{op.instrument}.")}
    return bool(own) and own <= interpreter.program.settings


def _conditions(
    interpreter: Interpreter,
    op: ops.Do,
    args: Mapping[str, Value],
    sent: dict[str, Value],
    values: Mapping[str, Value],
) -> dict[str, Value]:
    """The step's cells beside its result. A setting joins a row at the act that uses it, and a
    reading has those of the last act."""
    position = interpreter.position
    held = position.conditions.get(op.instrument, Conditions())
    if op.acts:
        sent = held.stored | sent
        held = Conditions(held.stored, {}, {k: v for k, v in values.items() if k in op.settings})
    elif op.stores:
        kept = {name: value for name, value in held.stored.items() if name not in op.stores}
        new = {name: value for name, value in sent.items() if name in op.stores}
        unused = {name: value for name, value in held.unused.items() if name not in op.stores}
        held = replace(held, stored=kept | new, unused=unused | new)
    elif op.physical and not all(op.units[name] for name in args):
        held = replace(held, in_force={})  # it may have been given another sample
    elif values:
        shown = {name.replace(AFTERWARDS, "") for name in position.cells}
        known = held.in_force | {f"{k}{STORED}": v for k, v in held.unused.items()}
        sent = {k: v for k, v in known.items() if f"{op.instrument}.{k}" not in shown} | sent
    position.conditions = position.conditions | {op.instrument: held}
    return sent


def _drop_stored(position: Position, op: ops.Do) -> None:
    """The cells of the settings that this step uses or replaces, also in the loops around it."""
    gone = {f"{op.instrument}.{name}{STORED}" for name in op.stores or op.settings}
    holders: list[Position | Block] = [position, *position.blocks]
    for each in holders:
        each.cells = {name: value for name, value in each.cells.items() if name not in gone}


def forget(position: Position, instrument: str) -> None:
    """After a step that was not done, and that may have acted in part."""
    if held := position.conditions.get(instrument):
        position.conditions = position.conditions | {instrument: replace(held, in_force={})}


def _beside(cells: dict[str, Value], more: dict[str, Value]) -> dict[str, Value]:
    """A second result of the same name gets a number."""
    both = dict(cells)
    for name, value in more.items():
        number = 1
        while (label := name if number == 1 else f"{name} {number}") in both:
            number += 1
        both[label] = value
    return both


def join(interpreter: Interpreter, branch: Position, instruments: Collection[str]) -> None:
    position = interpreter.position
    own = {name: held for name, held in branch.conditions.items() if name in instruments}
    position.conditions = position.conditions | own
    if interpreter.open(ops.Loop) or interpreter.around.key:
        position.cells = _beside(position.cells, branch.cells)
        position.due |= branch.due


def begin(interpreter: Interpreter, block: Block, loop: ops.Loop) -> None:
    position = interpreter.position
    block.round += 1
    if loop.kind == "comprehension":
        return
    block.busy, block.has_inner_rows = True, False
    block.labels = {name: position.variables[name] for name in loop.names} or {"round": block.round}
    position.cells, position.due = {}, False


def begin_trial(interpreter: Interpreter, op: ops.Round, proposal: dict[str, Any]) -> None:
    block, loop = interpreter.open(ops.Loop)[-1]
    block.trial = Trial(proposal)
    values = _values(block.held, block.trial, interpreter.scope)
    values |= {"number": block.round + 1, "best": _best(interpreter, block)}
    interpreter.scope.put(
        interpreter.position.variables, loop.names[0], Fields("the trial", values, block.at)
    )
    begin(interpreter, block, loop)


def _values(search: Search, trial: Trial, scope: Scope) -> dict[str, Value]:
    return {each.name: each.value(trial.proposal[each.name], scope) for each in search.dimensions}


def _is_supposed(trial: Trial | None) -> bool:
    return trial is not None and not all(type(x) in (int, float) for x in trial.proposal.values())


def _best(interpreter: Interpreter, block: Block) -> Value:
    search, scope = block.held, interpreter.scope
    if _is_supposed(block.trial):
        place = ("best", block.at, block.round)
        anything = Trial({each.name: each.anything(place, scope) for each in search.dimensions})
        best: Trial | None = replace(anything, value=Opaque(symbol(place), "the best value"))
    else:
        best = search.best()
    if best is None:
        return None
    return Fields("the best trial", _values(search, best, scope) | {"value": best.value})


def end(interpreter: Interpreter, block: Block, loop: ops.Loop, failed: bool = False) -> None:
    position = interpreter.position
    block.busy = False
    extra: dict[str, Value] = {}
    if block.trial is not None:
        value = position.variables.pop(told(block.at), None)
        trial = Trial(block.trial.proposal, value, block.trial.infeasible and value is None)
        if not _is_supposed(trial):
            block.held = block.held.after(trial)
        extra = {"value": value} | ({"note": "infeasible"} if trial.infeasible else {})
    if interpreter.program.by_a_model:
        extra = {}
    is_due = position.due or (extra and not block.has_inner_rows)
    if not interpreter.program.reports and is_due and (position.cells or not failed):
        loops = [each for each, op in interpreter.open(ops.Loop) if op.kind != "comprehension"]
        row: dict[str, Value] = {}
        for each in loops:
            if not interpreter.program.by_a_model:
                row = _beside(row, _spread(each.labels))
            each.has_inner_rows = True
        for cells in (*(each.cells for each in loops), position.cells):
            row |= cells
        position.outbox += (("row", row | extra),) * bool(row)
    position.due = False


def _spread(labels: dict[str, Value]) -> dict[str, Value]:
    """A sheet's row, or a trial, gives a column for each of its values."""
    cells: dict[str, Value] = {}
    for name, value in labels.items():
        if not isinstance(value, Fields):
            cells[name] = value
        elif value.search is None:
            cells |= value.values
        else:
            cells[name] = value.values["number"]
            cells |= {k: v for k, v in value.values.items() if k not in ("number", "best")}
    return cells


def close(
    interpreter: Interpreter, block: Block, loop: ops.Loop, signal: Signal | None = None
) -> None:
    if loop.kind == "comprehension":
        return
    position = interpreter.position
    if block.busy:
        end(interpreter, block, loop, failed=isinstance(signal, Failure))
    trial = position.variables.get(loop.names[0]) if loop.kind == "search" else None
    if isinstance(trial, Fields) and trial.search == block.at:
        last = Fields(trial.label, trial.values | {"best": _best(interpreter, block)})
        interpreter.scope.put(position.variables, loop.names[0], last)
    position.cells = block.cells
