"""The motor's chart, which a device that lacks some of its commands shares."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from statemachine import State

from sciborg_instruments._adapting.declaring import chart_of

_READY = ["takes_commands", "has_limits", "moves_at_a_safe_velocity"]


def motor_chart(without: Collection[str] = (), at_rest: Collection[str] = ()) -> Any:
    """`at_rest` are further commands, which leave a motor at rest as it is."""
    names = "idle moving jogging at_high_limit at_low_limit fault disconnected".split()
    states = {name: State(initial=name == "idle") for name in names}
    idle, moving, jogging, high, low, fault, disconnected = states.values()
    resting, active = [idle, high, low], [moving] if "jog" in without else [moving, jogging]
    if "jog" in without:
        del states["jogging"]

    def start(state: State, *guards: str) -> Any:
        return state.from_(*resting, cond=list(guards))

    def stay(*guards: str) -> Any:
        first, second, third = (state.to.itself(cond=list(guards)) for state in resting)
        return first | second | third

    commands: dict[str, Callable[[], Any]] = {
        "move_to": lambda: start(moving, *_READY, "to_is_clear", "to_is_in_range"),
        "move_by": lambda: start(moving, *_READY, "by_is_clear", "by_is_in_range"),
        "jog": lambda: start(jogging, *_READY, "jog_is_clear", "jog_is_short", "jog_is_in_range"),
        "home": lambda: start(moving, *_READY[:2], "homes_at_a_safe_velocity", "home_is_clear"),
        "set_velocity": lambda: stay("takes_commands", "velocity_is_in_range"),
    }
    events = {name: make() for name, make in commands.items() if name not in without}
    events |= {name: stay() for name in at_rest}
    events["stop"] = idle.from_(*active)
    events["arrived"] = idle.from_(*active)
    events["ended_high"] = high.from_(*active)
    events["ended_low"] = low.from_(*active)
    events["failed"] = fault.from_(*resting, *active)
    events["lost"] = disconnected.from_(*resting, *active, fault)
    events["recovered"] = idle.from_(fault, disconnected)
    return chart_of(states, events)
