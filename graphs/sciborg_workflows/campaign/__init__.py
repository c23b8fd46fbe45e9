"""Research campaigns: from a validated task, through parallel workers, to an audited paper."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sciborg_workflows.campaign._api import (
        draft_task,
        evaluate_program,
        extend_campaign,
        pause_campaign,
        reproduce_method,
        resume_campaign,
        run_campaign,
        validate_task,
    )
    from sciborg_workflows.campaign._graph import campaign_workflow

__all__ = [
    "campaign_workflow",
    "draft_task",
    "evaluate_program",
    "extend_campaign",
    "pause_campaign",
    "reproduce_method",
    "resume_campaign",
    "run_campaign",
    "validate_task",
]

if not TYPE_CHECKING:
    # Names load on first use: `sciborg --help` imports this package.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}._api"), name)
