"""The one interpreter, of plans and protocols alike, for the proof and the run. It does no I/O."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._protocol import limits, rounds
from sciborg_graph._protocol import program as ops
from sciborg_graph._protocol.completion import Prepared
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.position import Block, Leap, Position, Signal
from sciborg_graph._protocol.program import Program
from sciborg_graph._protocol.requests import (
    AddRow,
    Call,
    Clock,
    Done,
    DropRows,
    End,
    Failure,
    Key,
    Lapsed,
    MakeSafe,
    Prepare,
    Propose,
    Read,
    Request,
    Together,
    Wait,
    Watch,
)
from sciborg_graph._protocol.search import Trial
from sciborg_graph._protocol.step import Step
from sciborg_graph._protocol.values import kinds, operations
from sciborg_graph._protocol.values.arguments import NotKnown, as_argument, seconds
from sciborg_graph._protocol.values.kinds import Scope, Value
from sciborg_graph._protocol.values.saving import Copier
from sciborg_graph._protocol.values.unknown import Undecided, Unknown

_SKIPPED = "#skipped"
_SHORTEST_POLL, _LONGEST_POLL = 0.05, 5.0


@dataclass(frozen=True)
class _Inherited:
    """What a branch of `together` takes from the blocks around it."""

    key: Key = ()
    watches: tuple[Watch, ...] = ()
    repeating: bool = False
    cleaning: bool = False
    instruments: frozenset[str] | None = None


class Interpreter:
    """Gives a program's next request, and moves on when that is answered.

    The same answers always lead to the same requests, with the same keys. So a run goes on from
    any earlier position, or from none, by giving the answers that it recorded.
    """

    def __init__(self, program: Program, position: Position | None = None) -> None:
        self.program = program
        self.position = position or Position(variables=Copier().copy(dict(program.start)))
        self.scope = Scope(self.position.variables, program.sheets)
        self.around = _Inherited()
        self.outer_undo: list[Any] | None = None
        self.request: Request | None = None
        self._find_the_undo_log()

    def next(self) -> Request:
        """The same request again, until it is answered."""
        while self.request is None:
            try:
                self.advance()
            except Mistake as mistake:
                self.scope.spent = 0
                self._unwind(Failure("mistake", mistake.reason, mistake.line))
        return self.request

    def advance(self) -> Request | None:
        """Carry out one instruction, unless it is a request. Raises Mistake, or Undecided."""
        position, code = self.position, self.program.code
        if position.outbox:
            self.request = self._post(*position.outbox[0])
        elif position.ended or position.at >= len(code):
            self.request = End(position.failure)
        else:
            op = code[position.at]
            try:
                self.scope.spend(1)
                self.request = getattr(self, _HANDLERS[type(op)])(op)
            except Mistake as mistake:
                mistake.line = mistake.line or op.line
                raise
        return self.request

    def answer(self, answer: Any) -> None:
        request, position = self.next(), self.position
        self.request, self.scope.spent = None, 0
        if isinstance(request, Prepare) and isinstance(answer, Prepared) and not answer.skip:
            position.prepared = True
            position.added = tuple(enumerate((step.to_json() for step in answer.steps), 1))
            return
        if isinstance(request, Call):
            self._count(request, answer)
            if position.added and isinstance(answer, Done):
                position.added = position.added[1:]
                return
        position.asked, position.prepared, position.added = position.asked + 1, False, ()
        if position.outbox:
            self._posted(answer)
        elif isinstance(request, Together):
            self._join(request)
        elif isinstance(answer, Lapsed):
            self._lapsed(answer.hold)
        elif isinstance(answer, Failure):
            self._unwind(replace(answer, line=answer.line or self.line))
        else:
            if isinstance(request, Call) and isinstance(answer, Done) and answer.held_already:
                reason = f"{request.step.instrument}.{request.step.command} was so already"
                self._count_the_skip(position.at, Failure("redundant", reason, self.line))
            self._take(request, answer)
        if position.asked == limits.MAX_REQUESTS:
            reason = f"it has made {limits.MAX_REQUESTS:,} steps, readings and rows: the limit"
            self._unwind(Failure("mistake", reason, self.line))

    @property
    def line(self) -> int:
        code = self.program.code
        return code[min(self.position.at, len(code) - 1)].line

    @property
    def key(self) -> Key:
        return (*self.around.key, self.position.asked + 1)

    @property
    def cleaning(self) -> bool:
        return self.around.cleaning or any(block.closing for block, _ in self.open(ops.Try))

    @property
    def keeps_the_result(self) -> bool:
        """Whether that of the step now requested goes into a variable or the table."""
        op = self.program.code[self.position.at]
        if self.position.added or not isinstance(op, ops.Do):
            return False
        in_a_loop = self.open(ops.Loop) or self.around.key
        return op.into is not None or bool((in_a_loop or op.acts) and not self.program.reports)

    def checkpoint(self) -> list[Any] | None:
        """The position as JSON. None while branches are under way, or if it is very large."""
        return None if isinstance(self.request, Together) else self.position.to_json()

    def open(self, kind: type[Any]) -> list[tuple[Block, Any]]:
        """The open blocks of one kind, outermost first, each with its instruction."""
        code = self.program.code
        return [(b, code[b.at]) for b in self.position.blocks if isinstance(code[b.at], kind)]

    def owed(self) -> Iterator[str]:
        """The statements of clean-up that have not run, in the order in which they would."""
        for branch in self.request.branches if isinstance(self.request, Together) else ():
            yield from branch.owed()
        for block, op in reversed(self.open(ops.Try)):
            done = self.position.at if block.closing else 0
            yield from (text for end, text in op.statements if end > done)

    def _go(self, op: ops.Instruction, to: int | None = None) -> None:
        self.position.at = self.position.at + 1 if to is None else to
        for name in op.frees:
            self.position.variables.pop(name, None)

    def _compute(self, op: ops.Compute) -> None:
        op.run(self.scope)
        self._go(op)

    def _jump(self, op: ops.Jump) -> None:
        self._go(op, op.to)

    def _branch(self, op: ops.Branch) -> None:
        try:
            holds = operations.truth(op.test(self.scope), self.scope)
        except Undecided:
            if not op.expected:
                raise
            holds = True
        self._go(op, None if holds else op.to)

    def _fail(self, op: ops.Fail) -> None:
        said = "it raised StepFailed" if self.program.by_a_model else str(op.reason(self.scope))
        self._unwind(Failure("failed", said, op.line))

    def _do(self, op: ops.Do) -> Request:
        values = {name: argument(self.scope) for name, argument in op.args.items()}
        args, unknown = {}, {}
        for name, value in values.items():
            try:
                args[name] = as_argument(value, self.scope, op.units[name])
            except NotKnown:
                unknown[name] = value
        return self._call(Step(op.instrument, op.command, args, line=op.line), values, unknown)

    def _send(self, op: ops.Send) -> Request:
        return Call(self.key, op.step)

    def _switch_off(self, op: ops.SwitchOff) -> Request | None:
        for name, step in reversed(self.position.active.items()):
            if step.get("added"):
                return self._call(Step(name, op.commands[name], added=True), {}, {})
        self._go(op)
        return None

    def _call(self, step: Step, values: Mapping[str, Value], unknown: dict[str, Value]) -> Request:
        position, key = self.position, self.key
        if position.added:
            number, added = position.added[0]
            key, step, values, unknown = (*key, 0, number), Step(**added), {}, {}
        times = position.times.get(f"{step.instrument}.{step.command}", 0) + 1
        if self.program.is_plain:
            return Call(key, step, times, (), values, unknown)
        call = Call(key, step, times, self._watches(), values, unknown)
        if position.prepared:
            return call
        repeating = self._repeating
        adds, skips = repeating or self.program.completes, repeating or self.cleaning
        skips = skips or self.program.by_a_model or self._follows_an_infeasible_trial
        return (
            Prepare((*key, 0), call, adds, skips, self.program.by_a_model)
            if adds or skips
            else call
        )

    def _count(self, call: Call, answer: Any) -> None:
        position, step = self.position, call.step
        sent = answer.ran if isinstance(answer, Lapsed) else True
        if sent and not (isinstance(answer, Failure) and answer.cause != "failed"):
            position.times[f"{step.instrument}.{step.command}"] = call.times
        if isinstance(answer, Done) and answer.active:
            # The latest is the one to send again, as when a furnace is taken through a series.
            op = self.program.code[position.at]
            is_later = isinstance(op, ops.Do) and op.activates and not step.added
            if is_later or step.instrument not in position.active:
                position.active[step.instrument] = step.to_json()
        elif isinstance(answer, Done):
            position.active.pop(step.instrument, None)
        else:
            rounds.forget(position, step.instrument)

    def _read(self, op: ops.ReadField) -> Request:
        return Read(self.key, op.instrument, op.field, op.racing)

    def _clock(self, op: ops.ReadClock) -> Request:
        return Clock(self.key)

    def _sleep(self, op: ops.Sleep) -> Request | None:
        length = seconds(op.length(self.scope), self.scope, limits.MAX_WAIT_SECONDS)
        since = self.position.variables[op.since]
        if isinstance(length, Unknown) or isinstance(since, Unknown):
            return Wait(self.key, None, length, op.condition)
        until = since + length
        if op.now is not None:
            if (now := self.position.variables[op.now]) >= until:
                waited = (
                    units.show(round(length / 60, 2), "min") if length > 90 else f"{length:g} s"
                )
                reason = f"{op.condition} did not come to hold within {waited}"
                self._unwind(Failure("failed", reason, op.line))
                return None
            # Each look is on the ledger, so a long wait looks less and less often.
            until = min(until, now + min(max((now - since) / 10, _SHORTEST_POLL), _LONGEST_POLL))
        return Wait(self.key, until, length, op.condition, self._watches())

    def _take(self, request: Request, answer: Any) -> None:
        """Go on from the instruction whose request has been answered."""
        position = self.position
        op = self.program.code[position.at]
        match op:
            case ops.Do():
                result = answer.result if isinstance(answer, Done) else None
                if op.into:
                    position.variables[op.into] = result
                if not (self.program.reports or op.in_a_condition):
                    rounds.gather(
                        self, op, result, request.values if isinstance(request, Call) else {}
                    )
            case ops.ReadField() | ops.ReadClock():
                position.variables[op.into] = answer
            case ops.Sleep(now=str(now)):
                position.variables[now] = answer
                position.at = op.again
                return
            case ops.Restore():
                block = position.blocks[-1]
                name, block.stopped = block.stopped[0], block.stopped[1:]
                position.active[name] = block.active[name]
                return
            case ops.SwitchOff() if isinstance(request, Call | Prepare):
                call = request.call if isinstance(request, Prepare) else request
                position.active.pop(call.step.instrument, None)
                return
            case ops.Round():
                rounds.begin_trial(self, op, answer)
        self._go(op)

    def _report(self, op: ops.Report) -> None:
        cells = {name: kinds.weigh(cell(self.scope), self.scope) for name, cell in op.cells.items()}
        if not self.program.by_a_model:
            self.position.outbox += (("row", cells),)
        elif op.fields:
            rounds.gather_fields(self, {field: cells[name] for name, field in op.fields.items()})
        self._go(op)

    def _post(self, kind: str, content: Any) -> Request:
        if kind == "row":
            return AddRow(self.key, content)
        if kind == "drop":
            return DropRows(self.key, content)
        hold: Any = self.program.code[content]
        return MakeSafe(self.key, hold.condition, self.around.instruments)

    def _posted(self, answer: Any) -> None:
        position = self.position
        (kind, content), position.outbox = position.outbox[0], position.outbox[1:]
        if isinstance(answer, Failure):
            self._unwind(answer)
        elif kind == "safe":
            block = next(block for block in position.blocks if block.at == content)
            again = [name for name in block.active if name in answer or name in block.stopped]
            block.stopped = tuple(again)
            for name in answer:
                position.active.pop(name, None)
            self._unwind(Lapsed(content))

    def _loop(self, op: ops.Loop) -> None:
        position, held = self.position, None
        if op.series is not None:
            held = op.series(self.scope)
            held = held if op.kind == "search" else operations.series_of(held, self.scope)
            around = [block.held for block, loop in self.open(ops.Loop) if loop.series]
            total = math.prod(rounds.count(each, self.scope) for each in [*around, held])
            if total > limits.MAX_ROUNDS:
                raise Mistake(
                    f"with the loops around it, it has {total:,} rounds, and the limit is "
                    f"{limits.MAX_ROUNDS:,}"
                )
        position.blocks.append(Block(position.at, held=held, cells=position.cells))
        self._go(op)

    def _round(self, op: ops.Round) -> Request | None:
        block = self.position.blocks[-1]
        loop: Any = self.program.code[block.at]
        if block.busy:
            rounds.end(self, block, loop)
            return None
        if loop.kind == "search" and block.round < block.held.trials:
            return Propose(self.key, block.held)
        if loop.kind != "while":
            if loop.kind == "search" or not operations.has_item(
                block.held, block.round, self.scope
            ):
                self._go(op, loop.to)
                return None
            if op.store is not None:
                op.store(self.scope, operations.item_at(block.held, block.round, self.scope))
        most = limits.MAX_WHILE_ROUNDS if loop.kind == "while" else limits.MAX_ROUNDS
        if block.round >= most:
            raise Mistake(f"the loop has not ended after {most:,} rounds, which is the limit")
        rounds.begin(self, block, loop)
        self._go(op)
        return None

    def _end_loop(self, op: ops.EndLoop) -> None:
        block = self.position.blocks[-1]
        loop: Any = self.program.code[block.at]
        rounds.close(self, block, loop)
        self.position.blocks.pop()
        self._go(op)
        tried = block.held.past if loop.kind == "search" else ()
        if tried and all(trial.infeasible for trial in tried):
            self._unwind(Failure("failed", "every trial was refused", loop.line))

    def _escape(self, op: ops.Escape) -> None:
        block, loop = self.open(ops.Loop)[-1]
        depth = next(n for n, each in enumerate(self.position.blocks, 1) if each is block)
        self._unwind(Leap(depth, loop.to if op.ends_the_loop else loop.again))

    def _try(self, op: ops.Try) -> None:
        self.position.blocks.append(Block(self.position.at))
        self._go(op)

    def _leave(self, op: ops.Leave) -> None:
        block = self.position.blocks[-1]
        opened = self.program.code[block.at]
        if isinstance(opened, ops.Try) and opened.kind == "finally" and not block.closing:
            block.closing = True
        else:
            self._pop()
        self._go(op)
        if block.pending is not None:
            self._unwind(block.pending)

    def _pop(self) -> None:
        block = self.position.blocks.pop()
        if isinstance(self.program.code[block.at], ops.Hold):
            self._find_the_undo_log()
            if (outer := self.scope.undo) is not None:
                for change in block.held:
                    kinds.remember(outer, change)

    def _unwind(self, signal: Signal) -> None:
        """Leave blocks, until one of them takes the signal or puts it off."""
        position = self.position
        while len(position.blocks) > (signal.depth if isinstance(signal, Leap) else 0):
            block = position.blocks[-1]
            op = self.program.code[block.at]
            if isinstance(block.pending, Failure) and isinstance(signal, Failure):
                signal = block.pending  # the first failure is the cause, and no handler hides it
            if self._takes(block, op, signal):
                return
            if isinstance(op, ops.Loop):
                rounds.close(self, block, op, signal)
            self._pop()
        if isinstance(signal, Leap):
            position.at = signal.to
        else:
            position.ended, position.failure = True, signal

    def _takes(self, block: Block, op: Any, signal: Signal) -> bool:
        position = self.position
        failed = isinstance(signal, Failure) and signal.is_a_failed_step
        if isinstance(op, ops.Hold) and signal == Lapsed(block.at):
            return self._begin_again(block, op)
        if isinstance(signal, Failure) and signal.cause == "infeasible":
            searches = [each for each, loop in self.open(ops.Loop) if loop.kind == "search"]
            if searches and searches[-1].trial is not None:
                searches[-1].trial = Trial(searches[-1].trial.proposal, infeasible=True)
            if searches and searches[-1] is block:
                position.at = op.again
                return True
        if isinstance(op, ops.Try) and op.kind == "except":
            if failed and isinstance(signal, Failure):
                self._note_the_skip(block, signal)
                position.blocks.pop()
                position.at = op.to
            return failed
        # A step may have failed because the condition did, so `only_while` looks once more.
        checks = (
            isinstance(op, ops.Hold) and (failed or isinstance(signal, Leap)) and not block.busy
        )
        if (isinstance(op, ops.Try) or checks) and not block.closing:
            block.closing, block.pending, position.at = True, signal, op.to
            return True
        return False

    def _note_the_skip(self, block: Block, failure: Failure) -> None:
        searching = any(loop.kind == "search" for _, loop in self.open(ops.Loop))
        if not (searching and failure.cause == "infeasible"):
            self._count_the_skip(block.at, failure)

    def _count_the_skip(self, at: int, failure: Failure) -> None:
        """Among the variables, so that an `only_while` block which is done again forgets it."""
        name, variables = f"{_SKIPPED}{at}", self.position.variables
        count, first = variables.get(name, (0, failure))
        self.scope.put(variables, name, (count + 1, first))

    def skipped(self) -> list[tuple[int, Failure]]:
        """For each handler that took a failure, and each step passed over: how many, and the first."""
        found = sorted(k for k in self.position.variables if k.startswith(_SKIPPED))
        return [self.position.variables[name] for name in found]

    @property
    def _repeating(self) -> bool:
        return self.around.repeating or any(block.round for block, _ in self.open(ops.Hold))

    @property
    def _follows_an_infeasible_trial(self) -> bool:
        """That round ended half-way, and may have left done what this one begins with."""
        searches = (block.held for block, loop in self.open(ops.Loop) if loop.kind == "search")
        return any(search.past and search.past[-1].infeasible for search in searches)

    def _find_the_undo_log(self) -> None:
        holds = self.open(ops.Hold)
        self.scope.undo = holds[-1][0].held if holds else self.outer_undo

    def _watches(self) -> tuple[Watch, ...]:
        found = self.around.watches
        for block in self.position.blocks:
            op = self.program.code[block.at]
            if isinstance(op, ops.Try) and block.closing:
                found = ()
            elif isinstance(op, ops.Hold) and op.test and not block.busy:
                found += (Watch(block.at, op.condition, partial(self._holds, op)),)
        return found

    def _holds(self, op: ops.Hold, read: Callable[[str, str], Value]) -> bool:
        readings = {each.into: read(each.instrument, each.field) for each in op.reads}
        scope = Scope(self.position.variables | readings, self.program.sheets)
        return op.test is None or operations.truth(op.test(scope), scope)

    def _hold(self, op: ops.Hold) -> None:
        position = self.position
        block = Block(position.at, held=[], cells=position.cells, since=self.key)
        block.active, block.times = dict(position.active), dict(position.times)
        position.blocks.append(block)
        self.scope.undo = block.held
        self._go(op)

    def _lapse(self, op: ops.Lapse) -> None:
        self._lapsed(op.hold)

    def _lapsed(self, hold: int) -> None:
        if any(block.at == hold for block in self.position.blocks):
            self.position.outbox += (("safe", hold),)
        else:
            self._unwind(Lapsed(hold))  # it is around the `together`, which makes the lab safe

    def _begin_again(self, block: Block, op: ops.Hold) -> bool:
        position = self.position
        kinds.roll_back(block.held)
        own = self.around.instruments
        for name in [n for n in list(position.times) if own is None or n.partition(".")[0] in own]:
            position.times[name] = block.times.get(name, 0)
        position.cells, position.at = block.cells, op.again
        position.outbox += (("drop", block.since),)
        block.round, block.busy, block.closing, block.pending = block.round + 1, True, False, None
        if block.round > limits.MAX_REPEATS:
            reason = f"{op.condition} has failed {block.round} times in one block: the limit"
            self._unwind(Failure("failed", reason, op.line))
        return True

    def _restore(self, op: ops.Restore) -> Request | None:
        block = self.position.blocks[-1]
        if block.stopped:
            return self._call(replace(Step(**block.active[block.stopped[0]]), added=True), {}, {})
        block.busy = False
        self._go(op, block.at + 1)
        return None

    def _split(self, op: ops.Split) -> Request | None:
        position, branches = self.position, []
        for number, (start, commands) in enumerate(zip(op.starts, op.commands, strict=True), 1):
            # The reader has made sure that no branch uses what another changes.
            own = Position(start, 0, position.variables, [], position.times, position.active)
            own.conditions = position.conditions
            branch = Interpreter(self.program, own)
            branch.outer_undo = branch.scope.undo = self.scope.undo
            branch.around = _Inherited(
                (*self.key, number),
                self._watches(),
                self._repeating,
                self.cleaning,
                frozenset(instrument for instrument, _ in commands),
            )
            branches.append(branch)
        return Together(self.key, branches, op.commands)

    def _end_branch(self, op: ops.EndBranch) -> None:
        self.position.ended = True

    def _join(self, together: Together) -> None:
        op: Any = self.program.code[self.position.at]
        for branch in together.branches:
            rounds.join(self, branch.position, branch.around.instruments or ())
        endings = [end for branch in together.branches if (end := branch.position.failure)]
        if not endings:
            self._go(op, op.to)
        elif isinstance(ending := min(endings, key=_weight), Lapsed):
            self._lapsed(ending.hold)
        else:
            self._unwind(ending)


def _weight(ending: Failure | Lapsed) -> int:
    """Of the ways in which branches ended, the one that decides comes first."""
    order = ("declined", "mistake", "lapsed", "failed", "refused", "infeasible", "abandoned")
    return order.index("lapsed" if isinstance(ending, Lapsed) else ending.cause)


_HANDLERS = {
    ops.Compute: "_compute",
    ops.Jump: "_jump",
    ops.Branch: "_branch",
    ops.Do: "_do",
    ops.Send: "_send",
    ops.SwitchOff: "_switch_off",
    ops.ReadField: "_read",
    ops.ReadClock: "_clock",
    ops.Sleep: "_sleep",
    ops.Report: "_report",
    ops.Fail: "_fail",
    ops.Loop: "_loop",
    ops.Round: "_round",
    ops.EndLoop: "_end_loop",
    ops.Escape: "_escape",
    ops.Try: "_try",
    ops.Hold: "_hold",
    ops.Lapse: "_lapse",
    ops.Restore: "_restore",
    ops.Leave: "_leave",
    ops.Split: "_split",
    ops.EndBranch: "_end_branch",
}
