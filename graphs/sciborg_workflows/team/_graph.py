"""A supervisor written as a graph, so that a small model is enough for each specialist."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from langgraph.graph import END, START, StateGraph

from sciborg_graph import InputError, Nodes, RunState, StepFailed, find_numbers, magnitude

_CONDITIONS = {"temperature": "°C", "duration": "min", "pressure": "atm"}


class TeamState(RunState, total=False):
    reagent: str
    vial: int


def synthesis_team(nodes: Nodes) -> StateGraph[Any, Any, Any, Any]:
    """Look up `reagent`, find its procedure, and run that on `vial`.

    The lab needs the specialists `chemist`, `librarian` and `operator`. Only numbers pass from
    the documents to the operator, and never a document's words.
    """

    def ask(specialist: str, request: str, command: str) -> Any:
        """The receipt behind the specialist's answer: its last of this command."""
        lab = nodes.bind()
        try:
            lab.call(specialist, "delegate", {"request": request}, key=specialist)
        except StepFailed:
            return None
        done = [s for s in lab.receipts() if (s.command, s.outcome) == (command, "done")]
        return done[-1] if done else None

    def look_up(state: TeamState) -> TeamState:
        reagent, vial = state.get("reagent"), state.get("vial")
        if not isinstance(reagent, str) or '"' in reagent or type(vial) is not int:
            raise InputError(
                "Give a reagent and a vial: --input reagent=morpholine --input vial=3."
            )
        found = ask("chemist", f'Look up "{reagent}"', "lookup")
        if found is None:
            return {"verdict": "failed", "summary": f"{reagent} was not identified."}
        compound = found.result
        weight = f"{compound['formula']}, {compound['molecular_weight']} g/mol"
        line = f"{compound['name']} is CID {compound['cid']}: {weight} [{found.receipt}]"
        return _adding(state, line, compound=compound)

    def find_the_procedure(state: TeamState) -> TeamState:
        question = f"What is the microwave heating procedure for {state['reagent']}?"
        found = ask("librarian", question, "search")
        passages = found.result["passages"] if found else []
        stated = [
            (passage, conditions)
            for passage in passages
            if state["reagent"].lower() in passage["text"].lower()
            and (conditions := _conditions(passage["text"]))
        ]
        if found is None or len({tuple(conditions.values()) for _, conditions in stated}) != 1:
            problem = "differ on" if stated else "do not give"
            line = f"The documents {problem} one temperature, time and pressure for this reagent."
            return _adding(state, line) | {"verdict": "refused"}
        passage, conditions = stated[0]
        page = f", page {passage['page']}" if passage["page"] else ""
        values = ", ".join(f"{conditions[name]:g} {unit}" for name, unit in _CONDITIONS.items())
        line = f"Its procedure, in {passage['file']}{page}: {values} [{found.receipt}]"
        return _adding(state, line, procedure=conditions | {"file": passage["file"]})

    def synthesize(state: TeamState) -> TeamState:
        wanted = (state["result"] or {})["procedure"]
        request = (
            f"Heat vial {state['vial']} to {wanted['temperature']:g} °C for {wanted['duration']:g} "
            f"min at {wanted['pressure']:g} atm and report the conversion"
        )
        found = ask("operator", request, "get_conversion")
        if found is None:
            return _adding(state, "No conversion was measured.") | {"verdict": "failed"}
        line = f"Vial {found.result['vial']}: conversion {found.result['conversion']:g}%"
        return _adding(state, f"{line} [{found.receipt}]", conversion=found.result["conversion"])

    builder = StateGraph(TeamState)
    builder.add_node(look_up).add_node(find_the_procedure).add_node(synthesize)
    builder.add_edge(START, "look_up")
    builder.add_conditional_edges("look_up", _has_ended, {True: END, False: "find_the_procedure"})
    builder.add_conditional_edges(
        "find_the_procedure", _has_ended, {True: END, False: "synthesize"}
    )
    return builder


def _has_ended(state: TeamState) -> bool:
    return bool(state.get("verdict"))


def _adding(state: TeamState, line: str, **found: Any) -> TeamState:
    summary = "\n".join(filter(None, [state.get("summary"), line]))
    return {"summary": summary, "result": (state.get("result") or {}) | found}


def _conditions(text: str) -> dict[str, float] | None:
    """None unless the text gives exactly one of each."""
    found: dict[str, set[float]] = {name: set() for name in _CONDITIONS}
    for number in find_numbers(text):
        for name, unit in _CONDITIONS.items():
            with suppress(ValueError):
                if number.unit and len(number.readings) == 1:
                    found[name].add(magnitude(f"{number.value} {number.unit}", unit))
    if any(len(values) != 1 for values in found.values()):
        return None
    return {name: values.pop() for name, values in found.items()}
