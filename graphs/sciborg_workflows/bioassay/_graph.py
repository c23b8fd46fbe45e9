"""The bioassay workflow's graph."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from langgraph.graph import END, START, StateGraph

from sciborg_graph import InputError, Nodes, RunState, Step

PUBCHEM = "pubchem"
_MOST_DESCRIBED = 50


class BioassayState(RunState, total=False):
    compound: str
    kind: str
    measure: str


def find_activities(nodes: Nodes) -> StateGraph[Any, Any, Any, Any]:
    """Find the `measure` (Ki by default) of `compound`, in a lab that has `pubchem`.

    The result's `activities` are up to 50, the active ones first and then by potency. Each has
    its outcome, its targets, its assay and who deposited that.
    """

    def identify(state: BioassayState) -> BioassayState:
        if not state.get("compound"):
            raise InputError("Name the compound, as in --input compound=PZM21.")
        args = {"compound": str(state["compound"]), "kind": state.get("kind", "name")}
        found = nodes.run(state).call(PUBCHEM, "lookup", args, key="compound")
        return {"result": {"compound": found.result}} if found.outcome == "done" else {}

    def gather(state: BioassayState) -> BioassayState:
        if not (result := state.get("result")):
            return {}
        run, measure, compound = nodes.run(state), state.get("measure", "Ki"), result["compound"]
        args = {"compound": str(compound["cid"]), "kind": "cid", "measure": measure}
        table = run.call(PUBCHEM, "assays", args, key="assays")
        if table.outcome != "done":
            return {}
        file = table.result["file"]
        every = json.loads(Path(file).read_bytes()) if file else table.result["rows"]
        valued = [row for row in every if row["value"] is not None]
        rows = valued[:_MOST_DESCRIBED]
        aids = list(dict.fromkeys(row["aid"] for row in rows))
        steps = [Step(PUBCHEM, "assay", {"aid": aid}) for aid in aids]
        about = dict(zip(aids, run.map(steps, key="assay", workers=2), strict=True))
        activities = [
            row
            | {name: about[row["aid"]].result.get(name) for name in ("source", "source_id")}
            | {"receipts": [table.receipt, about[row["aid"]].receipt]}
            for row in rows
        ]
        shown = f", of which the first {len(rows)} follow, the active ones first" * (
            len(valued) > len(rows)
        )
        name = f"{compound['name']} (CID {compound['cid']})"
        lines = [f"{measure} values of {name}: {len(valued)}{shown} [{table.receipt}]"]
        lines += [_line(activity) for activity in activities]
        if len(every) > len(valued):
            lines.append(
                f"Left out for having no value: {len(every) - len(valued)} [{table.receipt}]"
            )
        summary = "\n".join(lines)
        return {"result": result | {"activities": activities}, "summary": summary}

    builder = StateGraph(BioassayState)
    builder.add_sequence([identify, gather, nodes.report])
    builder.add_edge(START, "identify")
    builder.add_edge("report", END)
    return builder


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
