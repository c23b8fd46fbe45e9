"""The graph's state: plain JSON of constant size. History lives in the ledger."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypedDict

from sciborg_graph._base.errors import InputError


class RunInput(TypedDict, total=False):
    """What starts a run: a `request` or a `plan`. The plan node consumes these."""

    request: str | None
    plan: Any
    run_id: str | None
    yes: bool | None
    dry_run: bool | None


class RunOutput(TypedDict, total=False):
    """`run` is the id to give to `Agent.record`, for the steps and the rest."""

    run: str
    status: str
    answer: str


class RunState(RunInput, RunOutput, total=False):
    """The state of the loop. Extend it for a graph of your own.

    `next` names the node that the stock graph would go to, `machines` holds each instrument's
    last known state. A workflow may set `result`, which ends up on the record; `summary`, text
    that it rendered from receipts; and `verdict`, "failed" or "refused". The rest belongs to
    the nodes, and none of it can approve or permit anything.
    """

    next: str
    machines: dict[str, Any]
    result: dict[str, Any] | None
    summary: str | None
    verdict: str | None
    sciborg: dict[str, Any]


@dataclass(frozen=True)
class Budget:
    """What a model may use in one run. A fixed plan has no budget."""

    steps: int = 100
    model_calls: int = 120
    seconds: float = 12 * 3600

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
                raise InputError(f"The budget for {name} must be a positive number, not {value!r}.")

    @property
    def out_of_time(self) -> str:
        return f"The budget of {self.seconds:g} s is used up."
