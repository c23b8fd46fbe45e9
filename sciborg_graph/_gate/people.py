"""Questions for a person, and the one way to answer them. Both live in the ledger."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

from sciborg_graph._base.errors import InputError, PersonNeeded, brief
from sciborg_graph._base.json import Json, copied, digest, encodable
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import (
    Answer,
    ApprovedInAdvance,
    Paused,
    Question,
    Settled,
    Started,
    encode,
)
from sciborg_graph._journal.life import Life
from sciborg_graph._journal.locks import user_name
from sciborg_graph._journal.record import life_of

MAX_ANSWER = 4000
_YES = {"y", "yes", "ok", "okay", "approve", "approved", "go ahead"}
_NO = {"n", "no", "cancel", "decline", "deny"}
HOW_TO_REPLY = {
    "approval": "--yes or --no",
    "question": '--answer "…"',
    "doubt": "--settle done, --settle not-done or --settle partly",
}


@dataclass(frozen=True)
class Reply:
    """What a person gave, at any front end. `question` is the key of what they were shown."""

    yes: bool = False
    no: bool = False
    answer: str | None = None
    settle: str | None = None
    question: str | None = None

    def __post_init__(self) -> None:
        if self.yes and self.no:
            raise InputError("Give yes or no, not both.")

    @classmethod
    def of(cls, question: Question, given: Any) -> Reply | None:
        """A line that was typed, or a graph's resume value. None if it is no reply to `question`."""
        answer = _read(question, given)
        if answer is None:
            return None
        approved, key = answer.approved, question.key
        return cls(approved is True, approved is False, answer.text, answer.settle, key)

    @property
    def only_yes(self) -> bool:
        """Whether it answers nothing in particular, and so may be an approval in advance."""
        return not self.no and (self.answer, self.settle, self.question) == (None, None, None)


def ask(held: HeldRun, question: Question) -> Answer:
    """The person's answer. Until there is one, records the question and raises PersonNeeded."""
    if answer := held.ledger.get(Answer, question.key):
        return answer
    held.asked.add(question.key)
    question = held.record(question.key, replace(question, key=str(question.key), tag=_tag(held)))
    raise PersonNeeded(as_shown(question))


def as_shown(question: Question) -> Json:
    """As every front end gets it. `question_from` is the way back."""
    shown: Json = copied(encode(question))
    return shown | {"key": question.key + (question.tag or "")}


def _tag(held: HeldRun) -> str:
    return f"-{digest(held.identity)[:4]}"


def waiting_on(held: HeldRun) -> Question | None:
    """The question that was shown. One recorded just before a crash was seen by nobody."""
    life = life_of(held.store, held.id)
    return _last_shown(life) if life.phase == "waiting" else None


def was_answered(held: HeldRun, paused: Paused) -> bool:
    waited = paused.status == "waiting" and paused.waiting is not None
    return waited and held.ledger.get(Answer, question_from(paused.waiting or {}).key) is not None


def reply(held: HeldRun, given: Reply) -> None:
    """Record a reply. Raises InputError, and records nothing, unless it is to what the run waits on."""
    life = life_of(held.store, held.id)
    question = _last_shown(life) if life.phase == "waiting" else None
    named = given.question and given.question.removesuffix(_tag(held))
    if named is not None and (question is None or question.key != named):
        raise _stale(held, life, named)
    if question is None:
        _reply_to_nothing(held, life, given)
        return
    answer = answer_to(held, question, given)
    if answer is not None:
        if question.kind == "doubt" and question.instrument in held.devices:
            held.lease([str(question.instrument)])  # Busy, for as long as the call may still land
        held.record(question.key, replace(answer, by=user_name()))
    if given.yes and question.kind != "approval":
        _approve_in_advance(held)


def answer_to(held: HeldRun, question: Question, given: Reply) -> Answer | None:
    kind = question.kind
    said = False if given.no else given.settle if kind == "doubt" else given.answer
    # A bare yes to anything but an approval is refused, unless it adds nothing to the run's terms.
    is_moot = kind != "approval" and given.only_yes and held.approved_in_advance
    if said is None and given.yes and not is_moot:
        said = True
    answer = None if said is None else _read(question, said)
    unused = given.answer if kind == "doubt" else given.settle
    if unused is not None or (answer is None and said is not None):
        raise InputError(f"The run {held.id} needs {HOW_TO_REPLY[kind]}.")
    return answer


def _reply_to_nothing(held: HeldRun, life: Life, given: Reply) -> None:
    shown = _last_shown(life)
    # In a run that asks for approval step by step, a yes is meant for one of those questions.
    is_late = given.yes and _asks_for_approval(held) and (shown or life.phase == "ended")
    if not given.only_yes or is_late:
        raise _stale(held, life, shown.key if shown else None)
    if given.yes and life.phase != "ended":
        _approve_in_advance(held)


def _approve_in_advance(held: HeldRun) -> None:
    if _asks_for_approval(held):
        held.warn("The run is not waiting for approval, so that yes approves nothing.")
    elif not held.approved_in_advance:
        held.record("", ApprovedInAdvance(by=user_name()))
        held.approved_in_advance = True
        held.warn("From here on, the run's irreversible steps are approved in advance.")


def _asks_for_approval(held: HeldRun) -> bool:
    started = held.ledger.get(Started)
    if (started and started.yes) or held.ledger.get(ApprovedInAdvance):
        return False
    return any(e.body.kind == "approval" for e in held.store.ledger.of_kind(held.id, Question))


def _stale(held: HeldRun, life: Life, key: str | None) -> InputError:
    text = f"The run {held.id} is not waiting for a reply."
    if key is not None and held.ledger.get(Question, key) is None:
        text = f"The run {held.id} has asked no question {brief(key)}."
    elif key is not None and (answer := held.ledger.get(Answer, key)):
        said = {True: "approved", False: "declined", None: "answered"}[answer.approved]
        text = f"The run {held.id} is no longer waiting on that: {answer.by} has {said} it."
    elif key is not None and life.phase == "waiting":
        text = f"The run {held.id} is no longer waiting on that, but on another question."
    elif key is not None and life.status == "stopped":
        text = f"The run {held.id} was stopped while it waited. Resume it to be asked again."
    if life.phase == "ended":
        text += f" It has already ended, as {life.status}."
    return InputError(f"{text} Your reply was not taken.")


def _last_shown(life: Life) -> Question | None:
    paused = life.outcome
    return question_from(paused.waiting) if isinstance(paused, Paused) and paused.waiting else None


def question_from(stored: dict[str, Any]) -> Question:
    known = {name: value for name, value in stored.items() if name in Question.__dataclass_fields__}
    return replace(Question(**known), key=stored["key"].removesuffix(stored.get("tag", "")))


def _read(question: Question, said: Any) -> Answer | None:
    kind = question.kind
    if isinstance(said, str):
        said = encodable(said)
        word = said.strip().lower().rstrip(".!")
        if len(said) > MAX_ANSWER:
            raise InputError(f"The answer is longer than the limit of {MAX_ANSWER} characters.")
        if kind == "question":
            return Answer(text=said) if word else None
        if kind == "doubt":
            word = word.replace("-", "_").replace(" ", "_")
            settled = word in ("done", "not_done", "partly")
            return Answer(settle=cast("Settled", word)) if settled else None
        said = True if word in _YES else False if word in _NO else None
    if (kind == "approval" and said is True) or (kind != "doubt" and said is False):
        return Answer(approved=said)
    return None
