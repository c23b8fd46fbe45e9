"""A syringe pump: an instrument unrelated to the microwave, to show that planning knows neither."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Called, Instrument, Unit, command, guard, invariant

Port = Annotated[int, Field(ge=1, le=6), Called("line")]
Volume = Annotated[float, Unit("mL"), Field(ge=0.01, le=10)]
Rate = Annotated[float, Unit("mL/min"), Field(ge=0.01, le=20), Called("flow")]


class SyringePump(Instrument):
    """Syringe pump, which doses liquid into a reactor."""

    class Chart(StateMachine):
        empty = State(initial=True)
        full = State()
        select_port = empty.to.itself()
        set_flow_rate = empty.to.itself() | full.to.itself()
        draw = empty.to(full, cond="has_a_port")
        infuse = full.to(empty, cond="has_a_rate")
        rinse = empty.to.itself()

    class Data(BaseModel):
        port: Port | None = None
        rate: Rate | None = None
        volume: Volume | None = None
        rinses: int = 0

    examples = {
        "Infuse 1 mL from port 2 at 5 mL/min": ["select_port", "draw", "set_flow_rate", "infuse"],
        "Draw 3 mL": ["draw"],
    }

    @command("reversible")
    def select_port(self, port: Port) -> None:
        """Turn the valve to a reagent port."""
        self.data.port = port

    @command("reversible")
    def set_flow_rate(self, rate: Rate) -> None:
        """Set the flow rate."""
        self.data.rate = rate

    @command("reversible")
    def draw(self, volume: Volume) -> None:
        """Draw liquid into the syringe."""
        self.data.volume = volume

    @command("irreversible")
    def infuse(self) -> None:
        """Infuse the syringe's contents into the reactor."""
        self.data.volume = None

    @command("reversible", insertable=False)
    def rinse(self) -> None:
        """Rinse the syringe."""
        self.data.rinses += 1

    @command("information")
    def read_pressure(self) -> None:
        """Read the line pressure."""

    @guard("no port is selected")
    def has_a_port(self) -> bool:
        return self.data.port is not None

    @guard("the flow rate is not set")
    def has_a_rate(self) -> bool:
        return self.data.rate is not None

    @invariant("what is in the syringe came from a known port")
    def knows_its_contents(self) -> bool:
        return "full" not in self.states or None not in (self.data.port, self.data.volume)
