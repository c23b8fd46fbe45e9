"""The bioassay workflow's graph."""

from __future__ import annotations

import json
import operator
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from sciborg_graph import InputError, Nodes, RunState, StepFailed

_MOST_DESCRIBED = 50


class BioassayState(RunState, total=False):
    compound: str
    kind: str
    measure: str
    table: dict[str, Any]
    assays: Annotated[dict[str, Any], operator.or_]


def find_activities(nodes: Nodes) -> StateGraph[Any, Any, Any, Any]:
    """Find the `measure` (Ki by default) of `compound`, in a lab that has `pubchem`.

    The result's `activities` are up to 50, the active ones first and then by potency. Each has
    its outcome, its targets, its assay and who deposited that.
    """

    def identify(state: BioassayState) -> BioassayState:
        if not state.get("compound"):
            raise InputError("Name the compound, as in --input compound=PZM21.")
        try:
            found = nodes.bind().pubchem.lookup(
                compound=str(state["compound"]), kind=state.get("kind", "name")
            )
        except StepFailed:
            return {}
        return {"result": {"compound": found}}

    def gather(state: BioassayState) -> BioassayState:
        if not (result := state.get("result")):
            return {}
        cid, measure = str(result["compound"]["cid"]), state.get("measure", "Ki")
        try:
            table = nodes.bind().pubchem.assays(compound=cid, kind="cid", measure=measure)
        except StepFailed:
            return {}
        every = json.loads(Path(table.file).read_bytes()) if table.file else table.rows
        valued = [row for row in every if row["value"] is not None]
        kept = {"rows": valued[:_MOST_DESCRIBED], "count": len(valued), "all": len(every)}
        return {"table": kept | {"receipt": table.receipt["receipt"]}}

    def to_each_assay(state: BioassayState) -> list[Send] | str:
        if "table" not in state:
            return END
        aids = dict.fromkeys(row["aid"] for row in state["table"]["rows"])
        return [Send("describe", {"aid": aid}) for aid in aids] or "conclude"

    def describe(state: _Assay) -> BioassayState:
        try:
            about = nodes.bind().pubchem.assay(aid=state["aid"])
        except StepFailed as failure:
            return {"assays": {str(state["aid"]): {"receipt": failure.receipt.receipt}}}
        return {"assays": {str(state["aid"]): about | {"receipt": about.receipt["receipt"]}}}

    builder = StateGraph(BioassayState)
    builder.add_sequence([identify, gather]).add_edge(START, "identify")
    builder.add_node(describe).add_node("conclude", _conclude)
    builder.add_conditional_edges("gather", to_each_assay, ["describe", "conclude", END])
    return builder.add_edge("describe", "conclude")


class _Assay(TypedDict):
    aid: int


def _conclude(state: BioassayState) -> BioassayState:
    result, table, activities = state["result"] or {}, state["table"], []
    for row in table["rows"]:
        about = state["assays"][str(row["aid"])]
        sources = {name: about.get(name) for name in ("source", "source_id")}
        activities.append(row | sources | {"receipts": [table["receipt"], about["receipt"]]})
    shown = f", of which the first {len(activities)} follow, the active ones first" * (
        table["count"] > len(activities)
    )
    name = f"{result['compound']['name']} (CID {result['compound']['cid']})"
    measure = state.get("measure", "Ki")
    lines = [f"{measure} values of {name}: {table['count']}{shown} [{table['receipt']}]"]
    lines += [_line(activity) for activity in activities]
    if left_out := table["all"] - table["count"]:
        lines.append(f"Left out for having no value: {left_out} [{table['receipt']}]")
    summary = "\n".join(lines)
    return {"result": result | {"activities": activities}, "summary": summary}


def _line(activity: dict[str, Any]) -> str:
    sources = [activity["source"], activity["source_id"]]
    sources.append(activity["pubmed"] and f"PubMed {activity['pubmed']}")
    named = ", ".join(filter(None, sources)) or "source unknown"
    outcome, target = activity["outcome"] or "no outcome given", activity["target"] or "not given"
    return (
        f"{activity['measure']} {activity['value']:g} µM in AID {activity['aid']}, "
        f"{activity['assay'] or 'an unnamed assay'} ({named}): {outcome}; target {target} "
        f"[{', '.join(activity['receipts'])}]"
    )
