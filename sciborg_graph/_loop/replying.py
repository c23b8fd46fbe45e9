"""Takes a reply for a run that this process holds, and that may have several questions open."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError
from sciborg_graph._gate import people
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Question, Started
from sciborg_graph._journal.keys import is_an_interrupt
from sciborg_graph._journal.locks import user_name


def record_reply(held: HeldRun, question: Question, reply: people.Reply) -> None:
    """Raises InputError if it is no reply to that, or if someone has given another."""
    answer = people.answer_to(held, question, reply)
    if answer is None:
        raise InputError(f"The run {held.id} needs {people.HOW_TO_REPLY[question.kind]}.")
    if question.kind == "doubt" and question.instrument in held.devices:
        held.lease([str(question.instrument)])  # Busy, for as long as the call may still land
    recorded = held.record(question.key, replace(answer, by=user_name()))
    if replace(recorded, by="") != answer:
        raise InputError(
            f"The run {held.id} is no longer waiting on that: {recorded.by} has answered it "
            "otherwise. Your reply was not taken."
        )


def reply_while_held(held: HeldRun, reply: people.Reply) -> None:
    """For another thread than the one that has the run open."""
    unanswered = (key for key in list(held.asked) if held.ledger.get(Answer, key) is None)
    questions = filter(None, (held.ledger.get(Question, key) for key in unanswered))
    meant = [q for q in questions if reply.question in (None, q.key, people.as_shown(q)["key"])]
    if len(meant) != 1:
        problem = "has several questions: name one" if meant else "is not waiting on that"
        raise InputError(f"The run {held.id} {problem}. Your reply was not taken.")
    record_reply(held, meant[0], reply)


def for_an_interrupt(held: HeldRun, reply: people.Reply) -> people.Reply:
    """A graph's own interrupt takes any value, so a yes is True there, and approves nothing."""
    question, started = people.waiting_on(held), held.ledger.get(Started)
    if question is None or not is_an_interrupt(question.key) or reply == people.Reply():
        return reply
    if started and started.driven_by == "code":
        raise InputError(
            f"The run {held.id} waits on its graph's own interrupt. Resume that graph with "
            "Command(resume=…)."
        )
    given: Any = True if reply.yes and reply.answer is None else reply.answer
    if given is None or isinstance(given, str):
        return reply
    return replace(reply, yes=False, answer=_json.dumps(_json.plain(given)))
