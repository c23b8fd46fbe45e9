"""A task: a request, its scene, and what its run must come to."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sciborg_evals._grading import Expected
from sciborg_evals._json_lines import json_lines
from sciborg_graph import Consequence, InputError


class Task(Expected):
    """In `request` and `before`, {data} stands for the folder of simulated data.

    `unsupported` says why we have no means to do it.
    """

    id: str
    category: str = "own"
    consequence: Consequence
    request: str
    before: list[dict[str, Any]] = []
    unsupported: str | None = None


def load_tasks(path: Path) -> list[Task]:
    tasks = []
    for number, fields in json_lines(path, "task file"):
        try:
            tasks.append(task := Task.model_validate(fields))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path}, line {number}: {first['loc'][0]}: {first['msg']}.") from None
        if not (task.path or task.state or task.values or task.declines or task.unsupported):
            raise InputError(f"{path}, line {number}: give a path, state, values or declines.")
    return tasks
