"""Stands in for an instrument that a lab file names, and that could not be made."""

from __future__ import annotations

from pydantic import BaseModel
from statemachine import State, StateMachine

from sciborg_graph._base.errors import DeviceError
from sciborg_graph._declaration.driver import Driver, Place
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.snapshot import Reading

STORED_AS = "sciborg_graph._lab.absent:Absent"  # runs keep this path, so the class cannot move


class Absent(Instrument):
    """A device that cannot be used."""

    class Chart(StateMachine):
        unusable = State(initial=True)
        stop = unusable.to.itself()

    class Data(BaseModel):
        problem: str = ""

    class Settings(BaseModel):
        problem: str

    fault_states = ["unusable"]

    def __init__(self, problem: str) -> None:
        super().__init__(problem=problem)
        vars(self)["_unusable"] = problem

    def explain_fault(self) -> str:
        return str(self.settings.problem)

    def simulator(self, place: Place) -> Driver:
        return _Nothing(self.settings.problem)


class _Nothing(Driver):
    def __init__(self, problem: str) -> None:
        self._problem = problem

    def read(self) -> Reading:
        return Reading(["unusable"], {"problem": self._problem})

    def stop(self) -> None:
        raise DeviceError(self._problem)
