"""The `calculate` command, which gives derived figures receipts of their own."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field
from statemachine import State, StateMachine

from sciborg_graph._base.errors import DeviceError
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import command
from sciborg_graph._declaration.driver import Driver, Job, Place
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._report.arithmetic import MAX_LENGTH, Calculation
from sciborg_graph._report.evidence import Evidence
from sciborg_graph._report.values import Lookup, Untrue


class Calculator(Instrument):
    """Arithmetic and statistics on recorded results."""

    class Chart(StateMachine):
        ready = State(initial=True)
        calculate = ready.to.itself()

    @command("information")
    def calculate(
        self, expression: Annotated[str, Field(max_length=MAX_LENGTH)], unit: str = ""
    ) -> None:
        """Work out a figure from receipts, as in "mean(r4.conversion, r9.conversion)" or
        "r2.position - 500 um", and give it in `unit`. It has + - * / ^, abs, sqrt, log, exp, sum,
        mean, median, stdev, min, max and count."""

    def simulator(self, place: Place) -> Driver:
        return _Arithmetic()


class _Arithmetic(Driver):
    def calculate(self, expression: str, unit: str, job: Job) -> Json:
        run: Any = job.run
        held: HeldRun = run.context.held
        states = held.observe(held.lab.with_teams(job.run.instruments))
        evidence = Evidence.of_run(held.store.ledger, held.id, "", held.lab.machines, states)
        try:
            figure = Calculation(Lookup(evidence)).result(expression, unit)
        except Untrue as error:
            raise DeviceError(str(error)) from None
        found = {"value": figure.value, "unit": figure.unit}
        return found | {"receipts": figure.sources, "quantities": figure.quantities}

    def stop(self) -> None:
        """Nothing here goes on by itself."""
