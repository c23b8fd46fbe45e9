"""Drives the interpreter against the lab's own model: a faithful simulator, with no I/O."""

import functools
import json

from sciborg_graph import Lab, Refused
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol import completion, search
from sciborg_graph._protocol import requests as ask
from sciborg_graph._protocol.interpreter import Interpreter
from sciborg_graph._protocol.position import Position
from sciborg_graph._protocol.proof.prover import prove
from sciborg_graph._protocol.reading.reader import Protocol, read
from sciborg_graph._protocol.table import Table
from sciborg_graph._protocol.values.cells import stored_row
from sciborg_graph._protocol.values.kinds import measured


@functools.cache
def default_model():
    return LabModel(Lab.simulated())


def fresh(model):
    return {name: machine.initial for name, machine in model.machines.items()}


def proof_of(text, model=None, states=None, own=frozenset(), **options):
    model = model or default_model()
    program = read(Protocol(text, **options), model)
    return prove(program, model, states or fresh(model), own)


class PaperRun:
    """`respond(step, number)` gives a step's result, or a Failure. With `restores`, the
    interpreter is rebuilt from its checkpoint before every request."""

    def __init__(self, text, respond=None, model=None, restores=False, **options):
        self.model = model or default_model()
        self.program = read(Protocol(text, **options), self.model)
        self.respond = respond or (lambda step, number: {})
        self.states, self.own, self.restores = fresh(self.model), frozenset(), restores
        self.steps, self.keys, self.rows, self.sizes, self.seen = [], [], {}, [], []
        self.now = 0.0
        self.failure = self._drive(Interpreter(self.program), restores)

    @property
    def table(self):
        rows = [self.rows[key] for key in sorted(self.rows)]
        return Table.of(rows, shorten=not self.program.reports)

    def _drive(self, interpreter, restores=False):
        while not isinstance(request := interpreter.next(), ask.End):
            if restores and (stored := interpreter.checkpoint()):
                self.sizes.append(len(text := json.dumps(stored)))
                interpreter = Interpreter(self.program, Position.from_json(json.loads(text)))
                assert interpreter.next().key == request.key
                request = interpreter.next()
            self.keys.append(request.key)
            interpreter.answer(self._answer(interpreter, request))
        return request.failure

    def _answer(self, interpreter, request):
        match request:
            case ask.Call():
                return self._step(request)
            case ask.Prepare():
                try:
                    return completion.prepare(self.model, self.states, request, self.own, None)
                except Refused:
                    return completion.Prepared()
            case ask.Read(instrument=name, field=field):
                data, machine = self.states[name].data, self.model.machines[name]
                if field == "states":
                    return sorted(machine.layout.with_ancestors(self.states[name].states))
                unit = machine.declaration.fields[field].unit.given(data)
                return measured(data[field], {field: unit}, field, "")
            case ask.Wait() | ask.Clock():
                self.now = max(self.now, getattr(request, "until", 0))
                return self.now
            case ask.Propose():
                return search.propose(request.search)
            case ask.AddRow():
                self.rows[request.key] = stored_row(request.cells, interpreter.scope)
            case ask.Together():
                for branch in reversed(request.branches):
                    self._drive(branch)
        return None

    def _step(self, call):
        step = call.step
        machine, before = self.model.machines[step.instrument], self.states[step.instrument]
        try:
            prediction = self.model.predict(self.states, step.instrument, step.command, step.args)
        except Refused as refusal:
            return ask.Failure(
                "infeasible" if refusal.kind == "limit" else "refused", refusal.reason
            )
        self.steps.append((f"{step.instrument}.{step.command}", prediction.args))
        self.seen.append((machine, step.command, prediction, call.times))
        if isinstance(result := self.respond(step, len(self.steps)), ask.Failure):
            return result
        self.states[step.instrument] = prediction.after
        self.own = completion.owned_after(self.own, step.instrument, before, prediction.after)
        units = {".conversion": "percent", ".position": "mm"}
        return ask.Done(
            measured(result, units, "", f"r{len(self.steps)}"), machine.is_active(prediction.after)
        )
