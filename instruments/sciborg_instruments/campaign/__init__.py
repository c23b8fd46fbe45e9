"""A research campaign as an instrument: tasks, the sandbox, and the harness that scores programs."""

from sciborg_instruments.campaign._contract import Contract
from sciborg_instruments.campaign._model import Campaign
from sciborg_instruments.campaign._task import Task

__all__ = ["Campaign", "Contract", "Task"]
