"""A spin coater, declared briefly, as a user's first instrument might be."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Instrument, Unit, command, guard

Wafer = Annotated[int, Field(ge=1, le=25)]
Speed = Annotated[float, Unit("rpm"), Field(ge=100, le=8000)]
Seconds = Annotated[float, Unit("s"), Field(ge=1, le=300)]


class SpinCoater(Instrument):
    """Spin coater, which puts a film of resist on a wafer."""

    class Chart(StateMachine):
        vacant = State(initial=True)
        placed = State()
        held = State()
        place_wafer = vacant.to(placed)
        remove_wafer = placed.to(vacant)
        vacuum_on = placed.to(held)
        vacuum_off = held.to(placed)
        set_recipe = vacant.to.itself() | placed.to.itself() | held.to.itself()
        coat = held.to.itself(cond="has_a_recipe")

    class Data(BaseModel):
        wafer: Wafer | None = None
        speed: Speed | None = None
        duration: Seconds | None = None
        coats: int = 0

    examples = {
        "Coat wafer 2 at 3000 rpm for 30 s": ["place_wafer", "set_recipe", "coat"],
        "Set 1500 rpm and 20 s": ["set_recipe"],
        "How thick is it?": ["measure_thickness"],
    }

    @command("reversible")
    def place_wafer(self, wafer: Wafer) -> None:
        """Put a wafer on the chuck."""
        self.data.wafer = wafer

    @command("reversible", insertable=False)
    def remove_wafer(self) -> None:
        """Take the wafer off."""
        self.data.wafer = None

    @command("reversible")
    def vacuum_on(self) -> None:
        """Turn the chuck's vacuum on."""

    @command("reversible")
    def vacuum_off(self) -> None:
        """Turn the chuck's vacuum off."""

    @command("reversible")
    def set_recipe(self, speed: Speed, duration: Seconds) -> None:
        """Set the spin speed and time."""
        self.data.speed, self.data.duration = speed, duration

    @command("irreversible")
    def coat(self) -> None:
        """Spin the wafer and coat it."""
        self.data.coats += 1

    @command("information")
    def measure_thickness(self) -> None:
        """Measure the film's thickness."""

    @guard("no recipe is set")
    def has_a_recipe(self) -> bool:
        return self.data.speed is not None
