"""The workflow's graph. `sciborg --help` imports this, so LangGraph is imported late."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sciborg_graph import InputError, RunState, StepFailed

if TYPE_CHECKING:
    from langgraph.graph import StateGraph

    from sciborg_graph import Nodes

REDUCTION = "xrd"
_STAGES = "inspect", "load_poni", "calibrate", "get_geometry", "integrate"


class BeamlineState(RunState, total=False):
    inspect: dict[str, Any] | None
    load_poni: dict[str, Any] | None
    calibrate: dict[str, Any] | None
    integrate: dict[str, Any] | None
    halted: bool


def reduce_sweep(nodes: Nodes) -> StateGraph[Any, Any, Any, Any]:
    """Each input holds the arguments of the `xrd` command of that name, and may be left out.

    The inputs are `inspect`, `calibrate` or `load_poni`, and `integrate`. The run's `result` has
    each command's own under its name. A rejected calibration ends the run as refused.
    """
    from langgraph.graph import END, START, StateGraph

    def stage(command: str) -> Callable[..., BeamlineState]:
        def send(state: BeamlineState) -> BeamlineState:
            given: dict[str, Any] = dict(state)
            if not any(given.get(name) for name in _STAGES):
                raise InputError("Give the workflow inspect, calibrate, load_poni or integrate.")
            args, result = given.get(command), state.get("result") or {}
            if command == "get_geometry":
                # The machine refuses this after a rejection, and that refusal ends the run.
                args = {} if result.get("calibrate", {}).get("accepted") == 0 else None
            if args is None:
                return {}
            try:
                found = nodes.bind().call(REDUCTION, command, args, key=command)
            except StepFailed:
                return {"result": result, "halted": True}
            return {"result": result | ({command: found} if found else {})}

        return send

    builder = StateGraph(BeamlineState)
    builder.add_edge(START, _STAGES[0])
    for command, following in zip(_STAGES, (*_STAGES[1:], END), strict=True):
        builder.add_node(command, stage(command))
        builder.add_conditional_edges(command, _halted, {True: END, False: following})
    return builder


def _halted(state: BeamlineState) -> bool:
    return state.get("halted", False)
