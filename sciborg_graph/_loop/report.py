"""The report node: holds the answer against the receipts, and sets the run's status."""

from __future__ import annotations

from sciborg_graph._base import json as _json
from sciborg_graph._base.json import Json
from sciborg_graph._gate.session import Session
from sciborg_graph._journal.record import status_of, steps_of
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.runtime import Runtime, stop_report
from sciborg_graph._loop.state import RunState
from sciborg_graph._report.answer import Checked, check_answer
from sciborg_graph._report.evidence import Evidence
from sciborg_graph._report.summary import notices, summarise

_RETRIES = 2
_WITHHELD = "The model's answer did not match the receipts, so this is written from them instead."


def report(runtime: Runtime, session: Session, state: RunState, position: Position) -> RunState:
    ending = position.ending or {"status": "", "text": ""}
    checked = None
    if position.kind == "answer" and position.ending is None:
        review = _review(runtime, session, position)
        if not review["problems"]:
            checked = Checked(review["text"], review["claims"])
            ending = {"status": "refused" if review["declined"] else "", "text": ""}
        elif position.rejections < _RETRIES:
            position.rejections += 1
            reasons = " ".join(review["problems"][:8])
            position.tell(f"Your answer was rejected, and not shown. {reasons} Correct it.")
            return position.to("plan")
        else:
            ending = {"status": "withheld", "text": _WITHHELD}
    elif position.has_a_step:
        ending = {"status": "failed", "text": "The graph ended before its plan did."}
    body = finish(runtime, session, position.scope, state, ending, checked)
    return position.to("end", status=body["status"], answer=body["answer"])


def _review(runtime: Runtime, session: Session, position: Position) -> Json:
    if recorded := session.recorded("review", position.turn_key):
        return recorded
    proposal = session.recorded("proposal", position.turn_key) or {}
    visible = runtime.handle(session, position.scope).instruments
    states = session.observe(runtime.model.with_teams(visible))
    machines = runtime.model.machines
    evidence = Evidence.of_run(session.ledger, session.id, position.scope, machines, states)
    checked = check_answer(proposal["text"], evidence)
    if checked.problems:
        # Not the reasons: they quote the invented text.
        session.emit("warning", text="The model's answer did not match the receipts.")
    review = vars(checked) | {"declined": proposal["declined"]}
    return session.record("review", position.turn_key, review).body


def finish(
    runtime: Runtime,
    session: Session,
    scope: str,
    state: RunState,
    ending: Json | None = None,
    checked: Checked | None = None,
) -> Json:
    """End a run or a child. The receipts set its status, which `ending` can only make worse."""
    if recorded := session.recorded("end", scope):
        return recorded
    steps = steps_of(session.ledger, session.id, scope)
    status, text = status_of(steps), (ending or {}).get("text", "")
    asked = (ending or {}).get("status") or state.get("verdict")
    if asked == "stopped":
        session.halt()
        status, text = asked, text + stop_report(session)
    elif asked == "failed" or (asked == "refused" and status == "done"):
        status = asked
    elif status == "done" and (asked == "stuck" or (asked == "withheld" and not steps)):
        status = "failed"
    answer = checked or summarise(steps, text, state.get("summary"))
    body = {
        "status": status,
        "answer": "\n".join([answer.text, *notices(steps)]),
        "claims": answer.claims,
        "written_by": "model" if checked else "engine",
        "result": _json.plain(state.get("result") or {}),
        "state": runtime.lab_state(session, runtime.handle(session, scope).instruments),
    }
    return session.record("end", scope, body, status=None if scope else status).body
