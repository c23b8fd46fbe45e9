"""A cell of four instruments around one plate, with its interlocks and its properties."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import (
    Always,
    AtEnd,
    Forbid,
    Instrument,
    Interlock,
    Lab,
    Order,
    Reading,
    Simulator,
    Unit,
    command,
    guard,
    invariant,
)

Well = Annotated[str, Field(pattern=r"^[A-H](1[0-2]|[1-9])$")]
Volume = Annotated[float, Unit("uL"), Field(ge=1, le=200)]
Reagent = Literal["buffer", "dye"]


class Handler(Instrument):
    """Liquid handler."""

    class Chart(StateMachine):
        ready = State(initial=True)
        dispense = ready.to.itself(cond=["is_paired", "has_room", "has_a_clean_tip"])
        wash = ready.to.itself()
        new_plate = ready.to.itself()

    class Data(BaseModel):
        volumes: dict[str, Annotated[float, Unit("uL")]] = {}
        in_tip: Reagent | None = None

    @command("irreversible")
    def dispense(self, reagent: Reagent, wells: list[Well], volumes: list[Volume]) -> None:
        """Add a reagent to each well."""
        self.data.volumes, self.data.in_tip = self.filled(wells, volumes), reagent

    @command("reversible")
    def wash(self) -> None:
        """Wash the tip."""
        self.data.in_tip = None

    @command("irreversible")
    def new_plate(self) -> None:
        """Change the plate for an empty one."""
        self.data.volumes = {}

    @guard("each well needs one volume")
    def is_paired(self, wells: list[str], volumes: list[float]) -> bool:
        return len(wells) == len(volumes)

    @guard("a well would overflow")
    def has_room(self, wells: list[str], volumes: list[float]) -> bool:
        return all(volume <= 300 for volume in self.filled(wells, volumes).values())

    @guard("the tip holds another reagent")
    def has_a_clean_tip(self, reagent: str) -> bool:
        return self.data.in_tip in (None, reagent)

    @invariant("no well holds more than 300 µL")
    def nothing_overflows(self) -> bool:
        return all(volume <= 300 for volume in self.data.volumes.values())

    def filled(self, wells, volumes):
        after = dict(self.data.volumes)
        for well, volume in zip(wells, volumes, strict=False):
            after[well] = after.get(well, 0) + volume
        return after

    def simulator(self, place):
        return HandlerSimulator(place)


class HandlerSimulator(Simulator):
    def __init__(self, place):
        super().__init__(place, {"volumes": {}, "dye": {}, "in_tip": None})

    def read(self):
        state = self.state()
        return Reading(["ready"], {"volumes": state["volumes"], "in_tip": state["in_tip"]})

    def dispense(self, reagent, wells, volumes):
        with self.changing("dispense", reagent=reagent, wells=wells, volumes=volumes) as state:
            state["in_tip"] = reagent
            for well, volume in zip(wells, volumes, strict=True):
                state["volumes"][well] = state["volumes"].get(well, 0) + volume
                state["dye"][well] = state["dye"].get(well, 0) + volume * (reagent == "dye")

    def wash(self):
        with self.changing("wash") as state:
            state["in_tip"] = None

    def new_plate(self):
        with self.changing("new_plate") as state:
            state.update(volumes={}, dye={})

    def stop(self):
        pass


class Arm(Instrument):
    """Arm that carries the plate."""

    class Chart(StateMachine):
        ready = State(initial=True)
        move = ready.to.itself()

    class Data(BaseModel):
        plate_at: Literal["handler", "shaker", "reader"] = "handler"

    @command("reversible")
    def move(self, to: Literal["handler", "shaker", "reader"]) -> None:
        """Carry the plate to an instrument."""
        self.data.plate_at = to


class Shaker(Instrument):
    """Plate shaker."""

    active_states = ["shaking"]

    class Chart(StateMachine):
        still = State(initial=True)
        shaking = State()
        start = still.to(shaking)
        halt = shaking.to(still)
        stop = shaking.to(still)

    @command("reversible")
    def start(self, speed: Annotated[float, Unit("rpm"), Field(ge=100, le=1500)]) -> None:
        """Start shaking."""

    @command("reversible")
    def halt(self) -> None:
        """Stop shaking."""


class Absorbance(BaseModel):
    absorbance: Annotated[float, Field(ge=0, le=4)]


class Reader(Instrument):
    """Plate reader."""

    class Chart(StateMachine):
        closed = State(initial=True)
        open = State()
        open_lid = closed.to(open)
        close_lid = open.to(closed)
        measure = closed.to.itself()

    @command("reversible")
    def open_lid(self) -> None:
        """Open the lid."""

    @command("reversible")
    def close_lid(self) -> None:
        """Close the lid."""

    @command("information", returns=Absorbance)
    def measure(self, well: Well) -> None:
        """Measure a well's absorbance."""

    def simulator(self, place):
        return ReaderSimulator(place)


class ReaderSimulator(Simulator):
    def __init__(self, place):
        super().__init__(place, {"lid": "closed"})
        self.plate = HandlerSimulator(type(place)("handler", place.home))

    def read(self):
        return Reading([self.state()["lid"]])

    def open_lid(self):
        with self.changing("open_lid") as state:
            state["lid"] = "open"

    def close_lid(self):
        with self.changing("close_lid") as state:
            state["lid"] = "closed"

    def measure(self, well):
        with self.changing("measure", well=well):
            dye = self.plate.state()["dye"].get(well, 0)
        return {"absorbance": round(2 * (1 - math.exp(-dye / 80)), 4)}

    def stop(self):
        pass


class PlateIsThere(Interlock):
    reason = "the plate is elsewhere"
    instruments = ["arm", "handler", "reader"]
    also_guards = ["reader.measure"]
    ignores_values = True

    def allows(self, change):
        needs_it = change.command in ("dispense", "new_plate", "measure")
        return not needs_it or change.before["arm"].data.plate_at == change.instrument


class LidIsOpen(Interlock):
    reason = "the reader's lid is in the way"
    instruments = ["arm", "reader"]

    def allows(self, change):
        places = {lab["arm"].data.plate_at for lab in (change.before, change.after)}
        passes_the_lid = len(places) == 2 and "reader" in places
        return not passes_the_lid or "open" in change.before["reader"].states


INTERLOCKS = [
    PlateIsThere(),
    LidIsOpen(),
    Forbid(["arm"], unless={"shaker": "still"}, reason="the shaker is running"),
]

PROPERTIES = [
    Always(
        "the arm never moves a shaking plate",
        lambda lab, step: step.name != "arm.move" or "still" in lab.shaker.states,
    ),
    Always(
        "only the plate in the reader is measured",
        lambda lab, step: step.name != "reader.measure" or lab.arm.data.plate_at == "reader",
    ),
    Order(
        "the tip is washed between reagents",
        first="handler.wash",
        then="handler.dispense",
        changing="reagent",
    ),
    AtEnd("the lid is closed", lambda lab: "closed" in lab.reader.states),
]


def make_cell(interlocks=INTERLOCKS, **others):
    instruments = {"handler": Handler(), "arm": Arm(), "shaker": Shaker(), "reader": Reader()}
    return Lab(instruments | others, interlocks=interlocks, properties=PROPERTIES)
