"""Picks a planner for a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from sciborg_graph._base.errors import InputError, near_miss
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.specialist import Specialist
from sciborg_graph._models.choose import choose_model
from sciborg_graph._models.model import Model
from sciborg_graph._planners.goal import GoalPlanner
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._planners.tools import ToolsPlanner


class Planner(Protocol):
    reads_results: bool
    """Whether it is asked again after its steps have run, and writes the answer itself."""

    def propose(self, situation: Situation) -> Proposal: ...


_PLANNERS: dict[str, Callable[[Any], Planner]] = {"tools": ToolsPlanner, "goal": GoalPlanner}


def planners_for(lab: Lab, model: Model, planner: str) -> dict[str | None, Planner]:
    """The agent's own planner under None, and each specialist's under its name."""
    if planner not in _PLANNERS:
        raise InputError(f"There is no planner {planner!r}. {near_miss(planner, _PLANNERS)}")
    planners: dict[str | None, Planner] = {None: _PLANNERS[planner](model)}
    for name, member in lab.instruments.items():
        if isinstance(member, Specialist):
            settings, own, kind = member.settings, model, planner
            if member.chat_model or settings.model or settings.base_url:
                own = choose_model(member.chat_model or settings.model, settings.base_url)[0]
                kind = own.default_planner
            planners[name] = _PLANNERS[settings.planner or kind](own)
    return planners
