"""Questions for a person, and their answers. Both live in the ledger, never in graph state."""

from __future__ import annotations

from typing import Any

from sciborg_graph._base.errors import InputError, PersonNeeded
from sciborg_graph._base.json import Json, encodable
from sciborg_graph._gate.session import Session
from sciborg_graph._journal.locks import user_name

MAX_ANSWER = 4000
_YES = {"y", "yes", "ok", "okay", "approve", "approved", "go ahead"}
_NO = {"n", "no", "cancel", "decline", "deny"}
HOW_TO_REPLY = {
    "approval": "--yes or --no",
    "question": '--answer "…"',
    "doubt": "--settle done or --settle not-done",
}


def ask(session: Session, key: str, kind: str, text: str, **details: Any) -> Json:
    """The person's answer. Until there is one, records the question and raises PersonNeeded."""
    if answer := session.recorded("answer", key):
        return answer
    question = {"key": key, "kind": kind, "text": text, **details}
    raise PersonNeeded(session.record("question", key, question).body)


def read_reply(question: Json, reply: Any) -> Json | None:
    """A reply as it is stored, or None if it does not answer this question."""
    kind = question["kind"]
    if isinstance(reply, str):
        reply = encodable(reply)
        word = reply.strip().lower().rstrip(".!")
        if len(reply) > MAX_ANSWER:
            raise InputError(f"The answer is longer than the limit of {MAX_ANSWER} characters.")
        if kind == "question":
            return {"text": reply} if word else None
        if kind == "doubt":
            word = word.replace("-", "_").replace(" ", "_")
            return {"settle": word} if word in ("done", "not_done") else None
        reply = True if word in _YES else False if word in _NO else None
    if (kind == "approval" and reply is True) or (kind != "doubt" and reply is False):
        return {"approved": reply}
    return None


def record_answer(session: Session, question: Json, answer: Json) -> None:
    session.record("answer", question["key"], {**answer, "by": user_name()}, status="running")


def waiting_on(session: Session) -> Json | None:
    """The question that was shown. One recorded just before a crash was seen by nobody."""
    if session.ledger.run(session.id).status != "waiting":
        return None
    pause = session.ledger.last(session.id, "pause")
    return pause.body.get("waiting") if pause else None


def reply(
    session: Session,
    *,
    yes: bool,
    no: bool,
    answer: str | None,
    settle: str | None,
    to: str | None = None,
) -> None:
    """Record what a person gave to `resume`. Raises InputError if it answers nothing."""
    question = waiting_on(session)
    if to is not None and (question is None or question["key"] != to):
        raise InputError(f"The run {session.id} is no longer waiting on that. Look at it again.")
    kind = question["kind"] if question else None
    given = False if no else settle if kind == "doubt" else answer
    if given is None and yes and kind == "approval":
        given = True
    stored = read_reply(question, given) if question and given is not None else None
    unused = (answer is not None and kind == "doubt") or (settle is not None and kind != "doubt")
    if unused or (stored is None and given is not None):
        wants = f"needs {HOW_TO_REPLY[kind]}" if kind else "is not waiting for a reply"
        raise InputError(f"The run {session.id} {wants}.")
    if question and stored:
        record_answer(session, question, stored)
    if yes and kind != "approval":
        session.record("yes", "", {})
        session.approved_in_advance = True
