"""The microwave synthesizer's declaration."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import (
    Called,
    Driver,
    Instrument,
    Place,
    Tolerance,
    Unit,
    command,
    guard,
    invariant,
)
from sciborg_instruments.microwave._simulator import Fault, MicrowaveSimulator

Vial = Annotated[int, Field(ge=1, le=10), Called("sample", "tube")]
Minutes = Annotated[float, Unit("min"), Field(ge=1, le=120), Tolerance(0.01), Called("time")]
Celsius = Annotated[float, Unit("degC"), Field(ge=25, le=250), Tolerance(0.1)]
Atmospheres = Annotated[
    float, Unit("atm"), Field(ge=1, le=10), Tolerance(0.01), Called("atmospheric", means=1)
]


class Heating(BaseModel):
    vial: Vial
    duration: Minutes
    temperature: Celsius
    pressure: Atmospheres


class Conversion(BaseModel):
    vial: Vial
    conversion: Annotated[float, Unit("percent"), Field(ge=0, le=100), Called("yield")]


class Microwave(Instrument):
    """Microwave synthesizer, which heats a reaction vial under pressure."""

    class Chart(StateMachine):
        class synthesizer(State.Parallel):  # noqa: N801 - a region is named as a state is
            class session(State.Compound):  # noqa: N801
                unallocated = State(initial=True)
                allocated = State()
                allocate_session = unallocated.to(allocated)
                release_session = allocated.to(unallocated, cond="is_idle")

            class lid(State.Compound):  # noqa: N801
                closed = State(initial=True)
                open = State()
                open_lid = closed.to(open, cond=["is_allocated", "is_idle"])
                close_lid = open.to(closed, cond="is_allocated")

            class holder(State.Compound):  # noqa: N801
                empty = State(initial=True)
                loaded = State()
                load_vial = empty.to(loaded, cond=["is_allocated", "is_open"])
                unload_vial = loaded.to(empty, cond=["is_allocated", "is_open"])
                get_conversion = loaded.to.itself(cond=["is_allocated", "was_heated"])

            class heater(State.Compound):  # noqa: N801
                idle = State(initial=True)
                heating = State()
                overheated = State()
                set_heating = idle.to.itself(cond="is_allocated")
                heat_vial = idle.to(
                    heating, cond=["is_allocated", "is_closed", "is_loaded", "has_settings"]
                )
                heating_finished = heating.to(idle)
                stop = heating.to(idle)
                overheat = heating.to(overheated)
                cooled = overheated.to(idle)

    class Data(BaseModel):
        vial: Vial | None = None
        duration: Minutes | None = None
        temperature: Celsius | None = None
        pressure: Atmospheres | None = None
        starts: int = Field(default=0, description="of the vial now loaded")
        heatings: int = Field(default=0, description="of the vial now loaded")

    class Settings(BaseModel):
        speed: Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)] = 3000.0
        faults: list[Fault] = []

    device_events = ["heating_finished", "overheat", "cooled"]
    active_states = ["heating"]
    fault_states = ["overheated"]
    examples = {
        "Heat vial 2 at 90 °C and 2 atm for 15 min": ["load_vial", "set_heating", "heat_vial"],
        "Put in vial 4": ["load_vial"],
        "Use 70 °C, 5 min and 1 atm for the next run": ["set_heating"],
        "Start the reaction": ["heat_vial"],
        "Raise the lid": ["open_lid"],
        "Run what is loaded, and let me have its yield": ["heat_vial", "get_conversion"],
        "Keep vial 8 at 115 °C and 5 atm for an hour": [
            "load_vial(8)",
            'set_heating(duration="1 h", temperature="115 °C", pressure="5 atm")',
            "heat_vial()",
        ],
        "Store 165 °C, 7 atm and 25 min, but do not run it yet": [
            'set_heating(duration="25 min", temperature="165 °C", pressure="7 atm")'
        ],
        "What is the yield of vial 5 after 8 min at 160 °C and 6 atm?": [
            "load_vial",
            "set_heating",
            "heat_vial",
            "get_conversion",
        ],
        "Read the conversion, then take the sample out": ["get_conversion", "unload_vial"],
        "Remove the finished vial": ["unload_vial()"],
        "How far did it convert?": ["get_conversion()"],
        "Prepare vial 1 for 45 min at 60 °C and 3 atm": ["load_vial", "set_heating"],
        "Last week we ran vials 4 to 8 at 75 °C and 3 atm for 9 min": [],
        "Vials 2 to 4 at 60, 75 and 95 °C, with two heatings of 7 min each at 5 atm": [
            'for vial, temperature in zip([2, 3, 4], ["60 °C", "75 °C", "95 °C"]):',
            "    load_vial(vial)",
            '    set_heating(duration="7 min", temperature=temperature, pressure="5 atm")',
            "    for _ in range(2):",
            "        heat_vial()",
        ],
        "Begin with vial 6 at 55 °C, and add 10 °C for each vial up to vial 8. 2 min, 4 atm": [
            'for vial, temperature in zip(span(6, 8), ["55 °C", "65 °C", "75 °C"]):',
            "    load_vial(vial)",
            '    set_heating(duration="2 min", temperature=temperature, pressure="4 atm")',
            "    heat_vial()",
        ],
        "Series on vials 5-8: 50 to 95 °C in steps of 15, all 9 min and 1 atm. Which is lowest?": [
            'for vial, temperature in zip(span(5, 8), span("50 °C", "95 °C", "15 °C")):',
            "    load_vial(vial)",
            '    set_heating(duration="9 min", temperature=temperature, pressure="1 atm")',
            "    heat_vial()",
            "    get_conversion()",
        ],
        "Vial 9 at 135 °C, 4 atm, 12 min. If it is less than 70% converted, add 3 min": [
            "load_vial(9)",
            'set_heating(duration="12 min", temperature="135 °C", pressure="4 atm")',
            "heat_vial()",
            'if get_conversion().conversion < "70 %":',
            '    set_heating(duration="3 min", temperature="135 °C", pressure="4 atm")',
            "    heat_vial()",
        ],
        "Do vial 2 for 6 min (80 °C, 2 atm), and repeat that if it gives under 40%": [
            "load_vial(2)",
            'set_heating(duration="6 min", temperature="80 °C", pressure="2 atm")',
            "heat_vial()",
            'if get_conversion().conversion < "40 %":',
            "    heat_vial()",
        ],
        "Vial 3: 4 min, 95 °C, 1 atm. Above 55%, do vial 8 likewise. If not, do vial 8 at 170 °C": [
            "load_vial(3)",
            'set_heating(duration="4 min", temperature="95 °C", pressure="1 atm")',
            "heat_vial()",
            'if get_conversion().conversion > "55 %":',
            "    load_vial(8)",
            "    heat_vial()",
            "else:",
            "    load_vial(8)",
            '    set_heating(duration="4 min", temperature="170 °C", pressure="1 atm")',
            "    heat_vial()",
        ],
        "While vial 6 is below 65% converted, give it 3 min rounds at 145 °C and 5 atm": [
            "load_vial(6)",
            'set_heating(duration="3 min", temperature="145 °C", pressure="5 atm")',
            "heat_vial()",
            'while get_conversion().conversion < "65 %":',
            "    heat_vial()",
        ],
        "Compare 11 and 2 min, using vials 1 and 3 at 105 °C and 2 atm. What is the top yield?": [
            'for vial, duration in zip([1, 3], ["11 min", "2 min"]):',
            "    load_vial(vial)",
            '    set_heating(duration=duration, temperature="105 °C", pressure="2 atm")',
            "    heat_vial()",
            "    results[vial, duration] = get_conversion().conversion",
            "best_vial, best_duration = max(results, key=results.get)",
        ],
        "Try vial 7 at 3 atm and vial 8 at 8 atm (85 °C, 4 min), then vial 10 for 40 min at the winner": [
            'for vial, pressure in zip([7, 8], ["3 atm", "8 atm"]):',
            "    load_vial(vial)",
            '    set_heating(duration="4 min", temperature="85 °C", pressure=pressure)',
            "    heat_vial()",
            "    results[vial, pressure] = get_conversion().conversion",
            "best_vial, best_pressure = max(results, key=results.get)",
            "load_vial(10)",
            'set_heating(duration="40 min", temperature="85 °C", pressure=best_pressure)',
            "heat_vial()",
        ],
    }

    @command("reversible")
    def allocate_session(self) -> None:
        """Reserve the synthesizer."""

    @command("reversible", insertable=False)
    def release_session(self) -> None:
        """Give up the reservation."""

    @command("reversible")
    def open_lid(self) -> None:
        """Open the lid."""

    @command("reversible")
    def close_lid(self) -> None:
        """Close the lid."""

    @command("reversible")
    def load_vial(self, vial: Vial) -> None:
        """Put a vial in."""
        self.data.vial, self.data.starts, self.data.heatings = vial, 0, 0

    @command("reversible", insertable=False)
    def unload_vial(self) -> None:
        """Take the vial out."""
        self.data.vial, self.data.starts, self.data.heatings = None, 0, 0

    @command("reversible")
    def set_heating(self, duration: Minutes, temperature: Celsius, pressure: Atmospheres) -> None:
        """Store the heating parameters, without heating."""
        self.data.duration, self.data.temperature = duration, temperature
        self.data.pressure = pressure

    @command(
        "irreversible",
        outcomes=["heating_finished"],
        returns=Heating,
        timeout=lambda self: self.data.duration * 60 / self.settings.speed * 1.2 + 10,
    )
    def heat_vial(self) -> None:
        """Run the reaction: heat the loaded vial."""
        self.data.starts += 1
        self.data.heatings += 1

    @command("information", returns=Conversion)
    def get_conversion(self) -> None:
        """Measure the conversion (yield) of the reaction."""

    @guard("the heating is not set")
    def has_settings(self) -> bool:
        return self.data.duration is not None

    @guard("the loaded vial has not been heated")
    def was_heated(self) -> bool:
        return bool(self.data.heatings)

    @invariant("it heats only a loaded vial, behind a closed lid, with the heating set")
    def heats_safely(self) -> bool:
        ready = {"closed", "loaded", "allocated"} <= self.states and self.data.duration is not None
        return "heating" not in self.states or ready

    @invariant("it knows which vial is loaded")
    def knows_its_vial(self) -> bool:
        return ("loaded" in self.states) == (self.data.vial is not None)

    @invariant("a vial goes in or out only through the open lid")
    def loads_through_the_lid(self, before: Microwave) -> bool:
        return self.data.vial == before.data.vial or "open" in before.states

    @invariant("nothing changes without a session")
    def needs_a_session(self, before: Microwave) -> bool:
        same = self.data == before.data and self.states ^ before.states <= {
            "allocated",
            "unallocated",
        }
        return same or "allocated" in before.states

    def expected_seconds(
        self, command: str, before: Mapping[str, Any], after: Mapping[str, Any]
    ) -> float | None:
        return 60 * before["duration"] if command == "heat_vial" else None

    def settle(
        self, command: str, *, as_before: bool, as_expected: bool
    ) -> Literal["done", "not_done", "failed"] | None:
        # Storing the values that it holds already leaves nothing to do.
        if command == "set_heating" and as_expected:
            return "done"
        # It counts the heatings it starts, so one that was cut short does not look like none.
        if command == "heat_vial" and as_before:
            return "not_done"
        return super().settle(command, as_before=as_before, as_expected=as_expected)

    def simulator(self, place: Place) -> Driver:
        return MicrowaveSimulator(place, self.settings.speed, self.settings.faults)


def simulated_lab() -> dict[str, Instrument]:
    return {"microwave": Microwave()}
