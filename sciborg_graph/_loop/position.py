"""Where a run is in its loop. It is checkpointed as JSON, and validated when it is loaded."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from sciborg_graph._base.errors import StorageError
from sciborg_graph._base.json import Json
from sciborg_graph._journal.keys import StepKey, turn_key
from sciborg_graph._loop.state import RunState

_TURNS_KEPT = 12
_LINES_KEPT = 60
_LONGEST_TEXT = 6000
_RESULTS_SEARCHED = 20_000


class Position(BaseModel):
    """The proposal in hand, the interpreter's place in it, and what its planner has to know.

    Attributes:
        plan: the proposal's key in the ledger. Of its `length`, a protocol counts as one step.
        cursor: the place in a plan, which has no variables: how many of its steps are behind.
        protocol: the place in a protocol, with its variables.
        came_to: what `execute` came to, until `update_state` has taken that in.
        reviewed: the turn of an answer that went back to the model, which has not acted since.
    """

    format: Literal[1] = 1
    scope: str = ""
    turn: int = 0
    kind: str = ""
    plan: str = ""
    length: int = 0
    cursor: int = 0
    protocol: Json | None = None
    came_to: Literal["", "a step", "news", "a failure"] = ""
    question: Json | None = None
    ending: Json | None = None
    window: list[Json] = []
    steps: int = 0
    model_calls: int = 0
    seconds: float = 0.0
    setbacks: int = 0
    rejections: int = 0
    recent: list[str] = []
    by_model: bool = False
    reviewed: str = ""
    lost_work: str = ""
    opening: str = ""
    told: dict[str, str] = {}

    @classmethod
    def of(cls, state: RunState) -> Position:
        try:
            return cls.model_validate(state.get("sciborg") or {})
        except ValidationError as error:
            field = error.errors()[0]["loc"]
            raise StorageError(
                f"The run's checkpoint is damaged, or is from a newer release ({field}). Delete "
                "checkpoints.sqlite in the home folder: runs resume from the ledger without it."
            ) from None

    @property
    def turn_key(self) -> str:
        return turn_key(self.scope, self.turn)

    @property
    def step_key(self) -> StepKey:
        return StepKey.numbered(self.turn_key, self.cursor + 1)

    @property
    def has_a_step(self) -> bool:
        return self.cursor < self.length and self.ending is None

    def to(self, node: str, **updates: Any) -> RunState:
        state: RunState = {"sciborg": dict(vars(self)), "next": node}
        state.update(updates)  # type: ignore[typeddict-item]
        return state

    def end(self, status: str, text: str, prose: str = "") -> RunState:
        self.ending, self.length = {"status": status, "text": text, "prose": prose}, 0
        return self.to("report")

    @property
    def is_a_models(self) -> bool:
        """Whether a planner made the present proposal."""
        return self.by_model or self.kind not in ("fixed", "protocol")

    def open_turn(self, kind: str, said: Json) -> None:
        """Show the model its own reply next time. A broken or huge call is not sent back."""
        calls = [
            call if len(call["arguments"]) <= _LONGEST_TEXT else call | {"arguments": "{}"}
            for call in (said.get("calls", []) if kind != "non_result" else [])
        ]
        calls = [call | {"arguments": call["arguments"].strip() or "{}"} for call in calls]
        turn = {"kind": kind, "text": _cut(said.get("text", "")), "calls": calls, "feedback": []}
        turn |= {key: said[key] for key in ("now", "native") if said.get(key)}
        self.opening = self.opening or said.get("opening", "")
        self.told = {**self.told, **said.get("now", {})}
        self.window = [*self.window, turn]
        if len(self.window) > _TURNS_KEPT:
            # Half go at once, since each change to the start of a prompt costs its provider's cache.
            gone = len(self.window) - _TURNS_KEPT // 2
            dropped = self.window[0].get("dropped", 0) + gone
            self.window = [self.window[gone] | {"dropped": dropped}, *self.window[gone + 1 :]]
            self.told = {}

    def tell(self, line: str, **notes: Any) -> None:
        """Add to what the model hears about its last reply."""
        if self.window and self.is_a_models:
            turn = self.window[-1]
            if len(turn["feedback"]) >= _LINES_KEPT:
                notes["left_out"] = turn.get("left_out", 0) + 1
            feedback = [*turn["feedback"][1 - _LINES_KEPT :], _cut(line)]
            self.window = [*self.window[:-1], turn | {"feedback": feedback, **notes}]

    def saw(self, data: str) -> None:
        """Note text that came from a result, so that a call copied from it is not run."""
        if self.window and self.is_a_models:
            texts = "".join([*self.window[-1].get("data", []), data])[-_RESULTS_SEARCHED:]
            self.window = [*self.window[:-1], self.window[-1] | {"data": [texts]}]


def _cut(text: str) -> str:
    return (
        text
        if len(text) <= _LONGEST_TEXT
        else f"{text[:_LONGEST_TEXT]}… (cut short: read_results gives a field of it)"
    )
