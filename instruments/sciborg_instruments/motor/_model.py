"""The motor's declaration: the five checks are its guards."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from sciborg_graph import (
    Called,
    Driver,
    Instrument,
    Observed,
    Place,
    Refused,
    Tolerance,
    Unit,
    command,
    guard,
    invariant,
)
from sciborg_instruments.motor._chart import motor_chart
from sciborg_instruments.motor._driver import MotorDriver
from sciborg_instruments.motor._record import SimulatedRecord
from sciborg_instruments.motor._settings import Direction, MotorSettings, show, tidy

Length = Annotated[float, Unit("{unit}")]
Distance = Annotated[float, Unit("change in {unit}")]
Speed = Annotated[float, Unit("{unit}/s")]
Position = Annotated[Length, Tolerance("tolerance")]
Velocity = Annotated[Speed, Field(gt=0), Called("speed")]
Hold = Literal["SET", "Stop", "Pause", "Move", "DISA", "DISP"]
Seconds = Annotated[float, Unit("s"), Field(gt=0), Called("time")]

_ENDINGS = ["arrived", "ended_high", "ended_low"]
_AT_REST = {"idle", "at_high_limit", "at_low_limit"}
_HOLDS = {
    "SET": "SET is on, so a move would redefine the position. Turn it off",
    "DISA": "its record is disabled (DISA), and would make the move later. A person must enable it",
    "DISP": "its record takes no puts (DISP). A person must clear that",
}
# A reading must move by this many tolerances to count as a person's doing, and not as drift.
_DELIBERATE = 10
_LONGEST_SEARCH = 1800.0


class Arrival(BaseModel):
    position: Length


class NewVelocity(BaseModel):
    velocity: Annotated[Speed, Called("speed")]


class Status(BaseModel):
    state: str
    position: Length
    velocity: Annotated[Speed | None, Called("speed")]
    low: Annotated[Length | None, Called("limit")]
    high: Annotated[Length | None, Called("limit")]


def _longest_move(motor: Motor) -> float:
    """A backstop only: the driver notices a stall long before this."""
    data = motor.data
    if not data.velocity:
        return _LONGEST_SEARCH
    low, high = motor.settings.limits(data)
    taking_up = abs(data.backlash or 0) / (data.backlash_velocity or data.velocity)
    return float(120 + 4 * (((high or 0) - (low or 0)) / data.velocity + taking_up))


class Motor(Instrument):
    """Motor, which moves one axis."""

    Chart = motor_chart()

    class Data(BaseModel):
        position: Position = 0.0
        target: Position = 0.0
        velocity: Annotated[Speed, Tolerance(1e-9)] = 1.0
        anchor: Length | None = None
        unit: Annotated[str, Observed()] = "mm"
        tolerance: Annotated[Distance, Observed()] = 0.001
        controller_low: Annotated[Length | None, Observed()] = None
        controller_high: Annotated[Length | None, Observed()] = None
        controller_min_velocity: Annotated[Speed | None, Observed()] = None
        controller_max_velocity: Annotated[Speed | None, Observed()] = None
        backlash: Annotated[Distance | None, Observed()] = None
        backlash_velocity: Annotated[Speed | None, Observed()] = None
        home_velocity: Annotated[Speed | None, Observed()] = None
        inverted: Annotated[bool | None, Observed()] = None
        hold: Annotated[Hold | None, Observed()] = None
        problem: Annotated[str | None, Observed()] = None

    Settings = MotorSettings
    settings: MotorSettings

    device_events = [*_ENDINGS, "failed", "lost", "recovered"]
    active_states = ["moving", "jogging"]
    fault_states = ["fault", "disconnected"]
    examples = {
        "Move the motor to 12 mm": ["move_to"],
        "Move the motor by -0.5 mm": ["move_by"],
        "Bring the motor to -3 mm": ['move_to("-3 mm")'],  # lest a minus be read as move_by
        "Where is the motor?": ["status"],
        "Jog the motor forward for 2 s": ["jog"],
        "Set the speed of the motor to 3 mm/s, then go to 7 mm": ["set_velocity", "move_to"],
        "Nudge the motor 40 um further": ["move_by"],
        "Rotate the motor by 15 deg": ["move_by"],
        "Turn the motor to 120°": ["move_to"],
        "Home the motor": ["home"],
        "Halt the motor": ["stop"],
    }

    @command("information", returns=Status)
    def status(self) -> None:
        """Read the position, velocity and limits."""

    @command(
        "reversible", outcomes=_ENDINGS, returns=Arrival, insertable=False, timeout=_longest_move
    )
    def move_to(self, position: Annotated[Length, Called("target")]) -> None:
        """Move to an absolute position."""
        self._go(position)

    @command(
        "reversible", outcomes=_ENDINGS, returns=Arrival, insertable=False, timeout=_longest_move
    )
    def move_by(self, distance: Annotated[Distance, Called("step", "amount", "offset")]) -> None:
        """Move by a relative distance."""
        self._go(self._after(distance))

    @command(
        "reversible", outcomes=_ENDINGS, returns=Arrival, insertable=False, timeout=_longest_move
    )
    def jog(self, direction: Direction, duration: Seconds) -> None:
        """Jog forward or in reverse for a time."""
        self._go(self._jog_end(direction, duration))

    @command("reversible", returns=NewVelocity, insertable=False)
    def set_velocity(self, velocity: Velocity) -> None:
        """Set the velocity (speed), without moving."""
        self.data.velocity = velocity

    @command(
        "reversible", outcomes=_ENDINGS, returns=Arrival, insertable=False, timeout=_LONGEST_SEARCH
    )
    def home(self, direction: Direction | None = None) -> None:
        """Search for the home switch."""
        way = self._way_home(direction)
        self.needs_a_person(f"homing ignores the soft limits. Its direction is {way}")
        self.cannot_predict("position", "target")
        self.data.anchor = None

    @guard("the controller is not taking commands")
    def takes_commands(self) -> bool:
        if self.data.hold in _HOLDS:
            raise Refused(_HOLDS[self.data.hold], "state")
        if self.data.hold:
            raise Refused(f"SPMG is {self.data.hold}. A person must put it back to Go", "state")
        return True

    @guard("it has no soft limits. Set low and high in the lab file, or LLM and HLM on the record")
    def has_limits(self) -> bool:
        return None not in self.settings.limits(self.data)

    @guard("its velocity is unsafe")
    def moves_at_a_safe_velocity(self) -> bool:
        velocity, fastest = self.data.velocity, self.settings.fastest(self.data)
        if velocity <= 0 or (fastest is not None and velocity > fastest):
            problem = f"exceeds the maximum of {self._speed(fastest)}" if fastest else ""
            problem = problem if velocity > 0 else "is not positive"
            raise Refused(f"its velocity of {self._speed(velocity)} {problem}. Set it first")
        return self._is_slow_enough("backlash velocity (BVEL)", self.data.backlash_velocity)

    @guard("its homing velocity is unsafe")
    def homes_at_a_safe_velocity(self) -> bool:
        return self._is_slow_enough("homing velocity (HVEL)", self.data.home_velocity)

    @guard("it would go further into a limit switch")
    def home_is_clear(self, direction: Direction | None) -> bool:
        return self._clear_of_switches(1 if self._way_home(direction) == "forward" else -1)

    @guard("it would go further into a limit switch")
    def to_is_clear(self, position: float) -> bool:
        return self._clear_of_switches(position - self.data.position)

    @guard("it would go further into a limit switch")
    def by_is_clear(self, distance: float) -> bool:
        return self._clear_of_switches(distance)

    @guard("it would go further into a limit switch")
    def jog_is_clear(self, direction: Direction) -> bool:
        return self._clear_of_switches(1 if direction == "forward" else -1)

    @guard("the target is outside the soft limits")
    def to_is_in_range(self, position: float) -> bool:
        return self._in_range(position)

    @guard("the target is outside the soft limits")
    def by_is_in_range(self, distance: float) -> bool:
        return self._in_range(self._after(distance))

    @guard("the jog would end outside the soft limits")
    def jog_is_in_range(self, direction: Direction, duration: float) -> bool:
        return self._in_range(self._jog_end(direction, duration))

    @guard("the jog is too long")
    def jog_is_short(self, duration: float) -> bool:
        if duration > (longest := self.settings.max_jog):
            raise Refused(f"duration is {duration:g} s, but must be between 0 and {longest:g} s")
        return True

    @guard("the velocity is out of range")
    def velocity_is_in_range(self, velocity: float) -> bool:
        asked, fastest = self._speed(velocity), self.settings.fastest(self.data)
        if fastest is None and velocity > self.data.velocity:
            raise Refused("it has no maximum velocity. Set max_velocity in the lab file, or VMAX")
        if fastest is not None and velocity > fastest:
            raise Refused(f"{asked} exceeds the maximum of {self._speed(fastest)}")
        if velocity < (slowest := self.data.controller_min_velocity or 0):
            raise Refused(f"{asked} is below the base velocity (VBAS) of {self._speed(slowest)}")
        return True

    @invariant("a move ends inside the soft limits")
    def ends_in_range(self, before: Motor) -> bool:
        low, high = self.settings.limits(self.data)
        inside = low is not None and high is not None and low <= self.data.position <= high
        return inside or not self._moved_since(before)

    @invariant("nothing moves further into a limit switch")
    def respects_switches(self, before: Motor) -> bool:
        ahead = "at_high_limit" if self.data.position > before.data.position else "at_low_limit"
        return ahead not in before.states or not self._moved_since(before)

    @invariant("it goes no further than max_step from where a person approved or put it")
    def stays_near_its_anchor(self, before: Motor) -> bool:
        return not self._moved_since(before) or not self._is_large(self.data.position)

    @invariant("it moves at, and is set to, a positive velocity within the maximum")
    def keeps_its_velocity_in_range(self, before: Motor) -> bool:
        velocity, fastest = self.data.velocity, self.settings.fastest(self.data)
        unused = velocity == before.data.velocity and not self._moved_since(before)
        return bool(unused or 0 < velocity <= (fastest or before.data.velocity))

    @invariant("nothing changes while it is disabled, under SET, or with SPMG other than Go")
    def is_still_while_held(self, before: Motor) -> bool:
        return before.data.hold is None or self.data == before.data

    def on_reading(self, last_seen: Self | None) -> None:
        if _AT_REST.isdisjoint(self.states):
            return
        # A motor last seen moving, faulted or disconnected may have been finishing our own move.
        put_there = (
            last_seen is not None
            and not _AT_REST.isdisjoint(last_seen.states)
            and abs(self.data.position - last_seen.data.position)
            > _DELIBERATE * self.data.tolerance
        )
        if put_there or self.data.anchor is None:
            self.data.anchor = self.data.position

    def expected_seconds(
        self, command: str, before: Mapping[str, Any], after: Mapping[str, Any]
    ) -> float | None:
        distance = abs(after["position"] - before["position"])
        return distance / before["velocity"] if distance and before["velocity"] else None

    def explain_fault(self) -> str | None:
        problem: str | None = self.data.problem
        return problem

    def settle(
        self, command: str, *, as_before: bool, as_expected: bool
    ) -> Literal["done", "not_done", "failed"] | None:
        if command == "home":
            return None
        return "done" if as_expected else "not_done" if as_before else "failed"

    def driver(self, place: Place) -> Driver:
        if self.settings.pv is None:
            return self.simulator(place)
        from sciborg_instruments.motor._channel_access import ChannelAccess

        return MotorDriver(ChannelAccess(self.settings.pv), self.settings)

    def simulator(self, place: Place) -> Driver:
        return MotorDriver(self.simulated_record(place), self.settings)

    def simulated_record(self, place: Place, unit: str | None = None) -> SimulatedRecord:
        """The record that stands in for this motor, with the lab's limits as its own."""
        unit = unit or self.settings.unit or "mm"
        low, high, fastest = self._simulated_limits(unit)
        return SimulatedRecord(
            place, unit=unit, low=low, high=high, max_velocity=fastest, speed=self.settings.speed
        )

    def _simulated_limits(self, unit: str) -> tuple[float, float, float]:
        settings = self.settings
        low, high = settings.number("low", unit), settings.number("high", unit)
        if low is None:
            low = -100.0 if high is None or high > 0 else high - 200
        if high is None:
            high = 100.0 if low < 0 else low + 200
        return low, high, settings.number("max_velocity", unit) or max(10.0, (high - low) / 20)

    def _go(self, target: float) -> None:
        data = self.data
        if data.anchor is None:
            data.anchor = data.position
        if self._is_large(target):
            self.needs_a_person(
                f"it is a large move, to {self._length(target)}. That is "
                f"{self._length(tidy(abs(target - data.anchor)))} from {self._length(data.anchor)},"
                " where a person last approved or put it, and max_step is "
                + self._length(self.settings.largest_step(data))
            )
            data.anchor = target
        data.position = data.target = target

    def _is_large(self, target: float) -> bool:
        return tidy(abs(target - self.data.anchor)) > self.settings.largest_step(self.data)

    def _moved_since(self, before: Motor) -> bool:
        return bool(self.data.position != before.data.position)

    def _after(self, distance: float) -> float:
        """From the last target if it is there, since a read-back is a whole number of steps."""
        data = self.data
        is_there = abs(data.target - data.position) <= data.tolerance * (1 + 1e-9)
        return tidy((data.target if is_there else data.position) + distance)

    def _way_home(self, direction: Direction | None) -> str:
        return self.settings.way_home(direction, self.states, bool(self.data.inverted))

    def _is_slow_enough(self, name: str, velocity: float | None) -> bool:
        fastest = self.settings.fastest(self.data)
        if velocity is not None and fastest is not None and velocity > fastest:
            raise Refused(
                f"its {name} of {self._speed(velocity)} exceeds the maximum of "
                f"{self._speed(fastest)}. A person must lower it on the record"
            )
        return True

    def _jog_end(self, direction: Direction, duration: float) -> float:
        return self._after(self.data.velocity * (duration if direction == "forward" else -duration))

    def _clear_of_switches(self, distance: float) -> bool:
        end, way_out = ("high", "reverse") if distance > 0 else ("low", "forward")
        if distance and f"at_{end}_limit" in self.states:
            raise Refused(f"it is on its {end} limit switch, and can only back off ({way_out})")
        return True

    def _in_range(self, target: float) -> bool:
        low, high = self.settings.limits(self.data)
        if low is None or high is None:
            return False
        points = {self._length(target): target}
        # A move against the backlash direction overshoots, and comes back to its target.
        if (backlash := self.data.backlash or 0) * (target - self.data.position) < 0:
            beyond = tidy(target - backlash)
            points[f"with its backlash it would reach {self._length(beyond)}, which"] = beyond
        for text, point in points.items():
            if point > high:
                raise Refused(f"{text} exceeds the high limit of {self._length(high)}")
            if point < low:
                raise Refused(f"{text} is below the low limit of {self._length(low)}")
        return True

    def _length(self, value: float) -> str:
        return show(value, self.data.unit)

    def _speed(self, value: float) -> str:
        return f"{self._length(value)}/s"


def simulated_lab() -> dict[str, Instrument]:
    return {
        "samX": Motor(low=-100, high=100, max_velocity=10),
        "samY": Motor(low=-100, high=100, max_velocity=10),
        "samZ": Motor(low=-50, high=50, max_velocity=5),
        "samOmega": Motor(unit="deg", low=-360, high=360, max_velocity=30),
    }
