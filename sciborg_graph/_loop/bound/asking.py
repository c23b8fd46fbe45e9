"""Puts the gate's questions as LangGraph interrupts, and a graph's own interrupts on the ledger."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import PersonNeeded
from sciborg_graph._base.json import Json
from sciborg_graph._gate import people
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Answer, Question
from sciborg_graph._journal.keys import interrupt_key
from sciborg_graph._loop.replying import record_reply

T = TypeVar("T")


class Asker:
    """Asks on behalf of one attempt at a task.

    LangGraph hands a task its replies by their order alone, each time that it runs. So the
    questions that were shown are listed, and a replay takes each one's reply again, even when its
    step has a receipt. No reply can then slip to the next question, or to the node's own.

    Attributes:
        raised: the interrupt, once there is one. The attempt sends nothing after it.
    """

    def __init__(self, held: HeldRun, task: str, in_task: Callable[..., Any], void: bool) -> None:
        self.raised: GraphInterrupt | None = None
        self._held, self._task, self._in_task, self._void = held, task, in_task, void
        self._shown: list[Json] = (held.memory.get("shown", task) or {}).get("questions", [])
        self._replayed, self._lock = 0, threading.Lock()

    def until_answered(self, call: str, work: Callable[[], T]) -> T:
        while True:
            with self._lock:
                self._take_replies(call)
            try:
                return work()
            except PersonNeeded as needed:
                with self._lock:
                    if self.raised is None:
                        self._shown.append({"call": call, "question": needed.question})
                        self._save()
                        self._take(is_new=True)

    def _take_replies(self, call: str) -> None:
        if self.raised is not None:
            raise self.raised
        while any(each["call"] == call for each in self._shown[self._replayed :]):
            self._take(is_new=False)

    def _take(self, *, is_new: bool) -> None:
        entry = self._shown[self._replayed]
        try:
            value = self._in_task(interrupt, entry["question"])
        except GraphInterrupt as raised:
            if is_new:
                self.raised = raised
                raise
            # The gate looks again: it may have been answered elsewhere, or be another by now.
            del self._shown[self._replayed :]
            self._save()
            return
        self._replayed += 1
        if entry.get("taken"):
            return
        question = people.question_from(entry["question"])
        try:
            # A reply that was given before the question was shown is no reply to it.
            if not (is_new or self._void) and (reply := people.Reply.of(question, value)):
                record_reply(self._held, question, reply)
        finally:
            entry["taken"] = True
            self._save()

    def _save(self) -> None:
        self._held.memory.put("shown", self._task, {"questions": self._shown})


def question_for(held: HeldRun, interrupts: Sequence[Interrupt]) -> Json:
    """What the run is listed as waiting on. A graph's own interrupt becomes a question."""
    questions = [_question(held, each) for each in interrupts]
    open_ones = (each for each in questions if held.ledger.get(Answer, each.key) is None)
    question = next(open_ones, questions[0])
    try:
        people.ask(held, question)
    except PersonNeeded as needed:
        return needed.question
    return people.as_shown(question)


def own_answers(held: HeldRun, interrupts: Sequence[Interrupt]) -> dict[str, Any]:
    """By id, the replies that a graph's own interrupts have had: JSON, or else text."""
    found: dict[str, Any] = {}
    for each in interrupts:
        if answer := held.ledger.get(Answer, interrupt_key(each.id)):
            found[each.id] = answer.approved if answer.text is None else answer.text
            with suppress(ValueError):
                found[each.id] = _json.loads(answer.text or "")
    return found


def _question(held: HeldRun, asked: Interrupt) -> Question:
    value = asked.value
    if isinstance(value, dict) and isinstance(value.get("key"), str):
        with suppress(TypeError):
            if ours := held.ledger.get(Question, people.question_from(value).key):
                return ours
    text = value if isinstance(value, str) else json.dumps(_json.plain(value), ensure_ascii=False)
    text = _json.encodable(text[: people.MAX_ANSWER])
    return Question(key=interrupt_key(asked.id), kind="question", text=text)
