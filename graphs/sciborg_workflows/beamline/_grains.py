"""The graph behind `sciborg xrd grains`, which gathers its stages into one result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sciborg_graph import RunState

if TYPE_CHECKING:
    from langgraph.graph import StateGraph

    from sciborg_graph import Nodes

GRAINS = "grains"


class GrainsState(RunState, total=False):
    stages: list[dict[str, Any]]


def map_grains(nodes: Nodes) -> StateGraph[Any, Any, Any, Any]:
    """`stages` are commands of the `grains` instrument with their args. The first to fail is the last."""
    from langgraph.graph import END, START, StateGraph

    def send(state: GrainsState) -> GrainsState:
        result: dict[str, Any] = {"grains": []}
        for stage in state["stages"]:
            command = stage["command"]
            receipt = nodes.run(state).call(GRAINS, command, stage["args"], key=command)
            if receipt.outcome != "done":
                break
            own = dict(receipt.result)
            result["grains"] = own.pop("grains", result["grains"])
            if stresses := own.pop("stresses", None):
                result["grains"] = [a | b for a, b in zip(result["grains"], stresses, strict=True)]
            result[command] = own
        return {"result": result}

    builder = StateGraph(GrainsState)
    builder.add_node("send", send)
    builder.add_node("report", nodes.report)
    builder.add_edge(START, "send")
    builder.add_edge("send", "report")
    builder.add_edge("report", END)
    return builder
