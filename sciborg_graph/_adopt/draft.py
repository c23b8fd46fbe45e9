"""What was understood of a driver, before it is written out."""

from __future__ import annotations

from dataclasses import dataclass, field

from sciborg_graph._adopt.members import Argument, DriverClass, Method


@dataclass
class Value:
    """An argument. One that is `handed_on` comes from an earlier result, as a session's id does."""

    source: Argument
    name: str
    hint: str
    default: str | None = None
    unit: str = ""
    low: float | None = None
    high: float | None = None
    handed_on: bool = False


@dataclass
class Region:
    """Two states. The first is the initial one, and each command in `events` leads to its state.

    Attributes:
        switch: a command that leads to the second state if it is given True, and else to the first.
        is_anything: whether the second state means only that something may have been switched on.
    """

    name: str
    states: tuple[str, str]
    events: dict[str, str]
    switch: Command | None = None
    is_anything: bool = False


@dataclass
class Command:
    """`needs` are states, each with the words that it was taken from."""

    source: Method
    name: str
    summary: str
    consequence: str
    values: list[Value]
    hands_on: list[str] = field(default_factory=list)
    needs: dict[str, str] = field(default_factory=dict)
    unsure: list[str] = field(default_factory=list)
    unit: str = ""
    """That of what it reads."""
    read_back: tuple[Command, Value] | None = None
    """For a `set_` method: the command that reads what it sets, and the argument to hold that against."""


@dataclass
class Draft:
    """`stops` are what `stop` calls, in order. A switch among them is turned off."""

    driver: DriverClass
    commands: list[Command]
    stops: list[Method]
    regions: list[Region] = field(default_factory=list)
    unsure: list[str] = field(default_factory=list)

    def region_of(self, command: Command) -> Region | None:
        own = (r for r in self.regions if command.name in r.events or command is r.switch)
        return next(own, None)

    def is_stopped(self, region: Region) -> bool:
        """Whether stop leaves its second state, which must then not be left unattended."""
        leads_back = (region.events.get(stop.name) == region.states[0] for stop in self.stops)
        return region.switch is not None or region.is_anything or any(leads_back)

    def state_after(self, command: Command) -> str:
        """The state that shows a command has run. One is made if there is none."""
        if (region := self.region_of(command)) is None:
            states = (f"before_{command.name}", f"after_{command.name}")
            region = Region(f"{command.name}_region", states, {command.name: states[1]})
            self.regions.append(region)
            command.unsure.append("once it has run, it counts as done for good. Say what undoes it")
        return region.events[command.name]

    def require(self, command: Command, state: str, why: str) -> None:
        """Let a command run only in `state`, unless that contradicts what is known already."""
        region = next(region for region in self.regions if state in region.states)
        other = region.states[state == region.states[0]]
        if other in command.needs or region.events.get(command.name) == state:
            if len(region.events) > 1:
                command.unsure.append(f"“{why}” contradicts another rule, and was left out")
        elif command.name not in region.events:
            command.needs.setdefault(state, why)
