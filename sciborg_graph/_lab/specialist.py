"""An agent as another agent's instrument."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph._base.errors import DeviceError, InputError, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import command
from sciborg_graph._declaration.driver import Driver, Job, Place
from sciborg_graph._declaration.instrument import Instrument

# The child's own budget is what bounds it.
_YEAR = 366 * 86400.0


class Specialist(Instrument):
    """A colleague, who is given requests in plain English."""

    class Chart(StateMachine):
        ready = State(initial=True)
        delegate = ready.to.itself()

    class Settings(BaseModel):
        """With no `model` or `base_url`, it uses its supervisor's."""

        instruments: Annotated[list[str], Field(min_length=1)]
        role: Annotated[str, Field(max_length=2000)] = ""
        model: str | None = None
        base_url: str | None = None
        planner: Literal["tools", "goal"] | None = None

    chat_model: Any = None
    """A LangChain chat model to use, in place of the one that the settings name."""

    @command("compute", timeout=_YEAR)
    def delegate(self, request: Annotated[str, Field(min_length=1, max_length=4000)]) -> None:
        """Hand over a request, with every value that it needs, and wait for the checked answer."""

    def driver(self, place: Place) -> Driver:
        return _Colleague(place.name)


class _Colleague(Driver):
    def __init__(self, name: str) -> None:
        self._name = name

    def delegate(self, request: str, job: Job) -> Json:
        run: Any = job.run
        record = run.delegate(self._name, request)
        if record.status != "done":
            raise DeviceError(record.checked)
        return {"answer": record.answer}

    def stop(self) -> None:
        """Its work is steps of the same run, which stop with it."""


def team_of(name: str, instruments: Mapping[str, Instrument]) -> list[str]:
    """The instruments that `name` commands directly. Only a specialist has any."""
    found = instruments.get(name)
    return list(found.settings.instruments) if isinstance(found, Specialist) else []


def with_teams(names: Iterable[str], instruments: Mapping[str, Instrument]) -> list[str]:
    """These instruments, and all that they command, however indirectly."""
    found = list(names)
    for name in found:
        found.extend(member for member in team_of(name, instruments) if member not in found)
    return found


def check_teams(instruments: Mapping[str, Instrument]) -> None:
    for name in instruments:
        for member in (team := team_of(name, instruments)):
            if member not in instruments:
                hint = near_miss(member, instruments)
                raise InputError(f"{name}: there is no instrument {brief(member)}. {hint}")
        if name in with_teams(team, instruments):
            raise InputError(f"{name} would delegate to itself. Take it out of its own team.")
