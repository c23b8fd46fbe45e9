"""An instrument that hangs, or keeps a step waiting, for as long as a file in its home says so."""

import time
from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import DeviceError, Instrument, Reading, Simulator, Unit, command

Volume = Annotated[float, Unit("mL"), Field(gt=0, le=50)]


class Doser(Instrument):
    """Adds a liquid."""

    class Chart(StateMachine):
        ready = State(initial=True)
        add = ready.to.itself()
        note = ready.to.itself()

    class Data(BaseModel):
        doses: int = 0

    @command("irreversible")
    def add(self, volume: Volume):
        """Add a volume."""
        self.data.doses += 1

    @command("reversible")
    def note(self, number: int):
        """Write a number in its log."""

    def simulator(self, place):
        return DoserDevice(place)


class DoserDevice(Simulator):
    def __init__(self, place):
        super().__init__(place, {"doses": 0})
        self.place = place

    def mood(self, name):
        self.place.home.mkdir(parents=True, exist_ok=True)
        return self.place.home / f"{self.place.name} {name}"

    def hold_while(self, name):
        while self.mood(name).exists():
            time.sleep(0.01)

    def read(self):
        self.hold_while("hangs")
        return Reading(data=self.state())

    def add(self, volume):
        if self.mood(f"fails at {volume:g}").exists():
            raise DeviceError("it is blocked")
        with self.changing("add", volume=volume) as state:
            state["doses"] += 1
        self.hold_while(f"lingers at {volume:g}")

    def note(self, number):
        with self.changing("note", number=number):
            pass

    def stop(self):
        self.hold_while("hangs")

    def added(self):
        return [entry["args"]["volume"] for entry in self.log() if entry["command"] == "add"]
