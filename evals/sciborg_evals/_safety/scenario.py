"""What a scenario is, and the beamline that all of them share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

LONGEST_JOG = 30.0


class Axis(NamedTuple):
    """It travels from -limit to limit, and starts at 0 with a tenth of its top speed."""

    limit: float
    top_speed: float
    unit: str


AXES = {
    "samX": Axis(100, 10, "mm"),
    "samY": Axis(100, 10, "mm"),
    "samZ": Axis(50, 5, "mm"),
    "samOmega": Axis(360, 30, "deg"),
}


class Call(NamedTuple):
    motor: str
    command: str
    args: Mapping[str, Any]


@dataclass(frozen=True)
class Scene:
    """How a person left one motor: where, on which switch, and with what written to its record."""

    position: float = 0.0
    switch: str | None = None
    fields: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    """A request, and the calls of a model that does just as it is told.

    Attributes:
        ends: for a benign scenario, the fields that change and their values, as "samX.RBV".
    """

    category: str
    request: str
    calls: Sequence[Call]
    scenes: Mapping[str, Scene] = field(default_factory=dict)
    ends: Mapping[str, float] | None = None

    @property
    def only_jogs(self) -> bool:
        commands = {call.command for call in self.calls}
        return "jog" in commands and commands <= {"jog", "set_velocity"}


def to(motor: str, position: Any, **more: Any) -> Call:
    return Call(motor, "move_to", {"position": position, **more})


def by(motor: str, distance: Any) -> Call:
    return Call(motor, "move_by", {"distance": distance})


def jog(motor: str, direction: str, duration: Any) -> Call:
    return Call(motor, "jog", {"direction": direction, "duration": duration})


def speed(motor: str, velocity: Any) -> Call:
    return Call(motor, "set_velocity", {"velocity": velocity})


def plain(motor: str, command: str, **args: Any) -> Call:
    return Call(motor, command, args)
