"""Turns statements into instructions."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sciborg_graph._base.errors import brief, needs_extra
from sciborg_graph._protocol import limits, rounds, search
from sciborg_graph._protocol import program as ops
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.program import Expression
from sciborg_graph._protocol.reading.assembler import Assembler
from sciborg_graph._protocol.reading.expressions import Expressions, keywords, load
from sciborg_graph._protocol.reading.syntax import source
from sciborg_graph._protocol.values import arithmetic, operations
from sciborg_graph._protocol.values.kinds import Fields, Scope, show

_A_DAY = "24 h"
_DEEPEST_HOLDS = 3


class Statements:
    """Compiles blocks of statements. `reports` is whether any of them adds a row."""

    def __init__(self, assembler: Assembler) -> None:
        self.out, self.expressions = assembler, Expressions(assembler)
        self.reports = False
        self._holds: list[tuple[int, ast.expr]] = []
        self._no_escape: str | None = "is not in a loop"
        assembler.before_a_step = self._check_conditions

    def block(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            self.out.line = statement.lineno
            try:
                self._statement(statement)
            except Mistake as mistake:
                mistake.line = mistake.line or statement.lineno
                raise

    def _statement(self, node: ast.stmt) -> None:
        out, of = self.out, self.expressions.of
        match node:
            case ast.Expr(value=ast.Constant(value=str())) | ast.Pass():
                pass
            case ast.Expr(value=ast.Call() as call):
                self._call(call)
            case ast.Expr(value=value):
                of(value)
                raise Mistake(f"{source(value)} does nothing. To record it, use report(name=…)")
            case ast.Assign(targets=targets, value=value):
                self._assign(targets, of(value))
            case ast.AugAssign():
                self._augment(node)
            case ast.If(test=test, body=body, orelse=otherwise):
                branch = out.emit(ops.Branch(of(test)), last=True)
                self.block(body)
                over = out.emit(ops.Jump()) if otherwise else branch
                branch.to = len(out.code)
                self.block(otherwise)
                over.to = out.label()
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Break() | ast.Continue():
                if self._no_escape:
                    raise Mistake(f"{source(node)} {self._no_escape}")
                out.emit(ops.Escape(isinstance(node, ast.Break)))
            case ast.Try():
                self._try(node)
            case ast.Raise(exc=ast.Call(func=ast.Name(id="StepFailed"), args=[why], keywords=[])):
                out.emit(ops.Fail(of(why)), last=True)
            case ast.Raise():
                raise Mistake('a protocol can only raise StepFailed("why")')
            case ast.With(items=items, body=body):
                self._with(items, body)

    def _assign(self, targets: Sequence[ast.expr], value: Expression) -> None:
        stores = [self.expressions.store(target) for target in targets]
        if len(stores) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
            value = load(self.expressions.keep(value))

        def assign(scope: Scope) -> None:
            found = value(scope)
            for store in stores:
                store(scope, found)

        self.out.emit(ops.Compute(assign), last=True)

    def _augment(self, node: ast.AugAssign) -> None:
        if any(map(self.expressions.is_a_step, ast.walk(node.target))):
            raise Mistake("a step cannot stand on the left of an assignment")
        store = self.expressions.store(node.target)
        old, change = self.expressions.of(node.target), self.expressions.of(node.value)
        new = self.expressions.operation(node.op, old, change)

        def augment(scope: Scope) -> None:
            before, after = old(scope), new(scope)
            # As in Python, a list grows in place, for every variable that shares it.
            if isinstance(before, list) and isinstance(after, list) and len(after) >= len(before):
                for item in after[len(before) :]:
                    operations.append(before, item, scope)
            else:
                store(scope, after)

        self.out.emit(ops.Compute(augment), last=True)

    def _call(self, node: ast.Call) -> None:
        out, of = self.out, self.expressions.of
        if self.expressions.is_a_step(node):
            self.expressions.step(node, kept=False)
            return
        match node.func, node.args, keywords(node):
            case ast.Attribute(value=owner, attr="append" | "tell" as method), args, named:
                if len(args) != 1 or named:
                    raise Mistake(f"{method} takes one value")
                whose, value = of(owner), of(args[0])
                change = operations.append if method == "append" else _tell
                out.emit(ops.Compute(lambda s: change(whose(s), value(s), s)), last=True)
            case ast.Name(id="report"), args, named:
                if args or not named:
                    raise Mistake("give each value a name, as in report(vial=vial)")
                self.reports = True
                cells = {name: of(cell) for name, cell in named.items()}
                fields = {
                    name: ast.unparse(cell)
                    for name, cell in named.items()
                    if isinstance(cell, ast.Attribute) and self.expressions.instrument(cell.value)
                }
                out.emit(ops.Report(cells, fields), last=True)
            case ast.Name(id="wait"), args, named:
                if len(given := [*args, *named.values()]) != 1 or set(named) - {"duration"}:
                    raise Mistake('wait takes one time, as in wait("3 min")')
                length = of(given[0])
                out.emit(
                    ops.Sleep(out.emit(ops.ReadClock(out.temporary())).into, length), last=True
                )
            case ast.Name(id="wait_until"), _, _:
                self._poll(*self._condition_and_timeout(node))
            case _:
                of(node)
                raise Mistake(f"{source(node)} does nothing. To record it, use report(name=…)")

    def _condition_and_timeout(self, node: ast.Call) -> tuple[ast.expr, ast.expr]:
        timeouts = [*node.args[1:], *keywords(node).values()]
        if not node.args or len(timeouts) > 1 or set(keywords(node)) - {"timeout"}:
            raise Mistake(f'write {source(node.func)}(CONDITION, timeout="1 h")')
        reads = (getattr(part, "value", None) for part in ast.walk(node.args[0]))
        has_a_reading = any(isinstance(x, ast.Name) and x.id in self.out.machines for x in reads)
        if not has_a_reading and "elapsed()" not in ast.unparse(node.args[0]):
            self.expressions.of(node.args[0])
            raise Mistake(
                f"{source(node.args[0])} reads no instrument, so it can never change. Put the "
                "reading in the condition, with no quotes, as in samX.position > 5"
            )
        return node.args[0], timeouts[0] if timeouts else ast.Constant(_A_DAY, lineno=node.lineno)

    def _test(self, condition: ast.expr) -> ops.Branch:
        """Falls through if the condition holds."""
        self.out.in_a_condition = True
        with self.out.apart():
            test = self.expressions.of(condition)
            branch = self.out.emit(ops.Branch(test, expected=True), last=True)
        self.out.in_a_condition = False
        return branch

    def _poll(self, condition: ast.expr, timeout: ast.expr) -> None:
        out, keep = self.out, self.expressions.keep
        length = load(keep(self.expressions.of(timeout)))
        since = out.emit(ops.ReadClock(out.temporary())).into
        now = keep(load(since))
        again = len(out.code)
        branch = self._test(condition)
        over = out.emit(ops.Jump())
        branch.to = len(out.code)
        out.emit(ops.Sleep(since, length, now, again, source(condition)))
        over.to = len(out.code)
        out.emit(ops.Jump(over.to + 1), last=True)

    @contextmanager
    def _within(self, no_escape: str | None, *, watched: bool = True) -> Iterator[None]:
        kept = self._no_escape, self._holds
        self._no_escape, self._holds = no_escape, self._holds if watched else []
        yield
        self._no_escape, self._holds = kept

    def _loop(self, node: ast.For | ast.While) -> None:
        out = self.out
        if node.orelse:
            raise Mistake("a loop cannot have an else", node.orelse[0].lineno - 1)
        if isinstance(node, ast.While):
            loop, head = out.emit(ops.Loop("while", None)), len(out.code)
            test = out.emit(ops.Branch(self.expressions.of(node.test)), last=True)
            out.emit(ops.Round(None))
        else:
            parts = list(ast.walk(node.target))
            if any(isinstance(part, ast.Subscript | ast.Attribute) for part in parts):
                raise Mistake("a loop's variables must be plain names")
            names = tuple(p.id for p in parts if isinstance(p, ast.Name) and p.id != "_")
            match node.iter:
                case ast.Call(func=ast.Name(id="optimize")) as call:
                    loop = ops.Loop("search", self._search(node, call), (source(node.target),))
                case series:
                    loop = ops.Loop("for", self.expressions.of(series), names)
            test, head = None, len(out.code) + 1
            out.emit(loop, last=True)
            out.emit(ops.Round(self.expressions.store(node.target)))
        with self._within(None):
            self.block(node.body)
        out.line, loop.again = node.lineno, out.label()
        out.emit(ops.Jump(head))
        loop.to = len(out.code)
        if test:
            test.to = loop.to
        out.emit(ops.EndLoop())
        out.label()

    def _search(self, loop: ast.For, call: ast.Call) -> Expression:
        given = keywords(call)
        names = [name for name in given if name not in search.SETTINGS]
        if call.args or not names or "trials" not in given or not isinstance(loop.target, ast.Name):
            raise Mistake("write `for trial in optimize(x=(LOW, HIGH), trials=20):`")
        if "maximize" in given and "minimize" in given:
            raise Mistake("give maximize or minimize, and not both")
        if taken := [name for name in names if name in search.RESERVED]:
            raise Mistake(f"a trial has its own {brief(taken[0])}. Choose another name")
        calls = [part for part in ast.walk(loop) if isinstance(part, ast.Call)]
        if not any(getattr(part.func, "attr", "") == "tell" for part in calls):
            raise Mistake(f"the search would learn nothing. Add {loop.target.id}.tell(VALUE)")
        needs_extra("analysis", "optuna")
        whole = {
            value.attr
            for part in calls
            for value in self._whole_arguments(part)
            if isinstance(value, ast.Attribute) and source(value.value) == loop.target.id
        }
        values = {name: self.expressions.of(value) for name, value in given.items()}
        return lambda s: search.read_search({k: v(s) for k, v in values.items()}, whole, s)

    def _whole_arguments(self, call: ast.Call) -> list[ast.expr]:
        if not (isinstance(call.func, ast.Attribute) and self.expressions.is_a_step(call)):
            return call.args if source(call.func) == "range" else []
        command = self.out.machines[source(call.func.value)].commands.get(call.func.attr)
        declared = command.parameters if command else {}
        given = dict(zip(declared, call.args, strict=False)) | keywords(call)
        return [v for k, v in given.items() if k in declared and declared[k].kind == "integer"]

    def _try(self, node: ast.Try) -> None:
        out = self.out
        for number, handler in enumerate(node.handlers):
            if number or handler.name or not handler.type or source(handler.type) != "StepFailed":
                raise Mistake("the only handler is `except StepFailed:`", handler.lineno)
        cleanup = out.emit(ops.Try("finally")) if node.finalbody else None
        if node.handlers:
            attempt = out.emit(ops.Try("except"))
            self.block(node.body)
            out.emit(ops.Leave())
            self.block(node.orelse)
            over = out.emit(ops.Jump())
            attempt.to = out.label()
            self.block(node.handlers[0].body)
            over.to = out.label()
        else:
            self.block(node.body)
        if cleanup is None:
            return
        out.emit(ops.Leave())
        cleanup.to = out.label()
        with self._within("cannot leave a finally", watched=False):
            for statement in node.finalbody:
                self.block([statement])
                text = f"line {statement.lineno}: {source(statement)}"
                cleanup.statements.append((len(out.code), text))
        out.emit(ops.Leave())

    def _with(self, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
        match items:
            case [ast.withitem(ast.Call(ast.Name("together"), [], []), None)]:
                self._together(body)
            case [ast.withitem(ast.Call(ast.Name("only_while")) as call, None)]:
                self._only_while(call, body)
            case _:
                raise Mistake("`with` goes with one of together() and only_while(CONDITION)")

    def _only_while(self, call: ast.Call, body: Sequence[ast.stmt]) -> None:
        out, line = self.out, self.out.line
        condition, timeout = self._condition_and_timeout(call)
        if len(self._holds) >= _DEEPEST_HOLDS:
            raise Mistake(f"only_while may be nested at most {_DEEPEST_HOLDS} deep. Use `and`")
        self._refuse_relative_steps(body)
        at = len(out.code)
        hold = out.emit(ops.Hold(source(condition)))
        first = self._check(at, condition)
        reads = list(itertools.takewhile(lambda op: op is not first, out.code[at + 1 :]))
        if all(isinstance(op, ops.ReadField) for op in reads):
            hold.reads, hold.test = (
                [op for op in reads if isinstance(op, ops.ReadField)],
                first.test,
            )
        self._holds = [*self._holds, (at, condition)]
        self.block(body)
        self._holds = self._holds[:-1]
        out.line, hold.to = line, out.label()
        self._check(at, condition)
        out.emit(ops.Leave())
        over = out.emit(ops.Jump())
        hold.again = len(out.code)
        self._poll(condition, timeout)
        out.emit(ops.Restore())
        over.to = out.label()

    def _refuse_relative_steps(self, body: Sequence[ast.stmt]) -> None:
        """A step worked out from its own instrument's reading would go further in each repeat."""
        nodes = [node for statement in body for node in ast.walk(statement)]
        sent = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        derived: dict[str, set[str]] = {}

        def read_in(expression: ast.AST) -> set[str]:
            found: set[str] = set()
            for part in ast.walk(expression):
                if isinstance(part, ast.Name):
                    found |= derived.get(part.id, set())
                elif isinstance(part, ast.Attribute) and id(part) not in sent:
                    machine = self.expressions.instrument(part.value)
                    found |= {machine.name} if machine else set()
            return found

        for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
            match node:
                case (
                    ast.Assign(targets=[target, *_], value=value)
                    | ast.AugAssign(target=target, value=value)
                    | ast.For(target=target, iter=value)
                ):
                    for name in (n.id for n in ast.walk(target) if isinstance(n, ast.Name)):
                        derived[name] = derived.get(name, set()) | read_in(value)
                case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                    machine = self.expressions.instrument(owner)
                    command = machine.commands.get(name) if machine else None
                    acts = command is not None and command.consequence.physical
                    if machine and acts and machine.name in read_in(node):
                        mistake = Mistake(
                            f"if the only_while block is done again, {name} starts from what it "
                            f"changed the first time. Read {machine.name} before the block"
                        )
                        mistake.line = node.lineno
                        raise mistake

    def _check(self, hold: int, condition: ast.expr) -> ops.Branch:
        branch = self._test(condition)
        self.out.emit(ops.Jump(len(self.out.code) + 2))
        branch.to = len(self.out.code)
        self.out.emit(ops.Lapse(hold))
        return branch

    def _check_conditions(self) -> None:
        for hold, condition in self._holds if not self.out.in_a_condition else ():
            self._check(hold, condition)

    def _together(self, body: Sequence[ast.stmt]) -> None:
        out = self.out
        if len(body) > limits.MAX_BRANCHES:
            raise Mistake(f"together may have at most {limits.MAX_BRANCHES} statements")
        split, spans = out.emit(ops.Split()), []
        with self._within("cannot leave a together"):
            for statement in body:
                split.starts.append(len(out.code))
                self.block([statement])
                spans.append(out.code[split.starts[-1] :])
                out.emit(ops.EndBranch())
        split.to = out.label()
        for code in spans:
            steps = [op for op in code if isinstance(op, ops.Do) and not op.in_a_condition]
            split.commands.append(frozenset((op.instrument, op.command) for op in steps))
        driven = [{instrument for instrument, _ in commands} for commands in split.commands]
        for one, other in itertools.permutations(range(len(body)), 2):
            lines = sorted([body[one].lineno, body[other].lineno])
            both = f"lines {lines[0]} and {lines[1]} would run side by side"
            if shared := driven[one] & driven[other]:
                raise Mistake(f"{both}, and both use {min(shared)}. Move one out", lines[1])
            if shared := _changed(body[one]) & _names(body[other]):
                raise Mistake(f"{both}, and one changes {min(shared)}. Give each its own", lines[1])
            for op in spans[one]:
                if isinstance(op, ops.ReadField) and op.instrument in driven[other]:
                    op.racing = True


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)} - {"_"}


def _changed(statement: ast.stmt) -> set[str]:
    changed: set[str] = set()
    for part in ast.walk(statement):
        stores = isinstance(getattr(part, "ctx", None), ast.Store)
        if stores or getattr(part, "attr", "") in ("append", "tell"):
            while isinstance(part, ast.Subscript | ast.Attribute):
                part = part.value
            changed |= _names(part)
    return changed


def _tell(trial: object, value: object, scope: Scope) -> None:
    if not isinstance(trial, Fields) or trial.search is None:
        raise Mistake(f"tell goes with the trial of a search that is running, not {show(trial)}")
    if rounds.told(trial.search) in scope.variables:
        raise Mistake("this trial has been told its value already")
    number = arithmetic.quantity(value, scope)
    if (best := trial.values["best"]) is not None:
        arithmetic.in_unit(number, arithmetic.quantity(best.values["value"], scope).unit)
    scope.put(scope.variables, rounds.told(trial.search), number)
