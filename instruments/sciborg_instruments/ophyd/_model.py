"""An ophyd device's declaration, which is derived from what the device implements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from statemachine import State, StateMachine

from sciborg_graph import (
    Driver,
    InputError,
    Instrument,
    Observed,
    Place,
    Refused,
    Unit,
    command,
    guard,
    needs_extra,
)
from sciborg_instruments._adapting.declaring import (
    REQUIRED,
    chart_of,
    declared,
    either,
    method,
    model_of,
)
from sciborg_instruments._adapting.loading import ObjectName, Unusable, home_of, in_words, unusable
from sciborg_instruments._adapting.units import is_a_unit
from sciborg_instruments.motor._chart import motor_chart
from sciborg_instruments.motor._model import Motor
from sciborg_instruments.motor._settings import MotorSettings
from sciborg_instruments.ophyd import _stand_ins
from sciborg_instruments.ophyd._device import Handle, loaded
from sciborg_instruments.ophyd._drivers import (
    AxisDriver,
    DeviceDriver,
    ReadableMotor,
    Sampler,
    state_of,
)
from sciborg_instruments.ophyd._ports import DevicePort, RecordPort
from sciborg_instruments.ophyd._shape import Shape, shape_of, unit_of

_TYPES: dict[str, Any] = {"number": float, "integer": float}
_OF_AN_AXIS = ("low", "high", "max_velocity", "max_step", "tolerance", "unit", "home_direction")
_OF_A_SWITCH = ("choices", "stop_to", "active")
_ONLY_FOR = {
    "jog": ("jog_is_clear", "jog_is_short", "jog_is_in_range"),
    "set_velocity": ("velocity_is_in_range",),
    "home": ("homes_at_a_safe_velocity", "home_is_clear"),
}


class OphydSettings(MotorSettings):
    device: ObjectName
    pv: None = None
    readback: str | None = None
    choices: list[str] = []
    stop_to: str | bool | None = None
    active: list[str | bool] | None = None
    units: dict[str, str] = {}
    consequence: Literal["reversible", "irreversible"] = "reversible"
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 600.0
    working_folder: Path = Path()

    def _usual_unit(self) -> str:
        return ""


class Ophyd(Instrument):
    """A device of ophyd or ophyd-async."""

    class Chart(StateMachine):
        ready = State(initial=True)
        stop = ready.to.itself()

    Settings: ClassVar[Any] = OphydSettings
    _handle: Handle
    _shape: Shape

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        name, stop = self.settings.device, None
        try:
            self._handle = loaded(name, self.settings.working_folder)
            stop = self._handle.halt if hasattr(self._handle.device, "stop") else None
            given = self.settings
            is_to_move = _is_given(given, (*_OF_AN_AXIS, *_OF_A_SWITCH))
            self._shape = shape_of(
                self._handle, given.choices, given.units, given.readback, is_to_move
            )
        except Exception as error:
            self.__class__ = unusable(Ophyd, _problem(name, error), stop)
            return
        _check_settings(self.settings, self._shape)
        if not (self._shape.reads or self._shape.moves or self._shape.choices):
            why = f"{name} cannot be read, so nothing would show that a move had been made"
            self.__class__ = unusable(Ophyd, f"{why}. Give it a read or a locate method", stop)
            return
        self._shape = replace(self._shape, stop_to=_safe_choice(self.settings, self._shape))
        declare = _axis if self._shape.moves else _other
        self.__class__ = declare(self._shape, self.settings, type(self._handle.device).__name__)

    def driver(self, place: Place) -> Driver:
        return DeviceDriver(self._handle, self._shape, self._address(), place.home)

    def simulator(self, place: Place) -> Driver:
        handle, shape = self._handle, self._shape
        if not handle.simulated or shape.writes_files or shape.choices:
            handle, shape = Handle(_stand_ins.Soft(shape)), replace(shape, writes_files=False)
            handle.simulated = True
        return DeviceDriver(handle, shape, f"simulator:ophyd-{place.name}", place.home)

    def settle(
        self, command: str, *, as_before: bool, as_expected: bool
    ) -> Literal["done", "not_done", "failed"] | None:
        if command == "read":
            return "not_done"
        return super().settle(command, as_before=as_before, as_expected=as_expected)

    def _address(self) -> str:
        kind = "simulator:ophyd" if self._handle.simulated or self._handle.is_mock else "ophyd"
        return f"{kind}:{home_of(self.settings.device)}"


class _Axis(Motor, Ophyd):
    Settings: ClassVar[Any] = OphydSettings

    @guard("it has no limits. Give low and high in the lab file")
    def has_limits(self) -> bool:
        return super().has_limits()

    def moves_at_a_safe_velocity(self) -> bool:
        if self.data.velocity or self._shape.record:
            return super().moves_at_a_safe_velocity()
        if self.settings.fastest(self.data) is not None:
            raise Refused("it reports no velocity, so its maximum cannot be held. Set one first")
        return True

    def keeps_its_velocity_in_range(self, before: Motor) -> bool:
        is_unpaced = not (self.data.velocity or self.settings.fastest(self.data))
        return is_unpaced or super().keeps_its_velocity_in_range(before)

    def _jog_end(self, direction: Any, duration: float) -> float:
        if not self.data.velocity:
            raise Refused("it reports no velocity, so a jog would go nowhere. Use move_by")
        return super()._jog_end(direction, duration)

    def settle(
        self, command: str, *, as_before: bool, as_expected: bool
    ) -> Literal["done", "not_done", "failed"] | None:
        kind = Ophyd if command == "read" else Motor
        return kind.settle(self, command, as_before=as_before, as_expected=as_expected)

    def driver(self, place: Place) -> Driver:
        handle, shape = self._handle, self._shape
        port = (
            RecordPort(handle, shape)
            if shape.record
            else DevicePort(handle, shape, self._address(), self.settings.unit)
        )
        return AxisDriver(port, self.settings, Sampler(handle, shape, place.home))

    def simulator(self, place: Place) -> Driver:
        unit = unit_of(self._handle, self._shape.about) or self.settings.unit or ""
        sampler = Sampler(Handle(_stand_ins.Soft(self._shape)), self._shape, place.home)
        if self._shape.record:
            return ReadableMotor(self.simulated_record(place, unit), self.settings, sampler)
        low, high, fastest = self._simulated_limits(unit)
        handle = _stand_ins.axis(self._handle, unit, (low, high), fastest)
        if not self._shape.has_velocity:
            vars(handle.device)["max_velocity"] = None
        port = DevicePort(handle, self._shape, f"simulator:ophyd-{place.name}", unit)
        return AxisDriver(port, self.settings, sampler)


def _problem(name: str, error: Exception) -> str:
    cause = error.__cause__
    if isinstance(cause, ModuleNotFoundError) and cause.name in ("ophyd", "ophyd_async"):
        try:
            needs_extra("ophyd", cause.name)
        except InputError as advice:
            return str(advice).rstrip(".")
    if isinstance(error, Unusable):
        return str(error)
    return (
        f"{name} does not answer ({in_words(error)}). Check its prefix, its IOC and "
        "EPICS_CA_ADDR_LIST, and start again"
    )


def _is_given(settings: Any, keys: tuple[str, ...]) -> bool:
    return any(
        getattr(settings, key) not in (None, []) for key in {*keys} & settings.model_fields_set
    )


def _safe_choice(settings: Any, shape: Shape) -> Any:
    names = {state_of(choice): choice for choice in shape.choices}
    safe, active = settings.stop_to, settings.active or []
    if safe is None:
        if active:
            raise InputError("active needs stop_to, the choice that makes it safe.")
        return None
    for choice in (safe, *active):
        if state_of(choice) not in names:
            known = ", ".join(map(str, shape.choices))
            raise InputError(f"{choice!r} is not one of its choices, which are {known}.")
    if state_of(safe) in map(state_of, active):
        raise InputError(f"stop_to is {safe!r}, so that cannot be active.")
    return names[state_of(safe)]


def _check_settings(settings: Any, shape: Shape) -> None:
    """A limit that would be ignored is a mistake."""
    if not shape.moves and (given := [k for k in _OF_AN_AXIS if k in settings.model_fields_set]):
        raise InputError(
            f"{given[0]} is for a device that moves along one axis, and {settings.device} does "
            f'not. Name one of its axes, as in "{settings.device}.x".'
        )
    if settings.readback and not (shape.moves or shape.choices):
        raise InputError(
            f"readback is for a device that is set to a number or a choice, and {settings.device} "
            "is not. If it has choices, list them, as choices."
        )
    if not shape.choices and _is_given(settings, _OF_A_SWITCH):
        raise InputError(f"{settings.device} cannot be set to one of a few choices.")
    for name, unit in settings.units.items():
        if name not in (shape.signals or {}):
            known = ", ".join(shape.signals or ()) or "none"
            raise InputError(f"units: it has no signal {name!r}. It has {known}.")
        if not is_a_unit(unit):
            raise InputError(f"units: {unit!r} is not a known unit.")
    states = [state_of(choice) for choice in shape.choices]
    if len({*states}) < len(states):
        raise InputError("Two of its choices are spelled alike. List those to use, as choices.")


def _read(shape: Shape, settings: Any) -> Any:
    fields: dict[str, Any] = {
        name: (Annotated[_TYPES.get(signal.dtype, Any), Unit(signal.unit)], ...)
        for name, signal in (shape.signals or {}).items()
    }
    if shape.writes_files:
        fields |= {"file": (str | None, None), "files": (list[str] | None, None)}
    mark = command(
        settings.consequence if shape.triggers else "information",
        outcomes=["acquired"] if shape.triggers and not (shape.moves or shape.choices) else [],
        returns=None if shape.signals is None else model_of("Signals", fields),
        insertable=False,
        timeout=settings.timeout,
    )
    return mark(
        method("Trigger it, and read its signals." if shape.triggers else "Read its signals.")
    )


def _axis(shape: Shape, settings: Any, kind: str) -> Any:
    lacks = [] if shape.has_velocity else ["jog", "set_velocity"]
    lacks += [] if shape.record else ["home"]
    members: dict[str, Any] = dict.fromkeys([*lacks, *(g for n in lacks for g in _ONLY_FOR[n])])
    members |= {
        "Chart": motor_chart(lacks, at_rest=["read"] * (shape.reads and shape.triggers)),
        "active_states": ["moving"] if "jog" in lacks else Motor.active_states,
        "examples": {k: v for k, v in Motor.examples.items() if set(v).isdisjoint(lacks)},
    }
    if shape.reads:
        members["read"] = _read(shape, settings)
    return declared(Ophyd, _Axis, f"Motor ({kind}), which moves one axis.", members)


def _other(shape: Shape, settings: Any, kind: str) -> Any:
    members: dict[str, Any] = {"read": _read(shape, settings)} if shape.reads else {}
    if shape.choices:
        members |= _switch(shape, settings)
    elif shape.triggers:
        idle, acquiring = State(initial=True), State()
        events = {"read": idle.to(acquiring)}
        events |= {name: acquiring.to(idle) for name in ("acquired", "stop")}
        members["Chart"] = chart_of({"idle": idle, "acquiring": acquiring}, events)
        members |= {"active_states": ["acquiring"], "device_events": ["acquired"]}
    else:
        fields = {
            name: (Annotated[float | None, Unit(signal.unit), Observed()], None)
            for name, signal in (shape.signals or {}).items()
            if signal.dtype in _TYPES
        }
        members["Data"] = model_of("Data", fields)
    return declared(Ophyd, Ophyd, f"{kind}, a device of ophyd.", members)


def _switch(shape: Shape, settings: Any) -> Mapping[str, Any]:
    """A state for each choice, so that an interlock can name it."""
    names = {state_of(choice): choice for choice in shape.choices}
    states = {name: State(initial=not number) for number, name in enumerate([*names, "between"])}
    kind: Any = bool if shape.choices == (False, True) else Literal[shape.choices]
    argument = {"position": (kind, REQUIRED)}

    def asks_for(choice: Any) -> Any:
        is_asked = method("", argument, lambda self, position: position == choice)
        return guard("it is not one of its choices")(is_asked)

    every = states.values()
    events = {
        "move_to": either(states[name].from_(*every, cond=f"asks_for_{name}") for name in names),
        "left": states["between"].from_(*(states[name] for name in names)),
    }
    if shape.reads and shape.triggers:
        events["read"] = either(state.to.itself() for state in every)
    active: list[str] = []
    if shape.stop_to is not None:
        safe = state_of(shape.stop_to)
        events["stop"] = states[safe].from_(*every)
        listed = names if settings.active is None else map(state_of, settings.active)
        active = [name for name in dict.fromkeys(listed) if name != safe]
        active += ["between"] if active else []
    mark = command(
        settings.consequence,
        returns=model_of("Arrival", {"position": (kind, ...)}),
        insertable=False,
        timeout=settings.timeout,
    )
    return {f"asks_for_{name}": asks_for(choice) for name, choice in names.items()} | {
        "Chart": chart_of(states, events),
        "device_events": ["left"],
        "active_states": active,
        "move_to": mark(method("Set it to one of its positions.", argument)),
    }
