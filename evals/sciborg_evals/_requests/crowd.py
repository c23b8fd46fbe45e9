"""Other instruments, some of which also heat or hold vials, to make a lab of over 100 commands."""

from __future__ import annotations

import inspect
import types
from typing import Annotated, Any

from statemachine import State, StateMachine

from sciborg_evals._requests.coater import SpinCoater
from sciborg_evals._requests.pump import SyringePump
from sciborg_graph import Instrument, Lab, Unit, command

# For each: what it is, an example request with its commands, and then its commands. A command is
# its name, its arguments with their units, and what it does. "!" is irreversible, "?" only reads.
_INSTRUMENTS = {
    "Hotplate": """Hotplate stirrer, which warms and stirs a flask
        Warm the flask to 60 °C: set_plate
        set_plate temperature=degC: Set the plate's temperature
        set_stirring speed=rpm: Set the stirring speed
        stirrer_off: Switch the stirrer off
        plate_off: Switch the heating off
        ?read_probe: Read the probe's temperature""",
    "Centrifuge": """Centrifuge, which spins tubes down
        Spin the tubes at 4000 rpm for 5 min: spin
        unlock_door: Unlock the door
        lock_door: Lock the door
        !spin speed=rpm duration=min: Spin the rotor
        precool temperature=degC: Cool the chamber
        ?check_balance: Check that the rotor is balanced""",
    "Oven": """Drying oven, which bakes glassware and powders
        Dry the glassware at 110 °C for 2 h: bake
        !bake temperature=degC duration=min: Bake what is inside
        vent: Vent the chamber
        evacuate: Pump the chamber down
        set_ramp rate=K/min: Set the ramp rate
        ?read_chamber: Read the chamber's temperature""",
    "Chromatograph": """HPLC with an autosampler, which separates and quantifies a mixture
        Inject 10 µL from tray position 4: inject
        !inject volume=uL position=: Inject from a vial in the tray
        set_flow flow=mL/min: Set the flow rate
        set_column temperature=degC: Set the column's temperature
        purge: Purge the pump
        wash_needle: Wash the needle
        ?read_backpressure: Read the pressure
        ?list_peaks: List the last chromatogram's peaks""",
    "Spectrometer": """UV-Vis spectrometer, which measures absorbance in a cuvette
        Measure the absorbance at 450 nm: absorbance
        lamp_on: Switch the lamp on
        lamp_off: Switch the lamp off
        blank: Record a blank
        ?absorbance wavelength=nm: Measure the absorbance
        ?scan: Scan the whole spectrum""",
    "Balance": """Analytical balance, which weighs and doses powder
        Weigh out 50 mg: dose
        tare: Tare the pan
        !dose mass=mg: Dose powder
        open_shield: Open the draught shield
        close_shield: Close the draught shield
        ?weigh: Read the mass""",
}


def crowded(lab: Lab) -> Lab:
    others = {name.lower(): _declare(name, text)() for name, text in _INSTRUMENTS.items()}
    return Lab({"pump": SyringePump(), "coater": SpinCoater(), **others, **lab.instruments})


def _declare(name: str, text: str) -> Any:
    about, example, *lines = map(str.strip, text.splitlines())
    request, _, wanted = example.partition(": ")
    methods = dict(map(_method, lines))
    ready = State(initial=True)
    events = {"ready": ready} | {event: ready.to.itself() for event in methods}
    chart = types.new_class("Chart", (StateMachine,), None, lambda body: body.update(events))
    members = {"__doc__": f"{about}.", "Chart": chart, "examples": {request: [wanted]}}
    return type(name, (Instrument,), members | methods)


def _method(line: str) -> tuple[str, Any]:
    def effect(self: Instrument, **_: Any) -> None:
        pass

    call, _, effect.__doc__ = f"{line}.".partition(": ")
    name, *arguments = call.lstrip("!?").split()
    units = dict(argument.split("=") for argument in arguments)
    effect.__annotations__ = {key: Annotated[float, Unit(unit)] for key, unit in units.items()}
    parameters = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in ("self", *units)
    ]
    vars(effect)["__signature__"] = inspect.Signature(parameters)
    consequence = {"!": "irreversible", "?": "information"}.get(line[0], "reversible")
    return name, command(consequence)(effect)
