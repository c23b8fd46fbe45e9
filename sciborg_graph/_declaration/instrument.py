"""The base class of every instrument's declaration."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ValidationError
from statemachine import StateChart

from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import InputError, brief, near_miss
from sciborg_graph._declaration.checks import Declaration, declare
from sciborg_graph._declaration.command import Consequence, command

if TYPE_CHECKING:
    from sciborg_graph._declaration.driver import Driver, Place

Settlement = Literal["done", "not_done", "failed"]


class _Nothing(BaseModel):
    pass


class Instrument:
    """One microservice: a `Chart`, its `Data`, and `@command` methods named after its events.

    The declaration is pure. In a command, guard or invariant, `self.data` and `self.states`
    are the state being examined, which may be a simulated one.
    """

    Chart: ClassVar[type[StateChart[Any]]]
    Data: ClassVar[type[BaseModel]] = _Nothing
    Settings: ClassVar[type[BaseModel]] = _Nothing

    device_events: ClassVar[Sequence[str]] = ()
    """Chart events that the device fires by itself, such as a fault."""
    active_states: ClassVar[Sequence[str]] = ()
    """States in which it must not be left unattended: `stop` has to leave each."""
    fault_states: ClassVar[Sequence[str]] = ()
    """States in which only `stop` and information commands run."""
    examples: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Requests as users word them, each with the commands it asks for, or with its protocol's lines."""

    declaration: ClassVar[Declaration]

    data: Any
    states: frozenset[str]
    settings: Any
    _reasons_for_a_person: list[str]
    _unpredicted: list[str]
    _if_cut_short: dict[str, Any]
    _server: Mapping[str, str] = {}
    _stored_as: ClassVar[type[Instrument] | None] = None
    """For a class that is made at run time, the one that makes it from its settings."""
    _unusable: ClassVar[str | None] = None
    """Why the device could not be loaded, so that what it can do is not known."""

    def __init_subclass__(cls) -> None:
        cls.declaration = declare(cls)

    def __init__(self, **settings: Any) -> None:
        known = self.Settings.model_fields
        for key in settings:
            if key not in known:
                hint = near_miss(key, known) if known else "This instrument has no settings."
                raise InputError(f"There is no setting {brief(key)}. {hint}")
        try:
            self.settings = self.Settings(**settings)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            problem = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{where}: {problem}." if where else f"{problem}.") from None

    @command(Consequence.REVERSIBLE, insertable=False, timeout=30.0)
    def stop(self) -> None:
        """Stop at once."""

    def driver(self, place: Place) -> Driver:
        """The driver for these settings. It must not talk to the device until it is used.

        The default is a simulator that does whatever the declaration predicts.
        """
        return self.simulator(place)

    def simulator(self, place: Place) -> Driver:
        """A driver that touches no hardware, whatever the settings. Checks use this one."""
        from sciborg_graph._declaration.simulator import DeclaredSimulator

        return DeclaredSimulator(place, self)

    def served_at(self, url: str, token_variable: str = "SCIBORG_TOKEN") -> Self:  # noqa: S107
        """A copy that drives the instrument which `sciborg host` serves at `url`."""
        client = _registry.from_above("remote")
        remote, url = copy.copy(self), client.check_url(url)
        vars(remote)["_server"] = {"url": url, "token_variable": token_variable}
        vars(remote)["driver"] = lambda place: client.RemoteDriver(url, token_variable, remote)
        return remote

    def _repr_html_(self) -> str:
        return str(_registry.from_above("notebook").instrument_html(type(self).__name__, self))

    def needs_a_person(self, reason: str) -> None:
        """Called in a command: the step waits for a person, even in a run approved in advance."""
        self._reasons_for_a_person.append(reason)

    def cannot_predict(self, *fields: str) -> None:
        """Called in a command: these data fields are whatever the device reports afterwards."""
        self._unpredicted.extend(fields)

    def if_cut_short(self, **data: Any) -> None:
        """Called in a command: what these data fields are if it runs only in part, or may have."""
        self._if_cut_short.update(data)

    def expected_seconds(
        self, command: str, before: Mapping[str, Any], after: Mapping[str, Any]
    ) -> float | None:
        """How long a step takes, from the data before and after it, for a protocol's estimate.

        With None, it takes as long as a time among its arguments that it does not merely store.
        """
        return None

    def on_reading(self, last_seen: Self | None) -> None:
        """Update the parts of `self.data` that derive from a reading.

        Any difference from `last_seen` was made elsewhere. It is None after our own commands.
        """

    def explain_fault(self) -> str | None:
        """Why it is in one of its `fault_states`, if its data says."""
        return None

    def settle(self, command: str, *, as_before: bool, as_expected: bool) -> Settlement | None:
        """Decide a step in doubt from what the device reads now. None leaves it to a person."""
        declared = self.declaration.commands[command]
        # A long step that was cut short can leave a device as it found it, and its sample spoilt.
        may_be_half_done = declared.outcomes and declared.consequence is Consequence.IRREVERSIBLE
        if as_before == as_expected or (as_before and may_be_half_done):
            return None
        return "done" if as_expected else "not_done"


def origin_of(instrument: Instrument) -> tuple[type[Instrument], Mapping[str, str]]:
    """The class that makes it from its settings, and the server that it is driven through, if any."""
    return instrument._stored_as or type(instrument), instrument._server  # noqa: SLF001
