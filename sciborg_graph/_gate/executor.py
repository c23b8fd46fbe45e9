"""Where a portable compute step runs. Whichever it is, the gate records the step, once, by its key."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from sciborg_graph._base.errors import needs_extra
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import awaited

if TYPE_CHECKING:
    from sciborg_graph._declaration.driver import Job
    from sciborg_graph._gate.device import Device


class Executor:
    """Runs steps in this process."""

    def perform(self, device: Device, command: str, args: Json, job: Job) -> Any:
        typed = device.machine.commands[command].typed(args)
        return awaited(lambda: device.driver.perform(command, typed, job), lambda: job.cancelled)

    def width(self, here: int) -> int:
        """How many portable steps to have going at once, if this host alone would have `here`."""
        return here

    def close(self) -> None:
        """Drop any connection."""


LOCAL = Executor()


def choose_executor(scheduler: str | None) -> Executor:
    if not (address := scheduler or os.environ.get("SCIBORG_SCHEDULER", "").strip()):
        return LOCAL
    needs_extra("dask", "distributed")
    from sciborg_graph._gate.dask_executor import DaskExecutor

    return DaskExecutor(address)
