"""What the three kinds of machine share: their settings, and a driver's life."""

from __future__ import annotations

import io
import threading
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from sciborg_graph import DeviceError, Driver, Job, Stopped
from sciborg_instruments._adapting.loading import ObjectName, in_words, unless_stopped

KINDS = ("handler", "reader", "heater_shaker")
_ONLY_FOR = {
    "handler": ("channels",),
    "heater_shaker": ("min_temperature", "max_temperature", "max_speed"),
}
_SIMULATORS = ("chatterbox", "simulator")
_SECONDS_TO_END = 20.0
_Finite = Annotated[float, Field(allow_inf_nan=False)]

# Held while a machine works, whichever of this process's drivers set it to. By its id.
_working: dict[int, threading.Lock] = {}
# Set by a stop, which may reach a driver before its job is cancelled.
_halted: dict[int, threading.Event] = {}


class Settings(BaseModel):
    handler: ObjectName | None = None
    reader: ObjectName | None = None
    heater_shaker: ObjectName | None = None
    channels: Annotated[int, Field(ge=1, le=16)] | None = None
    min_temperature: _Finite = 4.0
    max_temperature: _Finite | None = None
    max_speed: Annotated[_Finite, Field(gt=0)] | None = None
    working_folder: Path = Path()

    @model_validator(mode="after")
    def _names_one_machine(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError('give one of handler, reader and heater_shaker, as "module:object"')
        for kind, keys in _ONLY_FOR.items():
            if kind != self.kind and (given := self.model_fields_set.intersection(keys)):
                raise ValueError(f"{min(given)} is for a {kind}")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind))


def is_simulated(machine: Any) -> bool:
    module = type(machine.backend).__module__
    return module.startswith("pylabrobot.") and any(word in module for word in _SIMULATORS)


class MachineDriver(Driver):
    """It sets its machine up at the first command, and leaves it so while the process lasts.

    PyLabRobot's own `stop` is a teardown, and to cancel a call would only lose its reply. So a
    call that has begun is let end, and a stop waits for that.
    """

    def __init__(self, machine: Any, address: str, *, quiet: bool = False) -> None:
        self.machine, self.address, self._quiet = machine, address, quiet
        self.simulated = is_simulated(machine)
        self._working = _working.setdefault(id(machine), threading.Lock())
        self._halted = _halted.setdefault(id(machine), threading.Event())

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        with self._working:
            self._halted.clear()
            unless_stopped(job)
            return self.call(lambda: getattr(self, f"_{command}")(job, **args))

    def between_strokes(self, job: Job) -> None:
        if job.cancelled or self._halted.is_set():
            raise Stopped("it was stopped")

    def call(self, work: Any) -> Any:
        async def once_set_up() -> Any:
            if not self.machine.setup_finished:
                try:
                    await self.machine.setup()
                except Exception as error:
                    raise DeviceError(
                        f"it cannot be set up ({in_words(error)}). See that it is on and "
                        "connected, and that no other program has it"
                    ) from error
            return await work()

        # A check makes thousands of calls, each of which a simulated backend would print.
        with redirect_stdout(io.StringIO()) if self._quiet else nullcontext():
            return self.awaited(once_set_up)

    def stop(self) -> None:
        self._halted.set()
        if not self._working.acquire(timeout=_SECONDS_TO_END):
            raise DeviceError(
                "PyLabRobot cannot abort what it has begun. Use the machine's own stop"
            )
        self._working.release()
