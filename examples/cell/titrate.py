"""Adds dye to a well until its absorbance reaches a target."""

from typing import Annotated

from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy
from pydantic import Field
from typing_extensions import TypedDict

from sciborg_graph import LabState


class Goal(TypedDict):
    well: Annotated[str, Field(pattern=r"^[A-H][1-9]$")]
    target: Annotated[float, Field(ge=0.1, le=1.5)]


class Titration(Goal, LabState, total=False):
    absorbance: float


def titrate(nodes):
    def dose(state, config):
        lab = nodes.bind(config)
        missing = state["target"] - state.get("absorbance", 0)
        volume = max(5, round(60 * missing))
        lab.handler.dispense(reagent="dye", wells=[state["well"]], volumes=[volume])
        return lab.update()

    def mix(state, config):
        lab = nodes.bind(config)
        lab.arm.move(to="shaker")
        lab.shaker.start(speed=600)
        try:
            lab.wait("0.1 s")
        finally:
            lab.shaker.halt()
        return lab.update()

    def load(state, config):
        carry(nodes.bind(config), "reader")

    def measure(state, config):
        lab = nodes.bind(config)
        return {"absorbance": lab.reader.measure(well=state["well"]).absorbance} | lab.update()

    def unload(state, config):
        carry(nodes.bind(config), "handler")

    def is_dark_enough(state):
        return END if state["absorbance"] >= state["target"] else "dose"

    builder = StateGraph(Titration, input_schema=Goal)
    builder.add_sequence([dose, mix, load])
    builder.add_node(measure, retry_policy=RetryPolicy(initial_interval=0.05, jitter=False))
    builder.add_node(unload)
    builder.add_edge(START, "dose").add_edge("load", "measure").add_edge("measure", "unload")
    builder.add_conditional_edges("unload", is_dark_enough, ["dose", END])
    return builder


def carry(lab, place):
    lab.reader.open_lid()
    try:
        lab.arm.move(to=place)
    finally:
        lab.reader.close_lid()
