"""A temperature screen, composed from the engine's nodes and one node of its own."""

from __future__ import annotations

from typing import Annotated, Any

from langgraph.graph import START, StateGraph
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sciborg_graph import InputError, Nodes, RunState, Snapshot, Step
from sciborg_instruments.microwave import Microwave

_MICROWAVE = "microwave"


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
        failed = any(receipt.outcome != "done" for receipt in receipts)
        if receipts and not failed:
            found = {
                "temperature": inputs.temperatures[len(points)],
                "receipt": receipts[-1].receipt,
            }
            points.append(found | receipts[-1].result)
        enough = points and inputs.target is not None and points[-1]["conversion"] >= inputs.target
        if failed or enough or len(points) == len(inputs.temperatures):
            return {"points": points, "plan": None, **_conclusion(points)}
        now = nodes.run(state).state(_MICROWAVE)
        return {"points": points, "plan": _one_reaction(now, len(points) + 1, inputs)}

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


def _one_reaction(now: Snapshot, vial: int, inputs: _Inputs) -> list[dict[str, Any]]:
    heating = {
        "temperature": inputs.temperatures[vial - 1],
        **inputs.model_dump(include={"duration", "pressure"}),
    }
    only_if = {"allocate_session": "unallocated", "open_lid": "closed", "unload_vial": "loaded"}
    steps = [Step(_MICROWAVE, command) for command, state in only_if.items() if state in now.states]
    steps += [
        Step(_MICROWAVE, "load_vial", {"vial": vial}),
        Step(_MICROWAVE, "close_lid"),
        Step(_MICROWAVE, "set_heating", heating),
        Step(_MICROWAVE, "heat_vial"),
        Step(_MICROWAVE, "get_conversion"),
    ]
    return [step.to_json() for step in steps]


def _conclusion(points: list[dict[str, Any]]) -> ScreenState:
    lines = [
        f"Vial {point['vial']} at {point['temperature']:g} °C: "
        f"conversion {point['conversion']:g}% [{point['receipt']}]"
        for point in points
    ]
    best = max(points, key=lambda point: point["conversion"], default=None)
    return {"result": {"points": points, "best": best}, "summary": "\n".join(lines) or None}
