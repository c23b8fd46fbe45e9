"""Makes the declaration and the driver that suit the machine which a lab file names."""

from __future__ import annotations

import functools
from typing import Any

from statemachine import State, StateMachine

from sciborg_graph import Driver, InputError, Instrument, Place, needs_extra
from sciborg_instruments._adapting.declaring import declared, model_of
from sciborg_instruments._adapting.loading import Unusable, home_of, in_words, load, unusable
from sciborg_instruments.pylabrobot._base import Settings, is_simulated
from sciborg_instruments.pylabrobot._deck import Layout, layout_of
from sciborg_instruments.pylabrobot._handler import Handler, Microlitres, with_examples
from sciborg_instruments.pylabrobot._handler_driver import HandlerDriver
from sciborg_instruments.pylabrobot._heater_shaker import HeaterShaker, HeaterShakerDriver
from sciborg_instruments.pylabrobot._reader import Reader, ReaderDriver, plate_of

_CLASSES = {"handler": "LiquidHandler", "reader": "PlateReader", "heater_shaker": "HeaterShaker"}
# A deck as its module made it, before any step changed its trackers. By the handler's id.
_layouts: dict[tuple[int, int | None], tuple[Any, Layout]] = {}


class PyLabRobot(Instrument):
    """A liquid handler, a plate reader or a heater-shaker of PyLabRobot."""

    class Chart(StateMachine):
        ready = State(initial=True)
        stop = ready.to.itself()

    Settings = Settings
    layout: Layout

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        kind = self.settings.kind
        name = getattr(self.settings, kind)
        try:
            needs_extra("pylabrobot", "pylabrobot")
            self._machine = load(name, self.settings.working_folder)
            if _CLASSES[kind] not in (base.__name__ for base in type(self._machine).__mro__):
                found = type(self._machine).__name__
                raise Unusable(f"{name} is a {found}. Name an instance of {_CLASSES[kind]}")
            base, members = self._declaration()
        except (InputError, Unusable) as error:
            self.__class__ = unusable(PyLabRobot, in_words(error))
            return
        self._stand_in = functools.cache(lambda: _simulated(kind, self._machine, members))
        self.__class__ = declared(PyLabRobot, base, str(base.__doc__), members)

    def driver(self, place: Place) -> Driver:
        kind = "simulator:pylabrobot" if is_simulated(self._machine) else "pylabrobot"
        address = f"{kind}:{home_of(getattr(self.settings, self.settings.kind))}"
        return self._driver(self._machine, address, place, quiet=False)

    def simulator(self, place: Place) -> Driver:
        return self._driver(
            self._stand_in(), f"simulator:pylabrobot-{place.name}", place, quiet=True
        )

    def _driver(self, machine: Any, address: str, place: Place, *, quiet: bool) -> Driver:
        if self.settings.kind == "handler":
            return HandlerDriver(machine, address, self.layout, place.name, quiet=quiet)
        kind = ReaderDriver if self.settings.kind == "reader" else HeaterShakerDriver
        return kind(machine, address, quiet=quiet)

    def _declaration(self) -> tuple[type[Instrument], dict[str, Any]]:
        machine = self._machine
        if self.settings.kind == "reader":
            return Reader, {"plate": tuple(plate_of(machine))}
        if self.settings.kind == "heater_shaker":
            return HeaterShaker, {}
        if (key := (id(machine), self.settings.channels)) not in _layouts:
            _layouts[key] = machine, layout_of(machine, self.settings.channels)
        layout = _layouts[key][1]
        filled = {name: vessel.start for name, vessel in layout.vessels.items() if vessel.start}
        data = model_of("Data", {"volumes": (dict[str, Microlitres | None], filled)}, Handler.Data)
        return Handler, {"layout": layout, "Data": data, **with_examples(layout)}


def _simulated(kind: str, like: Any, members: dict[str, Any]) -> Any:
    """The same labware, on the library's own simulated backend."""
    from pylabrobot import heating_shaking, liquid_handling, plate_reading
    from pylabrobot.plate_reading.chatterbox import PlateReaderChatterboxBackend
    from pylabrobot.resources import Coordinate

    if kind == "handler":
        backend = liquid_handling.LiquidHandlerChatterboxBackend(members["layout"].channels)
        return liquid_handling.LiquidHandler(backend, deck=like.deck.copy())
    if kind == "heater_shaker":
        backend = heating_shaking.HeaterShakerChatterboxBackend()
        return heating_shaking.HeaterShaker("stand-in", 1, 1, 1, backend, Coordinate.zero())
    reader = plate_reading.PlateReader("stand-in", 1, 1, 1, PlateReaderChatterboxBackend())
    if members["plate"]:
        reader.assign_child_resource(plate := like.get_plate().copy())
        blank = [[0.0] * plate.num_items_x] * plate.num_items_y
        for measure in ("absorbance", "fluorescence", "luminescence"):
            setattr(reader.backend, f"dummy_{measure}", blank)
    return reader
