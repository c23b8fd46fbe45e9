"""A device that says nothing about itself, so that only a person can settle a step in doubt."""

from __future__ import annotations

import time

from statemachine import State, StateMachine

from sciborg_graph import Driver, Instrument, Place, Simulator, command

_SECONDS_ON_THE_WIRE = 0.004


class Dispenser(Instrument):
    """A drop dispenser with no read-back."""

    class Chart(StateMachine):
        ready = State(initial=True)
        dispense = ready.to.itself()

    @command("irreversible")
    def dispense(self, well: int) -> None:
        """Put a drop in a well."""

    def simulator(self, place: Place) -> Driver:
        return DispenserSimulator(place, {})


class DispenserSimulator(Simulator):
    def dispense(self, well: int) -> None:
        time.sleep(_SECONDS_ON_THE_WIRE)
        with self.changing("dispense", well=well):
            pass
        time.sleep(_SECONDS_ON_THE_WIRE)

    def stop(self) -> None:
        """A drop cannot be called back."""
