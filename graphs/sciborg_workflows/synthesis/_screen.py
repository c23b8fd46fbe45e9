"""A temperature screen, as a protocol and one node that checks its inputs and names the best."""

from __future__ import annotations

from typing import Annotated, Any

from langgraph.graph import START, StateGraph
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sciborg_graph import InputError, Nodes, RunState
from sciborg_instruments.microwave import Microwave

_PROTOCOL = """\
for vial, temperature in enumerate(temperatures, start=first):
    if "loaded" in microwave.states:
        microwave.unload_vial()
    microwave.load_vial(vial=vial)
    microwave.set_heating(duration=duration, temperature=temperature, pressure=pressure)
    microwave.heat_vial()
    conversion = microwave.get_conversion().conversion
    report(vial=vial, temperature=microwave.temperature, conversion=conversion)
    if target is not None and conversion >= target:
        break
"""


class _Inputs(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    temperatures: Annotated[list[float], Field(min_length=1, max_length=10)]
    duration: float
    pressure: float
    target: float | None = None


class ScreenState(RunState, total=False):
    temperatures: list[float]
    duration: float
    pressure: float
    target: float | None
    points: list[dict[str, Any]]


def temperature_screen(nodes: Nodes) -> StateGraph[Any, Any, Any, Any]:
    """Heat vial 1, 2, … at each of `temperatures` (°C), for `duration` (min) at `pressure` (atm).

    It ends early once a conversion reaches `target` (%), if one is given.
    """

    def choose(state: ScreenState) -> ScreenState:
        inputs, points = _read(state), list(state.get("points", []))
        receipts = nodes.last_plan(state)
        for step in receipts:
            if (step.command, step.outcome) == ("get_conversion", "done"):
                found = {"temperature": inputs.temperatures[len(points)], "receipt": step.receipt}
                points.append(found | step.result)
        failed = any(step.outcome != "done" for step in receipts)
        enough = points and inputs.target is not None and points[-1]["conversion"] >= inputs.target
        is_over = failed or enough or len(points) == len(inputs.temperatures)
        if is_over or ("points" in state and not receipts):
            return {"points": points, "plan": None, **_conclusion(points)}
        # Only a run that an earlier release began, with a plan for each vial, has points by now.
        left = {"temperatures": inputs.temperatures[len(points) :], "first": len(points) + 1}
        plan = {"protocol": _PROTOCOL, "inputs": inputs.model_dump() | left, "complete": True}
        return {"points": points, "plan": plan}

    builder = StateGraph(ScreenState)
    nodes.add_to(builder, after_plan="choose")
    builder.add_node("choose", choose)
    builder.add_edge(START, "choose")
    builder.add_conditional_edges("choose", lambda state: "plan" if state["plan"] else "report")
    return builder


def _read(state: ScreenState) -> _Inputs:
    """Every temperature is checked before the first vial is used up."""
    try:
        inputs = _Inputs.model_validate(state)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"The screen's input {first['loc'][0]}: {first['msg']}.") from None
    parameter = Microwave.declaration.commands["set_heating"].parameters["temperature"]
    for temperature in inputs.temperatures:
        if not parameter.accepts(temperature):
            raise InputError(
                f"The screen cannot use {temperature:g} °C, only {parameter.range({})}."
            )
    return inputs


def _conclusion(points: list[dict[str, Any]]) -> ScreenState:
    lines = [
        f"Vial {point['vial']} at {point['temperature']:g} °C: "
        f"conversion {point['conversion']:g}% [{point['receipt']}]"
        for point in points
    ]
    best = max(points, key=lambda point: point["conversion"], default=None)
    return {"result": {"points": points, "best": best}, "summary": "\n".join(lines) or None}
